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
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from panopticeval.core.tables import SEGMENT, Ragged, Spool, offsets_of, pack_segment
from panopticeval.formats.coco_panoptic.details import DETAIL, REGULAR_DETAILS, pack_regular_details
from panopticeval.io.workers import can_fork, run_apart
from panopticeval.schema.coco import ARBITRARY_ORDER_KEY, Annotation, Category, Segment
from panopticeval.schema.structs import struct_of
from panopticeval.typedefs import ImageId, Record

PIECE_BYTES = 1 << 18  # what is decoded at once then stays in the processor's cache
_FEWEST_TO_FORK = 16  # pieces

_CATEGORIES = list[struct_of(Category)]  # type: ignore[misc,valid-type]
_SEGMENT_VALUES = attrgetter("id", "category_id", "area", "score", "iscrowd", "was_fused")
_TOP_LEVEL = [(key, Any, None) for key in ("images", "videos", "categories", ARBITRARY_ORDER_KEY)]
_STAND_IN = b'{"image_id": "%b", "file_name": "", "segments_info": []}'
_FIRST_KEY = re.compile(rb'\s*(?::\s*)?\[\s*(\{\s*"\w+")')


class Regular(NamedTuple):
    image_ids: list[ImageId]
    file_names: list[str]
    segments: Ragged
    details: Ragged | None  # DETAIL rows, where they were asked for
    rest: Record | list[Any]  # the keys of `_TOP_LEVEL`; a list for a bare one


class _Columns(NamedTuple):
    image_ids: list[ImageId]
    file_names: list[str]
    counts: list[int]
    rows: bytes
    details: bytes


def read_regular(data: bytes, workers: int | None = None, detailed: bool = False) -> Regular | None:
    try:
        pieces = _pieces(data)
        last, rest = _remainder(data, pieces, detailed)
        work = partial(_piece, memoryview(data), detailed)
        forks = len(pieces) >= _FEWEST_TO_FORK and can_fork(workers)
        parts = run_apart(work, pieces, workers) if forks else (work(piece) for piece in pieces)
        with contextlib.closing(parts):
            regular = _joined(itertools.chain(parts, [last]), rest, detailed)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return regular if regular.image_ids else None


@functools.cache
def _annotations(detailed: bool) -> Any:
    """The type of the list of annotations."""
    more = REGULAR_DETAILS if detailed else []
    segment = struct_of(Segment, *more)
    return list[struct_of(Annotation, ("segments_info", list[segment]))]  # type: ignore[misc,valid-type]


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


def _remainder(data: bytes, pieces: list[slice], detailed: bool) -> tuple[_Columns, Any]:
    """The document, with a marked annotation in place of the pieces."""
    mark = os.urandom(16).hex()
    if pieces:
        data = data[: pieces[0].start] + _STAND_IN % mark.encode() + b"," + data[pieces[-1].stop :]
    kind = _annotations(detailed)
    document = _decoded(data, _document(kind) | kind)
    is_bare = type(document) is list
    rest = {"annotations": document} if is_bare else msgspec.structs.asdict(document)
    annotations = rest.pop("annotations")
    if pieces and not (annotations and annotations.pop(0).image_id == mark):
        raise msgspec.DecodeError("the pieces are of some other list")
    return _columns(annotations, detailed), [] if is_bare else rest


@functools.cache
def _document(annotations: Any) -> Any:
    return msgspec.defstruct("Document", [("annotations", annotations), *_TOP_LEVEL])


def _piece(data: memoryview, detailed: bool, piece: slice) -> _Columns:
    """It ends with a comma, so something has to follow."""
    text = b"".join([b"[", data[piece], _STAND_IN, b"]"])
    return _columns(_decoded(text, _annotations(detailed))[:-1], detailed)


def _decoded(text: bytes, kind: Any) -> Any:
    # msgspec does not check the encoding of what it skips.
    return msgspec.json.decode(text if text.isascii() else text.decode(), type=kind)


def _columns(annotations: list[Any], detailed: bool) -> _Columns:
    lists = [annotation.segments_info for annotation in annotations]
    segments = list(itertools.chain.from_iterable(lists))
    return _Columns(
        [annotation.image_id for annotation in annotations],
        [annotation.file_name for annotation in annotations],
        list(map(len, lists)),
        b"".join(itertools.starmap(pack_segment, map(_SEGMENT_VALUES, segments))),
        pack_regular_details(segments) if detailed else b"",
    )


def _joined(parts: Iterable[_Columns], rest: Any, detailed: bool) -> Regular:
    image_ids, file_names, counts = [], [], []
    rows, details = Spool(SEGMENT), Spool(DETAIL)
    for part in parts:
        image_ids += part.image_ids
        file_names += part.file_names
        counts += part.counts
        rows.add(np.frombuffer(part.rows, SEGMENT))
        details.add(np.frombuffer(part.details, DETAIL))
    offsets = offsets_of(counts)
    table = Ragged(details.finish(), offsets) if detailed else None
    return Regular(image_ids, file_names, Ragged(rows.finish(), offsets), table, rest)
