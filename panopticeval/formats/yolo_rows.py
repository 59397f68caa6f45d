"""The rows of YOLO's label files. Every task writes rows of bare numbers, so a box, keypoints or a
track id could pass for part of a polygon."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from panopticeval.checks import rules
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.instance_files import Placed
from panopticeval.io.files import read_lines
from panopticeval.text import shown

_FEWEST_IN_POLYGON = 7  # a class and three vertices
_FEWEST_IN_POSE = 11  # a class, a box and at least two keypoints
_TOLERANCE = 0.01  # by which Ultralytics lets coordinates pass the image's edge
_REMEDY = "Write a class index and then x y pairs between 0 and 1, with spaces between them."
_TRACK_REMEDY = (
    Phrase(
        "If rows end in a track id, as in Ultralytics' track mode, pass ",
        *(Option("track_ids", True), "."),
    ),
    Phrase("If that 1 is a coordinate or a confidence, pass ", Option("track_ids", False), "."),
)


def read_rows(file: str, log: ImageLog) -> list[list[float]]:
    rows = []
    for line in read_lines(file):
        try:
            rows.append(list(map(float, line.split())))
        except ValueError:
            message = f"the line {shown(line)} holds more than numbers."
            raise log.refusal(rules.BAD_MASK, message, file, _REMEDY) from None
    return rows


def has_track_ids(rows: Sequence[list[float]]) -> bool | None:
    """What one file shows. None for a lone row that ends in 1: a track, or the image's edge."""
    lasts = [row[-1] for row in rows]
    if not all(last.is_integer() and last >= 1 for last in lasts):
        return False
    if len(set(lasts)) < len(lasts) or any(max(row[1:-1], default=2) > 1.5 for row in rows):
        return False
    return True if max(lasts) > 1 else None


def folder_has_track_ids(files: Iterable[Sequence[list[float]]]) -> bool | None:
    """What a sample of a folder's files shows."""
    verdicts = {has_track_ids(rows) for rows in files if rows}
    if True in verdicts:
        return True
    return False if False in verdicts else None


def has_polygon(rows: Sequence[list[float]]) -> bool:
    track_id = bool(rows) and has_track_ids(rows) is not False  # it makes a scored box as long
    return any(len(row) - track_id >= _FEWEST_IN_POLYGON for row in rows)


def are_poses(rows: Sequence[list[float]]) -> bool:
    """Rows of one length, most of which are a box and then keypoints that fill it."""
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < _FEWEST_IN_POSE:
        return False
    poses = sum(_is_pose(row, 2) or _is_pose(row, 3) for row in rows)
    return 2 * poses > len(rows)


def _is_pose(row: list[float], step: int) -> bool:
    """`step` is 3 where each keypoint has a visibility."""
    x, y, width, height = row[1:5]
    numbers = row[5 : 5 + (len(row) - 5) // step * step]
    points = [point for point in zip(numbers[::step], numbers[1::step], strict=True) if any(point)]
    if len(points) < 2 or width <= 0 or height <= 0:
        return False
    if step == 3 and len(numbers) == len(row) - 5 and set(numbers[2::3]) <= {0, 1, 2}:
        return True
    for centre, size, values in zip(
        (x, y), (width, height), zip(*points, strict=True), strict=True
    ):
        box_fits = size / 2 - _TOLERANCE <= centre <= 1 + _TOLERANCE - size / 2
        is_inside = all(abs(value - centre) <= 0.55 * size for value in values)
        surrounds_centre = min(values) < centre - 0.1 * size and max(values) > centre + 0.1 * size
        if not (box_fits and is_inside and surrounds_centre):
            return False
    return True


def read_objects(
    file: str, shape: tuple[int, int], track_ids: bool | None, takes_slivers: bool, log: ImageLog
) -> list[Placed]:
    """A file's polygons in pixels. `track_ids` says what a lone row that ends in 1 holds.

    A model may trace a sliver with two points, which only other rows can tell from a box.
    """
    rows = read_rows(file, log)
    is_tracked = has_track_ids(rows) if rows else False
    if is_tracked is None and track_ids is None:
        message = "its only row ends in 1, which may be a track id."
        raise log.refusal(rules.AMBIGUOUS_LABELS, message, file, _TRACK_REMEDY)
    if is_tracked or (is_tracked is None and track_ids):
        rows = [row[:-1] for row in rows]
    objects: list[Placed] = []
    low, high = -_TOLERANCE, 1 + _TOLERANCE
    for number, row in enumerate(rows, 1):
        if fault := _fault(row, rows[0], takes_slivers, log.report.side == "gt"):
            raise log.refusal(rules.BAD_MASK, f"object {number} {fault}", file, _REMEDY)
        label, *polygon = row
        record = {"category_id": int(label), "segmentation": [polygon]}
        if len(polygon) % 2:
            record["score"] = polygon.pop()
        outside = [value for value in polygon if not low <= value <= high]
        if outside:
            message = f"object {number} has the coordinate {outside[0]:g}, outside 0 to 1."
            log.note(rules.OUTSIDE_IMAGE, message, file)
        polygon[0::2] = [x * shape[1] for x in polygon[0::2]]
        polygon[1::2] = [y * shape[0] for y in polygon[1::2]]
        objects.append((f"object {number}", record))
    return objects


def _fault(
    row: list[float], first_row: list[float], takes_slivers: bool, is_truth: bool
) -> str | None:
    if not row[0].is_integer() or not 0 <= row[0] < 2**31:
        return f"begins with {row[0]:g}, which is no class index."
    if len(row) in (5, 6) and not takes_slivers:
        return "is a box, not a polygon: these are labels for detection."
    if math.isnan(sum(row)) or min(row) < -0.5 or max(row[1:], default=0) > 1.5:
        return "has numbers far outside 0 to 1, as pixels or keypoints would be."
    if is_truth and len(row) < _FEWEST_IN_POLYGON:
        return "has too few numbers for a polygon."
    if len(row) % 2 != len(first_row) % 2:
        return "and object 1 differ: only one has a number after its x y pairs."
    if len(row) % 2 == 0 and not 0 <= row[-1] <= 1:
        return f"ends in {row[-1]:g}, which is no confidence."
    return None
