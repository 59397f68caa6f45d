"""VPQ and STQ. Tubes and tracks are sums of frame overlaps, so no frame is read twice."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from panopticeval.core.tables import Overlaps, Pairs, Ragged, codes_of, lookup, totals
from panopticeval.metrics.averaging import scores_of
from panopticeval.metrics.evaluation import Evaluation, Figures
from panopticeval.metrics.pq import groups, mean, means, tally
from panopticeval.metrics.semantic import class_pixels
from panopticeval.typedefs import Array


class _Timeline(NamedTuple):
    """Frames laid end to end, video by video. Each array has an entry for each image."""

    video: Array
    time: Array
    video_start: Array
    video_end: Array


def video_metrics(evaluation: Evaluation) -> Figures:
    assert evaluation.videos is not None
    video = codes_of(np.array(list(map(str, evaluation.videos)), str))
    lengths = np.bincount(video)
    ends = np.cumsum(lengths)
    time = np.argsort(np.argsort(video, kind="stable"))
    timeline = _Timeline(video, time, (ends - lengths)[video], ends[video])
    figures = _vpq(evaluation, timeline)
    figures.metrics |= stq(evaluation, video)
    figures.details["videos"] = len(lengths)
    return figures


class _Series:
    """Values that recur from frame to frame under a key, ready to be summed over any window."""

    def __init__(self, keys: Array, images: Array, values: Array, timeline: _Timeline) -> None:
        self.span = len(timeline.time) + 1
        stamps = keys * self.span + timeline.time[images]
        self.order = np.argsort(stamps, kind="stable")
        self.stamps, images = stamps[self.order], images[self.order]
        self.running = np.concatenate([[0], np.cumsum(values[self.order])])
        base = self.stamps - timeline.time[images]
        after_previous = np.concatenate([[0], self.stamps[:-1] + 1])[: len(base)]
        self.earliest = np.maximum(after_previous, base + timeline.video_start[images])
        self.video_end = base + timeline.video_end[images]

    def over(self, window: int) -> tuple[Array, Array, Array]:
        """For each key and window that holds it, in that order: the row of its first frame
        there, key * span + the window's start, and its sum."""
        first = np.maximum(self.earliest, self.stamps - window + 1)
        counts = np.maximum(np.minimum(self.stamps, self.video_end - window) - first + 1, 0)
        opener = np.repeat(np.arange(len(counts)), counts)
        stamps = np.arange(len(opener)) + (first - np.cumsum(counts) + counts)[opener]
        sums = self.running[np.searchsorted(self.stamps, stamps + window)] - self.running[opener]
        return self.order[opener], stamps, sums


class _Tubes:
    """One side's segments, joined by id within each video."""

    def __init__(
        self, evaluation: Evaluation, segments: Ragged, timeline: _Timeline, joins_stuff: bool
    ) -> None:
        rows, self.images = segments.rows, segments.images
        merged = evaluation.categories.is_stuff[rows["category"]] & ~rows["crowd"]
        ids = np.where(merged & joins_stuff, -1 - rows["category"], rows["id"])
        self.rows, self.tracks = rows, codes_of(timeline.video[self.images], ids)
        self.series = _Series(self.tracks, self.images, rows["area"], timeline)

    def over(self, window: int, tracks: Array, starts: Array) -> tuple[Ragged, Array]:
        """The tubes of all windows, and the row of each (track, window start) asked for."""
        rows, stamps, areas = self.series.over(window)
        span = self.series.span
        order = np.lexsort((rows, stamps % span))
        table = self.rows.take(rows[order])
        table["area"] = areas[order]
        offsets = np.searchsorted((stamps % span)[order], np.arange(span))
        places = np.where(tracks < 0, tracks, np.searchsorted(stamps, tracks * span + starts))
        return Ragged(table, offsets), lookup(np.argsort(order), places)


