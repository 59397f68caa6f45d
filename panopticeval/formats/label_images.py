"""Read one label image: a PNG, a TIFF or a NumPy file."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.counting import measure
from panopticeval.core.runs import MAX_PIXELS, Runs, runs_from_array
from panopticeval.core.tables import Segmentation
from panopticeval.formats.image_log import ImageLog
from panopticeval.io.files import map_limited, naming_if_out_of_memory, out_of_memory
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
from panopticeval.typedefs import Array, Record

_EVEN_GREY = 0x010101
_COLOURS_REMEDY = (
    "Save the labels as grey, palette or TIFF numbers. An export in colours is read with its "
    "labelmap.txt: put that beside the folder of class maps."
)


def read_labels(path: str, log: ImageLog, *, minus_one: int | None = None) -> Runs:
    """A map of numbers: grey values or palette indices. -1 is refused, or becomes `minus_one`."""
    if not _is_png(path):
        return _read_plane(path, log, minus_one)
    runs, file = _read_png(path, log, alpha=True)
    kind = file.header.colour
    if kind in (GREY, PALETTE):
        return runs
    bits = 8 if kind == GREY_ALPHA else 24
    values, alpha = runs.ids & ((1 << bits) - 1), runs.ids >> bits
    # Alpha may hide the background, but must not tell objects apart.
    tells_apart = any(len(a) and a.min() < a.max() for a in (alpha[values > 0], alpha[values == 0]))
    if tells_apart or (kind != GREY_ALPHA and (values % _EVEN_GREY).any()):
        bitmasks = log.report.own(Option("from_format", "bdd100k"))
        remedy = (_COLOURS_REMEDY, Phrase("For BDD100K's bitmasks, pass ", bitmasks, "."))
        raise log.refusal(rules.WRONG_PIXELS, "holds colours, not numbers.", path, remedy)
    return runs.relabel(values & 255)  # grey, saved with further channels


def read_colours(path: str, log: ImageLog) -> tuple[Runs, bool]:
    """R + 256 G + 65536 B, and True; or for a map of numbers, those and False."""
    if not _is_png(path):
        return _read_plane(path, log), False
    runs, file = _read_png(path, log)
    if file.header.colour == PALETTE:
        palette = np.frombuffer(file.palette.ljust(768, b"\0"), np.uint8).reshape(-1, 3)
        runs = runs.relabel((palette @ np.array([1, 256, 65536]))[runs.ids])
    return runs, file.header.colour in (PALETTE, RGB, RGBA)


def holds_colours(path: str, log: ImageLog) -> bool:
    """Whether it has channels that differ. A palette's indices count as numbers."""
    if not _is_png(path):
        return False
    runs, file = _read_png(path, log)
    return file.header.colour in (RGB, RGBA) and bool((runs.ids % _EVEN_GREY).any())


def white_of(path: str) -> int:
    """The value of white in a grey file."""
    return (1 << load(path).header.depth) - 1 if _is_png(path) else 255


def read_channels(path: str, log: ImageLog, *, alpha: bool = False) -> Runs:
    """An RGB file's R + 256 G + 65536 B; with `alpha`, an RGBA file's four bytes."""
    runs, file = _read_png(path, log, alpha)
    if file.header.colour not in ((RGBA,) if alpha else (RGB, RGBA)):
        raise log.refusal(rules.WRONG_PIXELS, f"is not an RGB{'A' * alpha} PNG.", path)
    return runs


def _is_png(path: str) -> bool:
    return path[-4:].lower() == ".png"


def _read_png(path: str, log: ImageLog, alpha: bool = False) -> tuple[Runs, Compressed]:
    try:
        file = load(path)
        return decode(file, None, alpha), file
    except PngError as error:
        raise log.refusal(error.rule, str(error), path) from None
    except MemoryError:
        raise out_of_memory(path) from None


def read_pixels(path: str, log: ImageLog) -> Array:
    if path[-4:].lower() in (".npy", ".npz"):
        from panopticeval.io.numpy_files import read_array

        pixels = read_array(path, log.report.about(path))
        return pixels.squeeze() if pixels.ndim > 2 else pixels

    from panopticeval.io.tiff import TiffError, read_tiff

    try:
        return read_tiff(map_limited(path, 8 * MAX_PIXELS, log.report.about(path)))
    except TiffError as error:
        raise log.refusal(rules.WRONG_PIXELS, str(error), path, error.remedy) from None


def _read_plane(path: str, log: ImageLog, minus_one: int | None = None) -> Runs:
    if minus_one is None and Path(path).parent.name.startswith("SegmentationClass"):
        minus_one = 255  # LabelMe's script saves as -1 what VOC's PNGs hold as 255
    with naming_if_out_of_memory(path):
        pixels = read_pixels(path, log)
        if minus_one is not None and pixels.dtype.kind in "if" and (pixels == -1).any():
            pixels = np.where(pixels == -1, np.full(1, minus_one, np.int32), pixels)
        is_plane = pixels.ndim == 2 and 0 < pixels.size <= MAX_PIXELS
        if is_plane and 0 <= pixels.min().item() <= pixels.max().item() < 1 << 31:
            labels = pixels.astype(np.int32)
            if pixels.dtype.kind != "f" or np.array_equal(labels, pixels):
                return runs_from_array(labels)
    message = f"is not one plane of whole numbers from 0 up ({pixels.dtype}, {pixels.shape})."
    raise log.refusal(rules.WRONG_PIXELS, message, path)


def areas_of(runs: Runs) -> dict[int, int]:
    """The pixels of each value, by rising value."""
    return dict(sorted(measure(runs).area_by_id().items()))


def is_smoothed_foreground(runs: Runs) -> bool:
    """Black and white, with many greys on the few pixels of the edges."""
    areas = areas_of(runs)
    greys = sum(area for value, area in areas.items() if 0 < value < 255)
    is_black_and_white = min(areas) == 0 and max(areas) == 255 and 2 * greys < areas[255]
    return is_black_and_white and len(areas) > 16 and sum(v >= 128 for v in areas) > 4


def segments_of(runs: Runs, entries: Mapping[int, Record]) -> Segmentation:
    """Each of a map's values is the segment that `entries` gives for it, or else void."""
    ids = {value: entry["id"] for value, entry in entries.items()}
    by_id = {entry["id"]: entry for entry in entries.values()}
    return Segmentation.of(runs.remap(ids, 0), list(by_id.values()))


def void_value(category_ids: Collection[int], given: int | None, largest: int = 65535) -> int:
    """The class that marks void: as given, else the first of 0, 255 and 65535 that is free."""
    usual = (0, 255, 65535) if given is None else (given,)
    free = [value for value in usual if value not in category_ids and value <= largest]
    if not free:
        raise PanopticEvalError(
            f"Void cannot be {usual[0]}: it must be at most {largest}, and no category's id.",
            Phrase("Choose another value with ", Option("void"), "."),
        )
    return free[0]
