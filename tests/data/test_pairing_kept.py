"""Keeping some images must not hand them the predictions of the others."""

import shutil

import numpy as np
import pytest
from PIL import Image

import panopticeval as pe

OPTIONS = {"from_format": "label-maps", "category": "cell", "binary": "connected"}


def write(path, row):
    mask = np.zeros((8, 8), np.uint8)
    mask[row : row + 3] = 1
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(mask).save(path)


@pytest.mark.parametrize("given", ["pred/B", "pred.zip"])
def test_a_name_that_two_folders_share_pairs_only_with_its_own(tmp_path, given):
    for name, row in (("gt/A/1.png", 0), ("gt/B/1.png", 4), ("pred/B/1.png", 4)):
        write(tmp_path / name, row)
    shutil.make_archive(tmp_path / "pred", "zip", tmp_path / "pred")
    inputs = tmp_path / "gt", tmp_path / given
    assert pe.score(*inputs, keep_images=["B/1"], **OPTIONS).pq == 1
    with pytest.raises(pe.PanopticEvalError, match="fits image A/1, and also one that was left"):
        pe.score(*inputs, keep_images=["A/1"], **OPTIONS)


def test_a_name_of_its_own_needs_no_folder(tmp_path):
    for name, row in (("gt/A/1.png", 0), ("gt/B/2.png", 4), ("pred/1.png", 0)):
        write(tmp_path / name, row)
    assert pe.score(tmp_path / "gt", tmp_path / "pred", keep_images=["A/1"], **OPTIONS).pq == 1
