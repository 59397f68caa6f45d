"""LSTQ, TQ and PAT of LiDAR sequences. A segment's id is its value in the benchmark's files."""

from __future__ import annotations

import math

import numpy as np

from panopticeval.core.tables import Pairs, codes_of, lookup, totals
from panopticeval.formats.label_arrays import is_no_segment
from panopticeval.metrics.evaluation import Evaluation, id_ranks
from panopticeval.metrics.pq import mean
from panopticeval.metrics.semantic import class_pixels
from panopticeval.typedefs import Array


def of_semantickitti(tracks: Evaluation, scored: Evaluation) -> dict[str, float]:
    """As 4D-PLS counts. Only `tracks` holds the instances that were predicted with a void class."""
    gt, pred, pairs = tracks.overlaps.gt, tracks.overlaps.pred, tracks.overlaps.pairs
    sequence, is_stuff = id_ranks(tracks.videos or []), tracks.categories.is_stuff
    gt_number, pred_number = (side.rows["id"] >> 16 & 0xFFFF for side in (gt, pred))
    gt_tube = codes_of(sequence[gt.images], gt.rows["category"], gt_number)
    in_scan = codes_of(gt.images, gt_tube)  # a moving and a standing car may share a number
    is_large = np.bincount(in_scan, gt.rows["area"])[in_scan] > tracks.options.rules.min_points
    gt_tube = np.where(is_large & (gt_number > 0), gt_tube, -1)
    pred_tube = np.where(pred_number > 0, codes_of(sequence[pred.images], pred_number), -1)
    has_class = ~is_no_segment(pred.rows["id"])
    sizes = totals(pred_tube, _labelled_points(tracks) * has_class, len(pred_tube))
    thing_tubes = np.unique(gt_tube[(gt_tube >= 0) & ~is_stuff[gt.rows["category"]]])
    association = _association(pairs, gt_tube, pred_tube, sizes) / (len(thing_tubes) or math.nan)

    iou, own = class_pixels(scored).iou, scored.overlaps.pairs
    void_class = [0.0] if ((own.gt >= 0) & (own.pred < 0)).any() else []
    classification = mean(np.append(iou, void_class))
    return {
        "LSTQ": math.sqrt(association * classification),
        "S_assoc": association,
        "S_cls": classification,
        "things_iou": mean(np.nan_to_num(iou)[~is_stuff[:-1]]),
        "stuff_iou": mean(np.nan_to_num(iou)[is_stuff[:-1]]),
    }


def of_nuscenes(tracks: Evaluation, pq: float, miou: float) -> dict[str, float]:
    gt, pred, pairs = tracks.overlaps.gt, tracks.overlaps.pred, tracks.overlaps.pairs
    scene, is_stuff = id_ranks(tracks.videos or []), tracks.categories.is_stuff
    fewest, points = tracks.options.rules.min_points, _labelled_points(tracks)
    is_followed = (gt.rows["area"] > fewest) & ~is_stuff[gt.rows["category"]]
    gt_tube = np.where(is_followed, codes_of(scene[gt.images], gt.rows["id"]), -1)
    pred_tube = codes_of(scene[pred.images], pred.rows["id"])
    has_class = ~is_no_segment(pred.rows["id"])
    is_large, is_thing = points > fewest, ~is_stuff[pred.rows["category"]] & has_class
    sizes = totals(pred_tube, points * (is_large & is_thing), len(pred_tube))
    tubes = len(np.unique(gt_tube[is_followed]))
    association = _association(pairs, gt_tube, pred_tube, sizes) / (tubes or math.nan)

    g, p, shared = (column[(pairs.gt >= 0) & (pairs.pred >= 0)] for column in pairs)
    is_match = 2 * shared > gt.rows["area"][g] + points[p] - shared
    follower = np.full(len(gt.rows), -1)
    follower[g[is_match]] = pred_tube[p[is_match]]
    large_scans = totals(pred_tube, is_large, len(pred_tube))
    tq = _tracking_quality(gt_tube[is_followed], follower[is_followed], large_scans)
    return {
        "PAT": 2 * pq * tq / (pq + tq) if pq + tq else 0.0,
        "TQ": tq,
        "LSTQ": math.sqrt(association * miou),
        "S_assoc": association,
    }


def _labelled_points(tracks: Evaluation) -> Array:
    """Of each predicted row, where the truth is not void."""
    pairs = tracks.overlaps.pairs
    return totals(pairs.pred, pairs.pixels * (pairs.gt >= 0), len(tracks.overlaps.pred.rows))


def _association(pairs: Pairs, gt_tube: Array, pred_tube: Array, pred_sizes: Array) -> float:
    """The sum of the truth tubes' scores. Each row has its tube, or -1."""
    g, p, shared = pairs.renumber(gt_tube, pred_tube)
    gt_sizes = totals(g, shared, len(gt_tube))
    is_real = (g >= 0) & (lookup(pred_sizes, p) > 0)
    g, p, shared = g[is_real], p[is_real], shared[is_real]
    terms = shared / (gt_sizes[g] + pred_sizes[p] - shared) * shared / gt_sizes[g]
    return math.fsum(terms.tolist())


def _tracking_quality(tubes: Array, followers: Array, large_scans: Array) -> float:
    """For each scan of each truth tube, in order of time: the predicted tube that matches it, or
    -1. `large_scans` counts, for each predicted tube, the scans in which it is large."""
    order = np.argsort(tubes, kind="stable")
    tubes, followers = codes_of(tubes[order]), followers[order]
    lengths = np.bincount(tubes)
    is_kept = (tubes[1:] == tubes[:-1]) & (followers[1:] == followers[:-1]) & (followers[1:] >= 0)
    kept = np.bincount(tubes[1:], is_kept, len(lengths))
    identity = np.where(lengths > 1, kept / np.maximum(lengths - 1, 1), 1)

    span, is_found = max(1, len(large_scans)), followers >= 0
    keys, together = np.unique(tubes[is_found] * span + followers[is_found], return_counts=True)
    tube, follower = np.divmod(keys, span)
    elsewhere = np.where(large_scans[follower] > 0, large_scans[follower] - together, 0)
    sums = np.bincount(tube, together**2 / (lengths[tube] + elsewhere), len(lengths))
    return mean(np.sqrt(sums / lengths * identity))
