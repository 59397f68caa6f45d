import json
import pickle
import random

import numpy as np
import pytest

import panopticeval as pe
from tests.streams import numbers, strip
from tests.support import CAT, CATEGORIES, DEMO, read_ids


def frames_of(path, folder):
    return {
        (video["video_id"], frame["image_id"]): pe.Panoptic(
            read_ids(folder / video["video_id"] / frame["file_name"]), frame["segments_info"]
        )
        for video in json.loads(path.read_text())["annotations"]
        for frame in video["annotations"]
    }


def clip(cat_ids, frames=None, video="a", sizes=None):
    """A metric that saw a still cat, predicted under these ids."""
    metric = pe.VideoPanopticQuality(CATEGORIES, windows=2)
    sizes = sizes or [4] * len(cat_ids)
    metric.update(
        pred=[strip(size, cat_id=i) for i, size in zip(cat_ids, sizes, strict=True)],
        gt=[strip(4)] * len(cat_ids),
        video_id=video,
        frame_id=range(len(cat_ids)) if frames is None else frames,
    )
    return metric


def cat_vpq(metric):
    return metric.compute().per_class[CAT].extra["vpq@2"]


@pytest.mark.parametrize("options", [{}, {"windows": "3,8", "merge_stuff": True}])
def test_equals_score_in_any_order_and_across_ranks(shared, options):
    gt, pred = shared / "video/gt.json", shared / "video/pred.json"
    gts, preds = frames_of(gt, gt.with_suffix("")), frames_of(pred, pred.with_name("pan_pred"))
    dataset, expected = pe.PanopticDataset(gt), numbers(pe.score(gt, pred, **options))
    ranks = [pe.VideoPanopticQuality(dataset.categories, **options) for _ in range(2)]
    looked_up = pe.VideoPanopticQuality(dataset, **options)
    by_image = pe.PanopticQuality(dataset, **options)
    for video, frame in random.Random(0).sample(list(gts), len(gts)):
        given = {"pred": preds[video, frame], "video_id": video, "frame_id": frame}
        # As a padding sampler would, both ranks take the first clip.
        for rank in ranks if video == "clip0" else [ranks[int(video[-1]) % 2]]:
            rank.update(gt=gts[video, frame], **given)
        looked_up.update(**given)
        by_image.update(pred=given["pred"], image_id=f"{video}/{frame}")
    merged = ranks[0].merge(pickle.loads(pickle.dumps(ranks[1])))
    assert [numbers(m.compute()) for m in (merged, looked_up, by_image)] == [expected] * 3


@pytest.mark.parametrize("frames", [[10, 8, 11, 9], ["f10", "f8", "f11", "f9"], [0, -2, 1, -1]])
def test_frames_are_ordered_by_number(frames):
    # In order the ids are 1, 1, 2, 2: two windows match, and one has a miss and two false tubes.
    assert cat_vpq(clip([2, 1, 2, 1], frames)) == 2 / 3.5


def test_frame_and_track_ids_are_those_of_one_video():
    metric = clip([1, 1]).merge(clip([2, 2], video=np.array([7, 7])))
    result = metric.compute()
    assert (result.images, result.details["videos"], result.notices) == (4, 2, [])
    assert cat_vpq(metric) == result.metrics["metrics/STQ"] == 1


def test_two_passes_over_a_video_are_never_mixed():
    passes = ([1] * 12, None, "a", [3, 4, 5] * 4), ([2] * 12, None, "a", [5, 3, 4] * 4)
    merged = [clip(*a).merge(clip(*b)) for a, b in (passes, passes[::-1])]
    assert merged[0].compute() == merged[1].compute()
    assert cat_vpq(merged[0]) in [cat_vpq(clip(*one)) for one in passes]
    assert {notice.code for notice in merged[0].compute().notices} == {"PE503"}


def test_a_video_in_parts_earns_a_notice_and_must_agree():
    joined = clip([1, 1], [0, 1]).merge(clip([1, 1], [1, 2]))
    assert (cat_vpq(joined), [notice.code for notice in joined.compute().notices]) == (1, ["PE505"])
    with pytest.raises(pe.Refused, match="PE506"):
        clip([1, 1], [0, 1]).merge(clip([2, 2], [1, 2]))


def test_refusals():
    with pytest.raises(pe.PanopticEvalError, match="holds no videos"):
        pe.VideoPanopticQuality(pe.PanopticDataset(DEMO / "gt.json"))
    with pytest.raises(pe.PanopticEvalError, match="frame_id is an integer or a string"):
        clip([1], [None])
    with pytest.raises(pe.Refused, match="image a/0: was already given with another prediction"):
        clip([1, 2], [0, 0])
