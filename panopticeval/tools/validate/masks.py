"""The validator's pass over pixels: what a worker does with one batch."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Remedies, Reporter, Rule
from panopticeval.core.counting import Measures, locate
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged, codes_of
from panopticeval.data.batches import Batch
from panopticeval.data.checking import checked_segments, measure_masks
from panopticeval.formats.dataset import Dataset
from panopticeval.tools.validate.files_on_disk import check_photograph
from panopticeval.tools.validate.portability import check_png
from panopticeval.typedefs import Array, ImageId

# An image's photograph: its path; False where none can be told; None where none is looked for.
Photograph = str | Literal[False] | None


def photographs_to_check(dataset: Dataset, *, wanted: bool) -> list[Photograph]:
    if not wanted:
        return [None] * len(dataset)
    paths = map(dataset.image_path, range(len(dataset)))
    return [str(path) if path else False for path in paths]


class Outcome(NamedTuple):
    findings: list[Finding]
    shapes: Array  # height and width of each mask, 0 where it could not be read
    fingerprints: list[bytes | None]
    listed: Ragged


@dataclass
class _ReporterWithBoxes(Reporter):
    """Knows each image's entries and boxes, so it can say when a wrong area is that of a box."""

    images: dict[ImageId | None, tuple[Array, Measures]] = field(default_factory=dict)

    def __call__(
        self,
        rule: Rule,
        message: str,
        image_id: ImageId | None = None,
        segment_id: int | None = None,
        remedy: Remedies | None = None,
        case: str = "",
    ) -> None:
        if rule is rules.WRONG_AREA and self._declares_area_of_box(image_id, segment_id):
            message += " That is the area of its box."
        super().__call__(rule, message, image_id, segment_id, remedy, case)

    def _declares_area_of_box(self, image_id: ImageId | None, segment_id: int | None) -> bool:
        if image_id not in self.images or not segment_id:
            return False
        entries, measured = self.images[image_id]
        declared = entries["area"][entries["id"] == segment_id]
        boxes = measured.boxes[measured.ids == segment_id].tolist()
        return any(width * height in declared for _, _, width, height in boxes)


def inspect_batch(
    is_panoptic: bool, with_fingerprints: bool, batch: Batch, photographs: Sequence[Photograph]
) -> Outcome:
    plain, root = batch.report, batch.report.root
    report = _ReporterWithBoxes(plain.findings, plain.side, plain.file, root)
    # Only a truth's boxes count, and only where its entries stay as listed.
    details = batch.files.details if plain.side == "gt" and batch.remap.keeps_segments else None
    measures, fingerprints = measure_masks(batch.runs), []
    for at, mask in enumerate(batch.masks()):
        image_id, measured, path = batch.images.ids[at], measures.of_image(at), batch.files.path(at)
        photograph, shape = photographs[at], batch.runs.shapes[at]
        if with_fingerprints:
            fingerprints.append(None if mask is None else fingerprint(mask.runs, measured))
        if mask is not None:
            if details is not None:
                report.images[image_id] = (mask.segments, measured)
            if measured.ids.tolist() == [0] and 0 not in mask.segments["id"]:
                batch.about_mask(at)(rules.VOID_MASK, "is wholly void.", image_id)
            if is_panoptic and path:
                check_png(path, mask.runs.shape, image_id, report.about(path))
        if photograph:
            about = report.about(photograph)
            check_photograph(os.path.join(root, photograph), shape, image_id, about)
        elif photograph is False:
            message = f"no one photograph can be told by the name {batch.images.stem(at)!r}."
            report(rules.PHOTOGRAPH_UNREADABLE, message, image_id)
    checked_segments(batch, measures, report)
    shapes = np.array([shape or (0, 0) for shape in batch.runs.shapes], np.int64)
    if details is not None:
        declared = details.rows["box"][shapes[details.images, 0] > 0]
        _check_boxes(batch, declared, measures.found, measures.boxes, report)
    return Outcome(report.findings, shapes, fingerprints, batch.segments)


def fingerprint(runs: Runs, measured: Measures) -> bytes | None:
    """Equal for masks that differ only in their ids. None for a single colour."""
    if len(measured.ids) < 2:
        return None
    parts = (runs.ends, measured.areas, measured.boxes)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).digest()[:16]


def _check_boxes(
    batch: Batch, declared: Array, found: Ragged, boxes: Array, report: Reporter
) -> None:
    """Report wrong boxes, each with its likely cause."""
    listed = batch.segments
    rows, pixels = locate(listed.rows["id"], listed.offsets, found.rows, found.offsets, 0)
    actual = np.zeros((len(pixels), 4), np.int64)
    actual[rows[rows >= 0]] = boxes[rows >= 0]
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
        report(rules.WRONG_BOX, message + cause, batch.images.ids[image], segment_id)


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
