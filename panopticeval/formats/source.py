"""The one model of a dataset or of predictions, and what a format provides to read or write it."""

from __future__ import annotations

import functools
import ntpath
import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from panopticeval.checks.findings import Finding, Refused, Reporter, Side
from panopticeval.core.runs import Runs
from panopticeval.core.tables import Listing, Ragged
from panopticeval.formats.journal import Journal
from panopticeval.formats.plan import Plan
from panopticeval.io.files import inside_folder, is_file, out_of_memory
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import Array, ImageId, Record, StrPath

if TYPE_CHECKING:
    from panopticeval.data.panoptic import Panoptic
    from panopticeval.data.photographs import Photographs
    from panopticeval.formats.coco_panoptic.json_file import PanopticFile

# Gives each image of a batch with its categories placed; or None, which a finding explains.
Reader = Callable[["Source", Journal], Iterator[Listing | None]]
# From a mask's path or content and its `images` entry, to runs and entries in the source's ids.
ImageReader = Callable[[Any, Record, Plan, Journal], tuple[Runs, list[Record] | Array]]


@dataclass
class Source:
    """Images with masks. For a frame, the id and the mask's name begin with "<video>/".

    A format fills the first fields, and `data.opening` the last. Predictions follow their truth
    image for image. A batch is a slice of a source, and can be sent to another machine.
    """

    path: Path
    read: Reader | None  # None until the one who opens it knows
    image_ids: list[ImageId]
    contents: list[Any]  # a file's name in `folder`, or else what `read` takes; None for no mask
    mask_names: list[str | None]  # what to call each mask when it is written
    folder: Path | None = None
    images: dict[str, Record] = field(default_factory=dict)  # by str(image id)
    videos: list[Any] | None = None
    categories: Categories = field(default_factory=lambda: Categories.from_records([]))
    used_categories: Collection[int] | None = None  # None where only the pixels tell
    empty: Any = None  # the content of an image without objects, where files leave those out
    merges_stuff: bool = True  # the default: the format does not say which pieces are one segment
    has_background: bool = False  # class 0 is background, unless it is a category
    has_indices: bool = False  # its classes are indices of the categories, and 0 is the first
    assumes_categories: bool = False  # its categories are only those of its best-known dataset
    invents_ids: bool = False  # its files name their categories, and give them no numbers
    by_ultralytics: bool = False  # a results list whose image ids are its photographs' stems
    needs_sizes: bool = False  # its masks are in fractions of the image
    check: Callable[[Source], None] | None = None  # of a truth, once its categories are settled
    extra: Record = field(default_factory=dict)  # further top-level keys, such as `info`
    image_folders: list[Path] = field(default_factory=list)
    split: str | None = None
    inputs: list[StrPath] = field(default_factory=list)  # further files and folders that it names
    # Of a panoptic JSON: the file as read, its entries, and with `keep_document` its annotations.
    file: PanopticFile | None = None
    segments: Ragged | None = None
    annotations: list[Any] | None = None

    side: Side = "gt"
    plan: Plan = None  # type: ignore[assignment]
    places: Array = None  # type: ignore[assignment]  # of each image in the files; -1 if absent
    is_part: bool = False  # only some of its images were asked for
    names_left_out: frozenset[str] = frozenset()  # by `keep_images`, without their folders
    photographs: Photographs | None = None
    id_reading: str | None = None  # of predictions: raw, names or categories
    start: int = 0  # of a batch: its first image's position
    cwd: str = ""  # of a batch: another process may have another working directory

    def __post_init__(self) -> None:
        if self.places is None:
            self.places = np.arange(len(self.image_ids))

    def __len__(self) -> int:
        return len(self.image_ids)

    def take(self, chosen: Array, **changes: Any) -> Source:
        """These images, in this order. Image -1 has no mask."""
        picks = chosen.tolist()
        is_all = len(picks) == len(self) and picks == list(range(len(self)))  # as most predictions

        def picked(values: list[Any] | None) -> Any:
            if values is None or is_all:
                return values and [*values]
            return [values[at] if at >= 0 else None for at in picks]

        lists = ("image_ids", "contents", "mask_names", "videos", "annotations")
        taken = {name: picked(getattr(self, name)) for name in lists}
        taken["segments"] = (
            self.segments if is_all else self.segments and self.segments.take(chosen)
        )
        taken["places"] = np.append(self.places, -1)[chosen] if -1 in picks else self.places[chosen]
        return replace(self, **taken | changes)

    def reporter(self, findings: list[Finding]) -> Reporter:
        return Reporter(findings, self.side, self.path)

    def mask_path(self, at: int) -> str | None:
        name = self.contents[at]
        return None if name is None or self.folder is None else f"{self.folder}{os.sep}{name}"

    def image(self, at: int) -> Record:
        """Its `images` entry, as far as it is known."""
        return self.images.get(str(self.image_ids[at]), {})

    def image_path(self, at: int) -> Path | None:
        """Where the photograph is, or should be; None where nothing says."""
        return None if self.photographs is None else self.photographs.path(self, at)

    def photograph(self, at: int) -> Path | None:
        """Where the photograph is; None where it is absent."""
        path = self.image_path(at)
        return path if path is not None and is_file(path) else None

    def photograph_name(self, at: int) -> str | None:
        """The name under which the photograph was found in its folder, if it was."""
        if (path := self.photograph(at)) is None:
            return None
        folder = next(folder for folder in self.image_folders if path.is_relative_to(folder))
        return path.relative_to(folder).as_posix()

    def names(self, at: int) -> list[str]:
        """The names of its mask and its photograph, as far as they are known, without extension."""
        given = (self.mask_names[at], self.image(at).get("file_name"))
        safe = (inside_folder(n) or ntpath.basename(n) for n in given if n and isinstance(n, str))
        return [posixpath.splitext(name)[0] for name in safe]

    def stem(self, at: int) -> str:
        """What its files are called when written; safe to use within a folder."""
        own = str(self.image_ids[at])
        return (self.names(at) or [inside_folder(own) or ntpath.basename(own)])[0]

    def file_name(self, at: int) -> str:
        """The photograph's, as listed or else made up, in a layout without videos."""
        name = self.image(at).get("file_name")
        if not isinstance(name, str):
            return f"{self.stem(at)}.jpg"
        return f"{self.videos[at]}/{name}" if self.videos else name

    def entry(self, at: int, shape: Sequence[int]) -> Record:
        """Its whole `images` entry, in a layout without videos."""
        known = {"id": self.image_ids[at], "file_name": self.file_name(at)}
        return {**self.image(at), **known, "height": shape[0], "width": shape[1]}

    def annotation_keys(self, at: int) -> Record:
        """Further keys of its annotation."""
        known = ("image_id", "file_name", "segments_info")
        return other_keys(self.annotations[at], known) if self.annotations else {}

    def files(self) -> Iterator[StrPath]:
        """The files and folders that it names, which no output may replace."""
        # A folder of label maps may hold an output too; its own files follow.
        yield from (*[self.path] * (not self.path.is_dir()), *self.inputs, *self.image_folders)
        for at in range(len(self)):
            yield from filter(None, (self.mask_path(at), self.image_path(at)))


