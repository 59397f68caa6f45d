"""Arrays that hold objects: a label map with a number for each, or a stack of their masks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from typing_extensions import Unpack

from panopticeval.adapters.class_maps import by_class, pair_runs
from panopticeval.calls import public
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.core.counting import measure
from panopticeval.core.runs import Runs
from panopticeval.core.tables import unused_id
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.label_values import ObjectRules, read_objects, values_in
from panopticeval.formats.panoptic import Panoptic, check_shape, one_image, runs_of
from panopticeval.formats.reading import Binary, Zero
from panopticeval.io.arrays import as_array, as_integers
from panopticeval.schema.categories import BACKGROUND_KEY, Categories, check_known
from panopticeval.schema.options import ScoringKeywords
from panopticeval.scoring.result import Result
from panopticeval.scoring.streaming.image_metric import PanopticQuality
from panopticeval.typedefs import Array, Record


@public
def label_map_categories(*names: str) -> list[Record]:
    """Things with these names and the ids 1, 2 and so on, then the background, with id 0."""
    things = [
        {"id": i, "name": name, "isthing": 1} for i, name in enumerate(names or ["object"], 1)
    ]
    return [*things, {"id": 0, "name": "background", "isthing": 0, BACKGROUND_KEY: 1}]


@public
def from_label_map(
    label_map: Any,
    categories: Any = None,
    *,
    classes: Any = None,
    zero: Zero = "background",
    void: int | None = None,
    binary: Binary | None = None,
    axes: int = 2,
) -> Panoptic:
    """A map in which each object has its own number, as Cellpose and StarDist return.

    0 is background: an object that is invented there is a false positive. With `zero="void"` it
    is unlabelled, and such an object is excused. `categories` are by default those of
    `label_map_categories()`. With several things, `classes` is a map of category ids, in which
    0 is outside the objects; a thing's pixels that have no number are a crowd. A volume
    needs `axes=3`. `void` is the value, or the class, of unlabelled pixels.

    A map with one value in separate blobs needs `binary`: "connected" makes each blob an object,
    and "whole" makes them one.
    """
    known = Categories.of(label_map_categories() if categories is None else categories)
    if classes is None:
        return _of_one_category(_runs(label_map, axes), known, zero, void, binary)
    maps = as_integers(classes, "classes"), as_integers(label_map, "A label map")
    if maps[0].shape != maps[1].shape:
        raise PanopticEvalError(f"classes has shape {maps[0].shape}, not {maps[1].shape}.")
    labels, instances = pair_runs(np.stack([one.astype(np.int64, copy=False) for one in maps], -1))
    isthing, background = known.thing_flags(), _background(known, zero)
    unclassed = [] if void is None else [void]
    if 0 in isthing and 0 not in _backgrounds(known):
        background = None
    elif background == 0:  # an object of that class has none, so the background needs another
        background = min(isthing) - 1
        unclassed.append(0)
    else:
        unclassed.append(0)
    category_ids = {label: label for label in isthing}
    if background is not None and background not in isthing:
        isthing[background], category_ids[background] = False, 0
    labels = one_image(labels, axes)
    return by_class(labels, instances, isthing, unclassed, True, category_ids, background)


def _of_one_category(
    runs: Runs,
    categories: Categories,
    zero: Zero,
    void: int | None,
    binary: Binary | None,
    others_are_numbered: bool = False,
) -> Panoptic:
    background = _background(categories, zero)
    if binary not in (None, "connected", "whole"):
        raise PanopticEvalError(f'binary is "connected" or "whole", not {binary!r}.')
    things = [category for category, isthing in categories.thing_flags().items() if isthing]
    if len(things) != 1:
        raise PanopticEvalError(
            f"There are {len(things)} thing categories, not one.",
            Phrase("Pass ", Option("classes"), ", a map of each pixel's category id."),
        )
    lowest = int(np.where(runs.ids == void, 0, runs.ids).min())
    if lowest < 0:
        raise PanopticEvalError(f"The label map holds {lowest}, but objects count up from 1.")
    given = ObjectRules(things[0], background, void, binary, lambda: others_are_numbered)
    return Panoptic.from_runs(*read_objects(runs, given, ImageLog(Reporter([]))))


@public
def score_label_maps(
    *,
    gt: Any,
    pred: Any,
    category: str = "object",
    zero: Zero = "background",
    void: int | None = None,
    binary: Binary | None = None,
    axes: int = 2,
    **options: Unpack[ScoringKeywords],
) -> Result:
    """The objects' PQ from two label maps of one category, or from two lists of such arrays.

    The maps are read by `from_label_map`. `options` are those of `score`.
    """
    thing, background = label_map_categories(category)
    categories = Categories.of([thing] if zero == "void" else [thing, background])
    metric = PanopticQuality(categories.records, **options)
    gts, preds = (maps if _is_list_of_maps(maps, axes) else [maps] for maps in (gt, pred))
    if len(gts) != len(preds):
        raise PanopticEvalError(f"There are {len(gts)} maps in gt, but {len(preds)} in pred.")

    def read(maps: Sequence[Any]) -> Iterator[Panoptic]:
        # As in a folder: where some maps number their objects, a lone value is one object.
        all_runs = [_runs(one, axes) for one in maps]
        is_numbered = any(len(set(values_in(runs)) - {0, void}) > 1 for runs in all_runs)
        for runs in all_runs:
            yield _of_one_category(runs, categories, zero, void, binary, is_numbered)

    for image_id, (truth, guess) in enumerate(zip(read(gts), read(preds), strict=True)):
        metric.update(pred=guess, gt=truth, image_id=image_id)
    return metric.compute(sync=False)


@public
def from_masks(
    masks: Any,
    labels: Any,
    categories: Any,
    *,
    scores: Any = None,
    iscrowd: Any = None,
    zero: Zero | None = None,
) -> Panoptic:
    """One image's binary masks, (N, H, W) or (N, 1, H, W), with a category id for each.

    Things lie over stuff, and the masks of a stuff category are joined. Other overlaps need
    `scores`, and the higher lies on top. Pixels in no mask are background if `categories` have
    one, and otherwise void. Categories without any stuff need a background or `zero="void"`.
    """
    known, stack = Categories.of(categories), _binary(masks)
    isthing = known.thing_flags()
    if zero is None:
        zero = "background" if known.backgrounds or all(isthing.values()) else "void"
    background = _background(known, zero)
    columns = {"category_id": as_integers(labels, "labels")}
    for key, values in (("score", scores), ("iscrowd", iscrowd)):
        if values is not None:
            columns[key] = as_array(values).astype(float if key == "score" else int)
    for key, column in columns.items():
        if column.shape != (len(stack),):
            raise PanopticEvalError(f"{len(stack)} masks need one {key} each, not {column.shape}.")
    if not np.isfinite(columns.get("score", 0)).all():
        raise PanopticEvalError("scores must be finite numbers.")
    given = [{key: c[at].item() for key, c in columns.items()} for at in range(len(stack))]
    check_known((entry["category_id"] for entry in given), isthing)
    ranks = [(isthing[entry["category_id"]], entry.get("score", 0)) for entry in given]
    ids = np.zeros(stack.shape[1:], np.int32)
    entries: dict[tuple[int, int], Record] = {}
    for at in sorted(range(len(stack)), key=ranks.__getitem__, reverse=True):
        group = (given[at]["category_id"], at if ranks[at][0] else -1)
        segment_id = entries.setdefault(group, {"id": at + 1, **given[at]})["id"]
        if scores is None:
            for other in np.unique(ids[stack[at]]).tolist():
                if other not in (0, segment_id) and ranks[other - 1] == ranks[at]:
                    raise PanopticEvalError(
                        f"The masks {other - 1} and {at} overlap. Pass scores=, and the higher "
                        "will lie on top."
                    )
        ids[stack[at] & (ids == 0)] = segment_id
    runs = runs_of(ids)
    present = set(measure(runs).ids.tolist())
    visible = [entry for entry in entries.values() if entry["id"] in present]
    return _on_background(runs, sorted(visible, key=lambda entry: entry["id"]), background)


def _runs(label_map: Any, axes: int) -> Runs:
    if str(getattr(label_map, "dtype", "")).endswith("bool"):
        label_map = as_array(label_map).view(np.uint8)
    return one_image(runs_of(label_map), axes)


def _background(categories: Categories, zero: Zero) -> int | None:
    """The category id of the pixels outside every object; None for void."""
    if zero not in ("background", "void"):
        raise PanopticEvalError(f'zero is "background" or "void", not {zero!r}.')
    if zero == "void":
        return None
    if not categories.backgrounds:
        raise PanopticEvalError(
            "The pixels outside the objects are background, but the categories have none. Use "
            'adapters.label_map_categories, or add a stuff category with "isbackground": 1.',
            Phrase("If those pixels are unlabelled, pass ", Option("zero", "void"), "."),
        )
    return _backgrounds(categories)[0]


def _backgrounds(categories: Categories) -> list[int]:
    return [categories.memory_ids[categories.ids.index(raw)] for raw in categories.backgrounds]


def _on_background(runs: Runs, entries: list[Record], background: int | None) -> Panoptic:
    if background is None or runs.ids.all():
        return Panoptic.from_runs(runs, entries)
    own = (entry["id"] for entry in entries if entry["category_id"] == background)
    if (segment_id := next(own, None)) is None:
        segment_id = unused_id({entry["id"] for entry in entries})
        entries = [*entries, {"id": segment_id, "category_id": background}]
    return Panoptic.from_runs(runs.remap({0: segment_id}), entries)


def _is_list_of_maps(maps: Any, axes: int) -> bool:
    if not isinstance(maps, Sequence):
        return False
    return not maps or as_array(maps[0]).ndim >= axes


def _binary(masks: Any) -> Array:
    stack = as_array([as_array(mask) for mask in masks] if isinstance(masks, list) else masks)
    if stack.ndim == 4 and stack.shape[1] == 1:
        stack = stack[:, 0]
    if stack.ndim != 3:
        raise PanopticEvalError(f"masks must be (N, H, W) or (N, 1, H, W), not {stack.shape}.")
    check_shape(stack.shape[1:])
    if stack.dtype == bool:
        return stack
    inside = stack != 0
    if not any(np.array_equal(inside, stack == value) for value in (1, 255)):
        raise PanopticEvalError(
            f"masks must hold 0 and 1, or 0 and 255, but run from {stack.min()} to {stack.max()}. "
            "Compare probabilities with a threshold, and crop any padding."
        )
    return inside
