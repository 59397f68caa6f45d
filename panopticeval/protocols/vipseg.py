"""VIPSeg: VPQ is ours, and its STQ script has a rule of its own for crowds."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from typing_extensions import Self

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.data.pairing import Pairing
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.evaluation import Evaluation, Figures, id_ranks
from panopticeval.metrics.video import stq
from panopticeval.protocols.base import Choice, Official
from panopticeval.schema.options import Options


class VipSeg(Official):
    @classmethod
    def choose(cls, pairing: Pairing, options: Options, report: Reporter) -> Choice:
        if pairing.truth.images.videos is None:
            reason = f" scores videos, but {pairing.truth.path} holds none."
            raise PanopticEvalError(Phrase(Option("protocol", "vipseg"), reason))
        return super().choose(pairing, options, report)

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        overlaps, categories = evaluation.overlaps, evaluation.categories
        return cls(
            overlaps, categories, evaluation.options, evaluation.videos, evaluation.attributes
        )

    def add_official(self, figures: Figures) -> None:
        """The script never reads `iscrowd`. It numbers each video's ids from 0 as they are
        listed, and instance 0 of a thing is a crowd to STQ."""
        if self.videos is None:  # a metric is checking one frame
            return
        gt, pred = self.overlaps.gt.copy(), self.overlaps.pred.copy()
        videos = id_ranks(self.videos)
        _, first, video = np.unique(videos[gt.images], return_index=True, return_inverse=True)
        gt.rows["crowd"] = gt.rows["id"] == gt.rows["id"][first][video]
        pred.rows["crowd"] = False
        scores = stq(replace(self, overlaps=replace(self.overlaps, gt=gt, pred=pred)), videos)
        figures.metrics |= scores
        official = {"STQ": scores["STQ"], "AQ": scores["AQ"], "IoU": scores["STQ_IoU"]}
        figures.details["official"] = nulls(official)
