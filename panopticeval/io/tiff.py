"""The numbers stored in a TIFF of one channel.

Pillow only undoes compression. It is not shown the image itself, since it cannot open 64-bit
labels and inverts those saved with ImageJ's inverting table. Nor does it read the tags, since it
skips those that are damaged, and goes on without them.
"""

from __future__ import annotations

import io
import itertools
import re
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from deflate import DeflateError, zlib_decompress
from PIL import Image
from PIL import TiffImagePlugin as tiff

from panopticeval.core.runs import MAX_PIXELS
from panopticeval.io.png.container import MAX_SIDE
from panopticeval.typedefs import Array

MAX_BLOCKS = 1 << 22  # strips or tiles, of all pages
_MOST_PADDING = 1 << 24  # pixels of tiles, beyond four times the image's

_SUBFILE_TYPE, _ORIENTATION, _FAX_OPTIONS, _IMAGE_DEPTH, _GDAL_NODATA = 254, 274, 292, 32997, 42113
_THUMBNAIL_OR_ALPHA = 0b101  # of the subfile type
_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TAG_TYPES = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 6: "i1", 7: "u1", 8: "i2", 9: "i4", 16: "u8"}
_KINDS = {1: "u", 2: "i", 3: "f", 4: "u"}  # by sample format
_DEPTHS = {"u": (1, 2, 4, 8, 16, 32, 64), "i": (8, 16, 32, 64), "f": (16, 32, 64)}
_NO_PREDICTOR, _DIFFERENCES, _BYTE_PLANES = 1, 2, 3
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_DAMAGE = (ArithmeticError, LookupError, ValueError, struct.error)
_DAMAGED = "cannot be read as TIFF: it is damaged."


class _Codec(NamedTuple):
    name: str
    most_expansion: int  # so that a damaged size is refused before its memory is taken
    takes_predictor: bool = False


_STORED, _DEFLATE = _Codec("none", 1), _Codec("Deflate", 1032, True)
_FAX = _Codec("CCITT fax", MAX_SIDE)  # a blank row can take one bit
_CODECS = {
    1: _STORED,
    **dict.fromkeys((2, 3, 4, 32771), _FAX),
    5: _Codec("LZW", 4096, True),
    **dict.fromkeys((8, 32946), _DEFLATE),
    32773: _Codec("PackBits", 64),
    34925: _Codec("LZMA", 1 << 13, True),
    50000: _Codec("Zstandard", 1 << 16, True),
}
_OTHER_CODECS = {
    **dict.fromkeys((6, 7, 33007, 34892), "JPEG, which is lossy"),
    **dict.fromkeys((9, 10, 34661, 34715), "JBIG"),
    **dict.fromkeys((22610, 34934), "JPEG XR"),
    **dict.fromkeys((33003, 33004, 33005, 34712), "JPEG 2000"),
    **dict.fromkeys((34676, 34677), "SGILog"),
    **dict.fromkeys((34927, 50001), "WebP"),
    **dict.fromkeys((50002, 52546), "JPEG XL"),
    32809: "ThunderScan",
    32909: "PixarLog",
    34887: "LERC",
    34933: "PNG",
}


class TiffError(Exception):
    """Says why a file cannot be read, to follow its name. `remedy` is for a file that is sound."""

    def __init__(self, message: str, remedy: str | None = None) -> None:
        super().__init__(message)
        self.remedy = remedy


class _Directory(NamedTuple):
    """A directory of tags. Their values are read when asked for."""

    data: memoryview
    order: str
    tags: dict[int, tuple[int, int, bytes]]  # type, count, and the values or their offset

    def numbers(self, tag: int) -> Array:
        tag_type, count, field = self.tags[tag]
        dtype = np.dtype(self.order + _TAG_TYPES[tag_type])
        if count * dtype.itemsize <= len(field):
            return np.frombuffer(field, dtype, count)
        offset = int.from_bytes(field, "little" if self.order == "<" else "big")
        return np.frombuffer(self.data, dtype, count, offset)

    def number(self, tag: int, default: int | None = None) -> int:
        if default is not None and tag not in self.tags:
            return default
        return int(self.numbers(tag).item())

    def text(self, tag: int) -> str:
        if tag not in self.tags:
            return ""
        return self.numbers(tag).tobytes().decode("latin-1").rstrip("\0")


class _Layout(NamedTuple):
    """A page's strips or tiles are blocks of `tall` rows, which are decoded one below the other."""

    shape: tuple[int, int]
    tall: int
    wide: int
    rows: int  # of all blocks; the last strip may be short
    offsets: Array
    lengths: Array
    bits: int
    dtype: np.dtype
    codec: _Codec
    predictor: int

    @property
    def row_bytes(self) -> int:
        return (self.wide * self.bits + 7) // 8


