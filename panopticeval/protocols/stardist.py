"""StarDist's `matching_dataset`: counts are pooled, and an IoU at the threshold is a match."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from panopticeval.core.matching import Matches, match, without_void
from panopticeval.metrics.evaluation import Figures
from panopticeval.protocols.base import ZERO_IF_ABSENT, summed_by_part
from panopticeval.protocols.nuclei import Classless


class StarDist(Classless):
    averaging = ZERO_IF_ABSENT

    @cached_property
    def matches(self) -> Matches:
        return match(without_void(self.overlaps), self.threshold, most_matches=True)

    def add_official(self, figures: Figures) -> None:
        figures.details["official"] = self.official_by_threshold()
        official = figures.details["official"][str(self.threshold)]
        figures.metrics |= {key: official[key] for key in ("precision", "recall", "accuracy")}

    def official_by_threshold(self) -> dict[str, Any]:
        *counts, iou_sum = summed_by_part(self.terms)[0].tolist()
        tp, fp, fn = map(int, counts)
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
        numbers = {"tp": tp, "fp": fp, "fn": fn, "n_true": tp + fn, "n_pred": tp + fp}
        return {str(self.threshold): numbers | scores}
