"""Kernels' machine code on disk: what names a file, and which files may be loaded."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import stat
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
import platformdirs

log = logging.getLogger("panopticeval")

_DIGEST_BYTES = 32
# The settings that change the code. Others, such as NUMBA_CACHE_DIR, often differ for each job.
_SETTINGS = ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE")


def path_of(function: Callable[..., Any], sources: list[bytes], *facts: Any) -> Path:
    """The file for a kernel with these sources, and `facts` about its arguments and the host."""
    versions = (
        sys.implementation.cache_tag,
        object.__basicsize__,
        np.__version__,
        llvmlite.__version__,
    )
    settings = [os.environ.get(f"NUMBA_{name}") for name in _SETTINGS]
    # Constants are frozen into the code, those imported from other files included.
    constants = [item for item in function.__globals__.items() if type(item[1]) in (int, float)]
    key = hashlib.sha256(
        b"".join([repr((facts, versions, settings, constants)).encode(), *sources])
    )
    folder = os.environ.get("PANOPTICEVAL_CACHE_DIR") or platformdirs.user_cache_dir("panopticeval")
    return Path(folder, f"{function.__name__}-{key.hexdigest()[:24]}.o")


def read(path: Path) -> bytes | None:
    """The object code, unless it is absent or damaged, or someone else could have written it."""
    try:
        if not (_is_private(path.parent) and _is_private(path)):
            return None
        stored = path.read_bytes()
    except OSError:
        return None
    digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if _digest(path, code) == digest else None


def store(path: Path, code: bytes) -> None:
    """Add a file in one step. With nowhere to write, the next process compiles again."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(path.parent):
            _warn_shared(path.parent)
            return
        with tempfile.TemporaryDirectory(dir=path.parent) as staging:
            staged = Path(staging, path.name)
            staged.write_bytes(_digest(path, code) + code)
            staged.chmod(0o644)
            staged.replace(path)


def _digest(path: Path, code: bytes) -> bytes:
    """With the name, so that one kernel's file cannot stand in for another's."""
    return hashlib.sha256(path.name.encode() + code).digest()


def _is_private(path: Path) -> bool:
    """Whether only this user and the administrator can write to it."""
    if not hasattr(os, "geteuid"):  # Windows shows no owner or mode, but guards the profile
        return path.resolve().is_relative_to(Path.home().resolve())
    status = path.stat()
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@functools.cache
def _warn_shared(folder: Path) -> None:
    log.warning(
        "Kernels are not cached in %s, since others can write there. "
        "Set PANOPTICEVAL_CACHE_DIR to a folder that only you can write to.",
        folder,
    )
