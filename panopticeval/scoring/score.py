"""Score predictions against a truth, both in files."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from typing_extensions import TypedDict, Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter, refuse
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Listing, Overlaps, Ragged
from panopticeval.data.batches import listed_rows, map_batches, read_batch
from panopticeval.data.opening import all_refusals, open_predictions, open_truth
from panopticeval.formats.journal import Journal
from panopticeval.formats.source import Source
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.protocols import rules_of
from panopticeval.schema.options import Options, ScoringKeywords
from panopticeval.schema.reading import ImagesKeyword, PairKeywords, Reading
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
from panopticeval.typedefs import Array, Progress, StrPath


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
    chosen, reading = Options.among(options), Reading.parse(options).but(json_workers=workers)
    findings: list[Finding] = []
    with all_refusals(findings, chosen.protocol):
        truth = open_truth(gt, reading, findings, with_predictions=True)
        predictions = open_predictions(pred, truth, reading, findings, chosen.missing)
    where: Any = {"workers": workers, "executor": executor, "progress": progress}
    return score_opened(truth, predictions, findings, chosen, **where, last_use=True)


def score_opened(
    truth: Source,
    pred: Source,
    findings: list[Finding],
    options: Options,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    last_use: bool = False,
) -> Result:
    """As `score`, for files already opened; `findings` holds what opening them found.

    On their `last_use`, the sources give up their tables as soon as those are done with.
    """
    options = prepare_options(options, truth.categories)
    chosen, needed = np.arange(len(truth)), dict[str, list[str]]()
    if (rules := rules_of(options.protocol)) is not None:
        chosen, needed = rules.choose(truth, pred, options, pred.reporter(findings))
    if options.missing == "skip":
        chosen = chosen[pred.places[chosen] >= 0]
    if len(chosen) < len(truth):
        truth, pred = truth.take(chosen), pred.take(chosen)
    if not len(truth):
        refuse(findings, options.protocol)
        raise PanopticEvalError(f"{pred.path} predicts none of the truth's images.")
    attributes = image_attributes(options, truth.image_ids, truth)
    attributes |= {name: [values[at] for at in chosen] for name, values in needed.items()}

    def gathered(parts: Iterable[tuple[Overlaps, list[Finding]]]) -> Iterator[Overlaps]:
        for part, found in parts:
            findings.extend(found)
            yield part
        if last_use:
            truth.segments = pred.segments = None

    if last_use and truth.file and pred.file and truth.photographs is None:
        truth.images.clear()  # only other formats need them to read a mask
    work = partial(_overlaps, options)
    parts = map_batches(
        work, truth, pred, workers=workers, executor=executor, progress=progress, forkable=True
    )
    with contextlib.closing(parts):  # also where Ctrl-C falls between two parts
        overlaps = Overlaps.join(gathered(parts))
    evaluation = Evaluation(overlaps, truth.categories, options, truth.videos, attributes)
    details = {"pred_ids": pred.id_reading}
    return summarise(evaluation, truth.reporter(findings), pred.reporter(findings), details)


def _overlaps(options: Options, truth: Source, pred: Source) -> tuple[Overlaps, list[Finding]]:
    findings: list[Finding] = []
    reports = truth.reporter(findings), pred.reporter(findings)
    pairs, bands, gt_parts, pred_parts = [], [], [], []
    sides = read_batch(truth, Journal(reports[0])), read_batch(pred, Journal(reports[1]))
    for at, (gt, guess) in enumerate(zip(*sides, strict=True)):
        gt_parts.append(None if gt is None else gt.segments)
        pred_parts.append(None if guess is None else guess.segments)
        counted, banded = _count(gt, guess, pred, at, options, reports[1])
        pairs.append(counted)
        bands.append(banded)
    rows = listed_rows(truth, gt_parts), listed_rows(pred, pred_parts)
    counts = Counts(truth.image_ids, *rows, Ragged.of(pairs), Ragged.of(bands))
    return link(counts, truth.categories, options, *reports), findings


def _count(
    gt: Listing | None,
    pred: Listing | None,
    batch: Source,
    at: int,
    options: Options,
    pred_report: Reporter,
) -> tuple[Array, Array]:
    if gt is not None and pred is None:
        pred = Listing(Runs.filled(gt.runs.shape), gt.segments[:0])
    if gt is not None and pred is not None:
        if gt.runs.shape == pred.runs.shape:
            return count_image(gt, pred, batch.categories, options)
        about_mask = pred_report.about(batch.mask_path(at) or batch.path)
        report_sizes(gt.runs, pred.runs, batch.image_ids[at], about_mask)
    # The image is refused, but each mask's ids can still be checked on their own.
    return count_apart(gt, pred), NO_PAIRS
