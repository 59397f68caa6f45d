"""Mend one image's entries and mask, as far as the pixels leave no doubt."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import Rule
from panopticeval.checks.segments import cause_of_unlisted, repeat_fault, swap_red_blue
from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs
from panopticeval.core.tables import unused_id
from panopticeval.formats.image_log import PLAIN_KEYS
from panopticeval.schema.coco import SEGMENTS
from panopticeval.text import some
from panopticeval.typedefs import Array, ImageId, Record


@dataclass(frozen=True, slots=True)
class Change:
    """One thing that `repair` did, under the rule whose defect it removes."""

    code: str
    name: str
    image_id: ImageId | None
    segment_id: int | None
    message: str
    split: str | None = None  # where all splits were repaired


class Choices(NamedTuple):
    void_unlisted: bool
    renumber_zero: bool
    swap_red_blue: bool
    merge_stuff: bool
    # In a video an id is a track, so no frame may change one for itself.
    is_video: bool = False
    lowest_new_id: int = 1


class Mender:
    """Takes `entries` as parsed and their SEGMENT `rows`; `mend` changes `entries` and `runs`."""

    def __init__(
        self, image_id: ImageId, entries: list[Record], rows: Array, runs: Runs, is_stuff: Array
    ) -> None:
        self.image_id, self.runs, self.is_stuff = image_id, runs, is_stuff
        self.entries, self.rows = entries, rows
        self.changes: list[Change] = []
        self.repainted = False
        self._measure()
        # By id, the places of its entries. An id that keeps several is in doubt and left alone.
        self._places: dict[int, list[int]] = defaultdict(list)
        for place, segment_id in enumerate(rows["id"].tolist()):
            self._places[segment_id].append(place)

    def mend(self, choices: Choices) -> None:
        self._unquote()
        if choices.swap_red_blue:
            self._swap_red_blue()
        may_void = choices.void_unlisted and not self._is_misread()
        if not may_void and cause_of_unlisted(self._areas, set(self._places)):
            return  # the mask is at fault, and the entries may be all that is right
        self._join_repeats()
        if choices.renumber_zero:
            self._renumber_zero(choices.lowest_new_id)
        # While id 0 is a segment, pixels made void would become part of it.
        may_void = may_void and not (0 in self._places and 0 in self._areas)
        # An entry without pixels may well describe the pixels that have no entry.
        if may_void or not self._unlisted():
            self._drop_empty()
            self._void_unlisted()
        if choices.merge_stuff and not choices.is_video:
            self._join_stuff()
        self._recompute(add_boxes=not choices.is_video)
        kept = sorted(itertools.chain.from_iterable(self._places.values()))
        self.entries[:] = [self.entries[place] for place in kept]

    def note(self, rule: Rule, segment_id: int | None, message: str) -> None:
        self.changes.append(Change(rule.code, rule.name, self.image_id, segment_id, message))

    def _measure(self) -> None:
        ids, areas, boxes = (column.tolist() for column in measure(self.runs))
        self._areas = dict(zip(ids, areas, strict=True))
        self._boxes = dict(zip(ids, boxes, strict=True))

    def _repaint(self, new_ids: dict[int, int]) -> None:
        self.runs = self.runs.remap(new_ids)
        self.repainted = True
        self._measure()

    def _unlisted(self) -> set[int]:
        return self._areas.keys() - self._places.keys() - {0}

    def _sound(self) -> list[tuple[int, int]]:
        """The id and place of each entry that alone describes some pixels."""
        return [
            (segment_id, places[0])
            for segment_id, places in self._places.items()
            if len(places) == 1 and segment_id and segment_id in self._areas
        ]

    def _unquote(self) -> None:
        for entry in self.entries:
            for key in ("id", "category_id", "iscrowd"):
                if isinstance(entry.get(key), str):
                    valid: Any = SEGMENTS.validate_python([entry | {"area": None, "score": None}])
                    entry[key] = int(valid[0][key])
                    self.note(rules.UNPORTABLE_JSON, valid[0]["id"], f"{key} unquoted.")

    def _swap_red_blue(self) -> None:
        if cause_of_unlisted(self._areas, set(self._places)) == "bgr":
            swapped = {segment_id: swap_red_blue(segment_id) for segment_id in self._areas}
            if set(swapped.values()) <= {0, *self._places}:
                self._repaint(swapped)
                self.note(rules.UNLISTED_SEGMENT, None, "red and blue swapped.")

    def _is_misread(self) -> bool:
        """With wrong channels or shifted colours, unlisted pixels are the segments themselves."""
        cause, ids = cause_of_unlisted(self._areas, set(self._places)), self._unlisted()
        absent = self._places.keys() - self._areas.keys()
        return (
            cause == "grey"
            or (cause == "resampled" and 2 * self._pixels(ids) > self._pixels(self._areas))
            or (bool(absent) and 2 * self._pixels(ids) > self._pixels(self._areas.keys() - {0}))
            or not absent.isdisjoint(map(swap_red_blue, ids))
        )

    def _pixels(self, ids: Iterable[int]) -> int:
        return sum(self._areas[segment_id] for segment_id in ids)

    def _void_unlisted(self) -> None:
        if ids := self._unlisted():
            only = min(ids) if len(ids) == 1 else None
            what = f"id {only}" if only else f"{len(ids):,} unlisted ids"
            message = f"{self._pixels(ids):,} pixels of {what} made void."
            self.note(rules.UNLISTED_SEGMENT, only, message)
            self._repaint(dict.fromkeys(ids, 0))

    def _join_repeats(self) -> None:
        for segment_id, places in self._places.items():
            if len(places) == 1:
                continue
            first, *rest = (self.entries[place] for place in places)
            # Copies that each claim all of the pixels cannot be different objects.
            whole = first.get("area") is not None and first["area"] == self._areas.get(segment_id)
            fault = repeat_fault(self.rows[places], self.is_stuff)
            if fault is None or (whole and all(entry == first for entry in rest)):
                rule = rules.REPEATED_ENTRY if fault is None else rules.REPEATED_SEGMENT_ID
                message = f"{len(places)} entries of id {segment_id} joined."
                self.note(rule, segment_id, message + _absorb(first, rest))
                del places[1:]

    def _drop_empty(self) -> None:
        for segment_id in [i for i in self._places if i not in self._areas]:
            del self._places[segment_id]
            message = f"id {segment_id} dropped; it has no pixels."
            self.note(rules.SEGMENT_WITHOUT_PIXELS, segment_id, message)

    def _renumber_zero(self, lowest: int) -> None:
        if len(self._places.get(0, ())) != 1 or 0 not in self._areas:
            return
        free = unused_id({*self._places, *self._areas}, lowest)
        self._places[free] = self._places.pop(0)
        self.entries[self._places[free][0]]["id"] = free
        self.note(rules.TRUTH_LISTS_VOID, 0, f"id 0 renumbered to {free}.")
        self._repaint({0: free})

    def _join_stuff(self) -> None:
        leaders: dict[int, int] = {}
        new_ids = {}
        facts = self.rows[["category", "crowd"]].tolist()
        for segment_id, place in self._sound():
            category, crowd = facts[place]
            if self.is_stuff[category] and not crowd:
                leader = leaders.setdefault(category, segment_id)
                if leader != segment_id:
                    new_ids[segment_id] = leader
                    lost = _absorb(self.entries[self._places[leader][0]], [self.entries[place]])
                    del self._places[segment_id]
                    message = f"id {segment_id} joined to {leader}.{lost}"
                    self.note(rules.SPLIT_STUFF, segment_id, message)
        if new_ids:
            self._repaint(new_ids)

    def _recompute(self, *, add_boxes: bool) -> None:
        for segment_id, place in self._sound():
            entry = self.entries[place]
            wanted = {"area": (rules.WRONG_AREA, self._areas[segment_id])}
            if add_boxes or "bbox" in entry:
                wanted["bbox"] = (rules.WRONG_BOX, self._boxes[segment_id])
            if entry.get("iscrowd") is None:
                wanted["iscrowd"] = (rules.KEY_ABSENT, 0)
            for key, (rule, value) in wanted.items():
                if (old := entry.get(key)) != value:
                    entry[key] = value
                    if old is None:
                        rule, how = rules.KEY_ABSENT, f"set to {value}"
                    else:
                        how = f"changed from {old!r:.80} to {value}"
                    self.note(rule, segment_id, f"{key} of id {segment_id} {how}.")


def _absorb(kept: Record, dropped: list[Record]) -> str:
    """Keep the keys that only a dropped entry has. Returns a sentence on any values lost."""
    lost: set[str] = set()
    for entry in dropped:
        lost.update(key for key, value in entry.items() if kept.setdefault(key, value) != value)
    lost -= PLAIN_KEYS  # these follow from the joined pixels
    return f" Only the first value of {some(sorted(lost))} is kept." if lost else ""
