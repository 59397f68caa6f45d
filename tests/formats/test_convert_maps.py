"""The formats that are folders of label images."""

import contextlib
import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from PIL import Image

import panopticeval as pe
from tests.conversion_support import checked, dump, load, names_of, pixels, save, segments_by_image
from tests.support import (
    CAT,
    CATEGORIES,
    DOG,
    ROAD,
    SKY,
    image_pairs,
    read_ids,
    read_images,
    seg,
    write_json,
)


def described(result, image_id=1):
    entries = checked(result)[image_id][1]
    return [(e["category_id"], e["iscrowd"], e["area"]) for e in entries]


def test_semantic_maps_equal_lightlys(shared, tmp_path):
    result = pe.convert(shared / "coco/data.yaml", tmp_path / "maps", to_format="semantic")
    theirs = sorted((shared / "coco/semantic_val2017").iterdir())
    assert [path.name for path in theirs] == sorted(path.name for path in result.path.iterdir())
    assert all(np.array_equal(pixels(path), pixels(result.path / path.name)) for path in theirs)


@pytest.mark.parametrize(
    ("ids", "void", "dtype"),
    [((1, 255), 0, "u1"), ((0, 254), 255, "u1"), ((0, 255), 65535, "u2"), ((1, 300), 0, "u2")],
)
def test_semantic_void_and_depth_follow_the_categories(tmp_path, ids, void, dtype):
    categories = [{"id": i, "name": str(i), "isthing": 1} for i in ids]
    source = write_json(
        tmp_path / "gt.json", [([[0, 1, 2]], [seg(1, ids[0]), seg(2, ids[1])])], categories
    )
    result = pe.convert(source, tmp_path / "maps", to_format="semantic")
    written = pixels(result.path / "1.png")
    assert (result.void, written.tolist(), written.dtype) == (void, [[void, *ids]], dtype)
    with pytest.raises(pe.PanopticEvalError, match="Void cannot be"):
        pe.convert(source, tmp_path / "other", to_format="semantic", void=ids[1])


def test_ids_past_16_bits_need_contiguous_ones(tmp_path):
    source = write_json(
        tmp_path / "gt.json", [([[1]], [seg(1, 70000)])], [{"id": 70000, "isthing": 0}]
    )
    with pytest.raises(pe.PanopticEvalError, match='to_ids="contiguous"'):
        pe.convert(source, tmp_path / "maps", to_format="semantic")
    pe.convert(source, tmp_path / "maps", to_format="semantic", to_ids="contiguous")
    assert pixels(tmp_path / "maps/1.png").tolist() == [[0]]


@settings(max_examples=30)
@given(image_pairs())
def test_two_channel_and_back_keeps_the_segments(tmp_path_factory, pair):
    folder = tmp_path_factory.mktemp("trip")
    source = write_json(folder / "gt.json", [*pair, ([[5]], [seg(5, CAT)])], CATEGORIES)
    there = pe.convert(source, folder / "two", to_format="two-channel", workers=1)
    back = pe.convert(
        there.path, folder / "p.json", "two-channel", images=source, merge_stuff=False
    )
    assert segments_by_image(back.path) == segments_by_image(source, crowds=False)
    crowds = sum(entry["iscrowd"] for entry in pair[0][1])
    assert there.losses == ({"crowd_flag": (crowds, 0)} if crowds else {})
    assert names_of(there.notices) == ["crowd-flag-lost"] * bool(crowds)


@pytest.mark.parametrize("option", ["images", "categories"])
def test_panopticapis_two_channel_sample_is_read(shared, tmp_path, option):
    folder = shared / "converters"
    options = {option: folder / "images_info_examples.json"}
    result = pe.convert(
        folder / "panoptic_examples_2ch_format", tmp_path / "p.json", "two-channel", **options
    )
    checked(result)
    wanted = segments_by_image(folder / "panoptic_examples.json", crowds=False)
    assert segments_by_image(result.path) == wanted


def test_two_channel_refuses_what_does_not_fit(tmp_path):
    def convert(count, category):
        ids = np.arange(1, count + 1)
        image = (ids[None], [seg(int(i), category) for i in ids])
        source = write_json(tmp_path / "gt.json", [image], [{"id": category, "isthing": 1}])
        return pe.convert(source, tmp_path / "two", to_format="two-channel", overwrite=True)

    assert len(np.unique(read_ids(convert(256, 255).path / "1.png"))) == 256
    for count, category in ((257, 1), (1, 256)):
        with pytest.raises(pe.Refused, match="does-not-fit"):
            convert(count, category)


