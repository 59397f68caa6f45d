"""Write runs, or a picture, as a PNG."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import numpy as np
from zlib_ng import zlib_ng

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.filter import scanlines_from_runs
from panopticeval.core.runs import Runs
from panopticeval.core.unfilter import UP
from panopticeval.io.png.container import BAND_PIXELS, GREY, RGB, Header, assemble, most_runs
from panopticeval.typedefs import Array

_LEVEL = 2  # zlib-ng's is three times as fast as libdeflate's on masks, for files 3% larger


def encode(runs: Runs, kind: Literal["rgb", "grey8", "grey16"] = "rgb") -> bytes:
    """A PNG whose pixels hold the ids of a 2-D mask."""
    colour, depth, size = {"rgb": (RGB, 8, 3), "grey8": (GREY, 8, 1), "grey16": (GREY, 16, 2)}[kind]
    if len(runs.shape) != 2:
        raise PanopticEvalError(f"A PNG holds a 2-D mask, not one of shape {runs.shape}.")
    if runs.ids.min() < 0 or runs.ids.max() >> (8 * size):
        raise PanopticEvalError(f"This PNG holds ids from 0 to {(1 << 8 * size) - 1:,} only.")
    most = most_runs(int(runs.ends[-1]))
    if len(runs.ids) > most:
        raise PanopticEvalError(
            f"The mask changes id more than {most:,} times along its rows, so its PNG could not be "
            "read again. Cut the image into tiles."
        )
    if depth == 16:
        runs = runs._replace(ids=(runs.ids & 255) << 8 | runs.ids >> 8)
    compressor = zlib_ng.compressobj(_LEVEL)
    parts = [compressor.compress(scanlines_from_runs(band, size).data) for band in _bands(runs)]
    stream = b"".join([*parts, compressor.flush()])
    return assemble(Header(runs.shape[1], runs.shape[0], depth, colour, 0), stream)


def _bands(runs: Runs) -> Iterator[Runs]:
    """A huge mask in bands of rows, so that its pixels are never all in memory."""
    height, width = runs.shape
    tall = max(1, BAND_PIXELS // width)
    for top in range(0, height, tall):
        bottom = min(top + tall, height)
        rows = slice(*runs.ends.searchsorted(np.array([top, bottom], np.int32) * width, "right"))
        yield Runs((bottom - top, width), runs.ends[rows] - top * width, runs.ids[rows])


def encode_picture(pixels: Array) -> bytes:
    """A PNG of (H, W, 3) uint8 colours. One filter and light compression take a third of
    the time of Pillow's defaults."""
    height, width, _ = pixels.shape
    rows = pixels.reshape(height, -1)
    scanlines = np.empty((height, 1 + 3 * width), np.uint8)
    scanlines[:, 0], scanlines[0, 1:] = UP, rows[0]
    np.subtract(rows[1:], rows[:-1], out=scanlines[1:, 1:])
    return assemble(Header(width, height, 8, RGB, 0), zlib_ng.compress(scanlines.data, _LEVEL))
