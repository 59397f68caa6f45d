"""Per-thread buffers. Allocating them anew for each image costs more in page faults than the
work done in them."""

from __future__ import annotations

import mmap
import threading
import weakref
from typing import Any

import numpy as np

from panopticeval.typedefs import Array

LARGEST_KEPT = 128 << 20  # bytes; one huge mask must not pin its memory for good
_MOST_RECYCLED = 4  # of one name: two sides, each of which may hold some masks over
_buffers = threading.local()


def scratch(name: str, length: int, dtype: Any) -> Array:
    """An uninitialised array of at least `length` items, valid until this thread asks again."""
    held = _buffers.__dict__
    buffer = held.get(name)
    if buffer is None or len(buffer) < length:
        buffer = np.empty(length + length // 4, dtype)
        if buffer.nbytes <= LARGEST_KEPT:
            held[name] = buffer
    return buffer


def recycled(name: str, length: int, dtype: Any) -> Array:
    """An uninitialised array that is the caller's own. Its memory is handed out again only once
    it and all its views are gone."""
    kept = _buffers.__dict__.setdefault(f"{name} {length}", {})
    memory, place = None, len(kept) % _MOST_RECYCLED
    for at, (earlier, in_use) in kept.items():
        if in_use() is None:
            memory, place = earlier, at
    if memory is None:
        # Unlike NumPy's memory, this takes only the pages in use, and returns them with its thread.
        memory = mmap.mmap(-1, length * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    own = np.frombuffer(memory, dtype)  # each view of this keeps it alive, as its base
    kept[place] = memory, weakref.ref(own)
    return own
