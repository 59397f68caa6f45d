"""A stand-in for torchmetrics' PanopticQuality, and the exact metric as a torchmetrics one."""

from __future__ import annotations

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from typing_extensions import TypedDict, Unpack

from panopticeval.adapters.class_maps import by_class, pair_runs_of_each
from panopticeval.adapters.torchmetrics_base import QualityMetric
from panopticeval.adapters.torchmetrics_exact import ExactPanopticQuality as ExactPanopticQuality
from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError, Protocol
from panopticeval.core.counting import VOID, measure
from panopticeval.core.eager import eager
from panopticeval.core.matching import Matches
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged, totals
from panopticeval.formats.panoptic import Panoptic
from panopticeval.io.arrays import as_array
from panopticeval.io.tensors import to_device
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.metrics.pq import Tally, mean, tally
from panopticeval.schema.categories import Categories, check_known, positions
from panopticeval.schema.options import Options
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.scoring.streaming.recorder import Recorder
from panopticeval.typedefs import Array

log = logging.getLogger("panopticeval")

# A matched IoU lies above 1/2, so it is a whole number of 2**-53. Summed as two integer halves
# it stays exact, and no division into batches or ranks changes the last digit.
_UNIT, _HALF = 1 << 53, 1 << 26
_COUNTS = ("true_positives", "false_positives", "false_negatives")


class TorchmetricsKeywords(TypedDict, total=False):
    """Those of every `torchmetrics.Metric`."""

    compute_on_cpu: bool
    compute_with_cache: bool
    dist_sync_fn: Callable[..., Any] | None
    dist_sync_on_step: bool
    distributed_available_fn: Callable[[], bool] | None
    process_group: Any
    sync_on_compute: bool


