"""Label Studio's brush masks: a stream of bits that codes the RGBA bytes of an image in runs."""

from __future__ import annotations

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.jit import at, inlined, kernel
from panopticeval.formats.coco_masks import Shape
from panopticeval.typedefs import Array

# The header: the number of values in 32 bits, the size of one in 5, and four sizes of lengths.
_WORD_SIZE_AT, _LENGTH_SIZES_AT, _RUNS_AT = 32, 37, 53
_PADDING = bytes(16)  # a run's first fields are read before the end is checked
_CUT_SHORT = "has an rle that ends too soon for a brush of Label Studio."


def brush_spans(rle: bytes | list[int], size: Shape) -> Array:
    """(start, stop) rows of the row-major positions whose alpha is above 0."""
    try:
        data = bytes(rle)
    except ValueError:
        raise PanopticEvalError("has an rle that is not a list of bytes.") from None
    if 8 * len(data) < _LENGTH_SIZES_AT:
        raise PanopticEvalError(_CUT_SHORT)
    total = int.from_bytes(data[:4], "big")
    if total != 4 * size[0] * size[1]:
        raise PanopticEvalError(f"has an rle that does not describe {size[1]}x{size[0]} pixels.")
    padded = np.frombuffer(bytearray(data + _PADDING), np.uint8)
    count = _decode(padded, 8 * len(data), total, np.empty((0, 2), np.int64))
    if count < 0:
        raise PanopticEvalError(_CUT_SHORT)
    spans = np.empty((count, 2), np.int64)
    _decode(padded, 8 * len(data), total, spans)
    return spans


@inlined
def _bits(data: Array, first: int, count: int) -> int:
    """Up to 32, most significant first."""
    window = 0
    for byte in range(5):
        window = window << 8 | int(np.int64(data[at((first >> 3) + byte)]))
    return window >> (40 - (first & 7) - count) & ((1 << count) - 1)


@kernel
def _decode(data: Array, bit_count: int, total: int, spans: Array) -> int:
    """Returns the number of spans, or -1 if the bits run out. Writes those that have room."""
    word_size = _bits(data, _WORD_SIZE_AT, 5) + 1
    cursor, position, count = _RUNS_AT, 0, 0
    while position < total:
        kind = _bits(data, cursor, 3)
        length_size = _bits(data, _LENGTH_SIZES_AT + 4 * (kind & 3), 4) + 1
        stop = min(position + _bits(data, cursor + 3, length_size) + 1, total)
        cursor += 3 + length_size
        step = stop - position if kind & 4 else 1  # one value that repeats, or each in turn
        while position < stop:
            if cursor + word_size > bit_count:
                return -1
            # Alpha is every fourth value, so these are the pixels whose alpha the run holds.
            first, last = position // 4, (position + step) // 4
            if first < last and _bits(data, cursor, word_size):
                if count < len(spans):
                    spans[at(count), 0], spans[at(count), 1] = first, last
                count += 1
            cursor, position = cursor + word_size, position + step
    return count
