"""Load a kernel's cached machine code through llvmlite, compiling it only when absent.

Importing Numba and its own cache costs more than scoring a thousand images; this costs a
tenth of that. Wherever this route is in doubt, the kernel is an ordinary Numba function.
"""

from __future__ import annotations

import ctypes
import functools
import logging
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from panopticeval.core import jit
from panopticeval.core.jit import Build, cache, toolchain

log = logging.getLogger("panopticeval")

Parameters = list[tuple[str, int]]
_ENTRY = "panopticeval_kernel"
_C_TYPES: dict[str, Any] = {"int64": ctypes.c_int64, "float64": ctypes.c_double}
_owners: list[Any] = []  # Machine code lives only as long as the object that holds it.


def build(function: Callable[..., Any], kinds: tuple[Any, ...], sources: list[bytes]) -> Build:
    """Return `function` as machine code for arguments of these kinds."""
    parameters = [_parameter(function, kind) for kind in kinds]
    # Numba's settings file, like a source that cannot be read, would be missing from the key.
    is_keyed = all(sources) and not os.path.exists(".numba_config.yaml")
    if is_keyed and os.environ.get("NUMBA_BOUNDSCHECK", "0") == "0" and _can_load():
        path = cache.path_of(function, sources, parameters, _host())
        code = cache.read(path)
        if not code:
            code = _compile(function, parameters)
            if code:
                cache.store(path, code)
        address = _load(code) if code else None
        if address:
            return _callable(address, parameters)
    return Build(toolchain("compiler").ordinary(function))


def _callable(address: int, parameters: Parameters) -> Build:
    c_types = [ctypes.py_object if ndim else _C_TYPES[dtype] for dtype, ndim in parameters]
    entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *c_types)(address)
    # NumPy has one lasting object for each of these dtypes, which nearly all arrays share.
    dtypes = [id(np.dtype(dtype)) for dtype, _ in parameters]
    wanted = np.array([[id(np.ndarray), check, *dtypes] for check in (0, 1)], np.uintp)
    _owners.append(wanted)
    return Build(*(functools.partial(entry, row.ctypes.data) for row in wanted))


def _parameter(function: Callable[..., Any], kind: Any) -> tuple[str, int]:
    """(dtype name, axes) of one argument; a scalar has no axes."""
    if isinstance(kind, tuple):
        dtype, ndim, contiguous = kind
        if contiguous and ndim and dtype.isnative and dtype.kind in "biuf":
            return dtype.name, ndim
    elif issubclass(kind, (int, np.integer, np.bool_)):
        return "int64", 0
    elif issubclass(kind, (float, np.floating)):
        return "float64", 0
    raise TypeError(f"{function.__name__} takes contiguous numeric arrays and numbers, not {kind}")


@functools.cache
def _can_load() -> bool:
    """Whether memory can be made executable, the CPU is known, and arrays are laid out as the
    machine code expects. LLVM would not report the first: the call would crash."""
    try:
        llvm.check_jit_execution()
        _host()
    except (OSError, RuntimeError):
        return False
    if sys.implementation.name != "cpython":
        return False
    probe = np.empty((2, 3))
    words = ctypes.cast(id(probe), ctypes.POINTER(ctypes.c_void_p))
    ints = (
        ctypes.c_int.from_address(id(probe) + place * ctypes.sizeof(words)).value
        for place in (jit.NDIM, jit.FLAGS)
    )
    found = [words[jit.TYPE], words[jit.DATA], words[jit.DTYPE], *ints]
    if found != [id(np.ndarray), probe.ctypes.data, id(probe.dtype), 2, probe.flags.num]:
        return False
    return ctypes.cast(words[jit.DIMENSIONS], ctypes.POINTER(ctypes.c_ssize_t))[:2] == [2, 3]


@functools.cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _machine(triple: str, cpu: str, features: str) -> Any:
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, opt=3, jit=True)


def _load(code: bytes) -> int:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(*_host()))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _owners.append(engine)
    return int(engine.get_function_address(_ENTRY))


@functools.cache
def _announce() -> None:
    log.warning("Compiling kernels for this machine: a few seconds, then cached.")


def _compile(function: Callable[..., Any], parameters: Parameters) -> bytes | None:
    """Object code that needs nothing from Numba, if the kernel allows that."""
    compiler = toolchain("compiler")
    if compiler.is_debugging():
        return None
    _announce()
    try:
        compiled = compiler.c_function(function, parameters)
        module = llvm.parse_assembly(compiled.inspect_llvm())
        symbols = (*module.functions, *module.global_variables)
        if names := [s.name for s in symbols if s.is_declaration and s.name[:5] != "llvm."]:
            raise LookupError(f"it calls {names[0]}")
        module.get_function(compiled.native_name).name = _ENTRY
        return bytes(_machine(*compiler.target()).emit_object(module))
    except Exception as error:  # our wrapper leans on Numba's internals, which may change
        message = f"{function.__name__} needs Numba's runtime, so each process compiles it again"
        warnings.warn(f"{message}: {error}", RuntimeWarning, stacklevel=1)
        return None
