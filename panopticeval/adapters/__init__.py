"""Readers of other tools' model outputs. The submodules named after a tool stand in for its
evaluator, and only they import it."""

from panopticeval.adapters.class_maps import from_divisor, from_mmdet, from_pairs
from panopticeval.adapters.instance_maps import (
    from_label_map,
    from_masks,
    label_map_categories,
    score_label_maps,
)
from panopticeval.adapters.queries import from_queries
from panopticeval.adapters.segment_lists import from_detectron2, from_transformers, match_labels
from panopticeval.adapters.training_loops import flat_metrics, without_repeats
from panopticeval.formats.panoptic import as_panoptic as from_result

__all__ = [
    "flat_metrics",
    "from_detectron2",
    "from_divisor",
    "from_label_map",
    "from_masks",
    "from_mmdet",
    "from_pairs",
    "from_queries",
    "from_result",
    "from_transformers",
    "label_map_categories",
    "match_labels",
    "score_label_maps",
    "without_repeats",
]
