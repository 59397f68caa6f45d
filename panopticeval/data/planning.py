"""Make the plan that leads from the category ids in some files to the categories in use."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from panopticeval.checks import rules
from panopticeval.checks.findings import PanopticEvalError, Reporter
from panopticeval.formats import FORMATS
from panopticeval.formats.plan import BACKGROUND, Plan, Targets
from panopticeval.formats.source import Source
from panopticeval.schema.categories import (
    Categories,
    category_ids,
    is_background_name,
    match_names,
    place_categories,
)
from panopticeval.schema.reading import PredIds, Reading
from panopticeval.text import fold

if TYPE_CHECKING:
    from panopticeval.data.references import References

_DETECTORS = ("instances", "yolo")
_COCO_CLASSES = 80
_NO_CATEGORIES = (
    "Give the truth here: a panoptic JSON with categories, or a data.yaml. "
    "Or name the categories with --categories FILE."
)


def plan_truth(
    source: Source, given: References | None, reading: Reading, report: Reporter
) -> None:
    """Set the source's plan and categories, and place the entries that it lists."""
    has_own = bool(len(source.categories))
    if not has_own and not (given and given.categories):
        if source.file is None or reading.needs_isthing is not None:
            raise PanopticEvalError(
                f"{source.path} does not list its categories. Pass --categories with the dataset's "
                "JSON or data.yaml."
            )
        if source.file.categories is None:
            message = "categories is missing; is this a prediction file?"
            report(rules.WRONG_STRUCTURE, message, remedy=_NO_CATEGORIES)
            report = Reporter([])  # one finding says so; every segment need not say it again
        plan = Plan.keeping(source.categories)
    elif source.file is not None and not reading.alters_categories:
        plan = Plan.keeping(source.categories)
    else:
        if source.file is not None and not has_own and reading.needs_isthing is not None:
            source.side = "pred"  # what is converted without categories of its own is no truth
        plan = _altered(source, given, reading, report)
    if reading.needs_isthing is None:
        plan.categories.check_isthing(report)
    if reading.crowds == "objects" or (source.side == "pred" and source.merges_stuff):
        plan = replace(plan, ignores_crowds=True)
    is_indexed = reading.from_ids == "contiguous" or (source.has_indices and not reading.from_ids)
    advice = _advice(reading, "--from-ids raw" if is_indexed else "--from-ids contiguous")
    _adopt(source, replace(plan, advice=advice), report)
    if source.check is not None and source.side == "gt":
        source.check(source)


def plan_predictions(pred: Source, truth: Source, reading: Reading, report: Reporter) -> None:
    """As `plan_truth`, towards the truth's categories."""
    categories, retired, used = truth.categories, truth.plan.retired, _used(pred)
    own = {r["id"]: r["name"] for r in pred.categories.records if r.get("name") is not None}
    known = {i: name for i, (name, _) in retired.items()} | categories.name_by_id
    raw: Targets = {i: i for i in categories.ids}
    raw |= {i: new for i, (_, new) in retired.items()}
    labels: Mapping[int, str] | None = None
    if pred.assumes_categories and truth.videos and not _covers(known, own):
        own = {}
    if reading.pred_ids is None and own and own != known:
        former = {i: name for i, (name, _) in retired.items()}
        same = {i: raw[i] for i, name in own.items() if name in (known.get(i), former.get(i))}
        others = [i for i in (own if used is None else used) if i in own and i not in same]
        found = match_names((own[i] for i in others), known, report)
        found |= match_names((own[i] for i in others if own[i] not in found), former, report)
        targets = dict.fromkeys(pred.categories.backgrounds) | same
        targets |= {i: raw[found[own[i]]] for i in others if own[i] in found}
        pred.id_reading, labels = "categories", own
    else:
        is_unsettled = not own and not (reading.categories or reading.pred_ids)
        counts_from_one = not categories.from_names and min(categories.indices, default=0) > 0
        if is_unsettled and pred.has_indices and counts_from_one and not truth.has_indices:
            raise PanopticEvalError(
                f"{pred.path} counts its classes from 0, which in {truth.path} is the background. "
                "List them in the model's order with --categories FILE. If the model counts the "
                "background too, pass --pred-ids raw."
            )
        if is_unsettled and truth.invents_ids:
            raise PanopticEvalError(
                f"{pred.path} numbers its classes, but {truth.path} only names them. List them in "
                "the model's order with --categories FILE."
            )
        asked = "raw" if own and pred.file is None and not reading.pred_ids else reading.pred_ids
        if asked is None and (reading.from_ids or pred.has_indices):
            asked = "raw" if reading.from_ids == "raw" else "names"
        counted = truth.plan.unmapped or categories
        if asked is None and reading.from_format == "instances":
            asked = _ultralytics_ids(pred, truth, counted)
        by_index = asked != "raw" if asked else _are_indices(used, counted, report)
        pred.id_reading, labels = ("names", counted.yaml_names) if by_index else ("raw", None)
        targets = (
            {n: raw[i] for n, i in _by_index(counted).items() if i in raw} if by_index else raw
        )
        # A number that lands on a background that we added is a class one too high.
        unreachable = set(truth.plan.added)
        if pred.has_background or reading.from_format in _DETECTORS:
            unreachable |= _last_background(categories)
        unreachable -= set(pred.categories.backgrounds)  # it lists that category itself
        targets = {n: i for n, i in targets.items() if i not in unreachable}
        if asked == "from-one":
            pred.id_reading, labels = asked, None
            targets = {n + 1: i for n, i in targets.items()}
    if _has_background(pred, targets, reading) and (zero := _background(truth)) is not None:
        targets[BACKGROUND] = zero
    merged = truth.plan.joined & {new for _, new in retired.values()}
    joined = frozenset(categories.ids) if pred.merges_stuff else merged
    plan = Plan(categories, targets, joined, truth.plan.background)
    # No prediction is a crowd, and several marked so must not be joined.
    plan = replace(plan, ignores_crowds=pred.merges_stuff, labels=own if labels is own else {})
    other = "--pred-ids raw" if pred.id_reading == "names" else "--pred-ids names"
    plan = replace(plan, advice=_advice(reading, other))
    _adopt(pred, _with_tracks(plan, pred), report if len(categories) else Reporter([]), labels)


