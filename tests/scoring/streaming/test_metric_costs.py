"""Work that must not be repeated, counted and not timed."""

import tracemalloc

import numpy as np
import pytest

import panopticeval as pe
from panopticeval.scoring.streaming import sides
from tests.support import CAT, CATEGORIES, DEMO, seg


def epoch(metric, items):
    metric.reset()
    for item in items:
        metric.update(pred=item.panoptic, image_id=item.image_id)
    return metric.compute()


@pytest.mark.parametrize("fits", ["all", "some"])
def test_a_truth_is_decoded_once_within_the_bound(monkeypatch, fits):
    dataset = pe.PanopticDataset(DEMO / "data.yaml")
    items, read, listing = list(dataset), [], dataset.listing
    sizes = [12 * len(item.panoptic.runs.ids) for item in items]
    if fits == "some":
        monkeypatch.setattr(sides, "TRUTH_BYTES", sum(sizes) // 2)
    monkeypatch.setattr(dataset, "listing", lambda at: read.append(at) or listing(at))
    metric = pe.PanopticQuality(dataset)
    first = epoch(metric, items)
    read.clear()
    assert epoch(metric, items) == first and first.pq == 1
    assert sum(sizes) - sum(sizes[at] for at in read) <= sides.TRUTH_BYTES
    assert not read if fits == "all" else 0 < len(read) < len(items)


def test_merging_a_video_does_not_go_through_the_frames_so_far():
    frame = pe.Panoptic(np.ones((1, 1), int), [seg(1, CAT)])
    total, other = pe.VideoPanopticQuality(CATEGORIES), pe.VideoPanopticQuality(CATEGORIES)
    total.update(pred=[frame] * 3000, gt=[frame] * 3000, video_id=range(3000), frame_id=[0] * 3000)
    other.update(pred=frame, gt=frame, video_id="new", frame_id=0)
    tracemalloc.start()
    total.merge(other)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000 and total.compute().pq == 1
