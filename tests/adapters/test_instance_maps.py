"""Label maps and stacks of masks, as arrays."""

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.adapters import from_label_map, from_masks, label_map_categories, score_label_maps
from tests.adapters.test_model_outputs import segments
from tests.support import CAT, CATEGORIES, DOG, ROAD, SKY

CELLS = label_map_categories("cell")


def cells(count):
    """Cells of 2 × 2 pixels on a grid that holds 400."""
    numbers = np.arange(1, 401).reshape(20, 20)
    return np.kron(np.where(numbers <= count, numbers, 0), [[1, 1, 0], [1, 1, 0], [0, 0, 0]])


@pytest.mark.parametrize("dtype", [np.uint16, np.int64, np.float32])
def test_invented_cells_count_against_the_prediction(dtype):
    gt, pred = cells(100).astype(dtype), cells(400).astype(dtype)
    result = score_label_maps(gt=gt, pred=pred, category="cell")
    assert (result.pq, result.all.n, result.per_class["cell"].fp) == (100 / 250, 1, 300)
    assert result.notices == []
    assert score_label_maps(gt=gt, pred=pred, zero="void").pq == 1


def test_lists_volumes_and_maps_without_objects():
    gts, preds = [cells(0), cells(4)[:9]], [cells(2), cells(4)[:9]]
    assert score_label_maps(gt=gts, pred=preds).pq == 4 / 5
    volume = np.stack([cells(3), cells(3)])
    assert score_label_maps(gt=volume, pred=volume, axes=3).per_class["object"].tp == 3
    assert score_label_maps(gt=[[1, 2, 0]], pred=[[2, 0, 0]]).pq == 2 / 3
    assert segments(from_label_map([[1, 2]])) == [(1, [0]), (1, [1])]


def test_real_nuclei_equal_a_plain_count(shared):
    gts = [np.asarray(Image.open(path)) for path in sorted((shared / "nuclei").glob("*.png"))[:6]]
    preds = [np.roll(gt, (2, 3), (0, 1)) for gt in gts]
    ious, objects = [], 0
    for gt, pred in zip(gts, preds, strict=True):
        table = np.zeros((gt.max() + 1,) * 2)
        np.add.at(table, (gt, pred), 1)
        truths, guesses = table.sum(1), table.sum(0)
        iou = (table / np.maximum(truths[:, None] + guesses - table, 1))[1:, 1:]
        ious += iou[iou > 0.5].tolist()
        objects += np.count_nonzero(truths[1:]) + np.count_nonzero(guesses[1:])
    assert 0.1 < 2 * sum(ious) / objects < 0.9
    assert score_label_maps(gt=gts, pred=preds).pq == pytest.approx(2 * sum(ious) / objects)


def test_foreground_masks():
    gt, mask = cells(4), (cells(4) > 0).astype(np.uint8) * 255
    assert score_label_maps(gt=gt, pred=mask, binary="connected").pq == 1
    assert score_label_maps(gt=gt, pred=mask > 0, binary="whole").per_class["object"].fp == 1
    assert score_label_maps(gt=[gt, gt], pred=[gt, gt.clip(0, 1)]).per_class["object"].fp == 1
    assert from_label_map(cells(1) * 7, zero="void").segment_ids == [7]


@pytest.mark.parametrize("zero", ["background", "void"])
def test_arrays_are_read_as_files_are(zero, tmp_path):
    gt, pred = cells(30), np.roll(cells(90), 3, 1)
    pred[0, :9] = 0
    classes = {"gt": (gt > 0) + gt % 2, "pred": (pred > 0) + (pred > 0) * (pred + 1) % 2}
    classes["gt"][-4:] = 1  # a thing without numbers
    classes["pred"][1, :30] = 0  # numbers without a class
    for side, ids in (("gt", gt), ("pred", pred)):
        for folder, pixels in ((side, ids), (f"{side}_classes", classes[side])):
            (tmp_path / folder).mkdir()
            Image.fromarray(pixels.astype(np.uint16)).save(tmp_path / folder / "0.png")
    folders, reading = (
        (tmp_path / "gt", tmp_path / "pred"),
        {"from_format": "label-maps", "zero": zero},
    )
    files = pe.score(*folders, category="cell", **reading)
    arrays = score_label_maps(gt=gt, pred=pred, category="cell", zero=zero)
    assert (arrays.all, arrays.signature) == (files.all, files.signature) and 0.1 < files.pq < 1

    kinds = label_map_categories("a", "b")
    reading |= {"class_dir": tmp_path / "gt_classes", "pred_class_dir": tmp_path / "pred_classes"}
    files, metric = pe.score(*folders, categories=kinds[:2], **reading), pe.PanopticQuality(kinds)
    gt, pred = (
        from_label_map(ids, kinds, classes=classes[side], zero=zero)
        for side, ids in (("gt", gt), ("pred", pred))
    )
    metric.update(pred=pred, gt=gt)
    assert metric.compute().all == files.all and 0.1 < files.pq < 1


