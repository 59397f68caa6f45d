"""Annotation tools' own exports: real ones, and each tool's rules on small files."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from tests.grid.files import (
    brush,
    compressed_rle,
    packed_bitmap,
    save_channels,
    save_json,
    save_lines,
    save_map,
    save_photograph,
)

SHAPE = (20, 40)
REAL = {
    "roboflow-semantic-1": "semantic",
    "semantic-1": "semantic",
    "cvat-xml-1": "cvat",
    "cvat-xml-3": "cvat",
    "labelstudio-json-1": "label-studio",
    "labelstudio-json-3": "label-studio",
    "via-1": "via",
    "supervisely-1": "supervisely",
    "dsb-1": "object-masks",
    "ultralytics-1": "ultralytics",
}


def box(left, top, right, bottom, value=1):
    mask = np.zeros(SHAPE, np.int64)
    mask[top:bottom, left:right] = value
    return mask


def opened(path, name, **options):
    return pe.PanopticDataset(path, from_format=name, **options)


def objects(dataset, at=0):
    """The sorted (class, box, area) of an image's segments, without the background."""
    records = dataset[at].panoptic.full_records()
    found = [(dataset.names[r["category_id"]], r["bbox"], r["area"]) for r in records]
    return sorted(one for one in found if one[0] != "background")


def messages(dataset):
    return " ".join(notice.message for notice in dataset.notices)


@pytest.mark.parametrize("name", REAL)
def test_real_exports_hold_what_their_tools_say(shared, tmp_path, name):
    expected = json.loads((shared / "exports/expected.json").read_text())[name]
    path, split = shared / "exports" / name, "all" if "splits" in expected else None
    archive = shutil.make_archive(tmp_path / "export", "zip", path)
    for given in (shared / "exports" / expected["path"], archive):
        stats = pe.stats(given, from_format=REAL[name], split=split, workers=1).to_dict()
        rows = [row for row in stats["per_class"] if row["name"] != "background"]
        counts = {row["name"]: row["segments"] for row in rows if row["segments"]}
        # One of these predictions lies wholly under another.
        assert counts == ({"1": 4} if name == "ultralytics-1" else expected["objects"])
        assert stats["images"] == expected["images"]
        slack = 0.002 if name == "cvat-xml-3" else 0  # the outline of an ellipse
        assert sum(row["pixels"] for row in rows) == pytest.approx(expected["covered"], slack)
        assert {row["isthing"] for row in rows} == {REAL[name] != "semantic"}


@pytest.mark.parametrize(
    "name", ["roboflow-semantic-1", "semantic-1", "via-1", "supervisely-1", "dsb-1"]
)
def test_real_exports_have_their_photographs(shared, name):
    for item in opened(shared / "exports" / name, REAL[name]):
        with Image.open(item.image_path) as photograph:
            assert photograph.size[::-1] == item.panoptic.shape
        assert not any(word in item.image_path.name for word in ("_mask", "_L."))


# CVAT


def cvat(tmp_path, *images, meta=""):
    """Each image is its further attributes and its shapes."""
    elements = [
        f'<image name="{at}.jpg" height="20" width="40" {attributes}>{shapes}</image>'
        for at, (attributes, shapes) in enumerate(images)
    ]
    text = f"<annotations><meta><task>{meta}</task></meta>{''.join(elements)}</annotations>"
    return save_lines(tmp_path / "export" / "a.xml", [text])


def square(label, left, side, more=""):
    points = f"{left},0;{left + side},0;{left + side},{side};{left},{side}"
    return f'<polygon label="{label}" points="{points}" {more}/>'


def test_cvat_draws_by_z_order_and_then_by_size(tmp_path):
    tied = square("digit", 0, 2) + square("coin", 0, 10)
    ordered = square("coin", 0, 10) + square("digit", 9, 2, 'z_order="-1"')
    path = cvat(tmp_path, ("", tied), ("", ordered))
    dataset = opened(path, "cvat")
    assert [[area for *_, area in objects(dataset, at)] for at in (0, 1)] == [[96, 4], [100, 2]]
    assert objects(opened(path, "cvat", overlap="order")) == [("coin", [0, 0, 10, 10], 100)]


