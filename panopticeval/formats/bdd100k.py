"""BDD100K's bitmasks: red is the category, green holds flags, and 256 B + A is the segment."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Segmentation
from panopticeval.formats import label_images, mask_folders
from panopticeval.formats.dataset import Classes, Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.label_arrays import label_runs, wrong
from panopticeval.formats.reading import Reading
from panopticeval.formats.remap import BACKGROUND, Remap
from panopticeval.io.files import first_folder
from panopticeval.schema.categories import BACKGROUND_KEY, Categories
from panopticeval.typedefs import Array, Record

_STUFF = (
    "dynamic,ego vehicle,ground,static,parking,rail track,road,sidewalk,bridge,building,fence,"
    "garage,guard rail,tunnel,wall,banner,billboard,lane divider,parking sign,pole,polegroup,"
    "street light,traffic cone,traffic device,traffic light,traffic sign,traffic sign frame,"
    "terrain,vegetation,sky"
)
_THINGS = "person,rider,bicycle,bus,car,caravan,motorcycle,trailer,train,truck"
_FIRST_THING = 31
_IGNORE_OR_CROWD = 0b11
_FLAGS = {"ignore": 1, "occluded": 4, "truncated": 8}
_SCORED = [
    {"id": i, "name": name, "isthing": i >= _FIRST_THING}
    for i, name in enumerate(f"{_STUFF},{_THINGS}".split(","), 1)
]
AXES = 3
# To the benchmark, a segment of category 0 is not scored, but is no void either.
CATEGORIES = Categories.from_records(
    [{"id": 0, "name": "unlabeled", "isthing": False, BACKGROUND_KEY: 1}, *_SCORED]
)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    within = first_folder(path, "labels/pan_seg/bitmasks", "pan_seg/bitmasks", "bitmasks")
    folder = mask_folders.split_folder(within[0] if within else path, reading.split)
    read = _read_officially if reading.for_benchmark else _read
    categories = CATEGORIES if reading.for_benchmark else Categories.from_records(_SCORED)
    classes = Classes(categories, has_background=reading.zero == "background", joins_stuff=False)
    dataset = mask_folders.dataset_of_files(folder, reading, report, read, classes, (".png",))
    split = mask_folders.split_name(folder)
    image_folders = first_folder(folder, f"../../../../images/10k/{split}")
    return replace(dataset, split=split, image_folders=image_folders)


def _read(file: str, image: Record, remap: Remap, log: ImageLog) -> Segmentation:
    runs = label_images.read_channels(file, log, alpha=True)
    return _segments(runs, BACKGROUND if BACKGROUND in remap.targets else None, log, file)


def _read_officially(file: str, image: Record, remap: Remap, log: ImageLog) -> Segmentation:
    return _valid(label_images.read_channels(file, log, alpha=True), log, file)


def label(bitmask: Array, log: ImageLog) -> Segmentation:
    if bitmask.ndim != AXES or bitmask.shape[2] != 4 or bitmask.dtype != np.uint8:
        raise wrong(log, f"is {bitmask.dtype} of shape {bitmask.shape}, not H×W×4 bytes.")
    return _valid(label_runs(np.ascontiguousarray(bitmask).view("<u4")[..., 0], log), log)


def _valid(pixels: Runs, log: ImageLog, file: str | None = None) -> Segmentation:
    """The benchmark takes a segment that is ignored or a crowd for void, on either side."""
    runs, rows, _ = _segments(pixels, 0, log, file)
    invalid = dict.fromkeys(rows["id"][rows["crowd"]].tolist(), 0)
    return Segmentation(runs.remap(invalid) if invalid else runs, rows[~rows["crowd"]])


def _segments(runs: Runs, unlabeled: int | None, log: ImageLog, file: str | None) -> Segmentation:
    """`unlabeled` is the category of segments whose red is 0; None makes them void."""
    entries: dict[int, Record] = {}
    seen = {0}
    for value in label_images.areas_of(runs):
        red, flags, high, low = value.to_bytes(4, "little")
        segment_id = high << 8 | low
        if not segment_id:
            continue
        if segment_id in seen:
            message = f"id {segment_id} has two values of red or green, so this is no bitmask."
            raise log.refusal(rules.WRONG_PIXELS, message, file)
        seen.add(segment_id)
        is_crowd = bool(flags & _IGNORE_OR_CROWD)
        if red or (unlabeled is not None and not is_crowd):
            entry = {"id": segment_id, "category_id": red or unlabeled, "iscrowd": int(is_crowd)}
            entries[value] = entry | {name: 1 for name, bit in _FLAGS.items() if flags & bit}
    return label_images.segments_of(runs, entries)
