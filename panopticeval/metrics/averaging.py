"""The ways of averaging, as numbers that add up over images. They are all that `compare` needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from panopticeval.metrics.evaluation import Evaluation, slices_of
from panopticeval.metrics.pq import Tally, exact_sums, groups, ratio
from panopticeval.schema.protocol_table import Rules
from panopticeval.typedefs import Array

QUALITIES = ("PQ", "SQ", "RQ")
EPSILON = 1e-6  # which some official scripts add to denominators


class Terms(NamedTuple):
    """A row for each image and part that has any. A part is what the headline is a mean over:
    a category, or a set of images such as those of a tissue."""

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

    def keep(self, wanted: Array) -> Terms:
        return Terms(self.image[wanted], self.part[wanted], self.values[wanted], self.part_count)

    def by_part(self) -> Array:
        """The sums of each part, of shape (parts, k)."""
        sums = [exact_sums(self.part, column, self.part_count) for column in self.values.T]
        return np.stack(sums, axis=-1)


def _last(sums: Array) -> Array:
    return sums[..., -1]


class Averaging(NamedTuple):
    """Each headline figure is the mean over parts of `scores`, where those are not NaN."""

    terms: Callable[[Evaluation], Terms]
    scores: Callable[[Array], dict[str, Array]]  # from sums (..., k); keys without "metrics/"
    by_category: bool = True  # parts are the categories
    weight: Callable[[Array], Array] = _last  # the denominator of PQ

    @classmethod
    def of(cls, rules: Rules) -> Averaging:
        if rules.averaging == "pooled":
            return cls(counts_by_image, partial(_pooled_scores, rules), weight=_weight)
        if rules.averaging == "per-class":
            return cls(scores_by_image, partial(mean_scores, QUALITIES))
        return cls(_of_all_categories, partial(mean_scores, QUALITIES), by_category=False)


def as_tally(sums: Array) -> Tally:
    return Tally(*np.moveaxis(sums, -1, 0))


def scores_of(counts: Tally, rules: Rules) -> dict[str, Array]:
    """PQ, SQ and RQ. They are NaN for a class that is left out of the mean."""
    scores = {"PQ": counts.pq, "SQ": counts.sq, "RQ": counts.rq}
    if rules.epsilon != "none":
        rq_epsilon = EPSILON if rules.epsilon == "sq-rq" else 0.0
        sq = np.where(counts.weight > 0, counts.iou_sum / (counts.tp + EPSILON), np.nan)
        rq = ratio(counts.tp, (counts.weight + rq_epsilon) * (counts.weight > 0))
        scores = {"PQ": sq * rq, "SQ": sq, "RQ": rq}
    if rules.absent_class == "zero":
        return {key: np.nan_to_num(values) for key, values in scores.items()}
    # Where images are scored alone, the matches hold no false positive of such a class.
    if rules.absent_class == "no-truth" and rules.averaging == "pooled":
        has_truth = counts.tp + counts.fn > 0
        return {key: np.where(has_truth, values, np.nan) for key, values in scores.items()}
    return scores


def mean_scores(keys: Sequence[str], sums: Array) -> dict[str, Array]:
    """From a sum for each key, and then the number of images that were added."""
    return {key: ratio(sums[..., at], sums[..., -1]) for at, key in enumerate(keys)}


def counts_by_image(evaluation: Evaluation) -> Terms:
    """(tp, fp, fn, iou_sum) of each image and category that has any."""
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


def scores_by_image(evaluation: Evaluation) -> Terms:
    """PQ, SQ, RQ and 1, of each image and category that counts in a mean."""
    counts, rules = counts_by_image(evaluation), evaluation.options.rules
    if rules.absent_class == "zero":
        categories = counts.part_count
        cells = np.arange(len(evaluation.overlaps.image_ids) * categories)
        values = np.zeros((len(cells), 4))
        values[counts.image * categories + counts.part] = counts.values
        counts = Terms(cells // categories, cells % categories, values, categories)
    columns = [*scores_of(as_tally(counts.values), rules).values(), np.ones(len(counts.image))]
    return counts._replace(values=np.stack(columns, axis=-1))


def image_means(evaluation: Evaluation, scores: Terms) -> Terms:
    """From rows of `scores_by_image`, each image's mean. Parts are the values of `average_by`."""
    count = len(evaluation.overlaps.image_ids)
    sums = scores._replace(part=scores.image, part_count=count).by_part()
    images = np.flatnonzero(sums[:, -1])
    field, parts = evaluation.options.rules.average_by, np.zeros(count, np.int64)
    if field is not None and field in evaluation.attributes:  # not while a metric checks one image
        for part, own in enumerate(slices_of(evaluation.attributes[field]).values()):
            parts[own] = part
    means = sums[images] / sums[images, -1:]
    return Terms(images, parts[images], means, int(parts.max(initial=0)) + 1)


def _of_all_categories(evaluation: Evaluation) -> Terms:
    scores = scores_by_image(evaluation)
    return image_means(evaluation, scores.keep(groups(evaluation.categories)[""][scores.part]))


def _pooled_scores(rules: Rules, sums: Array) -> dict[str, Array]:
    return scores_of(as_tally(sums), rules)


def _weight(sums: Array) -> Array:
    return as_tally(sums).weight
