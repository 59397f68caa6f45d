"""The one way in: a truth in any format, and predictions that follow it image for image."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path

from panopticeval.calls import note_inputs
from panopticeval.checks.findings import PanopticEvalError, Reporter, Side
from panopticeval.checks.remedies import DIR, Option, Phrase
from panopticeval.data.asking import asking_once
from panopticeval.data.batches import read_image
from panopticeval.data.describing import describe
from panopticeval.data.own_files import check_own_files, without_the_truths_masks
from panopticeval.data.pairing import Pairing, pair_predictions
from panopticeval.data.prediction_remap import remapped_predictions
from panopticeval.data.results_lists import results_for_list, results_for_truth
from panopticeval.data.run import Run
from panopticeval.data.selection import select_images
from panopticeval.data.truth_remap import remapped_truth
from panopticeval.formats import FORMATS, Format
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.images import other_keys
from panopticeval.formats.photographs import usual_folders
from panopticeval.formats.reading import Found, Reading
from panopticeval.formats.recognition import recognise
from panopticeval.formats.recognition.survey import is_split_folder, split_in
from panopticeval.io.archives import in_archive
from panopticeval.io.files import (
    collector_paused,
    files_in,
    is_file,
    is_folder,
    is_yaml,
    naming_if_out_of_memory,
)
from panopticeval.schema.coco import ARBITRARY_ORDER_KEY
from panopticeval.schema.options import Missing
from panopticeval.text import some
from panopticeval.typedefs import StrPath

_PARTICULAR = {option for kind in FORMATS.values() for option in kind.options} - {"split"}


def open_truth(
    path: StrPath,
    reading: Reading,
    run: Run,
    *,
    with_predictions: bool = False,
    pred: StrPath | None = None,
) -> Dataset:
    """Open a dataset, or one of its splits, and add its defects to the run's findings.

    Raises Refused only where nothing can be read; that finding is added too. A question about it
    comes with those about `pred`, the predictions that are to be opened next.
    """
    with asking_about(path, reading, with_predictions=with_predictions, pred=pred):
        truth, own = _open_truth(as_path(path), reading, run, with_predictions)
    describe(truth, own)
    return truth


def recognised(
    path: StrPath, reading: Reading, *, is_second: bool = False, pred: StrPath | None = None
) -> Reading:
    """The reading, once it knows what the path holds. A second input is in the format that was
    named for the first only where it fits that. `pred` is as for `open_truth`."""
    with asking_about(path, reading, with_predictions=True, pred=pred):
        found = recognise(as_path(path), reading, Reporter([], "gt", path), is_second=is_second)
    return replace(reading, found=found)


def asking_about(
    path: StrPath, reading: Reading, *, with_predictions: bool = False, pred: StrPath | None = None
) -> AbstractContextManager[None]:
    """A question that the block asks comes with those that opening these inputs would add."""
    paths: dict[Side, Path] = {"gt": as_path(path)}
    if pred is not None:
        paths["pred"] = as_path(pred)
    return asking_once(partial(_open_again, with_predictions), paths, reading)


def _open_again(
    with_predictions: bool, paths: Mapping[Side, Path], reading: Reading, run: Run
) -> list[Dataset]:
    truth, _ = _open_truth(paths["gt"], reading, run, with_predictions)
    if "pred" not in paths:
        return [truth]
    return [truth, _open_predictions(paths["pred"], truth, reading, run, "skip")[0].pred]


def _open_truth(
    path: Path, reading: Reading, run: Run, with_predictions: bool
) -> tuple[Dataset, Reading]:
    found = recognise(path, reading, Reporter(run.findings, "gt", path))
    reading = replace(reading, found=found, workers=run.workers)
    _check_options(found, reading, with_predictions)
    reading = reading.with_options(**found.options)
    split, place = _split_of(found, reading.split)
    report = Reporter(run.findings, "gt", place)
    if is_yaml(place) and not reading.format.is_folder:
        dataset = _open_split(place, reading, report)
    elif split is None:
        dataset = open_files(place, reading, report)
    else:
        dataset = open_files(place, reading.with_options(split=None), report)
        reading = reading.with_options(split=split)
    if not dataset.image_folders and not is_yaml(place) and not reading.for_benchmark:
        folders = usual_folders(dataset.path, dataset.images, dataset.masks.path)
        dataset = replace(dataset, image_folders=folders)
    return prepare(replace(dataset, named=found.given, found=found), reading, run), reading


def _split_of(found: Found, asked: str | None) -> tuple[str | None, Path]:
    """Of splits that lie apart: the one that was asked for, or the only one, or val."""
    names = list(found.splits)
    if not names:
        return None, found.path
    if asked is None:
        chosen = names[0] if len(names) == 1 else "val"
    else:
        chosen = asked if not is_split_folder(asked) else split_in(asked) or asked
    if chosen in names:
        return chosen, found.splits[chosen]
    remedies = [Phrase(f"For {name}, pass ", Option("split", name), ".") for name in names]
    problem = f"has no split {asked!r}; it has" if asked else "holds the splits"
    raise PanopticEvalError(f"{found.given} {problem} {some(names)}.", *remedies)


def prepare(dataset: Dataset, reading: Reading, run: Run) -> Dataset:
    """Apply to what a format opened the options that all formats share."""
    report, references = dataset.reporter(run.findings), None
    if reading.categories is not None or reading.images is not None:
        from panopticeval.data.references import read_references

        references = read_references(reading)
        inputs = [*dataset.inputs, *references.inputs]
        extra = other_keys(references.extra, (ARBITRARY_ORDER_KEY,)) | dataset.extra
        dataset = replace(dataset, extra=extra, inputs=inputs)
    if reading.output_needs is not None and reading.output_needs.is_prediction:
        dataset = replace(dataset, side="pred")
    if reading.image_dir is not None:
        if not is_folder(reading.image_dir):  # a typo must not pass for absent photographs
            raise PanopticEvalError(f"There is no folder {reading.image_dir} of photographs.")
        dataset = replace(dataset, image_folders=[reading.image_dir])
    dataset = replace(dataset, split=reading.split or dataset.split)
    listed = references.images if references else None
    if references is not None:
        dataset = results_for_list(dataset, references, reading, report)
    dataset = select_images(dataset, listed, reading.keep_images, report)
    dataset = remapped_truth(dataset, references, reading, report)
    note_inputs(dataset.files_later())
    return dataset


def open_predictions(
    path: StrPath, truth: Dataset, reading: Reading, run: Run, missing: Missing = "error"
) -> Pairing:
    """As `open_truth`. `reading` is the truth's."""
    with asking_about(truth.named or truth.path, reading, with_predictions=True, pred=path):
        pairing, own = _open_predictions(as_path(path), truth, reading, run, missing)
    describe(pairing.pred, own)
    return pairing


