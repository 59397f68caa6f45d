"""Results as plain text."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from panopticeval.checks.findings import Finding, describe
from panopticeval.metrics.bootstrap import LEVEL
from panopticeval.schema.metric_table import METRICS, VIDEO
from panopticeval.scoring.result import Result, Slice
from panopticeval.text import counted, printable

if TYPE_CHECKING:
    from panopticeval.scoring.comparison import Comparison, Delta
    from panopticeval.scoring.tune import Tuning

GROUPS = {"": "All", "_things": "Things", "_stuff": "Stuff"}
KINDS = {True: "thing", False: "stuff", None: "-"}
_LISTED = 5
_COLUMNS = 80
_SHORT_NAME = 16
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


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    text_columns: int = 1,
    columns: float = math.inf,
) -> str:
    """Aligned columns: the first `text_columns` to the left, the rest to the right.

    A first cell that would push its row past `columns` gets a line of its own.
    """
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    room = max(_SHORT_NAME, columns - sum(widths[1:]) - 2 * len(widths[1:]))
    widths[0] = max((width for row in cells if (width := _width(row[0])) <= room), default=0)

    def line(row: list[str]) -> str:
        if _width(row[0]) > room:
            return f"{row[0]}\n{line(['', *row[1:]])}"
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
    blocks += [table(["Group", "PQ", "SQ", "RQ", "N"], group_rows(result))] if result.groups else []
    blocks += [_slices(field, values) for field, values in result.slices.items()]
    blocks += _errors(result.details) if "errors" in result.details else []
    return "\n\n".join([*blocks, f"{facts(result)}\n{result.signature}"])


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
    categories = [[row["category"], *_tested(row, False)] for row in changed[: 2 * _LISTED]]
    causes = [
        [row["cause"], points(row["a"]), points(row["b"]), signed(row["delta"] and -row["delta"])]
        for row in comparison.by_cause.records()
    ]
    images = [
        [row["image_id"], cost(row["a"]), cost(row["b"]), "+" * (gain > 0) + cost(gain)]
        for row in comparison.by_image.head(_LISTED).records()
        if (gain := -row["delta"])
    ]
    tables += [
        (["PQ of category", *tested[:-1], "Images", ""], categories),
        (["PQ lost to", *tested[:3]], causes),
        (["PQ lost in image", *tested[:3]], images),
    ]
    blocks = [table(*parts, columns=_COLUMNS) for parts in tables if parts[1]]
    if more := sum(map(_is_significant, changed[2 * _LISTED :])):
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


def group_rows(result: Result) -> list[list[Any]]:
    return [[name, *map(percent, group[:3]), group.n] for name, group in result.groups.items()]


def _slices(field: str, slices: dict[str, Slice]) -> str:
    keys = {"PQ": "PQ", "SQ": "SQ", "RQ": "RQ", "Things": "PQ_things", "Stuff": "PQ_stuff"}
    if any("metrics/bPQ" in own.metrics for own in slices.values()):  # nuclei are all things
        keys = {key: key for key in ("PQ", "SQ", "RQ", "bPQ")}
    rows = [
        [value, *(percent(metrics.get(f"metrics/{key}")) for key in keys.values()), images]
        for value, (images, metrics) in slices.items()
    ]
    return table([field, *keys, "Images"], rows)


def interval(low: float | None, high: float | None) -> str:
    return "-" if signed(low) == "-" else f"{signed(low)} to {signed(high)}"


def comparison_facts(comparison: Comparison) -> str:
    a, b = comparison.a, comparison.b
    kinds = "category" if a.all.n == 1 else "categories"
    return (
        f"{_extent(a)}; {comparison.resamples:,} resamples of {comparison.unit}s, seed "
        f"{comparison.seed}; A is averaged over {a.all.n:,} {kinds} and B over {b.all.n:,}"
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
    sign = ">=" if "0.5" in result.official else ">"
    labels |= {f"@{threshold}": f"IoU {sign} {threshold}" for threshold in thresholds}
    return [
        [
            label,
            *(percent(metrics[f"metrics/{name}{suffix}"]) for name in ("PQ", "SQ", "RQ")),
            metrics.get(f"metrics/categories{suffix}", ""),
        ]
        for suffix, label in labels.items()
        if f"metrics/RQ{suffix}" in metrics
    ]


def _official(scores: dict[str, Any]) -> str:
    """On the benchmark's own scale, with a column for each threshold where it has several."""
    by_threshold = isinstance(next(iter(scores.values())), dict)
    columns = {t: scores[t] for t in sorted(scores, key=float)} if by_threshold else {"": scores}

    def cell(value: float | None) -> str:
        return (
            "-" if value is None else f"{value:.4f}" if isinstance(value, float) else f"{value:,}"
        )

    keys = next(iter(columns.values()))
    rows = [[key, *(cell(column[key]) for column in columns.values())] for key in keys]
    return table(["Official", *columns], rows)


def further_blocks(result: Result) -> list[str]:
    if result.official:
        return [_official(result.official)]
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
    counts = {unit: result.details.get(f"{unit}s") for unit in ("video", "scene")}
    within = "".join(f" in {counted(count, unit)}" for unit, count in counts.items() if count)
    return counted(result.images, "image") + within


def facts(result: Result) -> str:
    parts = [_extent(result)]
    if repeats := result.details.get("repeats"):
        parts.append(f"{counted(repeats, 'repeat')} counted once")
    if (reading := result.details.get("pred_ids")) and not result.official:
        parts.append(f"predictions read as {_READINGS[reading]}")
    low, high = result.details.get("size_edges") or (None, None)
    if low is not None:
        parts.append(f"small is up to {low:,.10g} pixels, large above {high:,.10g}")
    return "; ".join(parts)
