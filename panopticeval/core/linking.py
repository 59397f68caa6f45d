"""The connected components of a graph."""

from __future__ import annotations

import numpy as np

from panopticeval.core.jit import inlined, kernel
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
