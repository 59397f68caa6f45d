"""Masks against the headers of their photographs."""

from __future__ import annotations

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter
from panopticeval.io.exif import photograph_size
from panopticeval.io.files import is_file
from panopticeval.typedefs import ImageId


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
        report(rules.PHOTOGRAPH_ROTATED, message, image_id)
    else:
        report(rules.PHOTOGRAPH_SIZE, size_against(shape, stored, "the photograph is"), image_id)
