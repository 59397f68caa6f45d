"""A stand-in for detectron2's COCOPanopticEvaluator that writes no masks."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from panopticeval.adapters.segment_lists import from_detectron2
from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.data.panoptic_dataset import PanopticDataset
from panopticeval.schema.options import ScoringKeywords
from panopticeval.scoring.result import Result
from panopticeval.scoring.streaming.image_metric import PanopticQuality
from panopticeval.scoring.streaming.metric import group_rank
from panopticeval.typedefs import StrPath


class COCOPanopticEvaluator:
    """`dataset_name` is a registered name, or its metadata. `options` are those of `score`.

    After `evaluate`, `result` holds the full Result, which also goes to `panopticeval.json` in
    `output_dir`, replacing that of the last evaluation.
    """

    @public
    def __init__(
        self,
        dataset_name: Any,
        output_dir: StrPath | None = None,
        **options: Unpack[ScoringKeywords],
    ) -> None:
        self._metadata = metadata = _metadata_of(dataset_name)
        dataset = PanopticDataset(metadata.panoptic_json, panoptic_dir=metadata.panoptic_root)
        self._metric, self._output_dir = PanopticQuality(dataset, **options), output_dir
        self.result: Result | None = None

    def reset(self) -> None:
        self._metric.reset()
        self.result = None

    @public
    def process(
        self, inputs: Sequence[Mapping[str, Any]], outputs: Sequence[Mapping[str, Any]]
    ) -> None:
        for given in inputs:
            if "image_id" not in given:
                raise PanopticEvalError(
                    f"The input {given.get('file_name', '')} has no image_id. Give each dataset "
                    f"dict the id that its image has in {self._metadata.panoptic_json}."
                )
        self._metric.update(
            pred=[from_detectron2(output["panoptic_seg"], self._metadata) for output in outputs],
            image_id=[given["image_id"] for given in inputs],
        )

    def evaluate(self) -> OrderedDict[str, dict[str, float]] | None:
        """Scores in percent, on the main rank. Every rank must call this."""
        self.result = result = self._metric.compute()
        if group_rank():
            return None
        if self._output_dir is not None:
            result.save(Path(self._output_dir, "panopticeval.json"), overwrite=True)
        return OrderedDict(panoptic_seg=percentages(result))


def percentages(result: Result) -> dict[str, float]:
    """The nine scores under detectron2's keys, which mmdet has too."""
    return {
        name + suffix: 100 * getattr(group, name.lower())
        for suffix, group in (("", result.all), ("_th", result.things), ("_st", result.stuff))
        for name in ("PQ", "SQ", "RQ")
    }


def _metadata_of(dataset_name: Any) -> Any:
    if not isinstance(dataset_name, str):
        return dataset_name
    from detectron2.data import MetadataCatalog

    return MetadataCatalog.get(dataset_name)
