"""A paired bootstrap of the difference between two evaluations of one truth."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from panopticeval.metrics.evaluation import Evaluation, id_ranks
from panopticeval.metrics.pq import Tally, groups, ratio
from panopticeval.typedefs import Array

LEVEL = 0.05
# With fewer, B could win on every one by chance more often than LEVEL.
FEWEST_UNITS = 6

# IoUs are rounded to multiples of this. Their sums are then exact, so neither the order of the
# segments nor the BLAS library and its threads can change a bit.
_GRAIN = 2.0**-30
_WEIGHTS_AT_ONCE = 1 << 19


class Interval(NamedTuple):
    """A 95% percentile interval and its two-sided p-value; p <= 0.05 just when it excludes 0."""

    low: float
    high: float
    p: float


class Cells(NamedTuple):
    """Counts for each category and resampled unit (image or video) that has any, by category."""

    category: Array
    unit: Array
    counts: Array  # (cells, 2, 4): the fields of Tally, for A and for B
    unit_count: int


class Spread(NamedTuple):
    metrics: dict[str, Interval]  # keys without "metrics/"
    per_class: list[Interval]  # of PQ
    support: Array  # for each category: the units in which it is scored


def paired_bootstrap(a: Evaluation, b: Evaluation, resamples: int, seed: int) -> Spread:
    """Each resample is scored as a dataset of its own: a category that it lacks leaves its mean."""
    cells, members = _cells(a, b), groups(a.categories)
    edges = np.searchsorted(cells.category, np.arange(len(a.categories) + 1))
    rng = np.random.default_rng(seed)
    block = max(1, _WEIGHTS_AT_ONCE // max(cells.unit_count, len(a.categories)))
    differences: dict[str, list[Array]] = {}
    per_class = []
    for start in range(0, resamples, block):
        counts = _resampled(cells, edges, min(block, resamples - start), rng)
        scores = {"PQ": counts.pq, "SQ": counts.sq, "RQ": counts.rq}
        per_class.append(scores["PQ"][1] - scores["PQ"][0])
        for suffix, within in members.items():
            for name, values in scores.items():
                chosen = values[..., within]
                means = ratio(np.nansum(chosen, axis=-1), np.sum(~np.isnan(chosen), axis=-1))
                differences.setdefault(name + suffix, []).append(means[1] - means[0])
    units = {s: len(np.unique(cells.unit[within[cells.category]])) for s, within in members.items()}
    support = np.diff(edges)
    return Spread(
        {key: _interval(np.concatenate(d), units[key[2:]]) for key, d in differences.items()},
        list(map(_interval, np.concatenate(per_class).T, support)),
        support,
    )


def _cells(a: Evaluation, b: Evaluation) -> Cells:
    keys, values, unit_count = [], [], 0
    for evaluation in (a, b):
        overlaps, matches = evaluation.overlaps, evaluation.matches
        # Frames of a video are not independent, so a video is drawn whole.
        unit_of = id_ranks(evaluation.videos or overlaps.image_ids)
        unit_count = int(unit_of.max(initial=0)) + 1
        gt, pred = (
            side.rows["category"] * unit_count + unit_of[side.images]
            for side in (overlaps.gt, overlaps.pred)
        )
        found = gt[overlaps.pairs.gt[matches.matched]]
        ious = np.round(matches.pair_iou[matches.matched] / _GRAIN) * _GRAIN
        counted = [found, pred[matches.spurious], gt[matches.missed]]
        keys += [*counted, found]
        values += [*(np.ones(len(where)) for where in counted), ious]
    fields = np.repeat(np.arange(8), list(map(len, keys)))
    distinct, cell = np.unique(np.concatenate(keys), return_inverse=True)
    sums = np.bincount(8 * cell + fields, np.concatenate(values), 8 * len(distinct))
    category, unit = np.divmod(distinct, unit_count)
    return Cells(category, unit, sums.reshape(-1, 2, 4), unit_count)


def _resampled(cells: Cells, edges: Array, count: int, rng: np.random.Generator) -> Tally:
    """The tallies of `count` resamples, each field of shape (2, count, categories)."""
    size = cells.unit_count
    draws = rng.integers(size, size=(count, size)) * count + np.arange(count)[:, None]
    weights = np.bincount(draws.ravel(), minlength=size * count).reshape(size, count).astype(float)
    counts = cells.counts.reshape(-1, 8)
    sums = np.zeros((len(edges) - 1, 8, count))
    for category in np.flatnonzero(np.diff(edges)).tolist():
        span = slice(edges[category], edges[category + 1])
        sums[category] = counts[span].T @ weights.take(cells.unit[span], axis=0)
    return Tally(*np.ascontiguousarray(sums.reshape(-1, 2, 4, count).transpose(2, 1, 3, 0)))


def _interval(differences: Array, units: int) -> Interval:
    ordered = np.sort(differences[~np.isnan(differences)])
    ordered[np.abs(ordered) < 2 * _GRAIN] = 0  # or rounding would break ties
    tail = math.floor(LEVEL / 2 * (len(ordered) + 1))
    if units < FEWEST_UNITS or not tail:
        return Interval(math.nan, math.nan, math.nan)
    beyond = int(min(np.count_nonzero(ordered <= 0), np.count_nonzero(ordered >= 0)))
    p = min(1.0, 2 * (beyond + 1) / (len(ordered) + 1))
    return Interval(float(ordered[tail - 1]), float(ordered[-tail]), p)
