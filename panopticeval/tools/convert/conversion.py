"""Convert between formats: an opened source's images, into a sink."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import (
    Finding,
    PanopticEvalError,
    Reporter,
    refuse,
    settle,
)
from panopticeval.data.opening import all_refusals, open_truth
from panopticeval.formats import FOLDERS, FORMATS, WRITABLE
from panopticeval.formats.journal import Journal, Loss
from panopticeval.formats.source import Source
from panopticeval.io.files import is_yaml
from panopticeval.io.outputs import together, together_in
from panopticeval.io.saving import Savable
from panopticeval.io.workers import progress_parts
from panopticeval.schema.reading import FormatKeywords, Ids, ImagesKeyword, Reading, Writing
from panopticeval.text import some
from panopticeval.tools.all_splits import (
    open_all_splits,
    outputs_of_splits,
    report_left_out,
    unlabelled_splits,
    writes_all,
)
from panopticeval.tools.convert.naming import name_masks_apart, name_photographs
from panopticeval.tools.convert.writing import Written, write_images
from panopticeval.typedefs import Progress, Record, StrPath, Trainer

_WITH_BACKGROUND = ("panoptic", "instances")


class ConvertKeywords(FormatKeywords, ImagesKeyword, total=False):
    split: str | None
    mask_dir: StrPath | None
    predictions: bool
    to_ids: Ids
    things_only: bool
    merge_stuff: bool | None
    results: bool
    data_yaml: StrPath | None
    min_score: float | None
    min_area: int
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
    from_format: str = "panoptic",
    to_format: str = "panoptic",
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
    writing = Writing.parse(options, to_format=to_format)
    if to_format not in WRITABLE:
        raise PanopticEvalError(f"There is no format {to_format!r}. Written: {some(WRITABLE, 99)}.")
    for name, needed in (("results", "instances"), ("data_yaml", "panoptic")):
        if getattr(writing, name) and to_format != needed:
            raise PanopticEvalError(f"--{name.replace('_', '-')} needs --to {needed}.")
    if for_trainer not in (None, *get_args(Trainer)):
        raise PanopticEvalError(f"The trainers are {some(get_args(Trainer))}, not {for_trainer!r}.")
    if for_trainer and (to_format != "panoptic" or writing.data_yaml):
        raise PanopticEvalError("--for chooses the files. Leave out --to and --data-yaml.")
    given: dict[str, Any] = {**options, "from_format": from_format}
    takes = FORMATS[from_format].options if from_format in FORMATS else ()
    if "zero" in takes and to_format not in _WITH_BACKGROUND and not given.get("background"):
        given["zero"] = given.get("zero") or "void"  # those formats have no category for it
    if to_format in ("semantic", "two-channel") and ("void" not in takes or given.get("category")):
        given["void"] = None  # it is the output's
    if (writing.data_yaml or for_trainer) and "split" not in takes and not _names_yaml(src, given):
        given["split"] = None  # it is the output's
    reading = Reading.parse(
        given,
        gt_dir=options.get("mask_dir"),
        join_stuff=options.get("merge_stuff"),
        is_prediction=options.get("predictions"),
        needs_isthing=to_format == "panoptic",
        keep_document=True,
    )
    suffix = "" if to_format in (*FOLDERS, "semantic") else ".json"
    if for_trainer:
        name = options.get("split") or "val"
        return _convert_for(for_trainer, src, dst, name, reading, writing, workers, progress)
    if writes_all(src, reading, Path(dst) if suffix else None):
        return _convert_splits(src, Path(dst), suffix, reading, writing, workers, progress)
    findings: list[Finding] = []
    with all_refusals(findings):
        source = open_truth(src, reading, findings)
    source.split = options.get("split") or source.split
    return write_source(source, findings, Path(dst), writing, workers, progress)


def _convert_splits(
    src: StrPath,
    dst: Path,
    suffix: str,
    reading: Reading,
    writing: Writing,
    workers: int | None,
    progress: Progress | None,
) -> Conversion:
    from panopticeval.tools.convert.yaml_writing import write_splits_yaml

    if writing.data_yaml is not None:
        raise PanopticEvalError("All splits get their data.yaml in DST. Leave out --data-yaml.")
    sources = open_all_splits(src, reading, findings := list[Finding]())
    refuse(findings)
    path, outputs = outputs_of_splits(dst, (source.split for source in sources), suffix)
    splits, steps = {}, progress_parts(progress, list(map(len, sources)))
    with together_in(path.parent, dst, overwrite=writing.overwrite):
        unlabelled = unlabelled_splits(src, reading)
        if writing.to_format == "panoptic":
            named = dict(zip(outputs, sources, strict=True))
            write_splits_yaml(path, named, unlabelled, findings, overwrite=writing.overwrite)
        else:
            report_left_out(unlabelled, "this format has no data.yaml", findings)
        for (name, output), source, advance in zip(outputs.items(), sources, steps, strict=True):
            splits[name] = write_source(source, [], output, writing, workers, advance)
    return _summed(path if writing.to_format == "panoptic" else path.parent, splits, findings)


def _convert_for(
    trainer: Trainer,
    src: StrPath,
    dst: StrPath,
    default_split: str,
    reading: Reading,
    writing: Writing,
    workers: int | None,
    progress: Progress | None,
) -> Conversion:
    from panopticeval.tools.convert.for_trainers import write_splits
    from panopticeval.tools.convert.trainer_metadata import write_metadata
    from panopticeval.tools.convert.yaml_writing import write_splits_yaml

    sources = open_all_splits(src, reading, findings := list[Finding]())
    refuse(findings)
    path, outputs = outputs_of_splits(dst, (s.split or default_split for s in sources), ".json")
    steps = progress_parts(progress, list(map(len, sources)))
    with together_in(path.parent, dst, overwrite=writing.overwrite):
        categories, named, parts = write_splits(trainer, sources, outputs, writing, workers, steps)
        unlabelled = unlabelled_splits(src, reading)
        write_splits_yaml(path, named, unlabelled, findings, overwrite=writing.overwrite)
        write_metadata(trainer, path.parent, named, overwrite=writing.overwrite)
    splits, records = {}, categories.coco_records()
    for (name, output), source, part in zip(outputs.items(), sources, parts, strict=True):
        lost = part.journal.losses, settle(part.journal.report.findings)
        splits[name] = Conversion(output, len(source), part.segments, records, None, *lost)
    return _summed(path, splits, findings)


def _summed(path: Path, splits: dict[str, Conversion], findings: list[Finding]) -> Conversion:
    parts, total = splits.values(), Journal(Reporter(findings))
    for part in parts:
        total.add(Journal(Reporter(part.notices), losses=part.losses))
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


def _names_yaml(src: StrPath, given: dict[str, Any]) -> bool:
    files = (src, given.get("categories"), given.get("images"))
    return any(isinstance(file, (str, Path)) and is_yaml(file) for file in files)


def write_source(
    source: Source,
    findings: list[Finding],
    path: Path,
    writing: Writing,
    workers: int | None,
    progress: Progress | None,
) -> Conversion:
    """As `convert`, from a source that is open; `findings` holds what opening it found."""
    refuse(findings)
    if not len(source):
        raise PanopticEvalError(f"{source.path} holds no images or annotations.")
    written = Written(Journal(report := source.reporter(findings)))
    source = name_photographs(source, report)
    if writing.to_format != "instances":
        source = name_masks_apart(source)
    writer = importlib.import_module(f"panopticeval.{FORMATS[writing.to_format].writer}")
    with _data_yaml(path, source, writing), writer.open_sink(path, source, writing, report) as sink:
        write_images(source, sink, source.categories.ids, writing, written, workers, progress)
        notices = written.settle(path)
    losses, records = dict(sorted(written.journal.losses.items())), source.categories.coco_records()
    return Conversion(path, len(source), written.segments, records, sink.void, losses, notices)


@contextlib.contextmanager
def _data_yaml(path: Path, source: Source, writing: Writing) -> Iterator[None]:
    """Stage the data.yaml, if one was asked for, to appear with the dataset that it names."""
    with together():
        if writing.data_yaml is not None:
            from panopticeval.tools.convert.yaml_writing import write_data_yaml

            write_data_yaml(writing.data_yaml, path, source, overwrite=writing.overwrite)
        yield
