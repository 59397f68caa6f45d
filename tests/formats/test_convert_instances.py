import contextlib
import io

import numpy as np
import pytest
from hypothesis import given, settings
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import panopticeval as pe
from tests.conversion_support import (
    box,
    checked,
    dump,
    load,
    names_of,
    rle,
    segments_by_image,
    write_instances,
)
from tests.support import (
    CAT,
    CATEGORIES,
    DEMO,
    DOG,
    ROAD,
    SKY,
    edit_json,
    image_pairs,
    read_images,
    write_json,
)

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # pycocotools' decode
BIG, SMALL = box(0, 0, 6, 6), box(2, 4, 4, 8)


def to_panoptic(tmp_path, annotations, **options):
    source = write_instances(tmp_path / "i.json", annotations)
    return pe.convert(source, tmp_path / "p.json", "instances", **options)


def areas(result):
    return [(e["category_id"], e["area"]) for e in checked(result)[1][1]]


@settings(max_examples=40)
@given(image_pairs())
def test_there_and_back_keeps_segments_ids_and_crowds(tmp_path_factory, pair):
    folder = tmp_path_factory.mktemp("trip")
    source = write_json(
        folder / "gt.json", [*pair, ([[5]], [{"id": 5, "category_id": CAT}])], CATEGORIES
    )
    there = pe.convert(source, folder / "i.json", to_format="instances", workers=1)
    back = pe.convert(there.path, folder / "p.json", "instances", overlap="fail", workers=1)
    assert (there.losses, there.notices, back.losses, back.notices) == ({}, [], {}, [])
    assert load(back.path)["annotations"] == load(source)["annotations"]
    assert segments_by_image(back.path) == segments_by_image(source)


def test_output_equals_panopticapis_sample(shared, tmp_path):
    folder = shared / "converters"
    result = pe.convert(
        folder / "panoptic_examples.json", tmp_path / "i.json", to_format="instances"
    )
    ours, theirs = load(result.path), load(folder / "panoptic_coco_detection_format.json")
    keys = ("image_id", "category_id", "segmentation", "area", "bbox", "iscrowd")
    assert [[a[key] for key in keys] for a in ours["annotations"]] == [
        [a[key] for key in keys] for a in theirs["annotations"]
    ]
    assert [a["id"] for a in ours["annotations"]] == list(range(1, 51))
    assert all(ours[key] == theirs[key] for key in ("images", "info", "licenses"))


def test_panopticapis_sample_is_read_given_its_categories(shared, tmp_path):
    folder = shared / "converters"
    source = folder / "panoptic_coco_detection_format.json"
    categories = folder / "panoptic_coco_categories.json"
    result = pe.convert(source, tmp_path / "p.json", "instances", categories=categories)
    checked(result)
    assert segments_by_image(result.path) == segments_by_image(folder / "panoptic_examples.json")


def test_real_masks_survive_the_round_trip(shared, tmp_path):
    there = pe.convert(shared / "coco/data.yaml", tmp_path / "i.json", to_format="instances")
    back = pe.convert(there.path, tmp_path / "p.json", "instances")
    result = pe.score(shared / "coco/annotations/panoptic_val2017.json", back.path)
    assert (result.pq, back.images, pe.validate(back.path).errors) == (1, 100, [])


def test_pycocotools_scores_the_converted_predictions_as_we_do(tmp_path):
    bare = write_json(tmp_path / "pred.json", read_images(DEMO / "pred.json"))
    options = {"to_format": "instances", "things_only": True}
    gt = pe.convert(DEMO / "gt.json", tmp_path / "gt_i.json", **options)
    pred = pe.convert(
        bare, tmp_path / "r.json", categories=DEMO / "gt.json", results=True, **options
    )
    assert [c["name"] for c in gt.categories] == ["person", "car", "truck", "stop sign"]
    assert gt.losses["dropped"].segments > 0
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(gt.path)
        evaluation = COCOeval(truth, truth.loadRes(str(pred.path)), "segm")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    ours = pe.score(DEMO / "gt.json", DEMO / "pred.json", metrics="ap").metrics["metrics/AP"]
    assert 0 < evaluation.stats[0] == pytest.approx(ours)


