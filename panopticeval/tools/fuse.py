"""Combine scored instance masks with a semantic map, as Panoptic FPN and panopticapi do."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.painting import paint, span_areas, spans_by_id
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged
from panopticeval.core.transposing import transpose
from panopticeval.data.panoptic import Panoptic, runs_of
from panopticeval.data.planning import Plan, plan_in_memory
from panopticeval.data.references import read_references
from panopticeval.data.writer import mask_folders
from panopticeval.formats import folders, instance_files
from panopticeval.formats.coco_masks import Mask, Shape, image_shape, read_spans
from panopticeval.formats.instance_files import INSTANCE, Placed
from panopticeval.formats.instances import scores_of, segment_of
from panopticeval.formats.source import Ledger, Picture, Source
from panopticeval.schema.reading import Request, parse
from panopticeval.text import counted, some
from panopticeval.tools.convert.conversion import Conversion, own_remedies, run_conversion
from panopticeval.typedefs import Progress, StrPath

_FILE_OPTIONS = ("images", "categories", "split", "from_ids", "to_ids", "things", "stuff", "void")


class Thresholds(BaseModel):
    """panopticapi's defaults."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    confidence_threshold: Annotated[float, Field(allow_inf_nan=False)] = 0.5
    overlap_threshold: Annotated[float, Field(ge=0, le=1)] = 0.5
    stuff_area_limit: Annotated[int, Field(ge=0, le=2**53)] = 4096


class _Semantic(NamedTuple):
    shape: Shape
    classes: list[int]
    masks: Ragged  # one for each of `classes`


def fuse(
    instances: Iterable[Mapping[str, Any]],
    semantic: Any,
    categories: Any,
    *,
    void: int | None = None,
    **thresholds: Any,
) -> Panoptic:
    """One image's instances and its (H, W) map of category ids, as a Panoptic.

    An instance has `category_id`, `score` and `segmentation`: a boolean array or tensor, RLE or
    polygons. `categories` are COCO dicts, or a dataset. `thresholds` are `confidence_threshold`
    (0.5), `overlap_threshold` (0.5) and `stuff_area_limit` (4096).
    """
    limits, plan = parse(Thresholds, thresholds), plan_in_memory(categories)
    ledger, runs = Ledger(Reporter([])), runs_of(semantic)
    if len(runs.shape) != 2:
        raise PanopticEvalError(f"The semantic map must have shape (H, W), not {runs.shape}.")
    placed = instance_files.validated(instances, INSTANCE, "instances", ledger.report)
    if bare := [name for name, record in placed if "segmentation" not in record]:
        raise PanopticEvalError(f"{bare[0]} has no segmentation.")
    if -1 not in plan.targets:  # as Panoptic.to_semantic marks void
        void = folders.void_value(plan.targets, void)
        runs = runs._replace(ids=np.where(runs.ids == -1, void, runs.ids))
    fused = _fuse(placed, _from_map(runs, plan, void), plan, limits, ledger)
    return plan.apply(fused, ledger)


