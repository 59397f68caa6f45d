"""What the page says of each example, and the counts behind its filters."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from panopticeval.core.tables import codes_of
from panopticeval.metrics.causes import CAUSES, MISSED, OUTLINE
from panopticeval.metrics.errors import OUTCOMES
from panopticeval.metrics.evaluation import Evaluation, slices_of
from panopticeval.metrics.pq import exact_sums
from panopticeval.metrics.suspects import SUSPICIONS
from panopticeval.metrics.variants import SIZES
from panopticeval.report.faults import Faults, Verdict
from panopticeval.report.gallery import OUTCOME_WORDS, WORDS
from panopticeval.report.plain_text import cost as cost_text
from panopticeval.text import printable
from panopticeval.typedefs import Array

Slices = dict[str, tuple[list[str], Array]]  # by field: its values, and each image's place there


def slice_codes(evaluation: Evaluation) -> Slices:
    found = {}
    for field in evaluation.sliced_fields:
        images = slices_of(evaluation.attributes[field])
        codes = np.empty(len(evaluation.overlaps.image_ids), np.int64)
        for code, places in enumerate(images.values()):
            codes[places] = code
        found[field] = list(images), codes
    return found


def cells_of(
    faults: Faults, evaluation: Evaluation, slices: Slices
) -> tuple[dict[str, list[Any]], Array]:
    """A row for each combination of the filters' values that occurs, with its number of segments
    and their cost; and each faulty segment's row. So the page can count what it does not show."""
    segments, ids = faults.segments, list(map(str, evaluation.categories.ids))
    columns: dict[str, tuple[Any, Array]] = {
        "model": (["A", "B", "only A", "only B"], faults.model + 2 * faults.is_alone),
        "category": (ids, segments["category"]),
        "outcome": (OUTCOMES, segments["outcome"]),
        "cause": (CAUSES, segments["cause"]),
        "size": (SIZES, segments["size"]),
        "confusion": (
            ["", *(f"{ids[g]} {ids[p]}" for g, p in faults.confusions)],
            faults.confusion,
        ),
    }
    for at, (values, codes) in enumerate(slices.values()):
        columns[f"by{at}"] = list(map(str, range(len(values)))), codes[segments["image"]]
    cell = codes_of(*(codes for _, codes in columns.values()))
    first, counts = np.zeros(cell.max(initial=-1) + 1, np.int64), np.bincount(cell)
    first[cell] = np.arange(len(cell))
    cells = {k: [names[c] for c in codes[first].tolist()] for k, (names, codes) in columns.items()}
    costs = exact_sums(cell, segments["cost"], len(first)).tolist()
    return cells | {"segments": counts.tolist(), "cost": [float(f"{c:.7g}") for c in costs]}, cell


def fault_card(
    segments: Array, confused: tuple[int, int] | None, evaluation: Evaluation
) -> dict[str, Any]:
    verdicts, names = list(map(Verdict._make, segments.tolist())), evaluation.categories.names
    first, last = verdicts[0], verdicts[-1]
    title = f"{names[first.category]}: {WORDS[first.cause]}"
    if confused:
        title = f"{names[confused[0]]} predicted as {names[confused[1]]}"
    facts = [f"costs {cost_text(math.fsum(verdict.cost for verdict in verdicts))} PQ"]
    if len(verdicts) == 1 and first.cause != OUTLINE:
        facts.append(OUTCOME_WORDS[OUTCOMES[first.outcome]])
    facts += [f"IoU {first.iou:.2f}"] if first.cause < MISSED else []
    facts += [f"score {last.score:.2f}"] if math.isfinite(last.score) else []
    return _card(title, facts, first, evaluation) | {"key": CAUSES[first.cause]}


def suspect_card(
    segments: Array, suspicion: int, truth: Array, evaluation: Evaluation
) -> dict[str, Any]:
    """`truth` holds the rows of the image's truth."""
    pred, names = Verdict._make(segments[0].tolist()), evaluation.categories.names
    name, facts = names[pred.category], [f"score {pred.score:.2f}"]
    if SUSPICIONS[suspicion] == "other_name":
        labelled = truth[pred.partner - 1]
        title = f"{name}, labelled {names[labelled['category']]}"
        facts += [f"IoU {pred.iou:.2f}", f"truth id {labelled['id']}"]
    else:
        title = f"{name}, {'on void' if SUSPICIONS[suspicion] == 'on_void' else 'not labelled'}"
    return _card(title, facts, pred, evaluation)


def _card(title: str, facts: list[str], first: Verdict, evaluation: Evaluation) -> dict[str, Any]:
    image = f"image {evaluation.overlaps.image_ids[first.image]}"
    return {"title": printable(title), "facts": printable(" · ".join([*facts, image]))}
