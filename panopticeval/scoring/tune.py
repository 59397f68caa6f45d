"""Find the thresholds of score and area that give a model its highest PQ."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.display import views
from panopticeval.formats.reading import ImagesKeyword, PairKeywords
from panopticeval.io.saving import Savable
from panopticeval.io.spreadsheet import nulls
from panopticeval.io.workers import run_jobs
from panopticeval.metrics.evaluation import Evaluation, id_ranks
from panopticeval.metrics.pq import means, tally
from panopticeval.metrics.threshold_search import Candidates, best_thresholds
from panopticeval.metrics.thresholds import erased, is_dropped, require_scores
from panopticeval.schema.options import Missing
from panopticeval.scoring.result import Result
from panopticeval.scoring.score import WorkerKeywords, score
from panopticeval.typedefs import Array, StrPath

FOLDS = 5


@dataclass(frozen=True)
class Tuning(Savable):
    """The best thresholds, and PQ without them, with them, and on images they were not tuned on.

    For `held_out`, each fifth of the images gets the thresholds that are best on the rest.
    """

    min_score: float | None  # None where only the area was tuned
    min_area: int
    before: float
    after: float
    held_out: float  # NaN with a single image or video
    dropped: int  # segments
    images: int
    signature: str
    notices: list[Finding]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "min_score": self.min_score,
            "min_area": self.min_area,
            "pq": nulls({"before": self.before, "after": self.after, "held_out": self.held_out}),
            "dropped": self.dropped,
            "images": self.images,
            "signature": self.signature,
            "notices": [notice.to_dict() for notice in self.notices],
        }

    def __str__(self) -> str:
        return views().tuning_text(self)


class TuneKeywords(PairKeywords, ImagesKeyword, WorkerKeywords, total=False):
    protocol: Literal["default", "panopticapi"]
    missing: Missing


@public
def tune(
    gt: StrPath, pred: StrPath, *, area_only: bool = False, **options: Unpack[TuneKeywords]
) -> Tuning:
    """Find the `min_score` and `min_area` that maximise the PQ of `pred` against `gt`.

    `area_only` is for predictions without scores. Other keywords are those of `score`.
    """
    return tune_result(
        score(gt, pred, **options), area_only=area_only, workers=options.get("workers")
    )


@public
def tune_result(result: Result, *, area_only: bool = False, workers: int | None = None) -> Tuning:
    """As `tune`, for a result of `score`, `evaluate` or a metric."""
    evaluation = _tunable(result)
    overlaps, categories = evaluation.overlaps, evaluation.categories
    if not area_only:
        remedy = Phrase("Or pass ", Option("area_only", True), ".")
        require_scores(overlaps.pred, overlaps.image_ids, categories, "Tuning", remedy)
    found = Candidates.of(evaluation, use_scores=not area_only)
    gt, pred = overlaps.gt, overlaps.pred
    objects = ~gt.rows["crowd"] & ~categories.is_background[gt.rows["category"]]

    # Frames of a video are much alike, so a video is held out whole.
    folds = id_ranks(evaluation.videos or overlaps.image_ids) % FOLDS

    def tuned_without(fold: int) -> tuple[tuple[float | None, int], Array]:
        """The best thresholds for the other images, and what they drop of all predictions."""
        images = folds != fold
        truths = gt.rows["category"][objects & images[gt.images]]
        rows = np.flatnonzero(images[found.image])
        best = best_thresholds(found.take(rows), np.bincount(truths, minlength=len(categories)))
        return best, is_dropped(pred.rows, categories, *best)

    none_and_each = range(-1, int(folds.max(initial=0)) + 1)
    ((min_score, min_area), dropped), *by_fold = run_jobs(tuned_without, none_and_each, workers)
    unseen, fold_of_row = np.zeros_like(dropped), folds[pred.images]
    for fold, (_, own) in enumerate(by_fold):
        unseen |= own & (fold_of_row == fold)
    after, held_out = run_jobs(partial(_pq_without, evaluation), (dropped, unseen), workers)
    if min_score is None and not area_only:
        min_score = float(np.fmin.reduce(pred.rows["score"], initial=0))  # drops nothing
    return Tuning(
        min_score,
        min_area,
        before=result.pq,
        after=after,
        held_out=held_out if folds.any() else math.nan,
        dropped=int(np.count_nonzero(dropped)),
        images=result.images,
        signature=result.signature,
        notices=list(result.notices),
    )


def _tunable(result: Result) -> Evaluation:
    if result.evaluation is None:
        raise PanopticEvalError("A result opened from JSON has no segments to drop. Score again.")
    options = result.evaluation.options
    if options.protocol not in ("default", "panopticapi"):
        raise PanopticEvalError(f"Tuning maximises COCO's PQ, not that of {options.protocol}.")
    if options.merge_stuff or options.min_score is not None or options.min_area:
        raise PanopticEvalError(
            "Tuning needs every segment as predicted: score without merge_stuff, min_score and "
            "min_area."
        )
    return result.evaluation


def _pq_without(evaluation: Evaluation, dropped: Array) -> float:
    rest = replace(evaluation, overlaps=erased(evaluation.overlaps, dropped))
    counts = tally(rest.overlaps, rest.matches, len(rest.categories))
    return means("PQ", counts.pq, rest.categories)["PQ"]
