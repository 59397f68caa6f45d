"""Filtered PNG scanlines to runs, without rebuilding the pixels.

Nearly all of a mask's filtered bytes are zero. Under the None, Sub, Up and Paeth filters a run
can start only at a pixel with a non-zero byte, at the pixel after one, or where a run of the
row above starts, so only those places are visited. Average rows need every pixel.
"""

from __future__ import annotations

import numpy as np

from panopticeval.core.jit import Array, at, inlined, kernel, trailing_zeros
from panopticeval.core.runs import Runs, collect_runs
from panopticeval.core.scratch import scratch

NONE, SUB, UP, AVERAGE, PAETH = range(5)
_BLOCK = 512  # bytes that one word of the bitmap describes


def scanline_buffer(size: int) -> Array:
    """This thread's buffer for `size` filtered bytes, with the padding that the kernel reads."""
    words = (size // _BLOCK + 2) * (_BLOCK // 8)
    return scratch("scanlines", words, np.uint64)[:words].view(np.uint8)


def runs_from_scanlines(
    buffer: Array, height: int, width: int, pixel_bytes: int, slot: str
) -> Runs | None:
    """Runs whose id is a pixel's 1 to 4 bytes, first byte lowest.

    `buffer` is a `scanline_buffer` that holds all rows. None if one has an unknown filter type.
    """
    words = buffer.view(np.uint64)
    bitmap = scratch("bitmap", len(buffer) // _BLOCK, np.uint64)
    runs = collect_runs(
        (height, width),
        slot,
        lambda ends, ids: _unfilter(buffer, words, bitmap, height, width, pixel_bytes, ends, ids),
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


@kernel
def _unfilter(
    data: Array,
    words: Array,
    bitmap: Array,
    height: int,
    width: int,
    pixel_bytes: int,
    ends: Array,
    ids: Array,
) -> int:
    stride = width * pixel_bytes + 1
    pixel_mask = (1 << (8 * pixel_bytes)) - 1
    # x // pixel_bytes as a product, exact for x < 2**31.
    reciprocal = ((1 << 32) + pixel_bytes - 1) // pixel_bytes
    data[height * stride] = 1
    _mark_nonzero_words(words, bitmap)
    count = 0
    row_first = 0
    nonzero = 0
    for row in range(height):
        if count + width > len(ends):
            return -1
        method = data[at(row * stride)]
        if method > PAETH:
            return 0
        start = row * stride + 1
        base = row * width
        run_above, row_first = row_first, count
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
            if method == UP or method == NONE:  # noqa: SIM109
                predicted, holds = above, delta == 0
            elif method == AVERAGE:
                predicted, holds = (left & above) + (((left ^ above) & 0xFEFEFEFE) >> 1), False
            else:  # With nothing above, Paeth predicts the left pixel, as Sub does.
                predicted, holds = _paeth(left, above, corner), True
            value = _add_bytes(predicted, delta)
            count += int((value != left) | (x == 0))
            left = value
            x += 1
            if holds:
                if nonzero_x < x:
                    # Resuming from the last find keeps a long stretch of zero rows linear.
                    nonzero = _next_nonzero(words, bitmap, max(nonzero, start + x * pixel_bytes))
                    nonzero_x = (min(nonzero - start, stride - 1) * reciprocal) >> 32
                x = min(nonzero_x, above_end)
            ends[at(count - 1)] = base + x
            ids[at(count - 1)] = value
    return count
