"""Perfect predictions in another format score 1 or are refused; they never score anything else."""

import json

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe

SIZE = 40
CELL = [{"id": 1, "name": "cell", "isthing": 1}]
ANIMALS = [{"id": i, "name": n, "isthing": 1} for i, n in enumerate(["ant", "bee", "cat", "dog"])]


def square(place):
    """A mask with one object, which no other place's touches."""
    mask = np.zeros((SIZE, SIZE), np.uint8)
    mask[:10, 10 * place : 10 * place + 10] = 1
    return mask


def corners(place):
    left, right = 10 * place, 10 * place + 10
    return [left, 0, right, 0, right, 10, left, 10]


def write_maps(folder, masks):
    folder.mkdir(exist_ok=True)
    for name, mask in masks.items():
        Image.fromarray(mask).save(folder / f"{name}.png")
    return folder


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path


def listed(photographs):
    size = {"height": SIZE, "width": SIZE}
    return [{"id": i, "file_name": f"{name}.jpg", **size} for i, name in photographs.items()]


def write_panoptic(path, ids, **more):
    """Its masks are named after the ids. The n-th image has its object in the n-th place."""
    write_maps(path.with_suffix(""), {i: square(at) for at, i in enumerate(ids)})
    entry = {"segments_info": [{"id": 1, "category_id": 1}]}
    annotations = [{"image_id": i, "file_name": f"{i}.png", **entry} for i in ids]
    return write_json(path, {"annotations": annotations, **more})


def results(ids, classes=(1, 1, 1, 1)):
    return [
        {"image_id": i, "category_id": classes[at], "segmentation": [corners(at)]}
        for at, i in enumerate(ids)
    ]


def write_instances(path, photographs, categories=CELL, classes=(1, 1, 1, 1)):
    document = {"images": listed(photographs), "annotations": results(photographs, classes)}
    return write_json(path, document | {"categories": categories})


def write_yolo(folder, classes):
    folder.mkdir()
    for at, (name, index) in enumerate(classes.items()):
        numbers = " ".join(str(value / SIZE) for value in corners(at))
        (folder / f"{name}.txt").write_text(f"{index} {numbers}\n")
    return folder


def write_labelme(folder, labels):
    folder.mkdir()
    for at, (name, label) in enumerate(labels.items()):
        shape = {"label": label, "points": np.reshape(corners(at), (4, 2)).tolist()}
        page = {"shapes": [shape], "imageHeight": SIZE, "imageWidth": SIZE}
        write_json(folder / f"{name}.json", page)
    return folder


# Numbered photographs, whose ids were given in another order: as when "10" sorts before "2".
SHUFFLED = {1: 1, 2: 3, 3: 2}
MAPS = {"pred_from": "label-maps", "category": "cell"}


def test_masks_named_after_their_ids_are_not_taken_for_photographs(tmp_path):
    truth = write_instances(tmp_path / "gt.json", SHUFFLED)
    pred = write_panoptic(tmp_path / "pred.json", SHUFFLED)
    assert pe.score(truth, pred, from_format="instances", pred_from="panoptic").pq == 1


def test_photographs_pair_with_photographs(tmp_path):
    truth = write_panoptic(tmp_path / "gt.json", SHUFFLED, images=listed(SHUFFLED), categories=CELL)
    pred = write_instances(tmp_path / "pred.json", {0: 1, 1: 3, 2: 2})
    assert pe.score(truth, pred, pred_from="instances").pq == 1


def test_files_that_fit_by_id_and_by_photograph_are_refused_until_converted(tmp_path):
    truth = write_panoptic(tmp_path / "gt.json", SHUFFLED, images=listed(SHUFFLED), categories=CELL)
    for kind, names, more in (("ids", [1, 2, 3], {}), ("names", [1, 3, 2], {"images": truth})):
        maps = write_maps(tmp_path / kind, {name: square(at) for at, name in enumerate(names)})
        with pytest.raises(pe.PanopticEvalError, match="image 3 by id, but image 2 by"):
            pe.score(truth, maps, **MAPS)
        converted = tmp_path / f"by-{kind}.json"
        pe.convert(maps, converted, "label-maps", category="cell", zero="void", **more)
        assert pe.score(truth, converted).pq == 1


@pytest.mark.parametrize("names", [[0, 1, 2], [1, 2, 3]], ids=["photographs", "masks"])
def test_the_one_reading_that_pairs_all_images_is_taken(tmp_path, names):
    photographs = {1: 0, 2: 1, 3: 2}
    images = listed(photographs)
    truth = write_panoptic(tmp_path / "gt.json", photographs, images=images, categories=CELL)
    maps = write_maps(tmp_path / "maps", {name: square(at) for at, name in enumerate(names)})
    assert pe.score(truth, maps, **MAPS).pq == 1


def test_equal_ids_do_not_pair_other_photographs(tmp_path):
    truth = write_instances(tmp_path / "gt.json", {1: "a", 2: "b"})
    pred = write_instances(tmp_path / "pred.json", {1: "y", 2: "z"})
    with pytest.raises(pe.Refused, match=r"y\.jpg.*a\.jpg"):
        pe.score(truth, pred, from_format="instances")


