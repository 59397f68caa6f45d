"""A comparison of two results as plain text."""

from __future__ import annotations

from typing import Any

from panopticeval.metrics.bootstrap import LEVEL
from panopticeval.report.plain_text import effect, interval, p_value, points, signed, table
from panopticeval.report.terminal import LISTED, extent
from panopticeval.scoring.comparison import Comparison, Delta

_COLUMNS = 80


def comparison_text(comparison: Comparison) -> str:
    """Every table gives what B gains, so that above zero is good throughout."""
    a, b = comparison.a, comparison.b
    tested = ["A", "B", "B gains", "95% interval", "p"]
    scores = [
        [key.removeprefix("metrics/"), *_tested(_row(a.metrics[key], b.metrics[key], delta))]
        for key, delta in comparison.delta.items()
    ]
    tables = [(["", *tested, ""], scores)]
    for field in comparison.slices:
        rows = [[row["value"], *_tested(row)] for row in slice_rows(comparison, field)]
        tables.append(([f"PQ by {field}", *tested, "Images", ""], rows))
    changed = [row for row in significant_first(comparison.by_category.records()) if row["delta"]]
    categories = [[row["category"], *_tested(row, False)] for row in changed[: 2 * LISTED]]
    causes = [
        [row["cause"], points(row["a"]), points(row["b"]), signed(row["delta"] and -row["delta"])]
        for row in comparison.by_cause.records()
    ]
    images = [
        [row["image_id"], effect(row["a_with_b"]), effect(row["b_with_a"]), effect(-row["delta"])]
        for row in comparison.by_image.head(LISTED).records()
        if row["delta"]
    ]
    tables += [
        (["PQ of category", *tested[:-1], "Images", ""], categories),
        (["PQ lost to", *tested[:3]], causes),
        (["Image exchanged", "A with B's", "B with A's", "B gains"], images),
    ]
    blocks = [table(*parts, columns=_COLUMNS) for parts in tables if parts[1]]
    if more := sum(map(_is_significant, changed[2 * LISTED :])):
        blocks[1 + len(comparison.slices)] += f"\n... and {more:,} more; --json lists them all"
    footer = f"{comparison.verdict}\n{comparison_facts(comparison)}\n{a.signature}"
    return "\n\n".join([*blocks, footer])


def significant_first(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: not _is_significant(row))


def slice_rows(comparison: Comparison, field: str) -> list[dict[str, Any]]:
    a, b = comparison.a.slices[field], comparison.b.slices[field]
    rows = [
        {"value": value, "images": found.images, **_row(a[value].pq, b[value].pq, found.pq)}
        for value, found in comparison.slices[field].items()
    ]
    return significant_first(rows)


def comparison_facts(comparison: Comparison) -> str:
    a, b = comparison.a, comparison.b
    kinds = "category" if a.all.n == 1 else "categories"
    return (
        f"{extent(a)}; {comparison.resamples:,} resamples of {comparison.unit}s, seed "
        f"{comparison.seed}; A is averaged over {a.all.n:,} {kinds} and B over {b.all.n:,}"
    )


def _row(a: float, b: float, delta: Delta) -> dict[str, Any]:
    return {
        "a": a,
        "b": b,
        "delta": delta.value,
        "low": delta.low,
        "high": delta.high,
        "p": delta.p,
    }


def _is_significant(row: dict[str, Any]) -> bool:
    return row["p"] is not None and row["p"] <= LEVEL


def _tested(row: dict[str, Any], with_p: bool = True) -> list[str]:
    cells = [points(row["a"]), points(row["b"]), signed(row["delta"])]
    cells += [interval(row["low"], row["high"]), *[p_value(row["p"])] * with_p]
    cells += [f"{row['images']:,}"] if "images" in row else []
    return [*cells, ("better" if row["low"] > 0 else "worse") if _is_significant(row) else ""]
