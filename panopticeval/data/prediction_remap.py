"""Make the remap that leads from predicted class numbers to the truth's categories."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import Option, Phrase
from panopticeval.data.remapping import (
    IN_MODELS_ORDER,
    are_indices,
    ask_for_order,
    declared_ids,
    has_every_name,
    needs_background,
    unknown_class_advice,
    used_classes,
    with_remap,
    with_tracks,
)
from panopticeval.data.results_lists import Meanings, class_readings, last_background
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.reading import PredIds, Reading
from panopticeval.formats.remap import BACKGROUND, Remap, Targets
from panopticeval.schema.categories import (
    Categories,
    align_names,
    is_background_name,
    positions,
)
from panopticeval.schema.coco import ARBITRARY_ORDER_KEY

_COCO_CLASSES = 80
_MODELS_PLACES = ("from-one", "from-zero-or-one")
_IF_READ_AS = {
    "raw": "If they are the truth's ids, pass ",
    "from-one": "If they count from 1, as in Ultralytics from 8.3.50 on, pass ",
    "names": "If they count from 0, as in Ultralytics up to 8.3.47, pass ",
}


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
    if pred.classes.numbering == "assumed" and truth.images.videos and not _knows(truth, own):
        own = {}
    is_by_name = reading.pred_ids is None and bool(own) and own != known
    if is_by_name:
        numbers = _by_name(pred, truth, own, raw, report)
    else:
        numbers = _by_number(pred, truth, bool(own), raw, reading, report)
    targets, background = numbers.targets, _background(categories)
    if needs_background(pred, targets, reading) and background is not None:
        targets[BACKGROUND] = background
    merged = truth.remap.joined & {new for _, new in retired.values()}
    other_reading = "raw" if numbers.id_reading == "names" else "names"
    advice = unknown_class_advice(reading, Option("pred_ids", other_reading))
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
    pred = with_remap(pred, with_tracks(remap, pred), report, numbers.names)
    return pred, numbers.id_reading


def _knows(truth: Dataset, names: Mapping[int, str]) -> bool:
    """Whether the truth has all these names, before or after its mapping."""
    former = [name for name, _ in truth.remap.retired.values()]
    offered = dict(enumerate([*truth.categories.names, *former]))
    return has_every_name(offered, names)


def _may_count_from_one(pred: Dataset, truth: Dataset) -> bool:
    used = pred.classes.used
    return bool(used) and set(used or ()) <= set(range(1, len(truth.categories) + 1))


def _by_name(
    pred: Dataset, truth: Dataset, own: dict[int, str], raw: Targets, report: Reporter
) -> _Numbers:
    """For predictions that list their own categories. They may use a name that was mapped."""
    former = {i: name for i, (name, _) in truth.remap.retired.items()}
    known = former | truth.categories.name_by_id
    used = used_classes(pred)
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
    by_index = are_indices(used_classes(pred), counted, report) if asked is None else asked != "raw"
    targets = raw
    if by_index:
        targets = {index: raw[i] for index, i in counted.id_by_index.items() if i in raw}
    # A number that lands on a background that we added is a class one too high.
    unreachable = set(truth.remap.added)
    if pred.classes.has_background or pred.masks.empty is not None or _is_results(pred):
        unreachable |= last_background(truth.categories)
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
            IN_MODELS_ORDER,
            Phrase("If the model counts the background too, pass ", Option("pred_ids", "raw"), "."),
        )
    if truth.classes.numbering == "names":
        message = f"{pred.path} numbers its classes, but {truth.path} only names them."
        raise PanopticEvalError(message, IN_MODELS_ORDER)
    # A model that gives ids learnt them from this copy. One that gives places had its own list.
    gives_places = pred.classes.numbering in ("indices", *_MODELS_PLACES)
    if gives_places and truth.extra.get(ARBITRARY_ORDER_KEY):
        is_from_zero = pred.classes.numbering == "indices" or 0 in (pred.classes.used or ())
        way = "names" if is_from_zero else "from-one"
        raise ask_for_order(pred.path, truth.path, Option("pred_ids", way))


def _pred_ids(
    pred: Dataset, truth: Dataset, has_own: bool, counted: Categories, reading: Reading
) -> PredIds | None:
    """As given, or as the files settle it; None where only the numbers in use can tell."""
    if reading.pred_ids is not None:
        return reading.pred_ids
    if has_own and pred.file is None:
        return "raw"
    from_ids = declared_ids(pred, reading)
    if from_ids is not None:
        return "raw" if from_ids == "raw" else "names"
    return _ids_of_results(pred, truth, counted) if _is_results(pred) else None


def _is_results(pred: Dataset) -> bool:
    return pred.classes.numbering in ("results", *_MODELS_PLACES)


def _ids_of_results(pred: Dataset, truth: Dataset, counted: Categories) -> PredIds | None:
    """Ultralytics' predictions.json counts classes from 1, but from 0 up to version 8.3.47.
    On COCO it gives COCO's ids."""
    used = set(pred.classes.used or ())
    if pred.classes.numbering == "from-zero-or-one":
        readings = class_readings(used, counted)
        _check_agreement(pred, readings)
        if "names" in readings:
            return "names"
    classes = [i for i in counted.ids if i not in last_background(counted)]
    from_one = {index + 1: i for index, i in counted.id_by_index.items()}
    is_alike = all(from_one.get(i) == i for i in used)
    if 0 in used or is_alike or not used <= from_one.keys():
        return None
    are_places, fits_as_ids = pred.classes.numbering in _MODELS_PLACES, used <= set(classes)
    if are_places and len(classes) != _COCO_CLASSES and (classes[0] == 0 or not fits_as_ids):
        return "from-one"
    is_coco = counted.name_by_id.get(90) == "toothbrush"
    if fits_as_ids and not is_coco and (are_places or truth.classes.numbering == "indices"):
        raise PanopticEvalError(
            f"{pred.path} has no class 0, so its classes may count from 1, as Ultralytics' do.",
            Phrase("If so, pass ", Option("pred_ids", "from-one"), "."),
            Phrase("If they are the truth's ids, pass ", Option("pred_ids", "raw"), "."),
        )
    return None


def _check_agreement(pred: Dataset, readings: Mapping[PredIds, Meanings]) -> None:
    """Refuse where two ways to count both fit, and give a number different classes."""
    for number in sorted(pred.classes.used or ()):
        names = sorted({meanings[number] for meanings in readings.values()})
        if len(names) > 1:
            doubt = f"class {number} may be {names[0]!r} or {names[1]!r}"
            cause = f"{pred.path} does not show how it counts: {doubt}."
            remedies = [Phrase(_IF_READ_AS[way], Option("pred_ids", way), ".") for way in readings]
            raise PanopticEvalError(cause, *remedies)


def _background(categories: Categories) -> int | None:
    """The category that is marked so, or else the stuff that is named so."""
    if categories.backgrounds:
        return categories.backgrounds[0]
    for i, name, isthing in zip(categories.ids, categories.names, categories.isthing, strict=True):
        if not isthing and is_background_name(name, i):
            return i
    return None
