import filecmp
import json
import shutil
from collections import Counter

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import panopticeval as pe
from panopticeval.tools.split.balancing import ImageGroup, deal, quotas
from tests.sample import Sample, codes, contents
from tests.support import CAT, CATEGORIES, DEMO, SKY, edit_json, read_images, run, seg, write_json

THREE = "train=0.6,val=0.2,test=0.2"


def distinct_masks(path, names, category=CAT):
    images = {
        at: (np.where(np.arange(99) <= at, 1, 2)[None], [seg(1, category), seg(2, SKY)])
        for at in range(len(names))
    }
    write_json(path, images, CATEGORIES)
    edit_json(path, lambda d: [i.update(file_name=names[i["id"]]) for i in d["images"]])
    return path


def split_of(result):
    return {image_id: name for name, ids in result.image_ids.items() for image_id in ids}


def test_real_masks_are_all_written_once_and_rare_categories_reach_each_split(shared, tmp_path):
    result = pe.split(shared / "coco/data.yaml", tmp_path, ratios=THREE)
    assert [len(ids) for ids in result.image_ids.values()] == [60, 20, 20]
    assert pe.validate(result.path).passed(strict=True)
    before = read_images(shared / "coco/annotations/panoptic_val2017.json")
    for name, ids in result.image_ids.items():
        after = read_images(tmp_path / f"{name}.json")
        assert list(after) == ids
        for image_id, (pixels, entries) in after.items():
            original, listed = before.pop(image_id)
            assert np.array_equal(pixels, original)
            assert entries == listed
    assert not before
    spreadable = [row for row in result.per_class.values() if sum(row.values()) >= 3]
    assert sum(all(row.values()) for row in spreadable) >= 50  # of 71; by chance, 36
    other = pe.split(shared / "coco/data.yaml", tmp_path / "other", ratios=THREE, seed=1)
    assert len({*other.image_ids["val"]} & {*result.image_ids["val"]}) < 15
    names = yaml.safe_load((shared / "coco/data.yaml").read_text())["names"]
    assert yaml.safe_load(result.path.read_text())["names"] == names


def test_the_seed_alone_decides(tmp_path):
    gt = distinct_masks(tmp_path / "gt.json", [f"{at}.jpg" for at in range(30)])
    first = pe.split(gt, tmp_path / "a", workers=1)
    assert split_of(pe.split(gt, tmp_path / "b", workers=3)) == split_of(first)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert split_of(pe.split(gt, tmp_path / "b", seed=1, overwrite=True)) != split_of(first)
    assert pe.validate(tmp_path / "b/data.yaml").passed(strict=True)  # no old mask is left
    edit_json(gt, lambda document: document["annotations"].reverse())
    assert split_of(pe.split(gt, tmp_path / "c", ratios={"val": 20, "train": 80})) == split_of(
        first
    )


@given(
    st.lists(st.tuples(st.integers(1, 5), st.sets(st.integers(0, 9), max_size=3)), min_size=3),
    st.sampled_from([[0.8, 0.2], [0.6, 0.2, 0.2], [0.98, 0.01, 0.01], [0.1, 0.9]]),
    st.integers(0, 9),
)
def test_no_split_is_empty_and_the_first_lacks_only_what_kept_another_from_it(drawn, shares, seed):
    groups = [ImageGroup(size, Counter(categories)) for size, categories in drawn]
    splits = deal(groups, shares, seed)
    assert set(splits) == set(range(len(shares)))
    trained = {c for group, at in zip(groups, splits, strict=True) if not at for c in group[1]}
    if trained != {category for group in groups for category in group.categories}:
        assert splits.count(0) == len(groups) - len(shares) + 1


@pytest.mark.parametrize("seed", range(5))
def test_sizes_are_exact_and_each_category_is_spread_like_the_images(seed):
    rng, shares = np.random.default_rng(seed), [0.7, 0.2, 0.1]
    shown = rng.random((1003, 40)) < 0.5 / np.arange(1, 41) ** 1.3
    groups = [ImageGroup(1, Counter(np.flatnonzero(row).tolist())) for row in shown]
    splits = np.array(deal(groups, shares, seed))
    assert np.bincount(splits).tolist() == quotas(1003, shares) == [702, 201, 100]
    held, totals = np.array([shown[splits == at].sum(axis=0) for at in range(3)]), shown.sum(axis=0)
    assert held[:, totals >= 3].all()
    assert (abs(held - np.outer(shares, totals)) <= 2 + 0.02 * totals).all()


def test_a_group_stays_together(tmp_path):
    gt = distinct_masks(tmp_path / "gt.json", [f"{at}/p{at % 10}_{at}.jpg" for at in range(40)])
    result = pe.split(gt, tmp_path / "out", group=r"(p\d)_\d+")
    assert (result.groups, len(result.image_ids["val"])) == (10, 8)
    assert len({(at % 10, name) for at, name in split_of(result).items()}) == 10


def test_videos_stay_whole(shared, tmp_path):
    result = pe.split(shared / "video/gt.json", tmp_path, ratios="train=20,val=80")
    videos = [{i.split("/")[0] for i in ids} for ids in result.image_ids.values()]
    assert len(videos[0] | videos[1]) == 6 == len(videos[0]) + len(videos[1])
    for name, own in zip(result.image_ids, videos, strict=True):
        document = json.loads((tmp_path / f"{name}.json").read_text())
        assert {str(video["video_id"]) for video in document["videos"]} == own
        assert {path.name for path in (tmp_path / name).iterdir()} == own
    assert pe.validate(result.path).passed()


