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
from typing import NamedTuple

from PIL import Image

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter, Side
from panopticeval.formats import drawings, export_folders, label_images, rasters
from panopticeval.formats.coco_masks import Shape
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.drawings import Drawing, Drawn, Shapes
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import PHOTOGRAPH_SUFFIXES
from panopticeval.formats.label_values import WHITE, values_in
from panopticeval.formats.parallel import map_in_workers
from panopticeval.formats.reading import Reading
from panopticeval.io.exif import photograph_size
from panopticeval.io.files import files_in
from panopticeval.text import counted, some
from panopticeval.typedefs import Array

# task-N-annotation-N-by-USER-TOOL-LABEL-N.png, where the user is a number or an address
_BRUSH = re.compile(r"(task-\d+)-annotation-(\d{1,18})-by-(?:.*@.*?\.)?[^-]*-[^-]+-(.+)-\d+\.png")
_PHOTOGRAPH_FOLDERS = ("images", "img", "JPEGImages")


class _Listing(NamedTuple):
    """One image's masks. All names are within the dataset's folder."""

    place: str  # the file or folder that stands for them
    stem: str
    labels: dict[str, str]  # the class of each, by its file's name
    split: str | None
    photograph: str | None = None


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    path = export_folders.narrowed(path, reading.split)
    names = [name for name in files_in(path) if name.lower().endswith(PHOTOGRAPH_SUFFIXES)]
    brushes = {name: _BRUSH.fullmatch(name.rpartition("/")[2]) for name in names}
    if any(brushes.values()):
        listings = _of_brushes(path, brushes, report)
    else:
        listings = _of_folders(path, names, reading.category or drawings.UNNAMED, report)
    draw = partial(_drawing, path, report.side, any(brushes.values()))
    found = list(map_in_workers(draw, listings, reading.workers))
    if not found:
        raise PanopticEvalError(f"{path} holds no folder with a PNG for each object of an image.")
    has_photographs = any("file_name" in one.record for one in found)
    listed = [reading.category] if reading.category else []
    folders = [path] if has_photographs else []
    dataset = drawings.open_export(path, found, reading, report, listed, folders)
    return replace(dataset, inputs=[f"{path}{os.sep}{name}" for name in names])


def find_splits(path: Path) -> export_folders.FoundSplits | None:
    masks = [name for name in files_in(path) if name.lower().endswith(".png")]
    return export_folders.found_splits(map(export_folders.split_of, masks))


def _of_folders(path: Path, names: list[str], label: str, report: Reporter) -> list[_Listing]:
    by_folder: dict[str, list[str]] = {}
    for name in names:
        by_folder.setdefault(name.rpartition("/")[0], []).append(name)
    masks, photographs = {}, []
    for folder, own in by_folder.items():
        is_photograph = not set(folder.split("/")).isdisjoint(_PHOTOGRAPH_FOLDERS)
        if is_photograph and posixpath.basename(folder) != "masks":
            photographs += own
        else:
            masks[folder] = own
    photographs.sort()
    stems = {folder: _image_of(path, folder) for folder in masks}
    by_stem = {posixpath.basename(drawings.stem_of(name)): name for name in photographs}
    # A ZIP or Git drops an empty folder, so one cannot stand for an image without objects.
    unlabelled = sorted(by_stem.keys() - set(stems.values()))
    if unlabelled:
        message = f"{counted(len(unlabelled), 'photograph')} without masks, left out: "
        remedy = "If such an image shows no object, give it one black mask."
        report(rules.INPUT_UNUSED, f"{message}{some(unlabelled)}.", remedy=remedy)
    if any(posixpath.basename(folder) == "masks" for folder in masks):
        masks = {f: own for f, own in masks.items() if posixpath.basename(f) == "masks"}
    found = []
    for folder, own in sorted(masks.items()):
        _check_objects(path, own, by_stem)
        stem, split = stems[folder], export_folders.split_of(f"{folder}/")
        found.append(_Listing(folder, stem, dict.fromkeys(own, label), split, by_stem.get(stem)))
    return found


def _image_of(path: Path, folder: str) -> str:
    parent, name = os.path.split(os.path.abspath(os.path.join(path, folder)))
    return os.path.basename(parent) if name == "masks" else name


def _check_objects(path: Path, masks: list[str], photographs: dict[str, str]) -> None:
    for name in masks:
        if not name.lower().endswith(".png"):
            raise PanopticEvalError(f"{path / name} lies among the masks, but is not a PNG.")
    stems = (posixpath.basename(drawings.stem_of(name)) for name in masks)
    if len(masks) > 1 and all(stem in photographs for stem in stems):
        raise PanopticEvalError(
            f"{path / masks[0]} is named after a photograph, so each mask is of a whole image and "
            "not of one object."
        )


def _of_brushes(
    path: Path, brushes: dict[str, re.Match[str] | None], report: Reporter
) -> list[_Listing]:
    tasks: dict[tuple[str | None, str], dict[int, dict[str, str]]] = {}
    for name, found in brushes.items():
        if found:
            annotations = tasks.setdefault((export_folders.split_of(name), found[1]), {})
            annotations.setdefault(int(found[2]), {})[name] = found[3]
    repeated = [task for (_, task), annotations in tasks.items() if len(annotations) > 1]
    if repeated:
        message = f"{counted(len(repeated), 'task')} annotated more than once; the latest is read: "
        report(rules.INPUT_UNUSED, f"{message}{some(repeated)}.", remedy="Remove the others.")
    latest = {key: annotations[max(annotations)] for key, annotations in tasks.items()}
    return [_Listing(min(own), task, own, split) for (split, task), own in latest.items()]


def _drawing(path: Path, side: Side, is_brush: bool, listing: _Listing) -> Drawing:
    shapes = []
    for name, label in listing.labels.items():
        draw = partial(_spans, os.path.abspath(os.path.join(path, name)), side, is_brush)
        shapes.append(Drawn(label, posixpath.basename(name), draw))
    record = {}
    for name in listing.labels:
        with contextlib.suppress(OSError, Image.DecompressionBombError):  # refused when it is read
            record = drawings.image_record(None, *photograph_size(path / name).stored)
            break
    record |= drawings.image_record(listing.photograph, None, None)
    return Drawing(
        str(path / listing.place), listing.stem, record, Shapes.of(shapes), listing.split
    )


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
