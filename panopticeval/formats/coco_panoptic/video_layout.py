"""VIPSeg's layout: COCO panoptic with images and annotations grouped by video."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from panopticeval.formats.dataset import Dataset
from panopticeval.formats.images import other_keys
from panopticeval.io.json_text import json_list, json_text
from panopticeval.typedefs import Record


def video_lists(
    dataset: Dataset, images: Sequence[str], annotations: Sequence[str]
) -> dict[str, str]:
    """Top-level values as JSON text, from the texts of the records of its frames, in order."""
    listed = dataset.extra.get("videos")
    listed = listed if isinstance(listed, list) else []
    known = {str(video.get("video_id")): video for video in listed if isinstance(video, dict)}
    clips = {str(clip["video_id"]): clip for clip in clips_of(dataset)}
    places: dict[Any, list[int]] = {}
    for at, video in enumerate(dataset.images.videos or ()):
        places.setdefault(video, []).append(at)
    videos, annotated = [], []
    for video, own in places.items():
        head = {"video_id": video}
        further = other_keys(known.get(str(video), {}), ("images",))
        videos.append(_holding(further | head, "images", [images[at] for at in own]))
        clip = clips.get(str(video), {}) | head
        annotated.append(_holding(clip, "annotations", [annotations[at] for at in own]))
    return {"videos": json_list(videos), "annotations": json_list(annotated)}


def clips_of(dataset: Dataset) -> list[Record]:
    """Each video's entry in `annotations`, without its frames. A dataset that is no file has
    these in `extra`."""
    document = dataset.file.document if dataset.file else dataset.extra
    clips = document if isinstance(document, list) else document.get("annotations", ())
    return [other_keys(clip, ("annotations",)) for clip in clips]


def _holding(head: Record, key: str, texts: list[str]) -> str:
    return f'{json_text(head)[:-1]},"{key}":{json_list(texts)}}}'
