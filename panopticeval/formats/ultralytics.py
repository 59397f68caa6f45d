"""The predictions.json of an Ultralytics validation: COCO results whose image ids are the
photographs' stems, and whose classes are places in the model's list of names."""

from __future__ import annotations

import itertools
import posixpath
from dataclasses import replace
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats import instances
from panopticeval.formats.dataset import Classes, Dataset
from panopticeval.formats.instance_files import as_validation_run
from panopticeval.formats.reading import Reading
from panopticeval.io.files import files_in, is_folder
from panopticeval.schema.categories import Categories
from panopticeval.text import some

_USUAL_NAME = "predictions.json"
_WEAK = 0.1


def open_dataset(path: Path, reading: Reading, report: Reporter) -> Dataset:
    file = _file_in(path) if is_folder(path) else path
    dataset = instances.open_dataset(file, reading, report.about(file))
    if dataset.images.has_records:
        raise PanopticEvalError(f"{file} is a COCO dataset, and not a list of predictions.")
    dataset = as_validation_run(dataset)
    if report.side == "pred":  # the truth tells how the classes count
        return dataset
    return replace(dataset, classes=_classes_without_truth(dataset, reading))


def report_weak_masks(pred: Dataset, report: Reporter) -> None:
    """For predictions that are scored without a threshold."""
    placed = itertools.chain.from_iterable(filter(None, pred.masks.contents))
    scores = [record["score"] for _, record in placed if record.get("score") is not None]
    weak = sum(score < _WEAK for score in scores)
    if weak:
        report(rules.WEAK_MASKS, f"masks that score below {_WEAK}: {weak:,} of {len(scores):,}.")


def _file_in(folder: Path) -> Path:
    names = [name for name in files_in(folder) if name.lower().endswith(".json")]
    found = [name for name in names if posixpath.basename(name) == _USUAL_NAME] or names
    if not found:
        remedy = "Ultralytics writes it when it validates with save_json=True."
        raise PanopticEvalError(f"{folder} holds no {_USUAL_NAME}.", remedy)
    if len(found) > 1:
        raise PanopticEvalError(f"{folder} holds {some(found)}.", "Name the one that is meant.")
    return folder / found[0]


def _classes_without_truth(dataset: Dataset, reading: Reading) -> Classes:
    classes = dataset.classes
    used = sorted(classes.used or ())
    if reading.categories is None and reading.images is None:
        records = [{"id": number, "name": str(number), "isthing": 1} for number in used]
        return replace(classes, categories=Categories.from_records(records))
    if reading.from_ids is not None:
        return classes
    first = 0 if 0 in used else 1  # releases up to 8.3.47 count from 0
    for _, record in itertools.chain.from_iterable(dataset.masks.contents):
        record["category_id"] -= first
    return replace(classes, numbering="indices", used={number - first for number in used})
