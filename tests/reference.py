"""The metrics in plain NumPy, one boolean mask at a time, sharing nothing with the product."""

import math
from collections import defaultdict

import numpy as np


def band(mask, reach):
    padded = np.pad(mask, reach)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2 * reach + 1,) * 2)
    return mask & ~windows.all(axis=(2, 3))


def iou(truth, guess, void):
    union = (truth | (guess & ~void)).sum()
    return (truth & guess).sum() / union if union else 0.0


def outcomes(gt, pred, threshold=0.5, dilation_ratio=None):
    """(kind, category, area, IoU) for each TP, FN and FP of one image."""
    (gt_ids, gt_entries), (pred_ids, pred_entries) = gt, pred
    void, matched, found = gt_ids == 0, set(), []
    for g in (entry for entry in gt_entries if not entry.get("iscrowd")):
        truth, best = gt_ids == g["id"], None
        for p in (entry for entry in pred_entries if entry["category_id"] == g["category_id"]):
            guess = pred_ids == p["id"]
            value = iou(truth, guess, void)
            if dilation_ratio:
                reach = max(1, round(dilation_ratio * math.hypot(*gt_ids.shape)))
                value = min(value, iou(band(truth, reach), band(guess, reach), void))
            if value > threshold:
                best = value
                matched.add(p["id"])
        found.append(("tp" if best else "fn", g["category_id"], truth.sum(), best or 0.0))
    for p in (entry for entry in pred_entries if entry["id"] not in matched):
        crowds = [
            g["id"] for g in gt_entries if g.get("iscrowd") and g["category_id"] == p["category_id"]
        ]
        guess = pred_ids == p["id"]
        if (guess & (void | np.isin(gt_ids, crowds))).sum() / guess.sum() <= 0.5:
            found.append(("fp", p["category_id"], guess.sum(), 0.0))
    return found


def all_outcomes(images, **options):
    return [row for gt, pred in images for row in outcomes(gt, pred, **options)]


def counts(rows):
    """{category: {"tp", "fp", "fn", "iou_sum"}}"""
    table = defaultdict(lambda: {"tp": 0, "fp": 0, "fn": 0, "iou_sum": 0.0})
    for kind, category, _, value in rows:
        table[category][kind] += 1
        table[category]["iou_sum"] += value
    return table


def pq(rows):
    values = [c["iou_sum"] / (c["tp"] + (c["fp"] + c["fn"]) / 2) for c in counts(rows).values()]
    return float(np.mean(values)) if values else math.nan


def merge_stuff(image, stuff):
    ids, entries = image[0].copy(), []
    leaders = {}
    for entry in image[1]:
        category = entry["category_id"]
        leader = leaders.setdefault(category, entry["id"]) if category in stuff else entry["id"]
        ids[image[0] == entry["id"]] = leader
        entries += [entry] * (leader == entry["id"])
    return ids, entries
