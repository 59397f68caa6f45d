"""A panoptic JSON, read into columns. One bad record never hides the others."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, Rule, fatal
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.packing import pack_segments
from panopticeval.core.tables import DETAIL, SEGMENT, Ragged, offsets_of
from panopticeval.formats.coco_panoptic.details import pack_details
from panopticeval.formats.coco_panoptic.regular import read_regular, regular_categories
from panopticeval.formats.reading import Reading
from panopticeval.io.files import (
    MAX_JSON_BYTES,
    collector_paused,
    inside_folder,
    parse_json,
    read_limited,
)
from panopticeval.schema import deferred
from panopticeval.schema.categories import read_categories
from panopticeval.schema.coco import (
    ANNOTATION,
    ARBITRARY_ORDER_KEY,
    IMAGE_ID,
    SEGMENTS,
    UNREADABLE_CATEGORY,
)
from panopticeval.schema.problems import problems
from panopticeval.text import place, shown
from panopticeval.typedefs import ImageId, StrPath

JsonPath = tuple[int | str, ...]

_NOT_SCORED = (("area",), ("score",))
_OF_PATHS = ("/", "\\", ":", "..")
_MOST_UNUSABLE = 10_000  # annotations without an image id


@dataclass
class PanopticFile:
    """The annotations of a panoptic JSON, in file order.

    A frame of a video has the image id "<video_id>/<image_id>". A mask name is None where the
    record is too damaged for its pixels to be checked; a finding then says why.
    """

    path: Path
    image_ids: list[ImageId] = field(default_factory=list)
    mask_names: list[str | None] = field(default_factory=list)
    segments: Ragged = field(init=False)  # categories are ids as written
    categories: list[dict[str, Any]] | None = None
    images: dict[str, dict[str, Any]] = field(default_factory=dict)  # by str(image id)
    videos: list[ImageId] | None = None  # of each annotation, in VIPSeg's layout
    is_annotated: bool = True
    has_image_ids: bool = True  # else they were made from the file names
    has_arbitrary_order: bool = False  # of its categories
    # With keep_document: the JSON as parsed, and each annotation's own object in it. Read one
    # through `whole_record`, since its `segments_info` may still be text.
    document: Any = None
    records: list[Any] = field(default_factory=list)
    # With detailed: DETAIL rows beside `segments`, and each file_name as written. `document` is
    # then kept too, though without keep_document its annotations are not usable.
    details: Ragged = field(init=False)
    written_names: list[str | None] = field(default_factory=list)

    @cached_property
    def keys(self) -> list[str]:
        """Its image ids as text, since 139 and "139" are one image."""
        return list(map(str, self.image_ids))


class _Entry(NamedTuple):
    """One annotation, validated and packed as soon as it is parsed, to keep memory small."""

    image_id: ImageId | None
    file_name: str | None
    segments: bytes
    details: bytes
    faults: tuple[tuple[Rule, JsonPath, str], ...] = ()


def read_panoptic_json(path: StrPath, reading: Reading, report: Reporter) -> PanopticFile:
    """Read a truth or prediction JSON, reporting its defects. Raises Refused only where nothing
    can be read."""
    file, data = PanopticFile(Path(path)), read_limited(path, MAX_JSON_BYTES, report)
    with collector_paused():
        document = _read_quickly(file, data, reading)
        if document is None:
            document = _read_any(file, data, reading, report)
        del data
        listed = document.get("categories")
        if listed is not None:
            file.categories = regular_categories(listed) or read_categories(listed, report)
        file.images = dict(usable_images(document))
        file.has_arbitrary_order = document.get(ARBITRARY_ORDER_KEY) is True
    _check_repeats(file, report)
    return file


def _read_quickly(file: PanopticFile, data: bytes, reading: Reading) -> Any:
    """As `_read_any`, where the file is plainly right; else None."""
    regular = read_regular(data, reading.workers, reading.detailed, reading.keep_document)
    if regular is None:
        return None
    names: list[Any] = regular.file_names
    all_names = "\0".join(names)
    if any(sign in all_names for sign in _OF_PATHS):
        names = list(map(inside_folder, names))
    document = regular.document
    if None in names:
        return None
    file.image_ids, file.mask_names, file.segments = regular.image_ids, names, regular.segments
    if reading.keep_document or reading.detailed:
        file.document = document
    if regular.details is not None:
        file.details, file.written_names = regular.details, [*regular.file_names]
    if isinstance(document, list):
        document = {"annotations": document}
    if reading.keep_document:
        file.records = [*document["annotations"]]
    return document


def _read_any(file: PanopticFile, data: bytes, reading: Reading, report: Reporter) -> Any:
    """Fill in the annotations, however irregular, and return the document."""
    keep_document, detailed = reading.keep_document, reading.detailed
    document = parse_json(data, report, None if keep_document else _compactor(detailed))
    if keep_document or detailed:
        file.document = document
    if isinstance(document, list):
        document = {"annotations": document}
    is_list = reading.unannotated and isinstance(document, dict) and document.get("images")
    if is_list and "annotations" not in document:
        _take_images(file, document)
    else:
        _read_annotations(file, _annotation_list(document, report), report, keep_document, detailed)
    return document


def _take_images(file: PanopticFile, document: dict[str, Any]) -> None:
    """A test set lists its images, and has no masks."""
    file.image_ids = [image["id"] for _, image in usable_images(document)]
    file.mask_names = file.written_names = [None] * len(file.image_ids)
    file.segments = Ragged(np.empty(0, SEGMENT), np.zeros(len(file.image_ids) + 1, np.int64))
    file.details, file.is_annotated = Ragged(np.empty(0, DETAIL), file.segments.offsets), False


def _compactor(detailed: bool) -> Callable[[dict[str, Any]], Any]:
    def compact(record: dict[str, Any]) -> Any:
        is_annotation = "segments_info" in record and "image_id" in record and "file_name" in record
        return _entry(record, detailed) if is_annotation else record

    return compact


def _entry(record: Any, detailed: bool) -> _Entry:
    try:
        valid = ANNOTATION.validate_python(record)
    except deferred.ValidationError as error:
        return _salvage(record, error, detailed)
    details = pack_details(record["segments_info"]) if detailed else b""
    segments = pack_segments(valid["segments_info"])
    return _Entry(valid["image_id"], valid["file_name"], segments, details)


def _rule_for(path: JsonPath) -> Rule:
    return rules.UNUSABLE_VALUE if path[2:] in _NOT_SCORED else rules.WRONG_STRUCTURE


def _salvage(record: Any, error: deferred.ValidationError, detailed: bool) -> _Entry:
    """What is sound in a faulty annotation, so that its other defects are found as well."""
    faults = tuple((_rule_for(path), path, problem) for path, problem in problems(error))
    paths = {path for _, path, _ in faults}
    image_id = image_id_of(record, "image_id")
    if paths & {(), ("segments_info",)}:
        return _Entry(image_id, None, b"", b"", faults)
    bad_keys = defaultdict(list)
    for path in (path for path in paths if path[0] == "segments_info"):
        bad_keys[path[1]].append(path[2] if len(path) > 2 else "id")
    written, valid = [], []
    for at, entry in enumerate(record["segments_info"]):
        if "id" not in bad_keys[at]:
            stand_ins = {key: 0 if key == "category_id" else None for key in bad_keys[at]}
            valid += SEGMENTS.validate_python([entry | stand_ins])
            if "category_id" in stand_ins:
                valid[-1]["category_id"] = UNREADABLE_CATEGORY
            # A faulty value has its finding, and is not also called absent or quoted.
            written.append(entry | dict.fromkeys(stand_ins, 0))
    name = None if ("file_name",) in paths else record["file_name"]
    details = pack_details(written) if detailed else b""
    return _Entry(image_id, name, pack_segments(valid), details, faults)


def image_id_of(record: Any, key: str) -> ImageId | None:
    value = record.get(key) if isinstance(record, dict) else None
    if type(value) in (int, str):
        return value
    try:
        return IMAGE_ID.validate_python(value)
    except deferred.ValidationError:
        return None


def _annotation_list(document: Any, report: Reporter) -> list[Any]:
    if isinstance(document, dict) and "shapes" in document:
        option = report.own(Option("from_format", "labelme"))
        as_labelme = Phrase("Name its folder, and pass ", option, ".")
        raise fatal(report, rules.WRONG_STRUCTURE, "is a LabelMe file.", as_labelme)
    if not isinstance(document, dict) or "annotations" not in document:
        raise fatal(report, rules.WRONG_STRUCTURE, "has no annotations; it is not panoptic JSON.")
    annotations = document["annotations"]
    if not isinstance(annotations, list):
        message = f"annotations should be a list, not {shown(annotations)}."
        raise fatal(report, rules.WRONG_STRUCTURE, message)
    first = annotations[0] if annotations else None
    if isinstance(first, dict) and "segments_info" not in first and "category_id" in first:
        if first.keys().isdisjoint(("segmentation", "image_id", "file_name")):
            remedy = 'Write {"annotations": [{"image_id", "file_name", "segments_info"}, ...]}.'
            message = "is one image's segments_info, without the image or its mask."
            raise fatal(report, rules.WRONG_STRUCTURE, message, remedy)
        message = "has one annotation for each object, with no segments_info."
        raise fatal(report, rules.INSTANCES_JSON, message)
    return annotations


def _is_video(record: Any, frames_key: str) -> bool:
    return image_id_of(record, "video_id") is not None and isinstance(record.get(frames_key), list)


def _frames(annotations: list[Any]) -> Iterator[tuple[JsonPath, ImageId | None, Any]]:
    """Each image's place in the JSON, its video if it has one, and its record."""
    for at, record in enumerate(annotations):
        if (
            isinstance(record, dict)
            and "annotations" in record
            and _is_video(record, "annotations")
        ):
            video = image_id_of(record, "video_id")
            for frame_at, frame in enumerate(record["annotations"]):
                yield ("annotations", at, "annotations", frame_at), video, frame
        else:
            yield ("annotations", at), None, record


