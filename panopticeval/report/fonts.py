"""Find a font that has a label's letters."""

from __future__ import annotations

import functools
import logging
import os
from pathlib import Path

from PIL import ImageFont

from panopticeval.calls import wording
from panopticeval.checks.findings import PanopticEvalError
from panopticeval.checks.remedies import FILE, Option, Phrase

log = logging.getLogger("panopticeval")

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_FOLDERS = (
    *("/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "~/.fonts"),
    *("/System/Library/Fonts", "/Library/Fonts", "~/Library/Fonts"),
    *("${WINDIR}/Fonts", "${LOCALAPPDATA}/Microsoft/Windows/Fonts", "${CONDA_PREFIX}/fonts"),
)
_ORNATE = ("bold", "italic", "oblique", "light", "thin", "serif", "mono", "math", "lastresort")
_PROBE_SIZE = 16


def font_for(text: str, preferred: str | None, size: int) -> Font:
    """`preferred`, or Pillow's own, if it has the letters; or else an installed font."""
    return _opened(_path_for(text, preferred), size)


@functools.lru_cache(maxsize=4096)
def _path_for(text: str, preferred: str | None) -> str | None:
    best, missing = preferred, _missing(preferred, text)
    for path in installed() if missing else ():
        try:
            lacking = _missing(path, text)
        except (PanopticEvalError, OSError):  # such as a font of emoji in one fixed size
            continue
        if not lacking:
            return path
        if len(lacking) < len(missing):
            best, missing = path, lacking
    if missing:
        problem = f"No installed font has all letters of {text!r}: {missing!r} will be boxes."
        or_name = Phrase("Or name one with ", Option("font", FILE), ".")
        log.warning("%s", wording().advice([problem, "Install one.", or_name]))
    return best


def _missing(path: str | None, text: str) -> str:
    """A font draws a letter that it lacks as it does a character that no font has."""
    font = _opened(path, _PROBE_SIZE, ImageFont.Layout.BASIC)  # shaping adds to a lone accent

    def pixels(letter: str) -> bytes:
        return bytes(font.getmask(letter))

    box = pixels("\U0010ffff")
    return "".join(c for c in dict.fromkeys(text) if not c.isspace() and pixels(c) == box)


@functools.cache
def installed() -> list[str]:
    """Plain faces first."""
    folders = (Path(os.path.expanduser(os.path.expandvars(folder))) for folder in _FOLDERS)
    paths = [path for folder in folders for path in folder.rglob("*.[tToO][tT][fFcC]")]

    def order(path: Path) -> tuple[int, bool, int, Path]:
        name = path.name.lower()
        return sum(word in name for word in _ORNATE), "sans" not in name, len(name), path

    return list(map(str, sorted(paths, key=order)))


@functools.lru_cache(maxsize=64)
def _opened(path: str | None, size: int, layout: ImageFont.Layout | None = None) -> Font:
    if path is None:
        return ImageFont.load_default(size)
    try:
        return ImageFont.truetype(path, size, layout_engine=layout)
    except OSError:
        raise PanopticEvalError(f"{path} is not a font file that can be opened.") from None


def family_of(path: str) -> str:
    font = _opened(path, _PROBE_SIZE)
    assert isinstance(font, ImageFont.FreeTypeFont)
    return font.getname()[0] or ""
