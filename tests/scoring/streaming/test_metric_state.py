"""A metric's stored state, which every later release must open."""

import base64
import copy
import io
import json
import pickle
import zlib

import pytest

import panopticeval as pe
from tests.streams import DEMO_CATEGORIES, demo, demo_score, fed, numbers, strip
from tests.support import CAT, CATEGORIES, DEMO, ROOT


def through_torch(state):
    torch = pytest.importorskip("torch")
    file = io.BytesIO()
    torch.save({"metric": state}, file)
    file.seek(0)
    return torch.load(file, weights_only=True)["metric"]


@pytest.mark.parametrize("carry", [through_torch, lambda s: json.loads(json.dumps(s))])
@pytest.mark.parametrize("seen", [0, 10])
def test_a_run_resumes_from_its_state(carry, seen):
    options = {"metrics": "boundary,ap", "iou": 0.75}
    metric = fed([24], **options)
    metric.load_state_dict(carry(fed(range(1, seen + 1), **options).state_dict()))
    assert metric.compute().images == seen
    for image_id in demo("gt"):
        metric.update(pred=demo("pred")[image_id], gt=demo("gt")[image_id], image_id=image_id)
    assert numbers(metric.compute()) == numbers(demo_score(**options))
    assert metric.compute().details["repeats"] == seen


@pytest.mark.parametrize("clone", [copy.copy, lambda metric: pickle.loads(pickle.dumps(metric))])
def test_a_copy_is_independent_and_keeps_its_dataset(clone):
    metric = fed(range(1, 24), pe.PanopticDataset(DEMO / "gt.json"))
    other = clone(metric)
    other.update(pred=demo("pred")[24], image_id=24)
    assert numbers(other.compute()) == numbers(demo_score())
    assert metric.compute(missing="skip").images == 23


def test_version_1_states_still_open():
    """The fixture was written by version 0.1.0. Never write it again: add one for each version."""
    states = json.loads((ROOT / "fixtures" / "stored" / "state-1.json").read_text())
    metric = pe.PanopticQuality(CATEGORIES, metrics="boundary")
    metric.load_state_dict(states["image"])
    metric.update(pred=strip(3), gt=strip(4), image_id=1)  # a repeat: checksums have not changed
    result = metric.compute()
    assert (result.images, result.details["repeats"]) == (3, 2)
    assert [notice.code for notice in result.notices] == ["PE503"]
    assert result.per_class[CAT].iou_sum == 3 / 4 + 4 / 5 + 1
    assert result.per_class[CAT].extra["pq_boundary"] == result.per_class[CAT].pq
    video = pe.VideoPanopticQuality(CATEGORIES, windows=2)
    video.load_state_dict(states["video"])
    assert video.compute().per_class[CAT].extra["vpq@2"] == 7 / 8


def test_version_2_states_still_open():
    rows = {1: {"time": "night"}, 2: {"time": "day"}}
    options = {"by": "time", "attributes": rows, "groups": {"pets": ["cat"]}, "min_area": 4}
    metric = pe.PanopticQuality(CATEGORIES, **options)
    metric.load_state_dict(json.loads((ROOT / "fixtures" / "stored" / "state-2.json").read_text()))
    pets = {k: s.metrics["metrics/PQ_pets"] for k, s in metric.compute().slices["time"].items()}
    assert pets == {"night": 0, "day": 4 / 5}


def rewritten(text, change):
    data = bytearray(zlib.decompress(base64.b64decode(text)))
    return base64.b64encode(zlib.compress(change(data))).decode()


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("format_version", lambda _: 3, "Upgrade"),
        ("format_version", lambda _: None, "format_version"),
        ("options", lambda options: options | {"merge_stuff": True}, "different options"),
        ("categories", lambda c: c | {"names": c["names"][::-1]}, "different categories"),
        ("repeats", lambda _: -1, "repeats"),
        ("image_ids", lambda _: [1, 1], "image ids"),
        ("image_ids", lambda _: [1, 2, 3], "image ids"),
        ("disputed", lambda _: ["9"], "image ids"),
        ("tables", lambda text: text[:40] + text[44:40:-1] + text[44:], "damaged"),
        ("tables", lambda text: text[:-8], "damaged"),
        ("tables", lambda text: rewritten(text, lambda data: data[:-12]), "table sizes"),
        ("tables", lambda text: rewritten(text, lambda d: d[:8] + b"c" + d[9:]), "categories"),
        ("tables", lambda text: rewritten(text, lambda data: data[:-4] + bytes(4)), "overlaps"),
        ("heads", lambda text: rewritten(text, lambda data: data[:-1]), "damaged"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(key, change, words):
    metric, state = fed([3]), fed([1, 2]).state_dict()
    before = metric.state_dict()
    with pytest.raises(pe.PanopticEvalError, match=words):
        metric.load_state_dict(state | {key: change(state[key])})
    assert metric.state_dict() == before


@pytest.mark.parametrize("state", [None, [], {}, {"weight": 1}])
def test_other_things_are_no_state(state):
    with pytest.raises(pe.PanopticEvalError, match="not what a metric's state_dict"):
        pe.PanopticQuality(DEMO_CATEGORIES).load_state_dict(state)
