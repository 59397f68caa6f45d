"""How annotation tools lay out an export: its annotation files, splits and photographs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter, refuse
from panopticeval.formats.mask_folders import CHOOSE_A_SPLIT
from panopticeval.io.files import files_in, first_folder, inside_folder, is_file, names_in
from panopticeval.schema.problems import report_problems
from panopticeval.text import counted, some

Parsed = TypeVar("Parsed")
FoundSplits = tuple[list[str], None, None]  # as `find_splits` gives them, with no data.yaml

_SPLIT = re.compile(r"(?i)(train|val|test)(?:ing|id|idation)?[_-]?(?:annot|labels?|masks?)?")
_REST = "other"
_ORDER = {"train": 0, "val": 1, "test": 2}
_PHOTOGRAPH_FOLDERS = (".", "images", "../img", "../images", "../JPEGImages")
_SAMPLED = 20
_MOST_SUBFOLDERS = 200


def read_files(
    path: Path,
    suffix: str,
    parse: Callable[[Path, Reporter], Parsed | None],
    expected: str,
    report: Reporter,
) -> tuple[Path, dict[str, Parsed]]:
    """The folder, and what `parse` makes of the file `path` or of each such file below it, by
    name. It gives None for a file of another kind. `expected` describes the right kind."""
    folder, names = path.parent, [path.name]
    if not is_file(path):
        folder, names = path, [name for name in files_in(path) if name.lower().endswith(suffix)]
    parsed, others, faults = {}, [], Reporter([], report.side)
    for name in names:
        about = faults.about(folder / name)
        try:
            content = parse(folder / name, about)
        except ValidationError as error:
            report_problems(error, about)
            continue
        except Refused:
            continue  # so that one run lists every defective file
        if content is None:
            others.append(name)
        else:
            parsed[name] = content
    refuse(faults.findings)
    if not parsed:
        raise PanopticEvalError(f"{path} holds no {expected}.")
    if others:
        count = counted(len(others), f"{suffix[1:].upper()} file")
        report(rules.INPUT_UNUSED, f"{count} without shapes, not read: {some(others)}.")
    return folder, parsed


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
    path: Path, suffix: str, parse: Callable[[Path, Reporter], object]
) -> FoundSplits | None:
    """For a format whose splits are folders. `parse` is as for `read_files`."""
    splits: set[str | None] = set()
    for name in [] if is_file(path) else files_in(path):
        if name.lower().endswith(suffix) and split_of(name) not in splits:
            with contextlib.suppress(Refused, ValidationError):  # opening it will say why
                if parse(path / name, Reporter([])) is not None:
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
