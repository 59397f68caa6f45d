"""The one matcher: void, crowds and an IoU threshold, applied to overlaps."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from panopticeval.core.counting import UNLISTED, VOID
from panopticeval.core.jit import kernel
from panopticeval.core.tables import Overlaps
from panopticeval.typedefs import Array


class Matches(NamedTuple):
    pair_iou: Array  # for each pair of two segments, whatever their categories; else 0
    matched: Array  # for each pair: is it a true positive
    missed: Array  # for each truth row: is it a false negative
    spurious: Array  # for each predicted row: is it a false positive
    on_void: Array  # for each predicted row: its pixels on void truth


def without_void(overlaps: Overlaps) -> Overlaps:
    """Unlabelled truth stays in the union, and excuses nothing."""
    rows = np.where(overlaps.pairs.gt == VOID, UNLISTED, overlaps.pairs.gt)
    return replace(overlaps, pairs=overlaps.pairs._replace(gt=rows))


def match(
    overlaps: Overlaps,
    threshold: float = 0.5,
    *,
    last_crowd_only: bool = False,
    iou_cap: Array | None = None,
    most_matches: bool = False,
) -> Matches:
    """Match segments. `iou_cap` holds an upper bound for each pair's IoU, as Boundary PQ needs.

    Below 0.5 a segment may have several candidates, and the largest sum of IoUs decides, as in
    the paper. `most_matches` is stardist's way: the threshold itself is enough, and the number
    of matches comes first.
    """
    if most_matches:
        threshold = math.nextafter(threshold, 0)
    gt, pred, pairs = overlaps.gt.rows, overlaps.pred.rows, overlaps.pairs
    excuses = last_crowds(overlaps) if last_crowd_only else gt["crowd"]
    matches = Matches(
        pair_iou=np.full(len(pairs.gt), np.inf) if iou_cap is None else iou_cap.astype(np.float64),
        matched=np.zeros(len(pairs.gt), np.bool_),
        missed=~gt["crowd"],
        spurious=np.ones(len(pred), np.bool_),
        on_void=np.zeros(len(pred), np.int64),
    )
    columns = (gt["category"], gt["area"], gt["crowd"], excuses, pred["category"], pred["area"])
    ignored = np.zeros(len(pred), np.int64)
    inputs: list[Any] = [np.ascontiguousarray(column) for column in (*columns, *pairs)]
    inputs += [float(threshold), ignored, *matches]
    _match(*inputs)
    if threshold < 0.5:
        _keep_best(overlaps, matches, 2 * ignored > pred["area"], most_matches)
    return matches


def _keep_best(overlaps: Overlaps, matches: Matches, excused: Array, most_matches: bool) -> None:
    """Leave each segment at most one of its matches."""
    pairs, matched = overlaps.pairs, matches.matched
    g, p = pairs.gt[matched], pairs.pred[matched]
    if max(np.bincount(rows).max(initial=0) for rows in (g, p)) < 2:
        return
    from panopticeval.core.assignment import best_pairs

    rivals, weights = matched, matches.pair_iou[matched]
    if most_matches:
        # stardist lets pairs under the threshold break ties. From 0.5 up they change no score.
        rivals = matches.pair_iou > 0 if weights.min() < 0.5 else matched
        counts = np.minimum(np.diff(overlaps.gt.offsets), np.diff(overlaps.pred.offsets))
        most = counts[overlaps.gt.images[pairs.gt[rivals]]]
        weights = matched[rivals] + matches.pair_iou[rivals] / (2 * most)
    matched[rivals.copy()] &= best_pairs(pairs.gt[rivals], pairs.pred[rivals], weights)
    matches.missed[g], matches.spurious[p] = True, ~excused[p]
    matches.missed[pairs.gt[matched]] = matches.spurious[pairs.pred[matched]] = False


def last_crowds(overlaps: Overlaps) -> Array:
    """panopticapi remembers one crowd for each category, so under its protocol order matters."""
    gt = overlaps.gt
    crowds = np.flatnonzero(gt.rows["crowd"])[::-1]
    category = gt.rows["category"][crowds]
    keys = gt.images[crowds] * (category.max(initial=0) + 1) + category
    last = np.zeros(len(gt.rows), np.bool_)
    last[crowds[np.unique(keys, return_index=True)[1]]] = True
    return last


@kernel
def _match(
    gt_category: Array,
    gt_area: Array,
    gt_crowd: Array,
    gt_excuses: Array,
    pred_category: Array,
    pred_area: Array,
    pair_gt: Array,
    pair_pred: Array,
    pair_pixels: Array,
    threshold: float,
    ignored: Array,
    pair_iou: Array,
    matched: Array,
    missed: Array,
    spurious: Array,
    on_void: Array,
) -> int:
    """Fill the fields of Matches, which arrive as `match` set them, and `ignored`."""
    for pair in range(len(pair_gt)):
        g, p = pair_gt[pair], pair_pred[pair]
        if p >= 0 and g == VOID:
            on_void[p] += pair_pixels[pair]
            ignored[p] += pair_pixels[pair]
        elif p >= 0 and g >= 0 and gt_excuses[g] and gt_category[g] == pred_category[p]:
            ignored[p] += pair_pixels[pair]
    for pair in range(len(pair_gt)):
        g, p = pair_gt[pair], pair_pred[pair]
        if g < 0 or p < 0:
            pair_iou[pair] = 0.0
            continue
        # Void leaves the union. Crowd pixels, and truth that was predicted void, stay in it.
        union = gt_area[g] + pred_area[p] - pair_pixels[pair] - on_void[p]
        iou = pair_pixels[pair] / union if union > 0 else np.inf
        pair_iou[pair] = min(iou, pair_iou[pair])
        if pair_iou[pair] > threshold and gt_category[g] == pred_category[p] and not gt_crowd[g]:
            matched[pair] = True
            missed[g] = False
            spurious[p] = False
    for p in range(len(pred_area)):
        if 2 * ignored[p] > pred_area[p]:
            spurious[p] = False
    return 0
