"""The validator's pass over pixels: what a worker does with one batch."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Reporter
from panopticeval.core.counting import Measures, locate
from panopticeval.core.runs import Runs
from panopticeval.core.tables import codes_of
from panopticeval.data.batches import Batch, Measured, check_batch, measure_mask
from panopticeval.tools.validate.photograph_headers import check_photograph
from panopticeval.tools.validate.portability import check_png
from panopticeval.typedefs import Array


@dataclass(frozen=True)
class Job:
    batch: Batch
    boxes: Array | None = None  # as declared, beside the batch's segments; for a truth
    photographs: list[str | None] | None = None
    fingerprints: bool = False


class Outcome(NamedTuple):
    findings: list[Finding]
    shapes: Array  # height and width of each mask, 0 where it could not be read
    fingerprints: list[bytes | None]


def inspect_batch(job: Job) -> Outcome:
    batch = job.batch
    report = Reporter([], batch.side, batch.json_path)
    shapes, measures, fingerprints = [], [], []
    for runs in batch.masks(report):
        shapes.append(None if runs is None else runs.shape)
        measures.append(measure_mask(runs))
        if job.fingerprints:
            fingerprints.append(_fingerprint(runs, measures[-1]))
    for image, (shape, path) in enumerate(zip(shapes, batch.mask_paths, strict=True)):
        image_id, ids = batch.image_ids[image], measures[image].ids
        if shape is not None and path is not None:
            check_png(batch.absolute(path), shape, image_id, report.about(path))
            if len(ids) == 1 and ids[0] == 0 and 0 not in batch.segments.part(image)["id"]:
                report.about(path)(rules.VOID_MASK, "is wholly void.", image_id)
        if job.photographs and (path := job.photographs[image]):
            check_photograph(batch.absolute(path), shape, image_id, report.about(path))
    checked = check_batch(batch, measures, report)
    if job.boxes is not None:
        _check_boxes(batch, job.boxes, checked, report)
    return Outcome(report.findings, np.array([s or (0, 0) for s in shapes]), fingerprints)


def _fingerprint(runs: Runs | None, measured: Measures) -> bytes | None:
    """Equal for masks that differ only in their ids. None for a single colour."""
    if runs is None or len(measured.ids) < 2:
        return None
    parts = (runs.ends, measured.areas, measured.boxes)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).digest()[:16]


def _check_boxes(batch: Batch, declared: Array, checked: Measured, report: Reporter) -> None:
    """Report wrong boxes, and say which wrong areas are those of boxes."""
    listed, found = batch.segments, checked.found
    rows, pixels = locate(listed.rows["id"], listed.offsets, found.rows, found.offsets, 0)
    actual = np.zeros((len(pixels), 4), np.int64)
    actual[rows[rows >= 0]] = checked.boxes[rows >= 0]
    images, ids = listed.images, listed.rows["id"]
    real = (pixels > 0) & (ids > 0)
    wrong = real & (declared != actual).any(axis=1) & ~np.isnan(declared).all(axis=1)
    if wrong.any():  # each entry of a repeated id may describe just its own part
        codes = codes_of(images, ids)
        wrong &= np.bincount(codes)[codes] == 1
    for row in np.flatnonzero(wrong).tolist():
        box, image, segment_id = declared[row], images[row], int(ids[row])
        shown = "[" + ", ".join(f"{value:.12g}" for value in box.tolist()) + "]"
        given = "a bbox that is not four numbers" if np.isinf(box).all() else f"bbox {shown}"
        message = f"id {segment_id} declares {given}, but its pixels span {actual[row].tolist()}."
        cause = _cause_of_box(box, actual[row])
        report(rules.WRONG_BOX, message + cause, batch.image_ids[image], segment_id)

    area = listed.rows["area"]
    of_box = real & (area != pixels) & (area == actual[:, 2] * actual[:, 3])
    places = {(batch.image_ids[images[row]], ids[row]) for row in np.flatnonzero(of_box)}
    for at, finding in enumerate(report.findings if places else ()):
        if (
            finding.code == rules.WRONG_AREA.code
            and (finding.image_id, finding.segment_id) in places
        ):
            message = f"{finding.message} That is the area of its box."
            report.findings[at] = replace(finding, message=message)


def _cause_of_box(declared: Array, actual: Array) -> str:
    (x, y, width, height), given = actual.tolist(), declared.tolist()
    if given in ([x, y, x + width, y + height], [x, y, x + width - 1, y + height - 1]):
        return " It holds the corners x1, y1, x2, y2, not a width and height."
    if given == [x, y, width - 1, height - 1]:
        return " Its width and height leave out the last pixel."
    if given == [y, x, height, width]:
        return " It has x and y swapped."
    if given == [x + width / 2, y + height / 2, width, height]:
        return " It starts with the centre, not the top left corner."
    if all(0 <= value <= 1 for value in given) and any(value % 1 for value in given):
        return " It is in fractions of the image, not in pixels."
    return ""