def _last_background(categories: Categories) -> set[int]:
    """A conversion adds its background after all other categories."""
    return {i for i in categories.backgrounds if i == max(categories.ids)}


def _ultralytics_ids(pred: Source, truth: Source, counted: Categories) -> PredIds | None:
    """Ultralytics' predictions.json counts classes from 1, but from 0 up to version 8.3.47.
    On COCO it gives COCO's ids."""
    used = set(pred.used_categories or ())
    classes = [i for i in counted.ids if i not in _last_background(counted)]
    from_one = {index + 1: i for index, i in _by_index(counted).items()}
    is_alike = all(from_one.get(i) == i for i in used)
    if 0 in used or is_alike or not used <= from_one.keys():
        return None
    if pred.by_ultralytics and classes[0] == 0 and len(classes) != _COCO_CLASSES:
        return "from-one"
    fits_as_ids = used <= set(classes)
    if pred.by_ultralytics and not fits_as_ids:
        return "from-one" if len(classes) != _COCO_CLASSES else None
    is_coco = counted.name_by_id.get(90) == "toothbrush"
    if fits_as_ids and not is_coco and (pred.by_ultralytics or truth.has_indices):
        raise PanopticEvalError(
            f"{pred.path} has no class 0, so its classes may count from 1, as Ultralytics' do. "
            "If so, pass --pred-ids from-one. If they are the truth's ids, pass --pred-ids raw."
        )
    return None


def _background(truth: Source) -> int | None:
    """The category that is marked so, or else the stuff that is named so."""
    known = truth.categories
    stuff = (i for i, isthing in zip(known.ids, known.isthing, strict=True) if not isthing)
    named = (i for i in stuff if is_background_name(known.name_by_id[i], i))
    return next(itertools.chain(known.backgrounds, named), None)


def _advice(reading: Reading, other_ids: str) -> str:
    """For an unknown class: only the options that apply to this format and side."""
    kind = "category ids" if other_ids.endswith("raw") else "class indices"
    offered = FORMATS[reading.from_format].options
    void = " If that class is unlabelled, pass --void N." * ("void" in offered)
    ids = f" If these are {kind}, pass {other_ids}." * ("from_ids" in offered)
    return f"Check the categories.{void}{ids}"


def _adopt(
    source: Source, plan: Plan, report: Reporter, labels: Mapping[int, str] | None = None
) -> None:
    source.plan, source.categories = plan, plan.categories
    if source.segments is not None:
        places = plan.position_of
        source.segments = place_categories(
            source.segments, places, source.image_ids, report, labels
        )
        if plan.ignores_crowds:
            source.segments.rows["crowd"] = False


def _used(source: Source) -> Collection[int] | None:
    return source.used_categories if source.segments is None else category_ids(source.segments)


def _by_index(categories: Categories) -> dict[int, Any]:
    return dict(zip(categories.indices, categories.ids, strict=True))


