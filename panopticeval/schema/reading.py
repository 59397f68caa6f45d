"""The options that say how files are read, and how `convert` writes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from typing_extensions import Self, TypedDict

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.schema import deferred
from panopticeval.schema.deferred import FrozenModel, Limits
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.text import shown
from panopticeval.typedefs import StrPath

Ids = Literal["raw", "contiguous"]
PredIds = Literal["raw", "names", "from-one"]
Names = str | Sequence[str | int]
Overlap = Literal["smaller", "score", "order", "fail"]
InstanceZero = Literal["crowd", "object", "void"]
Zero = Literal["background", "void"]
Crowds = Literal["keep", "objects"]
Binary = Literal["connected", "whole"]
_Name = Annotated[str, Limits(min_length=1)]
_CATEGORY_OPTIONS = {
    "categories",
    "mapping",
    "things",
    "stuff",
    "background",
    "from_ids",
    "pred_ids",
    "zero",
}


class ImagesKeyword(TypedDict, total=False):
    """Apart, since `report` has an `images` of its own."""

    images: StrPath | None


class CategoryKeywords(TypedDict, total=False):
    categories: Any  # a file, or what `Categories.of` takes
    things: Names | None
    stuff: Names | None
    from_ids: Ids | None
    void: int | None


class FormatKeywords(CategoryKeywords, total=False):
    image_dir: StrPath | None
    keep_images: StrPath | Sequence[int | str] | None
    mapping: StrPath | Mapping[Any, str | int | None] | None
    background: str | None
    suffix: str | None
    overlap: Overlap | None
    category: str | None
    class_dir: StrPath | None
    divisor: int | None
    instance_zero: InstanceZero | None
    zero: Zero | None
    crowds: Crowds | None
    binary: Binary | None
    bare_stuff: bool | None
    track_ids: bool | None


class ReadingKeywords(FormatKeywords, total=False):
    """How to read a dataset; the fields of `Reading`, as callers give them."""

    from_format: str | None
    split: str | None
    gt_dir: StrPath | None


class DatasetKeywords(ReadingKeywords, ImagesKeyword, total=False):
    pass


class PairKeywords(ReadingKeywords, total=False):
    """The same for a truth and predictions, which are read alike but for these."""

    pred_from: str | None
    pred_dir: StrPath | None
    pred_ids: PredIds | None
    pred_suffix: str | None
    pred_class_dir: StrPath | None


class Keywords(FrozenModel):
    """Options whose faults are told in a sentence. None stands for the default."""

    @classmethod
    def parse(cls, keywords: Mapping[str, Any], **more: Any) -> Self:
        """Take this model's own from among `keywords`."""
        own = {k: v for k, v in {**keywords, **more}.items() if k in cls.defaults}
        own = {name: value for name, value in own.items() if value is not None}
        try:
            return cls.validated(own)
        except deferred.ValidationError as error:
            detail = error.errors(include_url=False)[-1]
            name, wanted = detail["loc"][0], detail["msg"].removeprefix("Input ")
            raise PanopticEvalError(f"{name} {wanted}, not {shown(detail['input'])}.") from None


class Reading(Keywords):
    from_format: str = "panoptic"
    split: str | None = None
    gt_dir: Path | None = None
    images: Path | None = None
    image_dir: Path | None = None
    keep_images: Path | list[int | str] | None = None
    categories: Annotated[Path | Any, Limits(union_mode="left_to_right")] = None
    mapping: Path | dict[str | int, str | int | None] | None = None
    from_ids: Ids | None = None
    things: Names | None = None
    stuff: Names | None = None
    background: _Name | None = None
    suffix: _Name | None = None
    overlap: Overlap | None = None
    void: Annotated[int, Limits(ge=0, le=65535)] | None = None
    category: _Name | None = None
    class_dir: Path | None = None
    divisor: Annotated[int, Limits(ge=1)] | None = None
    instance_zero: InstanceZero | None = None
    zero: Zero | None = None
    crowds: Crowds | None = None
    binary: Binary | None = None
    bare_stuff: bool | None = None
    track_ids: bool | None = None

    pred_from: str | None = None
    pred_dir: Path | None = None
    pred_ids: PredIds | None = None
    pred_suffix: _Name | None = None
    pred_class_dir: Path | None = None

    # Set by `convert`.
    to_ids: Ids = "raw"
    things_only: bool = False
    join_stuff: bool | None = None
    needs_isthing: bool | None = None  # by default, unless the format has it
    is_prediction: bool = False
    # Set by commands that need more of a panoptic JSON than scoring does.
    keep_document: bool = False
    detailed: bool = False
    unannotated: bool = False  # a list of images will do, as for a test set
    json_workers: int | None = 1  # that a command may fork to decode a large file
    other_format: str | None = None  # of a second dataset, for which some options may be meant
    benchmark: str | None = None  # set from a protocol, whose format is then the default

    @classmethod
    def parse(cls, keywords: Mapping[str, Any], **more: Any) -> Self:
        reading, protocol = super().parse(keywords, **more), keywords.get("protocol")
        if not isinstance(protocol, str) or protocol not in BENCHMARKS:
            return reading
        own = reading.but(benchmark=protocol, from_format=keywords.get("from_format") or protocol)
        if BENCHMARKS[protocol].is_layered:
            for option, name in (("--from", own.from_format), ("--pred-from", own.pred_from)):
                if name not in (protocol, None):
                    raise PanopticEvalError(
                        f"{option} {name} has no meaning under {protocol}, which scores stacks."
                    )
        if own.for_benchmark and (asked := sorted(own.given & _CATEGORY_OPTIONS)):
            raise PanopticEvalError(
                f"{flag(asked[0])} has no meaning under {protocol}, which has its own classes."
            )
        return own

    def at(self, path: Path) -> Self:
        """A benchmark's own files are never a JSON or a data.yaml, so that is a panoptic one."""
        is_listing = self.for_benchmark and path.suffix.lower() in (".json", ".yaml", ".yml")
        if is_listing and not BENCHMARKS[self.from_format].is_layered:
            return self.but(from_format="panoptic")
        return self

    @property
    def for_benchmark(self) -> bool:
        """The files are a benchmark's own, and are read as its rules need them."""
        return self.benchmark == self.from_format

    @property
    def alters_categories(self) -> bool:
        asked = (self.categories, self.images, self.mapping, self.from_ids, self.background)
        asked += (self.things, self.stuff, self.join_stuff, self.needs_isthing)  # type: ignore[assignment]
        switches = (self.things_only, self.to_ids != "raw", self.crowds == "objects")
        return any(a is not None for a in asked) or any(switches)

    def of_predictions(self) -> Reading:
        return self.but(
            from_format=self.pred_from or self.from_format,
            from_ids=self.from_ids if self.pred_from in (None, self.from_format) else None,
            gt_dir=self.pred_dir,
            suffix=self.pred_suffix or self.suffix,
            class_dir=self.pred_class_dir,
            unannotated=False,
        )


class Writing(Keywords):
    to_format: str = "panoptic"
    results: bool = False
    void: Annotated[int, Limits(ge=0, le=65535)] | None = None
    data_yaml: Path | None = None
    min_score: Annotated[float, Limits(allow_inf_nan=False)] | None = None
    min_area: Annotated[int, Limits(ge=0, le=1 << 53)] = 0
    overwrite: bool = False


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
