"""Each protocol in the metric, in slices, in compare and table, and as a plain format."""

import json
import pickle
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest

import panopticeval as pe
from panopticeval import adapters
from panopticeval.checks.findings import Protocol
from panopticeval.schema.protocol_table import BENCHMARKS
from tests.protocols.support import (
    PROTOCOLS,
    fed,
    figures,
    metric,
    sample,
    save,
    saved,
    scored,
    tissues,
)
from tests.support import DEMO, run

each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def test_the_table_and_the_type_agree():
    assert [*BENCHMARKS] == list(get_args(Protocol)[2:])


@each_protocol
def test_the_metric_gives_the_result_of_the_files_through_stored_state(tmp_path, protocol):
    restored = metric(protocol)
    restored.load_state_dict(json.loads(json.dumps(fed(protocol, [7, 0, 3, 1]).state_dict())))
    restored.merge(pickle.loads(pickle.dumps(fed(protocol, [1, 2, 4, 5, 6]))))
    from_files = pe.score(*saved(protocol, tmp_path, *sample(protocol)), protocol=protocol)
    assert figures(restored.compute()) == figures(from_files)
    assert pickle.loads(pickle.dumps(from_files)) == from_files


@pytest.mark.parametrize("protocol", ["semantickitti", "nuscenes", "bdd100k", "pannuke", "conic"])
def test_a_stacked_batch_is_its_images(protocol):
    gts, preds = sample(protocol)
    assert scored(protocol, np.array(gts), np.array(preds)) == scored(protocol, gts, preds)


@pytest.mark.parametrize("protocol", ["hovernet", "stardist"])
def test_a_batch_is_not_taken_for_a_volume(protocol):
    volume = np.tile([0, 1, 2], (2, 3, 1))
    with pytest.raises(pe.PanopticEvalError, match="a batch or a volume"):
        scored(protocol, volume, volume)
    result = adapters.score_label_maps(gt=volume, pred=volume, axes=3, protocol=protocol)
    assert result.per_class["object"].tp == 2


@pytest.mark.parametrize("protocol", ["pannuke", "conic"])
def test_a_panoptic_stands_for_a_stack_image(protocol):
    names = [row.name for row in metric(protocol).compute().per_class]
    categories = adapters.label_map_categories(*reversed(names))
    arrays, panoptics = [], []
    for side in sample("bdd100k"):
        maps = [image[..., 3].astype(int) for image in side]
        classes = [(ids % 5 + 1) * (ids > 0) for ids in maps]
        planes = [
            [ids, own] if protocol == "conic" else [ids * (own == c) for c in range(1, 6)]
            for ids, own in zip(maps, classes, strict=True)
        ]
        arrays.append([np.stack(own, -1) for own in planes])
        panoptics.append(
            [
                adapters.from_label_map(ids, categories, classes=(len(names) + 1 - own) * (own > 0))
                for ids, own in zip(maps, classes, strict=True)
            ]
        )
    expected = scored(protocol, *arrays)
    mixed = scored(protocol, arrays[0], panoptics[1], categories=categories)
    assert mixed.official == expected.official
    assert [mixed.per_class[n].tp for n in names] == [row.tp for row in expected.per_class]
    with pytest.raises(pe.PanopticEvalError, match="do not fit"):
        metric(protocol, categories=categories[1:])


def test_lidar_rules_apply_to_any_categories():
    categories = [{"id": 0, "name": "tree", "isthing": 1}, {"id": 7, "name": "soil", "isthing": 0}]
    gt, pred = (
        pe.Panoptic(
            np.repeat([1, 2], n),
            [{"id": i, "category_id": 0, "iscrowd": 1} for i in (1, 2)],
            axes=1,
        )
        for n in ((90, 10), (99, 1))
    )
    result = scored("nuscenes", [gt], [pred], categories=categories)
    assert result.pq == pytest.approx(90 / 99 / 2)  # small ones are free, and soil counts as 0


def test_bdd100k_leaves_out_a_predicted_crowd():
    gt, pred = (pe.Panoptic([[1]], [{"id": 1, "category_id": 35, "iscrowd": c}]) for c in (0, 1))
    car = scored("bdd100k", [gt], [pred]).per_class["car"]
    assert (car.tp, car.fp, car.fn) == (0, 0, 1)


