"""The rules as options: every pair of their values gives the plain count."""

import itertools
import random

import numpy as np
import pytest

import panopticeval as pe
from tests.grid import cells, files, plain
from tests.grid.routes import ROUTES
from tests.grid.scene import draw
from tests.grid.stage import Stage
from tests.grid.test_grid import check

VALUES = {
    "void_in_union": [False, True],
    "excused_by": [
        *("own-crowd", "any-crowd", "nothing"),
        *("void-first", "one-crowd-first", "crowd-match-first"),
    ],
    "min_points": [1, 15, 50],
    "match": ["above", "at-least"],
    "join_stuff": ["none", "truth", "both"],
    "averaging": ["pooled", "per-class", "per-image", "by tissue"],
    "classless": [False, True],
    "absent_class": ["left-out", "zero", "no-truth"],
    "epsilon": ["none", "sq", "sq-rq"],
    "format": ["panoptic", "label-maps:class-dir"],  # with void, and with a background
}


def covering_rows():
    rng, rows, covered = random.Random(0), [], set()
    values = [(name, value) for name, own in VALUES.items() for value in own]
    for pair in itertools.combinations(values, 2):
        if pair[0][0] != pair[1][0] and pair not in covered:
            rows.append({name: rng.choice(own) for name, own in VALUES.items()} | dict(pair))
            covered.update(itertools.combinations(rows[-1].items(), 2))
    return rows


@pytest.mark.parametrize("row", covering_rows(), ids=lambda row: ",".join(map(str, row.values())))
def test_the_count_its_causes_and_its_stored_form(row, tmp_path):
    rules = dict(row)
    kind = rules.pop("format")
    if rules["averaging"] == "by tissue":  # the files' images have other ids than the tissues'
        rules |= {"averaging": "per-image", "average_by": "tissue"}
    route = "arrays" if "average_by" in rules else "threads"
    check(cells.plainest(kind, kind, route=route), draw(), tmp_path, rules)
    stage = Stage(cells.plainest(kind, kind, route="arrays"), draw(), changed_rules=rules)
    stage.rule_keywords["metrics"] = "errors"
    stored = ROUTES["arrays"](stage, tmp_path)
    lost = sum(stored["errors"].values()) + stored.get("errors_absent", 0)
    assert lost == pytest.approx(1 - stored["metrics"]["metrics/PQ"], abs=1e-12)
    counts = pe.Result.load(files.save_json(tmp_path / "result.json", stored)).counts
    parts = counts.averaging.scores(counts.terms.by_part())["PQ"][counts.within()]
    assert np.nanmean(parts) == pytest.approx(stored["metrics"]["metrics/PQ"], abs=1e-12)


def test_the_command_takes_every_rule(tmp_path):
    rules = {name: own[-1] for name, own in VALUES.items() if name != "format"}
    cell = cells.plainest("panoptic", "panoptic", route="command")
    check(cell, draw(), tmp_path, rules | {"averaging": "per-class"})


@pytest.mark.parametrize("protocol", [p for p in plain.RULES if p not in ("default", "vipseg")])
def test_a_rule_may_change_a_protocol(protocol, tmp_path):
    kind = "panoptic" if protocol == "panopticapi" else protocol
    check(cells.plainest(kind, kind, protocol=protocol), draw(), tmp_path, {"min_points": 30})
