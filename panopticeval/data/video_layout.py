"""VIPSeg's layout: COCO panoptic with images and annotations grouped by video."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from panopticeval.data.writer import Layout
from panopticeval.formats.source import Source, other_keys
from panopticeval.io.json_text import json_list, json_text
from panopticeval.typedefs import Record


class VideoLayout(Layout):
    """For a writer that is given each frame of `source`, in order and with the video's name
    before every id and file name."""

    def __init__(self, source: Source) -> None:
        self._source, videos = source, source.extra.get("videos")
        self._videos = dict(zip(source.image_ids, source.videos or (), strict=True))
        given = videos if isinstance(videos, list) else ()
        self._clips = {str(clip["video_id"]): clip for clip in clips_of(source)}
        self._known = {str(v.get("video_id")): v for v in given if isinstance(v, dict)}

    def records(self, image: Record, annotation: Record) -> tuple[Record, Record]:
        key, prefix = str(image["id"]), f"{self._videos[image['id']]}/"
        own_id = self._source.images.get(key, {}).get("id", key.removeprefix(prefix))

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


def clips_of(source: Source) -> list[Record]:
    """Each video's entry in `annotations`, without its frames. A source that is no file has
    these in `extra`."""
    document = source.file.document if source.file else source.extra
    clips = document if isinstance(document, list) else document.get("annotations", ())
    return [other_keys(clip, ("annotations",)) for clip in clips]


def _holding(head: Record, key: str, texts: list[str]) -> str:
    return f'{json_text(head)[:-1]},"{key}":{json_list(texts)}}}'
