"""Share out the opening of a dataset, which would otherwise leave all cores but one idle."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from panopticeval.io.files import collector_paused
from panopticeval.io.workers import can_fork, chunks, run_apart, until_stopped

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_FEWEST_TO_SHARE = 200  # images; starting processes takes as long as parsing fifty


def map_in_workers(
    work: Callable[[Item], Outcome],
    items: Sequence[Item],
    workers: int | None,
    images_each: int = 1,
) -> Iterator[Outcome]:
    """In order. `work` and the items are pickled, and what `work` changes in memory is lost."""
    if len(items) * images_each < _FEWEST_TO_SHARE or not can_fork(workers):
        yield from map(work, items)
        return
    spans = chunks(len(items), workers)
    jobs = [items[span.start : span.stop] for span in spans]
    with contextlib.closing(run_apart(partial(_do, work, os.getcwd()), jobs, workers)) as parts:
        for part in parts:
            yield from part


def _do(work: Callable[[Item], Outcome], cwd: str, items: Sequence[Item]) -> list[Outcome]:
    if cwd != os.getcwd():  # a worker may be older than the call, whose paths may be relative
        os.chdir(cwd)
    with collector_paused():
        return list(map(work, until_stopped(items)))
