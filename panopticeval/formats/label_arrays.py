"""What the benchmarks' formats share. Each has CATEGORIES and a function `label`, which takes an
array with AXES axes: from one of its files, or from a training loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.counting import measure
from panopticeval.core.runs import MAX_PIXELS, Runs, runs_from_array
from panopticeval.core.tables import SEGMENT
from panopticeval.core.transposing import transpose
from panopticeval.formats.journal import Journal
from panopticeval.formats.plan import BACKGROUND, Plan
from panopticeval.formats.source import Reader, each_image
from panopticeval.io.arrays import as_integers
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import Array, Record

Labelled = tuple[Runs, Array]  # SEGMENT rows, with the ids of the format's CATEGORIES
Labeller = Callable[[Any, Journal], Labelled]
_REMEDY = "Save the labels as the benchmark does; docs/protocols.md gives each layout."


def numbered(things: Sequence[str], stuff: Sequence[str] = ()) -> Categories:
    """Categories with the ids 1, 2 and so on."""
    names = enumerate([*things, *stuff], 1)
    return Categories.from_records(
        [{"id": i, "name": name, "isthing": int(i <= len(things))} for i, name in names]
    )


def ids_in(runs: Runs) -> Array:
    """Sorted, and without 0."""
    ids = np.sort(measure(runs).ids)
    return ids[ids > 0]


def segment_rows(ids: Array, category_ids: Array | int) -> Array:
    rows = np.zeros(len(ids), SEGMENT)
    rows["id"], rows["category"] = ids, category_ids
    rows["area"] = rows["score"] = np.nan
    return rows


def reader(load: Callable[[Any, Journal], Any], label: Labeller) -> Reader:
    """`load` makes an array of a file's path, or of whatever else an image's content is."""
    return each_image(partial(_read, load, label))


def _read(
    load: Callable[[Any, Journal], Any],
    label: Labeller,
    content: Any,
    image: Record,
    plan: Plan,
    journal: Journal,
) -> Labelled:
    if isinstance(content, str):
        journal = replace(journal, report=journal.report.about(content))
    runs, rows = label(load(content, journal), journal)
    if BACKGROUND in plan.targets and not runs.ids.all():
        spare = int(runs.ids.max()) + 1
        ids, classes = np.append(rows["id"], spare), np.append(rows["category"], BACKGROUND)
        return runs.remap({0: spare}), segment_rows(ids, classes)
    return runs, rows


def wrong(journal: Journal, message: str, remedy: str = _REMEDY) -> Exception:
    return journal.refusal(rules.WRONG_PIXELS, message, remedy=remedy)


def check_size(shape: Sequence[int], journal: Journal) -> None:
    if not shape or not 0 < math.prod(shape) <= MAX_PIXELS:
        raise wrong(journal, f"has shape {tuple(shape)}; it needs 1 to {MAX_PIXELS:,} values.")


def as_labels(values: Array, journal: Journal) -> Array:
    """Whole numbers of any type as int64, below 2**32."""
    try:
        labels = as_integers(values, "A label map")
    except PanopticEvalError as error:
        raise wrong(journal, str(error)) from None
    if labels.size and not 0 <= (low := int(labels.min())) <= (high := int(labels.max())) < 1 << 32:
        found = low if low < 0 else high
        raise wrong(journal, f"holds {found}, but labels run from 0 to {(1 << 32) - 1:,}.")
    return labels.astype("i8", copy=False)


def label_runs(array: Array, journal: Journal) -> Runs:
    """The runs of an array of whole numbers. Only the runs are converted and checked."""
    check_size(array.shape, journal)
    if array.ndim == 2 and array.flags.fnc:  # as MATLAB stores them
        return transpose(label_runs(array.T, journal))
    if array.dtype.kind == "f" and array.dtype.isnative and array.itemsize <= 8:
        runs = runs_from_array(array.view(f"i{array.itemsize}"))
        return runs.relabel(
            as_labels(runs.ids.astype(f"i{array.itemsize}").view(array.dtype), journal)
        )
    if array.dtype == bool:  # a foreground mask, as a 1-bit file is
        array = array.view(np.uint8)
    runs = runs_from_array(array if array.dtype.kind in "iu" else as_labels(array, journal))
    if array.dtype.kind == "i" or array.itemsize > 4:
        as_labels(runs.ids, journal)
    return runs
