import io

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe
from panopticeval.core.runs import runs_from_array
from panopticeval.io.png import encoding


@pytest.mark.parametrize("band_pixels", [1, 30, 1000])
def test_a_mask_is_written_in_bands(monkeypatch, band_pixels):
    monkeypatch.setattr(encoding, "BAND_PIXELS", band_pixels)
    ids = np.random.default_rng(0).integers(0, 3, (6, 7)).repeat(2, axis=0)[1:] * 70001
    png = encoding.encode(runs_from_array(ids))
    assert np.array_equal(pe.rgb_to_ids(np.asarray(Image.open(io.BytesIO(png)))), ids)


def test_a_picture_is_written_exactly():
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    assert np.array_equal(Image.open(io.BytesIO(encoding.encode_picture(pixels))), pixels)
