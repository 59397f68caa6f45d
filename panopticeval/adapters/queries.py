"""Mask classification, as in Mask2Former: from a batch's logits to one Panoptic for each image."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.counting import measure
from panopticeval.core.runs import runs_from_array
from panopticeval.formats.panoptic import Panoptic, check_shape
from panopticeval.io.arrays import as_array, as_integers
from panopticeval.schema.categories import Categories, check_known
from panopticeval.scoring.model_labels import fits_by_index, labels_by_index
from panopticeval.typedefs import Array

Size = tuple[int, int]


class _Crop(NamedTuple):
    padded: Size  # of the model's input
    image: Size  # of its top left part


@public
def from_queries(
    class_logits: Any,
    mask_logits: Any,
    sizes: Any,
    categories: Any,
    pixel_mask: Any = None,
    labels: Mapping[int, int | None] | None = None,
    threshold: float = 0.8,
    overlap: float = 0.8,
) -> list[Panoptic]:
    """A Panoptic for each image of a batch, by Mask2Former's rules, on the tensors' device.

    `class_logits` are (B, Q, C + 1), where the last class means nothing, and `mask_logits` are
    (B, Q, h, w). `sizes` holds each image's original height and width. If the input was padded,
    pass its `pixel_mask`: (B, H, W), with 1 on the image. Class `i` is the `i`th of `categories`,
    unless `labels` gives each class a category id, or None for void.

    A query needs a score above `threshold`, and must win `overlap` times its mask's area. The
    segments of a stuff category are joined, and keep their best score.
    """
    import torch

    classes, masks = (
        values.detach() if torch.is_tensor(values) else torch.tensor(as_array(values))
        for values in (class_logits, mask_logits)
    )
    if classes.dim() != 3 or masks.dim() != 4 or classes.shape[:2] != masks.shape[:2]:
        raise PanopticEvalError(
            "from_queries takes class logits (B, Q, C + 1), then mask logits (B, Q, h, w), not "
            f"{tuple(classes.shape)} and {tuple(masks.shape)}."
        )
    for name, value in (("threshold", threshold), ("overlap", overlap)):
        if not 0 <= value <= 1:
            raise PanopticEvalError(f"{name} lies between 0 and 1, not at {value}.")
    isthing, nothing = Categories.of(categories).thing_flags(), classes.shape[-1] - 1
    labels = _labels(nothing, categories, labels)
    shapes, crops = _sizes(sizes, len(masks)), _crops(pixel_mask, len(masks))
    all_scores, all_winners = map(as_array, classes.float().softmax(-1).max(-1))
    if np.isnan(all_scores).any():
        raise PanopticEvalError("The class logits hold NaN or infinity.")
    panoptics = []
    for at, (scores, winners) in enumerate(zip(all_scores, all_winners, strict=True)):
        kept = np.flatnonzero((winners != nothing) & (scores > threshold))
        bidders = dict(zip(kept.tolist(), scores[kept].tolist(), strict=True))
        owners, areas = _compete(masks[at], bidders, shapes[at], crops[at])
        runs = runs_from_array(owners)
        found, pixels = measure(runs), np.zeros(2 * len(kept) + 1, np.int64)
        pixels[found.ids] = found.areas
        outside, inside = pixels[:-1].reshape(-1, 2).T
        survives = (inside > 0) & ((inside + outside) / np.maximum(areas, 1) >= overlap)
        queries = {
            2 * place + 1: (int(winners[kept[place]]), float(scores[kept[place]]))
            for place in np.flatnonzero(survives).tolist()
        }
        new_ids, entries = _segments(queries, labels, isthing)
        panoptics.append(Panoptic.from_runs(runs.remap(new_ids, 0), entries))
    return panoptics


def _labels(
    nothing: int, categories: Any, given: Mapping[int, int | None] | None
) -> Mapping[int, int | None]:
    """Each class's category, where the column `nothing` follows the classes."""
    if given is not None:
        last_is_category = given.get(nothing) is not None
    else:
        fits_without_last = fits_by_index(nothing, categories)
        last_is_category = not fits_without_last and fits_by_index(nothing + 1, categories)
    if last_is_category:
        raise PanopticEvalError(
            f"The class logits have {nothing + 1} columns, and the last stands for a category, so "
            "they lack the no-object column that Mask2Former's rules need. For a sigmoid head, "
            "such as MaskDINO's, pass the model's own panoptic output to from_detectron2, or its "
            "masks to from_masks.",
            Phrase(
                "If the last column does mean no object, give only the others a category, with ",
                Option("labels"),
                ".",
            ),
        )
    return labels_by_index(nothing, categories) if given is None else given


