"""Files as people really have them: each scores as expected, or is refused by name."""

import json

import pytest

from tests.support import CASES, run

EXPECTED = json.loads((CASES / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_case(name, monkeypatch):
    expected = EXPECTED[name]
    monkeypatch.chdir(CASES / name)  # or the case's name would be in every message
    done = run("score", expected["gt"], "pred.json", "--json")
    if "refused_naming" in expected:
        assert done.exit_code == 2 and json.loads(done.stdout)["error"] in done.stderr
        assert [word for word in expected["refused_naming"] if word not in done.stderr] == []
        return
    assert done.exit_code == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["metrics"]["metrics/PQ"] == pytest.approx(expected["PQ"], abs=1e-12)
    assert bool(result["notices"]) == expected["notice"]
