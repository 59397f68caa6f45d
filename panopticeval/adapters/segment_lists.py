"""Outputs with an id map and a list of segments, which stay as they are listed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from panopticeval.adapters.class_maps import by_class, divided
from panopticeval.calls import public
from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Refused, Reporter, refuse
from panopticeval.core.counting import measure
from panopticeval.formats.panoptic import Panoptic, one_image, runs_of
from panopticeval.io.arrays import as_array, as_integers
from panopticeval.schema.categories import Categories, check_known
from panopticeval.scoring.model_labels import labels_by_name
from panopticeval.typedefs import Array

_COLLISION = (
    "id {} was given to different objects, whose pixels cannot be told apart again. With "
    "label_ids_to_fuse, transformers rewinds its id counter after a fused segment."
)
_REMEDY = (
    "Post-process with label_ids_to_fuse=set(), and pass the stuff category ids to "
    "from_transformers as fuse=."
)


@public
def from_transformers(
    output: Mapping[str, Any],
    labels: Mapping[int, int | None] | None = None,
    *,
    fuse: Collection[int] = (),
) -> Panoptic:
    """One image of `post_process_panoptic_segmentation`: Mask2Former, OneFormer, DETR or EoMT.

    It also reads `post_process_instance_segmentation`; of its binary maps, the one with the higher
    score lies on top. Except for EoMT, transformers does not crop padding, so for a padded batch
    use `from_queries`.

    `labels` gives each `label_id` its category id, or None for void; by default they are the
    same. The segments of each category in `fuse` are joined.
    """
    try:
        pixels, listed = output["segmentation"], list(output["segments_info"])
        ids, classes = (
            [as_integers(entry[key], f"An entry's {key}").item() for entry in listed]
            for key in ("id", "label_id")
        )
    except (KeyError, TypeError, IndexError):
        raise PanopticEvalError(
            "from_transformers takes one image's dict from post_process_panoptic_segmentation: "
            "segmentation, and segments_info whose entries have id and label_id."
        ) from None
    if _is_binary_maps(pixels, ids):
        pixels, visible = _painted(pixels, listed)
        listed, ids, classes = ([own[at] for at in visible] for own in (listed, ids, classes))
    runs = one_image(runs_of(pixels), 2)
    _check_collisions(listed, ids, classes)
    if labels is not None:
        check_known(classes, labels, "To count it as void, map it to None in labels.")
    # EoMT, instance output and an empty output have void -1 and number from 0.
    shift = int(0 in ids or runs.ids.min() < 0)
    entries: dict[int, dict[str, Any]] = {}
    leaders: dict[int, int] = {}
    moves: dict[int, int] = {}
    for entry, given, label in zip(listed, ids, classes, strict=True):
        old, category = given + shift, label if labels is None else labels[label]
        if category is None:
            moves[old] = 0
        elif category in fuse and leaders.setdefault(category, old) != old:
            moves[old] = leaders[category]
        else:
            kept = {key: value for key, value in entry.items() if key != "label_id"}
            entries.setdefault(old, {**kept, "id": old, "category_id": category})
    return Panoptic.from_runs(runs._replace(ids=runs.ids + shift).remap(moves), entries.values())


@public
def match_labels(id2label: Mapping[int, str], categories: Any) -> dict[int, int]:
    """The category id of each of a model's labels that names one of `categories` (COCO dicts or
    a dataset): exactly, or else ignoring case, outer spaces and Unicode form."""
    report = Reporter([])
    labels = labels_by_name(id2label, Categories.of(categories), report)
    refuse(report.findings)
    return labels


@public
def from_detectron2(panoptic_seg: Any, metadata: Any, *, join_stuff: bool = True) -> Panoptic:
    """An output's `panoptic_seg`, with or without its segment list, in the dataset's raw ids.

    `metadata` is the dataset's entry in `MetadataCatalog`. Without a list, a stuff class is one
    segment; or, without `join_stuff`, each of its values is, as in detectron2's evaluator.
    """
    if not isinstance(panoptic_seg, (tuple, list)) or len(panoptic_seg) != 2:
        raise PanopticEvalError("from_detectron2 takes output['panoptic_seg'], which is a pair.")
    pixels, listed = panoptic_seg
    things, stuff = (
        {contiguous: raw for raw, contiguous in getattr(metadata, name, {}).items()}
        for name in ("thing_dataset_id_to_contiguous_id", "stuff_dataset_id_to_contiguous_id")
    )
    advice = "Check the metadata's thing_ and stuff_dataset_id_to_contiguous_id."
    if listed is None:
        raw_ids = stuff | things
        if not raw_ids or not hasattr(metadata, "label_divisor"):
            raise PanopticEvalError(f"Without a segment list, label_divisor is needed. {advice}")
        classes, instances = divided(pixels, metadata.label_divisor)
        check_known(measure(classes).ids.tolist(), {-1, *raw_ids}, advice)
        isthing = {label: label in things or not join_stuff for label in raw_ids}
        return by_class(classes, instances, isthing, -1, category_ids=raw_ids)

    def with_raw_id(entry: Any) -> Any:
        if not isinstance(entry, Mapping) or entry.get("isthing") is None:
            return entry
        # Things and stuff may be numbered apart, so one contiguous id can stand for two classes.
        raw_ids, label = things if entry["isthing"] else stuff, int(entry.get("category_id", -1))
        check_known([label], raw_ids, advice)
        return {**entry, "category_id": raw_ids[label]}

    return Panoptic(pixels, map(with_raw_id, listed))


def _is_binary_maps(pixels: Any, ids: list[int]) -> bool:
    """A plane for each entry, numbered from 0. An id map with only the id 0 holds no 1."""
    if getattr(pixels, "ndim", None) != 3 or ids != list(range(len(pixels))):
        return False
    return len(ids) > 1 or bool((pixels == 1).any())


def _painted(planes: Any, listed: list[Any]) -> tuple[Array, list[int]]:
    """The id map, with -1 for void, and the planes that show in it."""
    stack = as_array(planes)
    if not ((stack == 0) | (stack == 1)).all() or not all("score" in entry for entry in listed):
        raise PanopticEvalError(
            "A segmentation with three axes must be the binary maps of one image, each with a "
            "score. Read a batch image by image."
        )
    ids = np.full(stack.shape[1:], -1, np.int32)
    # From the bottom up. Of equal scores the earlier lies on top, as in `from_masks`.
    for at in sorted(range(len(stack)), key=lambda at: (float(listed[at]["score"]), -at)):
        ids[stack[at] == 1] = at
    return ids, [at for at in measure(runs_of(ids)).ids.tolist() if at >= 0]


def _check_collisions(listed: list[Any], ids: list[int], classes: list[int]) -> None:
    first: dict[int, int] = {}
    collided = set()
    for at, segment_id in enumerate(ids):
        earlier = first.setdefault(segment_id, at)
        fused = listed[at].get("was_fused") and listed[earlier].get("was_fused")
        if earlier != at and not (fused and classes[earlier] == classes[at]):
            collided.add(segment_id)
    if collided:
        report = Reporter([], "pred")
        for segment_id in sorted(collided):
            message = _COLLISION.format(segment_id)
            report(rules.REPEATED_SEGMENT_ID, message, None, segment_id, _REMEDY)
        raise Refused(report.findings)
