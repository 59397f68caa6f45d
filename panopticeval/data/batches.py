"""The one reader of masks. Workers read them in batches, and each batch owns its masks."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from panopticeval.checks.findings import Reporter, Side, refuse
from panopticeval.core.runs import RunTable
from panopticeval.core.tables import Ragged, Segmentation
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset, Masks, ReadMasks
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.remap import Remap
from panopticeval.io.png.decoding import MOST_RUNS, library_for
from panopticeval.io.workers import (
    can_fork,
    chunks,
    run_apart,
    run_jobs,
    thread_count,
    until_stopped,
)
from panopticeval.schema.categories import Categories

Outcome = TypeVar("Outcome")

_FEWEST_TO_FORK = 150  # images; starting processes takes as long as reading forty
_MOST_SHARING_THE_LOCK = 8  # threads; more only slow each other down


@dataclass(frozen=True)
class Batch:
    """Consecutive images of a dataset, read. A mask that could not be read has no runs and no
    segments, and a finding in `log` says why."""

    start: int  # its first image's position in the dataset
    images: Images
    remap: Remap
    files: Masks
    read: ReadMasks  # the runs of all its masks in one array, and their segments as listed
    log: ImageLog

    def __len__(self) -> int:
        return len(self.images)

    @property
    def categories(self) -> Categories:
        return self.remap.categories

    @property
    def report(self) -> Reporter:
        return self.log.report

    @property
    def runs(self) -> RunTable:
        return self.read.runs

    @property
    def segments(self) -> Ragged:
        return self.read.segments

    def about_mask(self, at: int) -> Reporter:
        return self.report.about(self.files.path(at) or self.report.file)

    def masks(self) -> Iterator[Segmentation | None]:
        """Each image's mask. Meanwhile `log` notes against that image."""
        for image_id, mask in zip(self.images.ids, until_stopped(self.read.each()), strict=True):
            self.log.image_id = image_id
            yield mask


class _Unread(NamedTuple):
    """All that a worker needs to read some images, even on another machine."""

    start: int
    images: Images
    masks: Masks
    remap: Remap
    side: Side
    path: Path
    cwd: str

    @classmethod
    def of(cls, dataset: Dataset, span: range) -> _Unread:
        images, masks = dataset.images.take(span), dataset.masks.take(span)
        return cls(
            span.start, images, masks, dataset.remap, dataset.side, dataset.path, os.getcwd()
        )


def map_batches(
    work: Callable[..., Outcome],
    datasets: Sequence[Dataset],
    run: Run,
    *,
    column: Sequence[Any] | None = None,
    forkable: bool = False,
    lock_free: bool = False,
) -> Generator[Outcome, None, None]:
    """Yield in order what `work` makes of each batch. It gets the same images of each dataset,
    and then their part of `column`, which has a value for each image.

    `forkable` says that it changes nothing in memory, so that a command may run it in processes.
    `lock_free` says that it works on whole tables, and so seldom needs the interpreter lock.
    Close this to stop the workers at once.
    """
    total = len(datasets[0])
    tables = [dataset.masks.segments for dataset in datasets]
    spans = chunks(total, run.workers, sum(len(table.rows) for table in tables if table))

    def job(span: range) -> tuple[list[_Unread], Sequence[Any] | None]:
        values = None if column is None else column[span.start : span.stop]
        return [_Unread.of(dataset, span) for dataset in datasets], values

    may_fork = forkable and run.executor is None and total >= _FEWEST_TO_FORK
    if may_fork and can_fork(run.workers):
        outcomes = run_apart(lambda span: _do(work, job(span)), spans, run.workers)
    else:
        threads = thread_count(run.workers)
        if not (lock_free and all(map(_reads_without_lock, datasets))):
            threads = min(threads, _MOST_SHARING_THE_LOCK)
        outcomes = run_jobs(partial(_do, work), map(job, spans), threads, run.executor)
    try:
        for span, of_span in zip(spans, outcomes, strict=True):
            if run.progress is not None:
                run.progress(span.stop, total)
            yield from of_span
    finally:
        outcomes.close()


def _reads_without_lock(dataset: Dataset) -> bool:
    is_listed = dataset.file is not None and dataset.remap.keeps_segments
    return is_listed and library_for(dataset.masks.folder) is not None


def read_image(dataset: Dataset, at: int) -> Segmentation | None:
    """One image's mask; None where it has none. Raises Refused if it cannot be read."""
    reader = _BatchReader(_Unread.of(dataset, range(at, at + 1)))
    batch = reader.take(reader.read_ahead())
    refuse(batch.report.findings)
    return next(batch.masks())


def _do(
    work: Callable[..., Outcome], job: tuple[list[_Unread], Sequence[Any] | None]
) -> list[Outcome]:
    """Large masks make several batches of one job, which keeps memory bounded."""
    sides, values = job
    readers = list(map(_BatchReader, sides))
    first, outcomes = 0, []
    while first < len(sides[0].images):
        count = min(reader.read_ahead() for reader in readers)
        own_values = [] if values is None else [values[first : first + count]]
        outcomes.append(work(*[reader.take(count) for reader in readers], *own_values))
        first += count
    return outcomes


class _BatchReader:
    """Reads one side's masks, and holds them until they are taken as a batch."""

    def __init__(self, unread: _Unread) -> None:
        masks, root = unread.masks, ""
        if unread.cwd != os.getcwd():  # in another process
            root = unread.cwd + os.sep
            masks = replace(masks, folder=masks.folder and Path(unread.cwd, masks.folder))
        self._unread, self._masks = unread, masks
        self._log = ImageLog(Reporter([], unread.side, unread.path, root))
        self._reading = until_stopped(masks.read(masks, unread.images, unread.remap, self._log))
        self._held: list[ReadMasks] = []
        self._first = 0  # of the images that are held

    def read_ahead(self) -> int:
        """Read on until the images end or half the room is taken. Returns how many are held."""
        count = sum(len(part.entries) for part in self._held)
        runs = sum(len(part.runs.ends) for part in self._held)
        while self._first + count < len(self._unread.images) and 2 * runs < MOST_RUNS:
            self._held.append(next(self._reading))
            count += len(self._held[-1].entries)
            runs += len(self._held[-1].runs.ends)
        return count

    def take(self, count: int) -> Batch:
        read, self._held = ReadMasks.join(self._held), []
        if count < len(read.entries):
            read, rest = read.cut(count)
            self._held.append(rest)
        span = range(self._first, self._first + count)
        self._first = span.stop
        images, masks, remap = self._unread.images, self._masks, self._unread.remap
        if count < len(images):
            images, masks = images.take(span), masks.take(span)
        batch = Batch(self._unread.start + span.start, images, remap, masks, read, self._log.take())
        if remap.keeps_segments:
            return batch
        remapped = [mask and remap.apply(mask, batch.log) for mask in batch.masks()]
        return replace(batch, read=ReadMasks.of(remapped))
