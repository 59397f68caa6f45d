"""`segments_info` entries as the bytes of SEGMENT rows, without importing NumPy."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Mapping
from typing import Any

pack_segment = struct.Struct("<qqdd??6x").pack
_FLAGS = {None: False, 0: False, 1: True}


def pack_segments(entries: Iterable[Mapping[str, Any]]) -> bytes:
    """Validated `segments_info` entries as the bytes of a SEGMENT array."""
    return b"".join(
        [
            pack_segment(
                entry["id"],
                entry["category_id"],
                math.nan if (area := entry.get("area")) is None else area,
                math.nan if (score := entry.get("score")) is None else score,
                entry.get("iscrowd"),
                entry.get("was_fused"),
            )
            for entry in entries
        ]
    )


def pack_plain_segments(entries: Iterable[Mapping[str, Any]]) -> bytes | None:
    """As `pack_segments` in a third of the time of validating, or None where a value is anything
    but a number of the right kind. `lists_exactly` checks the range of ids."""
    nan, flags = math.nan, _FLAGS
    try:
        return b"".join(
            [
                pack_segment(
                    entry["id"],
                    entry["category_id"],
                    entry.get("area", nan),
                    entry.get("score", nan),
                    flags[entry.get("iscrowd")],
                    "was_fused" in entry and flags[entry["was_fused"]],
                )
                for entry in entries
            ]
        )
    except Exception:  # a tensor or an array may raise anything
        return None
