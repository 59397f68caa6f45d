"""The outcome of diff as plain text."""

from __future__ import annotations

from panopticeval.text import counted, printable, some
from panopticeval.tools.diff.diffing import Diff

_MOST_RELABELLINGS = 5


def diff_text(result: Diff) -> str:
    kinds = {"changed": "changed between thing and stuff", "moved": "moved to another split"}
    lines = [
        f"Categories {kinds.get(key, key)}: {some(names)}"
        for key, names in result.categories.items()
        if names
    ]
    lines += [
        f"Images {kinds[key] if key == 'moved' else key}: {len(ids):,} ({some(ids)})"
        for key, ids in result.images.items()
        if ids
    ]
    counts = result.segments
    lines.append("Segments: " + ", ".join(f"{count:,} {kind}" for kind, count in counts.items()))
    if apart := len(result.fates) - len(result.shared):
        lines.append(f"  In added or removed images: {apart:,}")
    for old, new, count in result.relabellings[:_MOST_RELABELLINGS]:
        lines.append(f"  Relabelled from {old!r} to {new!r}: {count:,}")
    if result.compared:
        # Never rounded up to 100, which says that no outline and no category differs.
        shown = 100 if result.agreement == 1 else min(100 * result.agreement, 99.9)
        lines.append(f"Agreement: {shown:.1f} on the {counted(result.compared, 'image')} in both")
    else:
        lines.append("No image is in both.")
    return "\n".join(map(printable, lines))
