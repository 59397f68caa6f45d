"""Label Studio's brush masks: a stream of bits that codes the RGBA bytes of an image in runs."""

from __future__ import annotations

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.formats.coco_masks import Shape
from panopticeval.typedefs import Array


class _Bits:
    """Most significant first."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def read(self, count: int) -> int:
        first, stop = self._position >> 3, self._position + count
        last = (stop + 7) >> 3
        if last > len(self._data):
            raise PanopticEvalError("has an rle that ends too soon for a brush of Label Studio.")
        self._position = stop
        return int.from_bytes(self._data[first:last], "big") >> (-stop & 7) & ((1 << count) - 1)


def brush_spans(rle: list[int], size: Shape) -> Array:
    """(start, stop) rows of the row-major positions whose alpha is above 0."""
    try:
        bits = _Bits(bytes(rle))
    except ValueError:
        raise PanopticEvalError("has an rle that is not a list of bytes.") from None
    total, word_size = bits.read(32), bits.read(5) + 1
    if total != 4 * size[0] * size[1]:
        raise PanopticEvalError(f"has an rle that does not describe {size[1]}x{size[0]} pixels.")
    length_sizes = [bits.read(4) + 1 for _ in range(4)]
    spans, position = [], 0
    while position < total:
        repeats, length_size = divmod(bits.read(3), 4)
        stop = min(position + bits.read(length_sizes[length_size]) + 1, total)
        step = stop - position if repeats else 1
        for start in range(position, stop, step):
            # Alpha is every fourth value, so these are the pixels whose alpha the run holds.
            if bits.read(word_size) and start // 4 < (start + step) // 4:
                spans.append((start // 4, (start + step) // 4))
        position = stop
    return np.array(spans, np.int64).reshape(-1, 2)
