"""From overlaps to a result: the last step of every way of scoring."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from panopticeval.calls import note_inputs
from panopticeval.checks import hints
from panopticeval.checks.findings import (
    LENIENT_PROTOCOLS,
    Finding,
    PanopticEvalError,
    Reporter,
    refuse,
    settle,
)
from panopticeval.checks.remedies import Option
from panopticeval.checks.segments import check_declared_areas, check_groups
from panopticeval.checks.tracks import check_stuff_ids, check_tracks
from panopticeval.core.matching import match, without_void
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.evaluation import Evaluation, Figures, slices_of
from panopticeval.metrics.pq import groups, mean, tally
from panopticeval.metrics.qualities import quality_figures
from panopticeval.metrics.regrouping import with_joined_stuff, without_classes
from panopticeval.metrics.thresholds import erased, is_dropped, require_scores
from panopticeval.protocols import official_of
from panopticeval.schema.categories import Categories
from panopticeval.schema.metric_table import METRICS, THRESHOLDS, VIDEO
from panopticeval.schema.options import Options
from panopticeval.schema.protocol_table import BENCHMARKS, COCO, rules_of
from panopticeval.scoring.result import ClassResult, PerClass, Result
from panopticeval.scoring.signature import signature
from panopticeval.typedefs import ImageId, Record

if TYPE_CHECKING:
    from panopticeval.protocols.base import Official

_QUALITIES = ("pq", "sq", "rq")


def prepare_options(options: Options, categories: Categories) -> Options:
    """Before any image is read: check the options, and read the files that they name."""
    check_options(options, categories)
    note_inputs(lambda: [f for f in (options.groups, options.attributes) if isinstance(f, str)])
    read: dict[str, Any] = {}
    if options.groups is not None:
        from panopticeval.scoring.groups import read_groups

        read["groups"] = read_groups(options, categories)
    if options.attributes is not None:
        from panopticeval.scoring.attributes import read_attributes

        read["attributes"] = read_attributes(options)
    return options.replaced(**read)


def image_attributes(
    options: Options, image_ids: Sequence[ImageId], records: Sequence[Record] | None
) -> dict[str, list[str]]:
    """Each image's value of each field that the prepared options slice by."""
    if not options.by:
        return {}
    from panopticeval.scoring.attributes import attributes_of

    return attributes_of(options, image_ids, records)


def check_options(options: Options, categories: Categories) -> None:
    """Refuse options that these categories cannot serve."""
    needing: list[str] = [name for name in options.metrics if METRICS[name].needs_isthing]
    needing += ["merging stuff"] * (options.rules.join_stuff != "none")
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
    if options.min_score is not None:
        require_scores(
            evaluation.overlaps.pred, evaluation.overlaps.image_ids, categories, Option("min_score")
        )
    if options.min_score is not None or options.min_area:
        least = options.min_score, options.min_area
        dropped = is_dropped(evaluation.overlaps.pred.rows, categories, *least)
        evaluation = replace(evaluation, overlaps=erased(evaluation.overlaps, dropped))
    evaluation, official = with_joined_stuff(evaluation), official_of(options.protocol)
    # Other benchmarks than those of COCO's rules have their own ideas of stuff and of tracks.
    if rules_of(options.protocol) == COCO:
        _check_segments(evaluation, gt_report, pred_report)
    if options.rules.classless:
        evaluation = without_classes(evaluation)
    if official is not None:
        evaluation = official.of(evaluation, gt_report)
    if options.protocol in LENIENT_PROTOCOLS:
        check_declared_areas(evaluation.overlaps, evaluation.matches, gt_report)
        refuse(gt_report.findings, options.protocol)
    figures = figures_of(evaluation)
    _give_hints(evaluation, gt_report, pred_report)
    notices = settle(gt_report.findings, options.protocol)
    return _result(evaluation, figures, notices, details or {})


