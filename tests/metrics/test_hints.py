"""Scores that are right by the rules, and say so when they are probably not what was meant."""

import math

import numpy as np
import pytest

import panopticeval as pe
from tests.streams import strip
from tests.support import CAT, CATEGORIES, SKY, seg, write_pair


def codes(result):
    return [notice.code for notice in result.notices]


def test_a_few_invented_pixels_on_a_little_void_are_named_if_they_change_pq(tmp_path):
    gt = ([[1] * 997 + [0] * 3], [seg(1, CAT)])
    pred = ([[1] * 997 + [2, 3, 0]], [seg(i, CAT) for i in (1, 2, 3)])
    result = pe.score(*write_pair(tmp_path, [gt], [pred]))
    assert (result.pq, codes(result)) == (1, ["PE703"])
    for shown in (str(result), result._repr_html_()):
        assert "PQ would be 50.0 and not 100.0" in shown


def test_void_that_hardly_changes_pq_is_not_named(tmp_path):
    gt, pred = (([[1] * size + [0] * (999 - size)], [seg(1, CAT)]) for size in (300, 301))
    assert codes(pe.score(*write_pair(tmp_path, [gt], [pred]))) == []


def test_fifteen_of_twenty_shifted_ids_are_named_by_a_plain_score(tmp_path):
    categories = [{"id": i, "name": f"class {i}", "isthing": 1} for i in range(1, 22)]
    ids = np.arange(1, 21)[None]
    gt = (ids, [seg(i, i) for i in range(1, 21)])
    pred = (ids, [seg(i, i + (i > 5)) for i in range(1, 21)])
    result = pe.score(*write_pair(tmp_path, [gt], [pred], categories))
    assert (round(100 * result.pq), codes(result)) == (24, ["PE701"])


@pytest.mark.parametrize(
    ("gt", "words"),
    [
        (([[0, 0]], []), "no segment"),
        (([[1, 1]], [seg(1, CAT, iscrowd=1)]), "1 crowd"),
        (([[1, 2]], [seg(1, CAT, iscrowd=1), seg(2, SKY)]), "1 crowd"),
    ],
)
def test_a_truth_with_nothing_to_match_is_named(tmp_path, gt, words):
    result = pe.score(*write_pair(tmp_path, [gt], [([[1, 1]], [seg(1, CAT)])]))
    assert codes(result) == ["PE704"]
    assert words in result.notices[0].message


def video(frames, **options):
    """From {frame id: (gt, pred)}."""
    metric = pe.VideoPanopticQuality(CATEGORIES, windows=2, **options)
    for frame_id, (gt, pred) in frames.items():
        metric.update(gt=gt, pred=pred, video_id="clip", frame_id=frame_id)
    return metric.compute()


def sky(segment_id):
    return pe.Panoptic([[segment_id]], [seg(segment_id, SKY)])


def test_a_video_without_things_has_no_aq():
    result = video({1: (sky(1), sky(1)), 2: (sky(1), sky(1))})
    assert result.metrics["metrics/VPQ"] == result.metrics["metrics/STQ_IoU"] == 1
    assert math.isnan(result.metrics["metrics/AQ"]) and math.isnan(result.metrics["metrics/STQ"])
    assert codes(result) == []


def test_stuff_that_changes_its_id_is_named_and_the_remedy_works():
    frames = {frame: (sky(1), sky(frame)) for frame in (4, 5, 6)}
    (notice,) = video(frames).notices
    assert (notice.code, notice.side, notice.image_id) == ("PE705", "pred", "clip/5")
    assert "'sky' had id 4 and now has 5" in notice.message and "merge_stuff=True" in notice.remedy
    merged = video(frames, merge_stuff=True)
    assert (merged.metrics["metrics/VPQ"], merged.notices) == (1, [])


def test_frames_named_by_time_are_in_numeric_order():
    pairs = [(strip(4), strip(4, cat_id=cat_id)) for cat_id in (1, 1, 2, 2)]
    timed = video(dict(zip(("0.05", "0.1", "0.15", "0.2"), pairs, strict=True)))
    assert timed.metrics == video(dict(enumerate(pairs))).metrics
