"""The one-to-one choice of pairs with the largest sum of weights, by SciPy's solver."""

from __future__ import annotations

import numpy as np

from panopticeval.typedefs import Array

_SETTLING_ROUNDS = 8


def best_pairs(gt: Array, pred: Array, weights: Array) -> Array:
    """Which of these distinct pairs of rows are chosen. Weights are positive."""
    chosen, open_pairs = np.zeros(len(gt), np.bool_), np.arange(len(gt))
    # Touching cells link a whole volume into one problem, whose table would not fit in memory.
    # Settling the obvious pairs first cuts it into small ones.
    for _ in range(_SETTLING_ROUNDS):
        g, p, w = gt[open_pairs], pred[open_pairs], weights[open_pairs]
        sure = w > _best_rival(g, w) + _best_rival(p, w)
        chosen[open_pairs[sure]] = True
        open_pairs = open_pairs[~np.isin(g, g[sure]) & ~np.isin(p, p[sure])]
        if not sure.any():
            break
    if len(open_pairs):
        chosen[open_pairs] = _solved(gt[open_pairs], pred[open_pairs], weights[open_pairs])
    return chosen


def _best_rival(rows: Array, weights: Array) -> Array:
    """For each pair, the largest weight among the other pairs of its row."""
    best, second = np.zeros((2, rows.max(initial=0) + 1))
    np.maximum.at(best, rows, weights)
    leads = weights == best[rows]
    leads &= np.bincount(rows, leads, len(best))[rows] == 1
    np.maximum.at(second, rows[~leads], weights[~leads])
    return np.where(leads, second[rows], best[rows])


def _solved(gt: Array, pred: Array, weights: Array) -> Array:
    from scipy.optimize import linear_sum_assignment
    from scipy.sparse import coo_array, csgraph

    gt, pred = (np.unique(rows, return_inverse=True)[1].astype(np.int32) for rows in (gt, pred))
    size = 2 * len(gt)
    links = coo_array((weights, (gt, pred + len(gt))), (size, size))
    component = csgraph.connected_components(links, directed=False)[1][gt]
    order = np.argsort(component, kind="stable")
    chosen = np.zeros(len(gt), np.bool_)
    for members in np.split(order, np.flatnonzero(np.diff(component[order])) + 1):
        g, p = (np.unique(rows[members], return_inverse=True)[1] for rows in (gt, pred))
        table, partner = np.zeros((g.max() + 1, p.max() + 1)), np.full(g.max() + 1, -1)
        table[g, p] = weights[members]
        rows, columns = linear_sum_assignment(table, maximize=True)
        partner[rows] = columns
        chosen[members] = partner[g] == p
    return chosen
