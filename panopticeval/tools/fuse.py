"""Combine scored instance masks with a semantic map, as Panoptic FPN and panopticapi do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Unpack

from panopticeval.calls import note_inputs, public
from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.painting import paint, span_areas, spans_by_id
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged, Segmentation
from panopticeval.core.transposing import transpose
from panopticeval.data.opening import prepare
from panopticeval.data.pairing import pair, unpaired
from panopticeval.data.references import read_references
from panopticeval.data.run import Run
from panopticeval.formats import instance_files, label_images, mask_folders
from panopticeval.formats.coco_masks import Shape, image_shape, read_spans
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.instance_files import INSTANCE, Placed
from panopticeval.formats.panoptic import Panoptic, runs_of
from panopticeval.formats.reading import (
    CategoryKeywords,
    ImagesKeyword,
    OutputNeeds,
    Reading,
    SplitKeyword,
)
from panopticeval.formats.remap import Remap
from panopticeval.formats.shapes import masks_of, scores_of, segment_of
from panopticeval.formats.writing import Writing
from panopticeval.io.files import is_folder
from panopticeval.schema.categories import NO_CATEGORIES, Categories
from panopticeval.schema.keywords import declarations, validated
from panopticeval.schema.tool_keywords import FusionKeywords, ToIdsKeyword
from panopticeval.text import counted, some
from panopticeval.tools.convert.conversion import Conversion, write_dataset
from panopticeval.typedefs import Progress, Record, StrPath


class FuseKeywords(
    FusionKeywords, CategoryKeywords, ImagesKeyword, SplitKeyword, ToIdsKeyword, total=False
):
    pass


class Thresholds(NamedTuple):
    """panopticapi's defaults."""

    confidence_threshold: float = 0.5
    overlap_threshold: float = 0.5
    stuff_area_limit: int = 4096

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> Thresholds:
        return cls(**validated(keywords, declarations(FusionKeywords)))


class _Semantic(NamedTuple):
    shape: Shape
    classes: list[int]
    masks: Ragged  # one for each of `classes`


@public
def fuse(
    instances: Iterable[Mapping[str, Any]],
    semantic: Any,
    categories: Any,
    *,
    void: int | None = None,
    **thresholds: Unpack[FusionKeywords],
) -> Panoptic:
    """One image's instances and its (H, W) map of category ids, as a Panoptic.

    An instance has `category_id`, `score` and `segmentation`: a boolean array or tensor, RLE or
    polygons. `categories` are COCO dicts, or a dataset. `thresholds` are `confidence_threshold`
    (0.5), `overlap_threshold` (0.5) and `stuff_area_limit` (4096).
    """
    flags = Categories.of(categories).thing_flags()
    known = Categories.from_records([{"id": i, "isthing": flag} for i, flag in flags.items()])
    limits = Thresholds.among(thresholds)
    remap = replace(Remap.keeping(known), joined=frozenset(flags))
    log, runs = ImageLog(Reporter([])), runs_of(semantic)
    if len(runs.shape) != 2:
        raise PanopticEvalError(f"The semantic map must have shape (H, W), not {runs.shape}.")
    placed = instance_files.validated(instances, INSTANCE, "instances", log.report)
    bare = [name for name, record in placed if "segmentation" not in record]
    if bare:
        raise PanopticEvalError(f"{bare[0]} has no segmentation.")
    if -1 not in remap.targets:  # as Panoptic.to_semantic marks void
        void = label_images.void_value(remap.targets, void)
        runs = runs._replace(ids=np.where(runs.ids == -1, void, runs.ids))
    fused = _fuse(placed, _from_map(runs, remap, void), remap, limits, log)
    runs, _, entries = remap.apply(remap.place(fused, log), log)
    return Panoptic.from_runs(runs, entries or ())


@public
def fuse_files(
    instances: StrPath,
    semantic: StrPath,
    dst: StrPath,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[FuseKeywords],
) -> Conversion:
    """Fuse a COCO results list with semantic results (a list of RLE, or a folder of class PNGs),
    and write the panoptic JSON or .zip `dst`. `options` are those of the command."""
    to_ids = validated(options, declarations(ToIdsKeyword)).get("to_ids", "raw")
    reading = Reading.parse(
        {**options, "from_format": "instances"}, output_needs=OutputNeeds(True, to_ids)
    )
    run = Run(workers, progress)
    read = partial(_read, Thresholds.among(options), reading.void, semantic)
    report = Reporter(run.findings, "gt", instances)
    objects = instance_files.read_instance_file(Path(instances), read, report)
    if reading.images is None and not objects.images.has_records:
        remedy = Phrase("Pass ", Option("images"), " with the dataset's JSON.")
        raise PanopticEvalError(f"{instances} does not list the images.", remedy)
    classes = replace(objects.classes, categories=_own_categories(objects, reading))
    report = report.about(semantic)
    if is_folder(semantic):
        class_maps = mask_folders.dataset_of_files(Path(semantic), reading, report, read)
        classes = replace(classes, used=None)  # only the pixels tell
    else:
        class_maps = instance_files.read_instance_file(Path(semantic), read, report)
        classes = replace(classes, used={*(classes.used or ()), *(class_maps.classes.used or ())})
    note_inputs(class_maps.files)
    dataset = prepare(replace(objects, classes=classes), reading, run)
    contents = list(zip(dataset.masks.contents, _paired(dataset, class_maps, report), strict=True))
    remap = replace(dataset.remap, advice=None)  # the rule's own, since `void` applies here
    dataset = replace(dataset, masks=replace(dataset.masks, contents=contents), remap=remap)
    return write_dataset(dataset, Path(dst), Writing(overwrite=overwrite), run)


