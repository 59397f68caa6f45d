"""A table of models as Markdown, LaTeX or CSV. Users' names stay text in each."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, get_args

from panopticeval.io.saving import Savable
from panopticeval.io.spreadsheet import csv_text, nulls
from panopticeval.text import printable

Form = Literal["markdown", "latex", "csv"]
FORMS = get_args(Form)

_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # or the \\ before would take them as its own
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
# What pdfLaTeX sets with no package: most accented Latin letters, dashes and quotation marks.
_BEYOND_PDFLATEX = re.compile(
    r"[^\x00-\u017e\u2013\u2014\u2018\u2019\u201c\u201d\u2020\u2021\u2026]|[«»ÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų]"
)


class Entry(NamedTuple):
    mean: float
    sd: float  # of the sample; NaN for one run


class Row(NamedTuple):
    name: str
    runs: int
    cells: list[Entry]


@dataclass(frozen=True)
class Leaderboard(Savable):
    """What `table` returns. It prints in its `format`; `save` goes by the file's suffix."""

    forms: ClassVar = {
        ".md": "to_markdown",
        ".tex": "to_latex",
        ".csv": "to_csv",
        ".json": "to_json",
    }

    columns: list[str]
    rows: list[Row]
    format: Form = "markdown"
    digits: int = 1

    def to_markdown(self) -> str:
        lines = self._cells(_markdown, bold="**{}**", spread="{} ± {}", undefined="-")
        widths = [max(4, *map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, [":".ljust(widths[0], "-"), *(":".rjust(w, "-") for w in widths[1:])])
        return "".join(
            f"| {' | '.join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])} |\n"
            for name, *rest in lines
        )

    def to_latex(self) -> str:
        """A tabular, for a document that uses the package booktabs.

        A comment above it names any letters that need another engine than pdfLaTeX.
        """
        cells = self._cells(_latex, bold=r"\textbf{{{}}}", spread=r"{} $\pm$ {}", undefined="--")
        header, *rows = (" & ".join(line) + r" \\" for line in cells)
        opening = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
        lines = [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        letters = "".join(sorted(set(_BEYOND_PDFLATEX.findall("".join(lines)))))
        if letters:
            lines.insert(0, f"% Needs XeLaTeX or LuaLaTeX, and a font that has: {letters}")
        return "\n".join(lines) + "\n"

    def to_csv(self) -> str:
        """Unrounded fractions. Where runs were joined, each column is followed by its sd."""
        width = 1 + self._is_joined
        header = [label for column in self.columns for label in (column, f"{column} sd")[:width]]
        rows = (
            [*row[:width], *(x for cell in row.cells for x in cell[:width])] for row in self.rows
        )
        return csv_text([*("Model", "Runs")[:width], *header], rows)

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {"name": name, "runs": runs, "cells": [nulls(cell._asdict()) for cell in cells]}
            for name, runs, cells in self.rows
        ]
        return {"format_version": 1, "columns": self.columns, "rows": rows}

    @property
    def _is_joined(self) -> bool:
        return any(row.runs > 1 for row in self.rows)

    def _cells(
        self, escaped: Callable[[str], str], *, bold: str, spread: str, undefined: str
    ) -> list[list[str]]:
        """In percent. All that show a column's highest mean are bold."""
        columns = [["Model", *(escaped(row.name) for row in self.rows)]]
        columns += [["Runs", *(str(row.runs) for row in self.rows)]] * self._is_joined
        for at, label in enumerate(self.columns):
            cells, texts = [row.cells[at] for row in self.rows], [escaped(label)]
            best = max((cell.mean for cell in cells if not math.isnan(cell.mean)), default=math.nan)
            for mean, sd in cells:
                text = self._percent(mean)
                if len(cells) > 1 and text == self._percent(best):
                    text = bold.format(text)
                text = text if math.isnan(sd) else spread.format(text, self._percent(sd))
                texts.append(undefined if math.isnan(mean) else text)
            columns.append(texts)
        return list(map(list, zip(*columns, strict=True)))

    def _percent(self, value: float) -> str:
        return f"{100 * value:.{self.digits}f}"

    def __str__(self) -> str:
        return getattr(self, f"to_{self.format}")().replace("\r\n", "\n").removesuffix("\n")

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(text))


def _latex(text: str) -> str:
    escaped = unicodedata.normalize("NFC", printable(text)).translate(_LATEX)
    for name in _GREEK_NAMES.split():
        case = "CAPITAL" if name.istitle() else "SMALL"
        spelling = name.upper().replace("LAMBDA", "LAMDA")  # as Unicode has it
        escaped = escaped.replace(
            unicodedata.lookup(f"GREEK {case} LETTER {spelling}"), f"$\\{name}$"
        )
    return re.sub("-(?=-)", "-{}", escaped)
