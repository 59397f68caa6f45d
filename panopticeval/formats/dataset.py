"""The one model of a dataset or of predictions: images, categories and a way to read the masks."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from panopticeval.checks.findings import Finding, Refused, Reporter, Side
from panopticeval.core.runs import RunTable
from panopticeval.core.tables import SEGMENT, Ragged, Segmentation
from panopticeval.formats.coco_panoptic.json_file import PanopticFile
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.images import Images, other_keys, picked
from panopticeval.formats.photographs import Photographs
from panopticeval.formats.reading import Found
from panopticeval.formats.remap import Remap
from panopticeval.io.files import is_file, out_of_memory
from panopticeval.io.png.decoding import MOST_RUNS
from panopticeval.io.serving import until_stopped
from panopticeval.schema.categories import NO_CATEGORIES, Categories
from panopticeval.typedefs import Record, StrPath

# Gives the masks in order, one or several at a time.
MaskReader = Callable[["Masks", Images, Remap, ImageLog], Iterator["ReadMasks"]]
# From an image's content and its `images` entry, to its mask with the files' own class numbers.
ImageReader = Callable[[Any, Record, Remap, ImageLog], Segmentation]
_NO_SEGMENTS = np.empty(0, SEGMENT)

Numbering = Literal[
    "ids",  # category ids
    "indices",  # places in the list of names, from 0
    "names",  # the files only name their classes, so the numbers are ours
    "assumed",  # those of the format's best-known dataset, though it may hold another
    "results",  # ids, unless a detector counted from 1
    "from-one",  # places in a model's list of names, from 1; but ids on COCO
    "from-zero-or-one",  # likewise, but the file does not show where they start
]


class ReadMasks(NamedTuple):
    """Consecutive masks. One that could not be read has no runs and no segments."""

    runs: RunTable
    segments: Ragged  # with categories as positions
    entries: list[list[Record] | None]  # beside them, where their other keys are wanted

    @classmethod
    def of(cls, masks: Sequence[Segmentation | None]) -> ReadMasks:
        return cls(
            RunTable.of([None if mask is None else mask.runs for mask in masks]),
            Ragged.of([_NO_SEGMENTS if mask is None else mask.segments for mask in masks]),
            [None if mask is None else mask.entries for mask in masks],
        )

    @classmethod
    def join(cls, parts: Sequence[ReadMasks]) -> ReadMasks:
        if len(parts) == 1:
            return parts[0]
        return cls(
            RunTable.join([part.runs for part in parts]),
            Ragged.join([part.segments for part in parts]),
            [entries for part in parts for entries in part.entries],
        )

    def cut(self, count: int) -> tuple[ReadMasks, ReadMasks]:
        """The first `count` masks, and the others."""
        first, rest = self.runs.cut(count)
        return (
            ReadMasks(first, self.segments.between(0, count), self.entries[:count]),
            ReadMasks(rest, self.segments.between(count, len(self.entries)), self.entries[count:]),
        )

    def each(self) -> Iterator[Segmentation | None]:
        bounds = self.segments.offsets.tolist()
        for at, runs in enumerate(self.runs.masks()):
            rows = self.segments.rows[bounds[at] : bounds[at + 1]]
            yield None if runs is None else Segmentation(runs, rows, self.entries[at])


@dataclass(frozen=True)
class Classes:
    """What a dataset's own files say about their classes, before any option is applied."""

    categories: Categories = NO_CATEGORIES
    numbering: Numbering = "ids"
    used: Collection[int] | None = None  # None where only the pixels tell
    has_background: bool = False  # class 0 is background, unless it is a category
    may_list_only_objects: bool = False  # so it has a background too, unless it has stuff
    joins_stuff: bool = True  # the files do not say which pieces of stuff are one segment
    needs_isthing: bool = False  # no mask can be read without knowing the things
    is_semantic: bool = False  # the masks hold only classes, so a score gives mIoU too
    check: Callable[[Dataset], None] | None = None  # of a truth, once its categories are settled


@dataclass(frozen=True)
class Masks:
    """Where each image's mask is, and how to read it."""

    read: MaskReader
    contents: list[Any]  # a file's name in `folder`, or else what `read` takes; None for no mask
    folder: Path | None = None
    empty: Any = None  # the content of an image without objects, where the files leave those out
    needs_sizes: bool = False  # the shapes are in fractions of the image
    keeps_weak: bool = False  # the model wrote its masks whatever their scores
    segments: Ragged | None = None  # the segment table, where a JSON lists it
    details: Ragged | None = None  # beside it, what only the validator reads
    # Where `contents` are no names in `folder`: from a content, the file that holds it.
    file_of: Callable[[Any], StrPath | None] | None = None

    def take(self, positions: Sequence[int]) -> Masks:
        segments, details = (
            None if table is None else _rows_of(table, positions)
            for table in (self.segments, self.details)
        )
        contents = picked(self.contents, positions)
        return replace(self, contents=contents, segments=segments, details=details)

    def path(self, at: int) -> str | None:
        name = self.contents[at]
        return None if name is None or self.folder is None else f"{self.folder}{os.sep}{name}"

    def paths(self) -> Iterator[str]:
        return filter(None, map(self.path, range(len(self.contents))))


