"""Row-major runs to column-major runs and back, visiting only the pixels where a run begins."""

from __future__ import annotations

import numpy as np

from panopticeval.core.jit import at, kernel
from panopticeval.core.runs import Runs
from panopticeval.typedefs import Array


def transpose(runs: Runs) -> Runs:
    """The runs of the transposed 2-D mask. Neighbours in `runs` need not differ."""
    height, width = runs.shape
    cursors = np.zeros(width + 1, np.int64)
    count = _sweep(runs.ends, runs.ids, height, cursors, runs.ends[:0], runs.ids[:0])
    ends, ids = np.empty(count, np.int32), np.empty(count, np.int64)
    _sweep(runs.ends, runs.ids, height, cursors, ends, ids)
    return Runs((width, height), ends, ids)


@kernel
def _sweep(
    ends: Array, ids: Array, height: int, cursors: Array, new_ends: Array, new_ids: Array
) -> int:
    """End a column's run wherever a pixel differs from the one below it.

    With empty outputs, only count the new runs, and leave in `cursors` (zeros, one more than
    the width) where each column's begin.
    """
    width, writing = len(cursors) - 1, len(new_ends) > 0
    run, below = 0, 0
    while ends[below] < width:
        below += 1
    below += 1
    for y in range(height):
        x = 0
        while x < width:
            own_end = int(ends[at(run)]) - y * width
            below_end, differs = width + 1, True
            if y + 1 < height:
                below_end = int(ends[at(below)]) - (y + 1) * width
                differs = ids[at(run)] != ids[at(below)]
            stop = min(own_end, below_end)
            if differs and writing:
                for column in range(x, stop):
                    place = at(cursors[at(column)])
                    new_ends[place], new_ids[place] = column * height + y + 1, ids[at(run)]
                    cursors[at(column)] += 1
            elif differs:
                cursors[at(x)] += 1
                cursors[at(stop)] -= 1
            x = stop
            run += int(own_end == stop)
            below += int(below_end == stop)
    total, in_column = 0, 0
    if not writing:
        for column in range(width):
            in_column += cursors[column]
            cursors[column] = total
            total += in_column
    return total
