"""Tables as columns, and CSV in which users' text stays text."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

from panopticeval.io.outputs import write_text
from panopticeval.typedefs import StrPath

_FORMULA_STARTS = ("=", "+", "-", "@")


class Table(dict[str, list[Any]]):
    """A dict of equally long columns, which `pandas.DataFrame` takes as it is."""

    @property
    def height(self) -> int:
        return len(next(iter(self.values()), ()))

    def take(self, rows: Sequence[int]) -> Table:
        return Table({name: [column[row] for row in rows] for name, column in self.items()})

    def head(self, count: int = 10) -> Table:
        return self.take(range(self.height)[:count])

    def records(self) -> list[dict[str, Any]]:
        """One dict for each row, with None where a value is undefined."""
        rows = zip(*self.values(), strict=True)
        return [dict(zip(self, map(null_if_nan, row), strict=True)) for row in rows]

    def to_csv(self) -> str:
        return csv_text(list(self), zip(*self.values(), strict=True))

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the table as CSV."""
        write_text(path, self.to_csv(), overwrite=overwrite)

    def __repr__(self) -> str:
        columns = (
            f"  {name}: {', '.join([*map(repr, column[:5]), *['...'] * (len(column) > 5)])}"
            for name, column in self.items()
        )
        return "\n".join([f"Table of {self.height:,} rows", *columns])


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """Undefined values are left empty, and text that a spreadsheet would run gets a leading '."""
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(header)
    writer.writerows([_cell(value) for value in row] for row in rows)
    return out.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        runs = value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
        return "'" + value if runs else value
    return null_if_nan(value)


def null_if_nan(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