def test_polygons_and_both_rle_forms_equal_pycocotools(tmp_path):
    annotations = [
        (CAT, [[0.2, 0, 3.7, 0.5, 2, 3.9], [1, 0, 4, 0, 4, 2, 1, 2]]),
        (DOG, {"size": [6, 8], "counts": [4, 2, 0, 0, 4, 2, 36]}, {"iscrowd": 1}),
        (CAT, box(0, 6, 2, 8)),
        (SKY, [[5, 3, 20, 3, 20, 30, 5, 30]]),
    ]
    result = to_panoptic(tmp_path, annotations, overlap="fail")
    ids, entries = checked(result)[1]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(tmp_path / "i.json")
    assert [e["iscrowd"] for e in entries] == [0, 1, 0, 0]
    for entry in entries:
        assert ((ids == entry["id"]) == coco.annToMask(coco.anns[entry["annotation_id"]])).all()
    assert load(result.path)["annotations"][0]["file_name"] == "a.b.png"


@pytest.mark.parametrize(
    ("policy", "wanted"),
    [
        ("smaller", [(CAT, 31), (DOG, 8), (SKY, 1)]),
        ("order", [(CAT, 35), (DOG, 4), (SKY, 1)]),
        ("score", [(CAT, 36), (DOG, 4)]),
    ],
)
def test_overlaps_follow_the_policy_and_are_reported(tmp_path, policy, wanted):
    scored = [
        (DOG, SMALL, {"score": 0.5}),
        (CAT, BIG, {"score": 0.9}),
        (SKY, box(0, 0, 1, 1), {"score": 0}),
    ]
    result = to_panoptic(tmp_path, scored, overlap=policy)
    assert sorted(areas(result)) == wanted
    assert sum(loss.pixels for loss in result.losses.values()) == 5
    assert (
        ("hidden" in result.losses)
        == ("mask-hidden" in names_of(result.notices))
        == (policy == "score")
    )
    assert "overlap-resolved" in names_of(result.notices)


def test_fail_names_both_annotations_and_writes_nothing(tmp_path):
    with pytest.raises(pe.Refused, match=r"annotations\[0\] overlaps annotations\[2\].*4 pixels"):
        to_panoptic(tmp_path, [(CAT, BIG), (CAT, box(5, 7, 6, 8)), (DOG, SMALL)], overlap="fail")
    assert [path.name for path in tmp_path.iterdir()] == ["i.json"]


def test_ranking_by_score_needs_scores(tmp_path):
    with pytest.raises(pe.Refused, match="has no score"):
        to_panoptic(tmp_path, [(CAT, BIG)], overlap="score")


def test_a_dropped_category_leaves_no_hole(tmp_path):
    result = to_panoptic(tmp_path, [(CAT, BIG), (DOG, SMALL)], mapping={"dog": None})
    assert (areas(result), result.losses) == ([(CAT, 36)], {"dropped": (1, 8)})


def test_pieces_of_stuff_are_joined_unless_asked(tmp_path):
    pieces = [(ROAD, box(0, 0, 1, 2)), (ROAD, box(3, 3, 4, 4))]
    result = to_panoptic(tmp_path, pieces)
    assert (areas(result), names_of(result.notices)) == (
        [(ROAD, 3)],
        ["segments-joined"],
    )
    assert len(areas(to_panoptic(tmp_path, pieces, merge_stuff=False, overwrite=True))) == 2


