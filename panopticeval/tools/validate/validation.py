"""Find every defect of a dataset, and of predictions against it, in one pass."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks import rules
from panopticeval.checks.findings import (
    Finding,
    PanopticEvalError,
    Reporter,
    Severity,
    ordered,
)
from panopticeval.checks.hints import check_matchable
from panopticeval.checks.rules import every_rule
from panopticeval.checks.segments import check_entries_alone
from panopticeval.checks.tracks import check_tracks
from panopticeval.core.runs import Runs
from panopticeval.core.tables import SEGMENT, Ragged
from panopticeval.data.batches import map_batches
from panopticeval.data.opening import open_predictions
from panopticeval.formats.source import Source
from panopticeval.io.files import is_file, is_folder
from panopticeval.io.saving import Savable
from panopticeval.io.workers import progress_parts
from panopticeval.schema.reading import ImagesKeyword, PairKeywords, Reading
from panopticeval.scoring.counts import report_sizes
from panopticeval.text import some
from panopticeval.tools.validate import hidden_truth, portability, records
from panopticeval.tools.validate.baseline import new_findings, read_baseline
from panopticeval.tools.validate.every_split import Opened, collected, open_splits, stand_in_truth
from panopticeval.tools.validate.masks import Beside, inspect_batch
from panopticeval.tools.validate.orphans import check_orphans
from panopticeval.tools.validate.photograph_headers import size_against
from panopticeval.typedefs import Array, Progress, StrPath, Trainer


@dataclass(frozen=True)
class Validation(Savable):
    """`findings` are in the order of their codes. `masks` counts those that could be read.

    With a baseline, `findings` are the new ones. `known` counts the others, and `fixed` those of
    the baseline that are gone.
    """

    findings: list[Finding]
    masks: int
    known: int | None = None
    fixed: int | None = None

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
        counts = {} if self.known is None else {"known": self.known, "fixed": self.fixed}
        return {"format_version": 1, "findings": [f.to_dict() for f in self.findings], **counts}

    def __repr__(self) -> str:
        counts = f"errors={len(self.errors)}, warnings={len(self.warnings)}"
        return f"Validation(masks={self.masks}, {counts})"


class ValidateKeywords(PairKeywords, ImagesKeyword, total=False):
    pass


@public
def validate(
    dataset: StrPath,
    pred: StrPath | None = None,
    *,
    ignore: str | Iterable[str] = (),
    for_trainer: Trainer | None = None,
    baseline: StrPath | None = None,
    hide_truth: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Unpack[ValidateKeywords],
) -> Validation:
    """Check a dataset in any format, or every split of a data.yaml, and any predictions against it.

    Defects are returned, not raised. `split` limits the check to one split, as `gt_dir` and
    `image_dir` do. `ignore` holds codes or names of rules, and `baseline` is a saved result whose
    findings are left out. Masks are read on `workers` threads, or by `executor`.
    """
    ignored, findings = _codes(ignore), list[Finding]()
    reading = Reading.parse(options, detailed=True, unannotated=pred is not None)
    for path in (dataset,) if pred is None else (dataset, pred):
        if not (is_file(path) or is_folder(path)):
            raise PanopticEvalError(f"There is no file {path}.")
    if for_trainer not in (None, *get_args(Trainer)):
        raise PanopticEvalError(f"The trainers are {some(get_args(Trainer))}, not {for_trainer!r}.")
    if hide_truth and pred is None:
        raise PanopticEvalError("--hide-truth needs --pred PRED: it checks only the predictions.")
    old = None if baseline is None else read_baseline(baseline)
    hushed = hidden_truth.hushed if hide_truth else contextlib.nullcontext
    with hushed():
        opened = open_splits(Path(dataset), reading, findings, with_predictions=pred is not None)
    if hide_truth and opened.scored is None:
        raise hidden_truth.unreadable_truth()
    passes = [_Pass(t, findings) for t in opened.truths if not hide_truth or t is opened.scored]
    if pred is not None:
        passes += _open_submission(pred, opened, reading, findings, hide_truth)
    with hushed():
        _check(passes, opened, reading, ignored, workers, executor, progress)
    if hide_truth:
        findings = [finding for finding in findings if finding.side == "pred"]
        if not (passes.pop(0).shapes.all() and (passes or findings)):
            raise hidden_truth.unreadable_truth()
    elif for_trainer is not None:
        from panopticeval.tools.validate.trainers import check_trainer

        check_trainer(for_trainer, Path(dataset), opened.truths, findings)
    kept = ordered(finding for finding in findings if finding.code not in ignored)
    masks = sum(int(one.shapes.any(axis=1).sum()) for one in passes)
    if old is None:
        return Validation(kept, masks)
    known = len(kept) - len(new := new_findings(kept, old))
    return Validation(new, masks, known, sum(f["code"] not in ignored for f in old) - known)


def _open_submission(
    pred: StrPath, opened: Opened, reading: Reading, findings: list[Finding], hide_truth: bool
) -> list[_Pass]:
    """Empty if it cannot be opened."""
    if hide_truth:
        hidden_truth.check_apart([pred], opened.truths)
    with collected(findings):
        truth = stand_in_truth(pred, reading) if opened.scored is None else opened.scored
        own = _Pass(open_predictions(pred, truth, reading, findings), findings)
        if hide_truth:
            masks = filter(None, map(own.source.mask_path, range(len(own.source))))
            hidden_truth.check_apart(masks, opened.truths)
        is_given = reading.pred_dir is not None
        portability.check_submission(truth, own.source, own.report, folder_given=is_given)
        return [own]
    return []


def _check(
    passes: list[_Pass],
    opened: Opened,
    reading: Reading,
    ignored: set[str],
    workers: int | None,
    executor: Executor | None,
    progress: Progress | None,
) -> None:
    splits = [one for one in passes if one.source.side == "gt"]
    sizes = [len(one.source) for one in passes]
    compares = len(splits) > 1 and rules.TWIN_IN_TWO_SPLITS.code not in ignored
    pictured = compares and any(is_folder(f) for t in opened.truths for f in t.image_folders)
    *steps, last_step = progress_parts(progress, [*sizes, sum(sizes[: len(splits)]) * pictured])
    for one, advance in zip(passes, steps, strict=True):
        one.read_masks(len(splits) > 1, workers, executor, advance)
    for one in passes:
        source = one.source
        one.check_entries()
        if source.side == "gt":
            _check_truth(one)
        elif scored := next((other for other in splits if other.source is opened.scored), None):
            _compare_sizes(scored, one)
        is_whole = source.file is not None and reading.keep_images is None
        if is_whole and os.path.realpath(source.folder or "") not in opened.unopened_folders:
            check_orphans(source, [each.source for each in passes if each is not one], one.report)
    if len(splits) > 1:
        from panopticeval.tools.twins.by_look import picture_keys
        from panopticeval.tools.validate.across_splits import compare_categories, compare_images

        report = Reporter(splits[0].report.findings)
        compare_categories(opened.truths, report)
        pictures = partial(picture_keys, workers=workers, executor=executor, progress=last_step)
        masks = [one.fingerprints for one in splits]
        compare_images(opened.truths, masks, pictures if compares else None, report)


def _codes(ignore: str | Iterable[str]) -> set[str]:
    given = ",".join([ignore] if isinstance(ignore, str) else map(str, ignore))
    keys = given.replace(",", " ").split()
    candidates = every_rule() if keys else ()
    known = {key: rule.code for rule in candidates for key in (rule.code.lower(), rule.name)}
    if unknown := [key for key in keys if key.lower() not in known]:
        raise PanopticEvalError(
            f"There is no rule {unknown[0]!r}. panopticeval validate --rules lists them."
        )
    return {known[key.lower()] for key in keys}


class _Pass:
    """The masks of a truth, or of predictions against it, and what reading them showed."""

    def __init__(self, source: Source, findings: list[Finding]) -> None:
        self.source, self.report = source, source.reporter(findings)
        self.shapes = np.zeros((0, 2), np.int64)  # of each image; 0 where it was not read
        self.fingerprints: list[bytes | None] = []

    def read_masks(
        self,
        fingerprints: bool,
        workers: int | None,
        executor: Executor | None,
        progress: Progress | None,
    ) -> None:
        source, report = self.source, self.report
        present = list(filter(is_folder, source.image_folders))
        for folder in set(source.image_folders) - set(present):
            report.about(folder)(rules.NO_PHOTOGRAPHS, "there is no such folder.")
        beside = Beside.of(source, photographs=bool(present))
        work = partial(inspect_batch, fingerprints and source.side == "gt")
        outcomes = list(
            map_batches(
                work,
                source,
                beside=beside.part,
                workers=workers,
                executor=executor,
                progress=progress,
                forkable=True,
            )
        )
        for outcome in outcomes:
            report.findings += outcome.findings
            self.fingerprints += outcome.fingerprints
        self.shapes = np.concatenate([self.shapes, *(outcome.shapes for outcome in outcomes)])
        if source.segments is None:  # only the pixels told
            none = Ragged(np.empty(0, SEGMENT), np.zeros(1, np.int64))
            source.segments = Ragged.join([none, *(outcome.listed for outcome in outcomes)])

    def check_entries(self) -> None:
        source, report, segments = self.source, self.report, records.listed(self.source)
        if source.file is not None:
            portability.check_json(source.file, report)
            details = source.file.details.take(source.places).rows
            records.check_segment_kinds(
                segments, details, source.image_ids, source.categories, report
            )
            is_stuff = source.categories.is_stuff
            for at in np.flatnonzero(~self.shapes.any(axis=1)).tolist():
                check_entries_alone(segments.part(at), source.image_ids[at], is_stuff, report)
        if source.videos is not None:
            check_tracks(segments, source.image_ids, source.videos, source.categories.names, report)


def _check_truth(one: _Pass) -> None:
    truth, report, shapes = one.source, one.report, one.shapes
    if truth.file is not None and not truth.file.is_annotated:
        one.shapes = records.check_images(truth.file, report)[truth.places]
        return
    records.check_categories(truth, report)
    records.check_truth_entries(truth, report)
    if len(categories := truth.categories) and len(shapes) and shapes.all():
        segments = records.listed(truth)
        check_matchable(segments, categories.is_stuff, categories.is_background, report)
    if truth.file is None:
        sizes = [
            [truth.image(at).get(k) or 0 for k in ("height", "width")] for at in range(len(truth))
        ]
        declared = np.array(sizes, np.int64).reshape(-1, 2)
    else:
        portability.check_truth_types(truth.file, report)
        declared = records.check_images(truth.file, report)[truth.places]
    for at in _differing(shapes, declared):
        message = size_against(tuple(shapes[at]), tuple(declared[at]), "images says")
        about_mask = report.about(truth.mask_path(at) or truth.path)
        about_mask(rules.WRONG_IMAGE_SIZE, message, truth.image_ids[at])


def _compare_sizes(gt: _Pass, pred: _Pass) -> None:
    for at in _differing(gt.shapes, pred.shapes):
        blanks = (Runs.filled(tuple(one.shapes[at].tolist())) for one in (gt, pred))
        report = pred.report.about(pred.source.mask_path(at) or pred.source.path)
        report_sizes(next(blanks), next(blanks), gt.source.image_ids[at], report)


def _differing(shapes: Array, others: Array) -> list[int]:
    """The rows that differ in a side that both know."""
    return np.flatnonzero(((shapes != others) & (shapes > 0) & (others > 0)).any(axis=1)).tolist()
