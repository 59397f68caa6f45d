"""A dataset on disk, as a sequence of items."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, PanopticEvalError, settle
from panopticeval.core.tables import Segmentation
from panopticeval.data.batches import read_image
from panopticeval.data.checking import checked_panoptic
from panopticeval.data.opening import open_truth
from panopticeval.data.run import Run
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.images import ImageIndex
from panopticeval.formats.panoptic import Panoptic
from panopticeval.formats.reading import FormatKeyword, FormatKeywords, ImagesKeyword, Reading
from panopticeval.typedefs import ImageId, Record, StrPath


class _Keywords(FormatKeyword, FormatKeywords, ImagesKeyword, total=False):
    pass


@dataclass(frozen=True)
class Item:
    """One image of a `PanopticDataset`."""

    image_id: ImageId
    image_path: Path | None  # the photograph, where its folder is known
    panoptic: Panoptic
    image: Record = field(default_factory=dict)  # its entry in `images`


class PanopticDataset:
    """The images of a dataset in any format, or of one split of a data.yaml, in the files' order.

    Through a data.yaml, every `category_id` is an index of `names`; otherwise it is the raw id.
    Defects that `score` would refuse raise `Refused`: those of the JSON at once, and those of a
    mask when its item is read. `options` say how to read it, as for `score`.
    """

    notices: list[Finding]
    documents_read: Sequence[str] = ()  # no result made from this dataset is saved over them

    @public
    def __init__(
        self,
        source: StrPath,
        split: str | None = None,
        *,
        panoptic_dir: StrPath | None = None,
        **options: Unpack[_Keywords],
    ) -> None:
        reading, run = Reading.parse({**options, "split": split, "gt_dir": panoptic_dir}), Run()
        with run.refusing_all():
            opened = open_truth(source, reading, run)
        self._hold(opened, settle(run.findings))

    def _hold(self, source: Dataset, notices: list[Finding]) -> None:
        self._source, self.notices = source, notices
        self._opened_in = os.getcwd()

    @property
    def source(self) -> Dataset:
        """What was opened. Its paths lead to the same files after the working folder changes."""
        folder = self._opened_in  # read once, since another thread may clear it
        if folder and folder != os.getcwd():
            self._source = self._source.below(folder)
            self._opened_in = ""  # its paths are absolute now
        return self._source

    @property
    def image_ids(self) -> list[ImageId]:
        return list(self.source.images.ids)

    @property
    def categories(self) -> list[Record]:
        """COCO category dicts, whose ids are the ones that the items carry."""
        return self.source.categories.coco_records(in_memory=True)

    @property
    def names(self) -> dict[int, str]:
        """The name of each `category_id` that the items carry."""
        return self.source.categories.name_by_memory_id

    def index_of(self, image_id: ImageId) -> int:
        index = self._by_id.with_id(image_id)
        if index is None:
            raise PanopticEvalError(f"{self.source.path} has no image {image_id!r}.")
        return index

    @cached_property
    def _by_id(self) -> ImageIndex:
        return ImageIndex([], self.source.images.ids)

    def listing(self, index: int) -> Segmentation:
        """An image's mask and entries as the files give them, with categories as positions."""
        listing = read_image(self.source, index)
        assert listing is not None  # the constructor refuses a truth with unreadable records
        return listing

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))

    @public
    def __getitem__(self, index: int) -> Item:
        at, dataset = range(len(self))[operator.index(index)], self.source
        image_id, ids = dataset.images.ids[at], dataset.categories.memory_ids
        report = dataset.reporter([])
        panoptic = checked_panoptic(self.listing(at), image_id, dataset.remap, ids, report)
        return Item(image_id, dataset.image_path(at), panoptic, dict(dataset.images.records[at]))

    def __repr__(self) -> str:
        return f"PanopticDataset({str(self.source.path)!r}, images={len(self)})"
