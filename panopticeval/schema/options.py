"""The choices that shape a result."""

import importlib.util
import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from panopticeval.checks.findings import PanopticEvalError, Protocol
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.schema import deferred
from panopticeval.schema.deferred import Check, FrozenModel, Limits
from panopticeval.schema.keywords import Help
from panopticeval.schema.metric_table import METRICS
from panopticeval.schema.protocol_table import (
    BENCHMARKS,
    COCO,
    AbsentClass,
    Average,
    Epsilon,
    JoinStuff,
    Match,
    Rules,
    rules_of,
)
from panopticeval.typedefs import Excuse, StrPath

Missing = Literal["error", "empty", "skip"]


class RuleKeywords(TypedDict, total=False):
    missing: Annotated[
        Missing,
        Help(
            "Refuse an image without a prediction, count it as empty, or leave it out.  "
            "[default: error; for bdd100k, empty]"
        ),
    ]
    merge_stuff: Annotated[bool, Help("Join each stuff category's segments.")]
    protocol: Annotated[
        Protocol,
        Help(
            "panopticapi reproduces that tool's number on flawed truth. A benchmark's name reads "
            f"its files and applies its rules: {', '.join(BENCHMARKS)}.",
            "NAME",
        ),
    ]
    # The fields of `Rules`. None stands for the protocol's own.
    void_in_union: Annotated[
        bool | None, Help("Whether a prediction's pixels on void stay in the IoU's union.")
    ]
    excused_by: Annotated[
        Excuse | None,
        Help(
            "What spares a prediction from being a false positive: own-crowd, any-crowd, nothing, "
            "void-first, one-crowd-first or crowd-match-first.  [default: own-crowd]",
            "RULE",
        ),
    ]
    min_points: Annotated[
        int | None, Help("Pixels or points that an unmatched segment needs to count.", "N")
    ]
    match: Annotated[Match | None, Help("How a match's IoU compares with the threshold.")]
    join_stuff: Annotated[JoinStuff | None, Help("The sides on which stuff is joined.")]
    averaging: Annotated[
        Average | None,
        Help("Pool each class's counts; average its images; or average each image's classes."),
    ]
    average_by: Annotated[
        str | None, Help("With per-image: average each value's images, then the values.", "FIELD")
    ]
    classless: Annotated[bool | None, Help("Whether all things are one class, and stuff none.")]
    absent_class: Annotated[
        AbsentClass | None,
        Help("Leave out an absent class, score it 0, or leave out any class without truth."),
    ]
    epsilon: Annotated[Epsilon | None, Help("The denominators that gain 1e-6.")]


class SizeKeyword(TypedDict, total=False):
    size_edges: Annotated[
        str | Sequence[float] | None,
        Help("Largest small and medium areas.  [default: quartiles]", "A,B"),
    ]


class MetricKeywords(SizeKeyword, total=False):
    metrics: Annotated[
        str | Sequence[str], Help(f"Further metrics, from: {', '.join(METRICS)}.", "LIST", True)
    ]
    iou: Annotated[
        str | float | Sequence[float], Help("Further thresholds, between 0 and 1.", "LIST", True)
    ]
    dilation_ratio: Annotated[float, Help("Of Boundary PQ.  [default: 0.02]")]
    max_detections: Annotated[
        int | None,
        Help("Of mask AP, for each image and category. COCO's is 100.  [default: all]", "N"),
    ]


class VideoKeyword(TypedDict, total=False):
    windows: Annotated[
        str | int | Sequence[int],
        Help("Frames in each VPQ window.  [default: 1,2,4,6; for vipseg, also 8]", "LIST"),
    ]


class SliceKeywords(TypedDict, total=False):
    by: Annotated[
        str | Sequence[str],
        Help(
            "Also score each value of this key of images, or column of --attributes.", "FIELD", True
        ),
    ]
    attributes: Annotated[
        StrPath | Mapping[Any, Mapping[str, Any]] | None,
        Help("A .csv with a row for each image.", "FILE"),
    ]
    groups: Annotated[
        StrPath | Mapping[str, Sequence[int | str]] | None,
        Help(
            "Means over groups of categories: a .json or .csv, or the word supercategory.", "FILE"
        ),
    ]


class ThresholdKeywords(TypedDict, total=False):
    min_score: Annotated[
        Annotated[float, Limits(allow_inf_nan=False)] | None,
        Help("Drop predictions that score less.", "S"),
    ]
    min_area: Annotated[
        int, Limits(ge=0, le=1 << 53), Help("Drop predictions of fewer pixels.", "N")
    ]


