"""PanNuke: the mean over an image's classes, then over a tissue's images, then over tissues."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from typing_extensions import Self

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.data.pairing import Pairing
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.averaging import (
    QUALITIES,
    Averaging,
    Terms,
    image_means,
    mean_scores,
    scores_by_image,
)
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import mean
from panopticeval.protocols.base import Choice
from panopticeval.protocols.nuclei import Stacked
from panopticeval.schema.options import Options
from panopticeval.text import some

_TISSUES = (
    "Adrenal_gland Bile-duct Bladder Breast Cervix Colon Esophagus HeadNeck Kidney Liver Lung "
    "Ovarian Pancreatic Prostate Skin Stomach Testis Thyroid Uterus"
)
TISSUES = _TISSUES.split()
_TERMS = (*QUALITIES, "bPQ")


def _by_tissue(evaluation: Any) -> Terms:
    """Each image with any truth adds its mean PQ, SQ and RQ, its binary PQ, and 1."""
    means = image_means(evaluation, scores_by_image(evaluation))
    values = np.insert(means.values, 3, evaluation.binary_pq()[means.image], axis=1)
    tissues = np.array([TISSUES.index(name) for name in evaluation.attributes["tissue"]], int)
    return Terms(means.image, tissues[means.image], values, len(TISSUES))


def _check_tissues(names: Sequence[str], report: Reporter) -> None:
    if unknown := sorted(set(names) - set(TISSUES)):
        message = f"PanNuke has no tissue {some(unknown)}. Its tissues are {', '.join(TISSUES)}."
        raise fatal(report, rules.UNKNOWN_TISSUE, message)


class PanNuke(Stacked):
    averaging = Averaging(_by_tissue, partial(mean_scores, _TERMS), by_category=False)

    @classmethod
    def choose(cls, pairing: Pairing, options: Options, report: Reporter) -> Choice:
        if "tissue" not in pairing.truth.images.records[0] and options.attributes is None:
            message = "has no types.npy beside it, to give each image's tissue."
            raise fatal(pairing.truth.reporter(report.findings), rules.UNKNOWN_TISSUE, message)
        return super().choose(pairing, options, report)

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        _check_tissues(evaluation.attributes["tissue"], report)
        return super().of(evaluation, report)

    def add_official(self, figures: Figures) -> None:
        metrics = figures.metrics
        metrics["bPQ"] = mean(mean_scores(_TERMS, _by_tissue(self).by_part())["bPQ"])
        figures.details["official"] = nulls({"mPQ": metrics["PQ"], "bPQ": metrics["bPQ"]})
