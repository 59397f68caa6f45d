"""Rules, the findings that they give, and the exceptions that carry them."""

from __future__ import annotations

import functools
import itertools
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from panopticeval.checks.remedies import (
    ANY_COMMAND,
    Answer,
    Option,
    Phrase,
    Text,
    Wording,
    answers_in,
    renamed,
)
from panopticeval.text import natural_order, printable

Severity = Literal["error", "warning", "info"]
Side = Literal["gt", "pred"]
Protocol = Literal[
    "default",
    "panopticapi",
    "semantickitti",
    "nuscenes",
    "bdd100k",
    "pannuke",
    "conic",
    "hovernet",
    "stardist",
    "scannet",
    "s3dis",
    "phenobench",
    "pastis",
    "vipseg",
]
# These take flawed truth as panopticapi does. VIPSeg's script is derived from it.
LENIENT_PROTOCOLS = ("panopticapi", "vipseg")
Action = Literal["refuse", "notice", "ignore"]

Remedies = Text | tuple[Text, ...]

RULES: dict[str, Rule] = {}
_AS_PANOPTICAPI = Phrase(Option("protocol", "panopticapi"), " treats this as panopticapi does.")
_OF_PREDICTIONS = {
    "from_format": "pred_from",
    "gt_dir": "pred_dir",
    "suffix": "pred_suffix",
    "class_dir": "pred_class_dir",
}


def as_tuple(remedies: Remedies) -> tuple[Text, ...]:
    return remedies if isinstance(remedies, tuple) else (remedies,)


@dataclass(frozen=True)
class Rule:
    """One kind of defect. `severity` is the validator's; the actions are what scoring does."""

    code: str
    name: str
    severity: Severity
    summary: str
    remedy: Remedies
    gt: Action = "ignore"
    pred: Action = "ignore"
    # The sides on which --protocol panopticapi scores the defect its own way, with a notice.
    panopticapi: tuple[Side, ...] = ()
    is_question: bool = False  # the files are sound, and an option says how to read them

    def __post_init__(self) -> None:
        if RULES.setdefault(self.code, self) is not self:
            raise ValueError(f"rule code {self.code} is taken")

    def action(self, side: Side, protocol: Protocol) -> Action:
        if protocol in LENIENT_PROTOCOLS and side in self.panopticapi:
            return "notice"
        return self.gt if side == "gt" else self.pred


refusal = partial(Rule, severity="error", gt="refuse", pred="refuse")
notice = partial(Rule, severity="warning", gt="notice", pred="notice")


@dataclass(frozen=True, slots=True)
class Finding:
    """One defect in one place."""

    code: str
    name: str
    severity: Severity
    side: Side
    file: str | None
    image_id: int | str | None
    segment_id: int | None
    message: str
    remedy: str = field(compare=False)  # worded for whoever asked
    remedies: tuple[Any, ...] = field(default=(), compare=False, repr=False)  # as data
    case: str = field(default="", compare=False, repr=False)  # which of its rule's defects

    @property
    def place(self) -> str:
        image = None if self.image_id is None else f"image {self.image_id}"
        return ", ".join(part for part in (self.file, image) if part)

    @property
    def located_message(self) -> str:
        return printable(f"{self.place}: {self.message}" if self.place else self.message)

    def to_dict(self) -> dict[str, Any]:
        unsaved = ("remedies", "case")
        return {name: getattr(self, name) for name in self.__slots__ if name not in unsaved}

    def __str__(self) -> str:
        return f"{self.code} {self.name}: {self.located_message} {self.remedy}"


@dataclass
class Reporter:
    """Adds findings about one file (or about arrays, with no file) to a shared list."""

    findings: list[Finding]
    side: Side = "gt"
    file: str | os.PathLike[str] | None = None
    root: str = ""  # that was put before the caller's relative paths

    def __call__(
        self,
        rule: Rule,
        message: str,
        image_id: int | str | None = None,
        segment_id: int | None = None,
        remedy: Remedies | None = None,
        case: str = "",
    ) -> None:
        """`remedy` replaces the rule's, where the cause is known and calls for another."""
        remedies = as_tuple(rule.remedy if remedy is None else remedy)
        if remedy is None and self.side in rule.panopticapi:
            remedies += (_AS_PANOPTICAPI,)
        file = None if self.file is None else os.fspath(self.file).removeprefix(self.root)
        place = (self.side, file, image_id, segment_id)
        advice = _advice(ANY_COMMAND, remedies)
        finding = Finding(
            rule.code, rule.name, rule.severity, *place, message, advice, remedies, case
        )
        self.findings.append(finding)

    def about(self, file: str | os.PathLike[str] | None) -> Reporter:
        return Reporter(self.findings, self.side, file, self.root)

    def own(self, option: Option) -> Option:
        """A reading option as this side has it: `from_format` is `pred_from` for predictions."""
        if self.side == "gt":
            return option
        return option._replace(keyword=_OF_PREDICTIONS[option.keyword])


class PanopticEvalError(ValueError):
    """Base of every error that bad input or a bad request causes."""

    def __init__(self, cause: Text = "", *remedies: Text) -> None:
        self.cause, self.remedies = cause, remedies
        super().__init__(_message(self, ANY_COMMAND))


