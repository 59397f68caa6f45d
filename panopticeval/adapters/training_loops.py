"""What a training loop needs around the metric."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Sequence, Sized
from typing import Any, TypeVar

from panopticeval.calls import public, wording
from panopticeval.checks.findings import describe, worded
from panopticeval.scoring.result import Result

Value = TypeVar("Value")


@public
def flat_metrics(
    result: Result, prefix: str = "val/", *, classes: bool = False, causes: bool = False
) -> dict[str, float]:
    """A result as floats for a logger: `val/PQ`, `val/PQ_things`, `val/images` and so on.

    Each slice has a key such as `val/light/night/PQ`. `classes` adds `val/PQ/person` for each
    category that has a PQ. `causes` adds each cause's share of the lost PQ, as `val/loss/missed`.
    """
    flat = {key.removeprefix("metrics/"): value for key, value in result.metrics.items()}
    del flat["fitness"]
    flat["images"] = result.images
    for field, slices in result.slices.items():
        flat |= {f"{field}/{value}/PQ": part.pq for value, part in slices.items()}
    if classes:
        uses = Counter(row.name for row in result.per_class)
        for row in result.per_class:
            if not math.isnan(row.pq):
                flat[f"PQ/{row.name}" + f"_{row.id}" * (uses[row.name] > 1)] = row.pq
    if causes:
        flat |= {f"loss/{cause}": share for cause, share in result.errors.shares.items()}
    return {prefix + key: float(value) for key, value in flat.items()}


def percentages(result: Result) -> dict[str, float]:
    """The nine scores under the keys that detectron2 and mmdet share."""
    return {
        name + suffix: 100 * getattr(group, name.lower())
        for suffix, group in (("", result.all), ("_th", result.things), ("_st", result.stuff))
        for name in ("PQ", "SQ", "RQ")
    }


def log_notices(result: Result, log: logging.Logger) -> None:
    if result.notices:
        log.warning("Notices:\n%s", describe(worded(n, wording()) for n in result.notices))


@public
def without_repeats(accelerator: Any, batch: Sequence[Value]) -> Sequence[Value]:
    """This rank's batch, less the images with which accelerate filled the last one.

    A repeat has other neighbours, and so other padding, which can change its prediction.
    """
    state = accelerator.gradient_state
    if accelerator.num_processes == 1 or not state.end_of_dataloader:
        return batch
    remainder, stream = state.remainder, state.active_dataloader.dataset
    # Of an iterable dataset, accelerate counts only the filled length.
    if hasattr(stream, "split_batches") and isinstance(stream.dataset, Sized):
        remainder = len(stream.dataset) % (len(batch) * accelerator.num_processes)
        remainder *= not stream.drop_last
    if remainder <= 0:
        return batch
    shard = _shard_of(state.active_dataloader)
    if not getattr(shard, "even_batches", True):
        return batch
    place = getattr(shard, "process_index", accelerator.process_index)
    return batch[: max(0, remainder - place * len(batch))]


def _shard_of(loader: Any) -> Any:
    """The sampler that deals this rank its batches, which knows whether it fills the last one.

    None where accelerate deals them otherwise, as for an iterable dataset; it then always fills.
    """
    for sampler in (loader.batch_sampler, loader.sampler):
        while sampler is not None:
            if hasattr(sampler, "even_batches"):
                return sampler
            sampler = getattr(sampler, "batch_sampler", None)
    return None
