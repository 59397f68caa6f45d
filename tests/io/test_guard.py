"""--force replaces a file that the user named and what we wrote there before, and nothing else."""

import json
import os
import shutil
import stat
import subprocess
import sys

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import panopticeval as pe
from tests.sample import IMAGES
from tests.support import CATEGORIES, DEMO, run, write_json

posix = pytest.mark.skipif(os.name != "posix", reason="needs links and modes")


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def photograph(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((*np.shape(IMAGES[1][0]), 3), 90, np.uint8)).save(path)


def dataset(root, by_us, below, linked):
    """Two splits with PNG photographs. Masks lie in `below`, or are links into store/."""
    for split in ("train", "val"):
        with pe.PanopticWriter(root / f"{split}.json", CATEGORIES) as writer:
            names = {"file_name": f"{below}1.png"}
            writer.add(pe.Panoptic(*IMAGES[1]), 1, image=names, **names)
        mask = root / split / f"{below}1.png"
        if not by_us:
            Image.open(mask).copy().save(mask)
        photograph(root / "photos" / split / f"{below}1.png")
        if linked:
            stored = root / "store" / split / f"{below}1.png"
            stored.parent.mkdir(parents=True)
            shutil.copy(root / f"{split}.json", root / "store")
            mask.rename(stored)
            mask.symlink_to(stored)
    splits = {split: f"{split}.json" for split in ("train", "val")}
    config = {"train": "photos/train", "val": "photos/val", "annotations": splits}
    (root / "data.yaml").write_text(yaml.safe_dump(config))
    if os.name == "posix":
        (root / "alias").symlink_to(root / "train", target_is_directory=True)
        (root / "alias.json").symlink_to(root / "train.json")
    photograph(root / "holiday" / "1.png")
    return root / "data.yaml"


PLACES = [
    *("train", "val", "val/sub", "train/sub", "photos", "photos/val", "photos/train/sub", "."),
    *("store/val", "store/train", "store/val/sub", "alias", "holiday", "new", "val/../train"),
]
COMMANDS = {
    "convert": lambda data, out: ["convert", data, f"{out}.json"],
    "instances": lambda data, out: ["convert", data, f"{out}.json", "--to", "instances"],
    "semantic": lambda data, out: ["convert", data, out, "--to", "semantic"],
    "repair": lambda data, out: ["repair", data, f"{out}.json", "--split", "val"],
    "render": lambda data, out: ["render", data, "-o", out],
    "score": lambda data, out: ["score", data, data.with_name("val.json"), "-o", f"{out}.json"],
}


@given(
    by_us=st.booleans(),
    below=st.sampled_from(["", "sub/"]),
    linked=st.booleans() if os.name == "posix" else st.just(False),
    steps=st.lists(st.tuples(st.sampled_from(list(COMMANDS)), st.sampled_from(PLACES)), max_size=3),
)
def test_no_command_harms_a_dataset_or_a_stranger(tmp_path_factory, by_us, below, linked, steps):
    root = tmp_path_factory.mktemp("guard")
    data = dataset(root, by_us, below, linked)
    # Only the JSONs in store/ are files that a user may name, and that nothing else does.
    precious = {name: data for name, data in files(root).items() if name.count("/") != 1}
    precious |= {name: data for name, data in files(root).items() if name.endswith(".png")}
    for command, place in steps:
        before = files(root)
        done = run(*COMMANDS[command](data, root / place), "--force", "--workers=1")
        after = files(root)
        assert done.exit_code in (0, 2) and after.items() >= precious.items(), done.stderr
        assert done.exit_code == 0 or (after == before and "--force" not in done.stderr)


def test_photographs_in_a_folder_that_nobody_named_are_safe(tmp_path):
    photograph(tmp_path / "val" / "a.png")
    pe.convert(DEMO / "gt.json", tmp_path / "inst.json", to_format="instances")
    before = files(tmp_path)
    for force in ((), ["--force"]):
        done = run(
            "convert", tmp_path / "inst.json", tmp_path / "val.json", "--from", "instances", *force
        )
        assert done.exit_code == 2 and "a.png" in done.stderr and "--force" not in done.stderr
    assert files(tmp_path) == before


def test_our_own_output_is_replaced_whole_until_someone_edits_it(tmp_path):
    out = tmp_path / "out.json"
    pe.convert(DEMO / "gt.json", out)
    pe.convert(DEMO / "gt.json", out, keep_images=[7], overwrite=True)
    (mask,) = out.with_suffix("").iterdir()
    with pytest.raises(pe.PanopticEvalError, match="never replaced"):
        pe.render_dataset(DEMO / "gt.json", out.with_suffix(""), overwrite=True)
    Image.open(mask).copy().save(mask)
    with pytest.raises(pe.PanopticEvalError, match=mask.name):
        pe.convert(DEMO / "gt.json", out, overwrite=True)


