"""The choices that shape a result."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from typing_extensions import TypedDict

from panopticeval.checks.findings import PanopticEvalError, Protocol
from panopticeval.schema.metric_table import METRICS
from panopticeval.typedefs import StrPath

Missing = Literal["error", "empty", "skip"]


class ScoringKeywords(TypedDict, total=False):
    """The fields of `Options`, as callers give them."""

    protocol: Protocol
    missing: Missing
    merge_stuff: bool
    metrics: str | Sequence[str]
    iou: str | float | Sequence[float]
    size_edges: str | Sequence[float] | None
    dilation_ratio: float
    max_detections: int | None
    windows: str | int | Sequence[int]
    by: str | Sequence[str]
    attributes: StrPath | Mapping[Any, Mapping[str, Any]] | None
    groups: StrPath | Mapping[str, Sequence[int | str]] | None
    min_score: float | None
    min_area: int


class Options(BaseModel):
    """Keywords of `score` and `PanopticQuality`. A list may also be one comma-separated string."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    protocol: Protocol = "default"
    missing: Missing = "error"
    merge_stuff: bool = False
    metrics: tuple[str, ...] = ()
    iou: tuple[Annotated[float, Field(ge=0.5, lt=1)], ...] = ()
    size_edges: tuple[Annotated[float, Field(ge=0)], float] | None = None
    dilation_ratio: Annotated[float, Field(gt=0, le=1)] = 0.02
    max_detections: Annotated[int, Field(ge=1)] | None = None
    windows: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=1)] = (1, 2, 4, 6)
    by: tuple[str, ...] = ()
    # `prepare_options` reads these two where they name files, and makes their members raw ids.
    attributes: str | dict[int | str, dict[str, Any]] | None = None
    groups: str | dict[str, tuple[int | str, ...]] | None = None
    min_score: float | None = None
    min_area: Annotated[int, Field(ge=0, le=1 << 53)] = 0

    @classmethod
    def parse(cls, **keywords: Any) -> Options:
        try:
            return cls(**keywords)
        except ValidationError as error:
            problems = (f"{e['loc'][0]}={e['input']!r:.80}: {e['msg']}" for e in error.errors())
            raise PanopticEvalError("Bad option " + "; ".join(problems) + ".") from None

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> Options:
        """As `parse`, leaving keywords that are not about scoring."""
        return cls.parse(**{k: v for k, v in keywords.items() if k in cls.model_fields})

    @field_validator("metrics", "iou", "size_edges", "windows", "by", mode="before")
    @classmethod
    def _as_sequence(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [part.strip() for part in value.split(",") if part.strip()]
        return [value] if isinstance(value, (int, float)) else value

    @field_validator("attributes", "groups", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("metrics")
    @classmethod
    def _in_listed_order(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        if not METRICS.keys() >= set(value):
            raise ValueError(f"choose from {', '.join(METRICS)}")
        return tuple(name for name in METRICS if name in value)

    @field_validator("iou", "windows")
    @classmethod
    def _ascending(cls, value: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(sorted(set(value)))

    @field_validator("size_edges")
    @classmethod
    def _small_first(cls, value: tuple[float, float] | None) -> tuple[float, float] | None:
        if value is not None and value[0] > value[1]:
            raise ValueError("the smaller area comes first")
        return value
