"""PASTIS: parcels of crops, in folds of patches."""

from __future__ import annotations

from typing_extensions import Self

from panopticeval.checks.findings import Reporter
from panopticeval.data.pairing import Pairing
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.protocols.base import Choice, Official, predicted_groups
from panopticeval.schema.options import Options


class Pastis(Official):
    @classmethod
    def choose(cls, pairing: Pairing, options: Options, report: Reporter) -> Choice:
        return predicted_groups(pairing, "fold", options, report), {}

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        """The background stays a category, since void parcels are its crowds."""
        overlaps, categories = evaluation.overlaps, evaluation.categories
        return cls(overlaps, categories, evaluation.options, None, evaluation.attributes)

    def add_official(self, figures: Figures) -> None:
        figures.details["official"] = nulls({k: figures.metrics[k] for k in ("SQ", "RQ", "PQ")})
