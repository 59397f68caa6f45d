"""Masks against their listed segments, by the rules that scoring applies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from panopticeval.checks.findings import Refused, Reporter, refuse
from panopticeval.checks.segments import check_groups, reconcile
from panopticeval.core.counting import Measures, measure_all
from panopticeval.core.runs import RunTable
from panopticeval.core.tables import Ragged, Segmentation
from panopticeval.data.batches import Batch
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.remap import Remap
from panopticeval.typedefs import Array, ImageId, Record


class Measured(NamedTuple):
    """A row for each value of each mask of a batch, void included."""

    found: Ragged  # its id, its id again, and its pixels, as `reconcile` takes them
    boxes: Array

    def of_image(self, at: int) -> Measures:
        rows = slice(*self.found.offsets[at : at + 2])
        return Measures(self.found.rows[rows, 0], self.found.rows[rows, 2], self.boxes[rows])


def measure_masks(masks: RunTable) -> Measured:
    (ids, areas, boxes), offsets = measure_all(masks)
    return Measured(Ragged(np.stack([ids, ids, areas], axis=1), offsets), boxes)


def checked_segments(batch: Batch, measured: Measured, report: Reporter) -> Ragged:
    """The real segments, with their areas counted."""
    image_ids, names, is_stuff = batch.images.ids, batch.categories.names, batch.categories.is_stuff
    segments = reconcile(batch.segments, measured.found, 0, image_ids, is_stuff, report).segments
    check_groups(segments, image_ids, names, is_stuff, report)
    return segments


def checked_panoptic(
    mask: Segmentation,
    image_id: ImageId,
    remap: Remap,
    category_ids: Sequence[int],
    report: Reporter,
) -> Panoptic:
    """The mask with these ids for its categories; or raise Refused as scoring would."""
    entries = _entries(mask, remap, category_ids)
    try:
        panoptic = Panoptic.from_runs(mask.runs, entries)
    except Refused:
        panoptic = None
    if panoptic is not None and panoptic.is_regular:
        areas = panoptic.measures.area_by_id()
        declared = [entry for entry in entries if "area" in entry]
        if report.side == "pred" or all(entry["area"] == areas[entry["id"]] for entry in declared):
            return panoptic
    # Something is amiss: let the scoring rules say what, and whether it matters.
    own = Reporter([], report.side, report.file)
    listed, found = Ragged.of([mask.segments]), measure_masks(RunTable.of([mask.runs])).found
    reconcile(listed, found, 0, [image_id], remap.categories.is_stuff, own)
    refuse(own.findings)
    report.findings += own.findings
    return panoptic or Panoptic.from_runs(mask.runs, entries)


def _entries(mask: Segmentation, remap: Remap, category_ids: Sequence[int]) -> list[Record]:
    """The entries with all their keys, and with values as validated: a file may quote a number."""
    entries, rows = [], mask.segments.tolist()
    for given, row in zip(mask.entries or [{}] * len(rows), rows, strict=True):
        segment_id, category, area, score, crowd, fused = row
        own = {"id": segment_id, "category_id": category_ids[category], "iscrowd": int(crowd)}
        entry = {**given, **own, "area": int(area) if area.is_integer() else area, "score": score}
        if math.isnan(area):
            del entry["area"]
        if not math.isfinite(score):
            del entry["score"]
        if fused:
            entry["was_fused"] = True
        if remap.redefines_things and "isthing" in entry:
            entry["isthing"] = int(bool(remap.categories.isthing[category]))
        entries.append(entry)
    return entries
