"""A comparison in the terminal."""

import shutil

import panopticeval as pe
from tests.support import DEMO, edit_json

LONG = "marking--discrete--arrow--split-left-or-straight--"


def blocks(*files):
    return [block.splitlines()[1:] for block in str(pe.compare(*files)).split("\n\n")]


def test_significant_changes_come_first_and_a_gain_is_positive_in_every_table():
    gt, a, b = (DEMO / name for name in ("gt.json", "pred.json", "pred_b.json"))
    for models, word, sign in (((a, b), "better", "+"), ((b, a), "worse", "-")):
        scores, categories, causes, images, *_ = blocks(gt, *models)
        assert [line.endswith(word) for line in categories] == [True] * 7 + [False] * 2
        assert categories[7].startswith("person")  # a larger change than most, but it may be chance
        assert {rows[0].split()[3][0] for rows in (scores, categories, causes, images)} == {sign}


def test_long_names_stay_whole_and_push_no_number_out_of_view(tmp_path):
    def lengthen(document):
        for category in document["categories"]:
            category["name"] = LONG + category["name"]

    demo = shutil.copytree(DEMO, tmp_path / "demo")
    files = [demo / name for name in ("gt.json", "pred.json", "pred_b.json")]
    for path in files:
        edit_json(path, lengthen)
    categories = blocks(*files)[1]
    assert categories[0] == LONG + "truck"
    assert max(map(len, categories)) <= 80
