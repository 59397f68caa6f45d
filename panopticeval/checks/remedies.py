"""Advice as data. It names options, which the shell spells as flags and Python as keywords.

    Phrase("If each blob is an object, pass ", Option("binary", "connected"), ".")

becomes "... pass --binary connected." or '... pass binary="connected".' A remedy is left out
where the command or function lacks its option, so give each option a remedy of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

_IRREGULAR_FLAGS = {
    "overwrite": "--force",
    "for_trainer": "--for",
    "from_format": "--from",
    "to_format": "--to",
}


@dataclass(frozen=True)
class Placeholder:
    """Stands for a value that the user must choose."""

    word: str


FILE, DIR, NAME, LIST, TEXT, N = map(Placeholder, ("FILE", "DIR", "NAME", "LIST", "TEXT", "N"))


class Option(NamedTuple):
    keyword: str
    value: Placeholder | str | int | float | bool | None = None  # None only names the option

    @property
    def flag(self) -> str:
        usual = _IRREGULAR_FLAGS.get(self.keyword) or "--" + self.keyword.replace("_", "-")
        return f"--no-{usual[2:]}" if self.value is False else usual


@dataclass(frozen=True, init=False)
class Phrase:
    """Words, with options among them. The words are never searched or changed."""

    parts: tuple[str | Option, ...]

    def __init__(self, *parts: str | Option) -> None:
        object.__setattr__(self, "parts", parts)

    @property
    def options(self) -> list[Option]:
        return [part for part in self.parts if isinstance(part, Option)]


Text = str | Phrase


def renamed(text: Text, keywords: Mapping[str, str]) -> Text:
    """For a second input, whose options have other names: `from_format` may be `new_from`."""
    if isinstance(text, str):
        return text
    parts = list(text.parts)
    for at, part in enumerate(parts):
        if isinstance(part, Option) and part.keyword in keywords:
            parts[at] = part._replace(keyword=keywords[part.keyword])
    return Phrase(*parts)


class Wording:
    """How a caller names options. This one is a command that has every option."""

    def offers(self, option: Option) -> bool:
        return True

    def spell(self, option: Option) -> str:
        value = option.value
        if value is None or isinstance(value, bool):
            return option.flag
        return f"{option.flag} {value.word if isinstance(value, Placeholder) else value}"

    def words(self, text: Text) -> str:
        if isinstance(text, str):
            return text
        return "".join(part if isinstance(part, str) else self.spell(part) for part in text.parts)

    def advice(self, remedies: Iterable[Text]) -> str:
        """The remedies that this caller can follow."""
        usable = []
        for remedy in remedies:
            if isinstance(remedy, str) or all(map(self.offers, remedy.options)):
                usable.append(self.words(remedy))
        return " ".join(usable)


@dataclass(frozen=True)
class ShellWording(Wording):
    flags: frozenset[str]
    counts: frozenset[str] = frozenset()  # those that take a number

    def offers(self, option: Option) -> bool:
        # `report` has an --images N of its own, which is not the --images FILE that is meant.
        is_another = option.value == FILE and option.flag in self.counts
        return option.flag in self.flags and not is_another


@dataclass(frozen=True)
class PythonWording(Wording):
    keywords: frozenset[str]
    counts: frozenset[str] = frozenset()  # those that take a number

    def offers(self, option: Option) -> bool:
        is_another = option.value == FILE and option.keyword in self.counts
        return self._keyword(option) in self.keywords and not is_another

    def spell(self, option: Option) -> str:
        keyword, value = self._keyword(option), option.value
        if value is None:
            return f"{keyword}="
        if isinstance(value, Placeholder):
            return f"{keyword}={value.word}"
        return f'{keyword}="{value}"' if isinstance(value, str) else f"{keyword}={value}"

    def _keyword(self, option: Option) -> str:
        if option.keyword == "gt_dir" and "panoptic_dir" in self.keywords:
            return "panoptic_dir"
        return option.keyword


ANY_COMMAND = Wording()
