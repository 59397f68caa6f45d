"""One side's masks in batches that can be sent to a worker, and their measurement there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from panopticeval.checks.findings import Finding, Reporter, Side
from panopticeval.checks.segments import check_groups, reconcile
from panopticeval.core.counting import Measures, measure
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged
from panopticeval.data.opening import Predictions, Truth
from panopticeval.io.png.decoding import read_masks
from panopticeval.io.workers import chunks, until_stopped
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import Array, ImageId

_NOTHING = Measures(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 4), np.int64))


@dataclass(frozen=True)
class Batch:
    """Some of the truth's images, with their masks and entries on one side."""

    side: Side
    json_path: str
    cwd: str  # another process may have another working directory
    images: Array  # places among the truth's annotations
    image_ids: list[ImageId]
    mask_paths: list[str | None]
    segments: Ragged
    categories: Categories

    def absolute(self, path: str) -> str:
        return os.path.join(self.cwd, path)

    def masks(self, report: Reporter) -> Iterator[Runs | None]:
        """Each image's runs, valid until the next; or None, which a finding explains."""
        paths = [path and self.absolute(path) for path in self.mask_paths]
        faults: list[Finding] = []
        masks = read_masks(paths, self.segments, Reporter(faults, self.side), self.image_ids)
        for path, (runs, _) in zip(self.mask_paths, until_stopped(masks), strict=True):
            if faults:
                report.findings.append(replace(faults.pop(), file=path))
            yield runs


def batches(truth: Truth, predictions: Predictions | None, workers: int | None) -> Iterator[Batch]:
    """The truth's own masks, or those of `predictions` where given."""
    masks, cwd = predictions or truth, os.getcwd()
    for span in chunks(len(truth.file.image_ids), workers):
        images = np.arange(span.start, span.stop)
        annotations = images if predictions is None else predictions.annotations[images]
        yield Batch(
            "gt" if predictions is None else "pred",
            str(masks.file.path),
            cwd,
            images,
            truth.file.image_ids[span.start : span.stop],
            [masks.mask_path(at) if at >= 0 else None for at in annotations.tolist()],
            masks.segments.take(images),
            truth.categories,
        )


class Measured(NamedTuple):
    found: Ragged  # rows of id, id and pixels, as `reconcile` takes them; void included
    boxes: Array  # of each found row
    segments: Ragged  # the real segments, with their areas counted


def measure_mask(runs: Runs | None) -> Measures:
    return _NOTHING if runs is None else measure(runs)


def check_batch(batch: Batch, measures: list[Measures], report: Reporter) -> Measured:
    """Apply the rules that scoring shares to a batch, given `measure_mask` of each image."""
    ids = Ragged.of([measured.ids for measured in measures])
    areas = np.concatenate([measured.areas for measured in measures])
    found = Ragged(np.stack([ids.rows, ids.rows, areas], axis=1), ids.offsets)
    # The entries of a mask that could not be read are left out, or each would be a finding too.
    listed = batch.segments.take(np.where(np.diff(ids.offsets), np.arange(len(measures)), -1))
    names, is_stuff = batch.categories.names, batch.categories.is_stuff
    segments = reconcile(listed, found, 0, batch.image_ids, is_stuff, report).segments
    check_groups(segments, batch.image_ids, names, is_stuff, report)
    return Measured(found, np.concatenate([measured.boxes for measured in measures]), segments)
