"""CoNIC: mPQ+ pools each class over all images, and `pq` averages images without classes."""

from __future__ import annotations

from functools import partial

import numpy as np

from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.averaging import POOLED
from panopticeval.metrics.evaluation import Figures
from panopticeval.metrics.pq import mean
from panopticeval.protocols.nuclei import EPSILON, Layered, counts_by_image, damped


class Conic(Layered):
    averaging = POOLED._replace(scores=partial(damped, rq_epsilon=EPSILON))

    def add_official(self, figures: Figures) -> None:
        counts, each = counts_by_image(self.whole), np.zeros(len(self.overlaps.image_ids))
        each[counts.image] = damped(counts.values, EPSILON)["PQ"]  # an empty image scores 0
        figures.metrics["bPQ"] = mean(each)
        figures.details["official"] = nulls({"pq": mean(each), "multi_pq+": figures.metrics["PQ"]})
