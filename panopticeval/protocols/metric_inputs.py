"""A benchmark's own arrays, as a metric takes them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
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
from panopticeval.schema.options import Options
from panopticeval.schema.protocol_table import BENCHMARKS
from panopticeval.text import some


def _format(protocol: str) -> Any:
    return FORMATS[protocol].module


def own_categories(protocol: str) -> Categories:
    return _format(protocol).CATEGORIES


def as_images(values: Any, side: Side, options: Options, categories: Categories) -> list[Any]:
    """One image or a batch: Panoptics, or arrays as the benchmark's files hold them."""
    protocol = options.protocol
    if isinstance(values, (list, tuple)):
        return [image for one in values for image in as_images(one, side, options, categories)]
    if BENCHMARKS[protocol].windows:  # its files are panoptic ones
        return [values]
    names = getattr(_format(protocol), "MAPS", None)
    is_panoptic = hasattr(values, "segments_info") or not hasattr(values, "shape")
    if names and isinstance(values, Mapping):
        return _from_maps(values, side, protocol, categories)
    if names and (BENCHMARKS[protocol].is_layered or not is_panoptic):
        raise PanopticEvalError(
            f"Under {protocol}, {side} is a dict of arrays, with keys from {', '.join(names)}."
        )
    if is_panoptic and "tracking" in options.metrics:
        raise PanopticEvalError(f"Tracking needs arrays as the files of {protocol} hold them.")
    if is_panoptic:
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


def _from_maps(
    given: Mapping[str, Any], side: Side, protocol: str, categories: Categories
) -> list[Panoptic]:
    """Other keys, such as a data loader's photograph, are passed over."""
    kind, log = _format(protocol), ImageLog(Reporter([], side))
    maps = {name: as_array(given[name]) for name in kind.MAPS if name in given}
    images = [maps]
    if maps and all(array.ndim == kind.AXES + 1 for array in maps.values()):
        lengths = {len(array) for array in maps.values()}
        if len(lengths) > 1:
            raise PanopticEvalError(f"The arrays of {side} hold different numbers of images.")
        images = [{name: maps[name][at] for name in maps} for at in range(lengths.pop())]
    return [_in_ids(kind.label(image, log), protocol, categories) for image in images]


def check_kind(options: Options, *, is_video: bool) -> None:
    """Refuse a metric of images for what needs videos, and the other way round."""
    benchmark = BENCHMARKS[options.protocol]
    if is_video and not (benchmark.windows or benchmark.has_tracking):
        raise PanopticEvalError(f"The protocol {options.protocol} scores no videos.")
    if not is_video and (benchmark.windows or "tracking" in options.metrics):
        asked = options.protocol if benchmark.windows else "Tracking"
        raise PanopticEvalError(f"{asked} needs each frame's video. Use VideoPanopticQuality.")


def metric_categories(protocol: str, given: Any) -> Categories:
    """Those that a metric was given, or else the benchmark's own."""
    is_layered = BENCHMARKS[protocol].is_layered
    if BENCHMARKS[protocol].windows:
        return Categories.of(() if given is None else given)
    if protocol == "phenobench" and given is not None:
        raise PanopticEvalError(f"{protocol} has its own classes. Leave the categories out.")
    if hasattr(given, "source") and (is_layered or protocol in ("bdd100k", "pastis")):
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
    entries = [
        {"id": i, "category_id": ids[own], "iscrowd": is_crowd}
        for i, own, is_crowd in rows[["id", "category", "crowd"]].tolist()
    ]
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