def test_annotations_without_pixels_are_reported(tmp_path):
    empty = [(DOG, []), (DOG, None), (DOG, [[1, 1, 4, 4]]), (DOG, [[0.1, 0.1, 0.2, 0.1, 0.2, 0.2]])]
    result = to_panoptic(tmp_path, [(CAT, BIG), *empty])
    assert (areas(result), result.losses, len(result.notices)) == (
        [(CAT, 36)],
        {"empty": (4, 0)},
        4,
    )
    with pytest.raises(pe.PanopticEvalError, match=r"(?s)No image has any segment.*a box alone"):
        to_panoptic(tmp_path, empty, overwrite=True)
    assert areas(result) == [(CAT, 36)]


@pytest.mark.parametrize(
    "segmentation",
    [
        {"size": [6, 8], "counts": "0ooooooooooooooooo"},
        {"size": [6, 8], "counts": "b'0`1'"},
        {"size": [6, 8], "counts": "é\ud800"},
        {"size": [6, 8], "counts": [4, 2]},
        {"size": [6, 8], "counts": [-2, 50]},
        {"size": [6, 8], "counts": [2**70, 1]},
        {"size": [6, 8]},
        {"size": [8, 6], "counts": [0, 48]},
        {"counts": [0, 48]},
        [1, 1, 4, 1, 4, [4]],
        [[1, 1, 4, 1, 4, 4, 2]],
        [[[1, 1], [4, 1], [4, 4], [1, 4]]],
        [[1, 1, 4, 1, 4, "4"]],
        [[1, 1, 4, float("nan"), 4, 4]],
        [[float("nan"), 1, 4, 1, 4, 4]],
        [[1, 1, 4, 1, 4, 1e30]],
        [[1, 1, 4, 1, 4, 10**400]],
        [[1, 1, 4, 1, 4, 1e7]],
        "mask.png",
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_malformed_masks_are_refused(tmp_path, segmentation):
    with pytest.raises(pe.Refused, match=r"(?s)bad-mask.*image 1: annotations\[1\]"):
        to_panoptic(tmp_path, [(CAT, BIG), (DOG, segmentation)])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda d: d["annotations"][0].pop("category_id"),
            r"annotations\[0\].category_id is missing",
        ),
        (lambda d: d["annotations"][0].update(category_id=5), "class 5 is not among"),
        (lambda d: d["annotations"][0].update(score=float("nan")), "score should be a finite"),
        (lambda d: d["annotations"].append(3), r"annotations\[1\] should be"),
        (lambda d: d["images"].append(d["images"][0]), "repeats the id"),
        (lambda d: d["images"][0].update(height=10**6, width=10**6), "is not between"),
        (lambda d: d["images"][0].update(height=0), "should be greater than 0"),
        (lambda d: d["images"][0].pop("id"), r"images\[0\].id is missing"),
        (lambda d: d["images"][0].update(id=2), "list of images lacks '1'"),
        (lambda d: d.pop("annotations"), "no list of annotations"),
    ],
)
def test_malformed_files_are_explained(tmp_path, change, words):
    edit_json(write_instances(tmp_path / "i.json", [(CAT, BIG)]), change)
    with pytest.raises(pe.PanopticEvalError, match=words):
        pe.convert(tmp_path / "i.json", tmp_path / "p.json", "instances")


def test_a_results_list_gets_its_images_and_keeps_its_scores(tmp_path):
    blank = (np.zeros((6, 8), int), [])
    truth = write_json(tmp_path / "gt.json", [blank, blank], CATEGORIES)
    record = {"image_id": "2", "category_id": DOG, "segmentation": rle(SMALL), "score": 0.25}
    results = dump(tmp_path / "r.json", [record])
    images = checked(pe.convert(results, tmp_path / "a.json", "instances", images=truth))
    assert (images[1][1], images[2][1][0]["score"]) == ([], 0.25)
    alone = pe.convert(results, tmp_path / "b.json", "instances", categories=truth)
    assert (list(checked(alone)), names_of(alone.notices)) == (["2"], ["images-unknown"])
