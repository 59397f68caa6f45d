"""A stand-in for detectron2's COCOPanopticEvaluator that writes no masks."""

from __future__ import annotations

import logging
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from panopticeval.adapters.segment_lists import from_detectron2
from panopticeval.adapters.training_loops import log_notices, percentages
from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.data.panoptic_dataset import PanopticDataset
from panopticeval.schema.options import ScoringKeywords
from panopticeval.scoring.result import Result
from panopticeval.scoring.streaming.image_metric import PanopticQuality
from panopticeval.scoring.streaming.metric import group_rank
from panopticeval.typedefs import StrPath

try:
    from detectron2.evaluation import DatasetEvaluator
except ImportError:  # the evaluator also works without it, on metadata that is given
    DatasetEvaluator = object

# That of detectron2's own evaluator, whose lines reach log.txt.
logger = logging.getLogger("detectron2.evaluation.panoptic_evaluation")


class COCOPanopticEvaluator(DatasetEvaluator):
    """`dataset_name` is a registered name, or its metadata. `options` are those of `score`; as in
    detectron2, the protocol is panopticapi's.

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
        truth, masks = map(_local_path, (metadata.panoptic_json, metadata.panoptic_root))
        options.setdefault("protocol", "panopticapi")
        self._metric = PanopticQuality(PanopticDataset(truth, panoptic_dir=masks), **options)
        self._output_dir = output_dir
        if output_dir is not None:  # other code counts on it, and writes there too
            Path(output_dir).mkdir(parents=True, exist_ok=True)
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
        preds = [
            from_detectron2(output["panoptic_seg"], self._metadata, join_stuff=False)
            for output in outputs
        ]
        self._metric.update(pred=preds, image_id=[given["image_id"] for given in inputs])

    @public
    def evaluate(self) -> OrderedDict[str, dict[str, float]] | None:
        """Scores in percent, on the main rank. Every rank must call this."""
        self.result = result = self._metric.compute()
        if group_rank():
            return None
        logger.info("Panoptic Evaluation Results:\n%s", _table(result))
        log_notices(result, logger)
        if self._output_dir is not None:
            result.save(Path(self._output_dir, "panopticeval.json"), overwrite=True)
        return OrderedDict(panoptic_seg=percentages(result))


def _table(result: Result) -> str:
    """Laid out as detectron2's, since scripts read it from the log."""
    widths = (6, 6, 6, 6, 13)
    rows = [["", "PQ", "SQ", "RQ", "#categories"]]
    for name, group in (("All", result.all), ("Things", result.things), ("Stuff", result.stuff)):
        rows.append([name, *(f"{100 * score:.3f}" for score in group[:3]), str(group.n)])
    lines = ["| " + " | ".join(map("{:^{}}".format, row, widths)) + " |" for row in rows]
    lines.insert(1, "|" + "|".join(f":{'-' * width}:" for width in widths) + "|")
    return "\n".join(lines)


def _local_path(path: StrPath) -> StrPath:
    if DatasetEvaluator is object:
        return path
    from detectron2.utils.file_io import PathManager

    return PathManager.get_local_path(path)


def _metadata_of(dataset_name: Any) -> Any:
    if not isinstance(dataset_name, str):
        return dataset_name
    from detectron2.data import MetadataCatalog

    return MetadataCatalog.get(dataset_name)
