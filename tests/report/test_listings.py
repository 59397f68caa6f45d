"""The lists of changes, segments, suspects and images, as a reader works through them."""

import csv
import io

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.report import diff_page, scenes
from tests.report.pages import bands, drawn, follow, listing_in, opened, pictures_of, saved_rows
from tests.support import CAT, DEMO, DOG, SKY, edit_json, run, seg, write_json, write_pair

GT, A = DEMO / "data.yaml", DEMO / "pred.json"
FORMULA = '=1+1,"</script><img src=x>'


def titles(page, section="#examples"):
    drawn(page)
    return page.locator(f"{section} .card b").all_inner_texts()


def rename(document):
    document["categories"][0]["name"] = FORMULA
    document["images"] = [{"id": 1, "file_name": "/private/@a.jpg"}]


def test_a_diff_lists_every_change_however_few_are_pictured(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "_OPENED_IMAGES", 1)
    monkeypatch.setattr(scenes, "_CROPS", 1)
    result = pe.diff(GT, A)
    result.save(tmp_path / "page.html")
    keys = "image_id", "change", "old_id", "old_label", "new_id", "new_label"
    expected = csv.DictReader(io.StringIO(result.to_csv()))
    with opened(browser, tmp_path / "page.html", 360) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert "--picture-image" in page.inner_text(".further")
        listed, changes = (
            sorted([row[key] for key in keys] for row in rows)
            for rows in (saved_rows(page, "#examples"), expected)
        )
        assert listed == changes
        removed = result.segments["removed"]
        assert follow(page, "a[href='#change=removed']").startswith(f"{removed} changes.")
        assert follow(page, "a:text-is('person → car')") == "1 change. All are pictured."
        assert titles(page) == ["relabelled, person to car"]
        page.click(".clear")
        page.fill("[name=image]", "1")  # and not 10 to 19
        found = page.inner_text(".found")
        assert found.startswith(f"{result.changes['image_id'].count(1)} changes.")
        page.fill("[name=image]", "absent.jpg")
        assert "No image has that id" in page.inner_text(".found")


def test_the_chosen_images_and_categories_are_pictured(tmp_path):
    page = tmp_path / "page.html"
    for command in (("diff", GT, A), ("stats", GT)):
        chosen = "--picture-image", "3.jpg", "--no-photographs", "--force"
        assert run(*command, "-o", page, *chosen).exit_code == 0
        data, pictured = listing_in(page)
        images = [data["images"][at][0] for at in data["rows"]["image"]]
        assert [images[int(row)] for row in pictured] == ["3"] * images.count("3")
        assert [picture["photograph"] for picture in pictures_of(page)] == [None]
        refused = run(*command, "-o", page, "--force", "--picture-category", "trck")
        assert "'truck'?" in refused.stderr
        assert "'99'" in run(*command, "-o", page, "--force", "--picture-image", 99).stderr
        assert "-o FILE.html" in run(*command, "--picture-image", 3).stderr
    result = pe.stats(GT)
    page.write_text(result.to_html(picture_category="truck"), "utf-8")
    data, pictured = listing_in(page)
    names = [data["lookups"]["category"][at] for at in data["rows"]["category"]]
    assert [names[int(row)] for row in pictured].count("truck") == names.count("truck") > 0


def test_noisy_photographs_cannot_swell_a_datasets_pages(tmp_path, monkeypatch):
    for module in ("diff_page", "stats_page"):
        monkeypatch.setattr(f"panopticeval.report.{module}.PAGE_BYTES", 400_000)
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8))
    for image in range(1, 25):
        noise.save(tmp_path / f"{image}.jpg")
    gt, options = DEMO / "gt.json", {"image_dir": tmp_path}
    for result in (pe.diff(gt, A, **options), pe.stats(gt, **options)):
        assert 350_000 < len(result.to_html()) < 500_000


def test_datasets_without_segments_or_changes_have_pages(browser, tmp_path):
    gt, pred = write_pair(tmp_path, [([[0]], [])], [([[0]], [])])
    for noun, result in (("segments", pe.stats(gt)), ("changes", pe.diff(gt, pred))):
        result.save(tmp_path / f"{noun}.html")
        with opened(browser, tmp_path / f"{noun}.html") as page:
            assert page.inner_text(".found") == f"0 {noun}."


def test_a_list_that_is_too_long_says_so(monkeypatch):
    monkeypatch.setattr(diff_page, "_LIST_BYTES", 2000)
    page = pe.diff(GT, A).to_html()
    assert "has room for only the first" in page and "-o changes.csv" in page


