"""Inputs, as real tools write them, that once gave a wrong result or a needless refusal."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval import adapters
from tests.conversion_support import box, load, save, write_instances
from tests.formats.exports import write
from tests.support import CAT, CATEGORIES, DOG, ROAD, ROOT, SKY, edit_json, run, seg, write_json

FAULTS = ROOT / "fixtures" / "faults"
CVAT = FAULTS / "cvat/instances_default.json"
CELLS = {"from_format": "label-maps", "category": "cell"}


def found(path, split=None, **options):
    """The name and area of each segment of the first image; a crowd's name ends in *."""
    dataset = pe.PanopticDataset(path, split, **options)
    return sorted(
        (dataset.names[e["category_id"]] + "*" * e["iscrowd"], e["area"])
        for e in dataset[0].panoptic.full_records()
    )


def refusal(*arguments):
    done = run(*arguments)
    assert done.exit_code == 2, done.output
    return done.stderr


def codes(findings):
    return sorted(finding.code for finding in findings if finding.severity != "info")


def test_cvats_masks_are_objects_though_marked_as_crowds():
    reading = ("--from", "instances", "--stuff", "road")
    assert run("validate", CVAT, *reading, "--strict").exit_code == 0
    options = {"from_format": "instances", "stuff": "road"}
    assert found(CVAT, **options) == [("car", 48), ("car", 60), ("road", 384)]
    assert pe.score(CVAT, CVAT, crowds="objects", **options).pq == 1
    assert "PE704" in codes(pe.validate(CVAT, crowds="keep", **options).findings)
    assert "PE704" in codes(pe.score(CVAT, CVAT, crowds="keep", **options).notices)


@pytest.mark.parametrize(
    ("crowds", "words"),
    [([CAT, CAT], "several crowds of 'cat'"), ([SKY], "of the stuff 'sky'"), ([CAT, DOG], None)],
)
def test_crowds_among_objects_are_refused_only_where_they_are_odd(tmp_path, crowds, words):
    masks = [(label, box(at, 0, at + 1, 8), {"iscrowd": 1}) for at, label in enumerate(crowds)]
    path = write_instances(tmp_path / "i.json", [*masks, (DOG, box(4, 0, 6, 8))])
    if words:
        assert words in refusal("stats", path, "--from", "instances")
    else:
        assert found(path, from_format="instances") == [("cat*", 8), ("dog", 16), ("dog*", 8)]


def test_predictions_marked_as_crowds_stay_apart(tmp_path):
    pe.convert(CVAT, tmp_path / "gt.json", "instances", stuff="road", crowds="objects")
    assert pe.score(tmp_path / "gt.json", CVAT, pred_from="instances").pq == 1


def test_things_lie_over_stuff():
    path, options = (
        FAULTS / "stuff-over-things/i.json",
        {"from_format": "instances", "stuff": "road"},
    )
    assert found(path, **options) == [("bus", 5600), ("road", 1600)]
    assert run("validate", path, "--from", "instances", "--stuff", "road").exit_code == 0
    assert found(path, overlap="smaller", **options) == [("bus", 3200), ("road", 4000)]


def test_the_higher_score_lies_on_top(tmp_path):
    masks = [(CAT, box(0, 0, 4, 8), 0.99), (DOG, box(1, 1, 2, 3), 0.02), (SKY, box(0, 0, 6, 8), 1)]
    path = write_instances(tmp_path / "i.json", [(c, m, {"score": s}) for c, m, s in masks])
    assert found(path, from_format="instances") == [("cat", 32), ("sky", 16)]
    results = write(tmp_path / "results.json", load(path)["annotations"])
    assert pe.score(path, results, from_format="instances").pq == 1


def test_label_studios_photographs_are_found_by_base_name(tmp_path):
    folder, options = FAULTS / "label-studio", {"stuff": "road"}
    direct = pe.validate(folder / "result.json", from_format="instances", **options)
    options |= {"image_dir": folder / "images", "data_yaml": tmp_path / "data.yaml"}
    pe.convert(folder / "result.json", tmp_path / "out.json", "instances", **options)
    assert codes(direct.findings) == codes(pe.validate(options["data_yaml"]).findings)
    assert codes(direct.findings) == ["PE218", "PE220"]


