"""The `kernel` decorator: serial Numba functions that run without the GIL.

A kernel takes C-contiguous arrays, ints and floats, writes into arrays that its caller made,
and returns an int. It neither allocates nor raises, so its machine code needs nothing from
Numba's runtime and later processes load it without importing Numba (see `loader.py`).

The cache key covers the kernel's own file, and those from which it imports `inlined` functions.
A kernel calls only such functions, and the four below that have a compiled form.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import logging  # noqa: F401  # for the order of the fork hooks below
import os
import pkgutil
import struct
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Indexing with `at(i)` spares Numba's test for negative indices, which blocks vectorising.
at = np.uint64

# Places of some fields in NumPy's array struct, which is part of its stable ABI.
DATA = object.__basicsize__ // struct.calcsize("P")
TYPE, NDIM, DIMENSIONS, DTYPE, FLAGS = (DATA + step for step in (-1, 1, 2, 5, 6))
PLAIN = 0x101  # NumPy's flags for C-contiguous and aligned
MISFIT = -(1 << 63)  # what machine code returns for arrays other than those it was built for

UNREGISTERED: list[Callable[..., Any]] = []
_lock = threading.Lock()

if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would wait for ever on the compiler's own lock. Hooks
    # run last to first, and ours must precede logging's, whose lock the compiler needs to finish.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def misfit(*arguments: Any) -> int:
    return MISFIT


class Build(NamedTuple):
    """A kernel for one combination of argument types."""

    unchecked: Callable[..., int]
    checked: Callable[..., int] = misfit


def trailing_zeros(word: Any) -> int:
    """Position of the lowest set bit of a non-zero uint64; one instruction when compiled."""
    return (int(word) & -int(word)).bit_length() - 1


def differences(values: Any, start: Any, lag: Any) -> Any:
    """A uint64 whose bit i says whether the integer at `start + i` differs from the one `lag`
    further on. All 64 pairs must lie within the array."""
    differs = values[start : start + 64] != values[start + lag : start + lag + 64]
    return np.packbits(differs, bitorder="little").view("<u8")[0]


def address_of(array: Any) -> int:
    return int(array.ctypes.data)


def call_c(function: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> int:
    """Call the C function at this address with six integers or pointers, of which it may take
    fewer."""
    prototype = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)
    return int(prototype(int(function))(*map(int, (a, b, c, d, e, f))))


def inlined(function: Function) -> Function:
    """Let kernels call `function`."""
    vars(function)["is_inlined"] = True
    UNREGISTERED.append(function)
    return function


def _is_inlined(value: Any) -> bool:
    return isinstance(value, FunctionType) and "is_inlined" in vars(value)


@functools.cache
def _source(module: str) -> bytes:
    package, _, name = module.rpartition(".")
    try:
        return pkgutil.get_data(package, f"{name}.py") or b""
    except OSError:  # a frozen application has no sources
        return b""


def toolchain(name: str) -> Any:
    """The module `loader` or `compiler`, which import llvmlite and Numba."""
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except Exception as error:  # a NumPy that does not fit raises all kinds
        raise ImportError(
            f"Numba cannot start: {str(error).rstrip('.')}. If an upgrade broke it, run `pip "
            "install -U numba`. NUMBA_DISABLE_JIT=1 runs without it, hundreds of times slower."
        ) from error


def kernel(function: Function) -> Function:
    """Compile `function` on its first call with each combination of argument types."""
    if os.environ.get("NUMBA_DISABLE_JIT") == "1":
        return function
    # Read now: after an upgrade beneath a running process, the files no longer match its code.
    own = (f"{__name__}.{name}" for name in ("__init__", "loader", "compiler"))
    called = [value for value in function.__globals__.values() if _is_inlined(value)]
    modules = sorted({function.__module__, *(value.__module__ for value in called)})
    sources = list(map(_source, (*modules, *own)))
    builds: dict[tuple[Any, ...], Build] = {}
    latest: Callable[..., int] = misfit

    @functools.wraps(function)
    def call(*arguments: Any) -> int:
        # Machine code reads raw memory, so type and layout are checked on every call. The latest
        # build does that itself, in a fraction of the time that Python takes.
        nonlocal latest
        try:
            if (result := latest(*arguments)) != MISFIT:
                return result
        except ctypes.ArgumentError:
            pass
        kinds = tuple(
            [
                (a.dtype, a.ndim, a.flags.num & PLAIN == PLAIN)
                if isinstance(a, np.ndarray)
                else type(a)
                for a in arguments
            ]
        )
        if kinds not in builds:
            with _lock:
                if kinds not in builds:
                    builds[kinds] = toolchain("loader").build(function, kinds, sources)
        unchecked, latest = builds[kinds]
        return unchecked(*arguments)

    return cast(Function, call)
