"""CoNIC: mPQ+ pools each class over all images, and `pq` averages images without classes."""

from __future__ import annotations

from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.evaluation import Figures
from panopticeval.metrics.pq import mean
from panopticeval.protocols.nuclei import Stacked


class Conic(Stacked):
    def add_official(self, figures: Figures) -> None:
        metrics = figures.metrics
        metrics["bPQ"] = mean(self.binary_pq())
        figures.details["official"] = nulls({"pq": metrics["bPQ"], "multi_pq+": metrics["PQ"]})
