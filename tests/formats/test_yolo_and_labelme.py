import base64
import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

import panopticeval as pe
from tests.conversion_support import save
from tests.formats.exports import SHAPE, STEMS, export, photograph, scene, write, yolo_text
from tests.formats.test_faults import found, refusal
from tests.support import run

YOLO = {"from_format": "yolo", "things": "all", "zero": "void"}
SQUARE = "0 0.25 0.25 0.5 0.25 0.5 0.5 0.25 0.5\n"


@pytest.mark.parametrize(
    ("split", "count"),
    [("images/val", 2), ("[images/val, images/more]", 3), ("val.txt", 1), ("", 2)],
)
def test_forms_of_a_split(tmp_path, split, count):
    for name in ("val/a", "val/b", "more/a"):
        photograph(tmp_path / f"images/{name}.jpg")
    for name in ("val/a", "more/a"):
        write(tmp_path / f"labels/{name}.txt", SQUARE)
    write(tmp_path / "val.txt", "data/images/val/a.jpg\n")  # as CVAT writes it
    path = write(tmp_path / "data.yaml", f"val: {split}\nnames: {{0: cat}}\n")
    items = list(pe.PanopticDataset(path, **YOLO))
    assert len(items) == count and all(item.image_path.is_file() for item in items)
    areas = {item.image_id[-1]: int((item.panoptic.data > 0).sum()) for item in items}
    assert areas.items() <= {"a": 48, "b": 0}.items()


def test_labels_take_the_size_of_a_photograph_as_it_is_shown(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    write(tmp_path / "classes.txt", "cat\n")
    write(tmp_path / "labels/a.txt", SQUARE)
    assert "--image-dir DIR" in refusal("stats", tmp_path, "--from", "yolo")
    (tmp_path / "images").mkdir()
    Image.new("RGB", (32, 24)).save(tmp_path / "images/a.jpg", exif=exif)
    assert pe.PanopticDataset(tmp_path, **YOLO)[0].panoptic.shape == (32, 24)


@pytest.mark.parametrize("truth", ["instances", "label-maps", "yolo"])
def test_saved_predictions_are_indices_with_a_confidence_and_no_file_for_nothing(tmp_path, truth):
    gt, options = export(truth, tmp_path / "gt")
    lines = [f"{line} 0.9" for line in yolo_text(scene(STEMS[0])).splitlines()]
    lines += ["0 0.1 0.1 0.2 0.1 0.2 0.2 0.1 0.2 0.01", "1 0.5 0.5 0.6 0.6 0.3"]
    pred = write(tmp_path / f"predict/labels/{STEMS[0]}.txt", "\r\n".join(lines)).parent.parent
    result = pe.score(gt, pred, pred_from="yolo", **options)
    assert (result.sq, result.rq) == (1, pytest.approx((2 / 3 + 1 + 2 / 3) / 3))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("0 0.5 0.5 0.2 0.2", "is a box"),
        ("0 8 6 16 6 16 12", "far outside"),
        ("0 0,25 0,25 0,5 0,25 0,5 0,5", "more than numbers"),
        ("0.5 0.1 0.1 0.2 0.1 0.2 0.2", "no class index"),
        ("0 nan 0.1 0.2 0.1 0.2 0.2", "far outside"),
        ("7 0.1 0.1 0.2 0.1 0.2 0.2", "class 7"),
    ],
)
def test_other_lines_are_refused(tmp_path, line, words):
    root, _ = export("yolo", tmp_path)
    write(root / f"valid/labels/{STEMS[0]}.txt", line)
    assert words in refusal("stats", root, "--from", "yolo", "--things", "all")


def test_validate_checks_every_split_that_is_there(tmp_path):
    root, options = export("yolo", tmp_path)
    write(root / "train/labels/c.txt", "0 0.5 0.5 0.2 0.2")
    photograph(root / "train/images/c.jpg")
    assert [finding.image_id for finding in pe.validate(root, **options).errors] == ["c"]


