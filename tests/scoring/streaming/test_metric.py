"""PanopticQuality against `score`, and the mistakes that it must not hide."""

import gc
import itertools
import json
import math
import os
import sys
import threading
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import panopticeval as pe
from tests.streams import DEMO_CATEGORIES, demo, demo_score, fed, numbers, strip
from tests.support import (
    CASES,
    CAT,
    CATEGORIES,
    DEMO,
    DOG,
    SKY,
    edit_json,
    image_pairs,
    read_images,
    seg,
    write_json,
    write_pair,
)

EVERY_METRIC = {"metrics": "size,dagger,boundary,semantic,ap,errors", "iou": "0.6,0.75"}
OPTIONS = [{}, EVERY_METRIC, EVERY_METRIC | {"merge_stuff": True}, {"protocol": "panopticapi"}]


def codes(error):
    return [finding.code for finding in error.value.findings]


@pytest.mark.parametrize("options", OPTIONS)
def test_equals_score_in_any_order(options):
    assert numbers(fed(range(24, 0, -1), **options).compute()) == numbers(demo_score(**options))


@settings(max_examples=30)
@given(st.lists(image_pairs(), min_size=1, max_size=3), st.sampled_from(OPTIONS))
def test_equals_score_on_generated_images(tmp_path_factory, pairs, options):
    gts = [gt for gt, _ in pairs]
    preds = [
        (ids, [e | {"score": e["id"] % 3 / 3} for e in entries]) for _, (ids, entries) in pairs
    ]
    metric = pe.PanopticQuality(CATEGORIES, **options)
    metric.update(
        pred=[pe.Panoptic(*pred) for pred in preds],
        gt=[pe.Panoptic(*gt) for gt in gts],
        image_id=np.arange(1, len(pairs) + 1),
    )
    files = write_pair(tmp_path_factory.mktemp("pair"), gts, preds)
    assert numbers(metric.compute()) == numbers(pe.score(*files, **options))


def test_equals_score_on_coco_in_two_kilobytes_an_image(shared, monkeypatch):
    gt, pred = shared / "coco/annotations/panoptic_val2017.json", shared / "coco/pred_a.json"
    preds = {image_id: pe.Panoptic(*image) for image_id, image in read_images(pred).items()}
    dataset, options = pe.PanopticDataset(gt), {"metrics": "size,dagger,boundary,semantic,errors"}
    metric = pe.PanopticQuality(dataset, **options)
    metric.update(pred=list(preds.values()), image_id=list(preds))
    assert numbers(metric.compute()) == numbers(pe.score(gt, pred, **options))
    monkeypatch.setattr("panopticeval.scoring.streaming.sides.TRUTH_BYTES", 0)
    metric = pe.PanopticQuality(dataset)
    tracemalloc.start()
    try:
        metric.update(pred=list(preds.values()), image_id=list(preds))
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert max(held, len(json.dumps(metric.state_dict()))) < 2048 * len(preds)


@pytest.mark.parametrize("protocol", ["default", "panopticapi"])
@pytest.mark.parametrize(
    "case",
    [
        *("stale-area", "two-crowds", "stuff-in-two-segments", "isthing-absent", "largest-id"),
        *("truth-id-unlisted", "truth-listed-without-pixels", "truth-lists-id-0", "empty-truth"),
        *("prediction-lists-id-0", "prediction-listed-without-pixels", "fused-entry-repeated"),
        *("prediction-thing-id-twice", "prediction-category-unknown", "size-transposed"),
        *("truth-id-with-two-categories", "image-id-quoted-on-one-side", "empty-prediction"),
    ],
)
def test_flawed_data_fares_as_in_score_and_is_refused_at_once(case, protocol):
    gt, pred = CASES / case / "gt.json", CASES / case / "pred.json"
    metric = pe.PanopticQuality(pe.PanopticDataset(gt), protocol=protocol)
    images, empty = read_images(pred), metric.state_dict()
    batch = {"pred": [pe.Panoptic(*image) for image in images.values()], "image_id": list(images)}
    try:
        expected = pe.score(gt, pred, protocol=protocol)
    except pe.Refused as refusal:
        with pytest.raises(pe.Refused) as error:
            metric.update(**batch)
        assert set(codes(error)) <= {finding.code for finding in refusal.findings}
        assert metric.state_dict() == empty
    else:
        metric.update(**batch)
        assert numbers(metric.compute()) == numbers(expected)


