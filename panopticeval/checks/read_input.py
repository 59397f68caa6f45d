"""What an input was read as, which a command says in one line and keeps in its JSON."""

from __future__ import annotations

from typing import NamedTuple

from panopticeval.text import printable, some


class ReadInput(NamedTuple):
    """It has names but no paths, since results are shared."""

    side: str
    name: str
    annotations: str | None  # where they were found, if that is not the input itself
    format: str
    splits: list[str]
    classes: list[str]  # of a truth, without its background
    assumed: list[str]

    def __str__(self) -> str:
        facts = [self.annotations] if self.annotations else []
        if self.splits:
            facts.append(f"split{'s' * (len(self.splits) > 1)} {', '.join(self.splits)}")
        if self.classes:
            count = len(self.classes)
            facts.append(f"{count:,} class{'es' * (count != 1)}: {some(self.classes, 3)}")
        line = f"Read {self.name} as {self.format}"
        line += f" ({'; '.join(facts)})." if facts else "."
        line += f" Assumed: {'; '.join(self.assumed)}." if self.assumed else ""
        return printable(line)
