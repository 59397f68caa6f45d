"""Copy a truth, mending its lists and each image on the way."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Reporter, Rule
from panopticeval.core.tables import Segmentation
from panopticeval.data.batches import Batch
from panopticeval.formats.coco_panoptic.json_file import image_id_of, image_lists, usable_images
from panopticeval.formats.coco_panoptic.pieces import whole_record
from panopticeval.formats.dataset import Dataset
from panopticeval.io.files import collector_paused, is_file, read_bytes
from panopticeval.io.json_text import json_text
from panopticeval.io.outputs import save_mask
from panopticeval.io.png.encoding import encode
from panopticeval.schema.categories import read_categories
from panopticeval.tools.repair.mending import Change, Choices, Mender
from panopticeval.tools.validate.portability import unless_plain_utf8, unless_rgb
from panopticeval.typedefs import ImageId, Record


class Task(NamedTuple):
    """What is to become of one image."""

    action: Literal["skip", "copy", "mend"]
    image: Record | None  # its entry in `images`


class Mended(NamedTuple):
    changes: list[Change]
    annotation: str  # as JSON text
    sizes: dict[str, int]  # that its entry in `images` lacked


class Copy:
    """The truth's document, which it changes in place as workers mend the images."""

    def __init__(self, truth: Dataset, findings: list[Finding]) -> None:
        assert truth.file is not None
        self.file = truth.file
        self._texts: dict[int, str] = {}  # by the identity of an annotation
        self._faulty = {str(f.image_id) for f in findings if f.code == rules.WRONG_STRUCTURE.code}
        self._copies: set[int] = set()  # annotations that repeat an earlier one exactly
        firsts, records = dict[str, int](), self.file.records
        for at, image_id in enumerate(self.file.image_ids):
            first = firsts.setdefault(str(image_id), at)
            if first != at and whole_record(records[first]) == whole_record(records[at]):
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

    @collector_paused()
    def tasks(self) -> list[Task]:
        tasks = []
        for at, name in enumerate(self.file.mask_names):
            key = str(self.file.image_ids[at])
            if name is None or at in self._copies:
                tasks.append(Task("skip", None))
            elif key in self._faulty or self._users[name.casefold()] > 1:
                tasks.append(Task("copy", None))
            else:
                tasks.append(Task("mend", self._images.get(key)))
        return tasks

    def adopt(self, at: int, mended: Mended) -> None:
        self._texts[id(self.file.records[at])] = mended.annotation
        if mended.sizes:
            self._images[str(self.file.image_ids[at])].update(mended.sizes)

    def text(self) -> str:
        return self._text_of(self.file.document)

    def _text_of(self, value: Any) -> str:
        """The document, a video or an annotation, with the workers' text for each annotation."""
        if id(value) in self._texts:
            return self._texts[id(value)]
        if not isinstance(value, dict) or not isinstance(value.get("annotations"), list):
            return json_text(value)
        annotations = ",".join(map(self._text_of, value["annotations"]))
        members = (
            f"{json_text(key)}:" + (f"[{annotations}]" if key == "annotations" else json_text(own))
            for key, own in value.items()
        )
        return "{" + ",".join(members) + "}"


def copy_batch(choices: Choices, folder: Path, batch: Batch, tasks: list[Task]) -> list[Mended]:
    """Write its masks into `folder`."""
    assert batch.images.annotations is not None
    mended = []
    for at, listing in enumerate(batch.masks()):
        (action, image), record = tasks[at], batch.images.annotations[at]
        name, source = batch.images.mask_names[at], batch.files.path(at)
        if name is not None and source is not None and action != "skip":
            if listing is not None and action == "mend":
                outcome, png = _mend(batch, listing, record, image, source, choices)
                save_mask(folder, name, png)
                mended.append(outcome)
                continue
            if listing is not None or (is_file(source) and os.access(source, os.R_OK)):
                save_mask(folder, name, read_bytes(source))
        mended.append(Mended([], json_text(whole_record(record)), {}))
    return mended


def _mend(
    batch: Batch,
    listing: Segmentation,
    record: Record,
    image: Record | None,
    source: str,
    choices: Choices,
) -> tuple[Mended, bytes]:
    image_id, runs, is_stuff = batch.log.image_id, listing.runs, batch.categories.is_stuff
    assert listing.entries is not None and image_id is not None
    record = record | {"segments_info": listing.entries}
    mender = Mender(image_id, listing.entries, listing.segments, runs, is_stuff)
    mender.mend(choices)
    if "\\" in record["file_name"]:
        record["file_name"] = record["file_name"].replace("\\", "/")
        mender.note(rules.UNPORTABLE_JSON, None, "backslashes in file_name turned.")
    sizes = {}
    for key, length in zip(("height", "width"), runs.shape, strict=True):
        if image is not None and image.get(key) is None:
            sizes[key] = length
            mender.note(rules.KEY_ABSENT, None, f"{key} set to {length}.")
    kind = unless_rgb(source)
    if kind:
        mender.note(rules.UNPORTABLE_PNG, None, f"the {kind} PNG written as RGB.")
    png = encode(mender.runs) if kind or mender.repainted else read_bytes(source)
    return Mended(mender.changes, json_text(record), sizes), png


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
