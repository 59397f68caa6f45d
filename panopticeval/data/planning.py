"""What becomes of each category of a source, and of the segments that have it."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter, refuse
from panopticeval.data.category_names import chosen_ids, read_mapping
from panopticeval.data.panoptic import Panoptic
from panopticeval.data.references import Catalogue, References
from panopticeval.formats.source import PLAIN_KEYS, Ledger, Source
from panopticeval.schema.categories import Categories, match_names, positions
from panopticeval.schema.reading import Request
from panopticeval.text import counted, some
from panopticeval.typedefs import Record

Targets = dict[int, int | None]


@dataclass(frozen=True)
class Plan:
    catalogue: Catalogue  # of the output
    targets: Targets  # by the source's id; None where it is dropped
    joined: frozenset[int]  # output categories with one stuff segment, or crowd, in an image
    # In videos, ids that a segment made here keeps in every frame.
    track_ids: dict[tuple[int, bool], int] = field(default_factory=dict)
    track_id_for_zero: int = 1
    redefines_things: bool = False  # a segment's own `isthing` is then out of date, not wrong
    background: int | None = None  # the output category that takes all void pixels

    @cached_property
    def records(self) -> dict[int, Record]:
        return {record["id"]: record for record in self.catalogue.records}

    def is_thing(self, source_id: int) -> bool:
        target = self.targets[source_id]
        return target is not None and self.records[target].get("isthing") == 1

    def check_known(self, source_ids: Iterable[int], ledger: Ledger) -> None:
        if unknown := sorted({i for i in source_ids if i not in self.targets}):
            message = f"class {some(unknown)} is not among the categories."
            raise ledger.refusal(rules.UNKNOWN_LABEL, message)

    def apply(self, panoptic: Panoptic, ledger: Ledger) -> Panoptic:
        """From the source's categories to the output's."""
        entries = panoptic.segments_info
        self.check_known([entry["category_id"] for entry in entries], ledger)
        if self._changes_nothing:
            return panoptic
        new_ids, kept = {}, {}
        groups: dict[tuple[int, bool], list[Record]] = {}
        for entry in entries:
            target, segment_id = self.targets[entry["category_id"]], entry["id"]
            new_ids[segment_id] = 0 if target is None else segment_id
            if target is None:
                continue
            kept[segment_id] = {**entry, "category_id": target}
            if self.redefines_things and "isthing" in entry:
                kept[segment_id]["isthing"] = self.records[target].get("isthing")
            is_crowd = bool(entry.get("iscrowd"))
            if target in self.joined and (is_crowd or self.records[target].get("isthing") == 0):
                groups.setdefault((target, is_crowd), []).append(kept[segment_id])
        if len(kept) < len(entries):
            areas = zip(
                panoptic.measures.ids.tolist(), panoptic.measures.areas.tolist(), strict=True
            )
            ledger.lose(
                "dropped", len(entries) - len(kept), sum(a for i, a in areas if i and i not in kept)
            )
        for key, group in groups.items():
            joined_id = self.track_ids.get(key, group[0]["id"])
            for entry in group:
                new_ids[entry["id"]] = joined_id
                del kept[entry["id"]]
            kept[joined_id] = {**group[0], "id": joined_id}
            if len(group) > 1:
                self._report_joined(group, ledger)
        result = [kept[i] for i in dict.fromkeys(new_ids.values()) if i]
        if all(old == new for old, new in new_ids.items()):
            return panoptic if result == entries else Panoptic.from_runs(panoptic.runs, result)
        return Panoptic.from_runs(panoptic.runs.remap(new_ids), result)

    def with_background(self, panoptic: Panoptic) -> Panoptic:
        """After `apply`: void joins the background's segment, or becomes one."""
        if self.background is None or 0 not in panoptic.measures.ids:
            return panoptic
        entries, taken = panoptic.segments_info, set(panoptic.segment_ids)
        own = [e for e in entries if e["category_id"] == self.background and not e.get("iscrowd")]
        if not own:
            spare = next(i for i in itertools.count(1) if i not in taken)
            segment_id = self.track_ids.get((self.background, False), spare)
            own = [{"id": segment_id, "category_id": self.background}]
            entries += own
        ids = panoptic.runs.ids
        return Panoptic.from_runs(panoptic.runs.relabel(np.where(ids, ids, own[0]["id"])), entries)

    @cached_property
    def _changes_nothing(self) -> bool:
        same_ids = all(old == new for old, new in self.targets.items())
        return same_ids and not (self.joined or self.redefines_things)

    def _report_joined(self, group: list[Record], ledger: Ledger) -> None:
        name = self.records[group[0]["category_id"]]["name"]
        kind = "crowd" if group[0].get("iscrowd") else "segment"
        ledger.note(rules.SEGMENTS_JOINED, f"{name!r} had {counted(len(group), kind)}.")
        ledger.lose("joined", len(group) - 1)
        further = {key for entry in group[1:] for key in entry} - PLAIN_KEYS - {"annotation_id"}
        ledger.unstored |= {f"{key} of a joined segment" for key in further}


