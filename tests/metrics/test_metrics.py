"""Further image metrics against plain NumPy, torchmetrics and pycocotools."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import panopticeval as pe
from panopticeval.metrics.pq import exact_sums
from tests import reference
from tests.core.test_matching import datasets, score
from tests.support import (
    CAT,
    DEMO,
    DOG,
    ROAD,
    SKY,
    image_pairs,
    read_images,
    seg,
    write_json,
    write_pair,
)


def approx(value, tolerance=1e-12):
    return pytest.approx(value, abs=tolerance, nan_ok=True)


@given(images=datasets, edges=st.sampled_from([None, (4, 20)]))
def test_size(tmp_path, images, edges):
    result = score(tmp_path, images, metrics="size", size_edges=edges)
    rows = reference.all_outcomes(images)
    areas = [area for kind, _, area, _ in rows if kind != "fp"]
    if edges is None and not areas:
        assert result.details["size_edges"] == [None, None]
        return
    low, high = edges or np.percentile(areas, (25, 75))
    assert result.details["size_edges"] == [low, high]
    for name, (above, upto) in {
        "small": (0, low),
        "medium": (low, high),
        "large": (high, 1e9),
    }.items():
        within = [row for row in rows if above < row[2] <= upto]
        assert result.metrics[f"metrics/PQ_{name}"] == approx(reference.pq(within))


@given(images=datasets)
def test_thresholds(tmp_path, images):
    result = score(tmp_path, images, iou=[0.9, 0.5, 0.75])
    assert result.metrics["metrics/PQ@0.5"] == approx(result.pq, 0)
    for threshold in (0.75, 0.9):
        expected = reference.pq(reference.all_outcomes(images, threshold=threshold))
        assert result.metrics[f"metrics/PQ@{threshold}"] == approx(expected)


@pytest.mark.kernels
@given(
    pair=image_pairs(largest=24),
    ratio=st.sampled_from([0.02, 0.08, 0.15, 1]),
    merge=st.booleans(),
    lists_zero=st.booleans(),
)
def test_boundary(tmp_path, pair, ratio, merge, lists_zero):
    gt, pred = pair
    if lists_zero and (pred[0] == 0).any():
        pred = (pred[0], [*pred[1], seg(0, CAT)])
    result = score(
        tmp_path, [(gt, pred)], metrics="boundary", dilation_ratio=ratio, merge_stuff=merge
    )
    if merge:
        gt, pred = (reference.merge_stuff(side, (SKY, ROAD)) for side in (gt, pred))
    expected = reference.pq(reference.outcomes(gt, pred, dilation_ratio=ratio))
    assert result.metrics["metrics/PQ_boundary"] == approx(expected)


@given(images=datasets)
def test_dagger_with_void_and_crowds(tmp_path, images):
    result = score(tmp_path, images, metrics="dagger")
    for category in (SKY, ROAD):
        ious = []
        for pair in images:
            truth, guess = (
                np.isin(ids, [e["id"] for e in entries if e["category_id"] == category])
                for ids, entries in pair
            )
            if truth.any():
                ious.append(reference.iou(truth, guess, pair[0][0] == 0))
        expected = np.mean(ious) if ious else np.nan
        assert result.per_class[category].extra["pq_dagger"] == approx(expected)
    assert result.metrics["metrics/PQ_dagger_things"] == approx(result.things.pq, 0)


@given(images=st.lists(image_pairs(crowds=False, void=False), min_size=1, max_size=3))
def test_dagger_equals_torchmetrics(tmp_path, images):
    torch = pytest.importorskip("torch")
    theirs = pytest.importorskip("torchmetrics.detection").ModifiedPanopticQuality(
        {CAT, DOG}, {SKY, ROAD}
    )

    def tensor(ids, entries):
        classes = sum((ids == entry["id"]) * entry["category_id"] for entry in entries)
        return torch.from_numpy(np.stack([classes, ids], axis=-1))[None]

    for gt, pred in images:
        theirs.update(tensor(*pred), tensor(*gt))
    ours = score(tmp_path, images, metrics="dagger").metrics["metrics/PQ_dagger"]
    assert ours == approx(theirs.compute().item(), 1e-6)


@given(images=datasets)
def test_agnostic_is_pq_with_one_category(tmp_path, images):
    alike = [
        [(ids, [e | {"category_id": CAT} for e in listed]) for ids, listed in pair]
        for pair in images
    ]
    metrics = score(tmp_path, images, metrics="agnostic").metrics
    assert metrics["metrics/PQ_agnostic"] == approx(reference.pq(reference.all_outcomes(alike)))


def test_agnostic_bins_a_match_by_its_truth(tmp_path):
    gt = ([[1, 2, 2, 2]], [seg(1, CAT), seg(2, SKY)])
    pred = ([[1, 2, 0, 0]], [seg(1, ROAD), seg(2, DOG)])
    metrics = score(tmp_path, [(gt, pred)], metrics="agnostic").metrics
    assert [metrics[f"metrics/PQ_agnostic{g}"] for g in ("", "_things", "_stuff")] == [
        0.5,
        2 / 3,
        0,
    ]


@given(st.lists(st.tuples(st.integers(0, 2), st.floats(0.01, 1) | st.floats(-1e9, 1e9))))
def test_sums_are_rounded_once(rows):
    groups, values = np.array(rows).reshape(-1, 2).T
    expected = [math.fsum(values[groups == group]) for group in range(3)]
    assert exact_sums(groups.astype(int), values, 3).tolist() == expected


def pycocotools_ap(gt, pred):
    document = json.loads(gt.read_text())
    things = [category for category in document["categories"] if category["isthing"]]

    def instances(path):
        return [
            {
                **entry,
                "image_id": image_id,
                "segmentation": rle.encode(np.asfortranarray(ids == entry["id"])),
            }
            for image_id, (ids, entries) in read_images(path).items()
            for entry in entries
            if entry["category_id"] in {category["id"] for category in things}
        ]

    truth = COCO()
    annotations = [{**record, "id": at} for at, record in enumerate(instances(gt), 1)]
    truth.dataset = {**document, "info": {}, "categories": things, "annotations": annotations}
    truth.createIndex()
    results = [{k: v for k, v in record.items() if k != "bbox"} for record in instances(pred)]
    coco = COCOeval(truth, truth.loadRes(results), "segm")
    coco.evaluate()
    coco.accumulate()
    coco.summarize()
    return coco.stats[:3].tolist()


def our_ap(gt, pred, **options):
    metrics = pe.score(gt, pred, metrics="ap", **options).metrics
    return [metrics[f"metrics/{key}"] for key in ("AP", "AP50", "AP75")]


def test_ap_equals_pycocotools_on_coco(shared):
    files = shared / "coco/annotations/panoptic_val2017.json", shared / "coco/pred_a.json"
    assert our_ap(*files) == approx(pycocotools_ap(*files))


def test_ap_breaks_ties_as_pycocotools_does(tmp_path):
    images = dict(reversed(read_images(DEMO / "pred.json").items()))
    for _, entries in images.values():
        for entry in entries:
            entry["score"] = round(entry["score"], 1)
    files = DEMO / "gt.json", write_json(tmp_path / "pred.json", images)
    assert our_ap(*files) == approx(pycocotools_ap(*files))


@given(images=datasets, seed=st.integers(0, 99))
def test_ap_equals_pycocotools_with_crowds_halves_and_ties(tmp_path, images, seed):
    cat = ([[1, 1, 2, 3]], [seg(i, CAT) for i in (1, 2, 3)])
    halves = ([[1, 2, 3, 3]], [seg(i, CAT) for i in (1, 2, 3)])
    gts, preds = zip(*images, (cat, halves), strict=True)
    rng = np.random.default_rng(seed)
    preds = [(ids, [e | {"score": rng.integers(4) / 4} for e in entries]) for ids, entries in preds]
    files = write_pair(tmp_path, gts, preds)
    assert our_ap(*files) == approx(pycocotools_ap(*files))


@pytest.mark.parametrize("options", [{}, {"merge_stuff": True}, {"mapping": {"truck": "car"}}])
def test_ap_on_tied_scores_ignores_segment_ids_and_the_order_of_images(tmp_path, options):
    def tied(name, new_id, step):
        images = {
            image_id: (
                np.where(ids > 0, new_id(ids), 0),
                [entry | {"id": new_id(entry["id"]), "score": 0.5} for entry in entries],
            )
            for image_id, (ids, entries) in list(read_images(DEMO / "pred.json").items())[::step]
        }
        return our_ap(DEMO / "gt.json", write_json(tmp_path / name, images), **options)

    assert tied("a.json", lambda i: i, 1) == tied("b.json", lambda i: 2**24 - i, -1)


@pytest.mark.parametrize(("step", "expected"), [(1, 1), (-1, 0.5)])
def test_ap_ranks_an_images_ties_in_the_order_of_its_list(tmp_path, step, expected):
    hit, miss = seg(2, CAT, score=0.5), seg(1, CAT, score=0.5)
    gt, pred = ([[1, 2]], [seg(1, CAT), seg(2, SKY)]), ([[2, 1]], [hit, miss][::step])
    files = write_pair(tmp_path, [gt], [pred])
    assert our_ap(*files) == [expected] * 3 == approx(pycocotools_ap(*files))


def test_ap_has_cocos_cap_only_when_asked(tmp_path):
    image = (np.arange(1, 401)[None], [seg(i, CAT, score=i % 7 / 7) for i in range(1, 401)])
    files = write_pair(tmp_path, [image], [image])
    assert our_ap(*files) == [1, 1, 1]
    assert our_ap(*files, max_detections=100) == approx(pycocotools_ap(*files))


def test_ap_refuses_things_without_a_score(tmp_path):
    image = ([[1]], [seg(1, CAT)])
    with pytest.raises(pe.PanopticEvalError, match="id 1 of image 1"):
        score(tmp_path, [(image, image)], metrics="ap")


@pytest.mark.parametrize(
    "options", [{"iou": 0}, {"iou": 1}, {"metrics": "sizes"}, {"size_edges": "9,1"}, {"typo": 1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(pe.PanopticEvalError, match=next(iter(options))):
        pe.score(DEMO / "gt.json", DEMO / "pred.json", **options)


def test_protocol_refuses_an_area_that_is_impossible_only_once_merged(tmp_path):
    gt = ([[1] * 8], [seg(1, SKY, area=4)])
    pred = ([[1, 1, 2, 2, 3, 3, 4, 4]], [seg(i, SKY) for i in (1, 2, 3, 4)])
    with pytest.raises(pe.Refused, match="an IoU of 2"):
        score(tmp_path, [(gt, pred)], metrics="dagger", protocol="panopticapi")
