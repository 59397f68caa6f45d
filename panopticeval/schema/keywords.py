"""How an option is declared: once, as a key of a TypedDict whose type is annotated with `Help`.

    overlap: Annotated[Overlap | None, Help("Which mask lies on top.")]

The TypedDict types the keyword for Python callers. The command's flag, its help, the reference
and the validation of a value all derive from the same line. None stands for the default.
"""

from __future__ import annotations

import functools
import os
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.schema import deferred
from panopticeval.text import shown


class Help(NamedTuple):
    text: str
    metavar: str | None = None  # FILE and DIR also make a Path of the value
    repeatable: bool = False


class Declaration(NamedTuple):
    hint: Any
    help: Help

    @property
    def kinds(self) -> list[Any]:
        """The types and literal values that it may have."""
        return list(_leaves(typing.get_args(self.hint)[0]))

    @property
    def choices(self) -> list[str]:
        return [kind for kind in self.kinds if isinstance(kind, str)]


def _leaves(hint: Any) -> Iterator[Any]:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        yield from parts
    elif origin is Annotated:
        yield from _leaves(parts[0])
    elif origin is typing.Union or type(hint).__name__ == "UnionType":
        for part in parts:
            yield from _leaves(part)
    else:
        yield hint


def declarations(*keyword_classes: Any) -> dict[str, Declaration]:
    found = {}
    for keywords in keyword_classes:
        for name, hint in keywords.__annotations__.items():
            (help_,) = (note for note in hint.__metadata__ if isinstance(note, Help))
            found[name] = Declaration(hint, help_)
    return found


def validated(keywords: Mapping[str, Any], declared: Mapping[str, Declaration]) -> dict[str, Any]:
    """Those of `keywords` that are declared and have a value, or raise."""
    values = {}
    for name, value in keywords.items():
        if name in declared and value is not None:
            values[name] = _value(name, value, declared[name])
    return values


def _value(name: str, value: Any, declaration: Declaration) -> Any:
    # Paths and choices need no Pydantic, which is slow to import.
    if declaration.help.metavar in ("FILE", "DIR") and isinstance(value, (str, os.PathLike)):
        return Path(value)
    if isinstance(value, str) and value in declaration.choices:
        return value
    try:
        return _adapter(declaration.hint).validate_python(value)
    except deferred.ValidationError as error:
        detail = error.errors(include_url=False)[-1]
        wanted = detail["msg"].removeprefix("Input ")
        raise PanopticEvalError(f"{name} {wanted}, not {shown(detail['input'])}.") from None


_adapter = functools.cache(deferred.Adapter)
