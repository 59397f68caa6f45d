"""Workers parse large exports. They must find what one process finds, defects included."""

import pytest

import panopticeval as pe
from benchmarks.exports import KINDS, write_export
from benchmarks.suites.protocols import KINDS as PROTOCOLS
from panopticeval.formats import FORMATS, NATIVE, cvat
from tests.io.test_workers import STARTS, WATCHING, python
from tests.support import edit_json, run

COUNT = 6
_EAGER = """
from panopticeval.formats import cvat, parallel
parallel._REPAYING_IMAGES, cvat._PIECE_BYTES = workers.Repaying(1, 1), 100
"""


def in_workers(*arguments):
    """The command, which shares out even a few images. Spawned workers inherit nothing."""
    done = python(WATCHING + _EAGER + STARTS["spawn"], *arguments, "--workers", 2)
    assert "spawn _do" in done.stderr
    return done


def written(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    return {file.relative_to(folder): file.read_bytes() for file in files}


def test_every_format_has_a_benchmark():
    timed = {kind.partition(",")[0] for kind in (*KINDS, *PROTOCOLS)}
    assert FORMATS.keys() - timed == {NATIVE}


@pytest.mark.parametrize(
    "kind",
    ["labelme", "supervisely", "cvat", "label-studio", "via", "object-masks", "yolo", "semantic"],
)
def test_workers_read_what_one_process_reads(tmp_path, kind):
    path, options = write_export(kind, tmp_path / "in", COUNT, 0)
    assert run("convert", path, tmp_path / "one/x.json", *options).exit_code == 0
    assert in_workers("convert", path, tmp_path / "two/x.json", *options).returncode == 0
    assert len(written(tmp_path / "one")) > COUNT
    assert written(tmp_path / "one") == written(tmp_path / "two")


def test_every_defective_file_is_named(tmp_path):
    path, options = write_export("labelme", tmp_path / "in", COUNT, 0)
    (path / "000002.json").write_text("{")
    edit_json(path / "000004.json", lambda page: page["shapes"][1].pop("label"))
    message = in_workers("stats", path, *options).stderr
    assert "000002.json" in message and "is not valid JSON" in message
    assert "000004.json" in message and "shapes[1].label is missing" in message


def test_a_defect_has_its_place_in_the_whole_file(tmp_path):
    path, options = write_export("label-studio", tmp_path / "in", COUNT, 0)
    edit_json(path / "tasks.json", lambda tasks: tasks[4].pop("data"))
    assert "[4].data is missing" in in_workers("stats", path, *options).stderr


def test_no_output_replaces_a_file_that_only_a_worker_read(tmp_path):
    path, options = write_export("supervisely", tmp_path / "in", COUNT, 0)
    notes = path / "notes.json"
    notes.write_text("{}")
    done = in_workers("convert", path, notes, "--to", "instances", "--force", *options)
    assert done.returncode == 2 and "input" in done.stderr
    assert notes.read_text() == "{}"


def test_a_wrong_cut_in_xml_changes_nothing(tmp_path, monkeypatch):
    path, _ = write_export("cvat", tmp_path / "in", COUNT, 0)
    file, hidden = path / "annotations.xml", '<!-- <image name="old.jpg"/> -->'
    file.write_text(file.read_text().replace("</image>", f"</image>{hidden}"))
    monkeypatch.setattr(cvat, "_PIECE_BYTES", 100)
    assert len(pe.PanopticDataset(path)) == COUNT
    file.write_text(file.read_text().replace('name="000004.jpg"', ""))
    with pytest.raises(pe.PanopticEvalError, match=r"image\[4\]\.name is missing"):
        pe.PanopticDataset(path)
