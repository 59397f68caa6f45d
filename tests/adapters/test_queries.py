"""`from_queries` beside a plain version. LibreYOLO's is compared in with_torchvision.py."""

import json

import numpy as np
import pytest

import panopticeval as pe
from panopticeval.adapters import from_queries, label_map_categories, query_rules
from tests.adapters.queries import plain, random_logits, torch
from tests.adapters.test_model_outputs import segments
from tests.support import CAT, CATEGORIES, DEMO, DOG, ROAD, SKY

SIZES, PADDED, CROPS = [(31, 50), (40, 17), (9, 9)], (48, 48), [(30, 48), (48, 21), (48, 48)]


def pixel_mask():
    mask = torch.zeros(len(CROPS), *PADDED, dtype=torch.int64)
    for own, (height, width) in zip(mask, CROPS, strict=True):
        own[:height, :width] = 1
    return mask


def bands(*labels, count=4):
    """One image of one row, in which query k claims pixel k."""
    classes = 20.0 * torch.nn.functional.one_hot(torch.tensor([labels]), count + 1)
    return classes, (40 * torch.eye(len(labels)) - 20)[None, :, None], [(1, len(labels))]


@pytest.mark.parametrize(
    "limits",
    [
        {},
        {"threshold": 0, "overlap": 0},
        {"overlap": 1},
        {"rule": "maskformer"},
        {"rule": "maskdino"},
        {"rule": "maskdino", "overlap": 0.2},
        {"rule": "detr"},
        {"rule": "detr", "threshold": 0},
    ],
    ids=str,
)
def test_equals_the_plain_version(limits, device):
    found = 0
    for seed in range(8):
        classes, masks = random_logits(seed, queries=14 if seed else 45)
        if limits.get("rule") == "maskdino":
            classes = classes[..., :-1] - 4
        moved = classes.to(device), masks.to(device)
        cropped = from_queries(*moved, SIZES, CATEGORIES, pixel_mask().to(device), **limits)
        whole = from_queries(classes.numpy(), masks.numpy(), np.array(SIZES), CATEGORIES, **limits)
        for at, size in enumerate(SIZES):
            image = classes[at], masks[at], size
            assert cropped[at].shape == size and cropped[at].is_regular
            assert segments(cropped[at]) == plain(*image, PADDED, CROPS[at], **limits)
            assert segments(whole[at]) == plain(*image, **limits)
            found += len(cropped[at].segment_ids)
    assert found > 15


@pytest.mark.parametrize("rule", ["mask2former", "detr"])
def test_masks_that_are_resized_in_several_parts(rule, as_accelerator, monkeypatch):
    monkeypatch.setattr(query_rules, "_MOST_VALUES", 3 * 48 * 48)
    classes, masks = random_logits(3)
    got = from_queries(classes, masks, SIZES, CATEGORIES, pixel_mask(), rule=rule)
    for at, size in enumerate(SIZES):
        assert segments(got[at]) == plain(classes[at], masks[at], size, PADDED, CROPS[at], rule)


@pytest.mark.parametrize("rule", query_rules.RULES)
def test_all_is_queued_before_the_first_wait(rule):
    """Meta tensors have shapes and no values, so the first read of one raises."""
    classes, masks = (logits.to("meta") for logits in random_logits(0))
    classes = classes[..., :-1] if rule == "maskdino" else classes
    with pytest.raises(NotImplementedError, match="copy out of meta") as caught:
        from_queries(classes, masks, SIZES, CATEGORIES, pixel_mask(), rule=rule)
    assert caught.traceback[-1].name == "to_host"


@pytest.mark.parametrize(("queries", "waits"), [(2, 1), (32, 1), (60, 2)])
def test_a_batch_takes_one_wait_unless_an_image_keeps_many_queries(queries, waits, as_accelerator):
    from_queries(*random_logits(0, queries=queries), SIZES, CATEGORIES, pixel_mask(), threshold=0)
    assert len(as_accelerator) == waits


@pytest.mark.parametrize("rule", ["mask2former", "detr"])
def test_nan_matters_only_in_the_masks_of_kept_queries(rule, device):
    classes, masks, sizes = bands(0, 4)
    masks[0, 1] = torch.nan
    moved = classes.to(device), masks.to(device)
    assert from_queries(*moved, [(4, 4)], CATEGORIES, rule=rule)[0].segment_ids == [1]
    with pytest.raises(pe.PanopticEvalError, match="mask logits hold NaN"):
        from_queries(moved[0], moved[1].flip(1), sizes, CATEGORIES, rule=rule)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_any_float_type_and_gradients(dtype):
    classes, masks = (logits.to(dtype).requires_grad_() for logits in random_logits(1))
    before = masks.clone()
    got = from_queries(classes, masks, torch.tensor(SIZES), CATEGORIES)
    expected = from_queries(classes.float(), masks.float(), SIZES, CATEGORIES)
    assert list(map(segments, got)) == list(map(segments, expected))
    assert torch.equal(masks, before)


