"""Real COCO masks against the recorded output of the reference tools."""

import json
import random

import pytest

import panopticeval as pe

TRUTH = "annotations/panoptic_val2017.json"


def approx(value):
    return pytest.approx(value, abs=1e-12)


@pytest.mark.parametrize("truth", [TRUTH, "data.yaml"])
@pytest.mark.parametrize("name", ["pred_a", "pred_b"])
def test_equals_the_references(shared, truth, name):
    coco = shared / "coco"
    expected = json.loads((coco / "expected.json").read_text())[name]
    result = pe.score(coco / truth, coco / f"{name}.json", metrics="boundary,semantic")
    assert result.notices == []
    for label, suffix in (("All", ""), ("Things", "_things"), ("Stuff", "_stuff")):
        assert getattr(result, label.lower())._asdict() == approx(expected["panopticapi"][label])
        for key in ("pq", "sq", "rq"):
            ours = result.metrics[f"metrics/{key.upper()}_boundary{suffix}"]
            assert ours == approx(expected["boundary_iou_api"][label][key])
    for row in result.per_class:
        ours = {"tp": row.tp, "fp": row.fp, "fn": row.fn, "iou_sum": row.iou_sum}
        theirs = expected["panopticapi"]["per_class"].get(str(row.id), dict.fromkeys(ours, 0))
        assert ours == approx(theirs)
    semantic = {key: result.metrics[f"metrics/{key}"] for key in expected["hotcoco"]}
    assert semantic == approx(expected["hotcoco"])


def test_workers_and_order_change_no_bit(shared, tmp_path):
    coco = shared / "coco"
    options = {"metrics": "size,dagger,boundary,semantic,ap,errors", "iou": 0.75}
    first = pe.score(coco / TRUTH, coco / "pred_a.json", workers=1, **options)
    document = json.loads((coco / TRUTH).read_text())
    random.Random(0).shuffle(document["annotations"])
    (tmp_path / "gt.json").write_text(json.dumps(document))
    options["gt_dir"] = coco / "annotations/panoptic_val2017"
    assert pe.score(tmp_path / "gt.json", coco / "pred_a.json", workers=5, **options) == first
