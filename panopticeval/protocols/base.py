"""What the benchmarks' rules share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from panopticeval.checks.findings import Reporter
from panopticeval.core.counting import UNLISTED
from panopticeval.core.matching import Matches, match, without_void
from panopticeval.core.tables import Overlaps, Pairs, lookup
from panopticeval.data.pairing import Pairing
from panopticeval.metrics.averaging import POOLED, Averaging, Terms
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import exact_sums, groups, mean, means
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import Options
from panopticeval.typedefs import Array

QUALITIES = ("PQ", "SQ", "RQ")


def _zero_if_absent(sums: Array) -> dict[str, Array]:
    return {key: np.nan_to_num(values) for key, values in POOLED.scores(sums).items()}


ZERO_IF_ABSENT = POOLED._replace(scores=_zero_if_absent)


@dataclass(frozen=True)
class Official(Evaluation):
    """An evaluation by a benchmark's rules. A subclass says how it matches and averages."""

    threshold: float = 0.5

    averaging: ClassVar[Averaging]

    @classmethod
    def choose(
        cls, pairing: Pairing, options: Options, report: Reporter
    ) -> tuple[Array, dict[str, list[str]]]:
        """Before any mask is read: the images to score, and any attributes that the rules need
        of all. `report` holds what pairing found, and is about the predictions."""
        return np.arange(len(pairing)), {}

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        """A background category is in no benchmark's scores, and excuses nothing."""
        overlaps, categories = evaluation.overlaps, evaluation.categories
        scored = ~categories.is_background
        if categories.backgrounds:
            overlaps = only(
                overlaps, *(scored[s.rows["category"]] for s in (overlaps.gt, overlaps.pred))
            )
            for side in (overlaps.gt, overlaps.pred):
                side.rows["category"] = (np.cumsum(scored) - 1)[side.rows["category"]]
            columns = (categories.ids, categories.indices, categories.names, categories.isthing)
            kept: Any = (tuple(c[at] for at in np.flatnonzero(scored[:-1])) for c in columns)
            categories = Categories(*kept)
        return cls(overlaps, categories, evaluation.options, None, evaluation.attributes)

    @cached_property
    def matches(self) -> Matches:
        return match(without_void(self.overlaps), self.threshold)

    @cached_property
    def terms(self) -> Terms:
        return self.averaging.terms(self)

    @cached_property
    def scores(self) -> dict[str, Array]:
        """Of each part that the headline is a mean over."""
        return self.averaging.scores(summed_by_part(self.terms))

    def class_scores(self) -> dict[str, Array]:
        return {key: self.scores[key] for key in QUALITIES}

    def add_official(self, figures: Figures) -> None:
        """Set `details["official"]`, and add any further metrics of the benchmark."""
        raise NotImplementedError

    def at(self, threshold: float) -> Self:
        return self if threshold == self.threshold else replace(self, threshold=threshold)

    def figures(self) -> Figures:
        figures, per_class = Figures(self._qualities()), self.class_scores()
        figures.per_class = {key.lower(): values for key, values in per_class.items()}
        for suffix, members in groups(self.categories).items():
            defined = ~np.isnan(per_class["PQ"][members])
            figures.metrics[f"categories{suffix}"] = int(np.count_nonzero(defined))
        figures.metrics |= {k: mean(v) for k, v in self.scores.items() if k not in QUALITIES}
        self.add_official(figures)
        for threshold in self.options.iou:
            other = self.at(threshold)
            figures.metrics |= {f"{k}@{threshold}": v for k, v in other._qualities().items()}
            figures.per_class[f"pq@{threshold}"] = other.class_scores()["PQ"]
            figures.details["official"] |= other.official_by_threshold()
        return figures

    def official_by_threshold(self) -> dict[str, Any]:
        """Where the benchmark's own keys are given for each threshold."""
        return {}

    def _qualities(self) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for key in QUALITIES:
            if self.averaging.by_category:
                metrics |= means(key, self.scores[key], self.categories)
            else:  # every nucleus is a thing
                value = mean(self.scores[key])
                metrics |= {key: value, f"{key}_things": value, f"{key}_stuff": np.nan}
        return metrics


def summed_by_part(terms: Terms) -> Array:
    sums = [exact_sums(terms.part, column, terms.part_count) for column in terms.values.T]
    return np.stack(sums, axis=-1)


def only(overlaps: Overlaps, gt_kept: Array, pred_kept: Array) -> Overlaps:
    """With only these segments. The others' pixels match nothing, and excuse nothing."""
    gt, pred = (
        lookup(np.where(kept, np.cumsum(kept) - 1, UNLISTED), rows)
        for kept, rows in ((gt_kept, overlaps.pairs.gt), (pred_kept, overlaps.pairs.pred))
    )
    real = (gt >= 0) | (pred >= 0)
    pairs = Pairs(gt[real], pred[real], overlaps.pairs.pixels[real])
    sides = overlaps.gt.keep(gt_kept), overlaps.pred.keep(pred_kept)
    return Overlaps(overlaps.image_ids, *sides, pairs)
