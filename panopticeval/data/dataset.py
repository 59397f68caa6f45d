"""A panoptic dataset on disk, as a sequence of items."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from panopticeval.checks.findings import Finding, PanopticEvalError, Refused, Reporter, settle
from panopticeval.checks.segments import reconcile
from panopticeval.core.counting import Measures, measure
from panopticeval.core.tables import Ragged
from panopticeval.data.opening import Truth, open_truth
from panopticeval.data.panoptic import Listing, Panoptic
from panopticeval.io.png.decoding import read_mask
from panopticeval.typedefs import Array, ImageId, StrPath


@dataclass(frozen=True)
class Item:
    image_id: ImageId
    image_path: Path | None  # the photograph, where data.yaml names its folder
    panoptic: Panoptic


class PanopticDataset:
    """The images of a panoptic JSON, or of one split of a data.yaml, in the JSON's order.

    Through a data.yaml, every `category_id` is an index of `names`; otherwise it is the raw id.
    Defects that `score` would refuse raise `Refused`: those of the JSON at once, and those of a
    mask when its item is read.
    """

    truth: Truth
    notices: list[Finding]

    def __init__(
        self, source: StrPath, split: str | None = None, *, panoptic_dir: StrPath | None = None
    ) -> None:
        findings: list[Finding] = []
        self.truth = open_truth(source, findings, split=split, folder=panoptic_dir)
        self.notices = settle(findings)

    @property
    def image_ids(self) -> list[ImageId]:
        return list(self.truth.file.image_ids)

    @property
    def categories(self) -> list[dict[str, Any]]:
        """COCO category dicts, whose ids are the ones that the items carry."""
        return self.truth.categories.coco_records(in_memory=True)

    @property
    def names(self) -> dict[int, str]:
        """The name of each `category_id` that the items carry."""
        categories = self.truth.categories
        return dict(zip(categories.memory_ids, categories.names, strict=True))

    def index_of(self, image_id: ImageId) -> int:
        if str(image_id) not in self._indices:
            raise PanopticEvalError(f"{self.truth.file.path} has no image {image_id!r}.")
        return self._indices[str(image_id)]

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {str(image_id): at for at, image_id in enumerate(self.truth.file.image_ids)}

    def listing(self, index: int) -> Listing:
        """An image's mask and entries as the files give them, with categories as positions."""
        segments, path = self.truth.segments.part(index), self.truth.mask_path(index)
        assert path is not None  # the constructor refuses a truth with unreadable records
        report = Reporter([])
        runs = read_mask(path, segments, report, self.truth.file.image_ids[index])
        if runs is None:
            raise Refused(report.findings)
        return Listing(runs.copy(), segments)

    def __len__(self) -> int:
        return len(self.truth.file.image_ids)

    def __iter__(self) -> Iterator[Item]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Item:
        index = range(len(self))[operator.index(index)]
        image_id, categories = self.truth.file.image_ids[index], self.truth.categories
        runs, segments = self.listing(index)
        measures = measure(runs)
        if sorted(segments["id"].tolist()) != sorted(filter(None, measures.ids.tolist())):
            report = Reporter([], "gt", self.truth.file.path)
            listed, found = Ragged.of([segments]), Ragged.of([found_rows(measures)])
            reconcile(listed, found, 0, [image_id], categories.is_stuff, report)
            settle(report.findings)
        panoptic = Panoptic.from_runs(runs, entries_of(segments, categories.memory_ids))
        return Item(image_id, self.truth.image_path(index), panoptic)

    def __repr__(self) -> str:
        return f"PanopticDataset({str(self.truth.file.path)!r}, images={len(self)})"


def found_rows(measures: Measures) -> Array:
    """One mask's ids and areas in the form that `reconcile` takes, with ids in column 0."""
    return np.stack([measures.ids, measures.ids, measures.areas], axis=1)


def entries_of(segments: Array, category_ids: tuple[int, ...]) -> list[dict[str, Any]]:
    """SEGMENT rows whose category is a position, as `segments_info` entries."""
    entries = []
    for segment_id, category, area, score, crowd, fused in segments.tolist():
        entry = {"id": segment_id, "category_id": category_ids[category], "iscrowd": int(crowd)}
        if not math.isnan(area):
            entry["area"] = int(area) if area.is_integer() else area
        if not math.isnan(score):
            entry["score"] = score
        if fused:
            entry["was_fused"] = True
        entries.append(entry)
    return entries
