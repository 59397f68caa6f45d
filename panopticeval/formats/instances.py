"""COCO detection JSON and results lists: a mask for each object, which others may overlap."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.rle import encode_segments
from panopticeval.core.tables import Segmentation
from panopticeval.formats.dataset import Dataset, each_image
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import OutputImage, other_keys
from panopticeval.formats.instance_files import Placed, read_instance_file
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.reading import Overlap, Reading
from panopticeval.formats.remap import BACKGROUND, Remap
from panopticeval.formats.shapes import UNLABELLED, coco_spans, paint_objects
from panopticeval.formats.writing import Writer, Writing
from panopticeval.io.arrays import MAX_RGB_ID
from panopticeval.io.json_text import json_list, json_text
from panopticeval.io.outputs import staged
from panopticeval.io.saving import output_suffix
from panopticeval.typedefs import Record

# A detector must not learn the background as a class, so it is no annotation. This top-level key
# names it, and the second, in an image's entry, holds the pixels that are void all the same.
_BACKGROUND_KEY, _VOID_KEY = "background", "unlabelled"
_CROWDS_REMEDIES = (
    Phrase("If each mask is one object, pass ", Option("crowds", "objects"), "."),
    Phrase("If they are crowds, pass ", Option("crowds", "keep"), "."),
)


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    dataset = read_instance_file(path, partial(_read, reading.overlap, False), report)
    background = dataset.extra.get(_BACKGROUND_KEY)
    has_background = reading.zero == "background" if reading.zero else isinstance(background, str)
    classes, masks = replace(dataset.classes, has_background=has_background), dataset.masks
    if reading.zero is None and set(classes.categories.isthing) == {None}:
        classes = replace(classes, may_list_only_objects=True)
    if all(map(_has_segment_ids, masks.contents)):  # we wrote it, and each mask is a segment
        classes = replace(classes, joins_stuff=False)
        masks = replace(masks, read=each_image(partial(_read, reading.overlap, True)))
    elif reading.crowds is None:
        classes = replace(classes, check=_check_crowds)
        if _marks_objects_as_crowds(dataset):
            for _, record in itertools.chain.from_iterable(masks.contents):
                record["iscrowd"] = 0
    extra = other_keys(dataset.extra, (_BACKGROUND_KEY,))
    return replace(dataset, masks=masks, classes=classes, extra=extra)


def _marks_objects_as_crowds(dataset: Dataset) -> bool:
    """CVAT sets iscrowd on every brush mask, and Darwin on every mask with a hole."""
    first = next(itertools.chain.from_iterable(dataset.masks.contents), None)
    attributes = first and first[1].get("attributes")
    is_cvat = isinstance(attributes, dict) and "occluded" in attributes
    return is_cvat or "tag_categories" in dataset.extra


def _has_segment_ids(annotations: list[Placed]) -> bool:
    ids = [record.get("segment_id") for _, record in annotations]
    return all(type(i) is int and 0 < i <= MAX_RGB_ID for i in ids) and len(set(ids)) == len(ids)


def _check_crowds(dataset: Dataset) -> None:
    """Some tools set iscrowd on every mask that they store as RLE."""
    categories, position_of = dataset.categories, dataset.remap.position_of
    things, crowds, doubts = 0, 0, []
    for image_id, objects in zip(dataset.images.ids, dataset.masks.contents, strict=True):
        crowded = set()
        for _, record in objects or ():
            label = record["category_id"]
            position = position_of.get(label, -1)
            if position < 0:
                continue
            name, is_stuff = categories.names[position], categories.isthing[position] is False
            things += not is_stuff
            if not record.get("iscrowd"):
                continue
            crowds += not is_stuff
            if record.get("area") == 0:
                doubts.append(f"image {image_id} has a crowd of area 0")
            if is_stuff:
                doubts.append(f"image {image_id} has a crowd of the stuff {name!r}")
            elif label in crowded:
                doubts.append(f"image {image_id} has several crowds of {name!r}")
            crowded.add(label)
    if 0 < crowds == things:
        doubts.insert(0, "every thing is marked as a crowd")
    if doubts:
        raise PanopticEvalError(f"{dataset.path}: {doubts[0]}.", *_CROWDS_REMEDIES)


def _read(
    policy: Overlap | None,
    were_segments: bool,
    annotations: list[Placed],
    image: Record,
    remap: Remap,
    log: ImageLog,
) -> Segmentation:
    ids = [record["segment_id"] for _, record in annotations] if were_segments else None
    if _VOID_KEY in image:
        void = {"category_id": UNLABELLED, "segmentation": image[_VOID_KEY]}
        annotations = [*annotations, (_VOID_KEY, void)]
    shape, masks = coco_spans(annotations, image, log)
    return paint_objects(annotations, shape, masks, policy, remap, log, ids)


@contextlib.contextmanager
def open_writer(path: Path, dataset: Dataset, writing: Writing) -> Iterator[Writer]:
    output_suffix(path, [".json"])
    # pycocotools gives a result that has a box the box's area, which would skew AP by size.
    omitted = ("id", "bbox", "area") if writing.results else ("id",)
    background = dataset.remap.targets.get(BACKGROUND) if dataset.remap.background is None else None
    images: list[str] = []
    numbers = itertools.count(1)  # COCOeval takes id 0 for "unmatched"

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
        head = {"info": {}, **dataset.extra}
        if dataset.images.videos:
            head.pop("videos", None)  # its frames are among the images now
        head["categories"] = [r for r in dataset.categories.coco_records() if r["id"] != background]
        if background is not None:
            head[_BACKGROUND_KEY] = dataset.categories.name_by_id[background]
        file.write("[" if writing.results else json_text(head)[:-1] + ',\n"annotations":[')
        yield Writer(partial(_write, omitted, background), collect, omitted=background)
        file.write("\n]\n" if writing.results else f'\n],\n"images":{json_list(images)}}}\n')
        file.flush()
        os.fsync(file.fileno())


def _write(
    omitted: tuple[str, ...],
    background: int | None,
    image: OutputImage,
    panoptic: Panoptic,
    log: ImageLog,
) -> tuple[str, list[str]]:
    log.unstored.update(image.annotation_keys)
    texts = encode_segments(panoptic.runs, panoptic.segment_ids)
    annotations = [
        other_keys(record, omitted)
        | {
            "image_id": image.id,
            "segment_id": record["id"],
            "segmentation": {"size": panoptic.shape, "counts": text},
        }
        for record, text in zip(panoptic.full_records(), texts, strict=True)
        if record["category_id"] != background
    ]
    entry = other_keys(image.entry, (_VOID_KEY,))
    if background is not None and not panoptic.runs.ids.all():
        (counts,) = encode_segments(panoptic.runs.relabel(panoptic.runs.ids == 0), [1])
        entry[_VOID_KEY] = {"size": panoptic.shape, "counts": counts}
    return json_text(entry), list(map(json_text, annotations))
