"""A PNG's stream to its scanlines, through libdeflate."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

import numpy as np
from deflate import DeflateError, _deflate, zlib_decompress

from panopticeval.core.png_batches import Library
from panopticeval.core.scratch import scratch
from panopticeval.core.unfilter import padded_size
from panopticeval.io.png.container import Compressed, PngError
from panopticeval.typedefs import Array

# The binding allocates its output. glibc reuses only blocks below this size, and the page faults
# of a larger one take six times as long as inflating it.
_LARGEST_REUSED = 32 << 20


def inflate(file: Compressed) -> Array:
    """The scanlines, with their `padded_size`. Valid until this thread inflates again."""
    room = padded_size(file.size)
    try:
        if room >= _LARGEST_REUSED and (library := _library()):
            buffer = scratch("scanlines", room // 8, np.uint64).view(np.uint8)[:room]
            size = _inflate_into(library, file.stream, buffer)
        else:
            data = zlib_decompress(file.stream, room)
            size = len(data)
            data += bytes(room - size if size == file.size else 0)  # within its allocation
            buffer = np.frombuffer(data, np.uint8)
    except DeflateError:
        raise PngError("has pixel data that is corrupt or too long.") from None
    if size != file.size:
        fault = "too little pixel data" if size < file.size else "pixel data that is too long"
        raise PngError(f"has {fault} for {file.header.width}x{file.header.height} pixels.")
    return buffer


@functools.cache
def _library() -> Any:
    """The binding's own copy of libdeflate, where the platform shows its functions."""
    library, pointer, size = ctypes.CDLL(_deflate.__file__), ctypes.c_void_p, ctypes.c_size_t
    arguments: list[Any] = [pointer, pointer, size, pointer, size, pointer]
    try:
        library.libdeflate_alloc_decompressor.restype = pointer
        library.libdeflate_free_decompressor.argtypes = [pointer]
        library.libdeflate_zlib_decompress.argtypes = arguments
    except AttributeError:
        return None
    return library


@functools.cache
def c_library() -> Library | None:
    """What `read_plain_pngs` calls; None on Windows, and wherever a function is hidden."""
    if os.name != "posix" or ctypes.sizeof(ctypes.c_void_p) != 8 or _library() is None:
        return None
    own = ("crc32", "zlib_decompress", "alloc_decompressor", "free_decompressor")
    try:
        functions = [ctypes.CDLL(None)[name] for name in ("open", "read", "close", "memmove")]
        functions += [_library()[f"libdeflate_{name}"] for name in own]
    except AttributeError:
        return None
    addresses = [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]
    # Opening a pipe must not wait for a writer.
    return Library._make([*addresses, os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC])


def _inflate_into(library: Any, stream: bytes, buffer: Array) -> int:
    if not (state := library.libdeflate_alloc_decompressor()):
        raise MemoryError
    size = ctypes.c_size_t()
    failed = library.libdeflate_zlib_decompress(
        state, stream, len(stream), buffer.ctypes.data, len(buffer), ctypes.byref(size)
    )
    library.libdeflate_free_decompressor(state)
    if failed:
        raise DeflateError
    return size.value
