"""CSV in which users' text stays text."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@")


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
    return None if isinstance(value, float) and math.isnan(value) else value