def _read_annotations(
    file: PanopticFile, annotations: list[Any], report: Reporter, keep_records: bool, detailed: bool
) -> None:
    packed, packed_details, videos, earlier = [], [], [], len(report.findings)
    for at, (path, video, record) in enumerate(_frames(annotations)):
        is_nameless = video is not None and type(record) is dict and "image_id" not in record
        if is_nameless and isinstance(record.get("file_name"), str):  # as VIPSeg's baselines write
            record["image_id"], file.has_image_ids = Path(record["file_name"]).stem, False
        entry = record if type(record) is _Entry else _entry(record, detailed)
        image_id, name, segments, details, faults = entry
        if video is not None and image_id is not None:
            image_id, name = f"{video}/{image_id}", name and f"{video}/{name}"
            name = name and re.sub(r"\.jpe?g$", ".png", name)  # they name the photograph
        for rule, within, problem in faults:
            report(rule, f"{place(*path, *within)} {problem}", image_id)
        if at - len(file.image_ids) >= _MOST_UNUSABLE:
            message = (
                f"has {_MOST_UNUSABLE:,} annotations that name no image; the rest is not read."
            )
            raise fatal(report, rules.WRONG_STRUCTURE, message)
        if image_id is None:
            continue
        safe_name = None if name is None else inside_folder(name)
        if safe_name is None and name is not None:
            report(rules.UNSAFE_FILE_NAME, f"{name!r} leads outside the PNG folder.", image_id)
        file.image_ids.append(image_id)
        file.mask_names.append(safe_name)
        packed.append(segments)
        videos.append(video)
        if keep_records:
            file.records.append(record)
        if detailed:
            packed_details.append(details)
            file.written_names.append(name)
    rows = np.frombuffer(bytearray().join(packed), SEGMENT)
    file.segments = Ragged(rows, offsets_of(len(part) // SEGMENT.itemsize for part in packed))
    if detailed:
        rows = np.frombuffer(bytearray().join(packed_details), DETAIL)
        file.details = Ragged(rows, file.segments.offsets)
    in_videos = [video for video in videos if video is not None]
    if len(in_videos) == len(videos):
        file.videos = in_videos or None
    elif in_videos:
        report(rules.WRONG_STRUCTURE, "annotations mixes videos with single images.")
    if not videos and len(report.findings) == earlier:
        report(rules.NO_ANNOTATIONS, "annotations is empty.")


def image_lists(document: Any) -> Iterator[tuple[JsonPath, str, Any]]:
    """Each `images` value, sound or not: its place, and what its image ids are prefixed with."""
    if not isinstance(document, dict):
        return
    if document.get("images") is not None:
        yield ("images",), "", document["images"]
    videos = document.get("videos")
    for at, video in enumerate(videos if isinstance(videos, list) else ()):
        if _is_video(video, "images"):
            yield ("videos", at, "images"), f"{image_id_of(video, 'video_id')}/", video["images"]


def usable_images(document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The usable entries of `images`. Scoring needs none; the validator reports the rest."""
    for _, prefix, images in image_lists(document):
        for image in images if isinstance(images, list) else ():
            image_id = image.get("id") if type(image) is dict else None
            if type(image_id) is not int:
                image_id = image_id_of(image, "id")
            if image_id is not None:
                yield f"{prefix}{image_id}", image


def _check_repeats(file: PanopticFile, report: Reporter) -> None:
    keys = set(file.keys)
    if len(keys) < len(file.image_ids):
        counts = Counter(map(str, file.image_ids))
        for image_id in {str(image_id): image_id for image_id in file.image_ids}.values():
            count = counts[str(image_id)]
            if count > 1:
                report(rules.REPEATED_IMAGE, f"has {count} annotations.", image_id)
    owners: dict[str | None, ImageId] = {}
    if len(set(file.mask_names)) < len(file.mask_names):
        for image_id, name in zip(file.image_ids, file.mask_names, strict=True):
            owner = owners.setdefault(name, image_id)
            if owner != image_id and name is not None:
                report(rules.SHARED_PNG, f"{name!r} is also the mask of image {owner}.", image_id)
    if report.side == "gt":
        for key in itertools.filterfalse(keys.__contains__, file.images):
            own = key if file.videos else image_id_of(file.images[key], "id")
            report(rules.IMAGE_WITHOUT_ANNOTATION, "is in images but not annotated.", own)
