"""Write a corrected copy of a dataset."""

from __future__ import annotations

import contextlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError, ordered, refuse
from panopticeval.checks.rules import NAME_ABSENT, WRONG_CLASS_COUNT
from panopticeval.data.batches import map_batches
from panopticeval.data.opening import all_refusals, open_truth
from panopticeval.data.writer import staged_dataset
from panopticeval.formats.source import Source
from panopticeval.io.files import is_yaml
from panopticeval.io.json_text import json_text
from panopticeval.io.outputs import together, together_in, write_durably
from panopticeval.io.saving import Savable, output_suffix
from panopticeval.io.workers import progress_parts
from panopticeval.schema.reading import (
    DatasetKeywords,
    Reading,
    Writing,
)
from panopticeval.tools.all_splits import (
    ALL,
    outputs_of_splits,
    split_readings,
    unlabelled_splits,
    writes_all,
    yaml_of_output,
)
from panopticeval.tools.convert.conversion import write_source
from panopticeval.tools.convert.yaml_writing import write_splits_yaml
from panopticeval.tools.repair.copying import Copy
from panopticeval.tools.repair.mending import Change, Choices
from panopticeval.tools.validate.validation import validate
from panopticeval.typedefs import Progress, StrPath


@dataclass(frozen=True)
class Repair(Savable):
    """`remaining` holds the errors and warnings that `validate` finds in the copy at `path`."""

    path: Path
    changes: list[Change]
    remaining: list[Finding]
    split: str | None  # the one that was copied, of a data.yaml; or "all"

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


@public
def repair(
    dataset: StrPath,
    output: StrPath,
    *,
    void_unlisted: bool = False,
    renumber_zero: bool = False,
    swap_red_blue: bool = False,
    merge_stuff: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DatasetKeywords],
) -> Repair:
    """Copy a dataset, or one split of a data.yaml, to `output` and the folder of that name.

    What the pixels settle is mended. What needs a judgement is mended only on request: unlisted
    pixels made void, a listed id 0 renumbered, BGR masks turned to RGB, split stuff joined. All
    else is copied as it is, so that no defect is hidden. A dataset in another format, or one that
    `options` alter, is converted instead. Where `output` is a folder, it gets every split of a
    data.yaml, and a new data.yaml.
    """
    output, reading = Path(output), Reading.parse(options, keep_document=True)
    is_all = writes_all(dataset, reading, output)
    if not is_all:
        output_suffix(output, [".json"])
    is_copy = reading.from_format == "panoptic" and not reading.alters_categories
    is_copy &= reading.keep_images is None
    if not is_copy:
        if void_unlisted or renumber_zero or swap_red_blue:
            raise PanopticEvalError("Masks are mended only in a panoptic JSON, read as it is.")
        reading = reading.but(needs_isthing=True, join_stuff=merge_stuff or None)
    truths, findings = [], list[list[Finding]]()
    for own in split_readings(dataset, reading) if is_all else [reading]:
        findings.append([])
        with all_refusals(findings[-1]):
            truths.append(open_truth(dataset, own, findings[-1]))
    choices, changes = Choices(void_unlisted, renumber_zero, swap_red_blue, merge_stuff), []
    paths, steps = [output], progress_parts(progress, list(map(len, truths)))
    folder = yaml_of_output(output).parent if is_all else None
    with together_in(folder, output, overwrite=overwrite) if folder else together():
        if is_all:
            output, outputs = outputs_of_splits(output, (truth.split for truth in truths), ".json")
            named, paths = dict(zip(outputs, truths, strict=True)), list(outputs.values())
            unlabelled = unlabelled_splits(dataset, reading)
            write_splits_yaml(output, named, unlabelled, [], overwrite=overwrite)
        for truth, found, path, advance in zip(truths, findings, paths, steps, strict=True):
            if is_copy:
                made = _copy(truth, found, choices, path, overwrite, workers, advance)
            else:
                writing = Writing.parse({}, overwrite=overwrite)
                notices = write_source(truth, found, path, writing, workers, advance).notices
                made = [
                    Change(n.code, n.name, n.image_id, n.segment_id, n.message) for n in notices
                ]
            changes += [replace(change, split=truth.split) for change in made] if is_all else made
    found = validate(output, workers=workers).findings
    of_yaml = ordered(f for own in findings for f in own if f.file == str(Path(dataset)))
    if is_all:
        anew = "{} The new data.yaml is written from the categories.".format
        mended = (f for f in of_yaml if f.code in (NAME_ABSENT.code, WRONG_CLASS_COUNT.code))
        changes += [Change(f.code, f.name, None, None, anew(f.message)) for f in mended]
    elif is_yaml(dataset):  # it is not copied, so its own defects all remain
        found += of_yaml
    remaining = [finding for finding in found if finding.severity != "info"]
    return Repair(output, changes, remaining, ALL if is_all else truths[0].split)


def _copy(
    truth: Source,
    findings: list[Finding],
    choices: Choices,
    output: Path,
    overwrite: bool,
    workers: int | None,
    progress: Progress | None,
) -> list[Change]:
    # Without masks or categories there is nothing to mend by.
    if truth.folder is None or not len(truth.categories) or not len(truth):
        refuse(findings)
    # Not PanopticWriter itself, which refuses the defects that a copy must keep in view.
    with staged_dataset(output, overwrite=overwrite) as (main, folder):
        copy = Copy(truth, findings, choices, folder)
        changes = copy.mend_lists()
        parts = map_batches(copy.mend_batch, truth, workers=workers, progress=progress)
        with contextlib.closing(parts):
            changes += [change for part in parts for change in part]
        write_durably(main, json_text(copy.file.document).encode())
    return changes
