"""Label Studio's own JSON and JSON-MIN: a list of tasks, each an image with its annotations."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import Refused, Reporter, fatal
from panopticeval.core.painting import column_spans
from panopticeval.formats import drawings, export_folders, rasters
from panopticeval.formats.brush_masks import brush_spans
from panopticeval.formats.coco_masks import Encoded, Shape
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.drawings import Drawing, Drawn, Shapes
from panopticeval.formats.images import PHOTOGRAPH_SUFFIXES
from panopticeval.formats.rasters import Coordinate, Length
from panopticeval.formats.reading import Reading
from panopticeval.io.files import MAX_JSON_BYTES, is_file, parse_json, read_json, read_limited
from panopticeval.schema.problems import report_problems
from panopticeval.text import counted, some
from panopticeval.typedefs import Record

_EXPECTED = "export of Label Studio in the format JSON or JSON-MIN: a list of tasks"
_UPLOAD_PREFIX = re.compile(r"\A[0-9a-f]{8}-(?=.)")
_GEOMETRY = {"rle", "points", "x", "vertices", "imageDataURL"}
# JSON-MIN gives no types, so a region is of the first kind whose keys it has.
_KEYS = {
    "brush": {"rle"},
    "polygon": {"points"},
    "ellipse": {"x", "y", "radiusX", "radiusY"},
    "rectangle": {"x", "y", "width", "height"},
    "keypoint": {"x", "y"},
}


class _Result(TypedDict):
    id: NotRequired[Any]
    type: NotRequired[str]
    to_name: NotRequired[str | None]
    item_index: NotRequired[int | None]
    original_height: NotRequired[Length | None]
    original_width: NotRequired[Length | None]
    value: NotRequired[Record]


class _Submission(TypedDict):
    result: list[_Result]
    id: NotRequired[int | str | None]
    was_cancelled: NotRequired[bool | None]
    ground_truth: NotRequired[bool | None]
    created_at: NotRequired[Any]
    updated_at: NotRequired[Any]


class _Task(TypedDict):
    id: NotRequired[Any]
    data: Record
    annotations: list[_Submission]


@with_config(ConfigDict(coerce_numbers_to_str=True))
class _Value(TypedDict, total=False):
    labels: list[str]
    rle: list[int]
    points: list[tuple[Coordinate, Coordinate]]
    x: Coordinate
    y: Coordinate
    width: Coordinate
    height: Coordinate
    radiusX: Coordinate
    radiusY: Coordinate
    rotation: Coordinate | None


class _ReadTask(NamedTuple):
    photograph: str
    drawing: Drawing | None  # of the annotation that counts, if it has any
    is_repeated: bool


_TASK, _TASKS, _VALUE = TypeAdapter(_Task), TypeAdapter(list[_Task]), TypeAdapter(_Value)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    path = export_folders.narrowed(path, reading.split)
    parse = partial(_parse, reading.workers)
    _, files = export_folders.read_files(path, ".json", parse, _EXPECTED, report, reading.workers)
    tasks = [task for own in files.values() for task in own]
    found = [task.drawing for task in tasks if task.drawing]
    unlabelled = [posixpath.basename(task.photograph) for task in tasks if not task.drawing]
    repeated = [posixpath.basename(task.photograph) for task in tasks if task.is_repeated]
    if unlabelled:
        message = f"{counted(len(unlabelled), 'task')} without an annotation, left out: "
        remedy = "If such an image shows no object, submit an empty annotation for it."
        report(rules.INPUT_UNUSED, f"{message}{some(unlabelled)}.", remedy=remedy)
    if repeated:
        message = f"{counted(len(repeated), 'task')} annotated more than once; the latest is read: "
        remedy = "To choose another, mark it as the ground truth in Label Studio."
        report(rules.INPUT_UNUSED, f"{message}{some(repeated)}.", remedy=remedy)
    return drawings.open_export(path, _named(found, reading.image_dir), reading, report)


def find_splits(path: Path) -> export_folders.FoundSplits | None:
    return export_folders.splits_of_files(path, ".json", _tasks_in)


def _parse(
    workers: int | None, folder: Path, name: str, report: Reporter
) -> list[_ReadTask] | None:
    file, split = str(folder / name), export_folders.split_of(name)
    data = read_limited(file, MAX_JSON_BYTES, report)
    with contextlib.suppress(*export_folders.DOUBTS):
        entries = msgspec.json.decode(data, type=list[msgspec.Raw])
        read = partial(_read_entry, file, split)
        return export_folders.read_entries(read, entries, workers) or None
    tasks = _tasks_of(parse_json(data, report))
    return None if tasks is None else [_read_task(file, split, task, report) for task in tasks]


def _read_entry(file: str, split: str | None, entry: Any) -> _ReadTask:
    return _read_task(file, split, _TASK.validate_python(entry), Reporter([]))


def _read_task(file: str, split: str | None, task: _Task, report: Reporter) -> _ReadTask:
    annotations = [one for one in task["annotations"] if not one.get("was_cancelled")]
    photograph = _photograph(task)
    if not annotations:
        return _ReadTask(photograph, None, False)
    is_repeated = len(annotations) > 1 and not any(one.get("ground_truth") for one in annotations)
    results = max(reversed(annotations), key=_precedence)["result"]
    drawing = _drawing(file, photograph, results, report)
    return _ReadTask(photograph, drawing._replace(split=split), is_repeated)


def _tasks_in(folder: Path, name: str, report: Reporter) -> list[_Task] | None:
    return _tasks_of(read_json(folder / name, report))


def _tasks_of(document: Any) -> list[_Task] | None:
    rows = document if isinstance(document, list) else [document]
    if not rows or not all(isinstance(row, dict) for row in rows):
        return None
    if any("annotation_id" in row for row in rows) and "annotations" not in rows[0]:
        return _TASKS.validate_python(_tasks_of_rows(rows))
    if "data" not in rows[0] or rows[0].keys().isdisjoint(("annotations", "completions")):
        return None
    tasks = [{"annotations": row.get("completions", []), **row} for row in rows]
    return _TASKS.validate_python(tasks)


def _tasks_of_rows(rows: list[Record]) -> list[Record]:
    """JSON-MIN has a row for each annotation, with the data and each tool's regions at the top."""
    tasks: dict[str, Record] = {}
    for at, row in enumerate(rows):
        data = {key: value for key, value in row.items() if key != "annotator"}
        task = {"id": row.get("id", at), "data": data, "annotations": []}
        task = tasks.setdefault(str(task["id"]), task)
        if row.get("annotation_id") is None:
            continue
        values = [value for own in row.values() if isinstance(own, list) for value in own]
        results = []
        for value in values:
            if isinstance(value, dict):
                sizes = {key: value.get(key) for key in ("original_height", "original_width")}
                results.append({"value": value, **sizes})
        times = {key: row.get(key) for key in ("created_at", "updated_at")}
        task["annotations"].append({"result": _without_twins(results), **times})
    return list(tasks.values())


