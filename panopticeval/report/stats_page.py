"""A dataset as a page: its counts, its sizes, and examples of each category."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from panopticeval.data.batches import read_image
from panopticeval.report import pictures
from panopticeval.report.choosing import ranks
from panopticeval.report.colours import category_styles
from panopticeval.report.datasets import rows_by_name
from panopticeval.report.listing import image_names, listing_of
from panopticeval.report.panels import Note
from panopticeval.report.scenes import (
    PAGE_BYTES,
    ROW_BYTES,
    Scene,
    as_list,
    can_picture,
    images_named,
    picture_rows,
    segment_panel,
)
from panopticeval.report.templating import render
from panopticeval.tools.stats import CountedSegments, Stats
from panopticeval.typedefs import Array

_LIST_BYTES = 3_000_000
_FEWEST_FOR_OUTLIERS = 8  # segments of a category


class _SizeBand(NamedTuple):
    """The segments of `4 ** number` pixels or more, up to the next band."""

    number: int
    segments: int
    things: int


class _Extremes(NamedTuple):
    """Of one category's areas."""

    smallest: float
    largest: float
    outliers: int


def stats_page(
    stats: Stats, contents: CountedSegments, name: str, image: Any, category: Any, photographs: bool
) -> str:
    segments, categories = contents.segments, contents.categories
    rows, images = segments.rows, segments.images
    named = images_named(as_list(image), contents.datasets)
    wanted = np.isin(categories.ids, categories.require(as_list(category), "The pictures"))
    is_wanted = np.isin(images, named) | wanted[rows["category"]]
    is_narrowed = bool(named or wanted.any())
    bands, excess = _bands(rows), _excess(rows, stats)
    turns = _turns(rows, stats, bands, excess)
    commonness = np.array([row.segments for row in stats.per_class], int)[rows["category"]]
    order = np.lexsort((rows["category"], -commonness, turns, ~is_wanted))
    columns = {"image": images, "band": bands, "outlier": excess > 0}
    columns |= {key: rows[key].astype(int) for key in ("id", "category", "area", "crowd")}
    listing = listing_of(
        {key: column[order] for key, column in columns.items()},
        [name for dataset in contents.datasets for name in image_names(dataset)],
        _LIST_BYTES,
        every_image=True,
        category=categories.names,
    )
    offered = order[: listing.rows]
    if is_narrowed:
        offered = offered[is_wanted[offered]]
    scenes = _DatasetScenes(contents, photographs)
    exhibits = picture_rows(
        scenes.scene,
        images[offered],
        offered - segments.offsets[images[offered]] + 1,
        essential=0 if is_narrowed else int(np.count_nonzero(turns < 0)),
        whole=named,
        room=PAGE_BYTES - len(listing.data) - 2 * ROW_BYTES * len(stats.per_class),
    )
    is_thing = np.array([row.isthing is True for row in stats.per_class], bool)[rows["category"]]
    of_all, of_things = (
        np.bincount(bands, flags & ~rows["crowd"]).astype(int).tolist()
        for flags in (True, is_thing)
    )
    sizes = list(map(_SizeBand, range(len(of_all)), of_all, of_things))
    largest = rows["area"].max(initial=2)
    return render(
        "stats.html",
        heading=f"Statistics of {name}",
        stats=stats,
        styles=scenes.styles,
        sizes=sizes[bands.min(initial=len(sizes)) :],
        extremes=_extremes(rows, excess, len(categories)),
        log=lambda area: math.log(max(1, area), largest),
        listing=listing,
        exhibits=exhibits,
        pictures=exhibits.pictures,
        is_narrowed=is_narrowed,
        **_balance(stats),
    )


def _balance(stats: Stats) -> dict[str, Any]:
    """How the segments are shared among the categories and the splits."""
    splits = {split: rows_by_name(own, stats) for split, own in stats.splits.items()}
    counts = {
        row.name: [own[row.name].segments if row.name in own else 0 for own in splits.values()]
        for row in stats.per_class
    }
    ranked = sorted(enumerate(stats.per_class), key=lambda pair: -pair[1].segments)
    used = [(at, row) for at, row in ranked if row.segments]
    # A split without annotations, such as a hidden test set, lacks everything.
    lacking = {
        split: [row.name for _, row in used if not counts[row.name][at]]
        for at, (split, own) in enumerate(stats.splits.items())
        if own.segments
    }
    shares = (
        row.segments / own.segments
        for own in stats.splits.values()
        for row in own.per_class
        if row.segments
    )
    return {
        "parts_of": [*stats.splits.items(), ("All" if splits else stats.split or "", stats)],
        "ranked": ranked,
        "used": used,
        "counts": counts,
        "largest_share": max(shares, default=0),
        "scarce": set().union(*lacking.values()),
        "lacking": {split: names for split, names in lacking.items() if names},
    }


