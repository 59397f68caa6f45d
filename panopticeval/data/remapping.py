"""Make the remap that leads from the class numbers in some files to the categories in use."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import FILE, N, Option, Phrase, Text
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import OutputNeeds, PredIds, Reading
from panopticeval.formats.remap import BACKGROUND, Remap, Targets
from panopticeval.io.arrays import MAX_RGB_ID
from panopticeval.schema.categories import (
    Categories,
    align_names,
    category_ids,
    is_background_name,
    place_categories,
    positions,
)

if TYPE_CHECKING:
    from panopticeval.data.references import References

_COCO_CLASSES = 80
_NO_CATEGORIES = (
    "Give the truth here: a panoptic JSON with categories, or a data.yaml.",
    Phrase("Or name the categories with ", Option("categories", FILE), "."),
)
_IN_MODELS_ORDER = Phrase("List them in the model's order with ", Option("categories", FILE), ".")


# The truth


def remapped_truth(
    dataset: Dataset, given: References | None, reading: Reading, report: Reporter
) -> Dataset:
    if not dataset.classes.categories and not (given and given.categories):
        dataset = _with_plain_names(dataset, reading)
    own = dataset.classes.categories
    if not own and not (given and given.categories):
        if _lacks_categories(dataset, reading, report):
            return _without_categories(dataset)
        remap = Remap.keeping(own)
    elif dataset.file is not None and not reading.alters_categories:
        remap = Remap.keeping(own)
    else:
        if dataset.file is not None and not own and reading.output_needs is not None:
            dataset = replace(dataset, side="pred")  # a truth would list its categories
        remap = _altered(dataset, given, reading, report)
    if reading.output_needs is None:
        remap.categories.check_isthing(report)
    is_prediction = dataset.side == "pred" and dataset.classes.joins_stuff
    is_indexed = _from_ids(dataset, reading) == "contiguous"
    remap = replace(
        remap,
        ignores_crowds=reading.crowds == "objects" or is_prediction,
        advice=_advice(reading, Option("from_ids", "raw" if is_indexed else "contiguous")),
    )
    dataset = _with_remap(dataset, remap, report)
    if dataset.classes.check is not None and dataset.side == "gt":
        dataset.classes.check(dataset)
    return dataset


def _with_plain_names(dataset: Dataset, reading: Reading) -> Dataset:
    """Shapes whose classes have only numbers are named by them."""
    if dataset.found is None or reading.format.isthing is None or not dataset.classes.used:
        return dataset
    records = [{"id": number, "name": str(number)} for number in sorted(dataset.classes.used)]
    classes = replace(dataset.classes, categories=Categories.from_records(records))
    return replace(dataset, classes=classes)


def _lacks_categories(dataset: Dataset, reading: Reading, report: Reporter) -> bool:
    """For a dataset without any: whether even their list is absent, which is then reported."""
    if dataset.file is None or reading.output_needs is not None:
        raise PanopticEvalError(
            f"{dataset.path} does not list its categories.",
            Phrase("Pass ", Option("categories", FILE), ": its JSON, data.yaml or list of names."),
        )
    if dataset.file.categories is not None:
        return False
    message = "categories is missing; is this a prediction file?"
    report(rules.WRONG_STRUCTURE, message, remedy=_NO_CATEGORIES)
    return True


def _without_categories(dataset: Dataset) -> Dataset:
    """One finding says that there are none, so every segment need not say it again."""
    segments = dataset.masks.segments
    if segments is not None:
        segments = segments.copy()
        segments.rows["category"] = -1
    return replace(dataset, masks=replace(dataset.masks, segments=segments))


def _from_ids(dataset: Dataset, reading: Reading) -> str | None:
    """As given, or as the format always has it."""
    return reading.from_ids or ("contiguous" if dataset.classes.numbering == "indices" else None)


def _altered(
    dataset: Dataset, given: References | None, reading: Reading, report: Reporter
) -> Remap:
    """Read the files' numbers; rename, merge and drop; find the things; then number the output."""
    from panopticeval.data.category_changes import CategoryChanges

    classes, used = dataset.classes, _used(dataset)
    own, wanted = _category_lists(dataset, given, reading, report)
    by_index = reading.from_ids == "contiguous"
    if own is not classes.categories and reading.from_ids is None:
        by_index = classes.numbering == "indices" or _are_indices(used, own, report)
    changes = CategoryChanges(own, own.id_by_index if by_index else {i: i for i in own.ids})
    if reading.mapping is not None:
        changes.map(reading.mapping)
    if wanted:
        changes.match(wanted, used)
    if given and not classes.categories:
        changes.drop_unevaluated(given.unevaluated)
    if dataset.file is None:
        changes.mark_background(reading, even_stuff=classes.has_background)
    needs = reading.output_needs or OutputNeeds(needs_isthing=dataset.file is None)
    is_needed = needs.needs_isthing or classes.needs_isthing
    # A mapping that joins a thing and stuff leaves a question that the format cannot answer.
    adds_more = bool(wanted) and set(own.isthing) == {reading.format.isthing}
    is_silent = dataset.found is not None and (None in own.isthing or adds_more)
    default = reading.format.isthing if is_silent else None
    changes.find_things(reading, default, is_needed=is_needed, things_only=needs.things_only)

    has_background = _has_background(dataset, changes.targets, reading)
    if classes.may_list_only_objects and dataset.side == "gt" and reading.background is None:
        has_background |= all(changes.categories.isthing)
    if has_background and not needs.things_only:
        name = reading.background or "background"
        changes.targets[BACKGROUND] = changes.add_background(name, always_marked=True)
    elif classes.has_background and changes.targets.get(0) in changes.categories.backgrounds:
        changes.targets[BACKGROUND] = changes.targets[0]
    background = None
    if reading.background is not None:
        background = changes.add_background(reading.background, always_marked=False)
    if needs.to_ids == "contiguous":
        background = None if background is None else changes.categories.index_by_id[background]
        changes.number_by_index()
    remap = Remap(
        changes.categories,
        changes.targets,
        _joined(changes.targets, classes.joins_stuff, needs.joins_stuff),
        background,
        redefines_things=not reading.options.keys().isdisjoint(("things", "stuff", "mapping")),
        retired=changes.retired,
        unmapped=changes.unmapped,
        added=frozenset(changes.added),
    )
    return _with_tracks(remap, dataset)


