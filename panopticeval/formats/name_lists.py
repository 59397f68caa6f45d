"""Categories in a small file: names alone, or with the number or colour that each has in masks."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.io.files import read_json, read_lines
from panopticeval.io.spreadsheet import read_rows
from panopticeval.schema.categories import Categories, is_background_name
from panopticeval.text import fold
from panopticeval.typedefs import Record

IGNORED_CLASS = 65535
_MACHINE_COLOURS = "obj_class_to_machine_color.json"
# What exports of class masks call their lists.
LIST_NAMES = (
    *("_classes.csv", "label_colors.txt", _MACHINE_COLOURS),
    *("labelmap.txt", "class_dict.csv", "class_names.txt"),
)
_IGNORED = ("ignored", "__ignore__")
_CAMVID_VOID = ("void", "unlabeled", "unlabelled")

_COLOURED = re.compile(r"(.+?) *: *(\d{1,3}) *, *(\d{1,3}) *, *(\d{1,3}) *(?::[^:]*){0,2}")
_UNCOLOURED = re.compile(r"(.+?)::[^:]*:[^:]*")  # the colours are then Pascal VOC's
_CAMVID = re.compile(r"([0-9]{1,3})\s+([0-9]{1,3})\s+([0-9]{1,3})\s+(.+)")
_NUMBER = re.compile(r"([0-9]{1,5})(\.0*)?")
_NUMBERED_COLUMNS = ("pixel value", "class")


class NameList(NamedTuple):
    """The tables are a labelmap's. They give a class: 0 for background, or IGNORED_CLASS."""

    categories: Categories
    by_colour: dict[int, int]  # R + 256 G + 65536 B
    by_line: dict[int, int]


def is_name_list(path: object) -> bool:
    if not isinstance(path, Path):
        return False
    return path.suffix.lower() in (".txt", ".names", ".csv") or path.name == _MACHINE_COLOURS


def read_name_list(path: Path) -> NameList:
    if path.name == _MACHINE_COLOURS:
        return _machine_colours(path)
    if path.suffix.lower() == ".csv":
        return _table(path)
    lines = read_lines(path)
    if lines and (path.name == "label_colors.txt" or all(map(_CAMVID.fullmatch, lines))):
        return _camvid(path, lines)
    is_named_so = path.name == "labelmap.txt" and any(":" in line for line in lines)
    if is_named_so or any(_COLOURED.fullmatch(n) or _UNCOLOURED.fullmatch(n) for n in lines):
        return _label_map(path, lines)
    # LabelMe's lists begin with these two, which are -1 and 0 in its maps.
    names = lines[lines[:1] == ["__ignore__"] :]
    return numbered_list(path, list(enumerate(names)))


def _label_map(path: Path, lines: list[str]) -> NameList:
    colours = []
    for at, line in enumerate(lines):
        found = _COLOURED.fullmatch(line) or _UNCOLOURED.fullmatch(line)
        colour = list(map(int, found.groups()[1:] if found else ())) or _voc_colour(at)
        if found is None or max(colour) > 255:
            raise PanopticEvalError(f"{path}: {line!r} should be like 'car:250,50,83::'.")
        colours.append((found[1], colour))
    return _coloured(path, colours)


def _camvid(path: Path, lines: list[str]) -> NameList:
    if not any(map(_CAMVID.fullmatch, lines)):  # Datumaro then takes Pascal VOC's colours
        return _coloured(path, [(name, _voc_colour(at)) for at, name in enumerate(lines)])
    colours = []
    for line in lines:
        found = _CAMVID.fullmatch(line)
        if found is None or max(map(int, found.groups()[:3])) > 255:
            raise PanopticEvalError(f"{path}: {line!r} should be like '64 0 128 Car'.")
        name = _IGNORED[0] if found[4].lower() in _CAMVID_VOID else found[4]
        colours.append((name, list(map(int, found.groups()[:3]))))
    return _coloured(path, colours)


def _table(path: Path) -> NameList:
    """Roboflow's _classes.csv, or CamVid's class_dict.csv."""
    header, rows = read_rows(path, (*_NUMBERED_COLUMNS, "name", *"rgb", "filename"))
    columns = list(map(fold, header))
    if {"r", "g", "b"} < set(columns):
        name_column = next(column for column in columns if column not in ("r", "g", "b"))
        order = [columns.index(column) for column in (*"rgb", name_column)]
        return _camvid(path, [" ".join(row[at] for at in order) for row in rows])
    if columns[0] == "filename":
        remedy = "In Roboflow, export a segmentation project as Semantic Segmentation Masks."
        raise PanopticEvalError(
            f"{path} gives a class for each whole image, not for masks.", remedy
        )
    if not set(_NUMBERED_COLUMNS) <= set(columns):
        raise PanopticEvalError(f"{path} should begin with 'Pixel Value, Class' or 'name,r,g,b'.")
    names = []
    for row in rows:
        value, name = (row[columns.index(column)] for column in _NUMBERED_COLUMNS)
        number = _NUMBER.fullmatch(value)
        if number is None or not name:
            raise PanopticEvalError(f"{path}: {', '.join(row)!r} should be like '1, car'.")
        names.append((int(number[1]), name))
    return numbered_list(path, names)


def _machine_colours(path: Path) -> NameList:
    """Supervisely gives each class its number three times, as a grey."""
    document = read_json(path, Reporter([], "gt", path))
    colours = list(document.items()) if isinstance(document, dict) else []
    if not colours or not all(_is_colour(colour) for _, colour in colours):
        raise PanopticEvalError(f'{path} should be like {{"car": [1, 1, 1]}}.')
    if all(len(set(colour)) == 1 for _, colour in colours):
        return numbered_list(path, [(colour[0], name) for name, colour in colours])
    return _coloured(path, colours)


def _is_colour(value: object) -> bool:
    if not isinstance(value, list) or len(value) != 3:
        return False
    return all(type(channel) is int and 0 <= channel <= 255 for channel in value)


def numbered_list(path: Path, names: list[tuple[int, str]]) -> NameList:
    """Each class's id and index is its number in the masks."""
    if len(dict(names)) < len(names):
        raise PanopticEvalError(f"{path} gives one number to two classes.")
    records: list[Record] = []
    for number, name in names:
        if number or not is_background_name(name, number):
            records.append({"id": number, "name": name})
    return NameList(Categories.from_records(records, {r["id"]: r["id"] for r in records}), {}, {})


def _coloured(path: Path, colours: Iterable[tuple[str, list[int]]]) -> NameList:
    records: list[Record] = []
    by_colour, by_line = dict[int, int](), dict[int, int]()
    for at, (name, colour) in enumerate(colours):
        packed = int.from_bytes(bytes(colour), "little")
        if packed in by_colour:
            raise PanopticEvalError(
                f"{path}: {name!r} has the colour of another label, so masks cannot tell them "
                "apart. Give each label its own colour, and export again."
            )
        if name in _IGNORED or is_background_name(name, at):
            label = IGNORED_CLASS if name in _IGNORED else 0
        else:
            label = len(records) + 1
            records.append({"id": label, "name": name, "color": colour})
        by_colour[packed] = by_line[at] = label
    return NameList(Categories.from_records(records), {0: 0} | by_colour, by_line)


def _voc_colour(index: int) -> list[int]:
    """The index's bits are dealt to red, green and blue in turn, from each one's top bit down."""
    return [sum((index >> (3 * n + c) & 1) << (7 - n) for n in range(8)) for c in range(3)]