def test_a_cvat_group_is_one_object_with_the_label_of_its_largest_part(tmp_path):
    shapes = square("hat", 0, 2, 'group_id="4"') + square("man", 5, 5, 'group_id="4"')
    shapes += square("hat", 20, 2, 'group_id="0"') + square("hat", 30, 2, 'group_id="0"')
    found = objects(opened(cvat(tmp_path, ("", shapes)), "cvat"))
    assert [(name, area) for name, _, area in found] == [("hat", 4), ("hat", 4), ("man", 29)]


def test_cvat_turns_a_box_about_its_centre_and_clips_a_mask(tmp_path):
    shapes = '<box label="a" xtl="10" ytl="8" xbr="20" ybr="12" rotation="90"/><points label="p"/>'
    shapes += '<mask label="b" rle="0, 4, 2" left="38" top="-1" width="3" height="2"/>'
    dataset = opened(cvat(tmp_path, ("", shapes)), "cvat")
    assert objects(dataset) == [("a", [13, 5, 4, 10], 40), ("b", [38, 0, 1, 1], 1)]
    assert "1 annotation without an inside, left out: points (1)." in messages(dataset)


def test_cvat_subsets_are_splits_and_people_reach_no_output(tmp_path):
    meta = "<owner><username>secret</username><email>secret@example.com</email></owner>"
    images = ('subset="Train"', square("b", 0, 5)), ('subset="Validation"', square("a", 0, 5))
    path = cvat(tmp_path, *images, meta=meta)
    save_photograph(tmp_path / "export/images/Validation/1.jpg", SHAPE)
    assert opened(path, "cvat")[0].image_path == tmp_path / "export/images/Validation/1.jpg"
    pe.convert(path, tmp_path / "out", "cvat")
    train, val = (json.loads((tmp_path / f"out/{s}.json").read_text()) for s in ("train", "val"))
    assert train["categories"] == val["categories"]
    written = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    assert not any(b"secret" in file.read_bytes() for file in written)


def test_a_cvat_subset_cannot_name_a_file_outside_the_output(tmp_path):
    images = ('subset="../up"', square("b", 0, 5)), ('subset="b"', square("a", 0, 5))
    with pytest.raises(pe.PanopticEvalError):
        pe.convert(cvat(tmp_path, *images), tmp_path / "out", "cvat")
    assert [path.name for path in tmp_path.iterdir()] == ["export"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('<!DOCTYPE a [<!ENTITY e "x">]><annotations>&e;</annotations>', "DOCTYPE"),
        ("<annotations>&e;</annotations>", "undefined entity"),
        ("<annotations><track/></annotations>", "video"),
        ("<annotation><object/></annotation>", "CVAT for images"),
        (
            '<annotations><image name="a"><box label="a" xtl="0" ytl="0" xbr="1" ybr="1"/></image>'
            "</annotations>",
            "only boxes",
        ),
    ],
)
def test_other_xml_is_refused(tmp_path, text, complaint):
    with pytest.raises(pe.PanopticEvalError, match=complaint):
        opened(save_lines(tmp_path / "a.xml", [text]), "cvat")


def test_two_exports_of_one_image_are_refused(tmp_path):
    path = cvat(tmp_path, ("", square("a", 0, 5)))
    shutil.copy(path, path.with_name("b.xml"))
    with pytest.raises(pe.PanopticEvalError, match="both annotate '0'"):
        opened(path.parent, "cvat")


# Label Studio

SIZE = {"original_height": 20, "original_width": 40}
HALF = {"points": [[0, 0], [50, 0], [50, 50], [0, 50]]}


def region(kind, value, name="r", label=None):
    labels = {} if label is None else {kind: [label]}
    return {"id": name, "type": kind, "value": value | labels, **SIZE}


