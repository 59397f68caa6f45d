"""PQ by size, without classes, with lenient stuff (PQ†) and on boundaries."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from panopticeval.core.tables import Pairs, Ragged, lookup, totals
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import groups, means, qualities, ratio, tally
from panopticeval.typedefs import Array

SIZES = ("small", "medium", "large")


def size_edges(evaluation: Evaluation) -> tuple[float, float]:
    """The largest small area and the largest medium one: as given, or the truth's quartiles."""
    if evaluation.options.size_edges is not None:
        return evaluation.options.size_edges
    gt = evaluation.overlaps.gt.rows
    areas = gt["area"][~gt["crowd"] & ~evaluation.categories.is_background[gt["category"]]]
    low, high = np.quantile(areas, (0.25, 0.75)).tolist() if len(areas) else (math.nan, math.nan)
    return low, high


def size_of(segments: Ragged, edges: tuple[float, float]) -> Array:
    """Each segment's place in SIZES."""
    area = segments.rows["area"]
    return (area > edges[0]).astype(np.int64) + (area > edges[1])


def by_size(evaluation: Evaluation) -> Figures:
    overlaps, categories = evaluation.overlaps, evaluation.categories
    matches, edges = evaluation.foreground_matches, size_edges(evaluation)
    gt_size, pred_size = size_of(overlaps.gt, edges), size_of(overlaps.pred, edges)
    pair_size = lookup(gt_size, overlaps.pairs.gt)
    figures = Figures(details={"size_edges": [None if math.isnan(e) else e for e in edges]})
    for size, name in enumerate(SIZES):
        within = matches._replace(
            matched=matches.matched & (pair_size == size),
            missed=matches.missed & (gt_size == size),
            spurious=matches.spurious & (pred_size == size) & (not math.isnan(edges[0])),
        )
        counts = tally(overlaps, within, len(categories))
        figures.metrics |= qualities(counts, categories, f"_{name}")
        figures.per_class[f"pq_{name}"] = counts.pq
    return figures


def agnostic(evaluation: Evaluation) -> Figures:
    """PQ with one category for all but background. Things and stuff are binned as sizes are."""
    overlaps, categories = evaluation.overlaps, evaluation.categories
    gt, pred = overlaps.gt.copy(), overlaps.pred.copy()
    for side in (gt, pred):
        side.rows["category"] = categories.is_background[side.rows["category"]]
    alike = replace(overlaps, gt=gt, pred=pred)
    matches, figures = evaluation.match(alike), Figures()
    for suffix, members in groups(categories).items():
        of_gt, of_pred = (members[side.rows["category"]] for side in (overlaps.gt, overlaps.pred))
        within = matches._replace(
            matched=matches.matched & (lookup(of_gt, overlaps.pairs.gt) > 0),
            missed=matches.missed & of_gt,
            spurious=matches.spurious & of_pred,
        )
        counts = tally(alike, within, 1)
        scores = {"PQ": counts.pq, "SQ": counts.sq, "RQ": counts.rq}
        figures.metrics |= {f"{key}_agnostic{suffix}": v.item() for key, v in scores.items()}
    return figures


def dagger(evaluation: Evaluation) -> Figures:
    """Things keep their PQ; a stuff category scores its mean IoU over the images that have it."""
    categories = evaluation.categories
    overlaps, is_stuff, count = evaluation.overlaps, categories.is_stuff, len(categories)
    things = tally(overlaps, evaluation.matches, count).pq
    # Only same-category stuff pairs and void bear on a stuff IoU, and they are the few.
    gt_category = lookup(overlaps.gt.rows["category"], overlaps.pairs.gt)
    pred_category = lookup(overlaps.pred.rows["category"], overlaps.pairs.pred)
    bears = ((gt_category == pred_category) | (gt_category < 0)) & is_stuff[pred_category]
    stuff_only = replace(overlaps, pairs=Pairs(*(c[bears] for c in overlaps.pairs)), bands=None)
    merged = stuff_only.merge_stuff(is_stuff)
    counts = tally(merged, evaluation.match(merged, threshold=0.0), count)
    values = np.where(is_stuff[:-1], ratio(counts.iou_sum, counts.tp + counts.fn), things)
    return Figures(means("PQ_dagger", values, categories), {"pq_dagger": values})


def boundary(evaluation: Evaluation) -> Figures:
    """PQ with the smaller of mask IoU and boundary IoU."""
    overlaps, categories = evaluation.overlaps, evaluation.categories
    bands = overlaps.bands
    assert bands is not None  # counted whenever the options ask for this metric
    gt, pred = (
        _with_areas(overlaps.gt, bands.gt, bands),
        _with_areas(overlaps.pred, bands.pred, bands),
    )
    band_iou = evaluation.match(replace(overlaps, gt=gt, pred=pred, pairs=bands)).pair_iou
    # Bands lie inside their segments, so each pair of bands is also a pair of masks.
    real = (bands.gt >= 0) & (bands.pred >= 0)
    span = len(pred.rows) + 2
    keys = overlaps.pairs.gt * span + overlaps.pairs.pred
    order = np.argsort(keys)
    places = np.searchsorted(keys[order], bands.gt[real] * span + bands.pred[real])
    cap = np.zeros(len(keys))
    cap[order[places]] = band_iou[real]
    counts = tally(overlaps, evaluation.match(overlaps, iou_cap=cap), len(categories))
    return Figures(qualities(counts, categories, "_boundary"), {"pq_boundary": counts.pq})


def _with_areas(segments: Ragged, rows: Array, pairs: Pairs) -> Ragged:
    table = segments.rows.copy()
    table["area"] = totals(rows, pairs.pixels, len(table))
    return Ragged(table, segments.offsets)
