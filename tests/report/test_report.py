"""What the report holds and how large it gets, and results in a notebook."""

import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.report import examples
from panopticeval.report.colours import CAUSE_COLOURS, NEUTRAL
from panopticeval.report.page import write_report
from tests.report.pages import MARKUP, bands, colours_along, faulty, index_of, pictures_of
from tests.support import (
    CASES,
    CAT,
    DEMO,
    DOG,
    SKY,
    edit_json,
    read_images,
    run,
    seg,
    write_json,
    write_pair,
)

GT, A, B = DEMO / "data.yaml", DEMO / "pred.json", DEMO / "pred_b.json"
EXPECTED = json.loads((CASES / "expected.json").read_text())


def pictured(index, column):
    return {index["cells"][column][cell] for card in index["faults"] for cell in card["cells"]}


def test_every_category_with_faults_has_an_example_that_shows_it(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "_CROPS", 50)
    gt, pred, page = shared / "coco/data.yaml", shared / "coco/pred_a.json", tmp_path / "p.html"
    result = write_report(gt, pred, output=page, images=0)
    index, pictures = index_of(page), pictures_of(page)
    assert pictured(index, "category") == {str(row.id) for row in result.per_class if row.pq < 1}
    assert sum(index["cells"]["cost"]) == pytest.approx(1 - result.pq)
    for card in index["faults"]:
        notes = pictures[card["picture"]]["notes"]
        assert all(notes[str(note)][0] in card["title"] for note in card["notes"])
    costs = [float(card["facts"].split()[1]) for card in index["faults"]]
    assert costs == sorted(costs, reverse=True)


def test_a_crop_holds_the_same_pixels_of_the_masks_and_the_photograph(tmp_path):
    ids = np.ones((900, 1200), int)
    gt, pred = ids.copy(), ids.copy()
    gt[860:, 700:730], pred[870:, 705:760] = 2, 2
    entries = [seg(1, SKY), seg(2, CAT)]
    paths = write_pair(tmp_path, [(gt, entries)], [(pred, entries)])
    Image.fromarray(np.uint8(gt == 2) * 255).resize((600, 450)).save(tmp_path / "1.jpg")
    write_report(*paths, category="cat", images=0, image_dir=tmp_path, output=tmp_path / "p.html")
    (picture,) = pictures_of(tmp_path / "p.html")
    truth, guess = (np.take(panel["notes"], picture["map"]) for panel in picture["panels"])
    assert truth.shape == (138, 138)
    assert np.array_equal(truth, gt[-138:, 661:799])
    assert np.array_equal(guess, pred[-138:, 661:799] + 2)
    assert np.mean((np.asarray(picture["photograph"])[..., 0] > 128) == (truth == 2)) > 0.995


def test_a_report_on_a_category_explains_that_categorys_pq(tmp_path):
    done = run("report", GT, A, "--category", "Person", "-o", tmp_path / "p.html")
    assert done.exit_code == 0
    person, index = pe.score(GT, A).per_class["person"], index_of(tmp_path / "p.html")
    assert f'id="pq">{100 * person.pq:.1f}<' in (tmp_path / "p.html").read_text("utf-8")
    assert pictured(index, "category") == {str(person.id)}
    assert sum(index["cells"]["cost"]) == pytest.approx(1 - person.pq)
    write_report(GT, A, B, category=["person", "car"], output=tmp_path / "two.html")
    assert len(pictured(index_of(tmp_path / "two.html"), "category")) == 2
    assert (
        "'person'?" in run("report", GT, A, "--category", "persn", "-o", tmp_path / "q.html").stderr
    )