def make_plan(source: Source, references: References, request: Request) -> Plan:
    """Read the source's ids; rename, merge and drop; find the things; then number the output."""
    own, given = source.catalogue, references.catalogue
    if own is not None and references.catalogue_is_fallback and request.from_ids is None:
        if given is not None and not own.names.items() <= given.names.items():
            message = "its categories differ and were not used; --categories matches them by name."
            Reporter(source.findings, "gt", request.images)(rules.INPUT_UNUSED, message)
        given = None
    if given is not None and (own is None or request.from_ids is not None):
        own, given = given, None
    if own is None:
        raise PanopticEvalError(
            f"{source.path} does not list its categories. Pass --categories with the dataset's "
            "JSON or data.yaml."
        )
    targets = _reading(own, source, request)
    if request.mapping is not None:
        own, step = _remapped(own, read_mapping(request.mapping, own.names))
        targets = _then(targets, step)
    if given is not None:
        needed = {targets.get(i) for i in source.used_categories or targets}
        own, targets = given, _then(targets, _by_name(own, given, needed))
    own = _with_things(own, request)
    if request.things_only:
        things = [record for record in own.records if record["isthing"]]
        targets = _then(targets, dict.fromkeys(own.names) | {r["id"]: r["id"] for r in things})
        own = _renumbered(things, own)
    background = None
    if request.background is not None:
        own, background = _with_background(own, request.background)
    if request.to_ids == "contiguous":
        background = None if background is None else own.indices[background]
        targets = _then(targets, {**own.indices})
        records = sorted(
            ({**r, "id": own.indices[r["id"]]} for r in own.records), key=lambda r: r["id"]
        )
        own = Catalogue(records, {r["id"]: r["id"] for r in records}, own.yaml_names)
    joined = _joined(targets, source.merge_stuff, request.merge_stuff)
    is_video = any(picture.video is not None for picture in source.pictures)
    if is_video and background is not None:
        joined |= {background}  # which gives it one id in every frame
    spare = (i for i in itertools.count(1) if i not in source.track_ids)
    in_videos = sorted(joined) if is_video else []
    track_ids = {key: next(spare) for key in itertools.product(in_videos, (False, True))}
    redefines = (request.things, request.stuff, request.mapping) != (None, None, None)
    return Plan(own, targets, joined, track_ids, next(spare), redefines, background)


def _then(first: Targets, second: Targets) -> Targets:
    """An id that `second` lacks becomes unknown."""
    return {
        old: None if middle is None else second[middle]
        for old, middle in first.items()
        if middle is None or middle in second
    }


def _reading(catalogue: Catalogue, source: Source, request: Request) -> Targets:
    raw: Targets = {i: i for i in catalogue.indices}
    contiguous: Targets = {index: i for i, index in catalogue.indices.items()}
    if request.from_ids is not None:
        return raw if request.from_ids == "raw" else contiguous
    if catalogue is source.catalogue or not catalogue.yaml_names or raw == contiguous:
        return raw
    # Against a data.yaml, ids may be raw or indices of names.
    used = source.used_categories
    if used is not None:
        if not all(i in contiguous for i in used) or all(raw.get(i) == contiguous[i] for i in used):
            return raw
        if not all(i in raw for i in used):
            return contiguous
    raise PanopticEvalError(
        f"The classes in {source.path} may be raw category ids or indices of the data.yaml's "
        "names. Say which: --from-ids raw or --from-ids contiguous."
    )