def test_through_a_data_yaml_ids_are_indices():
    dataset = pe.PanopticDataset(DEMO / "data.yaml")
    index = {name: at for at, name in dataset.names.items()}
    index = {category["id"]: index[category["name"]] for category in DEMO_CATEGORIES}
    metric = pe.PanopticQuality(dataset)
    for item in dataset:
        pred = demo("pred")[item.image_id]
        entries = [e | {"category_id": index[e["category_id"]]} for e in pred.segments_info]
        result = SimpleNamespace(data=pred.data, segments_info=entries)
        metric.update(pred=result, gt=item.panoptic, image_id=item.image_id)
        metric.update(pred=result, image_id=str(item.image_id))
    expected = pe.score(DEMO / "data.yaml", DEMO / "pred.json", pred_ids="raw")
    assert numbers(metric.compute()) == numbers(expected)
    assert metric.compute().details["repeats"] == 24


def test_images_never_seen_are_missing_predictions(tmp_path):
    images = read_images(DEMO / "pred.json")
    pred = write_json(tmp_path / "pred.json", {i: images[i] for i in range(1, 21)})
    dataset = pe.PanopticDataset(DEMO / "gt.json")
    strict = fed(range(1, 21), dataset, metrics="boundary")
    with pytest.raises(pe.Refused, match="image 21: has no prediction"):
        strict.compute()
    for missing in ("empty", "skip"):
        expected = numbers(pe.score(DEMO / "gt.json", pred, missing=missing, metrics="boundary"))
        metric = fed(range(1, 21), dataset, missing=missing, metrics="boundary")
        assert numbers(metric.compute()) == numbers(strict.compute(missing=missing)) == expected
    with pytest.raises(pe.PanopticEvalError, match="has no image 99"):
        strict.update(pred=demo("pred")[1], image_id=99)


def test_updates_without_ids_are_counted_against_the_dataset():
    metric = pe.PanopticQuality(pe.PanopticDataset(DEMO / "gt.json"))
    preds, gts = list(demo("pred").values()), list(demo("gt").values())
    metric.update(pred=preds[1:], gt=gts[1:])
    with pytest.raises(pe.PanopticEvalError, match="23 images were counted"):
        metric.compute()
    metric.update(pred=preds[0], gt=gts[0])
    assert metric.compute().metrics == demo_score().metrics
    metric.update(pred=preds[0], gt=gts[0])
    assert metric.compute().images == 25
    assert "PE504" in [notice.code for notice in metric.compute().notices]


def test_a_repeat_counts_once_unless_it_hides_a_mistake():
    metric = pe.PanopticQuality(CATEGORIES)
    metric.update(pred=[strip(3), strip(3)], gt=[strip(4), strip(4)], image_id=[7, "7"])
    result, before = metric.compute(), metric.state_dict()
    assert (result.images, result.details["repeats"], result.per_class["cat"].tp) == (1, 1, 1)
    # Each has the overlaps of the first, so only the pixels tell them apart.
    for pred, gt, code in [(strip(3, 6), strip(4, 6), "PE501"), (strip(3, 1), strip(4), "PE502")]:
        with pytest.raises(pe.Refused) as error:
            metric.update(pred=[strip(1), pred], gt=[strip(1), gt], image_id=[8, 7])
        assert codes(error) == [code]
        assert metric.state_dict() == before
    metric.reset()
    metric.update(pred=strip(3, 1), gt=strip(4), image_id=7)
    assert metric.compute().details["repeats"] == 0


def test_merging_ignores_order_and_says_where_ranks_disagree():
    shards = [(range(1, 14), "pred"), (range(13, 25), "pred"), ([1, 13], "pred_b"), ([], "pred")]
    results = []
    for order in itertools.permutations(shards):
        first, *others = (fed(ids, pred=name) for ids, name in order)
        before = others[0].state_dict()
        results.append(first.merge(others[0]).merge(others[1].merge(others[2])).compute())
        assert others[0].state_dict() == before
    assert all(result == results[0] for result in results)
    assert (results[0].images, results[0].details["repeats"]) == (24, 3)
    assert [n.image_id for n in results[0].notices if n.code == "PE503"] == [1, 13]


