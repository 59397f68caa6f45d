"""A replaced output leaves nothing stale, and breaks no other dataset."""

import json
import os
import shutil

import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.io.renames import MARKER
from tests.sample import IMAGES, Sample, contents
from tests.support import CATEGORIES, link, run, write_json


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    """two.yaml has the splits train and val, and three.yaml also test."""
    monkeypatch.chdir(tmp_path)
    for at, name in enumerate(("train", "val", "test")):
        write_json(tmp_path / f"{name}.json", {at: IMAGES[1], at + 5: IMAGES[2]}, CATEGORIES)
    (tmp_path / "two.yaml").write_text("annotations: {train: train.json, val: val.json}")
    (tmp_path / "three.yaml").write_text(
        "annotations: {train: train.json, val: val.json, test: test.json}"
    )


def succeeds(line):
    done = run(*line.split(), "--workers=1")
    assert done.exit_code == 0, done.stderr


def refusal(line, folder):
    before, done = contents(folder), run(*line.split(), "--workers=1")
    assert (done.exit_code, contents(folder)) == (2, before)
    return done.stderr


THREE_SPLITS = "split three.yaml out --no-twins --ratios train=0.4,val=0.3,test=0.3"
TWO_SPLITS = "split three.yaml {} --no-twins"


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (THREE_SPLITS, TWO_SPLITS),
        ("merge three.yaml -o out", "merge two.yaml -o {}"),
        ("repair three.yaml out", "repair two.yaml {}"),
        ("convert three.yaml out", "convert two.yaml {}"),
        ("convert three.yaml out", "convert two.yaml {} --to instances"),
        (
            "convert three.yaml out --split all --to semantic",
            "convert two.yaml {} --split all --to semantic",
        ),
        ("convert three.yaml out --for detectron2", "convert two.yaml {} --for libreyolo"),
    ],
)
def test_a_replaced_folder_of_splits_is_as_a_fresh_one(tmp_path, earlier, later):
    succeeds(earlier)
    assert "--force" in refusal(later.format("out"), tmp_path)
    succeeds(later.format("out") + " --force")
    succeeds(later.format("fresh"))
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")
    assert sorted(os.listdir("out")) == sorted(os.listdir("fresh"))


def test_a_stale_split_of_version_0_2_goes_too(tmp_path):
    succeeds(THREE_SPLITS)
    receipt = tmp_path / "out/.panopticeval"
    checksums = {k: v for k, v in json.loads(receipt.read_text()).items() if type(v) is int}
    receipt.write_text(json.dumps(checksums))
    succeeds(TWO_SPLITS.format("out") + " --force")
    assert not list(tmp_path.glob("out/test*"))


@pytest.mark.parametrize("pattern", ["test.json", "test/*.png"])
def test_an_edited_stale_split_is_refused_until_it_is_moved_away(tmp_path, pattern):
    succeeds(THREE_SPLITS)
    edited = next((tmp_path / "out").glob(pattern))
    edited.write_bytes(edited.read_bytes() + b" ")
    assert f"{edited.name} belongs to" in refusal(TWO_SPLITS.format("out") + " --force", tmp_path)
    edited.rename(tmp_path / "kept")
    succeeds(TWO_SPLITS.format("out") + " --force")
    assert not (tmp_path / "out/test.json").exists()


def test_a_stale_split_that_is_read_is_not_removed(tmp_path):
    succeeds(THREE_SPLITS)
    assert "is an input" in refusal("split out/test.json out --no-twins --force", tmp_path)


def test_outputs_that_only_share_a_folder_leave_each_other_alone():
    for fold in "121":
        ratios = f"--ratios train{fold}=0.5,val{fold}=0.5"
        succeeds(f"split three.yaml out/{fold}.yaml --no-twins {ratios} --force")
    assert [pe.validate(f"out/{fold}.yaml").masks for fold in "12"] == [6, 6]


@pytest.mark.parametrize("to", ["semantic", "two-channel"])
def test_an_edited_map_of_a_larger_run_is_refused(tmp_path, to):
    succeeds(f"convert train.json maps --to {to}")
    (tmp_path / "maps/notes.txt").write_text("mine")
    shutil.copytree(tmp_path / "train", tmp_path / "maps/photographs")
    Image.open("maps/5.png").copy().save("maps/5.png")
    again = f"convert val.json maps --to {to} --force"
    assert "5.png would pass for one of the new maps" in refusal(again, tmp_path)
    os.rename("maps/5.png", "kept.png")
    succeeds(again)
    assert sorted(os.listdir("maps")) == ["1.png", "6.png", "notes.txt", "photographs"]


@pytest.mark.parametrize("other_files", [[], ["notes.txt"]])
def test_the_folders_of_earlier_videos_go_with_their_maps(tmp_path, other_files):
    Sample(tmp_path).as_video()
    succeeds("convert gt.json maps --to semantic")
    for name in other_files:
        (tmp_path / "maps" / name).write_text("mine")
    succeeds("convert val.json maps --to semantic --force")
    assert sorted(os.listdir("maps")) == ["1.png", "6.png", *other_files]


def test_maps_that_a_killed_run_left_incomplete_are_not_read(tmp_path):
    succeeds("convert val.json maps --to semantic")
    (tmp_path / "maps" / MARKER).write_text("text")
    line = "stats maps --from label-maps --divisor 1 --categories val.json"
    assert MARKER in refusal(line, tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "convert val.json latest.json",
        "repair val.json latest.json",
        "merge val.json -o latest.json",
    ],
)
@pytest.mark.parametrize("linked", ["latest.json", "latest", "latest.json latest"])
def test_a_link_is_written_through_only_with_both_halves(tmp_path, line, linked):
    succeeds("convert train.json v1.json")
    for name in linked.split():
        link(tmp_path / name, tmp_path / name.replace("latest", "v1"))
    if linked == "latest":
        shutil.copy("v1.json", "latest.json")
    if " " in linked:
        succeeds(f"{line} --force")
        assert pe.PanopticDataset("v1.json").image_ids == [1, 6]
    else:
        assert "is a link to" in refusal(f"{line} --force", tmp_path)
    assert pe.validate("v1.json").passed()


@pytest.mark.parametrize(
    "line",
    [
        "split val.json links/latest.yaml --no-twins",
        "convert test.json t.json --data-yaml links/latest.yaml",
    ],
)
def test_paths_are_not_written_through_a_link_into_another_folder(tmp_path, line):
    succeeds("convert two.yaml v1")
    (tmp_path / "links").mkdir()
    link(tmp_path / "links/latest.yaml", tmp_path / "v1/data.yaml")
    assert "is a link to" in refusal(f"{line} --force", tmp_path)
