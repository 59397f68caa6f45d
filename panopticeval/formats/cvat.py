"""CVAT for images 1.1: one XML file. Its `meta` names people, so only its labels are read."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter, fatal
from panopticeval.core.painting import column_spans
from panopticeval.core.runs import MAX_PIXELS
from panopticeval.formats import drawings, export_folders, rasters
from panopticeval.formats.coco_masks import Encoded, Shape
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.drawings import Drawing, Drawn, Shapes
from panopticeval.formats.parallel import map_in_workers
from panopticeval.formats.rasters import Coordinate, Length
from panopticeval.formats.reading import Reading
from panopticeval.io.files import MAX_JSON_BYTES, inside_folder, read_limited
from panopticeval.io.xml_files import parse_xml
from panopticeval.schema.problems import report_problems

_EXPECTED = "export in the format CVAT for images 1.1: XML whose root is <annotations>"
_WITHOUT_INSIDE = ("tag", "points", "polyline", "skeleton", "cuboid")
_DIGITS, _LONGEST_COUNT = re.compile("[0-9]+"), 10
_OPENING = re.compile(rb"(<\?xml[^<>]*\?>)?\s*<annotations>")
_PIECE_BYTES, _IMAGES_IN_PIECE = 1 << 16, 10
_OUTLINE = 0.4  # pixels that it adds to a radius, on average


class _Image(TypedDict):
    name: Annotated[str, Field(min_length=1)]
    height: NotRequired[Length]
    width: NotRequired[Length]


class _Shape(TypedDict):
    label: str
    z_order: NotRequired[Annotated[int, Field(gt=-(2**31), lt=2**31)]]
    group_id: NotRequired[int]
    rotation: NotRequired[Coordinate]


class _Polygon(_Shape):
    points: str


class _Box(_Shape):
    xtl: Coordinate
    ytl: Coordinate
    xbr: Coordinate
    ybr: Coordinate


class _Ellipse(_Shape):
    cx: Coordinate
    cy: Coordinate
    rx: Coordinate
    ry: Coordinate


class _Mask(_Shape):
    rle: str
    left: Coordinate
    top: Coordinate
    height: Length
    width: Length


class _Export(NamedTuple):
    labels: list[str]
    images: list[Drawing]  # whose split is their subset, as it is spelled


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    path = export_folders.narrowed(path, reading.split)
    labels, images = _read_export(path, report, reading.workers)
    splits = _splits(images)
    _, positions = export_folders.choose_split(path, splits, reading.split)
    chosen = [images[at] for at in positions]
    subsets = {image.split or "default" for image in chosen}
    usual = {inside_folder(f"images/{subset}") for subset in subsets}
    folders = drawings.photograph_folders(chosen, sorted(filter(None, usual)))
    images = [image._replace(split=split) for image, split in zip(images, splits, strict=True)]
    return drawings.open_export(path, images, reading, report, labels, folders)


def find_splits(path: Path) -> export_folders.FoundSplits | None:
    return export_folders.found_splits(_splits(_read_export(path, Reporter([]), 1).images))


def _splits(images: list[Drawing]) -> list[str | None]:
    """A project's subsets. A lone one is a split only if it is named like one."""
    subsets = {image.split for image in images}
    names: dict[str | None, str | None] = {None: None}
    for subset in filter(None, subsets):
        names[subset] = export_folders.split_named(subset) or (subset if len(subsets) > 1 else None)
    return [names[image.split] for image in images]


def _read_export(path: Path, report: Reporter, workers: int | None) -> _Export:
    parse = partial(_parse, workers)
    _, exports = export_folders.read_files(path, ".xml", parse, _EXPECTED, report, workers)
    return _joined(exports.values())


def _joined(exports: Collection[_Export]) -> _Export:
    labels = [label for export in exports for label in export.labels]
    return _Export(labels, [image for export in exports for image in export.images])


def _parse(workers: int | None, folder: Path, name: str, report: Reporter) -> _Export | None:
    file, split = str(folder / name), export_folders.split_of(name)
    data = read_limited(file, MAX_JSON_BYTES, report)
    opening = _OPENING.match(data)
    if opening and len(data) > _PIECE_BYTES:
        work = partial(_parse_piece, file, split, opening[0])
        with contextlib.suppress(Refused):  # the whole file is parsed, to explain it
            parts = map_in_workers(work, _pieces(data, opening.end()), workers, _IMAGES_IN_PIECE)
            return _joined(list(filter(None, parts)))
    return _parse_document(file, split, data, report)


def _pieces(data: bytes, start: int) -> list[bytes]:
    """Stretches of whole images, found without parsing. Each cut is a guess. But a piece that
    starts between two images is well formed only if it also stops between two."""
    pieces = []
    while (cut := data.find(b"<image ", start + _PIECE_BYTES)) >= 0:
        pieces.append(data[start:cut] + b"</annotations>")
        start = cut
    return [*pieces, data[start:]]


