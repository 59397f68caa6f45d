"""From two masks to overlaps. Files and arrays both come through here, so they cannot drift."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.segments import reconcile
from panopticeval.core.bands import band_width, bands
from panopticeval.core.counting import count_pairs, locate, measure
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Overlaps, Pairs, Ragged, Segmentation, totals
from panopticeval.metrics.thresholds import is_dropped
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import Options
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.typedefs import Array, ImageId

NO_PAIRS = np.empty((0, 3), np.int64)


class Listed(Protocol):
    """A mask and its entries, with categories as positions."""

    @property
    def runs(self) -> Runs: ...

    @property
    def segments(self) -> Array: ...


class Counts(NamedTuple):
    """Some images' entries as listed, with categories as positions, and `count_pairs` rows."""

    image_ids: list[ImageId]
    gt: Ragged
    pred: Ragged
    pairs: Ragged
    bands: Ragged


def count_image(
    gt: Listed, pred: Listed, categories: Categories, options: Options
) -> tuple[Array, Array]:
    """The `count_pairs` rows of two masks of one shape, and of their bands where asked for."""
    pairs = count_pairs(gt.runs, pred.runs)
    if "boundary" not in options.metrics:
        return pairs, NO_PAIRS
    if len(gt.runs.shape) != 2:
        raise PanopticEvalError(f"Boundary PQ needs 2-D masks, not shape {gt.runs.shape}.")
    gt_runs, pred_runs = gt.runs, pred.runs
    if options.merge_stuff:
        gt_runs = _stuff_joined(gt, categories.is_stuff, crowds_apart=True)
        pred_runs = _stuff_joined(
            above_thresholds(pred, categories, options), categories.is_stuff, crowds_apart=False
        )
    reach = band_width(gt_runs.shape, options.dilation_ratio)
    return pairs, count_pairs(
        bands(gt_runs, reach, keep_void=True),
        bands(pred_runs, reach, keep_void=False),
    )


def count_apart(gt: Listed | None, pred: Listed | None) -> Array:
    """The `count_pairs` rows of masks that cannot be laid over each other: each against void."""
    rows = [NO_PAIRS]
    if gt is not None:
        rows.append(count_pairs(gt.runs, Runs.filled(gt.runs.shape)))
    if pred is not None:
        rows.append(count_pairs(Runs.filled(pred.runs.shape), pred.runs))
    return np.concatenate(rows)


def report_sizes(gt: Runs, pred: Runs, image_id: ImageId | None, report: Reporter) -> None:
    """Report masks of unequal shape."""
    sizes = ("x".join(map(str, runs.shape[::-1])) for runs in (pred, gt))
    swapped = " Width and height are swapped." if pred.shape[::-1] == gt.shape else ""
    message = "the mask is {} (width first), but the truth is {}.".format(*sizes)
    report(rules.SIZES_DIFFER, message + swapped, image_id)


def link(
    counts: Counts,
    categories: Categories,
    options: Options,
    gt_report: Reporter,
    pred_report: Reporter,
) -> Overlaps:
    """Check entries against pixels, and turn ids into rows. Sound only if nothing is refused."""
    ids, is_stuff, protocol = counts.image_ids, categories.is_stuff, options.protocol
    gt = reconcile(counts.gt, counts.pairs, 0, ids, is_stuff, gt_report, protocol)
    pred = reconcile(counts.pred, counts.pairs, 1, ids, is_stuff, pred_report, protocol)
    pairs = Pairs(gt.rows, pred.rows, counts.pairs.rows[:, 2].copy())
    band_pairs = None
    if "boundary" in options.metrics:
        band_pairs = _band_pairs((gt.segments, pred.segments), counts.bands)
    sizes = (
        totals(counts.pairs.images, pairs.pixels, len(ids))
        if "covering" in options.metrics
        else None
    )
    if protocol in BENCHMARKS and BENCHMARKS[protocol].is_layered:
        # Most of a large stack's pairs are with the background, which its rules never look at.
        pairs = Pairs(*(column[(gt.rows >= 0) & (pred.rows >= 0)] for column in pairs))
    return Overlaps(ids, gt.segments, pred.segments, pairs, band_pairs, sizes)


def _band_pairs(sides: Sequence[Ragged], found: Ragged) -> Pairs:
    gt, pred = (
        locate(side.rows["id"], side.offsets, found.rows, found.offsets, column)[0]
        for column, side in enumerate(sides)
    )
    return Pairs(gt, pred, found.rows[:, 2].copy())


def above_thresholds(pred: Listed, categories: Categories, options: Options) -> Segmentation:
    """Without the entries that the thresholds will drop, which must not join the others."""
    areas, segments = measure(pred.runs).area_by_id(), pred.segments.copy()
    segments["area"] = [areas.get(segment_id, 0) for segment_id in segments["id"].tolist()]
    dropped = is_dropped(segments, categories, options.min_score, options.min_area)
    return Segmentation(pred.runs, segments[~dropped])


def _stuff_joined(mask: Listed, is_stuff: Array, *, crowds_apart: bool) -> Runs:
    """Merged stuff has no boundary where its pieces meet."""
    entries = {i: rest for i, *rest in mask.segments[["id", "category", "crowd"]].tolist()}
    present, leaders = set(measure(mask.runs).ids.tolist()), dict[int, int]()
    return mask.runs.remap(
        {
            segment_id: leaders.setdefault(category, segment_id)
            for segment_id, (category, crowd) in sorted(entries.items())
            if segment_id in present and is_stuff[category] and not (crowd and crowds_apart)
        }
    )
