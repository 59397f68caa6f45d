"""Indoor scans as mmdetection3d keeps them: semantic_mask/ and instance_mask/, with a file for
each room and a number for each point. `scannet` and `s3dis` give the classes."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.counting import places_of
from panopticeval.core.runs import MAX_PIXELS, Runs, runs_from_array
from panopticeval.core.tables import Segmentation
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.label_arrays import (
    NO_SEGMENT,
    check_size,
    ids_in,
    reader,
    require_maps,
    segment_rows,
    wrong,
)
from panopticeval.formats.map_folders import files_by_image
from panopticeval.formats.reading import Reading
from panopticeval.io.arrays import as_integers
from panopticeval.io.files import map_limited
from panopticeval.io.numpy_files import read_array
from panopticeval.schema.categories import Categories
from panopticeval.text import some
from panopticeval.typedefs import Array

FOLDERS = ("semantic_mask", "instance_mask")
# In mmdetection3d's dicts, the truth's classes are already numbered as the predictions' are.
MAPPED = ("pts_semantic_mask", "pts_instance_mask")
VOID = -1
_CLASS_BITS = 6
_SCANNETS_VOID = 20
_AS_SCANNET = Phrase("If they are ScanNet's classes, pass ", Option("pred_from", "scannet"), ".")


def categories_from_zero(names: Sequence[str], things: range) -> Categories:
    records = [{"id": i, "name": name, "isthing": int(i in things)} for i, name in enumerate(names)]
    return Categories.from_records(records)


def open_rooms(
    path: Path, reading: Reading, categories: Categories, truth_classes: Array | None = None
) -> Dataset:
    files = files_by_image(path, dict.fromkeys(FOLDERS, ""), (".bin", ".npy"))
    stems = list(files)
    areas = ["_".join(posixpath.basename(stem).split("_")[:2]) for stem in stems]
    records = [{"area": area} if area.startswith("Area_") else {} for area in areas]
    images = Images(Images.of_stems(stems).ids, [f"{stem}.png" for stem in stems], records)
    label = partial(label_room, categories, truth_classes, for_benchmark=reading.for_benchmark)
    masks = Masks(
        each_image(reader(_load, label)), [*files.values()], file_of=itemgetter(FOLDERS[0])
    )
    inputs = [path / folder for folder in FOLDERS]
    return Dataset(path, images, masks, Classes(categories, joins_stuff=False), inputs=inputs)


def _load(files: Mapping[str, str], log: ImageLog) -> dict[str, Array]:
    return {name: _load_file(file, log.about(file)) for name, file in files.items()}


def _load_file(file: str, log: ImageLog) -> Array:
    if file.lower().endswith(".npy"):
        return read_array(file, log.report)
    data = map_limited(file, 8 * MAX_PIXELS, log.report)
    if len(data) % 8:
        raise wrong(log, f"has {len(data):,} bytes, but each point takes 8.")
    return np.frombuffer(data, "<i8")


def label_room(
    categories: Categories,
    truth_classes: Array | None,
    maps: Mapping[str, Array],
    log: ImageLog,
    *,
    for_benchmark: bool = True,
) -> Segmentation:
    """`truth_classes` has the category, or VOID, of each class in the truth's files. Predicted
    points with a negative instance are marked NO_SEGMENT for the benchmark, and else void."""
    names = MAPPED if MAPPED[0] in maps else FOLDERS
    require_maps(maps, names, log)
    is_truth, table = log.report.side == "gt", np.append(categories.ids, VOID)
    if is_truth and truth_classes is not None and names == FOLDERS:
        table = truth_classes
    runs = _pair_runs(maps[names[0]], maps[names[1]], len(table) - 1, log)
    pairs = ids_in(runs)
    category = np.append(VOID, table)[pairs & ((1 << _CLASS_BITS) - 1)]
    number = pairs >> _CLASS_BITS  # the instance plus 1, or 0 for none
    is_bare, is_stuff = (number == 0) & (category >= 0), categories.is_stuff[category]
    if is_truth and (is_bare & ~is_stuff).any():
        raise wrong(log, "has things with a negative instance. Number them from 0.")
    if not is_truth and (is_bare & is_stuff).any():
        bare = some([categories.names[own] for own in category[is_bare & is_stuff].tolist()])
        message = f"gives {bare} a negative instance, which to the benchmark is no segment."
        log.note(rules.LABELS_INTERPRETED, message, remedy="Give stuff an instance from 0 up.")
    is_kept = (category >= 0) & (is_truth | for_benchmark | ~is_bare)
    ids = (number << _CLASS_BITS | (category + 1)) * is_kept
    if for_benchmark and not is_truth:
        ids[is_bare] |= NO_SEGMENT
    rows = segment_rows(ids, category)
    runs = runs.relabel(np.append(ids, 0)[places_of(runs.ids, pairs)])  # void's place is -1
    return Segmentation(runs, rows[is_kept])


def _pair_runs(classes: Array, instances: Array, highest: int, log: ImageLog) -> Runs:
    """A mask of one row, with 64 × (instance + 1) + class + 1 for each point."""
    if classes.ndim != 1 or classes.shape != instances.shape:
        shapes = f"classes of shape {classes.shape} and instances of shape {instances.shape}"
        raise wrong(log, f"has {shapes}, and not one of each for every point.")
    if not len(classes):  # a mask needs a pixel, and a void one counts nowhere
        return Runs.filled((1, 1))
    check_size(classes.shape, log)
    try:
        classes, instances = as_integers(classes, "A class"), as_integers(instances, "An instance")
    except PanopticEvalError as error:
        raise wrong(log, str(error)) from None
    low, high = int(classes.min()), int(classes.max())
    if low < -1 or high > highest:
        message = f"holds class {low if low < -1 else high}, but its classes run to {highest}."
        remedy = (
            "Predictions number their classes from 0. ScanNet's truth has NYU40 ids. A .bin file "
            "holds int64."
        )
        is_scannets = log.report.side == "pred" and low >= -1 and high <= _SCANNETS_VOID
        remedies = (remedy, _AS_SCANNET) if is_scannets else remedy
        raise log.refusal(rules.UNKNOWN_LABEL, message, remedy=remedies)
    if int(instances.max()) >> 32 > 0:
        raise wrong(log, f"holds instance {instances.max()}, but they run to {(1 << 32) - 1:,}.")
    pairs = instances.astype(np.int64)
    np.maximum(pairs, -1, out=pairs)
    pairs <<= _CLASS_BITS
    np.add(pairs, classes, out=pairs, casting="unsafe")
    pairs += (1 << _CLASS_BITS) + 1
    return runs_from_array(pairs[None])
