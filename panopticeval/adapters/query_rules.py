"""How each family of models shares an image's pixels among its queries, on the tensors' device.

Nothing here waits for the device: every size is known from shapes alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.io.tensors import is_on_accelerator, to_device

Size = tuple[int, int]
RuleName = Literal["mask2former", "maskformer", "detr", "maskdino"]

_MOST_VALUES = 1 << 26  # of the masks that an accelerator resizes at once: 256 MiB
_DETR_SMALL = 4  # pixels, up to which DETR drops a segment
_MASKDINO_TEMPERATURE = 0.06


class QueryRule(NamedTuple):
    name: RuleName
    threshold: float  # that a query's score must pass
    overlap: float | None  # the share of its own mask that a query must win
    has_no_object: bool = True  # the last class means nothing

    @classmethod
    def named(cls, name: str, threshold: float | None, overlap: float | None) -> QueryRule:
        """With the limits that were given in place of the family's own."""
        if name not in RULES:
            raise PanopticEvalError(
                Phrase(Option("rule"), f" is one of {', '.join(RULES)}, not {name!r}.")
            )
        rule = RULES[name]
        if overlap is not None and rule.overlap is None:
            raise PanopticEvalError(f"The rule {name} has no limit on overlap, so leave that out.")
        for limit, value in (("threshold", threshold), ("overlap", overlap)):
            if value is not None and not 0 <= value <= 1:
                raise PanopticEvalError(f"{limit} lies between 0 and 1, not at {value}.")
        return rule._replace(
            threshold=rule.threshold if threshold is None else float(threshold),
            overlap=rule.overlap if overlap is None else float(overlap),
        )


RULES: dict[str, QueryRule] = {
    "mask2former": QueryRule("mask2former", 0.8, 0.8),
    "maskformer": QueryRule("maskformer", 0.8, 0.8),
    "detr": QueryRule("detr", 0.85, None),
    "maskdino": QueryRule("maskdino", 0.25, 0.8, has_no_object=False),
}


class Crop(NamedTuple):
    padded: Size  # of the model's input
    image: Size  # of its top left part


class Queries(NamedTuple):
    """Of a batch, or of one image."""

    is_kept: Any
    scores: Any
    classes: Any


class Shares(NamedTuple):
    """The outcome for one image, in which a query's *place* is its row among the contenders."""

    owners: Any  # for each pixel, 2 × the place that wins it, + 1 if its segment gets the pixel
    areas: Any  # of each contender's own mask; under DETR's rule, 1 if it remains
    has_nan: Any


def classify(rule: QueryRule, class_logits: Any) -> Queries:
    logits = class_logits.float()
    if rule.has_no_object:
        scores, classes = logits.softmax(-1).max(-1)
        is_kept = (scores > rule.threshold) & (classes != logits.shape[-1] - 1)
        return Queries(is_kept, scores, classes)
    chances = logits.sigmoid()
    # The sigmoid decides which queries stay; a sharpened softmax of it weighs their masks.
    scores, classes = (chances / _MASKDINO_TEMPERATURE).softmax(-1).max(-1)
    return Queries(chances.amax(-1) > rule.threshold, scores, classes)


def contenders(queries: Queries, masks: Any, places: int) -> tuple[Queries, Any]:
    """One image's first kept queries, with their mask logits. Idle ones fill the other places."""
    import torch

    order = torch.sort((~queries.is_kept).int(), stable=True).indices[:places]
    chosen = Queries(*(values.index_select(0, order) for values in queries))
    logits = masks.index_select(0, order).float()
    return chosen, logits.masked_fill_(~chosen.is_kept[:, None, None], 0)


def share_by_score(
    rule: QueryRule, queries: Queries, logits: Any, size: Size, crop: Crop | None
) -> Shares:
    """The greatest score × mask probability wins a pixel. Except in MaskFormer, the pixel is void
    unless it lies in the winner's mask."""
    import torch

    weights = (queries.scores * queries.is_kept)[:, None, None]
    best, areas = None, []
    for span, resized in _resized_spans(logits, crop, size):
        chances = resized.sigmoid_()
        inside = chances >= 0.5
        is_single = len(inside) == 1  # as on a CPU, where the general operations are far slower
        areas.append(inside.count_nonzero()[None] if is_single else inside.sum((1, 2)))
        bids, places = _greatest(chances.mul_(weights[span]))
        owners = 2 * (places + span.start)
        if rule.name == "maskformer":
            owners = owners + 1
        elif is_single:
            owners = owners + inside[0].int()
        else:
            owners = owners + inside.gather(0, places[None].long())[0]
        best = _better(best, bids, owners)
    assert best is not None
    return Shares(best[1], torch.cat(areas), best[0].isnan().any())


