"""ScanNet and S3DIS, as OneFormer3D scores them through mmdetection3d."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from typing_extensions import Self

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.checks.remedies import FILE, Option, Phrase
from panopticeval.data.pairing import Pairing
from panopticeval.formats.label_arrays import is_no_segment
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.thresholds import erased
from panopticeval.protocols.base import Choice, Official, all_images, predicted_groups
from panopticeval.protocols.points import add_semantic, kitti_keys
from panopticeval.schema.options import Options

_ALL_SCANS, _SPLIT_SIZES = 1513, (312, 1201)  # of ScanNet: val and train
_RENAMED = {"pq_mean": "pq", "iou_mean": "miou"}


class Rooms(Official):
    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        """Predicted points without an instance are no segment, but their class counts in IoU."""
        whole = super().of(evaluation, report)
        pred = whole.overlaps.pred.rows
        is_joined = whole.categories.is_stuff[pred["category"]] & whole.options.merge_stuff
        segments = erased(whole.overlaps, is_no_segment(pred["id"]) & ~is_joined)
        return replace(whole, overlaps=segments, views={"classes": whole})

    def add_official(self, figures: Figures) -> None:
        add_semantic(self.views["classes"], figures)
        keys = kitti_keys(figures.metrics)
        figures.details["official"] = nulls({_RENAMED.get(k, k): v for k, v in keys.items()})


class ScanNet(Rooms):
    @classmethod
    def choose(cls, pairing: Pairing, options: Options, report: Reporter) -> Choice:
        """Train and val share the truth's folders, and nothing in them says which is which."""
        predicted = np.flatnonzero(pairing.is_predicted)
        if len(pairing) != _ALL_SCANS or len(predicted) in (0, _ALL_SCANS):
            return all_images(pairing, options, report), {}
        if len(predicted) not in _SPLIT_SIZES and options.missing != "skip":
            message = f"predicts {len(predicted):,} scans, but val has {_SPLIT_SIZES[0]}."
            remedy = Phrase("List the scans to score with ", Option("keep_images", FILE), ".")
            report(rules.PREDICTION_ABSENT, message, remedy=remedy)
        return predicted, {}


class S3dis(Rooms):
    @classmethod
    def choose(cls, pairing: Pairing, options: Options, report: Reporter) -> Choice:
        return predicted_groups(pairing, "area", options, report), {}
