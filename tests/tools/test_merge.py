import json

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import panopticeval as pe
from panopticeval.tools.merge.pooling import Namer
from tests.sample import FIRST, SECOND, Sample, contents
from tests.support import CAT, DEMO, DOG, SKY, edit_json, read_images, run, seg, write_json

EMU = {"id": DOG, "name": "emu", "isthing": 1}
OTHERS = [EMU, {"id": 1, "name": " Sky", "isthing": 0}]


@pytest.fixture
def pair(tmp_path):
    """The second has image 1 too, numbers sky otherwise, and gives a new category the dog's id."""
    for name in "ab":
        (tmp_path / name).mkdir()
    image = (SECOND[:, ::-1], [seg(5, 1), seg(6, DOG, note="tame")])
    second = write_json(tmp_path / "b/gt.json", {1: image, 3: image}, OTHERS)
    return Sample(tmp_path / "a"), second


def test_categories_join_by_name_and_collisions_are_kept_apart(pair, tmp_path):
    first, second = pair
    out = tmp_path / "all.json"
    result = json.loads(run("merge", first.gt, second, "-o", out, "--json").stdout)
    assert pe.validate(out).passed(strict=True)
    images, document = read_images(out), json.loads(out.read_text())
    names = {record["id"]: record["name"] for record in document["categories"]}
    assert list(images) == [1, 2, 4, 3]
    assert np.array_equal(images[1][0], FIRST)
    assert np.array_equal(images[4][0], SECOND[:, ::-1])
    assert [names[entry["category_id"]] for entry in images[4][1]] == ["sky", "emu"]
    assert (names[CAT], names[DOG], len(names)) == ("cat", "dog", 5)
    assert [i["file_name"] for i in document["images"]] == ["1.jpg", "2.jpg", "1-2.jpg", "3.jpg"]
    renamed = {
        "file_name": [["1.jpg", "1-2.jpg"]],
        "mask_name": [["1.png", "1-2.png"]],
        "image_id": [[1, 4]],
        "category_id": [[DOG, SKY + 1], [1, SKY]],
    }
    assert [record["renamed"] for record in document["merged_from"]] == [{}, renamed]
    told = [(r["input"], r["kind"], r["old"], r["new"]) for r in result["renamed"]]
    assert told == [(1, kind, *change) for kind, own in renamed.items() for change in own]


