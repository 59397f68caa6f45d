"""Formats that are a folder of label images: which of its files are the masks."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import NAME, Option, Phrase
from panopticeval.formats.dataset import Classes, Dataset, ImageReader, Masks, each_image
from panopticeval.formats.images import PHOTOGRAPH_SUFFIXES, Images, normal_name
from panopticeval.formats.photographs import holds_photographs
from panopticeval.formats.reading import Reading
from panopticeval.io.files import files_in, is_file, is_folder, read_bytes
from panopticeval.text import counted, some

LABEL_SUFFIXES = (".png", ".tif", ".tiff", ".npy", ".npz")
OTHER_IMAGE_SUFFIXES = (".gif", ".jfif", ".jxl", ".ppm", ".pgm", ".pbm", ".tga", ".exr", ".dcm")
CHOOSE_A_SPLIT = Phrase("Choose one with ", Option("split", NAME), ".")
_SPLITS = ("train", "val", "test")
MASK_ENDING = re.compile(r"(?i)(_cp)?[_.-](masks?|labels?|seg[a-z]*|inst[a-z]*|gt)$")
_LAST_WORD = re.compile(r"[_.-][A-Za-z]+$")
CELLPOSE_OUTPUT = "_cp_masks"


def label_files(
    folder: Path,
    report: Reporter,
    suffixes: tuple[str, ...] = LABEL_SUFFIXES,
    *,
    ending: str | None = None,
    lenient: bool = False,
) -> dict[str, str]:
    """The name of each label image below a folder, by that name without its extension and `ending`.

    With `lenient`, the ending may be absent from all of them.
    """
    present = files_in(folder)
    names = _without_earlier_outputs(folder, present)
    stems = {name: posixpath.splitext(name)[0] for name in names if name.lower().endswith(suffixes)}
    others = [name for name in present if name not in stems]
    if stems and others and not ending:
        message = f"{counted(len(others), 'file')} of another kind, not read: {some(others)}."
        report.about(folder)(rules.INPUT_UNUSED, message)
    _check_skipped_masks(folder, names, stems, ending)
    has_ending = ending is not None and any(stem.endswith(ending) for stem in stems.values())
    if ending and (has_ending or not lenient):
        stems = _with_ending(folder, stems, ending, is_inherited=lenient and report.side == "pred")
    else:
        _check_one_kind(folder, stems, report)
    if not stems:
        named = f" whose name ends in {ending}" if ending else ""
        raise PanopticEvalError(f"{folder} holds no {' or '.join(suffixes)} files{named}.")
    firsts: dict[str, str] = {}
    for name, stem in stems.items():
        first = firsts.setdefault(normal_name(stem), name)
        if first != name:
            raise PanopticEvalError(f"{folder / first} and {name} are two masks of one image.")
    return {stem: name for name, stem in stems.items()}


def _with_ending(
    folder: Path, stems: dict[str, str], ending: str, *, is_inherited: bool
) -> dict[str, str]:
    """The stems that have this ending, without it. `is_inherited` says that it is the truth's."""
    # Cellpose's X_cp_masks is its output for X, and not the truth of an image X_cp.
    outputs = {name for name, stem in stems.items() if stem.endswith(CELLPOSE_OUTPUT)}
    if ending != "_masks":
        outputs = set()
    if outputs and is_inherited:
        remedy = Phrase("Choose it with ", Option("pred_suffix", CELLPOSE_OUTPUT), ".")
        raise PanopticEvalError(f"{folder} holds Cellpose's output.", remedy)
    return {
        name: stem.removesuffix(ending)
        for name, stem in stems.items()
        if stem.endswith(ending) and name not in outputs
    }


