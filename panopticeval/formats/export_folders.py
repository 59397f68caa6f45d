"""How annotation tools lay out an export: its annotation files, splits and photographs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from pydantic import ValidationError

from panopticeval.calls import note_document
from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Refused, Reporter, Side, refuse
from panopticeval.formats.mask_folders import CHOOSE_A_SPLIT
from panopticeval.formats.parallel import map_in_workers
from panopticeval.io.files import files_in, first_folder, inside_folder, is_file, names_in
from panopticeval.schema.problems import report_problems
from panopticeval.text import counted, some

Parsed = TypeVar("Parsed")
FoundSplits = tuple[list[str], None, None]  # as `find_splits` gives them, with no data.yaml
DOUBTS = (msgspec.DecodeError, UnicodeError, RecursionError)

_SPLIT = re.compile(r"(?i)(train|val|test)(?:ing|id|idation)?[_-]?(?:annot|labels?|masks?)?")
_REST = "other"
_ORDER = {"train": 0, "val": 1, "test": 2}
_PHOTOGRAPH_FOLDERS = (".", "images", "../img", "../images", "../JPEGImages")
_SAMPLED = 20
_MOST_SUBFOLDERS = 200


def files_of(path: Path, suffix: str) -> tuple[Path, list[str]]:
    """The folder, and the name of the file `path` or of each such file below it."""
    if is_file(path):
        return path.parent, [path.name]
    return path, [name for name in files_in(path) if name.lower().endswith(suffix)]


def read_files(
    path: Path,
    suffix: str,
    parse: Callable[[Path, str, Reporter], Parsed | None],
    expected: str,
    report: Reporter,
    workers: int | None = 1,
) -> tuple[Path, dict[str, Parsed]]:
    """The folder, and what `parse` makes of each of its files, by name. It gets the folder and
    a name, and gives None for a file of another kind. `expected` describes the right kind."""
    folder, names = files_of(path, suffix)
    outcomes = map_in_workers(partial(_parse_file, parse, folder, report.side), names, workers)
    parsed, others, faults = {}, [], []
    for name, (content, findings) in zip(names, outcomes, strict=True):
        note_document(f"{folder}{os.sep}{name}")  # what a worker notes is lost
        faults += findings
        if content is None:
            others.append(name)
        else:
            parsed[name] = content
    refuse(faults)
    if not parsed:
        raise PanopticEvalError(f"{path} holds no {expected}.")
    if others:
        count = counted(len(others), f"{suffix[1:].upper()} file")
        report(rules.INPUT_UNUSED, f"{count} without shapes, not read: {some(others)}.")
    return folder, parsed


def _parse_file(
    parse: Callable[[Path, str, Reporter], Parsed | None], folder: Path, side: Side, name: str
) -> tuple[Parsed | None, list[Finding]]:
    """A defect is given back and not raised, so that one run lists every defective file."""
    report = Reporter([], side, folder / name)
    try:
        return parse(folder, name, report), report.findings
    except ValidationError as error:
        report_problems(error, report)
    except Refused:
        pass
    return None, report.findings


def read_entries(
    read: Callable[[Any], Parsed], entries: Sequence[msgspec.Raw], workers: int | None
) -> list[Parsed]:
    """The quick way through a JSON that holds many images: workers decode and `read` an entry
    each. At the first doubt it raises one of `DOUBTS`. Then parse the whole file, to explain it."""
    return list(map_in_workers(partial(_read_entry, read), entries, workers))


def _read_entry(read: Callable[[Any], Parsed], entry: msgspec.Raw) -> Parsed:
    try:
        return read(msgspec.json.decode(entry))
    except (ValidationError, Refused):
        raise msgspec.DecodeError("an entry is not plainly right") from None


def split_named(word: str) -> str | None:
    """train, val or test, for the ways in which folders spell them."""
    found = _SPLIT.fullmatch(word)
    return found[1].lower() if found else None


def narrowed(path: Path, split: str | None) -> Path:
    """A split of an unusual name, such as fold1, is the folder of that name."""
    if split is None or split_named(split) is not None:
        return path
    return next(iter(first_folder(path, split)), path)


def split_of(name: str) -> str | None:
    """The split in whose folder a file lies."""
    return next(filter(None, map(split_named, name.split("/")[:-1])), None)


def splits_among(splits: Iterable[str | None]) -> list[str]:
    """From each image's split. Images that lie beside the splits, in none, make one more."""
    found = set(splits)
    names = {split or _REST for split in found} if any(found) else set()
    return sorted(names, key=lambda split: (_ORDER.get(split, len(_ORDER)), split))


def found_splits(splits: Iterable[str | None]) -> FoundSplits | None:
    names = splits_among(splits)
    return (names, None, None) if len(names) > 1 else None


def splits_of_files(
    path: Path, suffix: str, parse: Callable[[Path, str, Reporter], object]
) -> FoundSplits | None:
    """For a format whose splits are folders. `parse` is as for `read_files`."""
    folder, names = files_of(path, suffix)
    if found_splits(map(split_of, names)) is None:
        return None
    splits: set[str | None] = set()
    for name in names:
        if split_of(name) not in splits:
            content, _ = _parse_file(parse, folder, "gt", name)  # opening it will say what is wrong
            if content is not None:
                splits.add(split_of(name))
    return found_splits(splits)


def choose_split(
    path: Path, splits: Sequence[str | None], asked: str | None
) -> tuple[str | None, list[int]]:
    """From each image's split: the one to read, and the positions of its images. As with a
    data.yaml, that is val by default."""
    present = splits_among(splits)
    if not present:
        own = split_named(path.absolute().name) or split_named(path.absolute().parent.name)
        return own, list(range(len(splits)))
    if asked is None:
        chosen = present[0] if len(present) == 1 else "val"
    else:
        chosen = split_named(asked) or asked
    if chosen not in present:
        problem = f"has no split {asked!r}; it has" if asked else "holds"
        raise PanopticEvalError(f"{path} {problem} {some(present)}.", CHOOSE_A_SPLIT)
    return chosen, [at for at, split in enumerate(splits) if (split or _REST) == chosen]


def photograph_folder(
    near: Path, names: Sequence[str], first_tried: Sequence[str] = ()
) -> list[Path]:
    """The folder, if any, in which some of these photographs lie: `near`, one inside it, or a
    usual one beside it."""
    step = len(names) // _SAMPLED + 1
    sample = list(filter(None, map(inside_folder, names[::step])))
    inner = sorted({name.partition("/")[0] for name in names_in(near) if "." not in name})
    for relative in (*first_tried, *_PHOTOGRAPH_FOLDERS, *inner[:_MOST_SUBFOLDERS]):
        for folder in first_folder(near, relative):
            if any(is_file(folder / name) for name in sample):
                return [folder]
    return []
