"""Segment tables and overlaps: all that an evaluation keeps of its images."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from panopticeval.core.packing import pack_segments
from panopticeval.core.runs import Runs
from panopticeval.typedefs import Array, ImageId, Record

# One `segments_info` entry. `area` and `score` are as declared, NaN where absent. `category` is
# an id as read, and a position among the categories once `Categories` has mapped it.
SEGMENT = np.dtype(
    [
        ("id", "<i8"),
        ("category", "<i8"),
        ("area", "<f8"),
        ("score", "<f8"),
        ("crowd", "?"),
        ("fused", "?"),
    ],
    align=True,
)
SEGMENT_WORDS = SEGMENT.itemsize // 8
# What an entry says beyond that, for the validator.
# `box` is NaN where absent and infinite where it is not four numbers; `isthing` is -1 where
# absent. `quoted` marks a number written as text, which we read and panopticapi does not.
DETAIL = np.dtype(
    [
        ("box", "<f8", 4),
        ("isthing", "i1"),
        ("has_area", "?"),
        ("has_crowd", "?"),
        ("quoted", "?"),
    ],
    align=True,
)


class Segmentation(NamedTuple):
    """A mask and its SEGMENT rows exactly as given, for the scoring rules to judge."""

    runs: Runs
    segments: Array
    entries: list[Record] | None = None  # beside the rows, where their other keys are wanted

    @classmethod
    def of(cls, runs: Runs, entries: list[Record]) -> Segmentation:
        """From validated `segments_info` entries."""
        return cls(runs, np.frombuffer(bytearray(pack_segments(entries)), SEGMENT), entries)


def unused_id(taken: Container[int], lowest: int = 1) -> int:
    return next(i for i in itertools.count(lowest) if i not in taken)


def offsets_of(counts: Iterable[int]) -> Array:
    return np.fromiter(itertools.accumulate(counts, initial=0), np.int64)


class Ragged(NamedTuple):
    """Rows of many images in one array: image `i` has `rows[offsets[i]:offsets[i + 1]]`."""

    rows: Array
    offsets: Array

    @classmethod
    def of(cls, parts: Sequence[Array]) -> Ragged:
        """Join one array for each image; there is at least one."""
        return cls(_concatenate(parts), offsets_of(map(len, parts)))

    @classmethod
    def join(cls, parts: Sequence[Ragged]) -> Ragged:
        counts = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(_concatenate([part.rows for part in parts]), _offsets(counts))

    @property
    def images(self) -> Array:
        """The image of each row."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def part(self, image: int) -> Array:
        return self.rows[self.offsets[image] : self.offsets[image + 1]]

    def between(self, first: int, stop: int) -> Ragged:
        """These consecutive images, without a copy of their rows."""
        offsets = self.offsets[first : stop + 1]
        return Ragged(self.rows[offsets[0] : offsets[-1]], offsets - offsets[0])

    def take(self, images: Array) -> Ragged:
        """These images, in this order. Image -1 has no rows."""
        starts = self.offsets[images]
        counts = np.where(images < 0, 0, self.offsets[images + 1] - starts)
        offsets = _offsets(counts)
        rows = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
        return Ragged(_opaque(self.rows).take(rows, axis=0).view(self.rows.dtype), offsets)

    def keep(self, wanted: Array) -> Ragged:
        """The same images with only the rows where `wanted` is true."""
        rows = _opaque(self.rows).compress(wanted, axis=0).view(self.rows.dtype)
        return Ragged(rows, _offsets(wanted)[self.offsets])

    def copy(self) -> Ragged:
        return Ragged(_opaque(self.rows).copy().view(self.rows.dtype), self.offsets)


