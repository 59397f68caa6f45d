"""Arrays and tensors in, and the RGB encoding of ids."""

from __future__ import annotations

from typing import Any

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.typedefs import Array

MAX_RGB_ID = (1 << 24) - 1


def as_array(values: Any) -> Array:
    """A NumPy view or copy of an array, a list, or a torch tensor on any device."""
    try:
        return np.asarray(values.detach().cpu().numpy() if hasattr(values, "detach") else values)
    except (TypeError, ValueError) as error:
        kind = type(values).__name__
        raise PanopticEvalError(f"This {kind} cannot be read as one array: {error}") from None


def as_integers(values: Any, what: str) -> Array:
    array = as_array(values)
    if array.dtype.kind not in "iu":
        raise PanopticEvalError(
            f"{what} must hold integers, not {array.dtype}. Cast it, if its values are exact."
        )
    return array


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
