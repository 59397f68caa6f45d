"""Results as plain text."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from panopticeval.checks.findings import describe
from panopticeval.schema.metric_table import METRICS, VIDEO
from panopticeval.scoring.result import Result
from panopticeval.text import counted, printable

if TYPE_CHECKING:
    from panopticeval.scoring.compare import Comparison

GROUPS = {"": "All", "_things": "Things", "_stuff": "Stuff"}
KINDS = {True: "thing", False: "stuff", None: "-"}
_LISTED = 5
_READINGS = {
    "raw": "raw category ids",
    "names": "indices of names",
    "categories": "its own categories, by name",
}
_VARIANTS = {"_small": "Small", "_medium": "Medium", "_large": "Large", "_boundary": "Boundary"}


def percent(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{100 * value:.1f}"


def signed(value: float | None) -> str:
    """A difference in points, with one more digit than a score since it is often small."""
    return "-" if value is None or math.isnan(value) else f"{100 * value:+.2f}"


def points(value: float | None) -> str:
    return signed(value).removeprefix("+")


def cost(value: float) -> str:
    """In points, to two significant digits at least: an image of thousands costs very little."""
    zeros = -math.floor(math.log10(abs(100 * value))) if value else 0
    return f"{100 * value:.{min(max(2, zeros + 1), 6)}f}"


def p_value(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.{3 + 2 * (value < 0.001)}f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> str:
    """Aligned columns: the first `text_columns` to the left, the rest to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def line(row: list[str]) -> str:
        pads = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        return "  ".join(
            cell + pad if at < text_columns else pad + cell
            for at, (cell, pad) in enumerate(zip(row, pads, strict=True))
        ).rstrip()

    return "\n".join(map(line, cells))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    shown = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in shown)


def text_of(shown: Any) -> str:
    """A result or a comparison, followed by its notices."""
    text = result_text(shown) if isinstance(shown, Result) else comparison_text(shown)
    return f"{text}\n\nNotices:\n{describe(shown.notices)}" if shown.notices else text


def result_text(result: Result, *, per_class: bool = False) -> str:
    blocks = [_classes(result)] if per_class else []
    blocks += [table(["", "PQ", "SQ", "RQ", "N"], quality_rows(result)), *further_blocks(result)]
    blocks += _errors(result.details) if "errors" in result.details else []
    return "\n\n".join([*blocks, f"{facts(result)}\n{result.signature}"])


def comparison_text(comparison: Comparison) -> str:
    a, b = comparison.a, comparison.b
    scores = [
        [
            *(key.removeprefix("metrics/"), points(a.metrics[key]), points(b.metrics[key])),
            *(signed(delta.value), interval(delta.low, delta.high), p_value(delta.p)),
        ]
        for key, delta in comparison.delta.items()
    ]
    causes = [[row["cause"], *_change(row)] for row in comparison.by_cause.records()]
    categories = [
        [row["category"], *_change(row), interval(row["low"], row["high"]), row["images"]]
        for row in comparison.by_category.head(2 * _LISTED).records()
        if row["delta"]
    ]
    images = [
        [
            row["image_id"],
            cost(row["a"]),
            cost(row["b"]),
            "+" * (row["delta"] > 0) + cost(row["delta"]),
        ]
        for row in comparison.by_image.head(_LISTED).records()
        if row["delta"]
    ]
    columns = ["A", "B", "B - A"]
    tables = (
        (["", *columns, "95% interval", "p"], scores),
        (["PQ lost to", *columns], causes),
        (["PQ of category", *columns, "95% interval", "Images"], categories),
        (["PQ lost in image", *columns], images),
    )
    footer = f"{comparison.verdict}\n{comparison_facts(comparison)}\n{a.signature}"
    return "\n\n".join([*(table(*parts) for parts in tables if parts[1]), footer])


def _change(row: dict[str, Any]) -> list[str]:
    return [points(row["a"]), points(row["b"]), signed(row["delta"])]


def interval(low: float | None, high: float | None) -> str:
    return "-" if signed(low) == "-" else f"{signed(low)} to {signed(high)}"


