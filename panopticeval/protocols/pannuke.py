"""PanNuke: the mean over an image's classes, then over a tissue's images, then over tissues."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from typing_extensions import Self

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.core.matching import Matches, match, without_void
from panopticeval.data.pairing import Pairing
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.averaging import Averaging, Terms
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.protocols.base import QUALITIES, summed_by_part
from panopticeval.protocols.nuclei import Layered, counts_by_image, damped, mean_scores
from panopticeval.schema.options import Options
from panopticeval.text import some
from panopticeval.typedefs import Array

_TISSUES = (
    "Adrenal_gland Bile-duct Bladder Breast Cervix Colon Esophagus HeadNeck Kidney Liver Lung "
    "Ovarian Pancreatic Prostate Skin Stomach Testis Thyroid Uterus"
)
TISSUES = _TISSUES.split()


def _by_tissue(evaluation: Any) -> Terms:
    """Each image with any truth adds its mean PQ, SQ and RQ, its binary PQ, and 1."""
    channels, count = evaluation.channels, len(evaluation.overlaps.image_ids)
    sums = summed_by_part(channels._replace(part=channels.image, part_count=count))
    whole, binary = counts_by_image(evaluation.whole), np.zeros(count)
    binary[whole.image] = damped(whole.values)["PQ"]
    images = np.flatnonzero(sums[:, -1])
    means = sums[images] / sums[images, -1:]
    tissues = np.array([TISSUES.index(name) for name in evaluation.attributes["tissue"]], int)
    return Terms(images, tissues[images], np.insert(means, 3, binary[images], 1), len(TISSUES))


def _check_tissues(names: Sequence[str], report: Reporter) -> None:
    if unknown := sorted(set(names) - set(TISSUES)):
        message = f"PanNuke has no tissue {some(unknown)}. Its tissues are {', '.join(TISSUES)}."
        raise fatal(report, rules.UNKNOWN_TISSUE, message)


class PanNuke(Layered):
    averaging = Averaging(_by_tissue, partial(mean_scores, (*QUALITIES, "bPQ")), by_category=False)

    @classmethod
    def choose(
        cls, pairing: Pairing, options: Options, report: Reporter
    ) -> tuple[Array, dict[str, list[str]]]:
        if "tissue" not in pairing.truth.images.records[0] and options.attributes is None:
            message = "has no types.npy beside it, to give each image's tissue."
            raise fatal(pairing.truth.reporter(report.findings), rules.UNKNOWN_TISSUE, message)
        return super().choose(pairing, options, report)

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        _check_tissues(evaluation.attributes["tissue"], report)
        return super().of(evaluation, report)

    @cached_property
    def matches(self) -> Matches:
        """Predictions are free in a channel that has no truth."""
        matches = match(without_void(self.overlaps), self.threshold)
        gt, pred = (
            side.images * len(self.categories) + side.rows["category"]
            for side in (self.overlaps.gt, self.overlaps.pred)
        )
        return matches._replace(spurious=matches.spurious & np.isin(pred, gt))

    @cached_property
    def channels(self) -> Terms:
        """PQ, SQ, RQ and 1, for each image and class that has truth."""
        counts = counts_by_image(self)
        columns = [*damped(counts.values).values(), np.ones(len(counts.image))]
        return counts._replace(values=np.stack(columns, axis=-1))

    def class_scores(self) -> dict[str, Array]:
        return mean_scores(QUALITIES, summed_by_part(self.channels))

    def add_official(self, figures: Figures) -> None:
        metrics = figures.metrics
        figures.details["official"] = nulls({"mPQ": metrics["PQ"], "bPQ": metrics["bPQ"]})
