"""Which images a source has, and which of another's belong to them."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats.source import Source
from panopticeval.schema.options import Missing
from panopticeval.text import counted, some
from panopticeval.typedefs import Array, ImageId, Record


def choose_images(
    source: Source,
    images: Mapping[str, Record] | None,
    wanted: Path | Sequence[int | str] | None,
    report: Reporter,
) -> Source:
    """Apply the options `images` and `keep_images`."""
    if images is not None and source.file is not None:
        _compare_lists(set(map(str, source.image_ids)), set(images), report)
        # To a server, 139 and "139" are different images.
        ids = [images[str(i)]["id"] if str(i) in images else i for i in source.image_ids]
        source = replace(source, image_ids=ids, images=source.images | dict(images))
    elif images is not None:
        none = [None] * len(images)
        listed = Source(source.path, None, [i["id"] for i in images.values()], none, [*none])
        listed.images = dict(images)
        places = pair(listed, source)
        if unused := unpaired(source, places):
            report(rules.INPUT_UNUSED, f"not in the list of images, and left out: {some(unused)}.")
        source = _following(source, listed, places)
    elif source.empty is not None and not source.images:
        report(rules.IMAGES_UNKNOWN, "only images that have a result are read.")
    if wanted is not None:
        from panopticeval.data.image_lists import keep_images

        source = source.take(keep_images(source, wanted), is_part=True)
    for at in np.flatnonzero(source.places < 0).tolist():
        report(rules.MASK_ABSENT, f"has no file {source.stem(at)}.png.", source.image_ids[at])
    return source


def follow_truth(pred: Source, truth: Source, missing: Missing, report: Reporter) -> Source:
    places = pair(truth, pred)
    absent = [truth.image_ids[at] for at in np.flatnonzero(places < 0).tolist()]
    extra = unpaired(pred, places)
    if absent and extra and len(absent) == len(truth):
        ids = f"({some(extra, 3)}) is among the truth's ({some(absent, 3)})"
        report(rules.PREDICTION_ABSENT, f"none of its image ids {ids}.")
        return _following(replace(pred, empty=None), truth, places)
    if pred.images:  # it lists its images, so the others were not predicted
        pred = replace(pred, empty=None)
    report_missing(absent if pred.empty is None else [], missing, report)
    for image_id in [] if truth.is_part else extra:
        report(rules.EXTRA_PREDICTION, "is not in the truth, and was left out.", image_id)
    return _following(pred, truth, places)


def report_missing(absent: Sequence[ImageId], missing: Missing, report: Reporter) -> None:
    """Report the truth's images that have no prediction, as `missing` asks."""
    if missing == "error":
        for image_id in absent:
            report(rules.PREDICTION_ABSENT, "has no prediction.", image_id)
    elif absent:
        outcome = "counted as empty" if missing == "empty" else "left out"
        message = f"images without a prediction, {outcome}: {len(absent):,} ({some(absent)})."
        report(rules.MISSING_ALLOWED, message)


def pair(lead: Source, other: Source) -> Array:
    """For each image of `lead`, its place in `other`, or -1. Never by position.

    Two panoptic files pair by id, compared as text. Other formats may number their images in
    their own ways, so there names decide, unless ids pair more and no name speaks against them.
    """
    place_of = {str(image_id): at for at, image_id in enumerate(other.image_ids)}
    by_id = np.array([place_of.get(str(image_id), -1) for image_id in lead.image_ids], np.int64)
    if lead.file is not None and other.file is not None and other.file.has_image_ids:
        return by_id
    by_name = _pair_names(lead, other)
    named = by_name >= 0
    return (
        by_id
        if (by_id[named] == by_name[named]).all() and (by_id >= 0).sum() > named.sum()
        else by_name
    )


def _pair_names(lead: Source, other: Source) -> Array:
    offered: dict[str, set[int]] = {}
    tails: dict[str, set[int]] = {}
    for at in range(len(other)):
        for name in other.names(at):
            offered.setdefault(name, set()).add(at)
            tails.setdefault(posixpath.basename(name), set()).add(at)
    places, owners = np.full(len(lead), -1), dict[int, int]()
    for at in range(len(lead)):
        names = lead.names(at)
        fits = [offered.get(name) for name in (*names, *map(posixpath.basename, names))]
        fits += [tails.get(name) for name in names]
        if found := next((fit for fit in fits if fit and len(fit) == 1), None):
            places[at] = place = min(found)
            if (owner := owners.setdefault(place, at)) != at:
                both = f"{lead.image_ids[owner]} and {lead.image_ids[at]}"
                raise PanopticEvalError(f"The file {other.stem(place)!r} fits images {both}.")
    return places


def unpaired(source: Source, places: Array) -> list[ImageId]:
    if np.bincount(places + 1, minlength=len(source) + 1)[1:].all():
        return []
    paired = {str(source.image_ids[at]) for at in places[places >= 0].tolist()}
    return sorted((i for i in source.image_ids if str(i) not in paired), key=str)


def _following(source: Source, lead: Source, places: Array) -> Source:
    """`source` with the images of `lead`."""
    taken = source.take(places, image_ids=lead.image_ids, videos=lead.videos, images=lead.images)
    if source.file is None and source.images:  # its own sizes hold for its own masks
        pairs = enumerate(places.tolist())
        own = {str(lead.image_ids[at]): source.image(place) for at, place in pairs if place >= 0}
        taken.images = {
            key: own.get(key, {}) | lead.images.get(key, {}) for key in lead.images | own
        }
        if source.side == "pred":
            taken.images = lead.images | own
    for at in np.flatnonzero(places < 0).tolist() if source.empty is not None else ():
        taken.places[at] = len(source)
        # Scoring takes no mask for an empty one, and needs no size for it.
        is_readable = source.side == "gt" or "height" in taken.image(at)
        taken.contents[at] = source.empty if is_readable else None
    return taken


def _compare_lists(own: set[str], given: set[str], report: Reporter) -> None:
    for ids, state in (
        (given - own, "listed but not annotated"),
        (own - given, "annotated but not listed"),
    ):
        if ids:
            report(
                rules.INPUT_UNUSED, f"{counted(len(ids), 'image')} {state}: {some(sorted(ids))}."
            )
