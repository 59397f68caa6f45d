"""The ways to a score. Each takes a stage and a folder, and returns the result's JSON form, or
raises PanopticEvalError."""

import json
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import numpy as np
import pytest

import panopticeval as pe
from panopticeval import adapters
from panopticeval.data import batches
from panopticeval.formats import FORMATS
from panopticeval.io.processes import Processes
from panopticeval.io.workers import Repaying
from panopticeval.schema.protocol_table import BENCHMARKS
from tests.grid import files, writers
from tests.grid.plain import BACKGROUND, tissue_of
from tests.grid.stage import records_of
from tests.support import run


def threads(stage, folder):
    truth, pred, keywords = stage.write(folder)
    return pe.score(truth, pred, workers=2, **keywords).to_dict()


def recognised(stage, folder):
    """Without naming a format that has certain marks."""
    truth, pred, keywords = stage.write(folder)
    for keyword in ("from_format", "pred_from"):
        if _has_certain_marks(keywords[keyword], stage, keywords):
            del keywords[keyword]
    return pe.score(truth, pred, workers=1, **keywords).to_dict()


def _has_certain_marks(name, stage, keywords):
    if FORMATS[name].by_pixels or stage.cell.protocol in BENCHMARKS:
        return False
    if name == "cityscapes":  # its files are label maps, for which a divisor may be meant
        return "divisor" not in keywords
    if name in ("scannet", "s3dis", "step"):  # known by their names, which the truth may dictate
        return stage.writers[0].image_name in (None, writers.WRITERS[name].image_name)
    return True


@cache
def process_pool():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def executor(stage, folder):
    truth, pred, keywords = stage.write(folder)
    return pe.score(truth, pred, executor=process_pool(), **keywords).to_dict()


def command(stage, folder):
    done = run(*_arguments(stage, folder), "--workers", 1)
    return _printed(done.exit_code, done.stdout, done.stderr)


def spawned(stage, folder):
    """On worker processes, as a large input is. Forked ones get the same messages."""
    truth, pred, keywords = stage.write(folder)
    answered, ask = [], Processes.ask

    def watched(processes, job):
        answered.append(job)
        return ask(processes, job)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "_REPAYING_IMAGES", Repaying(1, 1))
        patch.setattr(batches, "_reads_without_lock", lambda _: False)
        patch.setattr(Processes, "ask", watched)
        result = pe.score(truth, pred, workers=2, **keywords).to_dict()
    assert answered, "no process did any work"
    return result


def _arguments(stage, folder):
    truth, pred, keywords = stage.write(folder)
    arguments = ["score", truth, pred, "--json"]
    for keyword, value in keywords.items():
        if keyword == "mapping":
            value = files.save_json(folder / "mapping.json", value)
        elif keyword == "keep_images":
            value = files.save_lines(folder / "keep.txt", value)
        elif isinstance(value, list):
            value = ",".join(value)
        flag = "from" if keyword == "from_format" else keyword.replace("_", "-")
        arguments.append(f"--no-{flag}" if value is False else f"--{flag}")
        if not isinstance(value, bool):
            arguments.append(value)
    return list(map(str, arguments))


def _printed(status, stdout, stderr):
    if status == 2:
        raise pe.PanopticEvalError(stderr)
    assert status == 0, stderr
    return json.loads(stdout)


def streaming(stage, folder):
    """Both sides are read as datasets, and fed to a metric."""
    path, keywords = stage.write_truth(folder)
    truth = pe.PanopticDataset(path, **keywords)
    path, keywords = stage.swapped().write_truth(folder / "predictions")
    pred = pe.PanopticDataset(path, **keywords)
    ids = {name: category_id for category_id, name in truth.names.items()}
    guesses = {}
    for item in pred:
        # As a model's output: with the truth's category ids, and no background where that has none.
        id_map, entries = np.array(item.panoptic.data), []
        for entry in item.panoptic.segments_info:
            name = pred.names[entry["category_id"]]
            if name == BACKGROUND and name not in ids:
                id_map[id_map == entry["id"]] = 0
            else:
                entries.append({"id": entry["id"], "category_id": ids[name]})
        guesses[_number(item)] = pe.Panoptic(id_map, entries)
    # A metric reads the truth itself, unless the benchmark needs more than a dataset holds.
    reads_truth = stage.cell.protocol not in ("bdd100k", "pannuke", "conic", "pastis")
    metric = _metric(truth if reads_truth else truth.categories, stage)
    for item in truth:
        gt = None if reads_truth else item.panoptic
        metric.update(pred=guesses[_number(item)], gt=gt, image_id=item.image_id)
    return metric.compute().to_dict()


