"""Which images of one dataset are which of another."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.images import ImageIndex, Images, normal_name
from panopticeval.schema.options import Missing
from panopticeval.text import some
from panopticeval.typedefs import Array, ImageId


@dataclass(frozen=True)
class Pairing:
    """A truth, and predictions that follow it image for image."""

    truth: Dataset
    pred: Dataset
    positions: Array  # of each image in the predictions' own files; -1 where it is absent
    id_reading: str  # how their classes were read: raw, names, from-one or categories

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def is_predicted(self) -> Array:
        return self.positions >= 0

    def take(self, chosen: Sequence[int]) -> Pairing:
        sides = self.truth.take(chosen), self.pred.take(chosen)
        return Pairing(*sides, self.positions[list(chosen)], self.id_reading)


def pair_predictions(
    pred: Dataset, truth: Dataset, missing: Missing, report: Reporter, *, may_be_part: bool = False
) -> tuple[Dataset, Array]:
    """The predictions in the truth's order, and their positions as `Pairing` has them.

    With `may_be_part`, the caller judges which images need a prediction, unless none has one.
    """
    positions = pair(truth, pred)
    absent = [truth.images.ids[at] for at in np.flatnonzero(positions < 0).tolist()]
    extra = unpaired(pred, positions)
    is_whole, lists_images = truth.all_images is None, pred.images.has_records
    # Images that it leaves out are empty; unless it lists its own, or may number them otherwise.
    may_omit = pred.masks.empty is not None and not lists_images and not (extra and is_whole)
    if extra and 0 < len(absent) == len(truth):
        ids = f"({some(extra, 3)}) is among the truth's ({some(absent, 3)})"
        remedy = "Check that the inputs belong together, and name their images alike."
        report(rules.PREDICTION_ABSENT, f"none of its image ids {ids}.", remedy=remedy)
        may_omit = False
    else:
        if lists_images and (pred.file is None or truth.file is None):
            _check_photographs(pred.images, truth.images, positions, report)
        is_part = may_be_part and len(absent) < len(truth)
        report_missing([] if may_omit or is_part else absent, missing, report)
        for image_id in extra if is_whole else []:
            report(rules.EXTRA_PREDICTION, "is not in the truth, and was left out.", image_id)
    if not may_omit:
        pred = replace(pred, masks=replace(pred.masks, empty=None))
        return aligned(pred, truth.images, positions), positions
    return aligned(pred, truth.images, positions), np.where(positions < 0, len(pred), positions)


def report_missing(absent: Sequence[ImageId], missing: Missing, report: Reporter) -> None:
    """Report the truth's images that have no prediction, as `missing` asks."""
    if missing == "error":
        for image_id in absent:
            report(rules.PREDICTION_ABSENT, "has no prediction.", image_id)
    elif absent:
        outcome = "counted as empty" if missing == "empty" else "left out"
        message = f"images without a prediction, {outcome}: {len(absent):,} ({some(absent)})."
        report(rules.MISSING_ALLOWED, message)


def aligned(dataset: Dataset, lead: Images, positions: Array) -> Dataset:
    """`dataset` with the images of `lead`, whose `positions` in it are given."""
    chosen = positions.tolist()
    images, masks = dataset.images, dataset.masks
    if chosen != list(range(len(dataset))):  # most predictions are in order already
        images, masks = images.take(chosen), masks.take(chosen)
    if masks.empty is not None:
        masks = replace(masks, contents=[masks.empty if c is None else c for c in masks.contents])
    records = lead.records
    if dataset.file is None and images.has_records:
        both = zip(images.records, lead.records, strict=True)
        if dataset.side == "pred":  # its own sizes hold for its own masks
            records = [own or other for own, other in both]
        else:
            records = [own | other for own, other in both]
    images = replace(images, ids=lead.ids, videos=lead.videos, records=records)
    return replace(dataset, images=images, masks=masks)


def unpaired(dataset: Dataset, positions: Array) -> list[ImageId]:
    if np.bincount(positions + 1, minlength=len(dataset) + 1)[1:].all():
        return []
    ids = dataset.images.ids
    paired = {str(ids[at]) for at in positions[positions >= 0].tolist()}
    return sorted((image_id for image_id in ids if str(image_id) not in paired), key=str)


def pair(lead: Dataset, other: Dataset) -> Array:
    """For each image of `lead`, its position in `other`, or -1. Never by their order.

    Two panoptic files pair by id, compared as text. Other formats may number their images in
    their own ways, so there names decide, unless ids pair more and no name speaks against them.
    """
    if lead.images.ids == other.images.ids and len(set(map(str, lead.images.ids))) == len(lead):
        by_id = np.arange(len(lead))  # as most predictions are
    else:
        by_id = np.array(ImageIndex([], other.images.ids).with_ids(lead.images.ids), np.int64)
    if lead.file is not None and other.file is not None and other.file.has_image_ids:
        return by_id
    if other.ids_are_stems:
        return _pair_names(lead, other, without_zeros=True)
    by_name = _pair_names(lead, other)
    is_named = by_name >= 0
    gain = (by_id >= 0).sum() - is_named.sum()
    differing = np.flatnonzero(is_named & (by_id != by_name))
    if not len(differing):
        return by_id if gain > 0 else by_name
    if gain < 0:
        return by_name
    # Photographs may be numbered too, so that "2" is one image's id and another's name.
    stems = map(other.images.stems, range(len(other)))
    if _masks_have_ids(other) and all(len(set(own)) == 1 for own in stems):
        return by_id
    if other.file is not None or other.images.has_records or not _masks_have_ids(lead):
        return by_name
    if gain == 0:
        at = by_name[differing[0]]
        raise PanopticEvalError(
            f"The file {other.images.stem(at)!r} in {other.path} is image {other.images.ids[at]} "
            f"by id, but image {lead.images.ids[differing[0]]} by its photograph's name. If the "
            "files are named after photographs, run panopticeval convert on them with --images "
            f"{lead.path}. If after ids, convert them without it."
        )
    return by_id


