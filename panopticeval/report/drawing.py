"""Draw a map of regions: fills, stripes, outlines and labels, over a photograph if there is one."""

from __future__ import annotations

import functools
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.runs import Runs
from panopticeval.report.colours import NEUTRAL, Colour
from panopticeval.report.fonts import font_for
from panopticeval.text import printable
from panopticeval.typedefs import Array, StrPath

_LONGEST_LABEL = 32


class Region(NamedTuple):
    colour: Colour
    label: str = ""
    stripes: Colour | None = None
    edge: Colour | None = None  # by default its colour, darkened
    strength: float = 1.0  # scales the opacity over a photograph; at 0 there is no outline either


VOID = Region((38, 40, 44), stripes=(88, 91, 98))
BACKGROUND = Region((24, 25, 28), edge=(24, 25, 28), strength=0)
# In a panel of errors or changes: where the two masks agree, and where neither has anything.
AGREED = Region(NEUTRAL, edge=(160, 165, 173), strength=0.5)
NOTHING = Region((250, 250, 250), strength=0)


@dataclass(frozen=True)
class Style:
    opacity: float = 0.6  # of the colours, over a photograph
    labels: bool = True
    outlines: bool = True
    font: StrPath | None = None  # a TrueType file; by default, one that has the label's letters
    font_size: int | None = None  # in pixels; by default in proportion to the picture

    def __post_init__(self) -> None:
        if not (isinstance(self.opacity, Real) and 0 <= self.opacity <= 1):
            raise PanopticEvalError(f"opacity must be from 0 to 1, not {self.opacity!r}.")
        if self.font_size is not None and self.font_size not in range(4, 501):
            raise PanopticEvalError(f"font_size must be from 4 to 500, not {self.font_size!r}.")


