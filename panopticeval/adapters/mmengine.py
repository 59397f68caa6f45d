"""A metric that an mmengine config can name, in place of mmdet's CocoPanopticMetric."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from mmengine.dist import is_main_process
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmengine.registry import METRICS
from typing_extensions import Unpack

from panopticeval.adapters.class_maps import from_mmdet
from panopticeval.adapters.detectron2 import percentages
from panopticeval.adapters.training_loops import flat_metrics
from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.data.panoptic_dataset import PanopticDataset
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import ScoringKeywords
from panopticeval.scoring.result import Result
from panopticeval.scoring.streaming.image_metric import PanopticQuality
from panopticeval.text import some
from panopticeval.typedefs import Record, StrPath


@METRICS.register_module()
class PanopticEvalMetric(BaseMetric):
    """Scores each sample's `pred_panoptic_seg` against the JSON `ann_file` and the PNGs in
    `seg_prefix`. It returns mmdet's keys, in percent. `options` are those of `score`.

    After `evaluate`, `result` holds the full Result, which also replaces the file `output`.
    """

    default_prefix = "coco_panoptic"

    @public
    def __init__(
        self,
        ann_file: StrPath,
        seg_prefix: StrPath | None = None,
        *,
        classwise: bool = False,
        output: StrPath | None = None,
        prefix: str | None = None,
        backend_args: None = None,
        **options: Unpack[ScoringKeywords],
    ) -> None:
        super().__init__(prefix=prefix)
        if backend_args is not None:  # mmdet's configs all pass it
            raise PanopticEvalError("Only local files are read, so backend_args must be None.")
        self._dataset = PanopticDataset(ann_file, panoptic_dir=seg_prefix)
        self._metric = PanopticQuality(self._dataset, **options)
        self._classwise, self._output = classwise, output
        self.result: Result | None = None

    @cached_property
    def _classes(self) -> list[Record]:
        """As in mmdet's datasets: those that the metainfo names, in the order of the JSON."""
        listed = Categories.of(self._dataset).coco_records()
        names = (self.dataset_meta or {}).get("classes") or [r["name"] for r in listed]
        if unknown := sorted(set(names) - {record["name"] for record in listed}):
            raise PanopticEvalError(
                f"The dataset's classes have {some(unknown)}; ann_file has not."
            )
        return [record for record in listed if record["name"] in names]

    def process(self, data_batch: Any, data_samples: Sequence[Mapping[str, Any]]) -> None:
        try:
            outputs = [(s["img_id"], s["pred_panoptic_seg"]) for s in data_samples]
        except KeyError as error:
            raise PanopticEvalError(
                f"A data sample has no {error}. The model must predict pred_panoptic_seg, and the "
                "pipeline's meta_keys must hold img_id."
            ) from None
        self._metric.update(
            pred=[
                from_mmdet(pan["sem_seg"], self._classes, ignore_index=pan.get("ignore_index"))
                for _, pan in outputs
            ],
            image_id=[image_id for image_id, _ in outputs],
        )

    def evaluate(self, size: int) -> dict[str, float]:
        # The base class calls `compute_metrics` on rank 0 alone, which would wait for the others.
        scores = self.compute_metrics([])
        return {f"{self.prefix}/{key}": value for key, value in scores.items()}

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        self.result = result = self._metric.compute()
        self._metric.reset()
        if is_main_process():
            print_log(f"\n{result}", "current")
            if self._output is not None:
                result.save(self._output, overwrite=True)
        flat = flat_metrics(result, "", classes=self._classwise)
        scores = {key: 100 * value for key, value in flat.items() if not _is_repeat_or_count(key)}
        return percentages(result) | scores


def _is_repeat_or_count(key: str) -> bool:
    name, _, group = key.partition("_")
    is_repeat = name in ("PQ", "SQ", "RQ") and group in ("", "things", "stuff")
    return is_repeat or name in ("categories", "images")
