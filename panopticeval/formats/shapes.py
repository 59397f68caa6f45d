"""Formats with a mask for each object: where masks overlap, one must lie on top."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from panopticeval.checks import rules
from panopticeval.core.painting import erase, paint, span_areas
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Ragged, Segmentation
from panopticeval.core.transposing import transpose
from panopticeval.formats.coco_masks import Mask, Shape, image_shape, read_spans
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import other_keys
from panopticeval.formats.instance_files import Placed
from panopticeval.formats.reading import Overlap
from panopticeval.formats.remap import BACKGROUND, Remap
from panopticeval.text import counted
from panopticeval.typedefs import Array, Record

UNLABELLED = BACKGROUND + 1  # the class of a mask that makes its pixels void

_NOT_OF_A_SEGMENT = ("id", "image_id", "segment_id", "segmentation", "area", "bbox")


def segment_of(annotation: Record, segment_id: int) -> Record:
    return {"id": segment_id, **other_keys(annotation, _NOT_OF_A_SEGMENT)}


def scores_of(annotations: Sequence[Placed], log: ImageLog) -> Array:
    for name, record in annotations:
        if record.get("score") is None:
            raise log.refusal(rules.SCORE_ABSENT, f"{name} has no score.")
    return np.array([record["score"] for _, record in annotations], np.float64)


def masks_of(annotations: Sequence[Placed]) -> list[Mask]:
    return [(name, record.get("segmentation")) for name, record in annotations]


def coco_spans(annotations: list[Placed], image: Record, log: ImageLog) -> tuple[Shape, Ragged]:
    given = masks_of(annotations)
    shape = image_shape(image, given, log)
    return shape, read_spans(given, shape, log)


def paint_objects(
    annotations: list[Placed],
    shape: Shape,
    masks: Ragged,
    policy: Overlap | None,
    remap: Remap,
    log: ImageLog,
    ids: list[int] | None = None,
    layers: Sequence[int] | None = None,
) -> Segmentation:
    """`masks` are column-major spans. Segments get `ids`, or are numbered in order. Without a
    `policy`, a mask in a greater one of `layers` lies on top."""
    labels = [record["category_id"] for _, record in annotations]
    remap.check_known(set(labels) - {BACKGROUND, UNLABELLED}, log)
    backgrounds = {
        BACKGROUND,
        *(i for i, new in remap.targets.items() if new in remap.categories.backgrounds),
    }
    is_eraser = np.array([label == UNLABELLED or label in backgrounds for label in labels], bool)
    if policy is None and is_eraser.any():
        masks = erase(masks, shape[::-1], np.flatnonzero(is_eraser))
    areas = span_areas(masks)
    # A dropped mask goes before painting, or it would leave a hole in those below it.
    is_kept = np.array([remap.targets.get(label, 0) is not None for label in labels], bool)
    if not is_kept.all():
        log.lose("dropped", int((~is_kept).sum()), int(areas[~is_kept].sum()))
    kept = np.flatnonzero(is_kept)
    order = kept[_ranking([annotations[at] for at in kept], areas[kept], policy, remap, log)]
    if layers is not None and policy is None:
        order = order[np.lexsort((-np.array(layers, np.int64)[order], is_eraser[order]))]
    columns, won = paint(masks, shape[::-1], order)
    if ((won < areas) | (areas == 0)).any():
        is_kept &= ~is_eraser | (policy is not None)
        lost = np.where(is_kept, areas - won, 0)
        if policy == "fail" and lost.any():
            message = _first_overlap(annotations, masks, columns, lost)
            raise log.refusal(rules.MASKS_OVERLAP, message)
        _report_losses([name for name, _ in annotations], is_kept, areas, lost, log)
    background = max(ids or [len(labels)]) + 1 if BACKGROUND in remap.targets else 0
    painted, entries = np.full(len(labels) + 1, background), []
    for at in np.flatnonzero(won).tolist():
        if labels[at] == UNLABELLED:
            painted[at + 1] = 0
        elif labels[at] != BACKGROUND:
            record = annotations[at][1]
            entries.append(segment_of(record, ids[at] if ids else at + 1))
            painted[at + 1] = entries[-1]["id"]
            if "id" in record and not ids:
                entries[-1]["annotation_id"] = record["id"]
    columns = columns._replace(ids=painted[columns.ids])
    if background and background in columns.ids:
        entries.append({"id": background, "category_id": BACKGROUND})
    return Segmentation.of(transpose(columns), entries)


def _ranking(
    annotations: list[Placed], areas: Array, policy: Overlap | None, remap: Remap, log: ImageLog
) -> Array:
    """From the top down."""
    later = -np.arange(len(annotations))
    if policy == "score":
        return np.argsort(-scores_of(annotations, log), kind="stable")
    if policy is not None:
        return np.lexsort((later, areas) if policy == "smaller" else (later,))
    records = [record for _, record in annotations]
    places = np.array([remap.position_of.get(r["category_id"], -1) for r in records], np.int64)
    is_stuff = remap.categories.is_stuff[places]
    is_eraser = (places < 0) | remap.categories.is_background[places]
    scores = np.array([record.get("score") for record in records], np.float64)
    for layer in (is_stuff & ~is_eraser, ~is_stuff & ~is_eraser, is_eraser):
        if np.isnan(scores[layer]).any():  # scores rank only where all rivals have one
            scores[layer] = 0
    return np.lexsort((later, areas, -scores, is_stuff, is_eraser))


def _first_overlap(annotations: list[Placed], masks: Ragged, columns: Runs, lost: Array) -> str:
    lower = int(np.flatnonzero(lost)[0])
    cells = columns.ends.searchsorted(masks.part(lower), "right")
    owners = np.concatenate([columns.ids[first:stop] for first, stop in cells]) - 1
    upper = int(owners[owners != lower][0])
    shared = counted(int(lost.sum()), "pixel")
    return (
        f"{annotations[lower][0]} overlaps {annotations[upper][0]}; in all, {shared} would be lost."
    )


def _report_losses(
    names: list[str], is_kept: Array, areas: Array, lost: Array, log: ImageLog
) -> None:
    for at in np.flatnonzero(is_kept & (areas == lost)).tolist():
        if areas[at]:
            message = f"{names[at]}, of {counted(int(areas[at]), 'pixel')}, is wholly covered."
            log.note(rules.MASK_HIDDEN, message)
            log.lose("hidden", 1, int(areas[at]))
        else:
            log.note(rules.MASK_EMPTY, f"{names[at]} covers no pixel.")
            log.lose("empty", 1)
    trimmed = lost[(lost > 0) & (lost < areas)]
    if len(trimmed):
        count, pixels = len(trimmed), int(trimmed.sum())
        message = f"{counted(count, 'mask')} lost {counted(pixels, 'pixel')}."
        log.note(rules.OVERLAP_RESOLVED, message)
        log.lose("trimmed", count, pixels)
