"""The steps by which options change a dataset's categories, and the words that users give."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from panopticeval.checks.findings import PanopticEvalError, Reporter, refuse
from panopticeval.checks.remedies import FILE, LIST, NAME, Option, Phrase
from panopticeval.formats.reading import Names, Reading
from panopticeval.formats.remap import BACKGROUND, Targets
from panopticeval.io.files import read_json
from panopticeval.schema.categories import (
    BACKGROUND_KEY,
    Categories,
    Word,
    align_names,
    is_background_name,
    match_names,
    positions,
)
from panopticeval.text import fold, some
from panopticeval.typedefs import Record

_DROP = ("~", "null", "none")  # not a blank, which may be a line that was never finished


def chosen_ids(
    given: Names, categories: Categories, keyword: str, *, with_all: bool = True
) -> set[int]:
    """Names or ids, as a list or between commas; or "all", or "none"."""
    items: list[Word] = [given] if isinstance(given, str) else list(given)
    whole = categories.find(items)  # a name may hold commas
    words: list[Word] = []
    for item in items:
        if isinstance(item, int) or item in whole:
            words.append(item)
        elif item == "all":
            words += categories.ids if with_all else []
        elif item != "none":
            words += [word for word in item.split(",") if word.strip()]
    return set(categories.require(words, Phrase(Option(keyword))))


def read_mapping(
    given: Path | Mapping[Word, Word | None], categories: Categories
) -> dict[int, str | None]:
    """The new name of each category that a mapping mentions, or None to drop it."""
    where, lines = (given, _load(given)) if isinstance(given, Path) else ("mapping", given)
    wishes: dict[int, Word | None] = {}
    names, mentioned = categories.name_by_id, categories.require(list(lines), str(where))
    for category, (old, new) in zip(mentioned, lines.items(), strict=True):
        if category in wishes:
            raise PanopticEvalError(f"{where} maps {names[category]!r} twice.")
        if not (new is None or type(new) is int or (type(new) is str and new.strip())):
            raise PanopticEvalError(f"{where}: {old!r} should map to one name, or to null.")
        wishes[category] = new
    existing = categories.find(new for new in wishes.values() if new is not None)
    joins = {old: existing.get(new) for old, new in wishes.items() if new is not None}
    renamed: dict[int, str | None] = dict.fromkeys(wishes)
    spellings: dict[str, str] = {}
    for category, target in joins.items():
        name, mapped = str(wishes[category]).strip(), f"{where}: {names[category]!r} maps to"
        if target is None and name.isdecimal():
            raise PanopticEvalError(
                f"{mapped} {name}, which is no category's id. A mapping gives names.",
                Phrase("New ids come from ", Option("categories"), "."),
                Phrase("Or from ", Option("to_ids"), "."),
            )
        if target in wishes and joins.get(target) != target:
            raise PanopticEvalError(
                f"{mapped} {name!r}, which is itself renamed or dropped. Give each its final name."
            )
        if target is not None:
            # A category that maps to itself may change its spelling.
            spelled = str(wishes.get(target, target)).strip()
            renamed[category] = names[target] if spelled == str(target) else spelled
        else:
            # "Vehicle" and "vehicle" are one new category, as they would be one old one.
            folded = fold(name)
            renamed[category] = spellings.setdefault(folded, name)
    return renamed


def _load(path: Path) -> Mapping[Word, Word | None]:
    from panopticeval.io.yaml_files import load_yaml

    report, is_json = Reporter([], "gt", path), path.suffix.lower() == ".json"
    document = read_json(path, report) if is_json else load_yaml(path, report)
    if not isinstance(document, dict) or not document:
        raise PanopticEvalError(
            f"{path} should be YAML or JSON with lines such as 'truck: car' or 'truck: null'."
        )
    return {
        old: None if str(new).strip().lower() in _DROP else new for old, new in document.items()
    }


@dataclass
class CategoryChanges:
    """The categories so far, and where each of the files' numbers leads among them."""

    categories: Categories
    targets: Targets
    retired: dict[int, tuple[str, int | None]] = field(default_factory=dict)
    unmapped: Categories | None = None
    added: set[int] = field(default_factory=set)

    def map(self, mapping: Path | Mapping[Any, Any]) -> None:
        """Categories that end up with one name merge into the one that had it, or the lowest id."""
        names = self.categories.name_by_id
        renamed = read_mapping(mapping, self.categories)
        groups: dict[str | int, list[Record]] = {}
        new_names = set(renamed.values())
        for record in self.categories.coco_records():
            name = renamed.get(record["id"], record["name"])
            if name is not None:
                # Namesakes that the mapping does not touch stay apart.
                groups.setdefault(name if name in new_names else record["id"], []).append(record)
        step: Targets = dict.fromkeys(names)
        records = []
        for key, group in groups.items():
            leader = min(
                group, key=lambda r: (r["name"].casefold() != str(key).casefold(), r["id"])
            )
            record = {**leader, "name": key if isinstance(key, str) else leader["name"]}
            if len({member.get("isthing") for member in group}) > 1:
                record["isthing"] = None  # for --things to settle
            records.append(record)
            step |= {member["id"]: leader["id"] for member in group}
        self.retired = {i: (names[i], step[i]) for i in renamed}
        self.unmapped = self.categories
        self._keep(records)
        self._then(step)

    def match(self, given: Categories, used: Collection[int] | None) -> None:
        """Take other categories, by name."""
        names, report = self.categories.name_by_id, Reporter([])
        needed = {self.targets.get(i) for i in used or self.targets}
        step: Targets = {**align_names(names, given.name_by_id, report, only=needed)}
        refuse(report.findings)
        added = [i for i in self.categories.backgrounds if i not in step]
        missing = [names[i] for i in names if i in needed and i not in step and i not in added]
        if missing:
            raise PanopticEvalError(
                Phrase(Option("categories"), f" lacks {some(missing, 50)}."),
                Phrase("Rename or drop them with ", Option("mapping", FILE), "."),
                Phrase("To go by id and not by name, pass ", Option("from_ids", "raw"), "."),
            )
        # A bare list of names does not say which are things; the dataset may.
        flags = dict(zip(self.categories.ids, self.categories.isthing, strict=True))
        own = {name: flags[i] for i, name in names.items()}
        known = {new: flags[old] for old, new in step.items()}
        self.retired = self._retired_among(given)
        self.categories, self.unmapped = given, None
        self._keep(
            [
                {**r, "isthing": r.get("isthing", known.get(r["id"], own.get(r["name"])))}
                for r in given.coco_records()
            ]
        )
        self._then(step | {i: self.add_background(names[i], always_marked=True) for i in added})

    def _retired_among(self, given: Categories) -> dict[int, tuple[str, int | None]]:
        """What the mapping does to predictions, whose ids are now those of `given`."""
        names, offered = self.categories.name_by_id, given.name_by_id
        everywhere = match_names(names.values(), offered, Reporter([]))
        former = match_names([name for name, _ in self.retired.values()], offered, Reporter([]))
        ids_agree = all(everywhere.get(name, i) == i for i, name in names.items())
        unreachable = iter(range(BACKGROUND + 2, 0))  # for a name that no id stands for
        retired: dict[int, tuple[str, int | None]] = {}
        for old_id, (name, target) in self.retired.items():
            if target is not None and names[target] not in everywhere:
                continue
            new_target = None if target is None else everywhere[names[target]]
            if name in former:
                retired[former[name]] = (name, new_target)
            elif ids_agree and offered.get(old_id) is None:
                retired[old_id] = (name, new_target)
            else:
                retired[next(unreachable)] = (name, new_target)
        return retired

    def drop_unevaluated(self, names: Mapping[int, str]) -> None:
        """Classes that the list of categories knows, and makes void."""
        self.targets |= dict.fromkeys(names)
        self.retired |= {i: (name, None) for i, name in names.items()}

    def mark_background(self, reading: Reading, *, even_stuff: bool) -> None:
        """A class that is spelled as the background, and not called a thing, is the background."""
        things = chosen_ids(reading.things or (), self.categories, "things", with_all=False)
        records = self.categories.coco_records()
        for record in records:
            is_open = "isthing" not in record or (even_stuff and not record["isthing"])
            is_named = is_background_name(record["name"], record["id"])
            if is_open and is_named and record["id"] not in things:
                record |= {"isthing": 0, BACKGROUND_KEY: 1}
        self._keep(records)

    def find_things(
        self, reading: Reading, default: bool | None, *, is_needed: bool, things_only: bool
    ) -> None:
        if reading.things is not None and reading.stuff is not None:
            either = Option("things"), " or ", Option("stuff")
            raise PanopticEvalError(Phrase("Give ", *either, ": the rest are the other kind."))
        records, names = self.categories.coco_records(), self.categories.name_by_id
        for keyword in reading.options.keys() & {"things", "stuff"}:
            chosen = chosen_ids(reading.options[keyword], self.categories, keyword)
            for record in records:
                if record["id"] not in self.categories.backgrounds:
                    record["isthing"] = int((record["id"] in chosen) == (keyword == "things"))
        undecided = [record for record in records if "isthing" not in record]
        if undecided and (is_needed or things_only):
            if default is None:
                listed = some([record["name"] for record in undecided])
                raise PanopticEvalError(
                    f"Nothing says whether these are things or stuff: {listed}.",
                    Phrase("If all are things, pass ", Option("things", "all"), "."),
                    Phrase("Or name the stuff with ", Option("stuff", LIST), "."),
                )
            for record in undecided:
                record["isthing"] = int(default)
        if things_only:
            records = [record for record in records if record["isthing"]]
            self._then(dict.fromkeys(names) | {record["id"]: record["id"] for record in records})
        self._keep(records)

    def add_background(self, name: str, *, always_marked: bool) -> int:
        """The id of the stuff category of this name, added after the others if there is none."""
        known, report = self.categories, Reporter([])
        if known.backgrounds and (always_marked or is_background_name(name)):
            return known.backgrounds[0]
        found = match_names([name], known.name_by_id, report).get(name)
        refuse(report.findings)
        records, indices, yaml_names = known.coco_records(), known.index_by_id, known.yaml_names
        if found is None:
            # Above the ids that a mapping took away too, which predictions may still use.
            found = max([*known.ids, *self.retired]) + 1
            index = max([*known.indices, *yaml_names]) + 1
            self.added.add(found)
            records.append({"id": found, "name": name, "isthing": 0, BACKGROUND_KEY: 1})
            indices, yaml_names = (
                indices | {found: index},
                yaml_names and {**yaml_names, index: name},
            )
        elif known.isthing[known.ids.index(found)]:
            raise PanopticEvalError(
                f"The background must be stuff, but {name!r} is a thing.",
                Phrase("Give it another name with ", Option("background", NAME), "."),
            )
        elif always_marked:
            records = [r | {BACKGROUND_KEY: 1} if r["id"] == found else r for r in records]
        self.categories = Categories.from_records(records, indices, yaml_names)
        return found

    def number_by_index(self) -> None:
        known = self.categories
        records = [{**r, "id": known.index_by_id[r["id"]]} for r in known.coco_records()]
        records.sort(key=lambda record: record["id"])
        self._then({**known.index_by_id})
        same = {index: index for index in known.indices}
        self.categories = Categories.from_records(records, same, known.yaml_names)

    def _then(self, step: Targets) -> None:
        """An id that `step` lacks becomes unknown."""
        self.targets = {
            old: None if middle is None else step[middle]
            for old, middle in self.targets.items()
            if middle is None or middle in step
        }

    def _keep(self, records: list[Record]) -> None:
        """Where some categories are gone, the rest close ranks."""
        if not records:
            raise PanopticEvalError("Every category would be dropped.")
        indices, yaml_names = self.categories.index_by_id, self.categories.yaml_names
        if len(records) < len(indices):
            indices = positions(sorted((r["id"] for r in records), key=indices.__getitem__))
            yaml_names = yaml_names and {indices[r["id"]]: r["name"] for r in records}
        self.categories = Categories.from_records(records, indices, yaml_names)