class ScoringKeywords(
    RuleKeywords, MetricKeywords, VideoKeyword, SliceKeywords, ThresholdKeywords, total=False
):
    """The fields of `Options`, as callers give them. A test holds the two to the same names."""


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
    # `parse` leaves each of these None unless it differs from the protocol's own.
    void_in_union: bool | None = None
    excused_by: Excuse | None = None
    min_points: Annotated[int, Limits(ge=1, le=1 << 53)] | None = None
    match: Match | None = None
    join_stuff: JoinStuff | None = None
    averaging: Average | None = None
    average_by: Annotated[str, Limits(min_length=1)] | None = None
    classless: bool | None = None
    absent_class: AbsentClass | None = None
    epsilon: Epsilon | None = None

    @property
    def changed_rules(self) -> dict[str, Any]:
        """Those that are not the protocol's own, apart from `merge_stuff`."""
        values = {name: getattr(self, name) for name in Rules._fields}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def rules(self) -> Rules:
        rules = rules_of(self.protocol)._replace(**self.changed_rules)
        return rules._replace(join_stuff="both") if self.merge_stuff else rules

    @property
    def has_cocos_rules(self) -> bool:
        return rules_of(self.protocol) == COCO and not self.changed_rules

    @classmethod
    def parse(cls, **keywords: Any) -> "Options":
        # These texts need no validating, and importing Pydantic takes longer than slicing does.
        names = [n for n in ("by", "attributes", "groups") if type(keywords.get(n)) is str]
        if keywords.get("protocol") in list(BENCHMARKS):
            names.append("protocol")
        texts = {name: keywords.pop(name) for name in names}
        texts |= {"by": tuple(_as_sequence(texts["by"]))} if "by" in texts else {}
        try:
            options = cls.validated(keywords).replaced(**texts)
        except deferred.ValidationError as error:
            problems = (f"{e['loc'][0]}={e['input']!r:.80}: {e['msg']}" for e in error.errors())
            raise PanopticEvalError("Bad option " + "; ".join(problems) + ".") from None
        options = options._with_each_rule_once()
        if options.protocol in BENCHMARKS:
            benchmark = BENCHMARKS[options.protocol]
            options._check_benchmark()
            options = options.replaced(missing=keywords.get("missing", benchmark.missing))
            if benchmark.windows and "windows" not in keywords:
                options = options.replaced(windows=benchmark.windows)
        options._check_rules()
        field = options.rules.average_by
        if field is not None and field not in options.by:
            options = options.replaced(by=(*options.by, field))
        return options

    def _with_each_rule_once(self) -> "Options":
        """Equal rules make equal options, and so equal signatures, however they were asked for."""
        options = self
        if self.merge_stuff and self.join_stuff not in (None, "both"):
            joining = Option("merge_stuff", True), Option("join_stuff", self.join_stuff)
            raise PanopticEvalError(Phrase(joining[0], " contradicts ", joining[1], "."))
        if self.join_stuff == "both":
            options = options.replaced(merge_stuff=True, join_stuff=None)
        own = rules_of(self.protocol)._asdict()
        same = [name for name, value in options.changed_rules.items() if value == own[name]]
        return options.replaced(**dict.fromkeys(same))

    def _check_rules(self) -> None:
        rules = self.rules
        if min(self.iou, default=1) < 0.5:
            require_scipy("Matching below an IoU of 0.5")
        if rules.match == "at-least":
            require_scipy("Matching at an IoU of exactly 0.5")
        if rules.average_by is not None and rules.averaging != "per-image":
            needed = Option("averaging", "per-image")
            raise PanopticEvalError(Phrase(Option("average_by"), " needs ", needed, "."))
        if self.groups and rules.classless:
            raise PanopticEvalError(Phrase(Option("groups"), " has no meaning without classes."))
        benchmark = BENCHMARKS.get(self.protocol)
        if "tracking" in self.metrics and not (benchmark and benchmark.has_tracking):
            kitti, nuscenes = (Option("protocol", name) for name in ("semantickitti", "nuscenes"))
            asked = Option("metrics", "tracking")
            raise PanopticEvalError(Phrase(asked, " needs ", kitti, " or ", nuscenes, "."))
        for name in self.metrics:
            if METRICS[name].needs_cocos_rules and not self.has_cocos_rules:
                reason = " has no meaning under other rules than COCO's."
                raise PanopticEvalError(Phrase(Option("metrics", name), reason))

    def _check_benchmark(self) -> None:
        benchmark = BENCHMARKS[self.protocol]
        is_below_half = min(self.iou, default=1) < 0.5
        meaningless = {
            Phrase(Option("merge_stuff", True)): self.merge_stuff and benchmark.fixes("join_stuff"),
            Phrase(Option("iou"), " below 0.5"): is_below_half and self.rules.match == "above",
            Phrase(Option("min_area")): self.min_area and benchmark.is_layered,
            Phrase(Option("min_score")): self.min_score is not None and benchmark.is_layered,
        }
        for name, value in self.changed_rules.items():
            meaningless[Phrase(Option(name, value))] = benchmark.fixes(name)
        for asked, is_given in meaningless.items():
            if is_given:
                as_format = Option("from_format", self.protocol)
                raise PanopticEvalError(
                    Phrase(*asked.parts, f" has no meaning under the rules of {self.protocol}."),
                    "For other rules, give no protocol.",
                    Phrase("If these are the benchmark's own files, then pass ", as_format, "."),
                )
        if not benchmark.has_classes:
            require_scipy(f"The protocol {self.protocol}")

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> "Options":
        """As `parse`, leaving keywords that are not about scoring."""
        return cls.parse(**{k: v for k, v in keywords.items() if k in cls.defaults})