@pytest.mark.parametrize(
    ("image", "words"),
    [([[[0, 1, CAT]]], "BGR"), ([[[CAT, 1]]], "not an RGB"), ([[[3, 0, 0]]], "class 3")],
)
def test_other_pngs_are_not_read_as_two_channel(tmp_path, image, words):
    with pytest.raises(pe.Refused, match=words):
        pe.convert(
            save(tmp_path / "in/1.png", image),
            tmp_path / "p.json",
            "two-channel",
            categories=CATEGORIES,
        )


def test_masks_and_listed_images_must_pair(tmp_path):
    folder = save(tmp_path / "in/a.png", [[[CAT, 0, 0]]])
    save(folder / "stray.png", [[[CAT, 0, 0]]])

    def convert(*images):
        listed = dump(tmp_path / "images.json", {"images": images, "categories": CATEGORIES})
        return pe.convert(folder, tmp_path / "p.json", "two-channel", images=listed, overwrite=True)

    first = {"id": 7, "file_name": "a.jpg"}
    result = convert(first)
    assert (list(checked(result)), names_of(result.notices)) == ([7], ["input-unused"])
    with pytest.raises(pe.Refused, match=r"image 8: has no file b\.png"):
        convert(first, {"id": 8, "file_name": "b.jpg"})
    with pytest.raises(pe.Refused, match="the mask is 1x1, but the image 3x2"):
        convert(first | {"height": 2, "width": 3})


@pytest.mark.parametrize("train_ids", [False, True])
def test_cityscapes_equals_its_own_converter(tmp_path, train_ids):
    theirs = pytest.importorskip("cityscapesscripts.preparation.createPanopticImgs")
    values = [*range(34), *(label * 1000 + n for label in range(24, 34) for n in (0, 1, 999))]
    rng = np.random.default_rng(0)
    for name in ("ulm/ulm_000001_000019", "bonn/bonn_000000_000294"):
        blocks = np.kron(rng.permutation(values * 2).reshape(8, 16), np.ones((2, 3)))
        save(tmp_path / f"gtFine/val/{name}_gtFine_instanceIds.png", blocks, np.uint16)
        save(tmp_path / f"gtFine/val/{name}_gtFine_labelIds.png", [[0]])
    (tmp_path / "gtFine/train").mkdir()
    with contextlib.redirect_stdout(io.StringIO()):
        theirs.convert2panoptic(str(tmp_path / "gtFine"), str(tmp_path), train_ids, ["val"])
    wanted = next(tmp_path.glob("*.json"))
    with pytest.raises(pe.PanopticEvalError, match="split="):
        pe.convert(tmp_path / "gtFine", tmp_path / "p.json", "cityscapes")
    options = {"split": "val", "to_ids": "contiguous" if train_ids else "raw"}
    result = pe.convert(tmp_path / "gtFine", tmp_path / "p.json", "cityscapes", **options)
    assert load(result.path) == load(wanted)
    ours = checked(result)
    assert all(np.array_equal(ours[key][0], ids) for key, (ids, _) in read_images(wanted).items())
    assert result.losses == {"not_evaluated": (40, 480)}


def test_cityscapes_refuses_other_values(tmp_path):
    folder = save(tmp_path / "in/a_gtFine_instanceIds.png", [[7, 255]])
    with pytest.raises(pe.Refused, match="holds 255"):
        pe.convert(folder, tmp_path / "p.json", "cityscapes")


def test_real_nuclei_keep_their_pixels_and_ids(shared, tmp_path):
    result = pe.convert(
        shared / "nuclei", tmp_path / "p.json", "label-maps", category="nucleus", zero="void"
    )
    images = checked(result)
    assert (len(images), result.losses) == (41, {})
    for name, (ids, _) in images.items():
        assert np.array_equal(ids, pixels(shared / f"nuclei/{name}.png"))


@pytest.mark.parametrize(
    ("name", "dtype", "channels"),
    [
        ("1.png", "u1", 1),
        ("1.PNG", "u2", 1),
        ("1.png", "u1", 3),
        ("1.tif", "i4", 1),
        ("1.tiff", "f4", 1),
    ],
)
def test_label_maps_of_every_kind_give_the_same(tmp_path, name, dtype, channels):
    ids = np.array([[0, 3, 3], [200, 0, 3]])
    folder = save(tmp_path / "in" / name, np.dstack([ids] * channels).squeeze(), dtype)
    (folder / "._1.png").write_bytes(b"resource fork")
    (folder / "2.jpg").write_bytes(b"")
    result = pe.convert(folder, tmp_path / "p.json", "label-maps", category="cell", zero="void")
    assert np.array_equal(checked(result)[1][0], ids)
    assert "2.jpg" in result.notices[0].message


