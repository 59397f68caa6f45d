"""A benchmark's own arrays, as a metric takes them."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from panopticeval.checks.findings import PanopticEvalError, Reporter, Side
from panopticeval.core.counting import places_of
from panopticeval.core.tables import Segmentation
from panopticeval.formats import FORMATS
from panopticeval.formats.image_log import ImageLog
from panopticeval.formats.panoptic import Panoptic, as_panoptic, with_only
from panopticeval.io.arrays import as_array
from panopticeval.schema.categories import Categories, align_names, check_known
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.text import some


def _format(protocol: str) -> Any:
    return FORMATS[protocol].module


def own_categories(protocol: str) -> Categories:
    return _format(protocol).CATEGORIES


def as_images(values: Any, side: Side, protocol: str, categories: Categories) -> list[Panoptic]:
    """One image or a batch: Panoptics, or arrays as the benchmark's files hold them."""
    if isinstance(values, (list, tuple)):
        return [image for one in values for image in as_images(one, side, protocol, categories)]
    if hasattr(values, "segments_info") or not hasattr(values, "shape"):
        return [_adapted(as_panoptic(values), side, protocol, categories)]
    kind, array = _format(protocol), as_array(values)
    if array.ndim > 2 and not BENCHMARKS[protocol].has_classes:
        raise PanopticEvalError(
            f"An array of shape {array.shape} may be a batch or a volume. Pass a batch as "
            "list(array), and a volume as adapters.from_label_map(array, axes=3)."
        )
    log = ImageLog(Reporter([], side))
    arrays = array if array.ndim == kind.AXES + 1 else [array]
    return [_in_ids(kind.label(one, log), protocol, categories) for one in arrays]


def metric_categories(protocol: str, given: Any) -> Categories:
    """Those that a metric was given, or else the benchmark's own."""
    is_layered = BENCHMARKS[protocol].is_layered
    if hasattr(given, "source") and (is_layered or protocol == "bdd100k"):
        raise PanopticEvalError(
            f"A dataset does not hold all that {protocol} scores. Leave it out, and give update "
            "the benchmark's own arrays."
        )
    categories = own_categories(protocol) if given is None else Categories.of(given)
    if is_layered:
        _metric_ids(protocol, categories)
    return categories


def _scored(categories: Categories) -> list[tuple[int, str, bool | None]]:
    rows = zip(categories.memory_ids, categories.names, categories.isthing, strict=True)
    return list(itertools.compress(rows, ~categories.is_background))


@functools.lru_cache(8)
def _metric_ids(protocol: str, categories: Categories) -> dict[int, int]:
    """The metric's id for each of the benchmark's: by name if all are there, or else in order."""
    own = own_categories(protocol)
    if categories == own:
        return {i: i for i in own.ids}
    given, wanted = _scored(categories), _scored(own)
    if not BENCHMARKS[protocol].has_classes:
        given = [(i, name, wanted[0][2]) for i, name, isthing in given if isthing is not False][:1]
    own_names, their_names = ({i: name for i, name, _ in rows} for rows in (given, wanted))
    by_name = align_names(own_names, their_names, Reporter([]))
    if len(given) == len(wanted) == len(set(by_name.values())):
        given = sorted(given, key=lambda row: by_name[row[0]])
    if [row[2] for row in given] != [row[2] for row in wanted]:
        raise PanopticEvalError(
            f"The categories do not fit the {len(wanted)} of {protocol} ({some(own.names)}). Leave "
            "them out to get the benchmark's own."
        )
    ids = {theirs[0]: ours[0] for theirs, ours in zip(wanted, given, strict=True)}
    backgrounds = itertools.compress(categories.memory_ids, categories.is_background)
    return ids | dict(zip(own.backgrounds, backgrounds, strict=False))


def _in_ids(labelled: Segmentation, protocol: str, categories: Categories) -> Panoptic:
    (runs, rows, _), ids = labelled, _metric_ids(protocol, categories)
    check_known(rows["category"].tolist(), ids, "Leave the categories out.")
    entries = [{"id": i, "category_id": ids[own]} for i, own in rows[["id", "category"]].tolist()]
    return Panoptic.from_runs(runs, entries)


def _adapted(panoptic: Panoptic, side: Side, protocol: str, categories: Categories) -> Panoptic:
    """As the benchmark's own format would give it."""
    segments, runs = panoptic.segments, panoptic.runs
    if len(runs.shape) == 1 == _format(protocol).AXES:
        return Panoptic.from_runs(runs._replace(shape=(1, *runs.shape)), panoptic.segments_info)
    if protocol == "bdd100k" and side == "pred" and segments["crowd"].any():
        valid = list(itertools.compress(panoptic.segments_info, ~segments["crowd"]))
        return with_only(panoptic, valid)
    if not BENCHMARKS[protocol].is_layered:
        return panoptic
    check_known(segments["category"].tolist(), categories.memory_ids)
    own = {ours: theirs for theirs, ours in _metric_ids(protocol, categories).items()}
    classes = np.array([*(own.get(i, 0) for i in segments["category"].tolist()), 0])
    places = places_of(runs.ids, segments["id"])  # void is -1, and so takes the last class
    instances = runs._replace(ids=(places + 1) * (classes[places] > 0))
    labelled = _format(protocol).label_classified(instances, classes[places])
    return _in_ids(labelled, protocol, categories)
