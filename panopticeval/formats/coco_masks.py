"""COCO's `segmentation` values as spans of column-major positions.

pycocotools trusts its input: bad RLE reads out of bounds and a far vertex exhausts memory. So
RLE is decoded here, and only polygons that were checked reach it. Their parts are united here too:
its `merge` takes quadratic time, and four bytes for each pixel of the image.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused
from panopticeval.checks.remedies import FILE, Option, Phrase
from panopticeval.core.painting import unite
from panopticeval.core.rle import BadRleError, decode_spans
from panopticeval.core.runs import MAX_PIXELS, runs_from_array
from panopticeval.core.tables import Ragged
from panopticeval.formats.image_log import ImageLog
from panopticeval.io.arrays import as_array
from panopticeval.io.png.container import MAX_SIDE
from panopticeval.typedefs import Array, Record

Shape = tuple[int, int]
Mask = tuple[str, Any]  # what to call it in a message, and its `segmentation`
Encoded = list[bytes] | Array  # the RLE text of each of a mask's parts, or else its spans

_LONGEST_OUTLINE = 2_000_000  # pixels; pycocotools takes 80 bytes for each
_FARTHEST_VERTEX = 2 * MAX_SIDE


def image_shape(image: Record, masks: Sequence[Mask], log: ImageLog) -> Shape:
    """The image's height and width, or else those of its first RLE."""
    sizes = (value.get("size") for _, value in masks if isinstance(value, dict))
    size: Any = [image.get("height"), image.get("width")]
    size = next(sizes, size) if None in size else size
    if not (isinstance(size, (list, tuple)) and [type(side) for side in size] == [int, int]):
        remedy = (
            "Give each image its height and width.",
            Phrase("Or name a JSON that does: ", Option("images", FILE), "."),
        )
        raise log.refusal(rules.WRONG_SIZE, "its height and width are not known.", None, remedy)
    if not (0 < min(size) <= max(size) <= MAX_SIDE and size[0] * size[1] <= MAX_PIXELS):
        message = f"its size, {size[1]}x{size[0]}, is not between 1 and {MAX_PIXELS:,} pixels."
        raise log.refusal(rules.WRONG_SIZE, message)
    return size[0], size[1]


def read_spans(
    masks: Sequence[Mask],
    shape: Shape,
    log: ImageLog,
    read: Callable[[Any, Shape], Encoded] | None = None,
) -> Ragged:
    """Polygons, both forms of RLE and boolean arrays, or else what `read` takes. An absent mask
    has no spans."""
    texts: list[bytes] = []
    owners: list[int] = []  # the mask of each text
    others: dict[int, Array] = {}
    for at, (name, value) in enumerate(masks):
        try:
            parts = (read or _texts_or_spans)(value, shape)
        except Refused:
            raise
        except PanopticEvalError as error:
            raise log.refusal(rules.BAD_MASK, f"{name} {error}") from None
        if isinstance(parts, list):
            texts += parts
            owners += [at] * len(parts)
        else:
            others[at] = parts
    if others and len(others) == len(masks):
        return Ragged.of(list(others.values()))
    try:
        decoded = decode_spans(texts, shape[0] * shape[1])
    except BadRleError as error:
        name = masks[owners[error.args[0]]][0]
        raise log.refusal(rules.BAD_MASK, f"{name} {_bad_counts(shape)}") from None
    if owners == list(range(len(masks))):
        return decoded
    if others:
        decoded = Ragged.join([decoded, Ragged.of(list(others.values()))])
    return unite(decoded, np.array([*owners, *others], np.int64), len(masks))


def _bad_counts(shape: Shape) -> PanopticEvalError:
    return PanopticEvalError(f"has RLE counts that do not describe {shape[1]}x{shape[0]} pixels.")


def _texts_or_spans(value: Any, shape: Shape) -> Encoded:
    if isinstance(value, dict):
        size, counts = value.get("size"), value.get("counts")
        if not isinstance(size, (list, tuple)) or tuple(size) != shape:
            raise PanopticEvalError(f"has the size {size!r:.40}, but its image has {list(shape)}.")
        if isinstance(counts, str):
            return [counts.encode() if counts.isascii() else b""]
        return [counts] if isinstance(counts, bytes) else _from_counts(counts, shape)
    if hasattr(value, "shape"):
        return _from_array(as_array(value), shape)
    if not isinstance(value, (list, type(None))):
        raise PanopticEvalError("has a segmentation that is neither polygons nor RLE.")
    if value and type(value[0]) in (int, float):  # one polygon, without the outer list
        value = [value]
    return encode_polygons(value or [], shape)


def _from_counts(counts: Any, shape: Shape) -> Array:
    is_whole = isinstance(counts, list) and all(type(n) is int and n >= 0 for n in counts)
    if not is_whole or sum(counts) != shape[0] * shape[1]:
        raise _bad_counts(shape)
    spans = np.cumsum(counts, dtype=np.int64)[: len(counts) // 2 * 2].reshape(-1, 2)
    return spans[spans[:, 0] < spans[:, 1]]


def _from_array(mask: Array, shape: Shape) -> Array:
    if mask.shape not in (shape, (1, *shape)):
        raise PanopticEvalError(f"has the shape {mask.shape}, but its image has {shape}.")
    if mask.dtype.kind not in "biu":
        raise PanopticEvalError(f"holds {mask.dtype}. Threshold it first, as in mask > 0.5.")
    mask = mask.reshape(shape)
    # Transposing is the cost, so only the columns that the mask touches are read.
    columns = np.flatnonzero(mask.any(axis=0))
    if not len(columns):
        return np.empty((0, 2), np.int64)
    runs = runs_from_array((mask[:, columns[0] : columns[-1] + 1] != 0).T.view(np.uint8))
    spans = np.stack([runs.ends - runs.lengths, runs.ends], axis=1)[runs.ids != 0]
    return spans.astype(np.int64) + columns[0] * shape[0]


def encode_polygons(polygons: list[Any], shape: Shape) -> list[bytes]:
    from pycocotools import mask as coco_mask

    for polygon in polygons:
        _check_polygon(polygon)
    # Fewer than three points enclose nothing, and pycocotools would take two for a box.
    enclosing = [polygon for polygon in polygons if len(polygon) >= 6]
    parts = coco_mask.frPyObjects(enclosing, *shape) if enclosing else []
    return [part["counts"] for part in parts]


def _check_polygon(polygon: Any) -> None:
    if not isinstance(polygon, list) or len(polygon) % 2 or set(map(type, polygon)) - {int, float}:
        raise PanopticEvalError("has a polygon that is not a list [x, y, x, y, ...] in a list.")
    if not polygon:
        return
    low, high = min(polygon), max(polygon)
    if not (-_FARTHEST_VERTEX < low <= high < _FARTHEST_VERTEX and abs(sum(polygon)) >= 0):
        raise PanopticEvalError("has a polygon with a coordinate that is huge, or not a number.")
    if (high - low) * len(polygon) > _LONGEST_OUTLINE:
        sides = (itertools.pairwise([*polygon[axis::2], polygon[axis]]) for axis in (0, 1))
        if sum(abs(a - b) for side in sides for a, b in side) > _LONGEST_OUTLINE:
            raise PanopticEvalError(f"has an outline of more than {_LONGEST_OUTLINE:,} pixels.")