def _category_lists(
    dataset: Dataset, given: References | None, reading: Reading, report: Reporter
) -> tuple[Categories, Categories | None]:
    """The categories that the files' numbers stand for, and any that they are to become."""
    own, other = dataset.classes.categories, given.categories if given else None
    if not other:
        return own, None
    is_assumed = dataset.classes.numbering == "assumed" and reading.mapping is None
    is_replaced = is_assumed and not _covers(other.name_by_id, own.name_by_id)
    if not own or is_replaced or reading.from_ids is not None:
        return other, None
    if reading.categories is not None:
        return own, other
    if not own.name_by_id.items() <= other.name_by_id.items():  # they came with `images`
        remedies = (
            "Check that the inputs belong together.",
            Phrase(Option("categories"), " matches them by name."),
        )
        message = "its categories differ and were not used."
        report.about(reading.images)(rules.INPUT_UNUSED, message, remedy=remedies)
    return own, None


def _joined(targets: Targets, by_default: bool, asked: bool | None) -> frozenset[int]:
    kept = sorted(target for target in targets.values() if target is not None)
    if asked is None and not by_default:  # only where categories were merged
        return frozenset(a for a, b in itertools.pairwise(kept) if a == b)
    return frozenset(() if asked is False else kept)


# Predictions


class _Numbers(NamedTuple):
    """How the predictions' class numbers are read."""

    id_reading: str
    targets: Targets
    names: Mapping[int, str] | None = None  # of the numbers, for messages


