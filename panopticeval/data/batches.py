"""The one reader of masks. Workers read them in batches, and each batch owns its masks."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from panopticeval.checks.findings import Reporter, Side, refuse
from panopticeval.core.runs import RunTable
from panopticeval.core.tables import Ragged, Segmentation
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset, Masks, ReadMasks
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.remap import Remap
from panopticeval.io.png.decoding import MOST_RUNS, is_plain
from panopticeval.io.serving import until_stopped
from panopticeval.io.workers import LARGEST_CHUNK, Repaying, chunks, run_interpreted, run_jobs
from panopticeval.schema.categories import Categories

Outcome = TypeVar("Outcome")

# Lock-free work still holds the lock for a fixed time in each batch. Larger ones cost memory.
_LOCK_FREE_CHUNK = 192
_REPAYING_IMAGES = Repaying(fork=75, spawn=500)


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


class Column(Protocol):
    """Has a value for each image."""

    def __getitem__(self, span: slice, /) -> Any: ...


class _Side(NamedTuple):
    """What a worker needs once, to read any of a dataset's images, even on another machine."""

    masks: Masks  # of no image
    remap: Remap
    side: Side
    path: Path
    root: str  # what was put before a relative folder, and is left out of findings

    @classmethod
    def of(cls, dataset: Dataset) -> _Side:
        masks = replace(dataset.masks, contents=[], segments=None, details=None)
        root = ""
        # The working folder may change meanwhile, and an executor's workers have their own.
        if masks.folder is not None and not masks.folder.is_absolute():
            root = os.path.join(os.getcwd(), "")
            masks = replace(masks, folder=Path(root, masks.folder))
        return cls(masks, dataset.remap, dataset.side, dataset.path, root)


class _Unread(NamedTuple):
    """And what it needs of each image."""

    start: int
    images: Images
    contents: list[Any]
    segments: Ragged | None
    details: Ragged | None

    @classmethod
    def of(cls, dataset: Dataset, span: range) -> _Unread:
        images, masks = dataset.images.take(span), dataset.masks.take(span)
        return cls(span.start, images, masks.contents, masks.segments, masks.details)


_Job = tuple[list[_Unread], Column | None]


def map_batches(
    work: Callable[..., Outcome],
    datasets: Sequence[Dataset],
    run: Run,
    *,
    column: Column | None = None,
    lock_free: bool = False,
    effort: int = 1,
) -> Generator[Outcome, None, None]:
    """Yield in order what `work` makes of each batch. It gets the same images of each dataset,
    and then their part of `column`.

    `work` may run in another process, so it must pickle and change nothing in memory. `lock_free`
    says that it works on whole tables, and so seldom needs the interpreter lock. `effort` is its
    time for an image, as a multiple of that of converting one.
    Close this to stop the workers at once.
    """
    total = len(datasets[0])
    tables = [dataset.masks.segments for dataset in datasets]
    lock_free = lock_free and run.executor is None and all(map(_reads_without_lock, datasets))
    segments = sum(len(table.rows) for table in tables if table)
    spans = chunks(total, run.workers, segments, _LOCK_FREE_CHUNK if lock_free else LARGEST_CHUNK)

    def job(span: range) -> _Job:
        values = None if column is None else column[span.start : span.stop]
        return [_Unread.of(dataset, span) for dataset in datasets], values

    do, jobs = partial(_do, work, list(map(_Side.of, datasets))), map(job, spans)
    if lock_free or run.executor is not None:
        outcomes = run_jobs(do, jobs, run.workers, run.executor)
    else:
        outcomes = run_interpreted(do, jobs, run.workers, total * effort, _REPAYING_IMAGES)
    try:
        for span, of_span in zip(spans, outcomes, strict=True):
            if run.progress is not None:
                run.progress(span.stop, total)
            yield from of_span
    finally:
        outcomes.close()


def _reads_without_lock(dataset: Dataset) -> bool:
    """Its first mask stands for all."""
    if dataset.file is None or not dataset.remap.keeps_segments:
        return False
    first = next(filter(None, dataset.masks.contents), None)
    return first is None or is_plain(dataset.masks.folder, first)


def read_image(dataset: Dataset, at: int) -> Segmentation | None:
    """One image's mask; None where it has none. Raises Refused if it cannot be read."""
    reader = _BatchReader(_Side.of(dataset), _Unread.of(dataset, range(at, at + 1)))
    batch = reader.take(reader.read_ahead())
    refuse(batch.report.findings)
    return next(batch.masks())


def _do(work: Callable[..., Outcome], sides: list[_Side], job: _Job) -> list[Outcome]:
    """Large masks make several batches of one job, which keeps memory bounded."""
    unread, values = job
    readers = list(map(_BatchReader, sides, unread))
    first, outcomes = 0, []
    while first < len(unread[0].images):
        count = min(reader.read_ahead() for reader in readers)
        own_values = [] if values is None else [values[first : first + count]]
        outcomes.append(work(*[reader.take(count) for reader in readers], *own_values))
        first += count
    return outcomes


class _BatchReader:
    """Reads one side's masks, and holds them until they are taken as a batch."""

    def __init__(self, side: _Side, unread: _Unread) -> None:
        _, _, contents, segments, details = unread
        masks = replace(side.masks, contents=contents, segments=segments, details=details)
        self._unread, self._masks, self._remap = unread, masks, side.remap
        self._log = ImageLog(Reporter([], side.side, side.path, side.root))
        self._reading = until_stopped(masks.read(masks, unread.images, side.remap, self._log))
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
        images, masks, remap = self._unread.images, self._masks, self._remap
        if count < len(images):
            images, masks = images.take(span), masks.take(span)
        batch = Batch(self._unread.start + span.start, images, remap, masks, read, self._log.take())
        if remap.keeps_segments:
            return batch
        remapped = [mask and remap.apply(mask, batch.log) for mask in batch.masks()]
        return replace(batch, read=ReadMasks.of(remapped))