def _is_id(name: str, image_id: ImageId) -> bool:
    return name.isdecimal() and name.lstrip("0") == str(image_id).lstrip("0")


def _masks_have_ids(dataset: Dataset) -> bool:
    """It is a panoptic file whose masks are named after the image ids."""
    images = dataset.images
    are_ids = (_is_id(images.stem(at), image_id) for at, image_id in enumerate(images.ids))
    return dataset.file is not None and all(are_ids)


def _names(dataset: Dataset, images: Images) -> list[list[str]]:
    """Beside a photograph's name, a mask's says nothing if it only repeats the id."""
    first = -1 if _masks_have_ids(dataset) else 0
    names = []
    for at, image_id in enumerate(images.ids):
        stems = images.stems(at)[first:]
        # Cityscapes' id is what the names of an image's files have in common.
        if isinstance(image_id, str) and stems and stems[0].startswith(f"{image_id}_gt"):
            stems.append(image_id)
        # Older releases of Ultralytics give a photograph's stem as the id, and no name.
        if isinstance(image_id, str) and not stems and not image_id.isdecimal():
            stems.append(image_id)
        names.append([f"{stem}.png" for stem in stems])
    return names


def _pair_names(lead: Dataset, other: Dataset, *, without_zeros: bool = False) -> Array:
    index = ImageIndex(_names(other, other.images))
    left_out = _names_left_out(lead)
    positions = np.full(len(lead), -1)
    owners: dict[int, int] = {}
    for at, names in enumerate(_names(lead, lead.images)):
        found = index.only(names)
        if found is None and without_zeros:
            found = index.only(re.sub(r"^(.*/)?0+(?=\d+\.png$)", "", name) for name in names)
        if found is None:
            continue
        if left_out:
            _check_folder(lead, at, other, found, left_out)
        owner = owners.setdefault(found, at)
        if owner != at:
            both = f"{lead.images.ids[owner]} and {lead.images.ids[at]}"
            raise PanopticEvalError(f"The file {other.images.stem(found)!r} fits images {both}.")
        positions[at] = found
    return positions


def _names_left_out(dataset: Dataset) -> set[str]:
    """Of the images that `keep_images` left out, without their folders."""
    if dataset.all_images is None:
        return set()
    kept, images = set(dataset.images.ids), dataset.all_images
    others = (at for at, image_id in enumerate(images.ids) if image_id not in kept)
    return {posixpath.basename(stem) for at in others for stem in images.stems(at)}


def _check_folder(lead: Dataset, at: int, other: Dataset, found: int, left_out: set[str]) -> None:
    """Leaving out B/1 does not make the file "1" that of A/1; lying in a folder A does."""
    given = other.images.stems(found)
    shared = left_out.intersection(given)
    nested = [s for s in lead.images.stems(at) if "/" in s and posixpath.basename(s) in shared]
    paths = [Path(other.path, stem).absolute().as_posix() for stem in given]
    if nested and not any(path.endswith(f"/{stem}") for path in paths for stem in nested):
        raise PanopticEvalError(
            f"The file {other.images.stem(found)!r} in {other.path} fits image "
            f"{lead.images.ids[at]}, and also one that was left out. If it is the former's, put "
            f"it in a folder named {posixpath.dirname(nested[0])}."
        )


def _check_photographs(pred: Images, truth: Images, positions: Array, report: Reporter) -> None:
    """Any two files that count from 1 share their ids, so their photographs must agree too."""
    for at, position in enumerate(positions.tolist()):
        number = str(truth.ids[at])
        if position < 0 or not number.isdecimal() or number != str(pred.ids[position]):
            continue
        own, truths = pred.records[position].get("file_name"), truth.records[at].get("file_name")
        if isinstance(own, str) and isinstance(truths, str) and _differ(own, truths, number):
            remedy = (
                "Check that the inputs belong together. To pair them by id all the same, convert "
                "both to panoptic files."
            )
            message = f"is {own} here, but {truths} in the truth."
            report(rules.PREDICTION_ABSENT, message, truth.ids[at], remedy=remedy)


def _differ(first: str, second: str, image_id: str) -> bool:
    """Tools add to a name, and writers make one up from the id."""
    one, two = stems = [PureWindowsPath(normal_name(name)).stem for name in (first, second)]
    if one in two or two in one or _is_id(one, image_id) or _is_id(two, image_id):
        return False
    numbers = [re.findall(r"\d+", stem) for stem in stems]
    return not all(any(_is_id(number, image_id) for number in own) for own in numbers)
