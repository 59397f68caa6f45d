"""A Hugging Face checkpoint as a function from a photograph to a Panoptic."""

from __future__ import annotations

import logging
import os
from typing import Any

import torch
import transformers
from PIL.Image import Image

from panopticeval.adapters.segment_lists import from_transformers, match_labels
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.data.dataset import PanopticDataset
from panopticeval.data.panoptic import Panoptic
from panopticeval.schema.categories import Categories
from panopticeval.text import some
from panopticeval.typedefs import StrPath

log = logging.getLogger("panopticeval")

# Fusing is left to `from_transformers`: in all but EoMT, theirs can give two objects one id.
_UNFUSED: dict[str, Any] = {"label_ids_to_fuse": set()}
_POST_PROCESSING = {"mask2former": _UNFUSED, "maskformer": _UNFUSED, "detr": _UNFUSED}
_POST_PROCESSING |= {"eomt": {}, "eomt_dinov3": {}}


class Checkpoint:
    """The model of a hub name or folder, for `evaluate`, with stuff fused and labels matched to
    the dataset's categories by name.

    A category that no label names is refused, and so is the prediction of a label that names no
    category. With `partial_labels` the first is always missed and the second is void. `threshold`
    is the lowest score of a segment; by default, that of the model's image processor.
    """

    def __init__(
        self,
        name: StrPath,
        dataset: PanopticDataset,
        *,
        device: str | None = None,
        threshold: float | None = None,
        partial_labels: bool = False,
    ) -> None:
        self._name = os.fspath(name)
        self._stuff = {
            category
            for category, thing in Categories.of(dataset).thing_flags().items()
            if not thing
        }
        config = self._load(transformers.AutoConfig)
        if config.model_type not in _POST_PROCESSING:
            raise PanopticEvalError(
                f"{name} is a {config.model_type} model, not one of {', '.join(_POST_PROCESSING)}. "
                "Pass your own function to panopticeval.evaluate."
            )
        self._names = config.id2label
        self._labels = _labels(config.id2label, dataset, partial_labels)
        self._keywords = dict(_POST_PROCESSING[config.model_type])
        if threshold is not None:
            self._keywords["threshold"] = threshold
        self._processor = self._load(transformers.AutoImageProcessor)
        if getattr(self._processor, "do_split_image", False):
            raise PanopticEvalError(
                f"{name} cuts images into tiles, as semantic checkpoints do. Use a panoptic one."
            )
        model = self._load(transformers.AutoModelForUniversalSegmentation)
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        try:
            self._model = model.to(device).eval()
        except (RuntimeError, AssertionError) as error:
            raise PanopticEvalError(f"The device {device!r} cannot be used: {error}") from None

    def __call__(self, image: Image) -> Panoptic:
        inputs = self._processor(images=image, return_tensors="pt")
        with torch.inference_mode():
            outputs = self._model(**inputs.to(self._model.device, self._model.dtype))
            (output,) = self._processor.post_process_panoptic_segmentation(
                outputs, target_sizes=[image.size[::-1]], **self._keywords
            )
        predicted = {entry["label_id"] for entry in output["segments_info"]}
        if unknown := [self._names[label] for label in sorted(predicted - self._labels.keys())]:
            raise PanopticEvalError(
                f"it has {some(unknown)}, which the dataset lacks. To count such segments as "
                "void, pass --partial-labels (partial_labels=True)."
            )
        return from_transformers(output, self._labels, fuse=self._stuff)

    def _load(self, auto_class: Any) -> Any:
        try:
            return auto_class.from_pretrained(self._name, trust_remote_code=False)
        except Exception as error:  # the hub, safetensors and each model have errors of their own
            raise PanopticEvalError(f"The model {self._name} cannot be loaded: {error}") from error


def _labels(
    id2label: dict[int, str], dataset: PanopticDataset, partial: bool
) -> dict[int, int | None]:
    labels: dict[int, int | None] = dict(match_labels(id2label, dataset))
    matched = set(labels.values())
    if lacking := [name for category, name in dataset.names.items() if category not in matched]:
        message = f"The model has no label for {some(lacking, len(lacking))}."
        if not labels or not partial:
            spare = [name for label, name in id2label.items() if label not in labels]
            raise PanopticEvalError(
                f"{message} Its labels that match no category: {some(spare, 20) or 'none'}. "
                "Correct id2label in its config.json; or, to score it on the labels that match, "
                "pass --partial-labels (partial_labels=True)."
            )
        log.warning("%s Their segments count as missed.", message)
    return dict.fromkeys(id2label) | labels if partial else labels
