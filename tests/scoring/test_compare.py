"""Comparing two models: the bootstrap against rescoring, its coverage, and the command."""

import json
import math
import tracemalloc

import numpy as np
import pytest

import panopticeval as pe
from benchmarks import coverage
from panopticeval.scoring.comparison import compare_results
from tests.support import (
    CAT,
    CATEGORIES,
    DEMO,
    DOG,
    SKY,
    edit_json,
    read_images,
    run,
    seg,
    write_json,
)

GT, A, B = (DEMO / f"{name}.json" for name in ("gt", "pred", "pred_b"))
STORED = DEMO.with_name("stored")


def strip(hits, category=CAT):
    """A row of 10 pixels, of which the first `hits` are one segment."""
    return [[1] * hits + [0] * (10 - hits)], [seg(1, category)] * bool(hits)


def result_of(truths, preds, ids=None, **options):
    metric = pe.PanopticQuality(CATEGORIES, **options)
    for image_id, gt, pred in zip(ids or range(len(truths)), truths, preds, strict=True):
        metric.update(gt=pe.Panoptic(*gt), pred=pe.Panoptic(*pred), image_id=image_id)
    return metric.compute()


@pytest.mark.kernels
def test_the_interval_is_that_of_scoring_each_resample():
    rng = np.random.default_rng(3)
    kinds = [CAT] * 7 + [SKY] * 6 + [DOG]  # most resamples have the dog, and many do not
    truths = [strip(10, kind) for kind in kinds]
    a, b = ([strip(int(rng.integers(3, 11)), kind) for kind in kinds] for _ in "ab")
    comparison = compare_results(result_of(truths, a), result_of(truths, b), resamples=119, seed=5)
    differences = []
    for draw in np.random.default_rng(5).integers(len(kinds), size=(119, len(kinds))):
        drawn = ([images[at] for at in draw] for images in (truths, a, truths, b))
        first, second = (result_of(next(drawn), next(drawn)).metrics for _ in "ab")
        differences.append([second[key] - first[key] for key in comparison.delta])
    for delta, column in zip(comparison.delta.values(), np.array(differences).T, strict=True):
        column = np.sort(column[~np.isnan(column)]).round(9)
        tail = (len(column) + 1) // 40
        p = 2 * (min((column <= 0).sum(), (column >= 0).sum()) + 1) / (len(column) + 1)
        assert delta[1:] == pytest.approx((column[tail - 1], column[-tail], min(p, 1)), abs=1e-8)
        assert delta.significant == (not delta.low <= 0 <= delta.high)


def test_the_interval_covers_the_true_difference():
    found = coverage.coverage(coverage.population(200, (1.0, 0.7)), 80, trials=300, resamples=399)
    assert 0.91 <= found.covered <= 0.98
    assert found.width < 2 * found.true_difference


def test_a_drawn_dataset_scores_as_its_images_do():
    gt, pred = read_images(GT), read_images(A)
    images = [3, 3, 20, 1]
    metric = pe.PanopticQuality(pe.PanopticDataset(GT).categories)
    for image_id in images:
        metric.update(gt=pe.Panoptic(*gt[image_id]), pred=pe.Panoptic(*pred[image_id]))
    drawn = coverage.drawn(pe.score(GT, A).evaluation, np.array(images) - 1)
    ious = (
        np.sort(e.matches.pair_iou[e.matches.matched]) for e in (drawn, metric.compute().evaluation)
    )
    assert np.array_equal(*ious)


def test_differences_are_b_minus_a_and_their_parts_add_up():
    comparison = pe.compare(GT, A, B)
    a, b = pe.score(GT, A), pe.score(GT, B)
    assert len(comparison.delta) == 9
    for key, delta in comparison.delta.items():
        assert delta.low <= delta.value == b.metrics[key] - a.metrics[key] <= delta.high
    assert sum(comparison.by_cause["delta"]) == pytest.approx(a.pq - b.pq)
    changes = comparison.by_category["delta"]
    assert np.mean(changes) == pytest.approx(b.pq - a.pq)
    assert changes == sorted(changes, key=abs, reverse=True)
    value, low, high, p = comparison.pq
    assert pe.compare(GT, B, A).pq == (-value, -high, -low, p)
    assert pe.compare(GT, A, B, seed=1).pq.low != low


def test_an_image_that_both_predict_alike_does_not_move():
    invented = [[1] * 8 + [2, 3]], [seg(i, CAT) for i in (1, 2, 3)]
    truths = [strip(10)] * 2
    a, b = result_of(truths, [strip(7), invented]), result_of(truths, [strip(7), strip(8)])
    changed, same = compare_results(a, b).by_image.records()
    assert (same["image_id"], same["delta"]) == (0, 0)
    assert changed["a_with_b"] == pytest.approx(1.5 / 2 - 1.5 / 3)
    assert (same["a"], same["b"]) == pytest.approx((0.3 / 3, 0.3 / 2))


