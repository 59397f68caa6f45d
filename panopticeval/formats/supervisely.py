"""Supervisely: meta.json, and <dataset>/ann/X.jpg.json for each <dataset>/img/X.jpg."""

from __future__ import annotations

import contextlib
import math
import posixpath
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageDraw
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.core.painting import stencil_spans
from panopticeval.formats import drawings, export_folders, rasters
from panopticeval.formats.coco_masks import Shape
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.drawings import Drawing, Drawn, Shapes
from panopticeval.formats.rasters import Coordinate, Length, Outline
from panopticeval.formats.reading import Reading
from panopticeval.io.files import first_folder, is_file, read_bytes, read_json
from panopticeval.typedefs import Array

_EXPECTED = "annotations of Supervisely: JSON with a size and objects for each image"
_WITHOUT_INSIDE = ("point", "line", "polyline", "graph", "cuboid", "cuboid_2d")
_Ring = list[tuple[Coordinate, Coordinate]]


class _Points(TypedDict):
    exterior: _Ring
    interior: NotRequired[list[_Ring]]


class _Bitmap(TypedDict):
    data: str
    origin: tuple[Coordinate, Coordinate]


@with_config(ConfigDict(coerce_numbers_to_str=True))
class _Object(TypedDict):
    classTitle: str
    geometryType: NotRequired[str]
    instance: NotRequired[str | None]
    points: NotRequired[_Points | None]
    bitmap: NotRequired[_Bitmap | None]


class _ImageSize(TypedDict):
    height: Length
    width: Length


class _Annotated(TypedDict):
    size: _ImageSize
    objects: list[_Object]
    tags: NotRequired[list[Any]]


@with_config(ConfigDict(coerce_numbers_to_str=True))
class _Class(TypedDict):
    title: str
    shape: NotRequired[str]


class _Meta(TypedDict):
    classes: list[_Class]


_PAGE, _META = TypeAdapter(_Annotated), TypeAdapter(_Meta)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    path = export_folders.narrowed(path, reading.split)
    kinds = _kinds_of_classes(path, report)
    parse, workers = partial(_parse, kinds), reading.workers
    folder, documents = export_folders.read_files(path, ".json", parse, _EXPECTED, report, workers)
    pages = {name: page for name, page in documents.items() if isinstance(page, Drawing)}
    found = list(pages.values())
    _, positions = export_folders.choose_split(path, [one.split for one in found], reading.split)
    names = list(pages)
    chosen = [names[at].rpartition("/")[2] for at in positions]
    are_distinct = len(set(chosen)) == len(chosen)
    if not are_distinct:  # their datasets tell them apart
        found = [_named(page, _beside(name)) for name, page in pages.items()]
    listed = [title for title, kind in kinds.items() if kind not in _WITHOUT_INSIDE]
    folders = None if are_distinct else [folder]
    return drawings.open_export(path, found, reading, report, listed, folders)


def find_splits(path: Path) -> export_folders.FoundSplits | None:
    return export_folders.splits_of_files(path, ".json", _parse_page)


def _parse(
    kinds: dict[str, str], folder: Path, name: str, report: Reporter
) -> Drawing | _Meta | None:
    """An image's annotation, or the project's meta.json."""
    file = folder / name
    document = read_json(file, report)
    if isinstance(document, dict) and {"size", "objects"} <= document.keys():
        return _drawing(str(file), name, _PAGE.validate_python(document), kinds)
    is_meta = file.name == "meta.json" and isinstance(document, dict) and "classes" in document
    return _META.validate_python(document) if is_meta else None


def _parse_page(folder: Path, name: str, report: Reporter) -> object:
    return None if posixpath.basename(name) == "meta.json" else _parse({}, folder, name, report)


def _kinds_of_classes(path: Path, report: Reporter) -> dict[str, str]:
    folder, names = export_folders.files_of(path, "meta.json")
    documents = []
    for name in names:
        with contextlib.suppress(Refused, ValidationError):  # that file has its own turn
            documents.append(_parse({}, folder, name, Reporter([])))
    metas = _metas_among(documents) or _metas_among(_meta_above(folder, report))
    return {one["title"]: one.get("shape", "any") for meta in metas for one in meta["classes"]}