def task(*annotations, image="/data/upload/3/0f3c9a1b-yard.jpg"):
    return {"id": 1, "data": {"photo": image}, "annotations": list(annotations)}


def test_label_studio_shapes(tmp_path):
    turned = {"x": 25, "y": 10, "width": 25, "height": 20, "rotation": 90}
    results = [
        region("rectanglelabels", turned, "r1", "turned"),
        region("ellipselabels", {"x": 50, "y": 50, "radiusX": 10, "radiusY": 10}, "r2", "oval"),
        region("brush", {"rle": brush(box(30, 1, 33, 5))}, "r3"),
        region("labels", {"rle": brush(box(30, 1, 33, 5))}, "r3", "listed twice"),
        region("keypointlabels", {"x": 1, "y": 1, "width": 1}, "r4", "nose"),
        {"type": "choices", "value": {"choices": ["sunny"]}},
    ]
    others = {"drafts": [{"result": results}], "predictions": [{"result": results}]}
    path = save_json(tmp_path / "a.json", [task({"result": results}) | others])
    dataset = opened(path, "label-studio")
    assert objects(dataset) == [
        ("listed twice", [30, 1, 3, 4], 12),
        ("oval", [16, 8, 8, 4], pytest.approx(np.pi * 4 * 2, abs=3)),
        ("turned", [6, 2, 4, 10], 40),
    ]
    assert "2 annotations without an inside" in messages(dataset)


@pytest.mark.parametrize(
    ("marks", "chosen"),
    [({}, "late"), ({"ground_truth": True}, "early")],
)
def test_label_studio_reads_one_annotation_of_a_task(tmp_path, marks, chosen):
    def annotation(label, year):
        return {"result": [region("polygonlabels", HALF, label=label)], "updated_at": f"{year}-01"}

    skipped = annotation("skipped", 2025) | {"was_cancelled": True}
    tasks = [task(annotation("late", 2024), annotation("early", 2023) | marks, skipped)]
    tasks.append(task(skipped, image="b.jpg"))
    dataset = opened(save_json(tmp_path / "a.json", tasks), "label-studio")
    assert (len(dataset), objects(dataset)) == (1, [(chosen, [0, 0, 20, 10], 200)])
    assert "1 task without an annotation" in messages(dataset)


def test_json_min_counts_a_region_once_and_names_no_annotator(tmp_path):
    row = {"image": "/data/local-files/?d=my%20set/a.jpg", "id": 1, "annotator": "secret@a.png"}
    regions = {"poly": [HALF | SIZE], "label": [HALF | SIZE | {"labels": ["car"]}]}
    rows = [row | {"annotation_id": 1}, row | regions | {"annotation_id": 2}]
    dataset = opened(save_json(tmp_path / "a.json", rows), "label-studio")
    assert (len(dataset), dataset[0].image_id) == (1, "a")
    assert objects(dataset) == [("car", [0, 0, 20, 10], 200)]


@pytest.mark.parametrize("name", ["yard.jpg", "0f3c9a1b-yard.jpg"])
def test_an_upload_is_known_with_and_without_its_prefix(tmp_path, name):
    drawn = task({"result": [region("polygonlabels", HALF, label="car")]})
    tasks = [drawn, task({"result": []}, image="empty.jpg")]
    path = save_json(tmp_path / "export/a.json", tasks)
    with pytest.raises(pe.Refused, match="image_dir"):
        pe.stats(path, from_format="label-studio")
    for photograph in (name, "empty.jpg"):
        save_photograph(tmp_path / "export/images" / photograph, SHAPE)
    assert opened(path, "label-studio")[0].image_path == tmp_path / "export/images" / name
    save_lines(tmp_path / "labels" / name.replace("jpg", "txt"), ["0 0 0 .5 0 .5 .5 0 .5"])
    result = pe.score(path, tmp_path / "labels", from_format="label-studio", pred_from="yolo")
    assert (result.images, result.pq) == (2, 1)


# VIA

