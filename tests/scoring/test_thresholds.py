"""Thresholds equal erasing, and `tune` equals trying every pair."""

import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import panopticeval as pe
from tests import reference
from tests.streams import fed
from tests.support import (
    CAT,
    CATEGORIES,
    DEMO,
    DOG,
    SKY,
    image_pairs,
    read_images,
    run,
    seg,
    write_pair,
)

GT, PRED = DEMO / "gt.json", DEMO / "pred.json"


@st.composite
def scored_images(draw, most=3):
    """Things have scores, which often tie. Some stuff has none."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    images = draw(st.lists(image_pairs(), min_size=1, max_size=most))
    for _, (_, entries) in images:
        for entry in entries:
            if entry["category_id"] in (CAT, DOG) or rng.random() < 0.5:
                entry["score"] = int(rng.integers(6)) / 5
    return images


def erased(images, min_score, min_area):
    def without(ids, entries):
        kept = [
            entry
            for entry in entries
            if entry.get("score", math.inf) >= min_score and (ids == entry["id"]).sum() >= min_area
        ]
        return np.where(np.isin(ids, [entry["id"] for entry in kept]), ids, 0), kept

    return [(gt, without(*pred)) for gt, pred in images]


def result_of(images, **options):
    metric = pe.PanopticQuality(CATEGORIES, **options)
    for image_id, (gt, pred) in enumerate(images):
        metric.update(gt=pe.Panoptic(*gt), pred=pe.Panoptic(*pred), image_id=image_id)
    return metric.compute()


@settings(max_examples=50)
@given(scored_images(), st.sampled_from([0, 0.4, 0.7]), st.integers(0, 12), st.booleans())
def test_thresholds_equal_erasing(images, min_score, min_area, merge):
    options = {"metrics": "size,dagger,boundary,agnostic,semantic,ap,errors", "merge_stuff": merge}
    ours = result_of(images, min_score=min_score, min_area=min_area, **options).to_dict()
    plain = result_of(erased(images, min_score, min_area), **options).to_dict()
    assert ours.pop("signature") != plain.pop("signature")
    assert ours == plain


def test_files_a_metric_and_convert_drop_the_same_segments(tmp_path):
    least = ["--min-score", 0.7, "--min-area", 150]
    printed = json.loads(run("score", GT, PRED, *least, "--json").stdout)["metrics"]
    assert (
        printed == fed(min_score=0.7, min_area=150).compute().metrics != pe.score(GT, PRED).metrics
    )
    done = run("convert", PRED, tmp_path / "kept.json", "--categories", GT, *least)
    assert done.exit_code == 0, done.stderr
    assert pe.score(GT, tmp_path / "kept.json").metrics == printed
    images = [(None, image) for image in read_images(PRED).values()]
    written = read_images(tmp_path / "kept.json").values()
    for (_, (ids, _)), (kept, _) in zip(erased(images, 0.7, 150), written, strict=True):
        assert np.array_equal(ids > 0, kept > 0)


def test_a_thing_without_a_score_is_named(tmp_path):
    image = ([[4, 5]], [seg(4, SKY), seg(5, CAT)])
    files = write_pair(tmp_path, [image], [image])
    for arguments in (["score", "--min-score", 0.5], ["tune"]):
        done = run(*arguments, *files)
        assert done.exit_code == 2 and "id 5 of image 1" in done.stderr
    assert "--area-only" in done.stderr
    assert pe.tune(*files, area_only=True).min_score is None
    metric, mask = pe.PanopticQuality(CATEGORIES, min_score=0.5), pe.Panoptic(*image)
    with pytest.raises(pe.PanopticEvalError, match="id 5 of image 8"):
        metric.update(gt=mask, pred=mask, image_id=8)


def plain_pq(images):
    return reference.pq(reference.all_outcomes(images))


@pytest.mark.kernels
@settings(max_examples=30)
@given(scored_images())
def test_tune_finds_the_best_of_all_pairs(images):
    tuning = pe.tune_result(result_of(images))
    areas = {int((ids == e["id"]).sum()) + 1 for _, (ids, entries) in images for e in entries}
    pairs = itertools.product(np.arange(7) / 5, {0, *areas})
    best = np.nan_to_num([plain_pq(erased(images, *pair)) for pair in pairs]).max()
    assert np.nan_to_num(tuning.after) == pytest.approx(best)
    applied = result_of(images, min_score=tuning.min_score, min_area=tuning.min_area)
    assert np.array_equal(applied.pq, tuning.after, equal_nan=True)
    if not tuning.after > tuning.before + 1e-9:
        assert (tuning.min_score, tuning.min_area, tuning.dropped) == (0, 0, 0)


def test_held_out_images_get_thresholds_that_never_saw_them():
    images = list(zip(read_images(GT).values(), read_images(PRED).values(), strict=True))
    unseen = []
    for fold in range(5):
        tuning = pe.tune_result(fed([i for i in range(1, 25) if (i - 1) % 5 != fold]).compute())
        unseen += erased(images[fold::5], tuning.min_score, tuning.min_area)
    printed = json.loads(run("tune", GT, PRED, "--json").stdout)
    assert printed["pq"]["held_out"] == pytest.approx(plain_pq(unseen))
    assert printed["pq"]["before"] == pe.score(GT, PRED).pq < printed["pq"]["after"]
    assert math.isnan(pe.tune_result(fed([1]).compute()).held_out)


def test_workers_that_share_the_folds_change_no_bit():
    alone, shared = (pe.tune(GT, PRED, workers=workers).to_dict() for workers in (1, 3))
    assert alone == shared


def test_the_printed_thresholds_give_the_printed_pq():
    flags = run("tune", GT, PRED).stdout.partition("Best: ")[2].partition(",")[0].split()
    printed = json.loads(run("score", GT, PRED, *flags, "--json").stdout)
    assert printed["metrics"]["metrics/PQ"] == pe.tune(GT, PRED).after


@pytest.mark.parametrize("options", [{"merge_stuff": True}, {"min_area": 5}])
def test_tuning_needs_the_segments_as_predicted(options):
    with pytest.raises(pe.PanopticEvalError, match=next(iter(options))):
        pe.tune_result(fed([1], **options).compute())
