"""Filtered PNG scanlines to runs, without rebuilding the pixels.

A run can start only where one of the row above starts, or at a candidate: under the Sub and Paeth
filters a pixel with a non-zero byte, and under None and Up one whose bytes differ from its left
neighbour's. A mask has few, and only those places are visited. Average rows need every pixel.

Where they lie is as good as random, so the loops count and select instead of branching.
"""

from __future__ import annotations

import numpy as np

from panopticeval.core.jit import at, differences, inlined, kernel, trailing_zeros
from panopticeval.core.runs import Runs, collect_runs
from panopticeval.core.scratch import scratch
from panopticeval.typedefs import Array

NONE, SUB, UP, AVERAGE, PAETH = range(5)
_DENSE = 3  # pixels in a run, on average, below which searching costs more than it saves
_LOW_63 = (1 << 63) - 1
# Scanlines, its start there, pixel size, candidates, flat position, width, the first run above.
_Row = tuple[Array, int, int, Array, int, int, int]


@inlined
def padded_size(size: int) -> int:
    """The bytes that the kernel may read, for `size` bytes of scanlines."""
    return (size // 64 + 2) * 64


def runs_from_scanlines(
    buffer: Array, height: int, width: int, pixel_bytes: int, most: int
) -> Runs | None:
    """At `most` runs, whose id is a pixel's 1 to 4 bytes, first byte lowest.

    `buffer` holds all rows, and has their `padded_size`. None if one has an unknown filter type.
    """
    places = scratch("places", width + 2 * 64 + 2, np.int64)
    runs = collect_runs(
        (height, width),
        lambda ends, ids: _unfilter(buffer, height, width, pixel_bytes, places, ends, ids),
        most,
    )
    return runs if len(runs.ends) else None


@inlined
def _four_bytes(data: Array, start: int) -> int:
    low = np.int64(data[at(start)]) | np.int64(data[at(start + 1)]) << 8
    high = np.int64(data[at(start + 2)]) << 16 | np.int64(data[at(start + 3)]) << 24
    return int(low | high)


@inlined
def _add_bytes(a: int, b: int) -> int:
    """Four sums modulo 256, with no carry between them."""
    return ((a & 0x7F7F7F7F) + (b & 0x7F7F7F7F)) ^ ((a ^ b) & 0x80808080)


@inlined
def _paeth(left: int, above: int, corner: int) -> int:
    if min(above ^ corner, left ^ corner) == 0:
        return left ^ above ^ corner  # the one that differs from the corner, if any does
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
def _find_candidates(data: Array, start: int, width: int, size: int, places: Array) -> None:
    """List a row's candidates from its second pixel on, and then one beyond its end."""
    method, count = data[at(start - 1)], 0
    step = 63 // size  # pixels of a stretch, whose bytes fit the bits of a positive int64
    first_bytes, reciprocal = ((1 << step * size) - 1) // ((1 << size) - 1), 255 // size + 1
    x, position, words = 1, start + size, len(places) - 63
    other, other_step = len(data) - 64, 0  # zeros
    if method in (NONE, UP):
        other, other_step = start, step * size
    while x < width:
        # The last places hold a bit for each byte of some stretches; `marked` says which have any.
        first, marked, stretch = x, 0, 0
        while x < min(width, first + 63 * step):
            bits = np.int64(differences(data, position, other - position) & np.uint64(_LOW_63))
            places[at(words + stretch)] = bits
            marked |= int(bits != 0) << stretch
            x, position, other = x + step, position + step * size, other + other_step
            stretch += 1
        while marked:
            stretch, marked = trailing_zeros(marked), marked & (marked - 1)
            bits = places[at(words + stretch)]
            bits |= bits >> min(1, size - 1)
            bits = (bits | bits >> max(0, size - 2)) & first_bytes
            while bits:
                for _ in range(2):
                    pixel = trailing_zeros(bits) * reciprocal >> 8  # the bit // size
                    places[at(count)] = first + stretch * step + pixel
                    count += int(bits != 0)
                    bits &= bits - 1
    places[at(count)] = width


@inlined
def _add_row(method: int, row: _Row, ends: Array, ids: Array, count: int) -> int:
    """Add a row's runs, and return the new count."""
    data, start, size, places, base, width, run_above = row
    x, place, left, above, last = 0, 0, 0, 0, -1
    count -= 1
    while x < width:
        corner, above = above, int(ids[at(run_above)])
        delta = _four_bytes(data, start + x * size) & ((1 << 8 * size) - 1)
        left = _add_bytes(_predict(method, left, above, corner), delta)
        following = int(places[at(place)])
        if method >= UP:
            above_end = int(ends[at(run_above)]) + width - base
            run_above += int(above_end <= following)
            place += int(following <= above_end)
            following = min(following, above_end)
        else:
            place += 1
        if x:
            ends[at(count)] = base + x
        ids[at(count + 1)] = left
        count += int(left != last)
        last, x = left, following
    ends[at(count)] = base + width
    return count + 1


@kernel
def _unfilter(
    data: Array, height: int, width: int, size: int, places: Array, ends: Array, ids: Array
) -> int:
    return unfilter(data, height, width, size, places, ends, ids)


@inlined
def unfilter(
    data: Array, height: int, width: int, size: int, places: Array, ends: Array, ids: Array
) -> int:
    """Returns the number of runs; -1 if they do not fit; 0 for an unknown filter type."""
    for padding in range(len(data) - 64, len(data)):
        data[padding] = 0
    count, run_above = 0, len(ends) - 1
    ends[run_above], ids[run_above] = 0, 0  # a row of zeros above the first
    for y in range(height):
        if count + width >= len(ends):
            return -1
        start, first = y * (width * size + 1) + 1, count
        method = int(np.int64(data[start - 1]))
        if method == AVERAGE or _DENSE * (count - run_above) > width:
            for x in range(width):
                places[at(x)] = x + 1
        else:
            _find_candidates(data, start, width, size, places)
        row = (data, start, size, places, y * width, width, run_above)
        # A constant for each common filter, so that it gets a loop of its own.
        if method == UP:
            count = _add_row(UP, row, ends, ids, count)
        elif method == SUB:
            count = _add_row(SUB, row, ends, ids, count)
        elif method <= PAETH:
            count = _add_row(method, row, ends, ids, count)
        else:
            return 0
        run_above = first
    return count
