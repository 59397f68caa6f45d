import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from PIL import Image

import panopticeval as pe
from tests.sample import FIRST, IMAGES, SECOND, Sample, codes, contents
from tests.support import (
    CAT,
    CATEGORIES,
    SKY,
    edit_json,
    image_pairs,
    link,
    read_ids,
    read_images,
    run,
    seg,
    to_rgb,
    write_json,
    write_pair,
)


def unmarked(folder):
    """Each file's bytes, less the chunk by which --force knows it."""
    return {
        path: re.sub(rb"(?s)\0\0\0\x04pnEV.{8}", b"", png) for path, png in contents(folder).items()
    }


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path / "in")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.json"


def split_sky(sample):
    sample.paint(np.where((FIRST == 300) & (np.arange(6) > 2), 9, FIRST))
    sample.edit_entries(lambda entries: entries.append(seg(9, SKY, area=4)))


def make_grey(sample):
    Image.fromarray(FIRST.astype(np.uint16)).save(sample.mask())


def paint_bgr(sample):
    Image.fromarray(to_rgb(FIRST)[..., ::-1]).save(sample.mask())


HARMLESS = {
    "PE105": lambda s: s.repeat("annotations"),
    "PE106": lambda s: s.repeat("categories"),
    "PE113": lambda s: (
        s.set_entry(0, area=..., bbox=..., iscrowd=...),
        s.set("images", 0, width=...),
    ),
    "PE115": lambda s: s.repeat("images"),
    "PE123": lambda s: (
        s.set_entry(0, id="1", category_id="17", iscrowd="0"),
        s.set("categories", 0, id="17", isthing="true"),
        s.gt.write_text(s.gt.read_text(), "utf-16"),
    ),
    "PE202": lambda s: s.edit_entries(lambda entries: entries.insert(1, seg(9, CAT))),
    "PE205": lambda s: s.edit_entries(lambda entries: entries.append(entries[0])),
    "PE206": lambda s: s.edit_entries(lambda entries: entries.append(seg(300, SKY))),
    "PE207": lambda s: (s.set_entry(0, area=4), s.set_entry(1, area="many")),
    "PE216": lambda s: s.set_entry(1, bbox=[4, 1, 6, 4]),
    "PE224": make_grey,
}


@pytest.mark.parametrize("code", HARMLESS)
def test_a_harmless_defect_is_undone_and_listed(sample, out, code):
    sound = sample.document()
    HARMLESS[code](sample)
    before = contents(sample.folder)
    result = pe.repair(sample.gt, out)
    assert (codes(result.changes), result.remaining) == ({code}, [])
    assert json.loads(out.read_text()) == sound
    assert (read_ids(out.with_suffix("") / "1.png") == FIRST).all()
    assert contents(sample.folder) == before


def test_split_stuff_is_joined(sample, out):
    sound = sample.document()
    split_sky(sample)
    assert codes(pe.repair(sample.gt, out.with_name("apart.json")).remaining) == {"PE209"}
    assert codes(pe.repair(sample.gt, out, merge_stuff=True).changes) == {"PE209"}
    assert json.loads(out.read_text()) == sound
    assert (read_images(out)[1][0] == FIRST).all()


def test_unknown_keys_are_kept_at_every_level(sample, out):
    split_sky(sample)
    sample.set_entry(4, note={"of": "the piece that is joined"})
    for path in ((), ("images", 0), ("categories", 0), ("annotations", 0)):
        sample.set(*path, mine=["é", None])
    pe.repair(sample.gt, out, merge_stuff=True)
    document = json.loads(out.read_text())
    holders = [document, *(document[key][0] for key in ("images", "categories", "annotations"))]
    assert [holder["mine"] for holder in holders] == [["é", None]] * 4
    assert "note" in document["annotations"][0]["segments_info"][2]


def paint_unlisted(sample):
    sample.paint(np.where(FIRST == 0, 9, FIRST))


def list_zero(sample):
    sample.edit_entries(lambda entries: entries.append(seg(0, CAT)))


