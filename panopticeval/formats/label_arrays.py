"""What the benchmarks' formats share. Each has CATEGORIES and a function `label`, which takes an
array with AXES axes: from one of its files, or from a training loop. Where an image is several
files, `label` takes a dict of such arrays, by the names in MAPS."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Text
from panopticeval.core.counting import measure, places_of
from panopticeval.core.runs import MAX_PIXELS, Runs, runs_from_array
from panopticeval.core.tables import SEGMENT, Segmentation
from panopticeval.core.transposing import transpose
from panopticeval.formats.dataset import ImageReader
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.remap import BACKGROUND, Remap
from panopticeval.io.arrays import as_integers
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import Array, Record

Labeller = Callable[[Any, ImageLog], Segmentation]  # with the ids of the format's CATEGORIES
# Added to the id of predicted points that are no segment to PQ, but that other scores read.
NO_SEGMENT = 0x5E65E6 << 40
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


def is_no_segment(ids: Array) -> Array:
    return ids >> 40 == NO_SEGMENT >> 40


def segment_rows(ids: Array, category_ids: Array | int) -> Array:
    rows = np.zeros(len(ids), SEGMENT)
    rows["id"], rows["category"] = ids, category_ids
    rows["area"] = rows["score"] = np.nan
    return rows


def reader(load: Callable[[Any, ImageLog], Any], label: Labeller) -> ImageReader:
    """`load` makes an array of a file's path, or of whatever else an image's content is."""
    return partial(_read, load, label)


def _read(
    load: Callable[[Any, ImageLog], Any],
    label: Labeller,
    content: Any,
    image: Record,
    remap: Remap,
    log: ImageLog,
) -> Segmentation:
    if isinstance(content, str):
        log = log.about(content)
    mask = label(load(content, log), log)
    if BACKGROUND not in remap.targets or mask.runs.ids.all():
        return mask
    spare = int(mask.runs.ids.max()) + 1
    rows = np.append(mask.segments, segment_rows(np.array([spare]), BACKGROUND)).astype(SEGMENT)
    return Segmentation(mask.runs.remap({0: spare}), rows)


def label_points(
    values: Array,
    categorise: Callable[[list[int], ImageLog], list[int]],
    log: ImageLog,
    has_instance: Callable[[Array], Array] | None = None,
) -> Segmentation:
    """A LiDAR scan as a mask of one row, which every command can handle. Each whole value is a
    segment, unless `categorise` gives it 0, for void. Void values that `has_instance` picks
    stay, marked NO_SEGMENT and in the first category."""
    if values.ndim != 1:
        raise wrong(log, f"has shape {values.shape}, and not one number for each point.")
    # A mask needs a pixel, and a void one counts nowhere.
    runs = label_runs(values[None], log) if len(values) else Runs.filled((1, 1))
    ids = ids_in(runs)
    categories = np.array(categorise(ids.tolist(), log), np.int64)
    if categories.all():
        return Segmentation(runs, segment_rows(ids, categories))
    new_ids = ids * (categories > 0)
    if has_instance is not None:
        new_ids = np.where((categories == 0) & has_instance(ids), ids | NO_SEGMENT, new_ids)
    runs = runs.relabel(np.append(new_ids, 0)[places_of(runs.ids, ids)])  # void's place is -1
    rows = segment_rows(new_ids, np.maximum(categories, 1))
    return Segmentation(runs, rows[new_ids > 0])


def overlaid(maps: Sequence[Runs], log: ImageLog) -> tuple[Runs, list[Array]]:
    """Runs along which none of an image's maps changes, and each map's values on them."""
    if len({own.shape for own in maps}) > 1:
        shapes = ", ".join(str(own.shape) for own in maps)
        raise wrong(log, f"has maps of different shapes: {shapes}.")
    ends = np.sort(np.concatenate([own.ends for own in maps]), kind="stable")
    ends = ends[np.append(True, ends[1:] != ends[:-1])]
    values = [own.ids[own.ends.searchsorted(ends)] for own in maps]
    return Runs(maps[0].shape, ends, values[0]), values


def require_maps(maps: Mapping[str, Any], names: Sequence[str], log: ImageLog) -> None:
    lacking = [name for name in names if name not in maps]
    if lacking:
        raise wrong(log, f"lacks {' and '.join(lacking)}. It needs {', '.join(names)}.")


def wrong(log: ImageLog, message: str, remedy: Text = _REMEDY) -> Exception:
    return log.refusal(rules.WRONG_PIXELS, message, remedy=remedy)


def check_size(shape: Sequence[int], log: ImageLog) -> None:
    if not shape or not 0 < math.prod(shape) <= MAX_PIXELS:
        raise wrong(log, f"has shape {tuple(shape)}; it needs 1 to {MAX_PIXELS:,} values.")


def as_labels(values: Array, log: ImageLog) -> Array:
    """Whole numbers of any type as int64, below 2**32."""
    try:
        labels = as_integers(values, "A label map")
    except PanopticEvalError as error:
        raise wrong(log, str(error)) from None
    low, high = int(labels.min(initial=0)), int(labels.max(initial=0))
    if low < 0 or high >= 1 << 32:
        found = low if low < 0 else high
        raise wrong(log, f"holds {found}, but labels run from 0 to {(1 << 32) - 1:,}.")
    return labels.astype("i8", copy=False)


def label_runs(array: Array, log: ImageLog) -> Runs:
    """The runs of an array of whole numbers. Only the runs are converted and checked."""
    check_size(array.shape, log)
    if array.ndim == 2 and array.flags.fnc:  # as MATLAB stores them
        return transpose(label_runs(array.T, log))
    if array.dtype.kind == "f" and array.dtype.isnative and array.itemsize <= 8:
        runs = runs_from_array(array.view(f"i{array.itemsize}"))
        return runs.relabel(as_labels(runs.ids.astype(f"i{array.itemsize}").view(array.dtype), log))
    if array.dtype == bool:  # a foreground mask, as a 1-bit file is
        array = array.view(np.uint8)
    runs = runs_from_array(array if array.dtype.kind in "iu" else as_labels(array, log))
    if array.dtype.kind == "i" or array.itemsize > 4:
        as_labels(runs.ids, log)
    return runs
