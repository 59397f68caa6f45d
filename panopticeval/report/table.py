"""Saved results as a paper's table: a row for each model, over its runs."""

from __future__ import annotations

import math
import os
import re
import statistics
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from panopticeval.calls import note_inputs, public
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.report.table_forms import FORMS, Entry, Form, Leaderboard, Row
from panopticeval.scoring.result import Result
from panopticeval.scoring.signature import conditions, differences
from panopticeval.text import fold, some
from panopticeval.typedefs import StrPath

_USUAL = ("PQ", "SQ", "RQ", "PQ_things", "PQ_stuff")


class _Run(NamedTuple):
    name: str
    source: str  # its path, or else its name
    result: Result


@public
def table(
    results: Sequence[StrPath] | Mapping[str, StrPath | Result],
    *,
    group: str | None = None,
    metrics: str | Sequence[str] = (),
    classes: str | Sequence[str] = (),
    by: str | None = None,
    format: Form = "markdown",
    digits: int = 1,
) -> Leaderboard:
    """A table of saved results, or of {name: result}. Refuses those that are not comparable.

    Runs whose names give the regular expression `group` the same match share a row, as mean ± sd.
    Columns are `metrics`, again for each slice of the field `by`, and the PQ of `classes`.
    """
    if format not in FORMS or digits not in range(9):
        raise PanopticEvalError(
            Phrase(
                Option("format"),
                f" is one of {', '.join(FORMS)}, and ",
                Option("digits"),
                " is 0 to 8.",
            )
        )
    runs = _opened(results)
    keys = [key.removeprefix("metrics/") for key in _listed(metrics)]
    if not keys:
        defined = (k for k in _USUAL if any(_is_defined(run.result, k) for run in runs))
        keys = ["PQ"] if classes or by else list(defined) or ["PQ"]
    _check_comparable(runs, keys, by)
    columns = [(key, [_metric(run, run.result.metrics, key) for run in runs]) for key in keys]
    for value in runs[0].result.slices[by] if by else ():
        sliced = [(run, run.result.slices[by or ""][value].metrics) for run in runs]
        columns += [(f"{key} {value}", [_metric(*pair, key) for pair in sliced]) for key in keys]
    for name in _class_names(classes, runs[0].result):
        columns.append((name, [run.result.per_class[name].pq for run in runs]))
    rows = [
        Row(name, len(places), [_cell([values[at] for at in places]) for _, values in columns])
        for name, places in _joined(runs, group).items()
    ]
    return Leaderboard([label for label, _ in columns], rows, format, digits)


def _opened(results: Sequence[StrPath] | Mapping[str, StrPath | Result]) -> list[_Run]:
    if isinstance(results, Mapping):
        named = [(str(name), given) for name, given in results.items()]
    else:
        paths = [results] if isinstance(results, (str, os.PathLike)) else list(results)
        if not all(isinstance(path, (str, os.PathLike)) for path in paths):
            raise PanopticEvalError("A result in memory needs a name: pass {name: result}.")
        named = list(zip(_names(paths), paths, strict=True))
    if not named:
        raise PanopticEvalError("A table needs at least one result.")
    files = [given for _, given in named if not isinstance(given, Result)]
    note_inputs(lambda: files)
    return [
        _Run(name, name, given)
        if isinstance(given, Result)
        else _Run(name, Path(given).as_posix(), Result.load(given))
        for name, given in named
    ]


def _names(paths: Sequence[StrPath]) -> list[str]:
    """Each path without its suffix, and without the beginning and end that all share."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    if twice := next((path for at, path in enumerate(whole) if path in whole[:at]), None):
        raise PanopticEvalError(f"{twice} is given twice.")
    parts = [(*path.parent.parts, path.name.removesuffix(".json")) for path in whole]
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        while parts and min(map(len, parts)) > 1 and len({own[end] for own in parts}) == 1:
            parts = [own[rest] for own in parts]
    return ["/".join(own) for own in parts]


def _joined(runs: Sequence[_Run], group: str | None) -> dict[str, list[int]]:
    """The runs of each row. The expression is sought in the runs' names, or else in their paths."""
    names = [run.name for run in runs]
    if group is not None:
        try:
            pattern = re.compile(group)
        except re.error as error:
            cause = Phrase(Option("group"), f" is not a regular expression: {error}.")
            raise PanopticEvalError(cause) from None
        found = [pattern.search(name) for name in names]
        found = found if all(found) else [pattern.search(run.source) for run in runs]
        names = [" ".join(filter(None, m.groups() or [m[0]])) if m else "" for m in found]
        if "" in names:
            raise PanopticEvalError(
                Phrase(Option("group"), f" finds no name in {runs[names.index('')].source}."),
                "What it matches, or its part in brackets, names the row, as with '(.*)_seed'.",
            )
    rows: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        rows.setdefault(name, []).append(at)
    return rows


