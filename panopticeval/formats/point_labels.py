"""LiDAR scans: one number for each point, which holds its class and its instance.

A scan becomes a mask of one row, which every command can handle.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from panopticeval.core.counting import places_of
from panopticeval.core.runs import Runs
from panopticeval.formats.journal import Journal
from panopticeval.formats.label_arrays import Labelled, ids_in, label_runs, segment_rows, wrong
from panopticeval.typedefs import Array


def label_points(
    values: Array, categorise: Callable[[list[int], Journal], list[int]], journal: Journal
) -> Labelled:
    """Each whole value is a segment, unless `categorise` gives it 0, for void."""
    if values.ndim != 1:
        raise wrong(journal, f"has shape {values.shape}, and not one number for each point.")
    # A mask needs a pixel, and a void one counts nowhere.
    runs = label_runs(values[None], journal) if len(values) else Runs.filled((1, 1))
    ids = ids_in(runs)
    categories = np.array(categorise(ids.tolist(), journal), np.int64)
    if not categories.all():
        ids, categories = ids[categories > 0], categories[categories > 0]
        runs = runs.relabel(runs.ids * (places_of(runs.ids, ids) >= 0))
    return runs, segment_rows(ids, categories)
