"""VIPSeg's layout: COCO panoptic with images and annotations grouped by video."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.io.outputs import write_durably
from panopticeval.io.writer import PanopticWriter
from panopticeval.tools.conversion.base import Picture, Record, other_keys


class VideoWriter(PanopticWriter):
    """Takes one image for each of `frames`, in their order and with the video's name before
    every id and file name, and regroups the JSON before it appears."""

    def __init__(self, frames: Sequence[Picture], *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if self.path.suffix.lower() != ".json":
            raise PanopticEvalError(f"Videos are written as a .json, which {self.path} is not.")
        self._frames = frames

    def _finish(self, kind: type[BaseException] | None, *error: Any) -> None:
        super()._finish(kind, *error)
        if kind is None:
            grouped = _grouped(json.loads(self._main.read_bytes()), self._frames)
            write_durably(self._main, json.dumps(grouped, separators=(",", ":")).encode())


def _grouped(flat: Record, frames: Sequence[Picture]) -> Record:
    given = flat["videos"] if isinstance(flat.get("videos"), list) else ()
    known = {str(v.get("video_id")): v for v in given if isinstance(v, dict)}
    videos: dict[Any, Record] = {}
    annotations: dict[Any, Record] = {}
    for frame, image, annotation in zip(frames, flat["images"], flat["annotations"], strict=True):
        video, prefix = frame.video, f"{frame.video}/"
        if video not in videos:
            videos[video] = {**known.get(str(video), {}), "video_id": video, "images": []}
            annotations[video] = {"video_id": video, "annotations": []}
        own_id = frame.image.get("id", str(frame.image_id).removeprefix(prefix))
        for record, id_key in ((image, "id"), (annotation, "image_id")):
            record |= {id_key: own_id, "file_name": record["file_name"].removeprefix(prefix)}
        videos[video]["images"].append(image)
        annotations[video]["annotations"].append(annotation)
    grouped = {"videos": [*videos.values()], "annotations": [*annotations.values()]}
    return other_keys(flat, ("images",)) | grouped
