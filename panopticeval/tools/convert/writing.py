"""Pass a source's images to a sink, and count what is written and lost."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, PanopticEvalError, Refused, describe, settle
from panopticeval.data.batches import as_checked_panoptic, map_batches, read_batch
from panopticeval.formats.journal import Journal
from panopticeval.formats.plan import BACKGROUND
from panopticeval.formats.source import Sink, Source
from panopticeval.schema.reading import Writing
from panopticeval.text import some
from panopticeval.tools.convert.dropping import without_dropped
from panopticeval.typedefs import Progress


@dataclass
class Written:
    journal: Journal
    found: int = 0  # segments other than a background
    segments: int = 0

    def settle(self, path: Path) -> list[Finding]:
        """The notices; or raise, if `path` must not appear."""
        if self.journal.unstored:
            message = f"{some(sorted(self.journal.unstored), 20)} could not be written to {path}."
            self.journal.report(rules.NOT_STORED, message)
        notices = settle(self.journal.report.findings)
        if not self.found:
            reasons = f"\n{describe(notices)}" if notices else ""
            raise PanopticEvalError(
                f"No image has any segment, so {path} was not written.{reasons}"
            )
        return notices


def write_images(
    source: Source,
    sink: Sink,
    category_ids: Sequence[int],
    writing: Writing,
    total: Written,
    workers: int | None,
    progress: Progress | None,
) -> None:
    """`category_ids` are the output's, for each of the source's categories."""
    work = partial(_write, sink, category_ids, writing)
    parts = map_batches(work, source, workers=workers, progress=progress, forkable=sink.forkable)
    # Closed, so that no worker still writes when a failed output is removed.
    with contextlib.closing(parts):
        for part, outcomes in parts:
            total.journal.add(part.journal)
            total.found += part.found
            total.segments += part.segments
            if sink.collect is not None:
                sink.collect(outcomes)


def _write(
    sink: Sink, ids: Sequence[int], writing: Writing, batch: Source
) -> tuple[Written, list[Any]]:
    journal, outcomes, found, segments = Journal(batch.reporter([])), [], 0, 0
    filled = (batch.plan.background, batch.plan.targets.get(BACKGROUND))
    is_filled = np.isin(batch.categories.ids, [i for i in filled if i is not None])
    for at, listing in enumerate(read_batch(batch, journal)):
        if listing is None:
            continue
        journal.image_id = batch.image_ids[at]
        try:
            panoptic = as_checked_panoptic(batch, at, listing, ids, journal.report)
            journal.check_size(batch.image(at), panoptic.shape)
            kept = panoptic
            if writing.min_score is not None or writing.min_area:
                kept = without_dropped(panoptic, batch.categories, writing, journal)
            outcomes.append(sink.write(batch, at, kept, journal))
        except Refused as error:  # go on, so that one run lists every defective image
            journal.report.findings += error.findings
            continue
        segments += len(kept.segment_ids)
        found += len(panoptic.segment_ids) - int(is_filled[listing.segments["category"]].sum())
    return Written(journal, found, segments), outcomes
