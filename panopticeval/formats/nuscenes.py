"""Panoptic nuScenes' <token>_panoptic.npz: for each point, 1000 × class + instance."""

from __future__ import annotations

import codecs
import posixpath
from collections.abc import Iterator
from pathlib import Path

import msgspec

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter, fatal
from panopticeval.checks.remedies import NAME, Option, Phrase
from panopticeval.core.tables import Segmentation
from panopticeval.formats.dataset import Classes, Dataset, Masks, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.label_arrays import label_points, numbered, reader
from panopticeval.formats.reading import Reading
from panopticeval.io.files import files_in, inside_folder, is_file, open_binary
from panopticeval.io.numpy_files import read_array
from panopticeval.text import reason, some
from panopticeval.typedefs import Array, Record

# The truth's fine classes that make up each evaluated one. The others of its 32 are void.
_THINGS = {
    "barrier": (9,),
    "bicycle": (14,),
    "bus": (15, 16),
    "car": (17,),
    "construction_vehicle": (18,),
    "motorcycle": (21,),
    "pedestrian": (2, 3, 4, 6),
    "traffic_cone": (12,),
    "trailer": (22,),
    "truck": (23,),
}
_STUFF = {
    "driveable_surface": (24,),
    "other_flat": (25,),
    "sidewalk": (26,),
    "terrain": (27,),
    "manmade": (28,),
    "vegetation": (30,),
}
AXES = 1
CATEGORIES = numbered([*_THINGS], [*_STUFF])
_CATEGORY_OF = {
    "gt": dict.fromkeys(range(32), 0)
    | {fine: i for i, fines in enumerate((_THINGS | _STUFF).values(), 1) for fine in fines},
    "pred": {i: i for i in range(len(CATEGORIES) + 1)},
}
_CLASSES = "Values are 1000 × class + instance, with classes to 31 in truth and 16 in predictions."
_VERSIONS = ("v1.0-trainval", "v1.0-mini", "v1.0-test")
_ENDING = "_panoptic.npz"
_PIECE_BYTES, _LONGEST_RECORD = 8 << 20, 1 << 20


class _Row(msgspec.Struct, gc=False):
    """The columns that we need of any table."""

    token: str
    name: str = ""
    filename: str = ""
    scene_token: str = ""
    next: str = ""
    sample_token: str = ""
    sample_data_token: str = ""


_ROWS = msgspec.json.Decoder(list[_Row])


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    scenes: dict[str, Record] = {}
    if report.side == "gt":
        files, scenes = _labelled_scans(path, report)
    else:
        files = _predicted_scans(path, reading.split)
    records = [scenes.get(token, {}) for token in files]
    images = Images([*files], [f"{token}.png" for token in files], records)
    read = reader(_load, label if reading.for_benchmark else _label_classed)
    masks = Masks(each_image(read), [*files.values()], path)
    return Dataset(path, images, masks, Classes(CATEGORIES, joins_stuff=False))


def _labelled_scans(root: Path, report: Reporter) -> tuple[dict[str, str], dict[str, Record]]:
    """Each scan's file and scene, by its token, with a scene's scans in the order of time. The
    mini set's scans are among trainval's."""
    versions = [root / name for name in _VERSIONS if is_file(root / name / "panoptic.json")]
    if not versions:
        raise PanopticEvalError(
            f"{root} is not the root of nuScenes with its panoptic labels: it should hold "
            "panoptic/ and tables such as v1.0-trainval/panoptic.json."
        )
    files, images, order = {}, {}, {}
    for tables in reversed(versions):
        scenes = {row.token: row.name for row in _rows(tables / "scene.json", report)}
        sample_rows = list(_rows(tables / "sample.json", report))
        samples, times = {row.token: row.scene_token for row in sample_rows}, _times(sample_rows)
        scans = {r.sample_data_token: r.filename for r in _rows(tables / "panoptic.json", report)}
        rows = _rows(tables / "sample_data.json", report)
        sample_of = {row.token: row.sample_token for row in rows if row.token in scans}
        for token, name in scans.items():
            scene = scenes.get(samples.get(sample_of.get(token, ""), ""))
            file = inside_folder(name)
            if scene is None or not file:
                message = f"scan {token} has no scene, or no file within the dataset."
                raise fatal(report.about(tables), rules.WRONG_STRUCTURE, message)
            files[token], images[token] = file, {"scene": scene}
            order[token] = scene, times.get(sample_of[token], 0)
    return {token: files[token] for token in sorted(files, key=order.__getitem__)}, images


def _times(samples: list[_Row]) -> dict[str, int]:
    """Each sample's place in the chain that `next` makes of its scene."""
    following = {row.token: row.next for row in samples}
    later, times = set(following.values()), dict[str, int]()
    for row in samples:
        token, time = row.token, 0
        while row.token not in later and token in following and token not in times:
            times[token] = time
            token, time = following[token], time + 1
    return times


def _rows(table: Path, report: Reporter) -> Iterator[_Row]:
    """In pieces, as sample_data.json has 1.3 GB. Its records are flat, so each ends at a brace."""
    try:
        with open_binary(table) as file:
            rest, separator = b"", b"["
            while len(rest) < _LONGEST_RECORD and (piece := file.read(_PIECE_BYTES)):
                whole, brace, rest = (rest + piece).rpartition(b"}")
                if brace:
                    before, _, records = whole.partition(b"{")
                    if before.removeprefix(codecs.BOM_UTF8).strip() != separator:
                        raise ValueError("it is not a list of records")
                    yield from _ROWS.decode(b"[{%b}]" % records)
                    separator = b","
        if rest.strip(b"[ \t\r\n") != b"]":
            raise ValueError("it is cut short, or not a list of records")
    except (OSError, RecursionError, ValueError, msgspec.DecodeError) as error:
        message = f"cannot be read as a table: {reason(error)}."
        raise fatal(report.about(table), rules.UNREADABLE_FILE, message) from None


def _predicted_scans(folder: Path, split: str | None) -> dict[str, str]:
    by_split: dict[str, list[str]] = {}
    for name in files_in(folder):
        if name.lower().endswith(_ENDING):
            by_split.setdefault(posixpath.dirname(name), []).append(name)
    if not by_split:
        raise PanopticEvalError(f"{folder} holds no files named <token>{_ENDING}.")
    fitting = [own for own in by_split if split in (None, (folder / own).name)]
    if len(fitting) != 1:
        raise PanopticEvalError(
            f"{folder} holds scans in {some([*by_split])}.",
            Phrase("Choose one folder with ", Option("split", NAME), "."),
        )
    return {posixpath.basename(name)[: -len(_ENDING)]: name for name in by_split[fitting[0]]}


def _load(file: str, log: ImageLog) -> Array:
    return read_array(file, log.report, "data")


def label(values: Array, log: ImageLog) -> Segmentation:
    if log.report.side == "gt":
        return _label_classed(values, log)
    return label_points(values, _categorise, log, lambda ids: ids > 0)


def _label_classed(values: Array, log: ImageLog) -> Segmentation:
    return label_points(values, _categorise, log)


def _categorise(values: list[int], log: ImageLog) -> list[int]:
    category_of, classes = _CATEGORY_OF[log.report.side], [value // 1000 for value in values]
    if unknown := sorted(set(classes) - category_of.keys()):
        message = f"holds class {some(unknown)}, which the benchmark lacks."
        raise log.refusal(rules.UNKNOWN_LABEL, message, remedy=_CLASSES)
    return [category_of[own] for own in classes]
