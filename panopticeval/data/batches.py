"""The one reader of masks: in batches, on any workers, checked against their entries."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from panopticeval.checks.findings import Refused, Reporter, refuse
from panopticeval.checks.segments import check_groups, reconcile
from panopticeval.core.counting import Measures, measure
from panopticeval.core.tables import SEGMENT, Listing, Ragged
from panopticeval.data.panoptic import Panoptic
from panopticeval.formats.journal import Journal
from panopticeval.formats.source import Source
from panopticeval.io.workers import can_fork, chunks, run_apart, run_jobs, until_stopped
from panopticeval.typedefs import Array, Progress, Record

Outcome = TypeVar("Outcome")

_FEWEST_TO_FORK = 150  # images; starting processes takes as long as reading forty
_NOTHING = Measures(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 4), np.int64))


def map_batches(
    work: Callable[..., Outcome],
    *sources: Source,
    beside: Callable[[range], Any] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    forkable: bool = False,
) -> Generator[Outcome, None, None]:
    """Yield in order what `work` makes of each batch. It gets the same images of each source,
    and then what `beside` gives for them.

    `forkable` says that it changes nothing in memory, so that a command may run it in processes.
    Close this to stop the workers at once.
    """
    total = len(sources[0])
    spans = chunks(total, workers, sum(len(s.segments.rows) for s in sources if s.segments))
    makers: list[Callable[[range], Any]] = [partial(batch_of, source) for source in sources]
    makers += [beside] if beside else []

    def arguments(span: range) -> list[Any]:
        return [make(span) for make in makers]

    if forkable and executor is None and total >= _FEWEST_TO_FORK and can_fork(workers):
        outcomes = run_apart(lambda span: work(*arguments(span)), spans, workers)
    else:
        outcomes = run_jobs(partial(_call, work), map(arguments, spans), workers, executor)
    try:
        for span, outcome in zip(spans, outcomes, strict=True):
            if progress is not None:
                progress(span.stop, total)
            yield outcome
    finally:
        outcomes.close()


def _call(work: Callable[..., Outcome], arguments: list[Any]) -> Outcome:
    return work(*arguments)


def batch_of(source: Source, span: range) -> Source:
    keys = map(str, source.image_ids[span.start : span.stop])
    return source.take(
        np.arange(span.start, span.stop),
        images={key: source.images[key] for key in keys if key in source.images},
        file=None,
        extra={},
        inputs=[],
        photographs=None,
        start=span.start,
        cwd=os.getcwd(),
    )


def read_batch(batch: Source, journal: Journal) -> Iterator[Listing | None]:
    """Each image's mask, valid until the next of its side; or None, which a finding explains."""
    findings, base = journal.report.findings, None
    if batch.folder and batch.cwd != os.getcwd() and not batch.folder.is_absolute():
        batch, base = replace(batch, folder=Path(batch.cwd, batch.folder)), batch.cwd + os.sep
    seen = len(findings)
    assert batch.read is not None
    for at, listing in enumerate(until_stopped(batch.read(batch, journal))):
        if base is not None:  # findings name files as the caller did
            moved = findings[seen:]
            findings[seen:] = [replace(f, file=f.file and f.file.removeprefix(base)) for f in moved]
            seen = len(findings)
        if listing is not None and not batch.plan.keeps_segments:
            journal.image_id = batch.image_ids[at]
            listing = batch.plan.apply(listing, journal)
        yield listing


def read_image(source: Source, at: int) -> Listing | None:
    """One image's mask, to keep; None where it has none. Raises Refused if it cannot be read."""
    report = source.reporter([])
    (listing,) = read_batch(batch_of(source, range(at, at + 1)), Journal(report))
    refuse(report.findings)
    return listing and listing._replace(runs=listing.runs.copy())


def listed_rows(batch: Source, parts: Sequence[Array | None]) -> Ragged:
    """The entries that `read_batch` gave, with none for a mask that could not be read."""
    if batch.segments is not None and batch.plan.keeps_segments:
        return batch.segments.take(
            np.array([-1 if p is None else at for at, p in enumerate(parts)])
        )
    return Ragged.of([np.empty(0, SEGMENT) if part is None else part for part in parts])


class Measured(NamedTuple):
    listed: Ragged
    found: Ragged  # rows of id, id and pixels; void included
    boxes: Array  # of each found row
    segments: Ragged  # the real segments, with their areas counted


def measure_batch(
    batch: Source, report: Reporter, look: Callable[[int, Listing, Measures], None] | None = None
) -> Measured:
    """Read a batch and apply the rules that scoring shares. `look` is shown each mask."""
    parts, measures = [], []
    for at, listing in enumerate(read_batch(batch, Journal(report))):
        parts.append(None if listing is None else listing.segments)
        measures.append(_NOTHING if listing is None else measure(listing.runs))
        if listing is not None and look is not None:
            look(at, listing, measures[-1])
    measured = _reconciled(batch, batch.image_ids, listed_rows(batch, parts), measures, report)
    names, is_stuff = batch.categories.names, batch.categories.is_stuff
    check_groups(measured.segments, batch.image_ids, names, is_stuff, report)
    return measured


def as_checked_panoptic(
    source: Source, at: int, listing: Listing, category_ids: Sequence[int], report: Reporter
) -> Panoptic:
    """Image `at` as a Panoptic that owns its runs; or raise Refused as scoring would."""
    entries = _entries(source, listing, category_ids)
    try:
        panoptic = Panoptic.from_runs(listing.runs.copy(), entries)
    except Refused:
        panoptic = None
    if panoptic is not None and panoptic.is_regular:
        areas = panoptic.measures.area_by_id()
        if source.side == "pred" or all(e.get("area", a := areas[e["id"]]) == a for e in entries):
            return panoptic
    # Something is amiss: let the scoring rules say what, and whether it matters.
    own, listed = replace(report, findings=[]), Ragged.of([listing.segments])
    _reconciled(source, [source.image_ids[at]], listed, [measure(listing.runs)], own)
    refuse(own.findings)
    report.findings += own.findings
    return panoptic or Panoptic.from_runs(listing.runs.copy(), entries)


def _reconciled(
    source: Source, image_ids: list[Any], listed: Ragged, measures: list[Measures], report: Reporter
) -> Measured:
    ids = Ragged.of([measured.ids for measured in measures])
    areas = np.concatenate([measured.areas for measured in measures])
    found = Ragged(np.stack([ids.rows, ids.rows, areas], axis=1), ids.offsets)
    segments = reconcile(listed, found, 0, image_ids, source.categories.is_stuff, report).segments
    return Measured(listed, found, np.concatenate([m.boxes for m in measures]), segments)


def _entries(source: Source, listing: Listing, category_ids: Sequence[int]) -> list[Record]:
    """The entries with all their keys, and with values as validated: a file may quote a number."""
    entries, rows = [], listing.segments.tolist()
    for given, row in zip(listing.entries or [{}] * len(rows), rows, strict=True):
        segment_id, category, area, score, crowd, fused = row
        own = {"id": segment_id, "category_id": category_ids[category], "iscrowd": int(crowd)}
        entry = {**given, **own, "area": int(area) if area.is_integer() else area, "score": score}
        if math.isnan(area):
            del entry["area"]
        if not math.isfinite(score):
            del entry["score"]
        if fused:
            entry["was_fused"] = True
        if source.plan.redefines_things and "isthing" in entry:
            entry["isthing"] = int(bool(source.categories.isthing[category]))
        entries.append(entry)
    return entries
