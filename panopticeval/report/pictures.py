"""Pictures of masks: a stable colour for each category, and a shade of it for each instance."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.core.runs import Runs
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.panoptic import Panoptic
from panopticeval.io.arrays import as_array
from panopticeval.io.files import is_file, open_binary
from panopticeval.report.colours import Colour, category_styles, instance_colour, named_colour
from panopticeval.report.drawing import BACKGROUND, VOID, Region, Style, draw
from panopticeval.schema.categories import Categories
from panopticeval.text import printable, reason
from panopticeval.typedefs import Array

log = logging.getLogger("panopticeval")

Styles = Mapping[int, tuple[str, Colour | None]]  # see `category_styles`


def render_panoptic(
    panoptic: Panoptic, categories: Any, image: Any, style: Mapping[str, Any]
) -> Image.Image:
    """See `Panoptic.render`. `image` is a path, a Pillow image, or an (H, W[, 3]) array."""
    if len(panoptic.shape) != 2:
        raise PanopticEvalError(f"Only a 2-D mask can be drawn, not shape {panoptic.shape}.")
    chosen = style_of(style)
    records = Categories.of([] if categories is None else categories).coco_records(in_memory=True)
    photograph = None if image is None else as_photograph(image, panoptic.shape)
    return draw_panoptic(panoptic, category_styles(records), photograph, chosen)


def draw_panoptic(
    panoptic: Panoptic, styles: Styles, photograph: Image.Image | None, style: Style
) -> Image.Image:
    entries = [
        (e["id"], e["area"], e["category_id"], e["iscrowd"]) for e in panoptic.full_records()
    ]
    ids, areas, category, crowd = np.array(entries, np.int64).reshape(-1, 4).T
    regions = segment_regions(areas, category, crowd, styles)
    return draw(numbered(panoptic.runs, ids), regions, photograph, style)


def style_of(keywords: Mapping[str, Any]) -> Style:
    known = [field.name for field in dataclasses.fields(Style)]
    if unknown := keywords.keys() - known:
        raise PanopticEvalError(f"{min(unknown)} is not among the styles: {', '.join(known)}.")
    return Style(**keywords)


def truth_styles(truth: Dataset) -> Styles:
    """By position among the categories."""
    by_id = category_styles(truth.categories.records)
    return {at: by_id[category_id] for at, category_id in enumerate(truth.categories.ids)}


def numbered(runs: Runs, ids: Array, places: Array | None = None) -> Runs:
    """Replace each id by its place (by default, in `ids`) plus 1, and any other id by 0."""
    places = np.arange(len(ids)) if places is None else places
    return runs.remap(dict(zip(ids[::-1].tolist(), (places[::-1] + 1).tolist(), strict=True)), 0)


def segment_regions(areas: Array, category: Array, crowd: Array, styles: Styles) -> list[Region]:
    """Void and then each segment of a `numbered` mask.

    Instances are shaded from the largest down, so that a prediction looks like its truth.
    """
    regions, seen = [VOID] * (len(category) + 1), Counter[int]()
    keys, is_crowd = category.tolist(), crowd.tolist()
    for at in np.argsort(-areas, kind="stable").tolist():
        key = keys[at]
        name, colour = styles.get(key) or (str(key), named_colour(str(key)))
        if colour is None:
            regions[at + 1] = BACKGROUND
        elif is_crowd[at]:
            pale = tuple((channel + 2 * 255) // 3 for channel in colour)
            regions[at + 1] = Region(colour, f"{name} (crowd)", pale)
        else:
            regions[at + 1] = Region(instance_colour(colour, seen[key]), name)
            seen[key] += 1
    return regions


def photograph_at(path: Path | None, mask_shape: tuple[int, ...]) -> Image.Image | None:
    """As `as_photograph`, or None where there is no usable one."""
    if path is None or not is_file(path):
        return None
    try:
        return as_photograph(path, mask_shape)
    except PanopticEvalError as error:
        log.warning("%s The mask is drawn without it.", printable(str(error)))
        return None


def as_photograph(image: Any, mask_shape: tuple[int, ...]) -> Image.Image:
    """A photograph of the mask's proportions, as RGB and without its metadata."""
    name = str(image) if isinstance(image, (str, os.PathLike)) else "The image"
    try:
        if isinstance(image, (str, os.PathLike)):
            with open_binary(image) as file, Image.open(file) as opened:
                photograph = _upright(opened, mask_shape)
        else:
            photograph = _as_rgb(image)
    except (OSError, ValueError, TypeError, SyntaxError, Image.DecompressionBombError) as error:
        raise PanopticEvalError(
            f"{name} cannot be read as a photograph: {reason(error)}."
        ) from None
    if not _is_proportional(photograph, mask_shape):
        sizes = "{}x{}, but its mask is {}x{}".format(*photograph.size, *mask_shape[::-1])
        raise PanopticEvalError(f"{name} is {sizes}.")
    photograph.info = {}
    return photograph


def _upright(opened: Image.Image, mask_shape: tuple[int, ...]) -> Image.Image:
    """COCO's masks follow the stored pixels, but annotation tools often apply the EXIF turn."""
    is_turned = not _is_proportional(opened, mask_shape)
    return _as_rgb(ImageOps.exif_transpose(opened) if is_turned else opened)


def _is_proportional(photograph: Image.Image, shape: tuple[int, ...]) -> bool:
    return abs(photograph.width * shape[0] / (photograph.height * shape[1]) - 1) < 0.02


def _as_rgb(image: Any) -> Image.Image:
    if isinstance(image, Image.Image) and image.mode[0] not in "IF":
        return image.convert("RGB")
    pixels = as_array(image)
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3) and pixels.shape[2] > 4:
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.dtype != np.uint8:  # such as a microscope's 16 bits, or a normalised tensor
        pixels = _stretched(pixels)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels).convert("RGB")


def _stretched(pixels: Array) -> Array:
    """To 8 bits, with the extremes clipped so that a hot or dead pixel cannot set the range."""
    values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    sample = np.sort(values.ravel()[:: values.size // 100_000 | 1])
    clipped = min(3 + len(sample) // 2000, len(sample) // 4)
    low, high = sample[clipped], sample[-1 - clipped]
    if low == high:  # all that there is to see lies in the extremes
        low, high = values.min(), values.max()
    return ((values.clip(low, high) - low) * (255 / (high - low or 1))).round().astype(np.uint8)
