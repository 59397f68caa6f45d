"""Erase the segments that `--min-score` and `--min-area` drop, as `score` leaves them out."""

from __future__ import annotations

import numpy as np

from panopticeval.core.tables import Ragged
from panopticeval.data.panoptic import Panoptic
from panopticeval.formats.journal import Journal
from panopticeval.metrics.thresholds import is_dropped, require_scores
from panopticeval.schema.categories import Categories, positions
from panopticeval.schema.reading import Writing


def without_dropped(
    panoptic: Panoptic, categories: Categories, writing: Writing, journal: Journal
) -> Panoptic:
    rows, position_of = panoptic.segments.copy(), positions(categories.ids)
    areas = panoptic.measures.area_by_id()
    rows["area"] = [areas[segment_id] for segment_id in rows["id"].tolist()]
    rows["category"] = [position_of[raw] for raw in rows["category"].tolist()]
    if writing.min_score is not None:
        require_scores(Ragged.of([rows]), [journal.image_id], categories, "--min-score")
    low = is_dropped(rows, categories, writing.min_score, 0)
    small = is_dropped(rows, categories, None, writing.min_area) & ~low
    for cause, chosen in (("low_score", low), ("small", small)):
        journal.lose(cause, int(np.count_nonzero(chosen)), int(rows["area"][chosen].sum()))
    gone = dict.fromkeys(rows["id"][low | small].tolist(), 0)
    entries = [entry for entry in panoptic.segments_info if entry["id"] not in gone]
    return Panoptic.from_runs(panoptic.listing.runs.remap(gone), entries) if gone else panoptic
