"""What became of each segment: what a worker does with one batch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from panopticeval.checks.findings import Finding
from panopticeval.checks.segments import reconcile
from panopticeval.core.counting import count_all_pairs, count_pairs
from panopticeval.core.tables import SEGMENT, Ragged
from panopticeval.data.batches import Batch
from panopticeval.scoring.counts import count_apart
from panopticeval.typedefs import Array

KINDS = ("unchanged", "reshaped", "relabelled", "added", "removed")
UNCHANGED, RESHAPED, RELABELLED, ADDED, REMOVED = range(5)
# A segment, or two that match. Each pair of values is old and new, and the category is -1 on a
# side that lacks the segment.
FATE = np.dtype(
    [
        ("image", "<i4"),
        ("kind", "i1"),
        ("iou", "<f8"),
        ("id", "<i8", 2),
        ("category", "<i4", 2),
        ("area", "<i4", 2),
        ("crowd", "?", 2),
    ]
)


def fates_of_batch(
    sides: Sequence[int], places: Sequence[Array], *batches: Batch
) -> tuple[Array, list[int], list[list[Finding]]]:
    """FATE rows; the images whose size changed; and the defects of the old and the new side."""
    by_side = dict(zip(sides, batches, strict=True))
    findings = [by_side[side].report.findings if side in by_side else [] for side in (0, 1)]
    pairs, resized = _count(by_side.get(0), by_side.get(1))
    tables = [Ragged(np.empty(0, SEGMENT), np.zeros(len(batches[0]) + 1, np.int64))] * 2
    rows = [np.full(len(pairs.rows), -1)] * 2
    for side, batch in by_side.items():
        ids, is_stuff = batch.images.ids, batch.categories.is_stuff
        tables[side], rows[side] = reconcile(
            batch.segments, pairs, side, ids, is_stuff, batch.report
        )
        tables[side].rows["category"] = places[side][tables[side].rows["category"]]
    fates = _matched(tables, rows, pairs.rows[:, 2])
    fates["image"] += batches[0].start
    return fates, resized, findings


def _count(old: Batch | None, new: Batch | None) -> tuple[Ragged, list[int]]:
    """The `count_pairs` rows of each image, and the images whose size changed."""
    if old is not None and new is not None and old.runs.shapes == new.runs.shapes:
        return count_all_pairs(old.runs, new.runs), []
    either = old or new
    assert either is not None
    olds, news = ([None] * len(either) if side is None else side.masks() for side in (old, new))
    resized, counted = [], []
    for at, (before, after) in enumerate(zip(olds, news, strict=True), either.start):
        if before and after and before.runs.shape == after.runs.shape:
            counted.append(count_pairs(before.runs, after.runs))
            continue
        if before and after:
            resized.append(at)
        counted.append(count_apart(before, after))
    return Ragged.of(counted), resized


def _matched(tables: Sequence[Ragged], rows: Sequence[Array], pixels: Array) -> Array:
    """Segments match above an IoU of 0.5, whatever their categories, so each has one partner at
    most. Void and crowds excuse nothing, which makes the two sides alike."""
    is_real = [np.append(table.rows["category"] >= 0, (False, False)) for table in tables]
    both = is_real[0][rows[0]] & is_real[1][rows[1]]
    old, new, shared = rows[0][both], rows[1][both], pixels[both]
    union = tables[0].rows["area"][old] + tables[1].rows["area"][new] - shared
    match = 2 * shared > union
    old, new = old[match], new[match]
    is_real[0][old], is_real[1][new] = False, False
    removed, added = map(np.flatnonzero, is_real)
    fates = np.zeros(len(old) + len(removed) + len(added), FATE)
    fates["category"], fates["iou"][: len(old)] = -1, shared[match] / union[match]
    first_added = len(fates) - len(added)
    for side, where, own in (
        (0, np.arange(first_added), np.append(old, removed)),
        (1, np.r_[: len(old), first_added : len(fates)], np.append(new, added)),
    ):
        fates["image"][where] = tables[side].images[own]
        for name in ("id", "category", "area", "crowd"):
            fates[name][where, side] = tables[side].rows[name][own]
    category, crowd = fates["category"].T, fates["crowd"].T
    is_relabelled = (category[0] != category[1]) | (crowd[0] != crowd[1])
    fates["kind"] = np.select(
        [category[0] < 0, category[1] < 0, is_relabelled, fates["iou"] < 1],
        [ADDED, REMOVED, RELABELLED, RESHAPED],
    )
    return fates[np.argsort(fates["image"], kind="stable")]
