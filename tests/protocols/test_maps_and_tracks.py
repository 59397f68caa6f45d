"""The benchmarks whose images are several maps, and tracking, beside their official code."""

import shutil

import numpy as np
import pytest

import panopticeval as pe
from benchmarks import official_runs
from tests.protocols.support import NUSCENES, near, peer, scribbled
from tests.support import DEMO, run

SEEDS = range(6)


def room(protocol, rng):
    classes = rng.integers(-1, 21 if protocol == "scannet" else 14, size=8)
    truth = np.append(official_runs.NYU40, [40, 0]) if protocol == "scannet" else np.r_[:14, 13]
    gt, pred = scribbled(rng, (120,))
    return (truth[classes][gt], gt % 3), (classes[pred], rng.integers(-1, 3, size=8)[pred])


def as_maps(rooms):
    return [{"semantic_mask": own[0], "instance_mask": own[1]} for own in rooms]


@pytest.mark.parametrize("protocol", ["scannet", "s3dis"])
@pytest.mark.parametrize("seed", SEEDS)
def test_rooms_against_mmdetection3d(protocol, seed):
    peer("mmdet3d")
    rng = np.random.default_rng(seed)
    gts, preds = zip(*(room(protocol, rng) for _ in range(5)), strict=True)
    metric = pe.PanopticQuality(protocol=protocol, min_points=1 + seed)
    metric.update(pred=as_maps(preds), gt=as_maps(gts))
    ours, theirs = metric.compute().official, official_runs.rooms(protocol, gts, preds, 1 + seed)
    assert ours == near({key: theirs[key] for key in ours})


def test_the_truth_in_mmdetection3ds_dicts_is_numbered_from_zero():
    maps = {"pts_semantic_mask": np.array([[0, 0, 13]]), "pts_instance_mask": np.array([[0, 0, 4]])}
    metric = pe.PanopticQuality(protocol="scannet")
    metric.update(pred=maps, gt=maps)
    assert [row.name for row in metric.compute().per_class if row.tp] == ["wall", "curtain"]


def field(rng):
    gt, pred, classes = {}, {}, rng.choice([0, 1, 1, 1, 2, 2, 3], 8)
    for kind in ("leaf", "plant"):
        gt[f"{kind}_instances"], pred[f"{kind}_instances"] = scribbled(rng, (12, 10))
        visibility = rng.choice([0, 127, 128, 255, 255, 255], 8).astype(np.uint8)
        gt[f"{kind}_visibility"] = visibility[gt[f"{kind}_instances"]]
    for side in (gt, pred):
        ids = side["plant_instances"]
        side["semantics"] = np.where(rng.random(ids.shape) < 0.1, 2, classes[ids] * (ids > 0))
    # An image whose weeds have no instance on either side would make the official mean NaN.
    pred["semantics"][0, 0], pred["plant_instances"][0, 0] = 2, 99
    gt["plant_instances"][0, 0] = gt["semantics"][0, 0] = 0
    return gt, pred


@pytest.mark.parametrize("seed", SEEDS)
def test_phenobench_against_its_package(seed):
    peer("phenobench")
    rng = np.random.default_rng(seed)
    images = [field(rng) for _ in range(5)]
    metric = pe.PanopticQuality(protocol="phenobench")
    for gt, pred in images:
        metric.update(pred=pred, gt=gt)
    ours, (plants, leaves) = metric.compute().official, official_runs.plants_and_leaves(images)
    assert ours["plants_cls"] == {
        str(own): near(row | {"pq": 100 * row["pq"]}, 1e-4)
        for own, row in plants.results_classwise.items()
    }
    assert ours["leaves_pq"] == pytest.approx(100 * leaves.compute(), abs=1e-4)


def test_phenobench_without_leaves_gives_the_panoptic_task():
    gt, pred = field(np.random.default_rng(0))
    del pred["leaf_instances"]
    metric = pe.PanopticQuality(protocol="phenobench")
    metric.update(pred=pred, gt=gt)
    official = metric.compute().official
    assert "panoptic" in official and official.keys().isdisjoint({"leaves_pq", "hierarchical"})


