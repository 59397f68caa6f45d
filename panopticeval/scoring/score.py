"""Score a prediction JSON against a truth JSON or data.yaml."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from panopticeval.checks.findings import Finding, PanopticEvalError, Refused, Reporter, refuse
from panopticeval.core.counting import count_pairs
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Overlaps, Ragged
from panopticeval.data.opening import Predictions, Truth, open_predictions, open_truth
from panopticeval.data.panoptic import Listing
from panopticeval.io.png.decoding import read_masks
from panopticeval.io.workers import chunks, run_jobs, until_stopped
from panopticeval.metrics.evaluation import Evaluation
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import Options, PredIds
from panopticeval.scoring.counts import NO_PAIRS, Counts, count_image, link, report_sizes
from panopticeval.scoring.result import Result
from panopticeval.scoring.summary import check_options, summarise
from panopticeval.typedefs import Array, ImageId, Progress, StrPath


def score(
    gt: StrPath,
    pred: StrPath,
    *,
    split: str | None = None,
    gt_dir: StrPath | None = None,
    pred_dir: StrPath | None = None,
    pred_ids: PredIds | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Result:
    """Score the panoptic JSON `pred` against `gt`, a panoptic JSON or a data.yaml.

    `options` are `protocol`, `missing`, `merge_stuff`, `metrics`, `iou`, `size_edges`,
    `dilation_ratio` and `windows`. Images are read on `workers` threads, or by `executor`.
    Raises `Refused`, listing every defect, where the files would give a wrong number.
    """
    chosen = Options.parse(**options)
    findings: list[Finding] = []
    try:
        truth = open_truth(gt, findings, split=split, folder=gt_dir)
        predictions = open_predictions(
            pred, truth, findings, folder=pred_dir, pred_ids=pred_ids, missing=chosen.missing
        )
    except Refused:
        refuse(findings, chosen.protocol)
        raise
    return score_opened(
        truth, predictions, findings, chosen, workers=workers, executor=executor, progress=progress
    )


def score_opened(
    truth: Truth,
    predictions: Predictions,
    findings: list[Finding],
    options: Options,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Result:
    """As `score`, for files already opened; `findings` holds what opening them found."""
    check_options(options, truth.categories)
    images = np.arange(len(truth.file.image_ids))
    if options.missing == "skip":
        images = images[predictions.annotations >= 0]
    if not len(images):
        refuse(findings, options.protocol)
        raise PanopticEvalError(f"{predictions.file.path} predicts none of the truth's images.")
    jobs = _jobs(truth, predictions, images, options, workers, remote=executor is not None)

    def parts() -> Generator[Overlaps, None, None]:
        done = 0
        for part, found in run_jobs(_run, jobs, workers, executor):
            findings.extend(found)
            done += len(part.image_ids)
            if progress is not None:
                progress(done, len(images))
            yield part

    # Closing stops the workers at once, also where Ctrl-C falls between two parts.
    with contextlib.closing(parts()) as arriving:
        overlaps = Overlaps.join(arriving)
    videos = truth.file.videos and [truth.file.videos[image] for image in images]
    return summarise(
        Evaluation(overlaps, truth.categories, options, videos),
        Reporter(findings, "gt", truth.file.path),
        Reporter(findings, "pred", predictions.file.path),
        {"pred_ids": predictions.reading},
    )


@dataclass(frozen=True)
class _Side:
    json_path: str
    mask_paths: list[str | None]
    segments: Ragged


@dataclass(frozen=True)
class _Job:
    """All that a worker on another machine needs for some images."""

    image_ids: list[ImageId]
    gt: _Side
    pred: _Side
    categories: Categories
    options: Options


def _jobs(
    truth: Truth,
    predictions: Predictions,
    images: Array,
    options: Options,
    workers: int | None,
    *,
    remote: bool,
) -> Iterator[_Job]:
    def side(masks: Truth | Predictions, part: Array, annotations: Array) -> _Side:
        paths = [masks.mask_path(at) if at >= 0 else None for at in annotations.tolist()]
        if remote:  # another process may have another working directory
            paths = [path and os.path.join(os.getcwd(), path) for path in paths]
        return _Side(str(masks.file.path), paths, masks.segments.take(part))

    for span in chunks(len(images), workers):
        part = images[span.start : span.stop]
        yield _Job(
            [truth.file.image_ids[image] for image in part.tolist()],
            side(truth, part, part),
            side(predictions, part, predictions.annotations[part]),
            truth.categories,
            options,
        )


def _run(job: _Job) -> tuple[Overlaps, list[Finding]]:
    findings: list[Finding] = []
    gt_report = Reporter(findings, "gt", job.gt.json_path)
    pred_report = Reporter(findings, "pred", job.pred.json_path)
    pairs, bands, readable = [], [], []
    masks = zip(_read(job, job.gt, gt_report), _read(job, job.pred, pred_report), strict=True)
    for image, (gt, pred) in enumerate(until_stopped(masks)):
        readable.append((gt is not None, pred is not None))
        counted, banded = _count(job, gt, pred, image, pred_report)
        pairs.append(counted)
        bands.append(banded)
    # The entries of a mask that could not be read are left out, or each would be a finding too.
    gt_rows, pred_rows = (
        side.segments.take(np.where(read, np.arange(len(read)), -1))
        for side, read in zip((job.gt, job.pred), np.array(readable).T, strict=True)
    )
    counts = Counts(job.image_ids, gt_rows, pred_rows, Ragged.of(pairs), Ragged.of(bands))
    return link(counts, job.categories, job.options, gt_report, pred_report), findings


def _read(job: _Job, side: _Side, report: Reporter) -> Iterator[Listing | None]:
    for runs, entries in read_masks(
        side.mask_paths, side.segments, report, job.image_ids, report.side
    ):
        yield None if runs is None else Listing(runs, entries)


def _count(
    job: _Job, gt: Listing | None, pred: Listing | None, image: int, pred_report: Reporter
) -> tuple[Array, Array]:
    if gt is not None and pred is None:
        pred = Listing(Runs.filled(gt.runs.shape), gt.segments[:0])
    if gt is not None and pred is not None:
        if gt.runs.shape == pred.runs.shape:
            return count_image(gt, pred, job.categories, job.options)
        about_mask = pred_report.about(job.pred.mask_paths[image])
        report_sizes(gt.runs, pred.runs, job.image_ids[image], about_mask)
    # The image is refused, but each mask's ids can still be checked on their own.
    alone = [NO_PAIRS]
    if gt is not None:
        alone.append(count_pairs(gt.runs, Runs.filled(gt.runs.shape)))
    if pred is not None:
        alone.append(count_pairs(Runs.filled(pred.runs.shape), pred.runs))
    return np.concatenate(alone), NO_PAIRS
