"""A dataset's statistics as a page."""

from __future__ import annotations

from panopticeval.report.datasets import rows_by_name
from panopticeval.report.templating import render
from panopticeval.tools.stats import Stats


def stats_page(stats: Stats, name: str) -> str:
    splits = {split: rows_by_name(own, stats) for split, own in stats.splits.items()}
    counts = {
        row.name: [own[row.name].segments if row.name in own else 0 for own in splits.values()]
        for row in stats.per_class
    }
    rows = sorted(stats.per_class, key=lambda row: -row.segments)
    # A split without annotations, such as a hidden test set, lacks everything.
    lacking = {
        split: [row.name for row in rows if row.segments and not counts[row.name][at]]
        for at, (split, own) in enumerate(stats.splits.items())
        if own.segments
    }
    shares = (
        row.segments / own.segments
        for own in stats.splits.values()
        for row in own.per_class
        if row.segments
    )
    return render(
        "stats.html",
        heading=f"Statistics of {name}",
        stats=stats,
        parts_of=[*stats.splits.items(), ("All" if splits else stats.split or "", stats)],
        rows=rows,
        counts=counts,
        largest_share=max(shares, default=0),
        scarce=set().union(*lacking.values()),
        lacking={split: names for split, names in lacking.items() if names},
    )
