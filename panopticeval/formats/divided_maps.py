"""Values that hold a class and an instance: class × divisor + instance."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.typedefs import Array

BARE_STUFF_REMEDY = (
    "If stuff is stored as its bare class, as in Cityscapes and VIPSeg, pass --bare-stuff. "
    "If these are instances of class 0, pass --no-bare-stuff."
)


def divide(
    values: Array, divisor: int, things: Collection[int], bare_stuff: bool | None
) -> tuple[Array, Array]:
    """Each value's class and instance. With `bare_stuff`, instance 0 is left to bare classes."""
    classes, instances = np.divmod(values, divisor)
    if bare_stuff:
        # VIPSeg has classes above its divisor, 100. No instance can be meant: class 1 is stuff.
        is_bare = (classes <= 0) | (~np.isin(classes, list(things)) & (values < 256))
        return np.where(is_bare, values, classes), np.where(is_bare, 0, instances + 1)
    doubtful = (classes == 0) & (instances != 0)
    if bare_stuff is None and 0 not in things and doubtful.any():
        raise PanopticEvalError(
            f"the value {values[doubtful][0]} is below the divisor, {divisor}, but class 0 is no "
            "thing and so has no instances."
        )
    return classes, instances
