"""Load a kernel's cached machine code through llvmlite, compiling it only when absent.

Importing Numba and its own cache costs more than scoring a thousand images; this costs a
tenth of that.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np
import platformdirs

log = logging.getLogger("panopticeval")

ENTRY = "panopticeval_kernel"
_DIGEST_BYTES = 32
_C_TYPES: dict[str, Any] = {"int64": ctypes.c_int64, "float64": ctypes.c_double}
_owners: list[Any] = []  # Machine code lives only as long as the object that holds it.


def build(
    function: Callable[..., Any], kinds: tuple[Any, ...], sources: list[bytes]
) -> Callable[..., int]:
    """Return `function` as machine code for arguments of these kinds."""
    parameters = [_parameter(function, kind) for kind in kinds]
    if os.environ.get("NUMBA_BOUNDSCHECK") == "1":
        from panopticeval.core.jit import compiler

        return compiler.bounds_checked(function)
    path = _cache_folder() / f"{function.__name__}-{_cache_key(function, parameters, sources)}.o"
    code = _read(path)
    address = _load(code) if code else _compile(function, parameters, path)
    if address is None:
        return function
    c_types: list[Any] = [
        ctypes.py_object if ndim else _C_TYPES[dtype] for dtype, ndim in parameters
    ]
    return ctypes.CFUNCTYPE(ctypes.c_int64, *c_types)(address)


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


def _cache_folder() -> Path:
    chosen = os.environ.get("PANOPTICEVAL_CACHE_DIR")
    return Path(chosen or platformdirs.user_cache_dir("panopticeval"))


@functools.cache
def _host() -> tuple[str, str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _machine() -> Any:
    triple, cpu, features = _host()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=cpu, features=features, opt=3, jit=True)


def _cache_key(
    function: Callable[..., Any], parameters: list[tuple[str, int]], sources: list[bytes]
) -> str:
    versions = (
        sys.implementation.cache_tag,
        object.__basicsize__,
        np.__version__,
        llvmlite.__version__,
    )
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    # Constants are frozen into the code, those imported from other files included.
    constants = [item for item in function.__globals__.items() if type(item[1]) in (int, float)]
    facts = repr((parameters, _host(), versions, settings, constants)).encode()
    return hashlib.sha256(b"".join([facts, *sources])).hexdigest()[:24]


def _read(path: Path) -> bytes | None:
    """The cached object code, unless it is absent or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == digest else None


def _load(code: bytes) -> int:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _owners.append(engine)
    return int(engine.get_function_address(ENTRY))


@functools.cache
def _announce() -> None:
    log.warning("Compiling kernels for this machine: a few seconds, then cached.")


def _compile(
    function: Callable[..., Any], parameters: list[tuple[str, int]], path: Path
) -> int | None:
    from panopticeval.core.jit import compiler

    if compiler.is_disabled():
        return None
    _announce()
    compiled = compiler.c_function(function, parameters)
    _owners.append(compiled)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    symbols = (*module.functions, *module.global_variables)
    if any(s.is_declaration and not s.name.startswith("llvm.") for s in symbols):
        # The code is right, but only in a process that has Numba loaded.
        message = f"{function.__name__} needs Numba's runtime, so each process compiles it again."
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    else:
        module.get_function(compiled.native_name).name = ENTRY
        _store(path, _machine().emit_object(module))
    return int(compiled.address)


def _store(path: Path, code: bytes) -> None:
    """Add a cache file in one step. With nowhere to write, the next process compiles again."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            staged = Path(staging, path.name)
            staged.write_bytes(hashlib.sha256(code).digest() + code)
            staged.replace(path)
