"""Results as plain text."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from panopticeval.report.plain_text import KINDS, cost, percent, points, signed, table
from panopticeval.schema.metric_table import METRICS, VIDEO
from panopticeval.scoring.result import Result, Slice
from panopticeval.text import counted

if TYPE_CHECKING:
    from panopticeval.scoring.tune import Tuning

_GROUPS = {"": "All", "_things": "Things", "_stuff": "Stuff"}
LISTED = 5
_READINGS = {
    "raw": "raw category ids",
    "names": "indices of names",
    "from-one": "indices counted from 1",
    "categories": "their own categories, matched by name",
}
_VARIANTS = ("small", "medium", "large", "boundary", "agnostic")


def result_text(result: Result, *, per_class: bool = False) -> str:
    blocks = [_classes(result)] if per_class else []
    blocks += [table(["", "PQ", "SQ", "RQ", "N"], quality_rows(result)), *further_blocks(result)]
    blocks += [table(["Group", "PQ", "SQ", "RQ", "N"], group_rows(result))] if result.groups else []
    blocks += [_slices(field, values) for field, values in result.slices.items()]
    blocks += _errors(result.details) if "errors" in result.details else []
    return "\n\n".join([*blocks, f"{facts(result)}\n{result.signature}"])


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


def _errors(details: dict[str, Any]) -> list[str]:
    sizes = details["errors_by_size"]
    causes = [
        [cause, points(share), *(points(size[cause]) for size in sizes)]
        for cause, share in details["errors"].items()
    ]
    costs = [size["cost"] for size in sizes]
    absent = details.get("errors_absent", 0)
    if absent:
        causes.append(["absent classes", points(absent), *[""] * len(sizes)])
    total = None if None in details["errors"].values() else math.fsum([*costs, absent])
    causes.append(["total", *map(points, (total, *costs))])
    confusions = [
        [row["gt_category"], row["pred_category"], row["segments"], cost(row["cost"])]
        for row in details["confusions"][:LISTED]
    ]
    images = [
        [row["image_id"], max(details["errors"], key=row.get), cost(row["cost"])]
        for row in details["worst_images"][:LISTED]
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
    labels = _GROUPS | {f"_{name}": name.title() for name in _VARIANTS}
    thresholds = (key.partition("@")[2] for key in metrics if key.startswith("metrics/PQ@"))
    usual = "at-least" if "0.5" in result.official else "above"
    sign = ">" if result.details.get("rules", {}).get("match", usual) == "above" else ">="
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
    columns = (
        {t: scores[t] for t in sorted(scores, key=float)}
        if by_threshold
        else {"": _flattened(scores)}
    )

    def cell(value: float | None) -> str:
        return (
            "-" if value is None else f"{value:.4f}" if isinstance(value, float) else f"{value:,}"
        )

    keys = next(iter(columns.values()))
    rows = [[key, *(cell(column[key]) for column in columns.values())] for key in keys]
    return table(["Official", *columns], rows)


def _flattened(scores: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in scores.items():
        is_nested = isinstance(value, dict)
        flat |= _flattened(value, f"{prefix}{key} ") if is_nested else {prefix + key: value}
    return flat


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
    if result.official:
        return [*blocks, _official(result.official)]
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


def extent(result: Result) -> str:
    counts = {unit: result.details.get(f"{unit}s") for unit in ("video", "scene")}
    within = "".join(f" in {counted(count, unit)}" for unit, count in counts.items() if count)
    return counted(result.images, "image") + within


def facts(result: Result) -> str:
    parts = [extent(result)]
    if repeats := result.details.get("repeats"):
        parts.append(f"{counted(repeats, 'repeat')} counted once")
    if (reading := result.details.get("pred_ids")) and not result.official:
        parts.append(f"predictions read as {_READINGS[reading]}")
    low, high = result.details.get("size_edges") or (None, None)
    if low is not None:
        parts.append(f"small is up to {low:,.10g} pixels, large above {high:,.10g}")
    return "; ".join(parts)