def _own_categories(objects: Dataset, reading: Reading) -> Categories:
    """None where others are given, since those then number the classes of both inputs."""
    own = objects.classes.categories
    if reading.categories is None and reading.images is None:
        return own
    given = read_references(reading).categories
    if not given:
        return own
    if not reading.from_ids and not own.name_by_id.items() <= given.name_by_id.items():
        raise PanopticEvalError(
            f"{objects.path} numbers its categories in its own way.",
            Phrase(
                "Say how both inputs number them, with ",
                *(Option("from_ids"), ", or convert it first."),
            ),
        )
    return NO_CATEGORIES


def _paired(dataset: Dataset, class_maps: Dataset, report: Reporter) -> list[Any]:
    """Each image's class map, or its semantic results."""
    positions, masks = pair(dataset, class_maps), class_maps.masks
    unused = unpaired(class_maps, positions)
    if unused:
        report(rules.INPUT_UNUSED, f"not among the images, and left out: {some(unused)}.")
    absent = [dataset.images.ids[at] for at in np.flatnonzero(positions < 0).tolist()]
    if masks.folder is not None:
        for image_id in absent:
            report(rules.MASK_ABSENT, "has no class map.", image_id)
    elif absent:
        message = f"has no result for {counted(len(absent), 'image')}: {some(absent)}."
        report(rules.INPUT_UNUSED, message)
    return [[] if at < 0 else masks.path(at) or masks.contents[at] for at in positions.tolist()]


def _read(
    limits: Thresholds,
    void: int | None,
    semantic_path: StrPath,
    content: tuple[list[Placed], str | list[Placed]],
    image: Record,
    remap: Remap,
    log: ImageLog,
) -> Segmentation:
    instances, semantic = content
    if isinstance(semantic, str):
        runs = label_images.read_labels(semantic, log)
        log.check_size(image, runs.shape, semantic)
        return _fuse(instances, _from_map(runs, remap, void), remap, limits, log)
    about_file = log.about(semantic_path)
    remap.check_known([record["category_id"] for _, record in semantic], about_file)
    shape = image_shape(image, masks_of(semantic) + masks_of(instances), about_file)
    stuff = [placed for placed in semantic if not remap.is_thing(placed[1]["category_id"])]
    classes = [record["category_id"] for _, record in stuff]
    masks = _Semantic(shape, classes, read_spans(masks_of(stuff), shape, about_file))
    return _fuse(instances, masks, remap, limits, log)


def _from_map(runs: Runs, remap: Remap, void: int | None) -> _Semantic:
    classes, masks = spans_by_id(transpose(runs))
    labelled = np.flatnonzero(classes != label_images.void_value(remap.targets, void))
    shape = (runs.shape[0], runs.shape[1])
    return _Semantic(shape, classes[labelled].tolist(), masks.take(labelled))


def _fuse(
    instances: list[Placed], semantic: _Semantic, remap: Remap, limits: Thresholds, log: ImageLog
) -> Segmentation:
    remap.check_known([*(record["category_id"] for _, record in instances), *semantic.classes], log)
    scores = scores_of(instances, log)
    ranks = np.argsort(-scores, kind="stable")
    ranked = [instances[at] for at in ranks[scores[ranks] >= limits.confidence_threshold].tolist()]
    log.lose("low_score", len(instances) - len(ranked))
    masks = Ragged.join([read_spans(masks_of(ranked), semantic.shape, log), semantic.masks])
    is_instance = np.arange(len(masks.offsets) - 1) < len(ranked)
    takes_part = np.array(
        [True] * len(ranked) + [not remap.is_thing(c) for c in semantic.classes], bool
    )
    columns, won = paint(
        masks,
        semantic.shape[::-1],
        np.flatnonzero(takes_part),
        np.where(is_instance, limits.overlap_threshold, 1.0),
        np.where(is_instance, 0.0, limits.stuff_area_limit),
    )
    records = [record for _, record in ranked] + [{"category_id": c} for c in semantic.classes]
    entries = []
    for at, (pixels, area) in enumerate(zip(won.tolist(), span_areas(masks).tolist(), strict=True)):
        if pixels:
            entries.append(segment_of(records[at], at + 1))
        if at >= len(ranked):
            log.lose("small_stuff", int(takes_part[at] and not pixels))
        elif not area:
            log.note(rules.MASK_EMPTY, f"{ranked[at][0]} covers no pixel.")
            log.lose("empty", 1)
        elif pixels < area:
            log.lose("trimmed" if pixels else "overlapped", 1, area - pixels)
    return Segmentation.of(transpose(columns), entries)
