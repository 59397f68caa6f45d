"""Types that every layer uses."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:  # --help needs the other types, and does not wait for NumPy
    Array = Any

ImageId = int | str
Progress = Callable[[int, int], None]  # images done, images in all
Record = dict[str, Any]  # a JSON object
StrPath = str | os.PathLike[str]
Trainer = Literal["detectron2", "mmdet", "libreyolo"]
# What keeps a prediction from being a false positive.
Excuse = Literal[
    "own-crowd", "any-crowd", "nothing", "void-first", "one-crowd-first", "crowd-match-first"
]