def test_a_photograph_that_two_images_could_own_is_a_finding(tmp_path):
    gt = write_json(tmp_path / "gt.json", [([[1]], [seg(1, CAT)])] * 2, CATEGORIES)
    edit_json(gt, lambda d: [i.update(file_name=f"/{i['id']}/a.jpg") for i in d["images"]])
    folder = save(tmp_path / "images/a.jpg", [[0]])
    assert codes(pe.validate(gt, image_dir=folder).findings) == ["PE220", "PE220"]


@pytest.mark.parametrize("name", ["rgba-map", "picture"])
def test_colours_are_no_label_map(name):
    message = refusal("stats", FAULTS / name, "--from", "label-maps", "--category", "cell")
    assert "holds colours" in message


def test_grey_pictures_are_no_label_maps_either(tmp_path):
    smoothed = np.asarray(Image.open(FAULTS / "picture/a.png"))[..., 0]
    noise = np.random.default_rng(0).integers(90, 900, (64, 64))
    for at, picture in enumerate((smoothed, noise)):
        with pytest.raises(pe.Refused, match="a picture's shades"):
            found(save(tmp_path / f"{at}/a.png", picture, "u2"), **CELLS)
    dots = np.arange(400).reshape(20, 20)
    assert len(found(save(tmp_path / "dots/a.png", dots, "u2"), **CELLS)) == 400


def test_grey_in_several_channels_is_a_label_map(tmp_path):
    folder = save(tmp_path / "a.png", [[[0, 0, 0, 0], [1, 1, 1, 255], [2, 2, 2, 255]]])
    assert found(folder, **CELLS) == [("background", 1), ("cell", 1), ("cell", 1)]


def test_coloured_class_maps_need_their_label_map(tmp_path):
    objects = save(tmp_path / "SegmentationObject/a.png", [[[0, 0, 0], [128, 0, 0], [0, 128, 0]]])
    classes = save(tmp_path / "SegmentationClass/a.png", [[[0, 0, 0], *[[250, 50, 83]] * 2]])
    options = {"from_format": "label-maps", "class_dir": classes, "categories": CATEGORIES}
    with pytest.raises(pe.Refused, match=r"(?s)holds colours.*labelmap\.txt"):
        found(objects, **options)
    write(tmp_path / "labelmap.txt", "background:0,0,0::\ncat:250,50,83::\n")
    assert found(objects, **options) == [("background", 1), ("cat", 1), ("cat", 1)]


@pytest.fixture
def wells(tmp_path):
    labels = np.zeros((64, 64))
    labels[:9, :9], labels[30:, 30:] = 1, 2
    save(tmp_path / "wells/a_masks.tif", labels, "u2")
    save(tmp_path / "wells/a_cp_masks.png", labels * (labels < 2), "u2")
    np.save(tmp_path / "wells/a_seg.npy", {"masks": labels})
    return save(
        tmp_path / "wells/a.tif", np.random.default_rng(0).integers(90, 900, (64, 64)), "u2"
    )


def test_cellposes_folder_is_refused_until_a_suffix_picks_the_maps(wells):
    command = ["score", wells, wells, "--from", "label-maps", "--category", "cell", "--json"]
    assert "--suffix _masks." in refusal(*command)
    done = run(*command, "--suffix", "_masks", "--pred-suffix", "_cp_masks")
    assert json.loads(done.stdout)["metrics"]["metrics/PQ"] == pytest.approx(2 / 3)
    (item,) = pe.PanopticDataset(wells, suffix="_masks", **CELLS)
    assert (item.image_id, item.image_path) == ("a", wells / "a.tif")


def test_predictions_need_not_have_the_truths_suffix(wells, tmp_path):
    (tmp_path / "pred").mkdir()
    shutil.copy(wells / "a_masks.tif", tmp_path / "pred/a.tif")
    assert pe.score(wells, tmp_path / "pred", suffix="_masks", **CELLS).pq == 1


