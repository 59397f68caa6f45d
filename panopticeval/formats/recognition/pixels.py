"""Whether the values of bare label images are objects or classes, from a sample of them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.linking import pieces
from panopticeval.formats import label_images
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.label_values import WHITE
from panopticeval.io.png.container import PngError

Meaning = Literal["objects", "classes", "foreground", "divided", "colours", "bitmasks", "unclear"]

DIVISORS = (1000, 256, 10000, 65536, 100)
_MANY = 8  # values in one image; so many classes are hardly ever each in one piece
_NEARLY_ALL, _FEW = 0.9, 0.6  # shares of the values that are one piece


class Sample(NamedTuple):
    """One image's values other than 0."""

    values: list[int]
    whole: int  # how many of them are one piece
    is_coloured: bool = False
    is_picture: bool = False  # a photograph, or a mask that was saved with loss
    is_wide: bool = False  # its pixels have 16 bits
    uses_alpha: bool = False  # for more than to hide the background

    @property
    def counts_up(self) -> bool:
        return self.values == list(range(1, len(self.values) + 1))


def sample_of(file: Path) -> Sample | None:
    """None if it cannot be read, which its reader will explain."""
    with contextlib.suppress(PanopticEvalError, PngError, OSError):
        return _sample(str(file), ImageLog(Reporter([])))
    return None


def _sample(file: str, log: ImageLog) -> Sample:
    try:
        runs, is_coloured = label_images.read_labels(file, log), False
    except PanopticEvalError:
        runs, is_coloured = label_images.read_colours(file, log)
    if not is_coloured and label_images.is_smoothed_foreground(runs):
        return Sample([255], 0)
    values = [value for value in label_images.areas_of(runs) if value]
    if len(values) > 4 * _MANY and np.median(runs.lengths[runs.ids != 0]) < 2:
        return Sample(values, 0, is_coloured, is_picture=True)
    if not is_coloured and len(values) > 1 and values[-1] in WHITE and values[-2] < 128:
        values.pop()  # void, by custom
    ids, counts = np.unique(runs.ids[np.unique(pieces(runs))], return_counts=True)
    whole = int(np.count_nonzero(np.isin(ids, values) & (counts == 1)))
    if is_coloured:
        return Sample(values, whole, is_coloured, uses_alpha=_uses_alpha(file, log))
    is_wide = file.lower().endswith(".png") and label_images.white_of(file) == 65535
    return Sample(values, whole, is_wide=is_wide)


def _uses_alpha(file: str, log: ImageLog) -> bool:
    with contextlib.suppress(PanopticEvalError):  # it has no alpha
        return len(np.unique(label_images.read_channels(file, log, alpha=True).ids >> 24)) > 2
    return False


def meaning_of(samples: Sequence[Sample]) -> Meaning:
    samples = [sample for sample in samples if sample.values]
    values = {value for sample in samples for value in sample.values}
    total = sum(len(sample.values) for sample in samples)
    if not total:
        return "unclear"
    whole = sum(sample.whole for sample in samples) / total
    recur = len(samples) > 1 and len(values) <= 0.6 * total
    if any(sample.uses_alpha for sample in samples):
        return "bitmasks"
    if any(sample.is_coloured for sample in samples):
        is_two_channel = max(values) < 1 << 16 and all(value >> 8 < 64 for value in values)
        are_classes = (recur or whole <= _FEW) and len(values) < 256 and not is_two_channel
        return "classes" if are_classes else "colours"
    if len(values) == 1:
        return "foreground"
    if divisor_of(samples) is not None and (max(values) > 255 or whole >= _NEARLY_ALL):
        return "divided"
    counts = {len(sample.values) for sample in samples}
    count_up = all(sample.counts_up for sample in samples)
    if whole >= _NEARLY_ALL and (max(counts) >= _MANY or (count_up and len(counts) > 2)):
        return "objects"
    if whole >= _NEARLY_ALL and count_up and all(sample.is_wide for sample in samples):
        return "objects"
    if count_up and (len(counts) > 1 or len(samples) < 3):  # objects that others may cut in two
        return "objects" if whole > _FEW and max(counts) >= 2 * _MANY else "unclear"
    has_gaps = 2 * sum(not sample.counts_up for sample in samples) >= len(samples)
    has_evidence = total >= 4 and max(values) < 256
    if has_evidence and (whole <= _FEW or (recur and has_gaps and whole < _NEARLY_ALL)):
        return "classes"
    return "unclear"


def divisor_of(samples: Sequence[Sample]) -> int | None:
    """N, where the values lie in short stretches above multiples of it: class × N + instance."""
    values = {value for sample in samples for value in sample.values}
    longest = max((len(sample.values) for sample in samples), default=0)
    for divisor in DIVISORS:
        large = [value for value in values if value >= divisor and value not in WHITE]
        most = min(2 * longest + 1, divisor // 2)
        is_sparse = longest < divisor // 2
        if large and is_sparse and all(value % divisor <= most for value in large):
            return divisor
    return None