OUTLINE = {"name": "polygon", "all_points_x": [0, 5, 5, 0], "all_points_y": [0, 0, 4, 4]}


def via(tmp_path, *regions, declared=None):
    save_photograph(tmp_path / "photos/a.jpg", SHAPE)
    keyed = {
        str(at): {"shape_attributes": shape, "region_attributes": attributes}
        for at, (shape, attributes) in enumerate(regions)
    }
    document = {"a.jpg9": {"filename": "a.jpg", "size": 9, "regions": keyed}}
    if declared:
        document = {"_via_img_metadata": document, "_via_attributes": {"region": declared}}
    return save_json(tmp_path / "via.json", document)


def test_via_shapes(tmp_path):
    ellipse = {"name": "ellipse", "cx": 20, "cy": 10, "rx": 8, "ry": 3, "theta": np.pi / 2}
    shapes = [OUTLINE | {"name": "polyline"}, ellipse, {"name": "point", "cx": 1, "cy": 1}]
    shapes.append({"name": "rect", "x": 30, "y": 1, "width": 2, "height": 3})
    dataset = opened(via(tmp_path, *((shape, {}) for shape in shapes)), "via")
    boxes = [[0, 0, 5, 4], [17, 2, 6, 16], [30, 1, 2, 3]]
    assert [found[:2] for found in objects(dataset)] == [("object", own) for own in boxes]
    assert "1 polyline closed" in messages(dataset) and "point (1)" in messages(dataset)


@pytest.mark.parametrize(
    ("attributes", "declared", "name"),
    [
        ({"beet": 3, "note": ""}, None, "3"),
        ({"Label": "car", "note": "x"}, None, "car"),
        ({"name": "x", "kind": "car"}, {"kind": {"type": "dropdown"}}, "car"),
        ({"state": {"wet": True, "cut": True, "dry": False}}, None, "cut+wet"),
    ],
)
def test_vias_class_attribute_is_found(tmp_path, attributes, declared, name):
    path = via(tmp_path, (OUTLINE, attributes), declared=declared)
    assert objects(opened(path, "via"))[0][0] == name


def test_vias_class_attribute_is_asked_for(tmp_path):
    path = via(tmp_path, (OUTLINE, {"kind": "car", "colour": "red"}))
    for given in (None, "knid"):
        with pytest.raises(pe.PanopticEvalError, match=r"'colour', 'kind'.*class_attribute"):
            opened(path, "via", class_attribute=given)
    assert objects(opened(path, "via", class_attribute="colour"))[0][0] == "red"


# Supervisely


def test_supervisely_shapes_in_datasets_that_share_a_name(tmp_path):
    ring = {"exterior": [[0, 0], [9, 0], [9, 9], [0, 9]]}
    ring["interior"] = [[[3, 3], [5, 3], [5, 5], [3, 5]]]
    bitmap = {"data": packed_bitmap(np.eye(3, dtype=bool)), "origin": [20, 2]}
    shapes = [
        {"classTitle": "hidden", "geometryType": "bitmap", "bitmap": bitmap},
        {
            "classTitle": "lid",
            "geometryType": "rectangle",
            "points": {"exterior": [[20, 0], [21, 9]]},
        },
        {"classTitle": "ring", "points": ring},
        {"classTitle": "tip", "points": {"exterior": [[1, 1]]}},
    ]
    save_json(tmp_path / "meta.json", {"classes": [{"title": "tip", "shape": "point"}]})
    for name in ("ds1", "ds2"):
        page = {"size": {"height": 20, "width": 40}, "objects": shapes}
        save_json(tmp_path / name / "ann/a.jpg.json", page)
        save_photograph(tmp_path / name / "img/a.jpg", SHAPE)
    expected = [("hidden", [22, 4, 1, 1], 1), ("lid", [20, 0, 2, 10], 20)]
    for given, at in ((tmp_path, 1), (tmp_path / "ds2", 0), (tmp_path / "ds2/ann/a.jpg.json", 0)):
        dataset = opened(given, "supervisely")
        assert objects(dataset, at) == [*expected, ("ring", [0, 0, 10, 10], 91)]
        assert dataset[at].image_path == tmp_path / "ds2/img/a.jpg"


