"""A dataset against the files around it: stray PNGs, and the headers of its photographs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.formats.dataset import Dataset
from panopticeval.io.exif import photograph_size
from panopticeval.io.files import is_file
from panopticeval.typedefs import ImageId


def check_orphans(masks: Dataset, others: Sequence[Dataset], report: Reporter) -> None:
    """`others` may keep masks and photographs in the same folder, or below it."""
    if masks.masks.folder is None or masks.file is None or not masks.file.image_ids:
        return
    root = os.path.realpath(masks.masks.folder)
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
                shown = masks.masks.folder / os.path.relpath(path, root)
                report.about(shown)(rules.ORPHAN_PNG, "belongs to no annotation.")


def _claimed(owner: Dataset, root: str) -> Iterator[str]:
    folder = "" if owner.masks.folder is None else os.path.realpath(owner.masks.folder)
    if folder and _overlap(folder, root):
        listed = owner.file.mask_names if owner.file else []
        for name in filter(None, [*owner.masks.contents, *listed]):
            yield f"{folder}{os.sep}{name.replace('/', os.sep)}"
    for given in owner.image_folders:
        folder = os.path.realpath(given)
        for at in range(len(owner)) if _overlap(folder, root) else ():
            if (path := owner.image_path(at)) and path.is_relative_to(given):
                yield os.path.join(folder, path.relative_to(given))


def _overlap(first: str, second: str) -> bool:
    first, second = first + os.sep, second + os.sep
    return first.startswith(second) or second.startswith(first)


def size_against(shape: tuple[int, ...], other: tuple[int, ...], source: str) -> str:
    """How a mask's (height, width) differs from the one that `source` gives."""
    swapped = " Width and height are swapped." if shape[::-1] == other else ""
    sizes = (f"{width or '?'}x{height or '?'}" for height, width in (shape, other))
    return "the mask is {} (width first), but {source} {}.".format(*sizes, source=source) + swapped


def check_photograph(
    path: str, shape: tuple[int, ...] | None, image_id: ImageId, report: Reporter
) -> None:
    """`shape` is the mask's, or None where that could not be read."""
    from PIL import Image

    if not is_file(path):
        report(rules.PHOTOGRAPH_UNREADABLE, "is absent.", image_id)
        return
    try:
        stored, shown, orientation = photograph_size(path)
    except Image.DecompressionBombError:
        report(rules.PHOTOGRAPH_UNREADABLE, "is past Pillow's pixel limit.", image_id)
        return
    except (OSError, ValueError, SyntaxError):
        report(rules.PHOTOGRAPH_UNREADABLE, "is not an image that Pillow can open.", image_id)
        return
    if shape is None or shape == stored == shown:
        return
    if shape in (stored, shown):
        fits = "as stored" if shape == stored else "once turned"
        message = f"has EXIF orientation {orientation}, and fits its mask only {fits}."
        report(rules.PHOTOGRAPH_ROTATED, message, image_id, case=fits)
    else:
        report(rules.PHOTOGRAPH_SIZE, size_against(shape, stored, "the photograph is"), image_id)
