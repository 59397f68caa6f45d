"""The outcomes of split and merge as plain text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from panopticeval.text import counted, printable, some

if TYPE_CHECKING:
    from panopticeval.tools.merge.merging import Merge
    from panopticeval.tools.merge.renaming import Renamed
    from panopticeval.tools.split.splitting import Split


def split_text(result: Split) -> str:
    sizes = {name: len(ids) for name, ids in result.image_ids.items()}
    total = sum(sizes.values())
    parts = (f"{size:,} in {name} ({size / total:.0%})" for name, size in sizes.items())
    lines = [f"Wrote {result.path}: {counted(total, 'image')}, {', '.join(parts)}."]
    if ties := [f"{count:,} by {kind}" for kind, count in result.tied.items() if count]:
        groups = counted(result.groups, "group")
        lines.append(f"  Kept together: {', '.join(ties)}. That leaves {groups}.")
    for name in sizes:
        lacking = [key for key, n in result.per_class.items() if any(n.values()) and not n[name]]
        lines += [f"  Not in {name}: {some(lacking)}"] * bool(lacking)
    if "photograph" in result.tied and result.photographs < total:
        absent = counted(total - result.photographs, "photograph")
        lines.append(f"  Not compared, as not found: {absent}. --image-dir names their folder.")
    return "\n".join(map(printable, [*lines, *_renamed(result.renamed)]))


def merge_text(result: Merge) -> str:
    counts = f"{counted(result.images, 'image')}, {counted(result.segments, 'segment')}"
    kinds = f"{len(result.categories):,} categor{'y' if len(result.categories) == 1 else 'ies'}"
    lines = [f"Wrote {result.path}: {counts}, {kinds}."]
    lines += [f"  {name}: {counted(size, 'image')}" for name, size in result.splits.items()]
    lines += _renamed(result.renamed)
    lines += [f"  Photographs: {folder}" for folder in result.image_dirs]
    if not result.image_dirs and any(one.kind == "file_name" for one in result.renamed):
        lines.append("  To have the photographs copied under their new names, pass --image-dir.")
    return "\n".join(map(printable, lines))


def _renamed(renamed: Sequence[Renamed]) -> list[str]:
    by_kind: dict[str, list[Renamed]] = {}
    for one in renamed:
        by_kind.setdefault(one.kind.replace("_", " "), []).append(one)
    return [
        f"  Changed {counted(len(own), kind)}{', such as' if own[1:] else ':'} "
        f"{own[0].old!r} of {own[0].source} to {own[0].new!r}"
        for kind, own in by_kind.items()
    ]
