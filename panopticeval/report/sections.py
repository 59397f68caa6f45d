"""What the report's tables and filters show, of all categories or of the chosen ones."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from panopticeval.io.spreadsheet import Table
from panopticeval.metrics.causes import CAUSES
from panopticeval.metrics.errors import Errors
from panopticeval.metrics.pq import mean
from panopticeval.report.colours import category_styles
from panopticeval.report.comparison_text import significant_first
from panopticeval.scoring.comparison import CategoryComparison, Comparison, compare_categories
from panopticeval.scoring.result import Result
from panopticeval.typedefs import Array

_FAULTS_NAMED = 4
_CATEGORIES_NAMED = 3
_CONFUSIONS = 40
_CONFUSED = "{gt_category} as {pred_category}"


class Shown:
    """One model on the page. `only` flags the chosen categories, if any were."""

    def __init__(self, result: Result, letter: str, only: Array | None) -> None:
        self.result, self.letter, self.only = result, letter, only
        self.evaluation = result.errors.evaluation
        self.errors = result.errors if only is None else Errors(self.evaluation, only)
        counts = ~self.evaluation.categories.is_background[:-1]
        listed = counts if only is None else counts & only
        self.rows = [row for row, flag in zip(result.per_class, listed, strict=True) if flag]

    def mean(self, score: str) -> float:
        """Of a score that each category has, such as "sq" or "pq_small"."""
        if self.only is None:
            return self.result.metrics[f"metrics/{score[:2].upper()}{score[2:]}"]
        return mean(np.array([(vars(row) | row.extra)[score] for row in self.rows]))

    def costliest(self, image: int) -> list[tuple[str, str, float]]:
        """An image's largest losses by category and cause, which may be too small to see."""
        errors, overlaps = self.errors, self.evaluation.overlaps
        costs = defaultdict[tuple[str, str], list[float]](list)
        for side, start in ((overlaps.gt, 0), (overlaps.pred, len(overlaps.gt.rows))):
            rows = slice(*start + side.offsets[image : image + 2])
            columns = side.part(image)["category"], errors.causes[rows], errors.costs[rows]
            for category, cause, cost in zip(*(c.tolist() for c in columns), strict=True):
                if cost:
                    costs[self.evaluation.categories.names[category], CAUSES[cause]].append(cost)
        summed = [(*key, math.fsum(own)) for key, own in costs.items()]
        return sorted(summed, key=lambda fault: (-fault[2], fault))[:_FAULTS_NAMED]


def headline_comparison(
    model: Shown, comparison: Comparison | None
) -> Comparison | CategoryComparison | None:
    """What the verdict and the images' effects are about: all categories, or the chosen ones."""
    if comparison is None or model.only is None:
        return comparison
    names = [row.name for row in model.rows]
    name = ", ".join(names) if len(names) <= _CATEGORIES_NAMED else f"these {len(names)} categories"
    return compare_categories(comparison, model.only, name)


def ranked_images(model: Shown, by_image: Table) -> dict[int, dict[str, Any]]:
    """The table's rows, by their image's place among the scored ones."""
    place_of = {str(i): at for at, i in enumerate(model.evaluation.overlaps.image_ids)}
    return {place_of[str(row["image_id"])]: row for row in by_image.records()}


def section_values(models: Sequence[Shown], comparison: Comparison | None) -> dict[str, Any]:
    """For report.html."""
    first, categories = models[0], models[0].evaluation.categories
    result, ids = first.result, {row.id for row in first.rows}
    if comparison:
        ranked = significant_first(comparison.by_category.records())
    else:
        lowest_first = np.argsort([row.pq for row in first.rows], kind="stable").tolist()
        ranked = [{"category_id": first.rows[at].id} for at in lowest_first]
    a, b = (list(model.errors.shares.values()) for model in (first, models[-1]))
    groups = _groups(first) if first.only is None else {}
    pairs = (model.errors.confusions.head(_CONFUSIONS).records() for model in models)
    confused = {
        "{gt_category_id} {pred_category_id}".format(**row): _CONFUSED.format(**row)
        for row in itertools.chain(*pairs)
    }
    return {
        "models": models,
        "result": result,
        "comparison": comparison,
        "limited": first.only is not None and ", ".join(row.name for row in first.rows),
        "styles": category_styles(categories.records),
        "listed": [row for row in first.rows if any(_is_scored(m, row.id) for m in models)],
        "ranked_classes": [row for row in ranked if row["category_id"] in ids],
        "cause_changes": Table(cause=list(CAUSES), a=a, b=b, delta=np.subtract(b, a).tolist()),
        "largest_size_cost": max(max(model.errors.by_size["cost"]) for model in models),
        "groups": groups,
        "group_filters": {name: f"group {at}" for at, name in enumerate(groups, 1)},
        "causes": [(cause, cause.replace("_", " ").capitalize()) for cause in CAUSES],
        "confused": confused.items(),
        "slices": {
            field: [(at, f"{field}: {value}") for at, value in enumerate(values)]
            for field, values in result.slices.items()
        },
    }


def _is_scored(model: Shown, category_id: int) -> bool:
    return not math.isnan(model.result.per_class[category_id].pq)


def _groups(model: Shown) -> dict[str, list[int]]:
    """The ids in each group that has any."""
    ids = np.array(model.evaluation.categories.ids)
    groups = {
        "Things": [row.id for row in model.rows if row.isthing],
        "Stuff": [row.id for row in model.rows if row.isthing is False],
        **{name: ids[flags].tolist() for name, flags in model.evaluation.named_groups.items()},
    }
    return {name: members for name, members in groups.items() if members}