def draw(
    runs: Runs, regions: Sequence[Region], photograph: Image.Image | None, style: Style
) -> Image.Image:
    """`runs` holds places in `regions`. The photograph is RGB, and of the same proportions."""
    height, width = runs.shape
    scale = max(1, round(max(height, width) / 900))
    alphas = [round(255 * min(1, style.opacity * region.strength)) for region in regions]
    fills = _packed([region.colour for region in regions], alphas)
    pixels = runs.paint(fills[runs.ids])
    is_striped = np.array([region.stripes is not None for region in regions])[runs.ids]
    if is_striped.any():
        stripes = _packed([region.stripes or region.colour for region in regions], alphas)
        where = np.flatnonzero(runs.paint(is_striped) & _diagonals(height, width, scale))
        pixels.flat[where] = stripes[_region_at(runs, where)]
    if style.outlines:
        darker = [r.edge or tuple(channel * 11 // 20 for channel in r.colour) for r in regions]
        lines = _packed(darker, [255 * (region.strength > 0) for region in regions])
        where = _edges(runs, scale)
        pixels.flat[where] = lines[_region_at(runs, where)]
    layer = Image.frombuffer("RGBA", (width, height), pixels, "raw", "RGBA", 0, 1)
    if photograph is None:
        picture = layer.convert("RGB")
    else:
        picture = photograph.resize((width, height), Image.Resampling.BILINEAR)
        picture.paste(layer, mask=layer)
    if style.labels:
        size = style.font_size or min(200, max(11, round(max(height, width) / 48)))
        _label(picture, runs, regions, os.fspath(style.font) if style.font else None, size)
    return picture


def _region_at(runs: Runs, positions: Array | int) -> Array:
    return runs.ids[np.searchsorted(runs.ends, positions, "right")]


def _packed(colours: Sequence[Colour], alphas: Sequence[int]) -> Array:
    """RGBA as one word for each colour, which NumPy moves several times faster than four bytes."""
    return np.column_stack([colours, alphas]).astype(np.uint8).view(np.uint32)[:, 0]


def _diagonals(height: int, width: int, scale: int) -> Array:
    line = np.arange(height + width - 1) // scale % 9 < 3
    return np.lib.stride_tricks.sliding_window_view(line, width)


def _edges(runs: Runs, thickness: int) -> Array:
    """Flat positions of the pixels within `thickness` of another region."""
    places = runs.paint(runs.ids.astype(np.min_scalar_type(runs.ids.max())))
    edges = np.zeros(runs.shape, np.bool_)
    for values, marks in ((places, edges), (places.T, edges.T)):
        differs = values[thickness:] != values[:-thickness]
        marks[thickness:] |= differs
        marks[:-thickness] |= differs
    return np.flatnonzero(edges)


def _label(
    picture: Image.Image, runs: Runs, regions: Sequence[Region], font: str | None, size: int
) -> None:
    """Label the larger regions first, and leave out a label that would hide another, or most of
    its own region."""
    areas, xs, ys = _anchors(runs, len(regions), size)
    taken: list[tuple[int, int, int, int]] = []
    for at in np.argsort(-areas, kind="stable").tolist():
        if areas[at] < 2 * size * size:
            break
        if not regions[at].label:
            continue
        chip = _chip(regions[at].label, font, size)
        wide, tall = chip.size
        if wide > picture.width or tall > picture.height or wide * tall > areas[at]:
            continue
        left = min(max(0, int(xs[at]) - wide // 2), picture.width - wide)
        for offset in (0, tall + 1, -tall - 1):
            top = min(max(0, int(ys[at]) - tall // 2 + offset), picture.height - tall)
            right, bottom = left + wide, top + tall
            middle = (top + tall // 2) * picture.width + int(xs[at])
            if _region_at(runs, middle) == at and not any(
                left < r and x < right and top < b and y < bottom for x, y, r, b in taken
            ):
                picture.paste(chip, (left, top), chip)
                taken.append((left, top, right, bottom))
                break


def _anchors(runs: Runs, count: int, size: int) -> tuple[Array, Array, Array]:
    """Each region's area, and the middle of a long run near its centre with room above and below.
    The centre itself may lie outside the region."""
    lengths = runs.lengths
    y, x = np.divmod(runs.ends - 1 - lengths // 2, runs.shape[1])
    areas = np.bincount(runs.ids, lengths, count)
    area = areas[runs.ids]
    away = [axis - np.bincount(runs.ids, lengths * 1.0 * axis)[runs.ids] / area for axis in (y, x)]
    merit = np.minimum(lengths, 8 * size) / (1 + 2 * np.hypot(*away) / np.sqrt(area))
    for rows in (-size, -size // 2, size // 2, size):
        inside = (y + rows >= 0) & (y + rows < runs.shape[0])
        nearby = _region_at(runs, (y + rows * inside) * runs.shape[1] + x)
        merit *= 1 + (inside & (nearby == runs.ids))
    best = np.zeros(count)
    np.maximum.at(best, runs.ids, merit)
    chosen = np.flatnonzero(merit == best[runs.ids])
    run = np.zeros(count, np.int64)
    run[runs.ids[chosen]] = chosen
    return areas, x[run], y[run]


@functools.lru_cache(maxsize=1024)
def _chip(label: str, font: str | None, size: int) -> Image.Image:
    text = unicodedata.normalize("NFC", printable(label))
    if len(text) > _LONGEST_LABEL:  # long names often differ only at the end
        text = f"{text[: _LONGEST_LABEL // 4]}...{text[3 - 3 * _LONGEST_LABEL // 4 :]}"
    face, margin = font_for(text, font, size), size // 3
    chip = Image.new("RGBA", (round(face.getlength(text)) + 2 * margin, size + margin + 1))
    pen = ImageDraw.Draw(chip)
    pen.rounded_rectangle((0, 0, chip.width - 1, chip.height - 1), size // 4, (20, 22, 26, 190))
    pen.text((chip.width / 2, chip.height / 2), text, "white", face, anchor="mm")
    return chip
