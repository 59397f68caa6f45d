"""The keys of SemanticKITTI's evaluator, from which those of other point clouds derive."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from panopticeval.metrics.averaging import QUALITIES
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import mean
from panopticeval.metrics.semantic import class_pixels


def add_semantic(evaluation: Evaluation, figures: Figures) -> None:
    """Each class's IoU, their mean, and a PQ† in which stuff scores its IoU."""
    iou = class_pixels(evaluation).iou
    if evaluation.options.rules.absent_class == "zero":
        iou = np.nan_to_num(iou)
    dagger = np.where(evaluation.categories.is_stuff[:-1], iou, figures.per_class["pq"])
    figures.per_class["iou"] = iou
    figures.metrics |= {"mIoU": mean(iou), "PQ_dagger": mean(dagger)}


def kitti_keys(metrics: Mapping[str, float]) -> dict[str, float]:
    keys: dict[str, float] = {}
    for own, ours in {"_mean": "", "_things": "_things", "_stuff": "_stuff"}.items():
        keys |= {key.lower() + own: metrics[key + ours] for key in QUALITIES}
    return keys | {"iou_mean": metrics["mIoU"], "pq_dagger": metrics["PQ_dagger"]}