def _check_comparable(runs: Sequence[_Run], keys: Sequence[str], by: str | None) -> None:
    for run in runs:
        for key in keys:
            _metric(run, run.result.metrics, key)
        if by and by not in run.result.slices:
            raise PanopticEvalError(
                f"{run.source} has no slices of {by!r}. Save it with panopticeval score --by {by}."
            )
    found = [_conditions(run.result, keys) for run in runs]
    first = next((at for at, own in enumerate(found) if "truth" in own), 0)
    problems = []
    for run, own in zip(runs, found, strict=True):
        ours, result = found[first], runs[first].result
        if "truth" not in own:  # saved before signatures covered the truth
            ours, own = ours | _extent(result), own | _extent(run.result)
        how = differences(ours, own)
        if by and not how and _slicing(run.result, by) != _slicing(result, by):
            how = f"their images' values of {by!r}"
        problems += [f"  {runs[first].source} and {run.source} differ in {how}."] * bool(how)
    if problems:
        raise PanopticEvalError("\n".join(["These results are not comparable:", *problems]))


def _conditions(result: Result, keys: Sequence[str]) -> dict[str, str]:
    own = {"images": f"{result.images:,}", **conditions(result.signature, keys)}
    if "truth" not in own:  # format 1 left these two unsaid
        edges = ",".join(f"{edge or 0:.12g}" for edge in result.details.get("size_edges", ()))
        own = conditions(f"sizes:{edges}|detections:100", keys) | own
    return own


def _extent(result: Result) -> dict[str, str]:
    """What every result says of its truth: how many segments each category has."""
    counts = sorted((fold(row.name), row.tp + row.fn) for row in result.per_class)
    digest = zlib.crc32(ascii(counts).encode())
    return {"truth": f"{sum(count for _, count in counts):,} segments ({digest:08x})"}


def _slicing(result: Result, by: str) -> list[str]:
    return result.counts.attributes[by]


def _is_defined(result: Result, key: str) -> bool:
    return not math.isnan(result.metrics.get(f"metrics/{key}", math.nan))


def _metric(run: _Run, metrics: Mapping[str, float], key: str) -> float:
    scores = [
        k[8:]
        for k in metrics
        if k.startswith("metrics/") and not k.startswith("metrics/categories")
    ]
    if key not in scores:
        raise PanopticEvalError(f"{run.source} has no score {key!r}. It has {', '.join(scores)}.")
    return metrics[f"metrics/{key}"]


def _class_names(classes: str | Sequence[str], result: Result) -> list[str]:
    """A name may hold commas, as ADE20K's do; "all" is every category but background."""
    background, names = result.details.get("background", ()), list[str]()
    for given in [classes] if isinstance(classes, str) else classes:
        if given == "all" and given not in result.per_class:
            names += [row.name for row in result.per_class if row.id not in background]
        else:
            names += [given] if given in result.per_class else _listed(given)
    known = Counter(fold(row.name) for row in result.per_class)
    for name in names:
        if known[fold(name)] != 1:
            raise PanopticEvalError(
                f"{'Several categories are' if known[fold(name)] else 'No category is'} named "
                f"{name!r}. The results have {some([row.name for row in result.per_class], 20)}."
            )
    return names


def _listed(given: str | Iterable[str]) -> list[str]:
    text = given if isinstance(given, str) else ",".join(given)
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def _cell(values: list[float]) -> Entry:
    """Undefined where any run is, since a mean of the others would not be of the same runs."""
    if not all(map(math.isfinite, values)):
        return Entry(math.nan, math.nan)
    return Entry(statistics.mean(values), statistics.stdev(values) if len(values) > 1 else math.nan)
