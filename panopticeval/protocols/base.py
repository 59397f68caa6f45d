"""What the benchmarks share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.data.pairing import Pairing, report_missing
from panopticeval.metrics.averaging import Averaging
from panopticeval.metrics.evaluation import Evaluation, Figures, slices_of
from panopticeval.metrics.regrouping import only
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import Options
from panopticeval.text import counted, some
from panopticeval.typedefs import Array

Choice = tuple[Array, dict[str, list[str]]]  # images to score, and attributes of all images


@dataclass(frozen=True)
class Official(Evaluation):
    """An evaluation under a benchmark's protocol. A subclass gives the benchmark's own keys."""

    # Other views of the same images that those keys need, such as nuclei without their classes.
    views: Mapping[str, Evaluation] = field(default_factory=dict)

    averaging: ClassVar[Averaging | None] = None  # where `compare` should test further keys

    @classmethod
    def choose(cls, pairing: Pairing, options: Options, report: Reporter) -> Choice:
        """Before any mask is read. `report` is about the predictions.

        A benchmark whose row says `chooses_images` must report the absent predictions here.
        """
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

    def take(self, images: Array) -> Self:
        views = {name: view.take(images) for name, view in self.views.items()}
        return replace(super().take(images), views=views)

    def add_official(self, figures: Figures) -> None:
        """Set `details["official"]`, and add any further metrics of the benchmark."""
        raise NotImplementedError


def all_images(pairing: Pairing, options: Options, report: Reporter) -> Array:
    """Every image of the truth needs a prediction."""
    if pairing.is_predicted.any():  # else pairing has said so
        absent = np.flatnonzero(~pairing.is_predicted).tolist()
        report_missing([pairing.truth.images.ids[at] for at in absent], options.missing, report)
    return np.arange(len(pairing))


def predicted_groups(pairing: Pairing, key: str, options: Options, report: Reporter) -> Array:
    """For a truth that holds all splits together: the images that share their value of `key`,
    such as their scene, with an image that has a prediction. Each of them needs one."""
    values = [str(record.get(key, "")) for record in pairing.truth.images.records]
    is_predicted = pairing.is_predicted
    if not all(values) or not is_predicted.any():
        return all_images(pairing, options, report)
    begun = {k: v for k, v in slices_of(values).items() if is_predicted[v].any()}
    lacking = []
    for value, images in begun.items():
        absent = [pairing.truth.images.ids[at] for at in images[~is_predicted[images]].tolist()]
        if absent and options.missing == "error":
            name = value if key in value.lower() else f"{key} {value}"
            share = f"{len(absent)} of its {counted(len(images), 'image')}"
            message = f"{name} is incomplete: it lacks {share} ({some(absent, 3)})."
            report(rules.PREDICTION_ABSENT, message)
        else:
            lacking += absent
    report_missing(lacking, options.missing, report)
    return np.sort(np.concatenate([*begun.values()]))
