"""The rules that say what one segment is: crowds, joined stuff, and objects without classes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from panopticeval.core.counting import UNLISTED
from panopticeval.core.tables import Overlaps, Pairs, lookup
from panopticeval.metrics.evaluation import CLIP, Evaluation
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import Array

OBJECTS = Categories.from_records([{"id": 1, "name": "object", "isthing": 1}])


def with_joined_stuff(evaluation: Evaluation) -> Evaluation:
    """Where no crowd excuses a prediction, a crowd is a segment like any other, and joins too."""
    overlaps, rules = evaluation.overlaps, evaluation.options.rules
    if rules.excused_by in ("nothing", "void-first"):
        overlaps = replace(overlaps, gt=overlaps.gt.copy())
        overlaps.gt.rows["crowd"] = False
    if rules.join_stuff != "none":
        is_stuff = evaluation.categories.is_stuff
        overlaps = overlaps.merge_stuff(is_stuff, only_truth=rules.join_stuff == "truth")
    return replace(evaluation, overlaps=overlaps)


def without_classes(evaluation: Evaluation) -> Evaluation:
    """Every thing is an object of one category, and all else is background. Frames are images."""
    overlaps, is_stuff = evaluation.overlaps, evaluation.categories.is_stuff
    gt, pred = (~is_stuff[side.rows["category"]] for side in (overlaps.gt, overlaps.pred))
    attributes = dict(evaluation.attributes)
    if evaluation.videos is not None:
        attributes[CLIP] = list(map(str, evaluation.videos))
    return Evaluation(as_objects(overlaps, gt, pred), OBJECTS, evaluation.options, None, attributes)


def as_objects(overlaps: Overlaps, gt_kept: Array, pred_kept: Array) -> Overlaps:
    """As `only`, with all in the first category."""
    objects = only(overlaps, gt_kept, pred_kept)
    for side in (objects.gt, objects.pred):
        side.rows["category"] = 0
    return objects


def only(overlaps: Overlaps, gt_kept: Array, pred_kept: Array) -> Overlaps:
    """With only these segments. The others' pixels match nothing, and excuse nothing."""
    gt, pred = (
        lookup(np.where(kept, np.cumsum(kept) - 1, UNLISTED), rows)
        for kept, rows in ((gt_kept, overlaps.pairs.gt), (pred_kept, overlaps.pairs.pred))
    )
    real = (gt >= 0) | (pred >= 0)
    pairs = Pairs(gt[real], pred[real], overlaps.pairs.pixels[real])
    sides = overlaps.gt.keep(gt_kept), overlaps.pred.keep(pred_kept)
    return Overlaps(overlaps.image_ids, *sides, pairs)
