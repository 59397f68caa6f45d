"""A user's data.yaml keeps all that they wrote, and a new one keeps all splits."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

import panopticeval as pe
from tests.sample import Sample, contents
from tests.support import DEMO

CONFIG = Path("mine.yaml")
NAMES = "names: [road, sky, dog, cat]\n"


@pytest.fixture(autouse=True)
def sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = Sample(tmp_path)
    sample.add_photographs()
    sample.add_photographs("unlabelled")
    sample.add_train(val="photos", test="unlabelled", download="import os\n" * 50)
    return sample


def add(name="val.json", **options):
    pe.convert("gt.json", name, data_yaml=CONFIG, workers=1, **options)
    return load(CONFIG)


def load(path):
    return yaml.load(Path(path).read_bytes(), yaml.BaseLoader)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("names", ["{0: dog, 1: emu, 2: cat}", "[dog, emu, cat]"])
def test_names_keep_their_indices(names, overwrite):
    CONFIG.write_text(f"annotations: {{val: val.json}}\nnames: {names}\nnc: 3")
    assert add(overwrite=overwrite)["nc"] == "5"
    assert pe.PanopticDataset(CONFIG).names == {0: "dog", 2: "cat", 3: "road", 4: "sky"}


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\n")]
)
def test_every_line_stays_as_typed(encoding, end):
    lines = [
        "# für Mai",
        "annotations:",
        "  train: train.json  # checked",
        "test:",
        "names:",
        *(f"  {at}: {name}" for at, name in enumerate(["null", "True", "~", "no", "010", "1_0"])),
        "  6: 'cat'",
        "made: 2024-1-2 3:04:05",
        "sizes: &sizes [+1, 1E3, 0x1F, .5]",
        "again: *sizes",
        "note: " + "word " * 40 + "end",
        "download: |",
        "  import os",
    ]
    CONFIG.write_bytes(end.join([*lines, ""]).encode(encoding))
    assert add("2024.json", split="no")["annotations"]["no"] == "2024.json"
    after = CONFIG.read_bytes().decode().split(end)
    assert [line for line in after if line in lines] == lines
    assert yaml.safe_load(CONFIG.read_bytes())["panoptic_dir"] == {"no": "2024"}


@pytest.mark.parametrize(
    "line", ["val: unlabelled", "val: {images: photos}", "panoptic_dir: {val: masks}"]
)
def test_a_splits_paths_are_replaced_only_by_name_and_force(tmp_path, line):
    CONFIG.write_text(f"annotations: {{val: val.json}}\n{line}\n")
    before = contents(tmp_path)
    for options in ({}, {"overwrite": True}, {"split": "val"}):
        with pytest.raises(pe.PanopticEvalError, match="of its split 'val'"):
            add(image_dir="photos", **options)
    assert contents(tmp_path) == before
    after = add(image_dir="photos", split="val", overwrite=True)
    assert (after["val"], after["panoptic_dir"]) == ("photos", {"val": "val"})


def test_paths_that_already_fit_keep_their_spelling():
    text = f"val:    [./photos/, unlabelled]\nannotations: ./val.json\npanoptic_dir: val/\n{NAMES}"
    CONFIG.write_text(text)
    add(image_dir="photos")
    assert CONFIG.read_text() == text


def test_one_folder_of_masks_still_serves_every_earlier_split():
    shutil.copytree("train", "masks")
    shutil.copytree("gt", "masks", dirs_exist_ok=True)
    CONFIG.write_text("annotations: {train: train.json, val: pred.json}\npanoptic_dir: masks\n")
    folders = add("test.json", split="test")["panoptic_dir"]
    assert folders == {"train": "masks", "val": "masks", "test": "test"}


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("text", ["# to do\n", f"val: photos\n{NAMES}", f"annotations:\n{NAMES}"])
def test_a_file_without_annotations_is_added_to(text, overwrite):
    CONFIG.write_text(text)
    add(overwrite=overwrite)
    assert set(text.splitlines()) <= set(CONFIG.read_text().splitlines())
    assert pe.validate(CONFIG).passed()


@pytest.mark.parametrize("text", ["annotations: {train: a.json", "- a list", "names: 3"])
def test_a_file_that_cannot_be_read_is_never_replaced(tmp_path, text):
    CONFIG.write_text(text)
    before = contents(tmp_path)
    with pytest.raises(pe.PanopticEvalError, match="never replaced"):
        add(overwrite=True)
    assert contents(tmp_path) == before


def test_a_split_cannot_take_the_place_of_another_key():
    with pytest.raises(pe.PanopticEvalError, match="own use for the key 'names'"):
        add(split="names", image_dir="photos")


def test_an_edit_during_the_run_is_kept():
    add(progress=lambda *_: CONFIG.write_text(f"# meanwhile\n{NAMES}"))
    assert CONFIG.read_text().startswith(f"# meanwhile\n{NAMES}")
    assert pe.validate(CONFIG).passed()


def test_a_split_that_was_taken_during_the_run_is_refused():
    text = "annotations: {val: train.json}\n"
    with pytest.raises(pe.PanopticEvalError, match="of its split 'val'"):
        add(progress=lambda *_: CONFIG.write_text(text))
    assert CONFIG.read_text() == text and not list(Path().glob("*val*"))


def test_runs_that_end_together_each_add_their_split():
    names = list("abcdef")
    barrier = threading.Barrier(len(names), timeout=60)

    def one(name):
        def wait_at_end(done, total):
            if done == total:
                barrier.wait()

        add(f"{name}.json", split=name, progress=wait_at_end)

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(one, names))
    assert sorted(load(CONFIG)["annotations"]) == names
    assert not list(Path().glob(".*"))


WRITERS = {
    "merge": lambda data, **options: pe.merge([data], "out", **options),
    "split": lambda data, **options: pe.split(data, "out", twins=False, **options),
    "convert": lambda data, **options: pe.convert(data, "out", **options),
    "repair": lambda data, **options: pe.repair(data, "out", **options),
    "for": lambda data, **options: pe.convert(data, "out", for_trainer="libreyolo", **options),
}


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("name", ["test", "test-dev"])
def test_a_split_of_only_photographs_is_kept(sample, command, name):
    sample.add_train(val="photos", download="import os\n" * 50, **{name: "unlabelled"})
    config = load(WRITERS[command](sample.dataset).path)
    assert config[name] == "../unlabelled" and "download" not in config


@pytest.mark.parametrize("command", WRITERS)
def test_a_yolo_split_without_labels_is_kept(command):
    for split in ("train", "test"):
        Path(f"yolo/images/{split}").mkdir(parents=True)
        for name in ("1", "2"):
            shutil.copy(DEMO / f"images/{name}.jpg", f"yolo/images/{split}")
    Path("yolo/labels/train").mkdir(parents=True)
    Path("yolo/labels/train/1.txt").write_text("0 0.1 0.1 0.9 0.1 0.5 0.9")
    Path("yolo/data.yaml").write_text("train: images/train\ntest: images/test\nnames: [cat]")
    result = WRITERS[command]("yolo/data.yaml", from_format="yolo", things="all")
    assert load(result.path)["test"] == "../yolo/images/test"


def test_merge_joins_the_photographs_of_such_splits(sample):
    CONFIG.write_text("annotations: {val: gt.json}\ntest: photos")
    result = pe.merge([sample.dataset, CONFIG], "out")
    assert load(result.path)["test"] == ["../unlabelled", "../photos"]


@pytest.mark.parametrize(
    "call",
    [
        lambda data: pe.merge([data], "all.json"),
        lambda data: pe.split(data, "out", ratios="train=0.5,test=0.5", twins=False),
        lambda data: pe.convert(data, "out", to_format="instances"),
    ],
)
def test_where_it_has_no_place_it_is_named_as_left_out(sample, call):
    messages = [notice.message for notice in call(sample.dataset).notices]
    assert any("'test' has only photographs, and is left out" in text for text in messages)
