"""COCO detection JSON and results lists: a mask for each object, which others may overlap."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter
from panopticeval.core.painting import paint, span_areas
from panopticeval.core.rle import encode_segments
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged
from panopticeval.core.transposing import transpose
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.planning import Plan
from panopticeval.data.references import References
from panopticeval.data.writer import json_list, json_text
from panopticeval.formats.coco_masks import image_shape, read_spans
from panopticeval.formats.instance_files import Placed, pictures_of, read_instance_file
from panopticeval.formats.source import Ledger, Picture, Sink, Source, other_keys
from panopticeval.io.arrays import MAX_RGB_ID
from panopticeval.io.outputs import staged
from panopticeval.schema.reading import Request
from panopticeval.text import counted
from panopticeval.typedefs import Array, Record

_NOT_OF_A_SEGMENT = ("id", "image_id", "segment_id", "segmentation", "area", "bbox")


def open_source(path: Path, references: References, request: Request) -> Source:
    file = read_instance_file(path)
    findings: list[Finding] = []
    images = references.images or file.images
    pictures = pictures_of(file.annotations, images, Reporter(findings, "gt", path))
    # What this module wrote says which masks are segments of their own.
    were_segments = all(map(_has_segment_ids, file.annotations.values()))
    return Source(
        path,
        pictures,
        functools.partial(_read, request.overlap, were_segments),
        file.catalogue,
        used_categories=file.used_categories,
        merge_stuff=not were_segments,
        extra=file.extra,
        findings=findings,
    )


def _has_segment_ids(annotations: list[Placed]) -> bool:
    ids = [record.get("segment_id") for _, record in annotations]
    return all(type(i) is int and 0 < i <= MAX_RGB_ID for i in ids) and len(set(ids)) == len(ids)


def segment_of(annotation: Record, segment_id: int) -> Record:
    return {"id": segment_id, **other_keys(annotation, _NOT_OF_A_SEGMENT)}


def scores_of(annotations: Sequence[Placed], ledger: Ledger) -> Array:
    for name, record in annotations:
        if record.get("score") is None:
            raise ledger.refusal(rules.SCORE_ABSENT, f"{name} has no score.")
    return np.array([record["score"] for _, record in annotations], np.float64)


def _read(
    policy: str, were_segments: bool, picture: Picture, plan: Plan, ledger: Ledger
) -> Panoptic:
    annotations: list[Placed] = picture.content
    plan.check_known([record["category_id"] for _, record in annotations], ledger)
    given = [(name, record.get("segmentation")) for name, record in annotations]
    height, width = image_shape(picture.image, given, ledger)
    masks = read_spans(given, (height, width), ledger)
    areas = span_areas(masks)
    # A dropped mask goes before painting, or it would leave a hole in those below it.
    is_kept = np.array([plan.targets[r["category_id"]] is not None for _, r in annotations], bool)
    if not is_kept.all():
        ledger.lose("dropped", int((~is_kept).sum()), int(areas[~is_kept].sum()))
    order = np.flatnonzero(is_kept)
    if policy == "smaller":
        order = order[::-1][np.argsort(areas[order[::-1]], kind="stable")]
    elif policy == "score":
        order = order[
            np.argsort(-scores_of([annotations[i] for i in order], ledger), kind="stable")
        ]
    else:
        order = order[::-1].copy()
    columns, won = paint(masks, (width, height), order)
    if ((won < areas) | (areas == 0)).any():
        lost = np.where(is_kept, areas - won, 0)
        if policy == "fail" and lost.any():
            message = _first_overlap(annotations, masks, columns, lost)
            raise ledger.refusal(rules.MASKS_OVERLAP, message)
        _report_losses([name for name, _ in annotations], is_kept, areas, lost, ledger)
    ids = [r["segment_id"] if were_segments else at for at, (_, r) in enumerate(annotations, 1)]
    entries = []
    for segment_id, (_, record) in itertools.compress(
        zip(ids, annotations, strict=True), won.tolist()
    ):
        entries.append(segment_of(record, segment_id))
        if "id" in record and not were_segments:
            entries[-1]["annotation_id"] = record["id"]
    columns = columns._replace(ids=np.array([0, *ids])[columns.ids])
    return Panoptic.from_runs(transpose(columns), entries)


def _first_overlap(annotations: list[Placed], masks: Ragged, columns: Runs, lost: Array) -> str:
    lower = int(np.flatnonzero(lost)[0])
    cells = columns.ends.searchsorted(masks.part(lower), "right")
    owners = np.concatenate([columns.ids[first:stop] for first, stop in cells]) - 1
    upper = int(owners[owners != lower][0])
    shared = counted(int(lost.sum()), "pixel")
    return (
        f"{annotations[lower][0]} overlaps {annotations[upper][0]}; in all, {shared} would be lost."
    )


def _report_losses(
    names: list[str], is_kept: Array, areas: Array, lost: Array, ledger: Ledger
) -> None:
    for at in np.flatnonzero(is_kept & (areas == lost)).tolist():
        if areas[at]:
            message = f"{names[at]}, of {counted(int(areas[at]), 'pixel')}, is wholly covered."
            ledger.note(rules.MASK_HIDDEN, message)
            ledger.lose("hidden", 1, int(areas[at]))
        else:
            ledger.note(rules.MASK_EMPTY, f"{names[at]} covers no pixel.")
            ledger.lose("empty", 1)
    if len(trimmed := lost[(lost > 0) & (lost < areas)]):
        count, pixels = len(trimmed), int(trimmed.sum())
        message = f"{counted(count, 'mask')} lost {counted(pixels, 'pixel')}."
        ledger.note(rules.OVERLAP_RESOLVED, message)
        ledger.lose("trimmed", count, pixels)


@contextlib.contextmanager
def open_sink(path: Path, source: Source, plan: Plan, request: Request) -> Iterator[Sink]:
    if path.suffix.lower() != ".json":
        raise PanopticEvalError(f"The output {path} must end in .json.")
    # pycocotools gives a result that has a box the box's area, which would skew AP by size.
    omitted = ("id", "bbox", "area") if request.results else ("id",)
    images: list[str] = []
    numbers = itertools.count(1)  # COCOeval takes id 0 for "unmatched"

    def write(
        picture: Picture, panoptic: Panoptic, position: int, ledger: Ledger
    ) -> tuple[str, list[str]]:
        ledger.unstored.update(picture.extra)
        texts = encode_segments(panoptic.runs, panoptic.segment_ids)
        annotations = [
            other_keys(record, omitted)
            | {
                "image_id": picture.image_id,
                "segment_id": record["id"],
                "segmentation": {"size": panoptic.shape, "counts": text},
            }
            for record, text in zip(panoptic.full_records(), texts, strict=True)
        ]
        return json_text(picture.entry(panoptic.shape)), list(map(json_text, annotations))

    def collect(written: Iterable[tuple[str, list[str]]]) -> None:
        lines = []
        for image, texts in written:
            images.append(image)
            for text in texts:
                number = next(numbers)
                lines.append(f'{"," * (number > 1)}\n{{"id":{number},{text[1:]}')
        file.write("".join(lines))

    with (
        staged([path], overwrite=request.overwrite, inputs=source.inputs) as (stand_in,),
        open(stand_in, "w", encoding="ascii") as file,
    ):
        # Some releases of pycocotools cannot load results against a file without `info`.
        head = {"info": {}, **source.extra}
        if source.pictures[0].video is not None:
            head.pop("videos", None)  # its frames are among the images now
        head["categories"] = plan.catalogue.records
        file.write("[" if request.results else json_text(head)[:-1] + ',\n"annotations":[')
        yield Sink(write, collect)
        file.write("\n]\n" if request.results else f'\n],\n"images":{json_list(images)}}}\n')
        file.flush()
        os.fsync(file.fileno())
