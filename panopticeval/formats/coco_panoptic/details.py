"""What `segments_info` entries say beyond what scoring reads, packed as DETAIL rows."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Mapping
from typing import Any, Literal

_pack = struct.Struct("<4db???4x").pack
_NO_BOX, _BAD_BOX = (math.nan,) * 4, (math.inf,) * 4
# The further fields of a segment's struct, on the quick way through a JSON.
REGULAR_DETAILS = [
    ("bbox", tuple[float, float, float, float], _NO_BOX),
    ("isthing", bool | Literal[0, 1], -1),
]


def pack_regular_details(segments: Iterable[Any]) -> bytes:
    """As `pack_details`, from structs that have the `REGULAR_DETAILS`."""
    return b"".join(
        [
            _pack(*s.bbox, s.isthing, s.area == s.area, s.iscrowd is not None, False)
            for s in segments
        ]
    )


def pack_details(entries: Iterable[Mapping[str, Any]]) -> bytes:
    """Entries as parsed from JSON, as the bytes of a DETAIL array."""
    return b"".join([_packed(entry) for entry in entries])


def _packed(entry: Mapping[str, Any]) -> bytes:
    get = entry.get
    area, crowd, isthing, box = get("area"), get("iscrowd"), get("isthing"), get("bbox")
    facts = (
        int(isthing) if isthing in (0, 1) else -1,
        area is not None and area == area,
        crowd is not None,
        str in (type(entry["id"]), type(entry["category_id"]), type(area), type(crowd)),
    )
    try:
        return _pack(*(_NO_BOX if box is None or box == [] else box), *facts)
    except (struct.error, TypeError, OverflowError):
        return _pack(*_BAD_BOX, *facts)