def test_the_result_records_each_rule_and_the_sizes_of_the_inputs(tmp_path):
    first, second = pe.PanopticQuality(CATEGORIES), pe.PanopticQuality(CATEGORIES)
    cropped = from_queries(*random_logits(0), SIZES, CATEGORIES, pixel_mask(), rule="detr")
    first.update(pred=cropped, gt=cropped)
    whole = from_queries(*random_logits(0), SIZES, CATEGORIES, threshold=0.5)
    second.update(pred=whole, gt=whole)
    second.load_state_dict(json.loads(json.dumps(second.merge(first).state_dict())))
    second.compute().save(tmp_path / "result.json")
    keys = "rule", "threshold", "mask_overlap", "shorter_side", "longer_side"
    rows = [("detr", 0.85, None, [21, 48], [48, 48]), ("mask2former", 0.5, 0.8, None, None)]
    expected = [dict(zip(keys, row, strict=True)) for row in rows]
    assert pe.Result.load(tmp_path / "result.json").details["post_processing"] == expected
    first.reset()
    assert "post_processing" not in first.compute().details


def test_logits_at_the_final_size_are_left_alone():
    classes, masks, sizes = bands(0, 1)
    from_queries(classes, masks, sizes, CATEGORIES)
    assert torch.equal(masks, bands(0, 1)[1])


def test_classes_follow_the_categories_or_labels():
    (listed,) = from_queries(*bands(2, 0, 2, 3, 4), CATEGORIES)
    assert segments(listed) == [(CAT, [1]), (ROAD, [3]), (SKY, [0, 2])]
    (mapped,) = from_queries(*bands(0, 1, 2), CATEGORIES, labels={0: DOG, 1: None, 2: DOG})
    assert segments(mapped) == [(DOG, [0]), (DOG, [2])]
    for source in ("gt.json", "data.yaml"):
        dataset = pe.PanopticDataset(DEMO / source)
        (panoptic,) = from_queries(*bands(6, count=len(dataset.names)), dataset)
        assert segments(panoptic) == [(dataset.categories[6]["id"], [0])]
    cells = label_map_categories("cell")
    assert segments(from_queries(*bands(0, count=1), cells)[0]) == [(1, [0])]


def test_joined_stuff_keeps_its_best_score():
    classes, masks, sizes = bands(2, 2)
    classes[0, 0] /= 5
    assert from_queries(classes, masks, sizes, CATEGORIES)[0].segments_info[0]["score"] == 1


def test_nothing_found_is_void_and_no_image_is_no_panoptic():
    classes, masks, sizes = bands(4, 4)
    assert not from_queries(classes, masks, sizes, CATEGORIES)[0].data.any()
    assert from_queries(classes[:0], masks[:0], [], CATEGORIES) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"class_logits": torch.zeros(2, 5)}, "class logits .* then mask logits"),
        ({"class_logits": torch.zeros(1, 2, 3)}, "2 classes, but there are 4 .*labels="),
        ({"class_logits": torch.zeros(1, 2, 4)}, 'lack the no-object column.*"maskdino"'),
        ({"rule": "maskdino"}, "5 classes, but there are 4"),
        ({"rule": "sam"}, "one of mask2former"),
        ({"rule": "detr", "overlap": 0.5}, "no limit on overlap"),
        ({"labels": {0: CAT, 1: DOG, 4: SKY}}, "lack the no-object column"),
        ({"class_logits": torch.full((1, 2, 5), torch.nan)}, "class logits hold NaN"),
        ({"mask_logits": torch.full((1, 2, 1, 2), torch.nan)}, "mask logits hold NaN"),
        ({"sizes": [(1, 2)] * 2}, "for each of 1 images"),
        ({"sizes": [(0, 2)]}, "a height and a width"),
        ({"sizes": [(10**6, 10**6)]}, "pixels"),
        ({"pixel_mask": torch.tensor([[[0, 1]]])}, "invert it"),
        ({"pixel_mask": torch.tensor([[[1, 0, 1]]])}, "top left"),
        ({"pixel_mask": torch.ones(4, 4)}, r"\(1, H, W\)"),
        ({"labels": {0: CAT}}, r"class 1, .*None in labels\.$"),
        ({"labels": {0: CAT, 1: 99}}, "class 99"),
        ({"threshold": 80}, "between 0 and 1"),
        ({"treshold": 0.5}, "no option 'treshold'"),
    ],
)
def test_refusals(change, words):
    given = dict(zip(["class_logits", "mask_logits", "sizes"], bands(0, 1), strict=True))
    with pytest.raises(pe.PanopticEvalError, match=words):
        from_queries(**given | change, categories=CATEGORIES)