def test_the_verdict_and_the_images_of_a_comparison_are_about_the_chosen_category(tmp_path):
    rows = pe.compare(GT, A, B).by_category.records()
    row = next(row for row in rows if row["p"] > 0.05)
    write_report(GT, A, B, category=row["category"], images=1, output=tmp_path / "p.html")
    page = (tmp_path / "p.html").read_text("utf-8")
    assert f"The difference in PQ for {row['category']} is not significant" in page
    assert f"to {100 * row['high']:+.2f}, p = {row['p']:.3f}." in page
    image = int(re.search(r"<h3>Image (\d+)", page)[1])
    mixed = read_images(A) | {image: read_images(B)[image]}
    exchanged = pe.score(DEMO / "gt.json", write_json(tmp_path / "mixed.json", mixed))
    moved = 100 * (exchanged.per_class[row["category"]].pq - row["a"])
    said = re.search(r"A's PQ moves by (\S+)\. ", page)[1]
    assert float(said.replace("\u2212", "-")) == pytest.approx(moved, abs=0.006)


def test_a_report_on_images_scores_and_shows_just_those(tmp_path):
    done = run("report", GT, A, "--image", 3, "--image", "14.jpg", "-o", tmp_path / "p.html")
    assert (done.exit_code, done.stderr) == (0, "")
    page, alone = (tmp_path / "p.html").read_text("utf-8"), pe.score(GT, A, keep_images=[3, 14])
    assert f'id="pq">{100 * alone.pq:.1f}<' in page
    assert sorted(re.findall("<h3>Image (.*)</h3>", page)) == ["14", "3"]
    write_report(GT, DEMO / "gt.json", image=3, output=tmp_path / "perfect.html")
    assert len(pictures_of(tmp_path / "perfect.html")) == 1
    assert "'99'" in run("report", GT, A, "--image", 99, "-o", tmp_path / "q.html").stderr


def test_what_a_threshold_drops_is_void_in_the_picture(tmp_path):
    gt = bands(1, 1, 1, 1), [seg(1, SKY)]
    pred = bands(3, 3, 3, 4), [seg(3, SKY), seg(4, SKY)]
    paths = write_pair(tmp_path, [gt], [pred])
    for merge_stuff in (False, True):
        page = tmp_path / f"{merge_stuff}.html"
        write_report(*paths, merge_stuff=merge_stuff, min_area=1500, output=page)
        found = colours_along(pictures_of(page)[0], 2, range(10, 80, 20))
        assert found == [NEUTRAL] * 3 + [CAUSE_COLOURS["outline"]]


def test_thousands_of_categories_with_noisy_photographs_fit(tmp_path):
    rng, categories = np.random.default_rng(0), [{"id": i, "isthing": 1} for i in range(1, 1201)]
    ids = np.kron(np.arange(1, 101).reshape(10, 10), np.ones((64, 64), int))
    entries = [
        [seg(i, 100 * image + i, area=4096, bbox=[0] * 4) for i in range(1, 101)]
        for image in range(12)
    ]
    gt = write_json(tmp_path / "gt.json", [(ids, own) for own in entries])
    images = [{"id": image, "file_name": "noise.png"} for image in range(1, 13)]
    edit_json(gt, lambda document: document.update(categories=categories, images=images))
    pred = write_json(tmp_path / "pred.json", [(np.roll(ids, 5), own) for own in entries])
    noise = rng.integers(0, 2, (640, 640, 3), np.uint8) * 255
    Image.fromarray(noise).save(tmp_path / "noise.png", compress_level=0)
    write_report(gt, pred, gt, image_dir=tmp_path, output=tmp_path / "p.html")
    assert (tmp_path / "p.html").stat().st_size < 10_000_000
    assert len(pictured(index_of(tmp_path / "p.html"), "category")) == 1200


def test_images_are_pictured_once_where_smaller_crops_would_not_help(tmp_path, monkeypatch):
    monkeypatch.setattr("panopticeval.report.page.PAGE_BYTES", 0)
    passes, original = [], examples.map_batches

    def counted(*arguments, **keywords):
        passes.append(arguments)
        return original(*arguments, **keywords)

    monkeypatch.setattr(examples, "map_batches", counted)
    write_report(*faulty(tmp_path), output=tmp_path / "page.html")
    assert len(passes) == 1


