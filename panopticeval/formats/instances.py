"""COCO detection JSON and results lists: a mask for each object, which others may overlap."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.core.rle import encode_segments
from panopticeval.core.runs import Runs
from panopticeval.formats.instance_files import Placed, read_instance_file
from panopticeval.formats.journal import Journal
from panopticeval.formats.objects import UNLABELLED, coco_spans, paint_objects
from panopticeval.formats.plan import BACKGROUND, Plan
from panopticeval.formats.source import Sink, Source, each_image, other_keys
from panopticeval.io.arrays import MAX_RGB_ID
from panopticeval.io.json_text import json_list, json_text
from panopticeval.io.outputs import staged
from panopticeval.io.saving import output_suffix
from panopticeval.schema.reading import Overlap, Reading, Writing
from panopticeval.typedefs import Record

if TYPE_CHECKING:
    from panopticeval.data.panoptic import Panoptic

# A detector must not learn the background as a class, so it is no annotation. This top-level key
# names it, and the second, in an image's entry, holds the pixels that are void all the same.
_BACKGROUND_KEY, _VOID_KEY = "background", "unlabelled"
_CROWDS_REMEDY = (
    "If each mask is one object, as in CVAT's export, pass --crowds objects. "
    "If they are crowds, pass --crowds keep."
)


def open_source(path: Path, reading: Reading, report: Reporter) -> Source:
    source = read_instance_file(path, report)
    # What this module wrote says which masks are segments of their own.
    were_segments = all(map(_has_segment_ids, source.contents))
    source.read = each_image(partial(_read, reading.overlap, were_segments))
    source.merges_stuff = not were_segments
    if reading.crowds is None and not were_segments:
        source.check = _check_crowds
        if _marks_objects_as_crowds(source):
            for _, record in itertools.chain.from_iterable(source.contents):
                record["iscrowd"] = 0
    background = source.extra.pop(_BACKGROUND_KEY, None)
    source.has_background = isinstance(background, str) and reading.zero != "void"
    return source


def _marks_objects_as_crowds(source: Source) -> bool:
    """CVAT sets iscrowd on every brush mask, and Darwin on every mask with a hole."""
    first = next(itertools.chain.from_iterable(source.contents), None)
    attributes = first and first[1].get("attributes")
    is_cvat = isinstance(attributes, dict) and "occluded" in attributes
    return is_cvat or "tag_categories" in source.extra


def _has_segment_ids(annotations: list[Placed]) -> bool:
    ids = [record.get("segment_id") for _, record in annotations]
    return all(type(i) is int and 0 < i <= MAX_RGB_ID for i in ids) and len(set(ids)) == len(ids)


def _check_crowds(source: Source) -> None:
    """Some tools set iscrowd on every mask that they store as RLE."""
    plan, things, crowds, doubts = source.plan, 0, 0, []
    is_stuff = {
        i: bool(plan.categories.is_stuff[at]) for i, at in plan.position_of.items() if at >= 0
    }
    for image_id, placed in zip(source.image_ids, source.contents, strict=True):
        seen = set()
        for _, record in placed or ():
            if (label := record["category_id"]) not in is_stuff:
                continue
            things += not is_stuff[label]
            if record.get("iscrowd"):
                crowds += not is_stuff[label]
                if record.get("area") == 0:
                    doubts.append(f"image {image_id} has a crowd of area 0")
                if is_stuff[label] or label in seen:
                    name = plan.categories.names[plan.position_of[label]]
                    what = "a crowd of the stuff" if is_stuff[label] else "several crowds of"
                    doubts.append(f"image {image_id} has {what} {name!r}")
                seen.add(label)
    if doubts or 0 < crowds == things:
        doubt = "every thing is marked as a crowd" if 0 < crowds == things else doubts[0]
        raise PanopticEvalError(f"{source.path}: {doubt}. {_CROWDS_REMEDY}")


def _read(
    policy: Overlap | None,
    were_segments: bool,
    annotations: list[Placed],
    image: Record,
    plan: Plan,
    journal: Journal,
) -> tuple[Runs, list[Record]]:
    ids = [record["segment_id"] for _, record in annotations] if were_segments else None
    if _VOID_KEY in image:
        void = {"category_id": UNLABELLED, "segmentation": image[_VOID_KEY]}
        annotations = [*annotations, (_VOID_KEY, void)]
    shape, masks = coco_spans(annotations, image, journal)
    return paint_objects(annotations, shape, masks, policy, plan, journal, ids)


@contextlib.contextmanager
def open_sink(path: Path, source: Source, writing: Writing, report: Reporter) -> Iterator[Sink]:
    output_suffix(path, [".json"])
    # pycocotools gives a result that has a box the box's area, which would skew AP by size.
    omitted = ("id", "bbox", "area") if writing.results else ("id",)
    background = source.plan.targets.get(BACKGROUND) if source.plan.background is None else None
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
            if record["category_id"] != background
        ]
        image = other_keys(batch.entry(at, panoptic.shape), (_VOID_KEY,))
        if background is not None and not panoptic.runs.ids.all():
            (counts,) = encode_segments(panoptic.runs.relabel(panoptic.runs.ids == 0), [1])
            image[_VOID_KEY] = {"size": panoptic.shape, "counts": counts}
        return json_text(image), list(map(json_text, annotations))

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
        head["categories"] = [r for r in source.categories.coco_records() if r["id"] != background]
        if background is not None:
            head[_BACKGROUND_KEY] = source.categories.name_by_id[background]
        file.write("[" if writing.results else json_text(head)[:-1] + ',\n"annotations":[')
        yield Sink(write, collect, forkable=True)
        file.write("\n]\n" if writing.results else f'\n],\n"images":{json_list(images)}}}\n')
        file.flush()
        os.fsync(file.fileno())
