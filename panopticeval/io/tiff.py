"""The numbers stored in a TIFF of one channel.

Pillow reads the tags and undoes the compression. It is not shown the image itself, since it cannot
open 64-bit labels, and inverts those saved with ImageJ's inverting table.
"""

from __future__ import annotations

import io
import itertools
import math
import re
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image
from PIL import TiffImagePlugin as tiff

from panopticeval.core.runs import MAX_PIXELS
from panopticeval.typedefs import Array

Tags = Mapping[int, Any]

_SUBFILE_TYPE, _THUMBNAIL_OR_ALPHA, _IMAGE_DEPTH = 254, 0b101, 32997
_STORED, _JPEG = 1, (6, 7)
_DIFFERENCES, _BYTE_PLANES = 2, 3  # predictors
_KINDS = {1: "u", 2: "i", 3: "f"}
_DAMAGE = (ArithmeticError, LookupError, OSError, SyntaxError, TypeError, ValueError, struct.error)
_MOST_PADDING = 1 << 24  # pixels of tiles, beyond four times the image's


class TiffError(Exception):
    """Says why a file cannot be read, to follow its name."""


class _Whole(io.BytesIO):
    """Pillow would only warn of tags that are cut short, and go on without them."""

    def read(self, size: Any = -1) -> bytes:
        if len(data := super().read(size)) < size:
            raise ValueError
        return data


def read_tiff(data: bytes) -> Array:
    """The values as stored: (height, width), or (pages, height, width) for a stack."""
    try:
        pages = _pages(data)
        shapes = {(page[tiff.IMAGELENGTH], page[tiff.IMAGEWIDTH]) for page in pages}
        if len(shapes) != 1:
            raise TiffError("has pages of different sizes." if shapes else "has no page.")
        if not 0 < len(pages) * math.prod(shapes.pop()) <= MAX_PIXELS:
            raise TiffError(f"should have from 1 to {MAX_PIXELS:,} pixels.")
        planes = [_plane(data, page) for page in pages]
    except _DAMAGE:
        raise TiffError("cannot be read as TIFF: it is damaged, or of an unusual kind.") from None
    return planes[0] if len(planes) == 1 else np.stack(planes)


def _pages(data: bytes) -> list[Tags]:
    # Pillow takes a BigTIFF for one only in the little-endian spelling.
    header = b"II+\0" + data[4:16] if b"+" in data[2:4] else data[:8]
    file, pages, seen = _Whole(data), list[Tags](), set()
    position = tiff.ImageFileDirectory_v2(header, data[:2]).next
    while position and position not in seen:
        seen.add(position)
        file.seek(position)
        tags = tiff.ImageFileDirectory_v2(header, data[:2])
        tags.load(file)
        if not tags.get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_ALPHA:
            pages.append(tags)
        position = tags.next
    description = str(pages[0].get(tiff.IMAGEDESCRIPTION))
    stack = re.match(r"ImageJ=.*\nimages=(\d+)", description)
    has_more = int(stack[1]) > len(pages) if stack else '"truncated": true' in description
    if has_more or pages[0].get(_IMAGE_DEPTH, 1) != 1:
        raise TiffError("is a stack without a page for each plane. Save it with one for each.")
    return pages


