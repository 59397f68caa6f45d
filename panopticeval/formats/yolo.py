"""YOLO segmentation: a text file for each photograph. A line holds a class index, a polygon in
fractions of the width and height, and in predictions perhaps a confidence."""

from __future__ import annotations

import math
import os
import posixpath
from functools import partial
from pathlib import Path
from typing import NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.runs import Runs
from panopticeval.formats import folders
from panopticeval.formats.coco_masks import Shape, image_shape
from panopticeval.formats.instance_files import Placed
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
from panopticeval.text import counted, shown, some
from panopticeval.typedefs import Record

_NAMES = "classes.txt"
_REMEDY = "Write a class index and then x y pairs between 0 and 1, with spaces between them."


class _Folders(NamedTuple):
    """A folder of photographs, those of them that take part, and the folder of their labels."""

    folder: Path
    names: list[str]
    labels: Path


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    needs_photographs = report.side == "gt" and reading.images is None
    file = config_of(path)
    config = read_data_yaml(file, report.about(file), is_yolo=True) if file else None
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
    source.read = each_image(partial(_read, reading.overlap))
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
    stems = [name[:-4] for name in texts if name.endswith(".txt") and name != _NAMES]
    if not stems:
        raise PanopticEvalError(f"{labels} holds no YOLO labels: a .txt file for each photograph.")
    if not needs_photographs:
        return _Folders(folder, [f"{stem}.jpg" for stem in stems], labels)
    if not (names := folders.photographs_in(folder)):
        raise PanopticEvalError(
            f"YOLO labels take their size from photographs, but {folder} holds none. Name their "
            "folder with --image-dir DIR. Or name a JSON of their sizes with --images FILE."
        )
    if alone := sorted(set(stems) - {posixpath.splitext(name)[0] for name in names}):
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


def _read(
    policy: Overlap | None, file: str, image: Record, plan: Plan, journal: Journal
) -> tuple[Runs, list[Record]]:
    shape, rows = image_shape(image, [], journal), []
    for line in read_lines(file) if file else ():
        try:
            rows.append(list(map(float, line.split())))
        except ValueError:
            message = f"the line {shown(line)} holds more than numbers."
            raise journal.refusal(rules.BAD_MASK, message, file, _REMEDY) from None
    # A model may trace a sliver with two points, but only among real polygons.
    takes_slivers = journal.report.side == "pred" and any(len(row) > 6 for row in rows)
    annotations: list[Placed] = []
    for number, row in enumerate(rows, 1):
        if fault := _fault(row, takes_slivers):
            raise journal.refusal(rules.BAD_MASK, f"object {number} {fault}", file, _REMEDY)
        annotations.append((f"object {number}", _annotation(row, shape)))
    return paint_objects(
        annotations, *coco_spans(annotations, image, journal), policy, plan, journal
    )


def _fault(row: list[float], takes_slivers: bool) -> str | None:
    if not row[0].is_integer() or not 0 <= row[0] < 2**31:
        return f"begins with {row[0]:g}, which is no class index."
    if len(row) in (5, 6) and not takes_slivers:
        return "is a box, not a polygon: these are labels for detection."
    if math.isnan(sum(row)) or min(row) < -0.5 or max(row[1:], default=0) > 1.5:
        return "has numbers far outside 0 to 1, as pixels or keypoints would be."
    return None


def _annotation(row: list[float], shape: Shape) -> Record:
    label, *polygon = row
    score = {"score": polygon.pop()} if len(polygon) % 2 else {}
    polygon[0::2] = [x * shape[1] for x in polygon[0::2]]
    polygon[1::2] = [y * shape[0] for y in polygon[1::2]]
    return {"category_id": int(label), "segmentation": [polygon], **score}
