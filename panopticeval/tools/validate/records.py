"""What a panoptic JSON shows without its pixels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.core.tables import Ragged
from panopticeval.formats.coco_panoptic.json_file import PanopticFile, image_id_of, image_lists
from panopticeval.formats.dataset import Dataset
from panopticeval.schema import deferred
from panopticeval.schema.categories import Categories
from panopticeval.schema.coco import ImageEntry
from panopticeval.schema.problems import problems
from panopticeval.schema.structs import struct_of
from panopticeval.text import place, shown, some
from panopticeval.typedefs import Array, ImageId

_IMAGE = deferred.Adapter[ImageEntry](ImageEntry)
_COMPLETE_IMAGES = list[struct_of(ImageEntry, complete=True)]  # type: ignore[misc,valid-type]


def check_images(file: PanopticFile, image_ids: Sequence[ImageId], report: Reporter) -> Array:
    """Check `images`. Returns these images' declared height and width, 0 where unknown."""
    lists = list(image_lists(file.document))
    if not lists:
        report(rules.KEY_ABSENT, "images is absent.", case="images")
    sizes: dict[str, tuple[int, int]] = {}
    owners: dict[str, ImageId] = {}
    for path, prefix, images in lists:
        if not isinstance(images, list):
            report(
                rules.WRONG_IMAGE_ENTRY, f"{place(*path)} should be a list, not {shown(images)}."
            )
            continue
        are_sound = _are_plainly_sound(images)
        for at, written in enumerate(images):
            image_id = image_id_of(written, "id")
            image_id = f"{prefix}{image_id}" if prefix and image_id is not None else image_id
            image = written if are_sound else _sound_part(written, (*path, at), image_id, report)
            if image_id is None:
                continue
            if str(image_id) in sizes:
                report(rules.REPEATED_IMAGE_ID, f"{place(*path, at)} repeats this id.", image_id)
            sizes[str(image_id)] = (image.get("height") or 0, image.get("width") or 0)
            name = image.get("file_name")
            owner = owners.setdefault(prefix + name, image_id) if name else image_id
            if str(owner) != str(image_id):
                report(rules.REPEATED_IMAGE_NAME, f"{name!r} is also image {owner}.", image_id)
    if any(isinstance(images, list) for _, _, images in lists):
        for image_id in (i for i in file.image_ids if str(i) not in sizes):
            report(rules.ANNOTATION_WITHOUT_IMAGE, "is annotated but not in images.", image_id)
    declared = [sizes.get(str(image_id), (0, 0)) for image_id in image_ids]
    return np.array(declared, np.int64).reshape(-1, 2)


def _are_plainly_sound(images: list[Any]) -> bool:
    try:
        msgspec.convert(images, _COMPLETE_IMAGES)
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True


def _sound_part(
    written: Any, path: tuple[int | str, ...], image_id: ImageId | None, report: Reporter
) -> Any:
    try:
        image = _IMAGE.validate_python(written)
    except deferred.ValidationError as error:
        for within, problem in problems(error):
            report(rules.WRONG_IMAGE_ENTRY, f"{place(*path, *within)} {problem}", image_id)
        return {}
    if absent := [key for key in ("file_name", "height", "width") if image.get(key) is None]:
        message = f"{place(*path)} lacks {', '.join(absent)}."
        case = "file_name" if "file_name" in absent else "size"
        report(rules.KEY_ABSENT, message, image_id, case=case)
    return image


def check_categories(truth: Dataset, report: Reporter) -> None:
    categories, records = truth.categories, truth.categories.records
    if unnamed := [record["id"] for record in records if record.get("name") is None]:
        message = f"name is absent from the categories {some(unnamed)}."
        report(rules.KEY_ABSENT, message, case="name")
    check_names(zip(categories.ids, categories.names, strict=True), "categories", report)
    if not len(categories) or not len(truth):
        return
    used = segment_counts(truth) > 0
    for position in np.flatnonzero(~used):
        name, category_id = categories.names[position], categories.ids[position]
        report(rules.UNUSED_CATEGORY, f"{name!r} (id {category_id}) has no segment.")
    kinds = {categories.isthing[position] for position in np.flatnonzero(used)}
    for isthing, kind in ((True, "thing"), (False, "stuff")):
        if not kinds & {isthing, None}:
            report(rules.EMPTY_GROUP, f"has no {kind} segment.")


