"""From a model's output to segments or a score: time for each image.

torch has one thread. The model runs on a GPU where there is one.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image

import panopticeval as pe
from benchmarks.harness import Bench, Row
from panopticeval import adapters


def run(bench: Bench) -> Iterator[Row]:
    import torch
    import transformers

    torch.set_num_threads(1)
    categories = bench.workloads.categories
    pairs = bench.workloads.sources[: bench.count(20)]
    outputs = [(*_logits(gt, categories), [gt.shape]) for gt, _ in pairs]
    labels = {at: category["id"] for at, category in enumerate(categories)}
    stuff = {category["id"] for category in categories if not category["isthing"]}
    processor = transformers.Mask2FormerImageProcessorPil()

    def theirs(classes: Any, masks: Any, sizes: Any) -> pe.Panoptic:
        logits = SimpleNamespace(class_queries_logits=classes, masks_queries_logits=masks)
        (output,) = processor.post_process_panoptic_segmentation(
            logits, threshold=0.8, target_sizes=sizes, label_ids_to_fuse=set()
        )
        return adapters.from_transformers(output, labels, fuse=stuff)

    def nearly_equal(ours: list[pe.Panoptic], others: list[pe.Panoptic]) -> bool:
        """transformers resizes by way of 384 × 384, so edges differ; and it fills in void."""
        same = [
            (a.to_semantic() == b.to_semantic())[gt.data > 0].mean()
            for a, b, (gt, _) in zip(ours, others, pairs, strict=True)
        ]
        return bool(np.mean(same) > 0.99)

    yield bench.compare(
        "Logits of 100 queries to segments (99% of labelled pixels agree)",
        lambda: [adapters.from_queries(*output, categories)[0] for output in outputs],
        "transformers",
        lambda: [theirs(*output) for output in outputs],
        agree=nearly_equal,
        per=len(outputs),
    )
    if torch.cuda.is_available():
        on_gpu = [(classes.cuda(), masks.cuda(), sizes) for classes, masks, sizes in outputs]
        yield bench.compare(
            "The same on the GPU",
            lambda: [adapters.from_queries(*output, categories)[0] for output in on_gpu],
            "transformers",
            lambda: [theirs(*output) for output in on_gpu],
            agree=nearly_equal,
            per=len(outputs),
        )
    gts, preds = (
        [np.unique(mask.data, return_inverse=True)[1].astype(np.uint16) for mask in side]
        for side in zip(*pairs, strict=True)
    )
    yield bench.compare(
        "PQ of label maps",
        lambda: adapters.score_label_maps(gt=gts, pred=preds).pq,
        "NumPy",
        lambda: _plain_pq(gts, preds),
        per=len(gts),
    )
    yield _against_the_model_alone(bench)


def _against_the_model_alone(bench: Bench) -> Row:
    """A small EoMT with random weights, of which about 12 queries are kept, as on a COCO image.

    Alone, it is given inputs that are on its device already. A ratio of 1 would be no overhead.
    """
    import torch
    import transformers

    from panopticeval.adapters.transformers import Checkpoint

    has_gpu = torch.cuda.is_available()
    count, side, device = (
        (bench.count(400), 640, "cuda") if has_gpu else (bench.count(20), 320, "cpu")
    )
    truth, folder = bench.workloads.pairs(count).gt, bench.workloads.folder / "model alone"
    dataset = pe.PanopticDataset(truth)
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for item in dataset:
        photograph = Image.fromarray(pe.ids_to_rgb(item.panoptic.data * 40503 % 2**24))
        photograph.save(folder / "images" / item.image["file_name"], "JPEG")
    torch.manual_seed(0)
    config = transformers.EomtConfig(
        hidden_size=384, num_hidden_layers=12, num_attention_heads=6, image_size=side, num_blocks=3,
        patch_size=16, num_queries=100, id2label=dict(enumerate(dataset.names.values())),
    )  # fmt: skip
    model = transformers.EomtForUniversalSegmentation(config).eval()
    edges = {"shortest_edge": side, "longest_edge": side}
    processor = transformers.EomtImageProcessorPil(size=edges, do_pad=True)
    for part in (model, processor):
        part.save_pretrained(folder)
    model.to(device)
    pixels = processor(images=[photograph] * 4, return_tensors="pt")["pixel_values"].to(device)
    with torch.inference_mode():
        scores = model(pixels[:1]).class_queries_logits.softmax(-1).amax(-1)[0]
    threshold = float(scores.topk(13).values[-1])
    checkpoint = Checkpoint(folder, dataset, labels="index", device=device, threshold=threshold)

    def alone() -> int:
        with torch.inference_mode():
            outputs = (model(pixels[: count - start]) for start in range(0, count, len(pixels)))
            done = sum(len(output.class_queries_logits) for output in outputs)
        if has_gpu:
            torch.cuda.synchronize()
        return done

    return bench.compare(
        f"`evaluate` with a small EoMT at {side}×{side}, on the {'GPU' if has_gpu else 'CPU'}",
        lambda: pe.evaluate(checkpoint, dataset, image_dir=folder / "images").images,
        "the model alone",
        alone,
        per=count,
    )


def _logits(mask: pe.Panoptic, categories: list[Any]) -> tuple[Any, Any]:
    """A query for each segment, at a quarter of the size. The other queries find nothing."""
    import torch

    index = {category["id"]: at for at, category in enumerate(categories)}
    ids = torch.tensor(mask.data[2::4, 2::4])
    classes, masks = torch.zeros(1, 100, len(index) + 1), torch.full((1, 100, *ids.shape), -10.0)
    classes[..., -1] = 10
    for query, entry in enumerate(mask.segments_info[:100]):
        classes[0, query, index[entry["category_id"]]] = 20
        masks[0, query, ids == entry["id"]] = 10
    return classes, masks


def _plain_pq(gts: list[Any], preds: list[Any]) -> float:
    matched, objects = 0.0, 0
    for gt, pred in zip(gts, preds, strict=True):
        size = int(max(gt.max(), pred.max())) + 1
        table = np.bincount((gt.astype(int) * size + pred).ravel(), minlength=size**2)
        table = table.reshape(size, size)
        truths, guesses = table.sum(1), table.sum(0)
        iou = (table / np.maximum(truths[:, None] + guesses - table, 1))[1:, 1:]
        matched += iou[iou > 0.5].sum()
        objects += np.count_nonzero(truths[1:]) + np.count_nonzero(guesses[1:])
    return float(2 * matched / objects)
