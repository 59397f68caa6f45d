"""Every command finds an image under any spelling of its name, and never takes a truth's file
for a prediction."""

import json
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe

COMPOSED = "café"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)
CELLS = {"from_format": "label-maps", "category": "cell"}
TRUTH = np.repeat([[1, 1, 0, 2, 2, 0]], 4, axis=0).astype(np.uint8)
GUESS = np.where(TRUTH == 2, 0, TRUTH).astype(np.uint8)
PQ = 2 / 3


def maps(folder, pixels, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name, "PNG")
    return folder


@pytest.fixture
def truth(tmp_path):
    return maps(tmp_path / "gt", TRUTH, f"{COMPOSED}.png", "b.png")


@pytest.fixture
def guess(tmp_path):
    return maps(tmp_path / "pred", GUESS, f"{DECOMPOSED}.PNG", "b.png")


def test_predictions_lists_and_attributes(truth, guess):
    assert pe.score(truth, guess, **CELLS).pq == pytest.approx(PQ)
    assert pe.score(truth, guess, keep_images=[f"{DECOMPOSED}.JPG"], **CELLS).images == 1
    rows = {f"{DECOMPOSED}.JPG": {"site": "x"}, "b.jpg": {"site": "y"}}
    result = pe.score(truth, guess, by="site", attributes=rows, **CELLS)
    assert result.per_image["site"] == ["y", "x"]


def test_diff(truth, guess):
    images = pe.diff(truth, guess, **CELLS).images
    assert (images["added"], images["removed"], len(images["changed"])) == ([], [], 2)


def test_class_maps(tmp_path, truth):
    classes = maps(tmp_path / "classes", TRUTH.clip(0, 1), f"{DECOMPOSED}.PNG", "b.png")
    categories = [{"id": 1, "name": "cell", "isthing": 1}]
    found = pe.stats(truth, from_format="label-maps", class_dir=classes, categories=categories)
    assert found.things == 4


def test_a_jsons_masks_and_photographs(tmp_path, truth):
    pe.convert(truth, tmp_path / "val.json", **CELLS)
    (tmp_path / f"val/{COMPOSED}.png").rename(tmp_path / f"val/{DECOMPOSED}.PNG")
    photographs = maps(tmp_path / "images", TRUTH, f"{DECOMPOSED}.JPG", "b.jpg")
    dataset = pe.PanopticDataset(tmp_path / "val.json", image_dir=photographs)
    assert [item.image_path.is_file() for item in dataset] == [True, True]
    findings = pe.validate(tmp_path / "val.json").findings
    assert [f.code for f in findings if f.severity != "info" and f.image_id] == ["PE123"]


def test_yolo_labels(tmp_path):
    maps(tmp_path / "images", TRUTH, f"{COMPOSED}.png")
    (tmp_path / "labels").mkdir()
    (tmp_path / f"labels/{DECOMPOSED}.TXT").write_text("0 0 0 0.5 0 0.5 0.9 0 0.9\n")
    (tmp_path / "classes.txt").write_text("cell\n")
    assert pe.stats(tmp_path, from_format="yolo", things="all").things == 1


def test_a_parent_folder_does_not_offer_the_truths_maps(tmp_path, truth):
    with pytest.raises(pe.PanopticEvalError, match="the truth's own mask"):
        pe.score(truth, tmp_path, **CELLS)
    assert pe.score(truth, truth, **CELLS).pq == 1


def test_linked_files_are_not_predictions(tmp_path, truth):
    (tmp_path / "links").mkdir()
    for file in truth.iterdir():
        (tmp_path / "links" / file.name).symlink_to(file)
    with pytest.raises(pe.PanopticEvalError, match="the truth's own mask"):
        pe.score(truth, tmp_path / "links", **CELLS)
    shutil.copytree(truth, tmp_path / "copies")
    assert pe.score(truth, tmp_path / "copies", **CELLS).pq == 1


def test_a_folder_does_not_offer_the_truths_stack(tmp_path):
    (tmp_path / "fold").mkdir()
    np.save(tmp_path / "fold/labels.npy", np.stack([TRUTH, TRUTH.clip(0, 1)], -1)[None])
    with pytest.raises(pe.PanopticEvalError, match="holds only the truth"):
        pe.score(tmp_path / "fold/labels.npy", tmp_path, protocol="conic")


def test_a_yolo_datasets_root_does_not_offer_its_labels(tmp_path):
    maps(tmp_path / "images/val", TRUTH, "a.png")
    (tmp_path / "labels/val").mkdir(parents=True)
    (tmp_path / "labels/val/a.txt").write_text("0 0 0 0.5 0 0.5 0.9 0 0.9\n")
    (tmp_path / "data.yaml").write_text(json.dumps({"val": "images/val", "names": ["cell"]}))
    options = {"from_format": "yolo", "things": "all"}
    with pytest.raises(pe.PanopticEvalError, match="the truth's own mask"):
        pe.score(tmp_path / "data.yaml", tmp_path, **options)
    assert pe.score(tmp_path / "data.yaml", tmp_path / "labels/val", **options).pq == 1
