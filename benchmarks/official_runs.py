"""Each benchmark's headline from its files, by the official evaluator or else a plain version.

python -m benchmarks.official_runs PROTOCOL GT PRED
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks import official, plain_nuclei

# One raw or fine class for each evaluated one, from 0: those that the workloads use.
KITTI_RAW = [0, 10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81]
NUSCENES_FINE = [0, 9, 14, 16, 17, 18, 21, 2, 12, 22, 23, 24, 25, 26, 27, 28, 30]
NYU40 = [*range(1, 13), 14, 16, 24, 28, 33, 34, 36, 39]
SCANS_IN_SCENE = 40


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


def semantickitti_tracking(gt, pred):
    evaluator = official.cloned("semantickitti_tracking").Panoptic4DEval(20, None, [0], 2**32, 50)
    table = _table(KITTI_RAW)
    for files in _pairs(gt, pred, "*.label"):
        truth, guess = (np.fromfile(file, np.uint32) for file in files)
        sides = table[guess & 0xFFFF], guess >> 16, table[truth & 0xFFFF], truth >> 16
        evaluator.addBatch(8, *sides)
    return evaluator.getPQ4D()[0]


def nuscenes_tracks(scenes, fine_to_coarse):
    """PAT, TQ, LSTQ and S_assoc, from each scene's (truth, prediction) in order."""
    evaluator = official.lidar_tracking()(17, 11, [0], min_points=15)
    for scene, scans in enumerate(scenes):
        latest = [[None], [None], [None], [None]]
        for truth, guess in scans:
            arrays = guess // 1000, guess, fine_to_coarse[truth // 1000], truth
            latest = [[own[-1], array] for own, array in zip(latest, arrays, strict=True)]
            evaluator.add_batch(str(scene), *latest)
    pat, _, tq = evaluator.get_pat()
    values = map(float, (pat, tq, *evaluator.get_lstq()))
    return dict(zip(("PAT", "TQ", "LSTQ", "S_assoc"), values, strict=True))


def nuscenes_tracking(gt, pred):
    files = list(_pairs(gt, pred, "*.npz"))
    scenes = (files[at : at + SCANS_IN_SCENE] for at in range(0, len(files), SCANS_IN_SCENE))
    loaded = (([np.load(file)["data"] for file in pair] for pair in scene) for scene in scenes)
    return nuscenes_tracks(loaded, _table(NUSCENES_FINE))["PAT"]


def rooms(protocol, gts, preds, min_points=1):
    """From each room's (classes, instances). OneFormer3D joins the truth's stuff beforehand."""
    count, things = (20, range(2, 20)) if protocol == "scannet" else (13, range(7, 12))
    table = np.arange(count + 1)
    if protocol == "scannet":
        table = np.full(42, count)
        table[NYU40] = np.arange(count)
    names, truths = list(map(str, range(count))), []
    for classes, instances in gts:
        classes = table[classes]
        is_thing = (classes >= things.start) & (classes < things.stop)
        truths.append({"pts_semantic_mask": classes, "pts_instance_mask": instances * is_thing})
    guesses = [{"pts_semantic_mask": own[0], "pts_instance_mask": own[1]} for own in preds]
    thing_names = [names[at] for at in things]
    stuff_names = [name for name in names if name not in thing_names]
    names.append("unlabeled")
    kinds = names, thing_names, stuff_names
    settings = min_points, 1 << 16, dict(enumerate(names)), [count]
    return official.mmdet3d()(truths, guesses, *kinds, *settings, "silent")


def _rooms_in(folder):
    classes, instances = (sorted(folder.glob(f"{own}_mask/*")) for own in ("semantic", "instance"))
    return [
        [np.fromfile(f, np.int64) for f in pair] for pair in zip(classes, instances, strict=True)
    ]


def scannet(gt, pred):
    return rooms("scannet", _rooms_in(gt), _rooms_in(pred))["pq"]


def s3dis(gt, pred):
    return rooms("s3dis", _rooms_in(gt), _rooms_in(pred))["pq"]


def plants_and_leaves(images):
    """PhenoBench's two evaluators, fed each image's (truth, prediction) as its scripts do."""
    import torch

    remove_partial, evaluator = official.phenobench()
    evaluators = {"plant": evaluator(), "leaf": evaluator()}
    for sides in images:
        for kind, own in evaluators.items():
            gt, pred = (torch.tensor(side[f"{kind}_instances"].astype("i4")) for side in sides)
            gt_classes, classes = (gt > 0).byte(), (pred > 0).byte()
            if kind == "plant":
                gt_classes, classes = (torch.tensor(s["semantics"].astype("i4")) for s in sides)
            visibility = torch.tensor(sides[0][f"{kind}_visibility"]) / 255
            remove_partial(pred, classes, gt, gt_classes, visibility)
            own.update(classes, gt_classes, pred, gt)
    return evaluators["plant"], evaluators["leaf"]


def phenobench(gt, pred):
    """Without the IoU of classes, which the official command computes as well."""
    from PIL import Image

    def maps(folder, name):
        return {file.parent.name: np.array(Image.open(file)) for file in folder.glob(f"*/{name}")}

    names = sorted(file.name for file in (gt / "semantics").iterdir())
    return plants_and_leaves((maps(gt, name), maps(pred, name)) for name in names)[0].compute()


def pastis(gt, pred):
    import torch

    meter = official.cloned("pastis").PanopticMeter()
    patches = zip(_pairs(gt, pred, "TARGET_*"), _pairs(gt, pred, "INSTANCES_*"), strict=True)
    for class_files, instance_files in patches:
        truth, classes = (torch.from_numpy(np.load(file)).long() for file in class_files)
        parcels, instances = (torch.from_numpy(np.load(file)).long() for file in instance_files)
        target = torch.zeros(1, *parcels.shape, 7)
        target[..., 1], target[..., 6] = parcels, truth[0]
        scores = torch.nn.functional.one_hot(classes, 20).permute(2, 0, 1)
        meter.add({"pano_instance": instances[None], "pano_semantic": scores[None]}, target)
    return meter.value()[2]


def vipseg(gt, pred):
    """Runs both scripts, and returns the VPQ that the one writes beside the predictions."""
    vpq = official.source("vipseg")
    arguments = ["--submit_dir", pred, "--truth_dir", gt / "panomasksRGB"]
    arguments += ["--pan_gt_json_file", gt / "panoptic_gt_VIPSeg_val.json"]
    for script in (vpq, vpq.with_name("eval_stq_vspw.py")):
        subprocess.run([sys.executable, script, *arguments], check=True, capture_output=True)
    return float((pred / "vpq-final.txt").read_text().split()[0].partition(":")[2]) / 100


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