@pytest.mark.parametrize("value", [1, 255])
def test_foreground_masks_are_refused_until_binary_is_given(tmp_path, value):
    folder = save(tmp_path / "a.png", value * np.array([[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 0, 1]]))
    with pytest.raises(pe.Refused, match='binary="connected"'):
        found(folder, **CELLS)
    assert found(folder, binary="connected", **CELLS)[1:] == [("cell", 2), ("cell", 3)]
    assert found(folder, binary="whole", **CELLS)[1:] == [("cell", 5)]


def test_void_parts_blobs_and_stays_void(tmp_path):
    folder, wanted = (
        save(tmp_path / "a.png", [[1, 2, 1, 0]]),
        [("background", 1), *[("cell", 1)] * 2],
    )
    assert found(folder, binary="connected", void=2, **CELLS) == wanted


def test_one_blob_or_one_object_among_numbered_maps_needs_no_option(tmp_path):
    assert found(save(tmp_path / "blob/a.png", [[255, 255, 0]]), **CELLS)[1:] == [("cell", 2)]
    save(tmp_path / "maps/a.png", [[1, 0, 1]])
    assert found(save(tmp_path / "maps/b.png", [[1, 0, 2]]), **CELLS)[1:] == [("cell", 2)]


def test_blobs_are_those_of_scipy(tmp_path):
    ndimage, rng = pytest.importorskip("scipy.ndimage"), np.random.default_rng(0)
    masks = [rng.random(rng.integers(1, 15, 2)) < share for share in np.linspace(0.1, 0.7, 40)]
    for at, mask in enumerate(masks):
        save(tmp_path / f"{at}.png", 255 * mask)
    for item in pe.PanopticDataset(tmp_path, binary="connected", zero="void", **CELLS):
        wanted, count = ndimage.label(masks[item.image_id], np.ones((3, 3)))
        np.testing.assert_array_equal(item.panoptic.data, wanted * (255 if count == 1 else 1))


def test_outlines_of_255_are_refused_until_void_is_given(tmp_path):
    folder = save(tmp_path / "a.png", [[0, 255, 1, 255, 2]])
    with pytest.raises(pe.Refused, match="void=255"):
        found(folder, **CELLS)
    assert found(folder, void=255, **CELLS) == [("background", 1), ("cell", 1), ("cell", 1)]


TRAIN_IDS = [{"id": 0, "name": "road"}, {"id": 10, "name": "sky"}, {"id": 13, "name": "car"}]
TRAIN_IDS = [category | {"isthing": category["id"] == 13} for category in TRAIN_IDS]


def test_bare_stuff_is_refused_until_it_is_named(tmp_path):
    values = np.array([[0, 10, 255, 13000, 13001, 13]])
    folder = save(tmp_path / "a.png", values, "u2")
    options = {"from_format": "label-maps", "divisor": 1000, "categories": TRAIN_IDS}
    for read in (
        lambda: found(folder, **options),
        lambda: adapters.from_divisor(values, TRAIN_IDS),
    ):
        with pytest.raises(pe.PanopticEvalError, match="bare_stuff=True"):
            read()
    wanted = [("car", 1), ("car", 1), ("car*", 1), ("road", 1), ("sky", 1)]
    assert found(folder, bare_stuff=True, **options) == wanted
    entries = adapters.from_divisor(values, TRAIN_IDS, bare_stuff=True, void=255).segments_info
    kinds = sorted((entry["category_id"], entry["iscrowd"]) for entry in entries)
    assert kinds == [(0, 0), (10, 0), (13, 0), (13, 0), (13, 1)]


def test_vipsegs_bare_classes_may_pass_its_divisor(tmp_path):
    names = {1: "wall", 61: "person", 110: "screen"}
    folder = save(tmp_path / "a.png", [[0, 1, 110, 6100, 6101]], "u2")
    options = {"from_format": "label-maps", "divisor": 100, "categories": names, "things": "person"}
    wanted = [("person", 1), ("person", 1), ("screen", 1), ("wall", 1)]
    assert found(folder, bare_stuff=True, zero="void", **options) == wanted


