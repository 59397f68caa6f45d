"""What `convert`, `fuse`, `split`, `merge` and `diff` print."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from panopticeval.report.plain_text import agreement
from panopticeval.text import counted, printable, some
from panopticeval.tools.diff.diffing import Diff

if TYPE_CHECKING:
    from panopticeval.tools.convert.conversion import Conversion

_CAUSES = {
    "crowd_flag": "Lost their crowd flag",
    "dropped": "Dropped with their category",
    "empty": "Left out, being empty",
    "hidden": "Left out, being wholly covered",
    "instance_zero": "Made void, having instance 0",
    "joined": "Joined to another of their category",
    "low_score": "Left out for their score",
    "not_evaluated": "Made void, as labels that Cityscapes ignores",
    "overlapped": "Left out, being covered too much",
    "small": "Left out for their area",
    "small_stuff": "Left out as stuff below the area limit",
    "trimmed": "Trimmed by an overlap",
    "void_class": "Made void, lying on the void class",
}


def conversion_text(result: Conversion) -> str:
    """What was written, then a line for each split and for each kind of loss."""
    counts = f"{counted(result.images, 'image')}, {counted(result.segments, 'segment')}"
    void = "" if result.void is None else f" Void is {result.void}."
    lines = [f"Wrote {printable(str(result.path))}: {counts}.{void}"]
    for part in result.splits.values():
        lines.append(f"  {printable(str(part.path))}: {counted(part.images, 'image')}")
    for cause, (segments, pixels) in result.losses.items():
        size = f", {counted(pixels, 'pixel')}" if pixels else ""
        lines.append(f"  {_CAUSES[cause]}: {counted(segments, 'segment')}{size}")
    return "\n".join(lines)


if TYPE_CHECKING:
    from panopticeval.tools.merge.merging import Merge
    from panopticeval.tools.merge.pooling import Renamed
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
        shown = agreement(result.agreement)
        lines.append(f"Agreement: {shown} on the {counted(result.compared, 'image')} in both")
    else:
        lines.append("No image is in both.")
    return "\n".join(map(printable, lines))
