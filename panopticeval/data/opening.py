"""The one way in: a truth in any format, and predictions that follow it image for image."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from panopticeval.calls import note_inputs
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.data import remapping
from panopticeval.data.batches import read_image
from panopticeval.data.own_files import check_own_files, without_the_truths_masks
from panopticeval.data.pairing import Pairing, pair_predictions
from panopticeval.data.run import Run
from panopticeval.data.selection import select_images
from panopticeval.formats import FORMATS
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.photographs import usual_folders
from panopticeval.formats.reading import Reading
from panopticeval.io.archives import in_archive
from panopticeval.io.files import (
    collector_paused,
    files_in,
    is_folder,
    is_yaml,
    naming_if_out_of_memory,
)
from panopticeval.schema.options import Missing
from panopticeval.typedefs import StrPath

_PARTICULAR = {option for kind in FORMATS.values() for option in kind.options} - {"split"}


def open_truth(
    path: StrPath, reading: Reading, run: Run, *, with_predictions: bool = False
) -> Dataset:
    """Open a dataset, or one split of a data.yaml, and add its defects to the run's findings.

    Raises Refused only where nothing can be read; that finding is added too.
    """
    path = as_path(path)
    report = Reporter(run.findings, "gt", path)
    reading = replace(reading.for_path(path), workers=run.workers)
    _check_options(path, reading, with_predictions)
    if reading.format.is_folder:
        dataset = open_files(path, reading, report)
    elif is_yaml(path):
        dataset = _open_split(path, reading, report)
    else:
        dataset = open_files(path, reading, report)
        dataset = replace(dataset, image_folders=usual_folders(dataset.path, dataset.images))
    return prepare(replace(dataset, named=path), reading, run)


def prepare(dataset: Dataset, reading: Reading, run: Run) -> Dataset:
    """Apply to what a format opened the options that all formats share."""
    report, references = dataset.reporter(run.findings), None
    if reading.categories is not None or reading.images is not None:
        from panopticeval.data.references import read_references

        references = read_references(reading)
        inputs = [*dataset.inputs, *references.inputs]
        dataset = replace(dataset, extra=references.extra | dataset.extra, inputs=inputs)
    if reading.output_needs is not None and reading.output_needs.is_prediction:
        dataset = replace(dataset, side="pred")
    if reading.image_dir is not None:
        if not is_folder(reading.image_dir):  # a typo must not pass for absent photographs
            raise PanopticEvalError(f"There is no folder {reading.image_dir} of photographs.")
        dataset = replace(dataset, image_folders=[reading.image_dir])
    dataset = replace(dataset, split=reading.split or dataset.split)
    listed = references.images if references else None
    dataset = select_images(dataset, listed, reading.keep_images, report)
    dataset = remapping.remapped_truth(dataset, references, reading, report)
    note_inputs(dataset.files_later())
    return dataset


def open_predictions(
    path: StrPath, truth: Dataset, reading: Reading, run: Run, missing: Missing = "error"
) -> Pairing:
    """As `open_truth`. `reading` is the truth's."""
    path = as_path(path)
    own = replace(reading.for_predictions().for_path(path), workers=run.workers)
    if reading.class_dir and not own.class_dir and "class_dir" in own.format.options:
        raise PanopticEvalError(
            Phrase(Option("class_dir"), " holds the truth's classes."),
            Phrase("Name the predicted ones with ", Option("pred_class_dir"), "."),
        )
    pred = open_files(path, own, Reporter(run.findings, "pred", path))
    note_inputs(pred.files_later())
    pred = replace(pred, side="pred", image_folders=())  # the photographs are the truth's
    report = pred.reporter(run.findings)
    pred = without_the_truths_masks(pred, truth, own, report)
    pred, positions = pair_predictions(pred, truth, missing, report, may_be_part=own.chooses_images)
    check_own_files(path, pred, truth, own)
    pred, id_reading = remapping.remapped_predictions(pred, truth, own, report)
    return Pairing(truth, _with_sizes(pred, truth), positions, id_reading)