# One PNG for each object


@pytest.mark.parametrize("folder", ["{}/masks", "{}", "masks/{}"])
def test_object_masks_in_each_layout(tmp_path, folder):
    for image in "ab":
        own = tmp_path / folder.format(image)
        save_map(own / "k1", box(0, 0, 5, 5, 255) + box(5, 0, 6, 5, 40), "8-bit")
        save_map(own / "k2", box(10, 0, 12, 2), "1-bit")
    dataset = opened(tmp_path, "object-masks", category="cell")
    assert [item.image_id for item in dataset] == ["a", "b"]
    assert [(name, area) for name, _, area in objects(dataset, 1)] == [("cell", 25), ("cell", 4)]


def test_label_studios_brush_export(tmp_path):
    for name in ("annotation-9-by-1-tag-old-0", "annotation-10-by-a-b@c-d.org-tag-red-car-0"):
        Image.fromarray(box(0, 0, 5, 5, 9).astype(np.uint8)).save(tmp_path / f"task-3-{name}.png")
    assert objects(opened(tmp_path, "object-masks")) == [("red-car", [0, 0, 5, 5], 25)]


def test_a_map_of_objects_is_not_one_object(tmp_path):
    save_map(tmp_path / "a/masks/k", box(0, 0, 5, 5) + box(9, 0, 12, 5, 2), "8-bit")
    with pytest.raises(pe.Refused, match="several objects"):
        pe.stats(tmp_path, from_format="object-masks")


# Class masks


@pytest.mark.parametrize(
    ("values", "pixels", "expected"),
    [
        (box(0, 0, 5, 5, 3) + box(9, 0, 12, 5, 255), "palette", {"3": 25}),
        (box(0, 0, 5, 5, 255), "8-bit", {"255": 25}),
        (box(0, 0, 5, 5, 2) + box(9, 0, 12, 5, -1), "npy", {"2": 25}),
        (box(0, 0, 32, 9, 255) + box(0, 9, 32, 10) * np.arange(40) * 8, "8-bit", {"255": 304}),
    ],
)
def test_bare_class_masks(tmp_path, values, pixels, expected):
    save_map(tmp_path / "masks/a", values, pixels)
    save_photograph(tmp_path / "images/a.png", SHAPE)
    for given in (tmp_path, tmp_path / "masks", next((tmp_path / "masks").iterdir())):
        dataset = opened(given, "semantic")
        assert {name: area for name, _, area in objects(dataset)} == expected
        assert dataset[0].image_path == tmp_path / "images/a.png"


def test_colours_without_a_list_are_matched_by_colour_and_give_miou(tmp_path):
    save_channels(tmp_path / "gt/a.png", box(0, 0, 5, 4, 9), box(9, 0, 19, 4, 9), box(0, 0, 0, 0))
    save_channels(tmp_path / "pred/a.png", box(0, 0, 0, 0), box(9, 0, 13, 4, 9), box(0, 0, 0, 0))
    result = pe.score(tmp_path / "gt", tmp_path / "pred", from_format="semantic")
    assert "#000900" in result.per_class and "mIoU" in str(result)
    assert (result.pq, result.metrics["metrics/mIoU"]) == (0, pytest.approx(0.2))


def test_white_in_a_prediction_of_one_class_is_not_taken_for_void(tmp_path):
    save_map(tmp_path / "gt/a", box(0, 0, 5, 5), "8-bit")
    save_map(tmp_path / "pred/a", box(0, 0, 5, 5, 255), "8-bit")
    with pytest.raises(pe.Refused, match="white may be void"):
        pe.score(tmp_path / "gt", tmp_path / "pred", from_format="semantic")


