"""The records of a panoptic JSON, as far as scoring reads them. Other keys are let through."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from typing_extensions import NotRequired, TypedDict

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.schema import deferred
from panopticeval.schema.deferred import Adapter, Limits
from panopticeval.text import place, shown

_INT64 = 2**63 - 1
SegmentId = Annotated[int, Limits(ge=0, lt=_INT64)]
CategoryId = Annotated[int, Limits(ge=-_INT64, le=_INT64)]
_Length = Annotated[int, Limits(gt=0, lt=2**31)]
UNREADABLE_CATEGORY = -_INT64 - 1  # stands in for a category_id whose fault is already reported


class Segment(TypedDict):
    id: SegmentId
    category_id: CategoryId
    iscrowd: NotRequired[bool | None]
    area: NotRequired[float | None]
    score: NotRequired[float | None]
    was_fused: NotRequired[bool | None]


class ImageEntry(TypedDict):
    id: int | str
    file_name: NotRequired[str | None]
    height: NotRequired[_Length | None]
    width: NotRequired[_Length | None]


class Annotation(TypedDict):
    image_id: int | str
    file_name: str
    segments_info: list[Segment]


class Category(TypedDict):
    id: CategoryId
    name: NotRequired[str | None]
    isthing: NotRequired[bool | None]


Category.__pydantic_config__ = {"coerce_numbers_to_str": True, "extra": "allow"}  # type: ignore[attr-defined]

# A top-level key of what we write: the source only named its classes, so their order is ours.
ARBITRARY_ORDER_KEY = "arbitrary_class_order"

SEGMENTS = Adapter[list[Segment]](list[Segment])
ANNOTATION = Adapter[Annotation](Annotation)
CATEGORY = Adapter[Category](Category)
CATEGORIES = Adapter[list[Category]](list[Category])
IMAGE_ID = Adapter[int | str](int | str)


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
