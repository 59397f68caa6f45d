"""The matcher against hand-worked grids, plain NumPy and panopticapi itself."""

import copy
import json
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import panopticeval as pe
from tests import reference
from tests.support import CAT, CATEGORIES, DOG, ROAD, SKY, image_pairs, seg, write_pair

datasets = st.lists(image_pairs(), min_size=1, max_size=3)


def score(folder, images, **options):
    return pe.score(*write_pair(folder, *zip(*images, strict=True)), workers=1, **options)


def counted(result, category):
    row = result.per_class[category]
    return row.tp, row.fp, row.fn, pytest.approx(row.iou_sum, abs=1e-12)


def official(folder):
    evaluation = pytest.importorskip("panopticapi.evaluation")
    gt, pred = (json.loads((folder / f"{side}.json").read_text()) for side in ("gt", "pred"))
    pairs = list(zip(gt["annotations"], pred["annotations"], strict=True))
    categories = {category["id"]: category for category in CATEGORIES}
    with np.errstate(divide="ignore"):
        return evaluation.pq_compute_single_core(
            0, pairs, folder / "gt", folder / "pred", categories
        )


def assert_official(result, folder):
    stat = official(folder)
    for category in (CAT, DOG, SKY, ROAD):
        theirs = stat[category]
        assert counted(result, category) == (theirs.tp, theirs.fp, theirs.fn, theirs.iou)


CAT_1, CROWD_2, CROWD_3 = seg(1, CAT), seg(2, CAT, iscrowd=1), seg(3, CAT, iscrowd=1)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("gt", "entries", "pred", "expected"),
    [
        pytest.param([1, 1, 1, 1], [CAT_1], [5, 5, 0, 0], (0, 1, 1, 0), id="iou of exactly half"),
        pytest.param([1, 1, 1, 1], [CAT_1], [5, 5, 5, 0], (1, 0, 0, 0.75), id="predicted void"),
        pytest.param([1, 0, 0, 0], [CAT_1], [5, 5, 5, 5], (1, 0, 0, 1), id="void leaves the union"),
        pytest.param([1, 1, 2], [CAT_1, CROWD_2], [5, 5, 5], (1, 0, 0, 2 / 3), id="crowd stays"),
        pytest.param([0, 0, 4, 4], [seg(4, SKY)], [5] * 4, (0, 1, 0, 0), id="exactly half on void"),
        pytest.param([0, 2, 4], [CROWD_2, seg(4, SKY)], [5] * 3, (0, 0, 0, 0), id="void and crowd"),
        pytest.param([2, 2], [seg(2, DOG, iscrowd=1)], [5, 5], (0, 1, 0, 0), id="other crowd"),
        pytest.param([2, 2, 3], [CROWD_2, CROWD_3], [5, 5, 0], (0, 0, 0, 0), id="first crowd"),
    ],
)
def test_hand_worked(tmp_path, gt, entries, pred, expected):
    assert counted(score(tmp_path, [(([gt], entries), ([pred], [seg(5, CAT)]))]), "cat") == expected


@pytest.mark.kernels
@given(images=datasets, merge=st.booleans())
def test_equals_plain_numpy(tmp_path, images, merge):
    result = score(tmp_path, images, merge_stuff=merge)
    if merge:
        images = [[reference.merge_stuff(side, (SKY, ROAD)) for side in pair] for pair in images]
    rows = reference.all_outcomes(images)
    for category in (CAT, DOG, SKY, ROAD):
        assert counted(result, category) == tuple(reference.counts(rows)[category].values())
    assert result.pq == pytest.approx(reference.pq(rows), abs=1e-12, nan_ok=True)


@given(images=datasets)
def test_sound_data_equals_panopticapi(tmp_path, images):
    assert_official(score(tmp_path, images, protocol="panopticapi"), tmp_path)
    result = score(tmp_path, images)
    if "several-crowds" not in {notice.name for notice in result.notices}:
        assert_official(result, tmp_path)


