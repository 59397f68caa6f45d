"""From overlaps to a result: the last step of every way of scoring."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from panopticeval.checks import hints
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter, refuse, settle
from panopticeval.checks.segments import check_declared_areas, check_groups
from panopticeval.checks.tracks import check_stuff_ids, check_tracks
from panopticeval.core.counting import UNLISTED, VOID
from panopticeval.core.matching import match
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import Tally, groups, mean, qualities, tally
from panopticeval.schema.categories import Categories
from panopticeval.schema.metric_table import METRICS, THRESHOLDS, VIDEO
from panopticeval.schema.options import Options
from panopticeval.scoring.result import ClassResult, PerClass, Result
from panopticeval.version import __version__


def check_options(options: Options, categories: Categories) -> None:
    """Refuse, before any image is read, options that these categories cannot serve."""
    needing: list[str] = [name for name in options.metrics if METRICS[name].needs_isthing]
    needing += ["merging stuff"] * options.merge_stuff
    if needing and None in categories.isthing:
        raise PanopticEvalError(f"Every category needs isthing for {' and '.join(needing)}.")


def summarise(
    evaluation: Evaluation,
    gt_report: Reporter,
    pred_report: Reporter,
    details: Mapping[str, Any] | None = None,
) -> Result:
    """Finish checking freshly linked overlaps, then score them; or raise Refused.

    The two reporters share one list, which holds the findings so far.
    """
    categories, options = evaluation.categories, evaluation.options
    refuse(gt_report.findings, options.protocol)
    if options.merge_stuff:
        merged = evaluation.overlaps.merge_stuff(categories.is_stuff)
        evaluation = replace(evaluation, overlaps=merged)
    overlaps = evaluation.overlaps
    for segments, report in ((overlaps.gt, gt_report), (overlaps.pred, pred_report)):
        check_groups(segments, overlaps.image_ids, categories.names, categories.is_stuff, report)
        if evaluation.videos is not None:
            frames = (segments, overlaps.image_ids, evaluation.videos, categories.names)
            check_tracks(*frames, report)
            if not options.merge_stuff and max(options.windows) > 1:
                stuff = categories.is_stuff & ~categories.is_background
                check_stuff_ids(*frames, stuff, report)
    if options.protocol == "panopticapi":
        check_declared_areas(overlaps, evaluation.matches, gt_report)
        refuse(gt_report.findings, options.protocol)
    counts = tally(overlaps, evaluation.matches, len(categories))
    _give_hints(evaluation, counts, gt_report, pred_report)
    return _result(evaluation, counts, settle(gt_report.findings, options.protocol), details or {})


def _give_hints(
    evaluation: Evaluation, counts: Tally, gt_report: Reporter, pred_report: Reporter
) -> None:
    overlaps, matches, categories = evaluation.overlaps, evaluation.matches, evaluation.categories
    is_background = categories.is_background
    if overlaps.image_ids:
        hints.check_matchable(overlaps.gt, categories.is_stuff, is_background, gt_report)
    hints.check_shifted_ids(overlaps, matches, categories.names, is_background, pred_report)
    if matches.on_void.any() and not categories.is_stuff[overlaps.gt.rows["category"]].any():
        # Unlisted pixels are what background would be: they excuse nothing, and match nothing.
        gt_rows = np.where(overlaps.pairs.gt == VOID, UNLISTED, overlaps.pairs.gt)
        strict = replace(overlaps, pairs=overlaps.pairs._replace(gt=gt_rows))
        scored = groups(categories)[""]
        strict_pq = tally(strict, match(strict), len(categories)).pq
        scores = mean(counts.pq[scored]), mean(strict_pq[scored])
        hints.check_void_background(overlaps.pairs, *scores, gt_report)


def signature(options: Options, categories: Categories, *, video: bool = False) -> str:
    """Equal signatures mean that two scores are comparable."""
    parts = {"panopticeval": __version__, "protocol": options.protocol}
    if options.merge_stuff:
        parts["stuff"] = "merged"
    if options.missing != "error":
        parts["missing"] = options.missing
    if "size" in options.metrics and options.size_edges:
        parts["sizes"] = ",".join(f"{edge:.12g}" for edge in options.size_edges)
    if "boundary" in options.metrics:
        parts["dilation"] = str(options.dilation_ratio)
    if video:
        parts["windows"] = ",".join(map(str, options.windows))
    parts["categories"] = f"{len(categories)}-{categories.digest}"
    return "|".join(f"{key}:{value}" for key, value in parts.items())


def _result(
    evaluation: Evaluation, counts: Tally, notices: list[Finding], details: Mapping[str, Any]
) -> Result:
    categories, options = evaluation.categories, evaluation.options
    is_video = evaluation.videos is not None
    figures = Figures(qualities(counts, categories), details=dict(details))
    if categories.backgrounds:
        figures.details["background"] = list(categories.backgrounds)
    for suffix, members in groups(categories).items():
        figures.metrics["categories" + suffix] = int(np.count_nonzero(counts.weight[members]))
    asked = [METRICS[name] for name in options.metrics]
    for metric in (*asked, *[THRESHOLDS] * bool(options.iou), *[VIDEO] * is_video):
        figures.update(pkgutil.resolve_name(f"panopticeval.metrics.{metric.function}")(evaluation))
    scores = (column.tolist() for column in (counts.pq, counts.sq, counts.rq, *counts))
    labels = (categories.ids, categories.indices, categories.names, categories.isthing)
    extras = [
        {key: column[at].item() for key, column in figures.per_class.items()}
        for at in range(len(categories))
    ]
    metrics = {f"metrics/{key}": value for key, value in figures.metrics.items()}
    return Result(
        signature(options, categories, video=is_video),
        len(evaluation.overlaps.image_ids),
        metrics | {"fitness": metrics["metrics/PQ"]},
        PerClass([ClassResult(*row) for row in zip(*labels, *scores, extras, strict=True)]),
        notices,
        figures.details,
        evaluation,
    )
