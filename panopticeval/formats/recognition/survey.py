"""A sample of the files below a folder, at a cost that does not grow with their number."""

from __future__ import annotations

import contextlib
import itertools
import os
import posixpath
import re
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from panopticeval.io.archives import in_archive
from panopticeval.io.files import files_in, is_file, is_visible

_ENTRIES_OF_A_FOLDER, _ENTRIES_IN_ALL, _ENTRIES_THEREAFTER = 2_000, 20_000, 100
_FILES_OF_A_TYPE, _PLAIN_SUBFOLDERS, _MOST_FOLDERS = 32, 12, 300
# Asked for by name, since a sample of a large folder would miss them.
_USUAL_FILES = (
    *("_annotations.coco.json", "annotations.json", "result.json", "annotations.xml"),
    *("via_region_data.json", "data.yaml", "dataset.yaml"),
)
_USUAL_FOLDERS = ("annotations", "labels", "masks")
_TELLING_FOLDER = re.compile(r"(?i)mask|label|ann|gt|seg|panoptic|train|val|test")
_NO_DATA = ("node_modules", "__pycache__", "site-packages")
_SPLIT = re.compile(r"(?i)(?<![a-z])(train|val|test)(?:ing|id|idation)?(?:annot|set)?(?![a-z])")
_OF_SPLIT = r"(?:annot[a-z]*|labels?|masks?|gt|set|data)"
_SPLIT_FOLDER = re.compile(
    rf"(?i)((stage\d|{_OF_SPLIT})[_-])?(train|val|test)(ing|id|idation)?[_-]?(\d*|{_OF_SPLIT})"
)

Value = TypeVar("Value")


def survey(folder: Path, *, only: Sequence[str] = ()) -> list[Path]:
    """Some files of each type in each folder, the nearest folders first.

    With `only`, each folder is listed to its end, for files with these suffixes.
    """
    zipped = None if in_archive(folder) is None else _zipped_tree(folder)
    waiting, files, listed = deque([""]), list[Path](), 0
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            break
        within = waiting.popleft()
        most = _ENTRIES_OF_A_FOLDER if listed < _ENTRIES_IN_ALL else _ENTRIES_THEREAFTER
        if zipped is None:
            names, folders = _entries(folder / within, None if only else most)
        else:
            names, folders = zipped.get(within, ([], set()))
        listed += len(names) + len(folders)
        files += [folder / within / name for name in _some_of_each_type(names, only)]
        waiting += [posixpath.join(within, name) for name in _worth_a_look(folders)]
    return files


def spread(values: Sequence[Value], most: int) -> list[Value]:
    """Up to this many, from all parts of the list."""
    return list(values[:: -(-len(values) // most) or 1])


def split_in(name: str) -> str | None:
    """The split that a name such as instances_val2017.json speaks of."""
    found = _SPLIT.findall(name)
    return found[-1].lower() if found else None


def without_split(name: str) -> str:
    """train_masks and val_masks hold files of one kind."""
    return re.sub(r"(?i)(train|val|test)(ing|idation|id)?", "", name) if split_in(name) else name


def is_split_folder(name: str) -> bool:
    is_of_masks = re.match(r"(?i)annot|label|mask", name) and _SPLIT.search(name)
    return bool(is_of_masks or _SPLIT_FOLDER.fullmatch(name))


def _entries(folder: Path, most: int | None) -> tuple[list[str], set[str]]:
    names, folders, count = [], set(), 0
    with contextlib.suppress(OSError), os.scandir(folder) as entries:  # a reader will say why
        for entry in itertools.islice(entries, most):
            count += 1
            if entry.is_dir():
                folders.add(entry.name)
            else:
                names.append(entry.name)
    if count == most:
        names += [name for name in _USUAL_FILES if name not in names and is_file(folder / name)]
        folders.update(name for name in _USUAL_FOLDERS if (folder / name).is_dir())
    return names, folders


def _zipped_tree(folder: Path) -> dict[str, tuple[list[str], set[str]]]:
    tree: dict[str, tuple[list[str], set[str]]] = {"": ([], set())}
    for path in files_in(folder):
        parent, _, name = path.rpartition("/")
        is_new = parent not in tree
        tree.setdefault(parent, ([], set()))[0].append(name)
        while is_new and parent:
            parent, _, name = parent.rpartition("/")
            tree.setdefault(parent, ([], set()))[1].add(name)
    return tree


def _some_of_each_type(names: list[str], only: Sequence[str]) -> list[str]:
    by_type: dict[str, list[str]] = {}
    for name in names:
        by_type.setdefault(name[name.rfind(".") :].lower(), []).append(name)
    chosen = {name for name in _USUAL_FILES if name in names}
    for suffix, own in by_type.items():
        if not only or suffix in only:
            own.sort()
            # Neighbours show a mask beside its photograph; the others show the rest of the folder.
            half = _FILES_OF_A_TYPE // 2
            chosen.update(own[:half], spread(own[half:], half))
    return sorted(filter(is_visible, chosen))


def _worth_a_look(folders: Iterable[str]) -> list[str]:
    names = sorted(name for name in folders if is_visible(name) and name not in _NO_DATA)
    telling = [name for name in names if _TELLING_FOLDER.search(name)][: 2 * _PLAIN_SUBFOLDERS]
    return telling + [name for name in names if name not in telling][:_PLAIN_SUBFOLDERS]
