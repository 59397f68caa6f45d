"""LabelMe: a JSON for each image, whose shapes are drawn as LabelMe's own scripts draw them."""

from __future__ import annotations

import base64
import io
import math
import ntpath
import posixpath
import unicodedata
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from PIL import Image, ImageDraw
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter, refuse
from panopticeval.checks.remedies import FILE, Option, Phrase
from panopticeval.core.painting import unite
from panopticeval.core.runs import runs_from_array
from panopticeval.core.tables import Ragged, Segmentation
from panopticeval.formats import mask_folders
from panopticeval.formats.coco_masks import Shape, image_shape
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.instance_files import Placed
from panopticeval.formats.reading import Overlap, Reading
from panopticeval.formats.remap import BACKGROUND, Remap
from panopticeval.formats.shapes import UNLABELLED, paint_objects
from panopticeval.io.files import (
    files_in,
    first_folder,
    inside_folder,
    is_file,
    out_of_memory,
    read_json,
)
from panopticeval.schema.categories import Categories, is_background_name
from panopticeval.schema.coco import report_problems
from panopticeval.text import counted, fold, some
from panopticeval.typedefs import Array, Record

_Coordinate = Annotated[float, Field(gt=-(2**25), lt=2**25)]
_Length = Annotated[int, Field(gt=0)]
_Kind = Literal[
    "polygon", "oriented_rectangle", "rectangle", "circle", "mask", "line", "linestrip", "point",
    "points",
]  # fmt: skip
_SPECIAL = {"_background_": BACKGROUND, "__ignore__": UNLABELLED}
_POINTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,)}
_LINE_WIDTH, _POINT_RADIUS = 10, 5


@with_config(ConfigDict(coerce_numbers_to_str=True))
class _Drawn(TypedDict):
    label: Annotated[str, Field(min_length=1)]
    points: list[tuple[_Coordinate, _Coordinate]]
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
    folder = mask_folders.split_folder(path, reading.split)
    pages = _read_pages(folder, report)
    shapes = [shape for page in pages.values() for shape in page["shapes"]]
    for shape in shapes:
        label = unicodedata.normalize("NFC", shape["label"]).strip()
        shape["label"] = "_background_" if is_background_name(label) else label
    labels = sorted({shape["label"] for shape in shapes} - _SPECIAL.keys())
    ids = {label: at for at, label in enumerate(labels, 1)}
    classes = Classes(
        Categories.from_records([{"id": i, "name": label} for label, i in ids.items()]),
        "names" if len(ids) > 1 else "ids",
        set(ids.values()),
        has_background=reading.zero != "void",
        check=_check_spellings if reading.categories is None else None,
    )
    records = [_image_record(name, page) for name, page in pages.items()]
    images = replace(Images.of_stems(name[: -len(".json")] for name in pages), records=records)
    contents = [(folder / name, page["shapes"]) for name, page in pages.items()]
    read = each_image(partial(_read, reading.overlap, ids | _SPECIAL))
    masks = Masks(read, contents, file_of=itemgetter(0))
    split, inputs = mask_folders.split_name(folder), [folder / name for name in pages]
    return Dataset(
        folder, images, masks, classes, _image_folders(folder, records), split, inputs=inputs
    )


def _image_record(name: str, page: Any) -> Record:
    record = {"height": page.get("imageHeight"), "width": page.get("imageWidth")}
    if page.get("imagePath"):
        record["file_name"] = _photograph(name, page["imagePath"])
    return {key: value for key, value in record.items() if value}


def _image_folders(folder: Path, records: list[Record]) -> list[Path]:
    names = [record["file_name"] for record in records if "file_name" in record]
    for candidate in (folder, *first_folder(folder, "../images", "../JPEGImages")):
        if any(is_file(candidate / name) for name in names):
            return [candidate]
    return []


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


def _read_pages(folder: Path, report: Reporter) -> dict[str, Any]:
    pages, others, faults = {}, [], Reporter([], report.side)
    for name in (name for name in files_in(folder) if name.lower().endswith(".json")):
        about = faults.about(folder / name)
        try:
            document = read_json(folder / name, about)
            if isinstance(document, dict) and "shapes" in document:
                pages[name] = _PAGE.validate_python(document)
            else:
                others.append(name)
        except ValidationError as error:
            report_problems(error, about)
        except Refused:
            continue  # so that one run lists every defective file
    refuse(faults.findings)
    if not pages:
        raise PanopticEvalError(f"{folder} holds no LabelMe files: JSON with a list of shapes.")
    if others:
        message = f"{counted(len(others), 'JSON file')} without shapes, not read: {some(others)}."
        report(rules.INPUT_UNUSED, message)
    return pages