def _offsets(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def _opaque(rows: Array) -> Array:
    """NumPy compares and copies records field by field, many times slower than their bytes."""
    return rows if rows.dtype.names is None else rows.view(f"V{rows.itemsize}")


def _concatenate(parts: Sequence[Array]) -> Array:
    joined = np.concatenate(list(map(_opaque, parts)))
    return joined if parts[0].dtype.names is None else joined.view(parts[0].dtype)


class Spool:
    """An array of unknown length, gathered from parts that need not all be held.

    Past a small size it reserves far more than it needs. Pages cost nothing until they are
    written, whereas growing in steps would leave the heap full of holes.
    """

    def __init__(self, dtype: Any) -> None:
        self._dtype, self._bytes, self._size = np.dtype(dtype), np.empty(0, np.uint8), 0

    def __len__(self) -> int:
        return self._size // self._dtype.itemsize

    def add(self, part: Array) -> None:
        end = self._size + part.nbytes
        if end > len(self._bytes):
            room = np.empty(max(2 * end, 40 << 20 if self._size >> 21 else 0), np.uint8)
            room[: self._size], self._bytes = self._bytes[: self._size], room
        self._bytes[self._size : end], self._size = np.ascontiguousarray(part).view(np.uint8), end

    def finish(self) -> Array:
        self._bytes.resize(self._size, refcheck=False)
        return self._bytes.view(self._dtype)


class Pairs(NamedTuple):
    """The non-zero cells of an overlap table. A side is a segment's row, VOID or UNLISTED."""

    gt: Array
    pred: Array
    pixels: Array

    def renumber(self, gt_rows: Array, pred_rows: Array) -> Pairs:
        """Send each segment to a new row, and add up the cells that then coincide."""
        span = int(pred_rows.max(initial=0)) + 3
        keys = (lookup(gt_rows, self.gt) + 2) * span + lookup(pred_rows, self.pred) + 2
        cells, inverse = np.unique(keys, return_inverse=True)
        return Pairs(cells // span - 2, cells % span - 2, totals(inverse, self.pixels, len(cells)))


def lookup(values: Array, rows: Array) -> Array:
    """`values[rows]`, with VOID and UNLISTED passing through unchanged."""
    return np.append(values, (-2, -1))[rows]


def totals(rows: Array, pixels: Array, length: int) -> Array:
    """Pixels summed for each of `length` rows, leaving out VOID and UNLISTED."""
    return np.bincount(rows + 2, pixels, length + 2)[2:].astype(np.int64)


def codes_of(*columns: Array) -> Array:
    """Number the distinct rows of some columns from 0, in sorted order."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        distinct, inverse = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(distinct) + inverse, return_inverse=True)[1]
    return codes


@dataclass(frozen=True)
class Overlaps:
    """Sound segment tables of some images, and the pixels that their segments share.

    In `gt` and `pred`, ids are unique within an image, `category` is a position among the
    categories, and `area` is the one that IoU uses. Rows in `pairs` count through all images.
    `bands` is the like table for boundary bands, where Boundary PQ was asked for, and `sizes`
    each image's pixels, where Parsing Covering was.
    """

    image_ids: list[ImageId]
    gt: Ragged
    pred: Ragged
    pairs: Pairs
    bands: Pairs | None = None
    sizes: Array | None = None

    @classmethod
    def join(cls, parts: Iterable[Overlaps]) -> Overlaps:
        """Parts are appended as they come, so that they need never all be held as well."""
        image_ids: list[ImageId] = []
        gt, pred = Spool(SEGMENT), Spool(SEGMENT)
        gt_counts, pred_counts, sizes = (Spool(np.int64) for _ in range(3))
        # Rows wait in half the room, since whatever makes the parts needs memory too.
        pairs, bands = ([Spool(np.int32), Spool(np.int32), Spool(np.int64)] for _ in range(2))
        has_bands = False
        for part in parts:
            has_bands = part.bands is not None
            for columns, table in ((pairs, part.pairs), (bands, part.bands)):
                if table is not None:
                    columns[0].add((table.gt + len(gt) * (table.gt >= 0)).astype(np.int32))
                    columns[1].add((table.pred + len(pred) * (table.pred >= 0)).astype(np.int32))
                    columns[2].add(table.pixels)
            image_ids += part.image_ids
            if part.sizes is not None:
                sizes.add(part.sizes)
            for rows, counts, side in ((gt, gt_counts, part.gt), (pred, pred_counts, part.pred)):
                rows.add(side.rows)
                counts.add(np.diff(side.offsets))
                if len(rows) >> 31:
                    raise MemoryError("An evaluation holds fewer than 2**31 segments a side.")

        def widened(columns: list[Spool]) -> Pairs:
            return Pairs(*(columns.pop(0).finish().astype(np.int64, copy=False) for _ in range(3)))

        return cls(
            image_ids,
            Ragged(gt.finish(), _offsets(gt_counts.finish())),
            Ragged(pred.finish(), _offsets(pred_counts.finish())),
            widened(pairs),
            widened(bands) if has_bands else None,
            sizes.finish() if len(sizes) else None,
        )

    def merge_stuff(self, is_stuff: Array, *, only_truth: bool = False) -> Overlaps:
        """One segment for each stuff category of an image; crowds stay apart."""
        gt, gt_rows = _merge_stuff(self.gt, is_stuff)
        pred, pred_rows = _merge_stuff(self.pred, is_stuff & (not only_truth))
        bands = self.bands and self.bands.renumber(gt_rows, pred_rows)
        pairs = self.pairs.renumber(gt_rows, pred_rows)
        return Overlaps(self.image_ids, gt, pred, pairs, bands, self.sizes)


def stuff_leaders(segments: Ragged, is_stuff: Array) -> Array:
    """For each non-crowd stuff row, its image's first row of that category; else the row itself."""
    leaders = np.arange(len(segments.rows))
    category = segments.rows["category"]
    stuff = np.flatnonzero(is_stuff[category] & ~segments.rows["crowd"] & (category >= 0))
    keys = segments.images[stuff] * len(is_stuff) + category[stuff]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    leaders[stuff] = stuff[first][inverse]
    return leaders


def _merge_stuff(segments: Ragged, is_stuff: Array) -> tuple[Ragged, Array]:
    leaders = stuff_leaders(segments, is_stuff)
    leads = leaders == np.arange(len(leaders))
    new_rows = (np.cumsum(leads) - 1)[leaders]
    merged = segments.keep(leads)
    merged.rows["area"] = np.bincount(new_rows, segments.rows["area"], len(merged.rows))
    return merged, new_rows