def remapped_predictions(
    pred: Dataset, truth: Dataset, reading: Reading, report: Reporter
) -> tuple[Dataset, str]:
    """With the truth's categories; and how their numbers were read, as `Pairing` has it."""
    categories, retired = truth.categories, truth.remap.retired
    known = {i: name for i, (name, _) in retired.items()} | categories.name_by_id
    raw: Targets = {i: i for i in categories.ids}
    raw |= {i: new for i, (_, new) in retired.items()}
    records = pred.classes.categories.records
    own = {record["id"]: record["name"] for record in records if record.get("name") is not None}
    if pred.classes.numbering == "assumed" and truth.images.videos and not _covers(known, own):
        own = {}
    is_by_name = reading.pred_ids is None and bool(own) and own != known
    if is_by_name:
        numbers = _by_name(pred, truth, own, raw, report)
    else:
        numbers = _by_number(pred, truth, bool(own), raw, reading, report)
    targets, background = numbers.targets, _background(categories)
    if _has_background(pred, targets, reading) and background is not None:
        targets[BACKGROUND] = background
    merged = truth.remap.joined & {new for _, new in retired.values()}
    other_reading = "raw" if numbers.id_reading == "names" else "names"
    advice = _advice(reading, Option("pred_ids", other_reading))
    if not is_by_name and reading.pred_ids != "from-one" and _may_count_from_one(pred, truth):
        from_one = Phrase("If they count from 1, pass ", Option("pred_ids", "from-one"), ".")
        advice = (*advice, from_one)
    remap = Remap(
        categories,
        targets,
        frozenset(categories.ids) if pred.classes.joins_stuff else merged,
        truth.remap.background,
        ignores_crowds=pred.classes.joins_stuff,  # several marked so must not be joined
        labels=own if is_by_name else {},
        advice=advice,
    )
    report = report if categories else Reporter([])
    pred = _with_remap(pred, _with_tracks(remap, pred), report, numbers.names)
    return pred, numbers.id_reading


def _may_count_from_one(pred: Dataset, truth: Dataset) -> bool:
    used = pred.classes.used
    return bool(used) and set(used or ()) <= set(range(1, len(truth.categories) + 1))


def _by_name(
    pred: Dataset, truth: Dataset, own: dict[int, str], raw: Targets, report: Reporter
) -> _Numbers:
    """For predictions that list their own categories. They may use a name that was mapped."""
    former = {i: name for i, (name, _) in truth.remap.retired.items()}
    known = former | truth.categories.name_by_id
    used = _used(pred)
    found = align_names(own, known, report, only=used)
    found |= align_names(
        {i: n for i, n in own.items() if i not in found}, former, report, only=used
    )
    classes = own.keys() - set(pred.classes.categories.backgrounds)
    if truth.found and "category" in truth.found.options and len(classes) == 1:
        found[classes.pop()] = truth.categories.ids[0]  # the truth's name for it is only ours
    targets: Targets = dict.fromkeys(pred.classes.categories.backgrounds)
    targets |= {number: raw[i] for number, i in found.items()}
    return _Numbers("categories", targets, own)


def _by_number(
    pred: Dataset, truth: Dataset, has_own: bool, raw: Targets, reading: Reading, report: Reporter
) -> _Numbers:
    counted = truth.remap.unmapped or truth.categories  # indices count the unmapped ones
    if not (has_own or reading.categories or reading.pred_ids):
        _check_countable(pred, truth)
    is_of_detector = _is_results(pred) or (reading.pred_ids and pred.classes.numbering == "indices")
    if is_of_detector and truth.classes.numbering != "indices":
        counted = _as_a_model_counts(counted)
    asked = _pred_ids(pred, truth, has_own, counted, reading)
    by_index = _are_indices(_used(pred), counted, report) if asked is None else asked != "raw"
    targets = raw
    if by_index:
        targets = {index: raw[i] for index, i in counted.id_by_index.items() if i in raw}
    # A number that lands on a background that we added is a class one too high.
    unreachable = set(truth.remap.added)
    if pred.classes.has_background or pred.masks.empty is not None or _is_results(pred):
        unreachable |= _last_background(truth.categories)
    unreachable -= set(pred.classes.categories.backgrounds)  # it lists that category itself
    targets = {number: i for number, i in targets.items() if i not in unreachable}
    if asked == "from-one":
        return _Numbers(asked, {index + 1: i for index, i in targets.items()})
    return _Numbers("names", targets, counted.yaml_names) if by_index else _Numbers("raw", targets)


def _as_a_model_counts(categories: Categories) -> Categories:
    """A list of names may give index 0 to the background, but a detector gives it to a class."""
    if categories.from_names or min(categories.indices, default=0) == 0:
        return categories
    indices = positions(sorted(categories.ids, key=categories.index_by_id.__getitem__))
    return Categories.from_records(categories.records, indices)


