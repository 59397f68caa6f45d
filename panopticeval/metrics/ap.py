"""Mask AP of the thing segments: pycocotools' matching and averaging, on IoUs from overlaps."""

from __future__ import annotations

import contextlib
import io
import threading
from collections import defaultdict
from typing import Any

import numpy as np
from pycocotools.cocoeval import COCOeval

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.tables import Ragged, totals
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import mean
from panopticeval.typedefs import Array, ImageId

_MOST_DETECTIONS = 100  # for each image and category, as in COCO
_stdout_lock = threading.Lock()  # overlapping redirections would lose stdout for good
Records = dict[tuple[int, int], list[dict[str, Any]]]


def mask_ap(evaluation: Evaluation) -> Figures:
    overlaps, categories = evaluation.overlaps, evaluation.categories
    is_thing, pred = ~categories.is_stuff[:-1], overlaps.pred
    unscored = np.flatnonzero(is_thing[pred.rows["category"]] & ~np.isfinite(pred.rows["score"]))
    if len(unscored):
        image_id = overlaps.image_ids[pred.images[unscored[0]]]
        raise PanopticEvalError(
            f"Mask AP ranks things by their score, but {len(unscored):,} have none, such as id "
            f"{pred.rows['id'][unscored[0]]} of image {image_id!r}. Add scores, or leave out ap."
        )
    # (threshold, recall, category)
    precision = np.full((10, 101, len(categories)), np.nan)
    for category, values in _precisions(evaluation, is_thing).items():
        precision[..., category] = np.where(values < 0, np.nan, values)
    per_class = precision.mean(axis=(0, 1))
    metrics = {"AP": mean(per_class), "AP50": mean(precision[0]), "AP75": mean(precision[5])}
    return Figures(metrics, {"ap": per_class})


def _precisions(evaluation: Evaluation, is_thing: Array) -> dict[int, Array]:
    overlaps = evaluation.overlaps
    ranks, pairs = _ranks(overlaps.image_ids), overlaps.pairs
    gts = _records(overlaps.gt, totals(pairs.gt, pairs.pixels, len(overlaps.gt.rows)), ranks)
    preds = _records(overlaps.pred, overlaps.pred.rows["area"], ranks)
    cells = zip(pairs.gt.tolist(), pairs.pred.tolist(), strict=True)
    shared = dict(zip(cells, pairs.pixels.tolist(), strict=True))
    images = defaultdict(list)
    for image, category in sorted(gts.keys() | preds.keys()):
        if is_thing[category]:
            images[category].append(image)
    precisions = {}
    for category, having in images.items():
        coco = COCOeval()
        coco.params.imgIds, coco.params.catIds = having, [category]
        coco.params.areaRng, coco.params.maxDets = coco.params.areaRng[:1], [_MOST_DETECTIONS]
        coco._gts, coco._dts, coco._paramsEval, coco.evalImgs = gts, preds, coco.params, []
        for key in ((image, category) for image in having):
            coco.ious[key] = _ious(gts[key], preds[key], shared)
            coco.evalImgs.append(coco.evaluateImg(*key, coco.params.areaRng[0], _MOST_DETECTIONS))
        with _stdout_lock, contextlib.redirect_stdout(io.StringIO()):
            coco.accumulate()
        precisions[category] = coco.eval["precision"][:, :, 0, 0, 0]
    return precisions


def _ranks(image_ids: list[ImageId]) -> Array:
    """pycocotools breaks ties of score by image id."""
    keys = [(0, i, "") if isinstance(i, int) else (1, 0, str(i)) for i in image_ids]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def _records(segments: Ragged, areas: Array, ranks: Array) -> Records:
    records: Records = defaultdict(list)
    columns = segments.rows[["category", "score", "crowd"]].tolist()
    for row, (image, area, (category, score, crowd)) in enumerate(
        zip(ranks[segments.images].tolist(), areas.tolist(), columns, strict=True)
    ):
        if area:
            # pycocotools takes id 0 for "unmatched".
            record = {"id": row + 1, "area": area, "score": score, "iscrowd": crowd}
            records[image, category].append(record | {"ignore": crowd})
    return records


def _ious(gts: list[Any], preds: list[Any], shared: dict[tuple[int, int], int]) -> Any:
    """Predictions by falling score against truths. Against a crowd, the union is the prediction."""
    ranked = sorted(preds, key=lambda record: -record["score"])[:_MOST_DETECTIONS]
    if not ranked or not gts:
        return []
    both = np.array([[shared.get((g["id"] - 1, p["id"] - 1), 0) for g in gts] for p in ranked])
    pred_area = np.array([[p["area"]] for p in ranked])
    union = pred_area + np.array([g["area"] for g in gts]) - both
    return both / np.where([g["iscrowd"] for g in gts], pred_area, union)
