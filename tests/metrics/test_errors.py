"""The causes of lost PQ: against a reading of the pixels, and with faults planted in real masks."""

import csv
import json
import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import panopticeval as pe
from panopticeval.metrics.causes import CAUSES
from tests.support import (
    CAT,
    CATEGORIES,
    DEMO,
    DOG,
    SKY,
    edit_json,
    image_pairs,
    read_images,
    run,
    seg,
    write_json,
    write_pair,
)


def scored(pairs, categories=CATEGORIES, **options):
    metric = pe.PanopticQuality(categories, **options)
    for image_id, (gt, pred) in pairs.items() if isinstance(pairs, dict) else enumerate(pairs):
        metric.update(gt=pe.Panoptic(*gt), pred=pe.Panoptic(*pred), image_id=image_id)
    return metric.compute()


def causes_from_pixels(gt, pred):
    """{(side, id): cause} of the scored segments, by the rules as the manual words them."""
    (gt_ids, gt_entries), (pred_ids, pred_entries) = gt, pred
    category = {("gt", e["id"]): e["category_id"] for e in gt_entries}
    category |= {("pred", e["id"]): e["category_id"] for e in pred_entries}
    truths = [("gt", e["id"]) for e in gt_entries if not e["iscrowd"]]
    preds = [("pred", e["id"]) for e in pred_entries]
    mask = {s: gt_ids == s[1] for s in truths}
    mask |= {s: (pred_ids == s[1]) & (gt_ids > 0) for s in preds}

    def iou(a, b):
        return (mask[a] & mask[b]).sum() / (mask[a] | mask[b]).sum()

    def alike(segment):
        return [
            o for o in (preds if segment in truths else truths) if category[o] == category[segment]
        ]

    def held_by(segment):
        held = [o for o in alike(segment) if 2 * (mask[o] & mask[segment]).sum() > mask[o].sum()]
        return [segment, *held] if len(held) > 1 else []

    def excused(p):
        crowds = [e["id"] for e in gt_entries if e["iscrowd"] and e["category_id"] == category[p]]
        return np.isin(gt_ids[pred_ids == p[1]], [0, *crowds]).mean() > 0.5

    matched = {s for s in mask if any(iou(s, other) > 0.5 for other in alike(s))}
    causes = dict.fromkeys(matched, "outline")
    for s in mask.keys() - matched - set(filter(excused, preds)):
        free = [o for o in (preds if s in truths else truths) if o not in matched]
        rules = {
            "wrong_class": any(iou(s, o) > 0.5 and category[o] != category[s] for o in free),
            "merged": any(s in held_by(p) for p in preds),
            "split": any(s in held_by(g) for g in truths),
            "near_miss": any(iou(s, o) > 0.1 and category[o] == category[s] for o in free),
            "missed" if s in truths else "spurious": True,
        }
        causes[s] = next(cause for cause, fits in rules.items() if fits)
    return causes


@given(st.lists(image_pairs(), min_size=1, max_size=4))
def test_causes_follow_the_rules_and_add_up(pairs):
    result = scored(pairs)
    errors = result.errors
    for image_id, (gt, pred) in enumerate(pairs):
        rows = [r for r in errors.segments.records() if r["image_id"] == image_id]
        assert len(rows) == len(gt[1]) + len(pred[1])
        found = {(r["side"], r["segment_id"]): r["cause"] for r in rows if r["cause"]}
        assert found == causes_from_pixels(gt, pred)
    lost = pytest.approx(1 - result.pq, abs=1e-12, nan_ok=True)
    assert sum(errors.shares.values()) == lost
    for table in (errors.by_category, errors.by_size, errors.by_image, errors.segments):
        assert math.isnan(result.pq) or sum(table["cost"]) == lost
    for outcome in ("fp", "fn"):
        counted = sum(getattr(row, outcome) for row in result.per_class)
        assert errors.segments["outcome"].count(outcome) == counted


def test_a_worked_image():
    gt = [[1, 1, 1, 1, 2, 2, 3, 3, 3, 0, 0]], [seg(1, CAT), seg(2, CAT), seg(3, DOG, iscrowd=1)]
    pred = [[5, 5, 5, 0, 6, 6, 7, 7, 0, 8, 8]], [seg(5, CAT), seg(6, DOG), seg(7, DOG), seg(8, SKY)]
    errors = scored([(gt, pred)]).errors
    columns = ("segment_id", "outcome", "cause", "partner_id", "iou", "cost")
    assert [tuple(row[c] for c in columns) for row in errors.segments.records()] == [
        (1, "tp", "outline", 5, 0.75, pytest.approx(0.25 / 3)),
        (2, "fn", "wrong_class", 6, 1.0, pytest.approx(0.5 / 3)),
        (3, "crowd", None, 7, 2 / 3, 0),
        (5, "tp", "outline", 1, 0.75, 0),
        (6, "fp", "wrong_class", 2, 1.0, 0.5),
        (7, "ignored", None, 3, 2 / 3, 0),
        (8, "ignored", None, None, None, 0),
    ]
    (confusion,) = errors.confusions.records()
    assert list(confusion.values()) == [CAT, "cat", DOG, "dog", 1, pytest.approx(2 / 3)]


