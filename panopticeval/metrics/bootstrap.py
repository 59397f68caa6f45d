"""A paired bootstrap of the difference between two evaluations of one truth."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from panopticeval.core.jit import at, kernel
from panopticeval.io.workers import run_jobs
from panopticeval.metrics.averaging import Terms
from panopticeval.metrics.evaluation import FEWEST_UNITS as FEWEST_UNITS
from panopticeval.metrics.per_image import PerImage
from panopticeval.metrics.pq import ratio
from panopticeval.typedefs import Array

LEVEL = 0.05

# Terms are rounded to multiples of this. Their sums are then exact, in any order.
_GRAIN = 2.0**-30
_WEIGHTS_AT_ONCE = 1 << 18


class Interval(NamedTuple):
    """A 95% percentile interval and its two-sided p-value; p <= 0.05 just when it excludes 0."""

    low: float
    high: float
    p: float


class Spread(NamedTuple):
    metrics: dict[str, Interval]  # keys without "metrics/"
    per_class: list[Interval]  # of each part's PQ
    support: Array  # for each part: the units (images or videos) in which it is scored


_UNTESTED = Interval(math.nan, math.nan, math.nan)


def paired_bootstrap(
    a: PerImage, b: PerImage, resamples: int, seed: int, workers: int | None = None
) -> Spread:
    """Each resample is scored as a dataset of its own: a category that it lacks leaves its mean."""
    scores, (cells, units) = a.averaging.scores, _cells(a, b)
    if units < FEWEST_UNITS:
        resamples = 1  # there will be no interval, and a field may have thousands of such slices
    support = np.bincount(cells.part, minlength=cells.part_count)
    if_absent = scores(np.zeros((1, a.terms.values.shape[1])))
    counts_if_absent = not np.isnan(if_absent["PQ"][0])
    parts = np.flatnonzero((support > 0) | counts_if_absent)
    tested = support[parts] >= FEWEST_UNITS
    members = {key: a.within(key) for key, own in a.members.items() if b.members.get(key) == own}
    rng = np.random.default_rng(seed)
    block = max(1, _WEIGHTS_AT_ONCE // max(units, 2 * len(parts)))
    of_means, of_parts = _Tails(resamples), _Tails(resamples)
    places = np.searchsorted(parts, cells.part)

    def differences(draws: Array) -> tuple[Array, Array]:
        weights = _weights(draws)
        sums = np.zeros((len(parts), cells.values.shape[1], weights.shape[1]))
        _add_weighted(places, cells.image, cells.values, weights, sums)
        # Each score has the shape (part, model, resample).
        figures = scores(
            sums.reshape(len(parts), 2, a.terms.values.shape[1], weights.shape[1]).swapaxes(2, 3)
        )
        means = [
            _mean(values[own[parts]]) for own in members.values() for values in figures.values()
        ]
        return np.diff(figures["PQ"][tested], axis=1)[:, 0], np.diff(means, axis=1)[:, 0]

    # All are drawn here, in order, so that the number of workers changes nothing.
    counts = [min(block, resamples - start) for start in range(0, resamples, block)]
    draws = (rng.integers(units, size=(count, units)) for count in counts)
    for in_parts, in_means in run_jobs(differences, draws, workers if counts[1:] else 1):
        of_parts.add(in_parts)
        of_means.add(in_means)
    metrics, intervals = {}, iter(of_means.intervals())
    for suffix, within in members.items():
        enough = np.count_nonzero(np.bincount(cells.image[within[cells.part]])) >= FEWEST_UNITS
        for name, interval in zip(if_absent, intervals, strict=False):
            metrics[name + suffix] = interval if enough else _UNTESTED
    of_part = dict(zip(parts[tested].tolist(), of_parts.intervals(), strict=True))
    return Spread(metrics, [of_part.get(part, _UNTESTED) for part in range(len(support))], support)


def _cells(a: PerImage, b: PerImage) -> tuple[Terms, int]:
    """A's terms beside B's, for each unit that is drawn; and the number of units."""
    # Frames of a video are not independent, so a video is drawn whole.
    distinct, unit = np.unique(a.videos or np.arange(len(a.image_ids)), return_inverse=True)
    rows, width = a.terms.values.shape
    values = np.zeros((rows + len(b.terms.values), 2 * width))
    values[:rows, :width], values[rows:, width:] = a.terms.values, b.terms.values
    cells = Terms.summed(
        unit[np.append(a.terms.image, b.terms.image)],
        np.append(a.terms.part, b.terms.part),
        np.rint(values / _GRAIN) * _GRAIN,
        a.terms.part_count,
    )
    return cells, max(1, len(distinct))


def _weights(draws: Array) -> Array:
    """How often each resample, a row of `draws`, has each unit: (units, resamples)."""
    count, units = draws.shape
    cells = draws * count + np.arange(count)[:, None]
    return np.bincount(cells.ravel(), minlength=units * count).reshape(units, count).astype(float)


@kernel
def _add_weighted(part: Array, unit: Array, values: Array, weights: Array, sums: Array) -> int:
    """Add each row of `values` (rows, k), times its unit's weights, to `sums` (parts, k, count)."""
    for row in range(len(part)):
        own, drawn = at(part[row]), at(unit[row])
        for column in range(values.shape[1]):
            value = values[row, column]
            if value != 0:
                for resample in range(weights.shape[1]):
                    sums[own, at(column), at(resample)] += value * weights[drawn, at(resample)]
    return 0


def _mean(values: Array) -> Array:
    return ratio(np.nansum(values, axis=0), np.count_nonzero(values == values, axis=0))


class _Tails:
    """Of several figures' resampled differences, only the extremes that an interval needs."""

    def __init__(self, resamples: int) -> None:
        self.size = _tail(resamples)
        self.low: list[Array] = []
        self.high: list[Array] = []  # negated
        self.waiting = 0
        self.counts = np.zeros((3, 1), np.int64)  # up to 0, from 0 up, and defined

    def add(self, differences: Array) -> None:
        """A row for each figure, and a column for each resample."""
        values = np.where(np.abs(differences) < 2 * _GRAIN, 0, differences)  # or ties would break
        self.counts = self.counts + np.sum([values <= 0, values >= 0, values == values], axis=2)
        self.waiting += values.shape[1]
        for kept, new in ((self.low, values), (self.high, -values)):
            kept.append(new)
            if self.waiting > self.size:  # NaN sorts last
                kept[:] = [np.partition(np.hstack(kept), self.size)[:, : self.size].copy()]
        self.waiting *= self.waiting <= self.size

    def intervals(self) -> list[Interval]:
        found = []
        lows, highs = (np.sort(np.hstack(kept)) for kept in (self.low, self.high))
        for low, high, (below, above, defined) in zip(
            lows, highs, self.counts.T.tolist(), strict=True
        ):
            p, tail = min(1.0, 2 * (min(below, above) + 1) / (defined + 1)), _tail(defined)
            found.append(
                Interval(low[tail - 1].item(), 0 - high[tail - 1].item(), p) if tail else _UNTESTED
            )
        return found


def _tail(resamples: int) -> int:
    return math.floor(LEVEL / 2 * (resamples + 1))
