"""Formats that are a folder of label images: finding, reading and writing the files."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter
from panopticeval.core.counting import measure
from panopticeval.core.runs import MAX_PIXELS, Runs, runs_from_array
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.writer import mask_folders, save_mask
from panopticeval.formats.source import Ledger, Picture, Source
from panopticeval.io.files import read_limited
from panopticeval.io.outputs import staged
from panopticeval.io.png.container import GREY, RGB, RGBA, PngError, load
from panopticeval.io.png.decoding import decode
from panopticeval.text import counted, some
from panopticeval.typedefs import Record

LABEL_SUFFIXES = (".png", ".tif", ".tiff")
_SPLITS = ("train", "val", "test")
_EVEN_GREY = 0x010101


def files_in(folder: Path) -> list[str]:
    """The sorted relative names of the files below a folder, without hidden ones."""
    if not folder.is_dir():
        raise PanopticEvalError(f"{folder} is not a folder.")

    def fail(error: OSError) -> None:
        raise error

    names, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            raise PanopticEvalError(f"{parent} leads to {real}, which was already read.")
        seen.add(real)
        folders[:] = [name for name in folders if name[0] != "." and name != "__MACOSX"]
        prefix = Path(parent).relative_to(folder).as_posix() + "/"
        visible = (name for name in files if name[0] != "." and name != "Thumbs.db")
        names += [(prefix + name).removeprefix("./") for name in visible]
    return sorted(names)


def label_files(
    folder: Path, findings: list[Finding], suffixes: tuple[str, ...] = LABEL_SUFFIXES
) -> dict[str, str]:
    """The path of each label image below a folder, by its relative name without the extension."""
    paths: dict[str, str] = {}
    others = []
    names = files_in(folder)
    outputs = _earlier_outputs(folder, names)
    for name in names:
        stem, suffix = posixpath.splitext(name)
        if suffix.lower() not in suffixes or name.startswith(outputs):
            others.append(name)
        elif paths.setdefault(stem, f"{folder}/{name}") != f"{folder}/{name}":
            raise PanopticEvalError(f"{paths[stem]} and {name} are two masks of one image.")
    if not paths:
        raise PanopticEvalError(f"{folder} holds no {' or '.join(suffixes)} files.")
    if others:
        message = f"{counted(len(others), 'file')} of another kind, not read: {some(others)}."
        Reporter(findings, "gt", folder)(rules.INPUT_UNUSED, message)
    return paths


def _earlier_outputs(folder: Path, names: list[str]) -> tuple[str, ...]:
    """Each X/ that holds the masks of a panoptic X.json, which would pass for label images."""
    stems = (name.removesuffix(".json") for name in names if name.endswith(".json"))
    return tuple(
        f"{stem}/"
        for stem in stems
        if (folder / stem).is_dir() and b'"segments_info"' in (folder / f"{stem}.json").read_bytes()
    )


def split_folder(folder: Path, split: str | None) -> Path:
    """A dataset's root holds its splits, which must not end up in one output."""
    if split is not None:
        return folder if folder.name == split and not (folder / split).is_dir() else folder / split
    present = [name for name in _SPLITS if (folder / name).is_dir()]
    if len(present) > 1:
        raise PanopticEvalError(f"{folder} holds {some(present)}. Choose one with --split.")
    return folder / present[0] if present else folder


def split_name(folder: Path) -> str | None:
    """The split that a folder is named after."""
    return name if (name := folder.resolve().name) in _SPLITS else None


def pair_files(stems: Collection[str], pictures: Iterable[Picture]) -> dict[str, str]:
    """For each image (by id as text) the file stem that is its name, or else its id."""
    paired: dict[str, str] = {}
    owners: dict[str, str] = {}
    for picture in pictures:
        key = str(picture.image_id)
        names = (picture.stem, posixpath.basename(picture.stem), key)
        if (stem := next((name for name in names if name in stems), None)) is not None:
            if owners.setdefault(stem, key) != key:
                raise PanopticEvalError(f"The file {stem!r} fits images {owners[stem]} and {key}.")
            paired[key] = stem
    return paired