def share_by_logit(
    queries: Queries, logits: Any, size: Size, crop: Crop | None, is_stuff: Any
) -> Shares:
    """DETR's: the greatest mask logit wins, at the input's size. Queries with small segments are
    dropped, and the rest compete again. `is_stuff` has a flag for each class."""
    import torch

    def winners(remains: Any) -> tuple[Any, Any]:
        best = None
        for span, resized in _resized_spans(logits, crop, size if crop is None else None):
            bids, places = _greatest(resized.masked_fill_(~remains[span, None, None], -torch.inf))
            best = _better(best, bids, places + span.start)
        assert best is not None
        owners = best[1] if crop is None else _nearest(best[1], size)
        return owners, best[0].isnan().any()

    # The first query of a stuff class is credited with the pixels of the others, which drop out.
    classes, places = queries.classes, torch.arange(len(logits), device=logits.device)
    first_of_class = (classes[:, None] == classes).int().argmax(1)
    leaders = torch.where(is_stuff[classes], first_of_class, places)
    owners, has_nan = winners(queries.is_kept)
    remains = queries.is_kept & (_areas(leaders[owners.long()], len(places)) > _DETR_SMALL)
    # Alone, that first query may be small. After this, segments can only grow.
    owners, _ = winners(remains)
    remains = remains & (_areas(owners.long(), len(places)) > _DETR_SMALL)
    owners, _ = winners(remains)
    return Shares(2 * owners + 1, remains.long(), has_nan)


def _resized_spans(
    logits: Any, crop: Crop | None, size: Size | None
) -> Iterator[tuple[slice, Any]]:
    """Some masks at a time, without padding and at `size`, so that memory has a bound. A CPU is
    fastest on one, which stays in its cache."""
    import torch

    def resized(masks: Any, shape: Size) -> Any:
        return torch.nn.functional.interpolate(masks[None], shape, mode="bilinear")[0]

    shapes = [size or (1, 1), crop.padded if crop else (1, 1)]
    pixels = max(height * width for height, width in shapes)
    step = max(1, _MOST_VALUES // pixels) if is_on_accelerator(logits) else 1
    for start in range(0, len(logits), step):
        span = slice(start, start + step)
        masks = logits[span]
        if crop is not None:
            masks = resized(masks, crop.padded)[:, : crop.image[0], : crop.image[1]]
        yield span, masks if size is None else resized(masks, size)


def _greatest(bids: Any) -> tuple[Any, Any]:
    """For each pixel, the greatest bid and the first row that makes it."""
    import torch

    if len(bids) == 1:
        return bids[0], torch.zeros((), dtype=torch.int32, device=bids.device)
    values, rows = bids.max(0)
    return values, rows.int()


def _better(best: tuple[Any, Any] | None, bids: Any, owners: Any) -> tuple[Any, Any]:
    """The leading bids and their owners, after these bids too. A tie stays with the earlier."""
    import torch

    if best is None:
        return bids, owners.expand(bids.shape)
    return torch.maximum(best[0], bids), torch.where(bids > best[0], owners, best[1])


def _areas(owners: Any, places: int) -> Any:
    """`bincount` would wait for the device. Rows count apart, so that fewer additions collide."""
    counts = owners.new_zeros(len(owners), places)
    return counts.scatter_add_(1, owners, owners.new_ones(()).expand(owners.shape)).sum(0)


def _nearest(owners: Any, size: Size) -> Any:
    """As Pillow resizes, which DETR calls, and whose rounding torch's modes do not share."""
    for axis, (old, new) in enumerate(zip(owners.shape, size, strict=True)):
        line = Image.fromarray(np.arange(old, dtype=np.int32)[None])
        taken = np.asarray(line.resize((new, 1), Image.Resampling.NEAREST))[0]
        owners = owners.index_select(axis, to_device(taken, owners.device))
    return owners