def _remapped(catalogue: Catalogue, renamed: dict[int, str | None]) -> tuple[Catalogue, Targets]:
    """Categories that end up with one name merge into the one that had it, or the lowest id."""
    groups: dict[str | int, list[Record]] = {}
    new_names = set(renamed.values())
    for record in catalogue.records:
        name = renamed.get(record["id"], record["name"])
        if name is not None:
            # Namesakes that the mapping does not touch stay apart.
            groups.setdefault(name if name in new_names else record["id"], []).append(record)
    targets: Targets = dict.fromkeys(catalogue.names)
    records = []
    for key, group in groups.items():
        leader = min(group, key=lambda r: (r["name"].casefold() != str(key).casefold(), r["id"]))
        record = {**leader, "name": key if isinstance(key, str) else leader["name"]}
        if len({member.get("isthing") for member in group}) > 1:
            record["isthing"] = None  # for --things to settle
        records.append(record)
        targets |= {member["id"]: leader["id"] for member in group}
    if len(records) == len(catalogue.records):
        return Catalogue(records, catalogue.indices, catalogue.yaml_names), targets
    return _renumbered(records, catalogue), targets


def _renumbered(records: list[Record], before: Catalogue) -> Catalogue:
    if not records:
        raise PanopticEvalError("Every category would be dropped, so nothing was written.")
    ids = sorted((record["id"] for record in records), key=before.indices.__getitem__)
    return Catalogue(records, {category_id: index for index, category_id in enumerate(ids)})


def _by_name(own: Catalogue, given: Catalogue, needed: Collection[int | None]) -> Targets:
    names, offered, report = own.names, given.names, Reporter([])
    targets: Targets = {i: i for i, name in names.items() if offered.get(i) == name}
    others = {i: name for i, name in names.items() if i in needed and i not in targets}
    found = match_names(others.values(), offered, report)
    refuse(report.findings)
    if missing := [name for name in others.values() if name not in found]:
        raise PanopticEvalError(
            f"--categories lacks {some(missing, 50)}. Rename or drop them with --mapping, or "
            "pass --from-ids to go by id and not by name."
        )
    return targets | {i: found[name] for i, name in others.items()}


def _with_things(catalogue: Catalogue, request: Request) -> Catalogue:
    if request.things is not None and request.stuff is not None:
        raise PanopticEvalError("Give --things or --stuff: the rest are the other kind.")
    flags = {record["id"]: record.get("isthing") for record in catalogue.records}
    for option, named in (("--things", request.things), ("--stuff", request.stuff)):
        if named is not None:
            chosen = chosen_ids(named, catalogue.names, option)
            flags = {i: (i in chosen) == (option == "--things") for i in flags}
    undecided = [name for i, name in catalogue.names.items() if flags[i] is None]
    is_needed = request.to_format == "panoptic" or request.from_format == "label-maps"
    if undecided and (is_needed or request.things_only):
        raise PanopticEvalError(
            f"Nothing says whether these are things or stuff: {some(undecided)}. Name the things "
            "with --things (such as --things all), or the stuff with --stuff."
        )
    records = [dict(record) for record in catalogue.records]
    for record in records:
        if (isthing := flags[record["id"]]) is None:
            record.pop("isthing", None)
        else:
            record["isthing"] = int(isthing)
    return Catalogue(records, catalogue.indices, catalogue.yaml_names)


def _with_background(catalogue: Catalogue, name: str) -> tuple[Catalogue, int]:
    """The stuff category of this name, added after the others if there is none."""
    report = Reporter([])
    found = match_names([name], catalogue.names, report).get(name)
    refuse(report.findings)
    if found is None:
        found = max(catalogue.names, default=0) + 1
        record = {"id": found, "name": name, "isthing": 0}
        index = max([-1, *catalogue.indices.values(), *(catalogue.yaml_names or ())]) + 1
        names = catalogue.yaml_names and {**catalogue.yaml_names, index: name}
        return Catalogue(
            [*catalogue.records, record], catalogue.indices | {found: index}, names
        ), found
    if any(record["id"] == found and record.get("isthing") for record in catalogue.records):
        raise PanopticEvalError(f"--background needs a stuff category, but {name!r} is a thing.")
    return catalogue, found


def _joined(targets: Targets, by_default: bool, asked: bool | None) -> frozenset[int]:
    kept = sorted(target for target in targets.values() if target is not None)
    if asked is None and not by_default:  # only where categories were merged
        return frozenset(a for a, b in itertools.pairwise(kept) if a == b)
    return frozenset(() if asked is False else kept)


def plan_in_memory(categories: Any) -> Plan:
    """The plan that keeps these categories as they are, with one segment for each stuff."""
    flags = Categories.of(categories).thing_flags()
    records = [{"id": i, "name": str(i), "isthing": int(flag)} for i, flag in flags.items()]
    return Plan(Catalogue(records, positions(flags)), {i: i for i in flags}, frozenset(flags))