def _check_countable(pred: Dataset, truth: Dataset) -> None:
    """Refuse bare numbers where the truth does not say what they count."""
    categories = truth.categories
    counts_from_one = not categories.from_names and min(categories.indices, default=0) > 0
    if counts_from_one and pred.classes.numbering == "indices" != truth.classes.numbering:
        raise PanopticEvalError(
            f"{pred.path} counts its classes from 0, which in {truth.path} is the background.",
            Phrase("If its 0 is the truth's first class, pass ", Option("pred_ids", "names"), "."),
            _IN_MODELS_ORDER,
            Phrase("If the model counts the background too, pass ", Option("pred_ids", "raw"), "."),
        )
    if truth.classes.numbering == "names":
        message = f"{pred.path} numbers its classes, but {truth.path} only names them."
        raise PanopticEvalError(message, _IN_MODELS_ORDER)


def _pred_ids(
    pred: Dataset, truth: Dataset, has_own: bool, counted: Categories, reading: Reading
) -> PredIds | None:
    """As given, or as the files settle it; None where only the numbers in use can tell."""
    if reading.pred_ids is not None:
        return reading.pred_ids
    if has_own and pred.file is None:
        return "raw"
    from_ids = _from_ids(pred, reading)
    if from_ids is not None:
        return "raw" if from_ids == "raw" else "names"
    return _ids_of_results(pred, truth, counted) if _is_results(pred) else None


def _is_results(pred: Dataset) -> bool:
    return pred.classes.numbering in ("results", "ultralytics")


def _ids_of_results(pred: Dataset, truth: Dataset, counted: Categories) -> PredIds | None:
    """Ultralytics' predictions.json counts classes from 1, but from 0 up to version 8.3.47.
    On COCO it gives COCO's ids."""
    used = set(pred.classes.used or ())
    classes = [i for i in counted.ids if i not in _last_background(counted)]
    from_one = {index + 1: i for index, i in counted.id_by_index.items()}
    is_alike = all(from_one.get(i) == i for i in used)
    if 0 in used or is_alike or not used <= from_one.keys():
        return None
    by_ultralytics, fits_as_ids = pred.classes.numbering == "ultralytics", used <= set(classes)
    if by_ultralytics and len(classes) != _COCO_CLASSES and (classes[0] == 0 or not fits_as_ids):
        return "from-one"
    is_coco = counted.name_by_id.get(90) == "toothbrush"
    if fits_as_ids and not is_coco and (by_ultralytics or truth.classes.numbering == "indices"):
        raise PanopticEvalError(
            f"{pred.path} has no class 0, so its classes may count from 1, as Ultralytics' do.",
            Phrase("If so, pass ", Option("pred_ids", "from-one"), "."),
            Phrase("If they are the truth's ids, pass ", Option("pred_ids", "raw"), "."),
        )
    return None


def _last_background(categories: Categories) -> set[int]:
    """A conversion adds its background after all other categories."""
    return {i for i in categories.backgrounds if i == max(categories.ids)}


def _background(categories: Categories) -> int | None:
    """The category that is marked so, or else the stuff that is named so."""
    if categories.backgrounds:
        return categories.backgrounds[0]
    for i, name, isthing in zip(categories.ids, categories.names, categories.isthing, strict=True):
        if not isthing and is_background_name(name, i):
            return i
    return None


# Both sides


def _with_remap(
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


def _advice(reading: Reading, other_ids: Option) -> tuple[Text, ...]:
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


def _used(dataset: Dataset) -> Collection[int] | None:
    segments = dataset.masks.segments
    return dataset.classes.used if segments is None else category_ids(segments)


def _are_indices(used: Collection[int] | None, categories: Categories, report: Reporter) -> bool:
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


def _has_background(dataset: Dataset, targets: Targets, reading: Reading) -> bool:
    is_zero_free = 0 not in targets and reading.void != 0
    return dataset.classes.has_background and (is_zero_free or dataset.masks.empty is not None)


def _covers(offered: Mapping[int, str], wanted: Mapping[int, str]) -> bool:
    return len(align_names(wanted, offered, Reporter([]))) == len(wanted)


def _with_tracks(remap: Remap, dataset: Dataset) -> Remap:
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
