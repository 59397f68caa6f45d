"""Each reader of model outputs, and the evaluator for detectron2."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

import panopticeval as pe
from panopticeval import adapters
from panopticeval.adapters.detectron2 import COCOPanopticEvaluator
from tests.streams import DEMO_CATEGORIES, demo, demo_score
from tests.support import CAT, CATEGORIES, DEMO, DOG, ROAD, SKY, seg

THINGS = [category["id"] for category in DEMO_CATEGORIES if category["isthing"]]
STUFF = [category["id"] for category in DEMO_CATEGORIES if not category["isthing"]]


def segments(panoptic):
    """Each segment's category and flat pixels, whatever its id."""
    return sorted(
        (entry["category_id"], np.flatnonzero(panoptic.segment_mask(entry["id"])).tolist())
        for entry in panoptic.segments_info
    )


def detectron2_metadata():
    """Things and stuff are numbered apart, as for Panoptic FPN."""
    return SimpleNamespace(
        panoptic_json=str(DEMO / "gt.json"),
        panoptic_root=str(DEMO / "gt"),
        thing_dataset_id_to_contiguous_id={raw: at for at, raw in enumerate(THINGS)},
        stuff_dataset_id_to_contiguous_id={raw: at for at, raw in enumerate(STUFF, 1)},
    )


def detectron2_outputs(image_ids):
    def contiguous(entry):
        raw = entry["category_id"]
        label = THINGS.index(raw) if raw in THINGS else STUFF.index(raw) + 1
        return seg(entry["id"], label, isthing=raw in THINGS)

    preds = [demo("pred")[image_id] for image_id in image_ids]
    return [{"image_id": image_id} for image_id in image_ids], [
        {"panoptic_seg": (pred.data, list(map(contiguous, pred.segments_info)))} for pred in preds
    ]


def test_detectron2_evaluator(tmp_path):
    evaluator, expected = COCOPanopticEvaluator(detectron2_metadata(), tmp_path), demo_score()
    inputs, outputs = detectron2_outputs([*range(1, 25), 1])
    listed = copy.deepcopy([output["panoptic_seg"][1] for output in outputs])
    for _ in range(2):
        evaluator.reset()
        evaluator.process(inputs, outputs)
        scores = evaluator.evaluate()["panoptic_seg"]
    assert list(scores) == ["PQ", "SQ", "RQ", "PQ_th", "SQ_th", "RQ_th", "PQ_st", "SQ_st", "RQ_st"]
    groups = (expected.all, expected.things, expected.stuff)
    assert list(scores.values()) == [100 * value for group in groups for value in group[:3]]
    assert [output["panoptic_seg"][1] for output in outputs] == listed
    assert pe.Result.load(tmp_path / "panopticeval.json") == evaluator.result


def test_detectron2_forms():
    metadata = SimpleNamespace(
        thing_dataset_id_to_contiguous_id={CAT: 0},
        stuff_dataset_id_to_contiguous_id={SKY: 1},
        label_divisor=1000,
    )
    pixels = np.array([[-1, 0, 1, 1000, 1001]])
    panoptic = adapters.from_detectron2((pixels, None), metadata)
    assert segments(panoptic) == [(CAT, [1]), (CAT, [2]), (SKY, [3, 4])]
    assert pixels.tolist() == [[-1, 0, 1, 1000, 1001]]
    listed = [seg(1, DOG), seg(2, 1, isthing=False), seg(3, 1, isthing=0), seg(4, 0, isthing=1)]
    panoptic = adapters.from_detectron2(([[0, 1, 2, 3, 4]], listed), metadata)
    assert segments(panoptic) == [(CAT, [4]), (DOG, [1]), (SKY, [2]), (SKY, [3])]
    for output in ([[5000]], None), ([[1]], [seg(1, 5, isthing=True)]):
        with pytest.raises(pe.PanopticEvalError, match=r"class 5.*metadata"):
            adapters.from_detectron2(output, metadata)


def test_mmdet():
    sem_seg = np.array([[[1000, 2000, 1001, 2, 1002, 3, 4, 255]]])
    panoptic = adapters.from_mmdet(sem_seg, CATEGORIES, ignore_index=255)
    assert panoptic.shape == (1, 8)
    assert segments(panoptic) == [(CAT, [0]), (CAT, [1]), (DOG, [2]), (ROAD, [5]), (SKY, [3, 4])]
    assert segments(adapters.from_mmdet([[0, 2]], CATEGORIES[2:])) == [(SKY, [0])]
    with pytest.raises(pe.PanopticEvalError, match=r"class 255.*ignore_index"):
        adapters.from_mmdet(sem_seg, CATEGORIES)
    with pytest.raises(pe.PanopticEvalError, match="things before stuff"):
        adapters.from_mmdet(sem_seg, CATEGORIES[::-1])


