"""VIPSeg's layout: COCO panoptic with images and annotations grouped by video."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from panopticeval.data.writer import Layout, json_list, json_text
from panopticeval.formats.source import Picture, other_keys
from panopticeval.typedefs import Record


class VideoLayout(Layout):
    """For a writer that is given one image for each of `frames`, in their order and with the
    video's name before every id and file name. `videos` are the source's, for their other keys."""

    def __init__(self, frames: Sequence[Picture], videos: Any) -> None:
        self._frames = {frame.image_id: frame for frame in frames}
        given = videos if isinstance(videos, list) else ()
        self._known = {str(v.get("video_id")): v for v in given if isinstance(v, dict)}

    def records(self, image: Record, annotation: Record) -> tuple[Record, Record]:
        frame = self._frames[image["id"]]
        prefix = f"{frame.video}/"
        own_id = frame.image.get("id", str(frame.image_id).removeprefix(prefix))

        def within_video(record: Record, id_key: str) -> Record:
            return record | {id_key: own_id, "file_name": record["file_name"].removeprefix(prefix)}

        return within_video(image, "id"), within_video(annotation, "image_id")

    def lists(self, images: Sequence[str], annotations: Sequence[str]) -> dict[str, str]:
        places: dict[Any, list[int]] = {}
        for at, frame in enumerate(self._frames.values()):
            places.setdefault(frame.video, []).append(at)
        videos, annotated = [], []
        for video, own in places.items():
            head = {"video_id": video}
            known = other_keys(self._known.get(str(video), {}), ("images",))
            videos.append(_holding(known | head, "images", [images[at] for at in own]))
            annotated.append(_holding(head, "annotations", [annotations[at] for at in own]))
        return {"videos": json_list(videos), "annotations": json_list(annotated)}


def _holding(head: Record, key: str, texts: list[str]) -> str:
    return f'{json_text(head)[:-1]},"{key}":{json_list(texts)}}}'
