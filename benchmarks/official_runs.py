"""Each benchmark's headline from its files, by the official evaluator or else a plain version.

python -m benchmarks.official_runs PROTOCOL GT PRED
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np

from benchmarks import official, plain_nuclei

# One raw or fine class for each evaluated one, from 0: those that the workloads use.
KITTI_RAW = [0, 10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81]
NUSCENES_FINE = [0, 9, 14, 16, 17, 18, 21, 2, 12, 22, 23, 24, 25, 26, 27, 28, 30]


def _pairs(gt, pred, pattern):
    return zip(sorted(gt.rglob(pattern)), sorted(pred.rglob(pattern)), strict=True)


def _table(classes):
    table = np.zeros(max(classes) + 1, np.int32)
    table[classes] = np.arange(len(classes))
    return table


def semantickitti(gt, pred):
    evaluator, table = official.lidar()(20, [0], min_points=50), _table(KITTI_RAW)
    for files in _pairs(gt, pred, "*.label"):
        truth, guess = (np.fromfile(file, np.uint32) for file in files)
        evaluator.addBatch(table[guess & 0xFFFF], guess, table[truth & 0xFFFF], truth)
    return evaluator.getPQ()[0]


def nuscenes(gt, pred):
    evaluator, classes = official.lidar()(17, [0], min_points=15), official.nuscenes_classes({})
    classes.fine_idx_2_coarse_idx_mapping = dict(enumerate(_table(NUSCENES_FINE).tolist()))
    for files in _pairs(gt, pred, "*.npz"):
        truth, guess = (np.load(file)["data"] for file in files)
        evaluator.addBatch(guess // 1000, guess, classes.convert_label(truth // 1000), truth)
    return evaluator.getPQ()[0]


def bdd100k(gt, pred):
    total = official.bdd100k().PQStat()
    for files in _pairs(gt, pred, "*.png"):
        total += official.bdd100k().pq_per_image(*files)
    return total.pq_average([{"id": i} for i in range(1, 41)])["PQ"] / 100


def pannuke(gt, pred):
    stacks = (np.load(folder / "masks.npy", mmap_mode="r") for folder in (gt, pred))
    return plain_nuclei.pannuke(*stacks, np.load(gt / "types.npy"))["mPQ"]


def conic(gt, pred):
    return plain_nuclei.conic(*(np.load(folder / "labels.npy") for folder in (gt, pred)))[
        "multi_pq+"
    ]


def hovernet(gt, pred):
    from scipy.io import loadmat

    files = _pairs(gt, pred, "*.mat")
    return plain_nuclei.hovernet(
        [loadmat(f)["inst_map"].astype(np.int32) for f in pair] for pair in files
    )["pq"]


def stardist(gt, pred):
    from tifffile import imread

    gts, preds = ([imread(file) for file in sorted(side.glob("*.tif"))] for side in (gt, pred))
    return official.stardist().matching_dataset(gts, preds, show_progress=False).panoptic_quality


if __name__ == "__main__":
    print(float(globals()[sys.argv[1]](*map(Path, sys.argv[2:]))))
