"""Join the predictions of overlapping tiles into one Panoptic."""

from __future__ import annotations

import itertools
import logging
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.counting import count_pairs
from panopticeval.core.painting import crop, paint, splice
from panopticeval.core.runs import MAX_PIXELS, Runs
from panopticeval.core.tables import Ragged, offsets_of, totals
from panopticeval.data.panoptic import Panoptic
from panopticeval.schema.categories import Categories, check_known
from panopticeval.typedefs import Array

log = logging.getLogger("panopticeval")


class _Pieces(NamedTuple):
    """The segments of all tiles, numbered from 1; row 0 stands for void."""

    records: list[dict[str, Any]]
    kinds: Array  # equal where category and crowd flag are
    is_cut: Array  # by an edge of its tile
    tiles: list[Runs]  # with these numbers as ids
    boxes: Array  # of each tile: top, left, bottom, right


def stitch(
    tiles: Iterable[tuple[Panoptic, tuple[int, int]]],
    categories: Any,
    *,
    shape: tuple[int, int] | None = None,
    threshold: float = 0.5,
) -> Panoptic:
    """Join tiles, each a Panoptic with the (top, left) of its corner in the image.

    A pixel takes its segment from the tile in which it lies deepest. Segments of one category are
    united if, where both tiles see, their IoU exceeds `threshold`, or that share of a piece that
    its tile cut off lies in the other. Each category of stuff gives one segment.

    `categories` are COCO dicts, or a dataset. `shape` is the image's (height, width), by default
    as far as the tiles reach; padding beyond it is cut off.
    """
    if not 0 <= threshold < 1:
        raise PanopticEvalError(f"threshold is a fraction from 0 up to below 1, not {threshold}.")
    shape = None if shape is None else _pair(shape, "shape")
    isthing, pieces = Categories.of(categories).thing_flags(), _read_tiles(tiles, shape)
    check_known((record["category_id"] for record in pieces.records[1:]), isthing)
    height, width = shape or pieces.boxes[:, 2:].max(axis=0).tolist()
    if height * width > MAX_PIXELS:
        raise PanopticEvalError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels.")
    neighbours = _neighbours(pieces.boxes)
    links = itertools.chain(_regions(pieces, isthing), _links(pieces, neighbours, threshold))
    leaders = _leaders(len(pieces.records), links)
    mosaic = _mosaic(pieces, neighbours, (height, width))
    shown = np.bincount(mosaic.ids, mosaic.lengths, len(leaders))
    # An object is described by the piece that shows most of it.
    by_size = (at for at in np.argsort(shown, kind="stable").tolist() if at and shown[at])
    speakers = dict(sorted({leaders[at]: at for at in by_size}.items()))
    new_ids = {leader: at for at, leader in enumerate(speakers, 1)}
    entries = [{**pieces.records[at], "id": new_ids[leader]} for leader, at in speakers.items()]
    if unseen := len(set(leaders[1:]) - speakers.keys()):
        log.info("%d segments lay only where another tile decides, and were left out.", unseen)
    ids = np.array([new_ids.get(leader, 0) for leader in leaders])
    return Panoptic.from_runs(mosaic.relabel(ids[mosaic.ids]), entries)


def _pair(value: Any, what: str) -> tuple[int, int]:
    try:
        first, second = map(operator.index, value)
    except (TypeError, ValueError):
        raise PanopticEvalError(f"{what} should be two integers, not {value!r:.60}.") from None
    if max(abs(first), abs(second)) > MAX_PIXELS:
        raise PanopticEvalError(f"{what} is past the limit of {MAX_PIXELS:,}.")
    return first, second


def _read_tiles(tiles: Iterable[Any], shape: tuple[int, int] | None) -> _Pieces:
    height, width = shape or (2 * MAX_PIXELS,) * 2
    records: list[dict[str, Any]] = [{}]
    kinds: dict[tuple[int, int], int] = {}
    numbered_kinds, is_cut, masks, boxes = [-1], [False], [], []
    for at, tile in enumerate(tiles):
        is_pair = isinstance(tile, Sequence) and len(tile) == 2 and isinstance(tile[0], Panoptic)
        if not is_pair or len(tile[0].shape) != 2:
            raise PanopticEvalError(f"Tile {at} should be (a 2-D Panoptic, (top, left)).")
        panoptic, (top, left) = tile[0], _pair(tile[1], f"The (top, left) of tile {at}")
        tall, wide = panoptic.shape
        box = (max(top, 0), max(left, 0), min(top + tall, height), min(left + wide, width))
        if box[0] >= box[2] or box[1] >= box[3]:
            raise PanopticEvalError(
                f"Tile {at}, at (top, left) = {top, left}, is outside the image."
            )
        numbers = {}
        for record in panoptic.full_records():
            numbers[record["id"]] = len(records)
            x, y, w, h = record.pop("bbox")
            del record["area"]
            is_cut.append(x == 0 or y == 0 or x + w == wide or y + h == tall)
            kind = (record["category_id"], record["iscrowd"])
            numbered_kinds.append(kinds.setdefault(kind, len(kinds)))
            records.append(record)
        masks.append(_window(panoptic.runs.remap(numbers), (top, left), box))
        boxes.append(box)
    if not masks:
        raise PanopticEvalError("There are no tiles to stitch.")
    return _Pieces(records, np.array(numbered_kinds), np.array(is_cut), masks, np.array(boxes))


