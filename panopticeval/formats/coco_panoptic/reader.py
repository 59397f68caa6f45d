"""Open a panoptic JSON with its folder of masks, and read them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.formats.coco_panoptic.json_file import PanopticFile, read_panoptic_json
from panopticeval.formats.coco_panoptic.pieces import whole_record
from panopticeval.formats.dataset import Classes, Dataset, Masks, ReadMasks, top_level_extras
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images, as_on_disk
from panopticeval.formats.reading import Reading
from panopticeval.formats.remap import Remap
from panopticeval.io.files import is_file, is_folder
from panopticeval.io.png.decoding import read_masks
from panopticeval.schema.categories import Categories

VIPSEG_MASKS = {"gt": "panomasksRGB", "pred": "pan_pred"}


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    file = read_panoptic_json(path, reading, report)
    records = list(map(file.images.get, file.keys, itertools.repeat({})))
    images = Images(file.image_ids, file.mask_names, records, file.videos, file.records or None)
    folder = _mask_folder(file, reading.gt_dir, report)
    names = file.mask_names if folder is None else as_on_disk(folder, file.mask_names)
    details = file.details if reading.detailed else None
    masks = Masks(_read, names, folder, segments=file.segments, details=details)
    if not (reading.detailed or reading.keep_document):
        # Or they would stay in memory after the dataset has let them go.
        del file.segments, file.images, file.keys
    classes = Classes(Categories.from_records(file.categories or []), joins_stuff=False)
    return Dataset(path, images, masks, classes, extra=top_level_extras(file.document), file=file)


def _read(masks: Masks, images: Images, remap: Remap, log: ImageLog) -> Iterator[ReadMasks]:
    """The categories of its segment table were placed when it was opened."""
    assert masks.segments is not None
    first = 0
    for runs in read_masks(masks.folder, masks.contents, masks.segments, log.report, images.ids):
        stop = first + len(runs.shapes)
        segments = masks.segments.between(first, stop)
        entries: list[Any] = [None] * len(runs.shapes)
        if None in runs.shapes:
            was_read = np.array([shape is not None for shape in runs.shapes])
            segments = segments.keep(was_read[segments.images])
        if images.annotations:
            both = zip(images.annotations[first:stop], runs.shapes, strict=True)
            entries = [whole_record(own)["segments_info"] if shape else None for own, shape in both]
        yield ReadMasks(runs, segments, entries)
        first = stop


def _mask_folder(file: PanopticFile, given: Path | None, report: Reporter) -> Path | None:
    names = [name for name in file.mask_names if name is not None][:20]
    usual = given or file.path.with_suffix("")
    if given is not None or not is_folder(usual):
        for candidate in _other_folders(file, given, report):
            if any(is_file(candidate / name) for name in names):
                return candidate
    if is_folder(usual):
        return usual
    if names:
        report(rules.PNG_ABSENT, f"there is no folder {usual} to hold {names[0]} and the rest.")
    return None


def _other_folders(file: PanopticFile, given: Path | None, report: Reporter) -> list[Path]:
    if given is not None:
        return [given, given / given.stem] if given.suffix.lower() == ".zip" else [given]
    beside = file.path.parent
    zipped = file.path.with_suffix(".zip")  # as COCO ships its masks
    of_vipseg = [beside / VIPSEG_MASKS[report.side]] if file.videos else []
    return [*of_vipseg, beside, zipped, zipped / zipped.stem]
