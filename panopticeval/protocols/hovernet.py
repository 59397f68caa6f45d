"""HoVer-Net's script, for CoNSeP, Kumar and CPM: each image is scored alone, without classes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from typing_extensions import Self

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.assignment import best_pairs
from panopticeval.core.tables import Overlaps
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.averaging import Averaging, Terms
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.protocols.base import QUALITIES
from panopticeval.protocols.nuclei import EPSILON, Classless, counts_by_image, damped, mean_scores
from panopticeval.text import counted, some
from panopticeval.typedefs import Array

_KEYS = {"dice": "Dice", "aji": "AJI", "dq": "RQ", "sq": "SQ", "pq": "PQ", "aji_plus": "AJI_plus"}


def _by_image(evaluation: Any) -> Terms:
    counts = counts_by_image(evaluation)
    further = _pixel_scores(evaluation.overlaps, counts.image)
    columns = [*damped(counts.values).values(), *further, np.ones(len(counts.image))]
    return counts._replace(values=np.stack(columns, axis=-1))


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


class HoverNet(Classless):
    averaging = Averaging(_by_image, partial(mean_scores, (*QUALITIES, "Dice", "AJI", "AJI_plus")))

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        own = super().of(evaluation, report)
        objects = np.diff(own.overlaps.gt.offsets + own.overlaps.pred.offsets)
        if empty := [own.overlaps.image_ids[at] for at in np.flatnonzero(objects == 0)]:
            message = f"{counted(len(empty), 'image')} left out of the means: {some(empty)}."
            report(rules.NOTHING_TO_SCORE, message)
        return own

    def add_official(self, figures: Figures) -> None:
        figures.details["official"] = nulls({k: figures.metrics[v] for k, v in _KEYS.items()})
