"""JSON and data.yaml in the forms that people save, and past the stated limits."""

import json
import os
import tracemalloc

import pytest

import panopticeval as pe
from panopticeval.core.runs import Runs
from panopticeval.io.files import MAX_JSON_BYTES
from panopticeval.io.png.encoding import encode
from panopticeval.io.yaml_files import MAX_YAML_BYTES
from tests.sample import Sample
from tests.support import run

NAMES = "names: [cat, dog, sky, road]\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path / "dataset")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("annotations: gt.json\n" + NAMES, "utf-8-sig"),
        ("annotations: gt.json\r\n" + NAMES, "utf-16"),
        ("path: dataset\nannotations: {val: gt.json}\npanoptic_dir: gt\n" + NAMES, "utf-8"),
        ("path: ..\nannotations: {val: dataset\\gt.json}\n" + NAMES, "utf-8"),
        ("path:\nnc:\ntest:\nannotations: {train: gt.json, test: null}\n" + NAMES, "utf-8"),
        ("nc: '4'\nannotations: gt.json\nnames: {3: Road, '0': ' cat', 1: DOG, 2: sky}", "utf-8"),
    ],
)
def test_forms_of_data_yaml(sample, text, encoding):
    path = sample.folder / "data.yml"
    path.write_text(text, encoding)
    assert pe.PanopticDataset(path).names == dict(enumerate(["cat", "dog", "sky", "road"]))
    assert pe.validate(path, sample.pred).findings == []


def sparse(size):
    return lambda path: (path.touch(), os.truncate(path, size))


def holding(text):
    return lambda path: path.write_text(text)


@pytest.mark.parametrize(
    ("name", "write", "words"),
    [
        ("big.json", sparse(MAX_JSON_BYTES + 1), "the limit is"),
        ("deep.json", holding("[" * 200_000), "nested too deeply"),
        ("digits.json", holding("1" * 200_000), "not valid JSON"),
        ("comma.json", holding('{"annotations": [],\n}'), "line"),
        ("empty.json", holding(" \n"), "is empty"),
        ("latin.json", lambda path: path.write_bytes(b'"caf\xe9"'), "UTF-8"),
        ("big.yaml", sparse(MAX_YAML_BYTES + 1), "the limit is"),
        ("deep.yaml", holding("a: " + "[" * 21 + "]" * 21), "more than 20 deep"),
        ("deeper.yaml", holding("[" * 200_000), "nest"),
        ("laughs.yaml", holding(LAUGHS), "expands to more than"),
        ("code.yaml", holding("names: !!python/object/apply:os.getcwd []"), "constructor"),
        ("twice.yaml", holding("names: {0: a, 0: b}"), "'0' is repeated"),
        ("tabs.yaml", holding("names:\n\t0: a"), "line 2"),
    ],
)
def test_an_unreadable_file_is_refused_by_cause_in_little_memory(sample, name, write, words):
    sample.use_yaml()
    sample.validate()  # so that imports are not counted
    write(sample.folder / name)
    tracemalloc.start()
    (finding,) = pe.validate(sample.folder / name).findings
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (finding.code, words in finding.message, peak < 5e6) == ("PE101", True, True)


def test_nesting_within_the_stated_limit_is_read_and_copied(sample, tmp_path):
    nested = json.loads("[" * 500 + "]" * 500)
    sample.set_entry(0, mine=nested)
    sample.set("categories", 0, mine=nested)
    assert run("repair", sample.gt, tmp_path / "out.json").exit_code == 0
    assert json.loads((tmp_path / "out.json").read_text()) == sample.document()


def test_a_mask_past_pillows_limit_is_checked_and_called_unportable(sample):
    sample.mask().write_bytes(encode(Runs.filled((2**14, 2**14), 1), "grey8"))
    messages = [finding.message for finding in pe.validate(sample.gt).findings]
    assert "id 1 declares area 3 but covers 268435456 pixels." in messages
    assert any("Pillow opens" in message for message in messages)