def _metas_among(documents: Iterable[Drawing | _Meta | None]) -> list[_Meta]:
    return [document for document in documents if isinstance(document, dict)]


def _meta_above(folder: Path, report: Reporter) -> list[Drawing | _Meta]:
    """For one dataset of a project, or its folder ann."""
    for above in first_folder(folder, "../.." if folder.absolute().name == "ann" else ".."):
        file = above / "meta.json"
        if is_file(file) and b'"classes"' in read_bytes(file):
            parse = partial(_parse, {})
            _, found = export_folders.read_files(file, ".json", parse, "classes", report)
            return list(found.values())
    return []


def _beside(name: str) -> str:
    """For ds/ann/X, ds/img/X."""
    folder, base = posixpath.split(name)
    if posixpath.basename(folder) == "ann":
        folder = posixpath.join(posixpath.dirname(folder), "img")
    return posixpath.join(folder, base)


def _named(drawing: Drawing, annotation: str) -> Drawing:
    photograph = posixpath.splitext(annotation)[0]
    record = drawings.image_record(photograph, drawing.record["height"], drawing.record["width"])
    return drawing._replace(stem=drawings.stem_of(photograph), record=record)


def _drawing(file: str, name: str, page: _Annotated, kinds: dict[str, str]) -> Drawing:
    shapes, left_out = [], ["tag"] * len(page.get("tags", ()))
    for at, shape in enumerate(page["objects"]):
        label = shape["classTitle"]
        # The oldest files give the kind only for the class.
        kind = shape.get("geometryType") or kinds.get(label, "any")
        if kind == "any":
            kind = "bitmap" if shape.get("bitmap") else "polygon"
        if kind in _WITHOUT_INSIDE:
            left_out.append(kind)
            continue
        draw = partial(_spans, kind, _rings(shape.get("points")), shape.get("bitmap"))
        group = shape.get("instance") or None
        shapes.append(Drawn(label, f"objects[{at}]", draw, group, at, is_box=kind == "rectangle"))
    split = export_folders.split_of(name)
    drawing = Drawing(file, "", dict(page["size"]), Shapes.of(shapes), split, tuple(left_out))
    return _named(drawing, posixpath.basename(name))


def _rings(points: _Points | None) -> list[Outline]:
    """The exterior and then the holes, in whole pixels."""
    rings = [points["exterior"], *points.get("interior", ())] if points else []
    return [list(map(math.floor, rasters.outline_of(ring))) for ring in rings]


def _spans(kind: str, rings: list[Outline], bitmap: _Bitmap | None, size: Shape) -> Array:
    if kind in ("bitmap", "alpha_mask") and bitmap:
        return _bitmap(bitmap, size)
    if kind not in ("polygon", "rectangle"):
        raise PanopticEvalError(f"is a {kind} that is not a polygon, a rectangle or a bitmap.")
    if not rings or len(rings[0]) < 4:
        raise PanopticEvalError(f"is a {kind} without points.")
    return rasters.with_pen(partial(_draw, kind, rings), rings[0], 0, size)


def _draw(kind: str, rings: list[Outline], pen: ImageDraw.ImageDraw, top: int) -> None:
    """The outline belongs to a shape, and a hole's outline to the hole."""
    exterior, *holes = (rasters.raised(ring, top) for ring in rings)
    if kind == "rectangle":
        pen.rectangle(rasters.bounds_of(exterior), 1)
        return
    for ring, value in [(exterior, 1), *((hole, 0) for hole in holes if len(hole) > 2)]:
        pen.polygon(ring, value)
        points = rasters.points_of(ring)  # Pillow's own pairing takes longer than the drawing
        pen.line([*points, points[0]], value)


def _bitmap(bitmap: _Bitmap, size: Shape) -> Array:
    stored = rasters.embedded_png(bitmap["data"], 4 * size[0] * size[1])
    if stored.has_transparency_data:
        pixels = np.asarray(stored.convert("RGBA").getchannel("A"))
    else:
        pixels = np.atleast_3d(np.asarray(stored)).max(axis=2)
    left, top = map(math.floor, bitmap["origin"])
    return stencil_spans(pixels, left, top, size)