def test_motchallenge_step_is_read_with_its_categories(tmp_path):
    frame = [[[0, 0, 0], [3, 0, 0], [4, 0, 1], [4, 0, 2], [255, 0, 0]]]
    save(tmp_path / "panoptic_maps/train/0002/000001.png", frame)
    assert "tracks on class 4, 'fence'" in refusal("stats", tmp_path, "--from", "step")
    names = "sidewalk building vegetation sky person rider bicycle".replace(" ", "\n")
    options = {"from_format": "step", "categories": write(tmp_path / "c.txt", names)}
    wanted = [("person", 1), ("person", 1), ("sidewalk", 1), ("sky", 1)]
    assert found(tmp_path, things="person", **options) == wanted
    assert pe.score(tmp_path, tmp_path, things="person", **options).metrics["metrics/STQ"] == 1


def test_cityscapes_layout_with_other_classes_is_refused(tmp_path):
    save(tmp_path / "gtFine/val/a_gtFine_instanceIds.png", [[7001, 7002]], "u2")
    assert "--from label-maps" in refusal("stats", tmp_path, "--from", "cityscapes")
    write(tmp_path / "label_colors.txt", "0 0 0 background\n1 2 3 car\n")
    assert "lists other classes" in refusal("stats", tmp_path, "--from", "cityscapes")


def test_vipseg_predictions_need_no_image_id(tmp_path):
    frames, info = ["00000001", "00000004"], [seg(5, CAT, iscrowd=0, area=4)]
    for frame in frames:
        for folder in ("gt", "out/pan_pred"):
            save(tmp_path / f"{folder}/clip/{frame}.png", [[[5, 0, 0]] * 4])
    truth = [{"image_id": int(f), "file_name": f"{f}.png", "segments_info": info} for f in frames]
    predicted = [{"file_name": f"{f}.jpg", "segments_info": info} for f in frames]
    gt, pred = (
        write(tmp_path / name, {**more, "annotations": [{"video_id": "clip", "annotations": own}]})
        for name, own, more in [
            ("gt.json", truth, {"categories": CATEGORIES}),
            ("out/pred.json", predicted, {}),
        ]
    )
    assert pe.score(gt, pred, windows=(1, 2)).metrics["metrics/VPQ"] == 1


def test_a_submission_is_checked_against_a_list_of_images(tmp_path):
    pred = write_json(tmp_path / "pred.json", [([[5, 5]], [seg(5, CAT)])])
    images = [{"id": i, "file_name": f"{i}.jpg", "height": 2, "width": 2} for i in (1, 2)]
    listing = write(tmp_path / "test.json", {"images": images, "categories": CATEGORIES})
    assert codes(pe.validate(listing, pred).findings) == ["PE401", "PE403"]


def test_datumaros_objects_are_not_joined_and_its_boxes_get_one_diagnosis(tmp_path):
    entries = [seg(i, 1, area=6.0, bbox=[x, 0, 1, 2]) for i, x in ((1, 0), (2, 2))]
    categories = [{"id": 1, "name": "car", "isthing": 0}]
    gt = write_json(tmp_path / "gt.json", [([[1, 1, 2, 2]] * 3, entries)], categories)
    result = pe.validate(gt)
    assert ["last pixel" in finding.message for finding in result.errors] == [True, True]
    assert "isthing" in result.warnings[0].remedy
    assert found(pe.repair(gt, tmp_path / "out.json").path) == [("car", 6), ("car", 6)]
    edit_json(gt, lambda d: d["annotations"][0]["segments_info"][1].update(bbox=[2, 0, 3, 2]))
    assert ["corners" in finding.message for finding in pe.validate(gt).errors] == [True, True]


def test_entries_are_checked_without_their_masks():
    result = pe.validate(FAULTS / "json-without-masks/gt.json", ignore="PE211")
    assert codes(result.findings) == ["PE203", "PE205"]


