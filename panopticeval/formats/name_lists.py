"""Categories in a text file: a name on each line, or a labelmap.txt of names and colours."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.io.files import read_lines
from panopticeval.schema.categories import Categories, is_background_name
from panopticeval.typedefs import Record

IGNORED_CLASS = 65535
_IGNORED = ("ignored", "__ignore__")

_COLOURED = re.compile(r"(.+?) *: *(\d{1,3}) *, *(\d{1,3}) *, *(\d{1,3}) *(?::[^:]*){0,2}")
_UNCOLOURED = re.compile(r"(.+?)::[^:]*:[^:]*")  # the colours are then Pascal VOC's


class NameList(NamedTuple):
    """The tables are a labelmap's. They give a class: 0 for background, or IGNORED_CLASS."""

    categories: Categories
    by_colour: dict[int, int]  # R + 256 G + 65536 B
    by_line: dict[int, int]


def is_name_list(path: object) -> bool:
    return isinstance(path, Path) and path.suffix.lower() in (".txt", ".names")


def read_name_list(path: Path) -> NameList:
    lines = read_lines(path)
    is_named_so = path.name == "labelmap.txt" and any(":" in line for line in lines)
    if is_named_so or any(_COLOURED.fullmatch(n) or _UNCOLOURED.fullmatch(n) for n in lines):
        return _label_map(path, lines)
    # LabelMe's lists begin with these two, which are -1 and 0 in its maps.
    names = lines[lines[:1] == ["__ignore__"] :]
    records: list[Record] = [{"id": at, "name": name} for at, name in enumerate(names)]
    if names and is_background_name(names[0], 0):
        del records[0]
    return NameList(Categories.from_records(records, {r["id"]: r["id"] for r in records}), {}, {})


def _label_map(path: Path, lines: list[str]) -> NameList:
    records: list[Record] = []
    by_colour, by_line = dict[int, int](), dict[int, int]()
    for at, line in enumerate(lines):
        found = _COLOURED.fullmatch(line) or _UNCOLOURED.fullmatch(line)
        colour = list(map(int, found.groups()[1:] if found else ())) or _voc_colour(at)
        if found is None or max(colour) > 255:
            raise PanopticEvalError(f"{path}: {line!r} should be like 'car:250,50,83::'.")
        name, packed = found[1], int.from_bytes(bytes(colour), "little")
        if packed in by_colour:
            raise PanopticEvalError(
                f"{path}: {name!r} has the colour of another label, so masks cannot tell them "
                "apart. Give each label its own colour, and export again."
            )
        if name in _IGNORED or is_background_name(name, at):
            label = IGNORED_CLASS if name in _IGNORED else 0
        else:
            records.append({"id": (label := len(records) + 1), "name": name, "color": colour})
        by_colour[packed] = by_line[at] = label
    return NameList(Categories.from_records(records), {0: 0} | by_colour, by_line)


def _voc_colour(index: int) -> list[int]:
    """The index's bits are dealt to red, green and blue in turn, from each one's top bit down."""
    return [sum((index >> (3 * n + c) & 1) << (7 - n) for n in range(8)) for c in range(3)]
