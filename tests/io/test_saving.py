"""Every kind of result is exported, and saves alike."""

import json

import pytest

import panopticeval as pe
from tests.support import DEMO

GT, PRED = DEMO / "gt.json", DEMO / "pred.json"
MAKERS = {
    "Result": lambda _: pe.score(GT, PRED),
    "Comparison": lambda _: pe.compare(GT, PRED, PRED),
    "Tuning": lambda _: pe.tune(GT, PRED),
    "Leaderboard": lambda _: pe.table({"model": pe.score(GT, PRED)}),
    "Validation": lambda _: pe.validate(GT),
    "Stats": lambda _: pe.stats(GT),
    "Repair": lambda folder: pe.repair(GT, folder / "copy.json"),
    "Conversion": lambda folder: pe.convert(GT, folder / "copy.json"),
    "Merge": lambda folder: pe.merge([GT], folder / "copy.json"),
    "Split": lambda folder: pe.split(GT, folder / "splits"),
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_result_saves_its_json_and_replaces_nothing_unasked(name, tmp_path):
    result, path = MAKERS[name](tmp_path), tmp_path / "saved.json"
    assert type(result) is getattr(pe, name)
    result.save(path)
    assert json.loads(path.read_text()) == json.loads(result.to_json()) == result.to_dict()
    assert "documents_read" not in result.to_dict()
    with pytest.raises(pe.PanopticEvalError, match="exists"):
        result.save(path)
    with pytest.raises(pe.PanopticEvalError, match="must end in"):
        result.save(tmp_path / "saved.txt")
