"""One image of a panoptic dataset, checked and turned into its PNG and its two JSON records."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.checks.segments import repeat_fault
from panopticeval.formats.images import Frame
from panopticeval.formats.panoptic import Panoptic
from panopticeval.io.arrays import MAX_RGB_ID
from panopticeval.io.files import inside_folder
from panopticeval.io.json_text import json_text
from panopticeval.io.png.encoding import encode
from panopticeval.schema.categories import positions
from panopticeval.typedefs import ImageId, Record


class EncodedImage(NamedTuple):
    """What the JSON says of one image."""

    mask_name: str
    key: str  # its id
    image: str  # as JSON text
    annotation: str


class Encoder(NamedTuple):
    """For the dataset that is written to `path`."""

    path: Path
    isthing: Mapping[int, bool | None]  # by category id

    def encode(
        self,
        panoptic: Panoptic,
        image_id: ImageId,
        *,
        file_name: str | None,
        image: Mapping[str, Any],
        extra: Mapping[str, Any],
        png: bytes | None,
        frame: Frame | None = None,
    ) -> tuple[EncodedImage, bytes]:
        """The keywords are those of `PanopticWriter.add`."""
        photograph = str(image.get("file_name") or f"{image_id}.jpg")
        records = panoptic.full_records()
        self._check(panoptic, records, image_id)
        png = png or _encoded(panoptic, records)
        name = self._safe(str(file_name or _mask_name(photograph)), image_id)
        height, width = panoptic.shape
        image = {"id": image_id, **image, "file_name": photograph}
        image |= {"id": image_id, "height": height, "width": width}
        annotation = {**extra, "image_id": image_id, "file_name": name, "segments_info": records}
        if frame is not None:
            image = _within_video(frame, image, "id")
            annotation = _within_video(frame, annotation, "image_id")
        return EncodedImage(name, str(image_id), json_text(image), json_text(annotation)), png

    def _safe(self, name: str, image_id: ImageId) -> str:
        if is_zip(self.path) and not _is_unicode(name):
            raise PanopticEvalError(f"A ZIP cannot hold the file name {name!r}.")
        if safe := inside_folder(name):
            return safe
        report = Reporter([], file=self.path)
        report(rules.UNSAFE_FILE_NAME, f"{name!r} leads outside the PNG folder.", image_id)
        raise Refused(report.findings)

    def _check(self, panoptic: Panoptic, records: list[dict[str, Any]], image_id: ImageId) -> None:
        report = Reporter([], file=self.path)
        for record in records:
            segment_id, category_id = record["id"], record["category_id"]
            isthing = self.isthing.get(category_id)
            if isthing is None:
                message = f"id {segment_id} has the unknown category_id {category_id}."
                report(rules.UNKNOWN_CATEGORY, message, image_id, segment_id)
            elif record.get("isthing") == (not isthing):
                message = f"id {segment_id} and its category {category_id} differ in isthing."
                report(rules.ISTHING_CONTRADICTED, message, image_id, segment_id)
        if not panoptic.is_regular:
            # A Panoptic keeps a repeated entry once, which in a file would hide the defect.
            given = panoptic.listing.segments
            ids, counts = np.unique(given["id"], return_counts=True)
            for segment_id in ids[counts > 1].tolist():
                group = given[given["id"] == segment_id]
                is_stuff = np.array([self.isthing.get(int(group["category"][0])) is False])
                group["category"] = 0
                if fault := repeat_fault(group, is_stuff):
                    message = f"id {segment_id} is listed {len(group)} times, {fault}."
                    report(rules.REPEATED_SEGMENT_ID, message, image_id, segment_id)
        if report.findings:
            raise Refused(report.findings)


def _within_video(frame: Frame, record: Record, id_key: str) -> Record:
    """A frame's records lie within its video's, and do not repeat that name."""
    name = record["file_name"].removeprefix(f"{frame.video}/")
    return record | {id_key: frame.id, "file_name": name}


def _encoded(panoptic: Panoptic, records: list[dict[str, Any]]) -> bytes:
    """The PNG. Ids that it cannot hold are renumbered, in `records` too."""
    runs = panoptic.runs
    if any(record["id"] > MAX_RGB_ID for record in records):
        new_ids = positions(sorted([0, *panoptic.segment_ids]))
        runs = runs.remap(new_ids)
        for record in records:
            record["id"] = new_ids[record["id"]]
    return encode(runs)


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _is_unicode(name: str) -> bool:
    """Bytes of a file name that are not UTF-8 reach Python as surrogates."""
    return name.encode(errors="ignore").decode() == name


def _mask_name(photograph: str) -> str:
    path = PurePosixPath(photograph.replace("\\", "/"))
    name = str(path) if inside_folder(str(path)) else path.name
    return name.removesuffix(path.suffix) + ".png"
