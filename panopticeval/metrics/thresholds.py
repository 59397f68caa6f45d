"""Drop predicted segments by score and area, as erasing them from the masks would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase, Text
from panopticeval.core.counting import VOID
from panopticeval.core.tables import Overlaps, Ragged
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import Array


def is_dropped(
    segments: Array, categories: Categories, min_score: float | None, min_area: int
) -> Array:
    """For SEGMENT rows with counted areas. Background stays, and so does a missing score."""
    low = segments["score"] < (-np.inf if min_score is None else min_score)
    return (low | (segments["area"] < min_area)) & ~categories.is_background[segments["category"]]


def unscored(segments: Array, categories: Categories) -> Array:
    """The rows that need a score and lack one. Many models score only things, so stuff needs
    none, unless there are no things."""
    is_stuff, category = categories.is_stuff, segments["category"]
    needs = ~categories.is_background if is_stuff[:-1].all() else ~is_stuff
    return np.flatnonzero(needs[category] & ~np.isfinite(segments["score"]))


def require_scores(
    pred: Ragged,
    image_ids: Sequence[Any],
    categories: Categories,
    purpose: str | Option,
    *remedies: Text,
) -> None:
    rows = unscored(pred.rows, categories)
    if len(rows):
        image_id = image_ids[pred.images[rows[0]]]
        where = "" if image_id is None else f" of image {image_id!r}"
        segment = f"id {pred.rows['id'][rows[0]]}{where}"
        cause = Phrase(purpose, f" needs each thing's score, but {segment} has none.")
        raise PanopticEvalError(cause, "Add a score to each entry of segments_info.", *remedies)


def erased(overlaps: Overlaps, dropped: Array) -> Overlaps:
    """With the pixels of these predicted rows turned to void."""
    if not dropped.any():
        return overlaps
    rows = np.arange(len(overlaps.gt.rows)), np.where(dropped, VOID, np.cumsum(~dropped) - 1)
    return replace(
        overlaps,
        pred=overlaps.pred.keep(~dropped),
        pairs=overlaps.pairs.renumber(*rows),
        bands=overlaps.bands and overlaps.bands.renumber(*rows),
    )
