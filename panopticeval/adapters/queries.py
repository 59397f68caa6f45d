"""Mask classification: from a batch's logits to one Panoptic for each image."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from panopticeval.adapters.query_rules import (
    Crop,
    Queries,
    QueryRule,
    RuleName,
    Size,
    classify,
    contenders,
    share_by_logit,
    share_by_score,
)
from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs
from panopticeval.formats.panoptic import Panoptic, PostProcessing, check_shape, runs_of
from panopticeval.io.arrays import as_array, as_integers
from panopticeval.io.tensors import Scan, is_on_accelerator, to_device, to_runs
from panopticeval.schema.categories import Categories, check_known
from panopticeval.scoring.model_labels import fits_by_index, labels_by_index
from panopticeval.typedefs import Array

# How many queries an image keeps is known only after a wait. Few images keep more than this.
_LIKELY_KEPT = 32


class _Logits(NamedTuple):
    """One image, on the device."""

    queries: Queries
    masks: Any
    size: Size
    crop: Crop | None


class _Outcome(NamedTuple):
    """One image, on the host. All but `owners` and the last two have a row for each contender."""

    owners: Runs  # as `Shares` has them
    is_kept: Array
    scores: Array
    classes: Array
    areas: Array
    kept_count: Array  # of all its queries
    has_nan: Array  # in its class logits, and in its mask logits


@public
def from_queries(
    class_logits: Any,
    mask_logits: Any,
    sizes: Any,
    categories: Any,
    pixel_mask: Any = None,
    labels: Mapping[int, int | None] | None = None,
    threshold: float | None = None,
    overlap: float | None = None,
    *,
    rule: RuleName = "mask2former",
) -> list[Panoptic]:
    """A Panoptic for each image of a batch, by one family's `rule`, on the tensors' device.

    `rule` is "mask2former" (also EoMT's), "maskformer", "detr", or "maskdino" for a sigmoid head.
    `class_logits` are (B, Q, C + 1), where the last class means nothing, or (B, Q, C) for a
    sigmoid head. `mask_logits` are (B, Q, h, w). `sizes` holds each image's original height and
    width. If the input was padded, pass its `pixel_mask`: (B, H, W), with 1 on the image. Class
    `i` is the `i`th of `categories`, unless `labels` gives each a category id, or None for void.

    A query needs a score above `threshold`, and must win `overlap` times its mask's area; both
    default to the rule's. The segments of a stuff category are joined, and keep their best score.
    """
    import torch

    classes, masks = (
        values.detach() if torch.is_tensor(values) else torch.tensor(as_array(values))
        for values in (class_logits, mask_logits)
    )
    is_shaped = classes.dim() == 3 and masks.dim() == 4 and classes.shape[:2] == masks.shape[:2]
    if not is_shaped or 0 in (*classes.shape[1:], *masks.shape[1:]):
        raise PanopticEvalError(
            "from_queries takes class logits (B, Q, C + 1), then mask logits (B, Q, h, w), not "
            f"{tuple(classes.shape)} and {tuple(masks.shape)}."
        )
    chosen = QueryRule.named(rule, threshold, overlap)
    isthing, columns = Categories.of(categories).thing_flags(), classes.shape[-1]
    labels = _labels(chosen, columns, categories, labels)
    shapes, crops = _sizes(sizes, len(masks)), _crops(pixel_mask, len(masks))
    stuff = {category for category, is_thing in isthing.items() if not is_thing}
    is_stuff = np.array([labels.get(label) in stuff for label in range(columns)])
    queries = map(Queries, *classify(chosen, classes.to(masks.device)))
    images = list(map(_Logits, queries, masks, shapes, crops))
    if is_on_accelerator(masks):
        places = [_LIKELY_KEPT] * len(images)
    else:
        places = [max(1, int(image.queries.is_kept.sum())) for image in images]
    outcomes = _outcomes(chosen, images, places, is_stuff)
    crowded = [at for at, outcome in enumerate(outcomes) if outcome.kept_count > places[at]]
    places = [int(outcomes[at].kept_count) for at in crowded]
    again = _outcomes(chosen, [images[at] for at in crowded], places, is_stuff)
    for at, outcome in zip(crowded, again, strict=True):
        outcomes[at] = outcome
    panoptics = [_panoptic(chosen, outcome, labels, isthing) for outcome in outcomes]
    for panoptic, crop in zip(panoptics, crops, strict=True):
        shape = None if crop is None else crop.image
        panoptic.post_processing = PostProcessing(rule, chosen.threshold, chosen.overlap, shape)
    return panoptics


def _labels(
    rule: QueryRule, columns: int, categories: Any, given: Mapping[int, int | None] | None
) -> Mapping[int, int | None]:
    """Each class's category. The last column must be what the rule takes it for."""
    last = columns - 1
    if given is not None:
        last_is_category = given.get(last) is not None
    else:
        fits_without_last = fits_by_index(last, categories)
        last_is_category = not fits_without_last and fits_by_index(columns, categories)
    if rule.has_no_object and last_is_category:
        raise PanopticEvalError(
            f"The class logits have {columns} columns, and the last stands for a category, so "
            f"they lack the no-object column that the rule {rule.name} needs.",
            Phrase("For a sigmoid head, pass ", Option("rule", "maskdino"), "."),
            Phrase(
                "If the last column does mean no object, give only the others a category, with ",
                Option("labels"),
                ".",
            ),
        )
    return labels_by_index(columns - rule.has_no_object, categories) if given is None else given


def _outcomes(
    rule: QueryRule, images: list[_Logits], places: list[int], is_stuff: Array
) -> list[_Outcome]:
    """Let so many queries of each image compete. An accelerator is waited for once, at the end."""
    import torch

    if not images:
        return []
    maps, tables = [], []
    for image, count in zip(images, places, strict=True):
        queries, logits = contenders(image.queries, image.masks, count)
        if rule.name == "detr":
            flags = to_device(is_stuff, logits.device)
            shares = share_by_logit(queries, logits, image.size, image.crop, flags)
        else:
            shares = share_by_score(rule, queries, logits, image.size, image.crop)
        has_nan = torch.stack([image.queries.scores.isnan().any(), shares.has_nan])
        maps.append(shares.owners)
        tables.append([*queries, shares.areas, image.queries.is_kept.sum(), has_nan])
    if is_on_accelerator(maps[0]):
        found, tables = to_runs(list(map(Scan.of, maps)), "An id map", tables)
        owners = [runs for runs, _ in found]
    else:
        owners = list(map(runs_of, maps))
    return [
        _Outcome(runs, *(column.numpy() for column in table))
        for runs, table in zip(owners, tables, strict=True)
    ]


def _panoptic(
    rule: QueryRule,
    outcome: _Outcome,
    labels: Mapping[int, int | None],
    isthing: Mapping[int, bool],
) -> Panoptic:
    for name, has_nan in zip(("class", "mask"), outcome.has_nan, strict=True):
        if has_nan:
            raise PanopticEvalError(f"The {name} logits hold NaN or infinity.")
    found, pixels = measure(outcome.owners), np.zeros(2 * len(outcome.areas), np.int64)
    pixels[found.ids] = found.areas
    outside, inside = pixels.reshape(-1, 2).T
    survives = outcome.is_kept & (inside > 0) & (outcome.areas > 0)
    if rule.overlap is not None:
        survives &= (inside + outside) / np.maximum(outcome.areas, 1) >= rule.overlap
    queries = {
        2 * place + 1: (int(outcome.classes[place]), float(outcome.scores[place]))
        for place in np.flatnonzero(survives).tolist()
    }
    new_ids, entries = _segments(queries, labels, isthing)
    return Panoptic.from_runs(outcome.owners.remap(new_ids, 0), entries)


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


def _crops(pixel_mask: Any, count: int) -> list[Crop | None]:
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
    return [Crop(tuple(mask.shape[1:]), tuple(extent)) for extent in extents.tolist()]
