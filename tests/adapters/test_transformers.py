"""The real post-processors on made-up logits."""

from types import SimpleNamespace

import pytest

import panopticeval as pe
from panopticeval.adapters import from_transformers
from tests.adapters.test_model_outputs import segments

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

FAMILIES = ["Mask2Former", "OneFormer", "Detr", "Eomt"]
STUFF_A, THING_B, THING_C, NO_OBJECT = range(4)
SQUARE = {"shortest_edge": 32, "longest_edge": 32}


def post_processed(family, labels, fuse=None, mask_logit=20.0):
    """Query k claims the kth of four bands, each two rows of an 8 × 8 image."""
    classes = 20.0 * torch.nn.functional.one_hot(torch.tensor([labels]), 4)
    band = torch.arange(8)[:, None].expand(8, 8) // 2
    masks = torch.stack([torch.where(band == k, mask_logit, -20.0) for k in range(len(labels))])
    outputs = SimpleNamespace(
        class_queries_logits=classes,
        logits=classes,
        masks_queries_logits=masks[None],
        pred_masks=masks[None],
    )
    processor = getattr(transformers, f"{family}ImageProcessorPil")
    keywords = {"label_ids_to_fuse": set(fuse or ())}
    if family == "Eomt":
        keywords = {"stuff_classes": fuse, "size": SQUARE}
    # OneFormer needs torchvision to resize, and its constructor downloads a list of classes.
    keywords["target_sizes"] = None if family == "OneFormer" else [(8, 8)]
    return processor.__new__(processor).post_process_panoptic_segmentation(outputs, **keywords)[0]


def bands(*numbers):
    return [pixel for number in numbers for pixel in range(16 * number, 16 * number + 16)]


@pytest.mark.parametrize("family", FAMILIES)
def test_segments_stay_as_listed_or_are_fused(family):
    output = post_processed(family, [STUFF_A, THING_B, STUFF_A, THING_C])
    things = [(THING_B, bands(1)), (THING_C, bands(3))]
    apart = [(STUFF_A, bands(0)), (STUFF_A, bands(2)), *things]
    assert segments(from_transformers(output)) == apart
    assert segments(from_transformers(output, fuse={STUFF_A})) == [(STUFF_A, bands(0, 2)), *things]
    renamed = from_transformers(output, {STUFF_A: 9, THING_B: None, THING_C: 0}, fuse=[9])
    assert segments(renamed) == [(0, bands(3)), (9, bands(0, 2))]
    assert [entry["score"] for entry in renamed.segments_info] == [1, 1]
    with pytest.raises(pe.PanopticEvalError, match="class 1, 2"):
        from_transformers(output, {STUFF_A: 9})


@pytest.mark.parametrize("family", FAMILIES)
def test_their_own_fusing_where_it_is_harmless(family):
    panoptic = from_transformers(post_processed(family, [THING_B, *[STUFF_A] * 3], [STUFF_A]))
    assert segments(panoptic) == [(STUFF_A, bands(1, 2, 3)), (THING_B, bands(0))]
    assert panoptic.is_regular


@pytest.mark.parametrize("family", FAMILIES)
def test_nothing_found_is_void(family):
    for output in (
        post_processed(family, [NO_OBJECT] * 2),
        post_processed(family, [THING_B], mask_logit=-20.0),
    ):
        panoptic = from_transformers(output)
        assert (panoptic.shape, panoptic.segment_ids, panoptic.data.any()) == ((8, 8), [], False)


def test_instance_output_is_a_float_map_from_0():
    classes = 20.0 * torch.nn.functional.one_hot(torch.tensor([[THING_B, THING_C]]), 4)
    masks = torch.full((1, 2, 384, 384), -20.0)
    masks[0, 0, :96] = masks[0, 1, 96:192] = 20
    outputs = SimpleNamespace(class_queries_logits=classes, masks_queries_logits=masks)
    processor = transformers.Mask2FormerImageProcessorPil()
    (output,) = processor.post_process_instance_segmentation(outputs, target_sizes=[(8, 8)])
    assert output["segmentation"].dtype == torch.float32
    assert segments(from_transformers(output)) == [(THING_B, bands(0)), (THING_C, bands(1))]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(0, 96)], [(THING_B, bands(0))]),
        ([(0, 192), (96, 288)], [(THING_B, bands(0)), (THING_C, bands(1, 2))]),
        ([(0, 96), (0, 192)], [(THING_C, bands(0, 1))]),
    ],
)
def test_of_binary_maps_the_higher_score_lies_on_top(rows, expected):
    classes, masks = torch.zeros(1, len(rows), 4), torch.full((1, len(rows), 384, 384), -20.0)
    for query, (top, bottom) in enumerate(rows):
        classes[0, query, THING_B + query], masks[0, query, top:bottom] = 3 + query, 20
    outputs = SimpleNamespace(class_queries_logits=classes, masks_queries_logits=masks)
    (output,) = transformers.Mask2FormerImageProcessorPil().post_process_instance_segmentation(
        outputs, target_sizes=[(8, 8)], return_binary_maps=True
    )
    panoptic = from_transformers(output)
    assert segments(panoptic) == expected and panoptic.is_regular


def test_eomt_has_a_segment_0_beside_void():
    assert segments(from_transformers(post_processed("Eomt", [THING_B]))) == [(THING_B, bands(0))]


@pytest.mark.parametrize("family", FAMILIES[:3])
@pytest.mark.parametrize("last", [THING_B, THING_C])
def test_the_id_collision_is_refused_with_its_cause(family, last):
    output = post_processed(family, [STUFF_A, THING_B, STUFF_A, last], [STUFF_A])
    with pytest.raises(pe.Refused, match=r"(?s)id 2 .*rewinds.*label_ids_to_fuse=set\(\)"):
        from_transformers(output)
