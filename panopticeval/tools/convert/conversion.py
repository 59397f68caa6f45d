"""Convert between formats: an opened dataset's images, into a writer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError, Reporter, refuse, settle
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.data.opening import asking_about, open_truth, recognised
from panopticeval.data.run import Run
from panopticeval.data.splits import Splits
from panopticeval.formats import NATIVE, OUTPUT_FORMATS, WRITABLE
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.image_log import ImageLog, Loss
from panopticeval.formats.reading import (
    FormatKeywords,
    ImagesKeyword,
    OutputNeeds,
    Reading,
    SplitKeyword,
)
from panopticeval.formats.writing import Writing
from panopticeval.io.files import is_yaml
from panopticeval.io.outputs import together
from panopticeval.io.saving import Savable
from panopticeval.schema.keywords import declarations, validated
from panopticeval.schema.tool_keywords import ConversionKeywords
from panopticeval.text import some
from panopticeval.tools.convert.naming import with_found_names, with_masks_apart
from panopticeval.tools.convert.transfer import Destination, Written, write_images
from panopticeval.tools.split_folders import split_folder, writes_all
from panopticeval.typedefs import Progress, Record, StrPath, Trainer


class ConvertKeywords(ConversionKeywords, SplitKeyword, FormatKeywords, ImagesKeyword, total=False):
    mask_dir: StrPath | None
    overwrite: bool


@dataclass(frozen=True)
class Conversion(Savable):
    """What was written, and what was lost on the way."""

    path: Path
    images: int
    segments: int
    categories: list[Record]
    void: int | None  # the class of unlabelled pixels, in formats that have one
    losses: dict[str, Loss]  # by cause
    notices: list[Finding]
    splits: dict[str, Conversion] = field(default_factory=dict)  # where all were converted

    def __repr__(self) -> str:
        counts = f"images={self.images}, segments={self.segments}, notices={len(self.notices)}"
        return f"Conversion({str(self.path)!r}, {counts}, losses={self.losses})"


@public
def convert(
    src: StrPath,
    dst: StrPath,
    from_format: str | None = None,
    to_format: str = NATIVE,
    *,
    for_trainer: Trainer | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[ConvertKeywords],
) -> Conversion:
    """Convert the dataset or predictions at `src`, and write `dst` whole or not at all.

    The formats and `options` are those of the command, with `overwrite` for --force. Raises
    `Refused`, listing the defects, where the result would be wrong. With `split="all"`,
    `dst` is a folder for every split of a data.yaml. So it is with `for_trainer`, which adds what
    that trainer needs.
    """
    own = validated(options, declarations(ConversionKeywords))
    reading = Reading.parse(
        {**options, "from_format": from_format, "gt_dir": options.get("mask_dir")}
    )
    writing = _writing(to_format, own, reading.void, for_trainer, bool(options.get("overwrite")))
    needs = OutputNeeds(
        writing.format.needs_isthing,
        own.get("to_ids", "raw"),
        own.get("things_only", False),
        own.get("merge_stuff"),
        own.get("predictions", False),
    )
    names_split = writing.data_yaml is not None or for_trainer is not None
    reading = recognised(src, replace(reading, output_needs=needs, keep_document=True))
    splits = Splits.of(src, _for_output(reading, writing, names_split))
    run, path = Run(workers, progress), Path(dst)
    if for_trainer is not None:
        return _convert_for(for_trainer, splits, path, options.get("split") or "val", writing, run)
    if writes_all(splits, None if writing.format.is_folder else path):
        return _convert_splits(splits, path, writing, run)
    with asking_about(src, splits.reading):
        splits.check_chosen(into_folder=writing.format.is_folder)
    with run.refusing_all():
        dataset = open_truth(src, splits.reading, run)
    dataset = replace(dataset, split=options.get("split") or dataset.split)
    return write_dataset(dataset, path, writing, run)


def _writing(
    to_format: str,
    own: Mapping[str, Any],
    void: int | None,
    trainer: Trainer | None,
    overwrite: bool,
) -> Writing:
    if to_format not in OUTPUT_FORMATS:
        raise PanopticEvalError(f"There is no format {to_format!r}. Written: {some(WRITABLE, 99)}.")
    kind = OUTPUT_FORMATS[to_format]
    for name, other in OUTPUT_FORMATS.items():
        for keyword in other.options:
            if own.get(keyword) and keyword not in kind.options:
                needed = Option("to_format", name)
                raise PanopticEvalError(Phrase(Option(keyword), " needs ", needed, "."))
    if trainer not in (None, *get_args(Trainer)):
        raise PanopticEvalError(f"The trainers are {some(get_args(Trainer))}, not {trainer!r}.")
    if trainer and (kind is not OUTPUT_FORMATS[NATIVE] or "data_yaml" in own):
        raise PanopticEvalError(
            Phrase(Option("for_trainer"), " chooses the files."),
            Phrase("Leave out ", Option("to_format"), " and ", Option("data_yaml"), "."),
        )
    settings = {name: value for name, value in own.items() if name in Writing._fields}
    return Writing(kind, void=void, overwrite=overwrite, **settings)


def _for_output(reading: Reading, writing: Writing, names_split: bool) -> Reading:
    """Some options may be meant for the output, and some outputs change a default."""
    takes, found = reading.format.options, reading.found
    assert found is not None
    if "zero" in takes and writing.format.is_folder and reading.background is None:
        reading = reading.with_options(zero=reading.zero or "void")  # they list no background
    if "void" in writing.format.options and (
        "void" not in takes or reading.category or "category" in found.options
    ):
        reading = reading.with_options(void=None)
    files = (found.path, reading.categories, reading.images)
    has_yaml = any(isinstance(file, Path) and is_yaml(file) for file in files)
    has_splits = "split" in takes or has_yaml or found.splits
    return reading.with_options(split=None) if names_split and not has_splits else reading


def _convert_splits(splits: Splits, dst: Path, writing: Writing, run: Run) -> Conversion:
    if writing.data_yaml is not None:
        remedy = Phrase("Leave out ", Option("data_yaml"), ".")
        raise PanopticEvalError("All splits get their data.yaml in DST.", remedy)
    datasets = splits.open(run)
    refuse(run.findings)
    names = [dataset.split for dataset in datasets]
    suffix = "" if writing.format.is_folder else ".json"
    has_yaml, parts = "data_yaml" in writing.format.options, {}
    with split_folder(dst, names, overwrite=writing.overwrite, suffix=suffix) as folder:
        by_name = dict(zip(folder.paths, datasets, strict=True))
        if has_yaml:
            folder.describe(by_name, splits.unlabelled(), run.findings)
        else:
            for split in splits.unlabelled():
                split.report_left_out("this format has no data.yaml", run.findings)
        for name, own in zip(by_name, run.passes(list(map(len, datasets))), strict=True):
            path = folder.paths[name]
            parts[name] = write_dataset(by_name[name], path, writing, own.with_findings())
    return _summed(folder.data_yaml if has_yaml else folder.data_yaml.parent, parts, run.findings)


def _convert_for(
    trainer: Trainer, splits: Splits, dst: Path, default_split: str, writing: Writing, run: Run
) -> Conversion:
    from panopticeval.tools.convert.for_trainers import write_splits
    from panopticeval.tools.convert.trainer_metadata import write_metadata

    datasets = splits.open(run)
    refuse(run.findings)
    names = [dataset.split or default_split for dataset in datasets]
    with split_folder(dst, names, overwrite=writing.overwrite) as folder:
        as_written, counts = write_splits(trainer, datasets, folder.paths, writing, run)
        folder.describe(as_written, splits.unlabelled(), run.findings)
        write_metadata(trainer, folder.data_yaml.parent, as_written, overwrite=writing.overwrite)
    parts = {}
    for (name, dataset), written in zip(as_written.items(), counts, strict=True):
        notices = settle(written.log.report.findings)
        parts[name] = _conversion(folder.paths[name], dataset, written, None, notices)
    return _summed(folder.data_yaml, parts, run.findings)


def _summed(path: Path, splits: dict[str, Conversion], findings: list[Finding]) -> Conversion:
    parts, total = splits.values(), ImageLog(Reporter(findings))
    for part in parts:
        total.add(ImageLog(Reporter(part.notices), losses=part.losses))
    return Conversion(
        path,
        sum(part.images for part in parts),
        sum(part.segments for part in parts),
        list({record["name"]: record for part in parts for record in part.categories}.values()),
        next(iter(parts)).void,
        dict(sorted(total.losses.items())),
        settle(findings),
        splits,
    )


def write_dataset(dataset: Dataset, path: Path, writing: Writing, run: Run) -> Conversion:
    """As `convert`, from a dataset that is open. The run holds what opening it found."""
    refuse(run.findings)
    if not len(dataset):
        raise PanopticEvalError(f"{dataset.path} holds no images or annotations.")
    written = Written(ImageLog(dataset.reporter(run.findings)))
    images = with_found_names(dataset, written.log.report)
    if writing.format.has_mask_files:
        images = with_masks_apart(images)
    dataset = replace(dataset, images=images)
    with together():
        if writing.data_yaml is not None:
            from panopticeval.tools.convert.yaml_writing import write_data_yaml

            write_data_yaml(writing.data_yaml, path, dataset, overwrite=writing.overwrite)
        with writing.format.module.open_writer(path, dataset, writing) as writer:
            destination = Destination(writer, dataset.categories.ids, images)
            write_images(dataset, destination, writing, written, run)
            notices = written.settle(path)
    return _conversion(path, dataset, written, writer.void, notices)


def _conversion(
    path: Path, dataset: Dataset, written: Written, void: int | None, notices: list[Finding]
) -> Conversion:
    losses, records = dict(sorted(written.log.losses.items())), dataset.categories.coco_records()
    return Conversion(path, len(dataset), written.segments, records, void, losses, notices)