def test_each_fault_has_the_colour_of_its_cause(tmp_path):
    write_report(*faulty(tmp_path), output=tmp_path / "page.html")
    causes = [None, None, None, "outline", *["wrong_class"] * 2, "missed", None, None, "spurious"]
    found = colours_along(pictures_of(tmp_path / "page.html")[0], 2, range(10, 200, 20))
    assert found == [CAUSE_COLOURS.get(cause, NEUTRAL) for cause in causes]


def test_merged_stuff_is_pictured_as_it_was_scored(tmp_path):
    gt = bands(1, 1, 2, 2), [seg(1, SKY), seg(2, SKY)]
    pred = bands(3, 4, 4, 0), [seg(3, SKY), seg(4, SKY)]
    write_report(*write_pair(tmp_path, [gt], [pred]), merge_stuff=True, output=tmp_path / "p.html")
    found = colours_along(pictures_of(tmp_path / "p.html")[0], 2, range(10, 80, 20))
    assert found == [NEUTRAL] * 3 + [CAUSE_COLOURS["outline"]]


def test_a_page_holds_no_path_and_no_metadata(tmp_path):
    folder = tmp_path / "private-folder"
    gt, pred = faulty(folder)
    edit_json(gt, lambda document: document["annotations"][0]["segments_info"][0].update(area=7))
    exif = Image.Exif()
    exif[0x013B] = "private name"
    Image.new("RGB", (200, 60)).save(folder / "1.jpg", exif=exif, comment="private remark")
    write_report(gt, pred, image_dir=folder, output=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "gt.json, image 1: id 1 declares area 7" in page
    assert "private" not in page
    (picture,) = pictures_of(tmp_path / "page.html")
    assert not picture["photograph"].info.keys() & {"exif", "comment"}
    run("report", gt, pred, "--image-dir", folder, "--no-photographs", "-o", tmp_path / "bare.html")
    assert pictures_of(tmp_path / "bare.html")[0]["photograph"] is None


def test_predictions_of_one_name_are_told_apart_by_a_folder(tmp_path, caplog):
    (gt, a), (_, b) = (faulty(tmp_path / name / "val") for name in ("old", "new"))
    write_report(gt, a, b, output=tmp_path / "page.html")
    assert "<b>old/pred.json</b> and B is <b>new/pred.json</b>" in (
        tmp_path / "page.html"
    ).read_text("utf-8")
    write_report(gt, a, image_dir=tmp_path, output=tmp_path / "bare.html")
    assert "none of the photographs" in caplog.text


def test_no_order_of_images_changes_the_page(tmp_path):
    write_report(GT, A, B, images=2, output=tmp_path / "first.html")
    copy = shutil.copytree(DEMO, tmp_path / "demo")
    edit_json(copy / "gt.json", lambda document: document["annotations"].reverse())
    write_report(copy / "data.yaml", A, B, images=2, workers=1, output=tmp_path / "page.html")
    assert (tmp_path / "page.html").read_bytes() == (tmp_path / "first.html").read_bytes()


def test_noise_cannot_swell_the_page(tmp_path):
    ids = np.random.default_rng(0).integers(1, 40, (560, 560))
    entries = [seg(at, (CAT, DOG)[at % 2]) for at in range(1, 40)]
    gt, pred = write_pair(tmp_path, [(ids, entries)] * 6, [(ids.T, entries)] * 6)
    write_report(gt, pred, output=tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 10_000_000


@pytest.mark.parametrize("name", [name for name, case in EXPECTED.items() if "PQ" in case])
def test_whatever_can_be_scored_can_be_reported(name, tmp_path):
    gt, pred = CASES / name / EXPECTED[name]["gt"], CASES / name / "pred.json"
    result = write_report(gt, pred, output=tmp_path / "page.html")
    assert result.pq == pytest.approx(EXPECTED[name]["PQ"])
    assert not re.search(
        r">[^<]*\b(nan|None)\b[^<]*</(td|dd|b|p)>", (tmp_path / "page.html").read_text("utf-8")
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
    assert (tmp_path / "page.html").read_text("utf-8") == "mine"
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
    table = result.errors.segments._repr_html_()
    assert table.count("<tr>") == 1 + result.errors.segments.height
    assert "&lt;/script&gt;" in table
    assert "<img" not in table