@pytest.mark.parametrize(
    ("damage", "code", "flag", "mended"),
    [
        (paint_unlisted, "PE201", "--void-unlisted", FIRST),
        (list_zero, "PE203", "--renumber-zero", np.where(FIRST == 0, 3, FIRST)),
        (paint_bgr, "PE201", "--swap-red-blue", FIRST),
    ],
)
def test_a_judgement_needs_its_own_flag(sample, out, damage, code, flag, mended):
    damage(sample)
    others = {"--void-unlisted", "--renumber-zero", "--swap-red-blue"} - {flag}
    done = run("repair", sample.gt, out, *others)
    assert (done.exit_code, code in done.stdout, flag in done.stdout) == (1, True, True)
    assert json.loads(out.read_text()) == sample.document()
    assert unmarked(out.with_suffix("")) == contents(sample.folder / "gt")
    done = run("repair", sample.gt, out, flag, "--force", "--json")
    assert (done.exit_code, json.loads(done.stdout)["remaining"]) == (0, [])
    assert (read_images(out)[1][0] == mended).all()


def test_a_bgr_mask_with_a_stray_id_is_not_made_void(sample, out):
    Image.fromarray(to_rgb(np.where(FIRST == 0, 9, FIRST))[..., ::-1]).save(sample.mask())
    assert pe.repair(sample.gt, out, void_unlisted=True, swap_red_blue=True).changes == []


@pytest.mark.parametrize(("stray", "voided"), [(40, True), (500, False)])
def test_specks_are_made_void_unless_they_are_most_of_the_mask(sample, out, stray, voided):
    ids = np.ones(600, int)
    sample.rewrite({1: (ids.reshape(20, 30), [seg(1, SKY)])})
    (sample.folder / "gt/2.png").unlink()
    ids[:stray] = np.arange(stray) + 2
    sample.paint(ids.reshape(20, 30))
    assert pe.repair(sample.gt, out).changes == []
    result = pe.repair(sample.gt, out, void_unlisted=True, overwrite=True)
    assert (result.is_sound, bool(result.changes)) == (voided, voided)


@pytest.mark.parametrize(
    ("damage", "code"),
    [
        (lambda s: s.mask().write_bytes(b"junk"), "PE212"),
        (lambda s: s.mask().unlink(), "PE211"),
        (lambda s: s.set_entry(0, category_id=777), "PE107"),
        (lambda s: s.set_entry(0, id=None), "PE102"),
        (lambda s: s.edit_entries(lambda e: e.append(e[0] | {"area": 1})), "PE205"),
        (lambda s: s.set("categories", 0, isthing=...), "PE108"),
        (lambda s: s.set("images", 0, width=9), "PE217"),
        (lambda s: s.use_yaml(nc=9), "PE303"),
    ],
)
def test_what_cannot_be_mended_is_copied_and_named_while_the_rest_is_mended(
    sample, out, damage, code
):
    damage(sample)
    expected = sample.document()
    sample.set("annotations", 1, "segments_info", 0, area=99)
    result = pe.repair(sample.dataset, out)
    assert (codes(result.changes), result.is_sound) == ({"PE207"}, False)
    assert code in codes(result.remaining)
    assert json.loads(out.read_text()) == expected
    assert unmarked(out.with_suffix("")) == contents(sample.folder / "gt")


def test_a_shared_png_costs_no_entries(sample, out):
    sample.set("annotations", 1, file_name="1.png")
    assert "PE112" in codes(pe.repair(sample.gt, out, void_unlisted=True).remaining)
    assert json.loads(out.read_text()) == sample.document()


def test_a_video_keeps_its_layout_and_its_tracks(sample, out):
    sample.rewrite(
        {
            1: (FIRST, [*IMAGES[1][1], seg(0, CAT)]),
            2: (np.array([[0, 3, 5]]), [seg(3, SKY), seg(5, SKY), seg(0, CAT, area=7)]),
        }
    )
    sample.as_video()
    result = pe.repair(sample.gt, out, renumber_zero=True)
    assert codes(result.remaining) == {"PE209"}
    (video,) = json.loads(out.read_text())["annotations"]
    assert [frame["segments_info"][-1]["id"] for frame in video["annotations"]] == [6, 6]
    assert read_ids(out.with_suffix("") / "v/2.png").tolist() == [[6, 3, 5]]


