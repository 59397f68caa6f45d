"""validate --for and convert --for, against the real loaders."""

import importlib.util
import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from tests.support import DEMO, edit_json, run
from tests.tools import trainer_loaders as loaders
from tests.tools.trainer_loaders import QUIRKS, TRAINERS, write_dataset

INSTALLED = os.environ.get("PANOPTICEVAL_TRAINERS", "libreyolo").split(",")
UNMENDED = {"257 classes": "255 for void", "absent photograph": "cannot be found"}


def is_read(trainer, folder):
    if importlib.util.find_spec(trainer) is None:
        pytest.skip(f"needs {trainer}")
    try:
        loaders.check_items(getattr(loaders, f"load_{trainer}")(folder))
    except ImportError:
        raise
    except Exception as error:
        print(repr(error))
        return False
    return True


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("quirk", QUIRKS)
def test_validate_fails_where_the_loader_does_and_convert_mends_it(tmp_path, quirk, trainer):
    (given := tmp_path / "given").mkdir()
    data, (apply, *codes), ready = write_dataset(given), QUIRKS[quirk], tmp_path / "ready"
    apply(given)
    code = codes[TRAINERS.index(trainer)]
    assert pe.validate(data).passed()
    assert {error.code for error in pe.validate(data, for_trainer=trainer).errors} == {code} - {""}
    if trainer in INSTALLED:
        assert is_read(trainer, given) == (not code)
    if code and quirk in UNMENDED:
        with pytest.raises(pe.PanopticEvalError, match=UNMENDED[quirk]):
            pe.convert(data, ready, for_trainer=trainer)
        assert not ready.exists()
    elif not quirk.startswith("EXIF"):  # photographs are never changed
        written = pe.convert(data, ready, for_trainer=trainer).path
        assert pe.validate(written, for_trainer=trainer).passed(strict=True)
        assert trainer not in INSTALLED or is_read(trainer, ready)


@pytest.mark.parametrize(("text", "number"), [("07", 7), ("01", 2), ("b", 2)])
def test_text_ids_become_numbers_and_are_remembered(tmp_path, text, number):
    data = write_dataset(tmp_path)
    loaders.with_id(text)(tmp_path)
    pe.convert(data, tmp_path / "ready", for_trainer="detectron2")
    images = json.loads((tmp_path / "ready/val.json").read_text())["images"]
    assert [(image["id"], image["original_id"]) for image in images] == [(1, 1), (number, text)]


def test_inputs_that_no_loader_opens(tmp_path):
    pe.convert(DEMO / "gt.json", tmp_path / "all.zip")
    for path, trainer in ((tmp_path / "all.zip", "mmdet"), (DEMO / "gt.json", "libreyolo")):
        assert "PE901" in run("validate", path, "--for", trainer).stdout
    with pytest.raises(pe.PanopticEvalError, match="The trainers are"):
        pe.validate(DEMO / "gt.json", for_trainer="yolo")


def test_splits_get_one_order_of_classes(tmp_path):
    data = pe.split(DEMO / "data.yaml", tmp_path / "v1").path
    edit_json(tmp_path / "v1/val.json", lambda d: d["categories"].insert(0, d["categories"].pop(1)))
    assert [error.code for error in pe.validate(data, for_trainer="mmdet").errors] == ["PE904"]
    result = pe.convert(data, tmp_path / "ready", for_trainer="mmdet")
    assert pe.validate(result.path, for_trainer="mmdet").passed(strict=True)
    assert (same := pe.diff(data, result.path)).agreement == 1 and same.compared == 24
    assert not (tmp_path / "ready/train_images").exists()
    config = pytest.importorskip("mmengine").Config.fromfile(tmp_path / "ready/metadata.json")
    assert config.panoptic.datasets.train.data_root == (tmp_path / "ready").as_posix()
    assert (config.panoptic.things, config.panoptic.stuff) == (4, 5)
    objects = json.loads(Path(config.panoptic.instance_evaluators.val.ann_file).read_text())
    names = config.panoptic.datasets.val.metainfo.thing_classes
    assert [category["name"] for category in objects["categories"]] == names
    if "mmdet" in INSTALLED:
        assert loaders.mmdet_mask_ap(config.panoptic) == 1


@pytest.mark.parametrize("trainer", ["detectron2", "mmdet"])
def test_a_dataset_without_things(tmp_path, trainer):
    data = write_dataset(tmp_path)
    edit_json(tmp_path / "val.json", lambda d: [c.update(isthing=0) for c in d["categories"]])
    written = pe.convert(data, tmp_path / "ready", for_trainer=trainer).path
    assert len(pe.PanopticDataset(written)) == 2


def test_detectron2_gets_class_maps_instances_and_metadata(tmp_path):
    write_dataset(tmp_path)
    edit_json(tmp_path / "val.json", lambda d: d["categories"].reverse())
    warnings = pe.validate(tmp_path / "val.json", for_trainer="detectron2").warnings
    assert [warning.code for warning in warnings] == ["PE905"]
    ready, options = tmp_path / "ready", ("--split", "train", "--image-dir", tmp_path / "photos")
    for force in ((), ("--force",)):
        done = run("convert", tmp_path / "val.json", ready, "--for", "detectron2", *options, *force)
        assert done.exit_code == 0, done.stderr
    metadata = json.loads((ready / "metadata.json").read_text())
    for folder, key, thing in (("semantic", "standard", None), ("stuff", "separated", "things")):
        names = dict(enumerate(metadata[key]["stuff_classes"])) | {255: None}
        found = [names[i] for i in np.asarray(Image.open(ready / f"train_{folder}/1.png")).flat]
        assert found == [thing or "cat"] * 2 + ["sky"] * 2 + [thing or "cat"] * 2 + [
            thing or "dog",
            None,
        ]
        # What SemSegEvaluator and COCOEvaluator assert.
        labels = metadata[key]["stuff_dataset_id_to_contiguous_id"].values()
        assert list(labels) == list(range(len(metadata[key]["stuff_classes"])))
        objects = json.loads((ready / "train_instances.json").read_text())["categories"]
        assert metadata[key]["thing_classes"] == [category["name"] for category in objects]
    if "detectron2" in INSTALLED:
        assert loaders.detectron2_scores(ready, "train") == [100] * 7
    things = pe.diff(ready / "train.json", ready / "train_instances.json", new_from="instances")
    assert things.per_class["new"] == [2, 2, 0, 0] and things.segments["unchanged"] == 4
