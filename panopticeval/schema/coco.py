"""A panoptic JSON, read into columns. One bad record never hides the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, Rule
from panopticeval.core.tables import SEGMENT, ImageId, Ragged, offsets_of, pack_segments
from panopticeval.schema.categories import read_categories
from panopticeval.schema.files import StrPath, collector_paused, fatal, inside_folder, read_json
from panopticeval.schema.records import ANNOTATION, IMAGE_ID, place, problems, shown

_NOT_SCORED = (("area",), ("score",))
_SIZE_AND_NAME = ("id", "file_name", "height", "width")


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
    # With keep_document: the JSON as parsed, and each annotation's own object in it.
    document: Any = None
    records: list[Any] = field(default_factory=list)


class _Entry(NamedTuple):
    """One annotation, validated and packed as soon as it is parsed, to keep memory small."""

    image_id: ImageId | None
    file_name: str | None
    segments: bytes
    faults: tuple[tuple[Rule, tuple[int | str, ...], str], ...] = ()


def read_panoptic_json(
    path: StrPath, report: Reporter, *, keep_document: bool = False
) -> PanopticFile:
    """Read a truth or prediction JSON, reporting its defects. Raises Refused only where nothing
    can be read."""
    file = PanopticFile(Path(path))
    with collector_paused():
        document = read_json(path, report, None if keep_document else _compact)
        if keep_document:
            file.document = document
        if isinstance(document, list):
            document = {"annotations": document}
        _read_annotations(file, _annotation_list(document, report), report, keep_document)
        if document.get("categories") is not None or report.side == "gt":
            if "categories" in document:
                file.categories = read_categories(document["categories"], report)
            else:
                report(rules.WRONG_STRUCTURE, "categories is missing; is this a prediction file?")
        file.images = dict(_images(document))
    _check_repeats(file, report)
    return file


def _compact(record: dict[str, Any]) -> Any:
    if "segments_info" in record:
        return _entry(record)
    if "height" in record and "width" in record:
        return {key: record[key] for key in _SIZE_AND_NAME if key in record}
    return record


def _entry(record: Any) -> _Entry:
    try:
        valid = ANNOTATION.validate_python(record)
    except ValidationError as error:
        return _salvage(record, error)
    return _Entry(valid["image_id"], valid["file_name"], pack_segments(valid["segments_info"]))


def _rule_for(path: tuple[int | str, ...]) -> Rule:
    return rules.UNUSABLE_VALUE if path[2:] in _NOT_SCORED else rules.WRONG_STRUCTURE


def _salvage(record: Any, error: ValidationError) -> _Entry:
    faults = tuple((_rule_for(path), path, problem) for path, problem in problems(error))
    if all(rule is rules.UNUSABLE_VALUE for rule, _, _ in faults):
        entries: Any = [dict(entry) for entry in record["segments_info"]]
        for _, (_, at, key, *_), _ in faults:
            entries[at][key] = None
        return _entry({**record, "segments_info": entries})._replace(faults=faults)
    return _Entry(_image_id(record, "image_id"), None, b"", faults)


def _image_id(record: Any, key: str) -> ImageId | None:
    value = record.get(key) if isinstance(record, dict) else None
    if type(value) in (int, str):
        return value
    try:
        return IMAGE_ID.validate_python(value)
    except ValidationError:
        return None


def _annotation_list(document: Any, report: Reporter) -> list[Any]:
    if not isinstance(document, dict) or "annotations" not in document:
        raise fatal(report, rules.WRONG_STRUCTURE, "has no annotations; it is not panoptic JSON.")
    annotations = document["annotations"]
    if not isinstance(annotations, list):
        message = f"annotations should be a list, not {shown(annotations)}."
        raise fatal(report, rules.WRONG_STRUCTURE, message)
    first = annotations[0] if annotations else None
    if isinstance(first, dict) and "segments_info" not in first and "category_id" in first:
        message = "has one annotation for each object, with no segments_info."
        raise fatal(report, rules.INSTANCES_JSON, message)
    return annotations


def _is_video(record: Any, frames_key: str) -> bool:
    return _image_id(record, "video_id") is not None and isinstance(record.get(frames_key), list)


def _frames(annotations: list[Any]) -> Iterator[tuple[tuple[int | str, ...], ImageId | None, Any]]:
    """Each image's place in the JSON, its video if it has one, and its record."""
    for at, record in enumerate(annotations):
        if (
            isinstance(record, dict)
            and "annotations" in record
            and _is_video(record, "annotations")
        ):
            video = _image_id(record, "video_id")
            for frame_at, frame in enumerate(record["annotations"]):
                yield ("annotations", at, "annotations", frame_at), video, frame
        else:
            yield ("annotations", at), None, record


def _read_annotations(
    file: PanopticFile, annotations: list[Any], report: Reporter, keep_records: bool
) -> None:
    packed, videos = [], []
    for path, video, record in _frames(annotations):
        image_id, name, segments, faults = record if type(record) is _Entry else _entry(record)
        if video is not None and image_id is not None:
            image_id, name = f"{video}/{image_id}", name and f"{video}/{name}"
        for rule, within, problem in faults:
            report(rule, f"{place(*path, *within)} {problem}", image_id)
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
    rows = np.frombuffer(bytearray().join(packed), SEGMENT)
    file.segments = Ragged(rows, offsets_of(len(part) // SEGMENT.itemsize for part in packed))
    in_videos = [video for video in videos if video is not None]
    if len(in_videos) == len(videos):
        file.videos = in_videos or None
    elif in_videos:
        report(rules.WRONG_STRUCTURE, "annotations mixes videos with single images.")
    if not annotations or (not videos and not report.findings):
        report(rules.NO_ANNOTATIONS, "annotations is empty.")


def _images(document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The usable entries of `images`. Scoring needs none; the validator reports the rest."""
    videos = document.get("videos")
    groups = [("", document.get("images"))]
    if isinstance(videos, list):
        groups += [(f"{v['video_id']}/", v["images"]) for v in videos if _is_video(v, "images")]
    for prefix, images in groups:
        for image in images if isinstance(images, list) else ():
            if (image_id := _image_id(image, "id")) is not None:
                yield f"{prefix}{image_id}", image


def _check_repeats(file: PanopticFile, report: Reporter) -> None:
    counts = Counter(map(str, file.image_ids))
    if len(counts) < len(file.image_ids):
        for image_id in {str(image_id): image_id for image_id in file.image_ids}.values():
            if (count := counts[str(image_id)]) > 1:
                report(rules.REPEATED_IMAGE, f"has {count} annotations.", image_id)
    owners: dict[str | None, ImageId] = {}
    for image_id, name in zip(file.image_ids, file.mask_names, strict=True):
        owner = owners.setdefault(name, image_id)
        if owner != image_id and name is not None:
            report(rules.SHARED_PNG, f"{name!r} is also the mask of image {owner}.", image_id)
    if report.side == "gt":
        for key, image in file.images.items():
            if key not in counts:
                image_id = key if file.videos else _image_id(image, "id") or key
                report(rules.IMAGE_WITHOUT_ANNOTATION, "is in images but not annotated.", image_id)
