"""Slices, each image's PQ and groups: views that equal scoring that part alone."""

import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import panopticeval as pe
from tests import reference
from tests.streams import DEMO_CATEGORIES, demo, fed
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
    write_pair,
)

GT, A, B = (DEMO / f"{name}.json" for name in ("gt", "pred", "pred_b"))
TIME = {i: {"time": "night" if i % 3 == 0 else "day"} for i in range(1, 25)}
NIGHT = [i for i in TIME if i % 3 == 0]
EVERYTHING = {
    "metrics": "size,dagger,boundary,agnostic,semantic,ap,errors",
    "iou": 0.75,
    "groups": {"base": ["person", "car"], "novel": ["truck", "sky"]},
}


def spreadsheet(folder, row="{id},{time}", header="image_id,time", end="\n", encoding="utf-8"):
    lines = [header, *(row.format(id=i, **values) for i, values in TIME.items())]
    (folder / "conditions.csv").write_bytes((end.join(lines) + end).encode(encoding))
    return folder / "conditions.csv"


def labelled_truth(folder, label):
    (folder / "gt.json").write_text(GT.read_text())
    edit_json(folder / "gt.json", lambda d: [i.update(label(i["id"])) for i in d["images"]])
    return folder / "gt.json"


def test_a_slice_equals_its_images_scored_alone_to_the_bit(tmp_path):
    options = {"by": "time", "attributes": spreadsheet(tmp_path), **EVERYTHING}
    stored, alone = pe.score(GT, A, **options).to_dict(), fed(NIGHT, **EVERYTHING).compute()
    assert stored["slices"]["time"]["night"] == {
        "images": 8,
        "metrics": alone.to_dict()["metrics"],
        "size_edges": alone.details["size_edges"],
    }
    metric = pickle.loads(pickle.dumps(fed(range(24, 0, -1), **options)))
    options["attributes"].unlink()  # a metric carries its rows with it
    assert metric.compute().to_dict()["slices"] == stored["slices"]


@given(images=st.lists(image_pairs(), min_size=1, max_size=4))
def test_each_images_pq_is_that_of_scoring_it_alone(images):
    ids = range(len(images))
    metric = pe.PanopticQuality(CATEGORIES, by="own", attributes={i: {"own": i} for i in ids})
    gts, preds = ([pe.Panoptic(*mask) for mask in side] for side in zip(*images, strict=True))
    metric.update(gt=gts, pred=preds, image_id=list(ids))
    result = metric.compute()
    expected = [reference.pq(reference.outcomes(*pair)) for pair in images]
    assert result.per_image["pq"] == pytest.approx(expected, nan_ok=True)
    sliced = [found.pq for found in result.slices["own"].values()]
    assert np.array_equal(result.per_image["pq"], sliced, equal_nan=True)


def test_slices_of_videos_have_their_own_vpq(shared):
    gt, pred = (shared / "video" / name for name in ("gt.json", "pred.json"))
    frames = pe.score(gt, pred).per_image["image_id"]
    clips = {frame: {"clip": frame.partition("/")[0]} for frame in frames}
    first = clips[frames[0]]["clip"]
    sliced = pe.score(gt, pred, by="clip", attributes=clips).slices["clip"][first]
    alone = pe.score(gt, pred, keep_images=frames[: sliced.images])
    assert sliced.metrics == pytest.approx(alone.metrics, abs=0, rel=0, nan_ok=True)
    assert alone.details["videos"] == 1


def test_fields_come_from_the_truths_images_in_every_way_of_scoring(tmp_path):
    gt = labelled_truth(tmp_path, lambda i: TIME[i] | {"sky": {"rain": i > 20 or None}})
    done = run(
        "score", gt, A, "--gt-dir", DEMO / "gt", "--by", "time", "--by", "sky.rain", "--json"
    )
    slices = json.loads(done.stdout)["slices"]
    assert {value: row["images"] for value, row in slices["sky.rain"].items()} == {
        "(none)": 20,
        "true": 4,
    }
    assert slices["time"]["night"]["metrics"]["metrics/PQ"] == fed(NIGHT).compute().pq
    dataset = pe.PanopticDataset(gt, panoptic_dir=DEMO / "gt")
    assert fed(source=dataset, by="time,sky.rain").compute().to_dict()["slices"] == slices
    assert list(fed(NIGHT, dataset, by="time", missing="skip").compute().slices["time"]) == [
        "night"
    ]
    with pytest.raises(pe.PanopticEvalError, match=r"'tme'.*'time'"):
        pe.PanopticQuality(dataset, by="tme")


@pytest.mark.parametrize(
    "form",
    [
        {
            "row": "{id};{time};",
            "header": "sep=;\r\nImage ID;Time;",
            "end": "\r\n",
            "encoding": "utf-8-sig",
        },
        {"row": "{time}\t{id}.jpg", "header": "time\tfile_name", "encoding": "utf-16"},
        {"row": '"C:\\photos\\{id}.png", {time} \n,', "header": "Conditions, May\n\nphoto,time"},
        {"row": "{id:06}.0,{time}", "end": "\r"},
    ],
)
def test_a_spreadsheet_is_read_as_it_was_saved(tmp_path, form):
    result = pe.score(GT, A, by="time", attributes=spreadsheet(tmp_path, **form))
    assert result.per_image["time"] == [values["time"] for values in TIME.values()]


