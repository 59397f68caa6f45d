"""Rules, the findings that they give, and the exceptions that carry them."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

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
]
Action = Literal["refuse", "notice", "ignore"]

RULES: dict[str, Rule] = {}


@dataclass(frozen=True)
class Rule:
    """One kind of defect. `severity` is the validator's; the actions are what scoring does."""

    code: str
    name: str
    severity: Severity
    summary: str
    remedy: str
    gt: Action = "ignore"
    pred: Action = "ignore"
    # The sides on which --protocol panopticapi scores the defect its own way, with a notice.
    panopticapi: tuple[Side, ...] = ()

    def __post_init__(self) -> None:
        if RULES.setdefault(self.code, self) is not self:
            raise ValueError(f"rule code {self.code} is taken")

    def action(self, side: Side, protocol: Protocol) -> Action:
        if protocol == "panopticapi" and side in self.panopticapi:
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

    @property
    def place(self) -> str:
        image = None if self.image_id is None else f"image {self.image_id}"
        return ", ".join(part for part in (self.file, image) if part)

    @property
    def located_message(self) -> str:
        return printable(f"{self.place}: {self.message}" if self.place else self.message)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}

    def __str__(self) -> str:
        return f"{self.code} {self.name}: {self.located_message} {self.remedy}"


@dataclass
class Reporter:
    """Adds findings about one file (or about arrays, with no file) to a shared list."""

    findings: list[Finding]
    side: Side = "gt"
    file: str | os.PathLike[str] | None = None

    def __call__(
        self,
        rule: Rule,
        message: str,
        image_id: int | str | None = None,
        segment_id: int | None = None,
        remedy: str | None = None,
    ) -> None:
        """`remedy` replaces the rule's, where the cause is known and calls for another."""
        if remedy is None:
            remedy = rule.remedy
            if self.side in rule.panopticapi:
                remedy += " --protocol panopticapi treats this as panopticapi does."
        file = None if self.file is None else os.fspath(self.file)
        where = (self.side, file, image_id, segment_id)
        self.findings.append(Finding(rule.code, rule.name, rule.severity, *where, message, remedy))

    def about(self, file: str | os.PathLike[str] | None) -> Reporter:
        return Reporter(self.findings, self.side, file)

    def option(self, flag: str) -> str:
        """A reading option as this side has it: --from is --pred-from for predictions."""
        return flag if self.side == "gt" else f"--pred{flag[1:]}"


class PanopticEvalError(ValueError):
    """Base of every error that bad input or a bad request causes."""


class Refused(PanopticEvalError):
    """The input has defects that would make a result wrong. `findings` holds them all."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        return describe(self.findings, examples=20)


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
        lines.append(f"  -> {group[0].remedy}")
    return "\n".join(lines)


def fatal(report: Reporter, rule: Rule, message: str, remedy: str | None = None) -> Refused:
    """Report a defect that leaves nothing more to read, and return the exception to raise."""
    report(rule, message, remedy=remedy)
    return Refused(report.findings[-1:])
