"""Copy a truth, mending its lists and each image on the way."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Reporter, Rule
from panopticeval.core.tables import Segmentation, unused_id
from panopticeval.data.batches import Batch
from panopticeval.formats.coco_panoptic.json_file import image_id_of, image_lists, usable_images
from panopticeval.formats.dataset import Dataset
from panopticeval.io.files import is_file, read_bytes
from panopticeval.io.outputs import save_mask
from panopticeval.io.png.encoding import encode
from panopticeval.schema.categories import read_categories
from panopticeval.tools.repair.mending import Change, Choices, Mender
from panopticeval.tools.validate.portability import unless_plain_utf8, unless_rgb
from panopticeval.typedefs import ImageId, Record


class Mended(NamedTuple):
    position: int
    changes: list[Change]
    annotation: Record
    image: Record | None


class Copy:
    """Changes the truth's parsed document in place, and writes its masks into `folder`."""

    def __init__(
        self, truth: Dataset, findings: list[Finding], choices: Choices, folder: Path
    ) -> None:
        assert truth.file is not None
        self.file, self.folder = truth.file, folder
        listed = set(self.file.segments.rows["id"].tolist()) if truth.images.videos else set()
        lowest = unused_id(listed)
        self.choices = choices._replace(is_video=bool(truth.images.videos), lowest_new_id=lowest)
        self._is_stuff = truth.categories.is_stuff
        self._faulty = {str(f.image_id) for f in findings if f.code == rules.WRONG_STRUCTURE.code}
        self._copies: set[int] = set()  # annotations that repeat an earlier one exactly
        firsts: dict[str, int] = {}
        for at, image_id in enumerate(self.file.image_ids):
            first = firsts.setdefault(str(image_id), at)
            if first != at and self.file.records[first] == self.file.records[at]:
                self._copies.add(at)
        names = (name for at, name in enumerate(self.file.mask_names) if at not in self._copies)
        self._users = Counter(name.casefold() for name in names if name)

    def mend_lists(self) -> list[Change]:
        """Drop exact copies among the annotations, images and categories. This comes first."""
        document, changes = self.file.document, []

        def note(rule: Rule, image_id: ImageId | None, message: str) -> None:
            changes.append(Change(rule.code, rule.name, image_id, None, message))

        encoding = unless_plain_utf8(self.file)
        if encoding:
            note(rules.UNPORTABLE_JSON, None, f"{encoding} written as plain UTF-8.")
        dropped = {id(self.file.records[at]) for at in self._copies}
        holders = document["annotations"] if self.file.videos else [document]
        for holder in holders if dropped else ():
            records = holder.get("annotations") if isinstance(holder, dict) else None
            if isinstance(records, list):
                records[:] = [record for record in records if id(record) not in dropped]
        for at in sorted(self._copies):
            note(rules.REPEATED_IMAGE, self.file.image_ids[at], "an exact copy dropped.")
        for _, prefix, images in image_lists(document):
            for image_id in _drop_copies(images):
                image_id = f"{prefix}{image_id}" if prefix else image_id
                note(rules.REPEATED_IMAGE_ID, image_id, "an exact copy dropped.")
        self._images = dict(usable_images(document))
        for category_id in _drop_copies(document["categories"]):
            note(rules.REPEATED_CATEGORY_ID, None, f"an exact copy of id {category_id} dropped.")
        for category in document["categories"]:
            for valid in read_categories([category], Reporter([])):
                for key in ("id", "isthing"):
                    if key in valid and isinstance(category[key], str):
                        category[key] = int(valid[key])
                        message = f"{key} of category {valid['id']} unquoted."
                        note(rules.UNPORTABLE_JSON, None, message)
        return changes

    def mend_batch(self, batch: Batch) -> list[Mended]:
        """Write its masks. This may run in another process, so give the outcome to `adopt`."""
        mended = []
        for within, listing in enumerate(batch.masks()):
            at, source = batch.start + within, batch.files.path(within)
            name = self.file.mask_names[at]
            if name is None or source is None or at in self._copies or not is_file(source):
                continue
            mendable = str(self.file.image_ids[at]) not in self._faulty
            if listing is not None and mendable and self._users[name.casefold()] == 1:
                changes = self._mend(at, listing, source, name)
                if changes:
                    mended.append(Mended(at, changes, self.file.records[at], self._image(at)))
            elif listing is not None or os.access(source, os.R_OK):
                save_mask(self.folder, name, read_bytes(source))
        return mended

    def adopt(self, mended: Mended) -> list[Change]:
        for own, new in (
            (self.file.records[mended.position], mended.annotation),
            (self._image(mended.position), mended.image),
        ):
            if own is not None and new is not None and own is not new:
                own.clear()
                own.update(new)
        return mended.changes

    def _image(self, at: int) -> Record | None:
        return self._images.get(str(self.file.image_ids[at]))

    def _mend(self, at: int, listing: Segmentation, source: str, name: str) -> list[Change]:
        record, image_id, runs = self.file.records[at], self.file.image_ids[at], listing.runs
        mender = Mender(image_id, record["segments_info"], listing.segments, runs, self._is_stuff)
        mender.mend(self.choices)
        if "\\" in record["file_name"]:
            record["file_name"] = record["file_name"].replace("\\", "/")
            mender.note(rules.UNPORTABLE_JSON, None, "backslashes in file_name turned.")
        image = self._image(at)
        for key, length in zip(("height", "width"), runs.shape, strict=True):
            if image is not None and image.get(key) is None:
                image[key] = length
                mender.note(rules.KEY_ABSENT, None, f"{key} set to {length}.")
        kind = unless_rgb(source)
        if kind:
            mender.note(rules.UNPORTABLE_PNG, None, f"the {kind} PNG written as RGB.")
        png = encode(mender.runs) if kind or mender.repainted else read_bytes(source)
        save_mask(self.folder, name, png)
        return mender.changes


def _drop_copies(records: Any) -> list[ImageId]:
    """Remove from a list each record equal to the last with its id, and return their ids."""
    if not isinstance(records, list):
        return []
    kept, dropped = [], []
    last: dict[ImageId | None, Any] = {}
    for record in records:
        own = image_id_of(record, "id")
        if own is not None and last.get(own) == record:
            dropped.append(own)
        else:
            kept.append(record)
            last[own] = record
    records[:] = kept
    return dropped