class PanopticQuality(QualityMetric):
    """PQ of (B, *spatial, 2) tensors of (category, instance), with the arguments, the return
    shapes and the number of `torchmetrics.detection.PanopticQuality`.

    That number forgives truth that is predicted void. With `protocol="default"` such truth counts
    against the prediction, as it does in the official evaluator.
    """

    @public
    def __init__(
        self,
        things: Collection[int],
        stuffs: Collection[int],
        allow_unknown_preds_category: bool = False,
        return_sq_and_rq: bool = False,
        return_per_class: bool = False,
        *,
        protocol: Protocol | Literal["torchmetrics"] | None = None,
        **kwargs: Unpack[TorchmetricsKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.things, self.stuffs = set(things), set(stuffs)
        if not all(isinstance(category, int) for category in self.things | self.stuffs):
            raise TypeError(f"things and stuffs hold int categories, not {things} and {stuffs}.")
        if self.things & self.stuffs or not self.things | self.stuffs:
            raise PanopticEvalError("things and stuffs must be distinct, and not both empty.")
        self.allow_unknown_preds_category = allow_unknown_preds_category
        self.return_sq_and_rq, self.return_per_class = return_sq_and_rq, return_per_class
        ids = (*sorted(self.things), *sorted(self.stuffs))
        self.cat_id_to_continuous_id = positions(ids)
        self._isthing = {category: category in self.things for category in ids}
        categories = Categories.from_records(
            [{"id": i, "isthing": flag} for i, flag in self._isthing.items()], positions(ids)
        )
        if protocol in BENCHMARKS:
            raise PanopticEvalError(
                f"For the rules of {protocol}, use panopticeval.PanopticQuality."
            )
        self._forgives_void, self._warns = protocol in (None, "torchmetrics"), protocol is None
        options = Options.parse(protocol="default" if self._forgives_void else protocol)
        self._recorder = Recorder(categories, options)
        self.void_color = (1 + max(0, *ids), 0)
        # torchmetrics' four states. Code that does its own matching, like EoMT, adds to them.
        self.add_state("iou_sum", torch.zeros(len(ids), dtype=torch.float64), "sum")
        for name in _COUNTS:
            self.add_state(name, torch.zeros(len(ids), dtype=torch.int32), "sum")
        # MetricCollection lets metrics share states whose names and first values agree, so this
        # name tells sets of categories apart.
        self._digest = categories.digest
        self._halves = f"iou_halves_{self._digest}"
        self.add_state(self._halves, torch.zeros(2, len(ids), dtype=torch.int64), "sum")
        if self._forgives_void:  # and this one, the protocols
            self.add_state("forgives_void", torch.zeros(1, dtype=torch.int32), "sum")

    @eager
    def update(self, preds: torch.Tensor, target: torch.Tensor) -> None:
        if not isinstance(preds, torch.Tensor) or not isinstance(target, torch.Tensor):
            raise TypeError(f"update takes two tensors, not {type(preds)} and {type(target)}.")
        if preds.shape != target.shape or preds.dim() < 3 or preds.shape[-1] != 2:
            raise PanopticEvalError(
                "preds and target need one shape, (batch, *spatial axes, 2), not "
                f"{tuple(preds.shape)} and {tuple(target.shape)}."
            )
        lenient = self.allow_unknown_preds_category
        images = pair_runs_of_each([*preds, *target])
        records = [
            self._recorder.record(self._read(*gt, True), self._read(*pred, lenient), None)
            for pred, gt in zip(images[: len(preds)], images[len(preds) :], strict=True)
        ]
        evaluation = self._recorder.evaluation(records, range(len(records)), [])
        overlaps, matches = evaluation.overlaps, self._matches(evaluation)
        counts = np.zeros((5, len(self._isthing)), np.int64)
        counts[:3] = tally(overlaps, matches, len(self._isthing))[:3]
        matched = overlaps.gt.rows["category"][overlaps.pairs.gt[matches.matched]]
        units = (matches.pair_iou[matches.matched] * _UNIT).astype(np.int64)
        for row, half in zip(counts[3:], np.divmod(units, _HALF), strict=True):
            np.add.at(row, matched, half)
        # Tensors made in inference mode would refuse the caller's later writes.
        with torch.inference_mode(False):
            for name, added in self._states(torch.from_numpy(counts)).items():
                state = getattr(self, name)
                setattr(self, name, state + to_device(added.numpy(), state.device).to(state))

    @eager
    def compute(self) -> torch.Tensor:
        tp, fp, fn = (as_array(getattr(self, name)) for name in _COUNTS)
        iou_sum, exact = as_array(self.iou_sum), as_array(_joined(getattr(self, self._halves)))
        # The two differ only by rounding, unless the caller wrote to iou_sum.
        is_unwritten = np.isclose(iou_sum, exact, rtol=1e-9, atol=0)
        counts = Tally(tp, fp, fn, np.where(is_unwritten, exact, iou_sum))
        scores = np.stack(
            [counts.pq, counts.sq, counts.rq] if self.return_sq_and_rq else [counts.pq]
        )
        if self.return_per_class:
            values = np.nan_to_num(scores.T if self.return_sq_and_rq else scores)
        else:
            values = np.array(list(map(mean, scores))).squeeze()
        return torch.tensor(values, dtype=torch.float64, device=self.iou_sum.device)

    def _matches(self, evaluation: Evaluation) -> Matches:
        """torchmetrics takes predicted void out of each truth, and misses none that it mostly
        covers."""
        truths, pairs = evaluation.overlaps.gt, evaluation.overlaps.pairs
        is_void = pairs.pred == VOID
        voided = totals(pairs.gt[is_void], pairs.pixels[is_void], len(truths.rows))
        if not (self._forgives_void and voided.any()):
            return evaluation.matches
        if self._warns:
            self._warns = False
            log.warning(
                "Labelled pixels are predicted as void, which torchmetrics forgives and the "
                'official PQ does not. Pass protocol="default" for the official number, or '
                'protocol="torchmetrics" to keep this one without a warning.'
            )
        rest = truths.rows.copy()
        rest["area"] -= voided
        overlaps = replace(evaluation.overlaps, gt=Ragged(rest, truths.offsets))
        matches = replace(evaluation, overlaps=overlaps).matches
        return matches._replace(missed=matches.missed & (voided <= rest["area"]))

    def _states(self, rows: torch.Tensor) -> dict[str, torch.Tensor]:
        """By name, from rows of TP, FP, FN and the halves of the IoU sum."""
        counts = dict(zip(_COUNTS, rows[:3].int(), strict=True))
        return counts | {"iou_sum": _joined(rows[3:]), self._halves: rows[3:]}

    def _apply(self, fn: Callable[..., Any], exclude_state: Any = ()) -> Any:
        """`model.to(torch.bfloat16)` reaches a model's metrics, and must not round the sum."""
        super()._apply(fn, exclude_state=["iou_sum", *exclude_state])
        device = getattr(self, self._halves).device
        self.iou_sum: torch.Tensor = self.iou_sum.to(device)
        self._defaults["iou_sum"] = self._defaults["iou_sum"].to(device)
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Version 0.2 kept all five rows in one state."""
        rows = state_dict.pop(f"{prefix}counts_{self._digest}", None)
        if rows is not None:
            state_dict.update({prefix + name: own for name, own in self._states(rows).items()})
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _read(self, classes: Runs, instances: Array, unknown_is_void: bool) -> Panoptic:
        unknown = set(measure(classes).ids.tolist()) - self._isthing.keys()
        if not unknown_is_void:
            check_known(unknown, (), "To count it as void, set allow_unknown_preds_category.")
        if instances.min() < 0 or instances.max() >> 31:  # torchmetrics takes any as a label
            instances = np.unique(instances, return_inverse=True)[1]
        return by_class(classes, instances, self._isthing, unknown)


def _joined(halves: torch.Tensor) -> torch.Tensor:
    sums = [(high * _HALF + low) / _UNIT for high, low in halves.T.tolist()]
    return torch.tensor(sums, dtype=torch.float64, device=halves.device)