def check_names(named: Iterable[tuple[int, str]], what: str, report: Reporter) -> None:
    keys = defaultdict(list)
    for key, name in named:
        keys[name].append(key)
    for name, sharing in keys.items():
        if len(sharing) > 1:
            report(rules.REPEATED_CATEGORY_NAME, f"{what} {some(sharing)} are all named {name!r}.")


def listed(dataset: Dataset) -> Ragged:
    assert dataset.masks.segments is not None  # once the masks have been read
    return dataset.masks.segments


def details(dataset: Dataset) -> Array:
    assert dataset.masks.details is not None  # of a panoptic JSON
    return dataset.masks.details.rows


def segment_counts(truth: Dataset) -> Array:
    """The number of entries of each category."""
    return np.bincount(listed(truth).rows["category"] + 1, minlength=len(truth.categories) + 1)[1:]


def check_truth_entries(truth: Dataset, report: Reporter) -> None:
    segments, absent = listed(truth), {}
    if truth.file is not None:
        rows = details(truth)
        absent = {"area": ~rows["has_area"], "iscrowd": ~rows["has_crowd"]}
        if truth.images.videos is None:  # VIPSeg's layout has no boxes
            absent["bbox"] = np.isnan(rows["box"]).all(axis=1)
    for key, lacking in absent.items():
        for image_id, ids in ids_by_image(segments, lacking, truth.images.ids):
            only = ids[0] if len(ids) == 1 else None
            report(
                rules.KEY_ABSENT, f"{key} is absent for id {some(ids)}.", image_id, only, case=key
            )
    crowded = segments.rows["crowd"] & truth.categories.is_stuff[segments.rows["category"]]
    for image_id, segment_id, category in _entries(segments, crowded, truth.images.ids):
        message = f"id {segment_id} is a crowd, but {truth.categories.names[category]!r} is stuff."
        report(rules.CROWD_ON_STUFF, message, image_id, segment_id)


def check_segment_kinds(
    segments: Ragged,
    details: Array,
    image_ids: Sequence[ImageId],
    categories: Categories,
    report: Reporter,
) -> None:
    """Report entries whose own `isthing` is not their category's."""
    kinds = np.array([-1 if flag is None else flag for flag in (*categories.isthing, None)])
    expected, given = kinds[segments.rows["category"]], details["isthing"]
    wrong = (expected >= 0) & (given >= 0) & (expected != given)
    for image_id, segment_id, category in _entries(segments, wrong, image_ids):
        said, kind = (0, "a thing") if categories.isthing[category] else (1, "stuff")
        message = (
            f"id {segment_id} has isthing {said}, but {categories.names[category]!r} is {kind}."
        )
        report(rules.ISTHING_CONTRADICTED, message, image_id, segment_id)


def ids_by_image(
    segments: Ragged, wanted: Array, image_ids: Sequence[ImageId]
) -> Iterable[tuple[ImageId, list[int]]]:
    """The ids of the wanted rows, for each image that has any."""
    kept = segments.keep(wanted)
    for image in np.flatnonzero(np.diff(kept.offsets)).tolist():
        yield image_ids[image], kept.part(image)["id"].tolist()


def _entries(
    segments: Ragged, wanted: Array, image_ids: Sequence[ImageId]
) -> Iterable[tuple[ImageId, int, int]]:
    kept = segments.keep(wanted)
    for image, row in zip(kept.images, kept.rows[["id", "category"]].tolist(), strict=True):
        yield image_ids[image], row[0], row[1]