def test_objects_keep_their_numbers():
    panoptic = from_label_map([[0, 1, 7]], CELLS)
    assert panoptic.data[0, 1:].tolist() == [1, 7]
    assert panoptic.to_semantic().tolist() == [[0, 1, 1]]


def test_a_class_map_gives_the_categories():
    kinds, given = label_map_categories("a", "b"), {"classes": [[0, 1, 2, 2, 2]]}
    panoptic = from_label_map([[0, 5, 6, 7, 0]], kinds, **given)
    assert segments(panoptic) == [(0, [0]), (1, [1]), (2, [2]), (2, [3]), (2, [4])]
    assert [r["bbox"][0] for r in panoptic.full_records() if r["iscrowd"]] == [4]
    assert from_label_map([[0, 5, 6, 7, 0]], kinds, zero="void", **given).data[0, 0] == 0


@pytest.mark.parametrize("dtype", [bool, np.float32, np.uint8])
def test_masks_with_labels(dtype):
    masks = np.array([[1, 1, 1, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 1, 0], [0] * 5], dtype)[:, None]
    masks = masks * np.uint8(255) if dtype is np.uint8 else masks
    for stack in (masks, masks[:, None], list(masks)):
        panoptic = from_masks(stack, [SKY, CAT, SKY, DOG], CATEGORIES, iscrowd=[0, 1, 0, 0])
        assert segments(panoptic) == [(CAT, [1]), (SKY, [0, 2, 3])] and panoptic.is_regular
        assert [record["iscrowd"] for record in panoptic.full_records()] == [0, 1]


def test_the_higher_score_lies_on_top_but_things_lie_over_stuff():
    masks = [[[1, 1, 0, 0]], [[0, 1, 1, 0]], [[1, 1, 1, 1]]]
    panoptic = from_masks(masks, [CAT, DOG, ROAD], CATEGORIES, scores=[0.25, 0.5, 1])
    assert segments(panoptic) == [(CAT, [0]), (DOG, [1, 2]), (ROAD, [3])]
    assert [entry["score"] for entry in panoptic.segments_info] == [0.25, 0.5, 1]


def test_pixels_in_no_mask():
    assert from_masks([[[1, 0]]], [1], CELLS).to_semantic().tolist() == [[1, 0]]
    assert from_masks([[[1, 0]]], [1], CELLS[:1], zero="void").to_semantic().tolist() == [[1, -1]]
    assert not from_masks(np.zeros((0, 2, 2)), [], CATEGORIES).data.any()


@pytest.mark.parametrize(
    ("read", "words"),
    [
        (lambda: from_label_map([[0, 1]], CELLS[:1]), 'label_map_categories.*zero="void"'),
        (lambda: from_label_map([[0, 1]], label_map_categories("a", "b")), "classes="),
        (lambda: from_label_map([[0, 1]], zero="ignore"), '"background" or "void"'),
        (lambda: from_label_map([[0, -1]]), "holds -1"),
        (lambda: from_label_map([[0, 0.5]]), "integers, not 0.5"),
        (lambda: from_label_map(cells(3) > 0), '(?s)3 separate blobs.*binary="connected".*"whole"'),
        (lambda: from_label_map(np.ones((2, 2, 2)), axes=3), "volume has one value"),
        (lambda: from_label_map([[1]], binary=True), '"connected" or "whole"'),
        (lambda: from_label_map(np.ones((4, 4, 3), int)), "axes=3"),
        (lambda: from_label_map([[0, 1]], classes=[[1]]), "classes has shape"),
        (lambda: from_label_map([[0, 1]], classes=[[0, 9]]), "class 9"),
        (lambda: score_label_maps(gt=[cells(1)], pred=[]), "1 maps in gt, but 0"),
        (lambda: score_label_maps(gt=cells(1), pred=cells(1)[1:]), "PE4"),
        (lambda: from_masks([[[1]], [[1]]], [CAT, CAT], CATEGORIES), "0 and 1 overlap.*scores="),
        (lambda: from_masks([[[0.9, 0.1]]], [CAT], CATEGORIES), "threshold"),
        (lambda: from_masks([[[0, 1, 255]]], [CAT], CATEGORIES), "padding"),
        (lambda: from_masks([[1, 0]], [CAT], CATEGORIES), r"\(N, H, W\)"),
        (lambda: from_masks([[[1]]], [CAT, DOG], CATEGORIES), "one category_id each"),
        (lambda: from_masks([[[1]]], [CAT], CATEGORIES, scores=[np.nan]), "scores"),
        (lambda: from_masks([[[1]]], [0], CATEGORIES), "class 0"),
        (lambda: from_masks([[[1]]], [CAT], CATEGORIES[:2]), 'zero="void"'),
    ],
)
def test_refusals(read, words):
    with pytest.raises(pe.PanopticEvalError, match=words):
        read()
