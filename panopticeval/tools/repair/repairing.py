"""Write a corrected copy of a dataset."""

from __future__ import annotations

import itertools
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from panopticeval.checks.findings import Finding, PanopticEvalError, refuse
from panopticeval.data.batches import batches
from panopticeval.data.opening import Truth, input_files, is_yaml, open_truth
from panopticeval.data.writer import json_text, mask_folders, staged_dataset
from panopticeval.io.outputs import write_durably
from panopticeval.io.workers import run_jobs
from panopticeval.tools.repair.copying import Copy
from panopticeval.tools.repair.mending import Change, Choices
from panopticeval.tools.validate.validation import validate
from panopticeval.typedefs import Progress, StrPath


@dataclass(frozen=True)
class Repair:
    """`remaining` holds the errors and warnings that `validate` finds in the copy at `path`."""

    path: Path
    changes: list[Change]
    remaining: list[Finding]
    split: str | None  # the one that was copied, of a data.yaml

    @property
    def is_sound(self) -> bool:
        return not any(finding.severity == "error" for finding in self.remaining)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "output": str(self.path),
            "split": self.split,
            "changes": list(map(asdict, self.changes)),
            "remaining": [finding.to_dict() for finding in self.remaining],
        }

    def __repr__(self) -> str:
        counts = f"changes={len(self.changes)}, remaining={len(self.remaining)}"
        return f"Repair({str(self.path)!r}, {counts})"


def repair(
    dataset: StrPath,
    output: StrPath,
    *,
    split: str | None = None,
    gt_dir: StrPath | None = None,
    void_unlisted: bool = False,
    renumber_zero: bool = False,
    swap_red_blue: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Repair:
    """Copy a panoptic JSON, or one split of a data.yaml, to `output` and the folder of that name.

    What the pixels settle is mended. What needs a judgement is mended only on request: unlisted
    pixels made void, a listed id 0 renumbered, BGR masks turned to RGB. All else is copied as it
    is, so that no defect is hidden.
    """
    output = Path(output)
    if output.suffix.lower() != ".json":
        raise PanopticEvalError(f"The output {output} must end in .json.")
    truth, findings = _open(dataset, split, gt_dir)
    file = truth.file
    listed = set(file.segments.rows["id"].tolist()) if file.videos else set()
    lowest_new_id = next(i for i in itertools.count(1) if i not in listed)
    choices = Choices(void_unlisted, renumber_zero, swap_red_blue, bool(file.videos), lowest_new_id)
    masks = map(truth.mask_path, range(len(file.image_ids)))
    inputs = [*input_files(dataset), truth.folder, *mask_folders(masks)]
    # Not PanopticWriter itself, which refuses the defects that a copy must keep in view.
    with staged_dataset(output, overwrite=overwrite, inputs=inputs) as (main, folder):
        copy = Copy(truth, findings, choices, folder)
        changes, done = copy.mend_lists(), 0
        for count, changed in run_jobs(copy.mend_batch, batches(truth, None, workers), workers):
            changes += changed
            done += count
            if progress is not None:
                progress(done, len(file.image_ids))
        write_durably(main, json_text(file.document).encode())
    found = validate(output, workers=workers).findings
    if is_yaml(dataset):  # it is not copied, so its own defects all remain
        found += [finding for finding in findings if finding.file == str(Path(dataset))]
    remaining = [finding for finding in found if finding.severity != "info"]
    return Repair(output, changes, remaining, truth.split)


def _open(
    dataset: StrPath, split: str | None, gt_dir: StrPath | None
) -> tuple[Truth, list[Finding]]:
    findings: list[Finding] = []
    truth = open_truth(dataset, findings, split=split, folder=gt_dir, keep_document=True)
    # Without masks or categories there is nothing to mend by.
    if truth.folder is None or not truth.file.categories or not truth.file.image_ids:
        refuse(findings)
    return truth, findings
