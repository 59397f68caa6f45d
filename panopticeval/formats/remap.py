"""What becomes of each category of some files, and of the segments that have it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.remedies import FILE, Option, Phrase, Text
from panopticeval.core.counting import measure
from panopticeval.core.packing import pack_segments
from panopticeval.core.tables import SEGMENT, Segmentation, unused_id
from panopticeval.formats.image_log import PLAIN_KEYS, ImageLog
from panopticeval.schema.categories import Categories, positions
from panopticeval.text import counted, some
from panopticeval.typedefs import Array, Record

Targets = dict[int, int | None]
BACKGROUND = -(1 << 62)  # the class that a reader gives to a label map's background
_LIST_CATEGORIES = Phrase("Or list all categories in ", Option("categories", FILE), ".")


@dataclass(frozen=True)
class Remap:
    """From the class numbers in some files to the categories in use."""

    categories: Categories
    targets: Targets  # an id of `categories` for each of the files'; None where it is dropped
    joined: frozenset[int] = frozenset()  # categories with one stuff segment, or crowd, an image
    background: int | None = None  # the category that takes all void pixels
    # In videos, ids that a segment made here keeps in every frame.
    track_ids: dict[tuple[int, bool], int] = field(default_factory=dict)
    track_id_for_zero: int | None = None
    redefines_things: bool = False  # a segment's own `isthing` is then out of date, not wrong
    # The name and target of each raw id that a mapping took away, which predictions may still use.
    retired: dict[int, tuple[str, int | None]] = field(default_factory=dict)
    ignores_crowds: bool = False  # what is marked as a crowd is one object
    labels: Mapping[int, str] = field(default_factory=dict)  # the files' names, for messages
    advice: tuple[Text, ...] | None = None  # for an unknown class
    unmapped: Categories | None = None  # before a mapping: predicted indices still count these
    added: frozenset[int] = frozenset()  # categories that no file lists

    @classmethod
    def keeping(cls, categories: Categories) -> Remap:
        return cls(categories, {i: i for i in categories.ids})

    @cached_property
    def position_of(self) -> dict[int, int]:
        """By the files' id; -1 where it is dropped."""
        places = positions(self.categories.ids)
        return {old: -1 if new is None else places[new] for old, new in self.targets.items()}

    @cached_property
    def keeps_segments(self) -> bool:
        idle = self.background is None and self.track_id_for_zero is None
        return idle and not self.joined and None not in self.targets.values()

    @cached_property
    def isthing(self) -> dict[int, bool]:
        """By the files' class number."""
        flags = [*self.categories.isthing, False]
        return {label: bool(flags[position]) for label, position in self.position_of.items()}

    def is_thing(self, label: int) -> bool:
        return self.isthing[label]

    def check_known(self, labels: Iterable[int], log: ImageLog) -> None:
        unknown = sorted(set(labels).difference(self.targets))
        if unknown and unknown[0] in self.labels:
            message = f"the truth has no category {self.labels[unknown[0]]!r}."
            remedies = "Spell it as the truth does.", _LIST_CATEGORIES
            raise log.refusal(rules.UNKNOWN_LABEL, message, remedy=remedies)
        if unknown:
            message = f"class {some(unknown)} is not among the categories."
            raise log.refusal(rules.UNKNOWN_LABEL, message, remedy=self.advice)

    def place(self, mask: Segmentation, log: ImageLog) -> Segmentation:
        """Turn the files' class numbers into positions among the categories, in place."""
        labels = mask.segments["category"].tolist()
        self.check_known(labels, log)
        mask.segments["category"] = [self.position_of[label] for label in labels]
        if self.ignores_crowds:
            mask.segments["crowd"] = False
        return mask

    def apply(self, listing: Segmentation, log: ImageLog) -> Segmentation:
        """Drop, join and fill in segments. Ids that are not listed stay, for the rules to find."""
        runs, segments, entries = listing
        segments, kept = segments.copy(), segments["category"] >= 0
        zero = segments["id"] == 0
        if log.report.side == "pred" and zero.any():
            # Or pixels that become void here would join that segment.
            spare = self.track_id_for_zero or _spare_id(segments)
            runs, segments["id"][zero] = runs.remap({0: spare}), spare
            log.note(rules.PREDICTION_LISTS_ZERO, "id 0 is listed, so it is a segment.")
        new_ids = dict.fromkeys(segments["id"][~kept].tolist(), 0)
        if new_ids:
            ids, areas, _ = measure(runs)
            log.lose("dropped", len(new_ids), int(areas[np.isin(ids, list(new_ids))].sum()))
        for key, group in self._groups(segments).items():
            members = segments["id"][group].tolist()
            joined_id = self.track_ids.get(key, members[0])
            new_ids |= {member: joined_id for member in members if member != joined_id}
            segments["id"][group[0]], kept[group[1:]] = joined_id, False
            if len(group) > 1:
                segments["area"][group[0]] = np.nan
                self._report_joined(key, [entries[at] if entries else {} for at in group], log)
        runs = runs.remap(new_ids) if new_ids else runs
        entries = entries and list(itertools.compress(entries, kept.tolist()))
        listing = Segmentation(runs, segments[kept], entries)
        return listing if self.background is None else self._filled(listing, self.background)

    def _groups(self, segments: Array) -> dict[tuple[int, bool], list[int]]:
        category, crowd = segments["category"], segments["crowd"]
        joinable = np.flatnonzero((self.categories.is_stuff[category] | crowd) & (category >= 0))
        groups: dict[tuple[int, bool], list[int]] = {}
        for at in joinable.tolist():
            category_id = self.categories.ids[category[at]]
            if category_id in self.joined:
                groups.setdefault((category_id, bool(crowd[at])), []).append(at)
        return groups

    def _filled(self, listing: Segmentation, background: int) -> Segmentation:
        """Void joins the background's segment, or becomes one."""
        runs, segments, entries = listing
        if runs.ids.all():
            return listing
        position = self.categories.ids.index(background)
        own = np.flatnonzero((segments["category"] == position) & ~segments["crowd"])
        if len(own):
            segment_id, segments["area"][own[0]] = int(segments["id"][own[0]]), np.nan
        else:
            segment_id = self.track_ids.get((background, False)) or _spare_id(segments)
            added = pack_segments([{"id": segment_id, "category_id": position}])
            segments = np.frombuffer(bytearray(segments.tobytes() + added), SEGMENT)
            entries = None if entries is None else [*entries, {}]
        return Segmentation(runs.remap({0: segment_id}), segments, entries)

    def _report_joined(self, key: tuple[int, bool], group: list[Record], log: ImageLog) -> None:
        name, kind = self.categories.name_by_id[key[0]], "crowd" if key[1] else "segment"
        log.note(rules.SEGMENTS_JOINED, f"{name!r} had {counted(len(group), kind)}.")
        log.lose("joined", len(group) - 1)
        further = {key for entry in group[1:] for key in entry} - PLAIN_KEYS - {"annotation_id"}
        log.unstored |= {f"{key} of a joined segment" for key in further}


def _spare_id(segments: Array) -> int:
    return unused_id(set(segments["id"].tolist()))
