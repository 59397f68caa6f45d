"""Plan one dataset from several: its categories, names and further keys."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from panopticeval.checks.findings import Finding, PanopticEvalError, refuse
from panopticeval.data.video_layout import clips_of
from panopticeval.formats.source import Source, other_keys
from panopticeval.tools.convert.naming import name_masks_apart, name_photographs
from panopticeval.tools.merge.renaming import Kind, Namer, Renamed
from panopticeval.tools.merge.uniting import unite
from panopticeval.typedefs import Record

RECORD_KEY = "merged_from"


class Pool:
    """`whole` describes the images of all `parts`, in order, as they are to be written.

    Whatever a part had that `whole` has otherwise goes under the top-level key `merged_from`.
    """

    def __init__(self, sources: Sequence[Source], findings: list[Finding]) -> None:
        refuse(findings)
        for source in sources:
            if not len(source):
                raise PanopticEvalError(f"{source.path} holds no images or annotations.")
            if bool(source.videos) != bool(sources[0].videos):
                raise PanopticEvalError(
                    f"Only one of {sources[0].path} and {source.path} holds videos, and one JSON "
                    "cannot hold both videos and single images."
                )
        self.parts = [name_masks_apart(name_photographs(s, s.reporter(findings))) for s in sources]
        self.photographs = [part.photograph(at) for part in self.parts for at in range(len(part))]
        self.old_names = [name for part in self.parts for name in _file_names(part)]
        self.renamed: list[Renamed] = []
        self._displaced: list[Record] = [{} for _ in sources]
        categories, self.category_ids = unite(self.parts)
        self.whole = Source(sources[0].path, None, [], [], [], categories=categories)
        self.whole.annotations = [p.annotation_keys(at) for p in sources for at in range(len(p))]
        licenses = self._join_licenses()
        if sources[0].videos:
            self._join_videos(licenses)
        else:
            self._join_images(licenses)
        self.whole.contents = [None] * len(self.whole)
        self.whole.places = np.arange(len(self.whole))
        self._join_other_keys()
        self._record()

    def _rename(self, at: int, kind: Kind, old: Any, new: Any) -> Any:
        if old != new:
            self.renamed.append(Renamed(at, self.parts[at].path.as_posix(), kind, old, new))
        return new

    def _add(self, image_id: Any, image: Record, mask: str, licenses: dict[str, Any]) -> None:
        if str(image.get("license")) in licenses:
            image["license"] = licenses[str(image["license"])]
        self.whole.image_ids.append(image_id)
        self.whole.mask_names.append(mask)
        self.whole.images[str(image_id)] = image

    def _join_images(self, licenses: list[dict[str, Any]]) -> None:
        ids = Namer(image_id for part in self.parts for image_id in part.image_ids)
        photographs, old_names = Namer(self.old_names, of_files=True), iter(self.old_names)
        masks = [[f"{part.stem(at)}.png" for at in range(len(part))] for part in self.parts]
        mask_names = Namer((name for own in masks for name in own), of_files=True)
        for at, part in enumerate(self.parts):
            names: dict[str, str] = {}  # within one part, one name is one photograph
            for image_id, mask, old in zip(part.image_ids, masks[at], old_names, strict=False):
                if old not in names:
                    names[old] = self._rename(at, "file_name", old, photographs.claim(old))
                wanted = mask
                if names[old] != old and mask == _as_png(old):  # some trainers pair them by name
                    wanted = _as_png(names[old])
                mask = self._rename(at, "mask_name", mask, mask_names.claim(wanted))
                new_id = self._rename(at, "image_id", image_id, ids.claim(image_id))
                image = part.images.get(str(image_id), {}) | {"file_name": names[old]}
                self._add(new_id, image, mask, licenses[at])

    def _join_videos(self, licenses: list[dict[str, Any]]) -> None:
        """Frames lie in their video's folder, so only videos are renamed."""
        whole = self.whole
        ids = Namer(v for part in self.parts for v in part.videos or ())
        whole.videos, whole.extra["videos"], whole.extra["annotations"] = [], [], []
        for at, part in enumerate(self.parts):
            own = dict.fromkeys(part.videos or ())
            new = {str(old): self._rename(at, "video_id", old, ids.claim(old)) for old in own}
            for frame, old in enumerate(map(str, part.videos or ())):
                whole.videos.append(new[old])
                image_id, stem = (
                    f"{new[old]}/{name.removeprefix(f'{old}/')}"
                    for name in (str(part.image_ids[frame]), part.stem(frame))
                )
                self._add(image_id, dict(part.image(frame)), f"{stem}.png", licenses[at])
            lists = {"videos": part.extra.get("videos"), "annotations": clips_of(part)}
            for key, given in lists.items():
                for video in _records(given, "video_id"):
                    if (old := str(video["video_id"])) in new:
                        whole.extra[key].append(video | {"video_id": new[old]})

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
            self.whole.extra["licenses"] = list(joined.values())
        return new_ids

    def _join_other_keys(self) -> None:
        """The first value of a key stays in its place."""
        extra = self.whole.extra
        kept = {record["id"]: record for record in self.whole.categories.coco_records()}
        for at, part in enumerate(self.parts):
            for key, value in part.extra.items():
                is_joined = (key == "licenses" and value and _records(value, "id") == value) or (
                    key == "videos" and part.videos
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
        self.whole.extra[RECORD_KEY] = [*self.whole.extra.get(RECORD_KEY, ()), *records]

    @property
    def new_names(self) -> list[str]:
        return list(_file_names(self.whole))


def _file_names(source: Source) -> Iterator[str]:
    return (source.file_name(at) for at in range(len(source)))


def _as_png(name: str) -> str:
    return f"{posixpath.splitext(name)[0]}.png"


def _records(values: Any, key: str) -> list[Record]:
    """Those that have a usable id under `key`."""
    records = values if isinstance(values, list) else ()
    return [r for r in records if isinstance(r, dict) and type(r.get(key)) in (int, str)]
