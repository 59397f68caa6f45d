"""Panoptic, the array scan beneath it, and the RGB encoding of ids."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import panopticeval as pe
from panopticeval.core.runs import runs_from_array, runs_from_pairs
from tests.support import CAT, CATEGORIES, DOG, SKY, seg, to_rgb

IDS = np.array([[0, 5, 5, 7], [7, 7, 5, 7], [3, 3, 0, 0]])
ENTRIES = [seg(7, SKY), seg(5, CAT, score=0.5), seg(3, DOG, iscrowd=1)]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def plain_ends(values):
    """Where a pixel, on the last axis but one, differs from the next or ends its row."""
    last = np.ones(values.shape[:-1], bool)
    last[..., :-1] = (values[..., :-1, :] != values[..., 1:, :]).any(axis=-1)
    return np.flatnonzero(last) + 1


@pytest.mark.kernels
@given(st.integers(0, 999), st.sampled_from([1, 2, 31, 32, 33, 63, 64, 65, 66, 128, 129, 200]))
def test_scans_equal_plain_numpy(seed, width):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 4, rng.integers(3)), width, 2)
    changes = rng.random(shape) < rng.choice([0, 0.03, 1])
    pairs = (changes.cumsum(axis=-2) % 3).astype(rng.choice(["int32", "int64", "uint8"]))
    runs, seconds = runs_from_pairs(pairs)
    assert np.array_equal(runs.ends, plain_ends(pairs))
    assert np.array_equal(runs.paint(np.stack([runs.ids, seconds], axis=1)), pairs)
    runs = runs_from_array(pairs[..., 0])
    assert np.array_equal(runs.ends, plain_ends(pairs[..., :1]))
    assert np.array_equal(runs.paint(runs.ids), pairs[..., 0])


def test_a_mask_of_more_runs_than_the_first_buffer_holds():
    ids = np.arange(400 * 401).reshape(400, 401) % 2
    assert np.array_equal(pe.Panoptic(ids, [seg(1, CAT)]).data, ids)


@pytest.mark.parametrize("dtype", [*INTEGERS, ">i4"])
def test_any_integer_type_and_layout(dtype):
    ids = IDS.astype(dtype)
    unaligned = np.frombuffer(b"\0" + ids.tobytes(), dtype, offset=1).reshape(ids.shape)
    strided = ids.repeat(2, axis=1)[:, ::2]
    for form in (ids, np.asfortranarray(ids), ids[::-1].copy()[::-1], strided, unaligned):
        assert np.array_equal(pe.Panoptic(form, ENTRIES).data, IDS)
        assert np.array_equal(form, IDS)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_tensors(device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    entries = [{k: torch.tensor(v, device=device) for k, v in e.items()} for e in ENTRIES]
    for dtype in INTEGERS:
        tensor = torch.from_numpy(IDS.T.astype(dtype, order="C")).to(device).T
        metric = pe.PanopticQuality(CATEGORIES)
        metric.update(
            pred=pe.Panoptic(tensor, entries),
            gt=pe.Panoptic(IDS, ENTRIES),
            image_id=torch.tensor([4], device=device),
        )
        assert metric.compute().pq == 1
    with pytest.raises(pe.PanopticEvalError, match="from 256 on"):
        pe.Panoptic(torch.full((2, 2), 257, dtype=torch.bfloat16, device=device), [])


def test_input_is_neither_changed_nor_kept():
    ids, entries = IDS.copy(), [dict(entry) for entry in ENTRIES]
    panoptic = pe.Panoptic(ids, entries)
    assert entries == ENTRIES
    ids[:], entries[0]["id"], panoptic.segments_info[0]["id"] = 0, 99, 99
    assert np.array_equal(panoptic.data, IDS)
    assert (panoptic.segment_ids, panoptic.segments_info) == ([7, 5, 3], ENTRIES)
    assert np.array_equal(panoptic.segment_mask(5), IDS == 5)
    assert not panoptic.data.flags.writeable


def test_listed_zero_is_renumbered_and_idle_entries_go():
    panoptic = pe.Panoptic([[0, 1, 1]], [seg(0, CAT), seg(1, SKY), seg(1, SKY), seg(8, DOG)])
    assert panoptic.segments_info == [seg(2, CAT), seg(1, SKY)]
    assert panoptic.data.tolist() == [[2, 1, 1]]


@pytest.mark.parametrize(
    ("ids", "entries", "words"),
    [
        ([[1, 2]], [seg(1, CAT)], "id 2 covers 1 pixels"),
        ([[-1, 1]], [seg(1, CAT)], "holds -1"),
        ([[1.5]], [seg(1, CAT)], "must hold integers"),
        ([[True]], [seg(1, CAT)], "must hold integers"),
        ([[1], [1, 1]], [], "one array|not object"),
        (np.zeros((0, 3), int), [], r"shape \(0, 3\)"),
        (3, [], "shape"),
        ([[1]], [{"id": 1, "label_id": 3}], r"segments_info\[0\].category_id is missing"),
        ([[1]], None, "segments_info should be a valid list"),
        ([[1]], [seg(1, CAT), seg(1, DOG)], "different categories"),
    ],
)
def test_refusals(ids, entries, words):
    with pytest.raises(pe.PanopticEvalError, match=words):
        pe.Panoptic(ids, entries)


def test_large_ids_stay_exact_through_a_pickle():
    large = 2**62 + 1
    panoptic = pe.Panoptic(np.array([[large, 0]]), [seg(np.int64(large), np.uint8(CAT))])
    copy = pickle.loads(pickle.dumps(panoptic))
    assert (copy.data.tolist(), copy.segments_info) == ([[large, 0]], [seg(large, CAT)])


def test_to_semantic():
    panoptic = pe.Panoptic(IDS, ENTRIES)
    expected = np.select([IDS == 7, IDS == 5, IDS == 3], [SKY, CAT, DOG], -1)
    assert np.array_equal(panoptic.to_semantic(), expected)
    assert np.array_equal(panoptic.to_semantic(255), np.where(IDS, expected, 255))
    with pytest.raises(pe.PanopticEvalError, match="another void"):
        panoptic.to_semantic(CAT)


def test_to_instances():
    things = pe.Panoptic(IDS, ENTRIES).to_instances(CATEGORIES)
    assert np.array_equal(things.masks, [IDS == 5, IDS == 3])
    assert (things.segment_ids.tolist(), things.category_ids.tolist()) == ([5, 3], [CAT, DOG])
    assert things.boxes.tolist() == [[1, 0, 2, 2], [0, 2, 2, 1]]
    assert things.iscrowd.tolist() == [False, True]
    np.testing.assert_equal(things.scores, [0.5, np.nan])
    marked = pe.Panoptic(IDS, [seg(7, SKY, isthing=False), *ENTRIES[1:]])
    assert marked.to_instances().segment_ids.tolist() == [5, 3]
    assert pe.Panoptic([[0, 0]], []).to_instances().masks.shape == (0, 1, 2)
    with pytest.raises(pe.PanopticEvalError, match="class 18"):
        marked.to_instances([CATEGORIES[0], CATEGORIES[2]])


def test_rgb_encoding():
    ids = np.array([[0, 1, 197121], [255, 256, 2**24 - 1]])
    assert np.array_equal(pe.ids_to_rgb(ids.T), to_rgb(ids.T))
    rgba = np.dstack([to_rgb(ids), np.full(ids.shape, 9, np.uint8)])
    for colours in (to_rgb(ids), to_rgb(ids).astype(np.int64), rgba):
        assert np.array_equal(pe.rgb_to_ids(colours), ids)
    assert pe.rgb_to_ids([1, 2, 3]) == 197121
    for function, value in [
        (pe.ids_to_rgb, [2**24]),
        (pe.ids_to_rgb, [-1]),
        (pe.rgb_to_ids, [256, 0, 0]),
        (pe.rgb_to_ids, [1, 2]),
    ]:
        with pytest.raises(pe.PanopticEvalError):
            function(value)


def test_a_stacked_batch_is_not_taken_for_one_image():
    entries = [{"id": 1, "category_id": 1}]
    with pytest.raises(pe.PanopticEvalError, match="image by image"):
        pe.Panoptic(np.ones((2, 3, 4), int), entries)
    assert pe.Panoptic(np.ones((1, 3, 4), int), entries).shape == (3, 4)
    assert pe.Panoptic(np.ones((2, 3, 4), int), entries, axes=3).shape == (2, 3, 4)
