"""Find every defect of a dataset, and of predictions against it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError, Severity, ordered
from panopticeval.checks.remedies import Option, Phrase, Placeholder
from panopticeval.checks.rules import every_rule
from panopticeval.data.opening import open_predictions
from panopticeval.data.run import Run
from panopticeval.formats.reading import ImagesKeyword, PairKeywords, Reading
from panopticeval.io.files import is_file, is_folder
from panopticeval.io.saving import Savable
from panopticeval.text import some
from panopticeval.tools.validate import hidden_truth, portability
from panopticeval.tools.validate.baseline import new_findings, read_baseline
from panopticeval.tools.validate.every_split import Opened, open_splits, stand_in_truth
from panopticeval.tools.validate.passes import Pass, check_passes
from panopticeval.typedefs import Progress, StrPath, Trainer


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
    ignored, run = _codes(ignore), Run(workers, progress, executor)
    findings = run.findings
    reading = Reading.parse(options, detailed=True, unannotated=pred is not None)
    for path in (dataset,) if pred is None else (dataset, pred):
        if not (is_file(path) or is_folder(path)):
            raise PanopticEvalError(f"There is no file {path}.")
    if for_trainer not in (None, *get_args(Trainer)):
        raise PanopticEvalError(f"The trainers are {some(get_args(Trainer))}, not {for_trainer!r}.")
    if hide_truth and pred is None:
        needs = (Option("hide_truth", True), " needs ", Option("pred", Placeholder("PRED")))
        raise PanopticEvalError(Phrase(*needs, ": it checks only the predictions."))
    old = None if baseline is None else read_baseline(baseline)
    hushed = hidden_truth.hushed if hide_truth else contextlib.nullcontext
    with hushed():
        opened = open_splits(Path(dataset), reading, run, pred=pred)
    if hide_truth and opened.scored is None:
        raise hidden_truth.unreadable_truth()
    passes = [Pass(t, findings) for t in opened.truths if not hide_truth or t is opened.scored]
    if pred is not None:
        passes += _open_submission(pred, opened, reading, run, hide_truth)
    with hushed():
        check_passes(passes, opened, reading, ignored, run)
    if hide_truth:
        findings = [finding for finding in findings if finding.side == "pred"]
        if not (passes.pop(0).shapes.all() and (passes or findings)):
            raise hidden_truth.unreadable_truth()
    elif for_trainer is not None:
        from panopticeval.tools.validate.trainers import check_trainer, with_trainer_errors

        findings = with_trainer_errors(for_trainer, findings)
        check_trainer(for_trainer, Path(dataset), opened.truths, findings)
    kept = ordered(finding for finding in findings if finding.code not in ignored)
    masks = sum(int(one.shapes.any(axis=1).sum()) for one in passes)
    if old is None:
        return Validation(kept, masks)
    new = new_findings(kept, old)
    known = len(kept) - len(new)
    return Validation(new, masks, known, sum(f["code"] not in ignored for f in old) - known)


def _open_submission(
    pred: StrPath, opened: Opened, reading: Reading, run: Run, hide_truth: bool
) -> list[Pass]:
    """Empty if it cannot be opened."""
    if hide_truth:
        hidden_truth.check_apart([pred], opened.truths)
    with run.collecting():
        truth = stand_in_truth(pred, reading) if opened.scored is None else opened.scored
        pairing = open_predictions(pred, truth, reading, run)
        own = Pass(pairing.pred, run.findings)
        if hide_truth:
            hidden_truth.check_apart(pairing.pred.masks.paths(), opened.truths)
        portability.check_submission(pairing, own.report, folder_given=reading.pred_dir is not None)
        return [own]
    return []


def _codes(ignore: str | Iterable[str]) -> set[str]:
    given = ",".join([ignore] if isinstance(ignore, str) else map(str, ignore))
    keys = given.replace(",", " ").split()
    candidates = every_rule() if keys else ()
    known = {key: rule.code for rule in candidates for key in (rule.code.lower(), rule.name)}
    unknown = [key for key in keys if key.lower() not in known]
    if unknown:
        raise PanopticEvalError(
            f"There is no rule {unknown[0]!r}. panopticeval validate --rules lists them."
        )
    return {known[key.lower()] for key in keys}
