"""Formats that are a folder of label images: finding and reading the files."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.counting import measure
from panopticeval.core.runs import MAX_PIXELS, Runs, runs_from_array
from panopticeval.formats.journal import Journal
from panopticeval.formats.source import ImageReader, Source, each_image
from panopticeval.io.archives import stays_with
from panopticeval.io.files import (
    files_in,
    is_folder,
    map_limited,
    naming_if_out_of_memory,
    open_binary,
    out_of_memory,
)
from panopticeval.io.png.container import (
    GREY,
    GREY_ALPHA,
    PALETTE,
    RGB,
    RGBA,
    Compressed,
    PngError,
    load,
)
from panopticeval.io.png.decoding import decode
from panopticeval.schema.reading import Reading
from panopticeval.text import counted, some
from panopticeval.typedefs import Array, ImageId, Record

LABEL_SUFFIXES = (".png", ".tif", ".tiff", ".npy", ".npz")
PHOTOGRAPH_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"),
    *(".avif", ".dng", ".heic", ".heif", ".jp2", ".jpeg2000", ".mpo", ".pfm"),
)
_OTHER_IMAGE_SUFFIXES = (".gif", ".jfif", ".jxl", ".ppm", ".pgm", ".pbm", ".tga", ".exr", ".dcm")
_SIDE_FILE_SUFFIXES = (".txt", ".json", ".xml", ".npy", ".csv", ".cache", ".yaml")
_SPLITS = ("train", "val", "test")
_EVEN_GREY = 0x010101
_MASK_ENDING = re.compile(r"(?i)(_cp)?[_.-](masks?|labels?|seg[a-z]*|inst[a-z]*|gt)$")
_LAST_WORD = re.compile(r"[_.-][A-Za-z]+$")
_COLOURS_REMEDY = (
    "Save the labels as grey, palette or TIFF numbers. An export in colours is read with its "
    "labelmap.txt: put that beside the folder of class maps. "
    "For BDD100K's bitmasks, pass {option} bdd100k."
)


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
    names = files_in(folder)
    outputs = _earlier_outputs(folder, names)
    labels = [n for n in names if n.lower().endswith(suffixes) and not n.startswith(outputs)]
    if labels and (others := sorted(set(names) - set(labels))) and not ending:
        message = f"{counted(len(others), 'file')} of another kind, not read: {some(others)}."
        report.about(folder)(rules.INPUT_UNUSED, message)
    stems = {name: posixpath.splitext(name)[0] for name in labels}
    _check_skipped_masks(folder, [n for n in names if not n.startswith(outputs)], stems, ending)
    if ending and not (lenient and not any(stem.endswith(ending) for stem in stems.values())):
        # Cellpose's X_cp_masks is its output for X, and not the truth of an image X_cp.
        has_output = ending == "_masks" and any(s.endswith("_cp_masks") for s in stems.values())
        if has_output and lenient and report.side == "pred":
            raise PanopticEvalError(
                f"{folder} holds Cellpose's output. Choose it with --pred-suffix _cp_masks."
            )
        stems = {
            name: stem.removesuffix(ending)
            for name, stem in stems.items()
            if stem.endswith(ending) and not (has_output and stem.endswith("_cp_masks"))
        }
    else:
        _check_one_kind(folder, stems, report)
    found: dict[str, str] = {}
    for name, stem in stems.items():
        if found.setdefault(stem, name) != name:
            raise PanopticEvalError(
                f"{folder / found[stem]} and {name} are two masks of one image."
            )
    if not found:
        named = f" whose name ends in {ending}" if ending else ""
        raise PanopticEvalError(f"{folder} holds no {' or '.join(suffixes)} files{named}.")
    return found


def _check_skipped_masks(
    folder: Path, names: list[str], stems: dict[str, str], ending: str | None
) -> None:
    """An image of another type is a mask that would be skipped, unless it is a photograph."""
    read = set(stems.values())
    for name in names if stems else ():
        stem, suffix = posixpath.splitext(name)
        is_image = suffix.lower() in (*PHOTOGRAPH_SUFFIXES, *_OTHER_IMAGE_SUFFIXES)
        is_photograph = suffix.lower() in (".jpg", ".jpeg") and not ending
        if is_image and not is_photograph and stem not in read and stem.endswith(ending or ""):
            raise PanopticEvalError(
                f"{folder / name} is of a type that is not read as a mask. Save it as the others "
                "are, or move it out of the folder."
            )


def check_no_other_images(
    folder: Path, names: list[str], photographs: list[str], labelled: list[str]
) -> None:
    """Refuse a photograph of an unknown type, whose image would be left out."""
    known, wanted = set(photographs), set(labelled)
    for name in names:
        stem, suffix = posixpath.splitext(name)
        has_label = stem in wanted and suffix.lower() not in _SIDE_FILE_SUFFIXES
        if name not in known and (has_label or suffix.lower() in _OTHER_IMAGE_SUFFIXES):
            raise PanopticEvalError(
                f"{folder / name} is of a type that YOLO does not read. Save it as JPEG or PNG, "
                "or move it out of the folder."
            )


def _check_one_kind(folder: Path, stems: dict[str, str], report: Reporter) -> None:
    """X_masks.tif beside X.tif, X_img.tif or X_cp_masks.tif: they cannot all be label maps."""
    masks: dict[str, list[tuple[str, str]]] = {}
    for name, stem in stems.items():
        if found := _MASK_ENDING.search(stem):
            masks.setdefault(stem[: found.start()], []).append((found[0], name))
    usual = "_masks" if report.side == "gt" else "_cp_masks"
    for name, stem in stems.items() if masks else ():
        bases = (stem, _MASK_ENDING.sub("", stem), _LAST_WORD.sub("", stem))
        for group in (masks[base] for base in bases if base in masks):
            ending, mask = max(group, key=lambda pair: pair[0] == usual)
            own = _MASK_ENDING.search(stem)
            if own is None or own[0] != ending:
                option = report.option("--suffix")
                raise PanopticEvalError(
                    f"{folder} holds {mask} beside {name}, which may be its photograph or other "
                    f"masks. Choose the label maps by how their names end: {option} {ending}."
                )


def _earlier_outputs(folder: Path, names: list[str]) -> tuple[str, ...]:
    """Each X/ that holds the masks of a panoptic X.json, which would pass for label images."""

    def is_panoptic(name: str) -> bool:
        with open_binary(folder / name) as file:
            return b'"segments_info"' in file.read()

    stems = (name.removesuffix(".json") for name in names if name.endswith(".json"))
    return tuple(f"{s}/" for s in stems if is_folder(folder / s) and is_panoptic(f"{s}.json"))


def source_of_files(
    folder: Path,
    reading: Reading,
    report: Reporter,
    read: ImageReader | None = None,
    suffixes: tuple[str, ...] = LABEL_SUFFIXES,
) -> Source:
    """An image for each file, whose name is its id."""
    is_inherited = report.side == "pred" and reading.pred_suffix is None
    names = label_files(folder, report, suffixes, ending=reading.suffix, lenient=is_inherited)
    source = source_of_names(folder, names)
    source.read = read and each_image(read)
    if reading.suffix and report.side == "gt":  # as Cellpose keeps them
        others = set(photographs_in(folder)) - set(names.values())
        if any(posixpath.splitext(name)[0] in names for name in others):
            source.image_folders = [folder]
    return source


def source_of_names(folder: Path, names: Mapping[str, str]) -> Source:
    """From each image's stem to its file's name."""
    # 000000000139.png is image 139, as in COCO.
    numbers = {int(stem) for stem in names if stem.isdecimal() and len(stem) < 16}
    image_ids: list[ImageId] = list(map(int if len(numbers) == len(names) else str, names))
    written: list[str | None] = [f"{stem}.png" for stem in names]
    return Source(folder, None, image_ids, list(names.values()), written, folder)


def photographs_in(folder: Path) -> list[str]:
    names = files_in(folder) if is_folder(folder) else ()
    return [name for name in names if name.lower().endswith(PHOTOGRAPH_SUFFIXES)]


def photograph_stem(name: str) -> str:
    """With forward slashes, and without the extension if that is a photograph's."""
    name = name.replace("\\", "/")
    return name.rpartition(".")[0] if name.lower().endswith(PHOTOGRAPH_SUFFIXES) else name