def test_merges_that_are_refused():
    metric, clash = fed([1]), pe.PanopticQuality(DEMO_CATEGORIES)
    clash.update(pred=[demo("pred")[2]] * 2, gt=[demo("gt")[2]] * 2, image_id=[2, 1])
    before = metric.state_dict()
    for other, words in [
        (clash, "another truth"),
        (pe.PanopticQuality(DEMO_CATEGORIES[1:]), "different categories"),
        (fed([2], merge_stuff=True), "merge_stuff False and True"),
        (pe.VideoPanopticQuality(DEMO_CATEGORIES), "video metric"),
        (metric, "another metric"),
    ]:
        with pytest.raises(pe.PanopticEvalError, match=words):
            metric.merge(other)
    assert metric.state_dict() == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"gt": None}, "needs gt"),
        ({"gt": [strip(1)]}, "2 pred but 1 gt"),
        ({"image_id": 3}, "2 pred but 1 image_id"),
        ({"image_id": [1, 1.5]}, "integer or a string"),
        ({"pred": [strip(1), np.ones((1, 10), int)]}, "Expected a Panoptic"),
        ({"pred": [strip(1), pe.Panoptic([[0]], [])]}, "PE403"),
        ({"pred": [strip(1), pe.Panoptic([[1] * 10], [seg(1, 99)])]}, "PE107"),
        ({"gt": [strip(1), pe.Panoptic([[0] * 10], [seg(0, CAT)])]}, "PE203"),
        ({"pred": [strip(1), pe.Panoptic([[1] * 10], [seg(1, CAT)] * 2)]}, "PE205"),
    ],
)
def test_a_refused_batch_adds_nothing(arguments, words):
    metric = pe.PanopticQuality(CATEGORIES)
    with pytest.raises(pe.PanopticEvalError, match=words):
        metric.update(**{"pred": [strip(1)] * 2, "gt": [strip(2)] * 2} | arguments)
    assert metric.compute().images == 0


def test_what_would_spoil_compute_is_refused_by_update():
    with pytest.raises(pe.PanopticEvalError, match="each thing's score, but id 1 has none"):
        pe.PanopticQuality(CATEGORIES, metrics="ap").update(pred=strip(2), gt=strip(2))
    understated = pe.Panoptic(strip(4).data, [seg(1, CAT, area=3), seg(9, SKY)])
    with pytest.raises(pe.Refused, match="PE210"):
        pe.PanopticQuality(CATEGORIES, protocol="panopticapi").update(pred=strip(4), gt=understated)


@pytest.mark.parametrize("categories", ["data.yaml", DEMO, [], [1], CATEGORIES * 2])
def test_bad_categories(categories):
    with pytest.raises(pe.PanopticEvalError):
        pe.PanopticQuality(categories)


@pytest.mark.parametrize("kind", [pe.PanopticQuality, pe.VideoPanopticQuality])
def test_nothing_seen_is_undefined(kind):
    result = kind(CATEGORIES, **EVERY_METRIC).compute()
    assert result.images == 0
    assert math.isnan(result.pq)
    assert json.loads(result.to_json())["metrics"]["metrics/mIoU"] is None


def test_volumes_and_large_ids():
    ids = np.arange(24).reshape(2, 3, 4) // 12 + 2**40
    volume = pe.Panoptic(ids, [seg(2**40, CAT), seg(2**40 + 1, DOG)], axes=3)
    metric = pe.PanopticQuality(CATEGORIES)
    metric.update(pred=[volume, strip(3)], gt=[volume, strip(4)])
    assert [metric.compute().per_class[name].pq for name in ("cat", "dog")] == [1.75 / 2, 1]


def test_notices_of_the_dataset_reach_the_result(tmp_path):
    image = (strip(2).data, strip(2).segments_info)
    gt, pred = write_pair(tmp_path, [image], [image])
    edit_json(gt, lambda document: document["images"].append({"id": 5}))
    metric = pe.PanopticQuality(pe.PanopticDataset(gt))
    metric.update(pred=strip(2), image_id=1)
    assert metric.compute().notices == pe.score(gt, pred).notices != []


def test_ten_thousand_cycles_leak_nothing(tmp_path):
    psutil = pytest.importorskip("psutil")
    ids, entries = strip(4).data, strip(4).segments_info
    dataset = pe.PanopticDataset(write_json(tmp_path / "gt.json", [(ids, entries)], CATEGORIES))
    metric, process = pe.PanopticQuality(dataset), psutil.Process(os.getpid())

    def after(cycles):
        for _ in range(cycles):
            metric.update(pred=pe.Panoptic(ids, entries), image_id=1)
            assert metric.compute().pq == 1
            metric.reset()
        gc.collect()
        threads = (threading.active_count(), process.num_threads())
        return np.array(
            [sys.getallocatedblocks(), process.memory_info().rss, *threads, process.num_fds()]
        )

    before = after(300)
    # Under one object, and 400 bytes, for each cycle.
    assert (after(10_000) - before <= [1000, 4_000_000, 0, 0, 0]).all()
