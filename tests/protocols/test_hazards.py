"""Inputs on which the official code crashes or misleads, and files as users keep them."""

import json
import shutil
import tracemalloc

import numpy as np
import pytest

import panopticeval as pe
from panopticeval.formats import nuscenes, stacks
from tests.protocols.support import PROTOCOLS, figures, near, sample, save, saved, scored
from tests.support import run


def files(protocol, folder, count=8):
    return saved(protocol, folder, *sample(protocol, count))


def refusal(protocol, gt, pred, **options):
    with pytest.raises(pe.PanopticEvalError) as error:
        pe.score(gt, pred, protocol=protocol, **options)
    return str(error.value)


@pytest.mark.parametrize("protocol", ["semantickitti", "hovernet", "stardist"])
def test_files_pair_by_name(tmp_path, protocol):
    gt, pred = files(protocol, tmp_path)
    first = min(path for path in pred.rglob("*") if path.is_file())
    first.rename(first.with_stem("000099"))
    assert "has no prediction" in refusal(protocol, gt, pred)
    gts, preds = sample(protocol)
    rest = pe.score(gt, pred, protocol=protocol, missing="skip")
    assert figures(rest)["official"] == scored(protocol, gts[1:], preds[1:]).official


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_zip_scores_as_its_folder(tmp_path, protocol):
    folders = files(protocol, tmp_path)
    zips = [shutil.make_archive(str(folder), "zip", folder) for folder in folders]
    assert figures(pe.score(*zips, protocol=protocol)) == figures(
        pe.score(*folders, protocol=protocol)
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("kept", [0, 3, 0.5])
def test_a_file_cut_short_is_refused_by_name(tmp_path, protocol, kept):
    gt, pred = files(protocol, tmp_path, 2)
    first = min(path for path in pred.rglob("*") if path.is_file())
    data = first.read_bytes()
    first.write_bytes(data[: kept if kept != 0.5 else len(data) // 2])
    assert first.name in refusal(protocol, gt, pred)


@pytest.mark.parametrize("protocol", ["semantickitti", "nuscenes"])
def test_an_empty_scan_adds_nothing(tmp_path, protocol):
    gts, preds = sample(protocol, 3)
    more = [*gts, gts[0][:0]], [*preds, preds[0][:0]]
    expected = scored(protocol, gts, preds).official
    assert pe.score(*saved(protocol, tmp_path, *more), protocol=protocol).official == expected
    assert scored(protocol, *more).official == expected


@pytest.mark.parametrize(("label", "words"), [(9, "learning_map_inv"), (400, "class 400")])
def test_kitti_refuses_classes_that_are_not_raw(tmp_path, label, words):
    scans = [np.full(60, 40, "<u4")], [np.full(60, label, "<u4")]
    assert words in refusal("semantickitti", *saved("semantickitti", tmp_path, *scans))


@pytest.mark.parametrize("kind", ["u4", "i4", "i8"])
def test_kitti_scores_the_largest_instance(kind):
    scan = np.full(60, 65535 << 16 | 10, "u4").astype(kind)
    assert scored("semantickitti", [scan], [scan]).per_class["car"].pq == 1


def test_kitti_scores_sequence_08_unless_told_otherwise(tmp_path):
    gts, preds = sample("semantickitti")
    root = save("semantickitti", save("semantickitti", tmp_path, gts, "gt"), preds, "pred")
    shutil.copytree(root / "sequences/08/labels", root / "sequences/03/labels")
    expected = scored("semantickitti", gts, preds).official
    flat = shutil.copytree(root / "sequences/08/predictions", tmp_path.parent / "flat")
    for pred in (root, root / "sequences/08/predictions", flat):
        assert pe.score(root, pred, protocol="semantickitti").official == expected
    assert "has no prediction" in refusal("semantickitti", root, root, split="3,8")
    assert "no labels of sequence '00'" in refusal("semantickitti", root, root, split="train")


def test_nuscenes_scores_whole_predicted_scenes_and_counts_them(tmp_path, monkeypatch):
    monkeypatch.setattr(nuscenes, "_PIECE_BYTES", 50)  # less than a record
    gts, preds = sample("nuscenes", 16)
    gt, pred = saved("nuscenes", tmp_path, gts, preds[:12])
    result = pe.score(gt, pred, protocol="nuscenes")
    assert result.official == scored("nuscenes", gts[:12], preds[:12]).official
    assert (result.details["scenes"], [n.code for n in result.notices]) == (3, ["PE803"])
    assert "12 images in 3 scenes" in str(result)
    (pred / "panoptic/mini_val/5_panoptic.npz").unlink()
    assert "scene-1 is incomplete: it lacks 1 of its 4 images ('5')" in refusal(
        "nuscenes", gt, pred
    )
    assert pe.score(gt, pred, protocol="nuscenes", missing="empty").images == 12


def test_nuscenes_refuses_fine_classes_two_splits_and_broken_tables(tmp_path):
    gt, pred = files("nuscenes", tmp_path)
    assert "holds class 17" in refusal("nuscenes", gt, gt)
    shutil.copytree(pred / "panoptic/mini_val", pred / "panoptic/val")
    assert "Choose one folder" in refusal("nuscenes", gt, pred)
    assert pe.score(gt, pred, protocol="nuscenes", split="val").images == 8
    table = gt / "v1.0-mini/panoptic.json"
    table.write_text(table.read_text()[:-30])
    assert "panoptic.json" in refusal("nuscenes", gt, pred, split="val")


def test_bdd100k_scores_many_segments_and_none_and_refuses_two_classes(tmp_path):
    many = np.zeros((1, 300, 4), np.uint8)
    many[..., 0], many[..., 2], many[..., 3] = 35, *np.divmod(np.arange(1, 301), 256)
    gt, pred = saved("bdd100k", tmp_path, [many] * 3, [many, 0 * many])
    car = pe.score(gt, pred, protocol="bdd100k").per_class["car"]
    assert (car.tp, car.fn) == (300, 600)
    assert "has no prediction" in refusal("bdd100k", gt, pred, missing="error")
    many[0, 1] = (31, 0, 0, 1)
    assert "id 1 has two values" in refusal("bdd100k", gt, save("bdd100k", pred, [many], "pred"))


@pytest.mark.parametrize("protocol", ["pannuke", "conic"])
@pytest.mark.parametrize("lengths", [(4, 3), (3, 4)])
def test_stacks_of_two_lengths_are_refused(tmp_path, protocol, lengths):
    sides = (images[:length] for images, length in zip(sample(protocol), lengths, strict=True))
    assert "PE801" in refusal(protocol, *saved(protocol, tmp_path, *sides), missing="skip")


@pytest.mark.parametrize("kind", ["u1", ">i4", "f4", "f2", "fortran"])
def test_a_stack_of_any_type_scores_alike(tmp_path, kind):
    gt, pred = files("pannuke", tmp_path)
    expected, stack = pe.score(gt, pred, protocol="pannuke"), np.load(pred / "masks.npy")[..., :5]
    np.save(
        pred / "masks.npy", np.asfortranarray(stack) if kind == "fortran" else stack.astype(kind)
    )
    assert pe.score(gt, pred, protocol="pannuke") == expected


@pytest.mark.parametrize("protocol", ["pannuke", "hovernet", "stardist"])
@pytest.mark.parametrize("value", [-1, 0.5, np.nan])
def test_labels_are_whole_numbers_from_zero(tmp_path, protocol, value):
    gts, preds = sample(protocol, 1)
    preds[0] = preds[0].astype(float)
    preds[0].flat[0] = value
    assert "PE627" in refusal(protocol, *saved(protocol, tmp_path, gts, preds))


def test_a_stack_is_read_in_pieces(tmp_path):
    stack = np.zeros((64, 128, 128, 6))
    stack[:, 9:30, 9:30, 1] = 1
    gt, pred = saved("pannuke", tmp_path, stack, stack)
    pe.score(gt, pred, protocol="pannuke", workers=1)
    tracemalloc.start()
    pe.score(gt, pred, protocol="pannuke", workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stack.nbytes / 10


def test_a_large_stack_that_cannot_be_read_in_pieces_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(stacks, "_MOST_BYTES_HELD", 1000)
    gt, pred = files("conic", tmp_path)
    assert "unzipped" in refusal("conic", gt, shutil.make_archive(str(pred), "zip", pred))
    np.save(pred / "labels.npy", np.asfortranarray(np.load(pred / "labels.npy")))
    assert "C order" in refusal("conic", gt, pred)


def test_pannuke_scores_a_hidden_nucleus_in_its_class_only():
    image = np.zeros((4, 4, 6))
    image[..., 0], image[..., 3] = np.pad([[5]], (0, 3)), 9  # and there is no background
    pred = image * (np.arange(6) == 3)
    assert scored("pannuke", [image], [pred]).official == near({"mPQ": 0.5, "bPQ": 1}, 2e-6)


def test_pannuke_needs_known_tissues_and_finds_them_as_downloaded(tmp_path):
    gt, pred = files("pannuke", tmp_path, 2)
    expected, fold = pe.score(gt, pred, protocol="pannuke").official, tmp_path / "Fold 1"
    for name, folder in (("masks.npy", "masks/fold1"), ("types.npy", "images/fold1")):
        shutil.copy(gt / name, save("stardist", fold / folder, [], "gt"))
    for truth in (fold, fold / "masks/fold1/masks.npy"):
        assert pe.score(truth, pred, protocol="pannuke").official == expected
    np.save(gt / "types.npy", ["Breast", "breast"])
    assert "no tissue 'breast'" in refusal("pannuke", gt, pred)
    np.save(gt / "types.npy", ["Breast"])
    assert "names 1 tissue, for 2 images" in refusal("pannuke", gt, pred)
    (gt / "types.npy").unlink()
    assert "no types.npy" in refusal("pannuke", gt, pred)


def test_conic_refuses_swapped_channels(tmp_path):
    gts, preds = sample("conic")
    swapped = saved("conic", tmp_path, gts, [pred[..., ::-1] for pred in preds])
    assert "the second the classes" in refusal("conic", *swapped)


def test_hovernet_scores_empty_and_full_maps():
    full, empty = np.ones((3, 3), int), np.zeros((3, 3), int)
    result = scored("hovernet", [full, full, empty], [full, empty, empty])
    assert result.official == near(dict.fromkeys(result.official, 0.5), 1e-6)
    assert [notice.code for notice in result.notices] == ["PE804"]


def test_stardist_matches_at_exactly_one_half_and_refuses_threshold_zero(tmp_path):
    gt, pred = saved("stardist", tmp_path, [np.array([[1, 1, 1, 1]])], [np.array([[1, 1, 2, 2]])])
    official = json.loads(run("score", gt, pred, "--protocol", "stardist", "--json").stdout)[
        "official"
    ]
    assert [official["0.5"][key] for key in ("tp", "fp", "fn")] == [1, 1, 0]
    assert "greater than 0" in refusal("stardist", gt, pred, iou=0)


def test_a_volume_of_touching_cells_is_not_one_table():
    gt = np.arange(1, 5001).repeat(10)[None]
    pred = np.roll(gt, 4)
    assert scored("stardist", [gt], [pred], iou=0.1).official["0.1"]["tp"] == 5000
