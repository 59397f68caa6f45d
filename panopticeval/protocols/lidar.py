"""SemanticKITTI and Panoptic nuScenes, which share one evaluator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from typing_extensions import Self

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.matching import Matches, match
from panopticeval.data.pairing import Pairing, report_missing
from panopticeval.io.spreadsheet import nulls
from panopticeval.metrics.bootstrap import FEWEST_UNITS
from panopticeval.metrics.evaluation import Evaluation, Figures, slices_of
from panopticeval.metrics.pq import mean
from panopticeval.metrics.semantic import class_pixels
from panopticeval.protocols.base import QUALITIES, ZERO_IF_ABSENT, Official
from panopticeval.schema.options import Options
from panopticeval.text import counted, some
from panopticeval.typedefs import Array

_CLIP = "(clip)"  # the attribute that `compare` draws whole
_SCANS_IN_CLIP = 100  # ten seconds
_SPLIT_SIZES = {"mini_val": 2, "mini_train": 8, "val": 150, "train": 700}  # in scenes


class Lidar(Official):
    averaging = ZERO_IF_ABSENT
    fewest_points: ClassVar[int]  # that an unmatched segment needs to count

    @classmethod
    def of(cls, evaluation: Evaluation, report: Reporter) -> Self:
        """What other formats read as a crowd, such as instance 0, is a segment like any other."""
        gt = evaluation.overlaps.gt.copy()
        gt.rows["crowd"] = False
        return super().of(replace(evaluation, overlaps=replace(evaluation.overlaps, gt=gt)), report)

    @cached_property
    def matches(self) -> Matches:
        # Taking void out of the union is deleting its points, but nothing is excused by it.
        overlaps = self.overlaps
        matches = match(overlaps, self.threshold)
        spurious = overlaps.pred.rows["area"] - matches.on_void >= self.fewest_points
        spurious[overlaps.pairs.pred[matches.matched]] = False
        missed = matches.missed & (overlaps.gt.rows["area"] >= self.fewest_points)
        return matches._replace(missed=missed, spurious=spurious)

    @property
    def clips(self) -> Sequence[str] | None:
        clips = self.attributes.get(_CLIP, ())
        return clips if len(set(clips)) >= FEWEST_UNITS else None

    def add_official(self, figures: Figures) -> None:
        iou = figures.per_class["iou"] = np.nan_to_num(class_pixels(self).iou)
        dagger = np.where(self.categories.is_stuff[:-1], iou, self.scores["PQ"])
        figures.metrics |= {"mIoU": mean(iou), "PQ_dagger": mean(dagger)}
        figures.details["official"] = nulls(self.official_keys(figures.metrics))

    def official_keys(self, metrics: Mapping[str, float]) -> dict[str, float]:
        raise NotImplementedError


class SemanticKitti(Lidar):
    fewest_points = 50

    @classmethod
    def choose(
        cls, pairing: Pairing, options: Options, report: Reporter
    ) -> tuple[Array, dict[str, list[str]]]:
        clips = [f"{at // _SCANS_IN_CLIP}" for at in range(len(pairing))]
        return np.arange(len(pairing)), {_CLIP: clips}

    def official_keys(self, metrics: Mapping[str, float]) -> dict[str, float]:
        groups = {"_mean": "", "_things": "_things", "_stuff": "_stuff"}
        keys = {
            k.lower() + own: metrics[k + ours] for own, ours in groups.items() for k in QUALITIES
        }
        return keys | {"iou_mean": metrics["mIoU"], "pq_dagger": metrics["PQ_dagger"]}


class NuScenes(Lidar):
    fewest_points = 15

    @classmethod
    def choose(
        cls, pairing: Pairing, options: Options, report: Reporter
    ) -> tuple[Array, dict[str, list[str]]]:
        """The truth holds all splits together, so the scenes that have predictions are scored."""
        scenes = [record.get("scene", "") for record in pairing.truth.images.records]
        is_predicted = pairing.is_predicted
        if not all(scenes) or not is_predicted.any():
            return super().choose(pairing, options, report)
        of_all = (rules.PREDICTION_ABSENT.code, rules.MISSING_ALLOWED.code)
        report.findings[:] = [found for found in report.findings if found.code not in of_all]
        begun = {k: v for k, v in slices_of(scenes).items() if is_predicted[v].any()}
        lacking = []
        for scene, scans in begun.items():
            absent = [pairing.truth.images.ids[at] for at in scans[~is_predicted[scans]].tolist()]
            if absent and options.missing == "error":
                share = f"{len(absent)} of its {counted(len(scans), 'scan')}"
                message = f"{scene} is incomplete: it lacks {share} ({some(absent, 3)})."
                report(rules.PREDICTION_ABSENT, message)
            else:
                lacking += absent
        report_missing(lacking, options.missing, report)
        if len(begun) not in _SPLIT_SIZES.values():
            message = f"predicts {counted(len(begun), 'scene')}, but val has {_SPLIT_SIZES['val']}."
            report(rules.PART_OF_SPLIT, message)
        return np.sort(np.concatenate([*begun.values()])), {_CLIP: scenes}

    def add_official(self, figures: Figures) -> None:
        super().add_official(figures)
        if _CLIP in self.attributes:
            figures.details["scenes"] = len(set(self.attributes[_CLIP]))

    def official_keys(self, metrics: Mapping[str, float]) -> dict[str, float]:
        return {key: metrics[key] for key in (*QUALITIES, "mIoU", "PQ_dagger")}
