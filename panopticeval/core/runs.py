"""Masks as row-major runs, on which every later step costs per run and not per pixel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from panopticeval.core.jit import Array, at, kernel
from panopticeval.core.scratch import scratch

MAX_PIXELS = 1 << 30  # 32768 × 32768; keeps positions and areas within int32


class Runs(NamedTuple):
    """Run `i` holds `ids[i]` up to flat position `ends[i]`, exclusive.

    No run is empty or passes the end of a row (the last axis), and neighbours in a row differ,
    so equal masks have equal runs.
    """

    shape: tuple[int, ...]
    ends: Array  # int32
    ids: Array  # int64

    @classmethod
    def filled(cls, shape: tuple[int, ...], value: int = 0) -> Runs:
        """A mask that holds one id throughout."""
        ends = np.arange(1, math.prod(shape[:-1]) + 1, dtype=np.int32) * np.int32(shape[-1])
        return cls(shape, ends, np.full(len(ends), value, np.int64))

    @property
    def lengths(self) -> Array:
        lengths = self.ends.copy()
        lengths[1:] -= self.ends[:-1]
        return lengths

    def copy(self) -> Runs:
        return Runs(self.shape, self.ends.copy(), self.ids.copy())

    def paint(self, values: Array) -> Array:
        """Pixels, given one value (or row of values, such as a colour) for each run."""
        return np.repeat(values, self.lengths, axis=0).reshape(*self.shape, *values.shape[1:])

    def relabel(self, ids: Array) -> Runs:
        """The same mask with a new id for each run; neighbours that became equal are joined."""
        ends, ids = self.ends.copy(), ids.astype(np.int64)
        count = _join(ends, ids, self.shape[-1])
        return Runs(self.shape, ends[:count], ids[:count])


def collect_runs(shape: tuple[int, ...], slot: str, fill: Callable[[Array, Array], int]) -> Runs:
    """Call `fill(ends, ids)` with ever larger scratch buffers until it returns a count, not -1.

    The result lies in this thread's buffers for `slot`; `copy()` it to keep it.
    """
    capacity = max(1 << 15, 2 * shape[-1])
    while True:
        ends = scratch(slot + ".ends", capacity, np.int32)
        ids = scratch(slot + ".ids", capacity, np.int64)
        room = min(len(ends), len(ids))
        count = fill(ends[:room], ids[:room])
        if count >= 0:
            return Runs(shape, ends[:count], ids[:count])
        capacity = min(8 * room, math.prod(shape) + shape[-1] + 3)


def runs_from_array(id_map: Array) -> Runs:
    """Runs of a non-empty integer array of at most MAX_PIXELS, in any layout or byte order."""
    native = np.require(id_map, id_map.dtype.newbyteorder("="), ["C", "A"])
    flat, width = native.reshape(-1), native.shape[-1]
    runs = collect_runs(native.shape, "array", lambda ends, ids: _scan(flat, width, ends, ids))
    return runs.copy()


@kernel
def _scan(pixels: Array, width: int, ends: Array, ids: Array) -> int:
    count = 0
    row_end = width
    while row_end <= len(pixels):
        if count + width > len(ends):
            return -1
        position = row_end - width
        while position < row_end:
            value = pixels[at(position)]
            position += 1
            while position + 16 <= row_end:
                differ = False
                for step in range(16):
                    differ |= pixels[at(position + step)] != value
                if differ:
                    break
                position += 16
            while position < row_end and pixels[at(position)] == value:
                position += 1
            ends[at(count)] = position
            ids[at(count)] = np.int64(value)
            count += 1
        row_end += width
    return count


@kernel
def _join(ends: Array, ids: Array, width: int) -> int:
    """Drop, in place, each run that the next one in its row continues."""
    count = 0
    row_end = width
    for run in range(len(ends)):
        last_in_row = ends[run] == row_end
        if last_in_row or ids[run] != ids[run + 1]:
            ends[count] = ends[run]
            ids[count] = ids[run]
            count += 1
        if last_in_row:
            row_end += width
    return count