def test_numbers_are_not_matched_to_colours_by_guessing(tmp_path):
    save_lines(tmp_path / "set/label_colors.txt", ["9 0 0 road", "0 9 0 sky"])
    save_channels(
        tmp_path / "set/a_L.png", box(0, 0, 40, 9, 9), box(0, 9, 40, 20, 9), box(0, 0, 0, 0)
    )
    save_map(tmp_path / "pred/a", box(0, 9, 40, 20), "8-bit")
    paths = tmp_path / "set", tmp_path / "pred"
    with pytest.raises(pe.PanopticEvalError, match="categories"):
        pe.score(*paths, from_format="semantic")
    listed = tmp_path / "set/label_colors.txt"
    assert pe.score(*paths, from_format="semantic", categories=listed).pq == 1


def test_superviselys_machine_masks(tmp_path):
    save_json(tmp_path / "obj_class_to_machine_color.json", {"kiwi": [2, 2, 2]})
    for folder in ("masks_machine", "masks_human", "img"):
        save_channels(tmp_path / "ds" / folder / "a.png", *[box(0, 0, 5, 5, 2)] * 3)
    dataset = opened(tmp_path, "semantic")
    assert (len(dataset), objects(dataset)) == (1, [("kiwi", [0, 0, 5, 5], 25)])
    assert dataset[0].image_path == tmp_path / "ds/img/a.png"


def test_datumaros_camvid_list_may_hold_only_names(tmp_path):
    save_lines(tmp_path / "label_colors.txt", ["background", "leaf"])
    save_channels(tmp_path / "valannot/a.png", box(0, 0, 5, 5, 128), *[box(0, 0, 0, 0)] * 2)
    assert objects(opened(tmp_path, "semantic")) == [("leaf", [0, 0, 5, 5], 25)]


def test_two_kinds_of_class_mask_are_refused(tmp_path):
    for folder in ("labels", "labels_coarse"):
        save_map(tmp_path / folder / "a", box(0, 0, 5, 5), "8-bit")
    with pytest.raises(pe.PanopticEvalError, match="both be the mask of one image"):
        opened(tmp_path, "semantic")


def test_a_stray_mask_does_not_mix_the_splits(tmp_path):
    for name in ("training/a", "validation/b", "legend"):
        save_map(tmp_path / name, box(0, 0, 5, 5), "8-bit")
    assert [item.image_id for item in opened(tmp_path, "semantic")] == ["b"]
    assert pe.stats(tmp_path, from_format="semantic", split="all").images == 3


def test_a_split_may_be_any_folder(tmp_path):
    for name in ("fold1/a", "fold2/b"):
        save_map(tmp_path / name, box(0, 0, 5, 5), "8-bit")
    assert [item.image_id for item in opened(tmp_path, "semantic", split="fold2")] == ["b"]


@pytest.mark.parametrize(
    "text",
    [
        "Pixel Value, Class\n0, background\n3, cat",
        "Pixel Value,Class,\n0,background,\n,,\n3,cat,",
        "Pixel Value,Class,Note\n0,background,checked\n3,cat,checked",
        "Our classes\nClass;Pixel Value\nbackground;0.0\ncat;3.0",
    ],
)
def test_a_class_list_that_a_spreadsheet_saved_again(tmp_path, text):
    (tmp_path / "_classes.csv").write_text(text)
    save_map(tmp_path / "a_mask", box(0, 0, 5, 5, 3), "8-bit")
    dataset = opened(tmp_path, "semantic", zero="void")
    assert objects(dataset) == [("cat", [0, 0, 5, 5], 25)]
    assert [category["name"] for category in dataset.categories] == ["cat"]


def test_a_roboflow_export_for_classification_is_named(tmp_path):
    save_lines(tmp_path / "_classes.csv", ["filename, cat", "a.png, 1"])
    save_photograph(tmp_path / "a.png", SHAPE)
    with pytest.raises(pe.PanopticEvalError, match="each whole image"):
        opened(tmp_path, "semantic")


# Ultralytics and YOLO


