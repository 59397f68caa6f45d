"""A photograph's size as it is stored and as it is shown, from its header alone."""

from __future__ import annotations

import errno
import os
import struct
from typing import NamedTuple

from panopticeval.io.files import open_binary
from panopticeval.typedefs import StrPath

_ORIENTATION, _QUARTER_TURNS = 0x0112, (5, 6, 7, 8)
_DAMAGE = (ArithmeticError, LookupError, SyntaxError, TypeError, ValueError, struct.error)


class PhotographSize(NamedTuple):
    stored: tuple[int, int]  # height and width
    shown: tuple[int, int]
    orientation: int | None


def photograph_size(path: StrPath) -> PhotographSize:
    """Raises OSError, or Pillow's DecompressionBombError."""
    from PIL import Image

    try:
        with open_binary(path) as file, Image.open(file) as photograph:
            height, width = stored = photograph.height, photograph.width
            # Asked for a tag that its header lacks, a PNG would decode all its pixels.
            turn = photograph.getexif().get(_ORIENTATION) if "exif" in photograph.info else None
    except _DAMAGE:
        raise OSError(errno.EIO, "its header is damaged", os.fspath(path)) from None
    return PhotographSize(stored, (width, height) if turn in _QUARTER_TURNS else stored, turn)
