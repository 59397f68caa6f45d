"""Categories as users name them: in a mapping file, and in lists of things."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from pathlib import Path

from panopticeval.checks.findings import PanopticEvalError, Reporter, refuse
from panopticeval.schema.categories import match_names
from panopticeval.schema.files import read_json
from panopticeval.tools.conversion.options import Names

_DROP = ("~", "null", "none")  # not a blank, which may be a line that was never finished


def find(word: str | int, names: Mapping[int, str]) -> int | None:
    """The id of the category with this name, or else with this id."""
    if isinstance(word, int):
        return word if word in names else None
    report = Reporter([])
    by_name = match_names([word], names, report)
    refuse(report.findings)
    if by_name:
        return by_name[word]
    return next((i for i in names if str(i) == word.strip()), None)


def require(word: str | int, names: Mapping[int, str], where: object) -> int:
    found = find(word, names)
    if found is None:
        close = difflib.get_close_matches(str(word), list(names.values()), 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise PanopticEvalError(f"{where}: no category has the name or id {word!r}.{hint}")
    return found


def chosen_ids(given: Names, names: Mapping[int, str], option: str) -> set[int]:
    """Names or ids, as a list or between commas; or "all", or "none"."""
    chosen: set[int] = set()
    for item in [given] if isinstance(given, str) else given:
        if isinstance(item, int) or find(item, names) is not None:  # a name may hold commas
            chosen.add(require(item, names, option))
        elif item == "all":
            chosen |= set(names)
        elif item != "none":
            chosen |= {require(word, names, option) for word in item.split(",") if word.strip()}
    return chosen


def read_mapping(
    given: Path | Mapping[str | int, str | int | None], names: Mapping[int, str]
) -> dict[int, str | None]:
    """The new name of each category that a mapping mentions, or None to drop it."""
    where = given if isinstance(given, Path) else "mapping"
    wishes: dict[int, str | int | None] = {}
    for old, new in (_load(given) if isinstance(given, Path) else given).items():
        if (category := require(old, names, where)) in wishes:
            raise PanopticEvalError(f"{where} maps {names[category]!r} twice.")
        if not (new is None or type(new) is int or (type(new) is str and new.strip())):
            raise PanopticEvalError(f"{where}: {old!r} should map to one name, or to null.")
        wishes[category] = new
    joins = {old: find(new, names) for old, new in wishes.items() if new is not None}
    renamed: dict[int, str | None] = dict.fromkeys(wishes)
    spellings: dict[int, str] = {}
    for category, target in joins.items():
        name, mapped = str(wishes[category]).strip(), f"{where}: {names[category]!r} maps to"
        if target is None and name.isdecimal():
            raise PanopticEvalError(
                f"{mapped} {name}, which is no category's id. A mapping gives names; new ids "
                "come from --categories or --to-ids."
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
            known = find(name, spellings)
            renamed[category] = spellings.setdefault(category if known is None else known, name)
    return renamed


def _load(path: Path) -> Mapping[str | int, str | int | None]:
    from panopticeval.schema.data_yaml import load_yaml

    report, is_json = Reporter([], "gt", path), path.suffix.lower() == ".json"
    document = read_json(path, report) if is_json else load_yaml(path, report)
    if not isinstance(document, dict) or not document:
        raise PanopticEvalError(
            f"{path} should be YAML or JSON with lines such as 'truck: car' or 'truck: null'."
        )
    return {
        old: None if str(new).strip().lower() in _DROP else new for old, new in document.items()
    }
