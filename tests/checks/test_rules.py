"""Each rule, set off by one defect in an otherwise sound dataset."""

import json
import shutil
import struct

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.checks.findings import RULES
from panopticeval.checks.rules import every_rule
from tests.sample import FIRST, IMAGES, SECOND, Sample, codes
from tests.support import CAT, CATEGORIES, DOG, ROAD, ROOT, SKY, run, seg, to_rgb, write_json

FIRST_ENTRIES = IMAGES[1][1]
OTHER = (FIRST[::-1], FIRST_ENTRIES)
BOTH = {"train": "train.json", "val": "gt.json"}


def recoloured(old, new):
    return np.where(old == FIRST, new, FIRST)


def first_image(sample, ids, *entries):
    sample.rewrite(IMAGES | {1: (ids, list(entries))})


def declare_huge_size(sample):
    data = sample.mask().read_bytes()
    sample.mask().write_bytes(data[:16] + struct.pack(">II", 40_000, 40_000) + data[24:])


def blur(sample):
    ids = np.kron(FIRST, np.ones((16, 16), int))
    first_image(sample, ids, *FIRST_ENTRIES)
    write_json(sample.pred, IMAGES | {1: (ids, FIRST_ENTRIES)})
    small = Image.fromarray(to_rgb(np.kron(FIRST, np.ones((8, 8), int))))
    small.resize(ids.shape[::-1], Image.Resampling.BILINEAR).save(sample.mask("pred"))


def pass_through_jpeg(sample):
    ids = np.kron(FIRST * 9001, np.ones((7, 7), int))
    first_image(sample, ids, *(entry | {"id": entry["id"] * 9001} for entry in FIRST_ENTRIES))
    write_json(sample.pred, IMAGES | {1: (ids * 0, [])})
    Image.open(sample.mask()).save(sample.folder / "lossy.jpg")
    Image.open(sample.folder / "lossy.jpg").save(sample.mask())


def paint_grey_levels(sample):
    Image.fromarray(SECOND.astype(np.uint8)).convert("RGB").save(sample.folder / "gt/2.png")


def change_track(sample):
    sample.rewrite(IMAGES | {2: (SECOND - 4, [seg(1, DOG), seg(2, DOG)])})
    sample.as_video()
    sample.as_video("pred")


def with_photographs(**keywords):
    return lambda sample: (sample.add_photographs(**keywords), sample.use_yaml(val="photos"))


def share_flipped_photograph(sample):
    sample.add_train(train="a", val="b")
    sample.add_photographs("a", {7: (6, 4)})
    sample.add_photographs("b")
    for name, pixels in (("a/7.jpg", FIRST[::-1]), ("b/1.jpg", FIRST)):
        Image.fromarray((pixels * 50 % 255).astype(np.uint8)).save(sample.folder / name, "PNG")


def share_photograph(sample):
    sample.add_photographs()
    (sample.folder / "other").mkdir()
    shutil.copy(sample.folder / "photos/1.jpg", sample.folder / "other/7.jpg")
    sample.add_train(train="other", val="photos")


def use_indices(sample):
    sample.use_yaml()
    write_json(sample.pred, {1: (FIRST * 0 + 1, [seg(1, 2)]), 2: (SECOND * 0 + 1, [seg(1, 0)])})


def fit_both_readings(sample):
    sample.use_yaml(names={CAT: "dog", DOG: "cat", SKY: "sky", ROAD: "road"})