def fuse_files(
    instances: StrPath,
    semantic: StrPath,
    dst: StrPath,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Conversion:
    """Fuse a COCO results list with semantic results (a list of RLE, or a folder of class PNGs),
    and write the panoptic JSON or .zip `dst`. `options` are those of the command."""
    chosen = {name: options.pop(name) for name in _FILE_OPTIONS if name in options}
    request, limits = parse(Request, {**chosen, "overwrite": overwrite}), parse(Thresholds, options)

    def read(picture: Picture, plan: Plan, ledger: Ledger) -> Panoptic:
        return _fuse(picture.content, read_semantic(picture, plan, ledger), plan, limits, ledger)

    with own_remedies():
        references = read_references(request)
        file = instance_files.read_instance_file(Path(instances))
        images = references.images or file.images
        if images is None:
            raise PanopticEvalError(
                f"{instances} does not list the images. Pass --images with the dataset's JSON."
            )
        own, given = file.catalogue, references.catalogue
        if own and given and not request.from_ids and not own.names.items() <= given.names.items():
            raise PanopticEvalError(
                f"{instances} numbers its categories in its own way. Say how both inputs number "
                "them, with --from-ids, or convert it first."
            )
        source = Source(Path(instances), [], read, None if given else own, extra=file.extra)
        source.used_categories = file.used_categories
        report = Reporter(source.findings, "gt", instances)
        source.pictures = instance_files.pictures_of(file.annotations, images, report)
        open_semantic = _open_maps if Path(semantic).is_dir() else _open_results
        read_semantic = open_semantic(Path(semantic), source, request)
        return run_conversion(source, references, Path(dst), request, workers, progress)


_SemanticReader = Callable[[Picture, Plan, Ledger], _Semantic]


def _open_maps(folder: Path, source: Source, request: Request) -> _SemanticReader:
    paths = folders.label_files(folder, source.findings)
    stems = folders.pair_files(paths, source.pictures)
    source.inputs += mask_folders(paths.values())
    source.used_categories = None  # only the pixels tell
    if unused := sorted(paths.keys() - stems.values()):
        message = f"{counted(len(unused), 'class map')} not among the images: {some(unused)}."
        Reporter(source.findings, "gt", folder)(rules.INPUT_UNUSED, message)

    def read(picture: Picture, plan: Plan, ledger: Ledger) -> _Semantic:
        if (stem := stems.get(str(picture.image_id))) is None:
            raise ledger.refusal(rules.MASK_ABSENT, f"has no {picture.stem}.png.", folder)
        runs = folders.read_labels(paths[stem], ledger)
        ledger.check_size(picture.image, runs.shape, paths[stem])
        return _from_map(runs, plan, request.void)

    return read


def _open_results(path: Path, source: Source, request: Request) -> _SemanticReader:
    file = instance_files.read_instance_file(path)
    annotations = file.annotations
    source.used_categories = {*(source.used_categories or ()), *file.used_categories}
    listed = [str(picture.image_id) for picture in source.pictures]
    report = Reporter(source.findings, "gt", path)
    instance_files.report_unlisted_images(annotations, listed, report)
    if absent := [key for key in listed if key not in annotations]:
        message = f"has no result for {counted(len(absent), 'image')}: {some(absent)}."
        report(rules.INPUT_UNUSED, message)
    source.inputs.append(path)

    def read(picture: Picture, plan: Plan, ledger: Ledger) -> _Semantic:
        about_file = Ledger(ledger.report.about(path), picture.image_id)
        placed = annotations.get(str(picture.image_id), [])
        plan.check_known([record["category_id"] for _, record in placed], about_file)
        shape = image_shape(picture.image, _masks(placed) + _masks(picture.content), about_file)
        stuff = [pair for pair in placed if not plan.is_thing(pair[1]["category_id"])]
        classes = [record["category_id"] for _, record in stuff]
        return _Semantic(shape, classes, read_spans(_masks(stuff), shape, about_file))

    return read


def _masks(placed: Sequence[Placed]) -> list[Mask]:
    return [(name, record.get("segmentation")) for name, record in placed]


def _from_map(runs: Runs, plan: Plan, void: int | None) -> _Semantic:
    classes, masks = spans_by_id(transpose(runs))
    labelled = np.flatnonzero(classes != folders.void_value(plan.targets, void))
    shape = (runs.shape[0], runs.shape[1])
    return _Semantic(shape, classes[labelled].tolist(), masks.take(labelled))


def _fuse(
    instances: list[Placed], semantic: _Semantic, plan: Plan, limits: Thresholds, ledger: Ledger
) -> Panoptic:
    plan.check_known(
        [*(record["category_id"] for _, record in instances), *semantic.classes], ledger
    )
    scores = scores_of(instances, ledger)
    ranks = np.argsort(-scores, kind="stable")
    ranked = [instances[at] for at in ranks[scores[ranks] >= limits.confidence_threshold].tolist()]
    ledger.lose("low_score", len(instances) - len(ranked))
    masks = Ragged.join([read_spans(_masks(ranked), semantic.shape, ledger), semantic.masks])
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
            ledger.lose("small_stuff", int(takes_part[at] and not pixels))
        elif not area:
            ledger.note(rules.MASK_EMPTY, f"{ranked[at][0]} covers no pixel.")
            ledger.lose("empty", 1)
        elif pixels < area:
            ledger.lose("trimmed" if pixels else "overlapped", 1, area - pixels)
    return Panoptic.from_runs(transpose(columns), entries)
