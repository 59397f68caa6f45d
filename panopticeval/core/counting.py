"""Counts over runs, kept in hash tables so that cost follows what occurs, not the range of ids."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from panopticeval.core.jit import at, inlined, kernel
from panopticeval.core.runs import Runs, RunTable
from panopticeval.core.tables import SEGMENT_WORDS, Ragged
from panopticeval.typedefs import Array

VOID = -1  # row of pixels with id 0
UNLISTED = -2  # row of pixels whose id has no entry

_LARGEST_ID = (1 << 63) - 1
_SMALLEST_TABLE, _LARGEST_KEPT_TABLE = 512, 1 << 20  # rows
_thread = threading.local()


class Measures(NamedTuple):
    """One row for each distinct id of a mask, void included, in order of first appearance."""

    ids: Array
    areas: Array
    boxes: Array  # (n, 4): x, y, width, height

    def area_by_id(self) -> dict[int, int]:
        return dict(zip(self.ids.tolist(), self.areas.tolist(), strict=True))


def count_pairs(gt: Runs, pred: Runs) -> Array:
    """(n, 3) int64 rows of truth id, predicted id and shared pixels, for masks of one shape."""
    if gt.shape != pred.shape:
        raise ValueError(f"masks of shapes {gt.shape} and {pred.shape} do not overlay")
    return _tabulate(3, _count_pairs, gt.ends, gt.ids, pred.ends, pred.ids)


def measure(runs: Runs) -> Measures:
    rows = _tabulate(7, _measure, runs.ends, runs.ids, runs.shape[-1])
    return Measures(rows[:, 0], rows[:, 2], rows[:, 3:])


def count_all_pairs(gt: RunTable, pred: RunTable) -> Ragged:
    """`count_pairs` for each two masks of two tables with the same shapes."""
    if gt.shapes != pred.shapes:
        raise ValueError("masks of different shapes do not overlay")
    return _tabulate_all(3, len(gt.shapes), _count_all_pairs, *gt[1:], *pred[1:])


def measure_all(masks: RunTable) -> tuple[Measures, Array]:
    """`measure` for each mask, joined; and the offsets of each mask's rows."""
    widths = np.array([shape[-1] if shape else 0 for shape in masks.shapes], np.int64)
    rows, offsets = _tabulate_all(7, len(widths), _measure_all, *masks[1:], widths)
    return Measures(rows[:, 0], rows[:, 2], rows[:, 3:]), offsets


def locate(
    listed: Array, listed_offsets: Array, found: Array, found_offsets: Array, column: int
) -> tuple[Array, Array]:
    """Look up one id column of `count_pairs` rows among the listed ids, image by image.

    Returns each found row's place in `listed` (or VOID, or UNLISTED) and each listed id's pixels.
    A listed 0 is a segment. Of a repeated id, the first entry takes all pixels.
    """
    longest = int(np.diff(listed_offsets).max(initial=0))
    slots = np.empty(4 << longest.bit_length(), np.int32)
    rows, areas = np.empty(len(found), np.int64), np.zeros(len(listed), np.int64)
    keys = np.zeros((len(listed), 2), np.int64)
    keys[:, 0] = listed
    _locate(keys, listed_offsets, found, found_offsets, column, slots, rows, areas)
    return rows, areas


def places_of(ids: Array, listed: Array) -> Array:
    """Each id's first place among the `listed` ones, or else VOID or UNLISTED."""
    places = np.empty(len(ids), np.int64)
    slots = np.empty(4 << len(listed).bit_length(), np.int32)
    _places(np.ascontiguousarray(ids), np.ascontiguousarray(listed, np.int64), slots, places)
    return places


def lists_exactly(packed: bytes, runs: Runs) -> bool:
    """Whether these SEGMENT bytes list each id of a mask once and no other, all within range."""
    words = np.frombuffer(packed, np.int64)
    table = np.empty(1 << (len(words) | 256).bit_length(), np.int64)  # roomy, for few collisions
    return bool(_lists_exactly(runs.ids, words, table))


def _tabulate(columns: int, fill: Callable[..., int], *inputs: Any) -> Array:
    # A thread keeps its table while that is of the right size: one image's resembles the last's.
    tables: dict[Any, Any] = _thread.__dict__
    slots, rows = tables.pop(columns, None) or _table(_SMALLEST_TABLE, columns)
    while (count := fill(*inputs, slots, rows)) < 0:
        slots, rows = _table(4 * len(rows), columns)
    if len(rows) <= min(max(_SMALLEST_TABLE, 8 * count), _LARGEST_KEPT_TABLE):
        tables[columns] = slots, rows
    return rows[:count].copy()


