"""Read a mask PNG as runs of ids, after checking every length and checksum."""

from __future__ import annotations

import io
import os
import stat
import struct
import zlib
from typing import NamedTuple

import numpy as np
from imagecodecs import DeflateError, deflate_crc32, deflate_decode

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, Rule
from panopticeval.core.jit import Array
from panopticeval.core.runs import MAX_PIXELS, Runs, runs_from_array
from panopticeval.core.tables import ImageId
from panopticeval.core.unfilter import PAETH, runs_from_scanlines, scanline_buffer
from panopticeval.schema.files import StrPath

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
MAX_SIDE = 1 << 24

_CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
_DEPTHS = {GREY: (1, 2, 4, 8, 16), PALETTE: (1, 2, 4, 8)}
# First column, first row, column step and row step of each interlaced pass.
_ADAM7 = (
    *((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4)),
    *((0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)),
)
_OTHER_FORMATS = {
    b"\xff\xd8\xff": "a JPEG, which is lossy",
    b"RIFF": "a WebP image",
    b"GIF8": "a GIF",
    b"BM": "a BMP",
    b"II*\0": "a TIFF",
    b"MM\0*": "a TIFF",
    b"version https://git-lfs": "a Git LFS pointer (run git lfs pull)",
}
_FIRST_READ = 1 << 16
_MOST_EXPANSION = 1032  # deflate's limit
_MOST_METADATA = 64 << 20
# Opening a pipe must not wait for a writer.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_IHDR = struct.Struct(">IIBBBBB")
_CHUNK_START = struct.Struct(">I4s")


class PngError(Exception):
    """Raised with the rule that a file breaks, and how."""

    def __init__(self, message: str, rule: Rule = rules.PNG_DAMAGED) -> None:
        super().__init__(message)
        self.rule = rule


