"""Image ids and class numbers that could mean two things: the files decide, or the user does."""

import json

import pytest

import panopticeval as pe
from tests.conversion_support import box, load, rle, save
from tests.formats.exports import write
from tests.formats.test_misreadings import LEFT, RIGHT, instances, labelme, result, row
from tests.grid import cells
from tests.grid.scene import draw
from tests.grid.stage import Stage
from tests.support import run

ANIMALS = {1: "cat", 2: "dog", 3: "fox"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def answers(*words):
    """The options on each completed command with which a refusal ends."""
    done = run(*words)
    assert done.exit_code == 2
    given = " ".join(map(str, words))
    return [line.partition(given)[2].strip() for line in done.output.splitlines() if given in line]


# Rooms


def test_only_the_user_knows_that_rooms_have_the_other_datasets_classes(tmp_path):
    """S3DIS's 0 to 13 are among ScanNet's 0 to 20, and predictions are named as their truth."""
    truth, pred, _ = Stage(cells.plainest("scannet", "s3dis"), draw()).write(tmp_path / "a")
    _, own, _ = Stage(cells.plainest("scannet", "scannet"), draw()).write(tmp_path / "b")
    assert "PE701" in [notice.code for notice in pe.score(truth, pred).notices]
    assert pe.score(truth, pred, pred_from="s3dis").pq == pe.score(truth, own).pq


def test_a_class_beyond_s3dis_asks_whether_it_is_scannets(tmp_path):
    truth, pred, _ = Stage(cells.plainest("s3dis", "scannet"), draw()).write(tmp_path)
    with pytest.raises(pe.Refused, match='pred_from="scannet"'):
        pe.score(truth, pred)
    assert pe.score(truth, pred, pred_from="scannet").pq > 0


# Bare results


def two_images(folder, files, names=ANIMALS):
    """Image 1 shows the first class, and image 2 the last."""
    objects = [result(1, min(names), LEFT), result(2, max(names), RIGHT)]
    return instances(folder / "gt.json", names, objects, files)


def test_ids_that_fit_as_stems_too_are_asked_about(tmp_path):
    gt = two_images(tmp_path, ["002.jpg", "001.jpg"])
    by_stem = write(tmp_path / "stems.json", [result(2, 0, LEFT), result(1, 2, RIGHT)])
    by_id = write(tmp_path / "ids.json", [result(1, 1, LEFT), result(2, 3, RIGHT)])
    for pred in (by_stem, by_id):
        with pytest.raises(pe.PanopticEvalError, match=r"jpg as an id, but .* as a name"):
            pe.score(gt, pred, from_format="instances")
    assert answers("score", gt, by_id) == ["--pred-from instances", "--pred-from ultralytics"]
    assert pe.score(gt, by_stem, pred_from="ultralytics").pq == 1
    assert pe.score(gt, by_id, pred_from="instances").pq == 1


@pytest.mark.parametrize("options", [{}, {"keep_images": [1]}])
@pytest.mark.parametrize(
    "names", [ANIMALS, {0: "cat", 1: "dog", 2: "fox"}, {5: "a", 7: "b", 9: "c"}]
)
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("stems", [(2, 7), ("yard", 7), ("yard", "gate")])
def test_ids_that_fit_only_as_stems_are_ultralytics(tmp_path, stems, first, names, options):
    gt = two_images(tmp_path, [f"{stem:0>3}.jpg" for stem in stems], names)
    found = [result(stems[0], first, LEFT), result(stems[1], first + 2, RIGHT)]
    assert pe.score(gt, write(tmp_path / "p.json", found), **options).pq == 1


def test_ids_that_fit_only_as_ids_are_ids(tmp_path):
    gt = two_images(tmp_path, ["000.jpg", "001.jpg"])
    pred = write(tmp_path / "p.json", [result(1, 1, LEFT), result(2, 3, RIGHT)])
    assert pe.score(gt, pred).pq == 1


def test_predictions_for_more_images_are_asked_about_too(tmp_path):
    gt = two_images(tmp_path, ["003.jpg", "001.jpg"])
    pred = write(tmp_path / "p.json", [result(i, 3, LEFT) for i in (1, 2, 3)])
    with pytest.raises(pe.PanopticEvalError, match="ultralytics"):
        pe.score(gt, pred)


@pytest.mark.parametrize("ids", [(1, 2), (2, 1)])
def test_the_sizes_of_masks_tell_ids_from_stems(tmp_path, ids):
    document = load(two_images(tmp_path, ["002.jpg", "001.jpg"]))
    document["images"][1]["width"] = 50
    document["annotations"][1]["segmentation"] = rle(box(*RIGHT, (40, 50)))
    found = [one | {"image_id": i} for one, i in zip(document["annotations"], ids, strict=True)]
    assert (
        pe.score(write(tmp_path / "gt.json", document), write(tmp_path / "p.json", found)).pq == 1
    )


def test_classes_that_fit_from_zero_and_from_one_are_asked_about(tmp_path):
    gt = instances(tmp_path / "gt.json", ANIMALS, [result(1, 2, LEFT)], ["007.jpg"])
    pred = write(tmp_path / "p.json", [result(7, 1, LEFT)])
    with pytest.raises(pe.PanopticEvalError, match="class 1 may be 'cat' or 'dog'"):
        pe.score(gt, pred)
    assert pe.score(gt, pred, pred_ids="names").pq == 1


def test_results_are_not_converted_under_other_images_or_classes(tmp_path):
    pred = write(tmp_path / "p.json", [result(2, 1, LEFT), result(1, 3, RIGHT)])
    gt = two_images(tmp_path, ["002.jpg", "001.jpg"], {0: "cat", 1: "dog", 2: "fox"})
    with pytest.raises(pe.PanopticEvalError, match='from_format="ultralytics"'):
        pe.convert(pred, "out.json", images=gt, things="all")
    pe.convert(pred, "out.json", "ultralytics", images=gt, things="all")
    assert pe.score(gt, "out.json").pq == 1
    pred = write(tmp_path / "p.json", [result(8, 1, LEFT), result(9, 2, RIGHT)])
    gt = two_images(tmp_path, ["008.jpg", "009.jpg"], {0: "cat", 1: "dog", 2: "fox"})
    with pytest.raises(pe.PanopticEvalError, match="may not be category ids"):
        pe.convert(pred, "other.json", images=gt, things="all")


# Copies of files that only name their classes


@pytest.fixture
def named(tmp_path):
    """A LabelMe truth, and a perfect model whose classes are dog and then cat."""
    for stem, corners in (("a", LEFT), ("b", (0, 0, 12, 12))):
        labelme(tmp_path / f"drawn/{stem}.json", ("dog", corners), ("cat", RIGHT))
        write(tmp_path / f"labels/{stem}.txt", f"{row(0, corners)}\n{row(1, RIGHT)}")
    return tmp_path / "drawn"


COPIES = {
    "panoptic": lambda source: pe.convert(source, "copy.json"),
    "instances": lambda source: pe.convert(source, "copy.json", to_format="instances"),
    "twice": lambda source: pe.convert(pe.convert(source, "first.json").path, "copy.json"),
    "split": lambda source: pe.split(source, "copy", ratios="train=0.5,val=0.5"),
    "merge": lambda source: pe.merge([source], "copy.json"),
    "repair": lambda source: pe.repair(pe.convert(source, "first.json").path, "copy.json"),
}


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_a_copy_asks_for_the_models_order_as_its_source_does(named, copy):
    truth = copy(named).path
    with pytest.raises(pe.PanopticEvalError, match="only name them"):
        pe.score(truth, "labels")
    assert pe.score(truth, "labels", categories=["dog", "cat"]).pq == 1
    assert pe.score(truth, "labels", pred_ids="names").pq == 0


def test_a_copy_with_the_models_order_asks_nothing(named):
    for name, source in (("a.json", named), ("b.json", pe.convert(named, "copy.json").path)):
        assert pe.score(pe.convert(source, name, categories=["dog", "cat"]).path, "labels").pq == 1


def test_a_copy_takes_its_own_ids_but_not_ultralytics_places(named, tmp_path):
    truth = pe.convert(named, "copy.json").path
    ids = pe.convert(named, "ids.json", to_format="instances", results=True).path
    assert pe.score(truth, ids).pq == 1
    places = [one | {"file_name": f"{one['image_id']}.jpg"} for one in load(ids)]
    with pytest.raises(pe.PanopticEvalError, match="only name them"):
        pe.score(truth, write(tmp_path / "predictions.json", places))


def test_a_copy_does_not_lend_its_order_to_a_conversion(named):
    truth = pe.convert(named, "copy.json").path
    with pytest.raises(pe.PanopticEvalError, match="only name them"):
        pe.convert("labels", "pred.json", images=truth)
    pe.convert("labels", "pred.json", images=truth, categories=["dog", "cat"])
    assert pe.score(truth, "pred.json").pq == 1


# Converting


@pytest.fixture
def with_splits(tmp_path):
    labelme(tmp_path / "export/train/a.json", ("cat", LEFT))
    labelme(tmp_path / "export/val/b.json", ("cat", RIGHT))
    return "export"


def test_convert_leaves_no_split_out_unasked(with_splits, tmp_path):
    assert answers("convert", with_splits, "out.json") == ["--split train", "--split val"]
    assert answers("convert", with_splits, "maps", "--to", "semantic")[-1] == "--split all"
    assert not (tmp_path / "out.json").exists()
    assert pe.convert(with_splits, "out.json", split="train").images == 1
    assert pe.merge([with_splits], "joined.json").images == 2
    assert pe.convert(pe.convert(with_splits, "each").path, "val.json").images == 1  # a data.yaml


@pytest.mark.parametrize("results", [False, True])
def test_convert_counts_the_segments_that_it_writes(named, results):
    done = pe.convert(named, "out.json", to_format="instances", results=results)
    written = json.loads(done.path.read_text())
    assert done.segments == len(written if results else written["annotations"]) == 4


# Asking once


def test_validate_asks_about_both_sides_at_once(tmp_path):
    for name in ("gt/a.png", "pred/masks/a_pred.png", "pred/masks/a_mask.png"):
        save(tmp_path / name, [[1, 0, 2]])
    completed = answers("validate", "gt", "--pred", "pred")
    assert completed == answers("score", "gt", "pred")
    assert "--from label-maps --pred-suffix _mask" in completed
