"""Runs of bytes to runs of the 1-, 2- or 4-bit pixels packed in them.

Pillow packs palette masks of up to 16 colours in this way.
"""

from __future__ import annotations

from panopticeval.core.jit import kernel
from panopticeval.core.runs import Runs, collect_runs
from panopticeval.typedefs import Array


def unpack(packed: Runs, width: int, depth: int, most: int) -> Runs:
    """`width` pixels for each row, highest bits first."""
    height, row_bytes = packed.shape
    return collect_runs(
        (height, width),
        lambda ends, ids: _unpack(packed.ends, packed.ids, row_bytes, width, depth, ends, ids),
        most,
    )


@kernel
def _unpack(
    byte_ends: Array, values: Array, row_bytes: int, width: int, depth: int, ends: Array, ids: Array
) -> int:
    per_byte, mask = 8 // depth, (1 << depth) - 1
    count, row, x = 0, 0, 0
    for run in range(len(values)):
        if x == 0 and count + width > len(ends):
            return -1
        stop = min(width, (int(byte_ends[run]) - row * row_bytes) * per_byte)
        uniform = values[run] == (values[run] & mask) * (255 // mask)
        while x < stop:
            value = values[run] >> (8 - depth - (x * depth & 7)) & mask
            count += int(x == 0 or ids[count - 1] != value)
            x = stop if uniform else x + 1
            ends[count - 1], ids[count - 1] = row * width + x, value
        if x == width:
            row, x = row + 1, 0
    return count
