"""Each model's segments as one table, and the faults that they make up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from panopticeval.core.tables import Overlaps
from panopticeval.metrics.causes import MERGED, NEAR_MISS, OUTLINE, SPLIT, WRONG_CLASS
from panopticeval.metrics.errors import OUTCOMES, Errors
from panopticeval.metrics.evaluation import id_ranks
from panopticeval.typedefs import Array

TP, FN, FP = map(OUTCOMES.index, ("tp", "fn", "fp"))


class Verdict(NamedTuple):
    """One segment under one model. In an image, the truth's segments have the places 1, 2, ...,
    and that model's predicted ones follow them. Place 0 is void, or no partner."""

    id: int
    area: int
    score: float
    iou: float
    cost: float
    image: int
    place: int
    partner: int
    category: int
    outcome: int
    cause: int
    size: int
    crowd: int


VERDICT = np.dtype(list(zip(Verdict._fields, ["i8"] * 2 + ["f8"] * 3 + ["i4"] * 8, strict=True)))


class Verdicts(NamedTuple):
    """VERDICT rows in the order of `Errors.describe`."""

    rows: Array
    overlaps: Overlaps

    @classmethod
    def of(cls, errors: Errors) -> Verdicts:
        overlaps, (partner, iou) = errors.evaluation.overlaps, errors.partners
        gt, pred = overlaps.gt, overlaps.pred
        rows = np.zeros(len(partner), VERDICT)
        for name in ("id", "area", "score", "category", "crowd"):
            rows[name] = errors.column(name)
        rows["crowd"][len(gt.rows) :] = False
        rows["image"], rows["size"], rows["iou"] = errors.images, errors.sizes, iou
        rows["cause"], rows["cost"], rows["outcome"] = errors.causes, errors.costs, errors.outcomes
        in_gt, in_pred = (np.arange(len(s.rows)) - s.offsets[s.images] + 1 for s in (gt, pred))
        rows["place"] = place = np.append(in_gt, in_pred + np.diff(gt.offsets)[pred.images])
        rows["partner"] = np.append(place, 0)[partner]
        return cls(rows, overlaps)

    def of_image(self, image: int) -> tuple[Array, Array]:
        """The rows of its truth and of its prediction."""
        gt, pred = self.overlaps.gt.offsets, self.overlaps.pred.offsets
        start = int(gt[-1])
        return (
            self.rows[gt[image] : gt[image + 1]],
            self.rows[start + pred[image] : start + pred[image + 1]],
        )


class Faults(NamedTuple):
    """Every segment that costs something, under any model. Segments that are wrong together, such
    as the pieces of a split object, are one fault. Faults are numbered from the costliest down."""

    segments: Array  # VERDICT rows, by fault
    fault: Array  # of each segment
    model: Array
    is_alone: Array  # a false negative that the other model finds
    confusion: Array  # a place in `confusions` counted from 1, or 0
    confusions: list[tuple[int, int]]  # the true and the predicted category

    @classmethod
    def of(cls, models: Sequence[Errors], verdicts: Sequence[Verdicts]) -> Faults:
        parts, count, span = [], 0, len(models[0].evaluation.categories)
        for model, (errors, (table, overlaps)) in enumerate(zip(models, verdicts, strict=True)):
            rows = np.flatnonzero(errors.costs > 0)
            own, partner = table[rows], errors.partners[0][rows]
            is_piece = np.isin(own["cause"], (WRONG_CLASS, NEAR_MISS, SPLIT))
            follows = np.where(own["outcome"] == FP, is_piece, own["cause"] == MERGED)
            sides = own["category"].astype(np.int64), table["category"][partner]
            gt, pred = np.where(own["outcome"] == FN, sides, sides[::-1])
            pair = np.where(own["cause"] == WRONG_CLASS, gt * span + pred, -1)
            is_alone = (own["outcome"] == FN) & (len(models) > 1)
            is_alone[is_alone] = models[model - 1].causes[rows[is_alone]] == OUTLINE
            leader = np.where(follows, partner, rows)
            ties = _tie_breaks(table[leader], errors, overlaps)
            parts.append((own, leader + count, np.full(len(rows), model), is_alone, pair, *ties))
            count += len(table)
        segments, leader, *columns = map(np.concatenate, zip(*parts, strict=True))
        _, first, fault = np.unique(leader, return_index=True, return_inverse=True)
        costs = np.bincount(fault, segments["cost"]).astype(np.float32)  # equal, up to rounding
        keys = [column[first] for column in (columns[0], *columns[3:])]
        fault = np.argsort(np.lexsort((*keys, -costs)))[fault]
        order = np.lexsort((segments["id"], segments["outcome"], fault))
        pairs, confusion = np.unique(np.append(-1, columns[2]), return_inverse=True)
        ordered = (column[order] for column in (segments, fault, *columns[:2], confusion[1:]))
        return cls._make([*ordered, [divmod(pair, span) for pair in pairs[1:].tolist()]])


def _tie_breaks(leaders: Array, errors: Errors, overlaps: Overlaps) -> list[Array]:
    """All false positives and negatives of a category cost alike. Those of the costliest images
    come first, which leaves fewer photographs to open, and then the largest. The last key leads."""
    lost = np.bincount(errors.images, errors.costs, len(overlaps.image_ids)).astype(np.float32)
    image = leaders["image"]
    ranks = id_ranks(overlaps.image_ids)[image]
    return [leaders["id"], leaders["outcome"], -leaders["area"], ranks, -lost[image]]
