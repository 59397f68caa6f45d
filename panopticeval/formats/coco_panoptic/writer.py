"""Write a panoptic dataset or submission, whole or not at all."""

from __future__ import annotations

import contextlib
import os
import shutil
import threading
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from types import TracebackType
from typing import Any

import numpy as np

from panopticeval.calls import Inputs, public
from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter
from panopticeval.checks.segments import repeat_fault
from panopticeval.formats.panoptic import Panoptic, as_panoptic
from panopticeval.io.arrays import MAX_RGB_ID
from panopticeval.io.files import inside_folder
from panopticeval.io.guard import Folder
from panopticeval.io.json_text import json_list, json_text, plain
from panopticeval.io.outputs import save_mask, staged, write_durably
from panopticeval.io.png.encoding import encode
from panopticeval.io.saving import output_suffix
from panopticeval.schema.categories import Categories, positions
from panopticeval.typedefs import ImageId, Record, StrPath


class Layout:
    """Where a JSON holds the records of its images: in COCO's two flat lists, unless overridden."""

    def records(self, image: Record, annotation: Record) -> tuple[Record, Record]:
        """One image's two records, as they are to be written. Called from several threads."""
        return image, annotation

    def lists(self, images: Sequence[str], annotations: Sequence[str]) -> dict[str, str]:
        """Top-level values as JSON text, from the texts of all records in their order."""
        return {"images": json_list(images), "annotations": json_list(annotations)}


class PanopticWriter:
    """Write `X.json` and the masks in `X/`; or, for `X.zip`, both inside a COCO submission.

    Nothing appears until the `with` block ends without an error. Records get `area`, `bbox` and
    `iscrowd` from the pixels and keep their other keys. `extra` holds further top-level keys,
    such as `info`. `overwrite` replaces the JSON and masks that we wrote, but never `inputs`, nor
    the files of a dataset given as `categories`.
    """

    @public
    def __init__(
        self,
        path: StrPath,
        categories: Iterable[Mapping[str, Any]],
        *,
        overwrite: bool = False,
        extra: Mapping[str, Any] | None = None,
        inputs: Iterable[StrPath | None] = (),
    ) -> None:
        self.path = Path(path)
        output_suffix(self.path, [".json", ".zip"])
        report = Reporter([])
        known = Categories.of(categories)
        known.check_isthing(report)
        if report.findings:
            raise Refused(report.findings)
        in_memory = known.from_names or hasattr(categories, "categories")  # as a dataset's items
        self._categories = known.coco_records(in_memory=in_memory)
        self._isthing = dict(zip(known.memory_ids, known.isthing, strict=True))
        # As text at once, so that a value that JSON cannot hold fails before any mask is made.
        self._extra = {str(key): json_text(value) for key, value in (extra or {}).items()}
        self._overwrite = overwrite
        self._inputs: list[Inputs] = [[path for path in inputs if path is not None].copy]
        self._inputs += [categories.source.files] if hasattr(categories, "source") else []
        self.layout = Layout()
        self._lock = threading.Lock()
        self._masks: Path | None = None

    @public
    def __enter__(self) -> PanopticWriter:
        with contextlib.ExitStack() as stack:
            self._main, self._masks = stack.enter_context(
                staged_dataset(self.path, overwrite=self._overwrite, inputs=self._inputs)
            )
            stack.push(self._finish)
            self._stack = stack.pop_all()
        # By str(image id): the place in the file, the mask's name, and two JSON texts.
        self._written: dict[str, tuple[int, str, str, str]] = {}
        self._claimed: set[tuple[str, str]] = set()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: Any, trace: TracebackType | None
    ) -> None:
        try:
            self._stack.__exit__(kind, error, trace)
        finally:
            self._masks = None

    def add(
        self,
        panoptic: Any,
        image_id: ImageId,
        *,
        file_name: str | None = None,
        image: Mapping[str, Any] | None = None,
        extra: Mapping[str, Any] | None = None,
        position: int | None = None,
        png: bytes | None = None,
    ) -> None:
        """Add one image. Threads may call this at once; `position` then fixes the order.

        `image` holds keys of its `images` entry, such as the photograph's `file_name`, and
        `extra` further keys of its annotation. The mask is named `file_name`, by default after
        the photograph or the id. Ids too large for a PNG are renumbered from 1. `png` is the RGB
        file that the mask was read from, which spares encoding it.
        """
        if self._masks is None:
            raise PanopticEvalError("Use PanopticWriter in a with block.")
        image_id = plain(image_id) if hasattr(image_id, "tolist") else image_id
        if type(image_id) not in (int, str):
            raise PanopticEvalError("add takes a Panoptic, then an integer or string image id.")
        panoptic = as_panoptic(panoptic)
        photograph = (image or {}).get("file_name") or f"{image_id}.jpg"
        image = {"id": image_id, **(image or {}), "file_name": str(photograph)}
        name = str(file_name or _mask_name(image["file_name"]))
        records = panoptic.full_records()
        self._check(panoptic, records, image_id)
        png = png or _encoded(panoptic, records)
        height, width = panoptic.shape
        name = self._safe(name, image_id)
        annotation = {"image_id": image_id, "file_name": name, "segments_info": records}
        image, annotation = self.layout.records(
            {**image, "id": image_id, "height": height, "width": width},
            {**(extra or {}), **annotation},
        )
        texts = json_text(image), json_text(annotation)
        claims = self._claim(str(image_id), name)
        try:
            save_mask(self._masks, name, png)
        except BaseException:  # the caller may go on, or try again
            with self._lock:
                self._claimed -= claims
            raise
        place = len(self._written) if position is None else position
        self._written[str(image_id)] = (place, name, *texts)

    def _claim(self, key: str, name: str) -> set[tuple[str, str]]:
        # Names that differ only in case are one file on macOS and Windows.
        claims = {("image id", key), ("mask name", name.casefold())}
        with self._lock:
            if taken := claims & self._claimed:
                raise PanopticEvalError("The {} {!r} was already written.".format(*min(taken)))
            self._claimed |= claims
        return claims

    def receipt(self, image_id: ImageId) -> tuple[str, Any]:
        """What this writer holds of an image. A forked copy sends it back for `adopt`."""
        return str(image_id), self._written[str(image_id)]

    def adopt(self, receipts: Iterable[tuple[str, Any]]) -> None:
        for key, written in receipts:
            if self._written.get(key) != written:
                self._claim(key, written[1])
                self._written[key] = written

    def hand_over(self, image_ids: Iterable[ImageId], other: PanopticWriter) -> None:
        """Move images to an open writer with the same categories, to which nothing is added."""
        emptied = set()
        for key in map(str, image_ids):
            _, name, *_ = other._written[key] = self._written.pop(key)
            if "/" in name:
                emptied.add(os.path.dirname(f"{self._masks}/{name}"))
                os.makedirs(os.path.dirname(f"{other._masks}/{name}"), exist_ok=True)
            shutil.move(f"{self._masks}/{name}", f"{other._masks}/{name}")
        for folder in emptied:
            with contextlib.suppress(OSError):  # it still holds masks
                os.rmdir(folder)

    def _safe(self, name: str, image_id: ImageId) -> str:
        if _is_zip(self.path) and not _is_unicode(name):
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
            isthing = self._isthing.get(category_id)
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
                is_stuff = np.array([self._isthing.get(int(group["category"][0])) is False])
                group["category"] = 0
                if fault := repeat_fault(group, is_stuff):
                    message = f"id {segment_id} is listed {len(group)} times, {fault}."
                    report(rules.REPEATED_SEGMENT_ID, message, image_id, segment_id)
        if report.findings:
            raise Refused(report.findings)

    def _finish(self, kind: type[BaseException] | None, *_: Any) -> None:
        if kind is not None:
            return
        if not self._written:
            raise PanopticEvalError(f"No image was added, so {self.path} was not written.")
        _, names, images, annotations = zip(*sorted(self._written.values()), strict=True)
        parts = self._extra | self.layout.lists(images, annotations)
        parts["categories"] = json_list(map(json_text, self._categories))
        text = "{" + ",\n".join(f"{json_text(key)}:{part}" for key, part in parts.items()) + "}\n"
        if not _is_zip(self.path):
            write_durably(self._main, text.encode())
            return
        with zipfile.ZipFile(self._main, "w") as archive:
            archive.writestr(f"{self.path.stem}.json", text, zipfile.ZIP_DEFLATED)
            for name in names:
                archive.write(f"{self._masks}/{name}", f"{self.path.stem}/{name}")