def test_pictures_replace_only_their_namesakes(tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    monkeypatch.chdir(tmp_path)
    assert run("render", DEMO / "gt.json", "-o", ".", "--image", 7, "--image", 16).exit_code == 0
    before = files(tmp_path)
    again = ("render", DEMO / "gt.json", "-o", ".", "--image", 7, "--no-labels")
    assert "--force" in run(*again).stderr and run(*again, "--force").exit_code == 0
    after = files(tmp_path)
    assert after.keys() == before.keys() and sum(after[n] != before[n] for n in after) == 1


def test_a_model_is_not_saved_over_its_truth(tmp_path):
    data = dataset(tmp_path, by_us=True, below="sub/", linked=False)
    before, truth = files(tmp_path), pe.PanopticDataset(data)
    for given_as in (data, truth):
        for name in ("train.json", "val/sub.json", "photos/val/sub.json"):
            with pytest.raises(pe.PanopticEvalError, match=r"an input|never replaced"):
                pe.evaluate(
                    lambda _: truth[0].panoptic, given_as, save=tmp_path / name, overwrite=True
                )
    with pytest.raises(pe.PanopticEvalError, match="an input"):
        pe.score(data, tmp_path / "val.json").save(tmp_path / "val.json", overwrite=True)
    assert files(tmp_path) == before


def test_a_zip_that_is_read_is_an_input(tmp_path):
    pe.convert(DEMO / "gt.json", tmp_path / "gt.zip")
    assert "an input" in run("convert", tmp_path / "gt.zip", tmp_path / "gt.zip", "--force").stderr


@posix
def test_rights_are_kept_and_links_are_written_through(tmp_path):
    (tmp_path / "disk").mkdir(mode=0o750)
    (tmp_path / "out").symlink_to(tmp_path / "disk")
    (tmp_path / "usual").touch()
    out, mode = tmp_path / "out.json", lambda path: stat.S_IMODE(path.stat().st_mode)
    pe.convert(DEMO / "gt.json", out, keep_images=[7])
    (mask,) = (tmp_path / "disk").iterdir()
    assert mode(out) == mode(mask) == mode(tmp_path / "usual")
    out.chmod(0o600)
    mask.chmod(0o640)
    pe.convert(DEMO / "gt.json", out, overwrite=True)
    assert (mode(out), mode(mask), mode(tmp_path / "disk")) == (0o600, 0o640, 0o750)
    assert (tmp_path / "out").is_symlink() and len(os.listdir(tmp_path / "disk")) == 24


def test_a_second_split_is_added_to_a_data_yaml(tmp_path):
    config, extra = tmp_path / "data.yaml", {"id": 900, "name": "no", "isthing": 1}
    first = write_json(tmp_path / "a.json", [IMAGES[1]], CATEGORIES)
    second = write_json(tmp_path / "b.json", [IMAGES[2]], [*CATEGORIES, extra])
    pe.convert(first, tmp_path / "train.json", data_yaml=config, split="train")
    config.write_text(f"# checked in May\n{config.read_text()}download: false\n")
    before = yaml.safe_load(config.read_text())
    pe.convert(second, tmp_path / "val.json", data_yaml=config)
    after = yaml.safe_load(config.read_text())
    assert after["annotations"] == {"train": "train.json", "val": "val.json"}
    assert after["names"] == before["names"] | {4: "no"} and after["download"] is False
    assert config.read_text().startswith("# checked in May") and pe.validate(config).passed()
    for name, split, words in (("third", None, "split=NAME"), ("train", "test", "an input")):
        with pytest.raises(pe.PanopticEvalError, match=words):
            pe.convert(
                second, tmp_path / f"{name}.json", data_yaml=config, split=split, overwrite=True
            )
    assert yaml.safe_load(config.read_text()) == after


@pytest.mark.parametrize(("gate", "status"), [("0.1", 0), ("0.99", 1)])
def test_a_closed_stdout_changes_neither_the_output_nor_the_status(tmp_path, gate, status):
    reader, writer = os.pipe()
    os.close(reader)
    command = ["score", DEMO / "gt.json", DEMO / "pred.json", "-o", tmp_path / "r.json"]
    done = subprocess.run(
        [sys.executable, "-m", "panopticeval", *command, "--min-pq", gate],
        stdout=writer,
        stderr=writer,
    )
    os.close(writer)
    assert done.returncode == status and json.loads((tmp_path / "r.json").read_text())["images"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("split {} out", "train.json"),
        ("split {} out", "data.yaml"),
        ("merge {} -o out", "val.json"),
        ("repair {} out --split all", "data.yaml"),
        ("convert {} out --split all", "val.json"),
        ("convert {} out --split all --to instances", "val.json"),
        ("convert {} out --for mmdet", "metadata.json"),
    ],
)
def test_files_that_nobody_named_replace_only_our_own(tmp_path, monkeypatch, command, name):
    monkeypatch.chdir(tmp_path)
    arguments = [DEMO / "data.yaml" if word == "{}" else word for word in command.split()]
    assert [run(*arguments, "--force").exit_code for _ in range(2)] == [0, 0]
    (tmp_path / "out" / name).write_text("mine")
    before, done = files(tmp_path), run(*arguments, "--force")
    assert (done.exit_code, files(tmp_path)) == (2, before)
    assert f"{name} is in the way" in done.stderr


def test_segments_are_not_saved_if_the_result_cannot_be(tmp_path):
    truth = shutil.copy(DEMO / "gt.json", tmp_path)
    outputs = ["-o", truth, "--segments", tmp_path / "s.csv", "--force"]
    done = run("score", truth, DEMO / "pred.json", "--gt-dir", DEMO / "gt", *outputs)
    assert (done.exit_code, list(files(tmp_path))) == (2, ["gt.json"])
