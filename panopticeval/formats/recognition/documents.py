"""Which format one file is in, by its content. People rename files, so a name decides nothing."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path

from panopticeval.formats import FORMATS, NATIVE
from panopticeval.io.files import MAX_JSON_BYTES, is_yaml, read_start

HEAD = 1 << 14
# COCO's files list their images first, so the first annotation may lie far into them.
_COCO_KEY = re.compile(rb'"(info|images|annotations|categories|licenses|videos|category_id)"\s*:')
_ANY_MASK = re.compile(rb'"segments_info"|"segmentation"\s*:\s*(\[\s*[\[\d-]|\{)')
_CLASS_NAMES = re.compile(rb"""(?m)(^|[{,]\s*)["']?(names|nc)["']?\s*:""")
_SPLIT_JSONS = re.compile(rb"""(?m)(^|[{,]\s*)["']?annotations["']?\s*:""")


def start_of(path: Path, count: int = HEAD) -> bytes:
    """Nothing if it cannot be read, which its reader will explain."""
    try:
        return read_start(path, count)
    except (OSError, ValueError):
        return b""


def text_of(path: Path, count: int = HEAD) -> bytes:
    """At least `count` bytes of a text file, and of COCO's as many as show its kind, in UTF-8."""
    while True:
        data = start_of(path, count)
        is_whole = len(data) < count
        encoding = json.detect_encoding(data)
        if encoding != "utf-8":
            data = data.decode(encoding, "replace").encode()
        if is_whole or count > MAX_JSON_BYTES or not _COCO_KEY.search(data):
            return data
        if _ANY_MASK.search(data):
            return data
        count *= 8


def has_marks(text: bytes, marks: Iterable[bytes]) -> bool:
    return all(re.search(mark, text) for mark in marks)


def format_of(path: Path, text: bytes) -> str | None:
    """The first format whose marks the file has."""
    if is_yaml(path):
        if _SPLIT_JSONS.search(text):
            return NATIVE
        return "yolo" if _CLASS_NAMES.search(text) else None
    for name, kind in FORMATS.items():
        if kind.marks and has_marks(text, kind.marks):
            return name
    return None


def is_results_list(text: bytes) -> bool:
    """A bare list of COCO's annotations is a model's output."""
    return re.match(rb"\s*\[", text) is not None and b'"category_id"' in text
