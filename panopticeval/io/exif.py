"""A photograph's size as it is stored and as it is shown, from its header alone."""

from __future__ import annotations

from typing import NamedTuple

from panopticeval.io.files import open_binary
from panopticeval.typedefs import StrPath

_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)


class PhotographSize(NamedTuple):
    stored: tuple[int, int]  # height and width
    shown: tuple[int, int]
    orientation: int | None


def photograph_size(path: StrPath) -> PhotographSize:
    """Raises whatever Pillow does."""
    from PIL import Image

    with open_binary(path) as file, Image.open(file) as photograph:
        height, width = stored = photograph.height, photograph.width
        # Asked for a tag that its header lacks, a PNG would decode all its pixels.
        turn = photograph.getexif().get(_ORIENTATION) if "exif" in photograph.info else None
    return PhotographSize(stored, (width, height) if turn in _QUARTER_TURNS else stored, turn)