def add_flaw(flaw, gt, pred):
    entries = gt[1]
    if flaw == "only in JSON":
        entries.append(seg(4242, CAT, area=5, iscrowd=len(entries) % 2))
    elif flaw == "prediction lists 0" and (pred[0] == 0).any():
        pred[1].append(seg(0, CAT))
    elif flaw == "prediction repeats an id" and pred[1]:
        pred[1].append({**pred[1][0], "category_id": DOG})
    elif entries and flaw == "only in PNG":
        entries.pop()
    elif entries and flaw == "stale area":
        entries[0]["area"] = int((gt[0] == entries[0]["id"]).sum()) + 3
    elif entries and flaw == "repeated id":
        entries.append({**entries[0], "category_id": CAT, "iscrowd": len(entries) % 2})


FLAWS = ["only in JSON", "only in PNG", "stale area", "repeated id"]


@given(
    pair=image_pairs(),
    flaws=st.sets(st.sampled_from([*FLAWS, "prediction lists 0", "prediction repeats an id"])),
)
def test_protocol_equals_panopticapi_on_flawed_truth(tmp_path, pair, flaws):
    gt, pred = copy.deepcopy(pair)
    for flaw in sorted(flaws):
        add_flaw(flaw, gt, pred)
    assert_official(score(tmp_path, [(gt, pred)], protocol="panopticapi"), tmp_path)


@pytest.mark.parametrize("flaw", FLAWS)
def test_each_flaw_earns_a_notice_and_names_the_protocol(tmp_path, flaw):
    gt = (np.array([[1, 1, 2, 2]]), [seg(1, DOG), seg(2, CAT)])
    pred = copy.deepcopy(gt)
    add_flaw(flaw, gt, pred)
    assert len(score(tmp_path, [(gt, pred)], protocol="panopticapi").notices) == 1
    try:
        findings = score(tmp_path, [(gt, pred)]).notices
    except pe.Refused as refused:
        findings = refused.findings
    assert ['protocol="panopticapi"' in finding.remedy for finding in findings] == [True]


@pytest.mark.parametrize(
    ("area", "pred", "words"),
    [
        (2, [5, 5, 5, 5], "an IoU of 2"),
        (0, [5, 5, 5, 5], "an IoU of inf"),
        (3, [5, 5, 6, 6], "match twice"),
    ],
)
def test_protocol_refuses_impossible_areas(tmp_path, area, pred, words):
    images = [(([[1] * 4], [seg(1, CAT, area=area)]), ([pred], [seg(i, CAT) for i in set(pred)]))]
    with pytest.raises(pe.Refused, match=words):
        score(tmp_path, images, protocol="panopticapi")
    assert score(tmp_path, images).pq <= 1


def test_empty_groups_are_undefined(tmp_path):
    image = ([[1]], [seg(1, CAT)])
    result = score(tmp_path, [(image, image)])
    assert (result.things.pq, result.stuff.n) == (1, 0)
    assert math.isnan(result.stuff.pq) and math.isnan(result.per_class["dog"].sq)
    assert json.loads(result.to_json())["metrics"]["metrics/PQ_stuff"] is None


def test_fifty_thousand_segments_need_no_dense_table(tmp_path):
    ids = np.arange(1, 50_001).reshape(200, 250).repeat(4, axis=1)
    entries = [seg(i, CAT) for i in range(1, 50_001)]
    gt, pred = write_pair(tmp_path, [(ids, [])], [(np.roll(ids, 1, axis=1), entries)])
    gt.write_text(
        gt.read_text().replace('"segments_info": []', f'"segments_info": {json.dumps(entries)}')
    )
    pe.score(gt, pred)  # compiling is not the memory in question
    tracemalloc.start()
    result = pe.score(gt, pred)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.per_class["cat"].tp, result.pq) == (50_000, pytest.approx(0.6))
    assert peak < 100e6
