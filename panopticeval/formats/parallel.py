"""Share out the opening of a dataset, which would otherwise leave all cores but one idle."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from panopticeval.io.files import collector_paused
from panopticeval.io.serving import until_stopped
from panopticeval.io.workers import Repaying, chunks, run_interpreted

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_REPAYING_IMAGES = Repaying(fork=100, spawn=1000)


def map_in_workers(
    work: Callable[[Item], Outcome],
    items: Sequence[Item],
    workers: int | None,
    images_each: int = 1,
) -> Iterator[Outcome]:
    """In order. `work` and the items are pickled, and what `work` changes in memory is lost."""
    jobs = (items[span.start : span.stop] for span in chunks(len(items), workers))
    images = len(items) * images_each
    parts = run_interpreted(
        partial(_do, work), jobs, workers, images, _REPAYING_IMAGES, most_threads=1
    )
    with contextlib.closing(parts):
        for part in parts:
            yield from part


def _do(work: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    with collector_paused():
        return list(map(work, until_stopped(items)))
