"""The stages of a score, and the smaller public functions, for each image."""

from __future__ import annotations

import contextlib
import functools
import io
import json
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from deflate import zlib_decompress
from panopticapi.evaluation import pq_compute as official
from panopticapi.utils import id2rgb, rgb2id
from PIL import Image

import panopticeval as pe
from benchmarks.harness import Bench, Row
from panopticeval.adapters.detectron2 import COCOPanopticEvaluator
from panopticeval.adapters.panopticapi import pq_compute
from panopticeval.core.counting import count_pairs
from panopticeval.io.png.container import load
from panopticeval.io.png.decoding import decode


def run(bench: Bench) -> Iterator[Row]:
    yield from _stages(bench)
    yield from _functions(bench)
    yield from _evaluators(bench)
    yield from _streaming(bench)


def _each(
    bench: Bench,
    work: str,
    items: Sequence[Any],
    ours: Callable[[Any], Any],
    peer: str,
    theirs: Callable[[Any], Any],
    agree: Callable[[Any, Any], bool] = np.array_equal,
) -> Row:
    """Answers are checked first and not kept, so that holding them is not what is timed."""
    if not all(agree(ours(item), theirs(item)) for item in items):
        raise AssertionError(f"{work}: we and {peer} disagree")

    def timed(call: Callable[[Any], Any]) -> Callable[[], int]:
        return lambda: sum(call(item) is not None for item in items)

    return bench.compare(work, timed(ours), peer, timed(theirs), per=len(items))


def _pillow(path: Any) -> Any:
    return rgb2id(np.asarray(Image.open(path), np.uint32))


def _stages(bench: Bench) -> Iterator[Row]:
    files = bench.workloads.pairs(bench.count(100))
    paths = sorted(files.gt.with_suffix("").iterdir())
    streams = [load(path) for path in paths]
    yield _each(
        bench,
        "A PNG file to runs",
        paths,
        lambda path: decode(load(path), None),
        "Pillow and rgb2id",
        _pillow,
        lambda runs, ids: np.array_equal(runs.paint(runs.ids), ids),
    )
    yield _each(
        bench,
        "A loaded PNG to runs",
        streams,
        lambda file: decode(file, None).shape,
        "inflating alone",
        lambda file: len(zlib_decompress(file.stream, file.size)),
        lambda shape, size: shape[0] * (3 * shape[1] + 1) == size,
    )
    yield _each(
        bench,
        "Two masks' runs to overlaps",
        bench.workloads.sources[: len(paths)],
        lambda pair: count_pairs(pair[0].runs, pair[1].runs),
        "np.unique on pixels",
        lambda pair: np.unique(pair[0].data * np.int64(2**24) + pair[1].data, return_counts=True),
        lambda rows, found: sorted(rows[:, 2]) == sorted(found[1]),
    )
    truth = bench.workloads.pairs(bench.count(5000)).gt
    yield bench.compare(
        "Reading and checking a truth JSON",
        lambda: len(pe.PanopticDataset(truth)),
        "json.loads alone",
        lambda: len(json.loads(truth.read_bytes())["annotations"]),
        per=bench.count(5000),
    )


def _functions(bench: Bench) -> Iterator[Row]:
    files = bench.workloads.pairs(bench.count(100))
    dataset, paths = pe.PanopticDataset(files.gt), sorted(files.gt.with_suffix("").iterdir())
    masks = [item.panoptic for item in dataset]
    maps = [mask.data for mask in masks]

    def semantic(mask: pe.Panoptic) -> Any:
        classes = np.full(mask.shape, -1)
        for entry in mask.segments_info:
            classes[mask.data == entry["id"]] = entry["category_id"]
        return classes

    def instances(mask: pe.Panoptic) -> Any:
        return mask.data == np.array(mask.segment_ids, np.int32)[:, None, None]

    yield _each(
        bench,
        "`dataset[i].panoptic.data`",
        range(len(dataset)),
        lambda at: dataset[at].panoptic.data,
        "Pillow and rgb2id",
        lambda at: _pillow(paths[at]),
    )
    colours = list(map(id2rgb, maps))
    yield _each(bench, "`rgb_to_ids`", colours, pe.rgb_to_ids, "panopticapi", rgb2id)
    yield _each(bench, "`ids_to_rgb`", maps, pe.ids_to_rgb, "panopticapi", id2rgb)
    yield _each(bench, "`to_semantic`", masks, pe.Panoptic.to_semantic, "NumPy", semantic)
    yield _each(
        bench, "`to_instances`", masks, lambda m: m.to_instances().masks, "NumPy", instances
    )


