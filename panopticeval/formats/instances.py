"""COCO detection JSON and results lists: a mask for each object, which others may overlap."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.painting import paint, span_areas
from panopticeval.core.rle import encode_segments
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged
from panopticeval.core.transposing import transpose
from panopticeval.formats.coco_masks import image_shape, read_spans
from panopticeval.formats.instance_files import Placed, read_instance_file
from panopticeval.formats.journal import Journal
from panopticeval.formats.plan import Plan
from panopticeval.formats.source import Sink, Source, each_image, other_keys
from panopticeval.io.arrays import MAX_RGB_ID
from panopticeval.io.json_text import json_list, json_text
from panopticeval.io.outputs import staged
from panopticeval.schema.reading import Reading, Writing
from panopticeval.text import counted
from panopticeval.typedefs import Array, Record

if TYPE_CHECKING:
    from panopticeval.data.panoptic import Panoptic

_NOT_OF_A_SEGMENT = ("id", "image_id", "segment_id", "segmentation", "area", "bbox")


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    source = read_instance_file(path, report)
    # What this module wrote says which masks are segments of their own.
    were_segments = all(map(_has_segment_ids, source.contents))
    source.read = each_image(partial(_read, reading.overlap or "smaller", were_segments))
    source.merges_stuff = not were_segments
    return source


def _has_segment_ids(annotations: list[Placed]) -> bool:
    ids = [record.get("segment_id") for _, record in annotations]
    return all(type(i) is int and 0 < i <= MAX_RGB_ID for i in ids) and len(set(ids)) == len(ids)


def segment_of(annotation: Record, segment_id: int) -> Record:
    return {"id": segment_id, **other_keys(annotation, _NOT_OF_A_SEGMENT)}


def scores_of(annotations: Sequence[Placed], journal: Journal) -> Array:
    for name, record in annotations:
        if record.get("score") is None:
            raise journal.refusal(rules.SCORE_ABSENT, f"{name} has no score.")
    return np.array([record["score"] for _, record in annotations], np.float64)


def _read(
    policy: str,
    were_segments: bool,
    annotations: list[Placed],
    image: Record,
    plan: Plan,
    journal: Journal,
) -> tuple[Runs, list[Record]]:
    plan.check_known([record["category_id"] for _, record in annotations], journal)
    given = [(name, record.get("segmentation")) for name, record in annotations]
    height, width = image_shape(image, given, journal)
    masks = read_spans(given, (height, width), journal)
    areas = span_areas(masks)
    # A dropped mask goes before painting, or it would leave a hole in those below it.
    is_kept = np.array([plan.targets[r["category_id"]] is not None for _, r in annotations], bool)
    if not is_kept.all():
        journal.lose("dropped", int((~is_kept).sum()), int(areas[~is_kept].sum()))
    order = np.flatnonzero(is_kept)
    if policy == "smaller":
        order = order[::-1][np.argsort(areas[order[::-1]], kind="stable")]
    elif policy == "score":
        order = order[
            np.argsort(-scores_of([annotations[i] for i in order], journal), kind="stable")
        ]
    else:
        order = order[::-1].copy()
    columns, won = paint(masks, (width, height), order)
    if ((won < areas) | (areas == 0)).any():
        lost = np.where(is_kept, areas - won, 0)
        if policy == "fail" and lost.any():
            message = _first_overlap(annotations, masks, columns, lost)
            raise journal.refusal(rules.MASKS_OVERLAP, message)
        _report_losses([name for name, _ in annotations], is_kept, areas, lost, journal)
    ids = [r["segment_id"] if were_segments else at for at, (_, r) in enumerate(annotations, 1)]
    entries = []
    for segment_id, (_, record) in itertools.compress(
        zip(ids, annotations, strict=True), won.tolist()
    ):
        entries.append(segment_of(record, segment_id))
        if "id" in record and not were_segments:
            entries[-1]["annotation_id"] = record["id"]
    columns = columns._replace(ids=np.array([0, *ids])[columns.ids])
    return transpose(columns), entries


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
    names: list[str], is_kept: Array, areas: Array, lost: Array, journal: Journal
) -> None:
    for at in np.flatnonzero(is_kept & (areas == lost)).tolist():
        if areas[at]:
            message = f"{names[at]}, of {counted(int(areas[at]), 'pixel')}, is wholly covered."
            journal.note(rules.MASK_HIDDEN, message)
            journal.lose("hidden", 1, int(areas[at]))
        else:
            journal.note(rules.MASK_EMPTY, f"{names[at]} covers no pixel.")
            journal.lose("empty", 1)
    if len(trimmed := lost[(lost > 0) & (lost < areas)]):
        count, pixels = len(trimmed), int(trimmed.sum())
        message = f"{counted(count, 'mask')} lost {counted(pixels, 'pixel')}."
        journal.note(rules.OVERLAP_RESOLVED, message)
        journal.lose("trimmed", count, pixels)


@contextlib.contextmanager
def open_sink(path: Path, source: Source, writing: Writing, report: Reporter) -> Iterator[Sink]:
    if path.suffix.lower() != ".json":
        raise PanopticEvalError(f"The output {path} must end in .json.")
    # pycocotools gives a result that has a box the box's area, which would skew AP by size.
    omitted = ("id", "bbox", "area") if writing.results else ("id",)
    images: list[str] = []
    numbers = itertools.count(1)  # COCOeval takes id 0 for "unmatched"

    def write(
        batch: Source, at: int, panoptic: Panoptic, journal: Journal
    ) -> tuple[str, list[str]]:
        journal.unstored.update(batch.annotation_keys(at))
        texts = encode_segments(panoptic.runs, panoptic.segment_ids)
        annotations = [
            other_keys(record, omitted)
            | {
                "image_id": batch.image_ids[at],
                "segment_id": record["id"],
                "segmentation": {"size": panoptic.shape, "counts": text},
            }
            for record, text in zip(panoptic.full_records(), texts, strict=True)
        ]
        return json_text(batch.entry(at, panoptic.shape)), list(map(json_text, annotations))

    def collect(written: Iterable[tuple[str, list[str]]]) -> None:
        lines = []
        for image, texts in written:
            images.append(image)
            for text in texts:
                number = next(numbers)
                lines.append(f'{"," * (number > 1)}\n{{"id":{number},{text[1:]}')
        file.write("".join(lines))

    with (
        staged([path], overwrite=writing.overwrite) as (stand_in,),
        open(stand_in, "w", encoding="ascii") as file,
    ):
        # Some releases of pycocotools cannot load results against a file without `info`.
        head = {"info": {}, **source.extra}
        if source.videos:
            head.pop("videos", None)  # its frames are among the images now
        head["categories"] = source.categories.coco_records()
        file.write("[" if writing.results else json_text(head)[:-1] + ',\n"annotations":[')
        yield Sink(write, collect)
        file.write("\n]\n" if writing.results else f'\n],\n"images":{json_list(images)}}}\n')
        file.flush()
        os.fsync(file.fileno())
