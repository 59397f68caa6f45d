"""How `score` finds files, reads ids, treats missing images, and reports."""

import base64
import csv
import json
import os
import shutil
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

import panopticeval as pe
from panopticeval.io.workers import cgroup_quota, usable_cpus
from tests.support import (
    CASES,
    CAT,
    CATEGORIES,
    DEMO,
    ROOT,
    SKY,
    edit_json,
    link,
    run,
    seg,
    write_pair,
)

GT, PRED = DEMO / "gt.json", DEMO / "pred.json"
IMAGE = ([[1, 2]], [seg(1, CAT), seg(2, SKY)])


def with_yaml(folder, names, predicted, categories=CATEGORIES):
    truth = ([[1, 2]], [seg(1, categories[0]["id"]), seg(2, categories[-1]["id"])])
    pred = ([[1, 2]], [seg(1, predicted[0]), seg(2, predicted[1])])
    write_pair(folder, [truth], [pred], categories)
    (folder / "data.yaml").write_text(f"annotations: gt.json\nnames: [{names}]\n")
    return folder / "data.yaml", folder / "pred.json"


@pytest.mark.parametrize(("predicted", "reading"), [((17, 149), "raw"), ((3, 0), "names")])
def test_ids_are_read_in_the_way_that_fits(tmp_path, predicted, reading):
    result = pe.score(*with_yaml(tmp_path, "road, sky, dog, cat", predicted))
    assert (result.pq, result.details["pred_ids"]) == (1, reading)
    assert (result.per_class["cat"].id, result.per_class[17].index) == (17, 3)


def test_ids_that_fit_both_ways_are_refused_until_settled(tmp_path):
    categories = [{"id": 0, "name": "a", "isthing": 1}, {"id": 1, "name": "b", "isthing": 1}]
    files = with_yaml(tmp_path, "b, a", (0, 1), categories)
    with pytest.raises(pe.Refused, match="ambiguous-ids"):
        pe.score(*files)
    assert [pe.score(*files, pred_ids=reading).pq for reading in ("raw", "names")] == [1, 0]


@pytest.mark.parametrize(
    ("names", "predicted", "words"),
    [
        ("cat, road", (17, 149), "'dog', 'sky'"),
        ("cat, dog, sky, road, cat", (17, 149), "ambiguous-name"),
        ("cat, dog, sky, road, bird", (4, 3), "'bird'"),
    ],
)
def test_names_that_do_not_map_are_refused(tmp_path, names, predicted, words):
    with pytest.raises(pe.Refused, match=words):
        pe.score(*with_yaml(tmp_path, names, predicted))


def test_path_may_repeat_the_name_of_the_yamls_folder(tmp_path):
    config, pred = with_yaml(tmp_path / "dataset", "cat, dog, sky, road", (17, 149))
    config.write_text("path: dataset\n" + config.read_text())
    assert pe.score(config, pred).pq == 1


def test_masks_beside_the_json_elsewhere_or_linked(tmp_path):
    gt, pred = write_pair(tmp_path, [IMAGE], [IMAGE])
    inside = shutil.move(gt, tmp_path / "gt" / "panoptic_2018.json")
    (tmp_path / "pred").rename(tmp_path / "other")
    assert pe.score(inside, pred, pred_dir=tmp_path / "other").pq == 1
    (tmp_path / "pred").mkdir()
    link(tmp_path / "pred" / "1.png", tmp_path / "other" / "1.png")
    assert pe.score(inside, pred).pq == 1


def test_missing_predictions(tmp_path):
    files = write_pair(tmp_path, [IMAGE, IMAGE], [IMAGE])
    with pytest.raises(pe.Refused, match="image 2: has no prediction"):
        pe.score(*files)
    for missing, images, pq in (("empty", 2, 2 / 3), ("skip", 1, 1)):
        result = pe.score(*files, missing=missing)
        assert (result.images, result.pq) == (images, pytest.approx(pq))
        assert f"missing:{missing}" in result.signature
        assert [notice.name for notice in result.notices] == ["missing-allowed"]