@each_protocol
def test_a_slice_is_its_images_scored_alone(protocol):
    gts, preds = sample(protocol, 9)
    rows = {at: {"tissue": name, "half": at // 6} for at, name in enumerate(tissues(9))}
    own = pe.PanopticQuality(protocol=protocol, by="half", attributes=rows, iou=0.75)
    own.update(pred=preds, gt=gts, image_id=list(rows))
    slices = own.compute().details["slices"]["half"]
    for value, span in (("0", slice(6)), ("1", slice(6, 9))):
        alone = figures(scored(protocol, gts[span], preds[span], iou=0.75))
        assert (slices[value]["metrics"], slices[value]["official"]) == (
            alone["metrics"],
            alone["official"],
        )


@each_protocol
def test_compare_and_table_from_files_and_from_saved_results(tmp_path, protocol):
    gts, preds = sample(protocol, 28)
    better = [gt if protocol != "nuscenes" else pred for gt, pred in zip(gts, preds, strict=True)]
    worse = [0 * pred if at % 2 else pred for at, pred in enumerate(preds)]
    gt, a = saved(protocol, tmp_path, gts, worse)
    b = save(protocol, tmp_path / "b", better, "pred")
    fresh = pe.compare(gt, a, b, protocol=protocol, resamples=200, metrics="errors")
    assert 0 < fresh.pq.low < fresh.pq.value == fresh.b.pq - fresh.a.pq < fresh.pq.high
    assert fresh.unit == ("clip" if protocol == "nuscenes" else "image")
    assert "significantly higher" in str(fresh) and "<table" in fresh.a._repr_html_()
    stored = [tmp_path / "a.json", tmp_path / "b.json"]
    fresh.a.save(stored[0]), fresh.b.save(stored[1])
    assert pe.compare(*stored, resamples=200).to_dict() == fresh.to_dict()
    assert f"{100 * fresh.a.pq:.1f}" in run("table", *stored).stdout


@each_protocol
def test_the_terminal_shows_the_official_keys(tmp_path, protocol):
    done = run("score", *saved(protocol, tmp_path, *sample(protocol)), "--protocol", protocol)
    official = scored(protocol, *sample(protocol)).official
    assert set(official.get("0.5", official)) <= set(done.stdout.split())


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("semantickitti", "--metrics boundary"),
        ("conic", "--merge-stuff"),
        ("hovernet", "--excused-by own-crowd"),
        ("scannet", "--averaging per-class"),
        ("hovernet", "--iou 0.3"),
        ("stardist", "--groups supercategory"),
        ("conic", "--min-area 5"),
        ("pannuke", "--from label-maps"),
        ("nuscenes", "--things car"),
    ],
)
def test_options_without_a_meaning_are_refused(protocol, options):
    done = run("score", "gt", "pred", "--protocol", protocol, *options.split())
    assert (
        done.exit_code == 2
        and f"{options.split()[0]} " in done.stderr
        and "no meaning" in done.stderr
    )


@each_protocol
def test_the_causes_add_up_to_what_pq_lacks(protocol):
    result = scored(protocol, *sample(protocol), metrics="errors")
    lost = sum(result.errors.segments["cost"]) + result.errors.absent
    assert lost == pytest.approx(1 - result.pq, abs=1e-12)
    assert f"{100 * (1 - result.pq):.2f}" in str(result).partition("total")[2]


@pytest.mark.parametrize("options", ["--protocol conic", "--from conic --min-points 5"])
def test_a_report_needs_cocos_rules(tmp_path, options):
    files = saved("conic", tmp_path, *sample("conic"))
    done = run("report", "-o", tmp_path / "a.html", *files, *options.split())
    assert done.exit_code == 2 and "COCO's rules" in done.stderr


@each_protocol
def test_each_format_serves_the_other_commands(tmp_path, protocol):
    gt, pred = saved(protocol, tmp_path, *sample(protocol))
    assert not pe.validate(gt, from_format=protocol).errors
    assert pe.stats(gt, from_format=protocol).to_dict()["images"] == 8
    plain = pe.score(gt, pred, from_format=protocol)
    assert 0 < plain.pq < 1 and not plain.official
    pe.convert(gt, tmp_path / "coco.json", from_format=protocol)
    assert pe.score(tmp_path / "coco.json", pred, pred_from=protocol).pq == plain.pq


@pytest.mark.parametrize("protocol", ["semantickitti", "bdd100k", "hovernet", "stardist"])
def test_the_rules_apply_to_converted_files(tmp_path, protocol):
    gt, pred = saved(protocol, tmp_path, *sample(protocol))
    zero = "background" if protocol == "bdd100k" else None
    pe.convert(gt, tmp_path / "coco.json", from_format=protocol, zero=zero)
    expected = pe.score(gt, pred, protocol=protocol).official
    assert pe.score(tmp_path / "coco.json", pred, protocol=protocol).official == expected


def test_a_volume_is_refused_where_a_plane_is_needed(tmp_path):
    gt = save("stardist", tmp_path, [np.ones((2, 5, 5), "u2")], "gt")
    assert pe.score(gt, gt, protocol="stardist").pq == 1
    assert "not one plane" in pe.validate(gt, from_format="stardist").errors[0].message


def test_covering_survives_batches_slices_and_merged_stuff():
    rows = {at: {"first": at == 1} for at in range(1, 25)}
    options = {"metrics": "covering", "merge_stuff": True}
    files = DEMO / "gt.json", DEMO / "pred.json"
    sliced = pe.score(*files, by="first", attributes=rows, **options).slices["first"]["true"]
    alone = pe.score(*files, keep_images=[1], **options)
    assert 0 < sliced.metrics["metrics/PC"] == alone.metrics["metrics/PC"]


def test_the_default_path_imports_no_rules():
    script = (
        "import sys, panopticeval as pe; pe.score(*sys.argv[1:], metrics='dagger'); "
        "print([m for m in sys.modules if 'protocols.' in m or m == 'scipy.optimize'])"
    )
    command = [sys.executable, "-c", script, DEMO / "gt.json", DEMO / "pred.json"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "[]\n"
