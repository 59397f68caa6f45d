"""The steps that `truth_remap` and `prediction_remap` share."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import FILE, N, Option, Phrase, Text
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import Reading
from panopticeval.formats.remap import Remap, Targets
from panopticeval.io.arrays import MAX_RGB_ID
from panopticeval.schema.categories import (
    Categories,
    align_names,
    category_ids,
    place_categories,
)

IN_MODELS_ORDER = Phrase("List them in the model's order with ", Option("categories", FILE), ".")


def ask_for_order(numbered: Path, copy: Path, same_order: Option) -> PanopticEvalError:
    """For places in a model's list of names, against a copy whose order of classes is ours."""
    return PanopticEvalError(
        f"{numbered} numbers its classes, but {copy} was made from files that only name them.",
        IN_MODELS_ORDER,
        Phrase("If the model was trained on this copy, pass ", same_order, "."),
    )


def declared_ids(dataset: Dataset, reading: Reading) -> str | None:
    """As given, or as the format always has it."""
    return reading.from_ids or ("contiguous" if dataset.classes.numbering == "indices" else None)


def with_remap(
    dataset: Dataset, remap: Remap, report: Reporter, names: Mapping[int, str] | None = None
) -> Dataset:
    """Also places the categories of the segments that a JSON lists."""
    segments = dataset.masks.segments
    if segments is not None:
        ids = dataset.images.ids
        segments = place_categories(segments, remap.position_of, ids, report, names)
        if remap.ignores_crowds:
            segments.rows["crowd"] = False
    return replace(dataset, remap=remap, masks=replace(dataset.masks, segments=segments))


def unknown_class_advice(reading: Reading, other_ids: Option) -> tuple[Text, ...]:
    """For an unknown class: only the options that apply to this format and side."""
    advice: list[Text] = ["Check the categories."]
    if "void" in reading.format.options:
        advice.append(Phrase("If that class is unlabelled, pass ", Option("void", N), "."))
    # Whoever asked for indices may have been told to, and must not be sent back.
    was_advised = other_ids.value == "raw" and other_ids.keyword in reading.options
    if "from_ids" in reading.format.options and not was_advised:
        kind = "category ids" if other_ids.value == "raw" else "class indices"
        advice.append(Phrase(f"If these are {kind}, pass ", other_ids, "."))
    return tuple(advice)


def used_classes(dataset: Dataset) -> Collection[int] | None:
    segments = dataset.masks.segments
    return dataset.classes.used if segments is None else category_ids(segments)


def are_indices(used: Collection[int] | None, categories: Categories, report: Reporter) -> bool:
    """Against a data.yaml, numbers may be raw ids or indices of `names`; where both fit, say so."""
    names, raw, by_index = categories.yaml_names, categories.name_by_id, categories.id_by_index
    if not names:
        return False
    numbers = sorted(raw.keys() & names.keys() if used is None else used)
    not_raw = sum(number not in raw for number in numbers)
    not_index = sum(number not in names for number in numbers)
    differing = [number for number in numbers if by_index.get(number) != number]
    if used is None and raw.keys() != by_index.keys():
        message = "its classes may be raw category ids or indices of names."
    elif differing and not not_raw and not not_index:
        i = differing[0]
        message = f"category_id {i} is {raw[i]!r} as a raw id, {names[i]!r} in names."
    else:
        return not_index < not_raw
    choices = Option("from_ids", "raw"), " or ", Option("from_ids", "contiguous")
    remedy = Phrase("Say which they are: ", *choices, ".")
    report(rules.AMBIGUOUS_IDS, message, remedy=remedy if report.side == "gt" else None)
    return False


def needs_background(dataset: Dataset, targets: Targets, reading: Reading) -> bool:
    is_zero_free = 0 not in targets and reading.void != 0
    return dataset.classes.has_background and (is_zero_free or dataset.masks.empty is not None)


def has_every_name(offered: Mapping[int, str], wanted: Mapping[int, str]) -> bool:
    return len(align_names(wanted, offered, Reporter([]))) == len(wanted)


def with_tracks(remap: Remap, dataset: Dataset) -> Remap:
    """In videos, a segment that the remap makes needs an id that it keeps in every frame."""
    joined = remap.joined if remap.background is None else remap.joined | {remap.background}
    if not dataset.images.videos:
        return replace(remap, joined=joined)
    segments = dataset.masks.segments
    listed = set() if segments is None else set(segments.rows["id"].tolist())
    # Where no JSON lists the ids, most formats number their segments from 1 as they read.
    numbers = itertools.count(MAX_RGB_ID, -1) if segments is None else itertools.count(1)
    spare = (number for number in numbers if number not in listed)
    ids = {key: next(spare) for key in itertools.product(sorted(joined), (False, True))}
    for_zero = next(spare) if dataset.side == "pred" and 0 in listed else None
    return replace(remap, joined=joined, track_ids=ids, track_id_for_zero=for_zero)
