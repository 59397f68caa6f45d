"""Read mask PNGs as runs of ids."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.png_batches import Library, read_plain_pngs
from panopticeval.core.runs import Runs, RunTable, TooManyRunsError, runs_from_array
from panopticeval.core.tables import Ragged
from panopticeval.core.unfilter import PAETH, runs_from_scanlines
from panopticeval.core.unpacking import unpack
from panopticeval.io.archives import in_archive
from panopticeval.io.files import out_of_memory
from panopticeval.io.png.container import (
    BAND_PIXELS,
    GREY_ALPHA,
    PALETTE,
    RGB,
    RGBA,
    Compressed,
    Header,
    PngError,
    assemble,
    load,
    most_runs,
)
from panopticeval.io.png.inflating import c_library, inflate
from panopticeval.typedefs import Array, ImageId, StrPath

MOST_RUNS = 1 << 20  # of the masks that are read at once, unless one alone has more
_READ_AHEAD_BYTES = 1 << 20
_AT_ONCE = 128
_AFTER_A_DOUBT = 16  # files that are read in Python, since the next are likely of the same kind
_MOST_IDS = 1 << 20  # or one for every 256 pixels
_UNKNOWN_FILTER = "has a row with an unknown filter type."


def read_mask(
    path: StrPath,
    listed: Array | None,
    report: Reporter,
    image_id: ImageId | None = None,
) -> Runs | None:
    """The runs of a mask file, or None after reporting why it cannot be read.

    See `decode` for `listed`.
    """
    return _decoded(path, _loaded(path), listed, report, image_id)


def read_masks(
    folder: Path | None,
    names: Sequence[str | None],
    listed: Ragged,
    report: Reporter,
    image_ids: Sequence[ImageId],
) -> Iterator[RunTable]:
    """`read_mask` for some images, several at a time. A name of None gives an absent mask."""
    library = _library_for(folder)
    done = 0
    while done < len(names):
        count = _AT_ONCE
        if library is not None and folder is not None:
            table = read_plain_pngs(*_c_paths(folder, names[done:]), library, MOST_RUNS)
            done += len(table.shapes)
            if table.shapes:
                yield table
                continue
            count = _AFTER_A_DOUBT
        span = range(done, min(done + count, len(names)))
        paths = [_path(folder, names[at]) for at in span]
        for at, path, file in zip(span, paths, _loaded_ahead(paths), strict=True):
            runs = None
            if path is not None and file is not None:
                runs = _decoded(path, file, listed.part(at), report, image_ids[at])
            yield RunTable.of([runs])
        done = span.stop


def is_plain(folder: Path | None, name: str) -> bool:
    """Whether this file is read without the interpreter lock."""
    library = _library_for(folder)
    if library is None or folder is None:
        return False
    return bool(read_plain_pngs(*_c_paths(folder, [name]), library, MOST_RUNS).shapes)


def _library_for(folder: Path | None) -> Library | None:
    """What `read_plain_pngs` needs, if it can read this folder's files."""
    return c_library() if folder is not None and in_archive(folder) is None else None


def _path(folder: Path | None, name: str | None) -> str | None:
    return None if folder is None or name is None else f"{folder}{os.sep}{name}"


def _c_paths(folder: Path, names: Sequence[Any]) -> tuple[bytes, int]:
    """The paths as C takes them, up to the first absent name; and their number."""
    if None in names:
        names = names[: names.index(None)]
    prefix = f"{folder}{os.sep}"
    with contextlib.suppress(UnicodeError):
        paths = os.fsencode(prefix + f"\0{prefix}".join(names) + "\0")
        if paths.count(0) == len(names):
            return paths, len(names)
    return b"\0", 0


def _loaded(path: StrPath) -> Compressed | PngError:
    try:
        return load(path)
    except PngError as error:
        return PngError(str(error), error.rule)  # without the traceback, which holds the file
    except MemoryError:
        raise out_of_memory(path) from None


def _loaded_ahead(paths: Iterable[str | None]) -> Iterator[Compressed | PngError | None]:
    """Threads that mix short system calls with decoding lose a quarter of their time waiting for
    the interpreter lock."""
    batch, held = [], 0
    for path in paths:
        file = None if path is None else _loaded(path)
        batch.append(file)
        held += len(file.stream) if isinstance(file, Compressed) else 0
        if held > _READ_AHEAD_BYTES:
            yield from batch
            batch, held = [], 0
    yield from batch


def _decoded(
    path: StrPath,
    file: Compressed | PngError,
    listed: Array | None,
    report: Reporter,
    image_id: ImageId | None,
) -> Runs | None:
    try:
        if isinstance(file, PngError):
            raise file
        return decode(file, listed)
    except PngError as error:
        report.about(path)(error.rule, str(error), image_id)
        return None
    except MemoryError:
        raise out_of_memory(path) from None


