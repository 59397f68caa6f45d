"""The one-to-one choice of pairs with the largest sum of weights, by SciPy's sparse solver."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csgraph, csr_array

from panopticeval.typedefs import Array

_PAIRS_AT_ONCE = 1000  # the solver takes quadratic time, also on parts that are not linked


def best_pairs(gt: Array, pred: Array, weights: Array) -> Array:
    """Which of these distinct pairs of rows are chosen. Weights are positive."""
    chosen, (g, p) = np.zeros(len(gt), np.bool_), _from_zero(gt, pred)
    if not len(gt):
        return chosen
    links = csr_array((weights, (g, p + len(g))), (2 * len(g), 2 * len(g)))
    part = csgraph.connected_components(links, directed=False)[1][g]
    order = np.argsort(part, kind="stable")
    cuts = np.unique(np.searchsorted(part[order], part[order[::_PAIRS_AT_ONCE]]))
    for members in np.split(order, cuts[1:]):
        rows, columns = _from_zero(g[members], p[members])
        chosen[members] = _solved(rows, columns, weights[members])
    return chosen


def _from_zero(*sides: Array) -> list[Array]:
    return [np.unique(rows, return_inverse=True)[1].astype(np.int32) for rows in sides]


def _solved(gt: Array, pred: Array, weights: Array) -> Array:
    # The solver pairs every truth, so each gets a spare partner. A weight of 0 would be no pair.
    truths = np.arange(gt.max() + 1, dtype=np.int32)
    cells = np.append(gt, truths), np.append(pred, truths + pred.max() + 1)
    table = csr_array((np.append(1 + weights, np.ones(len(truths))), cells))
    return csgraph.min_weight_full_bipartite_matching(table, maximize=True)[1][gt] == pred