def _number(item):
    name = str(item.image.get("file_name", item.image_id)).replace("_leftImg8bit", "")
    return int(re.findall(r"\d+", name)[-1])


def _metric(categories, stage):
    options = {"protocol": stage.cell.protocol, **stage.rule_keywords}
    if stage.cell.protocol == "pannuke":
        options["attributes"] = {number: {"tissue": tissue_of(number)} for number in stage.kept}
    return pe.PanopticQuality(categories, **options)


def arrays(stage, folder):
    """No files: the arrays that they would hold go through an adapter, or straight to a metric."""
    cell, truth, pred = stage.cell, stage.truth, stage.pred
    is_benchmark = cell.truth == cell.protocol
    categories = records_of(stage.categories)
    if truth.has_background:
        categories.append({"id": 0, "name": BACKGROUND, "isthing": 0, "isbackground": 1})

    def read(image, side):
        if is_benchmark:
            return BENCHMARK_ARRAYS[side.key](image, side)
        return ADAPTERS[side.key](image, side, categories)

    metric = _metric(None if is_benchmark else categories, stage)
    for real, guess in zip(truth.images, pred.images, strict=True):
        metric.update(pred=read(guess, pred), gt=read(real, truth), image_id=real.number)
    return metric.compute().to_dict()


def _typed(values, side):
    return values.astype(files.DTYPES.get(side.pixels, np.int64))


def _zero(side, categories):
    is_listed = any(record["name"] == BACKGROUND for record in categories)
    return "background" if side.has_background and is_listed else "void"


def _panoptic(image, side, categories):
    entries = [
        {"id": s.id, "category_id": side.numbers[s.name], "iscrowd": int(s.crowd)}
        for s in image.segments
    ]
    return pe.Panoptic(_typed(image.fill(lambda segment: segment.id), side), entries)


def _masks(image, side, categories):
    segments = image.segments
    return adapters.from_masks(
        np.array([segment.mask for segment in segments], bool).reshape(-1, *image.shape),
        np.array([side.numbers[segment.name] for segment in segments], int),
        categories,
        scores=None if side.is_truth else [segment.score for segment in segments],
        iscrowd=[segment.crowd for segment in segments],
        zero="void",
    )


def _pairs(image, side, categories):
    classes = image.fill(lambda segment: side.numbers[segment.name])
    pairs = np.stack([classes, image.fill(lambda segment: segment.id)], axis=-1)
    return adapters.from_pairs(pairs, categories, void=0)


def _objects(image, side, categories):
    own = [r for r in categories if r["name"] in (side.keywords["category"], BACKGROUND)]
    values = _typed(writers.object_map(image, side), side)
    binary = side.keywords.get("binary", "whole")
    return adapters.from_label_map(values, own, zero=_zero(side, own), binary=binary)


def _class_maps(image, side, categories):
    classes, numbers = (_typed(own, side) for own in writers.class_and_instance_maps(image, side))
    zero = _zero(side, categories)
    return adapters.from_label_map(numbers, categories, classes=classes, zero=zero)


def _divided(image, side, categories):
    return adapters.from_divisor(
        _typed(writers.divided_map(image, side), side),
        categories,
        side.keywords["divisor"],
        void=0 if _zero(side, categories) == "void" else None,
        zero_is_crowd=True,
        bare_stuff=side.keywords.get("bare_stuff"),
    )


# The formats that have a counterpart in memory.
ADAPTERS = {
    "panoptic": _panoptic,
    "instances": _masks,
    "two-channel": _pairs,
    "label-maps:category": _objects,
    "label-maps:class-dir": _class_maps,
    "label-maps:divisor": _divided,
    "label-maps:bare-stuff": _divided,
}
BENCHMARK_ARRAYS = {
    "bdd100k": writers.bitmask,
    "semantickitti": writers.kitti_scan,
    "nuscenes": writers.nuscenes_scan,
    "pannuke": writers.pannuke_channels,
    "conic": writers.conic_channels,
    "scannet": writers.room_maps,
    "s3dis": writers.room_maps,
    "phenobench": writers.phenobench_maps,
    "pastis": writers.pastis_maps,
    "hovernet": writers.object_map,
    "stardist": lambda image, side: _typed(writers.object_map(image, side), side),
}
ROUTES = {
    route.__name__: route
    for route in (threads, recognised, command, executor, streaming, arrays, spawned)
}


def counts_in(result):
    """{class: (tp, fp, fn, iou_sum)} of the classes that occur, without the background."""
    rows = [row for row in result["per_class"] if row["name"] != BACKGROUND]
    counts = {row["name"]: (row["tp"], row["fp"], row["fn"], row["iou_sum"]) for row in rows}
    return {name: own for name, own in counts.items() if any(own)}
