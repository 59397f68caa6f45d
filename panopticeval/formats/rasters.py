"""Draw the shapes of annotation tools. Each function gives a mask in an image of `size`, as
`coco_masks.read_spans` takes it, or raises a PanopticEvalError that reads on from the
shape's name."""

from __future__ import annotations

import base64
import io
import itertools
import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.painting import column_spans, stencil_spans
from panopticeval.core.runs import Runs
from panopticeval.formats.coco_masks import Encoded, Shape, encode_polygons
from panopticeval.typedefs import Array

Coordinate = Annotated[float, Field(gt=-(2**25), lt=2**25)]
Length = Annotated[int, Field(gt=0, lt=2**25)]
Point = tuple[float, float]
Outline = list[float]  # x, y, x, y and so on

_ELLIPSE_VERTICES = 360
_PNG_OVERHEAD = 1 << 16  # bytes


def outline_of(points: Iterable[Point]) -> Outline:
    return list(itertools.chain.from_iterable(points))


def points_of(outline: Outline) -> list[Point]:
    return list(zip(outline[::2], outline[1::2], strict=True))


def polygon(outline: Outline, size: Shape) -> Encoded:
    """By COCO's rule, in which (0, 0) is the corner of the first pixel."""
    return encode_polygons([outline], size)


def box(corner: Point, opposite: Point, degrees: float, pivot: Point, size: Shape) -> Encoded:
    """Turned clockwise about `pivot`."""
    (left, top), (right, bottom) = corner, opposite
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return polygon(_turned(corners, degrees, pivot), size)


def ellipse(centre: Point, radii: Point, degrees: float, size: Shape) -> Encoded:
    """Turned clockwise about its centre."""
    angles = np.linspace(0, math.tau, _ELLIPSE_VERTICES, endpoint=False)
    outline = np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii + centre
    return polygon(_turned(outline, degrees, centre), size)


def _turned(points: Array, degrees: float, pivot: Point) -> Outline:
    if not degrees:
        return points.ravel().tolist()
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return ((points - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot).ravel().tolist()


def with_pen(
    draw: Callable[[ImageDraw.ImageDraw, int], None], outline: Outline, margin: float, size: Shape
) -> Array:
    """For tools that fill the outline too. Only the part of the image within `margin` of it is
    drawn: `draw` gets a pen, and the row of the image at which its canvas begins."""
    left, right = _reach(outline[::2], margin, size[1])
    top, bottom = _reach(outline[1::2], margin, size[0])
    canvas = Image.new("L", (right, bottom - top))
    draw(ImageDraw.ImageDraw(canvas), top)
    pixels = np.frombuffer(canvas.tobytes(), np.uint8).reshape(-1, right)
    return stencil_spans(pixels[:, left:], left, top, size)


def raised(outline: Outline, rows: int) -> Outline:
    moved = outline.copy()
    moved[1::2] = [y - rows for y in outline[1::2]]
    return moved


def bounds_of(outline: Outline) -> tuple[float, float, float, float]:
    xs, ys = outline[::2], outline[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def _reach(coordinates: Sequence[float], margin: float, side: int) -> tuple[int, int]:
    """The start and the stop of the pixels that a pen may touch, of which there is at least one."""
    start = int(min(max(min(coordinates) - margin - 2, 0), side - 1))
    stop = int(min(max(max(coordinates) + margin + 3, start + 1), side))
    return start, stop


def whole_mask(runs: Runs, size: Shape) -> Array:
    """The pixels that are not 0, in a mask of the image's size."""
    is_set = runs.ids != 0
    stops = runs.ends[is_set].astype(np.int64)
    return column_spans(np.array([stops - runs.lengths[is_set], stops]).T, size[1], 0, 0, size)


def embedded_png(text: str | None, most_pixels: int) -> Image.Image:
    """A PNG in base64, which may have been deflated first."""
    try:
        data = base64.b64decode(text or "")
        if not data.startswith(b"\x89PNG"):
            data = zlib.decompressobj().decompress(data, 9 * most_pixels + _PNG_OVERHEAD)
        with Image.open(io.BytesIO(data), formats=["PNG"]) as stored:
            if stored.width * stored.height <= most_pixels:
                return stored.copy()
    except (OSError, ValueError, SyntaxError, zlib.error, Image.DecompressionBombError):
        raise PanopticEvalError("has no mask that is a PNG in base64.") from None
    raise PanopticEvalError("has a mask that does not fit its box.")