def each_image(read: ImageReader) -> Reader:
    return functools.partial(_read_each, read)


def _read_each(read: ImageReader, batch: Source, journal: Journal) -> Iterator[Listing | None]:
    for at, content in enumerate(batch.contents):
        journal.image_id, listing = batch.image_ids[at], None
        try:
            if content is not None:
                found = read(batch.mask_path(at) or content, batch.image(at), batch.plan, journal)
                listing = batch.plan.listing(*found, journal)
        except Refused as error:  # go on, so that one run lists every defective image
            journal.report.findings += error.findings
        except MemoryError:
            own = content if isinstance(content, str) else f"{batch.path}, image {journal.image_id}"
            raise out_of_memory(batch.mask_path(at) or own) from None
        yield listing


class Sink(NamedTuple):
    """An open output. Workers call `write` with a batch and an image's place in it; `collect` is
    then given what it returned, in order."""

    write: Callable[[Source, int, Panoptic, Journal], Any]
    collect: Callable[[Iterable[Any]], None] | None = None
    void: int | None = None
    forkable: bool = False  # `write` may run in another process: it keeps nothing in memory


def other_keys(record: Mapping[str, Any], known: Collection[str]) -> Record:
    return {key: value for key, value in record.items() if key not in known}


def top_level_extras(document: Any) -> Record:
    known = ("images", "annotations", "categories")
    return other_keys(document, known) if isinstance(document, dict) else {}
