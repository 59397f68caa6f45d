"""Probably wrong labels: predictions that the truth lacks, or names otherwise."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from panopticeval.metrics.causes import OUTLINE, SPURIOUS, UNSCORED, WRONG_CLASS, Blame
from panopticeval.metrics.evaluation import Evaluation, id_ranks
from panopticeval.typedefs import Array

SUSPICIONS = ("other_name", "unlabelled", "on_void")
# A likely suspect's score, and its area, reach those of this share of the matched predictions.
_LEAST_SCORE, _LEAST_AREA = 0.1, 0.05


class Suspects(NamedTuple):
    """Every prediction that contradicts the truth in one of these ways, the likeliest first."""

    rows: Array  # of the predicted segments
    suspicion: Array  # a place in SUSPICIONS
    confidence: Array  # the share of matches that score no higher; NaN where that is unknown
    is_solid: Array  # it is no sliver

    @property
    def is_likely(self) -> Array:
        return self.is_solid & (self.confidence >= _LEAST_SCORE)


def find_suspects(evaluation: Evaluation, blame: Blame) -> Suspects:
    overlaps, cause = evaluation.overlaps, blame.pred.cause
    pred, categories = overlaps.pred.rows, evaluation.categories
    is_right = cause == OUTLINE
    on_void = (2 * evaluation.matches.on_void > pred["area"]) & ~is_right
    suspicion = np.select([cause == WRONG_CLASS, cause == SPURIOUS, on_void], [0, 1, 2], -1)
    confidence, extent = np.full((2, len(pred)), np.nan)
    # Models score things and stuff on different scales, and many give stuff no score at all.
    is_stuff = categories.is_stuff[pred["category"]]
    for kind in (is_stuff, ~is_stuff):
        confidence[kind] = _ranks(pred["score"][kind], pred["score"][kind & is_right])
        extent[kind] = _ranks(pred["area"][kind], pred["area"][kind & is_right])
    # A sliver may be noise, but a mask that fits a truth segment is none.
    is_solid = ~(extent < _LEAST_AREA) | (cause == WRONG_CLASS)
    rows = np.flatnonzero((suspicion >= 0) & ~categories.is_background[pred["category"]])
    # A model is believed more in a category where it is seldom wrong.
    right, judged = (
        np.bincount(pred["category"], flags, len(categories))
        for flags in (is_right, cause != UNSCORED)
    )
    precision = ((right + 1) / (judged + 2))[pred["category"][rows]]
    belief = np.nan_to_num(confidence[rows]) * precision
    images = id_ranks(overlaps.image_ids)[overlaps.pred.images[rows]]
    unranked = np.where(belief > 0, 0, precision)
    rows = rows[np.lexsort((pred["id"][rows], images, -pred["area"][rows], -unranked, -belief))]
    return Suspects(rows, suspicion[rows], confidence[rows], is_solid[rows])


def _ranks(values: Array, among: Array) -> Array:
    """The share of `among` that is no larger than each value; NaN where that is unknown."""
    known = np.sort(among[np.isfinite(among)])
    if not len(known):
        return np.full(len(values), np.nan)
    return np.where(np.isfinite(values), known.searchsorted(values, "right") / len(known), np.nan)
