"""One PNG for each object: <image>/masks/*.png as in the 2018 Data Science Bowl, a folder of PNGs
for each image, or Label Studio's flat export of brush masks."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter, Side
from panopticeval.formats import drawings, export_folders, label_images, rasters
from panopticeval.formats.coco_masks import Shape
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.drawings import Drawing, Drawn
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import PHOTOGRAPH_SUFFIXES
from panopticeval.formats.label_values import WHITE, values_in
from panopticeval.formats.reading import Reading
from panopticeval.io.exif import photograph_size
from panopticeval.io.files import files_in
from panopticeval.text import counted, some
from panopticeval.typedefs import Array

# task-N-annotation-N-by-USER-TOOL-LABEL-N.png, where the user is a number or an address
_BRUSH = re.compile(r"(task-\d+)-annotation-(\d{1,18})-by-(?:.*@.*?\.)?[^-]*-[^-]+-(.+)-\d+\.png")
_PHOTOGRAPH_FOLDERS = ("images", "img", "JPEGImages")


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    path = export_folders.narrowed(path, reading.split)
    names = [name for name in files_in(path) if name.lower().endswith(PHOTOGRAPH_SUFFIXES)]
    brushes = {name: _BRUSH.fullmatch(posixpath.basename(name)) for name in names}
    if any(brushes.values()):
        found = _of_brushes(path, brushes, report)
    else:
        found = _of_folders(path, names, reading.category or drawings.UNNAMED, report)
    if not found:
        raise PanopticEvalError(f"{path} holds no folder with a PNG for each object of an image.")
    has_photographs = any("file_name" in one.record for one in found)
    listed = [reading.category] if reading.category else []
    folders = [path] if has_photographs else []
    dataset = drawings.open_export(path, found, reading, report, listed, folders)
    return replace(dataset, inputs=[path / name for name in names])


def find_splits(path: Path) -> export_folders.FoundSplits | None:
    masks = [name for name in files_in(path) if name.lower().endswith(".png")]
    return export_folders.found_splits(map(export_folders.split_of, masks))


def _of_folders(path: Path, names: list[str], label: str, report: Reporter) -> list[Drawing]:
    masks: dict[str, list[str]] = {}  # by folder
    photographs = []
    for name in names:
        folder = posixpath.dirname(name)
        is_photograph = not set(folder.split("/")).isdisjoint(_PHOTOGRAPH_FOLDERS)
        if is_photograph and posixpath.basename(folder) != "masks":
            photographs.append(name)
        else:
            masks.setdefault(folder, []).append(name)
    by_stem = {posixpath.basename(drawings.stem_of(name)): name for name in photographs}
    # A ZIP or Git drops an empty folder, so one cannot stand for an image without objects.
    unlabelled = sorted(by_stem.keys() - {_image_of(path, folder) for folder in masks})
    if unlabelled:
        message = f"{counted(len(unlabelled), 'photograph')} without masks, left out: "
        remedy = "If such an image shows no object, give it one black mask."
        report(rules.INPUT_UNUSED, f"{message}{some(unlabelled)}.", remedy=remedy)
    if any(posixpath.basename(folder) == "masks" for folder in masks):
        masks = {f: own for f, own in masks.items() if posixpath.basename(f) == "masks"}
    found = []
    for folder, own in sorted(masks.items()):
        _check_objects(path, own, by_stem)
        stem = _image_of(path, folder)
        one = _drawing(path, stem, dict.fromkeys(own, label), report.side, is_brush=False)
        record = one.record | drawings.image_record(by_stem.get(stem), None, None)
        split = export_folders.split_of(f"{folder}/")
        found.append(one._replace(file=path / folder, record=record, split=split))
    return found


def _image_of(path: Path, folder: str) -> str:
    place = Path(os.path.abspath(path / folder))
    return place.parent.name if place.name == "masks" else place.name


def _check_objects(path: Path, masks: list[str], photographs: dict[str, str]) -> None:
    for name in masks:
        if not name.lower().endswith(".png"):
            raise PanopticEvalError(f"{path / name} lies among the masks, but is not a PNG.")
    stems = [posixpath.basename(drawings.stem_of(name)) for name in masks]
    if len(stems) > 1 and photographs.keys() >= set(stems):
        raise PanopticEvalError(
            f"{path / masks[0]} is named after a photograph, so each mask is of a whole image and "
            "not of one object."
        )


def _of_brushes(
    path: Path, brushes: dict[str, re.Match[str] | None], report: Reporter
) -> list[Drawing]:
    tasks: dict[tuple[str | None, str], dict[int, dict[str, str]]] = {}
    for name, found in brushes.items():
        if found:
            annotations = tasks.setdefault((export_folders.split_of(name), found[1]), {})
            annotations.setdefault(int(found[2]), {})[name] = found[3]
    repeated = [task for (_, task), annotations in tasks.items() if len(annotations) > 1]
    if repeated:
        message = f"{counted(len(repeated), 'task')} annotated more than once; the latest is read: "
        report(rules.INPUT_UNUSED, f"{message}{some(repeated)}.", remedy="Remove the others.")
    return [
        _drawing(path, task, own[max(own)], report.side, is_brush=True)._replace(split=split)
        for (split, task), own in tasks.items()
    ]


def _drawing(
    path: Path, stem: str, labels: dict[str, str], side: Side, *, is_brush: bool
) -> Drawing:
    """`labels` has the class of each mask, by its file's name."""
    shapes = []
    for name, label in labels.items():
        draw = partial(_spans, os.path.abspath(path / name), side, is_brush)
        shapes.append(Drawn(posixpath.basename(name), label, draw))
    record = {}
    for name in labels:
        with contextlib.suppress(OSError, Image.DecompressionBombError):  # refused when it is read
            record = drawings.image_record(None, *photograph_size(path / name).stored)
            break
    return Drawing(path / min(labels), stem, record, shapes)


def _spans(file: str, side: Side, is_brush: bool, size: Shape) -> Array:
    log = ImageLog(Reporter([], side, file))
    runs = label_images.read_labels(file, log)
    log.check_size({"height": size[0], "width": size[1]}, runs.shape)
    shades = [value for value in values_in(runs) if value]
    if len(shades) > 1 and not is_brush:  # a brush's faint edge counts, as in its JSON
        if shades[-1] not in WHITE:
            message = f"holds the values {some(shades)}, as a map of several objects would."
            raise log.refusal(rules.WRONG_PIXELS, message)
        runs = runs.relabel(runs.ids > shades[-1] // 2)  # its edge was smoothed
    return rasters.whole_mask(runs, size)
