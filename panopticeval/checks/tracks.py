"""Rules about ids that persist through a video."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.tables import Ragged, codes_of
from panopticeval.typedefs import ImageId


def check_tracks(
    segments: Ragged,
    image_ids: Sequence[ImageId],
    videos: Sequence[ImageId],
    names: Sequence[str],
    report: Reporter,
) -> None:
    """Report each track's first change of category. Categories in `segments` are positions."""
    segments = segments.keep(segments.rows["category"] >= 0)
    frames = segments.images
    tracks = codes_of(
        np.unique(list(map(str, videos)), return_inverse=True)[1][frames], segments.rows["id"]
    )
    order = np.argsort(tracks, kind="stable")
    tracks, category = tracks[order], segments.rows["category"][order]
    changes = np.flatnonzero((tracks[1:] == tracks[:-1]) & (category[1:] != category[:-1])) + 1
    for change in changes[np.unique(tracks[changes], return_index=True)[1]]:
        segment_id = int(segments.rows["id"][order[change]])
        before, after = names[category[change - 1]], names[category[change]]
        message = f"id {segment_id} was {before!r} and becomes {after!r}."
        report(rules.TRACK_CHANGES_CATEGORY, message, image_ids[frames[order[change]]], segment_id)
