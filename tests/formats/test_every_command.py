"""Each command gives on each format, zipped or not, what it gives after converting."""

import json
import re
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import panopticeval as pe
from panopticeval.formats import FORMATS
from tests.conversion_support import box, load, pixels
from tests.formats.exports import SHAPE, STEMS, WRITERS, export, scene, zipped
from tests.support import run


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        (gt, options), (pred, _) = export(name, folder / "gt"), export(name, folder / "pred", 1)
        converted = {}
        for side, path in (("gt", gt), ("pred", pred)):
            converted[side] = folder / f"{side}_converted.json"
            pe.convert(path, converted[side], workers=1, **options)
        return gt, pred, options, converted

    return make


@pytest.fixture(params=[(n, z) for n in WRITERS for z in ("plain", "zip")], ids="-".join)
def case(request, exported):
    name, packing = request.param
    gt, pred, options, converted = exported(name)
    photographs = pe.PanopticDataset(gt, **options).source.image_folders
    if packing == "zip":
        gt, pred = zipped(gt), zipped(pred)
    return SimpleNamespace(
        name=name,
        gt=gt,
        pred=pred,
        options=options | {"workers": 1},
        pred_options={**options, "from_format": "panoptic", "pred_from": name, "workers": 1},
        first=converted["gt"],
        first_pred=converted["pred"],
        first_options={"image_dir": photographs[0] if photographs else None, "workers": 1},
    )


def test_dataset_holds_the_scene_and_its_photographs(case):
    del case.options["workers"]
    dataset, first = pe.PanopticDataset(case.gt, **case.options), pe.PanopticDataset(case.first)
    assert (dataset.image_ids, dataset.names) == (first.image_ids, first.names)
    for stem, item, other in zip(STEMS, dataset, first, strict=True):
        np.testing.assert_array_equal(item.panoptic.data, other.panoptic.data)
        found = [
            (name, (item.panoptic.data == entry["id"]).tobytes(), entry["iscrowd"])
            for entry in item.panoptic.segments_info
            if (name := dataset.names[entry["category_id"]]) != "background"
        ]
        drawn = [(name, box(*corners, SHAPE).tobytes(), 0) for name, corners in scene(stem)]
        assert sorted(found) == sorted(drawn)
        assert case.name == "two-channel" or stem.lstrip("0") in item.image_path.name


def test_score_and_compare_on_either_side(case):
    wanted = pe.score(case.first, case.first_pred, workers=1)
    assert 0.9 < wanted.pq < 1
    for result in (
        pe.score(case.gt, case.pred, **case.options),
        pe.score(case.gt, case.first_pred, pred_from="panoptic", **case.options),
        pe.score(case.first, case.pred, **case.pred_options),
    ):
        np.testing.assert_equal(result.metrics, wanted.metrics)
        assert result.signature == wanted.signature
    direct = pe.compare(case.gt, case.pred, case.gt, resamples=100, **case.options)
    first = pe.compare(case.first, case.first_pred, case.first, resamples=100, workers=1)
    assert str(direct).split("Notices")[0] == str(first).split("Notices")[0]


def test_validate_stats_and_repair(case, tmp_path):
    def found(result):
        return result.masks, [(f.code, f.message) for f in result.findings]

    direct = pe.validate(case.gt, case.pred, **case.options)
    assert found(direct) == found(pe.validate(case.first, case.first_pred, **case.first_options))
    assert direct.passed(strict=True)
    direct, first = pe.stats(case.gt, **case.options), pe.stats(case.first, workers=1)
    np.testing.assert_equal(direct.to_dict() | {"split": None}, first.to_dict())
    pages = direct.to_html(), pe.diff(case.gt, case.pred, **case.options).to_html()
    assert all('id="pictures" type="application/json">[[' in page for page in pages)
    assert pe.repair(case.gt, tmp_path / "out.json", **case.options).is_sound
    assert load(tmp_path / "out.json")["annotations"] == load(case.first)["annotations"]


def test_render_and_report(case, tmp_path):
    pictures, pages = [], []
    for at, (gt, pred, options) in enumerate(
        [(case.gt, case.pred, case.options), (case.first, case.first_pred, case.first_options)]
    ):
        pe.render_dataset(gt, tmp_path / str(at), labels=False, limit=1, **options)
        pictures.append([pixels(path) for path in (tmp_path / str(at)).rglob("*.[jp]*g")])
        pe.write_report(
            gt, pred, output=tmp_path / f"{at}.html", images=1, resamples=100, **options
        )
        page = (tmp_path / f"{at}.html").read_text("utf-8")
        page = re.sub(r'<script class="listing".*|<span class="quiet">.*', "", page)  # file names
        pages.append(re.findall(r"[A-Za-z0-9+]{40,}|>[\d.]+<", page))  # pictures and figures
    assert len(pictures[0]) == 1 and len(pages[0]) > 20
    np.testing.assert_equal(*pictures)
    assert pages[0] == pages[1]


@pytest.mark.parametrize("name", ["pannuke", "conic", "hovernet", "semantickitti"])
def test_benchmarks_files_score_as_converted(shared, tmp_path, name):
    if name == "hovernet":
        pytest.importorskip("scipy")
    sides = [next((shared / "benchmarks" / name).glob(f"{side}*")) for side in ("gt", "pred")]
    first = [pe.convert(path, tmp_path / f"{path.stem}.json", name).path for path in sides]
    np.testing.assert_equal(pe.score(*sides, from_format=name).metrics, pe.score(*first).metrics)


def test_a_format_with_certain_marks_needs_no_name(case):
    kind = FORMATS[case.name]
    if kind.by_pixels:
        assert "the one that fits" in run("stats", case.gt).stderr
    else:
        done = run("stats", case.gt, "--crowds", "objects", "--json")
        read = [one["format"] for one in json.loads(done.stdout).get("read", [])]
        assert done.exit_code == 0 and read == ([] if kind.is_native else [case.name])