def _without_twins(results: list[Record]) -> list[Record]:
    """A plain tool's region is listed again with its label, and in JSON-MIN no id says so."""

    def geometry(result: Record) -> str:
        return repr([result["value"].get(key) for key in _Value.__annotations__ if key != "labels"])

    labelled = {geometry(result) for result in results if _labels(result["value"])}
    return [r for r in results if _labels(r["value"]) or geometry(r) not in labelled]


def _precedence(annotation: _Submission) -> tuple[bool, str]:
    time = annotation.get("updated_at") or annotation.get("created_at") or ""
    return bool(annotation.get("ground_truth")), str(time)


def _labels(value: Record) -> Any:
    """Each tool names its list after itself: polygonlabels, brushlabels, or just labels."""
    return next((own for key, own in value.items() if key.endswith("labels") and own), [])


def _photograph(task: _Task) -> str:
    """Its path, from the address in the task's data. A project chooses the key."""
    data = task["data"]
    for key in sorted(data, key=lambda key: key != "image"):
        if not isinstance(data[key], str) or data[key].startswith("data:"):
            continue
        with contextlib.suppress(ValueError):  # it is no address
            address = urlsplit(data[key].replace("\\", "/"))
            name = parse_qs(address.query).get("d", [unquote(address.path)])[0].strip("/")
            if name and (key == "image" or name.lower().endswith(PHOTOGRAPH_SUFFIXES)):
                return name.replace("\\", "/")
    return f"task-{task.get('id')}"


