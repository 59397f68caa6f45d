"""Each image of a merged dataset keeps its own mask, whatever the names."""

import json

import pytest

import panopticeval as pe
from tests.support import CAT, CATEGORIES, edit_json, read_images, seg, write_json


def write_dataset(folder, segment_id, photograph, mask):
    path = write_json(folder / "gt.json", [([[segment_id]], [seg(segment_id, CAT)])], CATEGORIES)
    (folder / "gt" / "1.png").rename(folder / "gt" / mask)

    def rename(document):
        document["images"][0]["file_name"] = photograph
        document["annotations"][0]["file_name"] = mask

    edit_json(path, rename)
    return path


@pytest.mark.parametrize(
    ("photographs", "masks", "merged_masks"),
    [
        (["a.jpg", "b.jpg"], ["m.png", "m.png"], ["m.png", "m-2.png"]),
        (["a.jpg", "b.jpg"], ["m.png", "M.png"], ["m.png", "M-2.png"]),
        (["a.jpg", "a.jpeg"], ["a.png", "a.png"], ["a.png", "a-2.png"]),
        (["a.jpg", "a.jpg"], ["a.png", "a.png"], ["a.png", "a-2.png"]),
        (["a.jpg", "a.jpg"], ["m.png", "n.png"], ["m.png", "n.png"]),
    ],
)
def test_a_mask_is_renamed_only_with_its_photograph_or_if_its_name_is_taken(
    photographs, masks, merged_masks, tmp_path
):
    first = write_dataset(tmp_path / "first", 5, photographs[0], masks[0])
    second = write_dataset(tmp_path / "second", 6, photographs[1], masks[1])
    out = tmp_path / "all.json"
    pe.merge([first, second], out)
    assert [a["file_name"] for a in json.loads(out.read_text())["annotations"]] == merged_masks
    assert [ids.item() for ids, _ in read_images(out).values()] == [5, 6]
