"""What each benchmark's own evaluator gave for the shared inputs."""

import json

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from tests.protocols.support import figures, near

HEADLINES = {
    "semantickitti": "pq_mean",
    "nuscenes": "PQ",
    "bdd100k": "PQ",
    "pannuke": "mPQ",
    "pannuke/float64": "mPQ",
    "conic": "multi_pq+",
    "hovernet": "pq",
    "scannet": "pq",
    "s3dis": "pq",
}


def official(shared, name, **options):
    folder, protocol = shared / "benchmarks" / name, name.partition("/")[0]
    sides = (folder / (side + ".npy" * (name == "conic")) for side in ("gt", "pred"))
    result = pe.score(*sides, protocol=protocol, **options)
    assert f"|protocol:{protocol}|" in result.signature
    return result, json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("name", HEADLINES)
def test_scores(shared, name):
    result, expected = official(shared, name)
    assert result.official == near(expected["scores"])
    headline = expected["scores"][HEADLINES[name]] / (100 if name == "bdd100k" else 1)
    assert result.pq == pytest.approx(headline, abs=1e-12)


@pytest.mark.parametrize(
    "name", ["semantickitti", "nuscenes", "bdd100k", "conic", "scannet", "s3dis"]
)
def test_each_class(shared, name):
    result, expected = official(shared, name)
    for key, row in expected["per_class"].items():
        ours = result.per_class[int(key) if key.isdecimal() else key].to_dict()
        assert ours["name"] == row.pop("name", ours["name"])
        scale = dict.fromkeys(("PQ", "SQ", "RQ"), 100 if name == "bdd100k" else 1)
        assert {k: ours[k.lower()] * scale.get(k, 1) for k in row} == near(row)


def test_pannukes_classes_and_tissues(shared):
    result, expected = official(shared, "pannuke")
    assert {row.name: row.to_dict()["pq"] for row in result.per_class} == near(
        expected["per_class"]
    )
    tissues = result.details["slices"]["tissue"]
    assert tissues.keys() == expected["per_tissue"].keys()
    for name, scores in expected["per_tissue"].items():
        assert tissues[name]["official"] == near(scores)


def test_hovernets_images(shared):
    names = {f"img_{at}": {"name": f"img_{at}"} for at in range(7)}
    result, expected = official(shared, "hovernet", by="name", attributes=names)
    for name, scores in expected["per_image"].items():
        assert result.details["slices"]["name"][name]["official"] == near(scores)
    assert result.per_image["pq"] == pytest.approx(
        [s["pq"] for s in expected["per_image"].values()]
    )


def test_stardist_at_every_threshold(shared):
    result, expected = official(shared, "stardist", iou="0.1,0.25,0.3,0.7,0.75,0.9")
    assert result.official.keys() == expected["pooled"].keys()
    for threshold, scores in expected["pooled"].items():
        assert result.official[threshold] == near(scores, 1e-6)
        key = "metrics/PQ" if threshold == "0.5" else f"metrics/PQ@{threshold}"
        assert result.metrics[key] == pytest.approx(scores["panoptic_quality"], abs=1e-6)


@pytest.mark.parametrize(("name", "fewest"), [("semantickitti", 1), ("scannet", 20), ("s3dis", 20)])
def test_another_minimum(shared, name, fewest):
    result, expected = official(shared, name, min_points=fewest)
    assert result.official == near(expected[f"scores_minimum_{fewest}"])
    assert f"|min_points:{fewest}|" in result.signature


def test_pastis_and_its_folds(shared):
    result, expected = official(shared, "pastis", by="fold")
    assert result.official == near(expected["scores"], 1e-6)
    for key, row in expected["per_class"].items():
        ours = result.per_class[int(key)].to_dict()
        assert [ours[k] for k in ("tp", "fp", "fn")] == [row[k] for k in ("tp", "fp", "fn")]
    for fold, scores in expected["per_fold"].items():
        assert result.details["slices"]["fold"][fold]["official"] == near(scores, 1e-6)


def test_phenobench_and_its_tasks(shared):
    result, expected = official(shared, "phenobench")
    ours, unrounded = dict(result.official), expected["unrounded"]
    assert {task: ours.pop(task) for task in expected["scores"]} == expected["scores"]
    classes = {key: near(row, 1e-4) for key, row in unrounded.pop("plants_cls").items()}
    assert ours.pop("plants_cls") == classes
    assert ours == near(unrounded, 1e-4)


