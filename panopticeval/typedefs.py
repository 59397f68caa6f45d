"""Types that every layer uses."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import NDArray

Array = NDArray[Any]
ImageId = int | str
Progress = Callable[[int, int], None]  # images done, images in all
Record = dict[str, Any]  # a JSON object
StrPath = str | os.PathLike[str]
Trainer = Literal["detectron2", "mmdet", "libreyolo"]
