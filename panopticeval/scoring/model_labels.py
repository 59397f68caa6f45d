"""Which of a dataset's categories each of a model's classes stands for."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from panopticeval.calls import note_inputs
from panopticeval.checks.findings import PanopticEvalError, Reporter, refuse
from panopticeval.checks.remedies import FILE, Option, Phrase
from panopticeval.io.files import read_json
from panopticeval.schema.categories import Categories, match_names
from panopticeval.text import shown, some
from panopticeval.typedefs import StrPath

log = logging.getLogger("panopticeval")

Labels = dict[int, int | None]  # a class's category id, as a Panoptic has it; None is void
LabelRule = Literal["names", "raw", "index"]
_MEANINGS = {"index": "the categories in their order", "raw": "the truth's category ids"}
_BY_NAMES = Phrase("Pass ", Option("labels", "names"), ".")
_IF_LACKING = Phrase("If the model does lack them, pass ", Option("partial_labels", True), ".")


def resolve_labels(
    id2label: Mapping[int, str], categories: Any, rule: StrPath | None, partial: bool
) -> Labels:
    """The labels by one `LabelRule` or by a file; by names if there is no rule.

    Unless `partial`, every category needs a class, and a class without a category is left out.
    """
    known = Categories.of(categories)
    report = Reporter([])
    named = labels_by_name(id2label, known, report)
    numbered = {"index": _by_index(len(id2label), categories), "raw": _by_raw(id2label, known)}
    fitting = [
        name
        for name, labels in numbered.items()
        if not _lacking(labels, known) and not _contradicted(labels, named)
    ]
    advice = Phrase("To give each class a category yourself, pass ", Option("labels", FILE), ".")
    if fitting:
        meaning = _MEANINGS[fitting[0]]
        advice = Phrase(f"Its classes fit {meaning}: pass ", Option("labels", fitting[0]), ".")
    labels: Labels
    if rule in (None, "names"):
        if report.findings:
            raise PanopticEvalError(f"Of the model's labels, {report.findings[0].message}", advice)
        labels = dict(named)
    elif rule in numbered:
        labels = dict(numbered[str(rule)])
        if rule == "index" and not labels:
            raise PanopticEvalError(_counts(len(id2label), known), advice)
        if wrong := _contradicted(labels, named):
            name = known.names[known.memory_ids.index(labels[wrong[0]])]
            raise PanopticEvalError(
                f"The model's classes are not {_MEANINGS[str(rule)]}: its class {wrong[0]} is "
                f"{id2label[wrong[0]]!r}, and would be scored as {name!r}.",
                advice if _lacking(named, known) else _BY_NAMES,
            )
    else:
        labels = _from_file(rule, id2label, known)
    if lacking := _lacking(labels, known):
        message = f"The model has no label for {some(lacking)}."
        # Where a rule fits all classes, dropping those with other names would lower the score.
        if fitting and not (partial and rule is not None):
            raise PanopticEvalError(message, advice)
        if not labels or not partial:
            spare = [name for label, name in id2label.items() if label not in labels]
            cause = f"{message} Its labels without a category: {some(spare) or 'none'}."
            remedies = [advice, _IF_LACKING] if labels else [advice]
            raise PanopticEvalError(cause, *remedies)
        log.warning("%s Their segments count as missed.", message)
    return dict.fromkeys(id2label) | labels if partial else labels


def labels_by_name(
    id2label: Mapping[int, str], categories: Categories, report: Reporter
) -> dict[int, int]:
    found = match_names(id2label.values(), categories.name_by_memory_id, report)
    return {int(label): found[name] for label, name in id2label.items() if name in found}


def labels_by_index(count: int, categories: Any) -> dict[int, int]:
    """For a model of `count` classes, of which class `i` is the `i`th category."""
    if not (labels := _by_index(count, categories)):
        counts = _counts(count, Categories.of(categories))
        remedy = Phrase("Give each class its category id, with ", Option("labels"), ".")
        raise PanopticEvalError(counts, remedy)
    return labels


def fits_by_index(count: int, categories: Any) -> bool:
    return bool(_by_index(count, categories))


def _counts(classes: int, categories: Categories) -> str:
    count = len(categories.yaml_names or categories)
    return f"The model has {classes} classes, but there are {count} categories."


def _by_index(count: int, categories: Any) -> dict[int, int]:
    """Empty unless there are `count` categories. A model may lack the background."""
    known = Categories.of(categories)
    if known.from_names:
        fits = count == max(known.yaml_names) + 1
        return {index: index for index in known.indices if fits and index < count}
    is_listed = isinstance(categories, (list, tuple))
    ids = [record["id"] for record in known.records] if is_listed else known.ids
    if count != len(ids):
        ids = [i for i in ids if i not in known.backgrounds]
    return dict(enumerate(ids)) if count == len(ids) else {}


def _by_raw(id2label: Mapping[int, str], categories: Categories) -> dict[int, int]:
    pairs = zip(categories.ids, categories.memory_ids, strict=True)
    return {raw: own for raw, own in pairs if raw in id2label}


def _lacking(labels: Mapping[int, int | None], categories: Categories) -> list[str]:
    matched = set(labels.values())
    rows = zip(categories.ids, categories.memory_ids, categories.names, strict=True)
    return [n for raw, own, n in rows if own not in matched and raw not in categories.backgrounds]


def _contradicted(labels: Mapping[int, int | None], named: Mapping[int, int]) -> list[int]:
    """The classes whose names are those of other categories, unless they are rare.

    A few are allowed because shortened names can collide: ADE20K has two kinds of screen.
    """
    shared = sorted(labels.keys() & named.keys())
    wrong = [label for label in shared if labels[label] != named[label]]
    swapped = [label for label in wrong if labels[label] in named.values()]
    return wrong if 20 * len(wrong) > len(shared) or len(swapped) > 1 else []


def _from_file(path: Any, id2label: Mapping[int, str], categories: Categories) -> Labels:
    """A JSON object from a class's number or name to a category's name, raw id or null; or a
    list of those, in the order of the classes."""
    if not isinstance(path, (str, os.PathLike)) or not Path(path).is_file():
        raise PanopticEvalError(
            Phrase(Option("labels"), f" is names, raw, index or a JSON file, not {path!r}.")
        )
    note_inputs(lambda: [path])
    report = Reporter([], file=path)
    given = read_json(path, report)
    if isinstance(given, list):
        given = {str(label): value for label, value in enumerate(given)}
    if not isinstance(given, dict):
        raise PanopticEvalError(f'{path} must give classes their categories: {{"0": "person"}}.')
    own_id = dict(zip(categories.ids, categories.memory_ids, strict=True))
    names = [value for value in given.values() if isinstance(value, str)]
    raw_id = match_names(names, categories.name_by_id, report)
    refuse(report.findings)
    labels: Labels = {}
    for key, value in given.items():
        classes = [label for label in id2label if str(label) == key]
        classes = classes or [label for label, name in id2label.items() if name == key]
        if not classes:
            raise PanopticEvalError(f"{path}: the model has no class {key!r}.")
        raw = raw_id.get(value) if isinstance(value, str) else value
        if value is not None and (type(raw) is not int or raw not in own_id):
            raise PanopticEvalError(f"{path}, class {key!r}: {shown(value)} is no category.")
        labels |= dict.fromkeys(classes, None if raw is None else own_id[raw])
    return labels
