"""VIPSeg's layout: COCO panoptic with images and annotations grouped by video."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from panopticeval.formats.coco_panoptic.writer import Layout
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.images import other_keys
from panopticeval.io.json_text import json_list, json_text
from panopticeval.typedefs import Record


class VideoLayout(Layout):
    """For a writer that is given each frame of `dataset`, in order and with the video's name
    before every id and file name."""

    def __init__(self, dataset: Dataset) -> None:
        images, videos = dataset.images, dataset.extra.get("videos")
        self._videos = dict(zip(images.ids, images.videos or (), strict=True))
        self._records = dict(zip(map(str, images.ids), images.records, strict=True))
        self._clips = {str(clip["video_id"]): clip for clip in clips_of(dataset)}
        listed = videos if isinstance(videos, list) else ()
        self._known = {str(v.get("video_id")): v for v in listed if isinstance(v, dict)}

    def records(self, image: Record, annotation: Record) -> tuple[Record, Record]:
        key, prefix = str(image["id"]), f"{self._videos[image['id']]}/"
        own_id = self._records[key].get("id", key.removeprefix(prefix))

        def within_video(record: Record, id_key: str) -> Record:
            return record | {id_key: own_id, "file_name": record["file_name"].removeprefix(prefix)}

        return within_video(image, "id"), within_video(annotation, "image_id")

    def lists(self, images: Sequence[str], annotations: Sequence[str]) -> dict[str, str]:
        places: dict[Any, list[int]] = {}
        for at, video in enumerate(self._videos.values()):
            places.setdefault(video, []).append(at)
        videos, annotated = [], []
        for video, own in places.items():
            head = {"video_id": video}
            known = other_keys(self._known.get(str(video), {}), ("images",))
            videos.append(_holding(known | head, "images", [images[at] for at in own]))
            clip = self._clips.get(str(video), {}) | head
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