def test_every_split_is_converted(tmp_path):
    root, _ = export("yolo", tmp_path / "in")
    reading = ("--from", "yolo", "--stuff", "road", "--split", "all")
    assert run("convert", root / "data.yaml", tmp_path / "out", *reading).exit_code == 0
    result = pe.validate(tmp_path / "out/data.yaml")
    assert (result.masks, result.findings) == (2, [])


def page(folder, *shapes, name="a.json", **more):
    size = {"imageHeight": SHAPE[0], "imageWidth": SHAPE[1]}
    keys = ("label", "shape_type", "points", "group_id", "mask")
    write(
        folder / name,
        {"shapes": [dict(zip(keys, s, strict=False)) for s in shapes], **size, **more},
    )
    return folder


LABELME = {"from_format": "labelme", "things": "all"}


def test_shapes_are_drawn_as_on_the_whole_image(tmp_path):
    rng, wanted = np.random.default_rng(0), []
    for at in range(60):
        points = (rng.uniform(0, 30, 2) + rng.uniform(-12, 12, (5, 2))).tolist()
        canvas = Image.new("1", SHAPE[::-1])
        pen, corners = ImageDraw.Draw(canvas), list(map(tuple, points))
        pen.line(corners, 1, 10) if at % 2 else pen.polygon(corners, 1, 1)
        wanted.append(np.asarray(canvas))
        page(tmp_path, ("cat", "linestrip" if at % 2 else "polygon", points), name=f"{at}.json")
    for item in pe.PanopticDataset(tmp_path, zero="void", **LABELME):
        np.testing.assert_array_equal(item.panoptic.data > 0, wanted[item.image_id])


def test_groups_masks_holes_and_ignored_regions(tmp_path):
    stencil = io.BytesIO()
    Image.fromarray(np.array([[1, 0, 1], [1, 1, 1]], np.uint8)).save(stencil, "PNG")
    page(
        tmp_path,
        ("cat", "rectangle", [[9, 9], [0, 0]], 1),
        ("cat", "rectangle", [[12, 0], [13, 1]], 1),
        ("dog", "mask", [[20, 10], [22, 11]], 1, base64.b64encode(stencil.getvalue()).decode()),
        ("_background_", "rectangle", [[2, 2], [3, 3]]),
        ("__ignore__", "rectangle", [[0, 20], [31, 23]]),
    )
    assert found(tmp_path, **LABELME) == [("background", 640 - 105), ("cat", 100), ("dog", 5)]


@pytest.mark.parametrize(
    ("given", "place"),
    [("a.jpg", "json"), ("..\\images\\a.jpg", "images"), ("C:\\x\\a.jpg", "json")],
)
def test_the_photograph_is_found(tmp_path, given, place):
    save(tmp_path / place / "a.jpg", np.zeros(SHAPE))
    folder = page(tmp_path / "json", ("cat", "point", [[9, 9]]), imagePath=given)
    assert pe.PanopticDataset(folder, **LABELME)[0].image_path == tmp_path / place / "a.jpg"


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        (("cat", "cuboid", [[1, 1]]), "shapes[0].shape_type should be"),
        (("cat", "polygon", [[1, 1e99]]), "shapes[0].points[0][1]"),
        (("cat", "circle", [[1, 1]]), "is a circle of 1 point"),
        (("cat", "circle", [[1, 1], [1, 1e7]]), "far larger"),
        (("cat", "mask", [[1, 1], [2, 2]], None, "AAAA"), "base64"),
    ],
)
def test_a_malformed_shape_is_refused(tmp_path, shape, words):
    assert words in refusal("stats", page(tmp_path, shape), "--from", "labelme", "--things", "all")


def test_a_predicted_label_that_the_truth_lacks_is_named(tmp_path):
    gt, pred = (page(tmp_path / name, (name, "point", [[9, 9]])) for name in ("cat", "dog"))
    command = ["score", gt, pred, "--from", "labelme", "--things", "all"]
    assert "no category 'dog'" in refusal(*command)
    assert run(*command, "--categories", write(tmp_path / "c.txt", "cat\ndog")).exit_code == 0
