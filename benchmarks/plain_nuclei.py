"""HoVer-Net's, PanNuke's and CoNIC's scores in plain NumPy. As in their scripts, which are not on
PyPI, each nucleus gets a mask of the whole image and is compared with those that it touches."""

from __future__ import annotations

import numpy as np

EPSILON = 1e-6


def _tables(gt, pred):
    """Each pair's intersection and union, and the areas on both sides."""
    truths = [gt == i for i in np.unique(gt) if i]
    guesses = {i: (at, pred == i) for at, i in enumerate(i for i in np.unique(pred) if i)}
    shared, union = np.zeros((2, len(truths), len(guesses)))
    for row, mask in enumerate(truths):
        for i in filter(None, np.unique(pred[mask])):
            column, other = guesses[i]
            shared[row, column], union[row, column] = (mask & other).sum(), (mask | other).sum()
    areas = ([mask.sum() for mask in side] for side in (truths, [m for _, m in guesses.values()]))
    return shared, union, *map(np.array, areas)


def counts(gt, pred):
    shared, union, gt_areas, pred_areas = _tables(gt, pred)
    ious = shared[2 * shared > union] / union[2 * shared > union]
    return np.array([len(ious), len(pred_areas) - len(ious), len(gt_areas) - len(ious), ious.sum()])


def _dq_sq(tp, fp, fn, iou_sum, epsilon=0.0):
    return tp / (tp + fp / 2 + fn / 2 + epsilon), iou_sum / (tp + EPSILON)


def _pq(gt, pred):
    return np.prod(_dq_sq(*counts(gt, pred))) if gt.any() else np.nan


def _mean(values):
    defined = [value for value in values if not np.isnan(value)]
    return float(np.mean(defined)) if defined else np.nan


def hovernet(pairs):
    from scipy.optimize import linear_sum_assignment

    rows = []
    for gt, pred in pairs:
        if not (gt.any() and pred.any()):
            rows += [[0] * 6] * bool(gt.any() or pred.any())
            continue
        shared, union, gt_areas, pred_areas = _tables(gt, pred)
        iou, jaccards = shared / (union + EPSILON), []
        for g, p in ((np.arange(len(iou)), iou.argmax(1)), linear_sum_assignment(-iou)):
            g, p = g[iou[g, p] > 0], p[iou[g, p] > 0]
            unpaired = np.delete(gt_areas, g).sum() + np.delete(pred_areas, p).sum()
            jaccards.append(shared[g, p].sum() / (union[g, p].sum() + unpaired))
        dq, sq = _dq_sq(*counts(gt, pred))
        dice = 2 * ((gt > 0) & (pred > 0)).sum() / ((gt > 0).sum() + (pred > 0).sum())
        rows.append([dice, *jaccards, dq, sq, dq * sq])
    keys = ("dice", "aji", "aji_plus", "dq", "sq", "pq")
    return {key: _mean(row[at] for row in rows) for at, key in enumerate(keys)}


def _flattened(image):
    flat = np.zeros(image.shape[:2], np.int32)
    for channel in range(5):
        for i in filter(None, np.unique(image[..., channel])):
            flat[image[..., channel] == i] = flat.max() + 1
    return flat


def pannuke(gts, preds, tissues):
    rows = {}
    for gt, pred, tissue in zip(gts, preds, tissues, strict=True):
        classes = [
            _pq(gt[..., c].astype(np.int32), pred[..., c].astype(np.int32)) for c in range(5)
        ]
        rows.setdefault(tissue, []).append((_mean(classes), _pq(_flattened(gt), _flattened(pred))))
    return {
        key: _mean(_mean(row[at] for row in own) for own in rows.values())
        for at, key in enumerate(("mPQ", "bPQ"))
    }


def conic(gts, preds):
    each, pooled = [], np.zeros((6, 4))
    for gt, pred in zip(gts, preds, strict=True):
        each.append(np.prod(_dq_sq(*counts(gt[..., 0], pred[..., 0]), EPSILON)))
        for label in range(1, 7):
            pooled[label - 1] += counts(*(s[..., 0] * (s[..., 1] == label) for s in (gt, pred)))
    return {"pq": _mean(each), "multi_pq+": _mean(np.prod(_dq_sq(*pooled.T, EPSILON), axis=0))}
