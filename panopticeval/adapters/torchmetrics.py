"""A stand-in for torchmetrics' PanopticQuality that gives the official number."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torchmetrics import Metric

from panopticeval.adapters.class_maps import by_class, pair_runs
from panopticeval.checks.findings import PanopticEvalError, Protocol
from panopticeval.core.counting import measure
from panopticeval.data.panoptic import Panoptic
from panopticeval.io.arrays import as_array
from panopticeval.metrics.pq import Tally, mean, tally
from panopticeval.schema.categories import Categories, check_known, positions
from panopticeval.schema.options import Options
from panopticeval.scoring.streaming.recorder import Recorder
from panopticeval.typedefs import Array

# A matched IoU lies above 1/2, so it is a whole number of 2**-53. Summed as two integer halves
# it stays exact, and no division into batches or ranks changes the last digit.
_UNIT, _HALF = 1 << 53, 1 << 26


class PanopticQuality(Metric):
    """PQ of (B, *spatial, 2) tensors of (category, instance), with the arguments and return
    shapes of `torchmetrics.detection.PanopticQuality`. Unlike there, truth that is predicted void
    counts against the prediction."""

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    def __init__(
        self,
        things: Collection[int],
        stuffs: Collection[int],
        allow_unknown_preds_category: bool = False,
        return_sq_and_rq: bool = False,
        return_per_class: bool = False,
        *,
        protocol: Protocol = "default",
        **kwargs: Any,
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
        self._isthing = {category: category in self.things for category in ids}
        categories = Categories.from_records(
            [{"id": i, "isthing": flag} for i, flag in self._isthing.items()], positions(ids)
        )
        self._recorder = Recorder(categories, Options.parse(protocol=protocol))
        # MetricCollection lets metrics share a state whose name and first values agree, so the
        # name tells sets of categories apart. Rows: TP, FP, FN and the halves of the IoU sum.
        self._counts = f"counts_{categories.digest}"
        self.add_state(self._counts, torch.zeros(5, len(ids), dtype=torch.int64), "sum")

    def update(self, preds: torch.Tensor, target: torch.Tensor) -> None:
        if not isinstance(preds, torch.Tensor) or not isinstance(target, torch.Tensor):
            raise TypeError(f"update takes two tensors, not {type(preds)} and {type(target)}.")
        if preds.shape != target.shape or preds.dim() < 3 or preds.shape[-1] != 2:
            raise PanopticEvalError(
                "preds and target need one shape, (batch, *spatial axes, 2), not "
                f"{tuple(preds.shape)} and {tuple(target.shape)}."
            )
        lenient = self.allow_unknown_preds_category
        records = [
            self._recorder.record(self._read(gt, True), self._read(pred, lenient), None)
            for pred, gt in zip(as_array(preds), as_array(target), strict=True)
        ]
        evaluation = self._recorder.evaluation(records, range(len(records)), [])
        overlaps, matches = evaluation.overlaps, evaluation.matches
        counts = np.zeros((5, len(self._isthing)), np.int64)
        counts[:3] = tally(overlaps, matches, len(self._isthing))[:3]
        matched = overlaps.gt.rows["category"][overlaps.pairs.gt[matches.matched]]
        units = (matches.pair_iou[matches.matched] * _UNIT).astype(np.int64)
        for row, half in zip(counts[3:], np.divmod(units, _HALF), strict=True):
            np.add.at(row, matched, half)
        state = getattr(self, self._counts)
        setattr(self, self._counts, state + torch.from_numpy(counts).to(state.device))

    def compute(self) -> torch.Tensor:
        state = getattr(self, self._counts)
        tp, fp, fn, high, low = as_array(state)
        units = (h * _HALF + rest for h, rest in zip(high.tolist(), low.tolist(), strict=True))
        counts = Tally(tp, fp, fn, np.array([total / _UNIT for total in units]))
        scores = np.stack(
            [counts.pq, counts.sq, counts.rq] if self.return_sq_and_rq else [counts.pq]
        )
        if self.return_per_class:
            values = np.nan_to_num(scores.T if self.return_sq_and_rq else scores)
        else:
            values = np.array(list(map(mean, scores))).squeeze()
        return torch.tensor(values, dtype=torch.float64, device=state.device)

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        return self._plot(val, ax)

    def _read(self, pairs: Array, unknown_is_void: bool) -> Panoptic:
        classes, instances = pair_runs(pairs)
        unknown = set(measure(classes).ids.tolist()) - self._isthing.keys()
        if not unknown_is_void:
            check_known(unknown, (), "To count it as void, set allow_unknown_preds_category.")
        if instances.min() < 0 or instances.max() >> 31:  # torchmetrics takes any as a label
            instances = np.unique(instances, return_inverse=True)[1]
        return by_class(classes, instances, self._isthing, unknown)
