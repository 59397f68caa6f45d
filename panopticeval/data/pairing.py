"""Which images a source has, and which of another's belong to them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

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

        kept = keep_images(source, wanted)
        chosen = set(kept.tolist())
        others = (n for at, names in enumerate(_names(source)) if at not in chosen for n in names)
        left_out = frozenset(map(posixpath.basename, others))
        source = source.take(kept, is_part=True, names_left_out=left_out)
    for at in np.flatnonzero(source.places < 0).tolist():
        report(rules.MASK_ABSENT, f"has no file {source.stem(at)}.png.", source.image_ids[at])
    return source


def follow_truth(pred: Source, truth: Source, missing: Missing, report: Reporter) -> Source:
    places = pair(truth, pred)
    absent = [truth.image_ids[at] for at in np.flatnonzero(places < 0).tolist()]
    extra = unpaired(pred, places)
    if absent and extra and len(absent) == len(truth):
        ids = f"({some(extra, 3)}) is among the truth's ({some(absent, 3)})"
        remedy = "Check that the inputs belong together, and name their images alike."
        report(rules.PREDICTION_ABSENT, f"none of its image ids {ids}.", remedy=remedy)
        return _following(replace(pred, empty=None), truth, places)
    if pred.images and (pred.file is None or truth.file is None):
        _check_photographs(pred, truth, places, report)
    # Images that it leaves out are empty; unless it lists its own, or may number them otherwise.
    if pred.images or (extra and not truth.is_part):
        pred = replace(pred, empty=None)
    report_missing(absent if pred.empty is None else [], missing, report)
    for image_id in [] if truth.is_part else extra:
        report(rules.EXTRA_PREDICTION, "is not in the truth, and was left out.", image_id)
    return _following(pred, truth, places)


def _check_photographs(pred: Source, truth: Source, places: Array, report: Reporter) -> None:
    """Any two files that count from 1 share their ids."""
    for at, place in enumerate(places.tolist()):
        number = str(truth.image_ids[at])
        if place < 0 or not number.isdecimal() or number != str(pred.image_ids[place]):
            continue
        files = [pred.image(place).get("file_name"), truth.image(at).get("file_name")]
        if not all(isinstance(file, str) for file in files):
            continue
        # Tools add to a name, and writers make one up from the id.
        one, two = (PureWindowsPath(str(file)).stem for file in files)
        holds_id = [any(_is_id(n, number) for n in re.findall(r"\d+", s)) for s in (one, two)]
        is_made_up = _is_id(one, number) or _is_id(two, number)
        if not (one in two or two in one or is_made_up or all(holds_id)):
            message = f"is {files[0]} here, but {files[1]} in the truth."
            remedy = (
                "Check that the inputs belong together. To pair them by id all the same, convert "
                "both to panoptic files."
            )
            report(rules.PREDICTION_ABSENT, message, truth.image_ids[at], remedy=remedy)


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
    if other.by_ultralytics and (by_name >= 0).any():  # its ids are only its photographs' stems
        return by_name
    named = by_name >= 0
    gain, differing = (by_id >= 0).sum() - named.sum(), np.flatnonzero(named & (by_id != by_name))
    if not len(differing):
        return by_id if gain > 0 else by_name
    if gain < 0:
        return by_name
    # Photographs may be numbered too, so that "2" is one image's id and another's name.
    if _masks_have_ids(other) and all(len({*other.names(at)}) == 1 for at in range(len(other))):
        return by_id
    if other.file is not None or other.images or not _masks_have_ids(lead):
        return by_name
    if not gain:
        place = by_name[differing[0]]
        raise PanopticEvalError(
            f"The file {other.stem(place)!r} in {other.path} is image {other.image_ids[place]} by "
            f"id, but image {lead.image_ids[differing[0]]} by its photograph's name. If the files "
            f"are named after photographs, run panopticeval convert on them with --images "
            f"{lead.path}. If after ids, convert them without it."
        )
    return by_id


def _is_id(name: str, image_id: ImageId) -> bool:
    return name.isdecimal() and name.lstrip("0") == str(image_id).lstrip("0")


def _masks_have_ids(source: Source) -> bool:
    """It is a panoptic file whose masks are named after the image ids."""
    pairs = enumerate(source.image_ids)
    return source.file is not None and all(_is_id(source.stem(at), i) for at, i in pairs)


def _names(source: Source) -> list[list[str]]:
    """Beside a photograph's name, a mask's says nothing if it only repeats the id."""
    first = -1 if _masks_have_ids(source) else 0
    return [source.names(at)[first:] for at in range(len(source))]


def _pair_names(lead: Source, other: Source) -> Array:
    offered: dict[str, set[int]] = {}
    tails: dict[str, set[int]] = {}
    for at, names in enumerate(_names(other)):
        for name in names:
            offered.setdefault(name, set()).add(at)
            tails.setdefault(posixpath.basename(name), set()).add(at)
    places, owners = np.full(len(lead), -1), dict[int, int]()
    for at, names in enumerate(_names(lead)):
        fits = [offered.get(name) for name in (*names, *map(posixpath.basename, names))]
        fits += [tails.get(name) for name in names]
        if found := next((fit for fit in fits if fit and len(fit) == 1), None):
            places[at] = place = min(found)
            if lead.names_left_out:
                _check_folder(lead, at, other, place)
            if (owner := owners.setdefault(place, at)) != at:
                both = f"{lead.image_ids[owner]} and {lead.image_ids[at]}"
                raise PanopticEvalError(f"The file {other.stem(place)!r} fits images {both}.")
    return places


def _check_folder(lead: Source, at: int, other: Source, place: int) -> None:
    """Leaving out B/1 does not make the file "1" that of A/1; lying in a folder A does."""
    own, given = lead.names(at), other.names(place)
    shared = lead.names_left_out.intersection(given)
    nested = [name for name in own if "/" in name and posixpath.basename(name) in shared]
    paths = [Path(other.path, name).absolute().as_posix() for name in given]
    if nested and not any(path.endswith(f"/{name}") for path in paths for name in nested):
        raise PanopticEvalError(
            f"The file {other.stem(place)!r} in {other.path} fits image {lead.image_ids[at]}, and "
            f"also one that was left out. If it is the former's, put it in a folder named "
            f"{posixpath.dirname(nested[0])}."
        )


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