@pytest.mark.parametrize("value", [0.5, -1, np.nan])
def test_a_tiff_must_hold_labels(tmp_path, value):
    folder = save(tmp_path / "in/1.tif", [[1, value]], np.float32)
    with pytest.raises(pe.Refused, match="whole numbers"):
        pe.convert(folder, tmp_path / "p.json", "label-maps", category="cell", zero="void")


def tiff(ids, white_is_zero=False):
    """By hand, since Pillow writes no 64-bit file and inverts the other kind."""
    height, width = ids.shape
    tags = {
        256: width,
        257: height,
        258: 8 * ids.itemsize,
        262: int(not white_is_zero),
        273: 8,
        279: ids.nbytes,
    }
    fields = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    start = struct.pack("<2sHI", b"II", 42, 8 + ids.nbytes)
    return start + ids.tobytes() + struct.pack("<H", len(tags)) + fields + bytes(4)


def test_tiffs_are_read_as_stored_and_whole(tmp_path):
    ids, path = np.array([[0, 3], [200, 0]]), tmp_path / "in/1.tif"
    path.parent.mkdir()

    def convert(data):
        path.write_bytes(data)
        return pe.convert(
            path.parent,
            tmp_path / "p.json",
            "label-maps",
            category="a",
            zero="void",
            overwrite=True,
        )

    for data in (tiff(ids.astype("<u8")), tiff(ids.astype("u1"), white_is_zero=True)):
        assert np.array_equal(checked(convert(data))[1][0], ids)
    stack, page = io.BytesIO(), Image.new("L", (2, 2), 1)
    page.save(stack, "TIFF", save_all=True, append_images=[page])
    for bad in (b"", b"II*\0junk", data[:20], stack.getvalue()):
        with pytest.raises(pe.Refused, match="wrong-pixels"):
            convert(bad)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("zero", "wanted"),
    [(None, [(CAT, 1, 1)]), ("crowd", [(CAT, 1, 1)]), ("object", [(CAT, 0, 1)]), ("void", [])],
)
def test_classes_come_from_a_second_map_or_a_divisor(tmp_path, packed, zero, wanted):
    classes = np.array([[CAT, CAT, CAT, DOG], [SKY, SKY, 0, 0]])
    instances = np.array([[0, 1, 1, 2], [0, 3, 0, 4]])
    if packed:
        folder, options = (
            save(tmp_path / "in/1.tif", classes * 1000 + instances, "i4"),
            {"divisor": 1000, "bare_stuff": False},
        )
    else:
        folder = save(tmp_path / "in/1.png", instances)
        options = {"class_dir": save(tmp_path / "classes/1.png", classes)}
    result = pe.convert(
        folder,
        tmp_path / "p.json",
        "label-maps",
        zero="void",
        categories=CATEGORIES,
        instance_zero=zero,
        **options,
    )
    assert described(result) == [*wanted, (CAT, 0, 2), (DOG, 0, 1), (SKY, 0, 2)]
    assert result.losses["void_class"] == (1, 1)
    assert any("read as a crowd" in notice.message for notice in result.notices) == (zero is None)


def test_class_zero_is_a_category_where_the_names_say_so(tmp_path):
    (tmp_path / "names.yaml").write_text("names: [road, car]\n")
    folder = save(tmp_path / "in/1.png", [[0, 101, 102, 25500]], np.uint16)
    options = {"categories": tmp_path / "names.yaml", "things": "car", "divisor": 100}
    result = pe.convert(folder, tmp_path / "p.json", "label-maps", **options)
    assert described(result) == [(0, 0, 1), (1, 0, 1), (1, 0, 1)]


@pytest.mark.parametrize(("name", "words"), [("1.png", "wrong-size"), ("2.png", "no class map")])
def test_class_maps_must_pair(tmp_path, name, words):
    options = {"class_dir": save(tmp_path / "classes" / name, [[ROAD]]), "categories": CATEGORIES}
    with pytest.raises(pe.Refused, match=words):
        pe.convert(
            save(tmp_path / "in/1.png", [[1, 2]]), tmp_path / "p.json", "label-maps", **options
        )


def write_step(root, frames):
    """{name: rows of (class, track)}"""
    for name, rows in frames.items():
        label, track = np.moveaxis(np.array(rows), -1, 0)
        save(root / f"panoptic_maps/val/{name}.png", np.dstack([label, track >> 8, track & 255]))
    return root