def source_of_files(
    folder: Path,
    images: Mapping[str, Record] | None,
    read: Callable[..., Panoptic],
    suffixes: tuple[str, ...] = LABEL_SUFFIXES,
) -> Source:
    """One picture for each of `images`, or else for each file. Its content is the file's stem and
    path, or None."""
    findings: list[Finding] = []
    paths = label_files(folder, findings, suffixes)
    if images is None:
        # 000000000139.png is image 139, as in COCO.
        numbers = {int(stem) for stem in paths if stem.isdecimal() and len(stem) < 16}
        as_id = int if len(numbers) == len(paths) else str
        pictures = [Picture(as_id(stem), {}, (stem, paths[stem]), f"{stem}.png") for stem in paths]
    else:
        pictures = [Picture(image["id"], image, None) for image in images.values()]
        stems = pair_files(paths, pictures)
        for at, picture in enumerate(pictures):
            if (stem := stems.get(str(picture.image_id))) is not None:
                pictures[at] = picture._replace(
                    content=(stem, paths[stem]), mask_name=f"{stem}.png"
                )
        if unused := sorted(paths.keys() - stems.values()):
            message = f"{counted(len(unused), 'mask')} not among --images: {some(unused)}."
            Reporter(findings, "gt", folder)(rules.INPUT_UNUSED, message)
    return Source(folder, pictures, read, inputs=mask_folders(paths.values()), findings=findings)


def file_of(picture: Picture, ledger: Ledger) -> tuple[str, str]:
    if picture.content is None:
        raise ledger.refusal(rules.MASK_ABSENT, f"has no file {picture.stem}.png.")
    return picture.content


def read_labels(path: str, ledger: Ledger, slot: str = "mask") -> Runs:
    """A map of numbers: grey, palette indices, or colours as ids. It may lie in `slot`."""
    runs, colour = (
        _read_png(path, ledger, slot) if _is_png(path) else (_read_tiff(path, ledger), GREY)
    )
    if colour in (RGB, RGBA) and not (runs.ids % _EVEN_GREY).any():
        return runs._replace(ids=runs.ids & 255)  # grey, saved in three channels
    return runs


def read_channels(path: str, ledger: Ledger) -> Runs:
    """An RGB file's R + 256 G + 65536 B."""
    runs, colour = _read_png(path, ledger, "mask")
    if colour not in (RGB, RGBA):
        raise ledger.refusal(rules.WRONG_PIXELS, "is not an RGB PNG.", path)
    return runs


def _is_png(path: str) -> bool:
    return path[-4:].lower() == ".png"


def _read_png(path: str, ledger: Ledger, slot: str) -> tuple[Runs, int]:
    try:
        file = load(path)
        return decode(file, None, slot), file.header.colour
    except PngError as error:
        raise ledger.refusal(error.rule, str(error), path) from None


def _read_tiff(path: str, ledger: Ledger) -> Runs:
    # Pillow cannot open 64-bit labels, and inverts those saved with ImageJ's inverting table.
    from imagecodecs import TiffError, tiff_decode

    data = read_limited(path, 8 * MAX_PIXELS, ledger.report.about(path))
    try:
        pixels = tiff_decode(data, index=None)
    except (TiffError, ValueError, IndexError) as error:
        message = f"cannot be read as TIFF: {error}."
        raise ledger.refusal(rules.WRONG_PIXELS, message, path) from None
    is_plane = pixels.ndim == 2 and 0 < pixels.size <= MAX_PIXELS and pixels.dtype.kind in "biuf"
    if is_plane and 0 <= pixels.min().item() <= pixels.max().item() < 1 << 31:
        labels = pixels.astype(np.int32)
        if pixels.dtype.kind != "f" or np.array_equal(labels, pixels):
            return runs_from_array(labels)
    message = f"is not one plane of whole numbers from 0 up ({pixels.dtype}, {pixels.shape})."
    raise ledger.refusal(rules.WRONG_PIXELS, message, path)


def areas_of(runs: Runs) -> dict[int, int]:
    """The pixels of each value, by rising value."""
    measures = measure(runs)
    return dict(sorted(zip(measures.ids.tolist(), measures.areas.tolist(), strict=True)))


def panoptic_of(runs: Runs, values: Iterable[int], entries: Mapping[int, Record]) -> Panoptic:
    """Each of a map's `values` is the segment that `entries` gives for it, or else void."""
    ids = {value: entries[value]["id"] if value in entries else 0 for value in values}
    return Panoptic.from_runs(runs.remap(ids), {e["id"]: e for e in entries.values()}.values())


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


@contextlib.contextmanager
def png_folder(
    path: Path, *, overwrite: bool, inputs: list[Path]
) -> Iterator[Callable[[Picture, bytes], None]]:
    """A function that saves an image's PNG, in a folder that appears once it is complete."""
    if path.suffix.lower() in (".json", ".zip", ".png", ".yaml"):
        raise PanopticEvalError(f"This format is a folder of PNG files, which {path} is not.")
    with staged([path], overwrite=overwrite, inputs=inputs) as (folder,):
        folder.mkdir()
        yield lambda picture, png: save_mask(folder, f"{picture.stem}.png", png)
