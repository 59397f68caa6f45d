"""Named groups of categories, such as base and novel: from supercategories, a file or a dict."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.io.files import read_json
from panopticeval.io.spreadsheet import read_rows, spelled_alike
from panopticeval.metrics.pq import groups as standard_groups
from panopticeval.metrics.variants import SIZES
from panopticeval.schema.categories import Categories
from panopticeval.schema.options import Options
from panopticeval.text import fold, shown, some

_CATEGORY_COLUMNS = ("category", "name", "class", "category_id", "id")


def read_groups(options: Options, categories: Categories) -> dict[str, tuple[int, ...]]:
    """The raw category ids of each group that `options.groups` describes."""
    given: Any = options.groups
    source = "The groups" if isinstance(given, Mapping) else given
    if given == "supercategory":
        given = _supercategories(categories)
    elif isinstance(given, str):
        given = _from_file(given)
    is_sound = isinstance(given, Mapping) and all(
        isinstance(members, (list, tuple)) and members for members in given.values()
    )
    if not given or not is_sound:
        raise PanopticEvalError(
            f'{source} should list the categories of each group, as in {{"novel": ["cat", "dog"]}}.'
        )
    found = {str(name): _ids(members, str(name), categories) for name, members in given.items()}
    _check_names(found, options, categories)
    return found


def _supercategories(categories: Categories) -> dict[str, list[int]]:
    given = {record["id"]: record.get("supercategory") for record in categories.records}
    found: dict[str, list[int]] = {}
    scored = [i for i in categories.ids if i not in categories.backgrounds]
    if lacking := [categories.name_by_id[i] for i in scored if given.get(i) in (None, "")]:
        raise PanopticEvalError(
            f"There is no supercategory for {some(lacking)}. List the groups in a file instead."
        )
    for category_id in sorted(scored):
        found.setdefault(str(given[category_id]), []).append(category_id)
    return found


def _from_file(path: str) -> Any:
    suffix = Path(path).suffix.lower()
    if suffix == ".json":
        return read_json(path, Reporter([], file=path))
    if suffix not in (".csv", ".tsv"):
        raise PanopticEvalError(
            Phrase(Option("groups"), f" is supercategory, or a .json or .csv file, not {path}.")
        )
    header, rows = read_rows(path, expected=["group"])
    columns = list(map(fold, header))
    key = next((name for name in _CATEGORY_COLUMNS if name in columns), None)
    if key is None or "group" not in columns:
        raise PanopticEvalError(f"{path} needs the columns category and group, not {some(header)}.")
    found: dict[str, list[str]] = {}
    names = spelled_alike([row[columns.index("group")] for row in rows])
    for group, row in zip(names, rows, strict=True):
        if group:
            found.setdefault(group, []).append(row[columns.index(key)])
    return found


def _ids(members: Any, group: str, categories: Categories) -> tuple[int, ...]:
    """A number is a raw id. Text is a name or, failing that, a raw id."""
    found = categories.find(member for member in members if isinstance(member, (str, int)))
    ids = [found.get(m) if isinstance(m, (str, int)) else None for m in members]
    if None in ids:
        raise PanopticEvalError(
            f"The group {group!r} has {shown(members[ids.index(None)])}, which is not the name or "
            f"id of a category. They are {some(categories.names)}."
        )
    return tuple(sorted({i for i in ids if i is not None}))


def _check_names(
    found: dict[str, tuple[int, ...]], options: Options, categories: Categories
) -> None:
    """A group's key, PQ_<name>, may not be that of another figure."""
    taken = {*options.metrics, *SIZES * ("size" in options.metrics)}
    for name, ids in found.items():
        within = standard_groups(categories).get(f"_{name}")
        differs = within is not None and within.tolist() != [i in ids for i in categories.ids]
        bare = name.partition("@")[0].removesuffix("_things").removesuffix("_stuff")
        if differs or bare in taken or (options.iou and "@" in name):
            raise PanopticEvalError(f"PQ_{name} is another figure. Rename the group {name!r}.")
