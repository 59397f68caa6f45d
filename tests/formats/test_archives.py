"""ZIPs are read in place, within limits, and nothing leaves one by its names."""

import json
import struct
import warnings
import zipfile

import pytest

import panopticeval as pe
from panopticeval.io import archives
from tests.formats.exports import export, write
from tests.formats.test_faults import refusal
from tests.support import CAT, CATEGORIES, DEMO, run, seg, write_json


@pytest.fixture
def members(tmp_path):
    gt = write_json(tmp_path / "gt.json", [([[5]], [seg(5, CAT)])], CATEGORIES)
    return {"gt.json": gt.read_bytes(), "gt/1.png": (tmp_path / "gt/1.png").read_bytes()}


def pack(folder, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(folder / "a.zip", "w", method) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, data in members.items() if isinstance(members, dict) else members:
            archive.writestr(name, data)
    return folder / "a.zip"


def declare_size(path, size):
    """Of the first member, in the directory."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, size)
    path.write_bytes(data)
    return path


def test_a_submission_that_we_write_is_scored_in_place(tmp_path):
    pe.convert(DEMO / "pred.json", tmp_path / "submission.zip", images=DEMO / "gt.json")
    direct = pe.score(DEMO / "gt.json", tmp_path / "submission.zip")
    assert direct.pq == pe.score(DEMO / "gt.json", DEMO / "pred.json").pq
    assert [path.name for path in tmp_path.iterdir()] == ["submission.zip"]


def test_what_macos_and_windows_add_is_passed_over(tmp_path, members):
    named = {f"top\\{name}".replace("/", "\\"): data for name, data in members.items()}
    path = pack(tmp_path, named | {"__MACOSX/top/._gt.json": b"\0", "top/.DS_Store": b"\0"})
    assert pe.score(path, path).pq == 1


def test_limits(tmp_path, members, monkeypatch):
    assert "expands more than" in refusal("stats", declare_size(pack(tmp_path, members), 1 << 30))
    stored = pack(tmp_path, members | {"padding": bytes(3 << 20)}, zipfile.ZIP_STORED)
    assert "the limit is" in refusal("stats", declare_size(stored, archives.MAX_MEMBER_BYTES + 1))
    monkeypatch.setattr(archives, "MAX_MEMBERS", 1)
    assert "has 2 files; the limit is 1" in refusal("stats", pack(tmp_path, members))


def test_damaged_and_odd_archives_are_refused(tmp_path, members):
    assert "damaged" in refusal("stats", declare_size(pack(tmp_path, members), 9))
    assert "not deflated" in refusal("stats", pack(tmp_path, members, zipfile.ZIP_BZIP2))
    assert "two files named" in refusal("stats", pack(tmp_path, [*members.items()] * 2))
    assert "Name one" in refusal("stats", pack(tmp_path, members | {"b.json": members["gt.json"]}))
    assert "cannot be read as a ZIP" in refusal("stats", write(tmp_path / "b.zip", "text"))


@pytest.mark.parametrize("name", ["../1.png", "/1.png", "gt/../../1.png", "..\\1.png"])
def test_a_member_that_leads_outside_is_never_read_or_written(tmp_path, members, name):
    (folder := tmp_path / "in/deep").mkdir(parents=True)
    path = pack(folder, {"2.png": members["gt/1.png"], name: members["gt/1.png"]})
    result = pe.convert(path, folder / "out.json", "two-channel", categories={5: "a"}, things="a")
    assert result.images == 1
    assert [p.name for p in (tmp_path / "in").rglob("*.png")] == ["2.png"]


def test_no_file_in_an_archive_can_name_one_outside(tmp_path, members):
    document = json.loads(members["gt.json"])
    document["annotations"][0]["file_name"] = "../../gt/1.png"
    assert "PE111" in refusal("stats", pack(tmp_path, members | {"gt.json": json.dumps(document)}))
    for text in ("annotations: ../gt.json", f"path: '{tmp_path}'\nannotations: gt.json"):
        path = pack(tmp_path, {"data.yaml": text})
        assert "outside its ZIP" in refusal("stats", path / "data.yaml")
    export("yolo", tmp_path)
    path = pack(tmp_path, {"data.yaml": "val: ../valid/images\nnames: [a, b, c]"})
    assert "outside its ZIP" in refusal("stats", path, "--from", "yolo")
    page = {"shapes": [], "imagePath": "../images/000001.jpg", "imageHeight": 1, "imageWidth": 1}
    path = pack(tmp_path / "valid", {"a.json": json.dumps(page)})
    options = {"from_format": "labelme", "categories": CATEGORIES}
    assert pe.PanopticDataset(path, **options)[0].image_path is None


def test_a_data_yaml_is_read_within_an_archive(tmp_path, members):
    path = pack(tmp_path, members | {"data.yaml": "path: .\nannotations: {val: gt.json}"})
    assert pe.score(path / "data.yaml", tmp_path / "gt.json").pq == 1


@pytest.mark.parametrize(("pred", "codes"), [("absent", []), ("absent.json", ["PE101"])])
def test_with_json_a_refusal_is_json(tmp_path, members, pred, codes):
    done = run("score", tmp_path / "gt.json", tmp_path / pred, "--json")
    printed = json.loads(done.stdout)
    assert (done.exit_code, [finding["code"] for finding in printed["findings"]]) == (2, codes)
    assert printed["error"] in done.stderr and pred in printed["error"]
