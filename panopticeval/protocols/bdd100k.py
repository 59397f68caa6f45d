"""BDD100K: its keys in percent, and the rounding by which its code excuses a few predictions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from typing_extensions import Self

from panopticeval.checks.findings import Reporter
from panopticeval.core.counting import VOID
from panopticeval.core.matching import Matches
from panopticeval.core.tables import Overlaps, Pairs, lookup
from panopticeval.metrics.averaging import QUALITIES
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.protocols.base import Official
from panopticeval.typedefs import Array

_GROUPS = {"": "", "/STUFF": "_stuff", "/THING": "_things"}


class Bdd100k(Official):
    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        """Puts the pairs in the order of the truth's ids, in which the official code adds them."""
        overlaps = evaluation.overlaps
        order = np.argsort(lookup(overlaps.gt.rows["id"], overlaps.pairs.gt), kind="stable")
        pairs = Pairs(*(column[order] for column in overlaps.pairs))
        return super().of(replace(evaluation, overlaps=replace(overlaps, pairs=pairs)), report)

    def _match(self, overlaps: Overlaps, threshold: float, iou_cap: Array | None = None) -> Matches:
        gt, pred, pairs = overlaps.gt.rows, overlaps.pred.rows, overlaps.pairs
        matches = super()._match(overlaps, threshold, iou_cap)
        # Rounding in this sum excuses some predictions that lie exactly half on valid truth.
        valid = (pairs.gt != VOID) & (lookup(gt["crowd"], pairs.gt) < 1) & (pairs.pred >= 0)
        rows = pairs.pred[valid]
        inside = np.bincount(rows, pairs.pixels[valid] / pred["area"][rows], len(pred))
        return matches._replace(spurious=matches.spurious & ~(1 - inside > 0.5))

    def add_official(self, figures: Figures) -> None:
        official = figures.details["official"] = {}
        for own, ours in _GROUPS.items():
            for key in QUALITIES:
                official[key + own] = 100 * float(np.nan_to_num(figures.metrics[key + ours]))
            official[f"N{own}"] = figures.metrics[f"categories{ours}"]
