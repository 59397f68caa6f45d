"""The stored form of a result."""

from __future__ import annotations

import functools
import json
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    with_config,
)
from typing_extensions import NotRequired, TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import Finding, Protocol, Reporter, fatal
from panopticeval.schema.problems import problems
from panopticeval.text import place


def _with_headline(metrics: dict[str, Any]) -> dict[str, Any]:
    for group in ("", "_things", "_stuff"):
        has_scores = all(f"metrics/{name}{group}" in metrics for name in ("PQ", "SQ", "RQ"))
        if not has_scores or not isinstance(metrics.get(f"metrics/categories{group}"), int):
            raise ValueError(f"lacks PQ{group}, or what goes with it")
    return metrics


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


class _StoredGroup(TypedDict):
    pq: float | None
    sq: float | None
    rq: float | None
    n: int


@with_config(ConfigDict(extra="allow"))
class _StoredSlice(TypedDict):
    images: int
    metrics: dict[str, int | float | None]


class _StoredImage(TypedDict):
    image_id: int | str


class _StoredCounts(TypedDict):
    protocol: Protocol
    truth: str
    videos: list[NonNegativeInt] | None
    attributes: dict[str, list[str]]
    members: dict[str, list[int]]
    parts: Annotated[int, Field(ge=0, le=1 << 24)]
    rows: list[NonNegativeInt]
    terms: str
    width: PositiveInt


class _StoredInput(TypedDict):
    side: str
    name: str
    annotations: str | None
    format: str
    splits: list[str]
    classes: list[str]
    assumed: list[str]


@with_config(ConfigDict(extra="allow"))
class _Version1(TypedDict):
    format_version: Literal[1, 2]
    signature: str
    images: int
    metrics: Annotated[dict[str, int | float | None], AfterValidator(_with_headline)]
    per_class: list[_StoredClass]
    notices: list[Finding]
    read: NotRequired[list[_StoredInput]]
    pred_ids: NotRequired[Literal["raw", "names", "from-one", "categories"] | None]


@with_config(ConfigDict(extra="allow"))
class _Version2(_Version1):
    per_image: list[_StoredImage]
    counts: _StoredCounts
    rules: NotRequired[dict[str, bool | int | str]]
    groups: NotRequired[dict[str, _StoredGroup]]
    slices: NotRequired[dict[str, dict[str, _StoredSlice]]]


_adapter: Any = functools.cache(TypeAdapter)


def validate_result(document: Any, report: Reporter) -> dict[str, Any]:
    is_second = isinstance(document, dict) and document.get("format_version") == 2
    try:
        stored = dict(_adapter(_Version2 if is_second else _Version1).validate_python(document))
    except ValidationError as error:
        path, problem = next(problems(error))
        message = f"is not a result that this version can open: {place(*path)} {problem}"
        remedy = "Save one with panopticeval score GT PRED -o FILE.json, or upgrade to open it."
        raise fatal(report, rules.WRONG_STRUCTURE, message, remedy) from None
    try:
        json.dumps(stored, allow_nan=False, default=str)  # as validated: "inf" became a number
    except ValueError:
        message = "is damaged: it holds NaN or an infinite number, which no saved result does."
        raise fatal(report, rules.WRONG_STRUCTURE, message) from None
    return stored
