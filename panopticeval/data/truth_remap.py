"""Make the remap that leads from the class numbers in a truth's files to its categories."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import TYPE_CHECKING

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.checks.remedies import FILE, Option, Phrase
from panopticeval.data.remapping import (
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
from panopticeval.formats.dataset import Dataset
from panopticeval.formats.images import other_keys
from panopticeval.formats.reading import OutputNeeds, Reading
from panopticeval.formats.remap import BACKGROUND, Remap, Targets
from panopticeval.schema.categories import (
    Categories,
)
from panopticeval.schema.coco import ARBITRARY_ORDER_KEY

if TYPE_CHECKING:
    from panopticeval.data.references import References

_NO_CATEGORIES = (
    "Give the truth here: a panoptic JSON with categories, or a data.yaml.",
    Phrase("Or name the categories with ", Option("categories", FILE), "."),
)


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
    is_indexed = declared_ids(dataset, reading) == "contiguous"
    remap = replace(
        remap,
        ignores_crowds=reading.crowds == "objects" or is_prediction,
        advice=unknown_class_advice(
            reading, Option("from_ids", "raw" if is_indexed else "contiguous")
        ),
    )
    dataset = _with_order_noted(with_remap(dataset, remap, report), given, reading)
    if dataset.classes.check is not None and dataset.side == "gt":
        dataset.classes.check(dataset)
    return dataset


def _with_order_noted(dataset: Dataset, given: References | None, reading: Reading) -> Dataset:
    """Outputs keep `extra`, so a copy knows that no model counts its classes as it does."""
    classes = dataset.classes
    if reading.categories is not None:
        is_arbitrary = False
    elif given and given.categories and (not classes.categories or reading.from_ids):
        is_arbitrary = bool(given.extra.get(ARBITRARY_ORDER_KEY))  # they came with `images`
        if is_arbitrary and classes.numbering == "indices" and reading.from_ids is None:
            raise ask_for_order(dataset.path, reading.images, Option("from_ids", "contiguous"))
    elif dataset.file is not None:
        is_arbitrary = dataset.file.has_arbitrary_order
    else:
        is_arbitrary = classes.numbering == "names" or bool(dataset.extra.get(ARBITRARY_ORDER_KEY))
    extra = other_keys(dataset.extra, (ARBITRARY_ORDER_KEY,))
    if is_arbitrary:
        extra[ARBITRARY_ORDER_KEY] = True
    return replace(dataset, extra=extra)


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


def _altered(
    dataset: Dataset, given: References | None, reading: Reading, report: Reporter
) -> Remap:
    """Read the files' numbers; rename, merge and drop; find the things; then number the output."""
    from panopticeval.data.category_changes import CategoryChanges

    classes, used = dataset.classes, used_classes(dataset)
    own, wanted = _category_lists(dataset, given, reading, report)
    by_index = reading.from_ids == "contiguous"
    if own is not classes.categories and reading.from_ids is None:
        by_index = classes.numbering == "indices" or are_indices(used, own, report)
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

    has_background = needs_background(dataset, changes.targets, reading)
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
    return with_tracks(remap, dataset)


def _category_lists(
    dataset: Dataset, given: References | None, reading: Reading, report: Reporter
) -> tuple[Categories, Categories | None]:
    """The categories that the files' numbers stand for, and any that they are to become."""
    own, other = dataset.classes.categories, given.categories if given else None
    if not other:
        return own, None
    is_assumed = dataset.classes.numbering == "assumed" and reading.mapping is None
    is_replaced = is_assumed and not has_every_name(other.name_by_id, own.name_by_id)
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
