import json
from collections import defaultdict

import numpy as np
import pytest

import panopticeval as pe
from tests.sample import FIRST, SECOND, Sample
from tests.support import CAT, CATEGORIES, read_images, run, seg, write_json


def test_counts_equal_plain_numpy_on_real_masks(shared):
    images = read_images(shared / "coco/annotations/panoptic_val2017.json")
    seen = defaultdict(list)
    for image_id, (ids, entries) in images.items():
        for entry in entries:
            seen[entry["category_id"]].append(
                (image_id, entry["iscrowd"], np.sum(ids == entry["id"]))
            )
    result = pe.stats(shared / "coco/data.yaml")
    for row in result.per_class:
        owners, crowds, areas = np.array(seen[row.id], int).reshape(-1, 3).T
        counts = (len(set(owners)), len(areas), crowds.sum(), areas.sum())
        assert (row.images, row.segments, row.crowds, row.pixels) == counts
        ordinary = areas[crowds == 0]
        quartiles = np.quantile(ordinary, [0.25, 0.5, 0.75]) if len(ordinary) else [np.nan] * 3
        np.testing.assert_equal([row.area_q1, row.area_median, row.area_q3], list(quartiles))
    void = sum(np.sum(ids == 0) for ids, _ in images.values())
    assert result.void_share == void / sum(ids.size for ids, _ in images.values())
    assert (result.images, result.segments) == (100, sum(map(len, seen.values())))


def test_pixels_are_counted_and_undefined_sizes_are_null(tmp_path):
    sample = Sample(tmp_path)
    sample.set_entry(0, area=999)
    sample.set_entry(1, iscrowd=1)
    done = run("stats", sample.gt, "--json")
    result = json.loads(done.stdout, parse_constant=pytest.fail)
    cat, dog = result["per_class"][:2]
    assert (cat["pixels"], cat["area_median"], dog["crowds"], dog["area_median"]) == (
        5,
        2.5,
        1,
        None,
    )
    assert (result["things"], result["stuff"], result["void_share"]) == (3, 3, 1 / 30)
    assert "PE207" in done.stderr
    assert result["notices"][0]["code"] == "PE207"


def test_a_video_is_counted_in_frames(tmp_path):
    sample = Sample(tmp_path)
    sample.as_video()
    summary = "2 frames in 1 video; 6 segments (3 things, 3 stuff); 0 crowds; 3.3% void\n"
    assert run("stats", sample.gt).stdout.endswith(summary)


def test_what_score_refuses_is_not_counted(tmp_path):
    sample = Sample(tmp_path)
    sample.paint(FIRST + 1)
    with pytest.raises(pe.Refused, match="PE201"):
        pe.stats(sample.gt)


def test_all_splits_are_counted_each_and_together(tmp_path):
    sample = Sample(tmp_path)
    other_ids = [{"id": 1, "name": "dog", "isthing": 1}, {"id": 2, "name": "sky", "isthing": 0}]
    sample.add_train({7: (SECOND, [seg(5, 2), seg(6, 1)])}, other_ids)
    result = pe.stats(sample.dataset, split="all")
    for name in ("train", "val"):
        assert result.splits[name].to_dict() == pe.stats(sample.dataset, split=name).to_dict()
    rows = {row.name: (row.images, row.pixels, row.area_median) for row in result.per_class}
    assert rows == {"cat": (2, 5, 2.5), "dog": (2, 7, 3.5), "sky": (3, 16, 4), "road": (1, 7, 7)}
    assert (result.images, result.void_share) == (3, 1 / 36)
    lines = run("stats", sample.dataset, "--split", "all").stdout.splitlines()
    assert lines[1].split()[:7] == ["cat", "thing", "17", "2", "2", "0", "2"]
    assert lines[-3].startswith("train: 1 image; 2 segments")
    assert "val alone" in run("stats", sample.dataset).stderr


def test_splits_of_the_same_files_count_once_and_a_real_all_is_one_split(tmp_path):
    sample = Sample(tmp_path)
    sample.use_yaml(annotations={"train": "gt.json", "val": "gt.json"})
    assert pe.stats(sample.dataset, split="all").images == 2
    sample.use_yaml(annotations={"all": "gt.json", "val": "absent.json"})
    assert pe.stats(sample.dataset, split="all").splits == {}


def test_counting_one_split_of_several_says_so_on_a_line_of_its_own(tmp_path):
    write_json(tmp_path / "a.json", [([[1]], [seg(1, CAT)])], CATEGORIES)
    (tmp_path / "data.yaml").write_text("annotations: {train: a.json, val: a.json}")
    done = run("stats", tmp_path / "data.yaml")
    assert done.stderr == "This is val alone; --split all counts all.\n\n"
