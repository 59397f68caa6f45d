"""PQ, SQ and RQ from matches. Sums are exact, so no order of images changes the last digit."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from panopticeval.core.matching import Matches
from panopticeval.core.tables import Overlaps
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import Array


class Tally(NamedTuple):
    """Counts for each category, on the last axis. Scores are NaN for one that never appeared."""

    tp: Array
    fp: Array
    fn: Array
    iou_sum: Array

    @property
    def weight(self) -> Array:
        return self.tp + 0.5 * self.fp + 0.5 * self.fn

    @property
    def pq(self) -> Array:
        return ratio(self.iou_sum, self.weight)

    @property
    def rq(self) -> Array:
        return ratio(self.tp, self.weight)

    @property
    def sq(self) -> Array:
        return np.where(self.weight > 0, self.iou_sum / np.maximum(self.tp, 1), np.nan)


def tally(overlaps: Overlaps, matches: Matches, category_count: int) -> Tally:
    gt_category, pred_category = overlaps.gt.rows["category"], overlaps.pred.rows["category"]
    found = gt_category[overlaps.pairs.gt[matches.matched]]
    return Tally(
        np.bincount(found, minlength=category_count),
        np.bincount(pred_category[matches.spurious], minlength=category_count),
        np.bincount(gt_category[matches.missed], minlength=category_count),
        exact_sums(found, matches.pair_iou[matches.matched], category_count),
    )


def exact_sums(groups: Array, values: Array, group_count: int) -> Array:
    """Each group's sum, rounded once, as `math.fsum` gives it."""
    # Counts and IoUs split into two parts of 30 bits, and NumPy adds each without error.
    high = np.rint(values * 2.0**30) * 2.0**-30
    low = (values - high) * 2.0**60
    if len(values) < 1 << 23 and np.abs(high).sum() < 1 << 22 and (low == np.rint(low)).all():
        sums = np.bincount(groups, high, group_count)
        return sums + np.bincount(groups, low, group_count) * 2.0**-60
    # One addition rounds only once, so only larger groups need more care.
    sums = np.bincount(groups, values, group_count)
    sizes = np.bincount(groups, minlength=group_count)
    large, rows = np.flatnonzero(sizes > 2), np.flatnonzero(sizes[groups] > 2)
    ordered = iter(values[rows[np.argsort(groups[rows])]].tolist())
    sums[large] = [math.fsum(itertools.islice(ordered, size)) for size in sizes[large].tolist()]
    return sums


def ratio(numerators: Array, denominators: Array) -> Array:
    undefined = np.full(np.shape(denominators), np.nan)
    return np.divide(numerators, denominators, out=undefined, where=denominators > 0)


def mean(values: Array) -> float:
    """The mean of the values that are defined; NaN if none is."""
    defined = values[~np.isnan(values)].tolist()
    return math.fsum(defined) / len(defined) if defined else math.nan


def groups(categories: Categories) -> dict[str, Array]:
    """The categories that each key suffix averages over. Both halves need every `isthing`."""
    known = None not in categories.isthing
    stuff, scored = categories.is_stuff[:-1], ~categories.is_background[:-1]
    return {"": scored, "_things": ~stuff & known, "_stuff": stuff & scored & known}


def means(name: str, values: Array, categories: Categories, suffix: str = "") -> dict[str, float]:
    return {name + group + suffix: mean(values[of]) for group, of in groups(categories).items()}


def qualities(
    counts: Tally, categories: Categories, variant: str = "", suffix: str = ""
) -> dict[str, float]:
    """PQ, SQ and RQ for all, things and stuff, under keys such as SQ<variant>_things<suffix>."""
    return (
        means("PQ" + variant, counts.pq, categories, suffix)
        | means("SQ" + variant, counts.sq, categories, suffix)
        | means("RQ" + variant, counts.rq, categories, suffix)
    )
