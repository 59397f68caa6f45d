"""What becomes of each category of a source, and of the segments that have it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from panopticeval.checks import rules
from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs
from panopticeval.core.tables import SEGMENT, Listing, pack_segments, unused_id
from panopticeval.formats.journal import PLAIN_KEYS, Journal
from panopticeval.schema.categories import Categories, positions
from panopticeval.text import counted, some
from panopticeval.typedefs import Array, Record

Targets = dict[int, int | None]
BACKGROUND = -(1 << 62)  # the class that a reader gives to a label map's background


@dataclass(frozen=True)
class Plan:
    categories: Categories
    targets: Targets  # an id of `categories` for each of the source's; None where it is dropped
    joined: frozenset[int] = frozenset()  # categories with one stuff segment, or crowd, an image
    background: int | None = None  # the category that takes all void pixels
    # In videos, ids that a segment made here keeps in every frame.
    track_ids: dict[tuple[int, bool], int] = field(default_factory=dict)
    track_id_for_zero: int | None = None
    redefines_things: bool = False  # a segment's own `isthing` is then out of date, not wrong
    # The name and target of each raw id that a mapping took away, which predictions may still use.
    retired: dict[int, tuple[str, int | None]] = field(default_factory=dict)
    ignores_crowds: bool = False  # what is marked as a crowd is one object
    labels: Mapping[int, str] = field(default_factory=dict)  # the source's names, for messages
    advice: str | None = None  # for an unknown class
    unmapped: Categories | None = None  # before a mapping: predicted indices still count these
    added: frozenset[int] = frozenset()  # categories that no file lists

    @classmethod
    def keeping(cls, categories: Categories) -> Plan:
        return cls(categories, {i: i for i in categories.ids})

    @cached_property
    def position_of(self) -> dict[int, int]:
        """By the source's id; -1 where it is dropped."""
        places = positions(self.categories.ids)
        return {old: -1 if new is None else places[new] for old, new in self.targets.items()}

    @cached_property
    def keeps_segments(self) -> bool:
        idle = self.background is None and self.track_id_for_zero is None
        return idle and not self.joined and None not in self.targets.values()

    def is_thing(self, source_id: int) -> bool:
        position = self.position_of[source_id]
        return position >= 0 and bool(self.categories.isthing[position])

    def check_known(self, source_ids: Iterable[int], journal: Journal) -> None:
        if unknown := sorted({i for i in source_ids if i not in self.targets}):
            if unknown[0] in self.labels:
                message = f"the truth has no category {self.labels[unknown[0]]!r}."
                remedy = "Spell it as the truth does, or list all categories in --categories FILE."
                raise journal.refusal(rules.UNKNOWN_LABEL, message, remedy=remedy)
            message = f"class {some(unknown)} is not among the categories."
            raise journal.refusal(rules.UNKNOWN_LABEL, message, remedy=self.advice)

    def listing(self, runs: Runs, given: list[Record] | Array, journal: Journal) -> Listing:
        """A mask whose entries, or SEGMENT rows, have the source's ids; with categories placed."""
        entries = given if isinstance(given, list) else None
        if isinstance(given, list):
            self.check_known([entry["category_id"] for entry in given], journal)
            segments = np.frombuffer(bytearray(pack_segments(given)), SEGMENT)
        else:
            self.check_known(set(given["category"].tolist()), journal)
            segments = given
        segments["category"] = list(map(self.position_of.get, segments["category"].tolist()))
        if self.ignores_crowds:
            segments["crowd"] = False
        return Listing(runs, segments, entries)

    def apply(self, listing: Listing, journal: Journal) -> Listing:
        """Drop, join and fill in segments. Ids that are not listed stay, for the rules to find."""
        runs, segments, entries = listing
        segments, kept = segments.copy(), segments["category"] >= 0
        if journal.report.side == "pred" and (zero := segments["id"] == 0).any():
            # Or pixels that become void here would join that segment.
            spare = self.track_id_for_zero or _spare_id(segments)
            runs, segments["id"][zero] = runs.remap({0: spare}), spare
            journal.note(rules.PREDICTION_LISTS_ZERO, "id 0 is listed, so it is a segment.")
        new_ids = dict.fromkeys(segments["id"][~kept].tolist(), 0)
        if new_ids:
            ids, areas, _ = measure(runs)
            journal.lose("dropped", len(new_ids), int(areas[np.isin(ids, list(new_ids))].sum()))
        for key, group in self._groups(segments).items():
            members = segments["id"][group].tolist()
            joined_id = self.track_ids.get(key, members[0])
            new_ids |= {member: joined_id for member in members if member != joined_id}
            segments["id"][group[0]], kept[group[1:]] = joined_id, False
            if len(group) > 1:
                segments["area"][group[0]] = np.nan
                self._report_joined(key, [entries[at] if entries else {} for at in group], journal)
        runs = runs.remap(new_ids) if new_ids else runs
        entries = entries and list(itertools.compress(entries, kept.tolist()))
        listing = Listing(runs, segments[kept], entries)
        return listing if self.background is None else self._filled(listing, self.background)

    def _groups(self, segments: Array) -> dict[tuple[int, bool], list[int]]:
        category, crowd = segments["category"], segments["crowd"]
        joinable = np.flatnonzero((self.categories.is_stuff[category] | crowd) & (category >= 0))
        groups: dict[tuple[int, bool], list[int]] = {}
        for at in joinable.tolist():
            if (category_id := self.categories.ids[category[at]]) in self.joined:
                groups.setdefault((category_id, bool(crowd[at])), []).append(at)
        return groups

    def _filled(self, listing: Listing, background: int) -> Listing:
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
        return Listing(runs.remap({0: segment_id}), segments, entries)

    def _report_joined(self, key: tuple[int, bool], group: list[Record], journal: Journal) -> None:
        name, kind = self.categories.name_by_id[key[0]], "crowd" if key[1] else "segment"
        journal.note(rules.SEGMENTS_JOINED, f"{name!r} had {counted(len(group), kind)}.")
        journal.lose("joined", len(group) - 1)
        further = {key for entry in group[1:] for key in entry} - PLAIN_KEYS - {"annotation_id"}
        journal.unstored |= {f"{key} of a joined segment" for key in further}


def _spare_id(segments: Array) -> int:
    return unused_id(set(segments["id"].tolist()))
