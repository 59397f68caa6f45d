"""Combine scored instance masks with a semantic map, as Panoptic FPN and panopticapi do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict, Unpack

from panopticeval.calls import note_inputs, public
from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter
from panopticeval.core.painting import paint, span_areas, spans_by_id
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged
from panopticeval.core.transposing import transpose
from panopticeval.data.opening import prepare
from panopticeval.data.pairing import pair, unpaired
from panopticeval.data.panoptic import Panoptic, runs_of
from panopticeval.data.references import read_references
from panopticeval.formats import folders, instance_files
from panopticeval.formats.coco_masks import Shape, image_shape, read_spans
from panopticeval.formats.instance_files import INSTANCE, Placed
from panopticeval.formats.journal import Journal
from panopticeval.formats.objects import masks_of, scores_of, segment_of
from panopticeval.formats.plan import Plan
from panopticeval.formats.source import Source, each_image
from panopticeval.io.files import is_folder
from panopticeval.schema.categories import Categories
from panopticeval.schema.reading import (
    CategoryKeywords,
    Ids,
    ImagesKeyword,
    Keywords,
    Reading,
    Writing,
)
from panopticeval.text import counted, some
from panopticeval.tools.convert.conversion import Conversion, write_source
from panopticeval.typedefs import Progress, Record, StrPath


class ThresholdKeywords(TypedDict, total=False):
    confidence_threshold: float
    overlap_threshold: float
    stuff_area_limit: int


class FuseKeywords(ThresholdKeywords, CategoryKeywords, ImagesKeyword, total=False):
    split: str | None
    to_ids: Ids


class Thresholds(Keywords):
    """panopticapi's defaults."""

    confidence_threshold: Annotated[float, Field(allow_inf_nan=False)] = 0.5
    overlap_threshold: Annotated[float, Field(ge=0, le=1)] = 0.5
    stuff_area_limit: Annotated[int, Field(ge=0, le=2**53)] = 4096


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
    **thresholds: Unpack[ThresholdKeywords],
) -> Panoptic:
    """One image's instances and its (H, W) map of category ids, as a Panoptic.

    An instance has `category_id`, `score` and `segmentation`: a boolean array or tensor, RLE or
    polygons. `categories` are COCO dicts, or a dataset. `thresholds` are `confidence_threshold`
    (0.5), `overlap_threshold` (0.5) and `stuff_area_limit` (4096).
    """
    flags = Categories.of(categories).thing_flags()
    known = Categories.from_records([{"id": i, "isthing": flag} for i, flag in flags.items()])
    limits, plan = (
        Thresholds.parse(thresholds),
        replace(Plan.keeping(known), joined=frozenset(flags)),
    )
    journal, runs = Journal(Reporter([])), runs_of(semantic)
    if len(runs.shape) != 2:
        raise PanopticEvalError(f"The semantic map must have shape (H, W), not {runs.shape}.")
    placed = instance_files.validated(instances, INSTANCE, "instances", journal.report)
    if bare := [name for name, record in placed if "segmentation" not in record]:
        raise PanopticEvalError(f"{bare[0]} has no segmentation.")
    if -1 not in plan.targets:  # as Panoptic.to_semantic marks void
        void = folders.void_value(plan.targets, void)
        runs = runs._replace(ids=np.where(runs.ids == -1, void, runs.ids))
    fused = _fuse(placed, _from_map(runs, plan, void), plan, limits, journal)
    runs, _, entries = plan.apply(plan.listing(*fused, journal), journal)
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
    reading = Reading.parse(options, from_format="instances", needs_isthing=True)
    findings: list[Finding] = []
    source = instance_files.read_instance_file(Path(instances), Reporter(findings, "gt", instances))
    if reading.images is None and not source.images:
        raise PanopticEvalError(
            f"{instances} does not list the images. Pass --images with the dataset's JSON."
        )
    own, report = source.categories, Reporter(findings, "gt", semantic)
    if reading.categories is not None or reading.images is not None:
        given = read_references(reading).categories or own
        if not reading.from_ids and not own.name_by_id.items() <= given.name_by_id.items():
            raise PanopticEvalError(
                f"{instances} numbers its categories in its own way. Say how both inputs number "
                "them, with --from-ids, or convert it first."
            )
        source.categories = own if given is own else Categories.from_records([])
    if is_folder(semantic):
        classes = folders.source_of_files(Path(semantic), reading, report)
        source.used_categories = None  # only the pixels tell
    else:
        classes = instance_files.read_instance_file(Path(semantic), report)
        source.used_categories = {*(source.used_categories or ()), *(classes.used_categories or ())}
    note_inputs(classes.files)
    source = prepare(source, reading, findings)
    source.plan = replace(source.plan, advice=None)  # the rule's own, since --void applies here
    source.contents = list(zip(source.contents, _paired(source, classes, report), strict=True))
    source.read = each_image(partial(_read, Thresholds.parse(options), reading.void, semantic))
    return write_source(
        source, findings, Path(dst), Writing.parse({}, overwrite=overwrite), workers, progress
    )