class Questions(PanopticEvalError):
    """All that the files leave open, and each complete way to answer."""

    def __init__(self, asked: Sequence[PanopticEvalError], answers: Sequence[Answer]) -> None:
        self.asked, self.answers = asked, answers
        super().__init__(asked[0].cause, *asked[0].remedies)

    def __reduce__(self) -> tuple[Any, ...]:
        return PanopticEvalError, self.args


class Refused(PanopticEvalError):
    """The input has defects that would make a result wrong. `findings` holds them all."""

    ending = ""  # where they are only questions: the caller's own call, completed

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.args = (findings,)
        self.cause, self.remedies = "", ()
        self.findings = list(findings)

    def __str__(self) -> str:
        return describe(self.findings, examples=20) + self.ending


def question_in(finding: Finding) -> PanopticEvalError:
    return PanopticEvalError(finding.located_message, *finding.remedies)


def _answers_to(findings: Sequence[Finding]) -> list[Answer]:
    if not all(RULES[finding.code].is_question for finding in findings):
        return []
    each = [answers_in(remedies) for remedies in dict.fromkeys(f.remedies for f in findings)]
    return [sum(answers, ()) for answers in itertools.islice(itertools.product(*each), 16)]


@functools.lru_cache(256)  # a file may have a million findings, with a few remedies among them
def _advice(wording: Wording, remedies: tuple[Text, ...]) -> str:
    return wording.advice(remedies)


def _message(error: PanopticEvalError, wording: Wording) -> str:
    if isinstance(error, Questions):
        asked = [_message(question, wording) for question in error.asked]
        if asked[1:]:
            numbered = [f"{number}. {text}" for number, text in enumerate(asked, 1)]
            asked = [f"The files leave {len(asked)} questions open.", *numbered]
        return "\n".join(asked) + wording.ending(error.answers)
    sentences = wording.words(error.cause), wording.advice(error.remedies)
    return " ".join(filter(None, sentences))


def worded(finding: Finding, wording: Wording) -> Finding:
    """With its remedy as this caller would follow it. A stored finding has only its words."""
    return (
        replace(finding, remedy=_advice(wording, finding.remedies)) if finding.remedies else finding
    )


def word_error(error: PanopticEvalError, wording: Wording) -> None:
    if isinstance(error, Refused):
        error.findings = [worded(finding, wording) for finding in error.findings]
        error.ending = wording.ending(filter(None, _answers_to(error.findings)))
    else:
        error.args = (_message(error, wording),)


def with_options_renamed(finding: Finding, keywords: Mapping[str, str]) -> Finding:
    remedies = tuple(renamed(remedy, keywords) for remedy in finding.remedies)
    return worded(replace(finding, remedies=remedies), ANY_COMMAND)


def error_with_options_renamed(
    error: PanopticEvalError, keywords: Mapping[str, str]
) -> PanopticEvalError:
    if isinstance(error, Refused):
        return Refused([with_options_renamed(finding, keywords) for finding in error.findings])
    if isinstance(error, Questions):
        asked = [error_with_options_renamed(question, keywords) for question in error.asked]
        answers = [renamed(Phrase(*answer), keywords) for answer in error.answers]
        return Questions(asked, answers_in(answers))
    return PanopticEvalError(*(renamed(text, keywords) for text in (error.cause, *error.remedies)))


def located(place: str, error: PanopticEvalError) -> PanopticEvalError:
    """The same error, with these words before its cause."""
    parts = (error.cause,) if isinstance(error.cause, str) else error.cause.parts
    return PanopticEvalError(Phrase(place, *parts), *error.remedies)


def refuse(findings: Iterable[Finding], protocol: Protocol = "default") -> None:
    """Raise Refused with the findings that scoring refuses, if there are any."""
    if refused := [f for f in findings if RULES[f.code].action(f.side, protocol) == "refuse"]:
        raise Refused(ordered(refused))


def settle(findings: Sequence[Finding], protocol: Protocol = "default") -> list[Finding]:
    """As `refuse`; then return the findings that scoring gives as notices."""
    refuse(findings, protocol)
    return ordered(f for f in findings if RULES[f.code].action(f.side, protocol) == "notice")


def ordered(findings: Iterable[Finding]) -> list[Finding]:
    """Distinct findings, in an order that does not depend on how the work was divided."""

    def key(finding: Finding) -> tuple[Any, ...]:
        within = (finding.segment_id or 0, finding.message, finding.file or "")
        return (finding.code, finding.side, natural_order(finding.image_id), *within)

    return sorted(set(findings), key=key)


def describe(findings: Iterable[Finding], examples: int = 3) -> str:
    """Findings grouped by code and remedy, with a count and the first few."""
    lines = []
    kind = operator.attrgetter("code", "remedy")
    for (code, _), members in itertools.groupby(sorted(findings, key=kind), key=kind):
        group = list(members)
        count = f" ({len(group):,})" if len(group) > 1 else ""
        lines.append(f"{code} {group[0].name}{count}")
        lines += [f"  {finding.located_message}" for finding in group[:examples]]
        if len(group) > examples:
            lines.append(f"  ... and {len(group) - examples:,} more")
        if group[0].remedy:
            lines.append(f"  -> {group[0].remedy}")
    return "\n".join(lines)


def fatal(report: Reporter, rule: Rule, message: str, remedy: Remedies | None = None) -> Refused:
    """Report a defect that leaves nothing more to read, and return the exception to raise."""
    report(rule, message, remedy=remedy)
    return Refused(report.findings[-1:])
