"""Colours of categories, of their instances and of causes."""

from __future__ import annotations

import cmath
import colorsys
import functools
import hashlib
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from panopticeval.schema.categories import BACKGROUND_KEY, name_of

Colour = tuple[int, ...]

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
CAUSE_COLOURS: dict[str, Colour] = {
    "outline": (86, 180, 233),
    "wrong_class": (204, 121, 167),
    "merged": (0, 158, 115),
    "split": (240, 228, 66),
    "near_miss": (230, 159, 0),
    "missed": (0, 114, 178),
    "spurious": (213, 94, 0),
}
NEUTRAL: Colour = (226, 228, 231)

_LIGHTNESS_STEPS = (0.0, 0.13, -0.13, 0.24, -0.22, 0.07, -0.07)


def category_styles(records: Iterable[Mapping[str, Any]]) -> dict[int, tuple[str, Colour | None]]:
    """The name and colour of each category id. Background has no colour."""
    return {record["id"]: (name_of(record), _colour_of(record)) for record in records}


def named_colour(name: str, *, muted: bool = False) -> Colour:
    """Depends on the name alone, so that no renumbering or subset of the categories changes it."""
    hue, light, vivid = hashlib.sha256(name.encode(errors="replace")).digest()[:3]
    # In YIQ, unlike HLS, no hue glares more than the others.
    luma, chroma = (0.6, 0.05) if muted else (0.42, 0.15)
    tint = cmath.rect(chroma + 0.09 * vivid / 255, cmath.tau * hue / 256)
    return _bytes(colorsys.yiq_to_rgb(luma + 0.24 * light / 255, tint.real, tint.imag))


@functools.lru_cache(maxsize=4096)
def instance_colour(colour: Colour, rank: int) -> Colour:
    """The category's colour for its first instance, and lighter or darker ones for the next."""
    if not rank:
        return colour
    hue, light, vivid = colorsys.rgb_to_hls(*(channel / 255 for channel in colour))
    step = _LIGHTNESS_STEPS[rank % len(_LIGHTNESS_STEPS)]
    return _bytes(colorsys.hls_to_rgb(hue, min(max(light, 0.34), 0.64) + step, vivid))


def css(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def _colour_of(record: Mapping[str, Any]) -> Colour | None:
    if record.get(BACKGROUND_KEY) and not record.get("isthing"):
        return None
    given = record.get("color")
    is_rgb = isinstance(given, (list, tuple)) and len(given) == 3
    if is_rgb and all(isinstance(c, Real) and float(c) in range(256) for c in record["color"]):
        return tuple(map(int, record["color"]))
    return named_colour(name_of(record), muted=record.get("isthing") == 0)


def _bytes(fractions: Iterable[float]) -> Colour:
    return tuple(round(255 * channel) for channel in fractions)
