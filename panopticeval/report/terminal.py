"""Results as plain text."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Sequence

from panopticeval.checks.findings import printable
from panopticeval.scoring.result import Result

_READINGS = {
    "raw": "raw category ids",
    "names": "indices of names",
    "categories": "its own categories, by name",
}
_VARIANTS = {"_small": "Small", "_medium": "Medium", "_large": "Large", "_boundary": "Boundary"}
_SINGLES = (
    ("PQ_dagger", "PQ_dagger_things", "PQ_dagger_stuff"),
    ("mIoU", "fwIoU", "mAcc", "aAcc"),
    ("AP", "AP50", "AP75"),
    ("STQ", "AQ", "STQ_IoU"),
)


def percent(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{100 * value:.1f}"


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


def result_text(result: Result, *, per_class: bool = False) -> str:
    blocks = [_classes(result)] if per_class else []
    blocks += [_qualities(result), *_further(result), _footer(result)]
    return "\n\n".join(blocks)


def _qualities(result: Result) -> str:
    metrics = result.metrics
    labels = {"": "All", "_things": "Things", "_stuff": "Stuff", **_VARIANTS}
    thresholds = (key.partition("@")[2] for key in metrics if key.startswith("metrics/PQ@"))
    labels |= {f"@{threshold}": f"IoU > {threshold}" for threshold in thresholds}
    rows = [
        [
            label,
            *(percent(metrics[f"metrics/{name}{suffix}"]) for name in ("PQ", "SQ", "RQ")),
            metrics.get(f"metrics/categories{suffix}", ""),
        ]
        for suffix, label in labels.items()
        if f"metrics/PQ{suffix}" in metrics
    ]
    return table(["", "PQ", "SQ", "RQ", "N"], rows)


def _further(result: Result) -> list[str]:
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
        for names in _SINGLES
        if names[0] in values
    ]
    return blocks + ["\n".join(lines)] * bool(lines)


def _classes(result: Result) -> str:
    extras = list(next((row.extra for row in result.per_class), ()))
    kinds = {True: "thing", False: "stuff", None: "-"}
    rows = [
        [
            *(row.name, kinds[row.isthing], row.id),
            *map(percent, (row.pq, row.sq, row.rq)),
            *(row.tp, row.fp, row.fn),
            *(percent(row.extra[key]) for key in extras),
        ]
        for row in result.per_class
    ]
    return table(["Category", "Kind", "Id", "PQ", "SQ", "RQ", "TP", "FP", "FN", *extras], rows, 2)


def _footer(result: Result) -> str:
    facts = [f"{result.images:,} image{'s' * (result.images != 1)}"]
    if "videos" in result.details:
        facts[0] += f" in {result.details['videos']:,} videos"
    if repeats := result.details.get("repeats"):
        facts.append(f"{repeats:,} repeats counted once")
    if reading := result.details.get("pred_ids"):
        facts.append(f"predictions read as {_READINGS[reading]}")
    low, high = result.details.get("size_edges") or (None, None)
    if low is not None:
        facts.append(f"small is up to {low:,.10g} pixels, large above {high:,.10g}")
    return "; ".join(facts) + "\n" + result.signature
