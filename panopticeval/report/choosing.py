"""Which examples a page of limited size pictures."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from panopticeval.report.faults import TP, Faults
from panopticeval.typedefs import Array

ESSENTIAL = -1.0  # the turn of what is pictured at any cost


def turns_of(faults: Faults, quality: Array, slices: Sequence[Array]) -> Array:
    """When each fault is to be pictured. Each number on the page lists its faults, the costliest
    first, and the lists take turns, each at its own pace.

    `quality` is each category's PQ, and `slices` hold each image's value of a field.
    """
    segments = faults.segments
    category, outcome, cause, size = (segments[k] for k in ("category", "outcome", "cause", "size"))

    def within(*keys: Array) -> Array:
        return ranks(faults.model, *keys)

    # Bad categories get more, and loose outlines fewer than false positives and negatives.
    slowness = (0.5 + quality[category]) * np.where(outcome == TP, 3, 1)
    pair, counts = faults.confusion, np.bincount(faults.confusion)
    commonness = np.argsort(np.argsort(-counts, kind="stable"))[pair]
    turns = [
        np.where(ranks(category) == 0, ESSENTIAL, np.inf),
        within(category, outcome) * slowness,
        (within(category, cause) + 1.5) * slowness,
        within(cause, outcome) / 6,
        within(size, cause) / 1.5,
        within() / 12,
        np.where(pair > 0, within(pair) / 3 + commonness / 12, np.inf),
        np.where(faults.is_alone, within(faults.is_alone) / 12, np.inf),
        *(within(values[segments["image"]]) * _crowding(values) for values in slices),
    ]
    found = np.full(faults.fault.max(initial=-1) + 1, np.inf)
    np.minimum.at(found, faults.fault, np.minimum.reduce(turns))
    return found


def choose(turns: Array, images: Array, most: int, most_images: int) -> Array:
    """The places of the first `most` turns, passing over those that need one image too many.
    Essential ones are never left out."""
    order = np.argsort(turns, kind="stable")
    essential = int(np.count_nonzero(turns == ESSENTIAL))
    distinct, first = np.unique(images[order], return_index=True)
    opened = distinct[np.argsort(first)][: max(most_images, np.count_nonzero(first < essential))]
    return order[np.isin(images[order], opened)][: max(most, essential)]


def _crowding(values: Array) -> float:
    """Many slices get fewer examples each."""
    return max(0.25, (values.max(initial=0) + 1) / 80)


def ranks(*keys: Array) -> Array:
    """How many earlier rows have the same keys."""
    code = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        code = code * (int(key.max(initial=0)) + 1) + key
    order = np.argsort(code.astype(np.min_scalar_type(code.max(initial=0))), kind="stable")
    ordered, found = code[order], np.empty(len(code), np.int64)
    found[order] = np.arange(len(code)) - ordered.searchsorted(ordered)
    return found
