"""Exact, fast panoptic quality and COCO-panoptic dataset tooling."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

# pip checks this too, but not for a clone that is put on the path, or a copied folder.
if sys.version_info < (3, 10):  # noqa: UP036
    raise ImportError(
        f"panopticeval needs Python 3.10 or later, but this is {sys.version.split()[0]}. Install "
        "it apart, with `uv tool install` or `pipx install`, and call the command: see "
        "docs/installing.md."
    )

from panopticeval import display as _display
from panopticeval.version import __version__ as __version__

if TYPE_CHECKING:
    from panopticeval.checks.findings import Finding as Finding
    from panopticeval.checks.findings import PanopticEvalError as PanopticEvalError
    from panopticeval.checks.findings import Refused as Refused
    from panopticeval.data.panoptic_dataset import Item as Item
    from panopticeval.data.panoptic_dataset import PanopticDataset as PanopticDataset
    from panopticeval.formats.coco_panoptic.writer import PanopticWriter as PanopticWriter
    from panopticeval.formats.panoptic import Panoptic as Panoptic
    from panopticeval.io.arrays import ids_to_rgb as ids_to_rgb
    from panopticeval.io.arrays import rgb_to_ids as rgb_to_ids
    from panopticeval.metrics.errors import Errors as Errors
    from panopticeval.report.page import write_report as write_report
    from panopticeval.report.render import Rendered as Rendered
    from panopticeval.report.render import render_dataset as render_dataset
    from panopticeval.report.table import table as table
    from panopticeval.report.table_forms import Leaderboard as Leaderboard
    from panopticeval.scoring.compare import compare as compare
    from panopticeval.scoring.comparison import Comparison as Comparison
    from panopticeval.scoring.comparison import Delta as Delta
    from panopticeval.scoring.comparison import compare_results as compare_results
    from panopticeval.scoring.evaluate import evaluate as evaluate
    from panopticeval.scoring.result import ClassResult as ClassResult
    from panopticeval.scoring.result import Group as Group
    from panopticeval.scoring.result import Result as Result
    from panopticeval.scoring.result import Slice as Slice
    from panopticeval.scoring.score import score as score
    from panopticeval.scoring.streaming.image_metric import PanopticQuality as PanopticQuality
    from panopticeval.scoring.streaming.video_metric import (
        VideoPanopticQuality as VideoPanopticQuality,
    )
    from panopticeval.scoring.tune import Tuning as Tuning
    from panopticeval.scoring.tune import tune as tune
    from panopticeval.scoring.tune import tune_result as tune_result
    from panopticeval.tools.convert.conversion import Conversion as Conversion
    from panopticeval.tools.convert.conversion import convert as convert
    from panopticeval.tools.diff.diffing import Diff as Diff
    from panopticeval.tools.diff.diffing import diff as diff
    from panopticeval.tools.fuse import fuse as fuse
    from panopticeval.tools.fuse import fuse_files as fuse_files
    from panopticeval.tools.merge.merging import Merge as Merge
    from panopticeval.tools.merge.merging import merge as merge
    from panopticeval.tools.repair.mending import Change as Change
    from panopticeval.tools.repair.repairing import Repair as Repair
    from panopticeval.tools.repair.repairing import repair as repair
    from panopticeval.tools.split.splitting import Split as Split
    from panopticeval.tools.split.splitting import split as split
    from panopticeval.tools.stats import CategoryStats as CategoryStats
    from panopticeval.tools.stats import Stats as Stats
    from panopticeval.tools.stats import stats as stats
    from panopticeval.tools.stitch import stitch as stitch
    from panopticeval.tools.validate.validation import Validation as Validation
    from panopticeval.tools.validate.validation import validate as validate

# Each name is imported on first use, so that importing the package loads nothing heavy.
_HOMES = {
    "CategoryStats": "tools.stats",
    "Change": "tools.repair.mending",
    "ClassResult": "scoring.result",
    "Comparison": "scoring.comparison",
    "Conversion": "tools.convert.conversion",
    "Delta": "scoring.comparison",
    "Diff": "tools.diff.diffing",
    "Errors": "metrics.errors",
    "Finding": "checks.findings",
    "Group": "scoring.result",
    "Item": "data.panoptic_dataset",
    "Leaderboard": "report.table_forms",
    "Merge": "tools.merge.merging",
    "Panoptic": "formats.panoptic",
    "PanopticDataset": "data.panoptic_dataset",
    "PanopticEvalError": "checks.findings",
    "PanopticQuality": "scoring.streaming.image_metric",
    "PanopticWriter": "formats.coco_panoptic.writer",
    "Refused": "checks.findings",
    "Rendered": "report.render",
    "Repair": "tools.repair.repairing",
    "Result": "scoring.result",
    "Slice": "scoring.result",
    "Split": "tools.split.splitting",
    "Stats": "tools.stats",
    "Tuning": "scoring.tune",
    "Validation": "tools.validate.validation",
    "VideoPanopticQuality": "scoring.streaming.video_metric",
    "compare": "scoring.compare",
    "compare_results": "scoring.comparison",
    "convert": "tools.convert.conversion",
    "diff": "tools.diff.diffing",
    "evaluate": "scoring.evaluate",
    "fuse": "tools.fuse",
    "fuse_files": "tools.fuse",
    "ids_to_rgb": "io.arrays",
    "merge": "tools.merge.merging",
    "render_dataset": "report.render",
    "repair": "tools.repair.repairing",
    "rgb_to_ids": "io.arrays",
    "score": "scoring.score",
    "split": "tools.split.splitting",
    "stats": "tools.stats",
    "stitch": "tools.stitch",
    "table": "report.table",
    "tune": "scoring.tune",
    "tune_result": "scoring.tune",
    "validate": "tools.validate.validation",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _load_views() -> _display.Views:
    from panopticeval.report import views

    return views


# Results lie below the code that shows them, so they are joined to it here, above both.
_display.provide(_load_views)
