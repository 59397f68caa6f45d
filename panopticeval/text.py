"""Words for messages, and users' text made safe to show."""

from __future__ import annotations

import json
import re
import reprlib
import unicodedata
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"((?:(?<![^/])-)?[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]{1,3}(?![0-9]))?)")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def some(values: Sequence[Any], most: int = 5) -> str:
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(repr, values[:most])) + rest


def reason(error: Exception) -> str:
    """What went wrong, without the number and the file's name that an OSError adds."""
    return getattr(error, "strerror", None) or str(error)


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def place(*path: int | str) -> str:
    """A path as people write it: annotations[3].segments_info[0].id"""
    return "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in path).lstrip(".")


def shown(value: Any) -> str:
    """A short rendering of a value of any size."""
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return "an object" if isinstance(value, Mapping) else reprlib.repr(value)


def natural_order(image_id: object) -> tuple[Any, ...]:
    """The one order of images and frames: 9 before 10, padded or not, and 0.05 before 0.1."""
    text = str(image_id)
    if type(image_id) is int:
        return ("", image_id, ""), text
    parts = _NUMBER.split(text)
    return tuple([Decimal(part) if at % 2 else part for at, part in enumerate(parts)]), text
