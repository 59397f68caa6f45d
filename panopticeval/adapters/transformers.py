"""A Hugging Face checkpoint as a model for `evaluate`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from PIL.Image import Image
from transformers.image_transforms import get_size_with_aspect_ratio

from panopticeval.adapters.queries import from_queries
from panopticeval.adapters.query_rules import QueryRule, RuleName, Size
from panopticeval.calls import note_document, public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.data.panoptic_dataset import PanopticDataset
from panopticeval.formats.panoptic import Panoptic
from panopticeval.schema.categories import Categories
from panopticeval.scoring.model_labels import LabelRule, resolve_labels
from panopticeval.scoring.models import Model
from panopticeval.text import counted, some
from panopticeval.typedefs import StrPath

_QUERIES = ("class_queries_logits", "masks_queries_logits")
_LOGITS = dict.fromkeys(["mask2former", "maskformer", "eomt", "eomt_dinov3"], _QUERIES)
_LOGITS["detr"] = ("logits", "pred_masks")
_OWN_RULES = {"maskformer": "maskformer", "detr": "detr"}  # the others have Mask2Former's
_DTYPES = ("float32", "bfloat16", "float16")
_NO_LIMIT = 1 << 20  # pixels along the longer side, as the processors insist on a number


class _Inputs(NamedTuple):
    tensors: Any  # the processor's
    sizes: list[Size]  # of the photographs
    pixel_mask: Any  # stays on the host, where reading it does not wait for the device


class Checkpoint(Model):
    """The model of a hub name or folder, for `evaluate`. Its logits go to `from_queries`.

    `labels` says which category each class stands for: "names", "raw" for the truth's ids, "index"
    for their order, or a JSON file. A category without a class is refused, and so is predicting a
    class without a category. With `partial_labels` the first is missed and the second is void.

    `rule`, `threshold` and `mask_overlap` default to those of the model's family. `size` replaces
    the image processor's: the shorter side as in 800, with a limit on the longer as in "800,1333",
    or a width and height as in "2048x1024". `dtype` is "float32", "bfloat16" or "float16".
    """

    documents_read: Sequence[str] = ()  # no result of this model is saved over them

    @public
    def __init__(
        self,
        name: StrPath,
        dataset: PanopticDataset,
        *,
        device: str | None = None,
        labels: LabelRule | StrPath | None = None,
        partial_labels: bool = False,
        rule: RuleName | None = None,
        threshold: float | None = None,
        mask_overlap: float | None = None,
        size: int | str | None = None,
        dtype: str | None = None,
        batch_size: int = 4,
    ) -> None:
        dtype = dtype and str(dtype).removeprefix("torch.")
        if dtype not in (None, *_DTYPES):
            raise PanopticEvalError(
                Phrase(Option("dtype"), f" is one of {', '.join(_DTYPES)}, not {dtype!r}.")
            )
        if batch_size < 1:
            raise PanopticEvalError(
                Phrase(Option("batch_size"), f" must be at least 1, not {batch_size}.")
            )
        self._name, self._categories = os.fspath(name), Categories.of(dataset)
        for pattern in ("*config.json", "*.index.json"):  # of a checkpoint in a folder
            for file in Path(name).glob(pattern):
                note_document(file)
        config = self._load(transformers.AutoConfig)
        if config.model_type not in _LOGITS:
            raise PanopticEvalError(
                f"{name} is a {config.model_type} model, not one of {', '.join(_LOGITS)}. "
                "Pass your own function to panopticeval.evaluate."
            )
        rule_name = rule or _OWN_RULES.get(config.model_type, "mask2former")
        self._rule = QueryRule.named(rule_name, threshold, mask_overlap)
        if not self._rule.has_no_object:
            raise PanopticEvalError(f"The rule {rule} is for a sigmoid head, which {name} lacks.")
        resizing = {} if size is None else {"size": _input_size(size, config), "do_resize": True}
        self._processor = self._load(transformers.AutoImageProcessor, **resizing)
        if getattr(self._processor, "do_split_image", False):
            raise PanopticEvalError(
                f"{name} cuts images into tiles, as semantic checkpoints do. Use a panoptic one."
            )
        model = self._load_weights(dtype)
        self._labels = resolve_labels(config.id2label, dataset, labels, partial_labels)
        device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        try:
            self._model = model.to(device).eval()
        except (RuntimeError, AssertionError) as error:
            raise PanopticEvalError(f"The device {device!r} cannot be used: {error}") from None
        self.batch_size = batch_size
        self.settings = {
            "name": self._name,
            "revision": _revision(self._name),
            "framework": f"transformers {transformers.__version__}",
            "type": config.model_type,
            "labels": os.fspath(labels or "names"),
            "partial_labels": partial_labels,
            "rule": self._rule.name,
            "threshold": self._rule.threshold,
            "mask_overlap": self._rule.overlap,
            "processor": type(self._processor).__name__,
            "input_size": dict(self._processor.size),
            "batch_size": batch_size,
            "device": str(self._model.device),
            "dtype": str(self._model.dtype).removeprefix("torch."),
        }

    def prepare(self, images: Sequence[Image]) -> _Inputs:
        sizes = [(image.height, image.width) for image in images]
        tensors = self._processor(images=list(images), return_tensors="pt")
        mask = pixel_mask(self._processor, tensors, sizes) != 0
        return _Inputs(tensors.to(self._model.dtype), sizes, mask)

    def infer(self, prepared: _Inputs) -> list[Panoptic]:
        tensors, sizes, mask = prepared
        name, threshold, overlap, _ = self._rule
        with torch.inference_mode():
            try:
                outputs = self._model(**tensors.to(self._model.device))
                classes, masks = (outputs[key] for key in _LOGITS[self._model.config.model_type])
                given = sizes, self._categories, mask, self._labels, threshold, overlap
                return from_queries(classes, masks, *given, rule=name)
            except torch.OutOfMemoryError:
                raise PanopticEvalError(
                    f"{self._model.device} has too little memory for a batch of {len(sizes)}. "
                    "Use a smaller batch size."
                ) from None

    def _load_weights(self, dtype: str | None) -> Any:
        """transformers fills in absent weights at random, and only logs it."""
        model, loading = self._load(
            transformers.AutoModelForUniversalSegmentation,
            dtype=dtype or "auto",
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
        faulty = {*loading["missing_keys"], *(key for key, *_ in loading["mismatched_keys"])}
        if unloaded := sorted(filter(_affects_prediction, faulty)):
            spare = sorted(loading["unexpected_keys"])
            raise PanopticEvalError(
                f"The weights of {self._name} do not load: {counted(len(unloaded), 'tensor')} of "
                f"{type(model).__name__} would be random, being absent or of another shape: "
                f"{some(unloaded, 3)}."
                + f" Its file has these, which the model lacks: {some(spare, 3)}." * bool(spare)
                + " Save a segmentation model with its own save_pretrained."
            )
        return model

    def _load(self, auto_class: Any, **keywords: Any) -> Any:
        try:
            return auto_class.from_pretrained(self._name, trust_remote_code=False, **keywords)
        except Exception as error:  # the hub, safetensors and each model have errors of their own
            raise PanopticEvalError(f"The model {self._name} cannot be loaded: {error}") from error


@public
def pixel_mask(processor: Any, inputs: Mapping[str, Any], sizes: Sequence[Size]) -> Any:
    """The `pixel_mask` for `from_queries`, also from EoMT's processor, which pads and gives none.

    `inputs` is what `processor` made of images that have these `sizes`.
    """
    if "pixel_mask" in inputs:
        return inputs["pixel_mask"]
    mask = torch.ones(len(sizes), *inputs["pixel_values"].shape[-2:], dtype=torch.bool)
    if processor.do_pad and hasattr(processor, "unpad_image"):
        edges = processor.size["shortest_edge"], processor.size["longest_edge"]
        for own, size in zip(mask, sizes, strict=True):
            height, width = (
                get_size_with_aspect_ratio(size, *edges) if processor.do_resize else size
            )
            own[height:] = own[:, width:] = False
    return mask


def _input_size(size: int | str, config: Any) -> dict[str, int]:
    """As an image processor takes it."""
    parts = re.fullmatch(r"([1-9][0-9]{0,4})(?:([x,])([1-9][0-9]{0,4}))?", str(size))
    if parts is None or (parts[2] == "," and int(parts[3]) < int(parts[1])):
        raise PanopticEvalError(
            Phrase(
                Option("size"),
                " is the shorter side (800), that and a limit on the longer (800,1333), or a "
                f"width and a height (2048x1024), not {size!r}.",
            )
        )
    if config.model_type.startswith("eomt"):
        side = config.image_size
        if str(size) not in (f"{side}", f"{side},{side}"):
            raise PanopticEvalError(
                f"This EoMT is built for images that are fitted into a square of {side} pixels.",
                Phrase("Pass ", Option("size", side), ", or use a checkpoint of another size."),
            )
        return {"shortest_edge": side, "longest_edge": side}
    if parts[2] == "x":
        return {"height": int(parts[3]), "width": int(parts[1])}
    return {"shortest_edge": int(parts[1]), "longest_edge": int(parts[3] or _NO_LIMIT)}


def _revision(name: str) -> str | None:
    """The hub's commit that was loaded, which names its folder in the cache."""
    config = None if os.path.exists(name) else try_to_load_from_cache(name, "config.json")
    return os.path.basename(os.path.dirname(config)) if isinstance(config, str) else None


def _affects_prediction(key: str) -> bool:
    """Not so the loss's weights, batch norm's counts, or Swin's last norm, which a backbone
    never reads."""
    unused = ("criterion.", "num_batches_tracked", "swin.layernorm.")
    return not any(part in key for part in unused)