def _check_skipped_masks(
    folder: Path, names: list[str], stems: dict[str, str], ending: str | None
) -> None:
    """An image of another type is a mask that would be skipped, unless it is a photograph."""
    read = set(stems.values())
    for name in names if stems else ():
        stem, suffix = posixpath.splitext(name)
        is_image = suffix.lower() in (*PHOTOGRAPH_SUFFIXES, *OTHER_IMAGE_SUFFIXES)
        is_photograph = suffix.lower() in (".jpg", ".jpeg") and not ending
        if is_image and not is_photograph and stem not in read and stem.endswith(ending or ""):
            raise PanopticEvalError(
                f"{folder / name} is of a type that is not read as a mask. Save it as the others "
                "are, or move it out of the folder."
            )


def _check_one_kind(folder: Path, stems: dict[str, str], report: Reporter) -> None:
    """X_masks.tif beside X.tif, X_img.tif or X_cp_masks.tif: they cannot all be label maps."""
    masks: dict[str, list[tuple[str, str]]] = {}  # by image: each mask's ending and name
    for name, stem in stems.items():
        found = MASK_ENDING.search(stem)
        if found:
            masks.setdefault(stem[: found.start()], []).append((found[0], name))
    if not masks:
        return
    usual = "_masks" if report.side == "gt" else CELLPOSE_OUTPUT
    for name, stem in stems.items():
        own = MASK_ENDING.search(stem)
        for image in (stem, MASK_ENDING.sub("", stem), _LAST_WORD.sub("", stem)):
            if image not in masks:
                continue
            ending, mask = max(masks[image], key=lambda pair: pair[0] == usual)
            if own is None or own[0] != ending:
                option = report.own(Option("suffix", ending))
                raise PanopticEvalError(
                    f"{folder} holds {mask} beside {name}, which may be its photograph or other "
                    "masks.",
                    Phrase("Choose the label maps by how their names end: ", option, "."),
                )


def _without_earlier_outputs(folder: Path, names: list[str]) -> list[str]:
    """Each X/ that holds the masks of a panoptic X.json would pass for label images."""
    outputs = []
    for name in names:
        stem = name.removesuffix(".json")
        is_beside_folder = stem != name and is_folder(folder / stem)
        if is_beside_folder and b'"segments_info"' in read_bytes(folder / name):
            outputs.append(f"{stem}/")
    return [name for name in names if not name.startswith(tuple(outputs))]


def dataset_of_files(
    folder: Path,
    reading: Reading,
    report: Reporter,
    read: ImageReader,
    classes: Classes = Classes(),  # noqa: B008  it is frozen
    suffixes: tuple[str, ...] = LABEL_SUFFIXES,
) -> Dataset:
    """An image for each file, whose name is its id. `folder` may also be one such file."""
    if is_file(folder) and folder.suffix.lower() in suffixes:
        masks = Masks(each_image(read), [folder.name], folder.parent)
        stem = folder.stem.removesuffix(reading.suffix or "")
        return Dataset(folder, Images.of_stems([stem]), masks, classes)
    is_inherited = report.side == "pred" and reading.pred_suffix is None
    names = label_files(folder, report, suffixes, ending=reading.suffix, lenient=is_inherited)
    masks = Masks(each_image(read), list(names.values()), folder)
    images = Images.of_stems(names)
    may_lie_beside = reading.suffix and report.side == "gt"  # as Cellpose keeps its photographs
    are_beside = may_lie_beside and holds_photographs(folder, images, masks.path)
    return Dataset(folder, images, masks, classes, [folder] if are_beside else [])


def split_folder(folder: Path, split: str | None) -> Path:
    """A dataset's root holds its splits, which must not end up in one output."""
    present = [name for name in _SPLITS if is_folder(folder / name)]
    if split is not None:
        is_itself = not (present or is_folder(folder / split))
        return folder if is_itself and split_name(folder) in (None, split) else folder / split
    if len(present) > 1:
        raise PanopticEvalError(f"{folder} holds {some(present)}.", CHOOSE_A_SPLIT)
    return folder / present[0] if present else folder


def split_name(folder: Path) -> str | None:
    """The split that a folder is named after."""
    name = folder.resolve().name
    return name if name in _SPLITS else None
