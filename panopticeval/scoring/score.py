"""Score predictions against a truth, both in files."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
from typing_extensions import TypedDict, Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter, refuse
from panopticeval.core.counting import count_all_pairs
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Overlaps, Ragged, Segmentation
from panopticeval.data.batches import Batch, map_batches
from panopticeval.data.opening import open_predictions, open_truth
from panopticeval.data.pairing import Pairing
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import ImagesKeyword, PairKeywords, Reading
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.protocols import official_of
from panopticeval.schema.metric_table import METRICS
from panopticeval.schema.options import Options, ScoringKeywords
from panopticeval.scoring.counts import (
    NO_PAIRS,
    Counts,
    count_apart,
    count_image,
    link,
    report_sizes,
)
from panopticeval.scoring.result import Result
from panopticeval.scoring.summary import image_attributes, prepare_options, summarise
from panopticeval.typedefs import Progress, StrPath

_NO_BANDS = Ragged.of([NO_PAIRS])


class WorkerKeywords(TypedDict, total=False):
    """For the functions that pass these on to `score`."""

    workers: int | None
    executor: Executor | None
    progress: Progress | None


class ScoreKeywords(PairKeywords, ImagesKeyword, ScoringKeywords, total=False):
    pass


@public
def score(
    gt: StrPath,
    pred: StrPath,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Unpack[ScoreKeywords],
) -> Result:
    """Score the predictions `pred` against the truth `gt`, each in any format.

    `options` are those of the command. Images are read on `workers` threads, or by `executor`.
    Raises `Refused`, listing every defect, where the files would give a wrong number.
    """
    chosen, reading = Options.among(options), Reading.parse(options)
    run = Run(workers, progress, executor)
    return score_pairing([_open(gt, pred, reading, chosen, run)], chosen, run)


def _open(gt: StrPath, pred: StrPath, reading: Reading, options: Options, run: Run) -> Pairing:
    with run.refusing_all(options.protocol):
        truth = open_truth(gt, reading, run, with_predictions=True, pred=pred)
        return open_predictions(pred, truth, reading, run, options.missing)


def score_pairing(handed_over: list[Pairing], options: Options, run: Run) -> Result:
    """As `score`, for files that are open; the run holds what opening them found.

    The pairing is taken out of its list, so that its large tables need not outlive the counting.
    """
    pairing = handed_over.pop()
    categories, details = pairing.truth.categories, {"pred_ids": pairing.id_reading}
    reports = pairing.truth.reporter(run.findings), pairing.pred.reporter(run.findings)
    if pairing.truth.classes.is_semantic and official_of(options.protocol) is None:
        wanted = {*options.metrics, "semantic"}
        options = options.replaced(metrics=tuple(name for name in METRICS if name in wanted))
    if pairing.pred.masks.keeps_weak and options.min_score is None:
        from panopticeval.formats.ultralytics import report_weak_masks

        report_weak_masks(pairing.pred, reports[1])
    options = prepare_options(options, categories)
    pairing, attributes = _chosen(pairing, options, reports[1])
    videos = pairing.truth.images.videos
    sides = [_for_counting(pairing.truth), _for_counting(pairing.pred)]
    lock_free = "boundary" not in options.metrics
    parts = map_batches(partial(_overlaps, options), sides, run, lock_free=lock_free)
    del pairing, sides
    with contextlib.closing(parts):  # also where Ctrl-C falls between two parts
        overlaps = Overlaps.join(_gathered(parts, run.findings))
    evaluation = Evaluation(overlaps, categories, options, videos, attributes)
    return summarise(evaluation, *reports, details)


def _chosen(
    pairing: Pairing, options: Options, report: Reporter
) -> tuple[Pairing, dict[str, list[str]]]:
    """The images that are scored, and their values of the fields to slice by."""
    chosen, needed = np.arange(len(pairing)), dict[str, list[str]]()
    official = official_of(options.protocol)
    if official is not None:
        chosen, needed = official.choose(pairing, options, report)
    if options.missing == "skip":
        chosen = chosen[pairing.is_predicted[chosen]]
    if len(chosen) < len(pairing):
        pairing = pairing.take(chosen.tolist())
    if not len(pairing):
        refuse(report.findings, options.protocol)
        raise PanopticEvalError(f"{pairing.pred.path} predicts none of the truth's images.")
    images = pairing.truth.images
    attributes = image_attributes(options, images.ids, images.records)
    attributes |= {name: [values[at] for at in chosen] for name, values in needed.items()}
    return pairing, attributes


def _for_counting(dataset: Dataset) -> Dataset:
    """Only other formats than panoptic JSON need an image's entry to read its mask."""
    if dataset.file is None:
        return dataset
    images = replace(dataset.images, records=[{}] * len(dataset))
    return replace(dataset, images=images, all_images=None)


def _gathered(
    parts: Iterable[tuple[Overlaps, list[Finding]]], findings: list[Finding]
) -> Iterator[Overlaps]:
    for part, found in parts:
        findings.extend(found)
        yield part


def _overlaps(options: Options, truth: Batch, pred: Batch) -> tuple[Overlaps, list[Finding]]:
    if truth.runs.shapes == pred.runs.shapes and "boundary" not in options.metrics:
        pairs, bands = count_all_pairs(truth.runs, pred.runs), _NO_BANDS
    else:
        pairs, bands = _count_each(options, truth, pred)
    counts = Counts(truth.images.ids, truth.segments, pred.segments, pairs, bands)
    overlaps = link(counts, truth.categories, options, truth.report, pred.report)
    return overlaps, truth.report.findings + pred.report.findings


def _count_each(options: Options, truth: Batch, pred: Batch) -> tuple[Ragged, Ragged]:
    pairs, bands = [], []
    for at, (gt, guess) in enumerate(zip(truth.masks(), pred.masks(), strict=True)):
        if gt is not None and guess is None:
            guess = Segmentation(Runs.filled(gt.runs.shape), gt.segments[:0])
        if gt is not None and guess is not None and gt.runs.shape == guess.runs.shape:
            counted, banded = count_image(gt, guess, truth.categories, options)
        else:  # the image is refused, but each mask's ids can still be checked on their own
            counted, banded = count_apart(gt, guess), NO_PAIRS
            if gt is not None and guess is not None:
                report_sizes(gt.runs, guess.runs, truth.images.ids[at], pred.about_mask(at))
        pairs.append(counted)
        bands.append(banded)
    return Ragged.of(pairs), Ragged.of(bands)
