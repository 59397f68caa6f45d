"""Convert between formats: a source's images, through one plan for categories, into a sink."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import json
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import (
    RULES,
    Finding,
    PanopticEvalError,
    Refused,
    Reporter,
    describe,
    refuse,
    settle,
)
from panopticeval.data.image_lists import keep_images, name_masks_apart, name_photographs
from panopticeval.data.planning import Plan, make_plan
from panopticeval.data.references import References, read_references
from panopticeval.formats.source import Ledger, Loss, Sink, Source
from panopticeval.io.outputs import staged, write_durably
from panopticeval.io.workers import chunks, run_jobs, until_stopped
from panopticeval.schema.reading import Request, parse
from panopticeval.text import some
from panopticeval.typedefs import Progress, Record, StrPath

_PNG_REMEDY = "The masks of X.json are sought in X/; name another folder with --mask-dir."


@dataclass(frozen=True)
class Conversion:
    """What was written, and what was lost on the way."""

    path: Path
    images: int
    segments: int
    categories: list[Record]
    void: int | None  # the class of unlabelled pixels, in formats that have one
    losses: dict[str, Loss]  # by cause
    notices: list[Finding]

    def to_json(self) -> str:
        document = {"format_version": 1, **vars(self), "path": str(self.path)}
        document["losses"] = {cause: loss._asdict() for cause, loss in self.losses.items()}
        document["notices"] = [notice.to_dict() for notice in self.notices]
        return json.dumps(document)

    def __repr__(self) -> str:
        counts = f"images={self.images}, segments={self.segments}, notices={len(self.notices)}"
        return f"Conversion({str(self.path)!r}, {counts}, losses={self.losses})"


def convert(
    src: StrPath,
    dst: StrPath,
    from_format: str = "panoptic",
    to_format: str = "panoptic",
    *,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Conversion:
    """Convert the dataset or predictions at `src`, and write `dst` whole or not at all.

    Sources: panoptic, instances, two-channel, cityscapes, label-maps and step. Targets: panoptic,
    instances, semantic and two-channel. `options` are those of the command, with `overwrite` for
    --force. Raises `Refused`, listing the defects, where the result would be wrong.
    """
    request = parse(Request, {**options, "from_format": from_format, "to_format": to_format})
    request.check(Path(src))
    with own_remedies():
        references = read_references(request)
        source = _format(from_format).open_source(Path(src), references, request)
        return run_conversion(source, references, Path(dst), request, workers, progress)


def run_conversion(
    source: Source,
    references: References,
    path: Path,
    request: Request,
    workers: int | None,
    progress: Progress | None,
) -> Conversion:
    """As `convert`, from a source that is open."""
    _complete(source, references, request)
    plan = make_plan(source, references, request)
    total, found, segments, done = Ledger(Reporter(source.findings, "gt", source.path)), 0, 0, 0
    with (
        _data_yaml(path, source, plan, request),
        _format(request.to_format).open_sink(path, source, plan, request) as sink,
        # Closed first, so that no thread still writes when a failed output is removed.
        contextlib.closing(_converted(source, plan, sink, workers)) as parts,
    ):
        for part in parts:
            total.add(part.ledger)
            found, segments, done = found + part.found, segments + part.segments, done + part.images
            if sink.collect is not None:
                sink.collect(part.written)
            if progress is not None:
                progress(done, len(source.pictures))
        if total.unstored:
            message = f"{some(sorted(total.unstored), 20)} could not be written to {path}."
            total.report(rules.NOT_STORED, message)
        notices = list(map(_reworded, settle(source.findings)))
        if not found:
            reasons = f"\n{describe(notices)}" if notices else ""
            raise PanopticEvalError(
                f"No image has any segment, so {path} was not written.{reasons}"
            )
    losses = dict(sorted(total.losses.items()))
    return Conversion(path, done, segments, plan.catalogue.records, sink.void, losses, notices)


@contextlib.contextmanager
def own_remedies() -> Iterator[None]:
    """Rules that are shared with `score` must not advise its options."""
    try:
        yield
    except Refused as error:
        raise Refused(list(map(_reworded, error.findings))) from None


def _reworded(finding: Finding) -> Finding:
    rule = RULES[finding.code]
    if not finding.remedy.startswith(rule.remedy):  # a known cause has its own
        return finding
    return dataclasses.replace(
        finding, remedy=_PNG_REMEDY if rule is rules.PNG_ABSENT else rule.remedy
    )


def _format(name: str) -> ModuleType:
    module = {"panoptic": "coco_panoptic.reader", "semantic": "semantic_maps"}.get(
        name, name.replace("-", "_")
    )
    return importlib.import_module(f"panopticeval.formats.{module}")


def _complete(source: Source, references: References, request: Request) -> None:
    """Add to a source what the options say about it."""
    source.inputs += [source.path, *references.inputs, *request.inputs]
    source.extra = references.extra | source.extra
    source.image_folder = request.image_dir or source.image_folder
    source.split = request.split or source.split
    if not source.pictures:
        raise PanopticEvalError(f"{source.path} holds no images or annotations.")
    if request.keep_images is not None:
        source.pictures = keep_images(source.pictures, request.keep_images)
    if request.image_dir is not None:
        report = Reporter(source.findings)
        source.pictures = name_photographs(source.pictures, request.image_dir, report)
    if request.to_format != "instances":
        source.pictures = name_masks_apart(source.pictures)
    refuse(source.findings)


@contextlib.contextmanager
def _data_yaml(path: Path, source: Source, plan: Plan, request: Request) -> Iterator[None]:
    """Stage the data.yaml, if one was asked for, to appear after the dataset that it names."""
    if request.data_yaml is None:
        yield
        return
    from panopticeval.tools.convert.yaml_writing import data_yaml_text

    split = source.split or "val"
    text = data_yaml_text(request.data_yaml, path, plan.catalogue, split, source.image_folder)
    with staged([request.data_yaml], overwrite=request.overwrite, inputs=source.inputs) as staging:
        write_durably(staging[0], text.encode())
        yield


class _Part(NamedTuple):
    images: int
    found: int  # segments before any background is added
    segments: int
    written: list[Any]
    ledger: Ledger


def _converted(
    source: Source, plan: Plan, sink: Sink, workers: int | None
) -> Generator[_Part, None, None]:
    def work(positions: range) -> _Part:
        ledger, written, found, segments = Ledger(Reporter([], "gt", source.path)), [], 0, 0
        for position in until_stopped(positions):
            picture = source.pictures[position]
            ledger.image_id = picture.image_id
            try:
                panoptic = plan.apply(source.read(picture, plan, ledger), ledger)
                ledger.check_size(picture.image, panoptic.shape)
                found += len(panoptic.segment_ids)
                panoptic = plan.with_background(panoptic)
                written.append(sink.write(picture, panoptic, position, ledger))
                segments += len(panoptic.segment_ids)
            except Refused as error:  # go on, so that one run lists every defective image
                ledger.report.findings += error.findings
        return _Part(len(positions), found, segments, written, ledger)

    yield from run_jobs(work, chunks(len(source.pictures), workers), workers)
