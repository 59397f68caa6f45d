"""The template environment, with escaping on, and results as a notebook shows them."""

from __future__ import annotations

import functools
import itertools
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2

from panopticeval.checks.findings import Finding
from panopticeval.io.spreadsheet import Table
from panopticeval.metrics.bootstrap import LEVEL
from panopticeval.report import plain_text, terminal
from panopticeval.report.colours import CAUSE_COLOURS, css
from panopticeval.report.comparison_text import comparison_facts, slice_rows
from panopticeval.report.panels import packed
from panopticeval.scoring.result import Result
from panopticeval.text import printable

_NOTEBOOK_ROWS = 30
MEANINGS = {
    "outline": "Matched, with an IoU below 1",
    "wrong_class": "The mask fits, under another category",
    "merged": "One prediction covers several objects",
    "split": "One object is cut into several predictions",
    "near_miss": "Right category, with an IoU from 0.1 to 0.5",
    "missed": "Any other false negative",
    "spurious": "Any other false positive",
}


def notebook_html(shown: Any) -> str:
    """A `Result` or a `Comparison`, as a fragment without scripts."""
    if not isinstance(shown, Result):
        return render("notebook.html", result=None, comparison=shown)
    is_explained = shown.evaluation is not None and not shown.official
    shares = shown.errors.shares if is_explained else shown.details.get("errors")
    return render("notebook.html", result=shown, shares=shares, comparison=None)


def table_html(table: Table) -> str:
    shown = table.head(_NOTEBOOK_ROWS)
    texts = [name for name, column in shown.items() if any(isinstance(v, str) for v in column)]
    return render("table.html", shown=shown, texts=texts, height=table.height)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """File names. Two that are alike get the nearest folder that differs, and never the path."""
    parts = [Path(os.path.abspath(path)).parts for path in paths]
    names = [own[-1] for own in parts]
    if len(set(names)) == len(names):
        return names
    for folders in zip(*map(reversed, parts), strict=False):
        if folders[0] != folders[1]:
            return [f"{folder}/{names[0]}" for folder in folders]
    return names


def is_number(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def notice_groups(notices: Sequence[Finding]) -> list[list[Finding]]:
    return [list(group) for _, group in itertools.groupby(notices, lambda notice: notice.code)]


def notice_line(notice: Finding) -> str:
    """With its file's folders left off: a page gets passed around."""
    places = [Path(notice.file).name] if notice.file else []
    if notice.image_id is not None:
        places.append(f"image {notice.image_id}")
    return f"{', '.join(places)}: {notice.message}" if places else notice.message


def plot_reach(deltas: Iterable[Sequence[float]]) -> float:
    """Half the width of an axis around 0 that holds each (value, low, high, p)."""
    return 1.05 * max((abs(x) for delta in deltas for x in delta[:3] if is_number(x)), default=0)


def _span(value: float | None, whole: float = 1.0) -> str:
    """A CSS length: `value` as a part of `whole`."""
    return f"{100 * value / whole:.2f}%" if value and whole and is_number(value / whole) else "0%"


def _typeset(numbers: str) -> str:
    return numbers if numbers == "-" else numbers.replace("-", "−")


def _finalize(value: Any) -> Any:
    return printable(value) if type(value) is str else value


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("panopticeval.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": plain_text.percent,
        "agreement": plain_text.agreement,
        "points": plain_text.points,
        "signed": lambda value: _typeset(plain_text.signed(value)),
        "interval": lambda low, high: _typeset(plain_text.interval(low, high)),
        "cost": plain_text.cost,
        "effect": lambda value: _typeset(plain_text.effect(value)),
        "p_value": plain_text.p_value,
        "span": _span,
        "css": css,
        "packed": packed,
        "zip": lambda first, second: list(zip(first, second, strict=True)),
        "thousands": "{:,}".format,
        "words": lambda cause: cause.replace("_", " ").capitalize(),
    }
    environment.tests["finite"] = is_number
    environment.globals |= {
        "terminal": terminal,
        "comparison_facts": comparison_facts,
        "slice_rows": slice_rows,
        "KINDS": plain_text.KINDS,
        "level": LEVEL,
        "notice_groups": notice_groups,
        "notice_line": notice_line,
        "plot_reach": plot_reach,
        "colours": CAUSE_COLOURS,
        "meanings": MEANINGS,
    }
    return environment