def _check_segments(evaluation: Evaluation, gt_report: Reporter, pred_report: Reporter) -> None:
    overlaps, categories, options = evaluation.overlaps, evaluation.categories, evaluation.options
    joined = options.rules.join_stuff
    sides = (
        (overlaps.gt, gt_report, joined != "none"),
        (overlaps.pred, pred_report, joined == "both"),
    )
    for segments, report, is_joined in sides:
        check_groups(segments, overlaps.image_ids, categories.names, categories.is_stuff, report)
        if evaluation.videos is not None:
            frames = (segments, overlaps.image_ids, evaluation.videos, categories.names)
            check_tracks(*frames, report)
            if not is_joined and max(options.windows) > 1:
                check_stuff_ids(*frames, categories.is_stuff & ~categories.is_background, report)


def _give_hints(evaluation: Evaluation, gt_report: Reporter, pred_report: Reporter) -> None:
    overlaps, matches, categories = evaluation.overlaps, evaluation.matches, evaluation.categories
    is_background = categories.is_background
    hints.check_shifted_ids(overlaps, matches, categories.names, is_background, pred_report)
    if not evaluation.options.has_cocos_rules:
        return
    if overlaps.image_ids:
        hints.check_matchable(overlaps.gt, categories.is_stuff, is_background, gt_report)
    if matches.on_void.any() and not categories.is_stuff[overlaps.gt.rows["category"]].any():
        # Unlisted pixels are what background would be: they excuse nothing, and match nothing.
        strict, scored = without_void(overlaps), groups(categories)[""]
        strict_pq = tally(strict, match(strict), len(categories)).pq
        scores = mean(evaluation.counts.pq[scored]), mean(strict_pq[scored])
        hints.check_void_background(overlaps.pairs, *scores, gt_report)


def figures_of(evaluation: Evaluation) -> Figures:
    """Every figure that the options ask for: of all the images, or of one slice."""
    figures, options = quality_figures(evaluation), evaluation.options
    asked = [METRICS[name] for name in options.metrics]
    is_video = evaluation.videos is not None
    for metric in (*asked, *[THRESHOLDS] * bool(options.iou), *[VIDEO] * is_video):
        if metric.function is not None:
            compute = pkgutil.resolve_name(f"panopticeval.metrics.{metric.function}")
            figures.update(compute(evaluation))
    if options.protocol in BENCHMARKS:
        cast("Official", evaluation).add_official(figures)
    for name, members in evaluation.named_groups.items():
        row = {key: mean(figures.per_class[key][members]) for key in _QUALITIES}
        figures.metrics[f"PQ_{name}"] = row["pq"]
        row["n"] = int(np.count_nonzero(~np.isnan(figures.per_class["pq"][members])))
        figures.details.setdefault("groups", {})[name] = nulls(row)
    return figures


def _flat(figures: Figures) -> dict[str, float]:
    metrics = {f"metrics/{key}": value for key, value in figures.metrics.items()}
    return metrics | {"fitness": metrics["metrics/PQ"]}


def _slices(evaluation: Evaluation, field: str) -> dict[str, Any]:
    slices = {}
    for value, images in slices_of(evaluation.attributes[field]).items():
        figures = figures_of(evaluation.take(images))
        own = {k: v for k, v in figures.details.items() if k in ("size_edges", "official")}
        slices[value] = {"images": len(images), "metrics": nulls(_flat(figures)), **own}
    return slices


def _result(
    evaluation: Evaluation,
    figures: Figures,
    notices: list[Finding],
    given: Mapping[str, Any],
) -> Result:
    categories, details = evaluation.categories, {**given, **figures.details}
    if evaluation.options.changed_rules:
        details["rules"] = evaluation.options.changed_rules
    if categories.backgrounds:
        details["background"] = list(categories.backgrounds)
    if fields := evaluation.sliced_fields:
        details["slices"] = {field: _slices(evaluation, field) for field in fields}
    columns = (*map(figures.per_class.pop, _QUALITIES), *evaluation.counts)
    scores = (column.tolist() for column in columns)
    labels = (categories.ids, categories.indices, categories.names, categories.isthing)
    extras = [
        {key: column[at].item() for key, column in figures.per_class.items()}
        for at in range(len(categories))
    ]
    return Result(
        signature(evaluation),
        len(evaluation.overlaps.image_ids),
        _flat(figures),
        PerClass([ClassResult(*row) for row in zip(*labels, *scores, extras, strict=True)]),
        notices,
        details,
        evaluation,
    )
