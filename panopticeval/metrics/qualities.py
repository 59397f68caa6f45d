"""PQ, SQ and RQ, averaged as the rules say."""

from __future__ import annotations

import numpy as np

from panopticeval.metrics.averaging import (
    QUALITIES,
    image_means,
    mean_scores,
    scores_by_image,
    scores_of,
)
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import groups, mean, means


def quality_figures(evaluation: Evaluation) -> Figures:
    figures = _qualities(evaluation)
    for suffix, members in groups(evaluation.categories).items():
        is_scored = ~np.isnan(figures.per_class["pq"][members])
        figures.metrics[f"categories{suffix}"] = int(np.count_nonzero(is_scored))
    return figures


def at_thresholds(evaluation: Evaluation) -> Figures:
    figures = Figures()
    for threshold in evaluation.options.iou:
        own = _qualities(evaluation.at(threshold))
        figures.metrics |= {f"{key}@{threshold}": value for key, value in own.metrics.items()}
        figures.per_class[f"pq@{threshold}"] = own.per_class["pq"]
    return figures


def _qualities(evaluation: Evaluation) -> Figures:
    rules, categories = evaluation.options.rules, evaluation.categories
    if rules.averaging == "pooled":
        per_class = scores_of(evaluation.counts, rules)
    else:
        by_image = scores_by_image(evaluation)
        per_class = mean_scores(QUALITIES, by_image.by_part())
    figures = Figures(per_class={key.lower(): values for key, values in per_class.items()})
    for key in QUALITIES:
        figures.metrics |= means(key, per_class[key], categories)
    if rules.averaging == "per-image":
        for suffix, members in groups(categories).items():
            images = image_means(evaluation, by_image.keep(members[by_image.part]))
            for key, values in mean_scores(QUALITIES, images.by_part()).items():
                figures.metrics[key + suffix] = mean(values)
    return figures