def _vpq(evaluation: Evaluation, timeline: _Timeline) -> Figures:
    overlaps, categories = evaluation.overlaps, evaluation.categories
    rules = evaluation.options.rules._replace(averaging="pooled")
    gt = _Tubes(evaluation, overlaps.gt, timeline, rules.join_stuff != "none")
    pred = _Tubes(evaluation, overlaps.pred, timeline, rules.join_stuff == "both")
    # Pixels predicted void reach the matcher only through the truth's areas.
    pairs = Pairs(*(column[overlaps.pairs.pred >= 0] for column in overlaps.pairs))
    gt_track, pred_track = lookup(gt.tracks, pairs.gt), pred.tracks[pairs.pred]
    keys = codes_of(gt_track, pred_track)
    shared = _Series(keys, pred.images[pairs.pred], pairs.pixels, timeline)
    first_frames = [overlaps.image_ids[image] for image in np.argsort(timeline.time).tolist()]
    figures, by_window = Figures(), []
    for window in evaluation.options.windows:
        length = min(window, shared.span)
        rows, stamps, pixels = shared.over(length)
        starts = stamps % shared.span
        gt_tubes, gt_rows = gt.over(length, gt_track[rows], starts)
        pred_tubes, pred_rows = pred.over(length, pred_track[rows], starts)
        tubes = Overlaps(first_frames, gt_tubes, pred_tubes, Pairs(gt_rows, pred_rows, pixels))
        values = scores_of(tally(tubes, evaluation.match(tubes), len(categories)), rules)["PQ"]
        by_window.append(means("VPQ", values, categories))
        figures.metrics |= {f"{key}@{window}": value for key, value in by_window[-1].items()}
        figures.per_class[f"vpq@{window}"] = values
    overall = {key: math.fsum(w[key] for w in by_window) / len(by_window) for key in by_window[0]}
    figures.metrics = overall | figures.metrics
    return figures


def stq(evaluation: Evaluation, video: Array) -> dict[str, float]:
    """`video` numbers each image's video."""
    overlaps, scored = evaluation.overlaps, groups(evaluation.categories)[""]
    # As in deeplab2, predicting void on labelled pixels adds a class with IoU 0.
    labelled = lookup(scored[overlaps.gt.rows["category"]], overlaps.pairs.gt) > 0
    void_class = [0.0] if (labelled & (overlaps.pairs.pred < 0)).any() else []
    iou = mean(np.append(class_pixels(evaluation).of(scored).iou, void_class))
    known = None not in evaluation.categories.isthing
    association = _association(evaluation, video) if known else math.nan
    return {"STQ": math.sqrt(association * iou), "AQ": association, "STQ_IoU": iou}


def _association(evaluation: Evaluation, video: Array) -> float:
    overlaps, is_stuff = evaluation.overlaps, evaluation.categories.is_stuff

    def tracks(segments: Ragged) -> Array:
        rows = segments.rows
        codes = codes_of(video[segments.images], rows["category"], rows["id"])
        return np.where(is_stuff[rows["category"]] | rows["crowd"], -1, codes)

    gt = overlaps.gt.rows
    on_crowd = lookup(gt["crowd"] & ~is_stuff[gt["category"]], overlaps.pairs.gt) == 1
    outside_crowds = Pairs(*(column[~on_crowd] for column in overlaps.pairs))
    pairs = outside_crowds.renumber(tracks(overlaps.gt), tracks(overlaps.pred))
    gt_size = totals(pairs.gt, pairs.pixels, len(gt))
    pred_size = totals(pairs.pred, pairs.pixels, len(overlaps.pred.rows))
    g, p, shared = (column[(pairs.gt >= 0) & (pairs.pred >= 0)] for column in pairs)
    terms = shared / (gt_size[g] + pred_size[p] - shared) * shared / gt_size[g]
    return math.fsum(terms.tolist()) / (int(np.count_nonzero(gt_size)) or math.nan)
