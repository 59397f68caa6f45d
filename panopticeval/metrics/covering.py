"""Parsing Covering (Yang et al., DeeperLab): each truth's best IoU, weighted by its area."""

from __future__ import annotations

import numpy as np

from panopticeval.core.tables import lookup, totals
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import exact_sums, means, ratio


def covering(evaluation: Evaluation) -> Figures:
    overlaps, categories = evaluation.overlaps, evaluation.categories
    gt, pred, pairs = overlaps.gt, overlaps.pred, overlaps.pairs
    assert overlaps.sizes is not None  # counted whenever the options ask for this metric
    # Pixels whose truth is void or a crowd count on neither side.
    pixels = pairs.pixels * (lookup(~gt.rows["crowd"], pairs.gt) > 0)
    gt_area = totals(pairs.gt, pixels, len(gt.rows))
    pred_area = totals(pairs.pred, pixels, len(pred.rows))
    category = gt.rows["category"]
    alike = (pixels > 0) & (lookup(category, pairs.gt) == lookup(pred.rows["category"], pairs.pred))
    g, p, shared = pairs.gt[alike], pairs.pred[alike], pixels[alike]
    best = np.zeros(len(category))
    np.maximum.at(best, g, shared / (gt_area[g] + pred_area[p] - shared))
    figures = Figures()
    for suffix, weights in (("", gt_area / overlaps.sizes[gt.images]), ("_unnormalized", gt_area)):
        sums = (exact_sums(category, v, len(categories)) for v in (best * weights, 1.0 * weights))
        values = figures.per_class[f"pc{suffix}"] = ratio(*sums)
        figures.metrics |= means(f"PC{suffix}", values, categories)
    return figures
