"""YOLO segmentation: a text file for each photograph. A line holds a class index, a polygon in
fractions of the width and height, and in predictions perhaps a confidence."""

from __future__ import annotations

import contextlib
import os
import posixpath
from functools import partial
from pathlib import Path
from typing import NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.core.runs import Runs
from panopticeval.formats import folders, yolo_rows
from panopticeval.formats.coco_masks import image_shape
from panopticeval.formats.journal import Journal
from panopticeval.formats.objects import coco_spans, paint_objects
from panopticeval.formats.plan import Plan
from panopticeval.formats.source import Source, each_image
from panopticeval.formats.yaml_config import path_in, read_data_yaml, root_of
from panopticeval.io.exif import photograph_size
from panopticeval.io.files import files_in, is_file, is_folder, is_yaml, read_lines
from panopticeval.schema.categories import Categories
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.schema.reading import Overlap, Reading
from panopticeval.text import counted, some
from panopticeval.typedefs import Record

_NAMES = "classes.txt"
_SAMPLED = 32
_POSES = "holds boxes with keypoints, not polygons: these are labels for pose estimation."


class _Folders(NamedTuple):
    """A folder of photographs, those of them that take part, and the folder of their labels."""

    folder: Path
    names: list[str]
    labels: Path


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    needs_photographs = report.side == "gt" and reading.images is None
    file = config_of(path)
    config = read_data_yaml(file, report.about(file), is_yolo=True) if file else None
    if config and "kpt_shape" in (config.model_extra or {}):
        raise PanopticEvalError(f"{file} {_POSES}")
    if file and config and config.splits:
        split = reading.split or config.default_split()
        parts = _of_split(file, config, split, reading.image_dir, needs_photographs, report)
    else:  # as supervision writes it, a data.yaml may hold only the names
        root = file.parent if file else path
        labels = [*folders.first_folder(root, "labels"), root][0]
        labels = folders.split_folder(labels, reading.split)
        parts = [_of_labels(labels, reading.image_dir, needs_photographs, report)]
        split = folders.split_name(labels) or ""
    source = _source(parts, needs_photographs)
    source.read = each_image(partial(_read, reading.overlap, _track_ids(source, reading, report)))
    source.categories = _categories(config, parts[0].labels, path)
    source.split, source.empty = split or None, ""
    source.has_indices = source.needs_sizes = True
    source.has_background = reading.zero != "void"
    source.inputs += [file] if file else []
    return source


def config_of(path: Path) -> Path | None:
    """The data.yaml that a path is, or holds."""
    usual = (path / "data.yaml", path / "dataset.yaml")
    return path if is_yaml(path) else next(filter(is_file, usual), None)


def splits_of(path: Path) -> list[str]:
    """Those that are there: Roboflow names a test split whether or not it has one."""
    if not is_yaml(path := config_of(path) or path):
        return []
    config = read_data_yaml(path, Reporter([], "gt", path), is_yolo=True)
    root = root_of(config, path)
    firsts = {split: path_in(root, config.photographs(split)[0], path) for split in config.splits}
    labelled = {split: (p, _swapped(p, "images", "labels")) for split, p in firsts.items()}
    return [split for split, (own, labels) in labelled.items() if is_file(own) or is_folder(labels)]


def _categories(config: DataYaml | None, labels: Path, root: Path) -> Categories:
    if config is not None:
        records = [{"id": index, "name": name} for index, name in config.names.items()]
        return Categories.from_records(records, {index: index for index in config.names})
    listed = [f / _NAMES for f in (labels, labels.parent, root) if is_file(f / _NAMES)]
    return Categories.of(read_lines(listed[0]) if listed else [])


def _of_split(
    path: Path,
    config: DataYaml,
    split: str,
    image_dir: Path | None,
    needs_photographs: bool,
    report: Reporter,
) -> list[_Folders]:
    root, parts = root_of(config, path), []
    if not config.photographs(split):
        raise PanopticEvalError(
            f"{path} has no split {split!r}; it has {some(config.splits) or 'none'}. "
            "Choose one with --split NAME."
        )
    for place in (path_in(root, text, path) for text in config.photographs(split)):
        if place.suffix == ".txt":
            parts += _of_list(place)
        else:
            if is_folder(place / "images") and is_folder(place / "labels"):
                place /= "images"  # Ultralytics searches a split's folder at any depth
            labels = _swapped(place, "images", "labels")
            parts.append(_of_labels(labels, image_dir or place, needs_photographs, report))
    if not parts:
        raise PanopticEvalError(f"{path} lists no photograph for {split!r}.")
    return parts


def _swapped(path: Path, old: str, new: str) -> Path:
    """Ultralytics' rule: the last folder named `old` has a sibling named `new`."""
    parts = list(path.parts if old in path.parts else path.absolute().parts)
    if old not in parts:
        return path
    parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts)


