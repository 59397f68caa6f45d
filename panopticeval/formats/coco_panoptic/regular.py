"""The quick way through a panoptic JSON whose annotations are all plainly right.

It reports nothing. At the first doubt it gives up, and `json_file` reads and explains the file.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from panopticeval.core.tables import DETAIL, SEGMENT, Ragged, Spool, offsets_of
from panopticeval.formats.coco_panoptic.pieces import (
    STAND_IN,
    Columns,
    annotation_list,
    columns_of,
    decoded,
    read_piece,
)
from panopticeval.io.workers import Repaying, run_interpreted
from panopticeval.schema.coco import ARBITRARY_ORDER_KEY, Category
from panopticeval.schema.structs import struct_of
from panopticeval.typedefs import ImageId, Record

PIECE_BYTES = 1 << 18  # what is decoded at once then stays in the processor's cache
_REPAYING_PIECES = Repaying(fork=8, spawn=16)

_CATEGORIES = list[struct_of(Category)]  # type: ignore[misc,valid-type]
_TOP_LEVEL = [(key, Any, None) for key in ("images", "videos", "categories", ARBITRARY_ORDER_KEY)]
_FIRST_KEY = re.compile(rb'\s*(?::\s*)?\[\s*(\{\s*"\w+")')


class Regular(NamedTuple):
    image_ids: list[ImageId]
    file_names: list[str]
    segments: Ragged
    details: Ragged | None  # DETAIL rows, where they were asked for
    # All of it, where it was to be kept. Else the keys of `_TOP_LEVEL`, or [] for a bare list.
    document: Record | list[Any]


def read_regular(
    data: bytes, workers: int | None = None, detailed: bool = False, keep_document: bool = False
) -> Regular | None:
    try:
        pieces = _pieces(data)
        last, document = _remainder(data, pieces, detailed, keep_document)
        work = partial(read_piece, detailed, keep_document)
        texts = (data[piece] for piece in pieces)
        effort = len(pieces) * (1 + detailed + 2 * keep_document)
        parts = run_interpreted(work, texts, workers, effort, _REPAYING_PIECES, most_threads=1)
        with contextlib.closing(parts):
            regular, records = _joined(itertools.chain(parts, [last]), document, detailed)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    if keep_document:
        _annotations_in(document)[:] = records
    return regular if regular.image_ids else None


def regular_categories(values: Any) -> list[Record] | None:
    """What `read_categories` would give, where it has nothing to convert or report."""
    try:
        ids = {category.id for category in msgspec.convert(values, _CATEGORIES)}
    except (msgspec.ValidationError, UnicodeError):
        return None
    records = [{key: v[key] for key in Category.__annotations__ if key in v} | v for v in values]
    for record in records:
        if record.get("isthing") is not None:
            record["isthing"] = bool(record["isthing"])
    return records if len(ids) == len(records) else None


def _pieces(data: bytes) -> list[slice]:
    """Stretches of whole annotations, from the first on, found without parsing.

    Each cut is a guess: a place where the first annotation's opening recurs. But a piece that
    starts at an annotation decodes only if it also stops at one, and `_remainder` proves the first
    start. So a wrong guess never goes unnoticed.
    """
    key = data.find(b'"annotations"')
    if not (first := _FIRST_KEY.match(data, 0 if key < 0 else key + len(b'"annotations"'))):
        return []
    pieces, start, last = [], first.start(1), data.rfind(b'"segments_info"')
    while (cut := data.find(first[1], start + PIECE_BYTES, last)) >= 0:
        pieces.append(slice(start, cut))
        start = cut
    return pieces


def _remainder(
    data: bytes, pieces: list[slice], detailed: bool, keep_document: bool
) -> tuple[Columns, Any]:
    """The document, with a marked annotation in place of the pieces."""
    mark = os.urandom(16).hex()
    if pieces:
        stand_in = STAND_IN % mark.encode() + b","
        data = b"".join([data[: pieces[0].start], stand_in, data[pieces[-1].stop :]])
    kind = annotation_list(detailed)
    typed = decoded(data, _document(kind, keep_document) | kind)
    annotations = typed if type(typed) is list else typed.annotations
    if pieces and not (annotations and annotations.pop(0).image_id == mark):
        raise msgspec.DecodeError("the pieces are of some other list")
    records = []
    document: Any = []
    if keep_document:
        document = msgspec.json.decode(data)
        records = _annotations_in(document)[bool(pieces) :]
    elif type(typed) is not list:
        document = {key: getattr(typed, key) for key, *_ in _TOP_LEVEL}
    return columns_of(annotations, records, detailed), document


def _annotations_in(document: Any) -> list[Record]:
    return document if type(document) is list else document["annotations"]


@functools.cache
def _document(annotations: Any, only_annotations: bool) -> Any:
    others = [] if only_annotations else _TOP_LEVEL
    return msgspec.defstruct("Document", [("annotations", annotations), *others])


def _joined(
    parts: Iterable[Columns], document: Any, detailed: bool
) -> tuple[Regular, list[Record]]:
    image_ids, file_names, counts, records = [], [], [], []
    rows, details = Spool(SEGMENT), Spool(DETAIL)
    for part in parts:
        image_ids += part.image_ids
        file_names += part.file_names
        counts += part.counts
        records += part.records
        rows.add(np.frombuffer(part.rows, SEGMENT))
        details.add(np.frombuffer(part.details, DETAIL))
    offsets = offsets_of(counts)
    table = Ragged(details.finish(), offsets) if detailed else None
    return Regular(image_ids, file_names, Ragged(rows.finish(), offsets), table, document), records
