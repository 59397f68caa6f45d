"""Keep our code out of `torch.compile`'s graphs, without importing torch.

Dynamo would otherwise trace NumPy, the kernels' loader and Numba itself, and fail there.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_untraced: list[Callable[..., Any]] = []  # `_call`, once torch has been told to leave it alone


def eager(function: Function) -> Function:
    """For what a compiled validation step may call. `@public` includes this."""

    @functools.wraps(function)
    def outside_graph(*arguments: Any, **keywords: Any) -> Any:
        return call_eagerly(function, arguments, keywords)

    return cast(Function, outside_graph)


def call_eagerly(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    if "torch._dynamo" not in sys.modules:  # whoever compiles has imported it
        return function(*arguments, **keywords)
    if not _untraced:
        from torch._dynamo import disable  # torch.compiler has it only from torch 2.1 on

        _untraced.append(disable(_call))
    return _untraced[0](function, arguments, keywords)


def _call(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    return function(*arguments, **keywords)
