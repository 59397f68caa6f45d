"""Categories, in the one form that every command holds them, and the names that lead to them."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter, refuse
from panopticeval.checks.remedies import Phrase, Text
from panopticeval.core.counting import places_of
from panopticeval.core.tables import Ragged
from panopticeval.schema import deferred
from panopticeval.schema.coco import CATEGORIES, CATEGORY, UNREADABLE_CATEGORY
from panopticeval.schema.problems import problems, report_problems
from panopticeval.text import fold, shown, some
from panopticeval.typedefs import Array, ImageId, Record

Word = str | int  # a category's name or id, as a user gives it

BACKGROUND_KEY = "isbackground"  # marks the stuff category that stays out of every mean
_latest: list[tuple[Any, list[Record], Categories]] = []  # a list, a copy of it, and its reading


@dataclass(frozen=True)
class Categories:
    """Categories in the order of their index. Tables refer to one by its position here."""

    ids: tuple[int, ...]  # raw ids of the truth JSON
    indices: tuple[int, ...]  # places in `names`, or among the sorted ids
    names: tuple[str, ...]
    isthing: tuple[bool | None, ...]
    from_names: bool = False  # masks in memory then carry indices, not raw ids
    backgrounds: tuple[int, ...] = ()  # ids
    records: Sequence[Record] = field(default=(), compare=False)  # with all keys, as listed
    yaml_names: Mapping[int, str] = field(default_factory=dict, compare=False)  # unused ones too

    @classmethod
    def of(cls, given: Any) -> Categories:
        """From COCO category dicts, a dataset, {id: name} or a list of names; or raise."""
        if hasattr(given, "source"):
            given = given.source.categories
        elif hasattr(given, "category_id_to_train_id"):  # LibreYOLO's dataset
            indices, things = given.category_id_to_train_id, given.thing_train_ids
            listed = [
                {"id": raw, "name": given.names[index], "isthing": int(index in things)}
                for raw, index in indices.items()
            ]
            given = cls.from_records(listed, indices, given.names)
        if isinstance(given, Categories):
            return given
        known = _recalled(given)
        if known is not None:
            return known
        if isinstance(given, Mapping) and "categories" not in given:
            given = [
                value if isinstance(value, Mapping) else {"id": key, "name": value}
                for key, value in given.items()
            ]
        if isinstance(given, (str, bytes, Mapping)) or not isinstance(given, Iterable):
            raise PanopticEvalError(
                "categories are a list of COCO category dicts or a PanopticDataset, not a "
                f"{type(given).__name__}."
            )
        values = [{"id": at, "name": v} if isinstance(v, str) else v for at, v in enumerate(given)]
        report = Reporter([])
        records = read_categories(values, report)
        if report.findings:
            raise Refused(report.findings)
        categories = cls.from_records(records)
        if type(given) is list and all(type(value) is dict for value in given):
            _latest[:] = [(given, list(map(dict.copy, given)), categories)]
        return categories

    @classmethod
    def from_records(
        cls,
        records: Sequence[Record],
        index_by_id: Mapping[int, int] | None = None,
        yaml_names: Mapping[int, str] | None = None,
    ) -> Categories:
        """From sound records. Without `index_by_id`, indices follow the ids."""
        ranks = index_by_id or {record["id"]: record["id"] for record in records}
        ordered = sorted(records, key=lambda record: (ranks[record["id"]], record["id"]))
        ids = tuple([record["id"] for record in ordered])
        flags = [record.get("isthing") for record in ordered]
        return cls(
            ids,
            tuple([ranks[i] for i in ids] if index_by_id else range(len(ids))),
            tuple(map(name_of, ordered)),
            tuple([None if flag is None else bool(flag) for flag in flags]),
            bool(yaml_names),
            tuple([r["id"] for r in ordered if r.get(BACKGROUND_KEY) and not r.get("isthing")]),
            records,
            yaml_names or {},
        )

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def memory_ids(self) -> tuple[int, ...]:
        """The `category_id` that each category has in a Panoptic."""
        return self.indices if self.from_names else self.ids

    @cached_property
    def name_by_id(self) -> dict[int, str]:
        return dict(zip(self.ids, self.names, strict=True))

    @property
    def name_by_memory_id(self) -> dict[int, str]:
        return dict(zip(self.memory_ids, self.names, strict=True))

    @property
    def name_by_index(self) -> dict[int, str]:
        """As a data.yaml has them, with any of its names that no category uses."""
        return {**self.yaml_names, **dict(zip(self.indices, self.names, strict=True))}

    @cached_property
    def index_by_id(self) -> dict[int, int]:
        return dict(zip(self.ids, self.indices, strict=True))

    @property
    def id_by_index(self) -> dict[int, Any]:
        return dict(zip(self.indices, self.ids, strict=True))

    @cached_property
    def is_stuff(self) -> Array:
        """True where a category is known to be stuff. One more entry serves position -1."""
        return np.array([*(isthing is False for isthing in self.isthing), False])

    @cached_property
    def is_background(self) -> Array:
        """As `is_stuff`, for the background of label maps."""
        return np.array([*(i in self.backgrounds for i in self.ids), False])

    @property
    def digest(self) -> str:
        pairs = sorted(zip(map(fold, self.names), map(str, self.isthing), strict=True))
        pairs += sorted((fold(self.name_by_id[i]), BACKGROUND_KEY) for i in self.backgrounds)
        return hashlib.sha256(json.dumps(pairs).encode()).hexdigest()[:8]

    def coco_records(self, *, in_memory: bool = False) -> list[Record]:
        """COCO dicts as listed; or, `in_memory`, by position and with the ids of a Panoptic."""
        records = {r["id"]: {**r, "name": name_of(r)} for r in self.records}
        for raw, own, flag in zip(self.ids, self.memory_ids, self.isthing, strict=True):
            records[raw] |= {"id": own if in_memory else raw, "isthing": int(flag or 0)}
            if flag is None:
                del records[raw]["isthing"]
        return [records[raw] for raw in (self.ids if in_memory else records)]

    def thing_flags(self) -> dict[int, bool]:
        """`isthing` by the id of a Panoptic: as listed, or in the order of `names`."""
        return self._thing_flags.copy()

    @cached_property
    def _thing_flags(self) -> dict[int, bool]:
        if not self.ids or None in self.isthing:
            raise PanopticEvalError("There must be categories, and each needs isthing 1 or 0.")
        if self.from_names:
            return dict(zip(self.indices, map(bool, self.isthing), strict=True))
        return {record["id"]: bool(record["isthing"]) for record in self.records}

    def with_names(self, names: Mapping[int, str], report: Reporter) -> Categories:
        """Take indices from data.yaml's `names`. Those that fail to match go after its end."""
        index_of = match_names(self.names, names, report)
        optional = {self.name_by_id[i] for i in self.backgrounds}
        missing = [name for name in self.names if name not in index_of and name not in optional]
        if missing:
            listed = ", ".join(map(repr, missing))
            report(rules.NAME_ABSENT, f"names lacks {len(missing)} of the categories: {listed}.")
        claims = Counter(index_of[name] for name in self.names if name in index_of)
        for index in (index for index, count in claims.items() if count > 1):
            report(rules.AMBIGUOUS_NAME, f"several categories are named {names[index]!r}.")
        spare = max(names, default=0) + 1
        indices = [index_of.get(name, spare + at) for at, name in enumerate(self.names)]
        return self.from_records(self.records, dict(zip(self.ids, indices, strict=True)), names)

    def find(self, words: Iterable[Word]) -> dict[Word, int]:
        """For each word that fits one, the id of the category with that name, or else that id."""
        words, exact, report = list(words), set(self.names), Reporter([])
        ids = {str(i): i for i in self.ids}
        found: dict[Word, int] = {w: ids[str(w).strip()] for w in words if str(w).strip() in ids}
        texts = [word for word in words if isinstance(word, str)]
        # Apart, or a word that fits exactly would keep its other spellings from fitting.
        found |= match_names([t for t in texts if t in exact], self.name_by_id, report).items()
        found |= match_names([t for t in texts if t not in exact], self.name_by_id, report).items()
        refuse(report.findings)
        return found

    def require(self, words: Sequence[Word], where: Text) -> list[int]:
        """As `find`, where every word must fit. `where` says who gave them."""
        found = self.find(words)
        for word in words:
            if word not in found:
                import difflib

                close = difflib.get_close_matches(str(word), self.names, 1)
                hints = [f"Did you mean {name!r}?" for name in close]
                parts = (where,) if isinstance(where, str) else where.parts
                cause = Phrase(*parts, f": no category has the name or id {word!r}.")
                raise PanopticEvalError(cause, *hints)
        return [found[word] for word in words]

    def align(self, other: Categories, report: Reporter | None = None) -> dict[int, int]:
        """For each of its ids that has one, the id of the same category in `other`."""
        return align_names(self.name_by_id, other.name_by_id, report or Reporter([]))

    def check_isthing(self, report: Reporter) -> None:
        undecided = [n for n, flag in zip(self.names, self.isthing, strict=True) if flag is None]
        if undecided:
            report(rules.ISTHING_ABSENT, f"isthing is absent from {some(undecided)}.")