def test_no_key_is_lost(pair, tmp_path):
    first, second = pair
    free, paid = {"id": 1, "name": "CC0"}, {"id": 1, "name": "Ours"}
    first.set(info={"year": 1}, licenses=[free])
    first.set("images", 0, license=1)
    first.set("categories", 2, color="blue")

    def add_keys(document):
        document |= {"info": {"year": 2}, "licenses": [paid, free | {"id": 5}], "tool": "x"}
        document["categories"] = [EMU, OTHERS[1] | {"color": "grey", "supercategory": "air"}]
        document["images"][0] |= {"license": 1, "camera": 9}
        document["images"][1] |= {"license": 5}
        document["annotations"][0]["reviewed"] = True

    edit_json(second, add_keys)
    pe.merge([first.gt, second], tmp_path / "all.json")
    document = json.loads((tmp_path / "all.json").read_text())
    terms = {record["id"]: record["name"] for record in document["licenses"]}
    assert [terms.get(i.get("license")) for i in document["images"]] == ["CC0", None, "Ours", "CC0"]
    assert (document["info"], document["tool"]) == ({"year": 1}, "x")
    assert (document["categories"][2]["color"], document["categories"][2]["supercategory"]) == (
        "blue",
        "air",
    )
    displaced = document["merged_from"][1]["keys"]
    assert (displaced["info"], displaced["categories"][0]["color"]) == ({"year": 2}, "grey")
    annotation = document["annotations"][2]
    assert (document["images"][2]["camera"], annotation["reviewed"]) == (9, True)
    assert annotation["segments_info"][1]["note"] == "tame"
    pe.merge([tmp_path / "all.json", second], tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert again["merged_from"][:2] == document["merged_from"]


def test_a_clash_of_isthing_is_refused(pair, tmp_path):
    first, second = pair
    edit_json(second, lambda document: document["categories"][1].update(isthing=1))
    done = run("merge", first.gt, second, "-o", tmp_path / "all.json")
    assert done.exit_code == 2
    assert f"' Sky' is a thing in {second}, but stuff in {first.gt}" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_a_defect_is_told_in_its_own_files_terms(pair, tmp_path):
    first, second = pair
    edit_json(second, lambda document: document["annotations"][0]["segments_info"].pop())
    with pytest.raises(pe.Refused) as refusal:
        pe.merge([first.gt, second], tmp_path / "all.json")
    assert [(f.code, f.file, f.image_id) for f in refusal.value.findings] == [
        ("PE201", str(second), 1)
    ]


def test_photographs_are_gathered_under_their_new_names_and_never_replaced(pair, tmp_path):
    first, second = pair
    first.add_photographs()
    first.add_photographs("others", {1: (3, 2), 3: (3, 2)}, shade=200)
    folders = [first.folder / "photos", first.folder / "others"]
    command = ("merge", first.gt, second, "-o", tmp_path / "all.json", "--force")
    command += ("--image-dir", folders[0], "--image-dir", folders[1])
    for _ in range(2):
        assert run(*command, "--data-yaml", tmp_path / "all.yaml").exit_code == 0
    assert pe.validate(tmp_path / "all.yaml").passed(strict=True)
    items = list(pe.PanopticDataset(tmp_path / "all.yaml"))
    assert [Image.open(item.image_path).getpixel((0, 0)) for item in items] == [0, 0, 200, 200]
    items[0].image_path.write_bytes(b"retouched")
    before = contents(tmp_path)
    assert "never replaced" in run(*command).stderr
    assert contents(tmp_path) == before


def test_a_folder_keeps_the_splits_and_their_indices(pair, tmp_path):
    first, second = pair
    first.add_train(names=["road", "unused", "sky", "dog", "cat"])
    result = pe.merge([first.dataset, second], tmp_path / "v2")
    assert result.splits == {"train": 3, "val": 2}
    assert pe.PanopticDataset(result.path, "val").image_ids == [1, 2]
    assert pe.PanopticDataset(result.path, "train").image_ids == [7, 8, 3]
    names = yaml.safe_load(result.path.read_text())["names"]
    assert list(names.values()) == ["road", "unused", "sky", "dog", "cat", "emu"]
    assert pe.merge([first.dataset, second], tmp_path / "all.json").images == 5
    assert pe.merge([first.dataset, second], tmp_path / "val.json", split="val").images == 4


def test_videos_are_renamed_whole_and_do_not_mix_with_images(pair, tmp_path):
    first, second = pair
    first.as_video()
    first.set("annotations", 0, fps=5)
    first.set("videos", 0, city="Ulm")
    pe.merge([first.gt, first.gt], tmp_path / "all.json")
    assert pe.PanopticDataset(tmp_path / "all.json").image_ids == ["v/1", "v/2", "v-2/1", "v-2/2"]
    document = json.loads((tmp_path / "all.json").read_text())
    assert (document["annotations"][1]["fps"], document["videos"][1]["city"]) == (5, "Ulm")
    assert pe.validate(tmp_path / "all.json").passed(strict=True)
    with pytest.raises(pe.PanopticEvalError, match="holds videos"):
        pe.merge([first.gt, second], tmp_path / "mixed.json")


def test_other_formats_merge_to_the_same_pixels(tmp_path):
    pe.convert(DEMO / "gt.json", objects := tmp_path / "objects.json", to_format="instances")
    pe.merge([objects, objects], tmp_path / "all.json", from_format="instances")
    merged, original = (
        list(pe.PanopticDataset(p)) for p in (tmp_path / "all.json", DEMO / "gt.json")
    )
    for ours, theirs in zip(merged, original * 2, strict=True):
        assert np.array_equal(ours.panoptic.data, theirs.panoptic.data)


def test_a_grey_mask_is_written_as_rgb(pair, tmp_path):
    first, second = pair
    Image.fromarray(FIRST.astype(np.uint16)).save(first.mask())
    pe.merge([first.gt, second], tmp_path / "all.json")
    assert np.array_equal(read_images(tmp_path / "all.json")[1][0], FIRST)


@given(st.lists(st.sampled_from(["a.jpg", "A.jpg", "a-2.jpg", "a-3.jpg", "a", "a-2-2.jpg"])))
def test_names_end_distinct_and_the_first_to_have_one_keeps_it(wanted):
    names = Namer(wanted, of_files=True)
    claimed, folded = [names.claim(name) for name in wanted], list(map(str.casefold, wanted))
    assert len(set(map(str.casefold, claimed))) == len(wanted)
    assert all(claimed[folded.index(name)] == wanted[folded.index(name)] for name in folded)


def test_a_copy_through_the_writer_keeps_the_photographs_names(tmp_path):
    sample = Sample(tmp_path)
    sample.set("images", 0, file_name="street/IMG_1.tif", license=4)
    dataset = pe.PanopticDataset(sample.gt)
    with pe.PanopticWriter(tmp_path / "copy.json", dataset.categories) as writer:
        for item in dataset:
            writer.add(item.panoptic, item.image_id, image=item.image)
    assert json.loads((tmp_path / "copy.json").read_text())["images"] == sample.document()["images"]
