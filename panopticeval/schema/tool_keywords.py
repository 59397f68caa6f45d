"""The options of `convert` and `fuse`, beyond those that say how to read."""

from typing import Annotated, Literal

from typing_extensions import TypedDict

from panopticeval.schema.deferred import Limits
from panopticeval.schema.keywords import Help
from panopticeval.schema.options import ThresholdKeywords
from panopticeval.typedefs import StrPath


class ToIdsKeyword(TypedDict, total=False):
    to_ids: Annotated[
        Literal["raw", "contiguous"], Help("Keep category ids, or number from 0.  [default: raw]")
    ]


class ConversionKeywords(ToIdsKeyword, ThresholdKeywords, total=False):
    data_yaml: Annotated[StrPath | None, Help("Also write a data.yaml for the result.", "FILE")]
    things_only: Annotated[bool, Help("Drop the stuff.")]
    merge_stuff: Annotated[
        bool | None,
        Help("One segment for each stuff category.  [default: unless the source lists segments]"),
    ]
    results: Annotated[bool, Help("--to instances: write a bare results list.")]
    predictions: Annotated[
        bool, Help("SRC holds predictions.  [default: if it lists no categories]")
    ]


class FusionKeywords(TypedDict, total=False):
    confidence_threshold: Annotated[
        float, Limits(allow_inf_nan=False), Help("Drop instances that score less.  [default: 0.5]")
    ]
    overlap_threshold: Annotated[
        float,
        Limits(ge=0, le=1),
        Help("Drop an instance if better ones cover more than this share.  [default: 0.5]"),
    ]
    stuff_area_limit: Annotated[
        int, Limits(ge=0, le=1 << 53), Help("Drop stuff with fewer pixels.  [default: 4096]")
    ]
