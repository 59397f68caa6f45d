"""A digest of the truth that was scored, which no order or numbering of its parts changes.

It covers each segment's category, area and crowd flag, and which segments share an image or a
track. Stored results hold it, so it must never change.
"""

from __future__ import annotations

import zlib

import numpy as np

from panopticeval.core.tables import codes_of
from panopticeval.metrics.evaluation import Evaluation, id_ranks
from panopticeval.text import fold
from panopticeval.typedefs import Array


def truth_digest(evaluation: Evaluation, *, with_ids: bool = False) -> str:
    """`with_ids` also covers which id each image has, as pairing two results needs."""
    overlaps, gt = evaluation.overlaps, evaluation.overlaps.gt
    names = _checksums([fold(name) for name in evaluation.categories.names])
    kinds = _mixed(names)[gt.rows["category"]] + gt.rows["crowd"]
    segments = _mixed(_mixed(kinds) + gt.rows["area"].astype(np.int64).view(np.uint64))
    images = _sums(gt.images, segments, len(overlaps.image_ids))
    if with_ids:
        images += _mixed(_checksums(list(map(str, overlaps.image_ids))))
    total = _mixed(images).sum(keepdims=True)
    if evaluation.videos is not None:
        tracks = codes_of(id_ranks(evaluation.videos)[gt.images], gt.rows["id"])
        total += _mixed(_sums(tracks, segments, len(tracks))).sum()
    return f"{total[0] >> np.uint64(32):08x}"


def _checksums(texts: list[str]) -> Array:
    return np.array([zlib.crc32(t.encode(errors="surrogatepass")) for t in texts], np.uint64)


def _sums(groups: Array, values: Array, count: int) -> Array:
    sums = np.zeros(count, np.uint64)
    np.add.at(sums, groups, values)
    return sums


def _mixed(words: Array) -> Array:
    """SplitMix64's finaliser: each bit of a word moves half the bits of the result."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(factor)
    return words ^ (words >> np.uint64(31))
