"""Numbers and aligned tables as plain text."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Sequence

from panopticeval.text import printable

KINDS = {True: "thing", False: "stuff", None: "-"}
_SHORT_NAME = 16


def percent(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{100 * value:.1f}"


def agreement(value: float) -> str:
    """Never rounded up to 100, which says that no outline and no category differs."""
    return percent(0.999 if 0.999 < value < 1 else value)


def signed(value: float | None) -> str:
    """A difference in points, with one more digit than a score since it is often small."""
    return "-" if value is None or math.isnan(value) else f"{100 * value:+.2f}"


def points(value: float | None) -> str:
    return signed(value).removeprefix("+")


def cost(value: float) -> str:
    """In points, to two significant digits at least: an image of thousands costs very little."""
    zeros = -math.floor(math.log10(abs(100 * value))) if value else 0
    return f"{100 * value:.{min(max(2, zeros + 1), 6)}f}"


def effect(value: float) -> str:
    """As `cost`, with its sign."""
    return "+" * (value > 0) + cost(value or 0.0)


def p_value(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.{3 + 2 * (value < 0.001)}f}"


def interval(low: float | None, high: float | None) -> str:
    return "-" if signed(low) == "-" else f"{signed(low)} to {signed(high)}"


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    text_columns: int = 1,
    columns: float = math.inf,
) -> str:
    """Aligned columns: the first `text_columns` to the left, the rest to the right.

    A first cell that would push its row past `columns` gets a line of its own.
    """
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    room = max(_SHORT_NAME, columns - sum(widths[1:]) - 2 * len(widths[1:]))
    name_widths = [_width(row[0]) for row in cells]
    widths[0] = max((width for width in name_widths if width <= room), default=0)

    def line(row: list[str]) -> str:
        if _width(row[0]) > room:
            return f"{row[0]}\n{line(['', *row[1:]])}"
        pads = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        return "  ".join(
            cell + pad if at < text_columns else pad + cell
            for at, (cell, pad) in enumerate(zip(row, pads, strict=True))
        ).rstrip()

    return "\n".join(map(line, cells))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    shown = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in shown)
