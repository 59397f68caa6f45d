"""VPQ and STQ from arrays, a frame or a clip at a time."""

from __future__ import annotations

from typing import Any

from panopticeval.calls import public
from panopticeval.formats.panoptic import as_panoptic
from panopticeval.scoring.streaming.metric import StreamingMetric, as_batch, as_ids, one_each


class VideoPanopticQuality(StreamingMetric):
    """As PanopticQuality, adding VPQ (the option `windows` chooses its windows) and STQ.

    A segment id is a track: it must name one object throughout its video. Frames may arrive in
    any order. They are scored in the dataset's order or, without one, in that of their ids, with
    numbers compared as numbers.
    """

    _kind = "video"

    @public
    def update(self, *, pred: Any, gt: Any = None, video_id: Any, frame_id: Any) -> None:
        """Add one frame or a list of them; one `video_id` may stand for the whole list.

        Frame ids need be unique only within their video.
        """
        pred, gt = self._as_images(pred, "pred"), self._as_images(gt, "gt")
        preds = list(map(as_panoptic, as_batch(pred)))
        gts = one_each(gt, len(preds), "gt")
        frames = one_each(as_ids(frame_id, "frame_id"), len(preds), "frame_id")
        given = list(map(str, as_ids(video_id, "video_id")))
        videos = one_each(given * len(preds) if len(given) == 1 else given, len(preds), "video_id")
        ids = [f"{video}/{frame}" for video, frame in zip(videos, frames, strict=True)]
        self._ledger.add(map(self._named, preds, gts, ids, videos))
        self._ledger.note_post_processing(preds)
