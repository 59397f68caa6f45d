"""Join the predictions of overlapping tiles into one Panoptic."""

from __future__ import annotations

import logging
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.counting import count_pairs, places_of
from panopticeval.core.linking import components
from panopticeval.core.painting import crop, paint, splice
from panopticeval.core.runs import MAX_PIXELS, Runs
from panopticeval.core.tables import Ragged, offsets_of, totals
from panopticeval.formats.panoptic import Panoptic
from panopticeval.schema.categories import Categories, check_known
from panopticeval.typedefs import Array

log = logging.getLogger("panopticeval")


class _Pieces(NamedTuple):
    """The segments of all tiles, numbered from 1; row 0 stands for void."""

    entries: list[dict[str, Any]]
    kinds: Array  # twice the category's place, plus 1 for a crowd
    is_region: Array  # stuff or a crowd
    is_cut: Array  # by an edge of its tile
    tiles: list[Runs]  # with these numbers as ids
    boxes: Array  # of each tile: top, left, bottom, right


@public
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
    pieces = _read_tiles(tiles, shape, Categories.of(categories).thing_flags())
    height, width = shape or pieces.boxes[:, 2:].max(axis=0).tolist()
    if height * width > MAX_PIXELS:
        raise PanopticEvalError(f"{width}x{height} is past the limit of {MAX_PIXELS:,} pixels.")
    neighbours = _neighbours(pieces.boxes)
    links = np.concatenate([_regions(pieces), *_links(pieces, neighbours, threshold)])
    leaders = components(len(pieces.entries), links)
    mosaic = _mosaic(pieces, neighbours, (height, width))
    # An object is described by the piece that shows most of it.
    shown = np.bincount(mosaic.ids, mosaic.lengths, len(leaders))
    order = np.lexsort((shown, leaders))[1:]
    largest = order[np.diff(leaders[order], append=-1) != 0]
    speakers = largest[shown[largest] > 0]
    if unseen := len(largest) - len(speakers):
        log.info("%d segments lay only where another tile decides, and were left out.", unseen)
    new_ids = np.zeros(len(leaders), np.int64)
    new_ids[leaders[speakers]] = np.arange(1, len(speakers) + 1)
    crowds = (pieces.kinds[speakers] & 1).tolist()
    entries = []
    for new_id, (at, crowd) in enumerate(zip(speakers.tolist(), crowds, strict=True), 1):
        entry = pieces.entries[at]
        entries.append(entry)
        entry["id"], entry["iscrowd"] = new_id, crowd
        entry.pop("area", None)
        entry.pop("bbox", None)
    return Panoptic.from_runs(mosaic.relabel(new_ids[leaders][mosaic.ids]), entries)


def _pair(value: Any, what: str) -> tuple[int, int]:
    try:
        first, second = map(operator.index, value)
    except (TypeError, ValueError):
        raise PanopticEvalError(f"{what} should be two integers, not {value!r:.60}.") from None
    if max(abs(first), abs(second)) > MAX_PIXELS:
        raise PanopticEvalError(f"{what} is past the limit of {MAX_PIXELS:,}.")
    return first, second


def _read_tiles(
    tiles: Iterable[Any], shape: tuple[int, int] | None, isthing: Mapping[int, bool]
) -> _Pieces:
    height, width = shape or (2 * MAX_PIXELS,) * 2
    entries: list[dict[str, Any]] = [{}]
    segments, cut, masks, boxes = [], [], [], []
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
        places = places_of(panoptic.runs.ids, panoptic.segments["id"])
        runs = panoptic.runs._replace(ids=np.where(places < 0, 0, places + len(entries)))
        entries += panoptic.segments_info
        segments.append(panoptic.segments)
        cut.append(_on_the_edge(runs))
        masks.append(_window(runs, (top, left), box))
        boxes.append(box)
    if not masks:
        raise PanopticEvalError("There are no tiles to stitch.")
    rows = Ragged.of(segments).rows
    known, classes = np.unique(rows["category"], return_inverse=True)
    check_known(known.tolist(), isthing)
    is_stuff = np.array([not isthing[category_id] for category_id in known.tolist()], bool)
    return _Pieces(
        entries,
        np.append(-1, 2 * classes + rows["crowd"]),
        np.append(False, is_stuff[classes] | rows["crowd"]),
        np.bincount(np.concatenate(cut), minlength=len(entries)) > 0,
        masks,
        np.array(boxes),
    )


def _on_the_edge(runs: Runs) -> Array:
    """The ids in the first and last rows and columns, with repeats."""
    height, width = runs.shape
    lasts = runs.ends.searchsorted(np.arange(height + 1, dtype=np.int32) * width, "right") - 1
    top, bottom = runs.ids[: lasts[1] + 1], runs.ids[lasts[-2] + 1 :]
    return np.concatenate([top, bottom, runs.ids[lasts[1:]], runs.ids[lasts[:-1] + 1]])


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


def _regions(pieces: _Pieces) -> Array:
    """Pairs of pieces that are stuff, or crowd, of one category."""
    regions = np.flatnonzero(pieces.is_region)
    _, firsts, kinds = np.unique(pieces.kinds[regions], return_index=True, return_inverse=True)
    return np.stack([regions[firsts][kinds], regions], axis=1)


def _links(pieces: _Pieces, neighbours: list[list[int]], threshold: float) -> Iterator[Array]:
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
        yield ids[(agree | is_part) & (kinds[:, 0] == kinds[:, 1]) & (ids[:, 0] > 0)]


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