def open_files(path: Path, reading: Reading, report: Reporter) -> Dataset:
    """What a format makes of a file, a folder or a ZIP, before any option is applied."""
    kind, place = reading.format, in_archive(path)
    if place is not None and not place.name:
        path = _within_archive(path, is_json=not kind.is_folder)
    if not kind.is_folder and is_folder(path):
        from panopticeval.formats.recognition import advice_for_folder

        what = "is a folder" if place is None else "is not one JSON with its masks"
        raise PanopticEvalError(f"{path} {what}.", *advice_for_folder(path, report))
    with naming_if_out_of_memory(path), collector_paused():
        return kind.module.open_dataset(path, reading, report.about(path))


def as_path(given: object) -> Path:
    if not isinstance(given, (str, os.PathLike)):
        raise PanopticEvalError(
            f"Give the path of a file or folder, not a {type(given).__name__}. "
            "PanopticQuality scores masks in memory."
        )
    return Path(given)


def _open_split(path: Path, reading: Reading, report: Reporter) -> Dataset:
    from panopticeval.formats.yaml_config import locate, named_paths, read_data_yaml

    config = read_data_yaml(path, report)
    found = locate(config, path, reading.split, report)
    reading = reading.with_options(gt_dir=reading.gt_dir or found.masks)
    dataset = open_files(found.annotations, reading, report)
    classes = dataset.classes
    if config.names:
        classes = replace(classes, categories=classes.categories.with_names(config.names, report))
    inputs = [*dataset.inputs, *named_paths(config, path)]
    return replace(
        dataset, classes=classes, split=found.name, image_folders=found.images, inputs=inputs
    )


def _within_archive(archive: Path, *, is_json: bool) -> Path:
    """Its one JSON; or, for a format that is a folder, the folder that was zipped."""
    names = files_in(archive)
    if not is_json:
        tops = {name.rpartition("/")[0].partition("/")[0] for name in names}
        return archive / tops.pop() if len(tops) == 1 else archive
    found = [name for name in names if name.lower().endswith(".json")]
    return archive / found[0] if len(found) == 1 else archive


def _with_sizes(pred: Dataset, truth: Dataset) -> Dataset:
    """Fractions of an image need its size, and so does an image without objects. Where nothing
    lists that, the truth's mask has it."""
    masks = pred.masks
    if masks.empty is None and not masks.needs_sizes:
        return pred
    records, contents = list(pred.images.records), list(masks.contents)
    for at, content in enumerate(masks.contents):
        if content is None or {"height", "width"} <= records[at].keys():
            continue
        if content == masks.empty and pred.remap.background is None:
            contents[at] = None  # scoring takes no mask for an empty one
        elif content == masks.empty or masks.needs_sizes:
            mask = read_image(truth, at)
            height, width = (None, None) if mask is None else mask.runs.shape[:2]
            records[at] = records[at] | {"height": height, "width": width}
    images = replace(pred.images, records=records)
    return replace(pred, images=images, masks=replace(masks, contents=contents))


def _check_options(path: Path, reading: Reading, with_predictions: bool) -> None:
    """Refuse an option that would do nothing."""
    offered = {option for kind in reading.formats for option in kind.options}
    for name in sorted(reading.options):
        if name.startswith("pred_") and not with_predictions:
            reason = " describes predictions, but none were given."
            raise PanopticEvalError(Phrase(Option(name), reason))
        option = "gt_dir" if name == "pred_dir" else name.removeprefix("pred_")
        if option in _PARTICULAR and option not in offered:
            parts: list[str | Option] = [Option(name), " needs "]
            for format_name, kind in FORMATS.items():
                if option in kind.options:
                    parts += [Option("from_format", format_name), " or "]
            raise PanopticEvalError(Phrase(*parts[:-1], "."))
    files = (path, reading.categories, reading.images)
    has_splits = any(isinstance(file, Path) and is_yaml(file) for file in files)
    if reading.split and not has_splits and "split" not in offered:
        raise PanopticEvalError(f"A split can be chosen only in a data.yaml, not in {path}.")
