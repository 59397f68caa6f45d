"""LiDAR scans: one number for each point, which holds its class and its instance.

A scan becomes a mask of one row, which every command can handle.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs
from panopticeval.formats.journal import Journal
from panopticeval.formats.label_arrays import Labelled, label_runs, wrong
from panopticeval.typedefs import Array


def label_points(
    values: Array, categorise: Callable[[list[int], Journal], list[int]], journal: Journal
) -> Labelled:
    """Each whole value is a segment, unless `categorise` gives it 0, for void."""
    if values.ndim != 1:
        raise wrong(journal, f"has shape {values.shape}, and not one number for each point.")
    if not len(values):
        return Runs.filled((1, 1)), []  # a mask needs a pixel, and a void one counts nowhere
    runs = label_runs(values, journal)._replace(shape=(1, len(values)))
    found = sorted(measure(runs).ids.tolist())
    categories = dict(zip(found, categorise(found, journal), strict=True))
    if void := [value for value, category in categories.items() if value and not category]:
        runs = runs.relabel(runs.ids * ~np.isin(runs.ids, void))
    return runs, [{"id": value, "category_id": c} for value, c in categories.items() if c]
