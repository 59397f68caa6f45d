"""CVAT for images 1.1: one XML file. Its `meta` names people, so only its labels are read."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter, fatal
from panopticeval.core.runs import MAX_PIXELS
from panopticeval.formats import drawings, export_folders, rasters
from panopticeval.formats.coco_masks import Shape
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.drawings import Drawing, Drawn
from panopticeval.formats.rasters import Coordinate, Length
from panopticeval.formats.reading import Reading
from panopticeval.io.files import inside_folder
from panopticeval.io.xml_files import read_xml
from panopticeval.schema.problems import report_problems
from panopticeval.typedefs import Array

_EXPECTED = "export in the format CVAT for images 1.1: XML whose root is <annotations>"
_WITHOUT_INSIDE = ("tag", "points", "polyline", "skeleton", "cuboid")
_COUNT = re.compile("[0-9]{1,10}")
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
    labels, images = _read_export(path, report)
    splits = _splits(images)
    _, positions = export_folders.choose_split(path, splits, reading.split)
    chosen = [images[at] for at in positions]
    subsets = {inside_folder(f"images/{image.split or 'default'}") for image in chosen}
    folders = drawings.photograph_folders(chosen, sorted(filter(None, subsets)))
    images = [image._replace(split=split) for image, split in zip(images, splits, strict=True)]
    return drawings.open_export(path, images, reading, report, labels, folders)


def find_splits(path: Path) -> export_folders.FoundSplits | None:
    return export_folders.found_splits(_splits(_read_export(path, Reporter([])).images))


def _splits(images: list[Drawing]) -> list[str | None]:
    """A project's subsets. A lone one is a split only if it is named like one."""
    subsets = {image.split for image in images}
    names: dict[str | None, str | None] = {None: None}
    for subset in filter(None, subsets):
        names[subset] = export_folders.split_named(subset) or (subset if len(subsets) > 1 else None)
    return [names[image.split] for image in images]


def _read_export(path: Path, report: Reporter) -> _Export:
    _, exports = export_folders.read_files(path, ".xml", _parse, _EXPECTED, report)
    labels, images = [], []
    for name, export in exports.items():
        labels += export.labels
        in_folder = export_folders.split_of(name)
        images += [image._replace(split=in_folder or image.split) for image in export.images]
    return _Export(labels, images)


def _parse(file: Path, report: Reporter) -> _Export | None:
    root = read_xml(file, report)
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
    return _Export(labels, images)


def _drawing(file: Path, number: int, element: Element, report: Reporter) -> Drawing:
    image = _attributes(element, _IMAGE, report, "image", number)
    shapes, left_out = [], []
    for at, child in enumerate(element):
        if child.tag not in _SHAPES:
            left_out.append(child.tag)
            continue
        adapter, draw = _SHAPES[child.tag]
        shape = _attributes(child, adapter, report, "image", number, child.tag, at)
        group, layer = shape.get("group_id") or None, shape.get("z_order", 0)
        drawn = Drawn(f"shape {at + 1}", shape["label"], partial(draw, shape), group, layer)
        shapes.append(drawn._replace(is_box=child.tag == "box"))
    record = drawings.image_record(image["name"], image.get("height"), image.get("width"))
    stem, subset = drawings.stem_of(image["name"]), element.get("subset") or None
    return Drawing(file, stem, record, shapes, subset, tuple(left_out))


def _attributes(
    element: Element, adapter: TypeAdapter[Any], report: Reporter, *within: str | int
) -> Any:
    try:
        return adapter.validate_python(element.attrib)
    except ValidationError as error:
        report_problems(error, report, *within)
        raise Refused(report.findings) from None


def _polygon(shape: _Polygon, size: Shape) -> Array:
    try:
        pairs = [point.split(",") for point in shape["points"].split(";") if point.strip()]
        points = [(float(x), float(y)) for x, y in pairs]
    except ValueError:
        raise PanopticEvalError("has points that are not x,y;x,y and so on.") from None
    return rasters.polygon(points, size)


def _box(shape: _Box, size: Shape) -> Array:
    left, top, right, bottom = shape["xtl"], shape["ytl"], shape["xbr"], shape["ybr"]
    centre = (left + right) / 2, (top + bottom) / 2
    return rasters.box((left, top), (right, bottom), shape.get("rotation", 0), centre, size)


def _ellipse(shape: _Ellipse, size: Shape) -> Array:
    """CVAT rounds it to whole pixels, and has OpenCV fill the outline too."""
    centre = round(shape["cx"]) + 0.5, round(shape["cy"]) + 0.5
    radii = round(shape["rx"]) + _OUTLINE, round(shape["ry"]) + _OUTLINE
    return rasters.ellipse(centre, radii, shape.get("rotation", 0), size)


def _mask(shape: _Mask, size: Shape) -> Array:
    """Runs of background and mask in turn, row by row within a box."""
    height, width = shape["height"], shape["width"]
    words = shape["rle"].replace(",", " ").split()
    counts = [int(word) for word in words if _COUNT.fullmatch(word)]
    if len(counts) < len(words) or sum(counts) != height * width:
        raise PanopticEvalError(f"has an rle that does not describe {width}x{height} pixels.")
    if height * width > MAX_PIXELS or height > 2 * size[0] or width > 2 * size[1]:
        raise PanopticEvalError("is a mask far larger than the image.")
    spans = np.cumsum(counts, dtype=np.int64)[: len(counts) // 2 * 2].reshape(-1, 2)
    return rasters.row_spans(spans, (height, width), int(shape["left"]), int(shape["top"]), size)


_IMAGE = TypeAdapter(_Image)
_SHAPES: dict[str, tuple[TypeAdapter[Any], Any]] = {
    "polygon": (TypeAdapter(_Polygon), _polygon),
    "box": (TypeAdapter(_Box), _box),
    "ellipse": (TypeAdapter(_Ellipse), _ellipse),
    "mask": (TypeAdapter(_Mask), _mask),
}
