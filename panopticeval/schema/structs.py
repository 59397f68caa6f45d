"""msgspec structs derived from the schemas, for decoding records that are plainly right.

A struct takes only what its schema would take unchanged. Pydantic judges all else.
"""

from __future__ import annotations

import math
import typing
from typing import Annotated, Any, Literal

import msgspec
from typing_extensions import NotRequired, get_type_hints, is_typeddict

# The plain form of an optional value, and what stands for its absence.
_OPTIONAL: dict[Any, tuple[Any, Any]] = {
    float | None: (float, math.nan),
    bool | None: (bool | Literal[0, 1] | None, None),
    str | None: (str | None, None),
}


def struct_of(schema: Any, *other_fields: tuple[Any, ...], complete: bool = False) -> Any:
    """`other_fields` are added, or take the place of those with their names. A `complete` one has
    no optional value."""
    fields: dict[str, tuple[Any, ...]] = {}
    for name, hint in get_type_hints(schema, include_extras=True).items():
        optional = _unless_absent(hint)
        if optional and not complete:
            fields[name] = (name, *_OPTIONAL[optional])
        else:
            fields[name] = (name, _plain(typing.get_args(optional)[0] if optional else hint))
    fields |= {field[0]: field for field in other_fields}
    return msgspec.defstruct(schema.__name__, list(fields.values()), kw_only=True, gc=False)


def _unless_absent(hint: Any) -> Any:
    return hint.__args__[0] if typing.get_origin(hint) is NotRequired else None


def _plain(hint: Any) -> Any:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return Annotated[parts[0], msgspec.Meta(**parts[1].settings)]
    if origin is list:
        return list[_plain(parts[0])]  # type: ignore[misc]
    return struct_of(hint) if is_typeddict(hint) else hint
