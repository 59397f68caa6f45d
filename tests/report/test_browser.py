"""The pages as a reader uses them: in Chromium, and the main path in Firefox."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.report.colours import CAUSE_COLOURS
from tests.report.pages import MARKUP, UNDRAWN, column, faulty, follow, opened
from tests.support import DEMO, edit_json, run, seg, write_pair

GT, A, B = DEMO / "data.yaml", DEMO / "pred.json", DEMO / "pred_b.json"
LONG = "marking--discrete--arrow--split-{}-or-straight"


def spot(page, selector, panel, x, y=0.5):
    canvas = page.locator(f"{selector} canvas").nth(panel)
    canvas.scroll_into_view_if_needed()
    box = canvas.bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def point_at(page, panel, x, awaited):
    page.locator(".whole").first.hover()
    page.wait_for_function("() => new Promise(requestAnimationFrame)")  # scrolling hides the tip
    page.mouse.move(*spot(page, ".whole", panel, x))
    page.locator("#tip", has_text=awaited).wait_for(timeout=10_000)
    return page.inner_text("#tip")


@pytest.mark.parametrize(("name", "width"), [("one", 360), ("two", 360), ("two", 1200)])
def test_the_page_shows_the_score_and_fits_the_window(browser, pages, name, width):
    comparison = pe.compare(GT, A, B)
    shown = {"one": f"{100 * comparison.a.pq:.1f}", "two": f"{100 * comparison.pq.value:+.2f}"}
    with opened(browser, pages[name], width) as page:
        assert page.inner_text("#pq") == shown[name]
        assert pe.score(GT, A, metrics="size").signature in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".whole canvas").count() == {"one": 6, "two": 10}[name]


def test_the_class_table_sorts_and_filters_and_back_keeps_that(browser, pages):
    rows = list(pe.score(GT, A).per_class)
    with opened(browser, pages["one"]) as page:
        assert column(page, 1) == [row.name for row in sorted(rows, key=lambda row: row.pq)]
        page.click("#classes button:text-is('Category')")
        assert column(page, 1) == sorted(row.name for row in rows)
        for descending in (False, True):
            page.click("#classes button:text-is('FP')")
            counts = sorted((row.fp for row in rows), reverse=descending)
            assert column(page, 7) == list(map(str, counts))
        page.fill("[name=least]", "25")
        assert set(column(page, 1)) == {row.name for row in rows if row.tp + row.fn >= 25}
        page.fill("[name=least]", "2")
        page.fill("[name=search]", "TR")
        assert column(page, 1) == ["truck", "tree"]
        page.select_option("[name=kind]", "stuff")
        assert follow(page, "#classes tr:visible a").startswith("tree:")
        page.go_back()
        page.locator("#found", has_text="All faults").wait_for()
        page.goto("data:,")
        page.go_back()
        said = "1 of 9 categories, stuff, named “TR”, with 2 or more segments"
        assert (column(page, 1), page.inner_text("#shown")) == (["tree"], said)


def test_each_number_leads_to_its_own_faults(browser, pages):
    result = pe.score(GT, A)
    errors, person = result.errors, result.per_class["person"]
    night = sum(row["cost"] for row in errors.by_image.records() if row["image_id"] % 3)
    confusion = errors.confusions.records()[0]
    with opened(browser, pages["one"]) as page:
        found = follow(page, f"a[href='#category={person.id}&outcome=fp']")
        assert f": {person.fp} false positives, at" in found
        titles = page.locator("#examples .card b").all_inner_texts()
        assert titles
        assert all("person" in title for title in titles)
        facts = page.locator("#examples .facts").all_inner_texts()
        costs = [float(text.split()[1]) for text in facts]
        assert costs == sorted(costs, reverse=True)
        for selector, cost in (
            ("a[href='#cause=split']", errors.shares["split"]),
            ("a[href='#size=medium']", errors.by_size["cost"][1]),
            (".slices a:text-is('night')", night),
            (".confusions a", confusion["cost"]),
            (".scores a:text-is('Stuff')", (1 - result.stuff.pq) * result.stuff.n / result.all.n),
            ("#examples .clear", 1 - result.pq),
        ):
            assert follow(page, selector).endswith(f"cost of {100 * cost:.2f} PQ.")
            assert page.locator("#examples .card").count() > 0


def test_a_comparison_marks_what_is_significant_and_finds_what_was_lost(browser, pages):
    comparison = pe.compare(GT, A, B)
    significant = [row for row in comparison.by_category.records() if (row["p"] or 1) <= 0.05]
    a, b = (
        [row["outcome"] for row in side.errors.segments.records() if row["side"] == "gt"]
        for side in (comparison.a, comparison.b)
    )
    lost = list(zip(a, b, strict=True)).count(("fn", "tp"))
    with opened(browser, pages["two"], color_scheme="dark") as page:
        assert column(page, 1)[: len(significant)] == [row["category"] for row in significant]
        assert page.locator("#classes .mark").count() == len(significant) > 0
        gains = page.locator(".causes tbody td:nth-child(4)").all_inner_texts()
        assert gains[0].strip() == f"{-100 * comparison.by_cause['delta'][0]:+.2f}"
        page.select_option("[name=model]", label="Found by B, lost by A")
        assert f": {lost} false negatives, at" in page.inner_text("#found")
        paper = "getComputedStyle(document.body).backgroundColor"
        assert page.evaluate(paper) == "rgb(21, 24, 28)"
        page.emulate_media(media="print")
        assert page.evaluate(paper) == "rgb(255, 255, 255)"


def test_print_keeps_headings_legends_and_the_filter(browser, pages, tmp_path):
    if not (pdftotext := shutil.which("pdftotext")):
        pytest.skip("needs pdftotext")
    with opened(browser, pages["one"]) as page:
        page.fill("[name=least]", "2")
        follow(page, "a[href='#cause=split']")
        page.pdf(path=tmp_path / "page.pdf", width="210mm", height="75mm")
    text = subprocess.check_output([pdftotext, tmp_path / "page.pdf", "-"], encoding="utf-8")
    for words in ("9 of 9 categories, with 2 or more segments", "Split: ", "Void"):
        assert words in " ".join(text.split())
    assert len(re.findall(r"\bFP\b", text)) == text.count("PQ and losses") > 1  # on each sheet


def test_pointing_tells_category_iou_and_cause(browser, tmp_path):
    gt, pred = faulty(tmp_path)
    pe.write_report(gt, pred, output=tmp_path / "one.html")
    with opened(browser, tmp_path / "one.html") as page:
        pixel = "c => [...c.getContext('2d').getImageData(c.width * .65, 3, 1, 1).data]"
        assert page.locator(".whole canvas").last.evaluate(pixel) == [*CAUSE_COLOURS["missed"], 255]
        assert "matched: outline · IoU 0.75" in point_at(page, 0, 0.1, "cat")
        assert "false positive: wrong class · IoU 1.00 with cat" in point_at(page, 1, 0.5, "dog")
        assert "false negative: missed" in point_at(page, 2, 0.65, "id 3")
        page.keyboard.press("Escape")
        assert page.locator("#tip").is_hidden()
        page.click(".whole")
        page.wait_for_selector("#viewer[open]")
        page.mouse.move(*spot(page, "#stage", 0, 0.6))
        page.mouse.wheel(0, -900)
        page.wait_for_function("() => opened.view.span < 100")
        page.mouse.move(*spot(page, "#stage", 2, 0.6))  # zoomed about the same point
        assert "id 3" in page.inner_text("#tip")
        page.keyboard.press("Escape")
        assert (page.is_visible("#tip"), page.is_visible("#viewer")) == (False, True)
        page.keyboard.press("Escape")
        captions = page.locator(".card", has_text="spurious").locator(".caption")
        assert captions.all_inner_texts() == ["Truth: (sky)", "Prediction: dog"]
    pe.write_report(gt, pred, gt, output=tmp_path / "two.html")
    with opened(browser, tmp_path / "two.html") as page:
        assert re.search("A: false negative.*\n+B: matched", point_at(page, 0, 0.65, "id 3"))
        assert "sky" in point_at(page, 2, 0.95, "B, id 4")


def test_each_of_1600_nuclei_is_reached_by_keyboard_and_by_touch(browser, tmp_path):
    y, x = np.indices((2040, 2040))
    cells = (y // 51 * 40 + x // 51 + 1) * (np.hypot(y % 51 - 25, x % 51 - 25) < 3)
    for side in ("gt", "pred"):
        (tmp_path / side).mkdir()
        mask = np.pad(cells * ((cells != 777) | (side == "gt")), (0, 8))
        Image.fromarray(mask.astype(np.uint16)).save(tmp_path / side / "slide.png")
    reading = "--from", "label-maps", "--category", "nucleus"
    run("report", tmp_path / "gt", tmp_path / "pred", *reading, "-o", tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html", 390, has_touch=True) as page:
        page.focus(".whole")
        page.keyboard.press("Enter")
        page.wait_for_selector("#viewer[open]")
        assert page.locator("#segments option").count() == 1 + 1600 + 1599
        page.keyboard.press(".")
        assert "false negative: missed" in page.inner_text("#details")
        page.keyboard.press(".")
        chosen = page.inner_text("#details")
        page.keyboard.press("+")
        page.keyboard.press(".")
        page.touchscreen.tap(*spot(page, "#stage", 1, 0.01, 0.01))
        assert page.inner_text("#details") == ""  # background
        page.select_option("#segments", "820")
        assert page.inner_text("#details") != chosen
        page.touchscreen.tap(*spot(page, "#stage", 1, 0.5))  # the other panel has moved too
        assert re.search("prediction, id .*matched", page.inner_text("#details"), re.S)
        before, (left, top) = page.evaluate("opened.view"), spot(page, "#stage", 0, 0.5)
        fingers = page.context.new_cdp_session(page)
        for kind, gap in (("touchStart", 20), ("touchMove", 40), ("touchMove", 60)):
            points = [{"x": left + side * gap, "y": top, "id": side + 1} for side in (-1, 1)]
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        fingers.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        assert page.evaluate("opened.view") == pytest.approx(
            before | {"span": before["span"] / 3}, rel=0.01
        )
        page.keyboard.press("Escape")
        assert page.locator("#viewer").is_hidden()


def test_names_like_html_stay_text(browser, tmp_path):
    gt, _ = faulty(tmp_path, MARKUP)
    for path in (gt, tmp_path / "pred.json"):
        edit_json(path, lambda document: document["annotations"][0].update(image_id=MARKUP))
    pred = (tmp_path / "pred.json").rename(tmp_path / "&lt;b id=file&gt;.json")
    pe.write_report(gt, pred, pred_dir=tmp_path / "pred", output=tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:
        assert page.title() == page.inner_text("h1") == f"Panoptic quality of {pred.name}"
        assert MARKUP in column(page, 1)
        assert page.inner_text("h3") == f"Image {MARKUP}"
        assert point_at(page, 0, 0.1, "truth").startswith(MARKUP)
        assert f"{MARKUP} predicted as dog" in page.locator(".card b").all_inner_texts()
        assert page.locator("#file, img[src=x]").count() == 0


def test_long_names_stay_whole_and_leave_room_for_the_numbers(browser, tmp_path):
    names = [LONG.format("left"), LONG.format("right"), "椅子 ä ç"]
    categories = [{"id": at, "name": name, "isthing": 1} for at, name in enumerate(names, 1)]
    ids = np.tile(np.repeat([1, 2, 3], 100), (100, 1))
    truth, guess = ([seg(at, (at + by) % 3 + 1) for at in (1, 2, 3)] for by in (0, 1))
    gt, pred = write_pair(tmp_path, [(ids, truth)], [(ids, guess)], categories)
    pe.write_report(gt, pred, output=tmp_path / "page.html")
    assert run("stats", gt, "-o", tmp_path / "stats.html").exit_code == 0
    overflows = "all => all.filter(box => box.scrollWidth > box.clientWidth).length"
    for name in ("stats.html", "page.html"):
        with opened(browser, tmp_path / name, 360) as page:
            assert sorted(column(page, 1)) == names
            assert page.locator("html, .classes, .scroll, .name").evaluate_all(overflows) == 0


def test_the_main_path_in_firefox(pages, tmp_path):
    driver = pytest.importorskip("marionette_driver")
    if not (firefox := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox")
    person = pe.score(GT, A).per_class["person"]
    window = driver.marionette.Marionette(
        bin=firefox, port=0, headless=True, workspace=str(tmp_path), gecko_log=str(tmp_path / "log")
    )

    def find(selector):
        return window.find_element("css selector", selector)

    def wait(condition):
        driver.Wait(window, 60).until(lambda _: window.execute_script(f"return {condition}"))

    try:
        window.start_session()
        window.navigate(pages["one"].as_uri())
        find("[name=search]").send_keys("pers")
        find(f"a[href='#category={person.id}&outcome=fp']").click()
        wait(f"!document.querySelector('{UNDRAWN}')")
        assert f": {person.fp} false positives, at" in find("#found").text
        find("#examples .card").click()
        wait("document.querySelector('#viewer').open")
        assert "person" in find("#details").text
        shades = "new Set(document.querySelector('#stage canvas').getContext('2d')"
        wait(shades + ".getImageData(0, 0, 300, 300).data).size > 20")
        window.go_back()
        wait("!document.querySelector('#viewer').open")
        window.go_back()
        wait("document.querySelector('#found').textContent.startsWith('All faults')")
        assert find("#shown").text == "1 of 9 categories, named “pers”"
    finally:
        window.cleanup()


def test_a_datasets_page_has_its_splits_side_by_side(browser, tmp_path):
    made = run("split", DEMO / "data.yaml", tmp_path / "set", "--ratios", "train=0.96,val=0.04")
    assert made.exit_code == 0
    assert run("stats", tmp_path / "set/data.yaml", "-o", tmp_path / "page.html").exit_code == 0
    whole = pe.stats(tmp_path / "set/data.yaml", split="all")
    with opened(browser, tmp_path / "page.html") as page:
        assert page.locator("#totals tr").all_inner_texts()[1].split() == [
            "Images",
            "23",
            "1",
            "24",
        ]
        for at, own in enumerate((whole, *whole.splits.values()), 2):
            shown = dict(zip(column(page, 1), column(page, at), strict=True))
            assert shown == {row.name: str(row.segments) for row in own.per_class}
        page.select_option("[name=kind]", "lacking")
        assert set(column(page, 1)) == {name for name, count in shown.items() if count == "0"}
