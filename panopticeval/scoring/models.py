"""The models that `evaluate` runs, behind one interface."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import Any

from PIL.Image import Image

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.formats.panoptic import Panoptic, as_panoptic, with_only
from panopticeval.schema.categories import Categories, check_known
from panopticeval.scoring.model_labels import resolve_labels
from panopticeval.typedefs import Record, StrPath


class Model(abc.ABC):
    batch_size = 1
    takes_any_depth = False  # such as a microscope's 16 bits, which RGB cannot hold
    settings: Record | None = None  # JSON values, which a result records under "model"

    def prepare(self, images: Sequence[Image]) -> Any:
        """The input of `infer`, from RGB photographs. Several threads may be in here at once."""
        return images

    @abc.abstractmethod
    def infer(self, prepared: Any) -> list[Panoptic]:
        """A Panoptic for each photograph, with the dataset's category ids."""

    def predict(self, images: Sequence[Image]) -> list[Panoptic]:
        return self.infer(self.prepare(images))

    def __call__(self, image: Image) -> Panoptic:
        return self.predict([image])[0]


def as_model(model: Any, categories: Categories, labels: StrPath | None, partial: bool) -> Model:
    if not callable(model):
        raise PanopticEvalError("evaluate takes a function from an image to a Panoptic, then data.")
    if hasattr(model, "FAMILY") and hasattr(model, "names"):
        return _LibreYolo(model, categories, labels, partial)
    if labels is not None or partial:
        raise PanopticEvalError(
            "Only a LibreYOLO model takes labels and partial_labels here. A Checkpoint takes them "
            "when it is made, and a function returns the dataset's category ids."
        )
    return model if isinstance(model, Model) else _Function(model)


class _Function(Model):
    takes_any_depth = True

    def __init__(self, function: Callable[[Image], Any]) -> None:
        self._function = function

    def infer(self, prepared: Sequence[Image]) -> list[Panoptic]:
        return [as_panoptic(self._function(image)) for image in prepared]


class _LibreYolo(Model):
    def __init__(
        self, model: Any, categories: Categories, rule: StrPath | None, partial: bool
    ) -> None:
        if model.task != "panoptic":
            raise PanopticEvalError(f"This LibreYOLO model's task is {model.task}, not panoptic.")
        names = dict(model.names)
        if rule is None and all(name == f"class_{at}" for at, name in names.items()):
            rule = "index"  # it has no names of its own, and its `val` goes by index
        self._model, self._labels = model, resolve_labels(names, categories, rule, partial)
        weights = getattr(model, "model_path", None)
        self.settings = {
            "name": str(weights or type(model).__name__),
            "framework": "libreyolo",
            "type": model.FAMILY,
            "labels": str(rule or "names"),
            "partial_labels": partial,
            "input_size": model.input_size,
            "device": str(model.device),
        }

    def infer(self, prepared: Sequence[Image]) -> list[Panoptic]:
        return [self._relabelled(as_panoptic(self._model(image))) for image in prepared]

    def _relabelled(self, panoptic: Panoptic) -> Panoptic:
        entries = panoptic.segments_info
        remedy = Phrase("To count it as void, pass ", Option("partial_labels", True), ".")
        check_known((entry["category_id"] for entry in entries), self._labels, remedy)
        for entry in entries:
            entry["category_id"] = self._labels[entry["category_id"]]
        return with_only(panoptic, [entry for entry in entries if entry["category_id"] is not None])
