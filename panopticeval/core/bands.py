"""Boundary bands of all segments at once, by one erosion of the whole map, on runs."""

from __future__ import annotations

import math

from panopticeval.core.jit import at, inlined, kernel
from panopticeval.core.runs import Runs, collect_runs
from panopticeval.typedefs import Array

NOTHING = -1  # id of pixels that an erosion removed, and of those that are in no band


def band_width(shape: tuple[int, ...], dilation_ratio: float) -> int:
    height, width = shape
    return max(1, round(dilation_ratio * math.sqrt(height**2 + width**2)))


def bands(runs: Runs, reach: int, *, keep_void: bool) -> Runs:
    """Each pixel whose (2 reach + 1)-square leaves the image or meets another id keeps its id;
    the rest become NOTHING. With `keep_void`, void stays whole."""
    width = runs.shape[1]
    core = collect_runs(runs.shape, lambda ends, ids: _narrow(*runs[1:], width, reach, ends, ids))
    # Each pass doubles the rows, from its own downwards, over which a pixel's id holds.
    rows = 1
    while rows < 2 * reach + 1:
        step = min(rows, 2 * reach + 1 - rows)
        rows += step
        core = _against(core, core, step, True, False)
    return _against(runs, core, -reach, False, keep_void)


def _against(runs: Runs, other: Runs, down: int, same: bool, keep_void: bool) -> Runs:
    height, width = runs.shape
    shift = max(-height, min(height, down)) * width
    return collect_runs(
        runs.shape,
        lambda ends, ids: _sift(*runs[1:], *other[1:], width, shift, same, keep_void, ends, ids),
    )


@inlined
def _append(ends: Array, ids: Array, count: int, row_start: int, end: int, value: int) -> int:
    """Extend the last run to `end`, or start another; returns the new count."""
    if count == 0 or ids[at(count - 1)] != value or ends[at(count - 1)] == row_start:
        count += 1
    ends[at(count - 1)] = end
    ids[at(count - 1)] = value
    return count


@kernel
def _narrow(in_ends: Array, in_ids: Array, width: int, reach: int, ends: Array, ids: Array) -> int:
    """Take `reach` pixels off both ends of every run."""
    count, start, row_start = 0, 0, 0
    for run in range(len(in_ends)):
        if count + 3 > len(ends):
            return -1
        end = int(in_ends[run])
        if end - start > 2 * reach:
            count = _append(ends, ids, count, row_start, start + reach, NOTHING)
            count = _append(ends, ids, count, row_start, end - reach, in_ids[run])
        count = _append(ends, ids, count, row_start, end, NOTHING)
        start = end
        if end == row_start + width:
            row_start = end
    return count


@kernel
def _sift(
    in_ends: Array,
    in_ids: Array,
    other_ends: Array,
    other_ids: Array,
    width: int,
    shift: int,
    same: int,
    keep_void: int,
    ends: Array,
    ids: Array,
) -> int:
    """Keep the pixels whose id is (or, without `same`, is not) that of `other`, `shift` pixels
    on. Outside the image, `other` is NOTHING. `shift` is a whole number of rows."""
    size = int(in_ends[len(in_ends) - 1])
    count, run, other, position, row_start = 0, 0, 0, 0, 0
    while position < size:
        if count == len(ends):
            return -1
        value, end, seen = in_ids[at(run)], int(in_ends[at(run)]), NOTHING
        if 0 <= position + shift < size:
            while other_ends[at(other)] <= position + shift:
                other += 1
            seen, end = other_ids[at(other)], min(end, int(other_ends[at(other)]) - shift)
        kept = (value == seen) == (same != 0) or (keep_void != 0 and value == 0)
        count = _append(ends, ids, count, row_start, end, value if kept else NOTHING)
        run += int(end == in_ends[at(run)])
        position = end
        if end == row_start + width:
            row_start = end
    return count
