"""VPQ and STQ of files in VIPSeg's layout."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import panopticeval as pe
from tests import reference
from tests.support import CAT, DOG, SKY, edit_json, image_pairs, seg, write_pair


def write_videos(folder, videos):
    """`videos` holds, for each video, a list of (truth, prediction) frames."""
    frames = {f"v{v}/{f}": pair for v, video in enumerate(videos) for f, pair in enumerate(video)}
    for side in ("gt", "pred"):
        for video in range(len(videos)):
            (folder / side / f"v{video}").mkdir(parents=True, exist_ok=True)
    paths = write_pair(
        folder, *({key: pair[side] for key, pair in frames.items()} for side in (0, 1))
    )

    def nest(document):
        nested = {}
        for record in document["annotations"]:
            video, frame = record["image_id"].split("/")
            nested.setdefault(video, []).append(
                {**record, "image_id": frame, "file_name": f"{frame}.png"}
            )
        document["annotations"] = [{"video_id": v, "annotations": a} for v, a in nested.items()]
        document.pop("images", None)

    for path in paths:
        edit_json(path, nest)
    return paths


def test_equals_vipseg_and_deeplab2(shared):
    video = shared / "video"
    expected = json.loads((video / "expected.json").read_text())
    metrics = pe.score(video / "gt.json", video / "pred.json", windows="1,2,4,6,8").metrics
    for window, groups in expected["vipseg_vpq_by_window"].items():
        ours = [metrics[f"metrics/VPQ{group}@{window}"] for group in ("", "_things", "_stuff")]
        assert ours == pytest.approx(list(groups.values()), abs=1e-12)
    ours = [metrics[f"metrics/{key}"] for key in ("STQ", "AQ", "STQ_IoU")]
    assert ours == pytest.approx(list(expected["deeplab2"].values()), abs=1e-6)
    usual = [expected["vipseg_vpq_by_window"][window]["All"] for window in "1246"]
    default = pe.score(video / "gt.json", video / "pred.json").metrics["metrics/VPQ"]
    assert default == pytest.approx(np.mean(usual), abs=1e-12)


def rows_of(side, rows):
    ids = side[0][rows]
    return ids, [entry for entry in side[1] if (ids == entry["id"]).any()]


@given(clips=st.lists(image_pairs(largest=7), min_size=1, max_size=3))
def test_a_tube_is_its_frames_stacked(tmp_path, clips):
    """Each row of a generated image serves as one frame."""

    def windows(clip, length):
        starts = range(len(clip[0][0]) - length + 1)
        return [[rows_of(side, slice(at, at + length)) for side in clip] for at in starts]

    files = write_videos(tmp_path, [windows(clip, 1) for clip in clips])
    metrics = pe.score(*files, windows=[1, 2, 3, 9], workers=1).metrics
    for length in (1, 2, 3, 9):
        rows = reference.all_outcomes([tube for clip in clips for tube in windows(clip, length)])
        expected = pytest.approx(reference.pq(rows), abs=1e-12, nan_ok=True)
        assert metrics[f"metrics/VPQ@{length}"] == expected


def test_an_id_switch_costs_association_but_not_pq(tmp_path):
    frames = [
        (([[1, 9]], [seg(1, CAT), seg(9, SKY)]), ([[i, 9]], [seg(i, CAT), seg(9, SKY)]))
        for i in (1, 2)
    ]
    metrics = pe.score(*write_videos(tmp_path, [frames]), windows=2).metrics
    keys = ("PQ", "VPQ_things", "AQ", "STQ_IoU")
    assert [metrics[f"metrics/{key}"] for key in keys] == [1, 0, 0.5, 1]


def test_merged_stuff_is_one_tube_whatever_its_ids(tmp_path):
    frames = [(([[1]], [seg(1, SKY)]), ([[i]], [seg(i, SKY)])) for i in (1, 2)]
    files = write_videos(tmp_path, [frames])
    assert pe.score(*files, windows=2).metrics["metrics/VPQ"] == 0
    assert pe.score(*files, windows=2, merge_stuff=True).metrics["metrics/VPQ"] == 1


def test_a_track_that_changes_category_earns_a_notice(tmp_path):
    frames = [(([[1]], [seg(1, CAT)]), ([[1]], [seg(1, category)])) for category in (CAT, DOG)]
    (notice,) = pe.score(*write_videos(tmp_path, [frames])).notices
    assert (notice.name, notice.side, notice.image_id) == ("track-changes-category", "pred", "v0/1")


def test_protocol_refuses_a_tube_that_matches_twice(tmp_path):
    truth, entries = ([[1] * 13], [seg(1, CAT, area=10)]), [seg(1, CAT), seg(2, CAT)]
    frames = [(truth, ([[i] * 9 + [3 - i] * 4], entries)) for i in (1, 2)]
    with pytest.raises(pe.Refused, match="v0/0: id 1 declares area 20"):
        pe.score(*write_videos(tmp_path, [frames]), windows=2, protocol="panopticapi")


def test_protocol_refuses_an_area_that_would_swamp_the_tubes(tmp_path):
    image = ([[1, 2]], [seg(1, CAT, area=1e18), seg(2, DOG)])
    files = write_videos(tmp_path, [[(image, image)]])
    with pytest.raises(pe.Refused, match="impossible-area"):
        pe.score(*files, windows=1, protocol="panopticapi")
    assert pe.score(*files, windows=1).metrics["metrics/VPQ"] == 1