# The codes that must be found (the rule's own first), words of its message, and the damage.
DEFECTS = [
    ("PE101", "not valid JSON", lambda s: s.gt.write_text("{")),
    ("PE101", "ZIP archive", lambda s: s.pred.write_bytes(b"PK\3\4")),
    ("PE101", "cannot be read", lambda s: s.add_train() or (s.folder / "train.json").unlink()),
    (
        "PE102",
        "annotations[0].segments_info[1].category_id",
        lambda s: s.set_entry(1, category_id="x"),
    ),
    ("PE102", "segments_info[0].iscrowd", lambda s: s.set_entry(0, iscrowd=2)),
    (
        "PE102",
        "annotations is missing",
        lambda s: s.use_yaml() or s.dataset.write_text("val: images"),
    ),
    ("PE103", "each object", lambda s: s.set(annotations=[{"category_id": 1, "image_id": 1}])),
    ("PE104 PE402", "empty", lambda s: s.set(annotations=[], images=[])),
    ("PE105", "2 annotations", lambda s: s.repeat("annotations")),
    ("PE106", "'cat' and 'lion'", lambda s: s.repeat("categories", name="lion")),
    ("PE107", "777", lambda s: s.set_entry(0, "pred", category_id=777)),
    ("PE108", "'cat'", lambda s: s.set("categories", 0, isthing=...)),
    ("PE109", "not annotated", lambda s: s.repeat("images", id=3, file_name="3.jpg")),
    ("PE110", "score", lambda s: s.set_entry(0, "pred", score="high")),
    ("PE111 PE222", "outside", lambda s: s.set("annotations", 0, file_name="../pred/1.png")),
    ("PE112 PE402", "image 1", lambda s: s.repeat("annotations", "pred", image_id=3)),
    ("PE113", "area", lambda s: s.set_entry(0, area=...)),
    ("PE113", "area", lambda s: s.set_entry(0, area=float("nan"))),
    ("PE113", "bbox", lambda s: s.set_entry(0, bbox=[])),
    ("PE113", "iscrowd", lambda s: s.set_entry(0, iscrowd=...)),
    ("PE113", "images is absent", lambda s: s.set(images=...)),
    ("PE113", "images[1] lacks width", lambda s: s.set("images", 1, width=...)),
    ("PE113", "name", lambda s: s.set("categories", 0, name=...)),
    ("PE114", "images[0].height", lambda s: s.set("images", 0, height="tall")),
    ("PE114", "should be a list", lambda s: s.set(images={})),
    ("PE115", "images[2]", lambda s: s.repeat("images")),
    ("PE116", "'1.jpg'", lambda s: s.set("images", 1, file_name="1.jpg")),
    ("PE117", "not in images", lambda s: s.edit(lambda d: d["images"].pop())),
    ("PE118", "'cat'", lambda s: s.set("categories", 1, name="cat")),
    ("PE119", "'cat' is a thing", lambda s: s.set_entry(0, isthing=False)),
    ("PE119", "'sky' is stuff", lambda s: s.set_entry(2, "pred", isthing=1)),
    ("PE120", "'sky' is stuff", lambda s: s.set_entry(2, iscrowd=1)),
    ("PE121", "no stuff", lambda s: s.set(categories=[c | {"isthing": 1} for c in CATEGORIES])),
    ("PE122", "'emu'", lambda s: s.repeat("categories", id=5, name="emu")),
    ("PE123", "byte-order mark", lambda s: s.gt.write_text(s.gt.read_text(), "utf-8-sig")),
    ("PE123", "'1' in images", lambda s: s.set("images", 0, id="1")),
    ("PE123", "quoted", lambda s: s.set("categories", 0, isthing="1")),
    ("PE201", "id 9 covers 1 pixel", lambda s: s.paint(recoloured(0, 9))),
    ("PE201 PE202", "BGR", lambda s: Image.fromarray(to_rgb(FIRST)[..., ::-1]).save(s.mask())),
    ("PE201", "anti-aliased", blur),
    ("PE201 PE202", "lossy", pass_through_jpeg),
    ("PE201 PE202", "all three channels", paint_grey_levels),
    ("PE202", "id 9", lambda s: s.edit_entries(lambda e: e.append(seg(9, CAT)), "pred")),
    ("PE203", "void", lambda s: first_image(s, FIRST, *FIRST_ENTRIES, seg(0, CAT))),
    ("PE204", "id 0", lambda s: s.edit_entries(lambda e: e.append(seg(0, CAT)), "pred")),
    ("PE205", "neither stuff", lambda s: s.edit_entries(lambda e: e.append(e[0]))),
    ("PE206", "2 times", lambda s: s.edit_entries(lambda e: e.append(e[2]))),
    ("PE207", "area 9 but covers 3 pixels.", lambda s: s.set_entry(0, area=9)),
    ("PE207", "area of its box", lambda s: s.set_entry(0, area=4)),
    ("PE208", "2 crowd", lambda s: [s.set_entry(at, category_id=CAT, iscrowd=1) for at in (0, 1)]),
    ("PE209", "'sky' has 2", lambda s: s.set_entry(3, category_id=SKY)),
    ("PE211", "cannot be opened", lambda s: s.mask().unlink()),
    ("PE211", "no folder", lambda s: shutil.rmtree(s.folder / "pred")),
    ("PE212", "cut short", lambda s: s.mask().write_bytes(s.mask().read_bytes()[:-20])),
    ("PE213", "JPEG", lambda s: Image.fromarray(to_rgb(FIRST)).save(s.mask(), "JPEG")),
    ("PE214", "40000x40000", declare_huge_size),
    ("PE215", "was 'cat' and becomes 'dog'", change_track),
    ("PE216", "span [1, 1, 2, 2].", lambda s: s.set_entry(0, bbox=[1, 1, 2, 5])),
    ("PE216", "corners", lambda s: s.set_entry(1, bbox=[4, 1, 6, 4])),
    ("PE216", "corners", lambda s: s.set_entry(1, bbox=[4, 1, 5, 3])),
    ("PE216", "last pixel", lambda s: s.set_entry(1, bbox=[4, 1, 1, 2])),
    ("PE216", "x and y swapped", lambda s: s.set_entry(1, bbox=[1, 4, 3, 2])),
    ("PE216", "centre", lambda s: s.set_entry(1, bbox=[5, 2.5, 2, 3])),
    ("PE216", "fractions", lambda s: s.set_entry(1, bbox=[0.67, 0.25, 0.33, 0.75])),
    ("PE216", "not four numbers", lambda s: s.set_entry(1, bbox=[4, 1, 10**400])),
    ("PE217", "6x4 (width first), but images says 7x4.", lambda s: s.set("images", 0, width=7)),
    ("PE217", "swapped", lambda s: s.set("images", 0, width=4, height=6)),
    ("PE218", "the photograph is 12x8", with_photographs(sizes={1: (12, 8), 2: (3, 2)})),
    ("PE219", "as stored", with_photographs(orientation=6)),
    ("PE219", "once turned", with_photographs(sizes={1: (4, 6), 2: (2, 3)}, orientation=8)),
    ("PE220", "absent", with_photographs(sizes={1: (6, 4)})),
    (
        "PE220",
        "Pillow",
        lambda s: (with_photographs()(s), (s.folder / "photos/1.jpg").write_text("")),
    ),
    ("PE221", "no such folder", lambda s: s.use_yaml(val="photos")),
    ("PE222", "no annotation", lambda s: shutil.copy(s.mask(), s.folder / "gt/9.PNG")),
    ("PE223", "void", lambda s: first_image(s, FIRST * 0)),
    ("PE224", "grey", lambda s: Image.fromarray(FIRST.astype(np.uint16)).save(s.mask())),
    ("PE301", "'road'", lambda s: s.use_yaml(names=["cat", "dog", "sky"])),
    ("PE302 PE118", "'cat'", lambda s: s.use_yaml(names=["cat", "dog", "sky", "road", "cat"])),
    ("PE303", "nc is 5", lambda s: s.use_yaml(nc=5)),
    (
        "PE304 PE306",
        "no split 'val'",
        lambda s: s.use_yaml(annotations={"a": "gt.json", "b": "gt.json"}),
    ),
    (
        "PE305",
        "isthing 0 in train but 1 in val",
        lambda s: s.add_train(categories=[CATEGORIES[0] | {"isthing": 0}, *CATEGORIES[1:]]),
    ),
    (
        "PE305 PE308",
        "val lists 'cat', 'dog'",
        lambda s: s.add_train({7: (SECOND[::-1], [seg(5, SKY), seg(6, ROAD)])}, CATEGORIES[2:]),
    ),
    ("PE306", "same photograph as image 7 in train", share_photograph),
    ("PE306", "file_name and size", lambda s: s.add_train({1: (FIRST[::-1], FIRST_ENTRIES)})),
    ("PE306", "same files", lambda s: s.use_yaml(annotations=dict.fromkeys(BOTH, "gt.json"))),
    (
        "PE307",
        "same mask as image 7",
        lambda s: s.add_train({7: (recoloured(1, 8), [seg(8, CAT), *FIRST_ENTRIES[1:]])}),
    ),
    ("PE308", "'dog' is in val", lambda s: s.add_train({7: (SECOND[::-1], IMAGES[2][1])})),
    ("PE309", "'train'", lambda s: s.use_yaml(train="photos", test="photos")),
    ("PE310", "'emu'", lambda s: s.use_yaml(names=["cat", "dog", "sky", "road", "emu"])),
    ("PE311", "looks like a copy of image 7 in train", share_flipped_photograph),
    ("PE312", "named as a twin of image 1_flipped", lambda s: s.add_train({"1_flipped": OTHER})),
    ("PE401 PE222", "no prediction", lambda s: s.edit(lambda d: d["annotations"].pop(), "pred")),
    (
        "PE402",
        "not in the truth",
        lambda s: s.repeat("annotations", "pred", image_id=3, file_name="3"),
    ),
    ("PE403", "swapped", lambda s: s.paint(FIRST.T, "pred")),
    ("PE404", "as a raw id", fit_both_readings),
    ("PE406", "'1' here but 1", lambda s: s.set("annotations", 0, side="pred", image_id="1")),
    ("PE406", "'cat' is 0 here, not 17", use_indices),
]
OF_SCORE_OPTIONS = {"PE210", "PE405"}


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path)