def _plane(data: bytes, tags: Tags) -> Array:
    if tags.get(tiff.SAMPLESPERPIXEL, 1) != 1:
        raise TiffError("holds colours, or several channels, and not one number for each pixel.")
    if tags.get(tiff.COMPRESSION) in _JPEG:
        raise TiffError("is compressed as JPEG, which is lossy.")
    height, width = tags[tiff.IMAGELENGTH], tags[tiff.IMAGEWIDTH]
    if tiff.TILEWIDTH not in tags:
        places = zip(tags[tiff.STRIPOFFSETS], tags[tiff.STRIPBYTECOUNTS], strict=True)
        tall = min(tags.get(tiff.ROWSPERSTRIP, height), height)
        return _strips(data, list(places), tags, tall, (height, width))
    # Tiles are decoded one below the other, as strips.
    places = zip(tags[tiff.TILEOFFSETS], tags[tiff.TILEBYTECOUNTS], strict=True)
    tall, wide = tags[tiff.TILELENGTH], tags[tiff.TILEWIDTH]
    down, across = -(-height // tall), -(-width // wide)
    if down * across * tall * wide > 4 * height * width + _MOST_PADDING:
        raise TiffError("has tiles far larger than its image.")
    tiles = _strips(data, list(places), tags, tall, (down * across * tall, wide))
    grid = tiles.reshape(down, across, tall, wide).swapaxes(1, 2)
    return grid.reshape(down * tall, across * wide)[:height, :width]


def _strips(
    data: bytes, places: list[tuple[int, int]], tags: Tags, tall: int, shape: tuple[int, int]
) -> Array:
    """The values of strips of `tall` rows, each at an (offset, length) of `data`."""
    (height, width), bits = shape, tags.get(tiff.BITSPERSAMPLE, (1,))[0]
    if bits not in (1, 2, 4, 8, 16, 32, 64) or len(places) != -(-height // tall):
        raise ValueError
    row_bytes, view = (width * bits + 7) // 8, memoryview(data)
    is_stored = tags.get(tiff.COMPRESSION, _STORED) == _STORED
    strips = [view[at : at + (tall * row_bytes if is_stored else size)] for at, size in places]
    if is_stored:
        raw: Any = strips[0] if len(strips) == 1 else b"".join(strips)
    else:
        raw = _decompressed(strips, tags, tall, (height, width if bits == 1 else row_bytes), bits)
    rows = np.frombuffer(raw, np.uint8, height * row_bytes).reshape(height, row_bytes)
    if bits < 8:
        values = rows[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)[::-1] & (1 << bits) - 1
        return values.reshape(height, -1)[:, :width]
    order, size = "<" if data[:2] == b"II" else ">", bits // 8
    kind = _KINDS[tags.get(tiff.SAMPLEFORMAT, (1,))[0]]
    predictor = 1 if is_stored else tags.get(tiff.PREDICTOR, 1)
    if predictor == _DIFFERENCES:
        return rows.view(f"{order}u{size}").cumsum(axis=1, dtype=f"u{size}").view(f"{kind}{size}")
    if predictor == _BYTE_PLANES:
        planes = rows.cumsum(axis=1, dtype=np.uint8).reshape(height, size, width)
        return planes.swapaxes(1, 2).copy().view(f">{kind}{size}")[..., 0]
    if predictor != 1:
        raise ValueError
    return rows.view(f"{order}{kind}{size}")


def _decompressed(
    strips: list[memoryview], tags: Tags, tall: int, shape: tuple[int, int], bits: int
) -> bytes:
    """Pillow is shown the same strips as plain grey bytes or, for the fax codecs, bits."""
    lengths = list(map(len, strips))
    offsets = list(itertools.accumulate(lengths, initial=8))
    fields = {
        tiff.IMAGEWIDTH: [shape[1]],
        tiff.IMAGELENGTH: [shape[0]],
        tiff.BITSPERSAMPLE: [1 if bits == 1 else 8],
        tiff.COMPRESSION: [tags[tiff.COMPRESSION]],
        tiff.PHOTOMETRIC_INTERPRETATION: [1],
        tiff.FILLORDER: [tags.get(tiff.FILLORDER, 1)],
        tiff.STRIPOFFSETS: offsets[:-1],
        tiff.ROWSPERSTRIP: [tall],
        tiff.STRIPBYTECOUNTS: lengths,
    }
    lists, directory = b"", struct.pack("<H", len(fields))
    for tag, values in fields.items():
        value = values[0] if len(values) == 1 else offsets[-1] + len(lists)
        directory += struct.pack("<HHII", tag, 4, len(values), value)
        lists += struct.pack(f"<{len(values)}I", *values)
    header = struct.pack("<4sI", b"II*\0", offsets[-1] + len(lists))
    image = tiff.TiffImageFile(io.BytesIO(b"".join([header, *strips, lists, directory, bytes(4)])))
    image.im = Image.new(image.mode, image.size).im  # our limit on pixels applies, not Pillow's
    return image.tobytes()