def test_signature_follows_what_changes_a_score(tmp_path):
    plain = pe.score(GT, PRED).signature
    assert pe.score(DEMO / "data.yaml", PRED, workers=1, metrics="semantic").signature == plain
    others = [
        pe.score(GT, PRED, merge_stuff=True),
        pe.score(GT, PRED, protocol="panopticapi"),
        pe.score(GT, PRED, metrics="boundary", dilation_ratio=0.005),
        pe.score(GT, PRED, metrics="boundary"),
        pe.score(*write_pair(tmp_path, [IMAGE], [IMAGE])),
    ]
    assert len({plain, *(result.signature for result in others)}) == 6


def test_signature_covers_the_truth_that_was_scored_and_the_size_edges():
    whole, part = pe.score(GT, PRED), pe.score(GT, PRED, keep_images=range(1, 13))
    other_part = pe.score(GT, PRED, keep_images=range(13, 25))
    assert len({whole.signature, part.signature, other_part.signature}) == 3
    assert pe.score(GT, DEMO / "pred_b.json").signature == whole.signature
    by_size = pe.score(GT, PRED, metrics="size")
    edges = by_size.details["size_edges"]
    assert f"|sizes:{edges[0]:g},{edges[1]:g}|" in by_size.signature
    assert pe.score(GT, PRED, metrics="size", size_edges=edges).signature == by_size.signature


def test_a_saved_result_opens_whole(tmp_path):
    folder = CASES / "isthing-absent"
    result = pe.score(folder / "gt.json", folder / "pred.json", metrics="size,semantic", iou=0.75)
    result.save(tmp_path / "result.json")
    loaded = pe.Result.load(tmp_path / "result.json")
    assert loaded == result and str(loaded) == str(result) and loaded.notices == result.notices


@pytest.mark.parametrize("version", [1, 2])
def test_a_result_of_each_format_opens_whole(version):
    path = ROOT / "fixtures" / "stored" / f"result-{version}.json"
    opened, stored = pe.Result.load(path).to_dict(), json.loads(path.read_text())
    for document in (opened, stored) * (version > 1):  # zlib's builds deflate differently
        document["counts"]["terms"] = zlib.decompress(base64.b64decode(document["counts"]["terms"]))
    assert opened == stored
    with pytest.raises(pe.Refused, match="not a result"):
        pe.Result.load(GT)


def test_json_output_has_the_documented_shape():
    printed = json.loads(run("score", GT, PRED, "--json", "--iou", "0.75").stdout)
    metrics = printed["metrics"]
    assert (printed["format_version"], printed["images"], printed["notices"]) == (2, 24, [])
    assert metrics["fitness"] == metrics["metrics/PQ"] > metrics["metrics/PQ@0.75"]
    assert metrics["metrics/categories"] == len(printed["per_class"]) == 9


@pytest.mark.parametrize(("least", "status"), [("0.5", 0), ("0.99", 1), ("50", 2), ("nan", 2)])
def test_min_pq(least, status):
    assert run("score", GT, PRED, "--min-pq", least).exit_code == status


def test_an_undefined_pq_fails_min_pq(tmp_path):
    files = write_pair(tmp_path, [([[0]], [])], [([[0]], [])])
    assert [run("score", *files, *gate).exit_code for gate in ([], ["--min-pq", "0"])] == [0, 1]


def test_output_replaces_nothing_unless_asked_and_never_an_input(tmp_path):
    config, pred = with_yaml(tmp_path, "cat, dog, sky, road", (17, 149))
    output = tmp_path / "result.json"
    output.write_text("precious")
    assert run("score", config, pred, "--output", output).exit_code == 2
    assert output.read_text() == "precious"
    assert run("score", config, pred, "--output", output, "--force").exit_code == 0
    for source in (pred, tmp_path / "gt.json"):
        assert run("score", config, pred, "--output", source, "--force").exit_code == 2
    assert pe.Result.load(output) == pe.score(config, pred)