def _open_predictions(
    path: Path, truth: Dataset, reading: Reading, run: Run, missing: Missing
) -> tuple[Pairing, Reading]:
    own = replace(reading.for_predictions(), workers=run.workers)
    with_classes = own.with_options(class_dir=own.class_dir or reading.class_dir)
    found = recognise(path, with_classes, Reporter(run.findings, "pred", path), truth)
    own = replace(own, found=found).with_options(**found.options)
    truths = truth.found.format_name if truth.found else found.format_name
    _check_offered(reading, [FORMATS[truths], own.format])
    if truths != found.format_name:
        own = own.with_options(from_ids=None)
    if reading.class_dir and not own.class_dir and "class_dir" in own.format.options:
        raise PanopticEvalError(
            Phrase(Option("class_dir"), " holds the truth's classes."),
            Phrase("Name the predicted ones with ", Option("pred_class_dir", DIR), "."),
        )
    pred = _open_like(truth, found, own, run)
    note_inputs(pred.files_later())
    # The photographs are the truth's.
    pred = replace(pred, side="pred", image_folders=(), found=found)
    report = pred.reporter(run.findings)
    pred = without_the_truths_masks(pred, truth, own, report)
    if _is_one_mask(pred) and _is_one_mask(truth):  # they are a pair, whatever their names
        names = truth.images.mask_names
        pred = replace(pred, images=replace(pred.images, ids=truth.images.ids, mask_names=names))
    pred = results_for_truth(pred, truth, reading, report)
    pred, positions = pair_predictions(pred, truth, missing, report, may_be_part=own.chooses_images)
    check_own_files(path, pred, truth, own)
    pred, id_reading = remapped_predictions(pred, truth, own, report)
    return Pairing(truth, _with_sizes(pred, truth), positions, id_reading), own


def _open_like(truth: Dataset, found: Found, reading: Reading, run: Run) -> Dataset:
    """Of predictions that have splits, those of the truth's."""
    split, place = _split_of(found, truth.split if len(found.splits) > 1 else None)
    if split is not None:
        reading = reading.with_options(split=None)
    return open_files(place, reading, Reporter(run.findings, "pred", place))


def _is_one_mask(dataset: Dataset) -> bool:
    """Whether the user named one image's own file."""
    found = dataset.found
    if found is None or len(dataset) != 1 or FORMATS[found.format_name].marks:
        return False
    return is_file(found.path) and not is_yaml(found.path)


def open_files(path: Path, reading: Reading, report: Reporter) -> Dataset:
    """What a format makes of a file, a folder or a ZIP, before any option is applied."""
    place = in_archive(path)
    if place is not None and not place.name:
        path = _zipped_folder(path)
    with naming_if_out_of_memory(path), collector_paused():
        return reading.format.module.open_dataset(path, reading, report.about(path))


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


def _zipped_folder(archive: Path) -> Path:
    tops = {name.rpartition("/")[0].partition("/")[0] for name in files_in(archive)}
    return archive / tops.pop() if len(tops) == 1 else archive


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


def _check_options(found: Found, reading: Reading, with_predictions: bool) -> None:
    """Refuse an option that would do nothing."""
    for name in sorted(reading.options):
        if name.startswith("pred_") and not with_predictions:
            reason = " describes predictions, but none were given."
            raise PanopticEvalError(Phrase(Option(name), reason))
    if reading.pred_from or not with_predictions:  # else the predictions' format may take it
        _check_offered(reading, reading.formats)
    files = (found.path, reading.categories, reading.images)
    has_splits = found.splits or any(isinstance(file, Path) and is_yaml(file) for file in files)
    if reading.split and not has_splits and all("split" not in k.options for k in reading.formats):
        raise PanopticEvalError(
            f"A split can be chosen only in a data.yaml or a folder, and {found.given} has none."
        )


def _check_offered(reading: Reading, formats: list[Format]) -> None:
    offered = {option for kind in formats for option in kind.options}
    for name in sorted(reading.options):
        option = "gt_dir" if name == "pred_dir" else name.removeprefix("pred_")
        if option in _PARTICULAR and option not in offered:
            takers = ", ".join(key for key, kind in FORMATS.items() if option in kind.options)
            raise PanopticEvalError(Phrase(Option(name), f" is only for these formats: {takers}."))
