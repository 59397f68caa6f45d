"""Advice as data. It names options, which the shell spells as flags and Python as keywords.

    Phrase("If each blob is an object, pass ", Option("binary", "connected"), ".")

becomes "... pass --binary connected." or '... pass binary="connected".' A remedy is left out
where the command or function lacks its option, so give each option a remedy of its own.
"""

from __future__ import annotations

import itertools
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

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


class OtherPath(NamedTuple):
    """A path to give in place of the one that was given."""

    side: Literal["gt", "pred"]
    given: Path
    path: Path


Answer = tuple[Option | OtherPath, ...]  # all that one way of answering changes in a call


@dataclass(frozen=True, init=False)
class Phrase:
    """Words, with options among them. The words are never searched or changed."""

    parts: tuple[str | Option | OtherPath, ...]

    def __init__(self, *parts: str | Option | OtherPath) -> None:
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


def answers_in(remedies: Iterable[Text]) -> list[Answer]:
    """Each remedy is one answer. Within it, paths and the values of one option are alternatives."""
    answers: list[Answer] = []
    for remedy in remedies:
        choices: dict[str, list[Option | OtherPath]] = {}
        for part in () if isinstance(remedy, str) else remedy.parts:
            if not isinstance(part, str):
                choices.setdefault(part.keyword if isinstance(part, Option) else "", []).append(
                    part
                )
        if (
            choices
            and isinstance(remedy, Phrase)
            and all(o.value is not None for o in remedy.options)
        ):
            answers += itertools.product(*choices.values())
    return answers


class Wording:
    """How a caller names options. This one is a command that has every option."""

    leads = ("If that fits, add:", "Add the line that fits:")  # before one answer, and several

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
        return "".join(map(self._word, text.parts))

    def _word(self, part: str | Option | OtherPath) -> str:
        if isinstance(part, OtherPath):
            return str(part.path)
        return part if isinstance(part, str) else self.spell(part)

    def completed(self, answer: Answer) -> str:
        """The call with this answer, as far as this caller's own is known."""
        return " ".join(map(self._word, answer))

    def ending(self, answers: Iterable[Answer]) -> str:
        """Lines that end a refusal: the call, completed in each way that this caller can."""
        calls = []
        for answer in answers:
            if all(self.offers(part) for part in answer if isinstance(part, Option)):
                calls.append(self.completed(answer))
        if not calls:
            return ""
        lead = self.leads[len(set(calls)) > 1]
        return "\n  ".join([f"\n{lead}", *dict.fromkeys(calls)])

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
    command: Sequence[str] = ()  # as it was typed

    leads = ("If that fits, run:", "Run the one that fits:")

    def completed(self, answer: Answer) -> str:
        words = list(self.command)
        for part in answer:
            if isinstance(part, OtherPath):
                # The same folder may be given twice: the truth comes first.
                places = [
                    at for at, word in enumerate(words) if at > 1 and Path(word) == part.given
                ]
                if places:
                    words[places[0 if part.side == "gt" else -1]] = str(part.path)
            elif isinstance(part.value, bool):
                words.append(part.flag)
            else:
                value = part.value.word if isinstance(part.value, Placeholder) else str(part.value)
                if part.flag in words:
                    del words[words.index(part.flag) : words.index(part.flag) + 2]
                words += [f"{part.flag}={value}"] if value.startswith("-") else [part.flag, value]
        if os.name == "nt":
            import subprocess

            return subprocess.list2cmdline(words)
        return shlex.join(words)

    def offers(self, option: Option) -> bool:
        # `report` has an --images N of its own, which is not the --images FILE that is meant.
        is_another = option.value == FILE and option.flag in self.counts
        return option.flag in self.flags and not is_another


@dataclass(frozen=True)
class PythonWording(Wording):
    keywords: frozenset[str]
    counts: frozenset[str] = frozenset()  # those that take a number

    leads = ("If that fits, call it again with:", "Call it again with the line that fits:")

    def completed(self, answer: Answer) -> str:
        return ", ".join(
            self.spell(part) if isinstance(part, Option) else repr(str(part.path))
            for part in answer
        )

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
