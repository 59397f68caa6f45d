"""The choices that shape a result."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from panopticeval.checks.findings import PanopticEvalError, Protocol
from panopticeval.schema import deferred
from panopticeval.schema.deferred import Check, FrozenModel, Limits
from panopticeval.schema.metric_table import METRICS
from panopticeval.schema.protocol_table import BENCHMARKS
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


class StyleKeywords(TypedDict, total=False):
    """How masks are drawn; the fields of `report.drawing.Style`."""

    opacity: float
    labels: bool
    outlines: bool
    font: StrPath | None
    font_size: int | None


def require_scipy(purpose: str) -> None:
    if importlib.util.find_spec("scipy") is None:
        raise PanopticEvalError(f'{purpose} needs SciPy: pip install "panopticeval[scipy]"')


def _as_sequence(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, (int, float)) else value


def _in_listed_order(value: tuple[str, ...]) -> tuple[str, ...]:
    if not METRICS.keys() >= set(value):
        raise ValueError(f"choose from {', '.join(METRICS)}")
    return tuple(name for name in METRICS if name in value)


def _small_first(value: tuple[float, float] | None) -> tuple[float, float] | None:
    if value is not None and value[0] > value[1]:
        raise ValueError("the smaller area comes first")
    return value


_LIST = Check(_as_sequence, before=True)
_PATH = Check(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v, before=True)
_ASCENDING = Check(lambda values: tuple(sorted(set(values))))
_Threshold = Annotated[float, Limits(gt=0, lt=1)]
_Area = Annotated[float, Limits(ge=0)]
_Count = Annotated[int, Limits(ge=1)]


class Options(FrozenModel):
    """Keywords of `score` and `PanopticQuality`. A list may also be one comma-separated string."""

    __pydantic_config__ = FrozenModel.__pydantic_config__ | {"allow_inf_nan": False}

    protocol: Protocol = "default"
    missing: Missing = "error"
    merge_stuff: bool = False
    metrics: Annotated[tuple[str, ...], _LIST, Check(_in_listed_order)] = ()
    iou: Annotated[tuple[_Threshold, ...], _LIST, _ASCENDING] = ()
    size_edges: Annotated[tuple[_Area, float] | None, _LIST, Check(_small_first)] = None
    dilation_ratio: Annotated[float, Limits(gt=0, le=1)] = 0.02
    max_detections: _Count | None = None
    windows: Annotated[tuple[_Count, ...], Limits(min_length=1), _LIST, _ASCENDING] = (1, 2, 4, 6)
    by: Annotated[tuple[str, ...], _LIST] = ()
    # `prepare_options` reads these two where they name files, and makes their members raw ids.
    attributes: Annotated[str | dict[int | str, dict[str, Any]] | None, _PATH] = None
    groups: Annotated[str | dict[str, tuple[int | str, ...]] | None, _PATH] = None
    min_score: float | None = None
    min_area: Annotated[int, Limits(ge=0, le=1 << 53)] = 0

    @classmethod
    def parse(cls, **keywords: Any) -> Options:
        # Any text will do for these, and importing Pydantic takes longer than slicing does.
        names = [n for n in ("by", "attributes", "groups") if type(keywords.get(n)) is str]
        texts = {name: keywords.pop(name) for name in names}
        texts |= {"by": tuple(_as_sequence(texts["by"]))} if "by" in texts else {}
        try:
            options = cls.validated(keywords).but(**texts)
        except deferred.ValidationError as error:
            problems = (f"{e['loc'][0]}={e['input']!r:.80}: {e['msg']}" for e in error.errors())
            raise PanopticEvalError("Bad option " + "; ".join(problems) + ".") from None
        if min(options.iou, default=1) < 0.5:
            require_scipy("Matching below an IoU of 0.5")
        if options.protocol not in BENCHMARKS:
            return options
        benchmark = BENCHMARKS[options.protocol]
        options._check_benchmark()
        by = tuple(dict.fromkeys(options.by + benchmark.by))
        return options.but(missing=keywords.get("missing", benchmark.missing), by=by)

    def _check_benchmark(self) -> None:
        benchmark = BENCHMARKS[self.protocol]
        meaningless = {
            f"--metrics {','.join(self.metrics)}": self.metrics,
            "--merge-stuff": self.merge_stuff,
            "--iou below 0.5": min(self.iou, default=1) < 0.5 and not benchmark.assigns,
            "--groups": self.groups and not benchmark.has_classes,
            "--min-area": self.min_area and benchmark.is_layered,
            "--min-score": self.min_score is not None and benchmark.is_layered,
        }
        if asked := next((name for name, given in meaningless.items() if given), None):
            raise PanopticEvalError(
                f"{asked} has no meaning under the rules of {self.protocol}. For COCO's rules on "
                f"the same files, pass --from {self.protocol} and no protocol."
            )
        if not benchmark.has_classes:
            require_scipy(f"The protocol {self.protocol}")

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> Options:
        """As `parse`, leaving keywords that are not about scoring."""
        return cls.parse(**{k: v for k, v in keywords.items() if k in cls.defaults})