def test_one_pixel_of_difference_shows_and_like_names_are_told_apart(browser, tmp_path):
    ids = np.ones((100, 100), int)
    for name, corner in (("v1", 1), ("v2", 0)):
        ids[0, 0] = corner
        (tmp_path / name / "annotations").mkdir(parents=True)
        path = write_json(tmp_path / name / "annotations/gt.json", [(ids, [seg(1, CAT)])])
        edit_json(path, lambda document: document.update(categories=[{"id": CAT, "isthing": 1}]))
        edit_json(path, rename)
    old, new = (tmp_path / name / "annotations/gt.json" for name in ("v1", "v2"))
    pe.diff(old, new).save(tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:
        assert page.title() == "From v1/gt.json to v2/gt.json"
        assert page.locator("dd").first.inner_text() == "99.9"
        assert "100.0" not in page.inner_text("body")
        assert titles(page) == [f"{FORMULA}: reshaped, IoU 0.99"]
        (row,) = saved_rows(page, "#examples")
        assert (row["old_label"], row["file_name"]) == (f"'{FORMULA}", "'@a.jpg")
        assert page.locator("img").count() == 0


def test_a_datasets_page_leads_to_each_category_size_and_outlier(browser, tmp_path):
    result = pe.stats(GT)
    result.save(tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html", color_scheme="dark") as page:
        assert set(titles(page)[:9]) == {row.name for row in result.per_class}
        rows = saved_rows(page, "#examples")
        assert sum(int(row["area"]) for row in rows) == sum(r.pixels for r in result.per_class)
        areas = sorted(int(row["area"]) for row in rows if row["iscrowd"] == "0")
        middling = sum(256 <= area < 1024 for area in areas)
        assert follow(page, "a[href='#band=4']").startswith(f"{middling} segments.")
        follow(page, "a[href='#sort=largest']")
        assert page.locator(".facts").first.inner_text().startswith(f"{areas[-1]:,} pixels")
        follow(page, "a[href='#only=outlier']")
        facts = page.locator(".facts").all_inner_texts()
        assert len(facts) == sum(row["outlier"] == "1" for row in rows)
        assert any(text.startswith(f"{areas[0]} pixels, an outlier") for text in facts)


def test_suspects_below_the_cut_are_offered_and_marks_outlast_a_reload(browser, tmp_path):
    gt = bands(1, 1, 2, 2, 2, 2), [seg(1, CAT), seg(2, SKY)]
    entries = [seg(1, CAT, score=0.9), seg(2, SKY), seg(3, DOG, score=0.5)]
    paths = write_pair(tmp_path, [gt], [(bands(1, 1, 2, 2, 2, 3), entries)])
    edit_json(paths[0], rename)
    result = pe.write_report(*paths, output=tmp_path / "page.html")
    assert (result.errors.suspects.height, result.errors.all_suspects.height) == (0, 1)
    with opened(browser, tmp_path / "page.html") as page:
        assert "hide 1 more" in page.inner_text("#suspects .found")
        page.click("#suspects .found button")
        assert titles(page, "#suspects") == ["dog, not labelled"]
        assert "@a.jpg" in page.inner_text("#suspects .facts")
        page.click("#suspects .cards [value=fine]")
        page.click("#suspects .card")
        page.wait_for_selector("#viewer[open]")
        page.keyboard.press("w")
        page.reload()
        drawn(page)
        pressed = page.locator("#suspects [aria-pressed=true]").all_inner_texts()
        assert pressed == ["Wrong", "Wrong"]  # on the card and in the table
        (row,) = saved_rows(page, "#suspects")
        assert (row["file_name"], row["segment_id"], row["mark"]) == ("'@a.jpg", "3", "wrong")
        page.select_option("[name=mark]", "none")
        assert page.inner_text("#suspects .found") == "0 suspects."


@pytest.mark.parametrize("name", ["one", "two"])
def test_an_image_is_found_and_back_closes_it_and_returns_the_focus(browser, pages, name):
    focused = "element => element === document.activeElement && element.matches(':focus-visible')"
    with opened(browser, pages[name]) as page:
        page.click("nav :text('Find an image')")
        page.keyboard.type("7.JPG")
        assert titles(page, "#images")
        facts = page.locator("#images .facts").all_inner_texts()
        assert all(text.endswith((" 7", "7.jpg")) for text in facts)
        card, address = page.locator("#images .card").first, page.url
        for close in (page.go_back, lambda: page.keyboard.press("Escape")):
            card.press("Enter")
            page.wait_for_selector("#viewer[open]")
            page.keyboard.press("n")
            close()
            page.wait_for_function("() => !viewer.open && !history.state?.viewer")
            assert (card.evaluate(focused), page.url) == (True, address)
        link = page.locator("a[href^='#cause=split']").first
        link.press("Enter")
        page.go_back()
        page.wait_for_function(focused, arg=link.element_handle())
