"""Describe a dataset: its images, segments, crowds and void, and each category's sizes."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from panopticeval.checks.findings import Finding, Refused, Reporter, refuse, settle
from panopticeval.core.tables import Ragged, codes_of
from panopticeval.data.batches import Batch, batches, check_batch, measure_mask
from panopticeval.data.opening import open_truth
from panopticeval.io.workers import run_jobs
from panopticeval.schema.categories import Categories
from panopticeval.typedefs import Array, Progress, StrPath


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


@dataclass(frozen=True)
class Stats:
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

    def to_dict(self) -> dict[str, Any]:
        def defined(items: list[tuple[str, Any]]) -> dict[str, Any]:
            return {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in items}

        return {"format_version": 1, **asdict(self, dict_factory=defined)}

    def __repr__(self) -> str:
        return f"Stats(images={self.images}, segments={self.segments})"


def stats(
    dataset: StrPath,
    *,
    split: str | None = None,
    gt_dir: StrPath | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Stats:
    """Count a panoptic JSON, or one split of a data.yaml. Refuses a truth that `score` would."""
    findings: list[Finding] = []
    try:
        truth = open_truth(dataset, findings, split=split, folder=gt_dir)
    except Refused:
        refuse(findings)
        raise
    images, parts, done = len(truth.file.image_ids), [], 0
    for part in run_jobs(_count, batches(truth, None, workers), workers):
        parts.append(part)
        findings += part.findings
        done += len(part.segments.offsets) - 1
        if progress is not None:
            progress(done, images)
    notices = settle(findings)
    per_class = _per_class(Ragged.join([part.segments for part in parts]), truth.categories)
    pixels = sum(part.pixels for part in parts)
    return Stats(
        images=images,
        videos=len(set(map(str, truth.file.videos))) if truth.file.videos else None,
        segments=sum(row.segments for row in per_class),
        things=sum(row.segments for row in per_class if row.isthing),
        stuff=sum(row.segments for row in per_class if row.isthing is False),
        crowds=sum(row.crowds for row in per_class),
        pixels=pixels,
        void_share=(pixels - sum(row.pixels for row in per_class)) / pixels,
        per_class=per_class,
        notices=notices,
    )


class _Part(NamedTuple):
    segments: Ragged
    pixels: int
    findings: list[Finding]


def _count(batch: Batch) -> _Part:
    report = Reporter([], "gt", batch.json_path)
    measured = check_batch(batch, list(map(measure_mask, batch.masks(report))), report)
    return _Part(measured.segments, int(measured.found.rows[:, 2].sum()), report.findings)


def _per_class(segments: Ragged, categories: Categories) -> list[CategoryStats]:
    category, area, crowd = (segments.rows[name] for name in ("category", "area", "crowd"))

    def counts(positions: Array, weights: Array | None = None) -> list[int]:
        return np.bincount(positions, weights, len(categories)).astype(np.int64).tolist()

    first_in_image = np.unique(codes_of(segments.images, category), return_index=True)[1]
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
