"""The options that say how files are read. Each is declared here once: see `schema.keywords`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from typing_extensions import TypedDict

from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.formats import FORMATS, NATIVE, READABLE, Format
from panopticeval.schema.deferred import Limits
from panopticeval.schema.keywords import Help, declarations, validated
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.text import some
from panopticeval.typedefs import StrPath

Ids = Literal["raw", "contiguous"]
PredIds = Literal["raw", "names", "from-one"]
Names = str | Sequence[str | int]
Overlap = Literal["smaller", "score", "order", "fail"]
InstanceZero = Literal["crowd", "object", "void"]
Zero = Literal["background", "void"]
Binary = Literal["connected", "whole"]
_Name = Annotated[str, Limits(min_length=1)]

_CHANGE_CATEGORIES = ("categories", "mapping", "things", "stuff", "background", "from_ids")


class FormatKeyword(TypedDict, total=False):
    from_format: Annotated[
        str | None, Help(f"One of {', '.join(sorted(READABLE))}.  [default: recognised]", "FORMAT")
    ]


class SplitKeyword(TypedDict, total=False):
    split: Annotated[str | None, Help("The split to read.", "NAME")]


class MaskFolderKeyword(TypedDict, total=False):
    gt_dir: Annotated[StrPath | None, Help("The PNGs.  [default: X/ for X.json]", "DIR")]


class ImagesKeyword(TypedDict, total=False):
    """Apart, since `report` has an `images` of its own."""

    images: Annotated[
        StrPath | None, Help("JSON or data.yaml with the images' ids and sizes.", "FILE")
    ]


class CategoryKeywords(TypedDict, total=False):
    categories: Annotated[Any, Help("JSON, YAML or a text list of names.", "FILE")]
    things: Annotated[Names | None, Help("Names or ids of things, or all.", "LIST", True)]
    stuff: Annotated[
        Names | None, Help("Names or ids of stuff; the rest are things.", "LIST", True)
    ]
    from_ids: Annotated[Ids | None, Help("Whether the files hold category ids or indices.")]
    void: Annotated[
        Annotated[int, Limits(ge=0, le=65535)] | None,
        Help("The class, or value, of unlabelled pixels.", "N"),
    ]


class ChoiceKeywords(TypedDict, total=False):
    mapping: Annotated[
        StrPath | Mapping[Any, str | int | None] | None,
        Help("YAML of 'old: new', or 'old: null' to drop.", "FILE"),
    ]
    background: Annotated[_Name | None, Help("Make all void pixels this stuff category.", "NAME")]
    keep_images: Annotated[
        StrPath | Sequence[int | str] | None, Help("Read only the images that this lists.", "FILE")
    ]
    image_dir: Annotated[StrPath | None, Help("The photographs.", "DIR")]


class ParticularKeywords(TypedDict, total=False):
    """Those of some formats only. The table of formats says which format takes which."""

    overlap: Annotated[
        Overlap | None,
        Help("Which mask lies on top.  [default: things, then higher scores, then smaller]"),
    ]
    crowds: Annotated[
        Literal["keep", "objects"] | None,
        Help("Whether masks marked iscrowd are crowds, or single objects as in CVAT's export."),
    ]
    suffix: Annotated[_Name | None, Help("How the masks' names end, such as _masks.", "TEXT")]
    category: Annotated[_Name | None, Help("label-maps: the category of every object.", "NAME")]
    class_dir: Annotated[StrPath | None, Help("label-maps: class maps, named alike.", "DIR")]
    divisor: Annotated[
        Annotated[int, Limits(ge=1)] | None, Help("label-maps: class*N + instance.", "N")
    ]
    bare_stuff: Annotated[bool | None, Help("With --divisor: stuff is stored as its bare class.")]
    track_ids: Annotated[
        bool | None, Help("yolo: whether a last 1 is a track id, where no file shows it.")
    ]
    class_attribute: Annotated[
        _Name | None, Help("via: the attribute of a region that holds its class.", "NAME")
    ]
    binary: Annotated[
        Binary | None, Help("With --category: whether each blob of a foreground mask is an object.")
    ]
    zero: Annotated[
        Zero | None,
        Help("What 0 in a label map is, or a pixel outside all shapes.  [default: background]"),
    ]
    instance_zero: Annotated[
        InstanceZero | None, Help("label-maps: what instance 0 of a thing is.  [default: crowd]")
    ]


class PredictionKeywords(TypedDict, total=False):
    """Predictions are read as their truth is, but for these."""

    pred_from: Annotated[
        str | None, Help("The predictions' format.  [default: recognised]", "FORMAT")
    ]
    pred_dir: Annotated[StrPath | None, Help("Their PNGs.  [default: X/ for X.json]", "DIR")]
    pred_ids: Annotated[
        PredIds | None,
        Help("Whether their classes are the truth's raw ids, indices of names, or indices plus 1."),
    ]
    pred_suffix: Annotated[
        _Name | None,
        Help("How their names end, such as _cp_masks.  [default: as --suffix]", "TEXT"),
    ]
    pred_class_dir: Annotated[StrPath | None, Help("label-maps: their class maps.", "DIR")]


class FormatKeywords(CategoryKeywords, ChoiceKeywords, ParticularKeywords, total=False):
    pass


class ReadingKeywords(FormatKeyword, SplitKeyword, MaskFolderKeyword, FormatKeywords, total=False):
    pass


class DatasetKeywords(ReadingKeywords, ImagesKeyword, total=False):
    pass


class PairKeywords(ReadingKeywords, PredictionKeywords, total=False):
    pass


DECLARED = declarations(DatasetKeywords, PredictionKeywords)


class OutputNeeds(NamedTuple):
    """What a conversion wants of the categories."""

    needs_isthing: bool
    to_ids: Ids = "raw"
    things_only: bool = False
    joins_stuff: bool | None = None  # by default, unless the files list their segments
    is_prediction: bool = False


class Found(NamedTuple):
    """What a path was recognised to hold."""

    given: Path
    format_name: str
    path: Path  # that its format opens, unless it has `splits`
    splits: Mapping[str, Path] = {}  # that lie in folders or files of their own
    options: Mapping[str, Any] = {}  # that the files settle
    is_undivided: bool = False  # it has no splits, so its reader need not look for any

    @property
    def is_elsewhere(self) -> bool:
        """Whether the user named something other than the annotations, or their ZIP."""
        is_zip = self.given.suffix.lower() == ".zip"
        return bool(self.splits) or (self.path != self.given and not is_zip)


@dataclass(frozen=True)
class Reading:
    """The reading options of a call, and what its command needs of the files.

    Each declared option is an attribute, which is None unless the option was given.
    """

    options: Mapping[str, Any] = field(default_factory=dict)
    output_needs: OutputNeeds | None = None
    benchmark: str | None = None  # of the protocol, whose format is then the default
    other_format: str | None = None  # of a second dataset, for which some options may be meant
    found: Found | None = None  # once its path has been recognised
    # Of a panoptic JSON:
    keep_document: bool = False  # all its keys, to write them again
    detailed: bool = False  # what only the validator reads
    unannotated: bool = False  # a list of images will do, as for a test set
    workers: int | None = 1  # that a command may fork to decode a large one

    @classmethod
    def parse(cls, keywords: Mapping[str, Any], **needs: Any) -> "Reading":
        """Take the reading options from among `keywords`."""
        reading = cls(validated(keywords, DECLARED), **needs)
        for name in (reading.from_format, reading.pred_from):
            if name is not None and name not in FORMATS:
                raise PanopticEvalError(f"There is no format {name!r}. Read: {some(READABLE, 99)}.")
        protocol = keywords.get("protocol")
        if isinstance(protocol, str) and protocol in BENCHMARKS:
            return reading._under(protocol)
        return reading

    def _under(self, protocol: str) -> "Reading":
        reading = replace(self, benchmark=protocol)
        if BENCHMARKS[protocol].is_layered:
            for keyword in ("from_format", "pred_from"):
                name = self.options.get(keyword, protocol)
                if name != protocol:
                    reason = f" has no meaning under {protocol}, which scores only its own files."
                    raise PanopticEvalError(Phrase(Option(keyword, name), reason))
        asked = self.options.keys() & {*_CHANGE_CATEGORIES, "pred_ids", "zero"}
        if reading.for_benchmark and asked:
            reason = f" has no meaning under {protocol}, which has its own classes."
            raise PanopticEvalError(Phrase(Option(min(asked)), reason))
        return reading

    def __getattr__(self, name: str) -> Any:
        if name not in DECLARED:
            raise AttributeError(name)
        return self.options.get(name)

    def with_options(self, **changes: Any) -> "Reading":
        """None takes an option away. The values are not validated."""
        options = {**self.options, **changes}
        return replace(self, options={k: v for k, v in options.items() if v is not None})

    @property
    def format_name(self) -> str:
        if self.found is not None:
            return self.found.format_name
        return self.from_format or self.benchmark or NATIVE

    @property
    def format(self) -> Format:
        return FORMATS[self.format_name]

    @property
    def formats(self) -> list[Format]:
        """Its own and the second input's. An option need only fit one of them."""
        return [self.format, FORMATS[self.pred_from or self.other_format or self.format_name]]

    @property
    def for_benchmark(self) -> bool:
        """The files are a benchmark's own, and are read as its rules need them."""
        return self.benchmark == self.format_name

    @property
    def chooses_images(self) -> bool:
        """The protocol says which of the truth's images need a prediction."""
        return self.benchmark is not None and BENCHMARKS[self.benchmark].chooses_images

    @property
    def alters_categories(self) -> bool:
        is_asked = not self.options.keys().isdisjoint((*_CHANGE_CATEGORIES, "images"))
        return is_asked or self.crowds == "objects" or self.output_needs is not None

    def for_predictions(self) -> "Reading":
        return replace(self, unannotated=False, found=None).with_options(
            from_format=self.pred_from or self.from_format,
            gt_dir=self.pred_dir,
            suffix=self.pred_suffix or self.suffix,
            class_dir=self.pred_class_dir,
        )
