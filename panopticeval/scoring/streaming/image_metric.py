"""PQ from arrays, an image or a batch at a time."""

from __future__ import annotations

from typing import Any

from panopticeval.calls import public
from panopticeval.formats.panoptic import as_panoptic
from panopticeval.scoring.streaming.metric import StreamingMetric, as_batch, as_ids, one_each


class PanopticQuality(StreamingMetric):
    """`score` for a training loop: the same result to the last bit, from masks in memory.

    `categories` is a list of COCO category dicts, whose ids the masks carry, or a PanopticDataset.
    `options` are those of `score`, such as `metrics`, `iou`, `protocol` and `missing`. Only
    overlaps are kept. Use one metric for each thread or process, and `merge` them.

    A benchmark's protocol brings its own categories, and `update` then also takes its own arrays.
    """

    _kind = "image"

    @public
    def update(self, *, pred: Any, gt: Any = None, image_id: Any = None) -> None:
        """Add one Panoptic, or a list of them of any sizes. If any is refused, none is added.

        An `image_id` that was seen before counts once; without ids every update counts. A metric
        built from a dataset reads `gt` by `image_id` where it is left out.
        """
        pred, gt = self._as_images(pred, "pred"), self._as_images(gt, "gt")
        preds = list(map(as_panoptic, as_batch(pred)))
        gts = one_each(gt, len(preds), "gt")
        if image_id is None:
            self._ledger.unnamed += list(map(self._record, preds, gts))
        else:
            ids = one_each(as_ids(image_id, "image_id"), len(preds), "image_id")
            self._ledger.add(map(self._named, preds, gts, ids))
        self._ledger.note_post_processing(preds)
