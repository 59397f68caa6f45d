"""A metric that an mmengine config can name, in place of mmdet's CocoPanopticMetric."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from mmengine.dist import gather_object, is_main_process
from mmengine.evaluator import BaseMetric
from mmengine.logging import MMLogger
from mmengine.registry import METRICS
from PIL import Image
from typing_extensions import Unpack

from panopticeval.adapters.class_maps import from_mmdet
from panopticeval.adapters.training_loops import flat_metrics, log_notices, percentages
from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.data.panoptic_dataset import PanopticDataset
from panopticeval.formats.coco_panoptic.writer import PanopticWriter
from panopticeval.formats.panoptic import Panoptic, runs_of
from panopticeval.io.arrays import rgb_to_ids
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import ScoringKeywords
from panopticeval.scoring.evaluate import open_data
from panopticeval.scoring.result import Result
from panopticeval.scoring.streaming.image_metric import PanopticQuality
from panopticeval.text import some
from panopticeval.typedefs import Record, StrPath


@METRICS.register_module()
class PanopticEvalMetric(BaseMetric):
    """Takes the arguments of mmdet's CocoPanopticMetric, and returns its keys, in percent.

    `options` are those of `score`. As in mmdet, the protocol is panopticapi's, and an image
    without a prediction is left out unless there is an `outfile_prefix`. `nproc` is not needed.
    After `evaluate`, `result` holds the full Result, which also replaces the file `output`.
    """

    default_prefix = "coco_panoptic"

    @public
    def __init__(
        self,
        ann_file: StrPath | None = None,
        seg_prefix: StrPath | None = None,
        classwise: bool = False,
        format_only: bool = False,
        outfile_prefix: StrPath | None = None,
        nproc: int = 32,
        file_client_args: None = None,
        backend_args: None = None,
        collect_device: str = "cpu",
        prefix: str | None = None,
        *,
        output: StrPath | None = None,
        **options: Unpack[ScoringKeywords],
    ) -> None:
        super().__init__(collect_device=collect_device, prefix=prefix)
        if backend_args is not None or file_client_args is not None:  # configs pass them as None
            raise PanopticEvalError("Only local files are read, so backend_args must be None.")
        if format_only and outfile_prefix is None:
            raise PanopticEvalError("format_only needs an outfile_prefix to write to.")
        if ann_file is None and seg_prefix is None and not format_only:
            raise PanopticEvalError("The truth needs ann_file, or seg_prefix for its masks.")
        self.seg_prefix, self.classwise, self.nproc = seg_prefix, classwise, nproc
        self.format_only, self.outfile_prefix, self._output = format_only, outfile_prefix, output
        options.setdefault("protocol", "panopticapi")
        options.setdefault("missing", "skip" if outfile_prefix is None else "error")
        self._options = options
        self._dataset: PanopticDataset | None = None
        if ann_file is not None and format_only:
            self._dataset = open_data(ann_file, {})  # may be a test set's list of images
        elif ann_file is not None:
            self._dataset = PanopticDataset(ann_file, panoptic_dir=seg_prefix)
            self._metric = PanopticQuality(self._dataset, **options)
        self.result: Result | None = None

    @cached_property
    def _metric(self) -> PanopticQuality:
        """Without ann_file, the categories are known only once the runner has set them."""
        return PanopticQuality(self._classes, **self._options)

    @cached_property
    def _classes(self) -> list[Record]:
        """As in mmdet's datasets: those that the metainfo names, in the order of the JSON."""
        meta = self.dataset_meta or {}
        if self._dataset is None:
            if not {"classes", "thing_classes"} <= meta.keys():
                raise PanopticEvalError(
                    "Without ann_file, the dataset's metainfo needs classes and thing_classes."
                )
            return [
                {"id": label, "name": name, "isthing": int(name in meta["thing_classes"])}
                for label, name in enumerate(meta["classes"])
            ]
        listed = Categories.of(self._dataset).coco_records()
        names = meta.get("classes") or [record["name"] for record in listed]
        if unknown := sorted(set(names) - {record["name"] for record in listed}):
            raise PanopticEvalError(
                f"The dataset's classes have {some(unknown)}; ann_file has not."
            )
        return [record for record in listed if record["name"] in names]

    @public
    def process(self, data_batch: Any, data_samples: Sequence[Mapping[str, Any]]) -> None:
        image_ids = [_field(sample, "img_id") for sample in data_samples]
        preds = list(map(self._prediction, data_samples))
        if not self.format_only:
            gts = list(map(self._truth, data_samples)) if self._dataset is None else None
            self._metric.update(pred=preds, gt=gts, image_id=image_ids)
        if self.outfile_prefix is not None:
            self.results.extend(zip(preds, image_ids, map(_mask_name, data_samples), strict=True))

    @public
    def evaluate(self, size: int) -> dict[str, float]:
        if self.outfile_prefix is not None:
            self._save()
        if self.format_only:
            return {}
        # The base class calls `compute_metrics` on rank 0 alone, which would wait for the others.
        scores = self.compute_metrics([])
        return {f"{self.prefix}/{key}": value for key, value in scores.items()}

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        self.result = result = self._metric.compute()
        self._metric.reset()
        if is_main_process():
            logger = MMLogger.get_current_instance()
            logger.info(f"Panoptic Evaluation Results:\n{result}")
            if self.classwise:
                logger.info(f"Classwise Panoptic Evaluation Results:\n{_by_class(result)}")
            log_notices(result, logger)
            if self._output is not None:
                result.save(self._output, overwrite=True)
        flat = flat_metrics(result, "", classes=self.classwise)
        scores = {key: 100 * value for key, value in flat.items() if not _is_repeat_or_count(key)}
        return percentages(result) | scores

    def _prediction(self, sample: Mapping[str, Any]) -> Panoptic:
        output = _field(sample, "pred_panoptic_seg")
        void = output.get("ignore_index")
        return from_mmdet(output["sem_seg"], self._classes, ignore_index=void, join_stuff=False)

    def _truth(self, sample: Mapping[str, Any]) -> Panoptic:
        """From the sample's own list, in which a crowd is a thing that has no `is_thing`."""
        assert self.seg_prefix is not None
        path = Path(self.seg_prefix, _mask_name(sample))
        try:
            with Image.open(path) as stored:
                runs = runs_of(rgb_to_ids(stored.convert("RGB")))
        except OSError as error:
            raise PanopticEvalError(f"{path} cannot be read: {error}.") from None
        entries = []
        for entry in _field(sample, "segments_info"):
            label = entry["category"]
            is_crowd = self._classes[label]["isthing"] and not entry["is_thing"]
            entries.append({"id": entry["id"], "category_id": label, "iscrowd": int(is_crowd)})
        return Panoptic.from_runs(runs, entries)

    def _save(self) -> None:
        """Every rank's predictions, under mmdet's names."""
        gathered = gather_object(self.results)
        if is_main_process():
            once_each = {image[1]: image for of_rank in gathered for image in of_rank}
            path = f"{self.outfile_prefix}.panoptic.json"
            inputs = [] if self._dataset is None else self._dataset.source.files()
            with PanopticWriter(path, self._classes, overwrite=True, inputs=inputs) as writer:
                for pred, image_id, name in once_each.values():
                    writer.add(pred, image_id, file_name=name)
            MMLogger.get_current_instance().info(f"The predictions are in {path}.")
        self.results.clear()


def _field(sample: Mapping[str, Any], key: str) -> Any:
    if key not in sample:
        raise PanopticEvalError(
            f"A data sample has no {key!r}. The model must predict pred_panoptic_seg, and the "
            "pipeline's meta_keys must hold img_id and img_path; without ann_file, also "
            "segments_info."
        )
    return sample[key]


def _mask_name(sample: Mapping[str, Any]) -> str:
    return PurePath(_field(sample, "img_path")).with_suffix(".png").name


def _by_class(result: Result) -> str:
    lines = [f"{'PQ':>8}{'SQ':>8}{'RQ':>8}  category"]
    for row in result.per_class:
        scores = "".join(f"{100 * score:8.3f}" for score in (row.pq, row.sq, row.rq))
        lines.append(f"{scores}  {row.name}")
    return "\n".join(lines)


def _is_repeat_or_count(key: str) -> bool:
    name, _, group = key.partition("_")
    is_repeat = name in ("PQ", "SQ", "RQ") and group in ("", "things", "stuff")
    return is_repeat or name in ("categories", "images")
