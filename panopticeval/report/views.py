"""What results call to show themselves: the hooks that `display.Views` declares.

Each imports its renderer when called, so that printing a score loads neither Jinja nor Pillow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from panopticeval.checks.findings import Finding, describe

if TYPE_CHECKING:
    from PIL.Image import Image

    from panopticeval.formats.panoptic import Panoptic
    from panopticeval.io.spreadsheet import Table
    from panopticeval.scoring.comparison import Comparison
    from panopticeval.scoring.result import Result
    from panopticeval.scoring.tune import Tuning
    from panopticeval.tools.diff.diffing import Diff
    from panopticeval.tools.stats import CountedSegments, Stats


def result_text(result: Result) -> str:
    from panopticeval.report.terminal import result_text

    return _with_notices(result_text(result), result.notices)


def comparison_text(comparison: Comparison) -> str:
    from panopticeval.report.comparison_text import comparison_text

    return _with_notices(comparison_text(comparison), comparison.notices)


def tuning_text(tuning: Tuning) -> str:
    from panopticeval.report.terminal import tuning_text

    return _with_notices(tuning_text(tuning), tuning.notices)


def scores_html(scores: Result | Comparison) -> str:
    from panopticeval.report.templating import notebook_html

    return notebook_html(scores)


def table_html(table: Table) -> str:
    from panopticeval.report.templating import table_html

    return table_html(table)


def stats_page(stats: Stats, contents: CountedSegments, name: str, *choices: Any) -> str:
    from panopticeval.report.stats_page import stats_page

    return stats_page(stats, contents, name, *choices)


def diff_page(diff: Diff, *choices: Any) -> str:
    from panopticeval.report.diff_page import diff_page

    return diff_page(diff, *choices)


def picture(panoptic: Panoptic, categories: Any, image: Any, style: Mapping[str, Any]) -> Image:
    from panopticeval.report.pictures import render_panoptic

    return render_panoptic(panoptic, categories, image, style)


def _with_notices(text: str, notices: Sequence[Finding]) -> str:
    if not notices:
        return text
    return f"{text}\n\nNotices:\n{describe(notices)}"
