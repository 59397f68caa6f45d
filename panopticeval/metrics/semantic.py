"""The same pixels scored as semantic segmentation."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from panopticeval.core.tables import lookup, totals
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import groups, mean, ratio
from panopticeval.typedefs import Array


class ClassPixels(NamedTuple):
    """Pixels of each category, where the truth is not void. Crowds count as their category."""

    agreed: Array
    gt: Array
    pred: Array

    @property
    def iou(self) -> Array:
        return ratio(self.agreed, self.gt + self.pred - self.agreed)

    def of(self, categories: Array) -> ClassPixels:
        return ClassPixels(*(column[categories] for column in self))


def class_pixels(evaluation: Evaluation) -> ClassPixels:
    overlaps, count = evaluation.overlaps, len(evaluation.categories)
    gt = lookup(overlaps.gt.rows["category"], overlaps.pairs.gt)
    pred = lookup(overlaps.pred.rows["category"], overlaps.pairs.pred)
    pixels = overlaps.pairs.pixels * (gt >= 0)
    return ClassPixels(
        totals(gt, pixels * (gt == pred), count),
        totals(gt, pixels, count),
        totals(pred, pixels, count),
    )


def semantic(evaluation: Evaluation) -> Figures:
    pixels = class_pixels(evaluation)
    accuracy, scored = ratio(pixels.agreed, pixels.gt), groups(evaluation.categories)[""]
    counted = pixels.of(scored)
    labelled = int(counted.gt.sum()) or math.nan
    metrics = {
        "mIoU": mean(counted.iou),
        "fwIoU": math.fsum(np.nan_to_num(counted.iou) * counted.gt) / labelled,
        "mAcc": mean(accuracy[scored]),
        "aAcc": int(counted.agreed.sum()) / labelled,
    }
    return Figures(metrics, {"iou": pixels.iou, "acc": accuracy})
