"""Pictures for a page: panels side by side, which the browser draws and the reader can point at.

Several masks of one image are laid over each other, which cuts it into cells. A picture holds
that one map, and each panel says how each cell looks and which note it belongs to.
"""

from __future__ import annotations

import base64
import io
import json
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from zlib_ng import zlib_ng

from panopticeval.core.runs import Runs
from panopticeval.report.drawing import Region
from panopticeval.text import printable
from panopticeval.typedefs import Array

LONGEST_SIDE = 2048
_PIXELS_PER_RUN = 5  # at least; noise is shown smaller, or it would fill the page
_FEW_RUNS = 4000
_MOST_RUNS = 500_000
_JPEG_QUALITY = 72

Cell = tuple[int, ...]  # the id that each mask has there


class Window(NamedTuple):
    """A part of an image, and the longest side that its picture may have."""

    left: int
    top: int
    right: int
    bottom: int
    longest: int = LONGEST_SIDE

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> Window:
        return cls(0, 0, shape[1], shape[0])

    @classmethod
    def around(cls, boxes: Array, shape: tuple[int, ...], longest: int) -> Window:
        """A square with room around these (x, y, width, height), as far as the image allows."""
        low, high = boxes[:, :2].min(0).tolist(), (boxes[:, :2] + boxes[:, 2:]).max(0).tolist()
        side = max(high[0] - low[0], high[1] - low[1]) * 3 // 2 + 48
        spans = [min(side, limit) for limit in shape[::-1]]
        left, top = (
            min(max(0, (low[axis] + high[axis] - spans[axis]) // 2), shape[1 - axis] - spans[axis])
            for axis in (0, 1)
        )
        return cls(left, top, left + spans[0], top + spans[1], longest)

    @property
    def size(self) -> tuple[int, int]:
        """Of its picture, width first."""
        wide, tall = self.right - self.left, self.bottom - self.top
        shrink = min(1, self.longest / max(wide, tall))
        return max(1, round(wide * shrink)), max(1, round(tall * shrink))


class Panel(NamedTuple):
    caption: str
    look: Callable[[Cell], tuple[Region, int]]  # and the number of the cell's note; 0 for none
    pale: bool = False  # the photograph is grey and light, for colours that must stand out


class Note(NamedTuple):
    """What pointing at a segment shows."""

    title: str
    lines: list[str]
    partners: list[int]  # the notes that light up with it
    weight: float = 0.0  # the list of segments starts with the heaviest


class Picture(NamedTuple):
    size: tuple[int, int]
    captions: tuple[str, ...]
    photograph: str  # a data: URL, or empty
    drawing: str  # see `packed`

    @property
    def bytes(self) -> int:
        return len(self.photograph) + len(self.drawing) + 80


def picture_of(
    masks: Sequence[Runs],
    panels: Sequence[Panel],
    note: Callable[[int], Note],
    photograph: Image.Image | None = None,
    window: Window | None = None,
) -> Picture:
    """`masks` are 2-D, of one shape and `pictures.numbered`. The photograph is RGB, of any size."""
    window = window or Window.whole(masks[0].shape)
    while True:
        cuts = [_cut(mask, window) for mask in masks]
        ends = np.sort(np.concatenate([own for own, _ in cuts]))
        lengths = np.diff(ends, prepend=0)
        ends, lengths = ends[lengths > 0], lengths[lengths > 0]
        if len(ends) <= min(_MOST_RUNS, _FEW_RUNS + math.prod(window.size) // _PIXELS_PER_RUN):
            break
        window = window._replace(longest=max(window.size) // 2)
    columns = [ids[own.searchsorted(ends)] for own, ids in cuts]
    spans = [int(column.max()) + 1 for column in columns]
    keys, cell_of_run = np.unique(np.ravel_multi_index(columns, spans), return_inverse=True)
    cells = list(zip(*(ids.tolist() for ids in np.unravel_index(keys, spans)), strict=True))
    regions: dict[Region, int] = {}
    drawn, numbers = [], set[int]()
    for panel in panels:
        looks, notes = zip(*map(panel.look, cells), strict=True)
        places = [regions.setdefault(region, len(regions)) for region in looks]
        drawn.append({"regions": places, "notes": notes, "pale": panel.pale})
        numbers.update(notes)
    drawing = {
        "lengths": lengths.tolist(),
        "cells": cell_of_run.tolist(),
        "panels": drawn,
        "regions": [region._replace(label=printable(region.label)) for region in regions],
        "notes": {number: _safe(note(number)) for number in sorted(numbers - {0})},
    }
    jpeg = "" if photograph is None else _jpeg(photograph, masks[0].shape, window)
    return Picture(window.size, tuple(panel.caption for panel in panels), jpeg, packed(drawing))


def packed(data: Any) -> str:
    """JSON, deflated and in base64, for the page's `unpack`."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, check_circular=False)
    return base64.b64encode(zlib_ng.compress(text.encode(), 4)).decode()


def _safe(note: Note) -> Note:
    return Note(printable(note.title), list(map(printable, note.lines)), *note[2:])


def _cut(mask: Runs, window: Window) -> tuple[Array, Array]:
    """The ends and ids of the runs in the window's picture. Shrinking leaves some empty."""
    (width, height), wide = window.size, window.right - window.left
    rows = window.top + (2 * np.arange(height) + 1) * (window.bottom - window.top) // (2 * height)
    starts = (rows * mask.shape[1] + window.left).astype(np.int32)
    first = mask.ends.searchsorted(starts, "right")
    counts = mask.ends.searchsorted(starts + np.int32(wide)) - first + 1
    row = np.repeat(np.arange(height), counts)
    runs = np.arange(len(row)) + (first + counts - counts.cumsum())[row]
    x = np.minimum(mask.ends[runs] - starts[row], wide).astype(np.int64)
    # Each pixel of the picture takes the one under its centre.
    return row * width + (2 * width * x + wide - 1) // (2 * wide), mask.ids[runs]


def _jpeg(photograph: Image.Image, shape: tuple[int, ...], window: Window) -> str:
    x, y = photograph.width / shape[1], photograph.height / shape[0]
    right, bottom = (
        min(window.right * x, photograph.width),
        min(window.bottom * y, photograph.height),
    )
    box = window.left * x, window.top * y, right, bottom
    part = photograph.resize(window.size, Image.Resampling.BILINEAR, box, reducing_gap=1.0)
    out = io.BytesIO()
    part.save(out, "JPEG", quality=_JPEG_QUALITY)
    return "data:image/jpeg;base64," + base64.b64encode(out.getvalue()).decode()
