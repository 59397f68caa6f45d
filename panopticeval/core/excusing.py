"""Matching by other rules than COCO's for void, crowds and small segments."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from panopticeval.core.counting import VOID
from panopticeval.core.matching import Matches, last_crowds, match, without_void
from panopticeval.core.tables import Overlaps, lookup, totals
from panopticeval.typedefs import Array, Excuse


def match_by_rules(
    overlaps: Overlaps,
    threshold: float,
    *,
    void_in_union: bool,
    excused_by: Excuse,
    min_points: int,
    most_matches: bool,
    last_crowd_only: bool = False,
    objects: Array | None = None,
) -> Matches:
    """`objects` numbers the predicted rows, where several are parts of one and go together."""
    gt, pred, pairs = overlaps.gt.rows, overlaps.pred.rows, overlaps.pairs
    if objects is None:
        objects = np.arange(len(pred))
    if excused_by in ("own-crowd", "any-crowd"):
        dropped = np.zeros(len(pred), np.bool_)
        excused = _excused_afterwards(overlaps, excused_by, last_crowd_only)
    else:
        dropped = excused = _dropped_first(overlaps, excused_by, objects)
    if excused_by != "own-crowd":  # a crowd of any category is truth to ignore, as void is
        rows = np.where(lookup(gt["crowd"], pairs.gt) > 0, VOID, pairs.gt)
        overlaps = replace(overlaps, pairs=pairs._replace(gt=rows))
    if void_in_union:
        overlaps = without_void(overlaps)
    iou_cap = np.where(lookup(dropped, pairs.pred) > 0, 0, np.inf)
    matches = match(overlaps, threshold, iou_cap=iou_cap, most_matches=most_matches)
    spurious = ~excused & (pred["area"] - matches.on_void >= min_points)
    spurious[pairs.pred[matches.matched]] = False
    return matches._replace(missed=matches.missed & (gt["area"] >= min_points), spurious=spurious)


def _excused_afterwards(overlaps: Overlaps, excused_by: Excuse, last_crowd_only: bool) -> Array:
    """The predicted rows that lie over half on void and crowds."""
    gt, pred, pairs = overlaps.gt.rows, overlaps.pred.rows, overlaps.pairs
    if excused_by == "any-crowd":
        on_crowd = lookup(gt["crowd"], pairs.gt) > 0
    else:
        crowds = last_crowds(overlaps) if last_crowd_only else gt["crowd"]
        alike = lookup(gt["category"], pairs.gt) == lookup(pred["category"], pairs.pred)
        on_crowd = alike & (lookup(crowds, pairs.gt) > 0)
    ignored = pairs.pixels * (on_crowd | (pairs.gt == VOID))
    return 2 * totals(pairs.pred, ignored, len(pred)) > pred["area"]


def _dropped_first(overlaps: Overlaps, excused_by: Excuse, objects: Array) -> Array:
    """The predicted rows that may not even match."""
    gt, pred = overlaps.gt.rows, overlaps.pred.rows
    dropped = np.zeros(len(pred), np.bool_)
    if excused_by == "nothing":
        return dropped
    areas = np.bincount(objects, pred["area"], len(pred))
    g, p, shared = overlaps.pairs.renumber(np.arange(len(gt)), objects)
    is_ignored = g == VOID if excused_by == "void-first" else lookup(gt["crowd"], g) > 0
    g, p, shared = (column[is_ignored & (p >= 0)] for column in (g, p, shared))
    whole = areas[p]
    if excused_by == "crowd-match-first":
        whole = whole + gt["area"][g] - shared
    dropped[p[2 * shared > whole]] = True
    return dropped[objects]
