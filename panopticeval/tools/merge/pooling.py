"""Remap one dataset from several: its categories, names and further keys."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from panopticeval.checks.findings import Finding, PanopticEvalError, refuse
from panopticeval.formats.coco_panoptic.video_layout import clips_of
from panopticeval.formats.dataset import Dataset, Masks
from panopticeval.formats.images import Images, other_keys
from panopticeval.formats.remap import Remap
from panopticeval.io.files import collector_paused
from panopticeval.tools.convert.naming import with_found_names, with_masks_apart
from panopticeval.tools.merge.uniting import unite
from panopticeval.typedefs import ImageId, Record

Kind = Literal["image_id", "file_name", "mask_name", "video_id", "category_id", "license_id"]


@dataclass(frozen=True, slots=True)
class Renamed:
    """`old` is what the input `source` called it; `input` is that one's place, from 0."""

    input: int
    source: str
    kind: Kind
    old: ImageId
    new: ImageId

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


class Namer:
    """Hands each of the wanted ids or names to the first who asks. A later one gets a value that
    nobody wants: a number above all others, or the text with -2, -3 and so on."""

    def __init__(self, wanted: Iterable[Any], *, of_files: bool = False) -> None:
        # Names that differ only in case are one file on macOS and Windows.
        self._key: Callable[[Any], str] = str.casefold if of_files else str
        values = list(wanted)
        self._of_files = of_files
        self._wanted, self._given = set(map(self._key, values)), set[str]()
        self._highest = max((value for value in values if type(value) is int), default=0)
        self._copies: dict[str, int] = {}

    def claim(self, value: Any) -> Any:
        wanted = new_key = self._key(value)
        new = value
        if wanted in self._given:
            while new_key in self._wanted:
                new = self._next(value, wanted)
                new_key = self._key(new)
        self._wanted.add(new_key)
        self._given.add(new_key)
        return new

    def _next(self, value: Any, key: str) -> Any:
        if type(value) is int:
            self._highest += 1
            return self._highest
        stem, suffix = posixpath.splitext(value) if self._of_files else (value, "")
        self._copies[key] = self._copies.get(key, 1) + 1
        return f"{stem}-{self._copies[key]}{suffix}"


RECORD_KEY = "merged_from"


