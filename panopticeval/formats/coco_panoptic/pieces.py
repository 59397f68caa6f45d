"""Decode a stretch of plainly right annotations into columns.

Worker processes are started for this alone, so nothing that it imports may import NumPy.
"""

from __future__ import annotations

import functools
import itertools
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from panopticeval.core.packing import pack_segment
from panopticeval.formats.coco_panoptic.details import REGULAR_DETAILS, pack_regular_details
from panopticeval.schema.coco import Annotation, Segment
from panopticeval.schema.structs import struct_of
from panopticeval.typedefs import ImageId, Record

STAND_IN = b'{"image_id": "%b", "file_name": "", "segments_info": []}'
_SEGMENT_VALUES = attrgetter("id", "category_id", "area", "score", "iscrowd", "was_fused")


class Columns(NamedTuple):
    image_ids: list[ImageId]
    file_names: list[str]
    counts: list[int]
    rows: bytes
    details: bytes
    records: list[Record]  # where they were asked for


def read_piece(detailed: bool, keeps_records: bool, piece: bytes) -> Columns:
    text = b"".join([b"[", piece, STAND_IN, b"]"])  # it ends with a comma, so more has to follow
    annotations = decoded(text, annotation_list(detailed))[:-1]
    records = msgspec.json.decode(text)[:-1] if keeps_records else []
    return columns_of(annotations, records, detailed)


@functools.cache
def annotation_list(detailed: bool) -> Any:
    """The type to decode annotations with."""
    more = REGULAR_DETAILS if detailed else []
    segment = struct_of(Segment, *more)
    return list[struct_of(Annotation, ("segments_info", list[segment]))]  # type: ignore[misc,valid-type]


def decoded(text: bytes, kind: Any) -> Any:
    # msgspec does not check the encoding of what it skips.
    return msgspec.json.decode(text if text.isascii() else text.decode(), type=kind)


def columns_of(annotations: list[Any], records: list[Record], detailed: bool) -> Columns:
    """Each of the `records` gets its `segments_info` as JSON text. That is a fifth of the size,
    and quick to send to the worker that needs it."""
    for record in records:
        record["segments_info"] = msgspec.json.encode(record["segments_info"])
    lists = [annotation.segments_info for annotation in annotations]
    segments = list(itertools.chain.from_iterable(lists))
    return Columns(
        [annotation.image_id for annotation in annotations],
        [annotation.file_name for annotation in annotations],
        list(map(len, lists)),
        b"".join(itertools.starmap(pack_segment, map(_SEGMENT_VALUES, segments))),
        pack_regular_details(segments) if detailed else b"",
        records,
    )


def whole_record(record: Record) -> Record:
    """A copy of an annotation, with its `segments_info` decoded if `columns_of` left it text."""
    entries = record.get("segments_info")
    if type(entries) is not bytes:
        return dict(record)
    return record | {"segments_info": msgspec.json.decode(entries)}