NO_CATEGORIES = Categories((), (), (), ())


def _recalled(given: Any) -> Categories | None:
    """Adapters are given the same list for every image, and comparing is quicker than reading."""
    for original, copy, categories in _latest:
        with contextlib.suppress(ValueError, RuntimeError):  # a new array has no plain equality
            if given is original and given == copy:
                return categories
    return None


def check_known(category_ids: Iterable[int], known: Any, *remedies: Text) -> None:
    """For masks in memory."""
    unknown = sorted({i for i in category_ids if i not in known})
    if unknown:
        cause = f"The mask has class {some(unknown)}, which the categories lack."
        raise PanopticEvalError(cause, *remedies)


def is_background_name(name: str, number: int | None = None) -> bool:
    """Tools spell it in many ways. Mask R-CNN's "BG" counts only as class 0."""
    bare = fold(name).strip("_- ")
    return bare == "background" or (bare == "bg" and number == 0)


def name_of(record: Mapping[str, Any]) -> str:
    return str(record["id"]) if record.get("name") is None else record["name"]


def read_categories(values: Any, report: Reporter) -> list[dict[str, Any]]:
    """The sound records of a `categories` list, with all their keys."""
    if not isinstance(values, list):
        report(rules.WRONG_STRUCTURE, f"categories should be a list, not {shown(values)}.")
        return []
    with contextlib.suppress(deferred.ValidationError):
        sound: list[Any] = CATEGORIES.validate_python(values)
        if len({record["id"] for record in sound}) == len(sound):
            return sound
    records: dict[int, dict[str, Any]] = {}
    for at, value in enumerate(values):
        try:
            record = dict(CATEGORY.validate_python(value))
        except deferred.ValidationError as error:
            report_problems(error, report, "categories", at)
            paths = {path for path, _ in problems(error)}
            if paths & {(), ("id",)}:
                continue
            # Its id still stands, so that its segments are not reported as well.
            bad = {path[0] for path in paths}
            record = dict(CATEGORY.validate_python({k: value[k] for k in value.keys() - bad}))
        first = records.setdefault(record["id"], record)  # type: ignore[arg-type]
        if first is not record:
            message = f"id {record['id']} names both {name_of(first)!r} and {name_of(record)!r}."
            report(rules.REPEATED_CATEGORY_ID, message)
    return list(records.values())