class Header(NamedTuple):
    width: int
    height: int
    depth: int
    colour: int
    interlaced: int

    @property
    def pixel_bits(self) -> int:
        return self.depth * _CHANNELS[self.colour]

    @property
    def passes(self) -> list[tuple[int, int]]:
        """The rows, and bytes in a row, of each pass that has any pixel."""
        if not self.interlaced:
            return [(self.height, (self.width * self.pixel_bits + 7) // 8 + 1)]
        sizes = [(-((x - self.width) // dx), -((y - self.height) // dy)) for x, y, dx, dy in _ADAM7]
        return [(h, (w * self.pixel_bits + 7) // 8 + 1) for w, h in sizes if w > 0 and h > 0]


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
    try:
        return decode(_read(path), listed, slot)
    except PngError as error:
        report.about(path)(error.rule, str(error), image_id)
        return None


def decode(data: bytes, listed: Array | None, slot: str = "mask") -> Runs:
    """Ids are R + 256 G + 65536 B, or a grey value; alpha is ignored.

    A palette is read by colour, or by index where only that agrees with the `listed` SEGMENT
    rows; with None, always by index. The result may lie in this thread's buffers for `slot`.
    """
    header = _header(data)
    palette, stream = _chunks(data)
    buffer = _inflate(stream, header)
    if header.interlaced or header.depth < 8:
        runs = _decode_rare(header, stream)
    else:
        pixel_bytes = header.pixel_bits // 8
        runs = runs_from_scanlines(buffer, header.height, header.width, pixel_bytes, slot)
    if header.colour == PALETTE:
        return _read_palette(runs, palette, listed)
    if header.depth == 16:
        return runs.relabel((runs.ids & 255) << 8 | runs.ids >> 8 & 255)
    if header.colour in (GREY_ALPHA, RGBA):
        return runs.relabel(runs.ids & (0xFFFFFF if header.colour == RGBA else 255))
    return runs


def assemble(header: Header, stream: bytes, palette: bytes = b"") -> bytes:
    """A PNG file around a compressed stream."""
    chunks = [b"IHDR" + _IHDR.pack(*header[:4], 0, 0, header.interlaced)]
    chunks += [b"PLTE" + palette] * bool(palette) + [b"IDAT" + stream, b"IEND"]
    return SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def _read(path: StrPath) -> bytes:
    try:
        descriptor = os.open(path, _OPEN_FLAGS)
        try:
            data = os.read(descriptor, _FIRST_READ)
            if data.endswith(b"IEND\xaeB`\x82") and len(data) < _FIRST_READ:
                return data
            return _read_large(descriptor, data)
        finally:
            os.close(descriptor)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise PngError(f"cannot be opened: {reason}.", rules.PNG_ABSENT) from None


def _read_large(descriptor: int, start: bytes) -> bytes:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise PngError("is not a regular file.", rules.PNG_ABSENT)
    inflated = sum(rows * stride for rows, stride in _header(start).passes)
    if status.st_size > 2 * inflated + _MOST_METADATA:
        message = f"has {status.st_size:,} bytes, far more than its pixels can need."
        raise PngError(message, rules.MASK_TOO_LARGE)
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        file.seek(0)
        return file.read()


def _header(data: bytes) -> Header:
    if not data.startswith(SIGNATURE):
        for start, kind in _OTHER_FORMATS.items():
            if data.startswith(start):
                raise PngError(f"is {kind}, not a PNG.", rules.PNG_WRONG_FORMAT)
        raise PngError("does not start as a PNG does." if data else "is empty.")
    if len(data) < 33 or data[8:16] != b"\0\0\0\rIHDR":
        raise PngError("has no header chunk.")
    width, height, depth, colour, compression, filtering, interlaced = _IHDR.unpack_from(data, 16)
    known = colour in _CHANNELS and depth in _DEPTHS.get(colour, (8, 16))
    if not (known and width and height) or compression or filtering or interlaced > 1:
        raise PngError("has an invalid header.")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        limits = f"{MAX_PIXELS:,} pixels and {MAX_SIDE:,} a side"
        raise PngError(f"declares {width}x{height}; the limit is {limits}.", rules.MASK_TOO_LARGE)
    if depth == 16 and colour in (RGB, RGBA):
        message = "has 16 bits for each colour channel; ids are defined for 8."
        raise PngError(message, rules.PNG_WRONG_FORMAT)
    return Header(width, height, depth, colour, interlaced)


def _chunks(data: bytes) -> tuple[bytes, bytes]:
    """The palette and the compressed stream."""
    palette, parts, position = b"", [], len(SIGNATURE)
    while position + 12 <= len(data):
        length, kind = _CHUNK_START.unpack_from(data, position)
        end = position + 8 + length
        if end + 4 > len(data):
            break
        if deflate_crc32(data[position + 4 : end]) != int.from_bytes(data[end : end + 4], "big"):
            raise PngError(f"fails the checksum of its {kind.decode('latin-1')} chunk.")
        if kind == b"IDAT":
            parts.append(data[position + 8 : end])
        elif kind == b"IEND":
            return palette, b"".join(parts)
        elif kind == b"PLTE" and not palette:
            palette = data[position + 8 : end]
        elif not kind[0] & 32 and position > len(SIGNATURE):
            raise PngError(f"has an unexpected critical chunk, {kind.decode('latin-1')}.")
        position = end + 4
    raise PngError("is cut short.")


def _inflate(stream: bytes, header: Header) -> Array:
    passes = header.passes
    size = sum([rows * stride for rows, stride in passes])
    too_few = f"holds too little data for {header.width}x{header.height} pixels."
    if size > _MOST_EXPANSION * len(stream):
        raise PngError(too_few)
    buffer = scanline_buffer(size)
    try:
        inflated = len(deflate_decode(stream, out=buffer.data))
    except DeflateError:
        raise PngError("has pixel data that is corrupt or too long.") from None
    if inflated != size:
        raise PngError(too_few if inflated < size else "has pixel data that is too long.")
    start = 0
    for rows, stride in passes:
        if buffer[start : start + rows * stride : stride].tobytes().lstrip(_FILTER_TYPES):
            raise PngError("has a row with an unknown filter type.")
        start += rows * stride
    return buffer


_FILTER_TYPES = bytes(range(PAETH + 1))


def _decode_rare(header: Header, stream: bytes) -> Runs:
    """Interlaced and sub-byte files, through Pillow.

    Pillow scales small greys and drops bytes of deep ones, so it is shown a file of the same
    pixel size in a colour type that it passes on unchanged.
    """
    from PIL.PngImagePlugin import PngImageFile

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
    if disagreement(used) < disagreement(colours[used]):
        return indices
    return indices.relabel(colours[indices.ids])
