"""Read the masks of each split and of the predictions once, and apply the checks to them."""

from __future__ import annotations

import os
from concurrent.futures import Executor
from functools import partial

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import (
    Finding,
    Reporter,
)
from panopticeval.checks.hints import check_matchable
from panopticeval.checks.segments import check_entries_alone
from panopticeval.checks.tracks import check_tracks
from panopticeval.core.runs import Runs
from panopticeval.core.tables import SEGMENT, Ragged
from panopticeval.data.batches import map_batches
from panopticeval.formats.source import Source
from panopticeval.io.files import is_folder
from panopticeval.io.workers import progress_parts
from panopticeval.schema.reading import Reading
from panopticeval.scoring.counts import report_sizes
from panopticeval.tools.validate import portability, records
from panopticeval.tools.validate.every_split import Opened
from panopticeval.tools.validate.masks import Beside, inspect_batch
from panopticeval.tools.validate.orphans import check_orphans
from panopticeval.tools.validate.photograph_headers import size_against
from panopticeval.typedefs import Array, Progress


class Pass:
    """The masks of a truth, or of predictions against it, and what reading them showed."""

    def __init__(self, source: Source, findings: list[Finding]) -> None:
        self.source, self.report = source, source.reporter(findings)
        self.shapes = np.zeros((0, 2), np.int64)  # of each image; 0 where it was not read
        self.fingerprints: list[bytes | None] = []

    def read_masks(
        self,
        fingerprints: bool,
        workers: int | None,
        executor: Executor | None,
        progress: Progress | None,
    ) -> None:
        source, report = self.source, self.report
        present = list(filter(is_folder, source.image_folders))
        for folder in set(source.image_folders) - set(present):
            report.about(folder)(rules.NO_PHOTOGRAPHS, "there is no such folder.")
        beside = Beside.of(source, photographs=bool(present))
        work = partial(inspect_batch, fingerprints and source.side == "gt")
        outcomes = list(
            map_batches(
                work,
                source,
                beside=beside.part,
                workers=workers,
                executor=executor,
                progress=progress,
                forkable=True,
            )
        )
        for outcome in outcomes:
            report.findings += outcome.findings
            self.fingerprints += outcome.fingerprints
        self.shapes = np.concatenate([self.shapes, *(outcome.shapes for outcome in outcomes)])
        if source.segments is None:  # only the pixels told
            none = Ragged(np.empty(0, SEGMENT), np.zeros(1, np.int64))
            source.segments = Ragged.join([none, *(outcome.listed for outcome in outcomes)])

    def check_entries(self) -> None:
        source, report, segments = self.source, self.report, records.listed(self.source)
        if source.file is not None:
            portability.check_json(source.file, report)
            details = source.file.details.take(source.places).rows
            records.check_segment_kinds(
                segments, details, source.image_ids, source.categories, report
            )
            is_stuff = source.categories.is_stuff
            for at in np.flatnonzero(~self.shapes.any(axis=1)).tolist():
                check_entries_alone(segments.part(at), source.image_ids[at], is_stuff, report)
        if source.videos is not None:
            check_tracks(segments, source.image_ids, source.videos, source.categories.names, report)


def check_passes(
    passes: list[Pass],
    opened: Opened,
    reading: Reading,
    ignored: set[str],
    workers: int | None,
    executor: Executor | None,
    progress: Progress | None,
) -> None:
    splits = [one for one in passes if one.source.side == "gt"]
    sizes = [len(one.source) for one in passes]
    compares = len(splits) > 1 and rules.TWIN_IN_TWO_SPLITS.code not in ignored
    pictured = compares and any(is_folder(f) for t in opened.truths for f in t.image_folders)
    *steps, last_step = progress_parts(progress, [*sizes, sum(sizes[: len(splits)]) * pictured])
    for one, advance in zip(passes, steps, strict=True):
        one.read_masks(len(splits) > 1, workers, executor, advance)
    for one in passes:
        source = one.source
        one.check_entries()
        if source.side == "gt":
            _check_truth(one)
        elif scored := next((other for other in splits if other.source is opened.scored), None):
            _compare_sizes(scored, one)
        is_whole = source.file is not None and reading.keep_images is None
        if is_whole and os.path.realpath(source.folder or "") not in opened.unopened_folders:
            check_orphans(source, [each.source for each in passes if each is not one], one.report)
    if len(splits) > 1:
        from panopticeval.tools.twins.by_look import picture_keys
        from panopticeval.tools.validate.across_splits import compare_categories, compare_images

        report = Reporter(splits[0].report.findings)
        compare_categories(opened.truths, report)
        pictures = partial(picture_keys, workers=workers, executor=executor, progress=last_step)
        masks = [one.fingerprints for one in splits]
        compare_images(opened.truths, masks, pictures if compares else None, report)


def _check_truth(one: Pass) -> None:
    truth, report, shapes = one.source, one.report, one.shapes
    if truth.file is not None and not truth.file.is_annotated:
        one.shapes = records.check_images(truth.file, report)[truth.places]
        return
    records.check_categories(truth, report)
    records.check_truth_entries(truth, report)
    if len(categories := truth.categories) and len(shapes) and shapes.all():
        segments = records.listed(truth)
        check_matchable(segments, categories.is_stuff, categories.is_background, report)
    if truth.file is None:
        sizes = [
            [truth.image(at).get(k) or 0 for k in ("height", "width")] for at in range(len(truth))
        ]
        declared = np.array(sizes, np.int64).reshape(-1, 2)
    else:
        portability.check_truth_types(truth.file, report)
        declared = records.check_images(truth.file, report)[truth.places]
    for at in _differing(shapes, declared):
        message = size_against(tuple(shapes[at]), tuple(declared[at]), "images says")
        about_mask = report.about(truth.mask_path(at) or truth.path)
        about_mask(rules.WRONG_IMAGE_SIZE, message, truth.image_ids[at])


def _compare_sizes(gt: Pass, pred: Pass) -> None:
    for at in _differing(gt.shapes, pred.shapes):
        blanks = (Runs.filled(tuple(one.shapes[at].tolist())) for one in (gt, pred))
        report = pred.report.about(pred.source.mask_path(at) or pred.source.path)
        report_sizes(next(blanks), next(blanks), gt.source.image_ids[at], report)


def _differing(shapes: Array, others: Array) -> list[int]:
    """The rows that differ in a side that both know."""
    return np.flatnonzero(((shapes != others) & (shapes > 0) & (others > 0)).any(axis=1)).tolist()