def _are_indices(used: Collection[int] | None, categories: Categories, report: Reporter) -> bool:
    """Against a data.yaml, ids may be raw or indices of `names`; where both fit, say so."""
    names, raw, by_index = categories.yaml_names, categories.name_by_id, _by_index(categories)
    if not names:
        return False
    fitting = sorted(raw.keys() & names.keys() if used is None else used)
    not_raw, not_index = (sum(i not in known for i in fitting) for known in (raw, names))
    differing = [i for i in fitting if by_index.get(i) != i]
    if used is None and raw.keys() != by_index.keys():
        message = "its classes may be raw category ids or indices of names."
    elif differing and not not_raw and not not_index:
        i = differing[0]
        message = f"category_id {i} is {raw[i]!r} as a raw id, {names[i]!r} in names."
    else:
        return not_index < not_raw
    remedy = "Say which they are: --from-ids raw or --from-ids contiguous."
    report(rules.AMBIGUOUS_IDS, message, remedy=remedy if report.side == "gt" else None)
    return False


def _has_background(source: Source, targets: Targets, reading: Reading) -> bool:
    is_zero_free = 0 not in targets and reading.void != 0
    return source.has_background and (is_zero_free or source.empty is not None)


def _covers(offered: Mapping[int, str], wanted: Mapping[int, str]) -> bool:
    return set(map(fold, wanted.values())) <= set(map(fold, offered.values()))


def _altered(source: Source, given: References | None, reading: Reading, report: Reporter) -> Plan:
    """Read the source's ids; rename, merge and drop; find the things; then number the output."""
    from panopticeval.data import category_changes as changes

    own, other = source.categories if len(source.categories) else None, given and given.categories
    is_replaced = source.assumes_categories and reading.mapping is None
    if is_replaced and own and other and not _covers(other.name_by_id, own.name_by_id):
        own = None
    if own is not None and other and reading.categories is None and reading.from_ids is None:
        if not own.name_by_id.items() <= other.name_by_id.items():
            message = "its categories differ and were not used."
            remedy = "Check that the inputs belong together. --categories matches them by name."
            report.about(reading.images)(rules.INPUT_UNUSED, message, remedy=remedy)
        other = None
    used, by_index = _used(source), reading.from_ids == "contiguous"
    if other and (own is None or reading.from_ids is not None):
        own, other = other, None
        if not reading.from_ids:
            by_index = source.has_indices or _are_indices(used, own, report)
    assert own is not None
    state = changes.Changing(own, _by_index(own) if by_index else {i: i for i in own.ids})
    if reading.mapping is not None:
        state.map(reading.mapping)
    if other:
        state.match(other, used)
    if given and not len(source.categories):
        state.targets |= dict.fromkeys(given.unevaluated)
        state.retired |= {i: (name, None) for i, name in given.unevaluated.items()}
    is_needed = source.file is None if reading.needs_isthing is None else reading.needs_isthing
    if source.file is None:
        names = state.categories.name_by_id
        named = changes.chosen_ids(reading.things or (), names, "--things", with_all=False)
        state.mark_background(even_stuff=source.has_background, things=named)
    state.find_things(reading, is_needed=is_needed or reading.from_format == "label-maps")
    background = None
    if _has_background(source, state.targets, reading) and not reading.things_only:
        state.targets[BACKGROUND] = state.add_background(reading.background or "background", True)
    elif source.has_background and state.targets.get(0) in state.categories.backgrounds:
        state.targets[BACKGROUND] = state.targets[0]
    if reading.background is not None:
        background = state.add_background(reading.background, False)
    if reading.to_ids == "contiguous":
        background = None if background is None else state.categories.index_by_id[background]
        state.number_by_index()
    joined = _joined(state.targets, source.merges_stuff, reading.join_stuff)
    redefines = (reading.things, reading.stuff, reading.mapping) != (None, None, None)
    plan = Plan(
        state.categories, state.targets, joined, background, {}, None, redefines, state.retired
    )
    return _with_tracks(
        replace(plan, unmapped=state.unmapped, added=frozenset(state.added)), source
    )


def _joined(targets: Targets, by_default: bool, asked: bool | None) -> frozenset[int]:
    kept = sorted(target for target in targets.values() if target is not None)
    if asked is None and not by_default:  # only where categories were merged
        return frozenset(a for a, b in itertools.pairwise(kept) if a == b)
    return frozenset(() if asked is False else kept)


def _with_tracks(plan: Plan, source: Source) -> Plan:
    """In videos, a segment that the plan makes needs an id that it keeps in every frame."""
    joined = plan.joined if plan.background is None else plan.joined | {plan.background}
    if not source.videos:
        return replace(plan, joined=joined)
    listed = set() if source.segments is None else set(source.segments.rows["id"].tolist())
    spare = (i for i in itertools.count(1) if i not in listed)
    ids = {key: next(spare) for key in itertools.product(sorted(joined), (False, True))}
    for_zero = next(spare) if source.side == "pred" and 0 in listed else None
    return replace(plan, joined=joined, track_ids=ids, track_id_for_zero=for_zero)
