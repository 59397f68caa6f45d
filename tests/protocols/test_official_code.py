"""Random images, against the official code where PyPI has it and a plain version elsewhere."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image

import panopticeval as pe
from benchmarks import official, plain_nuclei
from panopticeval import adapters
from tests.protocols.support import KITTI, NUSCENES, near, peer, sample, scored, scribbled, tissues
from tests.support import CAT, CATEGORIES, image_pairs

seeds = st.integers(0, 2**32)
quickly = settings(max_examples=40)


def columns(result, *names):
    return np.array([[row.to_dict()[name] or 0 for row in result.per_class] for name in names])


@pytest.mark.parametrize("protocol", ["semantickitti", "nuscenes"])
@quickly
@given(seed=seeds)
def test_lidar(protocol, seed):
    is_kitti = protocol == "semantickitti"
    theirs = peer("lidar")(20 if is_kitti else 17, [0], min_points=50 if is_kitti else 15)
    gts, preds = sample(protocol, 3, seed)
    for gt, pred in zip(np.int64(gts), np.int64(preds), strict=True):
        if is_kitti:
            gt_classes, classes = (np.vectorize(KITTI.get)(side & 0xFFFF) for side in (gt, pred))
        else:
            gt_classes, classes = np.vectorize(NUSCENES.get)(gt // 1000), pred // 1000
        theirs.addBatch(classes, pred, gt_classes, gt)
    result, (mean_iou, ious), means = (
        scored(protocol, gts, preds),
        theirs.getSemIoU(),
        theirs.getPQ(),
    )
    expected = np.array([theirs.pan_tp, theirs.pan_fp, theirs.pan_fn, theirs.pan_iou, ious])
    assert columns(result, "tp", "fp", "fn", "iou_sum", "iou") == pytest.approx(
        expected[:, 1:], abs=1e-12
    )
    ours = (*result.all[:3], result.metrics["metrics/mIoU"])
    assert ours == pytest.approx((*means[:3], mean_iou), abs=1e-12)


def test_each_fine_class_of_nuscenes(shared):
    peer("lidar")
    rows = json.loads((shared / "benchmarks/nuscenes/gt/v1.0-mini/category.json").read_text())
    theirs = official.nuscenes_classes({row["name"]: row["index"] for row in rows})
    fine = np.arange(32).repeat(20)
    result = scored("nuscenes", [1000 * fine], [1000 * theirs.convert_label(fine)])
    assert result.official["mIoU"] == 1
    assert ["ignore", *(row.name for row in result.per_class)] == list(theirs.get_coarse2idx())


def bdd100k_counts(folder, gt, pred):
    for name, image in (("gt.png", gt), ("pred.png", pred)):
        Image.fromarray(image).save(folder / name)
    theirs = peer("bdd100k").pq_per_image(folder / "gt.png", folder / "pred.png")
    return np.array(
        [[getattr(theirs[c], k) for c in range(1, 41)] for k in ("tp", "fp", "fn", "iou")]
    )


@given(seed=seeds)
def test_bdd100k(tmp_path, seed):
    (gt,), (pred,) = sample("bdd100k", 1, seed)
    assume(pred[..., 2:].any() and gt[..., 2:].any())  # or the official code crashes
    ours = columns(scored("bdd100k", [gt], [pred]), "tp", "fp", "fn", "iou_sum")
    assert ours == pytest.approx(bdd100k_counts(tmp_path, gt, pred), abs=1e-12)


def test_bdd100k_rounds_as_the_official_code_where_exactly_half_is_on_valid_truth(tmp_path):
    outcomes = set()
    for widths in itertools.permutations([1, 4, 5, 9]):
        gt, pred = np.zeros((2, 1, 38, 4), np.uint8)
        gt[0, :19, 0], gt[0, :19, 3], pred[0] = 7, np.repeat([4, 1, 3, 2], widths), (35, 0, 0, 1)
        spurious = scored("bdd100k", [gt], [pred]).per_class["car"].fp
        assert spurious == bdd100k_counts(tmp_path, gt, pred)[1, 34]
        outcomes.add(spurious)
    assert outcomes == {0, 1}


@pytest.mark.parametrize("thresholds", [(0.05, 0.2, 0.25), (0.5, 0.75)])
@quickly
@given(seed=seeds)
def test_stardist(thresholds, seed):
    gts, preds = sample("stardist", 3, seed)
    if thresholds[0] < 0.5:  # uneven rows and columns, or some assignments would tie
        sizes = np.random.default_rng(seed).integers(1, 40, (2, 12))
        gts, preds = (
            [m.repeat(sizes[0, : len(m)], 0).repeat(sizes[1, : len(m.T)], 1) for m in side]
            for side in (gts, preds)
        )
    ours = scored("stardist", gts, preds, iou=thresholds).official
    for theirs in peer("stardist").matching_dataset(gts, preds, thresholds, show_progress=False):
        own = ours[str(theirs.thresh)]
        assert own == near({key: getattr(theirs, key) for key in own}, 1e-6)


@quickly
@given(seed=seeds)
def test_conic(seed):
    torch = pytest.importorskip("torch")
    gts, preds = sample("conic", 3, seed)
    result, theirs = scored("conic", gts, preds), np.zeros((6, 4))
    assert result.official == near(plain_nuclei.conic(gts, preds))
    for label, pair in itertools.product(range(1, 7), zip(preds, gts, strict=True)):
        maps = (torch.tensor(side[..., 0] * (side[..., 1] == label)) for side in pair)
        theirs[label - 1] += peer("monai")(*maps, output_confusion_matrix=True).numpy()
    assert pytest.approx(theirs, abs=1e-6) == columns(result, "tp", "fp", "fn", "iou_sum").T


@quickly
@given(seed=seeds)
def test_pannuke(seed):
    gts, preds = sample("pannuke", 5, seed)
    assert scored("pannuke", gts, preds).official == near(
        plain_nuclei.pannuke(gts, preds, tissues(5))
    )


@quickly
@given(seed=seeds)
def test_hovernet(seed):
    gts, preds = sample("hovernet", 3, seed)
    expected = plain_nuclei.hovernet(zip(gts, preds, strict=True))
    assert scored("hovernet", gts, preds).official == near(expected)


def test_cityscapes_needs_no_protocol(tmp_path):
    converter = pytest.importorskip("cityscapesscripts.preparation.createPanopticImgs")
    theirs = pytest.importorskip("cityscapesscripts.evaluation.evalPanopticSemanticLabeling")
    rng, values = np.random.default_rng(0), np.array([0, 4, 7, 23, 26, 26000, 26001, 24000], "u2")
    for at in range(20):
        for side, labels in zip(("gt", "pred"), scribbled(rng, (16, 16)), strict=True):
            (folder := tmp_path / side / "val/ulm").mkdir(parents=True, exist_ok=True)
            Image.fromarray(values[labels]).save(folder / f"ulm_{at}_0_gtFine_instanceIds.png")
    files = [tmp_path / side / "cityscapes_panoptic_val.json" for side in ("gt", "pred")]
    for file in files:
        converter.convert2panoptic(str(file.parent), None, False, ["val"])
    gt, pred = (json.loads(file.read_text()) for file in files)
    pairs, known = zip(gt["annotations"], pred["annotations"], strict=True), gt["categories"]
    categories, folders = {c["id"]: c for c in known}, [file.with_suffix("") for file in files]
    counts = theirs.pq_compute_single_core(0, list(pairs), *folders, categories)
    ours = pe.score(
        tmp_path / "gt", files[1], from_format="cityscapes", split="val", pred_from="panoptic"
    )
    assert 0 < ours.pq == pytest.approx(counts.pq_average(categories, None)[0]["pq"], abs=1e-12)


@given(image_pairs(crowds=False, largest=8), st.sampled_from([0.05, 0.2, 0.4]))
def test_low_thresholds_take_the_largest_sum_of_ious(pair, threshold):
    from scipy.optimize import linear_sum_assignment

    (gt, truths), (pred, guesses) = pair
    ious = np.zeros((len(truths), len(guesses)))
    for (row, truth), (column, guess) in itertools.product(enumerate(truths), enumerate(guesses)):
        ours, theirs = gt == truth["id"], (pred == guess["id"]) & (gt > 0)
        ious[row, column] = (ours & theirs).sum() / (ours | theirs).sum()
    ious *= ious > threshold
    metric = pe.PanopticQuality(CATEGORIES, iou=threshold)
    metric.update(
        **{
            name: pe.Panoptic(ids, [entry | {"category_id": CAT} for entry in entries])
            for name, (ids, entries) in zip(("gt", "pred"), pair, strict=True)
        }
    )
    evaluation = metric.compute().evaluation
    matches = evaluation.match(evaluation.overlaps, threshold)
    best = ious[linear_sum_assignment(ious, maximize=True)].sum()
    assert matches.pair_iou[matches.matched].sum() == pytest.approx(best, abs=1e-12)
    assert matches.matched.sum() + matches.missed.sum() == len(truths)


def test_a_low_threshold_is_not_matched_greedily():
    # The best pair, of IoU 5/12, would leave out two of 3/8 and 4/9.
    gt, pred = (adapters.from_label_map([np.repeat([1, 2], n)]) for n in ((8, 4), (3, 9)))
    metric = pe.PanopticQuality(adapters.label_map_categories(), iou=0.3)
    metric.update(pred=pred, gt=gt)
    assert metric.compute().metrics["metrics/PQ@0.3"] == pytest.approx((3 / 8 + 4 / 9) / 2)
