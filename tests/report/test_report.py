"""The HTML report, as text and in headless Chromium, and results in a notebook."""

import base64
import contextlib
import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.report.colours import CAUSE_COLOURS, NEUTRAL
from panopticeval.report.page import write_report
from tests.support import CASES, CAT, DEMO, DOG, SKY, edit_json, run, seg, write_json, write_pair

GT, A, B = DEMO / "data.yaml", DEMO / "pred.json", DEMO / "pred_b.json"
MARKUP = "</script><img src=x onerror=alert(1)>\"'&{{7*7}}"
EXPECTED = json.loads((CASES / "expected.json").read_text())


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for name, models in (("one", [A]), ("two", [A, B])):
        assert (
            run("report", GT, *models, "-o", folder / f"{name}.html", "--images", 2).exit_code == 0
        )
    return {name: folder / f"{name}.html" for name in ("one", "two")}


@contextlib.contextmanager
def opened(browser, path, width=1200):
    """A page that must load nothing else, log nothing and open no dialog."""
    page, events = browser.new_page(viewport={"width": width, "height": 900}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, events.append)
    page.on(
        "request", lambda request: request.url.startswith("data:") or events.append(request.url)
    )
    page.goto(path.as_uri())
    yield page
    page.close()
    assert events == [path.as_uri()]


def column(page, at):
    return page.locator(f"#classes tbody tr:visible > :nth-child({at})").all_inner_texts()


def point_at(page, panel, x, awaited):
    frame = page.locator(".frame").nth(panel)
    box = frame.bounding_box()
    frame.hover(position={"x": x * box["width"], "y": box["height"] / 2})
    page.locator("#tip", has_text=awaited).wait_for(timeout=10_000)
    return page.inner_text("#tip")


def embedded(path):
    found = re.findall(r"data:image/\w+;base64,([^\"]+)", path.read_text())
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


def bands(*ids):
    return np.tile(np.repeat(ids, 20), (60, 1))


def faulty(folder, name="cat"):
    """Ten bands: a match, its lost edge, a wrong class, a miss, and sky with an invented dog."""
    gt = bands(1, 1, 1, 1, 2, 2, 3, 4, 4, 4), [seg(1, CAT), seg(2, CAT), seg(3, CAT), seg(4, SKY)]
    pred = bands(5, 5, 5, 0, 6, 6, 0, 7, 7, 8), [seg(5, CAT), seg(6, DOG), seg(7, SKY), seg(8, DOG)]
    names = {CAT: name, DOG: "dog", SKY: "sky"}
    categories = [{"id": i, "name": n, "isthing": int(i != SKY)} for i, n in names.items()]
    return write_pair(folder, [gt], [pred], categories)


@pytest.mark.parametrize("width", [1200, 360])
@pytest.mark.parametrize("name", ["one", "two"])
def test_the_page_shows_the_score_and_fits_the_window(browser, pages, name, width):
    comparison = pe.compare(GT, A, B)
    shown = {"one": f"{100 * comparison.a.pq:.1f}", "two": f"{100 * comparison.pq.value:+.2f}"}
    with opened(browser, pages[name], width) as page:
        assert page.inner_text("#pq") == shown[name]
        assert pe.score(GT, A, metrics="size").signature in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert widths == [400] * {"one": 6, "two": 10}[name]


def test_the_class_table_sorts_and_filters(browser, pages):
    rows = list(pe.score(GT, A).per_class)
    with opened(browser, pages["one"]) as page:
        assert column(page, 1) == [row.name for row in sorted(rows, key=lambda row: row.pq)]
        page.click("#classes button:text-is('Category')")
        assert column(page, 1) == sorted(row.name for row in rows)
        for descending in (False, True):
            page.click("#classes button:text-is('FP')")
            counts = sorted((row.fp for row in rows), reverse=descending)
            assert column(page, 6) == list(map(str, counts))
        page.fill("#search", "TR")
        assert set(column(page, 1)) == {"truck", "tree"}
        page.select_option("#kind", "stuff")
        assert (column(page, 1), page.inner_text("#shown")) == (["tree"], "1 of 9")


def test_pointing_tells_category_iou_and_cause(browser, tmp_path):
    gt, pred = faulty(tmp_path)
    write_report(gt, pred, output=tmp_path / "one.html")
    with opened(browser, tmp_path / "one.html") as page:
        assert "matched: outline · IoU 0.75" in point_at(page, 0, 0.1, "cat")
        assert "false positive: wrong class · IoU 1.00 with cat" in point_at(page, 1, 0.5, "dog")
        assert "false negative: missed" in point_at(page, 2, 0.65, "id 3")
        page.hover("h1")
        page.locator("#tip").wait_for(state="hidden")
    write_report(gt, pred, gt, output=tmp_path / "two.html")
    with opened(browser, tmp_path / "two.html") as page:
        assert re.search("A: false negative.*\n+B: matched", point_at(page, 0, 0.65, "id 3"))
        assert "sky" in point_at(page, 3, 0.95, "B, id 4")


