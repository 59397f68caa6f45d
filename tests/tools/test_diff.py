import csv
import json
import math
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import panopticeval as pe
from tests.report.pages import listing_in
from tests.support import (
    CAT,
    CATEGORIES,
    DEMO,
    DOG,
    SKY,
    edit_json,
    image_pairs,
    run,
    seg,
    write_json,
)

OLD = (
    [[1, 1, 2, 2, 2, 3, 3, 4, 0, 0]],
    [seg(1, CAT), seg(2, CAT), seg(3, CAT), seg(4, SKY)],
)
NEW = (
    [[9, 9, 1, 1, 0, 7, 7, 0, 0, 4]],
    [seg(9, CAT), seg(1, CAT), seg(7, DOG), seg(4, SKY)],
)
NO_IMAGES = {"added": [], "removed": [], "changed": [], "moved": []}


def both(folder, old, new, categories=CATEGORIES):
    first = write_json(folder / "old.json", old, CATEGORIES)
    return first, write_json(folder / "new.json", new, categories)


def name_images(path, *names):
    def change(document):
        for image, name in zip(document["images"], names, strict=True):
            image["file_name"] = name

    edit_json(path, change)


def test_each_kind_of_change(tmp_path):
    old, new = both(tmp_path, {1: OLD, 2: OLD}, {1: NEW, 2: OLD})
    shown = json.loads(run("diff", old, new, "--json", "-o", tmp_path / "all.csv").stdout)
    assert shown["images"] == NO_IMAGES | {"changed": [1]}
    assert shown["segments"] == {
        "unchanged": 5,
        "reshaped": 1,
        "relabelled": 1,
        "added": 1,
        "removed": 1,
    }
    assert shown["relabellings"] == [{"old": "cat", "new": "dog", "segments": 1}]
    assert shown["agreement"] == pytest.approx(((4 + 2 / 3) / 5.5 + 0 + 1 / 2) / 3)
    rows = csv.DictReader((tmp_path / "all.csv").read_text("utf-8-sig").splitlines())
    assert {(row["change"], row["old_id"], row["new_id"], row["new_label"]) for row in rows} == {
        ("reshaped", "2", "1", "cat"),
        ("relabelled", "3", "7", "dog"),
        ("removed", "4", "", ""),
        ("added", "", "4", "sky"),
    }


def test_what_is_drawn_on_void_counts_where_score_forgives_it(tmp_path):
    one = ([[1, 1, 0, 0]], [seg(1, CAT)])
    old, new = both(tmp_path, [one], [([[1, 1, 1, 2]], [seg(1, CAT), seg(2, CAT)])])
    assert pe.score(old, new).all.pq == 1
    assert pe.diff(old, new).agreement == pytest.approx(2 / 3 / 1.5)


def plain(pairs):
    """The counts and the agreement, pixel by pixel."""
    counts, ious, drawn = Counter(), Counter(), Counter()
    for (old, olds), (new, news) in pairs:
        drawn.update(entry["category_id"] for entry in olds + news)
        counts.update(removed=len(olds), added=len(news))
        for a, b in ((a, b) for a in olds for b in news):
            one, other = old == a["id"], new == b["id"]
            if (iou := (one & other).sum() / (one | other).sum()) > 0.5:
                same = a["category_id"] == b["category_id"]
                ious[a["category_id"]] += iou * same
                kind = "unchanged" if iou == 1 else "reshaped"
                counts[kind if same and not a["iscrowd"] else "relabelled"] += 1
                counts.subtract(["added", "removed"])
    return +counts, np.mean([2 * ious[c] / n for c, n in drawn.items()] or [1])


@settings(max_examples=25)
@given(st.lists(image_pairs(), min_size=1, max_size=4))
def test_it_agrees_with_plain_counting_and_is_symmetric(tmp_path_factory, pairs):
    old, new = both(tmp_path_factory.mktemp("diff"), *zip(*pairs, strict=True))
    there, back = pe.diff(old, new), pe.diff(new, old)
    counts, agreement = plain(pairs)
    assert +Counter(there.segments) == counts
    assert there.agreement == back.agreement == pytest.approx(agreement)
    assert back.segments == there.segments | {
        "added": counts["removed"],
        "removed": counts["added"],
    }


@settings(max_examples=10)
@given(st.lists(image_pairs(crowds=False, void=False), min_size=1, max_size=3))
def test_without_void_or_crowds_agreement_is_pq(tmp_path_factory, pairs):
    old, new = both(tmp_path_factory.mktemp("diff"), *zip(*pairs, strict=True))
    assert pe.diff(old, new).agreement == pytest.approx(pe.score(old, new).all.pq)


def test_no_id_matters(tmp_path):
    def renumbered(image):
        entries = [seg(e["id"] * 300, e["category_id"] + 1) for e in image[1][::-1]]
        return np.array(image[0]) * 300, entries

    kinds = [c | {"id": c["id"] + 1, "name": c["name"].upper()} for c in CATEGORIES]
    old, new = both(tmp_path, [OLD, NEW], [renumbered(NEW), renumbered(OLD)], kinds)
    name_images(old, "batch/a.jpg", "batch/b.jpg")
    name_images(new, "b.png", "a.png")
    result = pe.diff(old, new)
    assert (result.images, result.agreement, result.segments["unchanged"]) == (NO_IMAGES, 1, 8)
    assert result.categories == {"added": [], "removed": [], "changed": []}
    assert pe.diff(old, new, pair_by="id").images["changed"] == [1, 2]