def first_folder(folder: Path, *relatives: str) -> list[Path]:
    """The first of these that exists, if any. None lies outside a ZIP that `folder` is in."""
    places = (Path(os.path.normpath(folder / relative)) for relative in relatives)
    return [place for place in places if is_folder(place) and stays_with(folder, place)][:1]


def split_folder(folder: Path, split: str | None) -> Path:
    """A dataset's root holds its splits, which must not end up in one output."""
    present = [name for name in _SPLITS if is_folder(folder / name)]
    if split is not None:
        is_itself = not (present or is_folder(folder / split))
        return folder if is_itself and split_name(folder) in (None, split) else folder / split
    if len(present) > 1:
        raise PanopticEvalError(f"{folder} holds {some(present)}. Choose one with --split NAME.")
    return folder / present[0] if present else folder


def split_name(folder: Path) -> str | None:
    """The split that a folder is named after."""
    return name if (name := folder.resolve().name) in _SPLITS else None


def read_labels(path: str, journal: Journal, slot: str = "mask") -> Runs:
    """A map of numbers: grey values or palette indices. It may lie in `slot`."""
    if not _is_png(path):
        return _read_plane(path, journal)
    runs, file = _read_png(path, journal, slot, alpha=True)
    kind = file.header.colour
    if kind in (GREY, PALETTE):
        return runs
    bits = 8 if kind == GREY_ALPHA else 24
    values, alpha = runs.ids & ((1 << bits) - 1), runs.ids >> bits
    # Alpha may hide the background, but must not tell objects apart.
    tells_apart = any(len(a) and a.min() < a.max() for a in (alpha[values > 0], alpha[values == 0]))
    if tells_apart or (kind != GREY_ALPHA and (values % _EVEN_GREY).any()):
        remedy = _COLOURS_REMEDY.format(option=journal.report.option("--from"))
        raise journal.refusal(rules.WRONG_PIXELS, "holds colours, not numbers.", path, remedy)
    return runs.relabel(values & 255)  # grey, saved with further channels


