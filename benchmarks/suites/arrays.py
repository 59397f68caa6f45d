"""Masks in memory, on one thread: time for each image, with reading them into Panoptics."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from PIL import Image

import panopticeval as pe
from benchmarks.harness import Bench, Row
from panopticeval import adapters

Listed = tuple[Any, list[dict[str, Any]]]
VOID = 255


def run(bench: Bench) -> Iterator[Row]:
    categories = sorted(bench.workloads.categories, key=lambda category: not category["isthing"])

    def against_vernier(
        work: str, pairs: list[Any], read: Callable[[Any], pe.Panoptic], preds: list[Any]
    ) -> Row:
        return bench.compare(
            work,
            lambda: _ours(categories, [gt for gt, _ in pairs], preds, read).pq,
            "vernier",
            _vernier(categories, pairs),
            per=len(pairs),
        )

    def plain(work: str, pairs: list[Any], convert: Any = np.asarray, batch: int = 1) -> Row:
        converted = [[(convert(ids), entries) for ids, entries in pair] for pair in pairs]
        return bench.compare(
            work,
            lambda: _ours(categories, *zip(*converted, strict=True), _listed, batch).pq,
            "vernier",
            _vernier(categories, pairs),
            per=len(pairs),
        )

    pairs = _pairs(bench, 100)
    yield plain("PQ of int32 arrays", pairs)
    yield plain("PQ of int64 arrays", pairs, lambda ids: ids.astype(np.int64))
    yield plain("PQ of column-major int32 arrays", pairs, np.asfortranarray)
    small = _pairs(bench, 100, (64, 64)) * 20
    yield plain("PQ of int32 arrays, 64×64", small)
    yield plain("PQ of int32 arrays, 64×64, in batches of 32", small, batch=32)
    yield plain("PQ of int32 arrays, 2048×1024", _pairs(bench, 20, (2048, 1024)))
    yield plain("PQ of int32 arrays, 6000×4000", _pairs(bench, 2, (6000, 4000)))
    # vernier's Boundary PQ is not boundary-iou-api's, so plain PQ is what is checked.
    expected = _vernier(categories, pairs)()
    yield bench.compare(
        "Boundary PQ of int32 arrays (plain PQ checked)",
        lambda: _ours(categories, *zip(*pairs, strict=True), _listed, metrics="boundary").pq,
        "vernier",
        _vernier(categories, pairs, boundary=True),
        agree=lambda pq, _: math.isclose(pq, expected, abs_tol=1e-12),
        per=len(pairs),
    )
    # With one segment for each stuff class, every form can hold the same prediction.
    forms = [_forms(pred, categories) for _, pred in pairs]
    fused = [(gt, form["listed"]) for (gt, _), form in zip(pairs, forms, strict=True)]
    for name, read in _readers(categories).items():
        yield against_vernier(f"PQ through {name}", fused, read, [form[name] for form in forms])
    yield from _with_torch(bench, categories, pairs, plain)


def _with_torch(
    bench: Bench, categories: list[Any], pairs: list[Any], plain: Callable[..., Row]
) -> Iterator[Row]:
    import torch
    from torchmetrics.detection import PanopticQuality as Theirs

    from panopticeval.adapters.torchmetrics import PanopticQuality as Ours

    torch.set_num_threads(1)
    yield plain("PQ of int32 tensors", pairs, torch.tensor)
    if torch.cuda.is_available():
        large = _pairs(bench, 20, (2048, 1024))
        for name, masks in (("", pairs), (", 2048×1024", large)):
            yield plain(
                f"PQ of int32 CUDA tensors{name}", masks, lambda ids: torch.tensor(ids).cuda()
            )
    things = {category["id"] for category in categories if category["isthing"]}
    stuffs = {category["id"] for category in categories} - things
    # torchmetrics knows no crowds and forgives predicted void, so these images have neither.
    images = [[_forms(side, categories, is_pred) for is_pred, side in enumerate(p)] for p in pairs]
    listed = [[form["listed"] for form in image] for image in images]
    tensors = [[torch.from_numpy(form["from_pairs"])[None] for form in image] for image in images]
    few = min(len(pairs), bench.count(4))

    def through(metric_class: Any, count: int) -> float:
        metric = metric_class(things, stuffs)
        for target, preds in tensors[:count]:
            metric.update(preds, target)
        return float(metric.compute())

    def from_arrays(count: int) -> float:
        return _ours(categories, *zip(*listed[:count], strict=True), _listed).pq

    for work, ours in (
        ("PQ of int32 arrays", from_arrays),
        ("adapters.torchmetrics, int64 pairs", functools.partial(through, Ours)),
    ):
        yield bench.compare(
            work,
            functools.partial(ours, len(pairs)),
            "torchmetrics",
            lambda: through(Theirs, few),
            agree=lambda _, theirs, ours=ours: math.isclose(ours(few), theirs, abs_tol=1e-6),
            per=len(pairs),
            peer_per=few,
            slow_peer=True,
        )


def _pairs(bench: Bench, count: int, size: tuple[int, int] | None = None) -> list[list[Listed]]:
    def listed(mask: pe.Panoptic) -> Listed:
        ids = Image.fromarray(mask.data).resize(size or mask.shape[::-1], Image.Resampling.NEAREST)
        return np.array(ids), pe.Panoptic(np.asarray(ids), mask.segments_info).full_records()

    return [list(map(listed, pair)) for pair in bench.workloads.sources[: bench.count(count)]]


def _listed(image: Listed) -> pe.Panoptic:
    return pe.Panoptic(*image)


def _ours(
    categories: list[Any],
    gts: Any,
    preds: Any,
    read: Callable[[Any], pe.Panoptic],
    batch: int = 1,
    **options: Any,
) -> pe.Result:
    metric = pe.PanopticQuality(categories, **options)
    for start in range(0, len(gts), batch):
        ids = range(start, min(start + batch, len(gts)))
        pred, gt = [read(preds[at]) for at in ids], [_listed(gts[at]) for at in ids]
        metric.update(pred=pred, gt=gt, image_id=ids)
    return metric.compute()


def _vernier(categories: list[Any], pairs: list[Any], **options: Any) -> Callable[[], float]:
    """By `evaluate_to_partial`, its fastest public route: `Dataset.from_arrays` copies each map.

    Its uint32 maps and JSON bytes are made before the clock starts.
    """
    from vernier.panoptic import Evaluator

    def given(ids: Any, entries: list[Any]) -> tuple[Any, bytes]:
        records = [{**entry, "iscrowd": bool(entry["iscrowd"])} for entry in entries]
        return ids.astype(np.uint32), json.dumps(records).encode()

    images = [(at, *given(*gt), *given(*pred)) for at, (gt, pred) in enumerate(pairs)]
    flags = [{"id": c["id"], "isthing": bool(c["isthing"])} for c in categories]
    names = json.dumps(flags).encode()

    def pq() -> float:
        partial = Evaluator(**options).evaluate_to_partial(images, categories=names, rank_id=0)
        return Evaluator.from_partials(names, [partial], **options).pq

    return pq


def _readers(categories: list[Any]) -> dict[str, Callable[[Any], pe.Panoptic]]:
    things, stuff = (
        {c["id"]: at for at, c in enumerate(categories) if c["isthing"] == kind} for kind in (1, 0)
    )
    metadata = SimpleNamespace(
        thing_dataset_id_to_contiguous_id=things,
        stuff_dataset_id_to_contiguous_id=stuff,
        label_divisor=1000,
    )
    return {
        "from_transformers": adapters.from_transformers,
        "from_transformers, EoMT": adapters.from_transformers,
        "from_detectron2": lambda output: adapters.from_detectron2(output, metadata),
        "from_detectron2, no list": lambda output: adapters.from_detectron2(output, metadata),
        "from_mmdet": lambda output: adapters.from_mmdet(output, categories),
        "from_divisor": lambda output: adapters.from_divisor(output, categories),
        "from_pairs": lambda output: adapters.from_pairs(output, categories, void=VOID),
        "from_result": adapters.from_result,
    }


def _forms(image: Listed, categories: list[Any], fill_void: bool = False) -> dict[str, Any]:
    """One mask, with stuff fused and no crowds, as each tool would hold it."""
    pixels, entries = image
    index_of = {category["id"]: at for at, category in enumerate(categories)}
    # Each segment's class index and instance, after those of void.
    keys = [(len(categories) - 1, 0) if fill_void else (-1, 0)]
    for number, entry in enumerate(sorted(entries, key=lambda entry: entry["id"]), 1):
        index = index_of[entry["category_id"]]
        keys.append((index, number if categories[index]["isthing"] else 0))
    distinct = sorted({(-1, 0), *keys})
    places = np.searchsorted(sorted([0, *(entry["id"] for entry in entries)]), pixels)
    ids = np.array([distinct.index(key) for key in keys], np.int32)[places]
    index, instance = np.array(distinct).T
    raw = np.array([*index_of, VOID])[index]
    rows = list(zip(range(len(distinct)), index.tolist(), raw.tolist(), strict=True))[1:]
    given = [{"id": i, "category_id": category} for i, _, category in rows]
    return {
        "listed": (ids, pe.Panoptic(ids, given).full_records()),
        "from_transformers": {
            "segmentation": ids,
            "segments_info": [{"id": i, "label_id": category} for i, _, category in rows],
        },
        "from_transformers, EoMT": {
            "segmentation": ids.astype(np.int64) - 1,
            "segments_info": [{"id": i - 1, "label_id": category} for i, _, category in rows],
        },
        "from_detectron2": (
            ids,
            [
                {"id": i, "category_id": at, "isthing": categories[at]["isthing"]}
                for i, at, _ in rows
            ],
        ),
        "from_detectron2, no list": (np.maximum(index * 1000 + instance, -1)[ids], None),
        "from_mmdet": (instance * 1000 + index % (len(categories) + 1)).astype(np.int32)[ids][None],
        "from_divisor": np.where(index < 0, -1, raw * 1000 + instance).astype(np.int32)[ids],
        "from_pairs": np.stack([raw, instance], axis=1)[ids],
        "from_result": SimpleNamespace(data=ids, segments_info=given),
    }