def test_reordered_names_take_isthing_from_the_source(tmp_path):
    folder = FAULTS / "reordered-names"
    options = {"categories": folder / "order.yaml", "to_ids": "contiguous"}
    result = pe.convert(folder / "gt.json", tmp_path / "out.json", **options)
    kinds = [(c["id"], c["name"], c["isthing"]) for c in result.categories]
    assert kinds == [(0, "car", 1), (1, "truck", 1), (2, "stop sign", 1), (3, "road", 0)]


def test_a_split_may_be_a_list_of_folders(tmp_path):
    write_json(tmp_path / "gt.json", [([[5, 5]], [seg(5, CAT)])] * 2, CATEGORIES)
    save(tmp_path / "a/1.jpg", [[0, 0]])
    save(tmp_path / "b/2.jpg", [[0, 0, 0]])
    path = write(tmp_path / "data.yaml", "val: [a, b]\nannotations: {val: gt.json}\n")
    assert [(f.code, f.image_id) for f in pe.validate(path).errors] == [("PE218", 2)]


def test_path_is_also_sought_where_libreyolo_seeks_it(tmp_path, monkeypatch):
    monkeypatch.setenv("LIBREYOLO_DATASETS_DIR", str(tmp_path / "datasets"))
    path = write(tmp_path / "configs/data.yaml", "path: coco\nannotations: {val: gt.json}\n")
    write_json(tmp_path / "datasets/coco/gt.json", [([[5]], [seg(5, CAT)])], CATEGORIES)
    assert found(path) == [("cat", 1)]
    write_json(tmp_path / "configs/coco/gt.json", [([[5]], [seg(5, DOG)])], CATEGORIES)
    assert "both in" in refusal("stats", path)
    (tmp_path / "datasets/coco/gt.json").unlink()
    assert found(path) == [("dog", 1)]


def test_a_bare_segments_info_is_named_for_what_it_is(tmp_path):
    path = write(tmp_path / "pred.json", [seg(1, CAT, area=4), seg(2, ROAD)])
    assert "one image's segments_info" in refusal("score", ROOT / "fixtures/demo/gt.json", path)


def test_detectron2s_semantic_results_are_paired_by_file_name(tmp_path):
    gt = write_json(tmp_path / "gt.json", [([[5] * 4], [seg(5, CAT)])], CATEGORIES)
    cat = {"image_id": 1, "category_id": CAT, "score": 0.9}
    road = {"file_name": "data/val/1.jpg", "category_id": ROAD}
    inputs = [
        write(tmp_path / f"{at}.json", [own | {"segmentation": {"size": [1, 4], "counts": counts}}])
        for at, (own, counts) in enumerate([(cat, [0, 2, 2]), (road, [2, 2])])
    ]
    result = pe.fuse_files(*inputs, tmp_path / "out.json", images=gt, stuff_area_limit=1)
    assert found(result.path) == [("cat", 2), ("road", 2)]


def test_roboflows_project_is_no_category(tmp_path):
    categories = [{"id": 0, "name": "cat", "supercategory": "none"}]
    categories += [{"id": 1, "name": "cat", "supercategory": "cat"}]
    path = write_instances(tmp_path / "_annotations.coco.json", [(1, box(0, 0, 2, 2))], categories)
    save(tmp_path / "a.b.jpg", np.zeros((6, 8)))
    dataset = pe.PanopticDataset(path, from_format="instances", zero="void")
    assert (dataset.names, dataset[0].image_path) == ({1: "cat"}, tmp_path / "a.b.jpg")


def test_invented_cells_count_against_a_prediction(tmp_path):
    def cells(count):
        grid = np.arange(1, 401).reshape(20, 20)
        return np.kron(grid * (grid <= count), np.pad(np.ones((3, 3), int), 1))

    gt, pred = (save(tmp_path / f"{n}/a.tif", cells(n), "u2") for n in (100, 400))
    assert pe.score(gt, pred, **CELLS).pq == pytest.approx(100 / (100 + 300 / 2))
    assert pe.score(gt, pred, zero="void", **CELLS).pq == 1
