"""Pascal VOC's layout, which CVAT, Datumaro and LabelMe export too: class maps in
SegmentationClass, and instance maps in SegmentationObject."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats import folders, label_maps
from panopticeval.formats.name_lists import read_name_list
from panopticeval.formats.source import Source
from panopticeval.io.files import is_file, is_folder, read_lines
from panopticeval.schema.categories import Categories
from panopticeval.schema.reading import Reading
from panopticeval.text import some

_PASCAL = (
    "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike "
    "person pottedplant sheep sofa train tvmonitor"
)


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    root = next(iter(folders.first_folder(path, "VOC2012", "VOC2007")), path)
    objects, classes = root / "SegmentationObject", root / "SegmentationClass"
    if absent := [folder.name for folder in (objects, classes) if not is_folder(folder)]:
        raise PanopticEvalError(f"{root} has no folder {' or '.join(absent)}.")
    void = 255 if reading.void is None else reading.void
    for_other_side = dict.fromkeys(("category", "divisor", "suffix", "binary", "bare_stuff"))
    own = reading.but(class_dir=classes, void=void, **for_other_side)
    source = label_maps.open_source(objects, own, report)
    source.image_folders = folders.first_folder(root, "JPEGImages")
    if not len(source.categories) and is_file(root / "class_names.txt"):
        source.categories = read_name_list(root / "class_names.txt").categories
    elif not len(source.categories) and re.fullmatch(r"VOC20\d\d", root.resolve().name):
        names = enumerate(_PASCAL.split(), 1)
        source.categories = Categories.of([{"id": i, "name": n, "isthing": 1} for i, n in names])
    if reading.split is None or report.side == "pred":
        return source
    return _split(source, root / "ImageSets" / "Segmentation" / f"{reading.split}.txt")


def _split(source: Source, listing: Path) -> Source:
    places = {source.stem(at): at for at in range(len(source))}
    names = dict.fromkeys(read_lines(listing))
    if absent := [name for name in names if name not in places]:
        raise PanopticEvalError(f"{listing} lists {some(absent)}, which {source.path} lacks.")
    return source.take(np.array(sorted(places[name] for name in names), np.int64))