def test_the_sample_is_sound(sample):
    sample.add_photographs()
    sample.add_photographs("others", {7: (6, 4)}, shade=200)
    sample.add_train(train="others", val="photos")
    result = sample.validate()
    assert (result.findings, result.masks) == ([], 5)


@pytest.mark.parametrize(
    ("expected", "words", "damage"), DEFECTS, ids=[f"{d[0][:5]} {d[1]}" for d in DEFECTS]
)
def test_a_defect_is_found_once_and_score_treats_it_as_its_rule_says(
    sample, expected, words, damage
):
    damage(sample)
    result, own = sample.validate(), expected[:5]
    assert codes(result.errors + result.warnings) | {own} == set(expected.split())
    assert any(f.code == own and words in f.message and f.file for f in result.findings)

    def acted_on(action):
        scored = (f for f in result.findings if "train" not in f.file.rpartition("/")[2])
        return {f for f in scored if RULES[f.code].action(f.side, "default") == action}

    try:
        notices = pe.score(sample.dataset, sample.pred, workers=1).notices
    except pe.Refused as refusal:
        assert codes(refusal.findings) == codes(acted_on("refuse")) <= codes(result.errors)
    else:
        assert not acted_on("refuse")
        assert {code for code in codes(notices) if code < "PE5"} == codes(acted_on("notice"))


