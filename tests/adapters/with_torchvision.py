"""Checks of LibreYOLO and timm, which import torchvision. test_torchvision_users.py runs them.

They need a process of their own, since transformers and torchmetrics behave differently once they
find torchvision.
"""

import importlib.util
import json
import sys
from pathlib import Path

import torch

if importlib.util.find_spec("torchvision") is None:
    # .ci/run's copy, built for CUDA. It imports once the operators that did not load are declared.
    sys.path.append(str(Path(sys.prefix, "vision")))
    OPERATORS = torch.library.Library("torchvision", "FRAGMENT")
    for name in ("nms", "qnms"):
        OPERATORS.define(f"{name}(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")

import pytest
import transformers
from libreyolo import LibreEoMT
from libreyolo.data import panoptic_dataset
from libreyolo.models.eomt import nn

import panopticeval as pe
from panopticeval.adapters import from_queries
from panopticeval.adapters.transformers import Checkpoint
from tests.adapters.queries import SIZES, perfect_logits, random_logits, resized, write_dataset
from tests.adapters.test_model_outputs import segments
from tests.adapters.test_recipes import names, recipe
from tests.adapters.test_val import EDGES, NAMES, make_perfect, save_checkpoint
from tests.support import CATEGORIES


def eomt(labels=(2, 3, 0, 1, 1)):
    """LibreYOLO's model around a network that sees all, but takes one cat for a dog."""
    nn.EOMT_S_CONFIG.update(hidden_size=12, num_hidden_layers=1, num_blocks=1)
    model = LibreEoMT(None, "s", len(NAMES), "cpu", "panoptic")
    model.thing_class_ids = [at for at in range(4) if at not in labels[:2]]

    def forward(pixel_values):
        classes, masks = perfect_logits(pixel_values, list(labels))
        return transformers.utils.ModelOutput(
            class_queries_logits=classes, masks_queries_logits=masks
        )

    model.model.eomt.forward = forward
    return model


def from_queries_equals_libreyolo():
    model, found = eomt(), 0
    for seed, (height, width) in enumerate(SIZES * 4):
        classes, masks = random_logits(seed, images=1)
        crop = model._last_eomt_content_size = model._coco_content_size(height, width, 64)
        outputs = {
            "class_queries_logits": classes,
            "masks_queries_logits": resized(masks[0], (64, 64))[None],
        }
        theirs = model._postprocess(outputs, 0, 0, (width, height))
        pixel_mask = torch.zeros(1, 64, 64)
        pixel_mask[0, : crop[0], : crop[1]] = 1
        (ours,) = from_queries(classes, masks, [(height, width)], CATEGORIES, pixel_mask)
        expected = pe.Panoptic(theirs["panoptic"], theirs["segments_info"])
        assert segments(ours) == sorted((CATEGORIES[c]["id"], p) for c, p in segments(expected))
        found += len(ours.segment_ids)
    assert found > 30


def every_way_in_gives_the_keys_and_values_of_its_val(data):
    model = eomt()
    theirs = model.val(data=str(data), verbose=False, save_dir="runs")
    theirs = {key: value for key, value in theirs.items() if not key.startswith("speed/")}
    assert len(theirs) == 7 and 0.5 < theirs["metrics/PQ"] < 0.9
    result = pe.evaluate(model, data)
    assert {key: result.metrics[key] for key in theirs} == pytest.approx(theirs, abs=1e-12)
    assert result.details["model"].items() >= {"type": "eomt", "labels": "index"}.items()

    config = panoptic_dataset.resolve_panoptic_data(data)
    given = names(Path=Path, model=model, dataset=panoptic_dataset.PanopticDataset(config))
    exec(recipe("LibreYOLO's dataset and results"), given)
    assert given["metric"].compute().metrics == result.metrics
    assert pe.score(data, "pred.json").metrics == result.metrics
    items = list(given["dataset"])
    metric = pe.PanopticQuality(given["dataset"])
    metric.update(pred=items, gt=items)
    assert metric.compute().pq == 1

    # Its own `val` would go by index here, and score cats as dogs.
    swapped = eomt(labels=(2, 3, 1, 0, 0))
    swapped.names = dict(enumerate(["dog", "cat", "sky", "road"]))
    assert pe.evaluate(swapped, "gt.json", image_dir="images").pq == pytest.approx(result.pq)
    swapped.names[0] = "wolf"
    with pytest.raises(pe.PanopticEvalError, match=r"no label for 'dog'.*partial_labels=True"):
        pe.evaluate(swapped, data)
    assert pe.evaluate(swapped, data, partial_labels=True).per_class["dog"].tp == 0
    swapped.task = "semantic"
    with pytest.raises(pe.PanopticEvalError, match="task is semantic"):
        pe.evaluate(swapped, data)


def detr_loads_a_timm_backbone(data):
    config = transformers.DetrConfig(
        backbone="test_resnet", d_model=128, encoder_layers=1, decoder_layers=1, num_queries=4,
        encoder_ffn_dim=8, decoder_ffn_dim=8, id2label=dict(enumerate(NAMES)),
    )  # fmt: skip
    transformers.DetrForSegmentation(config).save_pretrained("detr")
    transformers.DetrImageProcessor(size=EDGES).save_pretrained("detr")
    assert "timm" in Path("detr/config.json").read_text()
    dataset = pe.PanopticDataset(data)
    assert pe.evaluate(Checkpoint("detr", dataset), dataset).images == len(SIZES)


def torchvisions_processors_crop_alike(data):
    dataset = pe.PanopticDataset(data)
    for family in ("Eomt", "Mask2Former"):
        with pytest.MonkeyPatch.context() as monkeypatch:
            make_perfect(monkeypatch, family)
            result = pe.evaluate(Checkpoint(save_checkpoint(family, family), dataset), dataset)
        assert result.details["model"]["processor"] == f"{family}ImageProcessor"
        assert result.pq > 0.95, json.dumps(result.metrics)


if __name__ == "__main__":
    data = write_dataset(Path.cwd())
    from_queries_equals_libreyolo()
    torchvisions_processors_crop_alike(data)
    detr_loads_a_timm_backbone(data)
    every_way_in_gives_the_keys_and_values_of_its_val(data)
