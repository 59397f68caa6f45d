import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import panopticeval as pe
from tests.conversion_support import segments
from tests.support import CAT, CATEGORIES, DOG, SKY, image_pairs, seg


def components(ids, entries, categories):
    """The same mask with a segment for each connected piece of a thing, as a model might see it."""
    label = pytest.importorskip("scipy.ndimage").label
    things = {category["id"] for category in categories if category["isthing"]}
    numbered, found = np.zeros(ids.shape, np.int32), {}
    for entry in entries:
        mask, is_object = (
            ids == entry["id"],
            entry["category_id"] in things and not entry.get("iscrowd"),
        )
        pieces, count = label(mask) if is_object else (mask, int(mask.any()))
        for piece in range(1, count + 1):
            key = len(found) if is_object else (entry["category_id"], entry.get("iscrowd"))
            own = found.setdefault(
                key, seg(len(found) + 1, entry["category_id"], iscrowd=entry.get("iscrowd"))
            )
            numbered[pieces == piece] = own["id"]
    return numbered, list(found.values())


def cut(ids, entries, size, overlap, see=lambda *mask: mask):
    for top in range(0, max(1, ids.shape[0] - overlap), size - overlap):
        for left in range(0, max(1, ids.shape[1] - overlap), size - overlap):
            yield pe.Panoptic(*see(ids[top : top + size, left : left + size], entries)), (top, left)


def tile(rows, left, *categories):
    return pe.Panoptic(rows, [seg(at, c) for at, c in enumerate(categories, 1)]), (0, left)


def stitched(tiles, categories=CATEGORIES, **options):
    result = pe.stitch(tiles, categories, **options)
    return segments(result.data, result.segments_info)


@settings(max_examples=60)
@given(image_pairs(), st.integers(1, 4), st.integers(1, 5), st.randoms())
def test_cutting_and_stitching_keeps_connected_objects(pair, overlap, stride, random):
    ids, entries = components(*pair[0], CATEGORIES)
    tiles = list(cut(ids, entries, stride + overlap, overlap))
    random.shuffle(tiles)
    assert stitched(tiles) == segments(ids, entries)


@pytest.mark.parametrize("split_by_the_cut", [False, True])
def test_real_masks_survive_tiling(shared, split_by_the_cut):
    dataset = pe.PanopticDataset(shared / "coco/data.yaml")
    categories = dataset.categories
    see = {"see": lambda *mask: components(*mask, categories)} if split_by_the_cut else {}
    for at in range(12):
        panoptic = dataset[at].panoptic
        ids, entries = components(panoptic.data, panoptic.segments_info, categories)
        assert stitched(cut(ids, entries, 160, 24, **see), dataset) == segments(ids, entries)


def test_each_pixel_comes_from_the_tile_in_which_it_lies_deepest():
    result = pe.stitch([tile([[1] * 6], 0, CAT), tile([[0, 0, 1, 1, 0, 1]], 2, DOG)], CATEGORIES)
    assert result.to_semantic(0).tolist() == [[CAT] * 4 + [DOG, DOG, 0, DOG]]


@pytest.mark.parametrize(("threshold", "objects"), [(0.5, 2), (0.4, 1)])
def test_objects_unite_above_the_threshold(threshold, objects):
    tiles = [tile([[1, 1, 1, 0]], 0, CAT), tile([[0, 1, 1, 1]], 1, CAT)]
    assert len(stitched(tiles, threshold=threshold)) == objects


def test_whole_objects_that_one_tile_tells_apart_stay_apart():
    merged, apart = np.zeros((2, 3, 8), int)
    merged[1, 4:7], apart[1, 2:5] = 1, [1, 1, 2]
    tiles = [tile(merged, 0, CAT), tile(apart, 2, CAT, CAT)]
    assert pe.stitch(tiles, CATEGORIES).data[1].tolist() == [0, 0, 0, 0, 1, 1, 2, 0, 0, 0]


def test_padding_is_cut_off_and_gaps_are_void():
    full = pe.Panoptic(np.ones((3, 3), int), [seg(1, SKY, score=0.5, area=9)])
    result = pe.stitch([(full, (-1, -1)), (full, (1, 1)), (full, (0, 5))], CATEGORIES, shape=(3, 6))
    assert result.data.tolist() == [[1, 1, 0, 0, 0, 1], [1, 1, 1, 1, 0, 1], [0, 1, 1, 1, 0, 1]]
    assert result.segments_info == [seg(1, SKY, score=0.5, iscrowd=0)]


@pytest.mark.parametrize(
    ("tiles", "options", "words"),
    [
        ([], {}, "no tiles"),
        ([tile([[1]], 0, CAT), tile([[1]], 1, CAT)], {}, "touch but do not overlap"),
        ([tile([[1]], 0, CAT)[0]], {}, "Tile 0 should be"),
        ([tile([[1]], 0.5, CAT)], {}, "two integers"),
        ([tile([[1]], 4, CAT)], {"shape": (2, 2)}, "outside the image"),
        ([tile([[1]], 0, CAT)], {"shape": (10**6, 10**6)}, "past the limit"),
        ([tile([[1]], 0, 5)], {}, "class 5"),
        ([tile([[1]], 0, CAT)], {"threshold": 50}, "fraction"),
    ],
)
def test_bad_input_is_explained(tiles, options, words):
    with pytest.raises(pe.PanopticEvalError, match=words):
        pe.stitch(tiles, CATEGORIES, **options)


def test_the_shape_may_be_an_array():
    whole = pe.stitch([tile([[1, 1, 1]], 0, CAT)], CATEGORIES, shape=np.array([1, 2]))
    assert whole.data.tolist() == [[1, 1]]
