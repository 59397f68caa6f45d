import json
import shutil

import pytest
import yaml

import panopticeval as pe
from tests.sample import Sample, contents
from tests.support import DEMO, edit_json, run


@pytest.fixture
def sample(tmp_path):
    sample = Sample(tmp_path)
    sample.add_photographs()
    sample.add_train(val="photos", test="unlabelled", names=["road", "sky", "dog", "cat", "emu"])
    return sample


def test_repair_mends_every_split_and_checks_them_against_each_other(sample, tmp_path):
    sample.set_entry(0, area=99)
    edit_json(tmp_path / "train.json", lambda document: document["categories"][0].update(isthing=0))
    done = run("repair", sample.dataset, tmp_path / "out")
    assert "val: image 1: area" in done.stdout
    assert "PE305" in done.stdout
    assert "alone" not in done.stdout
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert (config["val"], config["test"]) == ("../photos", "../unlabelled")
    assert list(config["names"].values()) == ["road", "sky", "dog", "cat", "emu"]
    assert pe.validate(tmp_path / "out/data.yaml").passed()
    assert pe.repair(sample.dataset, tmp_path / "one.json").split == "val"  # as released


@pytest.mark.parametrize(
    ("to", "suffix"), [("panoptic", ".json"), ("instances", ".json"), ("semantic", "")]
)
def test_convert_writes_what_it_would_for_each_split(sample, tmp_path, to, suffix):
    options = {"to_format": to, "mapping": {"dog": None}}
    result = pe.convert(sample.dataset, tmp_path / "all", split="all", **options)
    for name in ("train", "val"):
        pe.convert(sample.dataset, tmp_path / f"each/{name}{suffix}", split=name, **options)
    if to == "panoptic":
        assert pe.validate(result.path).passed(strict=True)
        result.path.unlink()
    (tmp_path / "all" / ".panopticeval").unlink(missing_ok=True)
    assert contents(tmp_path / "all") == contents(tmp_path / "each")
    assert (result.images, result.losses["dropped"].segments) == (3, 2)
    assert json.loads(result.to_json())["splits"]["val"]["images"] == 2


def test_one_bad_split_keeps_all_from_being_written(sample, tmp_path):
    sample.mask().unlink()
    before = contents(tmp_path)
    with pytest.raises(pe.Refused):
        pe.convert(sample.dataset, tmp_path / "out")
    for command in (pe.convert, pe.repair):
        with pytest.raises(pe.PanopticEvalError, match="is an input"):
            command(sample.dataset, tmp_path, split="all", overwrite=True)
        with pytest.raises(pe.PanopticEvalError, match="to a folder"):
            command(sample.dataset, tmp_path / "out.json", split="all")
        with pytest.raises(pe.PanopticEvalError, match=r"needs a data\.yaml"):
            command(sample.gt, tmp_path / "out", split="all")
    assert contents(tmp_path) == before


def test_repair_tells_what_the_new_data_yaml_mends(sample, tmp_path):
    sample.add_train(names=["cat", "dog", "sky"], nc=9)
    result = pe.repair(sample.dataset, tmp_path / "v1.1")
    assert ([change.code for change in result.changes], result.remaining) == (
        ["PE301", "PE303"],
        [],
    )


def test_yolo_splits_that_share_a_folder_are_all_taken(tmp_path):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    for at, name in enumerate(("train", "val"), 1):
        shutil.copy(DEMO / f"images/{at}.jpg", tmp_path / "images")
        (tmp_path / f"labels/{at}.txt").write_text(f"0 0.1 0.1 0.9 0.1 0.5 0.{at + 5}")
        (tmp_path / f"{name}.txt").write_text(f"./images/{at}.jpg")
    (config := tmp_path / "data.yaml").write_text("train: train.txt\nval: val.txt\nnames: [cat]")
    reading = {"from_format": "yolo", "things": "all"}
    assert pe.stats(config, split="all", **reading).images == 2
    assert pe.merge([config], tmp_path / "all.json", **reading).images == 2
    for command in (pe.split, pe.convert, pe.repair):
        result = command(config, tmp_path / command.__name__, **reading)
        assert pe.validate(result.path).masks == 2
