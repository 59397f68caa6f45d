"""Runs to filtered PNG scanlines, touching only the bytes that are not zero."""

from __future__ import annotations

import numpy as np

from panopticeval.core.jit import at, inlined, kernel
from panopticeval.core.runs import Runs
from panopticeval.core.scratch import scratch
from panopticeval.typedefs import Array

_SUB, _UP = 1, 2


def scanlines_from_runs(runs: Runs, pixel_bytes: int) -> Array:
    """Filtered rows of a 2-D mask whose ids hold a pixel's bytes, first byte lowest.

    The result is this thread's scratch buffer.
    """
    height, width = runs.shape
    size = height * (width * pixel_bytes + 1)
    data = scratch("filtered", size, np.uint8)[:size]
    data.fill(0)
    _filter(runs.ends, runs.ids, width, pixel_bytes, data)
    return data


@inlined
def _put(data: Array, start: int, pixel_bytes: int, value: int, predicted: int) -> None:
    for byte in range(pixel_bytes):
        data[at(start + byte)] = ((value >> (8 * byte)) - (predicted >> (8 * byte))) & 255


@inlined
def _against_above(
    ends: Array, ids: Array, above: int, first: int, width: int, size: int, data: Array, start: int
) -> int:
    """Count the pixels of a row that differ from the row above; with size > 0, write them too."""
    base, run, x, changed = ends[first - 1], first, 0, 0
    while x < width:
        run_end, above_end = ends[run] - base, ends[above] + width - base
        stop = min(run_end, above_end)
        if ids[run] != ids[above]:
            changed += stop - x
            if size > 0:
                for column in range(x, stop):
                    _put(data, start + column * size, size, ids[run], ids[above])
        x = stop
        run += int(run_end == stop)
        above += int(above_end == stop)
    return changed


@kernel
def _filter(ends: Array, ids: Array, width: int, pixel_bytes: int, data: Array) -> int:
    """Give each row the filter, Sub or Up, that leaves it fewer non-zero pixels."""
    above, first, row = 0, 0, 0
    while first < len(ends):
        last = first
        while ends[last] != (row + 1) * width:
            last += 1
        start = row * (width * pixel_bytes + 1) + 1
        if row > 0 and _against_above(ends, ids, above, first, width, 0, data, 0) <= last - first:
            data[start - 1] = _UP
            _against_above(ends, ids, above, first, width, pixel_bytes, data, start)
        else:
            data[start - 1] = _SUB
            x, left = 0, 0
            for run in range(first, last + 1):
                _put(data, start + x * pixel_bytes, pixel_bytes, ids[run], left)
                x, left = ends[run] - row * width, ids[run]
        above, first, row = first, last + 1, row + 1
    return 0
