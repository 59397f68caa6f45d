import contextlib
import io
import json

import numpy as np
import pytest

import panopticeval as pe
from panopticeval.tools.fuse import fuse_files
from tests.conversion_support import box, checked, dump, rle, save, segments, segments_by_image
from tests.support import CAT, CATEGORIES, DOG, ROAD, SKY, read_images, run

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # pycocotools' decode
SEMANTIC = np.array([[SKY] * 8] * 3 + [[ROAD] * 6 + [CAT, 0]] * 3)


def instance(mask, score, category=CAT):
    return {"category_id": category, "score": score, "segmentation": mask}


@pytest.mark.parametrize(
    ("confidence", "overlap", "limit"), [(0.5, 0.5, 6), (0.25, 0, 1), (0, 0.75, 12)]
)
def test_files_maps_and_arrays_equal_panopticapi(tmp_path, confidence, overlap, limit):
    combine = pytest.importorskip("panopticapi.combine_semantic_and_instance_predictions")
    rng = np.random.default_rng(1)
    images, instances, stuff, maps = [], [], [], {}
    for image_id in range(40):
        images.append({"id": image_id, "file_name": f"{image_id}.jpg", "height": 6, "width": 8})
        maps[image_id] = np.kron(rng.choice([0, CAT, SKY, ROAD], (3, 4)), np.ones((2, 2), int))
        save(tmp_path / f"maps/{image_id}.png", maps[image_id])
        for category in (CAT, SKY, ROAD):
            mask = rle(maps[image_id] == category)
            stuff.append({"image_id": image_id, "category_id": category, "segmentation": mask})
        for _ in range(rng.integers(7)):
            corner = rng.integers(0, 5, 2)
            mask, category = (
                box(*corner, *corner + rng.integers(0, 5, 2)),
                int(rng.choice([CAT, DOG])),
            )
            instances.append(
                {"image_id": image_id, **instance(rle(mask), rng.integers(5) / 4, category)}
            )
    categories = [{**c, "color": [c["id"], 60 * at, 99]} for at, c in enumerate(CATEGORIES)]
    documents = {"s": stuff, "i": instances, "images": {"images": images}, "c": categories}
    paths = [dump(tmp_path / f"{name}.json", document) for name, document in documents.items()]
    theirs = tmp_path / "theirs.json"
    (tmp_path / "theirs").mkdir()
    # Its script starts a process for each core; this is what each of them runs.
    kept = sorted((r for r in instances if r["score"] >= confidence), key=lambda r: -r["score"])
    with contextlib.redirect_stdout(io.StringIO()):
        annotations = combine.combine_to_panoptic_single_core(
            0,
            range(40),
            images,
            [[r for r in kept if r["image_id"] == i] for i in range(40)],
            [
                [r for r in stuff if r["image_id"] == i and r["category_id"] != CAT]
                for i in range(40)
            ],
            tmp_path / "theirs",
            overlap,
            limit,
            {c["id"]: c for c in categories},
        )
    theirs.write_text(json.dumps({"annotations": annotations}, default=int))
    wanted = segments_by_image(theirs)
    limits = {
        "confidence_threshold": confidence,
        "overlap_threshold": overlap,
        "stuff_area_limit": limit,
    }
    for semantic in (paths[0], tmp_path / "maps"):
        options = {"images": paths[2], "categories": paths[3], "overwrite": True, **limits}
        result = fuse_files(paths[1], semantic, tmp_path / "ours.json", **options)
        checked(result)
        assert segments_by_image(result.path) == wanted
    for image_id, classes in maps.items():
        own = [record for record in instances if record["image_id"] == image_id]
        fused = pe.fuse(own, classes, CATEGORIES, **limits)
        assert segments(fused.data, fused.segments_info) == wanted[image_id]


def test_arrays_are_fused_and_keep_their_scores():
    masks = [
        box(0, 0, 2, 4),
        box(0, 2, 2, 6).astype(np.uint8)[None],
        box(0, 0, 2, 7),
        box(0, 0, 0, 0),
    ]
    instances = [
        instance(m, np.float32(s), np.int64(DOG))
        for m, s in zip(masks, (1, 0.75, 0.5, 1), strict=True)
    ]
    fused = pe.fuse(instances, SEMANTIC, CATEGORIES, stuff_area_limit=13)
    found = [(e["category_id"], e.get("score"), e["area"]) for e in fused.full_records()]
    assert found == [(DOG, 1, 8), (DOG, 0.75, 4), (ROAD, None, 18)]
    assert pe.fuse([], SEMANTIC, CATEGORIES).segment_ids == []


def test_minus_one_is_void_as_in_to_semantic():
    fused = pe.fuse([], [[-1, SKY]], CATEGORIES, stuff_area_limit=0)
    assert fused.data.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("instances", "semantic", "options", "words"),
    [
        ([instance(box(0, 0, 2, 2) * 0.7, 1)], SEMANTIC, {}, "Threshold it"),
        ([instance(np.ones((8, 6), bool), 1)], SEMANTIC, {}, r"shape \(8, 6\)"),
        ([instance(box(0, 0, 2, 2), None)], SEMANTIC, {}, "no score"),
        ([{"category_id": CAT, "score": 1, "mask": box(0, 0, 2, 2)}], SEMANTIC, {}, "segmentation"),
        ([instance(box(0, 0, 2, 2), 1, 5)], SEMANTIC, {}, "class 5"),
        ([], SEMANTIC + 1, {}, "not among the categories"),
        ([], SEMANTIC[None], {}, r"shape \(H, W\)"),
        ([], SEMANTIC, {"overlap_threshold": 50}, "overlap_threshold"),
        ([], SEMANTIC, {"limit": 5}, "no option"),
    ],
)
def test_bad_input_is_explained(instances, semantic, options, words):
    with pytest.raises(pe.PanopticEvalError, match=words):
        pe.fuse(instances, semantic, CATEGORIES, **options)


def test_the_command_says_what_it_left_out(tmp_path):
    results = [
        {"image_id": 1, **instance(rle(box(0, 0, 2, 4)), score)} for score in (0.9, 0.8, 0.1)
    ]
    images = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": CATEGORIES}
    paths = (
        dump(tmp_path / "r.json", results),
        save(tmp_path / "maps/a.png", SEMANTIC),
        tmp_path / "p.json",
    )
    assert "--images" in run("fuse", *paths).stderr
    done = run(
        "fuse", *paths, "--images", dump(tmp_path / "i.json", images), "--stuff-area-limit", 17
    )
    assert done.stdout.splitlines()[1:] == [
        "  Left out for their score: 1 segment",
        "  Left out, being covered too much: 1 segment, 8 pixels",
        "  Left out as stuff below the area limit: 1 segment",
    ]
    assert [e["category_id"] for e in read_images(paths[2])[1][1]] == [CAT, ROAD]


def test_minus_one_is_void_beside_a_chosen_void():
    fused = pe.fuse([], [[SKY, -1, 255]], CATEGORIES, void=255, stuff_area_limit=1)
    assert fused.to_semantic().tolist() == [[SKY, -1, -1]]
