"""What every metric starts from, and what each hands back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from typing_extensions import Self

from panopticeval.checks.findings import LENIENT_PROTOCOLS, Reporter, refuse
from panopticeval.checks.segments import check_declared_areas
from panopticeval.core.excusing import match_by_rules
from panopticeval.core.matching import Matches, match
from panopticeval.core.tables import Overlaps, Pairs, Ragged, lookup
from panopticeval.metrics.pq import Tally, tally
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import Options
from panopticeval.text import natural_order
from panopticeval.typedefs import Array, ImageId

UNNAMED = "(no id, "  # starts the stand-in id of an image that was given none
CLIP = "(clip)"  # the attribute of images that are no video, but that `compare` draws together
# With fewer images or clips, one model could win on every one by chance more often than 5%.
FEWEST_UNITS = 6


@dataclass(frozen=True)
class Evaluation:
    overlaps: Overlaps
    categories: Categories
    options: Options
    videos: Sequence[ImageId] | None = None  # of each image; a video's frames are in order
    attributes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # of each image
    threshold: float = 0.5

    @property
    def clips(self) -> Sequence[ImageId] | None:
        """Of each image: the run of frames that it belongs to, which a resample draws whole."""
        clips = self.attributes.get(CLIP, ())
        return clips if len(set(clips)) >= FEWEST_UNITS else self.videos

    @property
    def sliced_fields(self) -> list[str]:
        return [name for name in self.options.by if name in self.attributes]

    @cached_property
    def named_groups(self) -> dict[str, Array]:
        """For each group of the prepared options: which categories it holds."""
        groups, categories = self.options.groups or {}, self.categories
        assert isinstance(groups, dict)
        ids, scored = np.array(categories.ids), ~categories.is_background[:-1]
        return {name: np.isin(ids, members) & scored for name, members in groups.items()}

    def take(self, images: Array) -> Self:
        """These images, in this order, as an evaluation of their own."""
        overlaps, places = self.overlaps, images.tolist()
        gt, pred = overlaps.gt.take(images), overlaps.pred.take(images)
        shifts = [
            new.offsets[:-1] - old.offsets[images]
            for new, old in ((gt, overlaps.gt), (pred, overlaps.pred))
        ]
        tables = []
        for table, by_image in self._pairs_by_image:
            chosen = by_image.take(images)
            owner, (g, p, pixels) = chosen.images, (column[chosen.rows] for column in table)
            g, p = g + (g >= 0) * shifts[0][owner], p + (p >= 0) * shifts[1][owner]
            tables.append(Pairs(g, p, pixels))
        sizes = None if overlaps.sizes is None else overlaps.sizes[images]
        image_ids, bands = [overlaps.image_ids[at] for at in places], [*tables, None][1]
        taken = replace(
            self,
            overlaps=Overlaps(image_ids, gt, pred, tables[0], bands=bands, sizes=sizes),
            videos=self.videos and [self.videos[at] for at in places],
            attributes={k: [column[at] for at in places] for k, column in self.attributes.items()},
        )
        vars(taken)["named_groups"] = self.named_groups  # spares each slice finding them again
        return taken

    @cached_property
    def _pairs_by_image(self) -> list[tuple[Pairs, Ragged]]:
        """The rows of each image in the pairs and any bands. Void on void belongs to none."""
        overlaps, found = self.overlaps, []
        for table in filter(None, (overlaps.pairs, overlaps.bands)):
            owner = np.maximum(
                lookup(overlaps.gt.images, table.gt), lookup(overlaps.pred.images, table.pred)
            )
            rows = np.flatnonzero(owner >= 0)
            rows = rows[np.argsort(owner[rows], kind="stable")]
            edges = np.searchsorted(owner[rows], np.arange(len(overlaps.image_ids) + 1))
            found.append((table, Ragged(rows, edges)))
        return found

    def at(self, threshold: float) -> Self:
        return self if threshold == self.threshold else replace(self, threshold=threshold)

    @cached_property
    def matches(self) -> Matches:
        """The matches behind PQ itself."""
        rules = self.options.rules
        if self.threshold == 0.5:  # whose areas `summarise` checks, to report them in full
            matches = self._match(self.overlaps, self.threshold)
        else:
            matches = self.match(self.overlaps, self.threshold)
        if rules.absent_class == "no-truth" and rules.averaging != "pooled":
            return matches._replace(spurious=matches.spurious & self._has_truth(matches))
        return matches

    @cached_property
    def counts(self) -> Tally:
        return tally(self.overlaps, self.matches, len(self.categories))

    @property
    def predicted_objects(self) -> Array | None:
        """A number for each predicted row, where a format may cut one object into several."""
        return None

    @property
    def classes_without_segments(self) -> tuple[Array, Array]:
        """The image and the category of truth pixels that have a class but are in no segment."""
        return np.empty(0, np.int64), np.empty(0, np.int64)

    def _has_truth(self, matches: Matches) -> Array:
        """For each predicted row: does its image have scored truth of its category."""
        gt, pred, count = self.overlaps.gt, self.overlaps.pred, len(self.categories)
        rows = np.append(self.overlaps.pairs.gt[matches.matched], np.flatnonzero(matches.missed))
        images, categories = self.classes_without_segments
        present = gt.images[rows] * count + gt.rows["category"][rows]
        present = np.append(present, images * count + categories)
        return np.isin(pred.images * count + pred.rows["category"], present)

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
        matches = self._match(overlaps, threshold, iou_cap)
        # Areas that were possible one by one may not be so when added up.
        if self.options.protocol in LENIENT_PROTOCOLS:
            report = Reporter([])
            check_declared_areas(overlaps, matches, report)
            refuse(report.findings)
        return matches

    def _match(self, overlaps: Overlaps, threshold: float, iou_cap: Array | None = None) -> Matches:
        rules, is_lenient = self.options.rules, self.options.protocol in LENIENT_PROTOCOLS
        if self.options.has_cocos_rules:
            return match(overlaps, threshold, last_crowd_only=is_lenient, iou_cap=iou_cap)
        return match_by_rules(
            overlaps,
            threshold,
            void_in_union=rules.void_in_union,
            excused_by=rules.excused_by,
            min_points=rules.min_points,
            most_matches=rules.match == "at-least",
            last_crowd_only=is_lenient,
            objects=self.predicted_objects,
        )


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
    numbers: Sequence[Any] = ids
    if set(map(type, ids)) <= {int} and max(map(abs, numbers), default=0) < 1 << 63:
        return np.unique(np.array(ids, np.int64), return_inverse=True)[1]
    distinct = {str(image_id): image_id for image_id in ids}
    rank_of = {str(i): rank for rank, i in enumerate(sorted(distinct.values(), key=natural_order))}
    return np.array([rank_of[str(image_id)] for image_id in ids], np.int64)


def slices_of(values: Sequence[str]) -> dict[str, Array]:
    """The places of each value, with the values in their natural order."""
    places: dict[str, list[int]] = {}
    for place, value in enumerate(values):
        places.setdefault(value, []).append(place)
    return {value: np.array(places[value]) for value in sorted(places, key=natural_order)}
