import numpy as np
import pytest

import panopticeval as pe
from tests.conversion_support import pixels, save
from tests.support import run


def test_bitmasks_equal_a_plain_reading(shared):
    folder = shared / "benchmarks/bdd100k/gt"
    items = list(pe.PanopticDataset(folder, from_format="bdd100k"))
    assert len(items) == len(list(folder.iterdir()))
    for item in items:
        red, green, blue, alpha = (
            pixels(folder / f"{item.image_id}.png").astype(int).transpose(2, 0, 1)
        )
        ids = (256 * blue + alpha) * (red > 0)
        np.testing.assert_array_equal(item.panoptic.data, ids)
        for entry in item.panoptic.segments_info:
            own = ids == entry["id"]
            assert (entry["category_id"], entry["iscrowd"]) == (red[own][0], green[own][0] & 3 > 0)


def test_the_root_gives_a_split_with_its_photographs_and_flags(tmp_path):
    mask = [[[35, 12, 1, 0], [35, 1, 0, 2], [7, 0, 0, 3], [7, 0, 0, 0], [0, 0, 0, 4]]]
    for split in ("train", "val"):
        save(tmp_path / f"labels/pan_seg/bitmasks/{split}/a.png", mask)
    save(tmp_path / "images/10k/val/a.jpg", np.zeros((1, 5)))
    dataset = pe.PanopticDataset(tmp_path, "val", from_format="bdd100k")
    (item,) = dataset
    assert item.image_path == tmp_path / "images/10k/val/a.jpg"
    assert item.panoptic.data.tolist() == [[256, 2, 3, 0, 0]]
    entries = {entry["id"]: entry for entry in item.panoptic.segments_info}
    assert [dataset.names[entries[i]["category_id"]] for i in (256, 3)] == ["car", "road"]
    assert (entries[256]["occluded"], entries[256]["truncated"], entries[2]["iscrowd"]) == (1, 1, 1)
    (item,) = pe.PanopticDataset(tmp_path, "val", from_format="bdd100k", zero="background")
    assert item.panoptic.data.tolist() == [[256, 2, 3, 0, 4]]


@pytest.mark.parametrize(
    ("mask", "words"),
    [([[[35, 0, 0]]], "not an RGBA PNG"), ([[[35, 0, 0, 255], [7, 0, 0, 255]]], "two values")],
)
def test_other_pictures_are_refused(tmp_path, mask, words):
    done = run("stats", save(tmp_path / "a.png", mask), "--from", "bdd100k")
    assert (done.exit_code, words in done.stderr) == (2, True)
