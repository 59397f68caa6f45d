"""Categories as users name them: in a mapping file, and in lists of things."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path

from panopticeval.checks.findings import PanopticEvalError, Reporter, refuse
from panopticeval.io.files import read_json
from panopticeval.schema.categories import match_names
from panopticeval.schema.reading import Names
from panopticeval.text import fold

Word = str | int  # a name or an id

_DROP = ("~", "null", "none")  # not a blank, which may be a line that was never finished


def find_all(words: Iterable[Word], names: Mapping[int, str]) -> dict[Word, int]:
    """For each word that has one, the id of the category with that name, or else with that id."""
    words, exact, report = list(words), set(names.values()), Reporter([])
    found: dict[Word, int] = {}
    # Apart, or a word that fits exactly would keep its other spellings from fitting.
    for is_exact in (True, False):
        texts = [word for word in words if isinstance(word, str) and (word in exact) == is_exact]
        found.update(match_names(texts, names, report).items())
    refuse(report.findings)
    ids = {str(i): i for i in names}
    return {word: ids[key] for word in words if (key := str(word).strip()) in ids} | found


def require_all(words: list[Word], names: Mapping[int, str], where: object) -> list[int]:
    found = find_all(words, names)
    for word in (word for word in words if word not in found):
        close = difflib.get_close_matches(str(word), list(names.values()), 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise PanopticEvalError(f"{where}: no category has the name or id {word!r}.{hint}")
    return [found[word] for word in words]


def chosen_ids(
    given: Names, names: Mapping[int, str], option: str, *, with_all: bool = True
) -> set[int]:
    """Names or ids, as a list or between commas; or "all", or "none"."""
    items: list[Word] = [given] if isinstance(given, str) else list(given)
    whole = find_all(items, names)  # a name may hold commas
    words: list[Word] = []
    for item in items:
        if isinstance(item, int) or item in whole:
            words.append(item)
        elif item == "all":
            words += names if with_all else []
        elif item != "none":
            words += [word for word in item.split(",") if word.strip()]
    return set(require_all(words, names, option))


def read_mapping(
    given: Path | Mapping[Word, Word | None], names: Mapping[int, str]
) -> dict[int, str | None]:
    """The new name of each category that a mapping mentions, or None to drop it."""
    where, lines = (given, _load(given)) if isinstance(given, Path) else ("mapping", given)
    wishes: dict[int, Word | None] = {}
    categories = require_all(list(lines), names, where)
    for category, (old, new) in zip(categories, lines.items(), strict=True):
        if category in wishes:
            raise PanopticEvalError(f"{where} maps {names[category]!r} twice.")
        if not (new is None or type(new) is int or (type(new) is str and new.strip())):
            raise PanopticEvalError(f"{where}: {old!r} should map to one name, or to null.")
        wishes[category] = new
    existing = find_all((new for new in wishes.values() if new is not None), names)
    joins = {old: existing.get(new) for old, new in wishes.items() if new is not None}
    renamed: dict[int, str | None] = dict.fromkeys(wishes)
    spellings: dict[str, str] = {}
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