@pytest.mark.parametrize("protocol", ["default", "hovernet", "stardist"])
def test_an_images_effect_is_that_of_exchanging_it_and_scoring_again(protocol):
    rng = np.random.default_rng(1)
    truths = [strip(10)] * 5 + [strip(10, SKY), strip(0)]
    a, b = ([strip(int(rng.integers(3, 11))) for _ in truths] for _ in "ab")
    a[0], b[5] = strip(9, DOG), strip(8, SKY)  # without image 0, A's mean has no dog

    def scored(preds):
        return result_of(truths, preds, protocol=protocol)

    rows = compare_results(scored(a), scored(b)).by_image.records()
    for row in rows:
        at = row["image_id"]
        a_with_b = scored([*a[:at], b[at], *a[at + 1 :]]).pq - scored(a).pq
        b_with_a = scored([*b[:at], a[at], *b[at + 1 :]]).pq - scored(b).pq
        expected = a_with_b, b_with_a, (b_with_a - a_with_b) / 2
        assert (row["a_with_b"], row["b_with_a"], row["delta"]) == pytest.approx(expected)
    assert sum(row["a"] for row in rows) == pytest.approx(1 - scored(a).pq, abs=1e-5)


def test_saved_results_compare_as_their_predictions_do(tmp_path):
    rows = {i: {"odd": i % 2} for i in range(1, 25)}
    options = {"metrics": "errors", "by": "odd", "attributes": rows, "groups": {"few": [1, 8]}}
    saved = [tmp_path / "a.json", tmp_path / "b.json"]
    pe.score(GT, A, **options).save(saved[0])
    names = [row.name for row in pe.Result.load(saved[0]).per_class]
    config = {"annotations": {"val": str(GT)}, "names": names[3:] + names[:3]}
    (tmp_path / "data.yaml").write_text(json.dumps(config))
    pe.score(tmp_path / "data.yaml", B, **options).save(saved[1])
    printed = json.loads(run("compare", *saved, "--json", "--seed", 3).stdout)
    assert printed == pe.compare(GT, A, B, seed=3, **options).to_dict()
    assert printed["delta"]["metrics/PQ_few"]["p"] < 1
    assert run("compare", *saved[::-1], "--fail-if-worse").exit_code == 1
    assert "no effect on saved" in run("compare", *saved, "--merge-stuff").stderr
    assert run("compare", *saved, "-o", saved[0], "--force").exit_code == 2


def test_the_stored_result_of_format_2_pairs_with_a_fresh_one():
    comparison = compare_results(pe.Result.load(STORED / "result-2.json"), pe.score(GT, B))
    assert comparison.delta == pe.compare(GT, A, B).delta
    assert comparison.by_cause.height == 0 and "significantly higher" in comparison._repr_html_()


def test_saved_results_that_cannot_be_compared_are_named(tmp_path):
    assert "Score it again" in run("compare", *[STORED / "result-1.json"] * 2).stderr
    assert "not a result" in run("compare", GT, A).stderr
    for damage in ({"terms": "AAAA"}, {"parts": 2}, {"rows": [1]}, {"videos": [0]}):
        document = json.loads((STORED / "result-2.json").read_text())
        document["counts"] |= damage
        (tmp_path / "b.json").write_text(json.dumps(document))
        assert (
            "b.json: is damaged"
            in run("compare", STORED / "result-2.json", tmp_path / "b.json").stderr
        )


def test_memory_does_not_follow_resamples_times_categories():
    categories = [{"id": i, "isthing": 1} for i in range(1, 1001)]
    mask = pe.Panoptic(np.arange(1, 1001)[None], [seg(i, i) for i in range(1, 1001)])
    metric = pe.PanopticQuality(categories)
    metric.update(gt=[mask] * 6, pred=[mask] * 6, image_id=list(range(6)))
    result = metric.compute()
    assert compare_results(result, result).pq.p == 1  # and the kernel is loaded
    tracemalloc.start()
    table = compare_results(result, result, resamples=10_000, workers=1).by_category
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(table["p"]) == {1} and peak < 8 * 10_000 * 1000 / 2


def test_a_model_does_not_differ_from_itself():
    assert set(pe.compare(GT, A, A).delta.values()) == {(0, 0, 0, 1)}


