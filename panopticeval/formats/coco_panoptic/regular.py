"""The quick way through a panoptic JSON whose annotations are all plainly right.

It reports nothing. At the first doubt it gives up, and `json_file` reads and explains the file.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from panopticeval.core.tables import SEGMENT, Ragged, Spool, offsets_of, pack_segment
from panopticeval.io.files import inside_folder
from panopticeval.io.workers import can_fork, run_apart
from panopticeval.schema.coco import Annotation, Category
from panopticeval.schema.structs import struct_of
from panopticeval.typedefs import ImageId, Record

PIECE_BYTES = 1 << 18  # what is decoded at once then stays in the processor's cache
_FEWEST_TO_FORK = 16  # pieces

_ANNOTATIONS = list[struct_of(Annotation)]  # type: ignore[misc,valid-type]
_CATEGORIES = list[struct_of(Category)]  # type: ignore[misc,valid-type]
_DOCUMENT = msgspec.defstruct(
    "Document",
    [("annotations", _ANNOTATIONS), *((k, Any, None) for k in ("images", "videos", "categories"))],
)
_STAND_IN = b'{"image_id": "%b", "file_name": "", "segments_info": []}'
_FIRST_KEY = re.compile(rb'\s*(?::\s*)?\[\s*(\{\s*"\w+")')


class Regular(NamedTuple):
    image_ids: list[ImageId]
    mask_names: list[str | None]
    segments: Ragged
    rest: Record  # `images`, `videos` and `categories`, as parsed


class _Columns(NamedTuple):
    image_ids: list[ImageId]
    mask_names: list[str | None]
    counts: list[int]
    rows: bytes


def read_regular(data: bytes, workers: int | None = None) -> Regular | None:
    try:
        pieces = _pieces(data)
        last, rest = _remainder(data, pieces)
        work = partial(_piece, data)
        forks = len(pieces) >= _FEWEST_TO_FORK and can_fork(workers)
        parts = run_apart(work, pieces, workers) if forks else (work(piece) for piece in pieces)
        with contextlib.closing(parts):
            regular = Regular(*_joined(itertools.chain(parts, [last])), rest)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return regular if regular.image_ids and None not in regular.mask_names else None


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


def _remainder(data: bytes, pieces: list[slice]) -> tuple[_Columns, Record]:
    """The document, with a marked annotation in place of the pieces."""
    mark = os.urandom(16).hex()
    if pieces:
        data = data[: pieces[0].start] + _STAND_IN % mark.encode() + b"," + data[pieces[-1].stop :]
    document = _decoded(data, _DOCUMENT | _ANNOTATIONS)
    rest = {"annotations": document} if type(document) is list else msgspec.structs.asdict(document)
    annotations = rest.pop("annotations")
    if pieces and not (annotations and annotations.pop(0).image_id == mark):
        raise msgspec.DecodeError("the pieces are of some other list")
    return _columns(annotations), rest


def _piece(data: bytes, piece: slice) -> _Columns:
    """It ends with a comma, so something has to follow."""
    return _columns(_decoded(b"[%b%b]" % (data[piece], _STAND_IN), _ANNOTATIONS)[:-1])


def _decoded(text: bytes, kind: Any) -> Any:
    # msgspec does not check the encoding of what it skips.
    return msgspec.json.decode(text if text.isascii() else text.decode(), type=kind)


def _columns(annotations: list[Any]) -> _Columns:
    rows = [
        pack_segment(s.id, s.category_id, s.area, s.score, s.iscrowd, s.was_fused)
        for annotation in annotations
        for s in annotation.segments_info
    ]
    return _Columns(
        [annotation.image_id for annotation in annotations],
        [inside_folder(annotation.file_name) for annotation in annotations],
        [len(annotation.segments_info) for annotation in annotations],
        b"".join(rows),
    )


def _joined(parts: Iterable[_Columns]) -> tuple[list[ImageId], list[str | None], Ragged]:
    image_ids, mask_names, counts, rows = [], [], [], Spool(SEGMENT)
    for part in parts:
        image_ids += part.image_ids
        mask_names += part.mask_names
        counts += part.counts
        rows.add(np.frombuffer(part.rows, SEGMENT))
    return image_ids, mask_names, Ragged(rows.finish(), offsets_of(counts))