def align_names(
    own: Mapping[int, str],
    other: Mapping[int, str],
    report: Reporter,
    only: Collection[int | None] | None = None,
) -> dict[int, int]:
    """For each key of `own`, the key in `other` with the same name. Namesakes are told apart by
    their keys, where those agree. Only for the keys in `only` is anything more sought."""
    same = {key: key for key, name in own.items() if other.get(key) == name}
    sought = {k: name for k, name in own.items() if k not in same and (only is None or k in only)}
    found = match_names(sought.values(), other, report)
    return same | {key: found[name] for key, name in sought.items() if name in found}


def match_names(
    wanted: Iterable[str], offered: Mapping[int, str], report: Reporter
) -> dict[str, int]:
    """Each wanted name's key in `offered`: exactly, else ignoring case, outer spaces and Unicode
    form. A name that fits none is left out; one that fits several is reported."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for key, name in offered.items():
        exact.setdefault(name, []).append(key)
        loose.setdefault(fold(name), []).append(key)
    names = dict.fromkeys(wanted)
    keys = {}
    for name in names:
        # A name that another wanted name matches exactly is taken.
        fits = exact.get(name) or [k for k in loose.get(fold(name), ()) if offered[k] not in names]
        if len(fits) > 1:
            report(rules.AMBIGUOUS_NAME, f"{name!r} fits entries {some(fits)}.")
        if fits:
            keys[name] = fits[0]
    return keys


def positions(ids: Iterable[int]) -> dict[int, int]:
    return {category_id: position for position, category_id in enumerate(ids)}


def category_ids(listed: Ragged) -> list[int]:
    """The distinct ones, sorted."""
    column = np.sort(listed.rows["category"])
    return column[np.diff(column, prepend=column[:1] - 1) != 0].tolist()


def place_categories(
    listed: Ragged,
    position_of: Mapping[int, int],
    image_ids: Sequence[ImageId],
    report: Reporter,
    labels: Mapping[int, str] | None = None,
) -> Ragged:
    """A copy of `listed` with category ids turned into positions; unknown ones are reported and
    become -1, as dropped ones do. `labels` names ids that may be unknown."""
    found = places_of(listed.rows["category"], np.array(list(position_of), np.int64))
    placed = np.array([*position_of.values(), -2, -2], np.int64)[found]  # VOID and UNLISTED last
    unknown = np.flatnonzero(placed < -1)
    if len(unknown):
        lacking = "the truth lacks"
        if position_of:
            lacking += f" (known ids run from {min(position_of)} to {max(position_of)})"
        unknown = unknown[listed.rows["category"][unknown] != UNREADABLE_CATEGORY]
        entries = listed.rows[["id", "category"]][unknown].tolist()
        for image, (segment_id, raw) in zip(listed.images[unknown], entries, strict=True):
            label = f" ({labels[raw]!r})" if labels and raw in labels else ""
            message = f"id {segment_id} has category_id {raw}{label}, which {lacking}."
            report(rules.UNKNOWN_CATEGORY, message, image_ids[image], segment_id)
    copy = listed.copy()
    copy.rows["category"] = np.maximum(placed, -1)
    return copy
