"""Results as plain text."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from panopticeval.checks.findings import Finding, describe
from panopticeval.schema.metric_table import METRICS, VIDEO
from panopticeval.scoring.result import Result, Slice
from panopticeval.text import counted, printable

if TYPE_CHECKING:
    from panopticeval.scoring.comparison import Comparison, Delta
    from panopticeval.scoring.tune import Tuning

GROUPS = {"": "All", "_things": "Things", "_stuff": "Stuff"}
KINDS = {True: "thing", False: "stuff", None: "-"}
_LISTED = 5
_READINGS = {
    "raw": "raw category ids",
    "names": "indices of names",
    "categories": "its own categories, by name",
}
_VARIANTS = ("small", "medium", "large", "boundary", "agnostic")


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
    text = result_text(shown) if isinstance(shown, Result) else comparison_text(shown)
    return with_notices(text, shown.notices)


def with_notices(text: str, notices: Sequence[Finding]) -> str:
    return f"{text}\n\nNotices:\n{describe(notices)}" if notices else text


def result_text(result: Result, *, per_class: bool = False) -> str:
    blocks = [_classes(result)] if per_class else []
    blocks += [table(["", "PQ", "SQ", "RQ", "N"], quality_rows(result)), *further_blocks(result)]
    blocks += [_groups(result)] if result.groups else []
    blocks += [_slices(field, values) for field, values in result.slices.items()]
    blocks += _errors(result.details) if "errors" in result.details else []
    return "\n\n".join([*blocks, f"{facts(result)}\n{result.signature}"])


def comparison_text(comparison: Comparison) -> str:
    a, b = comparison.a, comparison.b
    scores = [
        [key.removeprefix("metrics/"), *_tested(a.metrics[key], b.metrics[key], delta)]
        for key, delta in comparison.delta.items()
    ]
    ours, theirs = a.slices, b.slices
    slices = {
        field: [
            [
                value,
                *_tested(ours[field][value].pq, theirs[field][value].pq, found.pq),
                found.images,
            ]
            for value, found in values.items()
        ]
        for field, values in comparison.slices.items()
    }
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
        *(([f"PQ by {k}", *columns, "95% interval", "p", "Images"], v) for k, v in slices.items()),
        (["PQ lost to", *columns], causes),
        (["PQ of category", *columns, "95% interval", "Images"], categories),
        (["PQ lost in image", *columns], images),
    )
    footer = f"{comparison.verdict}\n{comparison_facts(comparison)}\n{a.signature}"
    return "\n\n".join([*(table(*parts) for parts in tables if parts[1]), footer])


def tuning_text(tuning: Tuning) -> str:
    rows = [
        ["As predicted", points(tuning.before), ""],
        ["Tuned", points(tuning.after), signed(tuning.after - tuning.before)],
        ["On held-out images", points(tuning.held_out), signed(tuning.held_out - tuning.before)],
    ]
    best = "" if tuning.min_score is None else f"--min-score {tuning.min_score} "
    best += f"--min-area {tuning.min_area}"
    lines = [f"Best: {best}, which drops {counted(tuning.dropped, 'segment')}."]
    if tuning.dropped and tuning.held_out <= tuning.before:
        lines.append("The gain does not hold on images that it was not tuned on.")
    lines += [counted(tuning.images, "image"), tuning.signature]
    return "\n".join([table(["", "PQ", "Gain"], rows), "", *lines])


def _tested(a: float, b: float, delta: Delta) -> list[str]:
    change = [points(a), points(b), signed(delta.value)]
    return [*change, interval(delta.low, delta.high), p_value(delta.p)]


def _groups(result: Result) -> str:
    rows = [[name, *map(percent, group[:3]), group.n] for name, group in result.groups.items()]
    return table(["Group", "PQ", "SQ", "RQ", "N"], rows)


def _slices(field: str, slices: dict[str, Slice]) -> str:
    keys = {"PQ": "PQ", "SQ": "SQ", "RQ": "RQ", "Things": "PQ_things", "Stuff": "PQ_stuff"}
    rows = [
        [value, *(percent(metrics.get(f"metrics/{key}")) for key in keys.values()), images]
        for value, (images, metrics) in slices.items()
    ]
    return table([field, *keys, "Images"], rows)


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
    labels = GROUPS | {f"_{name}": name.title() for name in _VARIANTS}
    thresholds = (key.partition("@")[2] for key in metrics if key.startswith("metrics/PQ@"))
    labels |= {f"@{threshold}": f"IoU > {threshold}" for threshold in thresholds}
    return [
        [
            label,
            *(percent(metrics[f"metrics/{name}{suffix}"]) for name in ("PQ", "SQ", "RQ")),
            metrics.get(f"metrics/categories{suffix}", ""),
        ]
        for suffix, label in labels.items()
        if f"metrics/RQ{suffix}" in metrics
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
