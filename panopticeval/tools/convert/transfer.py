"""Pass a dataset's masks to a writer, and count what is written and lost."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Refused, describe, settle
from panopticeval.checks.remedies import Option
from panopticeval.core.tables import Ragged
from panopticeval.data.batches import Batch, map_batches
from panopticeval.data.checking import checked_panoptic
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.remap import BACKGROUND
from panopticeval.formats.writing import WriteImage, Writer, Writing
from panopticeval.metrics.thresholds import is_dropped, require_scores
from panopticeval.schema.categories import Categories, positions
from panopticeval.text import some


class Destination(NamedTuple):
    """Where a dataset's masks go, and what they are called there."""

    writer: Writer
    category_ids: Sequence[int]  # for each of the dataset's categories
    images: Images  # for each of the dataset's
    start: int = 0  # the position of its first image in the whole output
    copies_pngs: bool = False  # where they hold the very ids that are to be written


class _Transfer(NamedTuple):
    """What workers need of a destination."""

    write: WriteImage
    omitted: int | None
    category_ids: Sequence[int]
    start: int
    copies_pngs: bool


@dataclass
class Written:
    log: ImageLog
    found: int = 0  # segments other than a background
    segments: int = 0

    def settle(self, path: Path) -> list[Finding]:
        """The notices; or raise, if `path` must not appear."""
        if self.log.unstored:
            message = f"{some(sorted(self.log.unstored), 20)} could not be written to {path}."
            self.log.report(rules.NOT_STORED, message)
        notices = settle(self.log.report.findings)
        if not self.found:
            reasons = f"\n{describe(notices)}" if notices else ""
            raise PanopticEvalError(
                f"No image has any segment, so {path} was not written.{reasons}"
            )
        return notices


def write_images(
    dataset: Dataset, destination: Destination, writing: Writing, total: Written, run: Run
) -> None:
    writer, category_ids, images, start, copies_pngs = destination
    work = partial(
        _write, _Transfer(writer.write, writer.omitted, category_ids, start, copies_pngs), writing
    )
    parts = map_batches(work, [dataset], run, column=images)
    # Closed, so that no worker still writes when a failed output is removed.
    with contextlib.closing(parts):
        for part, outcomes in parts:
            total.log.add(part.log)
            total.found += part.found
            total.segments += part.segments
            if writer.collect is not None:
                writer.collect(outcomes)


def _write(
    transfer: _Transfer, writing: Writing, batch: Batch, images: Images
) -> tuple[Written, list[Any]]:
    log, written, outcomes = batch.log, Written(batch.log), []
    filled = (batch.remap.background, batch.remap.targets.get(BACKGROUND))
    is_filled = np.isin(batch.categories.ids, [i for i in filled if i is not None])
    for at, mask in enumerate(batch.masks()):
        if mask is None:
            continue
        image_id, ids = batch.images.ids[at], transfer.category_ids
        try:
            panoptic = checked_panoptic(mask, image_id, batch.remap, ids, log.report)
            log.check_size(batch.images.records[at], panoptic.shape)
            kept = _without_dropped(panoptic, batch.categories, writing, log)
            source = batch.files.path(at) if transfer.copies_pngs else None
            image = images.for_output(at, transfer.start + batch.start + at, kept.shape, source)
            outcomes.append(transfer.write(image, kept, log))
        except Refused as error:  # go on, so that one run lists every defective image
            log.report.findings += error.findings
            continue
        written.segments += int((kept.segments["category"] != transfer.omitted).sum())
        written.found += len(panoptic.segment_ids) - int(is_filled[mask.segments["category"]].sum())
    return written, outcomes


def _without_dropped(
    panoptic: Panoptic, categories: Categories, writing: Writing, log: ImageLog
) -> Panoptic:
    """Erase the segments that the thresholds of score and area drop, as `score` leaves them out."""
    if writing.min_score is None and not writing.min_area:
        return panoptic
    rows, position_of = panoptic.segments.copy(), positions(categories.ids)
    areas = panoptic.measures.area_by_id()
    rows["area"] = [areas[segment_id] for segment_id in rows["id"].tolist()]
    rows["category"] = [position_of[raw] for raw in rows["category"].tolist()]
    if writing.min_score is not None:
        require_scores(Ragged.of([rows]), [log.image_id], categories, Option("min_score"))
    low = is_dropped(rows, categories, writing.min_score, 0)
    small = is_dropped(rows, categories, None, writing.min_area) & ~low
    for cause, chosen in (("low_score", low), ("small", small)):
        log.lose(cause, int(np.count_nonzero(chosen)), int(rows["area"][chosen].sum()))
    gone = dict.fromkeys(rows["id"][low | small].tolist(), 0)
    entries = [entry for entry in panoptic.segments_info if entry["id"] not in gone]
    return Panoptic.from_runs(panoptic.listing.runs.remap(gone), entries) if gone else panoptic
