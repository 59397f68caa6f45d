"""What the page says of each example, suspect and image, and the counts behind its filters."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from panopticeval.core.tables import codes_of
from panopticeval.metrics.causes import CAUSES, MISSED, OUTLINE
from panopticeval.metrics.errors import OUTCOMES, Errors
from panopticeval.metrics.evaluation import Evaluation, slices_of
from panopticeval.metrics.pq import exact_sums
from panopticeval.metrics.suspects import SUSPICIONS
from panopticeval.metrics.variants import SIZES
from panopticeval.report.faults import Faults, Verdict
from panopticeval.report.gallery import OUTCOME_WORDS, WORDS
from panopticeval.report.listing import ImageName, Listing, listing_of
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
    image = printable(str(evaluation.overlaps.image_ids[first.image]))
    return {
        "title": printable(title),
        "facts": " · ".join([*facts, f"image {image}"]),
        "key": CAUSES[first.cause],
        "image": image,
    }


def suspect_listing(errors: Errors, images: Sequence[ImageName], room: int) -> Listing:
    """Every suspect, whatever its score and size. The page makes the cuts."""
    found, overlaps = errors.suspected, errors.evaluation.overlaps
    pred, names = overlaps.pred.rows[found.rows], errors.evaluation.categories.names
    partner, iou = (column[found.rows + len(overlaps.gt.rows)] for column in errors.partners)
    is_renamed = found.suspicion == SUSPICIONS.index("other_name")
    columns = {
        "image": overlaps.pred.images[found.rows],
        "suspicion": found.suspicion,
        "confidence": np.floor(100 * found.confidence + 1e-9),
        "solid": found.is_solid,
        "id": pred["id"],
        "category": pred["category"],
        "area": pred["area"].astype(int),
        "score": pred["score"].round(4),
        "labelled": np.where(is_renamed, errors.column("category")[partner], -1),
        "labelled_id": errors.column("id")[partner] * is_renamed,
        "iou": np.where(is_renamed, iou.round(4), 0),
    }
    return listing_of(columns, images, room, suspicion=SUSPICIONS, category=names, labelled=names)


def image_listing(
    ranked: Mapping[int, Mapping[str, Any]], images: Sequence[ImageName], room: int
) -> Listing:
    """`ranked` has the rows of a model's or a comparison's `by_image`, by their image's place."""
    values, effects, causes = [], [], []
    for row in ranked.values():
        if "delta" in row:
            gain = f"B {'gains' if row['delta'] < 0 else 'loses'} {cost_text(abs(row['delta']))} PQ"
            is_mixed = row["a_with_b"] * row["b_with_a"] > 0
            values.append(row["delta"])
            effects.append("mixed" if is_mixed else gain if row["delta"] else "no effect")
        else:
            shares = [row[cause] for cause in CAUSES]
            values.append(row["cost"])
            effects.append(f"costs {cost_text(row['cost'])} PQ")
            causes.append(shares.index(max(shares)) if row["cost"] else -1)
    columns = {
        "image": np.array(list(ranked)),
        "value": np.array(values).round(10),
        "effect": np.array(effects),
        **({"cause": np.array(causes)} if causes else {}),
    }
    return listing_of(columns, images, room, cause=WORDS)