def test_names_like_html_stay_text(browser, tmp_path):
    gt, _ = faulty(tmp_path, MARKUP)
    for path in (gt, tmp_path / "pred.json"):
        edit_json(path, lambda document: document["annotations"][0].update(image_id=MARKUP))
    pred = (tmp_path / "pred.json").rename(tmp_path / "<b id=file>&.json")
    write_report(gt, pred, pred_dir=tmp_path / "pred", output=tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:
        assert page.title() == page.inner_text("h1") == "Panoptic quality of <b id=file>&.json"
        assert MARKUP in column(page, 1)
        assert page.inner_text("h3") == f"Image {MARKUP}"
        assert point_at(page, 0, 0.1, "truth").startswith(MARKUP)
        assert page.locator("#file, img[src=x]").count() == 0


def test_each_fault_has_the_colour_of_its_cause(tmp_path):
    write_report(*faulty(tmp_path), output=tmp_path / "page.html")
    errors = embedded(tmp_path / "page.html")[2]
    causes = [None, None, None, "outline", *["wrong_class"] * 2, "missed", None, None, "spurious"]
    found = [errors.getpixel((x, 2)) for x in range(10, 200, 20)]
    assert found == [CAUSE_COLOURS.get(cause, NEUTRAL) for cause in causes]


def test_merged_stuff_is_pictured_as_it_was_scored(tmp_path):
    gt = bands(1, 1, 2, 2), [seg(1, SKY), seg(2, SKY)]
    pred = bands(3, 4, 4, 0), [seg(3, SKY), seg(4, SKY)]
    write_report(*write_pair(tmp_path, [gt], [pred]), merge_stuff=True, output=tmp_path / "p.html")
    errors = embedded(tmp_path / "p.html")[2]
    found = [errors.getpixel((x, 2)) for x in range(10, 80, 20)]
    assert found == [NEUTRAL] * 3 + [CAUSE_COLOURS["outline"]]


def test_a_page_holds_no_path_and_no_metadata(tmp_path):
    folder = tmp_path / "private-folder"
    gt, pred = faulty(folder)
    edit_json(gt, lambda document: document["annotations"][0]["segments_info"][0].update(area=7))
    exif = Image.Exif()
    exif[0x013B] = "private name"
    Image.new("RGB", (200, 60)).save(folder / "1.jpg", exif=exif, comment="private remark")
    write_report(gt, pred, image_dir=folder, output=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "gt.json, image 1: id 1 declares area 7" in page
    assert "private" not in page
    pictures = embedded(tmp_path / "page.html")
    assert [picture.format for picture in pictures] == ["JPEG"] * 3
    assert not any(picture.info.keys() & {"exif", "comment"} for picture in pictures)
    run("report", gt, pred, "--image-dir", folder, "--no-photographs", "-o", tmp_path / "bare.html")
    assert [picture.format for picture in embedded(tmp_path / "bare.html")] == ["PNG"] * 3


def test_predictions_of_one_name_are_told_apart_by_a_folder(tmp_path, caplog):
    (gt, a), (_, b) = (faulty(tmp_path / name / "val") for name in ("old", "new"))
    write_report(gt, a, b, output=tmp_path / "page.html")
    assert (
        "<b>old/pred.json</b> and B is <b>new/pred.json</b>" in (tmp_path / "page.html").read_text()
    )
    write_report(gt, a, image_dir=tmp_path, output=tmp_path / "bare.html")
    assert "none of the photographs" in caplog.text


def test_no_order_of_images_changes_the_page(pages, tmp_path):
    copy = shutil.copytree(DEMO, tmp_path / "demo")
    edit_json(copy / "gt.json", lambda document: document["annotations"].reverse())
    write_report(copy / "data.yaml", A, B, images=2, workers=1, output=tmp_path / "page.html")
    assert (tmp_path / "page.html").read_bytes() == pages["two"].read_bytes()


def test_noise_cannot_swell_the_page(tmp_path, caplog):
    ids = np.random.default_rng(0).integers(1, 40, (560, 560))
    entries = [seg(at, (CAT, DOG)[at % 2]) for at in range(1, 40)]
    gt, pred = write_pair(tmp_path, [(ids, entries)] * 6, [(ids.T, entries)] * 6)
    write_report(gt, pred, output=tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 10_000_000
    assert "--images" in caplog.text


@pytest.mark.parametrize("name", [name for name, case in EXPECTED.items() if "PQ" in case])
def test_whatever_can_be_scored_can_be_reported(name, tmp_path):
    gt, pred = CASES / name / EXPECTED[name]["gt"], CASES / name / "pred.json"
    result = write_report(gt, pred, output=tmp_path / "page.html")
    assert result.pq == pytest.approx(EXPECTED[name]["PQ"])
    assert not re.search(
        r">[^<]*\b(nan|None)\b[^<]*</(td|dd|b|p)>", (tmp_path / "page.html").read_text()
    )


@pytest.mark.parametrize("missing", ["empty", "skip"])
def test_absent_predictions_and_empty_truth_are_reported(missing, tmp_path):
    gt, _ = write_pair(tmp_path, [([[1]], [seg(1, CAT)]), ([[0]], [])], [])
    pred = write_json(tmp_path / "pred.json", {2: ([[0]], [])})
    for models in ([pred], [pred, pred]):
        done = run(
            "report", gt, *models, "--missing", missing, "-o", tmp_path / "p.html", "--force"
        )
        assert (done.exit_code, "PE405" in done.stderr) == (0, True)


def test_the_report_replaces_nothing_unless_asked(tmp_path):
    (tmp_path / "page.html").write_text("mine")
    assert "exists" in run("report", GT, A, "-o", tmp_path / "page.html").stderr
    assert (tmp_path / "page.html").read_text() == "mine"
    assert "end in .html" in run("report", GT, A, "-o", tmp_path / "page.json").stderr


def test_a_notebook_shows_results_as_tables_without_scripts(tmp_path):
    gt, pred = faulty(tmp_path, MARKUP)
    edit_json(gt, lambda document: document["categories"][0].pop("isthing"))
    result = pe.score(gt, pred, metrics="semantic")
    assert "mIoU" in result._repr_html_()
    for html in (result._repr_html_(), pe.compare(gt, pred, gt)._repr_html_()):
        assert "<table" in html
        assert f">{100 * result.errors.shares['missed']:.2f}<" in html
        assert "&lt;/script&gt;" in html
        assert "<script" not in html
        assert "<img" not in html
