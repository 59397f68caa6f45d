"""Write runs as a PNG."""

from __future__ import annotations

from typing import Literal

from imagecodecs import zlibng_encode

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.filter import scanlines_from_runs
from panopticeval.core.runs import Runs
from panopticeval.io.png.container import GREY, RGB, Header, assemble

_LEVEL = 2  # zlib-ng's is three times as fast as libdeflate's on masks, for files 3% larger


def encode(runs: Runs, kind: Literal["rgb", "grey8", "grey16"] = "rgb") -> bytes:
    """A PNG whose pixels hold the ids of a 2-D mask."""
    colour, depth, size = {"rgb": (RGB, 8, 3), "grey8": (GREY, 8, 1), "grey16": (GREY, 16, 2)}[kind]
    if len(runs.shape) != 2:
        raise PanopticEvalError(f"A PNG holds a 2-D mask, not one of shape {runs.shape}.")
    if runs.ids.min() < 0 or runs.ids.max() >> (8 * size):
        raise PanopticEvalError(f"This PNG holds ids from 0 to {(1 << 8 * size) - 1:,} only.")
    if depth == 16:
        runs = runs._replace(ids=(runs.ids & 255) << 8 | runs.ids >> 8)
    stream = zlibng_encode(scanlines_from_runs(runs, size), level=_LEVEL)  # type: ignore[arg-type]
    return assemble(Header(runs.shape[1], runs.shape[0], depth, colour, 0), bytes(stream))
