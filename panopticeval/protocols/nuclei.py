"""What the benchmarks of nuclei share. In all of them 0 is background, and nothing is excused."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from typing_extensions import Self

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.data.pairing import Pairing
from panopticeval.formats import object_maps
from panopticeval.formats.stacks import WHOLE
from panopticeval.metrics.averaging import POOLED, Terms, as_tally
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.metrics.pq import ratio
from panopticeval.protocols.base import Official, only
from panopticeval.schema.options import Options
from panopticeval.text import counted
from panopticeval.typedefs import Array

EPSILON = 1e-6  # which the official scripts add to denominators


def damped(sums: Array, rq_epsilon: float = 0.0) -> dict[str, Array]:
    """PQ, SQ and RQ of (tp, fp, fn, iou_sum), as HoVer-Net's script and its heirs divide."""
    counts = as_tally(sums)
    sq, rq = counts.iou_sum / (counts.tp + EPSILON), counts.tp / (counts.weight + rq_epsilon)
    return {"PQ": sq * rq, "SQ": sq, "RQ": rq}


def mean_scores(keys: Sequence[str], sums: Array) -> dict[str, Array]:
    """From a sum for each key, and then the number of images that were added."""
    return {key: ratio(sums[..., at], sums[..., -1]) for at, key in enumerate(keys)}


def counts_by_image(evaluation: Official) -> Terms:
    """(tp, fp, fn, iou_sum) of each image and category that has any."""
    return POOLED.terms(evaluation)


class Classless(Official):
    """Every thing is an object of one category, and all else is background."""

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        overlaps, is_stuff = evaluation.overlaps, evaluation.categories.is_stuff
        objects = only(
            overlaps, *(~is_stuff[s.rows["category"]] for s in (overlaps.gt, overlaps.pred))
        )
        for side in (objects.gt, objects.pred):
            side.rows["category"], side.rows["crowd"] = 0, False
        return cls(objects, object_maps.CATEGORIES, evaluation.options, None, evaluation.attributes)


@dataclass(frozen=True)
class Layered(Official):
    """Of a stack. `whole` holds the same images with whole nuclei, whatever their classes."""

    whole: Official = None  # type: ignore[assignment]

    @classmethod
    def choose(
        cls, pairing: Pairing, options: Options, report: Reporter
    ) -> tuple[Array, dict[str, list[str]]]:
        """Images of a stack have no names, so stacks of two lengths cannot be paired."""
        ours, theirs = (
            next((slot.shape[0] for slot in side.masks.contents if slot), 0)
            for side in (pairing.pred, pairing.truth)
        )
        if ours != theirs:
            unpaired = (rules.PREDICTION_ABSENT.code, rules.EXTRA_PREDICTION.code)
            report.findings[:] = [found for found in report.findings if found.code not in unpaired]
            message = f"holds {counted(ours, 'image')}, but the truth {theirs:,}."
            raise fatal(report, rules.STACKS_DIFFER, message)
        return super().choose(pairing, options, report)

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        overlaps = evaluation.overlaps
        gt, pred = (side.rows["id"] & WHOLE > 0 for side in (overlaps.gt, overlaps.pred))
        classes = super().of(replace(evaluation, overlaps=only(overlaps, ~gt, ~pred)), report)
        whole = Official(only(overlaps, gt, pred), object_maps.CATEGORIES, evaluation.options)
        for side in (whole.overlaps.gt, whole.overlaps.pred):
            side.rows["category"] = 0
        return replace(classes, whole=whole)

    def take(self, images: Array) -> Self:
        return replace(super().take(images), whole=self.whole.take(images))
