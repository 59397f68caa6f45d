"""`panopticeval.PanopticQuality` as a torchmetrics Metric."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from typing_extensions import Unpack

from panopticeval.adapters.torchmetrics_base import QualityMetric
from panopticeval.adapters.training_loops import flat_metrics
from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.eager import eager
from panopticeval.data.panoptic_dataset import PanopticDataset
from panopticeval.schema.options import ScoringKeywords
from panopticeval.scoring.result import Result
from panopticeval.scoring.streaming.image_metric import PanopticQuality
from panopticeval.text import some

_STATE = "overlaps"  # its name in a checkpoint


class ExactPanopticQuality(QualityMetric):
    """The official PQ, with crowds and image ids, for a ModuleList, a MetricCollection or
    Lightning. It takes the arguments and the updates of `panopticeval.PanopticQuality`.

    `compute` gives a tensor for each key of `flat_metrics`, such as "PQ" and "PQ_things". With
    `key` it gives that one alone, as Lightning's `self.log` needs. `result` gives the full Result.
    """

    @public
    def __init__(
        self,
        categories: PanopticDataset | Iterable[Mapping[str, Any]] | None = None,
        *,
        key: str | None = None,
        sync_on_compute: bool = True,
        process_group: Any = None,
        compute_with_cache: bool = True,
        **options: Unpack[ScoringKeywords],
    ) -> None:
        super().__init__(
            sync_on_compute=sync_on_compute,
            process_group=process_group,
            compute_with_cache=compute_with_cache,
        )
        # It declares no tensor states, since overlaps are joined by image id and not added up.
        self._metric, self.key = PanopticQuality(categories, **options), key
        self._is_persistent = False

    @eager
    def update(self, *, pred: Any, gt: Any = None, image_id: Any = None) -> None:
        self._metric.update(pred=pred, gt=gt, image_id=image_id)

    @public
    def forward(self, *, pred: Any, gt: Any = None, image_id: Any = None) -> Any:
        """As `update`; and return the scores of these images alone."""
        self.update(pred=pred, gt=gt, image_id=image_id)
        alone = self._metric.emptied()
        alone.update(pred=pred, gt=gt, image_id=image_id)
        self._forward_cache = self._tensors(alone.compute(sync=False, missing="skip"))
        return self._forward_cache

    @eager
    def compute(self) -> Any:
        return self._tensors(self.result())

    def result(self) -> Result:
        """Like `compute`, every rank must call this."""
        return self._metric.compute(sync=self.sync_on_compute, group=self.process_group)

    def reset(self) -> None:
        super().reset()
        self._metric.reset()

    def merge_state(self, incoming_state: Any) -> None:
        if not isinstance(incoming_state, ExactPanopticQuality):
            raise PanopticEvalError("merge_state takes another ExactPanopticQuality.")
        self._metric.merge(incoming_state._metric)
        self._update_count += incoming_state.update_count
        self._computed = None

    def persistent(self, mode: bool = False) -> None:
        self._is_persistent = mode

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        destination = super().state_dict(destination, prefix, keep_vars)
        if self._is_persistent:
            text = bytearray(json.dumps(self._metric.state_dict()).encode())
            destination[prefix + _STATE] = torch.frombuffer(text, dtype=torch.uint8)
        return destination

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        stored = state_dict.pop(prefix + _STATE, None)
        if stored is not None:
            self._metric.load_state_dict(json.loads(stored.cpu().numpy().tobytes()))
            self._computed = None
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _tensors(self, result: Result) -> Any:
        scores = flat_metrics(result, "")
        dtype = torch.float32 if self.device.type == "mps" else torch.float64  # which it lacks
        values = torch.tensor(list(scores.values()), dtype=dtype, device=self.device)
        tensors = dict(zip(scores, values, strict=True))
        if self.key is None:
            return tensors
        if self.key not in tensors:
            raise PanopticEvalError(f"There is no score {self.key!r}, only {some(list(scores))}.")
        return tensors[self.key]
