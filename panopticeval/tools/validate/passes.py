"""Read the masks of each split and of the predictions once, and apply the checks to them."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Reporter
from panopticeval.checks.hints import check_matchable
from panopticeval.checks.segments import check_entries_alone
from panopticeval.checks.tracks import check_tracks
from panopticeval.core.runs import Runs
from panopticeval.core.tables import SEGMENT, Ragged
from panopticeval.data.batches import map_batches
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading
from panopticeval.io.files import is_folder
from panopticeval.scoring.counts import report_sizes
from panopticeval.tools.validate import portability, records
from panopticeval.tools.validate.every_split import Opened
from panopticeval.tools.validate.files_on_disk import check_orphans, size_against
from panopticeval.tools.validate.masks import inspect_batch, photographs_to_check
from panopticeval.typedefs import Array


class Pass:
    """The masks of a truth, or of predictions against it, and what reading them showed."""

    def __init__(self, dataset: Dataset, findings: list[Finding]) -> None:
        self.opened = dataset
        self.dataset = dataset  # once its masks are read, it has a segment table in any format
        self.report = dataset.reporter(findings)
        self.shapes = np.zeros((0, 2), np.int64)  # of each image; 0 where it was not read
        self.fingerprints: list[bytes | None] = []

    def read_masks(self, with_fingerprints: bool, run: Run) -> None:
        dataset, report = self.dataset, self.report
        present = list(filter(is_folder, dataset.image_folders))
        for folder in set(dataset.image_folders) - set(present):
            report.about(folder)(rules.NO_PHOTOGRAPHS, "there is no such folder.")
        is_panoptic = dataset.file is not None
        work = partial(inspect_batch, is_panoptic, with_fingerprints and dataset.side == "gt")
        column = photographs_to_check(dataset, wanted=bool(present))
        outcomes = list(map_batches(work, [dataset], run, column=column))
        for outcome in outcomes:
            report.findings += outcome.findings
            self.fingerprints += outcome.fingerprints
        self.shapes = np.concatenate([self.shapes, *(outcome.shapes for outcome in outcomes)])
        if dataset.masks.segments is None:  # only the pixels told
            none = Ragged(np.empty(0, SEGMENT), np.zeros(1, np.int64))
            segments = Ragged.join([none, *(outcome.listed for outcome in outcomes)])
            self.dataset = replace(dataset, masks=replace(dataset.masks, segments=segments))

    def check_entries(self) -> None:
        dataset, report = self.dataset, self.report
        segments, images, categories = records.listed(dataset), dataset.images, dataset.categories
        if dataset.file is not None:
            portability.check_json(dataset.file, report)
            portability.check_spellings(dataset, report)
            details = records.details(dataset)
            records.check_segment_kinds(segments, details, images.ids, categories, report)
            for at in np.flatnonzero(~self.shapes.any(axis=1)).tolist():
                check_entries_alone(segments.part(at), images.ids[at], categories.is_stuff, report)
        if images.videos is not None:
            check_tracks(segments, images.ids, images.videos, categories.names, report)


def check_passes(
    passes: list[Pass], opened: Opened, reading: Reading, ignored: set[str], run: Run
) -> None:
    splits = [one for one in passes if one.dataset.side == "gt"]
    sizes = [len(one.dataset) for one in passes]
    seeks_twins = len(splits) > 1 and rules.TWIN_IN_TWO_SPLITS.code not in ignored
    has_photographs = any(is_folder(f) for truth in opened.truths for f in truth.image_folders)
    photographs = sum(sizes[: len(splits)]) if seeks_twins and has_photographs else 0
    *for_masks, for_photographs = run.passes([*sizes, photographs])
    for one, own in zip(passes, for_masks, strict=True):
        one.read_masks(len(splits) > 1, own)
    scored = next((one for one in splits if one.opened is opened.scored), None)
    for one in passes:
        dataset = one.dataset
        one.check_entries()
        if dataset.side == "gt":
            _check_truth(one)
        elif scored is not None:
            _compare_sizes(scored, one)
        is_whole = dataset.file is not None and reading.keep_images is None
        if is_whole and os.path.realpath(dataset.masks.folder or "") not in opened.unopened_folders:
            check_orphans(dataset, [each.dataset for each in passes if each is not one], one.report)
    if len(splits) > 1:
        from panopticeval.tools.twins import picture_keys
        from panopticeval.tools.validate.across_splits import compare_categories, compare_images

        report, truths = Reporter(run.findings), [one.dataset for one in splits]
        compare_categories(truths, report)
        pictures = partial(picture_keys, run=for_photographs) if seeks_twins else None
        compare_images(truths, [one.fingerprints for one in splits], pictures, report)


def _check_truth(one: Pass) -> None:
    truth, report, shapes = one.dataset, one.report, one.shapes
    if truth.file is not None and not truth.file.is_annotated:
        one.shapes = records.check_images(truth.file, truth.images.ids, report)
        return
    records.check_categories(truth, report)
    records.check_truth_entries(truth, report)
    categories = truth.categories
    if len(categories) and len(shapes) and shapes.all():
        segments = records.listed(truth)
        check_matchable(segments, categories.is_stuff, categories.is_background, report)
    if truth.file is None:
        sizes = [(r.get("height") or 0, r.get("width") or 0) for r in truth.images.records]
        declared = np.array(sizes, np.int64).reshape(-1, 2)
    else:
        portability.check_truth_types(truth.file, report)
        declared = records.check_images(truth.file, truth.images.ids, report)
    for at in _differing(shapes, declared):
        message = size_against(tuple(shapes[at]), tuple(declared[at]), "images says")
        about_mask = report.about(truth.masks.path(at) or truth.path)
        about_mask(rules.WRONG_IMAGE_SIZE, message, truth.images.ids[at])


def _compare_sizes(gt: Pass, pred: Pass) -> None:
    for at in _differing(gt.shapes, pred.shapes):
        truth, guess = (Runs.filled(tuple(one.shapes[at].tolist())) for one in (gt, pred))
        report = pred.report.about(pred.dataset.masks.path(at) or pred.dataset.path)
        report_sizes(truth, guess, gt.dataset.images.ids[at], report)


def _differing(shapes: Array, others: Array) -> list[int]:
    """The rows that differ in a side that both know."""
    return np.flatnonzero(((shapes != others) & (shapes > 0) & (others > 0)).any(axis=1)).tolist()