def _window(tile: Runs, corner: Sequence[int], box: Sequence[int]) -> Runs:
    """The part of a tile, with this corner, that lies in a box of the image."""
    top, left = corner[:2]
    if (box[2] - box[0], box[3] - box[1]) == tile.shape:
        return tile
    return crop(tile, box[0] - top, box[1] - left, box[2] - top, box[3] - left)


def _neighbours(boxes: Array) -> list[list[int]]:
    """The tiles that each tile overlaps."""
    overlapping, touching = [], []
    # Only tiles that start nearby along the image's longer side can meet.
    axis = int(np.ptp(boxes[:, :2], axis=0).argmax())
    order = np.argsort(boxes[:, axis], kind="stable")
    starts, longest = boxes[order, axis], (boxes[:, axis + 2] - boxes[:, axis]).max()
    for at, box in enumerate(boxes):
        near = np.sort(order[slice(*starts.searchsorted((box[axis] - longest, box[axis + 2] + 1)))])
        tall, wide = (np.minimum(box[2:], boxes[near, 2:]) - np.maximum(box[:2], boxes[near, :2])).T
        least = np.minimum(tall, wide)
        overlapping.append([i for i in near[least > 0].tolist() if i != at])
        touching += [(at, i) for i in near[(least == 0) & (tall + wide > 0)].tolist()]
    for first, second in touching:
        if set(overlapping[first]).isdisjoint(overlapping[second]):
            raise PanopticEvalError(
                f"Tiles {first} and {second} touch but do not overlap, so nothing shows which of "
                "their objects are one. Use a stride smaller than the tile."
            )
    return overlapping


def _regions(pieces: _Pieces, isthing: Mapping[int, bool]) -> Iterator[list[int]]:
    """Pairs of pieces that are stuff, or crowd, of one category."""
    firsts: dict[int, int] = {}
    for at, (record, kind) in enumerate(zip(pieces.records, pieces.kinds.tolist(), strict=True)):
        if at and (record["iscrowd"] or not isthing[record["category_id"]]):
            yield [firsts.setdefault(kind, at), at]


def _links(pieces: _Pieces, neighbours: list[list[int]], threshold: float) -> Iterator[list[int]]:
    """Pairs of pieces that are one object."""
    boxes = pieces.boxes.tolist()
    for first, second in ((a, b) for a, near in enumerate(neighbours) for b in near if a < b):
        one, other = boxes[first], boxes[second]
        box = (*map(max, one[:2], other[:2]), *map(min, one[2:], other[2:]))
        table = count_pairs(*(_window(pieces.tiles[at], boxes[at], box) for at in (first, second)))
        ids, shared = table[:, :2], table[:, 2]
        distinct, rows = np.unique(ids.T.reshape(-1), return_inverse=True)
        seen = totals(rows, np.tile(shared, 2), len(distinct))[rows].reshape(2, -1).T
        agree = shared > threshold * (seen.sum(axis=1) - shared)
        # A tile that cuts an object can see it as several, each within the other tile's one.
        is_part = ((shared[:, None] > threshold * seen) & pieces.is_cut[ids]).any(axis=1)
        kinds = pieces.kinds[ids]
        yield from ids[(agree | is_part) & (kinds[:, 0] == kinds[:, 1]) & (ids[:, 0] > 0)].tolist()


def _leaders(count: int, links: Iterable[list[int]]) -> list[int]:
    """The lowest number that each of `count` is linked to, however indirectly."""
    parents = list(range(count))

    def root(number: int) -> int:
        while parents[number] != number:
            parents[number] = parents[parents[number]]
            number = parents[number]
        return number

    for link in links:
        low, high = sorted(map(root, link))
        parents[high] = low
    return [root(number) for number in range(count)]


def _core(box: list[int], near: Iterable[list[int]]) -> list[int]:
    """A tile up to the middle of its overlap with each neighbour."""
    core = list(box)
    for other in near:
        for start, stop in ((0, 2), (1, 3)):
            if other[start] < box[start] and other[stop] < box[stop]:
                core[start] = max(core[start], (box[start] + other[stop]) // 2)
            elif other[start] > box[start] and other[stop] > box[stop]:
                core[stop] = min(core[stop], (other[start] + box[stop]) // 2)
    return core


def _mosaic(pieces: _Pieces, neighbours: list[list[int]], shape: tuple[int, int]) -> Runs:
    """Each pixel's piece. Cores come first; whole tiles fill what an irregular layout leaves."""
    boxes, width = pieces.boxes.tolist(), shape[1]
    cores = [
        _core(box, (boxes[i] for i in near)) for box, near in zip(boxes, neighbours, strict=True)
    ]
    rows = [
        np.arange(top, bottom if left < right else top)[:, None] * width + (left, right)
        for top, left, bottom, right in cores + boxes
    ]
    claims, _ = paint(Ragged.of(rows), shape, np.arange(len(rows)))
    # One more tile, a row of void, serves what no tile covers.
    owners = claims.relabel(np.where(claims.ids > 0, (claims.ids - 1) % len(boxes), len(boxes)))
    tiles = [*pieces.tiles, Runs.filled((1, width))]
    offsets = offsets_of(int(tile.ends[-1]) for tile in tiles)
    top, left, _, right = np.array([*boxes, (0, 0, 0, 0)])[owners.ids].T
    y, x = np.divmod(owners.ends - owners.lengths, width)
    starts = offsets[owners.ids] + (y - top) * (right - left) + x - left
    ends = np.concatenate(
        [tile.ends.astype(np.int64) + at for tile, at in zip(tiles, offsets[:-1], strict=True)]
    )
    ids = np.concatenate([tile.ids for tile in tiles])
    return splice(ends, ids, starts, starts + owners.lengths, shape)
