"""Find every defect of a dataset, and of predictions against it, in one pass."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import (
    Finding,
    PanopticEvalError,
    Refused,
    Reporter,
    Severity,
    ordered,
)
from panopticeval.checks.rules import every_rule
from panopticeval.checks.tracks import check_tracks
from panopticeval.core.runs import Runs
from panopticeval.data.batches import batches
from panopticeval.data.opening import Masks, Predictions, Truth, open_predictions
from panopticeval.io.workers import run_jobs
from panopticeval.schema.options import PredIds
from panopticeval.scoring.counts import report_sizes
from panopticeval.tools.validate import portability, records
from panopticeval.tools.validate.every_split import open_splits, stand_in_truth
from panopticeval.tools.validate.masks import Job, inspect_batch
from panopticeval.tools.validate.orphans import check_orphans
from panopticeval.tools.validate.photograph_headers import size_against
from panopticeval.typedefs import Array, Progress, StrPath


@dataclass(frozen=True)
class Validation:
    """`findings` are in the order of their codes. `masks` counts those that could be read."""

    findings: list[Finding]
    masks: int

    def of_severity(self, severity: Severity) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == severity]

    @property
    def errors(self) -> list[Finding]:
        return self.of_severity("error")

    @property
    def warnings(self) -> list[Finding]:
        return self.of_severity("warning")

    def passed(self, *, strict: bool = False) -> bool:
        """There is no error; with `strict`, no warning either."""
        return not (self.errors or (strict and self.warnings))

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": 1, "findings": [finding.to_dict() for finding in self.findings]}

    def __repr__(self) -> str:
        counts = f"errors={len(self.errors)}, warnings={len(self.warnings)}"
        return f"Validation(masks={self.masks}, {counts})"


def validate(
    dataset: StrPath,
    pred: StrPath | None = None,
    *,
    split: str | None = None,
    gt_dir: StrPath | None = None,
    image_dir: StrPath | None = None,
    pred_dir: StrPath | None = None,
    pred_ids: PredIds | None = None,
    ignore: str | Iterable[str] = (),
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Validation:
    """Check a panoptic JSON, or every split of a data.yaml, and any predictions against it.

    Defects are returned, not raised. `split` limits the check to one split, as `gt_dir` and
    `image_dir` do. `ignore` holds codes or names of rules. Masks are read on `workers` threads,
    or by `executor`.
    """
    ignored = _codes(ignore)
    for path in (dataset,) if pred is None else (dataset, pred):
        if not os.path.isfile(path):
            raise PanopticEvalError(f"There is no file {path}.")
    if image_dir is not None and not os.path.isdir(image_dir):  # a typo must not pass as sound
        raise PanopticEvalError(f"There is no folder {image_dir}.")
    if pred is None and (pred_dir or pred_ids):
        raise PanopticEvalError("--pred-dir and --pred-ids describe predictions; add --pred.")
    findings: list[Finding] = []
    opened = open_splits(
        Path(dataset), findings, split, gt_dir, image_dir, needs_scored=pred is not None
    )
    splits = [_Pass(truth, None, findings) for truth in opened.truths]
    passes = list(splits)
    if pred is not None:
        with contextlib.suppress(Refused):
            truth = opened.scored or stand_in_truth(pred, findings)
            predictions = open_predictions(
                pred, truth, findings, folder=pred_dir, pred_ids=pred_ids, detailed=True
            )
            passes.append(_Pass(truth, predictions, findings))
            report = passes[-1].report
            portability.check_submission(truth, predictions, report, folder_given=bool(pred_dir))
    _read_masks(passes, len(splits) > 1, workers, executor, progress)
    for one in passes:
        one.check_entries()
        if one.predictions is None:
            _check_truth(one)
        elif scored := next((other for other in splits if other.truth is one.truth), None):
            _compare_sizes(scored, one)
        if one.masks.folder and os.path.realpath(one.masks.folder) not in opened.unopened_folders:
            check_orphans(one.masks, [each.masks for each in passes if each is not one], one.report)
    if len(splits) > 1:
        from panopticeval.tools.validate.across_splits import compare_categories, compare_images

        compare_categories(opened.truths, Reporter(findings))
        compare_images(opened.truths, [one.fingerprints for one in splits], Reporter(findings))
    kept = ordered(finding for finding in findings if finding.code not in ignored)
    return Validation(kept, sum(int(one.shapes.any(axis=1).sum()) for one in passes))


def _codes(ignore: str | Iterable[str]) -> set[str]:
    given = ",".join([ignore] if isinstance(ignore, str) else map(str, ignore))
    keys = given.replace(",", " ").split()
    candidates = every_rule() if keys else ()
    known = {key: rule.code for rule in candidates for key in (rule.code.lower(), rule.name)}
    if unknown := [key for key in keys if key.lower() not in known]:
        raise PanopticEvalError(f"There is no rule {unknown[0]!r}. validate --rules lists them.")
    return {known[key.lower()] for key in keys}


@dataclass
class _Pass:
    """The masks of a truth, or of predictions against it, and what reading them showed."""

    truth: Truth
    predictions: Predictions | None
    findings: list[Finding]
    shapes: Array = field(init=False)  # of each of the truth's images; 0 where not read
    fingerprints: list[bytes | None] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.masks: Masks = self.predictions or self.truth
        is_truth = self.predictions is None
        self.report = Reporter(self.findings, "gt" if is_truth else "pred", self.masks.file.path)
        self.shapes = np.zeros((len(self.truth.file.image_ids), 2), np.int64)

    def jobs(self, workers: int | None, fingerprints: bool) -> Iterator[Job]:
        truth = self.truth
        if self.predictions is not None:
            yield from map(Job, batches(truth, self.predictions, workers))
            return
        has_photographs = truth.image_folder is not None and os.path.isdir(truth.image_folder)
        if truth.image_folder is not None and not has_photographs:
            self.report.about(truth.image_folder)(rules.NO_PHOTOGRAPHS, "there is no such folder.")
        for batch in batches(truth, None, workers):
            paths = map(truth.image_path, batch.images.tolist()) if has_photographs else ()
            boxes = truth.file.details.take(batch.images).rows["box"]
            yield Job(batch, boxes, [str(path) if path else None for path in paths], fingerprints)

    def check_entries(self) -> None:
        masks, truth, details = self.masks, self.truth, self.masks.file.details
        if self.predictions is not None:
            details = details.take(self.predictions.annotations)
        image_ids, categories = truth.file.image_ids, truth.categories
        portability.check_json(masks.file, self.report)
        records.check_segment_kinds(
            masks.segments, details.rows, image_ids, categories, self.report
        )
        if truth.file.videos is not None:
            check_tracks(
                masks.segments, image_ids, truth.file.videos, categories.names, self.report
            )


def _read_masks(
    passes: Sequence[_Pass],
    fingerprints: bool,
    workers: int | None,
    executor: Executor | None,
    progress: Progress | None,
) -> None:
    done, total = 0, sum(len(one.shapes) for one in passes)
    for one in passes:
        start = 0
        for outcome in run_jobs(inspect_batch, one.jobs(workers, fingerprints), workers, executor):
            one.findings += outcome.findings
            one.fingerprints += outcome.fingerprints
            one.shapes[start : start + len(outcome.shapes)] = outcome.shapes
            start += len(outcome.shapes)
            if progress is not None:
                progress(done + start, total)
        done += start


def _check_truth(one: _Pass) -> None:
    truth, report, shapes = one.truth, one.report, one.shapes
    records.check_categories(truth, report)
    records.check_truth_entries(truth, report)
    portability.check_truth_types(truth.file, report)
    declared = records.check_images(truth.file, report)
    for at in _differing(shapes, declared):
        message = size_against(tuple(shapes[at]), tuple(declared[at]), "images says")
        report.about(truth.mask_path(at))(rules.WRONG_IMAGE_SIZE, message, truth.file.image_ids[at])


def _compare_sizes(gt: _Pass, pred: _Pass) -> None:
    assert pred.predictions is not None
    for at in _differing(gt.shapes, pred.shapes):
        blanks = (Runs.filled(tuple(one.shapes[at].tolist())) for one in (gt, pred))
        report = pred.report.about(pred.masks.mask_path(pred.predictions.annotations[at]))
        report_sizes(next(blanks), next(blanks), gt.truth.file.image_ids[at], report)


def _differing(shapes: Array, others: Array) -> list[int]:
    """The rows that differ in a side that both know."""
    return np.flatnonzero(((shapes != others) & (shapes > 0) & (others > 0)).any(axis=1)).tolist()