def _tabulate_all(columns: int, count: int, fill: Callable[..., int], *inputs: Any) -> Ragged:
    """`fill` goes on from the mask `done` until one needs more room, and returns that one."""
    capacity, done = _SMALLEST_TABLE, 0
    slots, rows = np.empty(4 * capacity, np.int32), np.empty((0, columns), np.int64)
    offsets = np.zeros(count + 1, np.int64)
    while True:
        used = int(offsets[done])
        expected = 64 * count if done == 0 else 2 * used * count // done
        grown = np.empty((max(expected, used) + capacity, columns), np.int64)
        grown[:used], rows = rows[:used], grown
        done = fill(*inputs, done, slots, rows, offsets)
        if done == count:
            return Ragged(rows[: offsets[count]], offsets)
        if offsets[done] + capacity <= len(rows):  # so it was the hash table that was too small
            capacity *= 4
            slots = np.empty(4 * capacity, np.int32)


def _table(capacity: int, columns: int) -> tuple[Array, Array]:
    return np.empty(4 * capacity, np.int32), np.empty((capacity, columns), np.int64)


@inlined
def _clear(slots: Array, size: int) -> None:
    for slot in range(size):
        slots[at(slot)] = -1


@inlined
def _probe(slots: Array, size: int, rows: Array, first: int, second: int) -> int:
    """The slot of the row that starts (first, second), or the empty slot where it belongs."""
    mixed = np.uint64(first) * np.uint64(0x9E3779B97F4A7C15)
    mixed += np.uint64(second) * np.uint64(0xC2B2AE3D27D4EB4F)
    slot = int(np.int64((mixed >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)))
    while slots[at(slot)] >= 0:
        row = at(slots[at(slot)])
        if (rows[row, 0] ^ first) | (rows[row, 1] ^ second) == 0:
            break
        slot = (slot + 1) & (size - 1)
    return slot


@inlined
def _hashed(key: int, size: int) -> int:
    mixed = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    return int(np.int64((mixed >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)))


@inlined
def _find(slots: Array, keys: Array, key: int) -> int:
    """As `_probe`, where slots hold places in `keys`."""
    slot = _hashed(key, len(slots))
    while slots[at(slot)] >= 0 and keys[at(slots[at(slot)])] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def _places(ids: Array, listed: Array, slots: Array, places: Array) -> int:
    _clear(slots, len(slots))
    for place in range(len(listed) - 1, -1, -1):
        slots[at(_find(slots, listed, listed[place]))] = place
    for run in range(len(ids)):
        found = slots[at(_find(slots, listed, ids[run]))]
        places[run] = found if found >= 0 else VOID if ids[run] == 0 else UNLISTED
    return 0


@inlined
def _seek(table: Array, key: int) -> int:
    """Where `key` is, or belongs, in a table in which each key is followed by its mark."""
    slot = _hashed(key, len(table)) & -2
    while table[at(slot)] != key and table[at(slot)] >= 0:
        slot = (slot + 2) & (len(table) - 1)
    return slot


@kernel
def _lists_exactly(ids: Array, words: Array, table: Array) -> int:
    """Void is in the table too, so that a sound mask never takes an unexpected branch."""
    _clear(table, len(table))
    table[at(_seek(table, 0))] = 0
    for word in range(0, len(words), SEGMENT_WORDS):
        slot = at(_seek(table, words[word]))
        if table[slot] >= 0 or not 0 < words[word] < _LARGEST_ID or words[word + 1] < -_LARGEST_ID:
            return 0
        table[slot] = words[word]
    for run in range(len(ids)):
        found = _seek(table, ids[run])
        if table[at(found)] < 0:
            return 0
        table[at(found + 1)] = 0
    for word in range(0, len(words), SEGMENT_WORDS):
        if table[at(_seek(table, words[word]) + 1)] < 0:
            return 0
    return 1


@inlined
def _add_cell(slots: Array, rows: Array, count: int, gt_id: int, pred_id: int, pixels: int) -> int:
    """Returns the new number of rows, for one more of which there must be room."""
    slot = at(_probe(slots, len(slots), rows, gt_id, pred_id))
    if slots[slot] < 0:
        rows[count, 0], rows[count, 1], rows[count, 2] = gt_id, pred_id, 0
        slots[slot] = count
        count += 1
    rows[at(slots[slot]), 2] += pixels
    return count


@kernel
def _count_pairs(
    gt_ends: Array, gt_ids: Array, pred_ends: Array, pred_ids: Array, slots: Array, rows: Array
) -> int:
    return _fill_pairs(gt_ends, gt_ids, pred_ends, pred_ids, slots, rows)


