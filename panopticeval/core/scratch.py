"""Per-thread buffers. Allocating them anew for each image costs more in page faults than the
work done in them."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from panopticeval.typedefs import Array

LARGEST_KEPT = 128 << 20  # bytes; one huge mask must not pin its memory for good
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