@pytest.mark.parametrize("seed", SEEDS)
def test_tracking_against_the_nuscenes_devkit(seed):
    peer("lidar_tracking")
    rng, coarse = np.random.default_rng(seed), np.zeros(32, int)
    coarse[list(NUSCENES)] = list(NUSCENES.values())
    metric, scenes = pe.VideoPanopticQuality(protocol="nuscenes", metrics="tracking"), []
    for scene in range(2):
        fine, numbers = np.append(17, rng.choice([*NUSCENES], 7)), rng.integers(3, size=8)
        scenes.append([])
        for time in range(6):
            gt, pred = scribbled(rng, (150,))
            classes = np.where(rng.random(8) < 0.2, rng.integers(17, size=8), coarse[fine])
            gt, pred = (1000 * fine + numbers)[gt], (1000 * classes + numbers)[pred]
            metric.update(pred=pred, gt=gt, video_id=scene, frame_id=time)
            scenes[-1].append((gt, pred))
    ours, theirs = metric.compute().official, official_runs.nuscenes_tracks(scenes, coarse)
    assert {key: ours[key] for key in theirs} == near(theirs, 1e-6)


ONES = np.ones(4, int)


@pytest.mark.parametrize(
    ("protocol", "maps", "message"),
    [
        ("scannet", ONES, "a dict of arrays"),
        ("scannet", {"semantic_mask": ONES}, "lacks instance_mask"),
        ("scannet", {"semantic_mask": 39 * ONES, "instance_mask": ONES}, "holds class 39"),
        ("s3dis", {"semantic_mask": ONES, "instance_mask": ONES[:3]}, "one of each"),
        ("s3dis", {"semantic_mask": 8 * ONES, "instance_mask": -ONES}, "negative instance"),
        ("pastis", {"target": [20 * ONES], "instances": [ONES]}, "holds class 20"),
        ("pastis", {"target": [ONES], "instances": [ONES, ONES]}, "different shapes"),
        ("phenobench", {"semantics": [ONES], "plant_instances": [ONES]}, "lacks plant_visibility"),
        ("phenobench", {"semantics": [5 * ONES], "plant_instances": [ONES]}, "holds class 5"),
        (
            "phenobench",
            {"semantics": [ONES], "plant_instances": [ONES], "plant_visibility": [[9, 9, 9, 200]]},
            "both above and below",
        ),
    ],
)
def test_bad_maps_are_refused(protocol, maps, message):
    with pytest.raises(pe.PanopticEvalError, match=message):
        pe.PanopticQuality(protocol=protocol).update(pred=maps, gt=maps)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "tracking"}, "needs protocol"),
        ({"protocol": "nuscenes", "metrics": "tracking"}, "VideoPanopticQuality"),
        ({"protocol": "vipseg"}, "VideoPanopticQuality"),
        ({"min_points": 5, "metrics": "boundary"}, "other rules than COCO's"),
        ({"merge_stuff": True, "join_stuff": "truth"}, "contradicts"),
        ({"average_by": "tissue"}, "needs averaging"),
        ({"min_points": 0}, "min_points"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(pe.PanopticEvalError, match=message):
        pe.PanopticQuality(**options)


@pytest.mark.parametrize(
    "protocol", ["scannet", "phenobench", "pastis", "semantickitti", "nuscenes"]
)
def test_a_metric_without_images_has_a_result(protocol):
    if protocol in ("semantickitti", "nuscenes"):
        metric = pe.VideoPanopticQuality(protocol=protocol, metrics="tracking,errors")
    else:
        metric = pe.PanopticQuality(protocol=protocol, metrics="errors")
    assert "0 images" in str(metric.compute())


def test_vipseg_trusts_a_declared_area_in_a_training_loop():
    metric = pe.VideoPanopticQuality([{"id": 0, "name": "wall", "isthing": 0}], protocol="vipseg")
    assert metric.compute().official["STQ"] is None
    mask = pe.Panoptic([ONES], [{"id": 1, "category_id": 0, "area": 5}])
    metric.update(pred=[mask] * 8, gt=[mask] * 8, video_id="clip", frame_id=list(range(8)))
    assert metric.compute().metrics["metrics/VPQ"] == pytest.approx(4 / 5)


def test_vpq_follows_the_rules():
    categories = [{"id": 1, "name": "car", "isthing": 1}]
    entries = [{"id": 1, "category_id": 1}, {"id": 2, "category_id": 1}]
    gt, pred = pe.Panoptic([[1, 1, 1, 2]], entries), pe.Panoptic([[1, 1, 1, 0]], entries[:1])
    metric = pe.VideoPanopticQuality(categories, windows=(1, 2), min_points=2)
    metric.update(pred=[pred] * 2, gt=[gt] * 2, video_id=0, frame_id=[0, 1])
    metrics = metric.compute().metrics  # the missed car has two pixels only as a tube
    assert (metrics["metrics/VPQ@1"], metrics["metrics/VPQ@2"]) == (1, 1 / 1.5)


def test_scannet_scores_val_out_of_all_scans(tmp_path):
    for side, count in (("gt", 1513), ("pred", 312)):
        for folder in ("semantic_mask", "instance_mask"):
            (tmp_path / side / folder).mkdir(parents=True)
            for scan in range(count):
                ONES.astype("<i8").tofile(tmp_path / side / folder / f"scene{scan:04}_00.bin")
    files = tmp_path / "gt", tmp_path / "pred"
    assert pe.score(*files, protocol="scannet").images == 312
    for file in tmp_path.glob("pred/*/scene0007_00.bin"):
        file.unlink()
    with pytest.raises(pe.PanopticEvalError, match="predicts 311 scans"):
        pe.score(*files, protocol="scannet")
    assert pe.score(*files, protocol="scannet", keep_images=["scene0001_00"]).images == 1


def test_tokens_are_refused_as_the_order_of_scans():
    metric = pe.VideoPanopticQuality(protocol="nuscenes", metrics="tracking")
    metric.update(pred=4001 * ONES, gt=17001 * ONES, video_id="scene-0003", frame_id="0a" * 16)
    with pytest.raises(pe.PanopticEvalError, match="timestamp"):
        metric.compute()


def test_the_signature_holds_only_the_rules_that_differ():
    files = DEMO / "gt.json", DEMO / "pred.json"
    usual = pe.score(*files)
    assert pe.score(*files, min_points=1, excused_by="own-crowd", classless=False) == usual
    assert pe.score(*files, join_stuff="both") == pe.score(*files, merge_stuff=True)
    changed = pe.score(*files, min_points=9, void_in_union=True)
    assert "|protocol:default|void_in_union:yes|min_points:9|" in changed.signature
    with pytest.raises(pe.PanopticEvalError, match="min_points"):
        pe.compare_results(usual, changed)


@pytest.mark.parametrize("name", ["scannet", "s3dis", "phenobench", "pastis", "vipseg"])
def test_compare_slices_and_causes(shared, tmp_path, name):
    gt, pred = (shared / "benchmarks" / name / side for side in ("gt", "pred"))
    whole = pe.score(gt, pred, protocol=name)
    ids = whole.per_image["image_id"]
    options = {"by": "half", "attributes": {i: {"half": at < 3} for at, i in enumerate(ids)}}
    fresh = pe.compare(gt, pred, pred, protocol=name, metrics="errors", **options)
    assert fresh.pq.value == 0 and sum(fresh.by_cause["a"]) == pytest.approx(1 - whole.pq)
    alone = pe.score(gt, pred, protocol=name, keep_images=ids[:3])
    assert fresh.a.details["slices"]["half"]["true"]["official"] == alone.official
    fresh.a.save(tmp_path / "a.json")
    stored = run("compare", tmp_path / "a.json", tmp_path / "a.json")
    assert stored.exit_code == 0 and "PQ" in stored.stdout


@pytest.mark.parametrize("name", ["scannet", "s3dis", "phenobench", "pastis"])
@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-11], lambda data: data[::-1]]
)
def test_a_damaged_map_is_refused(shared, tmp_path, name, damage):
    folder = shared / "benchmarks" / name
    pred = shutil.copytree(folder / "pred", tmp_path / "pred", copy_function=shutil.copyfile)
    file = max(pred.glob("*/*"))
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(pe.PanopticEvalError, match=file.stem.rpartition("_")[2]):
        pe.score(folder / "gt", pred, protocol=name)


def test_whole_folds_are_scored_and_part_of_one_is_refused(shared, tmp_path):
    folder = shared / "benchmarks" / "pastis"
    pred = shutil.copytree(folder / "pred", tmp_path / "pred", copy_function=shutil.copyfile)
    whole = pe.score(folder / "gt", pred, protocol="pastis", by="fold")
    patches = [row["image_id"] for row in whole.per_image.records() if row["fold"] == "2"]
    for patch in patches:
        for file in list(pred.glob(f"*/*_{patch}.npy")):
            file.parent.chmod(0o755)
            file.unlink()
        if patch == patches[0]:
            with pytest.raises(pe.PanopticEvalError, match="fold 2 is incomplete"):
                pe.score(folder / "gt", pred, protocol="pastis")
    assert pe.score(folder / "gt", pred, protocol="pastis").pq == whole.slices["fold"]["1"].pq