@given(pair=image_pairs())
def test_the_copy_scores_as_the_original_does_with_stuff_merged(tmp_path_factory, pair):
    folder = tmp_path_factory.mktemp("repair")
    gt, pred = write_pair(folder, [pair[0]], [pair[1]])
    edit_json(gt, lambda d: [e.update(area=1) for e in d["annotations"][0]["segments_info"]])
    result = pe.repair(gt, folder / "out.json", merge_stuff=True, workers=1)
    assert codes(result.remaining) <= {"PE208", "PE704"}
    before, after = (pe.score(g, pred, merge_stuff=True, workers=1) for g in (gt, result.path))
    np.testing.assert_equal(after.metrics, before.metrics)
    assert pe.repair(result.path, folder / "again.json", workers=1).changes == []


def test_real_data_is_copied_unchanged(shared, out):
    gt = shared / "coco/annotations/panoptic_val2017.json"
    result = pe.repair(shared / "coco/data.yaml", out)
    assert (result.changes, result.remaining) == ([], [])
    assert json.loads(out.read_text()) == json.loads(gt.read_text())
    assert unmarked(out.with_suffix("")) == contents(gt.with_suffix(""))


def test_no_input_is_replaced_even_by_force(sample, out):
    sample.add_train()
    linked = write_json(out, {1: (SECOND, [])}, CATEGORIES)
    shutil.move(sample.mask(), out.with_suffix("") / "1.png")
    link(sample.mask(), out.with_suffix("") / "1.png")
    before = contents(out.parent)
    for target in (sample.gt, sample.folder / "train.json", out.with_name("in.json"), linked):
        done = run("repair", sample.dataset, target, "--force")
        assert (done.exit_code, "an input" in done.stderr) == (2, True)
    assert contents(out.parent) == before


@pytest.mark.parametrize(
    "damage", [lambda s: shutil.rmtree(s.folder / "gt"), lambda s: s.set(categories=...)]
)
def test_nothing_is_written_with_nothing_to_mend_by(sample, out, damage):
    damage(sample)
    assert run("repair", sample.gt, out).exit_code == 2
    assert list(out.parent.iterdir()) == [sample.folder]


@pytest.mark.parametrize(
    ("ids", "renumber", "wanted", "listed", "left"),
    [
        ([0, 1, 9], True, [2, 1, 0], [2, 1], set()),
        ([0, 1, 9], False, [0, 1, 9], [0, 1], {"PE201", "PE203"}),
        ([1, 1, 9], True, [1, 1, 0], [1], set()),
    ],
)
def test_pixels_made_void_never_join_a_listed_zero(
    tmp_path, out, ids, renumber, wanted, listed, left
):
    gt = write_json(tmp_path / "gt.json", [([ids], [seg(0, SKY), seg(1, CAT)])], CATEGORIES)
    result = pe.repair(gt, out, void_unlisted=True, renumber_zero=renumber)
    mask, entries = read_images(out)[1]
    assert (mask.tolist(), [entry["id"] for entry in entries]) == ([wanted], listed)
    assert codes(result.remaining) == left


def test_a_value_lost_in_joining_stuff_is_named(tmp_path, out):
    entries = [seg(1, SKY, note="left"), seg(2, SKY, note="right", seen=True)]
    gt = write_json(tmp_path / "gt.json", [([[1, 2]], entries)], CATEGORIES)
    joined = pe.repair(gt, out, merge_stuff=True).changes[0]
    assert joined.message == "id 2 joined to 1. Only the first value of 'note' is kept."
    assert read_images(out)[1][1][0].items() >= {"note": "left", "seen": True}.items()


def test_a_mask_saved_in_another_mode_is_not_voided(tmp_path):
    ids = np.array([[70_000, 70_000, 900_000, 0]])
    path = write_json(
        tmp_path / "gt.json", [(ids, [seg(70_000, CAT), seg(900_000, SKY)])], CATEGORIES
    )
    Image.fromarray(to_rgb(ids)).convert("L").save(tmp_path / "gt" / "1.png")
    result = pe.repair(path, tmp_path / "out.json", void_unlisted=True)
    ((pixels, entries),) = read_images(tmp_path / "out.json").values()
    assert not result.is_sound and np.count_nonzero(pixels) == 3 and len(entries) == 2


def test_a_null_character_in_a_yaml_path_is_named(tmp_path):
    (tmp_path / "data.yaml").write_text('annotations: "data\\001.json"\nnames: [cat]\n')
    done = run("repair", tmp_path / "data.yaml", tmp_path / "out.json")
    assert done.exit_code == 2 and "null character" in done.stderr