@dataclass(frozen=True)
class Dataset:
    """A format fills the first fields. `data.opening` then settles `side` and `remap`."""

    path: Path
    images: Images
    masks: Masks
    classes: Classes = Classes()
    image_folders: Sequence[Path] = ()
    split: str | None = None
    extra: Record = field(default_factory=dict)  # further top-level keys, such as `info`
    inputs: Sequence[StrPath] = ()  # further files and folders that it names
    file: PanopticFile | None = None  # of a panoptic JSON
    ids_are_stems: bool = False  # its image ids only name photographs: 7 stands for 007.jpg

    side: Side = "gt"
    remap: Remap = Remap.keeping(NO_CATEGORIES)  # noqa: RUF009  it is frozen
    all_images: Images | None = None  # where `images` are only some of them
    named: Path | None = None  # what the user gave, which led to `path`
    found: Found | None = None  # and what that was recognised as

    def __len__(self) -> int:
        return len(self.images)

    @property
    def categories(self) -> Categories:
        """Those in use, after all options."""
        return self.remap.categories

    def take(self, positions: Sequence[int]) -> Dataset:
        """These images, in this order."""
        images, masks = self.images.take(positions), self.masks.take(positions)
        return replace(self, images=images, masks=masks, all_images=self.all_images or self.images)

    def below(self, folder: str) -> Dataset:
        """With its relative paths taken from `folder`."""
        masks = replace(self.masks, folder=self.masks.folder and Path(folder, self.masks.folder))
        return replace(
            self,
            path=Path(folder, self.path),
            masks=masks,
            image_folders=[Path(folder, own) for own in self.image_folders],
            inputs=[Path(folder, own) for own in self.inputs],
        )

    def reporter(self, findings: list[Finding]) -> Reporter:
        return Reporter(findings, self.side, self.path)

    @functools.cached_property
    def _photographs(self) -> Photographs:
        return Photographs(self.image_folders, self.all_images or self.images, self.masks.paths)

    def image_path(self, at: int) -> Path | None:
        """Where the photograph is, or should be; None where nothing says."""
        return self._photographs.path(self.images, at) if self.image_folders else None

    def photograph(self, at: int) -> Path | None:
        """Where the photograph is; None where it is absent."""
        path = self.image_path(at)
        return path if path is not None and is_file(path) else None

    def photograph_name(self, at: int) -> str | None:
        """The name under which the photograph was found in its folder, if it was."""
        path = self.photograph(at)
        if path is None:
            return None
        folder = next(folder for folder in self.image_folders if path.is_relative_to(folder))
        return path.relative_to(folder).as_posix()

    def mask_file(self, at: int) -> StrPath | None:
        """The file that holds this image's mask, perhaps among others."""
        content, file_of = self.masks.contents[at], self.masks.file_of
        if content is None or file_of is None:
            return self.masks.path(at)
        return file_of(content)

    def files_later(self) -> Callable[[], Iterator[StrPath]]:
        """`files`, to be called later, without keeping the large tables in memory till then."""
        masks = replace(self.masks, segments=None, details=None)
        if self.image_folders:
            return replace(self, masks=masks, file=None).files
        return Dataset(self.path, Images([], [], []), masks, inputs=self.inputs).files

    def files(self) -> Iterator[StrPath]:
        """The files and folders that it names, which no output may replace."""
        if not self.path.is_dir():  # a folder of label maps may hold an output too
            yield self.path
        yield from self.inputs
        yield from self.image_folders
        yield from self.masks.paths()
        yield from filter(None, map(self.image_path, range(len(self))))


def _rows_of(table: Ragged, positions: Sequence[int]) -> Ragged:
    if isinstance(positions, range):
        return table.between(positions.start, positions.stop)
    return table.take(np.asarray(positions, np.int64))


def each_image(read: ImageReader) -> MaskReader:
    return functools.partial(_read_each, read)


def _read_each(
    read: ImageReader, masks: Masks, images: Images, remap: Remap, log: ImageLog
) -> Iterator[ReadMasks]:
    gathered: list[Segmentation | None] = []
    runs = 0
    for at, content in enumerate(until_stopped(masks.contents)):
        log.image_id = images.ids[at]
        given = masks.path(at) or content
        mask = None
        try:
            if content is not None:
                mask = remap.place(read(given, images.records[at], remap, log), log)
        except Refused as error:  # go on, so that one run lists every defective image
            log.report.findings += error.findings
        except MemoryError:
            place = given if isinstance(given, str) else f"{log.report.file}, image {log.image_id}"
            raise out_of_memory(place) from None
        gathered.append(mask)
        runs += 0 if mask is None else len(mask.runs.ends)
        if runs > MOST_RUNS or at + 1 == len(images):
            yield ReadMasks.of(gathered)
            gathered, runs = [], 0


def top_level_extras(document: Any) -> Record:
    known = ("images", "annotations", "categories")
    return other_keys(document, known) if isinstance(document, dict) else {}
