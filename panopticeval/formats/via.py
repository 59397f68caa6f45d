"""The VGG Image Annotator, versions 1 and 2: a project, or its annotations as JSON."""

from __future__ import annotations

import contextlib
import math
import ntpath
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from pydantic import BeforeValidator, Field, TypeAdapter
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import NAME, Option, Phrase
from panopticeval.formats import drawings, export_folders, rasters
from panopticeval.formats.coco_masks import Encoded, Shape
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.drawings import Drawing, Drawn, Shapes
from panopticeval.formats.rasters import Coordinate
from panopticeval.formats.reading import Reading
from panopticeval.io.files import MAX_JSON_BYTES, inside_folder, parse_json, read_limited
from panopticeval.text import counted, some
from panopticeval.typedefs import Record

_EXPECTED = "annotations of VIA 1 or 2: JSON with a filename and regions for each image"
_METADATA = "_via_img_metadata"
_CLASS_WORDS = ("class", "label", "name", "type")


class _Outline(TypedDict):
    name: Literal["polygon", "polyline"]
    all_points_x: list[Coordinate]
    all_points_y: list[Coordinate]


class _Rectangle(TypedDict):
    name: Literal["rect"]
    x: Coordinate
    y: Coordinate
    width: Coordinate
    height: Coordinate


class _Circle(TypedDict):
    name: Literal["circle"]
    cx: Coordinate
    cy: Coordinate
    r: Coordinate


class _Oval(TypedDict):
    name: Literal["ellipse"]
    cx: Coordinate
    cy: Coordinate
    rx: Coordinate
    ry: Coordinate
    theta: NotRequired[Coordinate]


class _Point(TypedDict):
    name: Literal["point"]


class _Region(TypedDict):
    shape_attributes: Annotated[
        _Outline | _Rectangle | _Circle | _Oval | _Point, Field(discriminator="name")
    ]
    region_attributes: NotRequired[Record | None]


def _as_list(regions: Any) -> Any:
    """VIA 1 keys them by their numbers. A deleted one may leave a null."""
    listed = list(regions.values()) if isinstance(regions, dict) else regions
    return [one for one in listed if one is not None] if isinstance(listed, list) else listed


class _ImageRegions(TypedDict):
    filename: Annotated[str, Field(min_length=1)]
    regions: Annotated[list[_Region], BeforeValidator(_as_list)]


class _ReadImage(NamedTuple):
    drawing: Drawing  # whose shapes have no labels yet
    attributes: list[dict[str, str]]  # of each shape, those that are filled in
    filled: set[str]  # in any region
    polylines: int


class _Project(NamedTuple):
    images: list[_ReadImage]
    choices: list[str]  # the attributes that are a dropdown or radio buttons


_IMAGE, _IMAGES = TypeAdapter(_ImageRegions), TypeAdapter(dict[str, _ImageRegions])
_ENTRIES = msgspec.json.Decoder(dict[str, msgspec.Raw])


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    path = export_folders.narrowed(path, reading.split)
    parse = partial(_parse, reading.workers)
    _, files = export_folders.read_files(path, ".json", parse, _EXPECTED, report, reading.workers)
    attribute = _class_attribute(path, list(files.values()), reading.class_attribute)
    images = [image for project in files.values() for image in project.images]
    found = [_labelled(image, attribute or "") for image in images]
    polylines = sum(image.polylines for image in images)
    if polylines:
        message = (
            f"{counted(polylines, 'polyline')} closed and filled, as Mask R-CNN's loader does."
        )
        report(rules.LABELS_INTERPRETED, message, remedy="Check that they outline objects.")
    dataset = drawings.open_export(path, found, reading, report)
    has_sizes = any(record.get("height") for record in dataset.images.records)
    if not has_sizes and report.side == "gt" and reading.images is None:
        cause = f"VIA stores no image sizes, and no photograph of {path} was found."
        raise PanopticEvalError(cause, *drawings.SIZE_REMEDIES)
    return dataset


def find_splits(path: Path) -> export_folders.FoundSplits | None:
    return export_folders.splits_of_files(path, ".json", partial(_parse, 1))