def test_images_and_categories_that_come_and_go(tmp_path):
    kinds = [*CATEGORIES[:1], CATEGORIES[1] | {"isthing": 0}, CATEGORIES[2]]
    old, new = both(
        tmp_path, [OLD, OLD], [OLD, NEW], [*kinds, {"id": 1, "name": "fox", "isthing": 1}]
    )
    name_images(old, "a.jpg", "x/b.jpg")
    name_images(new, "a.jpg", "y/b.jpg")
    result = pe.diff(old, new)
    assert result.images == NO_IMAGES | {"added": [2], "removed": [2]}
    assert result.categories == {"added": ["fox"], "removed": ["road"], "changed": ["dog"]}
    assert result.segments == {
        "unchanged": 4,
        "reshaped": 0,
        "relabelled": 0,
        "added": 4,
        "removed": 4,
    }
    assert (result.agreement, result.compared) == (1, 1)


def test_where_names_and_ids_cannot_settle_the_pairs_it_asks(tmp_path):
    old, new = both(tmp_path, [OLD], [OLD])
    name_images(new, "other.jpg")
    refused = run("diff", old, new)
    assert refused.exit_code == 2 and "--pair-by id" in refused.stderr
    assert pe.diff(old, new, pair_by="id").agreement == 1
    apart = pe.diff(old, new, pair_by="name")
    assert math.isnan(apart.agreement) and apart.to_dict()["agreement"] is None
    assert "Images added" in apart.to_html()
    old, new = both(tmp_path, {1: OLD, 2: NEW}, {3: OLD, 4: NEW})
    for path in (old, new):
        name_images(path, "a.jpg", "a.jpg")
    with pytest.raises(pe.PanopticEvalError, match="Several images are named 'a'"):
        pe.diff(old, new)


def test_a_resized_image_has_changed(tmp_path):
    old, new = both(tmp_path, [OLD, ([[0]], [])], [(OLD[0] * 2, OLD[1]), ([[0, 0]], [])])
    result = pe.diff(old, new)
    assert (result.images["changed"], result.agreement) == ([1, 2], 0)
    result.save(tmp_path / "page.html")
    data, pictured = listing_in(tmp_path / "page.html")
    assert "from 10x1 to 10x2" in data["rows"]["detail"]
    assert len(pictured) == len(data["rows"]["image"])


def test_a_defective_mask_is_refused_and_named(tmp_path):
    old, new = both(tmp_path, [OLD], [(NEW[0], NEW[1][1:])])
    with pytest.raises(pe.Refused, match=r"(?s)PE201.*new\.json"):
        pe.diff(old, new)


def test_a_remedy_names_the_option_of_its_side(tmp_path):
    old, new = both(tmp_path, [OLD], [NEW])
    (tmp_path / "new").rename(tmp_path / "masks")
    assert "--new-dir DIR" in run("diff", old, new).stderr
    assert "--gt-dir DIR" in run("diff", new, old).stderr
    assert run("diff", old, new, "--new-dir", tmp_path / "masks").exit_code == 0


@pytest.mark.parametrize(("kind", "name"), [("instances", "new.json"), ("two-channel", "new")])
def test_another_format_holds_the_same(tmp_path, kind, name):
    old = write_json(tmp_path / "old.json", [OLD, NEW], CATEGORIES)
    name_images(old, "a.jpg", "b.jpg")
    pe.convert(old, tmp_path / name, to_format=kind)
    there = pe.diff(old, tmp_path / name, new_from=kind, categories=old)
    back = pe.diff(tmp_path / name, old, from_format=kind, new_from="panoptic", categories=old)
    assert there.images == back.images == NO_IMAGES
    assert there.segments["unchanged"] == back.segments["unchanged"] == 8


def test_the_background_of_label_maps_is_no_segment(tmp_path):
    for name, row in (("a", [1, 1, 0, 0, 0, 0]), ("b", [5, 5, 0, 0, 0, 2])):
        (tmp_path / name).mkdir()
        Image.fromarray(np.array([row], np.uint8)).save(tmp_path / name / "x.png")
    result = pe.diff(tmp_path / "a", tmp_path / "b", from_format="label-maps", category="cell")
    assert +Counter(result.segments) == {"unchanged": 1, "added": 1}


def test_images_are_followed_across_splits(tmp_path):
    for seed in (1, 2):
        pe.split(DEMO / "gt.json", tmp_path / str(seed), seed=seed)
    first, second = (tmp_path / name / "data.yaml" for name in "12")
    assert pe.diff(DEMO / "gt.json", first).images == NO_IMAGES
    result, within = pe.diff(first, second), pe.diff(first, second, split="val")
    assert (result.agreement, result.compared) == (1, 24)
    assert (
        set(result.images["moved"]) == {*within.images["added"], *within.images["removed"]} != set()
    )


def test_real_masks_against_themselves_and_a_prediction(shared):
    gt = shared / "coco" / "data.yaml"
    assert pe.diff(gt, gt).agreement == 1
    pred = shared / "coco" / "pred_a.json"
    result = pe.diff(gt, pred)
    assert result.agreement == pe.diff(pred, gt).agreement
    assert result.compared == 100 and 0.2 < result.agreement < pe.score(gt, pred).all.pq


def test_the_page_keeps_text_as_text_and_replaces_no_input(tmp_path):
    kinds = [c | {"name": f"</script><b>{c['name']}"} for c in CATEGORIES]
    old, new = both(tmp_path, [OLD], [NEW], kinds)
    assert run("diff", old, new, "-o", tmp_path / "page.html").exit_code == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<b>cat" not in page and "&lt;b&gt;cat" in page and page.count("<canvas>") == 3
    kept = shutil.copy(new, tmp_path / "kept")
    assert run("diff", old, new, "-o", new, "--force").exit_code == 2
    assert new.read_bytes() == kept.read_bytes()
