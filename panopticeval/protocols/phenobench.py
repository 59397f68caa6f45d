"""PhenoBench: PQ of plants and of leaves, the IoU of three classes, and each task's headline."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from typing_extensions import Self

from panopticeval.checks.findings import Reporter
from panopticeval.core.tables import codes_of, lookup
from panopticeval.formats.phenobench import LEAVES, NOT_GIVEN, PLANE_SHIFT, PLANTS, SEMANTICS
from panopticeval.formats.stacks import CLASS_SHIFT
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.averaging import scores_by_image
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import mean, ratio
from panopticeval.metrics.regrouping import only
from panopticeval.protocols.base import Official
from panopticeval.typedefs import Array

_CLASSES = ("soil", "crop", "weed")
_INSTANCE = (1 << CLASS_SHIFT) - 1


class PhenoBench(Official):
    """Of the plants. Its categories are the benchmark's own, so a position is a class."""

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        def plane(number: int) -> Any:
            overlaps = evaluation.overlaps
            gt, pred = (s.rows["id"] >> PLANE_SHIFT == number for s in (overlaps.gt, overlaps.pred))
            own = only(overlaps, gt, pred)
            return cls(own, evaluation.categories, evaluation.options, None, evaluation.attributes)

        views = {"leaves": plane(LEAVES), "semantics": plane(SEMANTICS)}
        return replace(plane(PLANTS), views=views)

    @property
    def predicted_objects(self) -> Array:
        """An instance is dropped whole, even if it is painted with several classes."""
        pred = self.overlaps.pred
        return codes_of(pred.images, pred.rows["id"] & _INSTANCE)

    @property
    def classes_without_segments(self) -> tuple[Array, Array]:
        gt = self.overlaps.gt
        is_bare = gt.rows["id"] & _INSTANCE == 0
        return gt.images[is_bare], _class_in(gt.rows["id"][is_bare])

    def add_official(self, figures: Figures) -> None:
        iou, leaf_pq = _class_ious(self.views["semantics"]), _leaf_pq(self.views["leaves"])
        pq = (100 * figures.per_class["pq"]).tolist()
        images = np.bincount(scores_by_image(self).part, minlength=len(pq)).tolist()
        percents = dict(zip(_CLASSES, (100 * iou).tolist(), strict=True))
        official: dict[str, Any] = nulls(
            percents | {"mIoU": 100 * mean(iou), "plants_pq": 100 * figures.metrics["PQ"]}
        )
        official["plants_cls"] = {
            str(own): {"count": images[own], "pq": pq[own]}
            for own in range(1, len(pq))
            if images[own]
        }
        soil = {"IoU (soil)": percents["soil"]}
        terms = _rounded(soil | {"PQ (crop)": pq[1], "PQ (weed)": pq[2]})
        official["panoptic"] = nulls(terms | {"PQ+": _headline(*terms.values())})
        figures.metrics |= {"mIoU": mean(iou), "PQ_plus": (percents["soil"] + pq[1] + pq[2]) / 300}
        if leaf_pq is not None:
            figures.metrics["leaf_PQ"] = leaf_pq
            qualities = _rounded({"PQ (leaf)": 100 * leaf_pq, "PQ (crop)": pq[1]})
            terms = _rounded(soil | {"IoU (weed)": percents["weed"]}) | qualities
            headlines = {"PQ": _headline(*qualities.values()), "PQ+": _headline(*terms.values())}
            official |= nulls({"leaves_pq": 100 * leaf_pq})
            official["leaf_instances"] = nulls({"PQ (leaf)": terms["PQ (leaf)"]})
            official["hierarchical"] = nulls(terms | headlines)
        figures.details["official"] = official


def _class_in(ids: Array) -> Array:
    return (ids & ((1 << PLANE_SHIFT) - 1)) >> CLASS_SHIFT


def _class_ious(semantics: Evaluation) -> Array:
    """Of soil, crop and weed. An image without a prediction is missed whole."""
    overlaps, count = semantics.overlaps, len(_CLASSES)
    gt, pred = (_class_in(side.rows["id"]) for side in (overlaps.gt, overlaps.pred))
    areas = np.bincount(gt, overlaps.gt.rows["area"], count)
    areas = areas + np.bincount(pred, overlaps.pred.rows["area"], count)
    gt_class, pred_class = lookup(gt, overlaps.pairs.gt), lookup(pred, overlaps.pairs.pred)
    agrees = (gt_class == pred_class) & (gt_class >= 0)
    agreed = np.bincount(gt_class[agrees], overlaps.pairs.pixels[agrees], count)
    return np.nan_to_num(ratio(agreed, areas - agreed))


def _leaf_pq(leaves: Evaluation) -> float | None:
    """None where either side gives no leaves."""
    if any(
        (side.rows["id"] == NOT_GIVEN).any() for side in (leaves.overlaps.gt, leaves.overlaps.pred)
    ):
        return None
    scores = scores_by_image(leaves)
    return mean(scores.values[scores.part == 1, 0])


def _rounded(terms: dict[str, float]) -> dict[str, float]:
    return {key: round(value, 2) for key, value in terms.items()}


def _headline(*terms: float) -> float:
    """The leaderboards round each term, and then the mean."""
    return math.nan if math.isnan(sum(terms)) else round(sum(terms) / len(terms), 2)