def test_names_stay_text(tmp_path):
    files = write_pair(tmp_path, [IMAGE], [IMAGE])
    edit_json(files[0], lambda gt: gt["categories"][0].update(name="=1+1\x1b[2J"))
    done = run("score", *files, "--per-class", "--output", tmp_path / "classes.csv")
    assert r"=1+1\x1b[2J" in done.stdout
    with open(tmp_path / "classes.csv", newline="") as file:
        assert next(csv.DictReader(file))["name"].startswith("'=1+1")


def test_threads_are_bounded_by_the_container_quota(tmp_path):
    for name, text in {
        "proc/self/cgroup": "0::/jobs/one\n",
        "sys/fs/cgroup/cpu.max": "max 100000\n",
        "sys/fs/cgroup/jobs/cpu.max": "150000 100000\n",
        "sys/fs/cgroup/jobs/one/cpu.max": "400000 100000\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_quota(tmp_path) == 1.5
    assert 1 <= usable_cpus() <= os.cpu_count()


def test_any_executor_gives_the_same_bits(monkeypatch):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(int).result()
        monkeypatch.chdir(DEMO)  # the worker stays where it started
        there = pe.score("gt.json", "pred.json", metrics="boundary", executor=pool)
    assert there == pe.score("gt.json", "pred.json", metrics="boundary")


def test_background_taken_for_void_earns_a_notice(tmp_path):
    truth, too_wide = [[1, 0, 0, 0, 0]], [[1, 1, 1, 0, 0]]
    result = pe.score(*write_pair(tmp_path, *([(ids, [seg(1, CAT)])] for ids in (truth, too_wide))))
    assert (result.pq, [notice.name for notice in result.notices]) == (1, ["void-background"])
    assert pe.score(tmp_path / "gt.json", tmp_path / "gt.json").notices == []


def test_a_bgr_mask_is_not_told_to_lose_its_pixels():
    folder = CASES / "png-red-blue-swapped"
    with pytest.raises(pe.Refused, match="Write the mask as RGB") as refused:
        pe.score(folder / "gt.json", folder / "pred.json")
    assert "paint those pixels 0" not in str(refused.value)


def test_a_tab_in_data_yaml_is_named(tmp_path):
    (tmp_path / "data.yaml").write_text("names:\n\t0: cat\n")
    with pytest.raises(pe.Refused, match="holds a tab"):
        pe.score(tmp_path / "data.yaml", PRED)


def test_the_truths_loose_masks_are_not_taken_for_the_predictions(tmp_path):
    gt, pred = (
        shutil.move(path, tmp_path / "gt") for path in write_pair(tmp_path, [IMAGE], [IMAGE])
    )
    with pytest.raises(pe.Refused, match="there is no folder"):
        pe.score(gt, pred)
    assert pe.score(gt, gt).pq == pe.score(gt, pred, pred_dir=tmp_path / "pred").pq == 1


def test_an_empty_file_name_is_refused(tmp_path):
    gt, pred = write_pair(tmp_path, [IMAGE], [IMAGE])
    shutil.rmtree(tmp_path / "pred")
    edit_json(pred, lambda document: document["annotations"][0].update(file_name=""))
    with pytest.raises(pe.Refused, match="png-absent"):
        pe.score(gt, pred)


def test_the_signature_ignores_how_a_name_is_typed(tmp_path):
    files, signatures = write_pair(tmp_path, [IMAGE], [IMAGE]), set()
    for name in ("caf\u00e9", " Cafe\u0301 "):
        edit_json(files[0], lambda gt, name=name: gt["categories"][0].update(name=name))
        signatures.add(pe.score(*files).signature)
    assert len(signatures) == 1


def test_per_class_contains_what_indexing_finds():
    image = pe.Panoptic([[1]], [{"id": 1, "category_id": 1}])
    metric = pe.PanopticQuality([{"id": 1, "name": "car", "isthing": 1}])
    metric.update(pred=image, gt=image)
    rows = metric.compute().per_class
    assert rows["Car"].name == "car"
    assert [key in rows for key in ("Car", 1, "bus", 2)] == [True, True, False, False]
