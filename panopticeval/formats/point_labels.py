"""LiDAR scans: one number for each point, which holds its class and its instance."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from panopticeval.checks import rules
from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs
from panopticeval.formats.journal import Journal
from panopticeval.formats.label_arrays import Labelled, label_runs, wrong
from panopticeval.text import some
from panopticeval.typedefs import Array

_NO_POINTS = Runs((0,), np.empty(0, np.int32), np.empty(0, np.int64))


def label_points(
    values: Array,
    class_of: Callable[[int], int],
    category_of: Mapping[int, int],
    journal: Journal,
    remedy: str,
) -> Labelled:
    """Each whole value is a segment, unless its class has category 0 and so is void."""
    if values.ndim != 1:
        raise wrong(journal, f"has shape {values.shape}, and not one number for each point.")
    if not len(values):
        return _NO_POINTS, []
    runs = label_runs(values, journal)
    classes = {value: class_of(value) for value in sorted(measure(runs).ids.tolist())}
    if unknown := sorted(set(classes.values()) - category_of.keys()):
        message = f"holds class {some(unknown)}, which the benchmark lacks."
        raise journal.refusal(rules.UNKNOWN_LABEL, message, remedy=remedy)
    categories = {value: category_of[label] for value, label in classes.items()}
    if void := [value for value, category in categories.items() if value and not category]:
        runs = runs.relabel(runs.ids * ~np.isin(runs.ids, void))
    return runs, [{"id": value, "category_id": c} for value, c in categories.items() if c]
