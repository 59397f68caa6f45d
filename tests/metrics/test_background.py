"""A background category makes predictions on it count, and stays out of every figure."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import panopticeval as pe
from tests import reference
from tests.support import CAT, CATEGORIES, image_pairs, seg

BACKGROUND = {"id": 0, "name": "background", "isthing": 0, "isbackground": 1}
EVERYTHING = {"metrics": "size,dagger,boundary,semantic,errors", "iou": 0.75}


def filled(ids, entries):
    ids = np.asarray(ids)
    return np.where(ids == 0, 77, ids), entries + [seg(77, 0)] * bool((ids == 0).any())


def scored(images, **options):
    metric = pe.PanopticQuality([BACKGROUND, *CATEGORIES], **options)
    for image_id, pair in enumerate(images):
        gt, pred = (pe.Panoptic(*filled(*side)) for side in pair)
        metric.update(gt=gt, pred=pred, image_id=image_id)
    return metric.compute()


def cells(count, length=2000):
    ids = np.zeros((1, length), int)
    ids[0, : 2 * count : 2] = np.arange(100, 100 + count)
    return ids, [seg(i, CAT) for i in range(100, 100 + count)]


def test_invented_cells_lower_the_headline_and_background_does_not_raise_it():
    result = scored([(cells(100), cells(400))], **EVERYTHING)
    assert result.per_class["background"].pq > 0.8
    assert (result.all.n, result.stuff.n) == (1, 0)
    for key in ("PQ", "RQ", "PQ_small", "PQ_dagger", "PQ_boundary", "PQ@0.75"):
        assert result.metrics[f"metrics/{key}"] == 0.4
    assert math.isnan(result.metrics["metrics/PQ_large"])
    assert [result.metrics[f"metrics/{key}"] for key in ("mIoU", "fwIoU")] == [0.25, 0.25]
    assert [result.metrics[f"metrics/{key}"] for key in ("mAcc", "aAcc")] == [1, 1]
    assert result.details["size_edges"] == [1, 1]
    assert result.errors.shares["spurious"] == pytest.approx(0.6)
    assert result.notices == []


def test_an_object_predicted_as_background_is_missed_and_no_confusion():
    errors = scored([(([[1, 1, 1, 0]], [seg(1, CAT)]), ([[0] * 4], []))]).errors
    assert (errors.shares["missed"], errors.confusions.height) == (1, 0)
    assert errors.segments["outcome"] == ["fn", "background", "background"]
    assert errors.segments["size"] == ["small", None, None]


@given(images=st.lists(image_pairs(), min_size=1, max_size=3))
def test_pq_and_its_causes_are_those_of_the_other_categories(images):
    result = scored(images)
    rows = reference.all_outcomes([(filled(*gt), filled(*pred)) for gt, pred in images])
    expected = reference.pq([row for row in rows if row[1] != 0])
    assert result.pq == pytest.approx(expected, nan_ok=True)
    assert sum(result.errors.shares.values()) == pytest.approx(1 - expected, nan_ok=True)


def test_videos_leave_background_out():
    metric = pe.VideoPanopticQuality([BACKGROUND, *CATEGORIES], windows=2)
    gt, pred = (pe.Panoptic(*filled(*cells(count))) for count in (100, 400))
    metric.update(gt=[gt, gt], pred=[pred, pred], video_id=1, frame_id=[1, 2])
    metrics = metric.compute().metrics
    assert (metrics["metrics/VPQ"], metrics["metrics/STQ_IoU"]) == (0.4, 0.25)


def test_a_comparison_leaves_background_out():
    a, b = (scored([(cells(10, 99), cells(count, 99))] * 6) for count in (10, 40))
    assert pe.compare_results(a, b).pq[:3] == pytest.approx([-0.6] * 3)