def yolo(root, config="val: images/val\nnames: [cat, dog]", stems=("yard", "007")):
    for stem in stems:
        save_photograph(root / f"images/val/{stem}.jpg", SHAPE)
        save_lines(root / f"labels/val/{stem}.txt", ["0 0 0 .5 0 .5 .5 0 .5"])
    return save_lines(root / "data.yaml", [config])


@pytest.mark.parametrize(("first", "is_named"), [(0, False), (1, False), (1, True)])
def test_ultralytics_predictions_of_each_release(tmp_path, first, is_named):
    stems = "yard", "007"
    truth, results = yolo(tmp_path / "set", stems=stems), []
    for image_id, stem in zip(("yard", 7), stems, strict=True):
        record = {"image_id": image_id, "category_id": first, "score": 0.9}
        record |= {"file_name": f"{stem}.jpg"} if is_named else {}
        results.append(record | {"segmentation": compressed_rle(box(0, 0, 20, 10))})
    run = save_json(tmp_path / "run/val/predictions.json", results).parent.parent
    options = {"from_format": "yolo", "pred_from": "ultralytics", "things": "all"}
    if first and not is_named:  # an older release's class 1 is the dog
        with pytest.raises(pe.PanopticEvalError, match="class 1 may be 'cat' or 'dog'"):
            pe.score(truth, run, **options)
        options["pred_ids"] = "from-one"
    assert pe.score(truth, run, **options).pq == 1
    assert objects(opened(run, "ultralytics", categories=truth, things="all"))[0][0] == "cat"


@pytest.mark.parametrize(
    ("options", "pq"),
    [({}, 2 / 3), ({"things": "all"}, 2 / 3), ({"zero": "void"}, 1), ({"stuff": "sky"}, 1)],
)
def test_an_invented_object_counts_against_a_coco_export_of_objects(tmp_path, options, pq):
    cat, invented = (
        {"id": 1, "image_id": 1, "category_id": 1, "segmentation": compressed_rle(mask)}
        for mask in (box(0, 0, 5, 5), box(9, 0, 14, 5))
    )
    image = {"id": 1, "file_name": "a.jpg", "height": SHAPE[0], "width": SHAPE[1]}
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "sky"}]
    truth = {"images": [image], "annotations": [cat], "categories": categories}
    paths = save_json(tmp_path / "gt.json", truth), save_json(tmp_path / "p.json", [cat, invented])
    assert pe.score(*paths, **options).pq == pytest.approx(pq)


def test_ultralytics_numbers_are_stems_and_never_the_ids_of_a_coco_truth(tmp_path):
    masks = {1: box(0, 0, 20, 10), 2: box(0, 0, 4, 4)}
    height, width = masks[1].shape
    images = [
        {"id": image_id, "file_name": f"00{3 - image_id}.jpg", "height": height, "width": width}
        for image_id in masks
    ]
    objects = [
        {"id": i, "image_id": i, "category_id": 1, "segmentation": compressed_rle(mask)}
        for i, mask in masks.items()
    ]
    truth = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "cat"}]}
    results = [one | {"image_id": 3 - one["image_id"], "score": 0.9} for one in objects]
    paths = save_json(tmp_path / "gt.json", truth), save_json(tmp_path / "pred.json", results)
    assert pe.score(*paths, pred_from="ultralytics").pq == 1


@pytest.mark.parametrize(
    "paths",
    [
        "path: C:/Users/me/set\nval: images/val",
        "path: ../datasets/set\nval: images/val",
        "val: C:\\Users\\me\\set\\images\\val\\",
        "val: /content/drive/set/images/val",
        "val: datasets/set/images/val",
    ],
)
@pytest.mark.parametrize("is_zipped", [False, True])
def test_dead_paths_are_sought_beside_the_yaml(tmp_path, paths, is_zipped):
    path = yolo(tmp_path / "copy", f"{paths}\nnames: [cat]")
    path = shutil.make_archive(tmp_path / "a", "zip", path.parent) if is_zipped else path
    assert len(opened(path, "yolo", things="all")) == 2


