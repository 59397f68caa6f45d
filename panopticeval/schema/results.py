"""The stored form of a result."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Reporter, fatal
from panopticeval.schema.coco import problems
from panopticeval.text import place


@with_config(ConfigDict(extra="allow"))
class _StoredClass(TypedDict):
    id: int
    index: int
    name: str
    isthing: bool | None
    pq: float | None
    sq: float | None
    rq: float | None
    tp: int
    fp: int
    fn: int
    iou_sum: float


@with_config(ConfigDict(extra="allow"))
class _StoredResult(TypedDict):
    format_version: Literal[1]
    signature: str
    images: int
    metrics: dict[str, int | float | None]
    per_class: list[_StoredClass]
    notices: list[Finding]


def validate_result(document: Any, report: Reporter) -> dict[str, Any]:
    try:
        return dict(TypeAdapter(_StoredResult).validate_python(document))
    except ValidationError as error:
        path, problem = next(problems(error))
        message = f"is not a result that this version can open: {place(*path)} {problem}"
        raise fatal(report, rules.WRONG_STRUCTURE, message) from None
