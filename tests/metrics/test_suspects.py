"""Probably wrong labels."""

from pathlib import Path

import numpy as np

import panopticeval as pe
from benchmarks import wrong_labels
from benchmarks.workloads import Workloads
from tests.support import CAT, CATEGORIES, DOG, SKY, seg


def suspects(gt, gt_entries, pred, pred_entries, table="suspects"):
    metric = pe.PanopticQuality(CATEGORIES)
    metric.update(
        gt=pe.Panoptic(np.array([gt]), gt_entries), pred=pe.Panoptic(np.array([pred]), pred_entries)
    )
    table = getattr(metric.compute().errors, table)
    return list(zip(table["segment_id"], table["suspicion"], strict=True))


def test_only_confident_and_solid_contradictions_are_listed():
    gt = [1, 1, 2, 2, 0, 0, 3, 3, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5]
    pred = [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 7, 0, 0, 8, 8, 0]
    truth = [seg(1, CAT), seg(2, CAT), seg(3, SKY), seg(4, DOG), seg(5, DOG, iscrowd=1)]
    scores = {1: 0.7, 2: 0.9, 3: 0.9, 4: 0.9, 5: 0.6, 6: 0.99, 7: 0.99, 8: 0.99}
    entries = [seg(i, CAT if i in (1, 3) else DOG, score=score) for i, score in scores.items()]
    # 5 is unsure, 6 a sliver, 7 a near miss and 8 on a crowd. The model is surer of cats.
    expected = [(3, "on_void"), (2, "other_name"), (4, "unlabelled")]
    assert suspects(gt, truth, pred, entries) == expected
    everything = suspects(gt, truth, pred, entries, "all_suspects")
    assert [row for row in everything if row[0] not in (5, 6)] == expected
    unscored = [seg(e["id"], e["category_id"]) for e in entries]
    assert suspects(gt, truth, pred, unscored) == []
    assert sorted(suspects(gt, truth, pred, unscored, "all_suspects")) == sorted(everything)
    assert len(everything) == 5


def test_errors_planted_in_real_masks_are_found(shared):
    coco = shared / "coco"
    workloads = Workloads(Path(), coco / "annotations/panoptic_val2017.json", coco / "pred_b.json")
    counts = wrong_labels.measure(workloads.sources, workloads.categories, seeds=2)
    for kind in wrong_labels.KINDS:
        assert counts[f"found {kind}"] >= 0.6 * counts[f"seen {kind}"] > 0