def test_file_names_are_not_taken_for_ids_and_labels_have_one_spelling(tmp_path):
    gt = labelled_truth(tmp_path, lambda i: {"file_name": f"{25 - i:04}.jpg"})
    sheet = spreadsheet(tmp_path, "9{id},{id},{time}", ",file_name,time")
    sheet.write_text(sheet.read_text().replace("night", "Night.", 1))
    result = pe.score(gt, A, gt_dir=DEMO / "gt", by="time", attributes=sheet)
    assert result.per_image["time"] == [TIME[25 - i]["time"] for i in TIME]


@pytest.mark.parametrize(
    ("form", "by", "words"),
    [
        ({}, ["--by", "weather"], "no column 'weather'. Its columns are 'image_id', 'time'"),
        ({}, ["--by", "time,weather"], "No image of the truth has the key 'weather'"),
        ({}, [], "--by FIELD"),
        ({"row": "{id}0,{time}"}, ["--by", "time"], "no row for 22 images: '1', '2'"),
        ({"row": "7,{time}"}, ["--by", "time"], "two rows for '7'"),
        ({"row": "{id},{time},dry"}, ["--by", "time"], "more cells than the header"),
        ({"row": "{id},été", "encoding": "cp1252"}, ["--by", "time"], "CSV UTF-8"),
    ],
)
def test_bad_attributes_are_named(tmp_path, form, by, words):
    done = run("score", GT, A, "--attributes", spreadsheet(tmp_path, **form), *by)
    assert done.exit_code == 2 and words in done.stderr


def test_an_output_never_replaces_the_spreadsheet(tmp_path):
    sheet = spreadsheet(tmp_path)
    done = run("score", GT, A, "--by", "time", "--attributes", sheet, "-o", sheet, "--force")
    assert done.exit_code == 2 and sheet.read_text().startswith("image_id,time")


def test_an_image_without_the_key_or_an_id_is_named(tmp_path):
    gt = labelled_truth(tmp_path, lambda i: TIME[i] if i != 7 else {})
    with pytest.raises(pe.PanopticEvalError, match="absent from 1 image: 7"):
        pe.score(gt, A, gt_dir=DEMO / "gt", by="time")
    with pytest.raises(pe.PanopticEvalError, match="attributes="):
        pe.PanopticQuality(CATEGORIES, by="time")
    metric = pe.PanopticQuality(DEMO_CATEGORIES, by="time", attributes=TIME)
    metric.update(gt=demo("gt")[1], pred=demo("pred")[1])
    with pytest.raises(pe.PanopticEvalError, match="pass image_id"):
        metric.compute()


def test_each_slice_is_compared_as_its_images_alone_would_be():
    comparison = pe.compare(GT, A, B, by="time", attributes=TIME)
    alone = pe.compare_results(fed(NIGHT).compute(), fed(NIGHT, pred="pred_b").compute())
    assert comparison.slices["time"]["night"] == (8, alone.delta)
    assert comparison.to_dict()["slices"]["time"]["night"]["delta"] == alone.to_dict()["delta"]
    assert "PQ by time" in str(comparison)


def test_groups_are_means_of_their_categories_however_they_are_given(tmp_path):
    (tmp_path / "groups.json").write_text('{"base": [1, "Car "], "novel": ["truck", "sky"]}')
    (tmp_path / "groups.csv").write_text(
        "Group;Category\nbase;1\nbase;car\n;road\nnovel;truck\nnovel;sky"
    )
    result = pe.score(GT, A, groups=EVERYTHING["groups"])
    person, car = result.per_class["person"], result.per_class["car"]
    means = [(getattr(person, key) + getattr(car, key)) / 2 for key in ("pq", "sq", "rq")]
    assert result.groups["base"] == (*means, 2)
    assert result.metrics["metrics/PQ_base"] == result.to_dict()["groups"]["base"]["pq"]
    for name in ("groups.json", "groups.csv"):
        assert pe.score(GT, A, groups=tmp_path / name) == result
    metric = fed(source=pe.PanopticDataset(GT), groups=tmp_path / "groups.json")
    assert metric.compute().groups == result.groups


def test_supercategories_are_groups(tmp_path):
    categories = [
        c | {"supercategory": "things" if c["isthing"] else c["name"]} for c in CATEGORIES
    ]
    gt = ([[1, 2, 3]], [seg(1, CAT), seg(2, DOG), seg(3, SKY)])
    files = write_pair(tmp_path, [gt], [([[1, 0, 0]], [seg(1, CAT)])], categories)
    groups = pe.score(*files, groups="supercategory").groups
    assert (groups["things"], groups["sky"]) == ((0.5, 0.5, 0.5, 2), (0, 0, 0, 1))
    assert math.isnan(groups["road"].pq) and groups["road"].n == 0


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ("supercategory", "no supercategory for 'cat'"),
        ("supercategories", "or a .json or .csv file"),
        ({"novel": ["cat", "unicorn"]}, "'novel' has 'unicorn'"),
        ({"novel": []}, "list the categories"),
        ({"things": ["cat"]}, "PQ_things is another figure"),
        ({"small": ["cat"]}, "PQ_small is another figure"),
    ],
)
def test_bad_groups_are_named(groups, words):
    with pytest.raises(pe.PanopticEvalError, match=words):
        pe.PanopticQuality(CATEGORIES, groups=groups, metrics="size")