def _evaluators(bench: Bench) -> Iterator[Row]:
    """Each replays saved predictions, against panopticapi on the same files and both cores."""
    files = bench.workloads.pairs(bench.count(100))
    dataset = pe.PanopticDataset(files.gt)
    outputs = [
        (pred.data, pred.segments_info) for _, pred in bench.workloads.sources[: len(dataset)]
    ]
    photographs = files.gt.with_name("photographs")
    photographs.mkdir(exist_ok=True)
    for item in dataset:
        Image.new("RGB", item.panoptic.shape[::-1]).save(photographs / f"{item.image_id:012}.jpg")

    def quietly(compute: Callable[..., Any]) -> float:
        with contextlib.redirect_stdout(io.StringIO()):
            return float(compute(*map(str, files))["All"]["pq"])

    def evaluate() -> float:
        replayed = iter(outputs)
        return pe.evaluate(
            lambda _: pe.Panoptic(*next(replayed)), files.gt, image_dir=photographs
        ).pq

    def detectron2() -> float:
        root = files.gt.with_suffix("")
        evaluator = COCOPanopticEvaluator(
            SimpleNamespace(panoptic_json=files.gt, panoptic_root=root)
        )
        evaluator.reset()
        for image_id, output in enumerate(outputs):
            evaluator.process([{"image_id": image_id}], [{"panoptic_seg": output}])
        return evaluator.evaluate()["panoptic_seg"]["PQ"] / 100

    def video() -> float:
        metric = pe.VideoPanopticQuality(dataset.categories)
        for at, (gt, _) in enumerate(bench.workloads.sources[: len(dataset)]):
            truth = pe.Panoptic(gt.data, gt.segments_info)
            metric.update(pred=pe.Panoptic(*outputs[at]), gt=truth, video_id=at // 10, frame_id=at)
        return metric.compute().pq

    for work, ours in (
        ("`adapters.panopticapi.pq_compute`", lambda: quietly(pq_compute)),
        ("`evaluate`, with a JPEG to decode", evaluate),
        ("`adapters.detectron2` evaluator", detectron2),
        ("`VideoPanopticQuality` (plain PQ checked)", video),
    ):
        yield bench.compare(work, ours, "panopticapi", lambda: quietly(official), per=len(dataset))


def _streaming(bench: Bench) -> Iterator[Row]:
    dataset = pe.PanopticDataset(bench.workloads.pairs(bench.count(100)).gt)
    preds = [pred for _, pred in bench.workloads.sources[: len(dataset)]]

    def epoch(metric: pe.PanopticQuality) -> float:
        metric.reset()
        metric.update(pred=preds, image_id=dataset.image_ids)
        return metric.compute().pq

    used = pe.PanopticQuality(dataset)
    yield bench.compare(
        "A later epoch of a metric that reads the truth",
        lambda: epoch(used),
        "its first epoch",
        lambda: epoch(pe.PanopticQuality(dataset)),
        per=len(dataset),
    )
    frames = [pe.Panoptic([[1]], [{"id": 1, "category_id": 1}])] * 10
    categories, videos = [{"id": 1, "isthing": 1}], range(bench.count(1000))

    def filled(video_ids: Sequence[int]) -> pe.VideoPanopticQuality:
        metric = pe.VideoPanopticQuality(categories)
        for video_id in video_ids:
            metric.update(pred=frames, gt=frames, video_id=video_id, frame_id=range(len(frames)))
        return metric

    parts = [filled([video_id]) for video_id in videos]
    yield bench.compare(
        f"Merging {len(videos):,} video metrics, for each",
        lambda: repr(functools.reduce(pe.VideoPanopticQuality.merge, parts, filled([]))),
        "one metric's updates",
        lambda: repr(filled(videos)),
        per=len(videos),
    )
