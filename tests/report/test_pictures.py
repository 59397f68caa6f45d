"""Panoptic.render and the render command."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.report import fonts
from panopticeval.report.render import render_dataset
from tests.support import CAT, CATEGORIES, DEMO, DOG, SKY, run, seg, write_json, write_pair

PLAIN = {"labels": False, "outlines": False}


def columns(*entries):
    """One 60-pixel square for each entry, and then a void one."""
    ids = np.repeat([entry["id"] for entry in entries] + [0], 60)
    return pe.Panoptic(np.tile(ids, (60, 1)), entries)


def colours(picture):
    """The set of colours in each square."""
    pixels = np.asarray(picture)
    squares = np.split(pixels, pixels.shape[1] // 60, axis=1)
    return [set(map(tuple, square.reshape(-1, 3).tolist())) for square in squares]


def test_a_category_keeps_its_colour_whatever_the_ids_and_the_company():
    cat, dog, _ = colours(columns(seg(1, CAT), seg(2, DOG)).render(CATEGORIES, **PLAIN))
    assert len(cat) == 1
    assert cat != dog
    assert colours(columns(seg(900, 0)).render({0: "cat"}, **PLAIN))[0] == cat


@pytest.mark.parametrize("colour", [[1, 2, 3], [1, 2, 300], "red", [1, 2], [1, 2, float("nan")]])
def test_a_given_colour_is_used_where_it_is_one(colour):
    picture = columns(seg(1, CAT)).render([{"id": CAT, "color": colour}], **PLAIN)
    assert (colours(picture)[0] == {(1, 2, 3)}) == (colour == [1, 2, 3])


def test_instances_differ_and_crowds_and_void_are_striped():
    mask = columns(*(seg(at, CAT) for at in range(1, 6)), seg(9, CAT, iscrowd=1))
    *instances, crowd, void = colours(mask.render(CATEGORIES, **PLAIN))
    assert len(set.union(*instances)) == 5
    assert (len(crowd), len(void)) == (2, 2)
    assert instances[0] < crowd


def test_outlines_follow_the_edges_and_labels_lie_on_their_segment():
    mask = columns(seg(1, CAT), seg(2, SKY))
    plain = np.asarray(mask.render(CATEGORIES, **PLAIN))
    outlined = (np.asarray(mask.render(CATEGORIES, labels=False)) != plain).any(axis=(0, 2))
    assert np.flatnonzero(outlined).tolist() == [59, 60, 119, 120]
    labelled = (np.asarray(mask.render(CATEGORIES, outlines=False)) != plain).any(axis=(0, 2))
    assert labelled[[0, 30, 60, 90, 150]].tolist() == [False, True, False, True, False]


def test_colours_are_blended_over_any_kind_of_photograph(tmp_path):
    mask, red = columns(seg(1, CAT)), [{"id": CAT, "color": [200, 0, 0]}]
    pixels = np.full((60, 120, 3), 100, np.uint8)
    Image.fromarray(pixels).resize((240, 120)).save(tmp_path / "large.png")
    given = (pixels, pixels[..., 0], pixels.transpose(2, 0, 1), Image.fromarray(pixels))
    for image in (*given, tmp_path / "large.png"):
        assert colours(mask.render(red, image, opacity=0.5, **PLAIN))[0] == {(150, 50, 50)}
    deep = Image.fromarray(np.tile(np.linspace(1000, 3000, 120).astype(np.uint16), (60, 1)))
    assert np.ptp(mask.render(red, deep, opacity=0, **PLAIN)) == 255


def test_a_turned_photograph_is_fitted_and_loses_its_metadata(tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "a private name"
    Image.new("RGB", (60, 120)).save(tmp_path / "turned.jpg", exif=exif, comment="private")
    picture = columns(seg(1, CAT)).render(image=tmp_path / "turned.jpg")
    assert (picture.size, picture.info) == ((120, 60), {})


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"image": np.zeros((60, 60, 3), np.uint8)}, "60x60, but its mask is 120x60"),
        ({"image": "absent.jpg"}, "absent.jpg cannot be read"),
        ({"image": object()}, "cannot be read"),
        ({"categories": "cat"}, "are a list of COCO"),
        ({"opacity": 2}, "opacity"),
        ({"font": "absent.ttf"}, "absent.ttf"),
        ({"colour": "red"}, "colour is not among"),
    ],
)
def test_bad_requests_are_explained(keywords, words):
    with pytest.raises(pe.PanopticEvalError, match=words):
        columns(seg(1, CAT)).render(**keywords)


@pytest.mark.parametrize("shape", [(1, 1), (1, 2000), (2000, 1), (30, 40)])
def test_a_notebook_shows_a_mask_of_any_shape(shape):
    for mask in (np.zeros(shape, int), np.ones(shape, int)):
        png = pe.Panoptic(mask, [seg(1, CAT)])._repr_png_()
        assert Image.open(io.BytesIO(png)).size == shape[::-1]


def test_the_command_draws_what_the_method_does(tmp_path):
    done = run("render", DEMO / "data.yaml", "-o", tmp_path / "out", "--image", 7, "--image", 16)
    assert "2 pictures" in done.stdout
    dataset = pe.PanopticDataset(DEMO / "data.yaml")
    for image_id in (7, 16):
        item = dataset[dataset.index_of(image_id)]
        written = Image.open(tmp_path / "out" / f"{image_id}.png")
        assert np.array_equal(written, item.panoptic.render(dataset, item.image_path))
    assert "exists" in run("render", DEMO / "data.yaml", "-o", tmp_path / "out").stderr


def test_predictions_are_drawn_in_the_truths_colours(tmp_path):
    truth = [([[1, 2]], [seg(1, CAT), seg(2, DOG)])] * 2
    gt, pred = write_pair(tmp_path, truth, {2: ([[0, 5]], [seg(0, DOG), seg(5, CAT)])})
    assert render_dataset(gt, tmp_path / "a", **PLAIN) == (2, 0)
    assert render_dataset(gt, tmp_path / "b", pred=pred, **PLAIN) == (1, 0)
    a, b = (np.asarray(Image.open(tmp_path / name / "2.png")) for name in "ab")
    assert np.array_equal(a, b[:, ::-1])


def test_a_damaged_photograph_is_left_out_with_a_warning(tmp_path, caplog):
    photographs = shutil.copytree(DEMO / "images", tmp_path / "images")
    (photographs / "2.jpg").write_bytes(b"not a picture")
    (photographs / "3.jpg").unlink()
    assert render_dataset(DEMO / "gt.json", tmp_path / "out", image_dir=photographs, limit=4) == (
        4,
        2,
    )
    assert "2.jpg" in caplog.text


def test_the_masks_are_never_replaced_and_a_refusal_leaves_nothing(tmp_path):
    gt = write_json(tmp_path / "gt.json", [([[1]], [seg(1, CAT)]), ([[4]], [])], CATEGORIES)
    assert "an input" in run("render", gt, "-o", tmp_path / "gt", "--force").stderr
    done = run("render", gt, "-o", tmp_path / "out")
    assert done.exit_code == 2
    assert "image 2: id 4" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gt", "gt.json"]


@pytest.mark.parametrize("spoilt", [65535, 0])
@pytest.mark.parametrize("height", [60, 1200])
def test_one_hot_or_dead_pixel_leaves_a_16_bit_photograph_as_it_was(spoilt, height):
    mask = pe.Panoptic(np.zeros((height, 400), int), [])
    pixels = np.tile(np.linspace(30_000, 30_400, 400).astype(np.uint16), (height, 1))
    clean = np.asarray(mask.render(image=pixels, opacity=0, **PLAIN))
    pixels[0, 0] = spoilt
    shown = np.asarray(mask.render(image=pixels, opacity=0, **PLAIN))
    assert np.ptp(clean) == 255
    assert np.abs(shown[1:] - clean[1:].astype(int)).max() <= 1


def test_background_looks_like_no_segment():
    categories = [{"id": SKY, "name": "background", "isthing": 0, "isbackground": 1}, CATEGORIES[0]]
    mask, grey = columns(seg(1, SKY), seg(2, CAT)), np.full((60, 180), 99, np.uint8)
    assert colours(mask.render(categories, grey))[0] == {(99, 99, 99)}
    assert len(colours(mask.render(categories))[0]) == 1


@pytest.mark.parametrize("names", [("ä", "ç"), ("椅", "桌"), ("ж", "щ"), ("ع", "ش")])
def test_labels_have_their_own_letters(names, caplog):
    if not any("CJK" in path for path in fonts.installed()):
        pytest.skip("needs the Noto CJK and DejaVu fonts")
    first, second = (
        columns(seg(1, CAT)).render([{"id": CAT, "name": n, "color": [9, 9, 9]}]) for n in names
    )
    assert not np.array_equal(first, second)  # two boxes would be alike
    assert not caplog.text


def test_letters_that_no_font_has_are_named(caplog, monkeypatch):
    monkeypatch.setattr(fonts, "installed", list)
    columns(seg(1, CAT)).render({CAT: "a 猫"})
    assert "'猫' will be boxes" in caplog.text


def test_an_image_is_never_skipped_in_silence(tmp_path, caplog):
    truth = [([[1]], [seg(1, CAT)])] * 3
    gt, pred = write_pair(tmp_path, truth, {2: truth[0]})
    for more, words in (
        (("--pred", pred, "--image", 2, "--image", 3), "no mask for 1 image: 3"),
        (("--image", 1, "--image", 2, "--limit", 1), "--limit 1 would skip"),
        (("--image", 1, "--image", 9), "'9'"),
    ):
        done = run("render", gt, "-o", tmp_path / "out", *more)
        assert (done.exit_code, words in done.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
    assert render_dataset(gt, tmp_path / "out", pred=pred).pictures == 1
    assert "no mask for 2 images: 1, 3" in caplog.text
