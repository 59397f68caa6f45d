"""The PNG container: a file's header and chunks, with every length and checksum checked."""

from __future__ import annotations

import functools
import os
import stat
import struct
from typing import NamedTuple

from deflate import crc32

from panopticeval.checks import rules
from panopticeval.checks.findings import Rule
from panopticeval.core.runs import MAX_PIXELS
from panopticeval.io.archives import in_archive
from panopticeval.text import reason
from panopticeval.typedefs import StrPath

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
MAX_SIDE = 1 << 24
BAND_PIXELS = 1 << 22  # handled at a time, where a whole mask's would take too much memory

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
_OPENING_BYTES = 33  # the signature and the header chunk
_END = b"\0\0\0\0IEND\xaeB`\x82"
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


class Compressed(NamedTuple):
    """A file whose container is sound."""

    header: Header
    palette: bytes
    stream: bytes
    size: int  # of the scanlines that the stream must hold


def most_runs(pixels: int) -> int:
    """The limit that bounds a mask's memory. Anything of up to 4096x4096 is within it."""
    return max(1 << 24, pixels // 8)


def load(path: StrPath) -> Compressed:
    return parse(_read(path))


def parse(data: bytes) -> Compressed:
    header, size = _opening(data[:_OPENING_BYTES])
    palette, stream = _chunks(data)
    if size > _MOST_EXPANSION * len(stream):
        raise PngError(f"holds too little data for {header.width}x{header.height} pixels.")
    return Compressed(header, palette, stream, size)


def assemble(header: Header, stream: bytes, palette: bytes = b"") -> bytes:
    """A PNG file around a compressed stream."""
    chunks = [b"IHDR" + _IHDR.pack(*header[:4], 0, 0, header.interlaced)]
    chunks += [b"PLTE" + palette] * bool(palette) + [b"IDAT" + stream, b"IEND"]
    return SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", crc32(chunk))
        for chunk in chunks
    )


def _read(path: StrPath) -> bytes:
    try:
        if (place := in_archive(path)) is not None:
            if place.member.file_size > _MOST_METADATA:
                _check_size(place.read_start(_OPENING_BYTES), place.member.file_size)
            return place.read()
        descriptor = os.open(path, _OPEN_FLAGS)
        try:
            data = os.read(descriptor, _FIRST_READ)
            if data.endswith(_END) and len(data) < _FIRST_READ:
                return data
            return _read_large(descriptor, data)
        finally:
            os.close(descriptor)
    except (OSError, ValueError) as error:
        is_png = os.fspath(path).lower().endswith(".png")
        hint = "" if is_png else " An annotation's file_name is that of its PNG mask."
        raise PngError(f"cannot be opened: {reason(error)}.{hint}", rules.PNG_ABSENT) from None


def _read_large(descriptor: int, start: bytes) -> bytes:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise PngError("is not a regular file.", rules.PNG_ABSENT)
    _check_size(start, status.st_size)
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        file.seek(0)
        return file.read()


def _check_size(start: bytes, file_size: int) -> None:
    if file_size > 2 * _opening(start[:_OPENING_BYTES])[1] + _MOST_METADATA:
        message = f"has {file_size:,} bytes, far more than its pixels can need."
        raise PngError(message, rules.MASK_TOO_LARGE)


@functools.lru_cache(1024)  # a dataset has few sizes
def _opening(data: bytes) -> tuple[Header, int]:
    """From a file's first bytes, its header and the size of its scanlines."""
    if not data.startswith(SIGNATURE):
        for start, kind in _OTHER_FORMATS.items():
            if data.startswith(start):
                raise PngError(f"is {kind}, not a PNG.", rules.PNG_WRONG_FORMAT)
        raise PngError("does not start as a PNG does." if data else "is empty.")
    if len(data) < _OPENING_BYTES or data[8:16] != b"\0\0\0\rIHDR":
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
    _check_sum(data[12:29], data[29:])
    header = Header(width, height, depth, colour, interlaced)
    return header, sum(rows * stride for rows, stride in header.passes)


def _check_sum(chunk: bytes, stored: bytes) -> None:
    if crc32(chunk) != int.from_bytes(stored, "big"):
        raise PngError(f"fails the checksum of its {chunk[:4].decode('latin-1')} chunk.")


def _chunks(data: bytes) -> tuple[bytes, bytes]:
    """The palette and the compressed stream."""
    palette, parts, position = b"", [], _OPENING_BYTES
    while not data.startswith(_END, position):
        if position + 12 > len(data):
            raise PngError("is cut short.")
        length, kind = _CHUNK_START.unpack_from(data, position)
        end = position + 8 + length
        if end + 4 > len(data):
            raise PngError("is cut short.")
        _check_sum(data[position + 4 : end], data[end : end + 4])
        if kind == b"IDAT":
            parts.append(data[position + 8 : end])
        elif kind == b"PLTE" and not palette:
            palette = data[position + 8 : end]
        elif not kind[0] & 32:
            raise PngError(f"has an unexpected critical chunk, {kind.decode('latin-1')}.")
        position = end + 4
    return palette, b"".join(parts)