def _compete(
    logits: Any, scores: Mapping[int, float], size: Size, crop: _Crop | None
) -> tuple[Array, Array]:
    """For each pixel, 2 × the place in `scores` of the query that wins it, + 1 if it lies in that
    query's mask; and the area of each mask. Only these two are read from the device."""
    import torch

    def resized(values: Any, shape: Size) -> Any:
        return torch.nn.functional.interpolate(values[None, None], shape, mode="bilinear")[0, 0]

    best = torch.full(size, -1.0, dtype=torch.float32, device=logits.device)
    owners = torch.zeros_like(best, dtype=torch.int32)
    areas = torch.zeros(len(scores), dtype=torch.int64, device=logits.device)
    # One query at a time, so that memory does not grow with their number.
    for place, (query, score) in enumerate(scores.items()):
        mask = logits[query].float()
        if crop is not None:
            mask = resized(mask, crop.padded)[: crop.image[0], : crop.image[1]]
        chances = resized(mask, size).sigmoid()
        inside = chances >= 0.5
        areas[place] = inside.count_nonzero()
        bid = chances.mul_(score)
        owners = torch.where(bid > best, inside.int() + 2 * place, owners)
        best = torch.maximum(best, bid)
    counts = as_array(areas.masked_fill(best.isnan().any(), -1))
    if (counts < 0).any():
        raise PanopticEvalError("The mask logits hold NaN or infinity.")
    return as_array(owners), counts


def _segments(
    queries: Mapping[int, tuple[int, float]],
    labels: Mapping[int, int | None],
    isthing: Mapping[int, bool],
) -> tuple[dict[int, int], list[dict[str, Any]]]:
    """From each pixel value's class and score: its segment id, and the entries."""
    check_known(
        (label for label, _ in queries.values()),
        labels,
        "To count it as void, map it to None in labels.",
        Phrase("Or pass ", Option("partial_labels", True), "."),
    )
    new_ids: dict[int, int] = {}
    entries: dict[tuple[int, int], dict[str, Any]] = {}
    for value, (label, score) in queries.items():
        if (category := labels[label]) is None:
            continue
        check_known([category], isthing, "labels must hold the ids of these categories.")
        fresh = {"id": len(entries) + 1, "category_id": category, "score": score}
        entry = entries.setdefault((category, value if isthing[category] else 0), fresh)
        entry["score"] = max(entry["score"], score)
        new_ids[value] = entry["id"]
    return new_ids, list(entries.values())


def _sizes(sizes: Any, count: int) -> list[Size]:
    rows = [as_array(size) for size in sizes] if isinstance(sizes, (list, tuple)) else sizes
    array = as_integers(rows, "sizes")
    if count and (array.shape != (count, 2) or array.min() < 1):
        raise PanopticEvalError(
            f"sizes needs a height and a width for each of {count} images, not {array.tolist()}."
        )
    shapes = list(map(tuple, array.tolist()))
    for shape in shapes:
        check_shape(shape)
    return shapes


def _crops(pixel_mask: Any, count: int) -> list[_Crop | None]:
    import torch

    if pixel_mask is None:
        return [None] * count
    mask = (pixel_mask if torch.is_tensor(pixel_mask) else torch.tensor(as_array(pixel_mask))) != 0
    if mask.dim() != 3 or len(mask) != count:
        raise PanopticEvalError(f"pixel_mask must be ({count}, H, W), not {tuple(mask.shape)}.")
    rows, columns = mask[:, :, 0], mask[:, 0]
    is_box = (mask == rows.cummin(1).values[:, :, None] & columns.cummin(1).values[:, None]).all()
    extents = as_array(torch.stack([rows.sum(1), columns.sum(1)], 1) * is_box)
    if not extents.all():
        raise PanopticEvalError(
            "pixel_mask must be 1 on the image, at the top left, and 0 on the padding. If yours "
            "marks the padding, as in the original DETR, invert it."
        )
    return [_Crop(tuple(mask.shape[1:]), tuple(extent)) for extent in extents.tolist()]