def _drawing(file: str, photograph: str, results: list[_Result], report: Reporter) -> Drawing:
    regions: dict[str | int, Record] = {}  # a region and its labels may be two results of one id
    size: tuple[int | None, int | None] = None, None
    left_out, views = [], set()
    for at, result in enumerate(results):
        value = result.get("value", {})
        if result.get("original_height") and result.get("original_width"):
            size = result["original_height"], result["original_width"]
        labels, has_geometry = _labels(value), not _GEOMETRY.isdisjoint(value)
        if not (has_geometry or labels):
            left_out.append(result.get("type", "tag"))
            continue
        if has_geometry:
            views.add((result.get("to_name"), result.get("item_index")))
        region = regions.setdefault(at if result.get("id") is None else str(result["id"]), {})
        region |= value | {"labels": labels or region.get("labels", [])}
    if len(views) > 1:
        message = f"the task of {photograph} has regions on several images."
        raise fatal(report, rules.WRONG_STRUCTURE, message, "Give each image a task of its own.")
    shapes = []
    for number, region in enumerate(regions.values(), 1):
        if "vertices" in region or "imageDataURL" in region:
            message = (
                f"region {number} of {photograph} is a vector or a bitmask, which is not read."
            )
            raise fatal(report, rules.WRONG_STRUCTURE, message, "Draw with polygons or the brush.")
        try:
            valid = _VALUE.validate_python(region)
        except ValidationError as error:
            report_problems(error, report, photograph, "result", number - 1)
            raise Refused(report.findings) from None
        kind = _kind(valid)
        if kind in ("keypoint", "label"):
            left_out.append(kind)
            continue
        label = (valid["labels"] or [drawings.UNNAMED])[0]
        draw = _drawer(kind, valid)
        shapes.append(Drawn(label, f"region {number}", draw, is_box=kind == "rectangle"))
    record = drawings.image_record(photograph, *size)
    return Drawing(file, photograph, record, Shapes.of(shapes), left_out=tuple(left_out))


def _kind(value: _Value) -> str:
    for kind, keys in _KEYS.items():
        if keys <= value.keys():
            return kind
    return "label"


def _drawer(kind: str, value: _Value) -> Callable[[Shape], Encoded]:
    """All lengths are percentages of the image's."""
    if kind == "polygon":
        return partial(_polygon, rasters.outline_of(value["points"]))
    if kind != "brush":
        return partial(_box_or_ellipse, kind, value)
    try:
        return partial(_brush, bytes(value["rle"]))
    except ValueError:  # refused when it is drawn
        return partial(_brush, value["rle"])


def _brush(rle: bytes | list[int], size: Shape) -> Encoded:
    return column_spans(brush_spans(rle, size), size[1], 0, 0, size)


def _polygon(percentages: rasters.Outline, size: Shape) -> Encoded:
    height, width = map(float, size)
    outline = percentages.copy()
    outline[::2] = [x * width / 100.0 for x in percentages[::2]]
    outline[1::2] = [y * height / 100.0 for y in percentages[1::2]]
    return rasters.polygon(outline, size)


def _box_or_ellipse(kind: str, value: _Value, size: Shape) -> Encoded:
    def in_pixels(x: float, y: float) -> rasters.Point:
        return x * size[1] / 100, y * size[0] / 100

    origin, degrees = in_pixels(value["x"], value["y"]), value.get("rotation") or 0
    if kind == "ellipse":
        return rasters.ellipse(origin, in_pixels(value["radiusX"], value["radiusY"]), degrees, size)
    opposite = in_pixels(value["x"] + value["width"], value["y"] + value["height"])
    return rasters.box(origin, opposite, degrees, origin, size)


def _named(found: list[Drawing], image_dir: Path | None) -> list[Drawing]:
    """An image is named as its photograph was before the upload, where that tells it from the
    others. Its file_name keeps the upload's prefix, unless the photographs at hand lack it."""
    stored = [posixpath.basename(one.stem) for one in found]
    original = [_UPLOAD_PREFIX.sub("", name) for name in stored]
    stems = {name: drawings.stem_of(name) for name in {*stored, *original}}
    stored_counts = Counter(map(stems.get, stored))
    original_counts = Counter(map(stems.get, original))
    folders = [image_dir] if image_dir else []
    files = dict.fromkeys(one.file for one in found)
    for near in dict.fromkeys(map(os.path.dirname, files)):
        folders += export_folders.photograph_folder(Path(near), original)
    named = []
    for one, file_name, name in zip(found, stored, original, strict=True):
        stem = stems[name]
        if stored_counts[stems[file_name]] > 1:
            stem, file_name = drawings.stem_of(one.stem), one.stem
        elif original_counts[stem] > 1:
            stem = stems[file_name]
        elif name != file_name and any(is_file(folder / name) for folder in folders):
            file_name = name
        named.append(one._replace(stem=stem, record=one.record | {"file_name": file_name}))
    return named