class Pool:
    """`whole` describes the images of all `parts`, in order, as they are to be written.

    Whatever a part had that `whole` has otherwise goes under the top-level key `merged_from`.
    """

    @collector_paused()
    def __init__(self, datasets: Sequence[Dataset], findings: list[Finding]) -> None:
        refuse(findings)
        for dataset in datasets:
            if not len(dataset):
                raise PanopticEvalError(f"{dataset.path} holds no images or annotations.")
            if bool(dataset.images.videos) != bool(datasets[0].images.videos):
                raise PanopticEvalError(
                    f"Only one of {datasets[0].path} and {dataset.path} holds videos, and one JSON "
                    "cannot hold both videos and single images."
                )
        self.parts = [_named(dataset, findings) for dataset in datasets]
        self.photographs = [part.photograph(at) for part in self.parts for at in range(len(part))]
        self.old_names = [name for part in self.parts for name in _file_names(part)]
        self._sources = [part.path.as_posix() for part in self.parts]
        self.renamed: list[Renamed] = []
        self._displaced: list[Record] = [{} for _ in datasets]
        self._categories, self.category_ids = unite(self.parts)
        self._extra: Record = {}
        keys = [part.images.annotation_keys(at) for part in datasets for at in range(len(part))]
        self._images = Images([], [], [], [] if datasets[0].images.videos else None, keys)
        licenses = self._join_licenses()
        if datasets[0].images.videos:
            self._join_videos(licenses)
        else:
            self._join_images(licenses)
        self._join_other_keys()
        self._record()
        no_masks = Masks(datasets[0].masks.read, [None] * len(self._images))
        remap = Remap.keeping(self._categories)
        self.whole = Dataset(
            datasets[0].path, self._images, no_masks, extra=self._extra, remap=remap
        )

    def _rename(self, at: int, kind: Kind, old: Any, new: Any) -> Any:
        if old != new:
            self.renamed.append(Renamed(at, self._sources[at], kind, old, new))
        return new

    def _add(self, image_id: Any, image: Record, mask: str, licenses: dict[str, Any]) -> None:
        if licenses and str(image.get("license")) in licenses:
            image["license"] = licenses[str(image["license"])]
        self._images.ids.append(image_id)
        self._images.mask_names.append(mask)
        self._images.records.append(image)

    def _join_images(self, licenses: list[dict[str, Any]]) -> None:
        ids = Namer(image_id for part in self.parts for image_id in part.images.ids)
        photographs, old_names = Namer(self.old_names, of_files=True), iter(self.old_names)
        masks = [[f"{part.images.stem(at)}.png" for at in range(len(part))] for part in self.parts]
        mask_names = Namer((name for own in masks for name in own), of_files=True)
        for at, part in enumerate(self.parts):
            names: dict[str, str] = {}  # within one part, one name is one photograph
            columns = part.images.ids, part.images.records, masks[at], old_names
            for image_id, record, mask, old in zip(*columns, strict=False):
                if old not in names:
                    names[old] = self._rename(at, "file_name", old, photographs.claim(old))
                wanted = mask
                if names[old] != old and mask == _as_png(old):  # some trainers pair them by name
                    wanted = _as_png(names[old])
                mask = self._rename(at, "mask_name", mask, mask_names.claim(wanted))
                new_id = self._rename(at, "image_id", image_id, ids.claim(image_id))
                self._add(new_id, record | {"file_name": names[old]}, mask, licenses[at])

    def _join_videos(self, licenses: list[dict[str, Any]]) -> None:
        """Frames lie in their video's folder, so only videos are renamed."""
        videos, extra = self._images.videos, self._extra
        assert videos is not None
        ids = Namer(v for part in self.parts for v in part.images.videos or ())
        extra["videos"], extra["annotations"] = [], []
        for at, part in enumerate(self.parts):
            own = dict.fromkeys(part.images.videos or ())
            new = {str(old): self._rename(at, "video_id", old, ids.claim(old)) for old in own}
            for frame, old in enumerate(map(str, part.images.videos or ())):
                videos.append(new[old])
                image_id, stem = (
                    f"{new[old]}/{name.removeprefix(f'{old}/')}"
                    for name in (str(part.images.ids[frame]), part.images.stem(frame))
                )
                self._add(image_id, dict(part.images.records[frame]), f"{stem}.png", licenses[at])
            lists = {"videos": part.extra.get("videos"), "annotations": clips_of(part)}
            for key, given in lists.items():
                for video in _records(given, "video_id"):
                    old = str(video["video_id"])
                    if old in new:
                        extra[key].append(video | {"video_id": new[old]})

    def _join_licenses(self) -> list[dict[str, Any]]:
        """For each part, the new ids by str(old id). Two exports may both have a license 1."""
        lists = [_records(part.extra.get("licenses"), "id") for part in self.parts]
        ids, joined = Namer(r["id"] for own in lists for r in own), dict[str, Record]()
        new_ids: list[dict[str, Any]] = [{} for _ in lists]
        for at, records in enumerate(lists):
            for record in records:
                terms = repr(sorted(other_keys(record, ("id",)).items()))
                if terms not in joined:
                    joined[terms] = record | {"id": ids.claim(record["id"])}
                new = self._rename(at, "license_id", record["id"], joined[terms]["id"])
                new_ids[at][str(record["id"])] = new
        if joined:
            self._extra["licenses"] = list(joined.values())
        return new_ids

    def _join_other_keys(self) -> None:
        """The first value of a key stays in its place."""
        extra = self._extra
        kept = {record["id"]: record for record in self._categories.coco_records()}
        for at, part in enumerate(self.parts):
            for key, value in part.extra.items():
                is_joined = (key == "licenses" and value and _records(value, "id") == value) or (
                    key == "videos" and part.images.videos
                )
                if key == RECORD_KEY and isinstance(value, list):
                    earlier = extra.setdefault(key, [])
                    earlier += [record for record in value if record not in earlier]
                elif key == RECORD_KEY or (not is_joined and extra.setdefault(key, value) != value):
                    self._displaced[at][key] = value
            new_ids = dict(zip(part.categories.ids, self.category_ids[at], strict=True))
            for record in part.categories.coco_records():
                new = self._rename(at, "category_id", record["id"], new_ids[record["id"]])
                if any(kept[new].get(key) != record[key] for key in record.keys() - {"id"}):
                    self._displaced[at].setdefault("categories", []).append(record)

    def _record(self) -> None:
        if len(self.parts) == 1 and not self.renamed and not self._displaced[0]:
            return
        records: list[Record] = [
            {"path": part.path.as_posix(), "images": len(part), "renamed": {}, "keys": keys}
            for part, keys in zip(self.parts, self._displaced, strict=True)
        ]
        for one in self.renamed:
            records[one.input]["renamed"].setdefault(one.kind, []).append([one.old, one.new])
        self._extra[RECORD_KEY] = [*self._extra.get(RECORD_KEY, ()), *records]

    @cached_property
    def new_names(self) -> list[str]:
        return list(_file_names(self.whole))


def _named(dataset: Dataset, findings: list[Finding]) -> Dataset:
    images = with_found_names(dataset, dataset.reporter(findings))
    return replace(dataset, images=with_masks_apart(images))


def _file_names(dataset: Dataset) -> Iterator[str]:
    return map(dataset.images.file_name, range(len(dataset)))


def _as_png(name: str) -> str:
    return f"{posixpath.splitext(name)[0]}.png"


def _records(values: Any, key: str) -> list[Record]:
    """Those that have a usable id under `key`."""
    records = values if isinstance(values, list) else ()
    return [r for r in records if isinstance(r, dict) and type(r.get(key)) in (int, str)]