def _parse_piece(file: str, split: str | None, opening: bytes, piece: bytes) -> _Export | None:
    return _parse_document(file, split, opening + piece, Reporter([]))


def _parse_document(file: str, split: str | None, data: bytes, report: Reporter) -> _Export | None:
    root = parse_xml(data, report)
    if root.tag != "annotations":
        return None
    if root.find("track") is not None:
        remedy = "Export it in the format CVAT for images 1.1."
        raise fatal(report, rules.WRONG_STRUCTURE, "is CVAT's format for video.", remedy)
    labels = []
    for label in root.iterfind("meta/*/labels/label"):
        has_inside = label.findtext("type") not in _WITHOUT_INSIDE and not label.findtext("parent")
        if has_inside and label.findtext("name"):
            labels.append(label.findtext("name", ""))
    images = [_drawing(file, at, image, report) for at, image in enumerate(root.iterfind("image"))]
    return _Export(labels, [image._replace(split=split or image.split) for image in images])


def _drawing(file: str, number: int, element: Element, report: Reporter) -> Drawing:
    image = _attributes(element, _IMAGE, report, "image", number)
    shapes, left_out = [], []
    for at, child in enumerate(element):
        if child.tag not in _SHAPES:
            left_out.append(child.tag)
            continue
        adapter, draw = _SHAPES[child.tag]
        shape = _attributes(child, adapter, report, "image", number, child.tag, at)
        group, layer = shape.get("group_id") or None, shape.get("z_order", 0)
        label, place, is_box = shape["label"], f"shape {at + 1}", child.tag == "box"
        shapes.append(Drawn(label, place, partial(draw, shape), group, layer, is_box=is_box))
    record = drawings.image_record(image["name"], image.get("height"), image.get("width"))
    stem, subset = drawings.stem_of(image["name"]), element.get("subset") or None
    return Drawing(file, stem, record, Shapes.of(shapes), subset, tuple(left_out))


def _attributes(
    element: Element, adapter: TypeAdapter[Any], report: Reporter, *within: str | int
) -> Any:
    try:
        return adapter.validate_python(element.attrib)
    except ValidationError as error:
        report_problems(error, report, *within)
        raise Refused(report.findings) from None


def _polygon(shape: _Polygon, size: Shape) -> Encoded:
    try:
        pairs = [point.split(",") for point in shape["points"].split(";") if point.strip()]
        points = [(float(x), float(y)) for x, y in pairs]
    except ValueError:
        raise PanopticEvalError("has points that are not x,y;x,y and so on.") from None
    return rasters.polygon(rasters.outline_of(points), size)


def _box(shape: _Box, size: Shape) -> Encoded:
    left, top, right, bottom = shape["xtl"], shape["ytl"], shape["xbr"], shape["ybr"]
    centre = (left + right) / 2, (top + bottom) / 2
    return rasters.box((left, top), (right, bottom), shape.get("rotation", 0), centre, size)


def _ellipse(shape: _Ellipse, size: Shape) -> Encoded:
    """CVAT rounds it to whole pixels, and has OpenCV fill the outline too."""
    centre = round(shape["cx"]) + 0.5, round(shape["cy"]) + 0.5
    radii = round(shape["rx"]) + _OUTLINE, round(shape["ry"]) + _OUTLINE
    return rasters.ellipse(centre, radii, shape.get("rotation", 0), size)


def _mask(shape: _Mask, size: Shape) -> Encoded:
    """Runs of background and mask in turn, row by row within a box."""
    height, width = shape["height"], shape["width"]
    words = shape["rle"].replace(",", " ").split()
    are_counts = _DIGITS.fullmatch("".join(words)) and max(map(len, words)) <= _LONGEST_COUNT
    counts = list(map(int, words)) if are_counts else []
    if sum(counts) != height * width:
        raise PanopticEvalError(f"has an rle that does not describe {width}x{height} pixels.")
    if height * width > MAX_PIXELS or height > 2 * size[0] or width > 2 * size[1]:
        raise PanopticEvalError("is a mask far larger than the image.")
    spans = np.cumsum(counts, dtype=np.int64)[: len(counts) // 2 * 2].reshape(-1, 2)
    return column_spans(spans, width, int(shape["left"]), int(shape["top"]), size)


_IMAGE = TypeAdapter(_Image)
_SHAPES: dict[str, tuple[TypeAdapter[Any], Any]] = {
    "polygon": (TypeAdapter(_Polygon), _polygon),
    "box": (TypeAdapter(_Box), _box),
    "ellipse": (TypeAdapter(_Ellipse), _ellipse),
    "mask": (TypeAdapter(_Mask), _mask),
}
