"""The connected components of a graph, and of a mask."""

from __future__ import annotations

import numpy as np

from panopticeval.core.jit import inlined, kernel
from panopticeval.core.runs import Runs
from panopticeval.typedefs import Array


def components(count: int, links: Array) -> Array:
    """The lowest number that each of `count` is linked to, however indirectly, by (n, 2) links."""
    parents = np.arange(count, dtype=np.int64)
    _link(np.ascontiguousarray(links, np.int64), parents)
    return parents


@inlined
def _root(parents: Array, number: int) -> int:
    while parents[number] != number:
        parents[number] = parents[parents[number]]
        number = parents[number]
    return number


@kernel
def _link(links: Array, parents: Array) -> int:
    for link in range(len(links)):
        first, second = _root(parents, links[link, 0]), _root(parents, links[link, 1])
        parents[max(first, second)] = min(first, second)
    for number in range(len(parents)):
        parents[number] = parents[parents[number]]  # a parent is lower, so already done
    return 0


def pieces(runs: Runs) -> Array:
    """For each run of an image, the first run of its piece: pixels of one id that touch, if only
    at a corner."""
    width, stops = runs.shape[1], runs.ends.astype(np.int64)
    starts = stops - runs.lengths
    # The span of the row above that each run touches; in the first row, none.
    left = starts - width - (starts % width > 0)
    right = stops - width + (stops % width > 0)
    first = stops.searchsorted(left, "right")
    counts = np.where(starts < width, 0, stops.searchsorted(right) + 1 - first)
    lower = np.repeat(np.arange(len(stops)), counts)
    upper = np.arange(len(lower)) + np.repeat(first - np.cumsum(counts) + counts, counts)
    links = np.stack([lower, upper], axis=1)
    return components(len(stops), links[runs.ids[lower] == runs.ids[upper]])
