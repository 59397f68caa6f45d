"""The stand-in beside the real panopticapi."""

import ast
import json
import math
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from panopticeval.adapters import panopticapi as ours
from tests.support import CASES, CAT, CATEGORIES, DEMO, ROOT, SKY, edit_json, seg, write_json

theirs = pytest.importorskip("panopticapi.evaluation")
their_utils = pytest.importorskip("panopticapi.utils")


def assert_alike(got, expected):
    if not isinstance(expected, dict):
        assert got == pytest.approx(expected, abs=1e-12)
        return
    assert list(got) == list(expected)
    for key in expected:
        assert_alike(got[key], expected[key])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("folder", [DEMO, CASES / "two-crowds", CASES / "truth-id-unlisted"])
def test_pq_compute_prints_and_returns_the_same(folder, capsys):
    def printed():
        lines = capsys.readouterr().out.splitlines()
        return [line for line in lines if not line.startswith(("Core", "Number of", "Time"))]

    files = str(folder / "gt.json"), str(folder / "pred.json")
    expected, table = theirs.pq_compute(*files), printed()
    assert_alike(ours.pq_compute(*files), expected)
    assert printed() == table
    named = ours.pq_compute(*files, gt_folder=folder / "gt", pred_folder=folder / "pred")
    assert_alike(json.loads(json.dumps(named))["All"], expected["All"])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_lines_for_an_old_python_return_the_same(monkeypatch):
    page = (ROOT / "docs/installing.md").read_text("utf-8")
    code, names = page.partition("```python\n")[2].partition("\nprint(")[0], {}
    exec(compile(ast.parse(code, feature_version=(3, 8)), "installing.md", "exec"), names)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    files = [str(CASES / "two-crowds" / name) for name in ("gt.json", "pred.json", "gt", "pred")]
    got, expected = names["pq_compute"](*files), theirs.pq_compute(*files)
    assert got.keys() == expected.keys()
    assert_alike({key: got[key] for key in expected}, expected)


def test_an_old_python_is_named_at_import():
    code = "import sys; sys.version_info = (3, 9); import panopticeval"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert "ImportError: panopticeval needs Python 3.10 or later" in done.stderr


def test_notices_are_logged_and_an_empty_group_is_undefined(caplog):
    ours.pq_compute(CASES / "two-crowds/gt.json", CASES / "two-crowds/pred.json")
    assert "PE208" in caplog.text
    stuff = ours.pq_compute(CASES / "things-only/gt.json", CASES / "things-only/pred.json")["Stuff"]
    assert (math.isnan(stuff["pq"]), stuff["n"]) == (True, 0)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_last_prediction_of_a_repeated_image_wins(tmp_path, caplog):
    def repeat(document):
        first = document["annotations"][0]
        wrong = [entry | {"category_id": 1} for entry in first["segments_info"]]
        document["annotations"] += [first | {"segments_info": wrong}]

    pred = shutil.copy(DEMO / "pred.json", tmp_path)
    files = str(DEMO / "gt.json"), pred, None, str(DEMO / "pred")
    before = ours.pq_compute(*files)["All"]["pq"]
    edit_json(tmp_path / "pred.json", repeat)
    got = ours.pq_compute(*files)
    assert_alike(got, theirs.pq_compute(*files))
    assert got["All"]["pq"] < before and "The last one is scored." in caplog.text


@pytest.mark.parametrize("second", [0, 5])
def test_id_0_is_no_cause_for_a_notice_where_every_image_has_it(second, tmp_path, caplog):
    def image(first):
        return [[first, first + 1]], [seg(first, CAT), seg(first + 1, SKY)]

    truth = write_json(tmp_path / "gt.json", [image(1)] * 3, CATEGORIES)
    pred = write_json(tmp_path / "pred.json", [image(0), image(second), ([[0, 0]], [])], CATEGORIES)
    assert ours.pq_compute(truth, pred)["All"]["pq"] == 0.8
    assert ("PE204" in caplog.text) == bool(second)


@pytest.mark.parametrize("isthing", [None, True, False])
def test_pq_stat(isthing):
    categories = {category: {"isthing": category % 2} for category in (5, 2, 3, 4, 1)}

    def averaged(module):
        total, part = module.PQStat(), module.PQStat()
        for category, counts in {5: (1.4, 2, 1, 0), 2: (0.9, 1, 0, 3), 3: (0, 0, 2, 1)}.items():
            part[category].iou, part[category].tp, part[category].fp, part[category].fn = counts
        total += part
        total[2].fp += 1
        total += pickle.loads(pickle.dumps(part))
        return dict(enumerate(total.pq_average(categories, isthing=isthing)))

    assert_alike(averaged(ours), averaged(theirs))
    assert (ours.OFFSET, ours.VOID) == (theirs.OFFSET, theirs.VOID)


def test_colours():
    rgb = np.random.default_rng(0).integers(0, 256, (4, 5, 3))
    for dtype in ("uint8", "uint32", "int64", "float32"):
        got, expected = (module.rgb2id(rgb.astype(dtype)) for module in (ours, their_utils))
        # Under NumPy 1, panopticapi's own dtype depends on the size of its constants.
        assert got.dtype == ("int32" if dtype == "uint8" else dtype)
        assert got.tolist() == expected.tolist()
    assert ours.rgb2id([1, 2, 3]) == ours.rgb2id(np.array([1, 2, 3], np.uint8)) == 197121
    for ids in (np.array([[0, -1], [2**24 + 5, 197121]]), np.arange(3.0), 197121):
        got, expected = ours.id2rgb(ids), their_utils.id2rgb(ids)
        assert type(got) is type(expected)
        assert np.array_equal(got, expected)


def test_id_generator_draws_the_same_ids_but_never_void():
    categories = {
        1: {"isthing": 1, "color": [250, 9, 99]},
        2: {"isthing": 0, "color": [250, 9, 98]},
    }
    drawn = []
    for module in (ours, their_utils):
        np.random.seed(0)  # noqa: NPY002
        generator = module.IdGenerator(categories)
        drawn.append([generator.get_id_and_color(category) for category in [1, 1, 2] * 200])
    assert drawn[0] == drawn[1]
    assert ours.IdGenerator({1: {"isthing": 1, "color": [0, 0, 0]}}).get_id(1) != 0


def test_small_helpers(tmp_path, capsys):
    ours.save_json({"a": 1}, tmp_path / "a.json")
    ours.save_json({"a": 2}, tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text()) == {"a": 2}
    with pytest.raises(ZeroDivisionError):
        ours.get_traceback(divmod)(1, 0)
    assert "ZeroDivisionError" in capsys.readouterr().err