def read_tiff(data: bytes | memoryview) -> Array:
    """The values as stored: (height, width), or (pages, height, width) for a stack."""
    try:
        pages = _full_size_pages(memoryview(data))
        layouts = [_layout(page) for page in pages]
        _check_together(layouts)
        planes = [_plane(page, layout) for page, layout in zip(pages, layouts, strict=True)]
    except _DAMAGE:
        raise TiffError(_DAMAGED) from None
    return planes[0] if len(planes) == 1 else np.stack(planes)


def _pages(data: memoryview) -> list[_Directory]:
    if bytes(data[:4]) not in _SIGNATURES:
        raise TiffError("does not start as a TIFF does." if data else "is empty.")
    order, is_big = "<" if data[:2] == b"II" else ">", b"+" in bytes(data[2:4])
    codes = ("Q", "HHQ8s", "Q") if is_big else ("H", "HHI4s", "I")
    count_field, entry, offset_field = (struct.Struct(order + code) for code in codes)
    (position,) = offset_field.unpack_from(data, offset_field.size)
    pages, seen, bytes_read = [], set(), 0
    while position:
        (count,) = count_field.unpack_from(data, position)
        start = position + count_field.size
        stop = start + count * entry.size
        bytes_read += stop - position
        if position in seen or bytes_read > len(data):
            raise TiffError(_DAMAGED)
        seen.add(position)
        (position,) = offset_field.unpack_from(data, stop)
        tags = {fields[0]: fields[1:] for fields in entry.iter_unpack(data[start:stop])}
        pages.append(_Directory(data, order, tags))
    return pages


