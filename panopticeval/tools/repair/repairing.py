"""Write a corrected copy of a dataset."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError, ordered, refuse
from panopticeval.checks.rules import NAME_ABSENT, WRONG_CLASS_COUNT
from panopticeval.core.tables import unused_id
from panopticeval.data.batches import map_batches
from panopticeval.data.opening import open_truth, recognised
from panopticeval.data.run import Run
from panopticeval.data.splits import ALL, Splits
from panopticeval.formats.coco_panoptic.writer import staged_dataset
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import DatasetKeywords, OutputNeeds, Reading
from panopticeval.formats.writing import Writing
from panopticeval.io.files import is_yaml
from panopticeval.io.outputs import write_durably
from panopticeval.io.saving import Savable, output_suffix
from panopticeval.tools.convert.conversion import write_dataset
from panopticeval.tools.repair.copying import Copy, copy_batch
from panopticeval.tools.repair.mending import Change, Choices
from panopticeval.tools.split_folders import split_folder, writes_all
from panopticeval.tools.validate.validation import validate
from panopticeval.typedefs import Progress, StrPath

_Mend = Callable[[Dataset, Path, Run], list[Change]]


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
    output, reading = Path(output), recognised(dataset, Reading.parse(options, keep_document=True))
    choices = Choices(void_unlisted, renumber_zero, swap_red_blue, merge_stuff)
    is_altered = reading.alters_categories or reading.keep_images is not None
    if is_altered or not reading.format.is_native:
        if void_unlisted or renumber_zero or swap_red_blue:
            raise PanopticEvalError("Masks are mended only in a panoptic JSON, read as it is.")
        reading = replace(reading, output_needs=OutputNeeds(True, joins_stuff=merge_stuff or None))
    mend = partial(_copy if reading.output_needs is None else _convert, choices, overwrite)
    splits, run = Splits.of(dataset, reading), Run(workers, progress)
    split: str | None
    if writes_all(splits, output):
        output, changes = _repair_splits(splits, output, mend, overwrite, run)
        split, of_yaml = ALL, []
    else:
        output_suffix(output, [".json"])
        with run.refusing_all():
            truth = open_truth(dataset, reading, run)
        changes, split = mend(truth, output, run), truth.split
        # A data.yaml is not copied, so its own defects all remain.
        of_yaml = _about(splits.path, run.findings) if is_yaml(splits.path) else []
    found = validate(output, workers=workers).findings + of_yaml
    remaining = [finding for finding in found if finding.severity != "info"]
    return Repair(output, changes, remaining, split)


def _repair_splits(
    splits: Splits, output: Path, mend: _Mend, overwrite: bool, run: Run
) -> tuple[Path, list[Change]]:
    """Gives the new data.yaml, and what was changed."""
    readings = splits.readings()
    runs = [run.with_findings() for _ in readings]
    truths = []
    for reading, own in zip(readings, runs, strict=True):
        truths += replace(splits, reading=reading).open(own)
    changes = []
    with split_folder(output, [truth.split for truth in truths], overwrite=overwrite) as folder:
        folder.describe(dict(zip(folder.paths, truths, strict=True)), splits.unlabelled(), [])
        passes = run.passes(list(map(len, truths)))
        for truth, name, own, step in zip(truths, folder.paths, runs, passes, strict=True):
            made = mend(truth, folder.paths[name], replace(step, findings=own.findings))
            changes += [replace(change, split=name) for change in made]
    for finding in _about(splits.path, [finding for own in runs for finding in own.findings]):
        if finding.code in (NAME_ABSENT.code, WRONG_CLASS_COUNT.code):
            message = f"{finding.message} The new data.yaml is written from the categories."
            changes.append(Change(finding.code, finding.name, None, None, message))
    return folder.data_yaml, changes


def _about(file: Path, findings: list[Finding]) -> list[Finding]:
    return ordered(finding for finding in findings if finding.file == str(file))


def _convert(_: Choices, overwrite: bool, truth: Dataset, output: Path, run: Run) -> list[Change]:
    notices = write_dataset(truth, output, Writing(overwrite=overwrite), run).notices
    return [Change(n.code, n.name, n.image_id, n.segment_id, n.message) for n in notices]


def _copy(
    choices: Choices, overwrite: bool, truth: Dataset, output: Path, run: Run
) -> list[Change]:
    # Without masks or categories there is nothing to mend by.
    if truth.masks.folder is None or not len(truth.categories) or not len(truth):
        refuse(run.findings)
    if truth.images.videos:
        assert truth.file is not None
        listed = set(truth.file.segments.rows["id"].tolist())
        choices = choices._replace(is_video=True, lowest_new_id=unused_id(listed))
    # Not PanopticWriter itself, which refuses the defects that a copy must keep in view.
    with staged_dataset(output, overwrite=overwrite) as (main, folder):
        copy = Copy(truth, run.findings)
        changes = copy.mend_lists()
        parts = map_batches(partial(copy_batch, choices, folder), [truth], run, column=copy.tasks())
        with contextlib.closing(parts):
            for at, mended in enumerate(itertools.chain.from_iterable(parts)):
                copy.adopt(at, mended)
                changes += mended.changes
        write_durably(main, copy.text().encode())
    return changes
