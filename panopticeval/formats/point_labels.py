"""LiDAR scans: one number for each point, which holds its class and its instance."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs
from panopticeval.formats.journal import Journal
from panopticeval.formats.label_arrays import Labelled, label_runs, wrong
from panopticeval.typedefs import Array

_NO_POINTS = Runs((0,), np.empty(0, np.int32), np.empty(0, np.int64))


def label_points(
    values: Array, categorise: Callable[[list[int], Journal], list[int]], journal: Journal
) -> Labelled:
    """Each whole value is a segment, unless `categorise` gives it 0, for void."""
    if values.ndim != 1:
        raise wrong(journal, f"has shape {values.shape}, and not one number for each point.")
    if not len(values):
        return _NO_POINTS, []
    runs = label_runs(values, journal)
    found = sorted(measure(runs).ids.tolist())
    categories = dict(zip(found, categorise(found, journal), strict=True))
    if void := [value for value, category in categories.items() if value and not category]:
        runs = runs.relabel(runs.ids * ~np.isin(runs.ids, void))
    return runs, [{"id": value, "category_id": c} for value, c in categories.items() if c]
