"""Read many plain PNG masks in one call that holds no interpreter lock.

The kernel opens, checks and inflates each file through the C library and libdeflate. It explains
nothing: at the first doubt it stops, and `io.png` reads that file and says what is wrong with it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from panopticeval.core.jit import address_of, at, call_c, inlined, kernel
from panopticeval.core.runs import RunTable
from panopticeval.core.scratch import recycled, scratch
from panopticeval.core.unfilter import padded_size, unfilter
from panopticeval.typedefs import Array

# Larger files are left to `io.png`, whose time in Python is then negligible. Pages that are never
# written cost nothing.
_FILE_BYTES, _SCANLINE_BYTES, _WIDEST = 4 << 20, 32 << 20, 1 << 15
_MOST_PIXELS = 1 << 27  # of one call, which cannot be interrupted
_SIGNATURE_START, _SIGNATURE_END = 0x89504E47, 0x0D0A1A0A
_IHDR, _IDAT, _IEND = (int.from_bytes(name, "big") for name in (b"IHDR", b"IDAT", b"IEND"))
_ANCILLARY = 1 << 29  # of a chunk's name: its first letter is small
_NO_ROOM, _DOUBT = -1, 0
_OPEN, _READ, _CLOSE, _MOVE, _CRC, _INFLATE, _NEW_INFLATER, _FREE_INFLATER, _FLAGS = range(9)


class Library(NamedTuple):
    """The addresses of C functions, and the flags to open a file with."""

    open: int
    read: int
    close: int
    memmove: int
    crc32: int
    zlib_decompress: int
    alloc_decompressor: int
    free_decompressor: int
    open_flags: int


def read_plain_pngs(paths: bytes, count: int, library: Library, most_runs: int) -> RunTable:
    """As many of these files as are plain and fit, from the first on; perhaps none.

    `paths` holds `count` paths, each ended by a null. Plain files are 8-bit grey, RGB or RGBA with
    one alpha, or 16-bit grey, and not interlaced. Their ids are those that `io.png` gives.
    """
    ends, ids = recycled("ends", most_runs, np.int32), recycled("ids", most_runs, np.int64)
    offsets, shapes = np.zeros(count + 1, np.int64), np.empty((count, 2), np.int64)
    text = np.frombuffer(paths, np.uint8)
    done = _read_all(
        text,
        np.append(0, np.flatnonzero(text == 0) + 1),
        np.array(library, np.int64),
        scratch("png file", _FILE_BYTES, np.uint8),
        scratch("png scanlines", _SCANLINE_BYTES, np.uint8),
        scratch("places", _WIDEST + 2 * 64 + 2, np.int64),
        ends,
        ids,
        offsets,
        shapes,
    )
    read = list(zip(*shapes[:done].T.tolist(), strict=True))
    return RunTable(read, ends[: offsets[done]], ids[: offsets[done]], offsets[: done + 1])


@inlined
def _word(data: Array, start: int) -> int:
    high = np.int64(data[at(start)]) << 24 | np.int64(data[at(start + 1)]) << 16
    return int(high | np.int64(data[at(start + 2)]) << 8 | np.int64(data[at(start + 3)]))


@inlined
def _c_int(returned: int) -> int:
    """Only the low half of what a function returned is an `int`."""
    return ((returned & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


@inlined
def _load(path: int, library: Array, file: Array) -> int:
    """Read a file. Returns its size, or 0."""
    descriptor = _c_int(call_c(library[_OPEN], path, library[_FLAGS], 0, 0, 0, 0))
    if descriptor < 0:
        return 0
    size = call_c(library[_READ], descriptor, address_of(file), len(file), 0, 0, 0)
    call_c(library[_CLOSE], descriptor, 0, 0, 0, 0, 0)
    return size if 0 < size < len(file) else 0


@inlined
def _pixel_bytes(file: Array) -> int:
    """From the header; 0 unless the file is of a plain kind."""
    has_signature = _word(file, 0) == _SIGNATURE_START and _word(file, 4) == _SIGNATURE_END
    if not has_signature or _word(file, 8) != 13 or _word(file, 12) != _IHDR:
        return 0
    if file[26] or file[27] or file[28]:  # its methods, and whether it is interlaced
        return 0
    depth, colour = file[24], file[25]
    if depth == 8 and (colour == 2 or colour == 6):
        return 3 if colour == 2 else 4
    if colour == 0 and (depth == 8 or depth == 16):
        return 1 if depth == 8 else 2
    return 0


@inlined
def _gather_stream(library: Array, file: Array, size: int) -> int:
    """Check each chunk, and move the compressed stream to the start. Returns its length, or 0."""
    start, position, gathered = address_of(file), 8, 0
    while position + 12 <= size:
        length, name = _word(file, position), _word(file, position + 4)
        if position + 12 + length > size:
            return 0
        checksum = call_c(library[_CRC], 0, start + position + 4, length + 4, 0, 0, 0)
        if checksum & 0xFFFFFFFF != _word(file, position + 8 + length):
            return 0
        if name == _IEND:
            return gathered if length == 0 else 0
        if name == _IDAT:
            call_c(library[_MOVE], start + gathered, start + position + 8, length, 0, 0, 0)
            gathered += length
        elif position > 8 and not name & _ANCILLARY:
            return 0
        position += length + 12
    return 0


@inlined
def _as_ids(ids: Array, pixel_bytes: int) -> bool:
    """Turn pixels' bytes into ids. False where alpha tells runs apart."""
    alpha = ids[0] >> 24
    for run in range(len(ids) if pixel_bytes % 2 == 0 else 0):
        value = ids[run]
        if value >> 24 != alpha:
            return False
        ids[run] = value & 0xFFFFFF if pixel_bytes == 4 else (value & 255) << 8 | value >> 8
    return True


