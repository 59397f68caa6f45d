"""Give every segment its outcome, the cause of what it lost, and its exact part of 1 - PQ."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from panopticeval.core.tables import totals
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.metrics.pq import ratio
from panopticeval.typedefs import Array

CAUSES = ("outline", "wrong_class", "merged", "split", "near_miss", "missed", "spurious")
OUTLINE, WRONG_CLASS, MERGED, SPLIT, NEAR_MISS, MISSED, SPURIOUS = range(len(CAUSES))
UNSCORED = len(CAUSES)  # a crowd, background, or a prediction that void and crowds excuse

_NEAR_IOU = 0.1


class Links(NamedTuple):
    """The pairs of overlapping segments, with the first cause that each pair could explain."""

    gt: Array
    pred: Array
    iou: Array
    cause: Array  # UNSCORED where it explains none


class Losses(NamedTuple):
    """One value for each segment of one side."""

    cause: Array
    cost: Array


class Blame(NamedTuple):
    gt: Losses  # holds the whole cost of a match
    pred: Losses
    links: Links
    scored: Array  # for each category: is it in the mean


def blame(evaluation: Evaluation) -> Blame:
    overlaps, matches = evaluation.overlaps, evaluation.foreground_matches
    links = _links(evaluation)
    gt_category, pred_category = overlaps.gt.rows["category"], overlaps.pred.rows["category"]
    gt_cause = _causes(links.gt, links.cause, matches.missed, MISSED)
    pred_cause = _causes(links.pred, links.cause, matches.spurious, SPURIOUS)
    gt_weight, pred_weight = 0.5 * matches.missed, 0.5 * matches.spurious
    gt_loss, found = gt_weight.copy(), links.cause == OUTLINE
    gt_weight[links.gt[found]], gt_loss[links.gt[found]] = 1, 1 - links.iou[found]
    count = len(evaluation.categories)
    weight = np.bincount(gt_category, gt_weight, count)
    weight = weight + np.bincount(pred_category, pred_weight, count)
    unit = np.nan_to_num(ratio(np.ones(count), weight * np.count_nonzero(weight)))
    return Blame(
        Losses(gt_cause, gt_loss * unit[gt_category]),
        Losses(pred_cause, pred_weight * unit[pred_category]),
        links,
        weight > 0,
    )


def partners(own: Array, other_ids: Array, links: Links, causes: Array) -> Array:
    """Each segment's best link among those behind its cause, or else among all; -1 with none.

    `own` is one side's column of `links`, and `other_ids` the segment id at each link's far end.
    """
    order = np.lexsort((other_ids, -links.iou, links.cause != causes[own], own))
    rows, first = np.unique(own[order], return_index=True)
    best = np.full(len(causes), -1)
    best[rows] = order[first]
    return best


def _links(evaluation: Evaluation) -> Links:
    overlaps, matches = evaluation.overlaps, evaluation.foreground_matches
    gt, pred, pairs = overlaps.gt.rows, overlaps.pred.rows, overlaps.pairs
    real = np.flatnonzero(evaluation.foreground_pairs)
    g, p, pixels = (column[real] for column in pairs)
    iou, matched = matches.pair_iou[real], matches.matched[real]
    pred_matched = np.zeros(len(pred), np.bool_)
    pred_matched[p[matched]] = True
    free = matches.missed[g] & ~pred_matched[p]
    alike = (gt["category"][g] == pred["category"][p]) & ~gt["crowd"][g]
    # Counted, since under panopticapi's protocol a truth `area` may not be the pixels.
    covered = alike & (2 * pixels > totals(pairs.gt, pairs.pixels, len(gt))[g])
    inside = alike & (2 * pixels > (pred["area"] - matches.on_void)[p])
    rules = {
        OUTLINE: matched,
        WRONG_CLASS: free & ~alike & (iou > 0.5),
        MERGED: covered & (np.bincount(p[covered], minlength=len(pred))[p] > 1),
        SPLIT: inside & (np.bincount(g[inside], minlength=len(gt))[g] > 1),
        NEAR_MISS: free & alike & (iou > _NEAR_IOU),
    }
    return Links(g, p, iou, np.select(list(rules.values()), list(rules), UNSCORED))


def _causes(rows: Array, link_causes: Array, faulted: Array, otherwise: int) -> Array:
    causes = np.where(faulted, otherwise, UNSCORED)
    for cause in (NEAR_MISS, SPLIT, MERGED, WRONG_CLASS):  # the first that fits is written last
        explained = rows[link_causes == cause]
        causes[explained[faulted[explained]]] = cause
    causes[rows[link_causes == OUTLINE]] = OUTLINE
    return causes