def test_an_impossible_area_is_refused_under_the_panopticapi_protocol(sample):
    sample.set_entry(0, area=2)
    with pytest.raises(pe.Refused, match="PE210"):
        pe.score(sample.gt, sample.pred, protocol="panopticapi")


def test_allowing_a_missing_prediction_earns_a_notice(sample):
    sample.edit(lambda document: document["annotations"].pop(), "pred")
    assert codes(pe.score(sample.gt, sample.pred, missing="skip").notices) == {"PE405"}


def test_every_rule_is_set_off_above():
    tested = {expected[:5] for expected, _, _ in DEFECTS} | OF_SCORE_OPTIONS
    assert tested == {rule.code for rule in every_rule() if rule.code < "PE5"}


def test_names_of_rules_are_distinct():
    assert len({rule.name for rule in every_rule()}) == len(every_rule())


def test_the_reference_is_current():
    page = (ROOT / "docs" / "rules.md").read_text("utf-8")
    assert page == run("validate", "--rules").stdout, (
        "panopticeval validate --rules > docs/rules.md"
    )


def test_findings_are_strict_json_with_their_place(sample):
    sample.set_entry(1, area=1)
    (finding,) = json.loads(run("validate", sample.gt, "--json").stdout)["findings"]
    place = {key: finding[key] for key in ("code", "severity", "file", "image_id", "segment_id")}
    assert list(place.values()) == ["PE207", "error", str(sample.gt), 1, 2]
    assert "repair" in finding["remedy"]
