"""Draw the shapes of annotation tools. Each function gives column-major spans in an image of
`size`, or raises a PanopticEvalError that reads on from the shape's name."""

from __future__ import annotations

import base64
import io
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.painting import paint, stencil_spans
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged
from panopticeval.core.transposing import transpose
from panopticeval.formats.coco_masks import Shape, polygon_spans
from panopticeval.typedefs import Array

Coordinate = Annotated[float, Field(gt=-(2**25), lt=2**25)]
Length = Annotated[int, Field(gt=0, lt=2**25)]
Point = tuple[float, float]

_ELLIPSE_VERTICES = 360
_PNG_OVERHEAD = 1 << 16  # bytes


def polygon(points: Sequence[Point], size: Shape) -> Array:
    """By COCO's rule, in which (0, 0) is the corner of the first pixel."""
    return polygon_spans([float(number) for point in points for number in point], size)


def box(corner: Point, opposite: Point, degrees: float, pivot: Point, size: Shape) -> Array:
    """Turned clockwise about `pivot`."""
    (left, top), (right, bottom) = corner, opposite
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return polygon(_turned(corners, degrees, pivot), size)


def ellipse(centre: Point, radii: Point, degrees: float, size: Shape) -> Array:
    """Turned clockwise about its centre."""
    angles = np.linspace(0, math.tau, _ELLIPSE_VERTICES, endpoint=False)
    outline = np.stack([np.cos(angles), np.sin(angles)], axis=1) * radii + centre
    return polygon(_turned(outline, degrees, centre), size)


def _turned(points: Array, degrees: float, pivot: Point) -> list[Point]:
    if not degrees:
        return points.tolist()
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return ((points - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot).tolist()


def with_pen(
    draw: Callable[[ImageDraw.ImageDraw, int], None],
    points: Sequence[Point],
    margin: float,
    size: Shape,
) -> Array:
    """For tools that fill the outline too. Only the part of the image within `margin` of the
    points is drawn: `draw` gets a pen, and the row of the image at which its canvas begins."""
    xs, ys = zip(*points, strict=True)
    left, right = _reach(xs, margin, size[1])
    top, bottom = _reach(ys, margin, size[0])
    canvas = Image.new("L", (right, bottom - top))
    draw(ImageDraw.Draw(canvas), top)
    return stencil_spans(np.asarray(canvas)[:, left:], left, top, size)


def _reach(coordinates: Sequence[float], margin: float, side: int) -> tuple[int, int]:
    """The start and the stop of the pixels that a pen may touch, of which there is at least one."""
    start = int(min(max(min(coordinates) - margin - 2, 0), side - 1))
    stop = int(min(max(max(coordinates) + margin + 3, start + 1), side))
    return start, stop


def row_spans(spans: Array, patch: Shape, left: int, top: int, size: Shape) -> Array:
    """From (start, stop) rows of row-major positions in a patch, which do not overlap."""
    runs, _ = paint(Ragged.of([spans]), patch, np.zeros(1, np.int64))
    return _placed(transpose(runs.relabel(runs.ids)), left, top, size)


def whole_mask(runs: Runs, size: Shape) -> Array:
    """The pixels that are not 0, in a mask of the image's size."""
    return _placed(transpose(runs.relabel(runs.ids != 0)), 0, 0, size)


def _placed(transposed: Runs, left: int, top: int, size: Shape) -> Array:
    """What lies outside the image is cut off."""
    is_set = transposed.ids != 0
    lengths = transposed.lengths[is_set].astype(np.int64)
    columns, rows = np.divmod(transposed.ends[is_set] - lengths, transposed.shape[1])
    columns += left
    spans = np.clip(np.stack([rows, rows + lengths], axis=1) + top, 0, size[0])
    is_inside = (columns >= 0) & (columns < size[1]) & (spans[:, 0] < spans[:, 1])
    return (spans + columns[:, None] * size[0])[is_inside]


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