def _paired(source: Source, classes: Source, report: Reporter) -> list[Any]:
    """Each image's class map, or its semantic results."""
    places = pair(source, classes)
    if unused := unpaired(classes, places):
        report(rules.INPUT_UNUSED, f"not among the images, and left out: {some(unused)}.")
    absent = [source.image_ids[at] for at in np.flatnonzero(places < 0).tolist()]
    if classes.folder is not None:
        for image_id in absent:
            report(rules.MASK_ABSENT, "has no class map.", image_id)
    elif absent:
        report(
            rules.INPUT_UNUSED,
            f"has no result for {counted(len(absent), 'image')}: {some(absent)}.",
        )
    return [
        [] if at < 0 else classes.mask_path(at) or classes.contents[at] for at in places.tolist()
    ]


def _read(
    limits: Thresholds,
    void: int | None,
    semantic_path: StrPath,
    content: tuple[list[Placed], str | list[Placed]],
    image: Record,
    plan: Plan,
    journal: Journal,
) -> tuple[Runs, list[Record]]:
    instances, semantic = content
    if isinstance(semantic, str):
        runs = folders.read_labels(semantic, journal)
        journal.check_size(image, runs.shape, semantic)
        return _fuse(instances, _from_map(runs, plan, void), plan, limits, journal)
    about_file = Journal(journal.report.about(semantic_path), journal.image_id)
    plan.check_known([record["category_id"] for _, record in semantic], about_file)
    shape = image_shape(image, masks_of(semantic) + masks_of(instances), about_file)
    stuff = [placed for placed in semantic if not plan.is_thing(placed[1]["category_id"])]
    classes = [record["category_id"] for _, record in stuff]
    masks = _Semantic(shape, classes, read_spans(masks_of(stuff), shape, about_file))
    return _fuse(instances, masks, plan, limits, journal)


def _from_map(runs: Runs, plan: Plan, void: int | None) -> _Semantic:
    classes, masks = spans_by_id(transpose(runs))
    labelled = np.flatnonzero(classes != folders.void_value(plan.targets, void))
    shape = (runs.shape[0], runs.shape[1])
    return _Semantic(shape, classes[labelled].tolist(), masks.take(labelled))


def _fuse(
    instances: list[Placed], semantic: _Semantic, plan: Plan, limits: Thresholds, journal: Journal
) -> tuple[Runs, list[Record]]:
    plan.check_known(
        [*(record["category_id"] for _, record in instances), *semantic.classes], journal
    )
    scores = scores_of(instances, journal)
    ranks = np.argsort(-scores, kind="stable")
    ranked = [instances[at] for at in ranks[scores[ranks] >= limits.confidence_threshold].tolist()]
    journal.lose("low_score", len(instances) - len(ranked))
    masks = Ragged.join([read_spans(masks_of(ranked), semantic.shape, journal), semantic.masks])
    is_instance = np.arange(len(masks.offsets) - 1) < len(ranked)
    takes_part = np.array(
        [True] * len(ranked) + [not plan.is_thing(c) for c in semantic.classes], bool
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
            journal.lose("small_stuff", int(takes_part[at] and not pixels))
        elif not area:
            journal.note(rules.MASK_EMPTY, f"{ranked[at][0]} covers no pixel.")
            journal.lose("empty", 1)
        elif pixels < area:
            journal.lose("trimmed" if pixels else "overlapped", 1, area - pixels)
    return transpose(columns), entries
