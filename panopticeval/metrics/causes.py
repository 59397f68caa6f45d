"""Give every segment its outcome, the cause of what it lost, and its exact part of 1 - PQ."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from panopticeval.checks.findings import LENIENT_PROTOCOLS
from panopticeval.core.jit import kernel
from panopticeval.core.tables import totals
from panopticeval.metrics.averaging import (
    as_tally,
    counts_by_image,
    image_means,
    scores_by_image,
    scores_of,
)
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.metrics.pq import groups, ratio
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
    absent: Array  # for each category: the cost of its scoring 0 where it has no segment


class _Cells(NamedTuple):
    """What is scored alone: each category, or each category of each image."""

    gt: Array  # the cell of each row
    pred: Array
    category: Array  # of each cell
    divisor: Array  # a cell's PQ over this is its part of the headline; 0 if it has none
    damping: Array  # what an epsilon multiplies its PQ by


def blame(evaluation: Evaluation) -> Blame:
    matches, links, cells = evaluation.foreground_matches, _links(evaluation), _cells(evaluation)
    gt_cause = _causes(links.gt, links.cause, matches.missed, MISSED)
    pred_cause = _causes(links.pred, links.cause, matches.spurious, SPURIOUS)
    gt_weight, pred_weight = 0.5 * matches.missed, 0.5 * matches.spurious
    gt_loss, found = gt_weight.copy(), links.cause == OUTLINE
    rows = links.gt[found]
    gt_weight[rows], gt_loss[rows] = 1, 1 - links.iou[found] * cells.damping[cells.gt[rows]]
    count, categories = len(cells.divisor), len(evaluation.categories)
    weight = np.bincount(cells.gt, gt_weight, count) + np.bincount(cells.pred, pred_weight, count)
    unit = np.nan_to_num(ratio(np.ones(count), weight * cells.divisor))
    absent = np.nan_to_num(ratio(1.0 * (weight == 0), cells.divisor))
    return Blame(
        Losses(gt_cause, gt_loss * unit[cells.gt]),
        Losses(pred_cause, pred_weight * unit[cells.pred]),
        links,
        np.bincount(cells.category, cells.divisor, categories) > 0,
        np.bincount(cells.category, absent, categories),
    )


def _cells(evaluation: Evaluation) -> _Cells:
    gt, pred, rules = evaluation.overlaps.gt, evaluation.overlaps.pred, evaluation.options.rules
    count, is_foreground = len(evaluation.categories), groups(evaluation.categories)[""]
    if rules.averaging == "pooled":
        pq = scores_of(evaluation.counts, rules)["PQ"]
        is_scored = is_foreground & ~np.isnan(pq)
        divisor = is_scored * np.count_nonzero(is_scored)
        damping = np.nan_to_num(ratio(pq, evaluation.counts.pq), nan=1)
        return _Cells(
            gt.rows["category"], pred.rows["category"], np.arange(count), divisor, damping
        )
    scores = scores_by_image(evaluation)
    scores = scores.keep(is_foreground[scores.part])
    if rules.averaging == "per-class":
        images = np.bincount(scores.part)
        divisor = images[scores.part] * np.count_nonzero(images)
    else:
        means = image_means(evaluation, scores)
        images, part = np.bincount(means.part), means.part[means.image.searchsorted(scores.image)]
        divisor = np.bincount(scores.image)[scores.image] * images[part] * np.count_nonzero(images)
    keys = scores.image * count + scores.part

    def cell_of(images: Array, categories: Array) -> Array:
        """One more cell takes the segments that are in no mean."""
        own = images * count + categories
        return np.where(np.isin(own, keys), keys.searchsorted(own), len(keys))

    counts, undamped = counts_by_image(evaluation), np.zeros(len(keys) + 1)
    undamped[cell_of(counts.image, counts.part)] = as_tally(counts.values).pq
    return _Cells(
        cell_of(gt.images, gt.rows["category"]),
        cell_of(pred.images, pred.rows["category"]),
        np.append(scores.part, 0),
        np.append(divisor, 0),
        np.nan_to_num(ratio(np.append(scores.values[:, 0], 0), undamped), nan=1),
    )


def partners(own: Array, other_ids: Array, links: Links, causes: Array) -> Array:
    """Each segment's best link among those behind its cause, or else among all; -1 with none.

    `own` is one side's column of `links`, and `other_ids` the segment id at each link's far end.
    """
    best = np.full(len(causes), -1)
    _best_links(own, links.cause == causes[own], links.iou, other_ids, best)
    return best


@kernel
def _best_links(own: Array, explains: Array, iou: Array, other_ids: Array, best: Array) -> int:
    """Of equally good links, that to the lowest id wins, so that no order matters."""
    for link in range(len(own)):
        rival = best[own[link]]
        if rival < 0:
            wins = True
        elif explains[link] != explains[rival]:
            wins = explains[link]
        elif iou[link] != iou[rival]:
            wins = iou[link] > iou[rival]
        else:
            wins = other_ids[link] < other_ids[rival]
        if wins:
            best[own[link]] = link
    return 0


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
    gt_pixels = gt["area"]
    if evaluation.options.protocol in LENIENT_PROTOCOLS:  # `area` is then as declared
        gt_pixels = totals(pairs.gt, pairs.pixels, len(gt))
    covered = alike & (2 * pixels > gt_pixels[g])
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
