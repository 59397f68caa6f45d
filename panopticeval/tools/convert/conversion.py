"""Convert between formats: an opened source's images, into a sink."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks import rules
from panopticeval.checks.findings import (
    Finding,
    PanopticEvalError,
    Refused,
    describe,
    refuse,
    settle,
)
from panopticeval.data.batches import as_checked_panoptic, map_batches, read_batch
from panopticeval.data.opening import all_refusals, open_truth
from panopticeval.formats import FORMATS, WRITABLE
from panopticeval.formats.journal import Journal, Loss
from panopticeval.formats.plan import BACKGROUND
from panopticeval.formats.source import Sink, Source
from panopticeval.io.files import is_yaml
from panopticeval.io.outputs import together
from panopticeval.io.saving import Savable
from panopticeval.schema.reading import FormatKeywords, Ids, ImagesKeyword, Reading, Writing
from panopticeval.text import some
from panopticeval.tools.convert.dropping import without_dropped
from panopticeval.tools.convert.naming import name_masks_apart, name_photographs
from panopticeval.typedefs import Progress, Record, StrPath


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

    def to_dict(self) -> dict[str, Any]:
        document = {"format_version": 1, **vars(self), "path": str(self.path)}
        document["losses"] = {cause: loss._asdict() for cause, loss in self.losses.items()}
        document["notices"] = [notice.to_dict() for notice in self.notices]
        return document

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
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[ConvertKeywords],
) -> Conversion:
    """Convert the dataset or predictions at `src`, and write `dst` whole or not at all.

    The formats and `options` are those of the command, with `overwrite` for --force. Raises
    `Refused`, listing the defects, where the result would be wrong.
    """
    writing = Writing.parse(options, to_format=to_format)
    if to_format not in WRITABLE:
        raise PanopticEvalError(f"There is no format {to_format!r}. Written: {some(WRITABLE, 99)}.")
    for name, needed in (("results", "instances"), ("data_yaml", "panoptic")):
        if getattr(writing, name) and to_format != needed:
            raise PanopticEvalError(f"--{name.replace('_', '-')} needs --to {needed}.")
    given: dict[str, Any] = {**options, "from_format": from_format}
    takes = FORMATS[from_format].options if from_format in FORMATS else ()
    if "zero" in takes and to_format != "panoptic" and not given.get("background"):
        given["zero"] = given.get("zero") or "void"  # those formats have no category for it
    if to_format in ("semantic", "two-channel") and ("void" not in takes or given.get("category")):
        given["void"] = None  # it is the output's
    if writing.data_yaml and "split" not in takes and not _names_yaml(src, given):
        given["split"] = None  # it is the output's
    reading = Reading.parse(
        given,
        gt_dir=options.get("mask_dir"),
        join_stuff=options.get("merge_stuff"),
        is_prediction=options.get("predictions"),
        needs_isthing=to_format == "panoptic",
        keep_document=True,
    )
    findings: list[Finding] = []
    with all_refusals(findings):
        source = open_truth(src, reading, findings)
    source.split = options.get("split") or source.split
    return write_source(source, findings, Path(dst), writing, workers, progress)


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
    total, found, segments = Journal(source.reporter(findings)), 0, 0
    source = name_photographs(source, total.report)
    if writing.to_format != "instances":
        source = name_masks_apart(source)
    writer = importlib.import_module(f"panopticeval.{FORMATS[writing.to_format].writer}")
    with (
        _data_yaml(path, source, writing),
        writer.open_sink(path, source, writing, total.report) as sink,
        # Closed first, so that no thread still writes when a failed output is removed.
        contextlib.closing(
            map_batches(partial(_write, sink, writing), source, workers=workers, progress=progress)
        ) as parts,
    ):
        for part in parts:
            total.add(part.journal)
            found, segments = found + part.found, segments + part.segments
            if sink.collect is not None:
                sink.collect(part.written)
        if total.unstored:
            message = f"{some(sorted(total.unstored), 20)} could not be written to {path}."
            total.report(rules.NOT_STORED, message)
        notices = settle(findings)
        if not found:
            reasons = f"\n{describe(notices)}" if notices else ""
            raise PanopticEvalError(
                f"No image has any segment, so {path} was not written.{reasons}"
            )
    losses, records = dict(sorted(total.losses.items())), source.categories.coco_records()
    return Conversion(path, len(source), segments, records, sink.void, losses, notices)


@contextlib.contextmanager
def _data_yaml(path: Path, source: Source, writing: Writing) -> Iterator[None]:
    """Stage the data.yaml, if one was asked for, to appear with the dataset that it names."""
    with together():
        if writing.data_yaml is not None:
            from panopticeval.tools.convert.yaml_writing import write_data_yaml

            write_data_yaml(writing.data_yaml, path, source, overwrite=writing.overwrite)
        yield


class _Part(NamedTuple):
    found: int  # segments other than a background
    segments: int
    written: list[Any]
    journal: Journal


def _write(sink: Sink, writing: Writing, batch: Source) -> _Part:
    journal, written, found, segments = Journal(batch.reporter([])), [], 0, 0
    ids, filled = batch.categories.ids, (batch.plan.background, batch.plan.targets.get(BACKGROUND))
    is_filled = np.isin(ids, [i for i in filled if i is not None])
    for at, listing in enumerate(read_batch(batch, journal)):
        if listing is None:
            continue
        journal.image_id = batch.image_ids[at]
        try:
            panoptic = as_checked_panoptic(batch, at, listing, ids, journal.report)
            journal.check_size(batch.image(at), panoptic.shape)
            kept = panoptic
            if writing.min_score is not None or writing.min_area:
                kept = without_dropped(panoptic, batch.categories, writing, journal)
            written.append(sink.write(batch, at, kept, journal))
        except Refused as error:  # go on, so that one run lists every defective image
            journal.report.findings += error.findings
            continue
        segments += len(kept.segment_ids)
        found += len(panoptic.segment_ids) - int(is_filled[listing.segments["category"]].sum())
    return _Part(found, segments, written, journal)
