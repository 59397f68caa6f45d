"""The reference page of the rules, made from their definitions."""

from __future__ import annotations

import itertools

from panopticeval.checks.findings import Rule, as_tuple
from panopticeval.checks.remedies import ANY_COMMAND
from panopticeval.checks.rules import every_rule

_GROUPS = {
    "PE1": "The JSON",
    "PE2": "Masks and segments",
    "PE3": "data.yaml and splits",
    "PE4": "Predictions against the truth",
    "PE5": "Streaming metrics and models",
    "PE6": "Converting and fusing",
    "PE7": "Hints about a result",
    "PE8": "Other benchmarks",
    "PE9": "Trainers, with `validate --for`",
}
_ACTIONS = {"refuse": "refused", "notice": "notice", "ignore": "-"}
_INTRODUCTION = """\
# Rules

Every defect has a stable code, the same in every command. [`validate`](datasets.md#validate)
applies PE1xx to PE4xx (PE210 and PE405 follow from options of `score`), with the *severity* given
here. *Effect* says what `score` and the other commands do about the defect in the truth and in
predictions: they refuse the input, go on with a notice, or (-) say nothing. A star marks what
`--protocol panopticapi` scores as panopticapi does, with a notice.

This page is the output of `panopticeval validate --rules`.
"""
_HEADER = "| Code | Name | Severity | Effect: truth, predictions | Defect | Remedy |\n" + "|---" * 6


def markdown() -> str:
    sections = [_INTRODUCTION]
    for prefix, group in itertools.groupby(every_rule(), key=lambda rule: rule.code[:3]):
        sections.append(f"## {_GROUPS[prefix]}\n\n{_HEADER}|\n{''.join(map(_row, group))}")
    return "\n".join(sections)


def _row(rule: Rule) -> str:
    scoring = ", ".join(
        _ACTIONS[action] + "\\*" * (side in rule.panopticapi)
        for side, action in (("gt", rule.gt), ("pred", rule.pred))
    )
    cells = (
        rule.code,
        rule.name,
        rule.severity,
        scoring,
        rule.summary,
        ANY_COMMAND.advice(as_tuple(rule.remedy)),
    )
    return f"| {' | '.join(cells)} |\n"