def _parse(workers: int | None, folder: Path, name: str, report: Reporter) -> _Project | None:
    file, split = str(folder / name), export_folders.split_of(name)
    data = read_limited(file, MAX_JSON_BYTES, report)
    with contextlib.suppress(*export_folders.DOUBTS):
        entries, settings = _ENTRIES.decode(data), {}
        if _METADATA in entries:
            rest, entries = entries, _ENTRIES.decode(entries.pop(_METADATA))
            settings = {key: msgspec.json.decode(value) for key, value in rest.items()}
        read = partial(_read_entry, file, split)
        found = export_folders.read_entries(read, list(entries.values()), workers)
        return _Project(found, _choices(settings)) if found else None
    document = parse_json(data, report)
    if not isinstance(document, dict):
        return None
    images = document.get(_METADATA, document)
    first = next(iter(images.values()), None) if isinstance(images, dict) else None
    if not (isinstance(first, dict) and {"filename", "regions"} <= first.keys()):
        return None
    valid = _IMAGES.validate_python(images).values()
    return _Project([_read_image(file, split, image) for image in valid], _choices(document))


def _choices(document: Record) -> list[str]:
    declared = _inner(_inner(document, "_via_attributes"), "region")
    return [key for key in declared if _inner(declared, key).get("type") in ("dropdown", "radio")]


def _inner(record: Record, key: str) -> Record:
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def _class_attribute(path: Path, projects: list[_Project], given: str | None) -> str | None:
    """Which of the user's own attributes holds the class."""
    filled = {key for project in projects for image in project.images for key in image.filled}
    if given in filled or not filled:
        return given
    choices = filled.intersection(key for project in projects for key in project.choices)
    named = {key for key in filled if key.lower() in _CLASS_WORDS}
    for candidates in (filled, choices, named):
        if len(candidates) == 1 and given is None:
            return min(candidates)
    problem = "any may be the class" if given is None else f"none is {given!r}"
    raise PanopticEvalError(
        f"The regions in {path} have the attributes {some(sorted(filled), 20)}, and {problem}.",
        Phrase("Choose one with ", Option("class_attribute", NAME), "."),
    )


def _label(value: Any) -> str:
    if isinstance(value, dict):  # checkboxes
        return "+".join(sorted(key for key, is_ticked in value.items() if is_ticked))
    return "" if value is None else str(value).strip()


def _read_entry(file: str, split: str | None, entry: Any) -> _ReadImage:
    return _read_image(file, split, _IMAGE.validate_python(entry))


def _read_image(file: str, split: str | None, image: _ImageRegions) -> _ReadImage:
    shapes, attributes, left_out, filled, polylines = [], [], [], set[str](), 0
    for number, region in enumerate(image["regions"], 1):
        values = region.get("region_attributes") or {}
        own = {key: sys.intern(_label(value)) for key, value in values.items() if _label(value)}
        filled.update(own)
        shape: Any = region["shape_attributes"]
        kind = shape["name"]
        if kind == "point" or (kind == "polyline" and len(shape["all_points_x"]) < 3):
            left_out.append(kind)
            continue
        polylines += kind == "polyline"
        attributes.append(own)
        shapes.append(Drawn("", f"region {number}", partial(_spans, shape), is_box=kind == "rect"))
    given = image["filename"]  # it may be an address, or a path on the annotator's machine
    if "://" in given:
        given = ntpath.basename(given.partition("?")[0])
    name = inside_folder(given) or ntpath.basename(given)
    record = drawings.image_record(name, None, None)
    stem = drawings.stem_of(name)
    drawing = Drawing(file, stem, record, Shapes.of(shapes), split, tuple(left_out))
    return _ReadImage(drawing, attributes, filled, polylines)


def _labelled(image: _ReadImage, attribute: str) -> Drawing:
    labels = [own.get(attribute, "") for own in image.attributes]
    return image.drawing._replace(shapes=image.drawing.shapes._replace(labels=labels))


def _spans(shape: Any, size: Shape) -> Encoded:
    if shape["name"] == "rect":
        corner = shape["x"], shape["y"]
        opposite = shape["x"] + shape["width"], shape["y"] + shape["height"]
        return rasters.box(corner, opposite, 0, corner, size)
    if shape["name"] in ("circle", "ellipse"):
        radii = (shape["r"], shape["r"]) if "r" in shape else (shape["rx"], shape["ry"])
        degrees = math.degrees(shape.get("theta", 0))
        return rasters.ellipse((shape["cx"], shape["cy"]), radii, degrees, size)
    xs, ys = shape["all_points_x"], shape["all_points_y"]
    if len(xs) != len(ys):
        raise PanopticEvalError(f"has {len(xs):,} values of x, but {len(ys):,} of y.")
    return rasters.polygon(rasters.outline_of(zip(xs, ys, strict=True)), size)
