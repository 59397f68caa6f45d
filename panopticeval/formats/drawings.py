"""The shapes that annotation tools draw on images, as a dataset. A tool's module only parses its
files into a `Drawing` for each image."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import DIR, FILE, Option, Phrase
from panopticeval.core.painting import span_areas, unite
from panopticeval.core.tables import Ragged, Segmentation
from panopticeval.formats import export_folders
from panopticeval.formats.coco_masks import Encoded, Shape, image_shape, read_spans
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images, normal_name, split_extension
from panopticeval.formats.instance_files import Placed
from panopticeval.formats.parallel import map_in_workers
from panopticeval.formats.photographs import Photographs
from panopticeval.formats.reading import Overlap, Reading
from panopticeval.formats.remap import BACKGROUND, Remap
from panopticeval.formats.shapes import UNLABELLED, paint_objects
from panopticeval.io.exif import photograph_size
from panopticeval.io.files import is_file, naming_if_out_of_memory
from panopticeval.schema.categories import Categories, is_background_name
from panopticeval.text import counted, fold
from panopticeval.typedefs import Record

UNNAMED = "object"
_IGNORED = "__ignore__"
SIZE_REMEDIES = (
    Phrase("Name the folder of photographs with ", Option("image_dir", DIR), "."),
    Phrase("Or name a JSON of their sizes with ", Option("images", FILE), "."),
)


class Drawn(NamedTuple):
    """One shape."""

    label: str
    place: str  # what to call it in a message
    draw: Callable[[Shape], Encoded]  # as in `rasters`; it is pickled
    group: Hashable = None  # the shapes of a group are one object
    layer: int = 0  # a greater one lies on top
    score: float | None = None
    is_box: bool = False


class Shapes(NamedTuple):
    """An image's shapes, packed until a worker draws them. As Python objects they would take ten
    times the memory, and be slow to hand from one process to another."""

    labels: list[str]
    are_boxes: bool  # all of them
    pickled: bytes

    @classmethod
    def of(cls, shapes: Sequence[Drawn]) -> Shapes:
        labels = [sys.intern(shape.label) for shape in shapes]
        are_boxes = all(shape.is_box for shape in shapes)
        return cls(labels, are_boxes, pickle.dumps([shape[1:] for shape in shapes]))

    def unpacked(self) -> list[Drawn]:
        pairs = zip(self.labels, pickle.loads(self.pickled), strict=True)
        return [Drawn(label, *rest) for label, rest in pairs]


class Drawing(NamedTuple):
    """One image's shapes."""

    file: str  # that holds them
    stem: str  # the image's name
    record: Record  # its file_name, height and width, as far as they are known
    shapes: Shapes
    split: str | None = None
    left_out: tuple[str, ...] = ()  # the kind of each annotation that has no inside


def image_record(file_name: str | None, height: int | None, width: int | None) -> Record:
    record = {"file_name": file_name, "height": height, "width": width}
    return {key: value for key, value in record.items() if value}


def stem_of(photograph: str) -> str:
    return split_extension(photograph)[0]


def open_export(
    path: Path,
    drawings: Sequence[Drawing],
    reading: Reading,
    report: Reporter,
    listed: Iterable[str] = (),
    image_folders: Sequence[Path] | None = None,
) -> Dataset:
    """One split of the drawings, with the classes of all. `listed` are the export's own list of
    classes. Photographs are sought near the files, unless their folders are given."""
    drawn = labels_in(drawings)
    if drawn and all(drawing.shapes.are_boxes for drawing in drawings):
        remedy = "Draw polygons or masks. A box alone is not a mask."
        raise PanopticEvalError(f"{path} holds only boxes, for detection.", remedy)
    if not drawings:
        raise PanopticEvalError(f"{path} holds no annotated image.")
    splits = [drawing.split for drawing in drawings]
    split, positions = export_folders.choose_split(path, splits, reading.split)
    chosen = [drawings[at] for at in positions]
    _check_distinct(chosen)
    _report_left_out(chosen, report)
    if image_folders is None:
        image_folders = photograph_folders(chosen)
    labels = [*listed, *sorted(set(map(tidy, drawn)))]
    dataset = dataset_of(path, chosen, labels, reading)
    dataset = replace(dataset, image_folders=image_folders, split=split)
    folders = [reading.image_dir] if reading.image_dir else image_folders
    return _with_sizes(dataset, folders, reading.workers)


def dataset_of(
    path: Path, drawings: Sequence[Drawing], labels: Iterable[str], reading: Reading
) -> Dataset:
    """The classes are things, numbered from 1 in the order of `labels`."""
    names = [name for name in dict.fromkeys(map(tidy, labels)) if _special(name) is None]
    if not names and reading.categories is None:
        names = [UNNAMED]
    ids = {name: at for at, name in enumerate(names, 1)}
    id_of = {label: _special(tidy(label)) or ids[tidy(label)] for label in labels_in(drawings)}
    classes = Classes(
        Categories.from_records([{"id": i, "name": name, "isthing": 1} for name, i in ids.items()]),
        "names" if len(ids) > 1 else "ids",
        set(id_of.values()) - {BACKGROUND, UNLABELLED},
        has_background=reading.zero != "void",
        check=_check_spellings if reading.categories is None else None,
    )
    images = Images.of_stems(drawing.stem for drawing in drawings)
    images = replace(images, records=[drawing.record for drawing in drawings])
    read = each_image(partial(_read, reading.overlap, id_of))
    masks = Masks(read, list(drawings), needs_sizes=True, file_of=attrgetter("file"))
    files = dict.fromkeys(drawing.file for drawing in drawings)
    return Dataset(path, images, masks, classes, inputs=list(files))


