"""Read mask PNGs as runs of ids."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from imagecodecs import DeflateError, deflate_decode

from panopticeval.checks.findings import Reporter
from panopticeval.core.runs import Runs, runs_from_array
from panopticeval.core.tables import Ragged
from panopticeval.core.unfilter import PAETH, runs_from_scanlines, scanline_buffer
from panopticeval.core.unpacking import unpack
from panopticeval.io.png.container import (
    GREY_ALPHA,
    PALETTE,
    RGB,
    RGBA,
    Compressed,
    Header,
    PngError,
    assemble,
    load,
)
from panopticeval.typedefs import Array, ImageId, StrPath

_READ_AHEAD_BYTES = 1 << 20
_UNKNOWN_FILTER = "has a row with an unknown filter type."


def read_mask(
    path: StrPath,
    listed: Array | None,
    report: Reporter,
    image_id: ImageId | None = None,
    slot: str = "mask",
) -> Runs | None:
    """The runs of a mask file, or None after reporting why it cannot be read.

    See `decode` for `listed` and `slot`.
    """
    return _decoded(path, _loaded(path), listed, report, image_id, slot)


def read_masks(
    paths: Sequence[str | None],
    listed: Ragged,
    report: Reporter,
    image_ids: Sequence[ImageId],
    slot: str = "mask",
) -> Iterator[tuple[Runs | None, Array]]:
    """`read_mask` for some images, each with its entries. A path of None gives None.

    Files are loaded in batches: threads that mix short system calls with decoding lose a quarter
    of their time waiting for the interpreter lock.
    """
    bounds = listed.offsets.tolist()
    for image, file in enumerate(_loaded_ahead(paths)):
        path, entries = paths[image], listed.rows[bounds[image] : bounds[image + 1]]
        if path is None or file is None:
            yield None, entries
        else:
            yield _decoded(path, file, entries, report, image_ids[image], slot), entries


def _loaded(path: StrPath) -> Compressed | PngError:
    try:
        return load(path)
    except PngError as error:
        return PngError(str(error), error.rule)  # without the traceback, which holds the file


def _loaded_ahead(paths: Iterable[str | None]) -> Iterator[Compressed | PngError | None]:
    batch, held = [], 0
    for path in paths:
        batch.append(file := None if path is None else _loaded(path))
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
    slot: str,
) -> Runs | None:
    try:
        if isinstance(file, PngError):
            raise file
        return decode(file, listed, slot)
    except PngError as error:
        report.about(path)(error.rule, str(error), image_id)
        return None


def decode(file: Compressed, listed: Array | None, slot: str = "mask") -> Runs:
    """Ids are R + 256 G + 65536 B, or a grey value; alpha is ignored.

    A palette is read by colour, or by index where only that agrees with the `listed` SEGMENT
    rows; with None, always by index. The result may lie in this thread's buffers for `slot`.
    """
    header, scanlines = file.header, _inflate(file)
    width, height, depth, colour, interlaced = header
    if interlaced:
        runs = _deinterlace(header, file.stream, scanlines)
    elif depth < 8:
        packed = _unfiltered(scanlines, height, file.size // height - 1, 1, "packed")
        runs = unpack(packed, width, depth, slot)
    else:
        runs = _unfiltered(scanlines, height, width, header.pixel_bits // 8, slot)
    if colour == PALETTE:
        return _read_palette(runs, file.palette, listed)
    if depth == 16:
        return runs.relabel((runs.ids & 255) << 8 | runs.ids >> 8 & 255)
    if colour in (GREY_ALPHA, RGBA):
        return runs.relabel(runs.ids & (0xFFFFFF if colour == RGBA else 255))
    return runs


def _inflate(file: Compressed) -> Array:
    buffer = scanline_buffer(file.size)
    try:
        size = len(deflate_decode(file.stream, out=buffer.data))
    except DeflateError:
        raise PngError("has pixel data that is corrupt or too long.") from None
    if size != file.size:
        fault = "too little pixel data" if size < file.size else "pixel data that is too long"
        raise PngError(f"has {fault} for {file.header.width}x{file.header.height} pixels.")
    return buffer


def _unfiltered(scanlines: Array, height: int, width: int, pixel_bytes: int, slot: str) -> Runs:
    runs = runs_from_scanlines(scanlines, height, width, pixel_bytes, slot)
    if runs is None:
        raise PngError(_UNKNOWN_FILTER)
    return runs


def _deinterlace(header: Header, stream: bytes, scanlines: Array) -> Runs:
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
    channels = np.asarray(PngImageFile(io.BytesIO(plain))).reshape(header.height, header.width, -1)
    packed = np.zeros((header.height, header.width, 4), np.uint8)
    packed[..., : channels.shape[2]] = channels
    return runs_from_array(packed.view("<u4")[..., 0])


def _read_palette(indices: Runs, palette: bytes, listed: Array | None) -> Runs:
    if not palette or len(palette) % 3 or len(palette) > 768:
        raise PngError("has no valid palette.")
    if listed is None:
        return indices
    colours = np.frombuffer(palette, np.uint8).reshape(-1, 3) @ np.array([1, 256, 65536])
    used = np.flatnonzero(np.bincount(indices.ids))
    wanted = set(listed["id"].tolist())

    def disagreement(ids: Array) -> tuple[bool, int]:
        present = set(ids.tolist())
        return bool(present - wanted - {0}), len(wanted - present)

    if used[-1] >= len(colours):
        if disagreement(used)[0]:
            raise PngError("has pixels beyond the end of its palette.")
        return indices
    by_colour = disagreement(colours[used])
    # Where the colours hold every listed id, any further one is an unlisted segment.
    if by_colour[1] and disagreement(used) < by_colour:
        return indices
    return indices.relabel(colours[indices.ids])
