"""Which files of a folder are class masks, and which image and photograph each belongs to."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import TEXT, Option, Phrase
from panopticeval.formats.images import (
    PHOTOGRAPH_SUFFIXES,
    ImageIndex,
    normal_name,
    split_extension,
)
from panopticeval.formats.mask_folders import LABEL_SUFFIXES, OTHER_IMAGE_SUFFIXES
from panopticeval.formats.photographs import photographs_in
from panopticeval.io.files import first_folder
from panopticeval.text import counted, some

# Supervisely's and VOC's class masks lie beside other kinds of mask.
_CLASS_FOLDER = re.compile(r"(^|/)(masks_machine|SegmentationClass)/")
_MASK_FOLDER = re.compile(r"(?i)(mask|label|annot|(?<![a-z])(ann|gt|seg))[^/]*/")
_PHOTOGRAPH_FOLDER = re.compile(r"(?i)(^|/)(images?|imgs?|JPEGImages|stills|photos?)/")
_ENDING = re.compile(r"(?:_L|[_.-](?i:masks?|labels?|seg|segmentation|gt))$")
_BESIDE = ("images", "img", "JPEGImages", "stills")
_ANY_IMAGE = (*LABEL_SUFFIXES, *PHOTOGRAPH_SUFFIXES, *OTHER_IMAGE_SUFFIXES)
_LOSSY = (".jpg", ".jpeg")


def masks_among(
    folder: Path, names: Sequence[str], ending: str | None, report: Reporter
) -> dict[str, str]:
    """The path of each mask's image, without extension, by the mask's name."""
    pictures = [n for n in names if n.lower().endswith(_ANY_IMAGE)]
    candidates = _in_mask_folders(pictures)
    stems = {name: posixpath.splitext(name)[0] for name in candidates}
    if ending and (report.side == "gt" or any(s.endswith(ending) for s in stems.values())):
        masks = {n: stem.removesuffix(ending) for n, stem in stems.items() if stem.endswith(ending)}
    else:
        masks = _by_usual_ending(stems)
    readable = {n: split_extension(s)[0] for n, s in masks.items() if _is_label_file(n)}
    if not readable:
        named = f" whose name ends in {ending}" if ending else ""
        remedy = "Save class masks as PNG, TIFF or NumPy files: JPEG changes their values."
        raise PanopticEvalError(f"{folder} holds no class masks{named}.", remedy)
    images = set(readable.values())
    for name, stem in masks.items():
        if stem not in images and not name.lower().endswith(_LOSSY):
            raise PanopticEvalError(
                f"{folder / name} is of a type that is not read as a mask. Save it as the others "
                "are, or move it out of the folder."
            )
    bases = {posixpath.basename(stem) for stem in images}
    others = [n for n in pictures if n not in readable and _base(n) not in bases]
    others = [n for n in others if _ENDING.sub("", _base(n)) not in bases]
    if others:
        message = f"{counted(len(others), 'image')} without a class mask, left out: {some(others)}."
        report(rules.INPUT_UNUSED, message)
    return readable


def _is_label_file(name: str) -> bool:
    return name.lower().endswith(LABEL_SUFFIXES)


def _base(name: str) -> str:
    return posixpath.basename(split_extension(posixpath.splitext(name)[0])[0])


def _in_mask_folders(names: list[str]) -> list[str]:
    others = [name for name in names if not _PHOTOGRAPH_FOLDER.search(name)]
    if not any(map(_is_label_file, others)):
        others = names
    for pattern in (_CLASS_FOLDER, _MASK_FOLDER):
        marked = [name for name in others if pattern.search(name)]
        if any(map(_is_label_file, marked)):
            return marked
    return others


def _by_usual_ending(stems: dict[str, str]) -> dict[str, str]:
    """X_mask.png is the mask of X, unless it is a stray name among masks with no such ending."""
    marked = {name: _ENDING.sub("", stem) for name, stem in stems.items() if _ENDING.search(stem)}
    images = set(marked.values())
    unmarked = [n for n, stem in stems.items() if n not in marked and stem not in images]
    return marked if len(marked) > sum(map(_is_label_file, unmarked)) else stems


def check_one_for_each(folder: Path, masks: dict[str, str], report: Reporter) -> None:
    firsts: dict[str, str] = {}
    for name, stem in masks.items():
        # Masks of two kinds may lie in two folders, as in labels/ and labels_colour/.
        parts = [part for part in stem.split("/")[:-1] if not _MASK_FOLDER.search(f"{part}/")]
        first = firsts.setdefault(normal_name("/".join([*parts, posixpath.basename(stem)])), name)
        if first != name:
            option = report.own(Option("suffix", TEXT))
            raise PanopticEvalError(
                f"{folder / first} and {name} may both be the mask of one image.",
                "Name the folder that holds the class masks.",
                Phrase("Or choose them by how their names end: ", option, "."),
            )


def find_photographs(
    root: Path, others: Sequence[str], mask_folder: Path, stems: Sequence[str]
) -> tuple[list[Path], list[str | None]]:
    """Their folder, and the name in it of each image's. `others` are the files below `root` that
    may be photographs. They may also lie beside the folder of masks."""
    wanted = {posixpath.basename(stem) for stem in stems}
    names = [name for name in others if name.lower().endswith(PHOTOGRAPH_SUFFIXES)]
    names = [name for name in names if _base(name) in wanted]
    # Other kinds of mask are named like the photographs too.
    names = [n for n in names if _PHOTOGRAPH_FOLDER.search(n) or not _MASK_FOLDER.search(n)]
    if not names:
        own = Path(os.path.abspath(mask_folder)).name
        places = [f"../{name}" for name in _BESIDE] + [f"../../{name}/{own}" for name in _BESIDE]
        for beside in first_folder(mask_folder, *places):
            root, names = beside, [n for n in photographs_in(beside) if _base(n) in wanted]
    if not names:
        return [], [None] * len(stems)
    shared = posixpath.commonpath([posixpath.dirname(name) for name in names])
    names = [posixpath.relpath(name, shared or ".") for name in names]
    index = ImageIndex([[name] for name in names])
    found = [index.only([f"{stem}.png"]) for stem in stems]
    return [root / shared], [None if at is None else names[at] for at in found]
