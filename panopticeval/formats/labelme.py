"""LabelMe: a JSON for each image, whose shapes are drawn as LabelMe's own scripts draw them."""

from __future__ import annotations

import math
import ntpath
import os
import posixpath
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from PIL import ImageDraw
from pydantic import ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.painting import stencil_spans
from panopticeval.core.runs import MAX_PIXELS
from panopticeval.formats import drawings, mask_folders, rasters
from panopticeval.formats.coco_masks import Shape
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.drawings import Drawing, Drawn, Shapes
from panopticeval.formats.export_folders import read_files
from panopticeval.formats.rasters import Coordinate, Outline
from panopticeval.formats.reading import Reading
from panopticeval.io.files import first_folder, inside_folder, is_file, read_json
from panopticeval.text import counted
from panopticeval.typedefs import Array, Record

_Length = Annotated[int, Field(gt=0)]
_Kind = Literal[
    "polygon", "oriented_rectangle", "rectangle", "circle", "mask", "line", "linestrip", "point",
    "points",
    "rotation", "quadrilateral",  # X-AnyLabeling's, each given by its corners
]  # fmt: skip
_POINTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,)}
_LINE_WIDTH, _POINT_RADIUS = 10, 5
_EXPECTED = "LabelMe files: JSON with a list of shapes"


@with_config(ConfigDict(coerce_numbers_to_str=True))
class _Drawn(TypedDict):
    label: Annotated[str, Field(min_length=1)]
    points: list[tuple[Coordinate, Coordinate]]
    shape_type: NotRequired[_Kind | None]
    group_id: NotRequired[str | None]
    mask: NotRequired[str | None]
    score: NotRequired[Annotated[float, Field(allow_inf_nan=False)] | None]


class _Page(TypedDict):
    shapes: list[_Drawn]
    imagePath: NotRequired[str | None]
    imageHeight: NotRequired[_Length | None]
    imageWidth: NotRequired[_Length | None]


_PAGE = TypeAdapter(_Page)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    place = path if is_file(path) else mask_folders.split_folder(path, reading.split)
    folder, pages = read_files(place, ".json", _parse, _EXPECTED, report, reading.workers)
    found = list(pages.values())
    dataset = drawings.dataset_of(place, found, sorted(drawings.labels_in(found)), reading)
    image_folders = _image_folders(folder, dataset.images.records)
    return replace(dataset, image_folders=image_folders, split=mask_folders.split_name(folder))


def _parse(folder: Path, name: str, report: Reporter) -> Drawing | None:
    file = str(folder / name)
    document = read_json(file, report)
    is_page = isinstance(document, dict) and "shapes" in document
    return _drawing(file, name, _PAGE.validate_python(document)) if is_page else None


def _drawing(file: str, name: str, page: _Page) -> Drawing:
    shapes = []
    for at, shape in enumerate(page["shapes"]):
        label, group_id = drawings.tidy(shape["label"]), shape.get("group_id")
        group = None if group_id is None else (label, group_id)
        kind, outline = shape.get("shape_type") or "polygon", rasters.outline_of(shape["points"])
        draw = partial(_spans, kind, outline, shape.get("mask"))
        shapes.append(Drawn(label, f"shapes[{at}]", draw, group, score=shape.get("score")))
    given = page.get("imagePath")
    photograph = _photograph(name, given) if given else None
    record = drawings.image_record(photograph, page.get("imageHeight"), page.get("imageWidth"))
    return Drawing(file, posixpath.splitext(name)[0], record, Shapes.of(shapes))


def _image_folders(folder: Path, records: list[Record]) -> list[Path]:
    names = [record["file_name"] for record in records if "file_name" in record]
    for candidate in (folder, *first_folder(folder, "../images", "../JPEGImages")):
        if any(is_file(os.path.join(candidate, name)) for name in names):
            return [candidate]
    return []


def _photograph(page: str, given: str) -> str:
    """Its name within the folder; its base name, if it lies elsewhere."""
    joined = posixpath.join(posixpath.dirname(page), given.replace("\\", "/"))
    is_inside = not ntpath.splitdrive(given)[0] and inside_folder(posixpath.normpath(joined))
    return is_inside or ntpath.basename(given)


def _spans(kind: str, outline: Outline, mask: str | None, size: Shape) -> Array:
    count = len(outline) // 2
    if not count or count not in _POINTS.get(kind, (count,)):
        raise PanopticEvalError(f"is a {kind} of {counted(count, 'point')}.")
    if kind == "mask":
        return _mask(mask, outline, size)
    radius = math.dist(outline[:2], outline[2:]) if kind == "circle" else _POINT_RADIUS
    if radius > 4 * max(*size, _POINT_RADIUS):
        raise PanopticEvalError("is a circle far larger than the image.")
    outline = outline[:2] if kind == "circle" else outline
    return rasters.with_pen(partial(_draw, kind, outline, radius), outline, radius, size)


def _draw(kind: str, in_image: Outline, radius: float, pen: ImageDraw.ImageDraw, top: int) -> None:
    outline = rasters.raised(in_image, top)
    if kind == "rectangle":
        pen.rectangle(rasters.bounds_of(outline), 1, 1)
    elif kind in ("line", "linestrip"):
        pen.line(outline, 1, _LINE_WIDTH)
    elif kind in ("circle", "point", "points"):
        for x, y in rasters.points_of(outline):
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), 1, 1)
    elif len(outline) > 4:
        pen.polygon(outline, 1, 1)


def _mask(text: str | None, corners: Outline, size: Shape) -> Array:
    left, top, right, bottom = map(int, corners)
    width, height = right - left + 1, bottom - top + 1
    stored = rasters.embedded_png(text, min(abs(width * height), MAX_PIXELS))
    if stored.size != (width, height):
        raise PanopticEvalError("has a mask that does not fit its box.")
    return stencil_spans(np.asarray(stored.convert("L")), left, top, size)
