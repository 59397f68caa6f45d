import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from panopticeval.core.painting import column_spans, stencil_spans

pytestmark = pytest.mark.kernels
SHIFTS = st.integers(-20, 20)


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=20), elements=st.integers(0, 2)),
    SHIFTS,
    SHIFTS,
    st.sampled_from("CF"),
)
def test_a_stencil_covers_the_pixels_that_pasting_it_would(patch, left, top, order):
    canvas = np.zeros((80, 80), bool)
    canvas[30 + top :, 30 + left :][: patch.shape[0], : patch.shape[1]] = patch
    covered = np.zeros(17 * 13, bool)
    spans = stencil_spans(np.asarray(patch, order=order), left, top, (17, 13))
    for start, stop in spans:
        assert 0 <= start < stop <= len(covered) and not covered[start:stop].any()
        covered[start:stop] = True
    assert np.array_equal(covered.reshape(13, 17).T, canvas[30:47, 30:43])
    by_rows = np.flatnonzero(np.diff(patch.ravel() != 0, prepend=False, append=False))
    same = column_spans(by_rows.reshape(-1, 2), patch.shape[1], left, top, (17, 13))
    assert np.array_equal(same, spans)


def test_stripes_need_more_spans_than_most_shapes():
    patch = np.tile([[1], [0]], (50, 3))
    assert stencil_spans(patch, 0, 0, (100, 3)).tolist() == [[n, n + 1] for n in range(0, 300, 2)]
