"""The validator's pass over pixels: what a worker does with one batch."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Reporter
from panopticeval.core.counting import Measures, locate
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Listing, Ragged, codes_of
from panopticeval.data.batches import Measured, measure_batch
from panopticeval.formats.source import Source
from panopticeval.tools.validate.photograph_headers import check_photograph
from panopticeval.tools.validate.portability import check_png
from panopticeval.typedefs import Array


class Beside(NamedTuple):
    """What checking a source's masks needs beyond them."""

    is_panoptic: bool
    details: Ragged | None  # of a truth's entries, where they stay as listed
    photographs: list[str | None] | None

    @classmethod
    def of(cls, source: Source, *, photographs: bool) -> Beside:
        file, is_listed = source.file, source.side == "gt" and source.plan.keeps_segments
        details = file.details.take(source.places) if file and is_listed else None
        paths = map(source.image_path, range(len(source))) if photographs else ()
        return cls(file is not None, details, [str(p) if p else None for p in paths] or None)

    def part(self, span: range) -> Beside:
        details = self.details and self.details.take(np.arange(span.start, span.stop))
        return Beside(
            self.is_panoptic, details, self.photographs and self.photographs[span.start : span.stop]
        )


class Outcome(NamedTuple):
    findings: list[Finding]
    shapes: Array  # height and width of each mask, 0 where it could not be read
    fingerprints: list[bytes | None]
    listed: Ragged


def inspect_batch(with_fingerprints: bool, batch: Source, beside: Beside) -> Outcome:
    report, shapes = batch.reporter([]), np.zeros((len(batch), 2), np.int64)
    fingerprints: list[bytes | None] = [None] * (len(batch) * with_fingerprints)

    def look(at: int, listing: Listing, measured: Measures) -> None:
        shapes[at] = listing.runs.shape
        if with_fingerprints:
            fingerprints[at] = fingerprint(listing.runs, measured)
        if len(measured.ids) == 1 and measured.ids[0] == 0 and 0 not in listing.segments["id"]:
            about_mask = report.about(batch.mask_path(at) or batch.path)
            about_mask(rules.VOID_MASK, "is wholly void.", batch.image_ids[at])

    checked = measure_batch(batch, report, look)
    for at, (image_id, size) in enumerate(zip(batch.image_ids, shapes.tolist(), strict=True)):
        shape = tuple(size) if size[0] else None
        if beside.is_panoptic and shape and (path := batch.mask_path(at)):
            check_png(os.path.join(batch.cwd, path), shape, image_id, report.about(path))
        if beside.photographs and (path := beside.photographs[at]):
            check_photograph(os.path.join(batch.cwd, path), shape, image_id, report.about(path))
        elif beside.photographs:
            message = f"no one photograph can be told by the name {batch.stem(at)!r}."
            report(rules.PHOTOGRAPH_UNREADABLE, message, image_id)
    if beside.details is not None:
        read = np.where(shapes[:, 0], np.arange(len(batch)), -1)
        _check_boxes(batch, beside.details.take(read).rows["box"], checked, report)
    return Outcome(report.findings, shapes, fingerprints, checked.listed)


def fingerprint(runs: Runs, measured: Measures) -> bytes | None:
    """Equal for masks that differ only in their ids. None for a single colour."""
    if len(measured.ids) < 2:
        return None
    parts = (runs.ends, measured.areas, measured.boxes)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).digest()[:16]


def _check_boxes(batch: Source, declared: Array, checked: Measured, report: Reporter) -> None:
    """Report wrong boxes, and say which wrong areas are those of boxes."""
    listed, found = checked.listed, checked.found
    rows, pixels = locate(listed.rows["id"], listed.offsets, found.rows, found.offsets, 0)
    actual = np.zeros((len(pixels), 4), np.int64)
    actual[rows[rows >= 0]] = checked.boxes[rows >= 0]
    images, ids = listed.images, listed.rows["id"]
    real = (pixels > 0) & (ids > 0)
    wrong = real & (declared != actual).any(axis=1) & ~np.isnan(declared).all(axis=1)
    if wrong.any():  # each entry of a repeated id may describe just its own part
        codes = codes_of(images, ids)
        wrong &= np.bincount(codes)[codes] == 1
    causes = {row: _causes(declared[row], actual[row]) for row in np.flatnonzero(wrong).tolist()}
    # At the origin two causes give one box, so the image's other boxes decide.
    votes = Counter((images[row], cause) for row, own in causes.items() for cause in own)
    for row, own in causes.items():
        box, image, segment_id = declared[row], images[row], int(ids[row])
        shown = "[" + ", ".join(f"{value:.12g}" for value in box.tolist()) + "]"
        given = "a bbox that is not four numbers" if np.isinf(box).all() else f"bbox {shown}"
        message = f"id {segment_id} declares {given}, but its pixels span {actual[row].tolist()}."
        cause = max(own, key=lambda cause: votes[image, cause], default="")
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


def _causes(declared: Array, actual: Array) -> list[str]:
    (x, y, width, height), given = actual.tolist(), declared.tolist()
    corners = ([x, y, x + width, y + height], [x, y, x + width - 1, y + height - 1])
    centre = [x + width / 2, y + height / 2, width, height]
    are_fractions = all(0 <= value <= 1 for value in given) and any(value % 1 for value in given)
    fits = {
        " Its width and height leave out the last pixel.": given == [x, y, width - 1, height - 1],
        " It holds the corners x1, y1, x2, y2, not a width and height.": given in corners,
        " It has x and y swapped.": given == [y, x, height, width],
        " It starts with the centre, not the top left corner.": given == centre,
        " It is in fractions of the image, not in pixels.": are_fractions,
    }
    return [cause for cause, does in fits.items() if does]
