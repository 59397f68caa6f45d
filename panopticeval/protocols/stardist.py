"""The keys of StarDist's `matching_dataset`, at each threshold."""

from __future__ import annotations

from panopticeval.metrics.evaluation import Figures
from panopticeval.metrics.pq import Tally
from panopticeval.protocols.base import Official


class StarDist(Official):
    def add_official(self, figures: Figures) -> None:
        thresholds = (self.threshold, *self.options.iou)
        official = {str(threshold): _keys(self.at(threshold).counts) for threshold in thresholds}
        figures.details["official"], own = official, official[str(self.threshold)]
        figures.metrics |= {key: own[key] for key in ("precision", "recall", "accuracy")}


def _keys(counts: Tally) -> dict[str, float]:
    tp, fp, fn, iou_sum = (column.item() for column in counts)
    ratios = {
        "precision": (tp, tp + fp),
        "recall": (tp, tp + fn),
        "accuracy": (tp, tp + fp + fn),
        "f1": (2 * tp, 2 * tp + fp + fn),
        "mean_true_score": (iou_sum, tp + fn),
        "mean_matched_score": (iou_sum, tp),
        "panoptic_quality": (2 * iou_sum, 2 * tp + fp + fn),
    }
    scores = {key: part / whole if whole else 0.0 for key, (part, whole) in ratios.items()}
    return {"tp": tp, "fp": fp, "fn": fn, "n_true": tp + fn, "n_pred": tp + fp} | scores
