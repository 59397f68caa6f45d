"""Filtered PNG scanlines to runs, without rebuilding the pixels.

Nearly all of a mask's filtered bytes are zero. Under the Sub, Up and Paeth filters a run can
start only at a pixel with a non-zero byte, at the pixel after one, or where a run of the row
above starts, so only those places are visited. Unfiltered rows are compared eight bytes at a
time. Average rows need every pixel, and rows of noise go faster that way too.
"""

from __future__ import annotations

import numpy as np

from panopticeval.core.jit import at, inlined, kernel, trailing_zeros
from panopticeval.core.runs import Runs, collect_runs
from panopticeval.core.scratch import scratch
from panopticeval.typedefs import Array

NONE, SUB, UP, AVERAGE, PAETH = range(5)
_BLOCK = 512  # bytes that one word of the bitmap describes
_DENSE = 6  # pixels in a run, on average, below which skipping costs more than it saves


def padded_size(size: int) -> int:
    """The bytes that the kernel may read, for `size` bytes of scanlines."""
    return (size // _BLOCK + 2) * _BLOCK


def runs_from_scanlines(
    buffer: Array, height: int, width: int, pixel_bytes: int, slot: str, most: int
) -> Runs | None:
    """At `most` runs, whose id is a pixel's 1 to 4 bytes, first byte lowest.

    `buffer` holds all rows, and has their `padded_size`. None if one has an unknown filter type.
    """
    words = buffer.view(np.uint64)
    bitmap = scratch("bitmap", len(buffer) // _BLOCK, np.uint64)
    line = scratch("line", width, np.int64)[:width]
    runs = collect_runs(
        (height, width),
        slot,
        lambda ends, ids: _unfilter(buffer, words, bitmap, line, height, pixel_bytes, ends, ids),
        most,
    )
    return runs if len(runs.ends) else None


@inlined
def _mark_nonzero_words(words: Array, bitmap: Array) -> None:
    for block in range(len(words) // 64):
        bits = np.uint64(0)
        for bit in range(64):
            bits |= np.uint64(words[at(block * 64 + bit)] != 0) << np.uint64(bit)
        bitmap[at(block)] = bits


@inlined
def _next_nonzero(words: Array, bitmap: Array, start: int) -> int:
    """Position of the first non-zero byte from `start` on; a sentinel ensures there is one."""
    word = start >> 3
    rest = words[at(word)] >> np.uint64((start & 7) * 8)
    if rest != 0:
        return start + (trailing_zeros(rest) >> 3)
    word += 1
    bits = bitmap[at(word >> 6)] >> np.uint64(word & 63)
    while bits == 0:
        word = (word | 63) + 1
        bits = bitmap[at(word >> 6)]
    word += trailing_zeros(bits)
    return word * 8 + (trailing_zeros(words[at(word)]) >> 3)


@inlined
def _four_bytes(data: Array, start: int) -> int:
    low = np.int64(data[at(start)]) | np.int64(data[at(start + 1)]) << 8
    high = np.int64(data[at(start + 2)]) << 16 | np.int64(data[at(start + 3)]) << 24
    return int(low | high)


@inlined
def _next_change(data: Array, start: int, stop: int, pixel_bytes: int) -> int:
    """Position of the first byte from `start` on that differs from the one a pixel before it,
    or `stop` if that comes first."""
    while start < stop:
        back = start - pixel_bytes
        differences = np.uint64(_four_bytes(data, start) ^ _four_bytes(data, back))
        later = np.uint64(_four_bytes(data, start + 4) ^ _four_bytes(data, back + 4))
        differences |= later << np.uint64(32)
        if differences != 0:
            return min(stop, start + (trailing_zeros(differences) >> 3))
        start += 8
    return stop


@inlined
def _add_bytes(a: int, b: int) -> int:
    """Four sums modulo 256, with no carry between them."""
    return ((a & 0x7F7F7F7F) + (b & 0x7F7F7F7F)) ^ ((a ^ b) & 0x80808080)


@inlined
def _paeth(left: int, above: int, corner: int) -> int:
    if above == corner:
        return left
    if left == corner:
        return above
    predicted = 0
    for channel in range(4):
        shift = 8 * channel
        a, b, c = (left >> shift) & 255, (above >> shift) & 255, (corner >> shift) & 255
        from_a, from_b, from_c = abs(b - c), abs(a - c), abs(a + b - 2 * c)
        nearest = b if from_b <= from_c else c
        predicted |= (a if from_a <= min(from_b, from_c) else nearest) << shift
    return predicted


@inlined
def _predict(method: int, left: int, above: int, corner: int) -> int:
    if method == UP:
        return above
    if method == PAETH:
        return _paeth(left, above, corner)
    if method == AVERAGE:
        return (left & above) + (((left ^ above) & 0xFEFEFEFE) >> 1)
    return left if method == SUB else 0


@inlined
def _paint_line(ends: Array, ids: Array, first: int, stop: int, line: Array) -> None:
    x, base = 0, ends[stop - 1] - len(line)
    for run in range(first, stop):
        while x < ends[run] - base:
            line[at(x)] = ids[run]
            x += 1


@inlined
def _every_pixel(
    data: Array, start: int, size: int, line: Array, base: int, ends: Array, ids: Array, count: int
) -> int:
    """Add one row's runs, pixel by pixel. `line` holds the row above, and then this one."""
    method, left, corner = int(data[at(start - 1)]), 0, 0
    for x in range(len(line)):
        above = int(line[at(x)])
        delta = _four_bytes(data, start + x * size) & ((1 << (8 * size)) - 1)
        value = _add_bytes(_predict(method, left, above, corner), delta)
        count += int((value != left) | (x == 0))
        ends[at(count - 1)], ids[at(count - 1)], line[at(x)] = base + x + 1, value, value
        left, corner = value, above
    return count


@kernel
def _unfilter(
    data: Array,
    words: Array,
    bitmap: Array,
    line: Array,
    height: int,
    pixel_bytes: int,
    ends: Array,
    ids: Array,
) -> int:
    """Returns the number of runs; -1 if they do not fit; 0 for an unknown filter type."""
    width = len(line)
    stride = width * pixel_bytes + 1
    pixel_mask = (1 << (8 * pixel_bytes)) - 1
    # x // pixel_bytes as a product, exact for x < 2**31.
    reciprocal = ((1 << 32) + pixel_bytes - 1) // pixel_bytes
    data[height * stride] = 1
    _mark_nonzero_words(words, bitmap)
    for x in range(width):
        line[at(x)] = 0
    count, row_first, nonzero, painted_row = 0, 0, 0, -1
    for row in range(height):
        if count + width > len(ends):
            return -1
        method, start, base = int(data[at(row * stride)]), row * stride + 1, row * width
        if method > PAETH:
            return 0
        run_above, row_first = row_first, count
        if method == AVERAGE or _DENSE * (count - run_above) > width:
            if painted_row != row - 1:
                _paint_line(ends, ids, run_above, count, line)
            count = _every_pixel(data, start, pixel_bytes, line, base, ends, ids, count)
            painted_row = row
            continue
        above, above_end = 0, width
        if row > 0 and method >= UP:
            above, above_end = int(ids[at(run_above)]), ends[at(run_above)] + width - base
        x, left, nonzero_x = 0, 0, -1
        while x < width:
            corner = above if x > 0 else 0
            if x == above_end:
                run_above += 1
                above, above_end = int(ids[at(run_above)]), ends[at(run_above)] + width - base
            delta = _four_bytes(data, start + x * pixel_bytes) & pixel_mask
            value = _add_bytes(_predict(method, left, above, corner), delta)
            count += int((value != left) | (x == 0))
            left = value
            x += 1
            following = start + x * pixel_bytes
            if method == NONE:
                change = _next_change(data, following, start + stride - 1, pixel_bytes)
                x = ((change - start) * reciprocal) >> 32
            elif method != UP or delta == 0:
                if nonzero_x < x:
                    # Resuming from the last find keeps a long stretch of zero rows linear.
                    nonzero = _next_nonzero(words, bitmap, max(nonzero, following))
                    nonzero_x = (min(nonzero - start, stride - 1) * reciprocal) >> 32
                x = min(nonzero_x, above_end)
            ends[at(count - 1)] = base + x
            ids[at(count - 1)] = value
    return count
