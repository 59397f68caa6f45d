import pytest

import panopticeval as pe
from tests.scoring.test_video_files import write_videos
from tests.support import CAT, SKY, seg


def test_the_frames_of_a_video_are_held_out_together(tmp_path):
    """The small cat is invented in one video and real in the other, so each misleads the other."""
    ids = [[1, 1, 1, 1, 2, 3, 3, 3]]
    two_cats = (ids, [seg(1, CAT), seg(2, CAT), seg(3, SKY)])
    one_cat = ([[1, 1, 1, 1, 3, 3, 3, 3]], [seg(1, CAT), seg(3, SKY)])
    gt, pred = write_videos(tmp_path, [[(one_cat, two_cats)] * 5, [(two_cats, two_cats)] * 5])
    cat = 10 / (10 + 5 / 2 + 5 / 2)  # the invented ones stay, and the real ones are dropped
    sky = (3 / 4 + 1) / 2
    assert pe.tune(gt, pred, area_only=True).held_out == pytest.approx((cat + sky) / 2)
