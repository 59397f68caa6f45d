"""The least score and area that give the highest PQ, over all pairs of thresholds.

Dropping a segment changes no other's IoU. Keeping a true positive always raises PQ, and keeping
a false one never does. So for a range of areas, PQ is at most what it would be with the true
positives of the lowest and the false ones of the highest, and most ranges need no closer look.
"""

from __future__ import annotations

import heapq
import math
from typing import NamedTuple

import numpy as np

from panopticeval.core.jit import at, kernel
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.typedefs import Array

_TIE = 1e-12  # of PQ, within which the thresholds that drop less are preferred


class Candidates(NamedTuple):
    """The predicted segments that count as true or false positives, by falling score."""

    image: Array
    category: Array
    iou: Array  # 0 for a false positive
    area: Array
    score: Array  # infinite where no threshold of score drops it

    @classmethod
    def of(cls, evaluation: Evaluation, *, use_scores: bool) -> Candidates:
        overlaps, matches = evaluation.overlaps, evaluation.foreground_matches
        pred, iou = overlaps.pred.rows, np.zeros(len(overlaps.pred.rows))
        iou[overlaps.pairs.pred[matches.matched]] = matches.pair_iou[matches.matched]
        score = np.where(np.isnan(pred["score"]) | (not use_scores), np.inf, pred["score"])
        rows = np.flatnonzero((iou > 0) | matches.spurious)
        rows = rows[np.lexsort((iou[rows], pred["category"][rows], -score[rows]))]
        return cls(overlaps.pred.images, pred["category"], iou, pred["area"], score).take(rows)

    def take(self, rows: Array) -> Candidates:
        return Candidates(*(column[rows] for column in self))


def best_thresholds(found: Candidates, truths: Array) -> tuple[float | None, int]:
    """`truths` counts each category's objects. The score is None where none need be dropped."""
    areas = np.unique(np.concatenate([[0], found.area[found.iou > 0]]))
    areas = np.append(areas, found.area.max(initial=0) + 1)

    def bounded(first: int, last: int) -> tuple[int, int, int, int]:
        state, best = np.zeros((3, len(truths))), np.zeros(1)
        state[0] = 0.5 * truths
        count = _sweep(*found[1:], float(areas[first]), float(areas[last]), state, best)
        return -round(best[0] / _TIE), first, last, count

    ranges = [bounded(0, len(areas) - 1)]
    while True:
        _, first, last, count = heapq.heappop(ranges)
        if first == last:
            return _plainest(found, count, areas[first])
        middle = (first + last) // 2
        heapq.heappush(ranges, bounded(first, middle))
        heapq.heappush(ranges, bounded(middle + 1, last))


@kernel
def _sweep(
    category: Array,
    iou: Array,
    area: Array,
    score: Array,
    least_true: float,
    least_false: float,
    state: Array,
    best: Array,
) -> int:
    """Admit the segments in order, if large enough. Write the highest PQ to `best`, and return
    how many had then been passed. `state` holds each category's weight, IoU sum and PQ."""
    scored, total, count, best_total = 0, 0.0, 0, 0.0
    for place in range(state.shape[1]):
        scored += state[0, place] > 0
    for row in range(len(category)):
        if area[row] >= (least_true if iou[row] > 0 else least_false):
            own = at(category[row])
            scored += state[0, own] == 0
            state[0, own] += 0.5
            state[1, own] += iou[row]
            pq = state[1, own] / state[0, own]
            total += pq - state[2, own]
            state[2, own] = pq
        if row + 1 == len(category) or score[row + 1] != score[row]:
            value = total / max(scored, 1)
            if value >= best_total - _TIE:
                best_total, count = max(best_total, value), row + 1
    best[0] = best_total
    return count


def _plainest(found: Candidates, count: int, least_area: float) -> tuple[float | None, int]:
    """Round numbers that keep just the first `count` segments of at least that area."""
    large, early = found.area >= least_area, np.arange(len(found.area)) < count
    kept, min_score, min_area = large & early, None, 0
    if (low := large & ~early).any():
        highest = float(found.score[low].max())
        min_score = _between(highest, float(found.score[kept].min(initial=math.inf)))
    if (small := ~large & (found.score >= (-math.inf if min_score is None else min_score))).any():
        largest = float(found.area[small].max())
        min_area = math.ceil(_between(largest, float(found.area[kept].min(initial=math.inf))))
    return min_score, min_area


def _between(low: float, high: float) -> float:
    """A number above `low` and up to `high`, near the middle, with as few digits as can be."""
    high = low + max(1, abs(low)) if math.isinf(high) else high
    rounded = (round((low + high) / 2, digits) for digits in range(-9, 18))
    return next((value for value in rounded if low < value <= high), high)