@inlined
def _read_one(
    path: int,
    library: Array,
    inflater: int,
    file: Array,
    lines: Array,
    places: Array,
    ends: Array,
    ids: Array,
    shape: Array,
) -> int:
    """Returns the number of its runs, _NO_ROOM or _DOUBT."""
    size = _load(path, library, file)
    pixel_bytes = _pixel_bytes(file) if size > 33 else 0
    width, height = _word(file, 16), _word(file, 20)
    if pixel_bytes == 0 or not 0 < width <= _WIDEST or not 0 < height <= _WIDEST:
        return _DOUBT
    line_bytes = height * (width * pixel_bytes + 1)
    stream_bytes = _gather_stream(library, file, size)
    if stream_bytes == 0 or padded_size(line_bytes) > len(lines):
        return _DOUBT
    # Given no place for the size, libdeflate fails unless the stream fills the lines exactly.
    source, target = address_of(file), address_of(lines)
    if _c_int(call_c(library[_INFLATE], inflater, source, stream_bytes, target, line_bytes, 0)):
        return _DOUBT
    if len(ends) <= width:
        return _NO_ROOM
    padded = lines[: padded_size(line_bytes)]
    count = unfilter(padded, height, width, pixel_bytes, places, ends, ids)
    if count > 0 and not _as_ids(ids[:count], pixel_bytes):
        return _DOUBT
    shape[0], shape[1] = height, width
    return count


@kernel
def _read_all(
    paths: Array,
    path_starts: Array,
    library: Array,
    file: Array,
    lines: Array,
    places: Array,
    ends: Array,
    ids: Array,
    offsets: Array,
    shapes: Array,
) -> int:
    """Fill `ends`, `ids`, `offsets` and `shapes`, and return the number of files read."""
    inflater = call_c(library[_NEW_INFLATER], 0, 0, 0, 0, 0, 0)
    done, pixels, largest = 0, 0, 0
    while inflater and done < len(shapes) and pixels < _MOST_PIXELS:
        if offsets[done] + 2 * largest > len(ends):  # a file that finds no room is read twice
            break
        used, path, shape = offsets[done], address_of(paths) + path_starts[done], shapes[done]
        own_ends, own_ids = ends[used:], ids[used:]
        count = _read_one(path, library, inflater, file, lines, places, own_ends, own_ids, shape)
        if count <= 0:
            break
        done, largest = done + 1, max(largest, count)
        offsets[done] = used + count
        pixels += shape[0] * shape[1]
    call_c(library[_FREE_INFLATER], inflater, 0, 0, 0, 0, 0)
    return done
