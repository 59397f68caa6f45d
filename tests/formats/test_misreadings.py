"""Files that could be read as something else: each gives the right number, or is refused."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval import adapters
from tests.conversion_support import box, load, rle, save
from tests.formats.exports import write
from tests.support import seg, write_json

SIZE = (40, 40)
LEFT, RIGHT = (0, 0, 10, 10), (20, 20, 30, 30)
THINGS = [{"id": i, "name": n, "isthing": 1} for i, n in enumerate(["person", "car", "truck"], 1)]
YOLO = {"from_format": "yolo", "things": "all"}
INSTANCES = {"from_format": "instances", "things": "all"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def painted(*values_and_boxes):
    pixels = np.zeros(SIZE, np.int32)
    for value, corners in values_and_boxes:
        pixels[box(*corners, SIZE)] = value
    return pixels


def row(label, corners, *more):
    top, left, bottom, right = (side / 40 for side in corners)
    return " ".join(map(str, [label, left, top, right, top, right, bottom, left, bottom, *more]))


def yolo_set(root, labels, names="[car]"):
    write(root / "data.yaml", f"val: images/val\nnames: {names}\n")
    for stem, rows in labels.items():
        save(root / f"images/val/{stem}.jpg", np.zeros((*SIZE, 3)))
        write(root / f"labels/val/{stem}.txt", "\n".join(rows))
    return root / "data.yaml"


def result(image_id, category_id, corners, **more):
    mask = rle(box(*corners, SIZE))
    return {"image_id": image_id, "category_id": category_id, "segmentation": mask, **more}


def instances(path, names, objects, files=("a.jpg",), **more):
    document = {
        "categories": [{"id": i, "name": name} for i, name in names.items()],
        "images": [
            {"id": i, "file_name": name, "height": 40, "width": 40}
            for i, name in enumerate(files, 1)
        ],
        "annotations": objects,
    }
    return write(path, document | more)


def labelme(path, *labels_and_boxes):
    shapes = [
        {"label": label, "points": [[x, y], [right - 1, bottom - 1]], "shape_type": "rectangle"}
        for label, (y, x, bottom, right) in labels_and_boxes
    ]
    return write(path, {"shapes": shapes, "imageHeight": 40, "imageWidth": 40}).parent


def pixels_by_name(dataset, **options):
    return {c.name: c.pixels for c in pe.stats(dataset, **options).per_class if c.pixels}


def counts(scored):
    return {
        c.name: (c.tp, c.fp, c.fn) for c in scored.per_class if c.isthing and c.tp + c.fp + c.fn
    }


# Categories


def test_a_merged_last_class_does_not_become_the_background(tmp_path):
    for side in ("gt", "pred"):
        save(tmp_path / side / "a.png", painted((2001, LEFT), (3001, RIGHT)), np.uint16)
    options = {"divisor": 1000, "categories": THINGS, "mapping": {"truck": "car"}}
    assert counts(pe.score("gt", "pred", from_format="label-maps", **options)) == {"car": (2, 0, 0)}


@pytest.mark.parametrize("pred_categories", [THINGS, None])
@pytest.mark.parametrize("listed", [THINGS, THINGS[:2]])
def test_a_mapping_reaches_predictions_beside_categories(tmp_path, listed, pred_categories):
    image = [([[1, 2]], [seg(1, 2), seg(2, 3)])]
    gt = write_json(tmp_path / "gt.json", image, THINGS)
    pred = write_json(tmp_path / "pred.json", image, pred_categories)
    scored = pe.score(gt, pred, mapping={"truck": "car"}, categories=listed)
    assert counts(scored) == {"car": (2, 0, 0)}


@pytest.mark.parametrize("converted", [False, True])
@pytest.mark.parametrize("pred_from", ["instances", "label-maps", "yolo"])
def test_a_class_one_too_high_never_lands_on_the_background(tmp_path, converted, pred_from):
    gt, options = yolo_set(tmp_path / "set", {"a": [row(0, LEFT)]}), YOLO
    if converted:
        gt, options = pe.convert(gt, "gt.json", **YOLO).path, {}
    preds = {
        "instances": write(tmp_path / "results.json", [result("a", 1, LEFT)]),
        "label-maps": save(tmp_path / "maps/a.png", painted((1001, LEFT)), np.uint16),
        "yolo": write(tmp_path / "labels/a.txt", row(1, LEFT)).parent,
    }
    if pred_from == "label-maps":
        options = options | {"divisor": 1000, "pred_ids": "raw"}
    with pytest.raises(pe.Refused, match="class 1"):
        pe.score(gt, preds[pred_from], pred_from=pred_from, **options)


def test_a_listed_id_never_lands_on_a_background_added_by_option(tmp_path):
    gt = write_json(tmp_path / "gt.json", [([[1, 0]], [seg(1, 3)])], THINGS)
    pred = write_json(tmp_path / "pred.json", [([[1, 0]], [seg(1, 4)])])
    with pytest.raises(pe.Refused, match="category_id 4"):
        pe.score(gt, pred, background="ground")


@pytest.mark.parametrize("name", ["background", "Background", "_background_", "__background__"])
def test_every_spelling_of_the_background_is_treated_alike(tmp_path, name):
    hole = (2, 2, 5, 5)
    listed = [{"id": 0, "name": name}, {"id": 1, "name": "nut"}]
    objects = [result(1, 1, LEFT), result(1, 0, hole)]
    maps = save(tmp_path / "maps/a.png", painted((1001, LEFT), (0, hole)), np.uint16)
    divided = {"from_format": "label-maps", "divisor": 1000}
    datasets = [
        (instances(tmp_path / "i.json", {0: name, 1: "nut"}, objects), INSTANCES),
        (yolo_set(tmp_path / "y", {"a": [row(1, LEFT), row(0, hole)]}, f"[{name}, nut]"), YOLO),
        (labelme(tmp_path / "l/a.json", ("nut", LEFT), (name, hole)), {"from_format": "labelme"}),
        (maps, divided | {"categories": listed}),
        (maps, divided | {"categories": write(tmp_path / "names.txt", f"{name}\nnut")}),
    ]
    for dataset, options in datasets:
        options = options | {"things": "all"}
        assert pixels_by_name(dataset, **options)["nut"] == 91
        assert pe.score(dataset, dataset, **options).all.n == 1


def test_labels_that_differ_in_case_are_asked_about_and_outer_spaces_dropped(tmp_path):
    options = {"from_format": "labelme", "things": "all", "zero": "void"}
    spaced = labelme(tmp_path / "spaced/a.json", ("car", LEFT), ("car ", RIGHT))
    assert pixels_by_name(spaced, **options) == {"car": 200}
    cased = labelme(tmp_path / "cased/a.json", ("car", LEFT), ("Car", RIGHT))
    with pytest.raises(pe.PanopticEvalError, match="'Car: car'"):
        pe.stats(cased, **options)
    assert pixels_by_name(cased, mapping={"Car": "car"}, **options) == {"car": 200}
    assert pixels_by_name(cased, categories=["car", "Car"], **options) == {"car": 100, "Car": 100}


# Shapes


@pytest.mark.parametrize("kind", ["things", "stuff"])
@pytest.mark.parametrize("eraser", ["_background_", "__ignore__"])
def test_an_eraser_takes_from_earlier_shapes_whatever_its_size(tmp_path, kind, eraser):
    shapes = [("leaf", (0, 0, 10, 20)), (eraser, (0, 10, 40, 40)), ("bud", RIGHT)]
    folder = labelme(tmp_path / "a.json", *shapes)
    found = pixels_by_name(folder, from_format="labelme", **{kind: "leaf,bud"})
    assert (found["leaf"], found["bud"]) == (100, 100)


def test_a_copy_as_instances_keeps_background_and_void_without_a_class_for_them(tmp_path):
    gt = labelme(tmp_path / "gt/a.json", ("car", LEFT), ("__ignore__", (30, 0, 40, 10)))
    shapes = [("car", LEFT), ("car", RIGHT), ("car", (30, 0, 40, 10))]
    pred = labelme(tmp_path / "pred/a.json", *shapes)
    pe.convert(gt, "copy.json", "labelme", "instances", things="all")
    assert [category["name"] for category in load(tmp_path / "copy.json")["categories"]] == ["car"]
    scored = pe.score("copy.json", pred, from_format="instances", pred_from="labelme")
    assert counts(scored) == {"car": (1, 1, 0)}


def test_darwins_masks_with_holes_are_objects_and_cocos_crowds_stay(tmp_path):
    def score(crowd, **marks):
        objects = [result(1, 1, LEFT), result(1, 1, RIGHT, iscrowd=1, **crowd)]
        gt = instances(tmp_path / "gt.json", {1: "nut"}, objects, **marks)
        return counts(pe.score(gt, write(tmp_path / "p.json", objects[:1]), **INSTANCES))["nut"]

    assert score({"area": 100}) == (1, 0, 0)
    assert score({"area": 0}, tag_categories=[]) == (1, 0, 1)
    with pytest.raises(pe.PanopticEvalError, match="crowd"):
        score({"area": 0})


def test_results_that_are_only_boxes_are_refused(tmp_path):
    gt = instances(tmp_path / "gt.json", {1: "nut"}, [result(1, 1, LEFT)])
    boxes = write(tmp_path / "p.json", [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}])
    with pytest.raises(pe.PanopticEvalError, match="boxes"):
        pe.score(gt, boxes, **INSTANCES)


# Ultralytics


def test_results_that_name_their_photographs_pair_by_those(tmp_path):
    objects = [result(1, 1, RIGHT), result(2, 1, LEFT)]
    gt = instances(tmp_path / "gt.json", {1: "car"}, objects, ["0002.jpg", "0001.jpg"])
    found = [result(1, 1, LEFT, file_name="0001.jpg"), result(2, 1, RIGHT, file_name="0002.jpg")]
    assert pe.score(gt, write(tmp_path / "p.json", found), **INSTANCES).pq == 1


def test_ultralytics_classes_count_from_one(tmp_path):
    gt = yolo_set(tmp_path / "set", {"yard": [row(0, LEFT), row(1, RIGHT)]}, "[cat, dog, fox]")
    found = [result("yard", 1, LEFT), result("yard", 2, RIGHT)]
    named = write(tmp_path / "new.json", [one | {"file_name": "yard.jpg"} for one in found])
    assert pe.score(gt, named, pred_from="instances", **YOLO).pq == 1
    bare = write(tmp_path / "old.json", found)
    with pytest.raises(pe.PanopticEvalError, match="from-one"):
        pe.score(gt, bare, pred_from="instances", **YOLO)
    assert pe.score(gt, bare, pred_from="instances", pred_ids="from-one", **YOLO).pq == 1


@pytest.mark.parametrize("confidence", [(), (0.91,)])
def test_track_ids_are_no_vertices(tmp_path, confidence):
    labels = {"a": [row(0, LEFT)], "b": [row(0, LEFT), row(0, RIGHT)]}
    gt = yolo_set(tmp_path / "set", labels)
    write(tmp_path / "run/a.txt", row(0, LEFT, *confidence, 1))
    with pytest.raises(pe.Refused, match="track"):
        pe.score(gt, "run", **YOLO)
    assert counts(pe.score(gt, "run", track_ids=True, **YOLO)) == {"car": (1, 0, 2)}
    write(
        tmp_path / "run/b.txt", f"{row(0, LEFT, *confidence, 1)}\n{row(0, RIGHT, *confidence, 7)}"
    )
    assert pe.score(gt, "run", **YOLO).pq == 1


@pytest.mark.parametrize(
    "text",
    [
        "0 0.5 0.5 0.2 0.2 0.9 3",  # a box, a confidence and a track
        "0 0.5 0.5 0.2 0.2 0.42 0.43 0.58 0.45 0.5 0.59",  # keypoints
        "0 0.5 0.5 0.2 0.2 0.42 0.43 0.8 0.58 0.45 0.7 0.5 0.59 0.9 0.95",  # with confidences
        "0 0.5 0.5 0.2 0.2 0.42 0.43 1 0.5 0.5 1 0 0 0",  # with visibilities
        f"{row(0, LEFT)}\n{row(0, RIGHT, 0.5)}",  # a coordinate is lost
        row(0, LEFT, 1.2),
    ],
)
def test_rows_of_other_tasks_are_refused(tmp_path, text):
    gt = yolo_set(tmp_path / "set", {"a": [row(0, LEFT)]})
    with pytest.raises(pe.PanopticEvalError, match=r"box|differ|confidence"):
        pe.score(gt, write(tmp_path / "run/a.txt", text).parent, **YOLO)


def test_a_split_may_name_the_folder_above_images_and_labels(tmp_path):
    write(tmp_path / "data.yaml", "val: valid\nnames: [car]\n")
    save(tmp_path / "valid/images/a.JPG", np.zeros((*SIZE, 3)))
    write(tmp_path / "valid/labels/a.TXT", row(0, LEFT))
    assert pixels_by_name("data.yaml", **YOLO)["car"] == 100


def test_a_polygon_outside_its_image_fails_strict_validation(tmp_path):
    found = pe.validate(yolo_set(tmp_path, {"a": [row(0, (10, 32, 20, 56))]}), **YOLO)
    assert [finding.name for finding in found.warnings] == ["outside-image"]


def test_no_photograph_or_mask_is_skipped_for_its_type(tmp_path):
    gt = yolo_set(tmp_path / "set", {"a": [row(0, LEFT)]})
    Image.new("RGB", SIZE).save(tmp_path / "set/images/val/b.jp2")
    assert pe.stats(gt, **YOLO).images == 2
    Image.new("RGB", SIZE).save(tmp_path / "set/images/val/c.gif")
    with pytest.raises(pe.PanopticEvalError, match=r"c\.gif"):
        pe.stats(gt, **YOLO)
    for name in ("a.png", "b.bmp"):
        save(tmp_path / "maps" / name, painted((1, LEFT)))
    with pytest.raises(pe.PanopticEvalError, match=r"b\.bmp"):
        pe.stats("maps", from_format="label-maps", category="cell")


# Label maps


@pytest.mark.parametrize("subset", ["default", "val"])
def test_an_export_with_other_classes_is_not_cityscapes(tmp_path, subset):
    write(tmp_path / "label_colors.txt", "\n".join(f"{n} {n} {n} tree{n}" for n in range(9)))
    save(tmp_path / f"gtFine/{subset}/a_gtFine_instanceIds.png", painted((7, LEFT)), np.uint16)
    with pytest.raises(pe.PanopticEvalError, match="label_colors"):
        pe.stats(tmp_path, from_format="cityscapes")


@pytest.mark.parametrize(("mode", "level"), [("L", 255), ("1", 255), ("L", 128)])
def test_a_grey_class_colour_is_never_taken_for_a_number(tmp_path, mode, level):
    colours = f"background:0,0,0::\nrust:250,50,83::\ncrack:{level},{level},{level}::"
    write(tmp_path / "labelmap.txt", colours)
    save(tmp_path / "SegmentationObject/a.png", painted((1, LEFT)))
    classes = save(tmp_path / "SegmentationClass/a.png", painted((level, LEFT))) / "a.png"
    Image.open(classes).convert(mode).save(classes)
    if level == 255:
        with pytest.raises(pe.Refused, match="white"):
            pe.stats(tmp_path, from_format="voc", things="all")
    else:
        assert pixels_by_name(tmp_path, from_format="voc", things="all")["crack"] == 100


def test_outlines_of_255_are_asked_about_in_arrays_as_in_files():
    pred = painted((1, (2, 2, 12, 12)), (2, RIGHT))
    truth = np.where(pred > 0, pred, painted((255, (1, 1, 13, 13))))
    with pytest.raises(pe.PanopticEvalError, match="void=255"):
        adapters.score_label_maps(gt=truth, pred=pred)
    assert adapters.score_label_maps(gt=truth, pred=pred, void=255).pq == 1
    classes = np.where(truth == 255, 255, truth > 0)
    read = adapters.from_label_map(truth, classes=classes, void=255)
    assert np.array_equal(read.data == 0, truth == 255)


def test_a_stack_with_the_background_first_is_refused():
    masks = np.zeros((1, *SIZE, 6))
    masks[0, ..., 5] = painted((1, LEFT))
    masks[..., 0] = ~masks.any(axis=-1)
    np.save("masks.npy", masks)
    with pytest.raises(pe.Refused, match="background in channel 0"):
        pe.stats("masks.npy", from_format="pannuke")
    np.save("masks.npy", np.roll(masks, -1, axis=-1))
    assert pixels_by_name("masks.npy", from_format="pannuke")["epithelial"] == 100


# The truth's own files


def test_a_runs_results_are_no_truth_unless_named(tmp_path):
    results = tmp_path / "project/runs/segment/val/predictions.json"
    results.parent.mkdir(parents=True)
    mask = {"size": [2, 2], "counts": "13"}
    entry = {"image_id": "a", "file_name": "a.jpg", "category_id": 1, "score": 0.9}
    results.write_text(json.dumps([entry | {"bbox": [0, 0, 2, 2], "segmentation": mask}]))
    with pytest.raises(pe.PanopticEvalError, match="is the predictions"):
        pe.score("project", results)
    assert pe.score(results, results).pq == 1


def test_labels_are_no_predictions_unless_their_folder_is_named(tmp_path):
    labels = tmp_path / "kitti/sequences/08/labels"
    labels.mkdir(parents=True)
    np.repeat([1 << 16 | 10, 40], [100, 900]).astype("<u4").tofile(labels / "000000.label")
    with pytest.raises(pe.PanopticEvalError, match="predictions"):
        pe.score("kitti", "kitti", protocol="semantickitti")
    assert pe.score("kitti", labels, protocol="semantickitti").per_class["car"].pq == 1
    shutil.copytree(labels, labels.with_name("predictions"))
    assert pe.score("kitti", "kitti", protocol="semantickitti").per_class["car"].pq == 1
