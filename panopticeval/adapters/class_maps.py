"""Outputs with a class and an instance for each pixel. Each stuff class becomes one segment.

A segment's id depends only on its class and instance, so tracks keep their ids through a video.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.runs import Runs, runs_from_pairs
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.label_values import ClassRules, divide, read_classes
from panopticeval.formats.panoptic import Panoptic, check_shape, one_image, runs_of
from panopticeval.formats.reading import InstanceZero
from panopticeval.io.arrays import as_integers
from panopticeval.io.tensors import Scan, can_scan, to_runs
from panopticeval.schema.categories import Categories, check_known
from panopticeval.typedefs import Array

MMDET_OFFSET = 1000
Void = int | Collection[int] | None
_IF_UNLABELLED = [
    Phrase("If it marks unlabelled pixels, say so with ", Option(keyword), ".")
    for keyword in ("void", "ignore_index")
]


@public
def from_pairs(
    pairs: Any, categories: Any, *, void: Void = None, zero_is_crowd: bool = False, axes: int = 2
) -> Panoptic:
    """One image of shape (..., 2), holding a category id and an instance, as in torchmetrics.

    `void` is the class, or classes, of unlabelled pixels; any other unknown class is refused.
    With `zero_is_crowd`, instance 0 of a thing is a crowd. `axes` is the most spatial axes that
    an image has: 3 for a volume.
    """
    classes, instances = pair_runs(pairs)
    classes = one_image(classes, axes)
    return by_class(
        classes, instances, Categories.of(categories).thing_flags(), void, zero_is_crowd
    )


@public
def from_divisor(
    label_map: Any,
    categories: Any,
    divisor: int = 1000,
    *,
    void: Void = None,
    zero_is_crowd: bool = False,
    bare_stuff: bool | None = None,
    axes: int = 2,
) -> Panoptic:
    """A map of category id × `divisor` + instance, as in deeplab2, where -1 is void.

    With `bare_stuff`, stuff, void and crowds are their bare class, as in Cityscapes. The other
    keywords are those of `from_pairs`; deeplab2's truth needs `void` and `zero_is_crowd`.
    """
    runs, flags = _values(label_map, divisor, axes), Categories.of(categories).thing_flags()
    things = [label for label, is_thing in flags.items() if is_thing]
    classes, instances = divide(runs.ids, int(divisor), things, bare_stuff, ImageLog(Reporter([])))
    has_crowds = zero_is_crowd or bool(bare_stuff)
    return by_class(runs._replace(ids=classes), instances, flags, [-1, *_all(void)], has_crowds)


@public
def from_mmdet(
    sem_seg: Any, categories: Any, *, ignore_index: int | None = None, join_stuff: bool = True
) -> Panoptic:
    """mmdet's `pred_panoptic_seg.sem_seg`: (1, H, W) of instance × 1000 + class.

    Class `i` is the `i`th of `categories`, which must be in the model's order, things first.
    Without `join_stuff`, each value of a stuff class is a segment, as in mmdet's metric.
    """
    flags = Categories.of(categories).thing_flags()
    if list(flags.values()) != sorted(flags.values(), reverse=True):
        raise PanopticEvalError(
            "mmdet numbers things before stuff, but these categories are in another order. "
            "List them in the order of the model's classes."
        )
    instances, classes = divided(sem_seg, MMDET_OFFSET)
    return by_class(
        instances._replace(ids=classes),
        instances.ids,
        {label: is_thing or not join_stuff for label, is_thing in enumerate(flags.values())},
        [len(flags), *_all(ignore_index)],
        category_ids=dict(enumerate(flags)),
    )


def pair_runs(pairs: Any) -> tuple[Runs, Array]:
    """Runs of classes, and each one's instance."""
    return pair_runs_of_each([pairs])[0]


def pair_runs_of_each(images: Sequence[Any]) -> list[tuple[Runs, Array]]:
    """An accelerator is waited for once for them all."""
    what = "A (category, instance) array"
    on_device = bool(images) and all(map(can_scan, images))
    if not on_device:
        images = [as_integers(pairs, what) for pairs in images]
    for pairs in images:
        shape = tuple(pairs.shape)
        if len(shape) < 2 or shape[-1] != 2:
            raise PanopticEvalError(f"{what} has spatial axes and then one of 2, not {shape}.")
        check_shape(shape[:-1])
    if on_device:
        return to_runs([Scan.of(pairs, pairs=True) for pairs in images], what)[0]
    return list(map(runs_from_pairs, images))


def divided(label_map: Any, divisor: int, axes: int = 2) -> tuple[Runs, Array]:
    """As `pair_runs`, from class × divisor + instance."""
    runs = _values(label_map, divisor, axes)
    classes, instances = np.divmod(runs.ids, int(divisor))
    return runs._replace(ids=classes), instances


def _values(label_map: Any, divisor: int, axes: int) -> Runs:
    if not isinstance(divisor, (int, np.integer)) or not 0 < divisor < 1 << 63:
        raise PanopticEvalError(f"The divisor is a positive integer, not {divisor!r}.")
    return one_image(runs_of(label_map), axes)


def by_class(
    classes: Runs,
    instances: Array,
    isthing: Mapping[int, bool],
    void: Void,
    zero_is_crowd: bool = False,
    category_ids: Mapping[int, int] | None = None,
    background: int | None = None,
) -> Panoptic:
    """`category_ids` gives each class's category, where that is not the class itself."""

    def check(labels: set[int]) -> None:
        check_known(labels, isthing, *_IF_UNLABELLED)

    instance_zero: InstanceZero = "crowd" if zero_is_crowd else "object"
    given = ClassRules(isthing, check, set(_all(void)), background, instance_zero)
    runs, segments = read_classes(classes, instances, given, ImageLog(Reporter([])))
    entries = []
    for segment_id, label, _, is_crowd in segments:
        category_id = label if category_ids is None else category_ids[label]
        entries.append({"id": segment_id, "category_id": category_id, "iscrowd": int(is_crowd)})
    return Panoptic.from_runs(runs, entries)


def _all(void: Any) -> list[int]:
    values = void.tolist() if hasattr(void, "tolist") else void
    if values is None:
        return []
    return list(values) if isinstance(values, Collection) else [values]