def _of_list(listing: Path) -> list[_Folders]:
    names: dict[Path, list[str]] = {}
    for line in read_lines(listing):
        path = path_in(listing.parent, line, listing)
        if not is_file(path):  # CVAT puts "data/" before each
            path = path_in(listing.parent, line.removeprefix("data/"), listing)
        names.setdefault(path.parent, []).append(path.name)
    return [_Folders(f, own, _swapped(f, "images", "labels")) for f, own in names.items()]


def _of_labels(
    labels: Path, given: Path | None, needs_photographs: bool, report: Reporter
) -> _Folders:
    """A photograph without a label file shows no object."""
    folder = given or _swapped(labels, "labels", "images")
    texts = files_in(labels) if is_folder(labels) else []
    stems = [name[:-4] for name in texts if name.lower().endswith(".txt") and name != _NAMES]
    if not stems:
        raise PanopticEvalError(f"{labels} holds no YOLO labels: a .txt file for each photograph.")
    if not needs_photographs:
        return _Folders(folder, [f"{stem}.jpg" for stem in stems], labels)
    if not (names := folders.photographs_in(folder)):
        raise PanopticEvalError(
            f"YOLO labels take their size from photographs, but {folder} holds none. Name their "
            "folder with --image-dir DIR. Or name a JSON of their sizes with --images FILE."
        )
    alone = sorted(set(stems) - {posixpath.splitext(name)[0] for name in names})
    if len(alone) == len(stems):
        raise PanopticEvalError(
            f"No label in {labels} is named after a photograph in {folder}: {some(alone)}."
        )
    folders.check_no_other_images(folder, files_in(folder), names, alone)
    if alone:
        message = f"{counted(len(alone), 'file')} without a photograph, not read: {some(alone)}."
        report.about(labels)(rules.INPUT_UNUSED, message)
    return _Folders(folder, names, labels)


def _source(parts: list[_Folders], needs_photographs: bool) -> Source:
    stems = [posixpath.splitext(name)[0] for part in parts for name in part.names]
    roots = [part.folder for part in parts]
    if len(roots) > 1 and len(set(stems)) < len(stems):  # then their folders tell them apart
        roots = [Path(os.path.commonpath(roots))] * len(roots)
    found: dict[str, tuple[str, Path, Path]] = {}
    for root, (folder, names, labels) in zip(roots, parts, strict=True):
        for name in names:
            own = (folder / name).relative_to(root).as_posix()
            label = labels / f"{posixpath.splitext(name)[0]}.txt"
            if not is_file(label):
                label = next(filter(is_file, map(label.with_suffix, (".TXT", ".Txt"))), label)
            other = found.setdefault(posixpath.splitext(own)[0], (own, folder / name, label))[0]
            if other != own:
                raise PanopticEvalError(f"{label} could belong to {other} or to {own}.")
    files = {stem: own for stem, (own, _, _) in found.items()}
    source = folders.source_of_names(parts[0].labels, files)
    source.folder, source.image_folders = None, list(filter(is_folder, dict.fromkeys(roots)))
    source.inputs += [label for _, _, label in found.values()]
    source.contents = [os.path.abspath(label) if is_file(label) else "" for label in source.inputs]
    for image_id, (own, photograph, _) in zip(source.image_ids, found.values(), strict=True):
        if needs_photographs:
            source.images[str(image_id)] = {"file_name": own, **_size(photograph)}
    return source


def _size(path: Path) -> Record:
    """As it is shown, which is how Ultralytics reads it."""
    from PIL import Image

    try:
        height, width = photograph_size(path).shown
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise PanopticEvalError(
            f"{path} is absent or no image, so its labels have no size."
        ) from None
    return {"height": height, "width": width}


def _track_ids(source: Source, reading: Reading, report: Reporter) -> bool | None:
    """From a sample of the files: refuse keypoints, and say whether rows end in a track id."""
    files = [file for file in source.contents if file]
    sample = []
    for file in files[:: len(files) // _SAMPLED + 1]:
        with contextlib.suppress(Refused):  # that file has its own turn
            sample.append(yolo_rows.read_rows(file, Journal(Reporter([]))))
    if yolo_rows.are_poses([row for rows in sample for row in rows]):
        raise PanopticEvalError(f"{source.path} {_POSES}")
    if reading.track_ids is not None:
        return reading.track_ids
    found = yolo_rows.folder_has_track_ids(sample)
    return bool(found) if report.side == "gt" else found


def _read(
    policy: Overlap | None,
    track_ids: bool | None,
    file: str,
    image: Record,
    plan: Plan,
    journal: Journal,
) -> tuple[Runs, list[Record]]:
    shape = image_shape(image, [], journal)
    objects = yolo_rows.read_objects(file, shape, track_ids, journal) if file else []
    return paint_objects(objects, *coco_spans(objects, image, journal), policy, plan, journal)