@pytest.mark.parametrize("shape", [(6,), (2, 3), (1, 3, 2)])
def test_pairs_and_divisors(shape):
    classes = np.reshape([CAT, CAT, SKY, 255, SKY, DOG], shape)
    instances = np.reshape([0, 7, 1, 3, 2, 7], shape)
    pairs = np.moveaxis(np.stack([classes, instances]), 0, -1)
    keywords = {"zero_is_crowd": True, "axes": len(shape)}
    for panoptic in (
        adapters.from_pairs(pairs, CATEGORIES, void=[0, 255], **keywords),
        adapters.from_divisor(classes * 256 + instances, CATEGORIES, 256, void=255, **keywords),
    ):
        assert panoptic.shape == shape
        assert segments(panoptic) == [(CAT, [0]), (CAT, [1]), (DOG, [5]), (SKY, [2, 4])]
        crowds = [entry["id"] for entry in panoptic.segments_info if entry["iscrowd"]]
        assert crowds == [panoptic.data.flat[0]]


def test_class_zero_is_a_class_and_tracks_keep_their_ids():
    dataset = pe.PanopticDataset(DEMO / "data.yaml")
    first = adapters.from_divisor([[-1, 0, 5, 4000]], dataset)
    assert segments(first) == [(0, [1]), (0, [2]), (4, [3])]
    assert not any(entry["iscrowd"] for entry in first.segments_info)
    assert adapters.from_divisor([[5]], dataset).data[0, 0] == first.data[0, 2]


@pytest.mark.parametrize(
    ("read", "words"),
    [
        (lambda: adapters.from_pairs([[255, 0]], CATEGORIES), "class 255.*void="),
        (lambda: adapters.from_pairs([[CAT, -1]], CATEGORIES), "count up from 0"),
        (lambda: adapters.from_pairs([[CAT, 2**62]], CATEGORIES), "count up from 0"),
        (lambda: adapters.from_pairs([[1, 2, 3]], CATEGORIES), "then one of 2"),
        (lambda: adapters.from_pairs([[1, 2]], [{"id": 1}]), "isthing"),
        (lambda: adapters.from_pairs([[CAT, 2]], CATEGORIES * 2), "its own"),
        (lambda: adapters.from_divisor([[1]], CATEGORIES, 0), "positive integer"),
        (lambda: adapters.from_pairs([[[[CAT, 1]]]] * 2, CATEGORIES), "image by image"),
        (lambda: adapters.from_mmdet([[[0]]] * 2, CATEGORIES), "image by image"),
        (lambda: adapters.from_result(None), "not NoneType"),
        (lambda: adapters.from_transformers([{}]), "one image's dict"),
        (lambda: adapters.from_transformers({"segmentation": [[3]], "segments_info": []}), "PE201"),
        (lambda: adapters.from_transformers({"segmentation": [[0.5]], "segments_info": []}), "int"),
        (lambda: adapters.from_detectron2(np.zeros((2, 2), int), None), "a pair"),
        (lambda: adapters.from_detectron2(([[1]], None), None), "label_divisor"),
    ],
)
def test_refusals(read, words):
    with pytest.raises(pe.PanopticEvalError, match=words):
        read()


def test_an_object_with_data_and_segments_info():
    result = SimpleNamespace(data=np.array([[0, 1, 2]]), segments_info=[seg(1, SKY), seg(2, SKY)])
    assert segments(adapters.from_result(result)) == [(SKY, [1]), (SKY, [2])]


def test_labels_match_by_name():
    id2label = {0: "Sky ", 1: "N/A", 2: "cat", 3: "N/A"}
    assert adapters.match_labels(id2label, CATEGORIES) == {0: SKY, 2: CAT}
    assert adapters.match_labels(id2label, pe.PanopticDataset(DEMO / "data.yaml")) == {0: 6}


def test_detectron2_inputs_need_an_image_id():
    outputs = detectron2_outputs([1])[1]
    with pytest.raises(pe.PanopticEvalError, match=r"1\.jpg has no image_id"):
        COCOPanopticEvaluator(detectron2_metadata()).process([{"file_name": "1.jpg"}], outputs)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_whole_numbers_are_ids_whatever_their_type(dtype):
    readers = [
        (lambda a: pe.Panoptic(a, [seg(3, CAT)]), [[0, 3]]),
        (lambda a: adapters.from_pairs(a, CATEGORIES), [[[CAT, 1], [SKY, 0]]]),
        (lambda a: adapters.from_divisor(a, CATEGORIES, 10), [[CAT * 10 + 1, -1]]),
        (lambda a: adapters.from_mmdet(a, CATEGORIES), [[[1001, 2]]]),
        (lambda a: adapters.from_detectron2((a, [seg(3, CAT)]), None), [[0, 3]]),
    ]
    for read, values in readers:
        assert segments(read(np.array(values, dtype))) == segments(read(np.array(values)))


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.float32(1.5), "not 1.5"),
        (np.float32("nan"), "not nan"),
        (np.float64("inf"), "not inf"),
        (np.float32(2**24), "two ids may have become one"),
        (np.float16(2049), "two ids may have become one"),
        (np.float64(-1e30), "two ids may have become one"),
    ],
)
def test_floats_that_are_no_sure_ids_are_refused(value, words):
    with pytest.raises(pe.PanopticEvalError, match=words):
        pe.Panoptic(np.full((2, 2), value), [])


def test_image_ids_in_a_float_array():
    metric = pe.PanopticQuality(pe.PanopticDataset(DEMO / "gt.json"), missing="skip")
    metric.update(pred=[demo("gt")[2], demo("gt")[3]], image_id=np.array([2, 3], np.float32))
    assert metric.compute().pq == 1
