"""A stand-in for detectron2's COCOPanopticEvaluator that writes no masks."""

from __future__ import annotations

import logging
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from panopticeval.adapters.segment_lists import from_detectron2
from panopticeval.checks.findings import describe
from panopticeval.data.dataset import PanopticDataset
from panopticeval.scoring.result import Result
from panopticeval.scoring.streaming.image_metric import PanopticQuality
from panopticeval.scoring.streaming.metric import group_rank
from panopticeval.typedefs import StrPath

log = logging.getLogger("panopticeval")


class COCOPanopticEvaluator:
    """`dataset_name` is a registered name, or its metadata. `options` are those of `score`.

    After `evaluate`, `result` holds the full Result, which also goes to `panopticeval.json` in
    `output_dir`, replacing that of the last evaluation.
    """

    def __init__(
        self, dataset_name: Any, output_dir: StrPath | None = None, **options: Any
    ) -> None:
        self._metadata = metadata = _metadata_of(dataset_name)
        dataset = PanopticDataset(metadata.panoptic_json, panoptic_dir=metadata.panoptic_root)
        self._metric, self._output_dir = PanopticQuality(dataset, **options), output_dir
        self.result: Result | None = None

    def reset(self) -> None:
        self._metric.reset()
        self.result = None

    def process(
        self, inputs: Sequence[Mapping[str, Any]], outputs: Sequence[Mapping[str, Any]]
    ) -> None:
        self._metric.update(
            pred=[from_detectron2(output["panoptic_seg"], self._metadata) for output in outputs],
            image_id=[given["image_id"] for given in inputs],
        )

    def evaluate(self) -> OrderedDict[str, dict[str, float]] | None:
        """Scores in percent, on the main rank. Every rank must call this."""
        self.result = result = self._metric.compute()
        if group_rank():
            return None
        if result.notices:
            log.warning("Notices:\n%s", describe(result.notices))
        if self._output_dir is not None:
            result.save(Path(self._output_dir, "panopticeval.json"), overwrite=True)
        scores = {
            name + suffix: 100 * getattr(group, name.lower())
            for suffix, group in (("", result.all), ("_th", result.things), ("_st", result.stuff))
            for name in ("PQ", "SQ", "RQ")
        }
        return OrderedDict(panoptic_seg=scores)


def _metadata_of(dataset_name: Any) -> Any:
    if not isinstance(dataset_name, str):
        return dataset_name
    from detectron2.data import MetadataCatalog

    return MetadataCatalog.get(dataset_name)
