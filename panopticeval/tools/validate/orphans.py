"""PNG files that no annotation names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.formats.source import Source


def check_orphans(masks: Source, others: Sequence[Source], report: Reporter) -> None:
    """`others` may keep masks and photographs in the same folder, or below it."""
    if masks.folder is None or masks.file is None or not masks.file.image_ids:
        return
    root = os.path.realpath(masks.folder)
    claimed = {path for owner in (masks, *others) for path in _claimed(owner, root)}
    # A JSON's own folder holds other things too, so there only the masks' folders are searched.
    searched = None
    if root == os.path.realpath(masks.file.path.parent):
        searched = set(map(os.path.dirname, _claimed(masks, root)))
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        if searched is not None:
            below = (f"{folder}{os.sep}{name}{os.sep}" for name in subfolders)
            wanted = [any(f"{s}{os.sep}".startswith(path) for s in searched) for path in below]
            subfolders[:] = [name for name, keep in zip(subfolders, wanted, strict=True) if keep]
        for name in names:
            path = f"{folder}{os.sep}{name}"
            if path not in claimed and name.lower().endswith(".png") and name[0] != ".":
                shown = masks.folder / os.path.relpath(path, root)
                report.about(shown)(rules.ORPHAN_PNG, "belongs to no annotation.")


def _claimed(owner: Source, root: str) -> Iterator[str]:
    if owner.folder is not None and _overlap(folder := os.path.realpath(owner.folder), root):
        for name in filter(None, owner.file.mask_names if owner.file else owner.contents):
            yield f"{folder}{os.sep}{name.replace('/', os.sep)}"
    for given in owner.image_folders:
        folder = os.path.realpath(given)
        for at in range(len(owner)) if _overlap(folder, root) else ():
            if (path := owner.image_path(at)) and path.is_relative_to(given):
                yield os.path.join(folder, path.relative_to(given))


def _overlap(first: str, second: str) -> bool:
    first, second = first + os.sep, second + os.sep
    return first.startswith(second) or second.startswith(first)
