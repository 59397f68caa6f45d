"""The one reader of masks. Workers read them in batches, and each batch owns its masks."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from panopticeval.checks.findings import Reporter, Side, refuse
from panopticeval.core.runs import Runs
from panopticeval.core.tables import SEGMENT, Ragged, Segmentation, offsets_of
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset, Masks
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.remap import Remap
from panopticeval.io.workers import can_fork, chunks, run_apart, run_jobs, until_stopped
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import Array, Record

Outcome = TypeVar("Outcome")

_FEWEST_TO_FORK = 150  # images; starting processes takes as long as reading forty
_MOST_RUNS = 1 << 19  # of all sides; a batch ends with the image that passes this
_NO_SEGMENTS = np.empty(0, SEGMENT)


@dataclass(frozen=True)
class Batch:
    """Consecutive images of a dataset, read. A mask that could not be read has no runs and no
    segments, and a finding in `log` says why."""

    start: int  # its first image's position in the dataset
    images: Images
    remap: Remap
    paths: list[str | None]  # of the masks that are files
    shapes: list[tuple[int, ...] | None]
    ends: Ragged  # the runs of all its masks
    ids: Array
    segments: Ragged  # as listed, with categories as positions
    entries: list[list[Record] | None]  # beside them, where their other keys are wanted
    log: ImageLog

    def __len__(self) -> int:
        return len(self.images)

    @property
    def categories(self) -> Categories:
        return self.remap.categories

    @property
    def report(self) -> Reporter:
        return self.log.report

    def about_mask(self, at: int) -> Reporter:
        return self.report.about(self.paths[at] or self.report.file)

    def runs(self) -> list[Runs | None]:
        bounds = self.ends.offsets.tolist()
        return [
            None if shape is None else Runs(shape, self.ends.rows[a:b], self.ids[a:b])
            for shape, a, b in zip(self.shapes, bounds, bounds[1:], strict=False)
        ]

    def masks(self) -> Iterator[Segmentation | None]:
        """Each image's mask. Meanwhile `log` notes against that image."""
        bounds = self.segments.offsets.tolist()
        for at, runs in enumerate(until_stopped(self.runs())):
            self.log.image_id = self.images.ids[at]
            rows = self.segments.rows[bounds[at] : bounds[at + 1]]
            yield None if runs is None else Segmentation(runs, rows, self.entries[at])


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
) -> Generator[Outcome, None, None]:
    """Yield in order what `work` makes of each batch. It gets the same images of each dataset,
    and then their part of `column`, which has a value for each image.

    `forkable` says that it changes nothing in memory, so that a command may run it in processes.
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
        outcomes = run_jobs(partial(_do, work), map(job, spans), run.workers, run.executor)
    try:
        for span, of_span in zip(spans, outcomes, strict=True):
            if run.progress is not None:
                run.progress(span.stop, total)
            yield from of_span
    finally:
        outcomes.close()


def read_image(dataset: Dataset, at: int) -> Segmentation | None:
    """One image's mask; None where it has none. Raises Refused if it cannot be read."""
    reader = _BatchReader(_Unread.of(dataset, range(at, at + 1)))
    mask = reader.read_next()
    refuse(reader.log.report.findings)
    return mask


def _do(
    work: Callable[..., Outcome], job: tuple[list[_Unread], Sequence[Any] | None]
) -> list[Outcome]:
    """Large masks make several batches of one job, which keeps memory bounded."""
    sides, values = job
    readers = list(map(_BatchReader, sides))
    count, first, runs, outcomes = len(sides[0].images), 0, 0, []
    for done in until_stopped(range(1, count + 1)):
        for reader in readers:
            mask = reader.read_next()
            runs += 0 if mask is None else len(mask.runs.ends)
        if runs > _MOST_RUNS or done == count:
            own_values = [] if values is None else [values[first:done]]
            outcomes.append(work(*[reader.take_batch() for reader in readers], *own_values))
            first, runs = done, 0
    return outcomes


class _BatchReader:
    """Reads one side's masks in turn, and gathers them until they are taken as a batch."""

    def __init__(self, unread: _Unread) -> None:
        masks, root = unread.masks, ""
        if unread.cwd != os.getcwd():  # in another process
            root = unread.cwd + os.sep
            masks = replace(masks, folder=masks.folder and Path(unread.cwd, masks.folder))
        self._unread, self._masks = unread, masks
        self.log = ImageLog(Reporter([], unread.side, unread.path, root))
        self._reading = masks.read(masks, unread.images, unread.remap, self.log)
        self._gathered: list[Segmentation | None] = []
        self._first = 0

    def read_next(self) -> Segmentation | None:
        mask, remap = next(self._reading), self._unread.remap
        if mask is not None and not remap.keeps_segments:
            self.log.image_id = self._unread.images.ids[self._first + len(self._gathered)]
            mask = remap.apply(mask, self.log)
        self._gathered.append(mask)
        return mask

    def take_batch(self) -> Batch:
        masks, self._gathered = self._gathered, []
        span = range(self._first, self._first + len(masks))
        self._first = span.stop
        read = [mask.runs for mask in masks if mask is not None]
        offsets = offsets_of(0 if mask is None else len(mask.runs.ends) for mask in masks)
        return Batch(
            self._unread.start + span.start,
            self._unread.images.take(span),
            self._unread.remap,
            list(map(self._masks.path, span)),
            [None if mask is None else mask.runs.shape for mask in masks],
            Ragged(_joined([runs.ends for runs in read], np.int32), offsets),
            _joined([runs.ids for runs in read], np.int64),
            self._segment_table(masks, span),
            [None if mask is None else mask.entries for mask in masks],
            self.log.take(),
        )

    def _segment_table(self, masks: list[Segmentation | None], span: range) -> Ragged:
        listed = self._masks.segments
        if listed is None or not self._unread.remap.keeps_segments:
            return Ragged.of([_NO_SEGMENTS if mask is None else mask.segments for mask in masks])
        was_read = [mask is not None for mask in masks]
        return listed.take(np.where(was_read, span, -1))


def _joined(parts: list[Array], dtype: type) -> Array:
    if len(parts) == 1:  # it may be a very large mask
        return parts[0]
    return np.concatenate(parts) if parts else np.empty(0, dtype)
