"""Masks as row-major runs, on which every later step costs per run and not per pixel."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from panopticeval.core.jit import at, differences, kernel, trailing_zeros
from panopticeval.core.scratch import LARGEST_KEPT
from panopticeval.typedefs import Array

MAX_PIXELS = 1 << 30  # 32768 × 32768; keeps positions and areas within int32
_FIRST_CAPACITY = 1 << 15
_buffers = threading.local()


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

    def remap(self, new_ids: Mapping[int, int], others: int | None = None) -> Runs:
        """A copy with these ids replaced. Any other id becomes `others`, or stays."""
        rest = self.ids if others is None else np.full(len(self.ids), others)
        if not new_ids:
            return self.relabel(rest)
        old, new = np.array(sorted(new_ids.items()), np.int64).T
        places = np.minimum(old.searchsorted(self.ids), len(old) - 1)
        return self.relabel(np.where(old[places] == self.ids, new[places], rest))


class RunTable(NamedTuple):
    """The runs of many masks in one array. A mask that is absent has no shape and no runs."""

    shapes: Sequence[tuple[int, ...] | None]
    ends: Array
    ids: Array
    offsets: Array  # mask `i` has the runs from `offsets[i]` up to `offsets[i + 1]`

    @classmethod
    def of(cls, masks: Sequence[Runs | None]) -> RunTable:
        present = [runs for runs in masks if runs is not None]
        counts = [0 if runs is None else len(runs.ends) for runs in masks]
        return cls(
            [None if runs is None else runs.shape for runs in masks],
            _joined([runs.ends for runs in present], np.int32),
            _joined([runs.ids for runs in present], np.int64),
            np.cumsum([0, *counts], dtype=np.int64),
        )

    @classmethod
    def join(cls, tables: Sequence[RunTable]) -> RunTable:
        if len(tables) == 1:
            return tables[0]
        return cls.of([runs for table in tables for runs in table.masks()])

    def masks(self) -> list[Runs | None]:
        bounds = self.offsets.tolist()
        return [
            None if shape is None else Runs(shape, self.ends[start:stop], self.ids[start:stop])
            for shape, start, stop in zip(self.shapes, bounds, bounds[1:], strict=False)
        ]

    def cut(self, count: int) -> tuple[RunTable, RunTable]:
        """The first `count` masks, and the others."""
        middle, offsets = self.offsets[count], self.offsets
        return (
            RunTable(
                self.shapes[:count], self.ends[:middle], self.ids[:middle], offsets[: count + 1]
            ),
            RunTable(
                self.shapes[count:], self.ends[middle:], self.ids[middle:], offsets[count:] - middle
            ),
        )


def _joined(parts: list[Array], dtype: type) -> Array:
    if len(parts) == 1:  # it may be a very large mask
        return parts[0]
    return np.concatenate(parts) if parts else np.empty(0, dtype)


class TooManyRunsError(Exception):
    """Raised in place of collecting more runs than were allowed."""


def collect_runs(
    shape: tuple[int, ...], fill: Callable[[Array, Array], int], most: int = MAX_PIXELS
) -> Runs:
    """Call `fill(ends, ids)` with ever larger buffers until it returns a count, not -1.

    The result is the caller's own: it never shares memory with another mask.
    """
    ends, ids = getattr(_buffers, "runs", None) or _grown(_FIRST_CAPACITY)
    while (count := fill(ends, ids)) < 0:
        # A kernel may want room for a whole row before it starts one.
        enough = min(most, math.prod(shape)) + shape[-1] + 3
        if len(ends) >= enough:
            break
        ends, ids = _grown(min(8 * len(ends) + 2 * shape[-1], enough))
    if not 0 <= count <= most:
        raise TooManyRunsError
    runs = Runs(shape, ends[:count], ids[:count])
    is_lent = ids.nbytes <= LARGEST_KEPT
    return runs.copy() if is_lent else runs


def _grown(capacity: int) -> tuple[Array, Array]:
    buffers = np.empty(capacity, np.int32), np.empty(capacity, np.int64)
    if buffers[1].nbytes <= LARGEST_KEPT:
        _buffers.runs = buffers
    return buffers


def runs_from_array(id_map: Array) -> Runs:
    """Runs of a non-empty integer array of at most MAX_PIXELS, in any layout or byte order."""
    return _scanned(_flat(id_map), id_map.shape, 0)


def runs_from_pairs(pairs: Array) -> tuple[Runs, Array]:
    """As `runs_from_array`, where the last axis holds two values for each pixel.

    Returns runs of the first value, cut wherever either changes, and each run's second value.
    """
    flat = _flat(pairs)
    runs = _scanned(flat, pairs.shape[:-1], 1)
    return runs, flat[2 * runs.ends.astype(np.int64) - 1].astype(np.int64, copy=False)


def _flat(array: Array) -> Array:
    flat = array.ravel()
    if flat.dtype.isnative and flat.flags.aligned:
        return flat
    return flat.astype(flat.dtype.newbyteorder("="))


def _scanned(flat: Array, shape: tuple[int, ...], shift: int) -> Runs:
    return collect_runs(shape, partial(_scan, flat, shape[-1], shift))


@kernel
def _scan(values: Array, width: int, shift: int, ends: Array, ids: Array) -> int:
    """A pixel is 1 << `shift` values, one or two. Comparing 64 at a time vectorises, and leaves
    one branch for each run and not for each pixel."""
    one, lag = np.uint64(1), 1 << shift
    count, row_last = 0, (width - 1) << shift
    for start in range(0, len(values), 64):
        if start + 64 + lag <= len(values):
            bits = differences(values, start, lag)
        else:
            bits = np.uint64(0)
            for step in range(min(64, len(values) - lag - start)):
                bits |= np.uint64(values[start + step] != values[start + step + lag]) << at(step)
        if shift:
            bits = (bits | bits >> one) & np.uint64(0x5555555555555555)
        while row_last < min(start + 64, len(values)):
            bits |= one << np.uint64(row_last - start)
            row_last += width << shift
        while bits:
            if count == len(ends):
                return -1
            last = start + trailing_zeros(bits)
            ends[at(count)] = (last >> shift) + 1
            ids[at(count)] = np.int64(values[at(last)])
            count += 1
            bits &= bits - one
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
