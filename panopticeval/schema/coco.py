"""The records of a panoptic JSON, as far as scoring reads them. Other keys are let through."""

from __future__ import annotations

from typing import Annotated

from typing_extensions import NotRequired, TypedDict

from panopticeval.schema.deferred import Adapter, Limits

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
