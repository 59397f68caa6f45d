"""PNG files that no annotation names."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.data.opening import Masks, Truth


def check_orphans(masks: Masks, others: Sequence[Masks], report: Reporter) -> None:
    """`others` may keep masks and photographs in the same folder, or below it."""
    if masks.folder is None or not masks.file.image_ids:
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


def _claimed(owner: Masks, root: str) -> Iterator[str]:
    if owner.folder is not None and _overlap(folder := os.path.realpath(owner.folder), root):
        for name in filter(None, owner.file.mask_names):
            yield f"{folder}{os.sep}{name.replace('/', os.sep)}"
    if isinstance(owner, Truth) and owner.image_folder is not None:
        folder = os.path.realpath(owner.image_folder)
        for at in range(len(owner.file.image_ids)) if _overlap(folder, root) else ():
            if path := owner.image_path(at):
                yield os.path.join(folder, path.relative_to(owner.image_folder))


def _overlap(first: str, second: str) -> bool:
    first, second = first + os.sep, second + os.sep
    return first.startswith(second) or second.startswith(first)
