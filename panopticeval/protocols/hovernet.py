"""HoVer-Net's script, for CoNSeP, Kumar and CPM: each image is scored alone, without classes."""

from __future__ import annotations

from functools import partial

import numpy as np
from typing_extensions import Self

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.assignment import best_pairs
from panopticeval.core.tables import Overlaps
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.averaging import (
    EPSILON,
    QUALITIES,
    Averaging,
    Terms,
    mean_scores,
    scores_by_image,
)
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import mean
from panopticeval.protocols.base import Official
from panopticeval.text import counted, some
from panopticeval.typedefs import Array

_TERMS = (*QUALITIES, "Dice", "AJI", "AJI_plus")
_KEYS = {"dice": "Dice", "aji": "AJI", "dq": "RQ", "sq": "SQ", "pq": "PQ", "aji_plus": "AJI_plus"}


def _by_image(evaluation: Evaluation) -> Terms:
    """PQ, SQ, RQ, Dice, AJI, AJI+ and 1."""
    scores = scores_by_image(evaluation)
    further = _pixel_scores(evaluation.overlaps, scores.image)
    return scores._replace(values=np.insert(scores.values, 3, further, axis=1))


def _pixel_scores(overlaps: Overlaps, images: Array) -> list[Array]:
    """Dice, AJI and AJI+ of these images, none of which is empty on both sides."""
    gt, pred, pairs = overlaps.gt, overlaps.pred, overlaps.pairs
    g, p, shared = (column[(pairs.gt >= 0) & (pairs.pred >= 0)] for column in pairs)
    union = gt.rows["area"][g] + pred.rows["area"][p] - shared
    iou, owner = shared / (union + EPSILON), gt.images[g]

    def total(owners: Array, values: Array) -> Array:
        return np.bincount(owners, values, len(overlaps.image_ids))[images]

    def jaccard(paired: Array) -> Array:
        unions = total(owner[paired], union[paired])
        for side, rows in ((gt, g), (pred, p)):
            unpaired = np.bincount(rows[paired], minlength=len(side.rows)) == 0
            unions = unions + total(side.images, side.rows["area"] * unpaired)
        return total(owner[paired], shared[paired]) / unions

    areas = total(gt.images, gt.rows["area"]) + total(pred.images, pred.rows["area"])
    # Each truth takes its best prediction, even one that is taken; of equals, the lowest id.
    order = np.lexsort((pred.rows["id"][p], -iou, g))
    best = order[np.unique(g[order], return_index=True)[1]]
    return [2 * total(owner, shared) / areas, jaccard(best), jaccard(best_pairs(g, p, iou))]


class HoverNet(Official):
    averaging = Averaging(_by_image, partial(mean_scores, _TERMS))

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        own = super().of(evaluation, report)
        objects = np.diff(own.overlaps.gt.offsets + own.overlaps.pred.offsets)
        if empty := [own.overlaps.image_ids[at] for at in np.flatnonzero(objects == 0)]:
            message = f"{counted(len(empty), 'image')} left out of the means: {some(empty)}."
            report(rules.NOTHING_TO_SCORE, message)
        return own

    def add_official(self, figures: Figures) -> None:
        scores = mean_scores(_TERMS, _by_image(self).by_part())
        figures.metrics |= {key: mean(scores[key]) for key in _TERMS[3:]}
        figures.details["official"] = nulls({k: figures.metrics[v] for k, v in _KEYS.items()})
