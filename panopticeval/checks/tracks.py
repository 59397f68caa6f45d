"""Rules about ids that persist through a video."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.tables import Ragged, codes_of
from panopticeval.typedefs import Array, ImageId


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
    tracks = codes_of(_numbered(videos)[frames], segments.rows["id"])
    order = np.argsort(tracks, kind="stable")
    tracks, category = tracks[order], segments.rows["category"][order]
    changes = np.flatnonzero((tracks[1:] == tracks[:-1]) & (category[1:] != category[:-1])) + 1
    for change in changes[np.unique(tracks[changes], return_index=True)[1]]:
        segment_id = int(segments.rows["id"][order[change]])
        before, after = names[category[change - 1]], names[category[change]]
        message = f"id {segment_id} was {before!r} and becomes {after!r}."
        report(rules.TRACK_CHANGES_CATEGORY, message, image_ids[frames[order[change]]], segment_id)


def check_stuff_ids(
    segments: Ragged,
    image_ids: Sequence[ImageId],
    videos: Sequence[ImageId],
    names: Sequence[str],
    is_stuff: Array,
    report: Reporter,
) -> None:
    """Report, once for each video and category, stuff whose only id in a frame is not the one
    that it had before. Stuff in several segments has a rule of its own."""
    stuff = segments.keep(is_stuff[segments.rows["category"]] & ~segments.rows["crowd"])
    in_frame = codes_of(stuff.images, stuff.rows["category"])
    stuff = stuff.keep(np.bincount(in_frame)[in_frame] == 1)
    frames, category = stuff.images, stuff.rows["category"]
    regions = codes_of(_numbered(videos)[frames], category)
    order = np.argsort(regions, kind="stable")
    regions, ids = regions[order], stuff.rows["id"][order]
    changes = np.flatnonzero((regions[1:] == regions[:-1]) & (ids[1:] != ids[:-1])) + 1
    for change in changes[np.unique(regions[changes], return_index=True)[1]]:
        row, segment_id = order[change], int(ids[change])
        message = f"{names[category[row]]!r} had id {ids[change - 1]} and now has {segment_id}."
        report(rules.STUFF_CHANGES_ID, message, image_ids[frames[row]], segment_id)


def _numbered(videos: Sequence[ImageId]) -> Array:
    return np.unique(list(map(str, videos)), return_inverse=True)[1]