def test_the_partner_is_the_one_behind_the_cause():
    gt = [[1] * 10], [seg(1, CAT)]
    pred = [[2] * 2 + [3] * 4 + [0] * 4], [seg(2, CAT), seg(3, DOG)]
    first = scored([(gt, pred)]).errors.segments.records()[0]
    assert (first["cause"], first["partner_id"], first["iou"]) == ("near_miss", 2, 0.2)


def plant(cause, ids, entries):
    """The truth as a prediction with one fault in its largest things; None if it has no room."""
    ids, entries = ids.copy(), [dict(entry) for entry in entries]
    things = [e for e in entries if e["category_id"] <= 90 and not e["iscrowd"] and e["area"] > 99]
    if not things:
        return None
    victim, *rest = sorted(things, key=lambda entry: -entry["area"])
    pixels = np.flatnonzero(ids == victim["id"])
    other = next(c for c in range(1, 12) if c not in {e["category_id"] for e in entries})
    if cause == "wrong_class":
        victim["category_id"] = other
    elif cause == "merged":
        twin = next((e for e in rest if e["category_id"] == victim["category_id"]), None)
        if twin is None:
            return None
        ids[ids == twin["id"]] = victim["id"]
    elif cause == "split":
        for new_id, part in enumerate(np.array_split(pixels, 3), 1):
            ids.flat[part] = new_id
            entries.append(seg(new_id, victim["category_id"]))
    elif cause == "spurious":
        ids.flat[pixels[0]] = 1
        entries.append(seg(1, other))
    else:
        kept = {"outline": 0.8, "near_miss": 0.3, "missed": 0}[cause]
        ids.flat[pixels[int(kept * len(pixels)) :]] = 0
    return ids, [entry for entry in entries if (ids == entry["id"]).any()]


@pytest.mark.parametrize("cause", CAUSES)
def test_a_planted_fault_takes_the_loss(cause, shared):
    dataset = pe.PanopticDataset(shared / "coco/annotations/panoptic_val2017.json")
    truths = [(dataset[at].panoptic.data, dataset[at].panoptic.segments_info) for at in range(30)]
    pairs = [(gt, pred) for gt in truths if (pred := plant(cause, *gt))]
    result = scored(pairs, dataset.categories)
    shares = dict(result.errors.shares)
    assert len(pairs) > 9
    assert (
        shares.pop(cause)
        > {"merged": 0.6, "spurious": 0.99}.get(cause, 1 - 1e-9) * (1 - result.pq)
        > 0
    )
    if cause in ("merged", "spurious"):  # these also change the outline of a segment that matches
        del shares["outline"]
    assert set(shares.values()) == {0}


def test_no_order_of_images_changes_a_bit(tmp_path):
    gt, pred = read_images(DEMO / "gt.json"), read_images(DEMO / "pred.json")
    for images in (gt, pred):  # ties, for the ranking
        images |= {100: images[14], 99: images[14]}
    categories, results = json.loads((DEMO / "gt.json").read_text())["categories"], []
    for name, order in (("one", list), ("other", reversed)):
        files = write_pair(tmp_path / name, dict(order(gt.items())), pred, categories)
        results.append(pe.score(*files, metrics="errors"))
    assert results[0].to_json() == results[1].to_json()
    assert results[0].errors.segments.to_csv() == results[1].errors.segments.to_csv()
    ranking = results[1].errors.by_image["image_id"]
    assert ranking[ranking.index(14) :][:3] == [14, 99, 100]
    streamed = scored({key: (gt[key], pred[key]) for key in gt}, categories)
    assert streamed.errors.segments.to_csv() == results[0].errors.segments.to_csv()


