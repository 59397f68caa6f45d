"""What the benchmarks that keep their nuclei in stacks share."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from typing_extensions import Self

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.data.pairing import Pairing
from panopticeval.formats.stacks import WHOLE
from panopticeval.metrics.averaging import scores_by_image
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.metrics.regrouping import OBJECTS, as_objects, only
from panopticeval.protocols.base import Choice, Official, all_images
from panopticeval.schema.options import Options
from panopticeval.text import counted
from panopticeval.typedefs import Array


class Stacked(Official):
    @classmethod
    def choose(cls, pairing: Pairing, options: Options, report: Reporter) -> Choice:
        """Images of a stack have no names, so stacks of two lengths cannot be paired."""
        ours, theirs = (
            next((slot.shape[0] for slot in side.masks.contents if slot), 0)
            for side in (pairing.pred, pairing.truth)
        )
        if ours != theirs:
            message = f"holds {counted(ours, 'image')}, but the truth {theirs:,}."
            raise fatal(report, rules.STACKS_DIFFER, message)
        return all_images(pairing, options, report), {}

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        overlaps = evaluation.overlaps
        gt, pred = (side.rows["id"] & WHOLE > 0 for side in (overlaps.gt, overlaps.pred))
        classes = super().of(replace(evaluation, overlaps=only(overlaps, ~gt, ~pred)), report)
        whole = Evaluation(as_objects(overlaps, gt, pred), OBJECTS, evaluation.options)
        return replace(classes, views={"whole": whole})

    def binary_pq(self) -> Array:
        """Each image's PQ of whole nuclei, whatever their classes; 0 where none is scored."""
        scores, each = scores_by_image(self.views["whole"]), np.zeros(len(self.overlaps.image_ids))
        each[scores.image] = scores.values[:, 0]
        return each