def comparison_facts(comparison: Comparison) -> str:
    a, b = comparison.a, comparison.b
    return (
        f"{_extent(a)}; {comparison.resamples:,} resamples of {comparison.unit}s, seed "
        f"{comparison.seed}; A is averaged over {a.all.n:,} categories and B over {b.all.n:,}"
    )


def _errors(details: dict[str, Any]) -> list[str]:
    sizes = details["errors_by_size"]
    causes = [
        [cause, points(share), *(points(size[cause]) for size in sizes)]
        for cause, share in details["errors"].items()
    ]
    costs = [size["cost"] for size in sizes]
    total = None if None in details["errors"].values() else math.fsum(costs)
    causes.append(["total", *map(points, (total, *costs))])
    confusions = [
        [row["gt_category"], row["pred_category"], row["segments"], cost(row["cost"])]
        for row in details["confusions"][:_LISTED]
    ]
    images = [
        [row["image_id"], max(details["errors"], key=row.get), cost(row["cost"])]
        for row in details["worst_images"][:_LISTED]
        if row["cost"]
    ]
    tables = (
        (["PQ lost to", "All", *(size["size"].title() for size in sizes)], causes, 1),
        (["Truth", "Predicted as", "Segments", "PQ lost"], confusions, 2),
        (["Image", "Main cause", "PQ lost"], images, 2),
    )
    return [table(*parts) for parts in tables if parts[1]]


def quality_rows(result: Result) -> list[list[Any]]:
    """A label, PQ, SQ, RQ and the number of categories, for each group and variant."""
    metrics = result.metrics
    labels = GROUPS | _VARIANTS
    thresholds = (key.partition("@")[2] for key in metrics if key.startswith("metrics/PQ@"))
    labels |= {f"@{threshold}": f"IoU > {threshold}" for threshold in thresholds}
    return [
        [
            label,
            *(percent(metrics[f"metrics/{name}{suffix}"]) for name in ("PQ", "SQ", "RQ")),
            metrics.get(f"metrics/categories{suffix}", ""),
        ]
        for suffix, label in labels.items()
        if f"metrics/PQ{suffix}" in metrics
    ]


def further_blocks(result: Result) -> list[str]:
    values = {key.removeprefix("metrics/"): value for key, value in result.metrics.items()}
    blocks = []
    if "VPQ" in values:
        windows = [key[3:] for key in values if key.startswith("VPQ@")]
        rows = [
            [f"Window {window[1:]}" if window else "Mean"]
            + [percent(values[f"VPQ{group}{window}"]) for group in ("", "_things", "_stuff")]
            for window in (*windows, "")
        ]
        blocks.append(table(["", "VPQ", "Things", "Stuff"], rows))
    lines = [
        "   ".join(f"{name} {percent(values[name])}" for name in names)
        for names in (metric.keys for metric in (*METRICS.values(), VIDEO))
        if names and names[0] in values
    ]
    return blocks + ["\n".join(lines)] * bool(lines)


def _classes(result: Result) -> str:
    extras = list(next((row.extra for row in result.per_class), ()))
    background = result.details.get("background", ())
    rows = [
        [
            *(row.name, "background" if row.id in background else KINDS[row.isthing], row.id),
            *map(percent, (row.pq, row.sq, row.rq)),
            *(row.tp, row.fp, row.fn),
            *(percent(row.extra[key]) for key in extras),
        ]
        for row in result.per_class
    ]
    return table(["Category", "Kind", "Id", "PQ", "SQ", "RQ", "TP", "FP", "FN", *extras], rows, 2)


def _extent(result: Result) -> str:
    videos = f" in {result.details['videos']:,} videos" if "videos" in result.details else ""
    return f"{counted(result.images, 'image')}{videos}"


def facts(result: Result) -> str:
    parts = [_extent(result)]
    if repeats := result.details.get("repeats"):
        parts.append(f"{counted(repeats, 'repeat')} counted once")
    if reading := result.details.get("pred_ids"):
        parts.append(f"predictions read as {_READINGS[reading]}")
    low, high = result.details.get("size_edges") or (None, None)
    if low is not None:
        parts.append(f"small is up to {low:,.10g} pixels, large above {high:,.10g}")
    return "; ".join(parts)
