"""Keep apart the ids and names that several datasets share."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from panopticeval.typedefs import ImageId

Kind = Literal["image_id", "file_name", "mask_name", "video_id", "category_id", "license_id"]


@dataclass(frozen=True, slots=True)
class Renamed:
    """`old` is what the input `source` called it; `input` is that one's place, from 0."""

    input: int
    source: str
    kind: Kind
    old: ImageId
    new: ImageId

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


class Namer:
    """Hands each of the wanted ids or names to the first who asks. A later one gets a value that
    nobody wants: a number above all others, or the text with -2, -3 and so on."""

    def __init__(self, wanted: Iterable[Any], *, of_files: bool = False) -> None:
        # Names that differ only in case are one file on macOS and Windows.
        self._key: Callable[[Any], str] = str.casefold if of_files else str
        values = list(wanted)
        self._of_files = of_files
        self._wanted, self._given = set(map(self._key, values)), set[str]()
        self._highest = max((value for value in values if type(value) is int), default=0)
        self._copies: dict[str, int] = {}

    def claim(self, value: Any) -> Any:
        new, key = value, self._key(value)
        while key in self._given and self._key(new) in self._wanted:
            new = self._next(value, key)
        self._wanted.add(self._key(new))
        self._given.add(self._key(new))
        return new

    def _next(self, value: Any, key: str) -> Any:
        if type(value) is int:
            self._highest += 1
            return self._highest
        stem, suffix = posixpath.splitext(value) if self._of_files else (value, "")
        self._copies[key] = self._copies.get(key, 1) + 1
        return f"{stem}-{self._copies[key]}{suffix}"
