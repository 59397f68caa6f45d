"""What the values of a label map mean. Files and arrays are both read here, so they agree."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.counting import measure
from panopticeval.core.linking import pieces
from panopticeval.core.runs import Runs
from panopticeval.core.tables import unused_id
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.reading import Binary, InstanceZero
from panopticeval.typedefs import Array, Record

WHITE = (255, 65535)
_ONE_OBJECT = Phrase("If they are one, pass ", Option("binary", "whole"), ".")
_BLOBS = Phrase("If each blob is an object, pass ", Option("binary", "connected"), ".")
_BARE_STUFF = (
    Phrase(
        "If stuff is stored as its bare class, as in Cityscapes and VIPSeg, pass ",
        *(Option("bare_stuff", True), "."),
    ),
    Phrase("If these are instances of class 0, pass ", Option("bare_stuff", False), "."),
)


class ObjectRules(NamedTuple):
    """For a map in which each object has its own number, and all are of one category."""

    category: int
    background: int | None  # the category of 0; None makes it void
    void: int | None
    binary: Binary | None
    others_are_numbered: Callable[[], bool] = bool  # then a lone value is one object


def values_in(runs: Runs) -> list[int]:
    return np.sort(measure(runs).ids).tolist()


def read_objects(runs: Runs, given: ObjectRules, log: ImageLog) -> tuple[Runs, list[Record]]:
    values = values_in(runs)
    objects = [value for value in values if value not in (0, given.void)]
    if given.void is None:
        _check_white(objects, log)
    is_outside = runs.ids == 0
    if given.void in values:
        is_void = runs.ids == given.void
        runs = runs._replace(ids=np.where(is_void, 0, runs.ids))
    if len(objects) == 1 and given.binary != "whole":
        runs, objects = _blobs(runs, objects[0], given, log)
    entries = [{"id": value, "category_id": given.category} for value in objects]
    ids = runs.ids
    if 0 in values and given.background is not None:
        spare = unused_id(set(objects))
        ids = np.where(is_outside, spare, ids)
        entries.append({"id": spare, "category_id": given.background})
    return runs.relabel(ids), entries


def _check_white(objects: Sequence[int], log: ImageLog) -> None:
    """Where objects count up from 1, white may be one more, or an outline."""
    if len(objects) < 2 or objects[-1] not in WHITE:
        return
    white, highest = objects[-1], objects[-2]
    is_counted = highest <= 2 * len(objects)  # a crop may have lost some
    if is_counted and highest < white // 2:
        message = f"its objects are numbered up to {highest}, but it also holds {white}."
        outline = "If that is unlabelled, as Pascal VOC's outlines are, pass "
        unused = "If it is an object, name a value that no pixel has: "
        remedies = (
            Phrase(outline, Option("void", white), "."),
            Phrase(unused, Option("void", white - 1), "."),
        )
        raise log.refusal(rules.AMBIGUOUS_LABELS, message, remedy=remedies)


def _blobs(runs: Runs, value: int, given: ObjectRules, log: ImageLog) -> tuple[Runs, list[int]]:
    """A map with one value may be a foreground mask. Gives its blobs numbered, and their ids."""
    if value not in WHITE and given.others_are_numbered():
        return runs, [value]
    if len(runs.shape) != 2:
        remedies = ("Number them, as scipy.ndimage.label does.", _ONE_OBJECT)
        message = "this volume has one value for objects."
        raise log.refusal(rules.AMBIGUOUS_LABELS, message, remedy=remedies)
    inside = runs.ids == value
    blobs, numbers = np.unique(pieces(runs)[inside], return_inverse=True)
    if len(blobs) == 1:
        return runs, [value]
    if given.binary is None:
        message = f"has one value for objects, {value}, in {len(blobs):,} separate blobs."
        raise log.refusal(rules.AMBIGUOUS_LABELS, message, remedy=(_BLOBS, _ONE_OBJECT))
    ids = np.zeros_like(runs.ids)
    ids[inside] = numbers + 1
    return runs._replace(ids=ids), list(range(1, len(blobs) + 1))


def divide(
    values: Array, divisor: int, things: Collection[int], bare_stuff: bool | None, log: ImageLog
) -> tuple[Array, Array]:
    """The class and instance of each class × divisor + instance. With `bare_stuff`, instance 0
    is left to the bare classes."""
    classes, instances = np.divmod(values, divisor)
    if bare_stuff:
        # VIPSeg has classes above its divisor, 100. No instance can be meant: class 1 is stuff.
        is_bare = (classes <= 0) | (~np.isin(classes, list(things)) & (values < 256))
        return np.where(is_bare, values, classes), np.where(is_bare, 0, instances + 1)
    doubtful = (classes == 0) & (instances != 0)
    if bare_stuff is None and 0 not in things and doubtful.any():
        message = (
            f"the value {values[doubtful].min()} is below the divisor, {divisor}, but class 0 is "
            "no thing and so has no instances."
        )
        raise log.refusal(rules.AMBIGUOUS_LABELS, message, remedy=_BARE_STUFF)
    return classes, instances


class ClassRules(NamedTuple):
    """For a class and an instance on each pixel."""

    isthing: Mapping[int, bool]  # of each known class
    check_known: Callable[[set[int]], None]  # raises, with the caller's own advice
    void: Collection[int] = ()  # classes of unlabelled pixels
    background: int | None = None  # the class that pixels of class 0 and instance 0 get
    instance_zero: InstanceZero = "object"
    keeps_stuff_apart: bool = False  # else each stuff class is one segment


class ClassSegment(NamedTuple):
    id: int
    label: int
    instance: int
    is_crowd: bool


def read_classes(
    classes: Runs, instances: Array, given: ClassRules, log: ImageLog
) -> tuple[Runs, list[ClassSegment]]:
    """`instances` has a value for each run. A segment's id depends only on its class and
    instance, so that tracks keep their ids through a video."""
    if given.background is not None:
        is_outside = (classes.ids == 0) & (instances == 0)
        classes = classes._replace(ids=np.where(is_outside, given.background, classes.ids))
    labels = values_in(classes)
    given.check_known(set(labels).difference(given.void))
    known = sorted(given.isthing)
    # For each label that occurs: the id of its instance 0, and the step to the next instance.
    first_ids, steps = [], []
    for label in labels:
        is_void = label in given.void
        is_numbered = not is_void and (given.isthing[label] or given.keeps_stuff_apart)
        first_ids.append(0 if is_void else bisect.bisect(known, label))
        steps.append(len(known) if is_numbered else 0)
    label_of_run = np.searchsorted(labels, classes.ids)
    step_of_run = np.array(steps)[label_of_run]
    numbers = np.where(step_of_run, instances, 0)
    if not 0 <= numbers.min() <= numbers.max() < (1 << 62) // len(known):
        message = f"the instances of things run from {numbers.min()} to {numbers.max()}."
        remedy = "They must count up from 0. Mark unlabelled pixels by their class."
        raise log.refusal(rules.WRONG_PIXELS, message, remedy=remedy)
    runs = classes.relabel(numbers * step_of_run + np.array(first_ids)[label_of_run])
    segments, voided = [], {}
    for segment_id, area in sorted(measure(runs).area_by_id().items()):
        if segment_id == 0:
            continue
        instance, place = divmod(segment_id - 1, len(known))
        is_unnumbered = given.isthing[known[place]] and instance == 0
        if is_unnumbered and given.instance_zero == "void":
            log.lose("instance_zero", 1, area)
            voided[segment_id] = 0
        else:
            is_crowd = is_unnumbered and given.instance_zero == "crowd"
            segments.append(ClassSegment(segment_id, known[place], instance, is_crowd))
    return runs.remap(voided) if voided else runs, segments
