"""Describe a dataset: its images, segments, crowds and void, and each category's sizes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from typing_extensions import Unpack

from panopticeval.calls import public
from panopticeval.checks.findings import Finding, refuse, settle
from panopticeval.core.tables import Ragged
from panopticeval.data.batches import Batch, map_batches
from panopticeval.data.checking import checked_segments, measure_masks
from panopticeval.data.opening import open_truth, recognised
from panopticeval.data.run import Run
from panopticeval.data.splits import ALL, Splits, distinct
from panopticeval.display import views
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import DatasetKeywords, Reading
from panopticeval.io.files import is_folder
from panopticeval.io.saving import Savable
from panopticeval.io.spreadsheet import nulls
from panopticeval.schema.categories import Categories, positions
from panopticeval.tools.merge.uniting import unite
from panopticeval.typedefs import Array, ImageId, Progress, StrPath

_ABOUT_ONE_SPLIT = ("split", "gt_dir", "image_dir", "images", "keep_images")


@dataclass(frozen=True)
class CategoryStats:
    """`segments` includes `crowds`. The quartiles of area do not, and are NaN with no segment."""

    id: int
    index: int
    name: str
    isthing: bool | None
    images: int
    segments: int
    crowds: int
    pixels: int
    area_q1: float
    area_median: float
    area_q3: float


class CountedSegments(NamedTuple):
    """What was counted, for the page to list and picture."""

    datasets: list[Dataset]
    segments: Ragged  # of their images in turn
    categories: Categories


@dataclass(frozen=True)
class Stats(Savable):
    """Counted from the pixels. In a video, `images` are frames and `segments` are per frame."""

    images: int
    videos: int | None
    segments: int
    things: int
    stuff: int
    crowds: int
    pixels: int
    void_share: float
    per_class: list[CategoryStats]
    notices: list[Finding]
    split: str | None = None  # the one that was counted, or "all"
    splits: dict[str, Stats] = field(default_factory=dict)  # with "all", each on its own
    _contents: CountedSegments | None = field(default=None, repr=False, compare=False)

    forms: ClassVar = {".json": "to_json", ".html": "to_html"}

    def to_html(
        self,
        name: str = "the dataset",
        *,
        picture_image: ImageId | Sequence[ImageId] | None = None,
        picture_category: str | Sequence[str] | None = None,
        photographs: bool = True,
    ) -> str:
        """A page that loads nothing, with any splits side by side.

        It reads masks again, to picture a sample, or else the images and categories named.
        """
        choices = picture_image, picture_category, photographs
        return views().stats_page(self, self._contents, name, *choices)

    def to_dict(self) -> dict[str, Any]:
        splits = {name: replace(own, _contents=None) for name, own in self.splits.items()}
        bare = replace(self, splits=splits, _contents=None)  # or asdict would copy the datasets
        return {"format_version": 1, **asdict(bare, dict_factory=_json_fields)}

    def __repr__(self) -> str:
        return f"Stats(images={self.images}, segments={self.segments})"


@public
def stats(
    dataset: StrPath,
    *,
    workers: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[DatasetKeywords],
) -> Stats:
    """Count a dataset, or one split of a data.yaml. With `split="all"`, or for a folder of splits,
    count each split and their sum.

    Refuses a truth that `score` would.
    """
    reading, run = Reading.parse(options), Run(workers, progress)
    reading = recognised(dataset, reading)
    splits = Splits.of(dataset, reading) if reading.split == ALL else _of_folder(dataset, reading)
    if splits is None or not splits.takes_all:
        with run.refusing_all():
            truth = open_truth(dataset, reading, run)
        return _summed([truth], _counts(truth, run), truth.categories, run.findings)
    truths = splits.open(run)
    refuse(run.findings)
    passes = run.passes(list(map(len, truths)))
    counts = {truth.split: _counts(truth, own) for truth, own in zip(truths, passes, strict=True)}
    once = distinct(truths)
    categories, new_ids = unite(once)
    position_of, parts = positions(categories.ids), []
    for truth, ids in zip(once, new_ids, strict=True):
        new_positions = np.array([*(position_of[i] for i in ids), -1])
        for part in counts[truth.split]:
            segments = part.segments.copy()
            segments.rows["category"] = new_positions[segments.rows["category"]]
            parts.append(part._replace(segments=segments))
    whole = _summed(once, parts, categories, run.findings)
    each = {str(t.split): _summed([t], counts[t.split], t.categories, []) for t in truths}
    return replace(whole, split=ALL, splits=each)


def _json_fields(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return nulls({name: value for name, value in items if name != "_contents"})


def _of_folder(dataset: StrPath, reading: Reading) -> Splits | None:
    """A folder of several splits is counted whole, unless an option is about one split."""
    is_narrowed = not reading.options.keys().isdisjoint(_ABOUT_ONE_SPLIT)
    if is_narrowed or not is_folder(dataset):
        return None
    splits = Splits.of(dataset, reading)
    return splits if len(splits.names) > 1 else None


def _counts(truth: Dataset, run: Run) -> list[_Counted]:
    return list(map_batches(_count, [truth], run, lock_free=True))


def _summed(
    truths: list[Dataset], parts: list[_Counted], categories: Categories, findings: list[Finding]
) -> Stats:
    notices = settle([*findings, *(finding for part in parts for finding in part.findings)])
    segments = Ragged.join([part.segments for part in parts])
    per_class = _per_class(segments, categories)
    pixels = sum(part.pixels for part in parts)
    return Stats(
        images=sum(map(len, truths)),
        videos=sum(len(set(map(str, truth.images.videos or ()))) for truth in truths) or None,
        segments=sum(row.segments for row in per_class),
        things=sum(row.segments for row in per_class if row.isthing),
        stuff=sum(row.segments for row in per_class if row.isthing is False),
        crowds=sum(row.crowds for row in per_class),
        pixels=pixels,
        void_share=(pixels - sum(row.pixels for row in per_class)) / pixels,
        per_class=per_class,
        notices=notices,
        split=truths[0].split,
        _contents=CountedSegments(truths, segments, categories),
    )


class _Counted(NamedTuple):
    segments: Ragged
    pixels: int
    findings: list[Finding]


def _count(batch: Batch) -> _Counted:
    measured = measure_masks(batch.runs)
    segments = checked_segments(batch, measured, batch.report)
    return _Counted(segments, int(measured.found.rows[:, 2].sum()), batch.report.findings)


def _per_class(segments: Ragged, categories: Categories) -> list[CategoryStats]:
    category, area, crowd = (segments.rows[name] for name in ("category", "area", "crowd"))

    def counts(positions: Array, weights: Array | None = None) -> list[int]:
        return np.bincount(positions, weights, len(categories)).astype(np.int64).tolist()

    first_in_image = np.unique(segments.images * len(categories) + category, return_index=True)[1]
    ordinary = area[~crowd][np.argsort(category[~crowd], kind="stable")]
    areas = np.split(ordinary, np.cumsum(counts(category[~crowd]), dtype=np.int64))[:-1]
    columns = zip(
        *(categories.ids, categories.indices, categories.names, categories.isthing),
        *(counts(category[first_in_image]), counts(category), counts(category[crowd])),
        counts(category, area),
        strict=True,
    )
    return [CategoryStats(*row, *_quartiles(own)) for row, own in zip(columns, areas, strict=True)]


def _quartiles(areas: Array) -> list[float]:
    return np.percentile(areas, (25, 50, 75)).tolist() if len(areas) else [math.nan] * 3
