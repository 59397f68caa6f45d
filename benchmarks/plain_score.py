"""PQ of grey masks in plain Pillow and NumPy, on all cores: python plain_score.py GT PRED"""

import json
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image


def count(folders, truth, guess):
    gt, pred = (
        np.asarray(Image.open(folder / record["file_name"]), np.intp)
        for folder, record in zip(folders, (truth, guess), strict=True)
    )
    shared = np.bincount((gt * 256 + pred).ravel(), minlength=256**2).reshape(256, 256)
    gt_area, pred_area = shared.sum(axis=1), shared.sum(axis=0)
    sums = Counter()
    for p in guess["segments_info"]:
        alike = [g for g in truth["segments_info"] if g["category_id"] == p["category_id"]]
        column = shared[:, p["id"]]
        ious = (
            column[g["id"]] / (gt_area[g["id"]] + pred_area[p["id"]] - column[g["id"]] - column[0])
            for g in alike
            if not g["iscrowd"]
        )
        iou = max(ious, default=0)
        ignored = column[0] + sum(column[g["id"]] for g in alike if g["iscrowd"])
        sums[p["category_id"], "iou"] += iou if iou > 0.5 else 0
        sums[p["category_id"], "weight"] += 0.5 * (iou > 0.5 or 2 * ignored <= pred_area[p["id"]])
    for g in truth["segments_info"]:
        sums[g["category_id"], "weight"] += 0.5 * (not g["iscrowd"])
    return sums


if __name__ == "__main__":
    paths = [Path(argument) for argument in sys.argv[1:]]
    gt, pred = (json.loads(path.read_text())["annotations"] for path in paths)
    total = Counter()
    with ProcessPoolExecutor() as pool:
        folders = [[path.with_suffix("") for path in paths]] * len(gt)
        for sums in pool.map(count, folders, gt, pred, chunksize=50):
            total.update(sums)
    print(np.mean([total[c, "iou"] / w for (c, key), w in total.items() if key == "weight" and w]))
