"""SemanticKITTI and Panoptic nuScenes."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
from typing_extensions import Self

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.data.pairing import Pairing
from panopticeval.formats import FORMATS
from panopticeval.formats.label_arrays import is_no_segment
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.averaging import QUALITIES
from panopticeval.metrics.evaluation import CLIP, Evaluation, Figures
from panopticeval.metrics.thresholds import erased
from panopticeval.protocols import tracking
from panopticeval.protocols.base import Choice, Official, predicted_groups
from panopticeval.protocols.points import add_semantic, kitti_keys
from panopticeval.schema.options import Options
from panopticeval.text import counted

_SEQUENCE = "(sequence)"  # the attribute within which an instance keeps its number
_SCANS_IN_CLIP = 100  # ten seconds
_SPLIT_SIZES = {"mini_val": 2, "mini_train": 8, "val": 150, "train": 700}  # in scenes
_TOKEN = re.compile(r"/[0-9a-f]{32}$")


class Lidar(Official):
    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        """An instance that is predicted with a void class counts only in tracking."""
        overlaps = evaluation.overlaps
        is_unclassed = is_no_segment(overlaps.pred.rows["id"])
        own = super().of(replace(evaluation, overlaps=erased(overlaps, is_unclassed)), report)
        if "tracking" not in evaluation.options.metrics:
            return own
        videos = evaluation.videos
        if videos is None:
            videos = evaluation.attributes[_SEQUENCE]
        elif any(_TOKEN.search(str(image_id)) for image_id in overlaps.image_ids):
            raise PanopticEvalError(
                "Tokens do not give the order of the scans. Pass each scan's timestamp as frame_id."
            )
        return replace(own, views={"tracks": replace(evaluation, videos=videos)})


def _sequences(pairing: Pairing, key: str, options: Options) -> dict[str, list[str]]:
    """The attribute that tracking needs. Only the benchmark's own files hold its instances."""
    if "tracking" not in options.metrics:
        return {}
    own = FORMATS[options.protocol].module.CATEGORIES
    if any(side.classes.categories is not own for side in (pairing.truth, pairing.pred)):
        needs = f" needs the files of {options.protocol} on both sides."
        raise PanopticEvalError(Phrase(Option("metrics", "tracking"), needs))
    return {_SEQUENCE: [record[key] for record in pairing.truth.images.records]}


class SemanticKitti(Lidar):
    @classmethod
    def choose(cls, pairing: Pairing, options: Options, report: Reporter) -> Choice:
        clips = [f"{at // _SCANS_IN_CLIP}" for at in range(len(pairing))]
        return np.arange(len(pairing)), {CLIP: clips} | _sequences(pairing, "sequence", options)

    def add_official(self, figures: Figures) -> None:
        add_semantic(self, figures)
        official = kitti_keys(figures.metrics)
        if "tracks" in self.views:
            scores = tracking.of_semantickitti(self.views["tracks"], self)
            figures.metrics |= scores
            official |= scores
        figures.details["official"] = nulls(official)


class NuScenes(Lidar):
    @classmethod
    def choose(cls, pairing: Pairing, options: Options, report: Reporter) -> Choice:
        chosen = predicted_groups(pairing, "scene", options, report)
        sequences = _sequences(pairing, "scene", options)
        scenes = [record.get("scene", "") for record in pairing.truth.images.records]
        if not all(scenes) or not pairing.is_predicted.any():
            return chosen, sequences
        count = len({scenes[at] for at in chosen.tolist()})
        if count not in _SPLIT_SIZES.values():
            message = f"predicts {counted(count, 'scene')}, but val has {_SPLIT_SIZES['val']}."
            report(rules.PART_OF_SPLIT, message)
        return chosen, {CLIP: scenes} | sequences

    def add_official(self, figures: Figures) -> None:
        add_semantic(self, figures)
        metrics = figures.metrics
        official = {key: metrics[key] for key in (*QUALITIES, "mIoU", "PQ_dagger")}
        if "tracks" in self.views:
            scores = tracking.of_nuscenes(self.views["tracks"], metrics["PQ"], metrics["mIoU"])
            metrics |= scores
            official |= scores
        figures.details["official"] = nulls(official)
        if CLIP in self.attributes:
            figures.details["scenes"] = len(set(self.attributes[CLIP]))
