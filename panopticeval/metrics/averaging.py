"""A way of averaging, as numbers that add up over images. They are all that `compare` needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from panopticeval.metrics.evaluation import Evaluation
from panopticeval.metrics.pq import Tally, exact_sums
from panopticeval.typedefs import Array


class Terms(NamedTuple):
    """A row for each image and part that has any. A part is what the headline is a mean over:
    a category, or under some protocols a tissue."""

    image: Array
    part: Array
    values: Array  # (rows, k)
    part_count: int

    @classmethod
    def summed(cls, image: Array, part: Array, values: Array, part_count: int) -> Terms:
        """Add up, exactly, the rows that share an image and a part."""
        cells, cell = np.unique(image * part_count + part, return_inverse=True)
        sums = [exact_sums(cell, column, len(cells)) for column in np.asarray(values, float).T]
        return cls(cells // part_count, cells % part_count, np.stack(sums, axis=-1), part_count)


def _last(sums: Array) -> Array:
    return sums[..., -1]


class Averaging(NamedTuple):
    """Each headline figure is the mean over parts of `scores`, where those are not NaN."""

    terms: Callable[[Evaluation], Terms]
    scores: Callable[[Array], dict[str, Array]]  # from sums (..., k); keys without "metrics/"
    by_category: bool = True  # parts are the categories
    weight: Callable[[Array], Array] = _last  # the denominator of PQ


def as_tally(sums: Array) -> Tally:
    return Tally(*np.moveaxis(sums, -1, 0))


def _counts(evaluation: Evaluation) -> Terms:
    overlaps, matches = evaluation.overlaps, evaluation.matches
    gt, pred = overlaps.gt, overlaps.pred
    outcomes = (
        (gt, overlaps.pairs.gt[matches.matched]),
        (pred, np.flatnonzero(matches.spurious)),
        (gt, np.flatnonzero(matches.missed)),
    )
    columns = np.repeat(np.eye(4, 3), [len(rows) for _, rows in outcomes], axis=1)
    columns[3, : len(outcomes[0][1])] = matches.pair_iou[matches.matched]
    return Terms.summed(
        np.concatenate([side.images[rows] for side, rows in outcomes]),
        np.concatenate([side.rows["category"][rows] for side, rows in outcomes]),
        columns.T,
        len(evaluation.categories),
    )


def _qualities(sums: Array) -> dict[str, Array]:
    counts = as_tally(sums)
    return {"PQ": counts.pq, "SQ": counts.sq, "RQ": counts.rq}


def _weight(sums: Array) -> Array:
    return as_tally(sums).weight


# COCO's way: each category's counts are pooled over all images.
POOLED = Averaging(_counts, _qualities, weight=_weight)