@contextlib.contextmanager
def staged_dataset(
    path: Path, *, overwrite: bool, inputs: Sequence[Inputs] = ()
) -> Iterator[tuple[Path, Path]]:
    """A stand-in for X.json or X.zip, and an empty folder for the masks. Beside a JSON, that
    folder becomes X/."""
    folder = [] if _is_zip(path) else [Folder(path.with_suffix(""), "mask")]
    if folder:
        _check_links(path)
    with staged([*folder, path], overwrite=overwrite, inputs=inputs) as stand_ins:
        masks = stand_ins[0].with_name("masks") if _is_zip(path) else stand_ins[0]
        masks.mkdir(exist_ok=True)
        yield stand_ins[-1], masks


def _check_links(path: Path) -> None:
    """Writing through a link to only one half of another dataset would break that dataset."""
    masks = path.with_suffix("")
    real, real_masks = Path(os.path.realpath(path)), os.path.realpath(masks)
    if path.is_symlink() and os.path.realpath(real.with_suffix("")) != real_masks:
        raise PanopticEvalError(
            f"{path} is a link to {real}, which would get the new JSON without its masks. "
            "Name that file as the output, or remove the link."
        )
    owner = f"{real_masks}.json"
    if masks.is_symlink() and os.path.exists(owner) and Path(os.path.realpath(owner)) != real:
        raise PanopticEvalError(
            f"{masks} is a link to the masks of {owner}, which would lose them. "
            "Name that file as the output, or remove the link."
        )


def _encoded(panoptic: Panoptic, records: list[dict[str, Any]]) -> bytes:
    """The PNG. Ids that it cannot hold are renumbered, in `records` too."""
    runs = panoptic.runs
    if any(record["id"] > MAX_RGB_ID for record in records):
        new_ids = positions(sorted([0, *panoptic.segment_ids]))
        runs = runs.remap(new_ids)
        for record in records:
            record["id"] = new_ids[record["id"]]
    return encode(runs)


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _is_unicode(name: str) -> bool:
    """Bytes of a file name that are not UTF-8 reach Python as surrogates."""
    return name.encode(errors="ignore").decode() == name


def _mask_name(photograph: str) -> str:
    path = PurePosixPath(photograph.replace("\\", "/"))
    name = str(path) if inside_folder(str(path)) else path.name
    return name.removesuffix(path.suffix) + ".png"
