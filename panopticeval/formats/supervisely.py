"""Supervisely: meta.json, and <dataset>/ann/X.jpg.json for each <dataset>/img/X.jpg."""

from __future__ import annotations

import math
import posixpath
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageDraw
from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats import drawings, export_folders, rasters
from panopticeval.formats.coco_masks import Shape
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.drawings import Drawing, Drawn
from panopticeval.formats.rasters import Coordinate, Length, Point
from panopticeval.formats.reading import Reading
from panopticeval.io.files import first_folder, is_file, read_bytes, read_json
from panopticeval.typedefs import Array, Record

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
    folder, documents = export_folders.read_files(path, ".json", _parse, _EXPECTED, report)
    pages = {name: page for name, page in documents.items() if "objects" in page}
    metas = [meta for meta in documents.values() if "classes" in meta] or _meta_above(
        folder, report
    )
    kinds = {one["title"]: one.get("shape", "any") for meta in metas for one in meta["classes"]}
    splits = [export_folders.split_of(name) for name in pages]
    _, positions = export_folders.choose_split(path, splits, reading.split)
    names = list(pages)
    chosen = [posixpath.basename(names[at]) for at in positions]
    are_distinct = len(set(chosen)) == len(chosen)  # else their datasets tell them apart
    found = []
    for (name, page), split in zip(pages.items(), splits, strict=True):
        photograph = posixpath.basename(name) if are_distinct else _beside(name)
        one = _drawing(folder / name, posixpath.splitext(photograph)[0], page, kinds)
        found.append(one._replace(split=split))
    listed = [title for title, kind in kinds.items() if kind not in _WITHOUT_INSIDE]
    folders = None if are_distinct else [folder]
    return drawings.open_export(path, found, reading, report, listed, folders)


def find_splits(path: Path) -> export_folders.FoundSplits | None:
    return export_folders.splits_of_files(path, ".json", _parse_page)


def _parse(file: Path, report: Reporter) -> Any:
    """An image's annotation, or the project's meta.json."""
    document = read_json(file, report)
    if isinstance(document, dict) and {"size", "objects"} <= document.keys():
        return _PAGE.validate_python(document)
    is_meta = file.name == "meta.json" and isinstance(document, dict) and "classes" in document
    return _META.validate_python(document) if is_meta else None


def _parse_page(file: Path, report: Reporter) -> Any:
    return None if file.name == "meta.json" else _parse(file, report)


def _meta_above(folder: Path, report: Reporter) -> list[Record]:
    """For one dataset of a project, or its folder ann."""
    for above in first_folder(folder, "../.." if folder.absolute().name == "ann" else ".."):
        file = above / "meta.json"
        if is_file(file) and b'"classes"' in read_bytes(file):
            _, found = export_folders.read_files(file, ".json", _parse, "classes", report)
            return list(found.values())
    return []


def _beside(name: str) -> str:
    """For ds/ann/X, ds/img/X."""
    folder, base = posixpath.split(name)
    if posixpath.basename(folder) == "ann":
        folder = posixpath.join(posixpath.dirname(folder), "img")
    return posixpath.join(folder, base)


def _drawing(file: Path, photograph: str, page: _Annotated, kinds: dict[str, str]) -> Drawing:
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
        draw, group = partial(_spans, kind, shape), shape.get("instance") or None
        shapes.append(Drawn(f"objects[{at}]", label, draw, group, at, is_box=kind == "rectangle"))
    record = drawings.image_record(photograph, page["size"]["height"], page["size"]["width"])
    return Drawing(file, drawings.stem_of(photograph), record, shapes, left_out=tuple(left_out))


def _spans(kind: str, shape: _Object, size: Shape) -> Array:
    bitmap, points = shape.get("bitmap"), shape.get("points")
    if kind in ("bitmap", "alpha_mask") and bitmap:
        return _bitmap(bitmap, size)
    if kind not in ("polygon", "rectangle"):
        raise PanopticEvalError(f"is a {kind} that is not a polygon, a rectangle or a bitmap.")
    if not points or len(points["exterior"]) < 2:
        raise PanopticEvalError(f"is a {kind} without points.")
    rings = [_floored(ring) for ring in (points["exterior"], *points.get("interior", ()))]
    return rasters.with_pen(partial(_draw, kind, rings), rings[0], 0, size)


def _floored(ring: list[Point]) -> list[Point]:
    return [(math.floor(x), math.floor(y)) for x, y in ring]


def _draw(kind: str, rings: list[list[Point]], pen: ImageDraw.ImageDraw, top: int) -> None:
    """The outline belongs to a shape, and a hole's outline to the hole."""
    exterior, *holes = ([(x, y - top) for x, y in ring] for ring in rings)
    if kind == "rectangle":
        xs, ys = zip(*exterior, strict=True)
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), 1)
        return
    for ring, value in [(exterior, 1), *((hole, 0) for hole in holes if len(hole) > 1)]:
        pen.polygon(ring, value)
        pen.line([*ring, ring[0]], value)


def _bitmap(bitmap: _Bitmap, size: Shape) -> Array:
    stored = rasters.embedded_png(bitmap["data"], 4 * size[0] * size[1])
    if stored.has_transparency_data:
        pixels = np.asarray(stored.convert("RGBA").getchannel("A"))
    else:
        pixels = np.atleast_3d(np.asarray(stored)).max(axis=2)
    left, top = map(math.floor, bitmap["origin"])
    return rasters.stencil(pixels, left, top, size)
