"""What became of each segment: what a worker does with one batch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from panopticeval.checks.findings import Finding
from panopticeval.checks.segments import reconcile
from panopticeval.core.counting import count_pairs
from panopticeval.core.tables import SEGMENT, Listing, Ragged
from panopticeval.data.batches import listed_rows, read_batch
from panopticeval.formats.journal import Journal
from panopticeval.formats.source import Source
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


def _read_sides(
    sides: Sequence[int], batches: Sequence[Source], findings: list[Finding]
) -> Iterator[tuple[Listing | None, Listing | None]]:
    """Each image's old and new mask. `sides` says which of the two the batches are."""
    readers = {
        side: read_batch(batch, Journal(batch.reporter(findings)))
        for side, batch in zip(sides, batches, strict=True)
    }
    if len(readers) == 1:
        readers[1 - sides[0]] = itertools.repeat(None, len(batches[0]))
    for old in readers[0]:  # both are read as truths, and so into one buffer
        yield old and old._replace(runs=old.runs.copy()), next(readers[1])


def fates_of_batch(
    sides: Sequence[int], places: Sequence[Array], *batches: Source
) -> tuple[Array, list[int], list[Finding]]:
    """FATE rows; the images whose size changed; and defects."""
    findings, resized, counted, entries = list[Finding](), [], [], []
    for at, (old, new) in enumerate(_read_sides(sides, batches, findings)):
        entries.append([old and old.segments, new and new.segments])
        if old and new and old.runs.shape == new.runs.shape:
            counted.append(count_pairs(old.runs, new.runs))
            continue
        resized += [batches[0].start + at] if old and new else []
        counted.append(count_apart(old, new))
    pairs = Ragged.of(counted)
    tables = [Ragged(np.empty(0, SEGMENT), np.zeros(len(counted) + 1, np.int64))] * 2
    rows = [np.full(len(pairs.rows), -1)] * 2
    for side, batch in zip(sides, batches, strict=True):
        listed = listed_rows(batch, [both[side] for both in entries])
        is_stuff, report = batch.categories.is_stuff, batch.reporter(findings)
        tables[side], rows[side] = reconcile(listed, pairs, side, batch.image_ids, is_stuff, report)
        tables[side].rows["category"] = places[side][tables[side].rows["category"]]
    fates = _matched(tables, rows, pairs.rows[:, 2])
    fates["image"] += batches[0].start
    return fates, resized, findings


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
