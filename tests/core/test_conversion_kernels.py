import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from panopticeval.core.counting import UNLISTED, VOID, lists_exactly, places_of
from panopticeval.core.linking import components
from panopticeval.core.packing import pack_segments
from panopticeval.core.painting import (
    crop,
    overlay,
    paint,
    paint_planes,
    span_areas,
    spans_by_id,
    unite,
)
from panopticeval.core.rle import BadRleError, decode_spans, encode_segments
from panopticeval.core.runs import runs_from_array
from panopticeval.core.tables import Ragged
from panopticeval.core.transposing import transpose
from tests.conversion_support import rle

pytestmark = pytest.mark.kernels
maps = arrays(
    np.int32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 3)
)


def same(runs, pixels):
    """Equal as runs, and not only as pixels."""
    wanted = runs_from_array(pixels)
    return (runs.shape, runs.ends.tolist(), runs.ids.tolist()) == (
        wanted.shape,
        wanted.ends.tolist(),
        wanted.ids.tolist(),
    )


def covered(spans, size):
    mask = np.zeros(size, bool)
    for start, stop in spans:
        mask[start:stop] = True
    return mask


@given(maps)
def test_transposing_equals_numpy(ids):
    assert same(transpose(runs_from_array(ids)), ids.T)


@given(maps)
def test_rle_equals_pycocotools_both_ways(ids):
    present = [i for i in (3, 1, 2) if (ids == i).any()]
    texts = encode_segments(runs_from_array(ids), present)
    assert texts == [rle(ids == i)["counts"] for i in present]
    masks = decode_spans([text.encode() for text in texts], ids.size)
    for at, i in enumerate(present):
        assert (covered(masks.part(at), ids.size) == (ids == i).T.reshape(-1)).all()


def test_rle_holds_long_counts_and_negative_differences():
    ids = np.zeros((3, 2000), np.int32)
    ids[1, [700, 701, 1999]] = 1
    assert encode_segments(runs_from_array(ids), [1]) == [rle(ids)["counts"]]
    # Two counts of 2**29, which take seven characters each.
    assert decode_spans([b"PPPPP`0" * 2], 2**30).rows.tolist() == [[2**29, 2**30]]


@given(
    st.binary(max_size=12) | st.text("0123:O@Poo", max_size=12).map(str.encode), st.integers(1, 9)
)
def test_any_text_is_decoded_within_the_image_or_refused(text, size):
    try:
        spans = decode_spans([b"0" + bytes([48 + size]), text], size).part(1).reshape(-1)
    except BadRleError as error:
        assert error.args == (1,)
    else:
        assert (np.diff([0, *spans, size]) >= 0).all()


@pytest.mark.parametrize(
    "text", [b"", b"3", b"5", b"4P", b"O5", b"o" * 40 + b"0", b"2 2", b"4\xff"]
)
def test_bad_text_is_refused(text):
    with pytest.raises(BadRleError):
        decode_spans([text], 4)


@given(st.integers(0, 2**32), st.sampled_from([0.0, 0.5, 1.0]), st.integers(0, 4))
def test_painting_equals_numpy(seed, most_covered, least_free):
    rng = np.random.default_rng(seed)
    masks = rng.random((4, *rng.integers(1, 6, 2))) < rng.random((4, 1, 1))
    parts = []
    for mask in masks:
        ids, spans = spans_by_id(runs_from_array(mask.astype(np.int32)))
        parts.append(spans.part(len(ids) - 1)[: None if mask.any() else 0])
    order, wanted = rng.permutation(4)[:3], np.zeros(masks.shape[1:], np.int32)
    for at in order:
        free, area = masks[at] & (wanted == 0), masks[at].sum()
        if free.sum() >= least_free and area - free.sum() <= most_covered * area:
            wanted[free] = at + 1
    limits = np.full(4, most_covered), np.full(4, float(least_free))
    runs, won = paint(Ragged.of(parts), wanted.shape, order, *limits)
    assert same(transpose(runs), wanted.T)
    assert won.tolist() == np.bincount(wanted.reshape(-1), minlength=5)[1:].tolist()
    assert span_areas(Ragged.of(parts)).tolist() == masks.sum(axis=(1, 2)).tolist()


@given(maps, st.data())
def test_cropping_overlaying_and_translating_equal_numpy(ids, data):
    top, left = (data.draw(st.integers(0, side - 1)) for side in ids.shape)
    bottom = data.draw(st.integers(top + 1, ids.shape[0]))
    right = data.draw(st.integers(left + 1, ids.shape[1]))
    runs, mirrored = runs_from_array(ids), ids[:, ::-1]
    assert same(crop(runs, top, left, bottom, right), ids[top:bottom, left:right])
    assert same(overlay(runs, runs_from_array(mirrored)), ids.astype(np.int64) << 32 | mirrored)
    assert same(runs.remap({1: 7, 2: 7, 3: 0}), np.array([0, 7, 7, 0])[ids])


@given(arrays(bool, (5, 12)), arrays(np.int64, 5, elements=st.integers(0, 3)))
def test_uniting_equals_numpy(parts, owners):
    spans = [np.flatnonzero(part)[:, None] + (0, 1) for part in parts]
    masks = unite(Ragged.of(spans), owners, 4)
    wanted = np.array([parts[owners == owner].any(axis=0) for owner in range(4)])
    assert np.array_equal([covered(masks.part(at), 12) for at in range(4)], wanted)
    assert np.array_equal(span_areas(masks), wanted.sum(axis=1))


@given(arrays(np.int64, st.tuples(st.integers(0, 9), st.just(2)), elements=st.integers(0, 9)))
def test_components_equal_spreading_the_lowest_number(links):
    lowest = np.arange(10)
    for first, second in links.tolist() * len(links):
        lowest[[first, second]] = lowest[[first, second]].min()
    assert np.array_equal(components(10, links), lowest)


@given(maps, st.lists(st.integers(0, 4), max_size=5))
def test_places_and_planes_equal_numpy(ids, listed):
    runs = runs_from_array(ids)
    places = places_of(runs.ids, np.array(listed, np.int64))
    wanted = [listed.index(i) if i in listed else UNLISTED if i else VOID for i in runs.ids]
    assert places.tolist() == wanted
    planes = paint_planes(runs, places, len(listed))
    assert np.array_equal(planes, runs.paint(places) == np.arange(len(listed))[:, None, None])


@given(maps, st.lists(st.integers(-1, 4), max_size=4))
def test_a_list_is_exact_with_each_id_once(ids, listed):
    packed = pack_segments({"id": i, "category_id": 1} for i in listed)
    exact = sorted(listed) == sorted(set(ids.flat) - {0})
    assert lists_exactly(packed, runs_from_array(ids)) == exact