def test_vipseg_from_its_folders_and_its_jsons(shared):
    result, expected = official(shared, "vipseg")
    assert result.official == near(expected["scores"])
    for window, scores in expected["vpq"]["by_window"].items():
        groups = {"All": "", "Things": "_things", "Stuff": "_stuff"}
        ours = {k: 100 * result.metrics[f"metrics/VPQ{v}@{window}"] for k, v in groups.items()}
        assert ours == near(scores, 1e-10)
    folder = shared / "benchmarks" / "vipseg"
    files = folder / "gt/panoptic_gt_VIPSeg_val.json", folder / "pred/pred.json"
    assert pe.score(*files, protocol="vipseg") == result
    assert pe.score(*files, protocol="vipseg", from_format="vipseg") == result


@pytest.mark.parametrize(("name", "key"), [("semantickitti", "lstq"), ("nuscenes", "tracking")])
def test_tracking(shared, name, key):
    result, expected = official(shared, name, metrics="tracking")
    expected[key].pop("source", None)
    assert result.official == near(expected["scores"] | expected[key], 1e-9)


def loaded(file):
    if file.suffix == ".png":
        return np.array(Image.open(file))
    return np.load(file) if file.suffix == ".npy" else np.fromfile(file, "<i8")


@pytest.mark.parametrize("name", ["scannet", "s3dis", "phenobench", "pastis"])
def test_maps_in_a_training_loop(shared, name):
    keys = {"ANNOTATIONS": "target", "INSTANCE_ANNOTATIONS": "instances"}
    images, metric = {}, pe.PanopticQuality(protocol=name)
    for side in ("gt", "pred"):
        for file in (shared / "benchmarks" / name / side).rglob("*/*.*"):
            image = file.stem.rpartition("_")[2] if name == "pastis" else file.stem
            maps = images.setdefault(image, {}).setdefault(side, {})
            maps[keys.get(file.parent.name, file.parent.name)] = loaded(file)
    for image, sides in images.items():
        metric.update(**sides, image_id=image)
    restored = pe.PanopticQuality(protocol=name)
    restored.load_state_dict(json.loads(json.dumps(metric.state_dict())))
    assert figures(restored.compute()) == figures(official(shared, name)[0])


def test_vipseg_in_a_training_loop(shared):
    folder = shared / "benchmarks" / "vipseg"
    truth = json.loads((folder / "gt/panoptic_gt_VIPSeg_val.json").read_text())
    pred = json.loads((folder / "pred/pred.json").read_text())
    metric = pe.VideoPanopticQuality(truth["categories"], protocol="vipseg")
    for real, guess in zip(truth["annotations"], pred["annotations"], strict=True):
        video = real["video_id"]
        for at, frames in enumerate(zip(real["annotations"], guess["annotations"], strict=True)):
            sides = {}
            for masks, frame in zip(("gt/panomasksRGB", "pred/pan_pred"), frames, strict=True):
                ids = loaded(folder / masks / video / frames[0]["file_name"]) @ [1, 256, 65536]
                unlisted = ~np.isin(ids, [entry["id"] for entry in frame["segments_info"]])
                panoptic = pe.Panoptic(np.where(unlisted, 0, ids), frame["segments_info"])
                sides[masks.partition("/")[0]] = panoptic
            metric.update(**sides, video_id=video, frame_id=at)
    assert metric.compute().metrics == official(shared, "vipseg")[0].metrics


def test_lstq_in_a_training_loop(shared):
    folder = shared / "benchmarks" / "semantickitti"
    metric = pe.VideoPanopticQuality(protocol="semantickitti", metrics="tracking")
    for file in (folder / "gt").rglob("*.label"):
        pred = np.fromfile(folder / "pred/sequences/08/predictions" / file.name, "<u4")
        metric.update(pred=pred, gt=np.fromfile(file, "<u4"), video_id="08", frame_id=file.stem)
    assert figures(metric.compute()) == figures(
        official(shared, "semantickitti", metrics="tracking")[0]
    )


def test_parsing_covering(shared):
    folder = shared / "benchmarks" / "parsing_covering"
    result = pe.score(folder / "gt.json", folder / "pred.json", metrics="covering")
    expected = json.loads((folder / "expected.json").read_text())
    for suffix, scores in (
        ("", expected["normalized"]),
        ("_unnormalized", expected["unnormalized"]),
    ):
        groups = {"All": "", "Things": "_things", "Stuff": "_stuff"}
        ours = {name: result.metrics[f"metrics/PC{suffix}{key}"] for name, key in groups.items()}
        assert ours == near({name: scores[name]["pc"] for name in groups})
        classes = {str(row.id): row.to_dict()[f"pc{suffix}"] for row in result.per_class}
        assert {k: v for k, v in classes.items() if v is not None} == near(scores["per_class"])
