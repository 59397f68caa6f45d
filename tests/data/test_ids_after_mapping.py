"""The ids and indices of the categories that are left when a mapping takes some away."""

import json

import numpy as np
import yaml

import panopticeval as pe
from tests.grid import files
from tests.support import CAT, CATEGORIES, seg, write_json


def test_an_added_background_does_not_take_the_id_of_a_merged_category(tmp_path):
    names = {1: "cat", 2: "dog"}
    categories = [{"id": i, "name": name, "isthing": 1} for i, name in names.items()]
    files.save_map(tmp_path / "gt" / "a", np.array([[101, 101, 0, 0]]), "16-bit")
    files.save_map(tmp_path / "pred" / "a", np.array([[201, 201, 0, 202]]), "16-bit")
    result = pe.score(
        tmp_path / "gt",
        tmp_path / "pred",
        from_format="label-maps",
        divisor=100,
        categories=categories,
        mapping={"dog": "cat"},
    )
    rows = {row["name"]: row for row in result.to_dict()["per_class"]}
    assert [rows["cat"][count] for count in ("tp", "fp", "fn")] == [1, 1, 0]
    assert rows["background"]["id"] not in names


def test_indices_keep_the_order_of_names_when_a_category_is_dropped(tmp_path):
    write_json(tmp_path / "val.json", [([[1]], [seg(1, CAT)])], CATEGORIES)
    config = {"annotations": {"val": "val.json"}, "names": ["sky", "dog", "road", "cat"]}
    (tmp_path / "data.yaml").write_text(yaml.safe_dump(config))
    out = tmp_path / "out.json"
    pe.convert(tmp_path / "data.yaml", out, mapping={"dog": None}, to_ids="contiguous")
    document = json.loads(out.read_text())
    assert {c["name"]: c["id"] for c in document["categories"]} == {"sky": 0, "road": 1, "cat": 2}
    assert document["annotations"][0]["segments_info"][0]["category_id"] == 2