@kernel
def _count_all_pairs(
    gt_ends: Array,
    gt_ids: Array,
    gt_offsets: Array,
    pred_ends: Array,
    pred_ids: Array,
    pred_offsets: Array,
    first: int,
    slots: Array,
    rows: Array,
    offsets: Array,
) -> int:
    for image in range(first, len(offsets) - 1):
        g, g_stop = gt_offsets[image], gt_offsets[image + 1]
        p, p_stop = pred_offsets[image], pred_offsets[image + 1]
        room = rows[offsets[image] : offsets[image] + len(slots) // 4]
        count = _fill_pairs(
            gt_ends[g:g_stop],
            gt_ids[g:g_stop],
            pred_ends[p:p_stop],
            pred_ids[p:p_stop],
            slots,
            room,
        )
        if count < 0:
            return image
        offsets[image + 1] = offsets[image] + count
    return len(offsets) - 1


@inlined
def _fill_pairs(
    gt_ends: Array, gt_ids: Array, pred_ends: Array, pred_ids: Array, slots: Array, rows: Array
) -> int:
    _clear(slots, len(slots))
    count, g, p, position = 0, 0, 0, 0
    # Stepping without a branch is quickest, unless a run of the truth holds many predicted ones.
    is_speckled = len(pred_ends) > 4 * len(gt_ends)
    while g < len(gt_ends):
        gt_end, gt_id = gt_ends[at(g)], gt_ids[at(g)]
        while is_speckled and pred_ends[at(p)] < gt_end and count < len(rows):
            end = pred_ends[at(p)]
            count = _add_cell(slots, rows, count, gt_id, pred_ids[at(p)], end - position)
            position, p = end, p + 1
        if count == len(rows):
            return -1
        pred_end = pred_ends[at(p)]
        end = min(gt_end, pred_end)
        count = _add_cell(slots, rows, count, gt_id, pred_ids[at(p)], end - position)
        position = end
        g += int(gt_end <= pred_end)
        p += int(pred_end <= gt_end)
    return count


@kernel
def _measure(ends: Array, ids: Array, width: int, slots: Array, rows: Array) -> int:
    return _fill_measures(ends, ids, width, slots, rows)


@kernel
def _measure_all(
    ends: Array,
    ids: Array,
    run_offsets: Array,
    widths: Array,
    first: int,
    slots: Array,
    rows: Array,
    offsets: Array,
) -> int:
    for image in range(first, len(widths)):
        start, stop = run_offsets[image], run_offsets[image + 1]
        room = rows[offsets[image] : offsets[image] + len(slots) // 4]
        count = _fill_measures(ends[start:stop], ids[start:stop], widths[image], slots, room)
        if count < 0:
            return image
        offsets[image + 1] = offsets[image] + count
    return len(widths)


@inlined
def _fill_measures(ends: Array, ids: Array, width: int, slots: Array, rows: Array) -> int:
    """Fill rows of id, 0, area, x, y, width, height."""
    _clear(slots, len(slots))
    count, x, y = 0, 0, 0
    for run in range(len(ends)):
        stop = ends[run] - y * width
        slot = at(_probe(slots, len(slots), rows, ids[run], 0))
        if slots[slot] < 0:
            if count == len(rows):
                return -1
            rows[count, 0], rows[count, 1], rows[count, 2] = ids[run], 0, 0
            rows[count, 3], rows[count, 4], rows[count, 5] = x, y, stop
            slots[slot] = count
            count += 1
        row = at(slots[slot])
        rows[row, 2] += stop - x
        rows[row, 3] = min(rows[row, 3], x)
        rows[row, 5] = max(rows[row, 5], stop)
        rows[row, 6] = y + 1
        y += int(stop == width)
        x = 0 if stop == width else stop
    for done in range(count):
        rows[done, 5] -= rows[done, 3]
        rows[done, 6] -= rows[done, 4]
    return count


@kernel
def _locate(
    keys: Array,
    key_offsets: Array,
    found: Array,
    found_offsets: Array,
    column: int,
    slots: Array,
    rows: Array,
    areas: Array,
) -> int:
    for image in range(len(key_offsets) - 1):
        size = 2
        while size < 2 * (key_offsets[image + 1] - key_offsets[image]):
            size *= 2
        _clear(slots, size)
        for key in range(key_offsets[image], key_offsets[image + 1]):
            slot = _probe(slots, size, keys, keys[key, 0], 0)
            if slots[slot] < 0:
                slots[slot] = key
        for pair in range(found_offsets[image], found_offsets[image + 1]):
            row = slots[_probe(slots, size, keys, found[pair, column], 0)]
            if row >= 0:
                rows[pair] = row
                areas[row] += found[pair, 2]
            else:
                rows[pair] = VOID if found[pair, column] == 0 else UNLISTED
    return 0