def decode(file: Compressed, listed: Array | None, alpha: bool = False) -> Runs:
    """Ids are R + 256 G + 65536 B, or a grey value. With `alpha`, that is the byte above them.

    A palette is read by colour, or by index where only that agrees with the `listed` SEGMENT
    rows; with None, always by index.
    """
    width, height, depth, colour, _ = file.header
    try:
        runs = _stored_runs(file, most_runs(width * height))
    except TooManyRunsError:
        message = f"changes value more than {most_runs(width * height):,} times along its rows"
        raise PngError(f"{message}, the limit at its size.", rules.MASK_TOO_LARGE) from None
    if colour == PALETTE:
        return _read_palette(runs, file.palette, listed)
    if depth == 16:
        return runs.relabel((runs.ids & 255) << 8 | runs.ids >> 8 & 255)
    if colour in (GREY_ALPHA, RGBA) and not alpha:
        runs = runs.relabel(runs.ids & (0xFFFFFF if colour == RGBA else 255))
    if len(runs.ids) > _MOST_IDS:
        _check_ids(runs.ids & 0xFFFFFF, max(_MOST_IDS, width * height // 256))
    return runs


def _stored_runs(file: Compressed, most: int) -> Runs:
    """Runs of the pixels' bytes, or of their bits where a byte holds several."""
    header, scanlines = file.header, inflate(file)
    width, height, depth, _, interlaced = header
    if interlaced:
        return _deinterlace(header, file.stream, scanlines, most)
    if depth < 8:
        # A change within a byte is two changes from byte to byte.
        packed = _unfiltered(scanlines, height, file.size // height - 1, 1, 2 * most)
        return unpack(packed, width, depth, most)
    return _unfiltered(scanlines, height, width, header.pixel_bits // 8, most)


def _unfiltered(scanlines: Array, height: int, width: int, pixel_bytes: int, most: int) -> Runs:
    runs = runs_from_scanlines(scanlines, height, width, pixel_bytes, most)
    if runs is None:
        raise PngError(_UNKNOWN_FILTER)
    return runs


def _check_ids(ids: Array, most: int) -> None:
    """A small file can hold all 16 million colours, and each would cost hundreds of bytes."""
    seen = np.zeros(1 << 24, bool)
    seen[ids] = True
    if (count := np.count_nonzero(seen)) > most:
        message = f"has {count:,} colours; the limit at its size is {most:,}. Is it a photograph?"
        raise PngError(message, rules.MASK_TOO_LARGE)


def _deinterlace(header: Header, stream: bytes, scanlines: Array, most: int) -> Runs:
    """Interlaced files are rare, and go through Pillow.

    Pillow scales small greys and drops bytes of deep ones, so it is shown a file of the same
    pixel size in a colour type that it passes on unchanged.
    """
    from PIL.PngImagePlugin import PngImageFile

    start = 0
    for rows, stride in header.passes:
        if scanlines[start : start + rows * stride : stride].max() > PAETH:
            raise PngError(_UNKNOWN_FILTER)
        start += rows * stride
    if header.pixel_bits <= 8:
        plain = assemble(header._replace(colour=PALETTE), stream, bytes(3 << header.depth))
    else:
        colour = {16: GREY_ALPHA, 24: RGB, 32: RGBA}[header.pixel_bits]
        plain = assemble(header._replace(depth=8, colour=colour), stream)
    image, (width, height) = PngImageFile(io.BytesIO(plain)), header[:2]
    tall, count, ends, ids = max(1, BAND_PIXELS // width), 0, [], []
    for top in range(0, height, tall):
        band = np.atleast_3d(np.asarray(image.crop((0, top, width, min(top + tall, height)))))
        packed = np.zeros((*band.shape[:2], 4), np.uint8)
        packed[..., : band.shape[2]] = band
        runs = runs_from_array(packed.view("<u4")[..., 0])
        if (count := count + len(runs.ids)) > most:
            raise TooManyRunsError
        ends.append(runs.ends + top * width)
        ids.append(runs.ids)
    return Runs((height, width), np.concatenate(ends), np.concatenate(ids))


def _read_palette(indices: Runs, palette: bytes, listed: Array | None) -> Runs:
    if not palette or len(palette) % 3 or len(palette) > 768:
        raise PngError("has no valid palette.")
    if listed is None:
        return indices
    used = np.bincount(indices.ids).nonzero()[0].tolist()
    wanted = set(listed["id"].tolist())

    def disagreement(ids: list[int]) -> tuple[bool, int]:
        return bool(set(ids) - wanted - {0}), len(wanted.difference(ids))

    if 3 * used[-1] >= len(palette):
        if disagreement(used)[0]:
            raise PngError("has pixels beyond the end of its palette.")
        return indices
    colours = [int.from_bytes(palette[3 * index : 3 * index + 3], "little") for index in used]
    by_colour = disagreement(colours)
    # Where the colours hold every listed id, any further one is an unlisted segment.
    if by_colour[1] and disagreement(used) < by_colour:
        return indices
    table = np.empty(256, np.int64)
    table[used] = colours
    ids = table.take(indices.ids)
    return indices._replace(ids=ids) if len(set(colours)) == len(used) else indices.relabel(ids)