def test_weak_masks_get_a_notice_until_a_threshold_drops_them(tmp_path):
    truth, image = yolo(tmp_path / "set", stems=["a"]), {"image_id": "a", "category_id": 0}
    results = [
        image | {"score": score, "segmentation": compressed_rle(box(left, 0, left + 20, 10))}
        for left, score in ((0, 0.9), (20, 0.002))
    ]
    pred = save_json(tmp_path / "predictions.json", results)
    options = {"from_format": "yolo", "pred_from": "ultralytics", "things": "all"}
    assert [notice.code for notice in pe.score(truth, pred, **options).notices] == ["PE611"]
    result = pe.score(truth, pred, min_score=0.25, **options)
    assert (result.pq, result.notices) == (1, [])


def test_a_missing_split_is_not_replaced_by_the_other_photographs(tmp_path):
    path = yolo(tmp_path, "val: images/val\ntest: /content/set/test/images\nnames: [cat]")
    with pytest.raises(pe.PanopticEvalError, match="no YOLO labels"):
        opened(path, "yolo", things="all", split="test")


@pytest.mark.parametrize(("config", "names"), [("nc: 2", ["0", "1"]), ("", ["0"])])
def test_yolo_classes_without_names_are_numbered(tmp_path, config, names):
    dataset = opened(yolo(tmp_path, f"val: images/val\n{config}"), "yolo", things="all")
    assert list(dataset.names.values()) == [*names, "background"]


def test_yolo_predictions_may_be_empty_or_a_lone_sliver(tmp_path):
    truth, labels = yolo(tmp_path / "set"), tmp_path / "run/labels"
    labels.mkdir(parents=True)
    options = {"from_format": "yolo", "things": "all"}
    assert pe.score(truth, labels, **options).pq == 0
    save_lines(labels / "007.txt", ["0 .75 .5 .75 .6 .26"])
    with pytest.raises(pe.Refused, match="is a box"):
        pe.score(truth, labels, **options)
    save_lines(labels / "yard.txt", ["0 0 0 .5 0 .5 .5 0 .5 .9"])
    assert pe.score(truth, labels, **options).pq == pytest.approx(2 / 3)


# Other tools' habits


@pytest.mark.parametrize("kind", ["rotation", "quadrilateral"])
def test_anylabelings_shapes_are_polygons(tmp_path, kind):
    shape = {"label": "a", "shape_type": kind, "points": [[0, 0], [4, 0], [4, 4], [0, 4]]}
    path = save_json(tmp_path / "a.json", {"shapes": [shape], "imageHeight": 9, "imageWidth": 9})
    assert objects(opened(path, "labelme")) == [("a", [0, 0, 5, 5], 25)]


def test_minus_one_in_labelmes_arrays_is_void(tmp_path):
    save_map(tmp_path / "SegmentationClass/a", box(0, 0, 5, 5) - box(9, 0, 12, 5), "npy")
    save_map(tmp_path / "SegmentationObject/a", box(0, 0, 5, 5), "npy")
    save_lines(tmp_path / "class_names.txt", ["_background_", "leaf"])
    assert (opened(tmp_path, "voc", things="all")[0].panoptic.data == 0).sum() == 15


def test_a_polygon_without_the_outer_list(tmp_path):
    document = {
        "images": [{"id": 1, "height": 20, "width": 40}],
        "categories": [{"id": 1, "name": "a", "isthing": 1}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "segmentation": [0, 0, 4, 0, 4, 4, 0, 4]}
        ],
    }
    path = save_json(tmp_path / "a.json", document)
    assert objects(opened(path, "instances")) == [("a", [0, 0, 4, 4], 16)]


def test_predicted_tracks_on_stuff_are_ignored(tmp_path):
    road = box(0, 0, 0, 0)
    save_channels(tmp_path / "gt/0000/000000.png", road, road, road)
    save_channels(tmp_path / "pred/0000/000000.png", road, road, 1 + box(0, 0, 20, 20))
    assert pe.score(tmp_path / "gt", tmp_path / "pred", from_format="step").pq == 1