def test_the_command_shows_and_stores_the_causes(tmp_path):
    files = (DEMO / "gt.json", DEMO / "pred.json")
    done = run("score", *files, "--metrics", "errors", "-o", tmp_path / "result.json")
    stored = json.loads((tmp_path / "result.json").read_text())
    assert list(stored["errors"]) == list(CAUSES)
    assert sum(stored["errors"].values()) == pytest.approx(1 - stored["metrics"]["metrics/PQ"])
    for row in stored["per_class"]:
        assert row["pq"] + sum(row[f"lost_{cause}"] for cause in CAUSES) == pytest.approx(1)
    loaded = pe.Result.load(tmp_path / "result.json")
    assert str(loaded) + "\n" == done.stdout
    assert "Predicted as" in done.stdout
    assert "Wrong class" in loaded._repr_html_()
    with pytest.raises(pe.PanopticEvalError, match="no segments to explain"):
        _ = loaded.errors


def test_an_undefined_pq_has_undefined_causes(tmp_path):
    files = write_pair(tmp_path, [([[0]], [])], [([[0]], [])])
    done = run("score", *files, "--metrics", "errors", "--json", "--segments", tmp_path / "s.csv")
    assert json.loads(done.stdout)["errors"] == dict.fromkeys(CAUSES)
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 1
    assert run("score", *files, "--metrics", "errors").exit_code == 0


def test_the_segment_csv_keeps_a_formula_as_text_and_replaces_nothing(tmp_path):
    image = {"@image": ([[1, 1]], [seg(1, CAT)])}
    files = write_pair(tmp_path, image, image, [{"id": CAT, "name": "=1+1", "isthing": 1}])
    output = tmp_path / "segments.csv"
    assert run("score", *files, "--segments", output).exit_code == 0
    row = next(csv.DictReader(output.read_text().splitlines()))
    assert (row["image_id"], row["category"], row["partner_category"]) == (
        "'@image",
        *["'=1+1"] * 2,
    )
    assert "exists" in run("score", *files, "--segments", output).stderr
    assert "same file" in run("score", *files, "--segments", output, "-o", output, "--force").stderr
    assert "end in .csv" in run("score", *files, "--segments", tmp_path / "s.json").stderr


def test_pandas_takes_the_tables():
    pandas = pytest.importorskip("pandas")
    errors = pe.score(DEMO / "gt.json", DEMO / "pred.json").errors
    frame = pandas.DataFrame(errors.segments)
    assert frame.groupby("cause").cost.sum().to_dict() == pytest.approx(errors.shares)
    by_size = frame.groupby("size").cost.sum()
    assert by_size[errors.by_size["size"]].tolist() == pytest.approx(errors.by_size["cost"])


def relabelled(folder, label):
    """The demo's prediction, with `label(ids, place)` as the id of each place among the ids."""
    ids = [row["id"] for row in pe.PanopticDataset(DEMO / "gt.json").categories]

    def change(document):
        for annotation in document["annotations"]:
            for entry in annotation["segments_info"]:
                entry["category_id"] = label(ids, ids.index(entry["category_id"]))

    path = write_json(folder / "pred.json", read_images(DEMO / "pred.json"))
    edit_json(path, change)
    return path


def hints(*files, **options):
    return [
        notice.message for notice in pe.score(*files, **options).notices if notice.code == "PE701"
    ]


def test_a_plain_score_says_that_ids_look_shifted(tmp_path):
    done = run("score", DEMO / "gt.json", relabelled(tmp_path, lambda ids, at: ids[at - 1]))
    assert done.exit_code == 0
    assert "the category ids look shifted" in done.stderr
    assert "'person' as 'building'" in done.stderr
    assert "1 place earlier" in done.stderr


def test_errors_also_finds_a_shift_of_the_things_alone(tmp_path):
    pred = relabelled(tmp_path, lambda ids, at: ids[(at + 1) % 4 if at < 4 else at])
    assert len(hints(DEMO / "gt.json", pred, metrics="errors")) == 1


@pytest.mark.parametrize("model", ["good", "random", "constant"])
def test_a_model_that_is_merely_bad_gets_no_hint(model, tmp_path):
    rng = np.random.default_rng(0)
    places = {"good": lambda at: at, "random": lambda _: rng.integers(9), "constant": lambda _: 1}
    pred = relabelled(tmp_path, lambda ids, at: ids[places[model](at)])
    assert hints(DEMO / "gt.json", pred, metrics="errors") == []


def test_a_plain_score_loads_none_of_this():
    script = (
        "import sys, panopticeval as pe; str(pe.score(*sys.argv[1:])); "
        "print([m for m in sys.modules if m.endswith(('metrics.errors', 'hint_rules', 'jinja2'))])"
    )
    command = [sys.executable, "-c", script, DEMO / "gt.json", DEMO / "pred.json"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"
