"""What each benchmark's own evaluator gave for the shared inputs."""

import json

import pytest

import panopticeval as pe
from tests.protocols.support import near

HEADLINES = {
    "semantickitti": "pq_mean",
    "nuscenes": "PQ",
    "bdd100k": "PQ",
    "pannuke": "mPQ",
    "pannuke/float64": "mPQ",
    "conic": "multi_pq+",
    "hovernet": "pq",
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


@pytest.mark.parametrize("name", ["semantickitti", "nuscenes", "bdd100k", "conic"])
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