def test_no_order_of_images_or_number_of_workers_changes_a_bit(tmp_path):
    shuffled = tmp_path / "gt.json"
    shuffled.write_text(GT.read_text())
    edit_json(shuffled, lambda document: np.random.default_rng(0).shuffle(document["annotations"]))
    other = pe.compare(shuffled, A, B, gt_dir=DEMO / "gt", workers=3)
    assert other.to_json() == pe.compare(GT, A, B, workers=1).to_json()


def test_workers_that_share_the_resamples_change_no_bit(monkeypatch):
    monkeypatch.setattr("panopticeval.metrics.bootstrap._WEIGHTS_AT_ONCE", 1 << 10)
    alone, shared = (pe.compare(GT, A, B, workers=workers).to_json() for workers in (1, 3))
    assert alone == shared


def test_videos_are_drawn_whole(tmp_path):
    """Repeating each video's frame adds no evidence, so it must not narrow the interval."""

    def compared(frames):
        paths = []
        for name, hits in (("gt", [10] * 8), ("a", range(3, 11)), ("b", [9, 6, 7, 9] * 2)):
            path = write_json(tmp_path / f"{name}.json", [strip(10)], CATEGORIES)
            videos = []
            for video, count in enumerate(hits):
                clip = write_json(path.with_suffix("") / f"{video}.json", [strip(count)] * frames)
                videos.append({"video_id": video, **json.loads(clip.read_text())})
            path.write_text(json.dumps({"annotations": videos, "categories": CATEGORIES}))
            paths.append(path)
        return pe.compare(*paths)

    long = compared(4)
    assert (long.unit, long.a.images) == ("video", 32)
    assert long.pq == pytest.approx(compared(1).pq)


def test_too_few_images_give_no_verdict_and_a_drop_fails_the_gate():
    truths = [strip(10)] * 5
    good, bad = result_of(truths, truths), result_of(truths, [strip(6)] * 5)
    comparison = compare_results(good, bad)
    assert comparison.to_dict()["delta"]["metrics/PQ"] == {
        "value": pytest.approx(-0.4),
        **dict.fromkeys(("low", "high", "p")),
    }
    assert math.isnan(comparison.delta["metrics/PQ_stuff"].value)
    assert "No verdict" in str(comparison)
    assert [notice.code for notice in comparison.notices] == ["PE702"]
    assert comparison.is_worse
    assert not compare_results(bad, good).is_worse


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ids": [0, 7]}, "same images"),
        ({"ids": [1, 0]}, "different truth"),
        ({"ids": [None, None]}, "pass image_id"),
        ({"merge_stuff": True}, "merge_stuff"),
    ],
)
def test_results_that_do_not_pair_are_refused(change, words):
    truths = [strip(10), strip(9)]
    with pytest.raises(pe.PanopticEvalError, match=words):
        compare_results(result_of(truths, truths), result_of(truths, truths, **change))


def test_the_gate_fails_only_on_a_significant_drop(tmp_path):
    images = read_images(A)
    ids, entries = images[1]
    images[1] = np.where(ids == entries[-1]["id"], 0, ids), entries[:-1]
    slightly_worse = write_json(tmp_path / "b.json", images)
    assert pe.compare(GT, A, slightly_worse).pq.value < 0
    for a, b, status in ((A, B, 0), (B, A, 1), (A, A, 0), (A, slightly_worse, 0)):
        assert run("compare", GT, a, b, "--fail-if-worse").exit_code == status
    assert run("compare", GT, B, A).exit_code == 0


def test_the_command_prints_and_saves_json(tmp_path):
    done = run("compare", DEMO / "data.yaml", A, B, "--json", "-o", tmp_path / "delta.json")
    printed = json.loads(done.stdout)
    assert printed == json.loads((tmp_path / "delta.json").read_text())
    assert printed["format_version"] == 1
    assert printed["delta"]["metrics/PQ"] == pe.compare(GT, A, B).pq._asdict()
    assert run("compare", GT, A, B, "-o", tmp_path / "delta.json").exit_code == 2


def test_one_refusal_names_the_defects_of_both_models(tmp_path):
    images = read_images(A)
    del images[5]
    short = write_json(tmp_path / "short.json", images)
    done = run("compare", GT, short, tmp_path / "absent.json")
    assert (done.exit_code, done.stdout) == (2, "")
    assert "short.json, image 5" in done.stderr
    assert "absent.json" in done.stderr
    assert "same images" in run("compare", GT, short, B, "--missing", "skip").stderr
    assert "PE405" in run("compare", GT, short, B, "--missing", "empty").stderr


@pytest.mark.parametrize("option", [("--resamples", 10), ("--seed", -1)])
def test_bad_resampling_is_refused(option):
    done = run("compare", GT, A, B, *option)
    assert done.exit_code == 2
    assert option[0][2:] in done.stderr