def frames_of(path):
    return {
        (video["video_id"], frame["image_id"]): (
            read_ids(path.with_suffix("") / video["video_id"] / frame["file_name"]).tolist(),
            [(e["category_id"], e["iscrowd"]) for e in frame["segments_info"]],
        )
        for video in load(path)["annotations"]
        for frame in video["annotations"]
    }


def test_step_becomes_videos_whose_tracks_keep_their_ids(tmp_path):
    first, second = (
        [[(0, 0), (13, 258), (13, 0), (255, 0)]],
        [[(13, 258), (11, 258), (13, 1), (0, 0)]],
    )
    root = write_step(tmp_path / "in", {"0002/9": first, "0002/10": second, "0007/9": first})
    result = pe.convert(root, tmp_path / "p.json", "step")
    frames = frames_of(result.path)
    assert list(frames) == [("0002", "9"), ("0002", "10"), ("0007", "9")]
    ([(road, car, crowd, void)], entries), ([later], _) = frames["0002", "9"], frames["0002", "10"]
    assert (later[0], later[3], void, len({road, car, crowd, *later})) == (car, road, 0, 5)
    assert sorted(entries) == [(0, 0), (13, 0), (13, 1)]
    assert load(result.path)["videos"][1] == {
        "video_id": "0007",
        "images": [{"id": "9", "file_name": "9.png", "height": 1, "width": 4}],
    }
    assert [c["name"] for c in result.categories if c["isthing"]] == ["person", "car"]
    assert pe.validate(result.path).passed(strict=True)
    assert pe.score(result.path, result.path, windows=[1, 2]).metrics["metrics/VPQ"] == 1


def test_merged_stuff_keeps_one_id_through_a_video(tmp_path):
    root = write_step(tmp_path / "in", {"0/0": [[(0, 0), (1, 0)]], "0/1": [[(1, 0), (1, 0)]]})
    result = pe.convert(root, tmp_path / "p.json", "step", mapping={"sidewalk": "road"})
    first, second = frames_of(result.path).values()
    assert first == second


def test_videos_pass_through_unchanged_or_by_the_clip(shared, tmp_path):
    source = shared / "video/gt.json"
    result = pe.convert(source, tmp_path / "p.json")
    assert (frames_of(result.path), load(result.path)["videos"]) == (
        frames_of(source),
        load(source)["videos"],
    )
    one = pe.convert(source, tmp_path / "maps", to_format="semantic", keep_images=["clip0"])
    assert sorted(path.name for path in one.path.glob("clip0/*")) == [
        f"000{n}.png" for n in range(5)
    ]
    with pytest.raises(pe.PanopticEvalError, match="Videos are written as"):
        pe.convert(source, tmp_path / "p.zip")


def test_the_root_of_cityscapes_gives_one_split_under_its_own_name(tmp_path):
    root, out = tmp_path / "cityscapes", tmp_path / "p.json"
    for split in ("train", "val"):
        save(root / f"gtFine/{split}/ulm/{split}_gtFine_instanceIds.png", [[7]])
    with pytest.raises(pe.PanopticEvalError, match="split="):
        pe.convert(root, out, "cityscapes")
    assert list(checked(pe.convert(root, out, "cityscapes", split="val"))) == ["val"]
    config = tmp_path / "data.yaml"
    pe.convert(root / "gtFine/train", out, "cityscapes", data_yaml=config, overwrite=True)
    assert pe.PanopticDataset(config, "train").image_ids == ["train"]
    (root / "gtCoarse").mkdir()
    with pytest.raises(pe.PanopticEvalError, match="gtFine and gtCoarse"):
        pe.convert(root, tmp_path / "q.json", "cityscapes", split="val")


def test_two_cityscapes_masks_of_one_image_are_refused(tmp_path):
    for kind in ("gtFine", "gtCoarse"):
        folder = save(tmp_path / f"ulm/ulm_1_{kind}_instanceIds.png", [[7]])
    with pytest.raises(pe.PanopticEvalError, match="two masks of one image"):
        pe.convert(folder, tmp_path / "p.json", "cityscapes", "instances")


def test_an_earlier_output_among_the_maps_is_not_read_as_more_maps(tmp_path):
    folder = save(tmp_path / "maps/a.png", [[1, 2]])
    pe.convert(folder, folder / "first.json", "label-maps", category="cell", zero="void")
    result = pe.convert(
        folder, tmp_path / "second.json", "label-maps", category="cell", zero="void"
    )
    assert list(checked(result)) == ["a"]
    assert "first/a.png" in result.notices[0].message
