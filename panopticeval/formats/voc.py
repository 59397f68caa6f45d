"""Pascal VOC's layout, which CVAT, Datumaro and LabelMe export too: class maps in
SegmentationClass, and instance maps in SegmentationObject."""

from __future__ import annotations

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.formats import label_images, label_maps
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.label_values import values_in
from panopticeval.formats.name_lists import read_name_list
from panopticeval.formats.parallel import map_in_workers
from panopticeval.formats.reading import Reading
from panopticeval.io.files import first_folder, is_file, is_folder, read_lines
from panopticeval.schema.categories import Categories
from panopticeval.text import some

_PASCAL = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike "
    "person pottedplant sheep sofa train tvmonitor"
)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    root = next(iter(first_folder(path, "VOC2012", "VOC2007")), path)
    object_maps, class_maps = root / "SegmentationObject", root / "SegmentationClass"
    absent = [folder.name for folder in (object_maps, class_maps) if not is_folder(folder)]
    if absent:
        raise PanopticEvalError(f"{root} has no folder {' or '.join(absent)}.")
    void = 255 if reading.void is None else reading.void
    for_other_side = dict.fromkeys(("category", "divisor", "suffix", "binary", "bare_stuff"))
    own = reading.with_options(class_dir=class_maps, void=void, **for_other_side)
    dataset = label_maps.open_dataset(object_maps, own, report)
    categories = dataset.classes.categories or _categories(root)
    if not (categories or reading.categories or reading.images or report.side == "pred"):
        files = [file for _, file in dataset.masks.contents if file]
        categories = _numbered(files, void, reading.workers)
    classes = replace(dataset.classes, categories=categories, needs_isthing=False)
    dataset = replace(dataset, classes=classes, image_folders=first_folder(root, "JPEGImages"))
    if reading.split is None or report.side == "pred":
        return dataset
    return _split(dataset, root / "ImageSets" / "Segmentation" / f"{reading.split}.txt")


def _categories(root: Path) -> Categories:
    """Of an export that has no labelmap.txt."""
    if is_file(root / "class_names.txt"):
        return read_name_list(root / "class_names.txt").categories
    is_pascal = re.fullmatch(r"VOC20\d\d", root.resolve().name)
    names = _PASCAL.split() if is_pascal else []
    return Categories.of([{"id": i, "name": n, "isthing": 1} for i, n in enumerate(names, 1)])


def _values_in(class_map: str) -> list[int]:
    with contextlib.suppress(Refused):  # that file has its own turn
        return values_in(label_images.read_labels(class_map, ImageLog(Reporter([]))))
    return []


def _numbered(class_maps: list[str], void: int, workers: int | None) -> Categories:
    """Classes that nothing names are named by their numbers."""
    numbers = {n for values in map_in_workers(_values_in, class_maps, workers) for n in values}
    return Categories.from_records([{"id": n, "name": str(n)} for n in sorted(numbers - {0, void})])


def _split(dataset: Dataset, listing: Path) -> Dataset:
    found = {name: dataset.images.index.named(f"{name}.png") for name in read_lines(listing)}
    absent = [name for name, at in found.items() if at is None]
    if absent:
        raise PanopticEvalError(f"{listing} lists {some(absent)}, which {dataset.path} lacks.")
    positions = sorted({at for at in found.values() if at is not None})
    return replace(dataset.take(positions), all_images=None)
