"""Paint, cut and overlay masks as runs, with no array of pixels.

A set of masks that may overlap is a Ragged of (start, stop) rows: each mask's spans of flat
positions, which do not overlap each other.
"""

from __future__ import annotations

import numpy as np

from panopticeval.core.jit import at, kernel
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged
from panopticeval.typedefs import Array


def span_areas(masks: Ragged) -> Array:
    covered = np.zeros(len(masks.rows) + 1, np.int64)
    np.cumsum(masks.rows[:, 1] - masks.rows[:, 0], out=covered[1:])
    return np.diff(covered[masks.offsets])


def spans_by_id(runs: Runs) -> tuple[Array, Ragged]:
    """The sorted ids of a mask, and the spans of each."""
    order = np.argsort(runs.ids, kind="stable")
    ids, starts = np.unique(runs.ids[order], return_index=True)
    rows = np.stack([runs.ends - runs.lengths, runs.ends], axis=1).astype(np.int64)
    return ids, Ragged(rows[order], np.append(starts, len(order)))


def stencil_spans(pixels: Array, left: int, top: int, size: tuple[int, int]) -> Array:
    """Column-major spans of a patch's pixels that are not 0, when it is laid at (left, top) on an
    image of `size`. What lies outside the image is cut off."""
    height, width = size
    inside = pixels[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    rows, columns = inside.shape
    is_set = np.zeros((rows + 2, columns + -columns % 8), np.uint8)
    np.not_equal(inside, 0, out=is_set[1:-1, :columns].view(bool))
    first, words = max(left, 0) * height + max(top, 0), is_set.view(np.uint64)
    edges = np.empty(8 * columns + 1, np.int64)
    while (count := _find_edges(is_set, words, first, height, edges)) >= len(edges):
        edges = np.empty(count + 1, np.int64)
    edges[:count].sort()
    return edges[:count].reshape(-1, 2)


@kernel
def _find_edges(is_set: Array, words: Array, first: int, height: int, edges: Array) -> int:
    """A span starts or stops where a pixel differs from the one above it. `words` are the same
    pixels, eight at a time. Returns the number of edges; the last place in `edges` is spare."""
    count, spare = 0, len(edges) - 1
    for row in range(len(words) - 1):
        for word in range(words.shape[1]):
            if words[at(row), at(word)] == words[at(row + 1), at(word)]:
                continue
            for column in range(8 * word, 8 * word + 8):
                edges[at(min(count, spare))] = first + column * height + row
                count += int(is_set[at(row), at(column)] != is_set[at(row + 1), at(column)])
    return count


def column_spans(spans: Array, width: int, left: int, top: int, size: tuple[int, int]) -> Array:
    """As `stencil_spans`, from the row-major spans of a patch that is `width` pixels wide."""
    # Between these pairs, the patch differs from itself moved down by a row.
    bounds = np.concatenate([spans.ravel(), spans.ravel() + width])
    bounds.sort()
    starts, lengths = bounds[::2], bounds[1::2] - bounds[::2]
    positions = (starts + lengths - lengths.cumsum()).repeat(lengths)
    rows, columns = np.divmod(positions + np.arange(len(positions)), width)
    rows, columns = np.minimum(np.maximum(rows + top, 0), size[0]), columns + left
    edges = (columns * size[0] + rows)[(columns >= 0) & (columns < size[1])]
    edges.sort()
    pairs = edges.reshape(-1, 2)
    return pairs.compress(pairs[:, 0] < pairs[:, 1], axis=0)


def unite(parts: Ragged, owners: Array, count: int) -> Ragged:
    """`count` masks, each the union of the parts that `owners` gives to it."""
    # With the owner in the high bits, all masks lie apart on one line.
    bases = np.repeat(owners << 32, np.diff(parts.offsets))
    starts, stops = (np.sort(bases + parts.rows[:, side], kind="stable") for side in (0, 1))
    gaps = np.ones(len(starts) + 1, bool)
    gaps[1:-1] = starts[1:] > stops[:-1]
    starts, stops = starts[gaps[:-1]], stops[gaps[1:]]
    rows = np.stack([starts, stops], axis=1) & 0xFFFFFFFF
    return Ragged(rows, starts.searchsorted(np.arange(count + 1) << 32))


def paint(
    masks: Ragged,
    shape: tuple[int, int],
    order: Array,
    most_covered: Array | None = None,
    least_free: Array | None = None,
) -> tuple[Runs, Array]:
    """Give each mask of `order` in turn the pixels that are still free.

    A mask is passed over if more than its `most_covered` share is taken, or fewer than its
    `least_free` pixels are left. Returns runs in which mask `i` has id `i + 1` (neighbours may be
    equal), and the pixels that each mask got.
    """
    count = len(masks.offsets) - 1
    row_bounds = np.arange(shape[0] + 1) * shape[1]
    # Between two neighbouring bounds lies a cell, which each mask covers wholly or not at all.
    positions = np.concatenate([masks.rows.reshape(-1), row_bounds], dtype=np.int64)
    keys = positions << 32 | np.arange(len(positions))  # sorting is much quicker than argsort
    keys.sort()
    bounds, cells = np.empty(len(keys), np.int32), np.empty(len(keys), np.int64)
    bounds = bounds[: _number_bounds(keys, bounds, cells)]
    owners, won = np.zeros(len(bounds) - 1, np.int64), np.zeros(count, np.int64)
    most_covered = np.ones(count) if most_covered is None else most_covered
    least_free = np.zeros(count) if least_free is None else least_free
    _claim(cells, masks.offsets, bounds, order, most_covered, least_free, owners, won)
    return Runs(shape, bounds[1:], owners), won


def erase(masks: Ragged, shape: tuple[int, int], erasers: Array) -> Ragged:
    """Each mask without the pixels that a later one of the `erasers` covers."""
    latest, _ = paint(masks, shape, erasers[::-1].copy())
    starts, stops = masks.rows.T
    first = latest.ends.searchsorted(starts, "right")
    counts = latest.ends.searchsorted(stops, "left") - first + 1
    # Cut each span into the runs of `latest` that it crosses.
    spans = np.repeat(np.arange(len(starts)), counts)
    runs = first[spans] + np.arange(len(spans)) - (counts.cumsum() - counts)[spans]
    piece_starts = np.maximum(starts[spans], (latest.ends - latest.lengths)[runs])
    piece_stops = np.minimum(stops[spans], latest.ends[runs])
    owners = masks.images[spans]
    is_kept = latest.ids[runs] - 1 <= owners
    rows = np.stack([piece_starts, piece_stops], axis=1)[is_kept]
    return Ragged(rows, owners[is_kept].searchsorted(np.arange(len(masks.offsets))))


def paint_planes(runs: Runs, planes: Array, count: int) -> Array:
    """`count` boolean masks, each true on the runs that `planes` sends to it."""
    masks = np.zeros((count, int(runs.ends[-1])), np.uint8)
    _fill(runs.ends, planes, masks)
    return masks.view(bool).reshape(count, *runs.shape)


def splice(ends: Array, ids: Array, starts: Array, stops: Array, shape: tuple[int, int]) -> Runs:
    """A mask made of these non-empty spans of some runs, end to end. No span crosses its rows."""
    first, last = ends.searchsorted(starts, "right"), ends.searchsorted(stops, "left")
    count = int((last - first).sum()) + len(starts)
    new_ends, new_ids = np.empty(count, np.int32), np.empty(count, np.int64)
    _splice(ends, ids, starts, stops, first, new_ends, new_ids)
    return Runs(shape, new_ends, new_ids)


def crop(runs: Runs, top: int, left: int, bottom: int, right: int) -> Runs:
    starts = (np.arange(top, bottom) * runs.shape[1] + left).astype(np.int32)
    return splice(
        runs.ends, runs.ids, starts, starts + (right - left), (bottom - top, right - left)
    )


def overlay(high: Runs, low: Runs) -> Runs:
    """Two masks of one shape as one, with ids `high << 32 | low`."""
    room = len(high.ends) + len(low.ends)
    ends, ids = np.empty(room, np.int32), np.empty(room, np.int64)
    count = _merge(high.ends, high.ids, low.ends, low.ids, ends, ids)
    return Runs(high.shape, ends[:count], ids[:count])


@kernel
def _merge(
    high_ends: Array, high_ids: Array, low_ends: Array, low_ids: Array, ends: Array, ids: Array
) -> int:
    count, high, low = 0, 0, 0
    while high < len(high_ends) and low < len(low_ends):
        end = min(high_ends[at(high)], low_ends[at(low)])
        ends[at(count)], ids[at(count)] = end, high_ids[at(high)] << 32 | low_ids[at(low)]
        high += int(high_ends[at(high)] == end)
        low += int(low_ends[at(low)] == end)
        count += 1
    return count


@kernel
def _splice(
    ends: Array,
    ids: Array,
    starts: Array,
    stops: Array,
    first: Array,
    new_ends: Array,
    new_ids: Array,
) -> int:
    count, length = 0, 0
    for span in range(len(starts)):
        run, end, shift = first[span], -1, length - int(starts[span])
        while end < stops[span]:
            end = min(int(ends[at(run)]), int(stops[span]))
            new_ends[at(count)], new_ids[at(count)] = end + shift, ids[at(run)]
            count, run = count + 1, run + 1
        length = end + shift
    return 0


@kernel
def _fill(ends: Array, planes: Array, masks: Array) -> int:
    start = 0
    for run in range(len(ends)):
        if planes[run] >= 0:
            plane = at(planes[run])
            for pixel in range(start, ends[run]):
                masks[plane, at(pixel)] = 1
        start = ends[run]
    return 0


@kernel
def _number_bounds(keys: Array, bounds: Array, cells: Array) -> int:
    """From sorted `position << 32 | place`: the distinct positions, and which each place has."""
    count, previous = 0, -1
    for turn in range(len(keys)):
        position = keys[turn] >> 32
        count += int(position != previous)
        bounds[at(count - 1)], previous = position, position
        cells[at(keys[turn] & 0xFFFFFFFF)] = count - 1
    return count


@kernel
def _claim(
    cells: Array,
    offsets: Array,
    bounds: Array,
    order: Array,
    most_covered: Array,
    least_free: Array,
    owners: Array,
    won: Array,
) -> int:
    """Span `s` covers the cells from `cells[2 * s]` up to `cells[2 * s + 1]`."""
    for turn in range(len(order)):
        mask, area, free = order[turn], 0, 0
        for span in range(offsets[mask], offsets[mask + 1]):
            for cell in range(cells[at(2 * span)], cells[at(2 * span + 1)]):
                length = int(bounds[at(cell + 1)] - bounds[at(cell)])
                area += length
                free += length if owners[at(cell)] == 0 else 0
        if free == 0 or free < least_free[mask] or (area - free) / area > most_covered[mask]:
            continue
        won[mask] = free
        for span in range(offsets[mask], offsets[mask + 1]):
            for cell in range(cells[at(2 * span)], cells[at(2 * span + 1)]):
                if owners[at(cell)] == 0:
                    owners[at(cell)] = mask + 1
    return 0
