"""Tables as columns, and CSV in which users' text stays text."""

from __future__ import annotations

import csv
import functools
import io
import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.display import views
from panopticeval.io.files import read_limited
from panopticeval.io.saving import output_suffix
from panopticeval.text import fold
from panopticeval.typedefs import StrPath

_FORMULA_STARTS = ("=", "+", "-", "@")
_MAX_BYTES = 256 << 20
_TITLE_ROWS = 10


class Table(dict[str, list[Any]]):
    """A dict of equally long columns, which `pandas.DataFrame` takes as it is."""

    documents_read: Sequence[str] = ()  # those of its result, which are never saved over

    @property
    def height(self) -> int:
        return len(next(iter(self.values()), ()))

    def take(self, rows: Sequence[int]) -> Table:
        taken = Table({name: [column[row] for row in rows] for name, column in self.items()})
        taken.documents_read = self.documents_read
        return taken

    def head(self, count: int = 10) -> Table:
        return self.take(range(self.height)[:count])

    def records(self) -> list[dict[str, Any]]:
        """One dict for each row, with None where a value is undefined."""
        columns = ([value if value == value else None for value in own] for own in self.values())
        return [dict(zip(self, row, strict=True)) for row in zip(*columns, strict=True)]

    def to_csv(self) -> str:
        return csv_text(list(self), zip(*self.values(), strict=True))

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the table as a .csv file."""
        from panopticeval.io.outputs import write_text

        output_suffix(path, [".csv"])
        write_text(path, self.to_csv(), overwrite=overwrite, inputs=self.documents_read)

    def _repr_html_(self) -> str:
        return views().table_html(self)

    def __repr__(self) -> str:
        columns = (
            f"  {name}: {', '.join([*map(repr, column[:5]), *['...'] * (len(column) > 5)])}"
            for name, column in self.items()
        )
        return "\n".join([f"Table of {self.height:,} rows", *columns])


def guarding_inputs(method: Callable[..., Table]) -> Callable[..., Table]:
    """For a result's method that gives a table: it is not saved over the result's inputs."""

    @functools.wraps(method)
    def guarded(result: Any, *arguments: Any, **keywords: Any) -> Table:
        table = method(result, *arguments, **keywords)
        table.documents_read = result.documents_read
        return table

    return guarded


def read_rows(path: StrPath, expected: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """The header and rows of a CSV file, without outer spaces or empty rows.

    The header is the top row that has the most `expected` names, which also tells the separator.
    """
    data = read_limited(path, _MAX_BYTES, Reporter([], file=path))
    names = set(map(fold, expected))

    def rows(separator: str) -> Iterator[list[str]]:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True
        )
        return filter(any, ([cell.strip() for cell in row] for row in reader))

    try:
        text = data.decode(json.detect_encoding(data))
        headers = [
            (len(names.intersection(map(fold, row))), len(row) > 1, -at, separator, row)
            for separator in ",;\t|"
            for at, row in enumerate(itertools.islice(rows(separator), _TITLE_ROWS))
        ]
        if not headers:
            raise PanopticEvalError(f"{path} is empty.")
        *_, before, separator, header = max(headers)
        body = [row for row in itertools.islice(rows(separator), 1 - before, None) if row != header]
    except (UnicodeDecodeError, csv.Error) as error:
        raise PanopticEvalError(
            f'{path} cannot be read: {error}. Save it as "CSV UTF-8".'
        ) from None
    if not body:
        raise PanopticEvalError(f"{path} has a header and no rows.")
    if long := next((row for row in body if any(row[len(header) :])), None):
        raise PanopticEvalError(f"{path}: the row of {long[0]!r} has more cells than the header.")
    return header, [(row + [""] * len(header))[: len(header)] for row in body]


def spelled_alike(labels: Sequence[str]) -> list[str]:
    """Typed labels that differ only in case, Unicode form or a full stop take one spelling."""
    counts, commonest = Counter(labels), dict[str, str]()
    usual = {
        label: commonest.setdefault(fold(label).rstrip("."), label)
        for label in sorted(counts, key=lambda label: (-counts[label], label))
    }
    return [usual[label] for label in labels]


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """Undefined values are left empty, and text that a spreadsheet would run gets a leading '."""
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(map(_cell, header))
    writer.writerows([_cell(value) for value in row] for row in rows)
    return out.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        runs = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
        return "'" + value if runs else value
    return null_if_nan(value)


def null_if_nan(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def nulls(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: null_if_nan(value) for key, value in values.items()}
