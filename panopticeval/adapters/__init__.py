"""Readers of other tools' model outputs. The submodules named after a tool stand in for its
evaluator, and only they import it."""

from panopticeval.adapters.class_maps import from_divisor, from_mmdet, from_pairs
from panopticeval.adapters.segment_lists import from_detectron2, from_transformers, match_labels
from panopticeval.data.panoptic import as_panoptic as from_result

__all__ = [
    "from_detectron2",
    "from_divisor",
    "from_mmdet",
    "from_pairs",
    "from_result",
    "from_transformers",
    "match_labels",
]