def read_colours(path: str, journal: Journal, slot: str = "mask") -> tuple[Runs, bool]:
    """R + 256 G + 65536 B, and True; or for a map of numbers, those and False."""
    if not _is_png(path):
        return _read_plane(path, journal), False
    runs, file = _read_png(path, journal, slot)
    if file.header.colour == PALETTE:
        palette = np.frombuffer(file.palette.ljust(768, b"\0"), np.uint8).reshape(-1, 3)
        runs = runs.relabel((palette @ np.array([1, 256, 65536]))[runs.ids])
    return runs, file.header.colour in (PALETTE, RGB, RGBA)


def white_of(path: str) -> int:
    """The value of white in a grey file."""
    return (1 << load(path).header.depth) - 1 if _is_png(path) else 255


def read_channels(path: str, journal: Journal, *, alpha: bool = False) -> Runs:
    """An RGB file's R + 256 G + 65536 B; with `alpha`, an RGBA file's four bytes."""
    runs, file = _read_png(path, journal, "mask", alpha)
    if file.header.colour not in ((RGBA,) if alpha else (RGB, RGBA)):
        raise journal.refusal(rules.WRONG_PIXELS, f"is not an RGB{'A' * alpha} PNG.", path)
    return runs


def _is_png(path: str) -> bool:
    return path[-4:].lower() == ".png"


def _read_png(
    path: str, journal: Journal, slot: str, alpha: bool = False
) -> tuple[Runs, Compressed]:
    try:
        file = load(path)
        return decode(file, None, slot, alpha), file
    except PngError as error:
        raise journal.refusal(error.rule, str(error), path) from None
    except MemoryError:
        raise out_of_memory(path) from None


def read_pixels(path: str, journal: Journal) -> Array:
    if path[-4:].lower() in (".npy", ".npz"):
        from panopticeval.io.numpy_files import read_array

        pixels = read_array(path, journal.report.about(path))
        return pixels.squeeze() if pixels.ndim > 2 else pixels

    from panopticeval.io.tiff import TiffError, read_tiff

    try:
        return read_tiff(map_limited(path, 8 * MAX_PIXELS, journal.report.about(path)))
    except TiffError as error:
        raise journal.refusal(rules.WRONG_PIXELS, str(error), path, error.remedy) from None


def _read_plane(path: str, journal: Journal) -> Runs:
    with naming_if_out_of_memory(path):
        pixels = read_pixels(path, journal)
        is_plane = pixels.ndim == 2 and 0 < pixels.size <= MAX_PIXELS
        if is_plane and 0 <= pixels.min().item() <= pixels.max().item() < 1 << 31:
            labels = pixels.astype(np.int32)
            if pixels.dtype.kind != "f" or np.array_equal(labels, pixels):
                return runs_from_array(labels)
    message = f"is not one plane of whole numbers from 0 up ({pixels.dtype}, {pixels.shape})."
    raise journal.refusal(rules.WRONG_PIXELS, message, path)


def areas_of(runs: Runs) -> dict[int, int]:
    """The pixels of each value, by rising value."""
    return dict(sorted(measure(runs).area_by_id().items()))


def segments_of(runs: Runs, entries: Mapping[int, Record]) -> tuple[Runs, list[Record]]:
    """Each of a map's values is the segment that `entries` gives for it, or else void."""
    ids = {value: entry["id"] for value, entry in entries.items()}
    return runs.remap(ids, 0), list({entry["id"]: entry for entry in entries.values()}.values())


def void_value(category_ids: Collection[int], given: int | None, largest: int = 65535) -> int:
    """The class that marks void: as given, else the first of 0, 255 and 65535 that is free."""
    usual = (0, 255, 65535) if given is None else (given,)
    free = [value for value in usual if value not in category_ids and value <= largest]
    if not free:
        raise PanopticEvalError(
            f"Void cannot be {usual[0]}: it must be at most {largest}, and no category's id. "
            "Choose another value with --void."
        )
    return free[0]