def test_leaky_splits_are_divided_afresh_with_their_twins_together(tmp_path):
    upload = "IMG_7_jpg.rf.{}.jpg".format
    names = {
        "train": ["a.jpg", "b.jpg", "c.jpg", upload("a" * 32)],
        "val": ["a.jpg", "d.jpg", "e.jpg", "f.jpg", upload("b" * 32)],
    }
    pictures = {"train": [1, 2, 3, 4], "val": [5, 2, 6, 7, 8]}
    for split, own in names.items():
        folder = tmp_path / f"{split}_photos"
        folder.mkdir()
        size = {"train": (400, 300), "val": (200, 150)}[split]
        images = {}
        for at, (name, number) in enumerate(zip(own, pictures[split], strict=True)):
            Image.open(DEMO / f"images/{number}.jpg").resize(size).save(folder / name)
            pixels = np.tile(np.where(np.arange(size[0]) <= at, 1, 2), (size[1], 1))
            images[at] = (pixels, [seg(1, CAT), seg(2, SKY)])
        path = write_json(tmp_path / f"{split}.json", images, CATEGORIES)
        edit_json(path, lambda d, own=own: [i.update(file_name=own[i["id"]]) for i in d["images"]])
    config = {s: f"{s}_photos" for s in names} | {"annotations": {s: f"{s}.json" for s in names}}
    (old := tmp_path / "data.yaml").write_text(yaml.dump(config))
    assert [(f.code, f.image_id) for f in pe.validate(old).warnings] == [("PE311", 1), ("PE312", 4)]
    assert codes(pe.validate(old, ignore="PE311").warnings) == {"PE312"}
    shutil.make_archive(tmp_path / "zipped", "zip", tmp_path, "val_photos")
    zipped = config | {"val": "zipped.zip/val_photos"}
    (tmp_path / "zipped.yaml").write_text(yaml.dump(zipped))
    assert codes(pe.validate(tmp_path / "zipped.yaml").warnings) == {"PE311", "PE312"}
    for seed in range(4):
        result = pe.split(
            old, tmp_path / "new", ratios="train=.5,val=.5", seed=seed, overwrite=True
        )
        assert (result.groups, result.tied) == (7, {"name": 2, "mask": 0, "photograph": 2})
        assert pe.validate(result.path).passed(strict=True)
    assert filecmp.cmp(tmp_path / "new/images/a-2.jpg", tmp_path / "val_photos/a.jpg", False)


def test_equal_masks_are_twins_unless_told_otherwise(tmp_path):
    same = (np.array([[1, 2]]), [seg(1, CAT), seg(2, SKY)])
    gt = write_json(tmp_path / "gt.json", [same] * 5, CATEGORIES)
    done = run("split", gt, tmp_path / "out")
    assert (done.exit_code, "5 by mask" in done.stderr, "--no-twins" in done.stderr) == (2, 1, 1)
    assert not (tmp_path / "out").exists()
    result = json.loads(run("split", gt, tmp_path / "out", "--no-twins", "--json").stdout)
    assert result["per_class"]["cat"] == {"train": 4, "val": 1}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ratios": "train=0.8,val=0.1"}, "add up to 0.9"),
        ({"ratios": "0.8,0.2"}, "a name and a number"),
        ({"ratios": "train=1,val=0"}, "above 0"),
        ({"ratios": "train=nan,val=1"}, "above 0"),
        ({"ratios": "../up=0.5,val=0.5"}, "cannot be named"),
        ({"ratios": "names=0.5,val=0.5"}, "cannot be named"),
        ({"ratios": "val=0.5,VAL=0.5"}, "twice"),
        ({"ratios": THREE}, "2 images cannot fill 3"),
        ({"group": "("}, "no regular expression"),
        ({"group": "patient"}, "fits no file name"),
        ({"ratios": "gt=0.5,val=0.5", "overwrite": True}, "is an input"),
    ],
)
def test_a_bad_request_writes_nothing(tmp_path, options, words):
    sample = Sample(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(pe.PanopticEvalError, match=words):
        pe.split(sample.gt, tmp_path, **options)
    assert contents(tmp_path) == before


def test_a_damaged_mask_leaves_the_old_splits(tmp_path):
    sample = Sample(tmp_path)
    pe.split(sample.gt, tmp_path / "out")
    before = contents(tmp_path / "out")
    sample.mask().write_bytes(b"")
    with pytest.raises(pe.Refused, match=r"1\.png"):
        pe.split(sample.gt, tmp_path / "out", overwrite=True)
    assert contents(tmp_path / "out") == before


def test_photographs_are_copied_out_of_a_zipped_export(tmp_path):
    export = DEMO.parent / "exports/march"
    archive = shutil.make_archive(tmp_path / "task", "zip", export)
    reading = {"from_format": "instances", "crowds": "objects", "things": "person,car,truck"}
    result = pe.split(archive, tmp_path / "out", image_dir=f"{archive}/images", **reading)
    assert yaml.safe_load(result.path.read_text())["val"] == "images"
    assert contents(tmp_path / "out/images") == contents(export / "images")
    assert result.tied["photograph"] == 2