def _photograph(page: str, given: str) -> str:
    """Its name within the folder; its base name, if it lies elsewhere."""
    joined = posixpath.join(posixpath.dirname(page), given.replace("\\", "/"))
    is_inside = not ntpath.splitdrive(given)[0] and inside_folder(posixpath.normpath(joined))
    return is_inside or ntpath.basename(given)


def _read(
    policy: Overlap | None,
    ids: dict[str, int],
    page: tuple[Path, list[Any]],
    image: Record,
    remap: Remap,
    log: ImageLog,
) -> Segmentation:
    file, shapes = page
    size = image_shape(image, [], log)
    annotations: list[Placed] = []
    groups: dict[tuple[str, str | int], int] = {}
    owners, parts = [], [np.empty((0, 2), np.int64)]
    for at, shape in enumerate(shapes):
        label, group = shape["label"], shape.get("group_id")
        owners.append(groups.setdefault((label, at if group is None else group), len(groups)))
        if len(groups) > len(annotations):
            score = {} if shape.get("score") is None else {"score": shape["score"]}
            annotations.append((f"shapes[{at}]", {"category_id": ids[label], **score}))
        try:
            parts.append(_spans(shape, size))
        except PanopticEvalError as error:
            raise log.refusal(rules.BAD_MASK, f"shapes[{at}] {error}") from None
        except MemoryError:
            raise out_of_memory(file) from None
    masks = unite(Ragged.of(parts), np.array([0, *owners]), len(annotations))
    return paint_objects(annotations, size, masks, policy, remap, log)


def _spans(shape: Any, size: Shape) -> Array:
    """Column-major. Only the part of the image that the shape can touch is drawn."""
    kind, points = shape.get("shape_type") or "polygon", shape["points"]
    if not points or len(points) not in _POINTS.get(kind, (len(points),)):
        raise PanopticEvalError(f"is a {kind} of {counted(len(points), 'point')}.")
    radius = math.dist(*points) if kind == "circle" else _POINT_RADIUS
    if radius > 4 * max(*size, _POINT_RADIUS):
        raise PanopticEvalError("is a circle far larger than the image.")
    reach = np.array(points[:1] if kind == "circle" else points)
    top = int(np.clip(reach[:, 1].min() - radius - 2, 0, size[0] - 1))
    left = int(np.clip(reach[:, 0].min() - radius - 2, 0, size[1] - 1))
    right, bottom = np.clip(reach.max(axis=0) + radius + 3, (left + 1, top + 1), size[::-1])
    canvas = Image.new("L", (int(right), int(bottom) - top))
    _draw(canvas, kind, [(x, y - top) for x, y in points], radius, shape.get("mask"), top)
    runs = runs_from_array(np.asarray(canvas)[:, left:].T)
    stops, lengths = runs.ends[runs.ids != 0].astype(np.int64), runs.lengths[runs.ids != 0]
    columns, rows = np.divmod(stops - lengths, canvas.height)
    starts = (columns + left) * size[0] + rows + top
    return np.stack([starts, starts + lengths], axis=1)


def _draw(
    canvas: Image.Image, kind: str, points: list[Any], radius: float, mask: str | None, top: int
) -> None:
    pen, (xs, ys) = ImageDraw.Draw(canvas), zip(*points, strict=True)
    if kind == "mask":
        width, height = int(xs[1]) - int(xs[0]) + 1, int(ys[1] + top) - int(ys[0] + top) + 1
        canvas.paste(1, (int(xs[0]), int(ys[0] + top) - top), _stencil(mask, (width, height)))
    elif kind == "rectangle":
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), 1, 1)
    elif kind in ("line", "linestrip"):
        pen.line(points, 1, _LINE_WIDTH)
    elif kind in ("circle", "point", "points"):
        for x, y in points[:1] if kind == "circle" else points:
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), 1, 1)
    elif len(points) > 2:
        pen.polygon(points, 1, 1)


def _stencil(text: str | None, size: tuple[int, int]) -> Image.Image:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text or "")), formats=["PNG"]) as stored:
            if stored.size == size:
                return Image.fromarray(np.asarray(stored.convert("L")) > 0)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise PanopticEvalError("has no mask that is a PNG in base64.") from None
    raise PanopticEvalError("has a mask that does not fit its box.")