def _full_size_pages(data: memoryview) -> list[_Directory]:
    pages = [p for p in _pages(data) if not p.number(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_ALPHA]
    if not pages:
        raise TiffError("has no page of full size.")
    description = pages[0].text(tiff.IMAGEDESCRIPTION)
    stack = re.match(r"ImageJ=.*\nimages=(\d+)", description)
    has_more = int(stack[1]) > len(pages) if stack else '"truncated": true' in description
    if has_more or any(page.number(_IMAGE_DEPTH, 1) != 1 for page in pages):
        raise TiffError("is a stack without a page for each plane.", "Save it with one for each.")
    return pages


def _layout(page: _Directory) -> _Layout:
    if page.number(tiff.SAMPLESPERPIXEL, 1) != 1:
        raise TiffError("holds colours, or several channels, and not one number for each pixel.")
    _check_orientation(page)
    bits, dtype = _sample_type(page)
    codec = _codec(page)
    predictor = _predictor(page, codec, bits, dtype)
    height, width = page.number(tiff.IMAGELENGTH), page.number(tiff.IMAGEWIDTH)
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        limits = f"{MAX_PIXELS:,} pixels and {MAX_SIDE:,} a side"
        raise TiffError(f"declares {width}x{height}; the limit is {limits}.", "Cut it into tiles.")
    if tiff.TILEWIDTH in page.tags:
        tall, wide = page.number(tiff.TILELENGTH), page.number(tiff.TILEWIDTH)
        rows = -(-height // tall) * -(-width // wide) * tall
        offsets, lengths = page.numbers(tiff.TILEOFFSETS), page.numbers(tiff.TILEBYTECOUNTS)
    else:
        tall, wide, rows = min(page.number(tiff.ROWSPERSTRIP, height), height), width, height
        offsets, lengths = page.numbers(tiff.STRIPOFFSETS), page.numbers(tiff.STRIPBYTECOUNTS)
    if min(height, width, tall, wide) < 1 or not len(offsets) == len(lengths) == -(-rows // tall):
        raise TiffError(_DAMAGED)
    if codec is _FAX and bits != 1:
        raise TiffError(_DAMAGED)
    shape = (height, width)
    return _Layout(shape, tall, wide, rows, offsets, lengths, bits, dtype, codec, predictor)


def _check_orientation(page: _Directory) -> None:
    orientation = page.number(_ORIENTATION, 1)
    if 2 <= orientation <= 8:
        raise TiffError(
            f"has orientation {orientation}, so Pillow and OpenCV turn or mirror it, while "
            "tifffile and GDAL do not.",
            "Save it again from the library that shows it as you mean it. To keep the pixels as "
            "they are stored: tifffile.imwrite(path, tifffile.imread(path)).",
        )


def _sample_type(page: _Directory) -> tuple[int, np.dtype]:
    bits, kind = page.number(tiff.BITSPERSAMPLE, 1), _KINDS.get(page.number(tiff.SAMPLEFORMAT, 1))
    if kind is None:
        raise TiffError("holds complex numbers, or others that are neither integers nor floats.")
    if bits not in _DEPTHS[kind]:
        raise TiffError(f"has {bits} bits for each pixel.", "Save it with 8, 16, 32 or 64.")
    return bits, np.dtype(f"{kind}{max(1, bits // 8)}")


def _codec(page: _Directory) -> _Codec:
    number = page.number(tiff.COMPRESSION, 1)
    if number not in _CODECS:
        name = _OTHER_CODECS.get(number, "an unknown kind")
        raise TiffError(
            f"is compressed as {name} (TIFF compression {number}).",
            "Save the labels uncompressed, or with Deflate, LZW, PackBits, LZMA or Zstandard.",
        )
    return _CODECS[number]


def _predictor(page: _Directory, codec: _Codec, bits: int, dtype: np.dtype) -> int:
    """Where the standard defines none, libtiff ignores a predictor and tifffile applies it."""
    predictor = page.number(tiff.PREDICTOR, 1)
    is_known = predictor == _DIFFERENCES or (predictor == _BYTE_PLANES and dtype.kind == "f")
    if predictor != _NO_PREDICTOR and not (is_known and codec.takes_predictor and bits >= 8):
        raise TiffError(
            f"has predictor {predictor}, which is not defined for its {bits}-bit values and its "
            f"compression ({codec.name}).",
            "Save it without a predictor.",
        )
    return predictor


def _check_together(layouts: Sequence[_Layout]) -> None:
    if len({layout.shape for layout in layouts}) > 1:
        raise TiffError("has pages of different sizes.")
    if len({layout.dtype for layout in layouts}) > 1:
        raise TiffError("has pages of different types.")
    height, width = layouts[0].shape
    pixels = len(layouts) * height * width
    if pixels > MAX_PIXELS:
        message = f"has {pixels:,} pixels in its pages; the limit is {MAX_PIXELS:,}."
        raise TiffError(message, "Cut it into smaller stacks.")
    if sum(len(layout.offsets) for layout in layouts) > MAX_BLOCKS:
        message = f"has more than {MAX_BLOCKS:,} strips or tiles, the limit."
        raise TiffError(message, "Save it with larger ones.")
    if sum(layout.rows * layout.wide for layout in layouts) > 4 * pixels + _MOST_PADDING:
        raise TiffError("has tiles far larger than its image.", "Save it in strips.")


def _plane(page: _Directory, layout: _Layout) -> Array:
    # GDAL's sparse files leave out the blocks that hold nothing.
    is_present = (layout.offsets != 0) | (layout.lengths != 0)
    if is_present.all():
        values = _values(page, layout, is_present)
    else:
        values = np.full((layout.rows, layout.wide), _nodata(page, layout.dtype))
        if is_present.any():
            values[is_present.repeat(layout.tall)[: layout.rows]] = _values(
                page, layout, is_present
            )
    if tiff.TILEWIDTH not in page.tags:
        return values
    height, width = layout.shape
    across = -(-width // layout.wide)
    grid = values.reshape(-1, across, layout.tall, layout.wide).swapaxes(1, 2)
    return grid.reshape(-1, across * layout.wide)[:height, :width]


def _nodata(page: _Directory, dtype: np.dtype) -> Any:
    """What a block that was left out holds."""
    text = page.text(_GDAL_NODATA) or "0"
    if dtype.kind == "f":
        return dtype.type(text)
    value, limits = int(text), np.iinfo(dtype)
    if not limits.min <= value <= limits.max:
        raise TiffError(f"leaves out blocks of the value {value}, which {dtype} cannot hold.")
    return dtype.type(value)


def _values(page: _Directory, layout: _Layout, is_present: Array) -> Array:
    """The rows of the blocks that are present."""
    rows = np.frombuffer(_unpacked(page, layout, is_present), np.uint8).reshape(
        -1, layout.row_bytes
    )
    bits, dtype, size = layout.bits, layout.dtype, layout.dtype.itemsize
    if bits == 1:
        return np.unpackbits(rows, axis=1, count=layout.wide)
    if bits < 8:
        shifts = np.arange(0, 8, bits, dtype=np.uint8)[::-1]
        values = (rows[..., None] >> shifts) & ((1 << bits) - 1)
        return values.reshape(len(rows), -1)[:, : layout.wide]
    if layout.predictor == _DIFFERENCES:
        return rows.view(f"{page.order}u{size}").cumsum(axis=1, dtype=f"u{size}").view(dtype)
    if layout.predictor == _BYTE_PLANES:
        planes = rows.cumsum(axis=1, dtype=np.uint8).reshape(len(rows), size, layout.wide)
        return planes.swapaxes(1, 2).copy().view(dtype.newbyteorder(">"))[..., 0]
    return rows.view(dtype.newbyteorder("<" if page.order == "<" else ">"))


def _unpacked(
    page: _Directory, layout: _Layout, is_present: Array
) -> bytes | bytearray | memoryview:
    """The bytes of the blocks that are present, decompressed."""
    codec, offsets, lengths = layout.codec, layout.offsets.tolist(), layout.lengths.tolist()
    blocks: list[Any] = []
    sizes = []
    for at in np.flatnonzero(is_present).tolist():
        size = min(layout.tall, layout.rows - at * layout.tall) * layout.row_bytes
        start, length = offsets[at], lengths[at]
        if start < 8 or size > length * codec.most_expansion:
            raise TiffError(_DAMAGED)
        stop = start + (size if codec is _STORED else length)
        if stop > len(page.data):
            raise TiffError("is cut short.")
        blocks.append(page.data[start:stop])
        sizes.append(size)
    if sum(map(len, blocks)) > len(page.data) + sum(sizes):  # blocks may share their bytes
        raise TiffError(_DAMAGED)
    if page.number(tiff.FILLORDER, 1) == 2:
        blocks = [bytes(block).translate(_REVERSED_BITS) for block in blocks]
    if codec is _STORED:
        return blocks[0] if len(blocks) == 1 else b"".join(blocks)
    try:
        if codec is _DEFLATE:
            return _inflated(blocks, sizes, layout.tall * layout.row_bytes)
        return _in_portions(blocks, sizes, page, layout)
    except Image.DecompressionBombError:
        message = f"has a {codec.name} strip too large to decompress at once."
        raise TiffError(message, "Save it in smaller strips, or with Deflate.") from None
    except (DeflateError, OSError, SyntaxError):
        cause = "damaged" if codec is _DEFLATE else "damaged, or that this build of Pillow lacks"
        raise TiffError(f"has {codec.name} data that is {cause}.") from None


def _inflated(blocks: Sequence[memoryview], sizes: Sequence[int], full_size: int) -> bytearray:
    """Not by libtiff, which stops at the last pixel and so never sees the checksum."""
    joined = bytearray()
    for block, size in zip(blocks, sizes, strict=True):
        inflated = zlib_decompress(block, full_size)  # a last strip may be padded
        if len(inflated) not in (size, full_size):
            raise DeflateError
        joined += memoryview(inflated)[:size]
    return joined


def _in_portions(
    blocks: Sequence[memoryview], sizes: Sequence[int], page: _Directory, layout: _Layout
) -> bytes:
    """Pillow has a lower limit on pixels than ours, so it gets a few blocks at a time."""
    block_pixels = layout.tall * max(layout.wide, layout.row_bytes)
    step = max(1, (Image.MAX_IMAGE_PIXELS or MAX_PIXELS) // block_pixels)
    portions = []
    for start in range(0, len(blocks), step):
        rows = sum(sizes[start : start + step]) // layout.row_bytes
        portions.append(_through_pillow(blocks[start : start + step], rows, page, layout))
    return b"".join(portions)


def _through_pillow(
    blocks: Sequence[memoryview], rows: int, page: _Directory, layout: _Layout
) -> bytes:
    """Pillow is shown the blocks as strips of plain grey bytes or, for the fax codecs, bits."""
    lengths = list(map(len, blocks))
    offsets = list(itertools.accumulate(lengths, initial=8))
    is_fax = layout.codec is _FAX
    fields = {
        tiff.IMAGEWIDTH: [layout.wide if is_fax else layout.row_bytes],
        tiff.IMAGELENGTH: [rows],
        tiff.BITSPERSAMPLE: [1 if is_fax else 8],
        tiff.COMPRESSION: [page.number(tiff.COMPRESSION)],
        tiff.PHOTOMETRIC_INTERPRETATION: [1],
        tiff.STRIPOFFSETS: offsets[:-1],
        tiff.ROWSPERSTRIP: [min(layout.tall, rows)],
        tiff.STRIPBYTECOUNTS: lengths,
        _FAX_OPTIONS: [page.number(_FAX_OPTIONS, 0)],
    }
    lists, directory = b"", struct.pack("<H", len(fields))
    for tag, values in fields.items():
        value = values[0] if len(values) == 1 else offsets[-1] + len(lists)
        directory += struct.pack("<HHII", tag, 4, len(values), value)
        lists += struct.pack(f"<{len(values)}I", *values)
    header = struct.pack("<4sI", b"II*\0", offsets[-1] + len(lists))
    image = tiff.TiffImageFile(io.BytesIO(b"".join([header, *blocks, lists, directory, bytes(4)])))
    return image.tobytes()
