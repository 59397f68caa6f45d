"""What every metric starts from, and what each hands back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from panopticeval.checks.findings import Reporter, refuse
from panopticeval.checks.segments import check_declared_areas
from panopticeval.core.matching import Matches, match
from panopticeval.core.tables import Overlaps, lookup
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import Options
from panopticeval.text import natural_order
from panopticeval.typedefs import Array, ImageId

UNNAMED = "(no id, "  # starts the stand-in id of an image that was given none


@dataclass(frozen=True)
class Evaluation:
    overlaps: Overlaps
    categories: Categories
    options: Options
    videos: Sequence[ImageId] | None = None  # of each image; a video's frames are in order

    @cached_property
    def matches(self) -> Matches:
        """The matches behind PQ itself."""
        return match(self.overlaps, last_crowd_only=self.options.protocol == "panopticapi")

    @cached_property
    def foreground_pairs(self) -> Array:
        """For each pair: is it of two segments, neither of them background."""
        overlaps, counts = self.overlaps, ~self.categories.is_background
        gt = lookup(counts[overlaps.gt.rows["category"]], overlaps.pairs.gt)
        return (gt > 0) & (lookup(counts[overlaps.pred.rows["category"]], overlaps.pairs.pred) > 0)

    @cached_property
    def foreground_matches(self) -> Matches:
        """As `matches`, with background neither found, missed nor spurious."""
        overlaps, matches, counts = self.overlaps, self.matches, ~self.categories.is_background
        if not self.categories.backgrounds:
            return matches
        return matches._replace(
            matched=matches.matched & self.foreground_pairs,
            missed=matches.missed & counts[overlaps.gt.rows["category"]],
            spurious=matches.spurious & counts[overlaps.pred.rows["category"]],
        )

    def match(
        self, overlaps: Overlaps, threshold: float = 0.5, iou_cap: Array | None = None
    ) -> Matches:
        """Match derived overlaps, such as tubes, under this evaluation's protocol."""
        lenient = self.options.protocol == "panopticapi"
        matches = match(overlaps, threshold, last_crowd_only=lenient, iou_cap=iou_cap)
        if lenient:  # areas that were possible one by one may not be so when added up
            report = Reporter([])
            check_declared_areas(overlaps, matches, report)
            refuse(report.findings)
        return matches


@dataclass
class Figures:
    """A metric's part of a result."""

    metrics: dict[str, float] = field(default_factory=dict)  # keys without "metrics/"
    per_class: dict[str, Array] = field(default_factory=dict)  # a value for each category
    details: dict[str, Any] = field(default_factory=dict)  # top-level keys of the result's JSON

    def update(self, other: Figures) -> None:
        self.metrics |= other.metrics
        self.per_class |= other.per_class
        self.details |= other.details


def id_ranks(ids: Sequence[ImageId]) -> Array:
    """Number the distinct ids in their natural order. A quoted 139 is the image 139."""
    distinct = {str(image_id): image_id for image_id in ids}
    rank_of = {str(i): rank for rank, i in enumerate(sorted(distinct.values(), key=natural_order))}
    return np.array([rank_of[str(image_id)] for image_id in ids], np.int64)
