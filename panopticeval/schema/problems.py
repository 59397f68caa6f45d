"""Pydantic's complaints, in our words."""

from __future__ import annotations

from collections.abc import Iterator

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.schema import deferred
from panopticeval.text import place, shown


def problems(error: deferred.ValidationError) -> Iterator[tuple[tuple[int | str, ...], str]]:
    """Each failed value's path, and what is wrong with it."""
    for detail in error.errors(include_url=False):
        path = tuple(detail["loc"])
        if path[-1:] == ("str",):  # the second complaint about one image id
            continue
        if path[-1:] == ("int",):
            yield path[:-1], f"should be an integer or a string, not {shown(detail['input'])}."
        elif detail["type"] == "missing":
            yield path, "is missing."
        else:
            wanted = detail["msg"].split(",")[0].removeprefix("Input ")
            yield path, f"{wanted}, not {shown(detail['input'])}."


def report_problems(error: deferred.ValidationError, report: Reporter, *within: int | str) -> None:
    """`within` is the path of the value that was validated."""
    for path, problem in problems(error):
        report(rules.WRONG_STRUCTURE, f"{place(*within, *path)} {problem}")