def labels_in(drawings: Iterable[Drawing]) -> set[str]:
    return set().union(*(drawing.shapes.labels for drawing in drawings))


def photograph_folders(drawings: Iterable[Drawing], first_tried: Sequence[str] = ()) -> list[Path]:
    names: dict[str, list[str]] = {}
    for drawing in drawings:
        if "file_name" in drawing.record:
            names.setdefault(os.path.dirname(drawing.file), []).append(drawing.record["file_name"])
    folders = []
    for near, own in names.items():
        folders += export_folders.photograph_folder(Path(near), own, first_tried)
    return list(dict.fromkeys(folders))


def tidy(label: str) -> str:
    return unicodedata.normalize("NFC", label).strip() or UNNAMED


def _special(name: str) -> int | None:
    if name == _IGNORED:
        return UNLABELLED
    return BACKGROUND if is_background_name(name) else None


def _check_distinct(drawings: Iterable[Drawing]) -> None:
    firsts: dict[str, Drawing] = {}
    for drawing in drawings:
        first = firsts.setdefault(normal_name(drawing.stem), drawing)
        if first is drawing:
            continue
        if first.file == drawing.file:
            raise PanopticEvalError(f"{first.file} has two images named {drawing.stem!r}.")
        raise PanopticEvalError(
            f"{first.file} and {drawing.file} both annotate {drawing.stem!r}.",
            "Name the file or folder that is meant.",
        )


def _report_left_out(drawings: Iterable[Drawing], report: Reporter) -> None:
    kinds = Counter(kind for drawing in drawings for kind in drawing.left_out)
    if kinds:
        listed = ", ".join(f"{kind} ({count:,})" for kind, count in kinds.most_common())
        message = f"{counted(kinds.total(), 'annotation')} without an inside, left out: {listed}."
        remedy = "Nothing to do, unless they were meant as objects: draw those as polygons."
        report(rules.INPUT_UNUSED, message, remedy=remedy)


def _with_sizes(dataset: Dataset, folders: Sequence[Path], workers: int | None) -> Dataset:
    """A size that the export lacks is the photograph's, as a browser shows it."""
    images = dataset.images
    photographs, records = Photographs(folders, images, tuple), list(images.records)
    paths = {}
    for at, record in enumerate(records):
        if folders and not {"height", "width"} <= record.keys():
            paths[at] = photographs.path(images, at)
    sizes = map_in_workers(_shown_size, list(paths.values()), workers)
    for at, size in zip(paths, sizes, strict=True):
        records[at] = records[at] | size
    return replace(dataset, images=replace(images, records=records))


def _shown_size(path: Path | None) -> Record:
    with contextlib.suppress(OSError, Image.DecompressionBombError):  # refused when it is read
        if path is not None and is_file(path):
            height, width = photograph_size(path).shown
            return {"height": height, "width": width}
    return {}


def _check_spellings(dataset: Dataset) -> None:
    """Labels are typed, so two that differ only in case may or may not be one class."""
    spellings: dict[str, str] = {}
    for name in dataset.categories.names:
        first = spellings.setdefault(fold(name), name)
        if first != name:
            joining = f"To join them, write the line '{first}: {name}' in a file, and pass "
            raise PanopticEvalError(
                f"{dataset.path}: the labels {first!r} and {name!r} differ only in case.",
                Phrase(joining, Option("mapping", FILE), "."),
                Phrase("To keep them apart, list both in ", Option("categories", FILE), "."),
            )


def _read(
    policy: Overlap | None,
    id_of: dict[str, int],
    drawing: Drawing,
    image: Record,
    remap: Remap,
    log: ImageLog,
) -> Segmentation:
    if image.get("height") is None or image.get("width") is None:
        message = "its size is not in the export, and no photograph of it could be read."
        raise log.refusal(rules.WRONG_SIZE, message, remedy=SIZE_REMEDIES)
    size = image_shape(image, [], log)
    shapes = sorted(drawing.shapes.unpacked(), key=attrgetter("layer"))
    with naming_if_out_of_memory(drawing.file):
        masks = read_spans([(shape.place, shape) for shape in shapes], size, log, _draw)
    if any(shape.group is not None for shape in shapes):
        shapes, masks = _grouped(shapes, masks)
    annotations: list[Placed] = []
    for shape in shapes:
        score = {} if shape.score is None else {"score": shape.score}
        annotations.append((shape.place, {"category_id": id_of[shape.label], **score}))
    layers = [shape.layer for shape in shapes]
    return paint_objects(annotations, size, masks, policy, remap, log, layers=layers)


def _draw(shape: Drawn, size: Shape) -> Encoded:
    return shape.draw(size)


def _grouped(shapes: list[Drawn], masks: Ragged) -> tuple[list[Drawn], Ragged]:
    """A group is its first shape, with the label and the layer of its largest."""
    groups: dict[Hashable, list[int]] = {}
    for at, shape in enumerate(shapes):
        groups.setdefault(at if shape.group is None else (shape.group,), []).append(at)
    areas, owners, objects = span_areas(masks), np.zeros(len(shapes), np.int64), []
    for owner, members in enumerate(groups.values()):
        owners[members] = owner
        first, largest = shapes[members[0]], shapes[max(members, key=areas.__getitem__)]
        objects.append(first._replace(label=largest.label, layer=largest.layer))
    return objects, unite(masks, owners, len(groups))