def test_results_that_are_numbered_from_0_are_refused(tmp_path):
    truth = write_instances(tmp_path / "gt.json", {1: "a", 2: "b", 3: "c"})
    pred = write_json(tmp_path / "pred.json", results([0, 1, 2]))
    with pytest.raises(pe.Refused, match="image 3: has no prediction"):
        pe.score(truth, pred, from_format="instances")
    assert pe.score(truth, pred, from_format="instances", missing="empty").pq == 0
    assert pe.score(truth, write_json(pred, results([1, 2])), from_format="instances").pq == 0.8


def test_cellposes_truth_is_not_scored_against_itself(tmp_path):
    wells = write_maps(tmp_path / "wells", {"a_masks": square(0), "a_cp_masks": square(1)})
    options = {"from_format": "label-maps", "category": "cell", "suffix": "_masks"}
    with pytest.raises(pe.PanopticEvalError, match='pred_suffix="_cp_masks"'):
        pe.score(wells, wells, **options)
    assert pe.score(wells, wells, **options, pred_suffix="_cp_masks").pq == 0


@pytest.mark.parametrize("mapping", [{"ant": None}, {"bee": "ant"}])
def test_a_mapping_does_not_renumber_predicted_indices(tmp_path, mapping):
    truth = write_instances(tmp_path / "gt.json", {1: "a", 2: "b", 3: "c"}, ANIMALS, [0, 1, 2])
    pred = write_yolo(tmp_path / "labels", {"a": 0, "b": 1, "c": 2})
    assert pe.score(truth, pred, from_format="instances", pred_from="yolo", mapping=mapping).pq == 1


def test_a_mapping_renames_the_predictions_own_names(tmp_path):
    truth = write_labelme(tmp_path / "gt", {"a": "ant", "b": "bee"})
    pred = write_labelme(tmp_path / "pred", {"a": "bee", "b": "bee"})
    result = pe.score(truth, pred, from_format="labelme", things="all", mapping={"bee": "insect"})
    assert result.pq == pytest.approx(1 / 3)


def test_predictions_in_the_truths_format_hold_indices_if_it_does(tmp_path):
    categories = [{"id": i + 1, "name": f"c{i}", "isthing": 1} for i in range(4)]
    maps = write_maps(tmp_path / "maps", {"a": np.where(square(0), 21, 31).astype(np.uint8)})
    options = {"divisor": 10, "categories": categories, "from_ids": "contiguous"}
    assert pe.score(maps, maps, from_format="label-maps", **options).pq == 1


def test_a_predicted_background_is_the_truths_stuff_of_that_name(tmp_path):
    maps = write_maps(tmp_path / "maps", {"a": square(0)})
    truth = tmp_path / "gt.json"
    pe.convert(maps, truth, "label-maps", category="cell")
    document = json.loads(truth.read_text())
    del document["categories"][1]["isbackground"]
    assert pe.score(write_json(truth, document), maps, **MAPS).pq == 1


def test_numbers_are_not_read_against_labels_that_have_none(tmp_path):
    truth = write_labelme(tmp_path / "gt", {"a": "dog", "b": "cat"})
    pred = write_yolo(tmp_path / "labels", {"a": 0, "b": 1})
    options = {"from_format": "labelme", "things": "all", "pred_from": "yolo"}
    with pytest.raises(pe.PanopticEvalError, match="categories="):
        pe.score(truth, pred, **options)
    assert pe.score(truth, pred, **options, categories=["dog", "cat"]).rq == 1


def test_a_class_one_too_high_is_not_the_background(tmp_path):
    """Ultralytics' predictions.json counts its classes from 1."""
    images = write_json(tmp_path / "images.json", {"images": listed({1: "a"})})
    truth = write_yolo(tmp_path / "labels", {"a": 0})
    options = {"from_format": "yolo", "pred_from": "instances", "images": images}
    options |= {"categories": ["cell"], "things": "all"}
    assert pe.score(truth, write_json(tmp_path / "0.json", results([1], [0])), **options).pq == 1
    with pytest.raises(pe.Refused, match="class 1 is not among"):
        pe.score(truth, write_json(tmp_path / "1.json", results([1], [1])), **options)


@pytest.mark.parametrize("option", ["pred_dir", "pred_class_dir"])
def test_two_models_do_not_share_one_folder(tmp_path, option):
    truth = write_panoptic(tmp_path / "gt.json", [1], categories=CELL)
    with pytest.raises(pe.PanopticEvalError, match="model"):
        pe.compare(truth, truth, truth, **{option: tmp_path / "gt"})


def test_a_folder_of_predictions_does_not_offer_the_truths_own_maps(tmp_path):
    both = write_maps(tmp_path / "both", {"a_gt": square(0), "a_pred": square(1)})
    inner = write_maps(both / "inner", {"b": square(0)})
    options = {"from_format": "label-maps", "category": "cell"}
    with pytest.raises(pe.PanopticEvalError, match="the truth's own mask"):
        pe.score(both, both, suffix="_gt", **options)
    assert pe.score(both, both, suffix="_gt", pred_suffix="_pred", **options).pq == 0
    (both / "a_gt.png").unlink()
    with pytest.raises(pe.PanopticEvalError, match="the truth's own mask"):
        pe.score(inner, both, **options)
