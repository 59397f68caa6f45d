"""A path is enough: its format, its splits and its photographs are found, or asked about once."""

import json
import os
import re
import shlex
import shutil

import numpy as np
import pytest

import panopticeval as pe
from panopticeval.formats.recognition.survey import survey
from tests.conversion_support import box, rle, save, write_instances
from tests.formats.exports import export, photograph, write, yolo_text
from tests.support import CAT, ROOT, run

ONLY_NAMED = {"darwin": "Darwin's COCO export is read", "qupath": "QuPath's labelled images"}
OWN_NAMES = {
    "coco-instances": "instances",
    "label-images": "label-maps",
    "cvat-xml": "cvat",
    "png-per-object": "object-masks",
    "ultralytics-predictions": "ultralytics",
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def commands_in(done):
    """Those that a refusal ends with, as a shell would split them."""
    assert done.exit_code == 2 and done.stderr.splitlines()[-1].startswith("  panopticeval ")
    return [shlex.split(line) for line in re.findall(r"(?m)^  panopticeval (.*)", done.stderr)]


def printed(*words):
    done = run(*words, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def pq_of(*words):
    return printed(*words)["metrics"]["metrics/PQ"]


def cells(count, size=4):
    """Objects numbered from 1, each in one piece."""
    row = np.repeat(np.arange(1, count + 1), size)
    return np.pad(np.tile(row, (size, 1)), ((0, size), (0, size * (12 - count))))


def test_real_exports_need_no_option(shared, tmp_path):
    folder = shared / "exports"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        path, kind = folder / expected["path"], expected["format"]
        if kind in ONLY_NAMED:
            refusal = run("stats", path).stderr
            assert ONLY_NAMED[kind] in refusal and "defect" not in refusal
            continue
        if expected["ambiguous"]:
            continue
        counts = printed("stats", path)
        assert counts["read"][0]["format"] == OWN_NAMES.get(kind, kind), name
        rows = [row for row in counts["per_class"] if row["name"] != "background"]
        objects = {row["name"]: row["segments"] for row in rows if row["segments"]}
        assert (counts["images"], objects) == (expected["images"], expected["objects"]), name
        assert sum(row["pixels"] for row in rows) == pytest.approx(expected["covered"], rel=0.06)
        assert pe.stats(folder / name, workers=1).images == expected["images"], name
        assert pe.validate(path, workers=1).masks == expected["images"], name
        output = tmp_path / (name if "splits" in expected else f"{name}.json")
        assert pe.convert(path, output, workers=1).images == expected["images"], name


def test_each_side_is_recognised_on_its_own_and_the_result_says_so(tmp_path):
    truth, _ = export("labelme", tmp_path / "truth")
    pred, _ = export("voc", tmp_path / "model")
    done = run("score", truth, shutil.make_archive(pred, "zip", pred), "-o", "result.json")
    assert "Read truth as labelme (3 classes: '" in done.stderr
    assert "'). Assumed: all classes are things" in done.stderr
    stored = pe.Result.load("result.json")
    assert [(one.side, one.format) for one in stored.read] == [("gt", "labelme"), ("pred", "voc")]
    assert stored.pq == 1 and stored == pe.score(truth, pred)
    assert str(tmp_path) not in (tmp_path / "result.json").read_text()


def test_a_panoptic_json_is_read_without_a_word_and_its_folder_stands_for_it():
    demo = ROOT / "fixtures/demo"
    plain = printed("score", demo / "gt.json", demo / "pred.json")
    assert "read" not in plain
    assert pq_of("score", demo / "gt", demo / "pred") == plain["metrics"]["metrics/PQ"]


def test_a_search_for_predictions_never_settles_on_the_truth(tmp_path):
    truth = write_instances(tmp_path / "truth.json", [(CAT, box(0, 0, 2, 2))])
    assert "holds only the truth" in run("score", truth, tmp_path).stderr
    demo = ROOT / "fixtures/demo"
    assert any("pred.json" in command[2] for command in commands_in(run("score", demo, demo)))


def test_a_named_format_gives_way_where_the_predictions_do_not_fit_it(tmp_path):
    truth, _ = export("voc", tmp_path / "truth")
    pred = pe.convert(truth, "pred.json").path
    assert pe.score(truth, pred, from_format="voc").pq == 1


def test_numbered_objects_and_class_masks_are_told_apart(tmp_path):
    stripes = np.tile([[3], [7], [0]], (4, 12))
    for name, count in (("a", 9), ("b", 11)):
        save(tmp_path / f"nuclei/masks/{name}.png", cells(count))
        photograph(tmp_path / f"nuclei/images/{name}.png")
        save(tmp_path / f"fields/{name}_mask.png", stripes)
    assert [(one.things, one.stuff) for one in map(pe.stats, ("nuclei", "fields"))] == [
        (20, 2),
        (0, 6),
    ]
    assert pe.PanopticDataset("nuclei")[0].image_path.match("nuclei/images/a.png")


def test_one_split_of_a_yolo_dataset_has_the_names_of_the_whole(tmp_path):
    export("yolo", tmp_path)
    assert [row.name for row in pe.stats("valid").per_class] == [
        row.name for row in pe.stats("data.yaml").per_class
    ]


def test_objects_beside_their_classes_are_offered_together(tmp_path):
    save(tmp_path / "set/instances/a.png", [[1, 2]])
    save(tmp_path / "set/classes/a.png", [[1, 1]])
    names = write(tmp_path / "names.txt", "background\ncell")
    first, *_ = commands_in(run("stats", "set", "--categories", names))
    assert printed(*first)["things"] == 2


def test_two_mask_files_are_a_pair(tmp_path):
    save(tmp_path / "truth.tif", cells(10), np.uint16)
    save(tmp_path / "found.png", cells(5))
    assert pq_of("score", "truth.tif", "found.png") == pytest.approx(2 / 3)


def test_cellposes_folder_is_its_own_truth_and_prediction(tmp_path):
    save(tmp_path / "cells/a_masks.tif", cells(2))
    save(tmp_path / "cells/a_cp_masks.png", cells(1))
    photograph(tmp_path / "cells/a.png")
    assert pq_of("score", "cells", "cells") == pytest.approx(2 / 3)


def test_splits_in_folders_are_one_dataset(tmp_path):
    for split, count in (("train", 3), ("valid", 2), ("test", 1)):
        (tmp_path / "set" / split).mkdir(parents=True)
        objects = [(CAT, box(0, at, 1, at + 1)) for at in range(count)]
        write_instances(tmp_path / f"set/{split}/_annotations.coco.json", objects)
    assert {name: own.things for name, own in pe.stats("set").splits.items()} == {
        "train": 3,
        "val": 2,
        "test": 1,
    }
    assert pe.stats("set", split="valid").things == 2
    assert pe.score("set", "set").per_class["cat"].tp == 2
    assert pe.stats(pe.convert("set", "out").path, split="train").things == 3
    shutil.rmtree("set/valid")
    commands = commands_in(run("convert", "set", "one.json", "--force"))
    assert [printed(*command)["segments"] for command in commands] == [3, 1]


def test_every_question_is_asked_at_once_and_each_command_can_be_pasted(tmp_path):
    for kind in ("my masks/labels", "my masks/predicted"):
        save(tmp_path / f"{kind}/a.png", [[255, 0, 255]])
    done = run("stats", "my masks")
    assert "2 kinds of masks" in done.stderr and "only a foreground" in done.stderr
    results = [printed(*command) for command in commands_in(done)]
    assert [result["things"] for result in results] == [2, 0, 2, 0]
    with pytest.raises(pe.PanopticEvalError) as error:
        pe.stats("my masks/labels")
    lines = str(error.value).splitlines()[-2:]
    assert [pe.stats("my masks/labels", **eval(f"dict({line})")).things for line in lines] == [2, 0]


def test_questions_about_the_truth_come_with_those_about_the_predictions(tmp_path):
    square = box(0, 0, 2, 2)
    truth = write_instances(tmp_path / "truth.json", [(CAT, square)])
    document = json.loads(truth.read_text())
    document["annotations"][0]["iscrowd"] = 1
    write(truth, document)
    result = {"image_id": 1, "category_id": CAT, "segmentation": rle(square), "score": 1}
    write(tmp_path / "runs/first.json", [result])
    write(tmp_path / "runs/second.json", [result | {"segmentation": rle(~square)}])
    done = run("score", "truth.json", "runs")
    assert "2 questions" in done.stderr
    assert [pq_of(*command) for command in commands_in(done)[:2]] == [1, 0]


def test_a_question_that_only_a_mask_raises_ends_with_the_command_too(tmp_path):
    save(tmp_path / "maps/a.png", [[1, 255, 2, 0]])
    commands = commands_in(run("stats", "maps", "--category", "cell"))
    assert [printed(*command)["things"] for command in commands] == [2, 3]


def test_yolos_class_0_against_a_list_that_begins_with_the_background(tmp_path):
    objects = [("car", (2, 2, 8, 10)), ("road", (14, 0, 24, 32))]
    labels = np.zeros((24, 32))
    labels[2:8, 2:10], labels[14:] = 1, 2
    save(tmp_path / "voc/SegmentationClass/a.png", labels)
    save(tmp_path / "voc/SegmentationObject/a.png", labels)
    write(tmp_path / "voc/class_names.txt", "_background_\nfirst\nsecond")
    rows = [row.split(" ", 1)[1] for row in yolo_text(objects).splitlines()]
    write(tmp_path / "labels/a.txt", f"0 {rows[0]}\n1 {rows[1]}")
    commands = commands_in(run("score", "voc", "labels"))
    assert pq_of(*commands[0]) == 1
    assert not any("raw" in command for command in commands)


def test_zero_background_makes_a_prediction_outside_all_objects_count(tmp_path):
    write_instances(tmp_path / "truth.json", [(CAT, box(0, 0, 2, 2))])
    write_instances(tmp_path / "pred.json", [(CAT, box(0, 0, 2, 2)), (CAT, box(4, 4, 6, 6))])
    assert pq_of("score", "truth.json", "pred.json") == 1
    scored = pq_of("score", "truth.json", "pred.json", "--zero", "background")
    assert scored == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.geojson", {"type": "FeatureCollection", "features": []}, "GeoJSON"),
        ("a.json", {"project": {"pid": "x"}, "file": {}, "metadata": {}}, "VIA 3"),
        ("a.json", {"info": {"description": "ISAT"}, "objects": []}, "ISAT"),
        ("a.json", {"annotations": [{"category_id": 1, "bbox": [0] * 4}]}, "only boxes"),
        ("a.xml", "<annotation><object><bndbox/></object></annotation>", "Pascal VOC's XML"),
        ("a.txt", "0 0.5 0.5 0.1 0.1\n1 0.2 0.2 0.1 0.1\n", "detection labels"),
        ("a.json", {"learning_rate": 0.1}, "format that is recognised"),
    ],
)
def test_what_is_not_read_is_named_and_never_called_defective(tmp_path, name, content, words):
    path = write(tmp_path / "export" / name, content)
    for given in (path, path.parent):
        done = run("validate", given)
        assert done.exit_code == 2 and words in done.stderr and "PE1" not in done.output


def test_a_survey_stops_early_in_a_large_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("panopticeval.formats.recognition.survey._ENTRIES_OF_A_FOLDER", 50)
    for number in range(300):
        (tmp_path / f"{number}.jpg").touch()
    first = set(os.listdir(tmp_path)[:50])
    assert {file.name for file in survey(tmp_path)} <= first
    write_instances(tmp_path / "any name.json", [(CAT, box(0, 0, 2, 2))])
    assert pe.stats(tmp_path).things == 1


def test_the_help_of_score_is_short_and_the_longer_one_has_the_rest():
    short, whole = (
        set(re.findall(r"(?m)^  (?:-\w, )?(--[a-z-]+)", run("score", flag).stdout))
        for flag in ("--help", "--help-all")
    )
    assert len(short) == 14 and short < whole and "--divisor" in whole
