"""YOLO segmentation: a text file for each photograph. A line holds a class index, a polygon in
fractions of the width and height, and in predictions perhaps a confidence."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.checks.remedies import DIR, FILE, Option, Phrase
from panopticeval.core.tables import Segmentation
from panopticeval.formats import mask_folders, yolo_rows
from panopticeval.formats.coco_masks import image_shape
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import (
    ImageIndex,
    Images,
    as_on_disk,
)
from panopticeval.formats.parallel import map_in_workers
from panopticeval.formats.photographs import photographs_in
from panopticeval.formats.reading import Overlap, Reading
from panopticeval.formats.remap import Remap
from panopticeval.formats.shapes import coco_spans, paint_objects
from panopticeval.formats.yaml_config import path_in, read_data_yaml, root_of
from panopticeval.io.exif import photograph_size
from panopticeval.io.files import files_in, first_folder, is_file, is_folder, is_yaml, read_lines
from panopticeval.schema.categories import Categories
from panopticeval.schema.data_yaml import DataYaml
from panopticeval.text import counted, some
from panopticeval.typedefs import Record

_NAMES = "classes.txt"
_SAMPLED = 32
_MOST_CLASSES = 65535
_SIDE_FILE_SUFFIXES = (".txt", ".json", ".xml", ".npy", ".csv", ".cache", ".yaml")
_POSES = "holds boxes with keypoints, not polygons: these are labels for pose estimation."


class _Folders(NamedTuple):
    """A folder of photographs, those of them that take part, and the folder of their labels."""

    folder: Path
    names: list[str]
    labels: Path


class _Labelled(NamedTuple):
    root: Path
    name: str  # of the photograph, within `root`
    label: str


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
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
        labels = [*first_folder(root, "labels"), root][0]
        labels = mask_folders.split_folder(labels, reading.split)
        parts = [_of_labels(labels, reading.image_dir, needs_photographs, report)]
        split = mask_folders.split_name(labels) or ""
    labelled = _labelled(parts)
    label_files = [one.label for one in labelled.values()]
    contents = [os.path.abspath(label) if is_file(label) else "" for label in label_files]
    track_ids = _track_ids(parts[0].labels, contents, reading, report)
    takes_slivers = report.side == "pred" and any(map(yolo_rows.has_polygon, _rows(contents)))
    read = each_image(partial(_read, reading.overlap, track_ids, takes_slivers))
    images = Images.of_stems(labelled)
    if needs_photographs:
        photographs = [(one.root, one.name) for one in labelled.values()]
        records = list(map_in_workers(_record, photographs, reading.workers))
        images = replace(images, records=records)
    categories = _categories(config, parts[0].labels, path)
    is_unnamed = not categories and reading.categories is None and reading.images is None
    if is_unnamed and report.side == "gt":
        categories = _numbered(file or path, _class_count(config, contents, reading.workers))
    roots = dict.fromkeys(one.root for one in labelled.values())
    return Dataset(
        parts[0].labels,
        images,
        Masks(read, contents, empty="", needs_sizes=True, file_of=str),
        Classes(categories, "indices", has_background=reading.zero != "void"),
        image_folders=list(filter(is_folder, roots)),
        split=split or None,
        inputs=[*label_files, file] if file else label_files,
    )


def config_of(path: Path) -> Path | None:
    """The data.yaml that a path is, or holds."""
    usual = (path / "data.yaml", path / "dataset.yaml")
    return path if is_yaml(path) else next(filter(is_file, usual), None)


def find_splits(path: Path) -> tuple[list[str], Path, DataYaml] | None:
    """The splits that are there, with their data.yaml. Roboflow names a test split whether or not
    it has one."""
    file = config_of(path)
    if file is None:
        return None
    config = read_data_yaml(file, Reporter([], "gt", file), is_yolo=True)
    root, present = root_of(config, file), []
    for split in config.splits:
        first = path_in(root, config.photographs(split)[0], file)
        if is_file(first) or is_folder(_swapped(first, "images", "labels")):
            present.append(split)
    return present, file, config


def _categories(config: DataYaml | None, labels: Path, root: Path) -> Categories:
    if config is not None:
        records = [{"id": index, "name": name} for index, name in config.names.items()]
        return Categories.from_records(records, {index: index for index in config.names})
    listed = [f / _NAMES for f in (labels, labels.parent, root) if is_file(f / _NAMES)]
    return Categories.of(read_lines(listed[0]) if listed else [])


def _class_count(config: DataYaml | None, files: list[str], workers: int | None) -> int:
    if config is not None and config.nc:
        return config.nc
    return max(map_in_workers(_greatest_label, files, workers), default=0) + 1


def _greatest_label(file: str) -> int:
    labels = [row[0] for rows in _rows([file]) for row in rows if row[0].is_integer()]
    return int(max([0, *labels]))


def _numbered(path: Path, count: int) -> Categories:
    """Classes that nothing names."""
    if not 0 < count <= _MOST_CLASSES:
        remedy = Phrase("Name them with ", Option("categories", FILE), ".")
        raise PanopticEvalError(f"{path} has {count:,} classes, and no names for them.", remedy)
    return Categories.of([str(index) for index in range(count)])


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
            f"{path} has no split {split!r}; it has {some(config.splits) or 'none'}.",
            mask_folders.CHOOSE_A_SPLIT,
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
    if report.side == "pred" and not texts and labels.name == "labels" and is_folder(labels):
        # Ultralytics writes no file for an image in which it found nothing.
        message = "is empty, so nothing is predicted in any image."
        report.about(labels)(rules.INPUT_UNUSED, message)
    elif not stems:
        raise PanopticEvalError(f"{labels} holds no YOLO labels: a .txt file for each photograph.")
    if not needs_photographs:
        return _Folders(folder, [f"{stem}.jpg" for stem in stems], labels)
    names = photographs_in(folder)
    if not names and given is None:
        folder = [*first_folder(labels, "../images", "../JPEGImages"), folder][0]
        names = photographs_in(folder)
    if not names:
        raise PanopticEvalError(
            f"YOLO labels take their size from photographs, but {folder} holds none.",
            Phrase("Name their folder with ", Option("image_dir", DIR), "."),
            Phrase("Or name a JSON of their sizes with ", Option("images", FILE), "."),
        )
    index = ImageIndex([[name] for name in names])
    alone = sorted(stem for stem in stems if not index.has(f"{stem}.png"))
    if len(alone) == len(stems):
        raise PanopticEvalError(
            f"No label in {labels} is named after a photograph in {folder}: {some(alone)}."
        )
    _check_no_other_images(folder, names, alone)
    if alone:
        message = f"{counted(len(alone), 'file')} without a photograph, not read: {some(alone)}."
        report.about(labels)(rules.INPUT_UNUSED, message)
    return _Folders(folder, names, labels)


def _check_no_other_images(folder: Path, photographs: list[str], labelled: list[str]) -> None:
    """Refuse a photograph of an unknown type, whose image would be left out."""
    known, wanted = set(photographs), set(labelled)
    for name in files_in(folder):
        stem, suffix = posixpath.splitext(name)
        has_label = stem in wanted and suffix.lower() not in _SIDE_FILE_SUFFIXES
        is_image = has_label or suffix.lower() in mask_folders.OTHER_IMAGE_SUFFIXES
        if is_image and name not in known:
            raise PanopticEvalError(
                f"{folder / name} is of a type that YOLO does not read. Save it as JPEG or PNG, "
                "or move it out of the folder."
            )


def _labelled(parts: list[_Folders]) -> dict[str, _Labelled]:
    """Each photograph with its label file, by its name without the extension."""
    stems = [posixpath.splitext(name)[0] for part in parts for name in part.names]
    roots = [part.folder for part in parts]
    if len(roots) > 1 and len(set(stems)) < len(stems):  # then their folders tell them apart
        roots = [Path(os.path.commonpath(roots))] * len(roots)
    found: dict[str, _Labelled] = {}
    for root, (folder, names, labels) in zip(roots, parts, strict=True):
        wanted = [f"{posixpath.splitext(name)[0]}.txt" for name in names]
        within = "".join(f"{part}/" for part in folder.relative_to(root).parts)
        for name, label in zip(names, as_on_disk(labels, wanted), strict=True):
            own = _Labelled(root, within + name, os.path.join(labels, label))
            first = found.setdefault(posixpath.splitext(own.name)[0], own)
            if first.name != own.name:
                raise PanopticEvalError(
                    f"{own.label} could belong to {first.name} or to {own.name}."
                )
    return found


def _record(photograph: tuple[Path, str]) -> Record:
    """Its size is as it is shown, which is how Ultralytics reads it."""
    from PIL import Image

    root, name = photograph
    path = root / name
    try:
        height, width = photograph_size(path).shown
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise PanopticEvalError(
            f"{path} is absent or no image, so its labels have no size."
        ) from None
    return {"file_name": name, "height": height, "width": width}


def _rows(files: list[str]) -> Iterator[list[list[float]]]:
    for file in filter(None, files):
        with contextlib.suppress(Refused):  # that file has its own turn
            yield yolo_rows.read_rows(file, ImageLog(Reporter([])))


def _track_ids(
    labels: Path, contents: list[str], reading: Reading, report: Reporter
) -> bool | None:
    """From a sample of the files: refuse keypoints, and say whether rows end in a track id."""
    files = [file for file in contents if file]
    sample = list(_rows(files[:: len(files) // _SAMPLED + 1]))
    if yolo_rows.are_poses([row for rows in sample for row in rows]):
        raise PanopticEvalError(f"{labels} {_POSES}")
    if reading.track_ids is not None:
        return reading.track_ids
    found = yolo_rows.folder_has_track_ids(sample)
    return bool(found) if report.side == "gt" else found


def _read(
    policy: Overlap | None,
    track_ids: bool | None,
    takes_slivers: bool,
    file: str,
    image: Record,
    remap: Remap,
    log: ImageLog,
) -> Segmentation:
    shape = image_shape(image, [], log)
    objects = yolo_rows.read_objects(file, shape, track_ids, takes_slivers, log) if file else []
    return paint_objects(objects, *coco_spans(objects, image, log), policy, remap, log)