def _log_areas(areas: Array) -> Array:
    return np.log2(np.maximum(areas, 1))


def _bands(rows: Array) -> Array:
    return (_log_areas(rows["area"]) // 2).astype(int)


def _excess(rows: Array, stats: Stats) -> Array:
    """How far each segment's log area lies beyond Tukey's fences for its category; or 0."""
    quartiles = [(row.area_q1, row.area_q3) for row in stats.per_class]
    low, high = _log_areas(np.array(quartiles).reshape(-1, 2))[rows["category"]].T
    # Where all are nearly of one size, half or twice that size is still no outlier.
    reach, size = np.maximum(1.5 * (high - low), 1), _log_areas(rows["area"])
    excess = np.maximum(low - reach - size, size - high - reach)
    counts = np.array([row.segments - row.crowds for row in stats.per_class], int)
    is_judged = ~rows["crowd"] & (counts[rows["category"]] >= _FEWEST_FOR_OUTLIERS)
    return np.where(is_judged & (excess > 0), excess, 0)


def _extremes(rows: Array, excess: Array, count: int) -> list[_Extremes]:
    category, area = (rows[key][~rows["crowd"]] for key in ("category", "area"))
    smallest, largest = np.full((2, count), np.nan)
    np.fmin.at(smallest, category, area)
    np.fmax.at(largest, category, area)
    outliers = np.bincount(rows["category"][excess > 0], minlength=count)
    return list(map(_Extremes, smallest.tolist(), largest.tolist(), outliers.tolist()))


def _turns(rows: Array, stats: Stats, bands: Array, excess: Array) -> Array:
    """When each segment is to be pictured. Below 0 are each category's typical one, and then its
    smallest and its largest."""
    category, area, crowd = rows["category"], rows["area"], rows["crowd"]

    def ranks_by(values: Array, *groups: Array) -> Array:
        order, found = np.argsort(values, kind="stable"), np.empty(len(rows))
        found[order] = ranks(*(group[order] for group in groups))
        return found

    medians = np.array([row.area_median for row in stats.per_class])[category]
    typical = ranks_by(np.abs(area - medians), category, crowd)
    turns = [
        typical - 0.3,
        2 * ranks_by(area, category, crowd) - 0.2,
        2 * ranks_by(-area, category, crowd) - 0.1,
        ranks_by(typical, bands, crowd) / 4,
        np.where(excess > 0, ranks_by(-excess, excess > 0) / 100, np.inf),
    ]
    return np.where(crowd, ranks_by(typical, crowd) / 12, np.minimum.reduce(turns))


class _DatasetScenes:
    """A scene for each image, whose notes are its segments."""

    def __init__(self, contents: CountedSegments, photographs: bool) -> None:
        self.segments, self.photographs = contents.segments, photographs
        self.owners = [(dataset, at) for dataset in contents.datasets for at in range(len(dataset))]
        by_id = category_styles(contents.categories.records)
        self.styles = dict(enumerate(by_id[own] for own in contents.categories.ids))

    def scene(self, image: int) -> Scene | None:
        (dataset, at), rows = self.owners[image], self.segments.part(image)
        mask = read_image(dataset, at)
        if mask is None or not can_picture(mask.runs):
            return None

        def note(number: int) -> Note:
            row = rows[number - 1]
            title = self.styles[int(row["category"])][0] + " (crowd)" * bool(row["crowd"])
            return Note(title, [f"id {row['id']}, {row['area']:,.0f} pixels"], [])

        columns = rows["area"], rows["category"], rows["crowd"]
        regions = pictures.segment_regions(*columns, self.styles)
        photograph = dataset.photograph(at) if self.photographs else None
        masks = [pictures.numbered(mask.runs, rows["id"])]
        return Scene(masks, [segment_panel("", regions, 0)], note, photograph)
