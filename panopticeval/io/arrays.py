"""Arrays and tensors in, and the RGB encoding of ids."""

from __future__ import annotations

from typing import Any

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.eager import eager
from panopticeval.typedefs import Array

MAX_RGB_ID = (1 << 24) - 1


def as_array(values: Any) -> Array:
    """A NumPy view or copy of an array, a list, or a torch tensor on any device."""
    try:
        if not hasattr(values, "detach"):
            return np.asarray(values)
        tensor = values.detach().cpu()
        return np.asarray((tensor.float() if _is_bfloat16(tensor) else tensor).numpy())
    except (TypeError, ValueError) as error:
        kind = type(values).__name__
        raise PanopticEvalError(f"This {kind} cannot be read as one array: {error}") from None


def as_integers(values: Any, what: str) -> Array:
    """Whole numbers of any type. A float type too coarse to keep them apart is refused."""
    array = as_array(values)
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind != "f":
        raise PanopticEvalError(f"{what} must hold integers, not {array.dtype}.")
    bits = 8 if _is_bfloat16(values) else min(np.finfo(array.dtype).nmant + 1, 53)
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int32 if bits < 32 else np.int64)
    largest = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    if 1 << bits <= largest < np.inf:
        raise PanopticEvalError(
            f"{what} holds {largest:.0f}, but its float type rounds integers from {1 << bits:,} "
            "on, so two ids may have become one. Build it in an integer type."
        )
    if not (same := whole == array).all():
        raise PanopticEvalError(
            f"{what} must hold integers, not {array[~same].flat[0]!s}. If it was resized, use "
            "nearest-neighbour sampling."
        )
    return whole


def _is_bfloat16(values: Any) -> bool:
    return str(getattr(values, "dtype", "")) == "torch.bfloat16"  # which NumPy lacks


@eager
def rgb_to_ids(rgb: Any) -> Array:
    """R + 256 G + 65536 B as int32, from an array whose last axis is RGB or RGBA."""
    channels = as_integers(rgb, "An RGB array")
    if channels.shape[-1:] not in ((3,), (4,)):
        raise PanopticEvalError(f"The last axis must be RGB or RGBA, not shape {channels.shape}.")
    if channels.dtype != np.uint8:
        _check_range(channels[..., :3], 255, "Colour channels")
    ids = channels[..., 2].astype(np.int32)
    for channel in (1, 0):
        ids <<= 8
        np.bitwise_or(ids, channels[..., channel], out=ids, dtype=np.int32, casting="unsafe")
    return ids


@eager
def ids_to_rgb(ids: Any) -> Array:
    """The uint8 colours of ids below 2**24, on a new last axis."""
    values = as_integers(ids, "An id map")
    _check_range(values, MAX_RGB_ID, "Ids that are to be colours")
    packed = values.astype("<u4", order="C").reshape(-1).view(np.uint8).reshape(*values.shape, 4)
    rgb = np.empty((*values.shape, 3), np.uint8)
    for channel in range(3):
        rgb[..., channel] = packed[..., channel]
    return rgb


def _check_range(values: Array, largest: int, what: str) -> None:
    if values.size and not 0 <= int(values.min()) <= int(values.max()) <= largest:
        found = f"{values.min()} to {values.max()}"
        raise PanopticEvalError(f"{what} must lie between 0 and {largest:,}, not {found}.")
