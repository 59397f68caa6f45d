"""Mask AP of the thing segments, as pycocotools defines it, in time linear in the overlaps."""

from __future__ import annotations

import itertools

import numpy as np

from panopticeval.core.tables import totals
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import mean
from panopticeval.metrics.thresholds import require_scores
from panopticeval.typedefs import Array, ImageId

_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)


def mask_ap(evaluation: Evaluation) -> Figures:
    overlaps, categories = evaluation.overlaps, evaluation.categories
    is_thing, pred = ~categories.is_stuff[:-1], overlaps.pred
    if is_thing.any():
        require_scores(pred, overlaps.image_ids, categories, "Mask AP", "Or leave out ap.")
    gt = overlaps.gt.rows
    gt_area = totals(overlaps.pairs.gt, overlaps.pairs.pixels, len(gt))
    objects = np.bincount(gt["category"][~gt["crowd"] & (gt_area > 0)], minlength=len(categories))
    ranked = _ranked(evaluation, is_thing & (objects > 0))
    on_object, on_crowd = _best_ious(evaluation, ranked, gt_area)
    edges = np.searchsorted(pred.rows["category"][ranked], np.arange(len(categories) + 1))
    values = np.full((len(categories), len(_THRESHOLDS)), np.nan)
    for category, span in enumerate(itertools.starmap(slice, itertools.pairwise(edges.tolist()))):
        if is_thing[category] and objects[category]:
            values[category] = _curves(on_object[span], on_crowd[span], objects[category])
    per_class = values.mean(axis=1)
    metrics = {"AP": mean(per_class), "AP50": mean(values[:, 0]), "AP75": mean(values[:, 5])}
    return Figures(metrics, {"ap": per_class})


def _ranked(evaluation: Evaluation, wanted: Array) -> Array:
    """The predicted rows that count, by category and then by falling score."""
    pred, most = evaluation.overlaps.pred, evaluation.options.max_detections
    rows = np.flatnonzero(wanted[pred.rows["category"]])
    category, image = pred.rows["category"][rows], pred.images[rows]
    ties = _ranks(evaluation.overlaps.image_ids)[image]
    order = np.lexsort((ties, -pred.rows["score"][rows], category))
    if most is not None:
        keys = (image * len(wanted) + category)[order]
        together = np.argsort(keys, kind="stable")
        places = np.arange(len(keys)) - np.searchsorted(keys[together], keys[together])
        order = order[np.sort(together[places < most])]
    return rows[order]


def _best_ious(evaluation: Evaluation, ranked: Array, gt_area: Array) -> tuple[Array, Array]:
    """For each ranked prediction: the IoU with the object it takes, and its most on one crowd."""
    overlaps = evaluation.overlaps
    gt, pred, pairs = overlaps.gt.rows, overlaps.pred.rows, overlaps.pairs
    rank = np.full(len(pred), -1)
    rank[ranked] = np.arange(len(ranked))
    g, p, shared = (column[(pairs.gt >= 0) & (pairs.pred >= 0)] for column in pairs)
    alike = (gt["category"][g] == pred["category"][p]) & (rank[p] >= 0)
    g, p, shared = g[alike], p[alike], shared[alike]
    crowd, iou = gt["crowd"][g], shared / (gt_area[g] + pred["area"][p] - shared)
    on_object, on_crowd = np.zeros(len(ranked)), np.zeros(len(ranked))
    np.maximum.at(on_crowd, rank[p[crowd]], (shared / pred["area"][p])[crowd])
    # Segments do not overlap, so only two exact halves can compete: the higher rank wins.
    fits = np.flatnonzero(~crowd & (iou >= _THRESHOLDS[0]))
    fits = fits[np.argsort(rank[p[fits]])]
    fits = fits[np.unique(g[fits], return_index=True)[1]]
    on_object[rank[p[fits]]] = iou[fits]
    return on_object, on_crowd


def _curves(on_object: Array, on_crowd: Array, objects: int) -> list[float]:
    """One category's interpolated precision, averaged over recalls, at each threshold."""
    values = []
    for threshold in _THRESHOLDS:
        hits = on_object >= threshold
        found = np.cumsum(hits[hits | (on_crowd < threshold)])
        precision = np.append(found / np.arange(1, len(found) + 1), 0)
        best_from_here = np.maximum.accumulate(precision[::-1])[::-1]
        values.append(best_from_here[np.searchsorted(found / objects, _RECALLS)].mean())
    return values


def _ranks(image_ids: list[ImageId]) -> Array:
    """pycocotools breaks ties of score by image id."""
    keys = [(0, i, "") if isinstance(i, int) else (1, 0, str(i)) for i in image_ids]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
