"""The same calls to our evaluators and to detectron2's and mmdet's, on a truth with stale areas.

CI has neither framework, and compares with panopticapi, whose matching both use. Where they are
installed: PANOPTICEVAL_TRAINERS=detectron2,mmdet pytest tests/adapters/test_stand_ins.py
"""

import json
import logging
from types import SimpleNamespace

import numpy as np
import pytest

import panopticeval as pe
from panopticeval.adapters.detectron2 import COCOPanopticEvaluator
from tests.support import CAT, CATEGORIES, DOG, ROAD, SKY, edit_json, seg, write_json
from tests.tools.test_trainers import INSTALLED

torch = pytest.importorskip("torch")
panopticapi = pytest.importorskip("panopticapi.evaluation")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

TRUTH = [[1] * 6 + [2] * 8 + [3] * 4 + [0] * 2] * 2
ENTRIES = [seg(1, CAT), seg(2, SKY), seg(3, DOG, iscrowd=1)]
# A cat, the sky in two parts, a dog on the crowd, and void.
CLASSES = np.array([[0] * 5 + [2] * 9 + [1] * 4 + [4] * 2] * 2)
INSTANCES = np.array([[1] * 5 + [0] * 7 + [1] * 2 + [2] * 4 + [0] * 2] * 2)


def official(folder, stale=True):
    """Write two images, and give panopticapi's nine scores for them."""

    def enlarge(document):
        for annotation in document["annotations"]:
            annotation["segments_info"][0]["area"] += stale

    truth = write_json(folder / "gt.json", [(TRUTH, ENTRIES)] * 2, CATEGORIES)
    edit_json(truth, enlarge)
    ids = [[1] * 5 + [2] * 7 + [3] * 2 + [4] * 4 + [0] * 2] * 2
    entries = [seg(1, CAT), seg(2, SKY), seg(3, SKY), seg(4, DOG)]
    pred = write_json(folder / "pred.json", [(ids, entries)] * 2, CATEGORIES)
    results = panopticapi.pq_compute(str(truth), str(pred))
    return {
        name + suffix: 100 * results[group][name.lower()]
        for suffix, group in (("", "All"), ("_th", "Things"), ("_st", "Stuff"))
        for name in ("PQ", "SQ", "RQ")
    }


def test_detectron2(tmp_path, caplog):
    expected, metadata = official(tmp_path), {"label_divisor": 1000}
    metadata |= {"panoptic_json": str(tmp_path / "gt.json"), "panoptic_root": str(tmp_path / "gt")}
    metadata["thing_dataset_id_to_contiguous_id"] = {CAT: 0, DOG: 1}
    metadata["stuff_dataset_id_to_contiguous_id"] = {SKY: 2, ROAD: 3}
    kinds, dataset = [COCOPanopticEvaluator], SimpleNamespace(**metadata)
    if "detectron2" in INSTALLED:
        from detectron2 import data, evaluation

        assert issubclass(COCOPanopticEvaluator, evaluation.DatasetEvaluator)
        kinds.append(evaluation.COCOPanopticEvaluator)
        dataset = data.MetadataCatalog.get(tmp_path.name).set(**metadata).name
    caplog.set_level(logging.INFO, "detectron2")
    for at, kind in enumerate(kinds):
        evaluator = kind(dataset, str(tmp_path / f"out{at}"))
        assert (tmp_path / f"out{at}").is_dir()
        evaluator.reset()
        for image_id in (1, 2):
            pixels = torch.tensor(np.where(CLASSES == 4, -1, CLASSES * 1000 + INSTANCES))
            image = {"image_id": image_id, "file_name": f"{image_id}.jpg"}
            evaluator.process([image], [{"panoptic_seg": (pixels, None)}])
        assert evaluator.evaluate()["panoptic_seg"] == pytest.approx(expected, abs=1e-10)
    assert {record.name for record in caplog.records} == {
        "detectron2.evaluation.panoptic_evaluation"
    }
    tables = [message for message in caplog.messages if message.startswith("Panoptic Eval")]
    assert len(tables) == len(kinds) and f"| {expected['PQ_th']:.3f} |" in tables[0]
    assert tables[0].replace(" ", "").replace("-", "") == tables[-1].replace(" ", "").replace(
        "-", ""
    )
    assert "Notices:\nPE2" in caplog.text


@pytest.mark.parametrize("use", ["plain", "a part", "no ann_file", "outfile", "format_only"])
def test_mmdet(use, tmp_path):
    kinds = [pytest.importorskip("panopticeval.adapters.mmengine").PanopticEvalMetric]
    if "mmdet" in INSTALLED:
        from mmdet.evaluation import CocoPanopticMetric

        kinds.append(CocoPanopticMetric)
    expected = official(tmp_path, stale=use != "no ann_file")
    expected = {f"coco_panoptic/{key}": value for key, value in expected.items()}
    listed = [{"id": at + 1, "category": c, "is_thing": c == 0} for at, c in enumerate([0, 2, 1])]
    names = [category["name"] for category in CATEGORIES]
    for at, kind in enumerate(kinds):
        config = {"seg_prefix": str(tmp_path / "gt"), "nproc": 1, "backend_args": None}
        config["ann_file"] = None if use == "no ann_file" else str(tmp_path / "gt.json")
        if use in ("outfile", "format_only"):
            config |= {"outfile_prefix": f"{tmp_path}/out{at}", "format_only": use != "outfile"}
        metric = kind(**config)
        metric.dataset_meta = {"classes": names, "thing_classes": names[:2]}
        image_ids = [1] if use == "a part" else [1, 2]
        for image_id in image_ids:
            output = {"sem_seg": torch.tensor(INSTANCES * 1000 + CLASSES)[None]}
            sample = {"img_id": image_id, "img_path": f"a/{image_id}.jpg", "ori_shape": (2, 20)}
            metric.process({}, [sample | {"segments_info": listed, "pred_panoptic_seg": output}])
        scores = metric.evaluate(len(image_ids))
        assert scores == ({} if use == "format_only" else pytest.approx(expected, abs=1e-10))
        if "outfile_prefix" in config:
            saved = tmp_path / f"out{at}.panoptic.json"
            assert json.loads(saved.read_text())["annotations"][1]["file_name"] == "2.png"
            again = pe.score(tmp_path / "gt.json", saved, protocol="panopticapi")
            assert 100 * again.pq == pytest.approx(expected["coco_panoptic/PQ"])
