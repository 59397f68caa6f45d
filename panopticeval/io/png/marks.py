"""A small chunk by which a later `--force` knows a PNG as ours, unchanged and under its own name.

It is in the file and not in a list beside it, which loaders that list a folder would trip over.
Readers skip the chunk, and editors drop it.
"""

from __future__ import annotations

import os
import struct
import zlib
from pathlib import Path

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_AT = 33  # after the header chunk
_OPENING = b"\0\0\0\4pnEV"
_LENGTH = len(_OPENING) + 8


def marked(png: bytes, kind: str, name: str) -> bytes:
    """Bytes that are no PNG, which `repair` copies as they are, stay as they are."""
    if not png.startswith(_START) or len(png) < _AT:
        return png
    head, rest = png[:_AT], png[_AT + _LENGTH * png.startswith(_OPENING, _AT) :]
    digest = zlib.crc32(rest, zlib.crc32(head + f"{kind}/{name}".encode(errors="surrogatepass")))
    chunk = _OPENING + struct.pack(">I", digest)
    return b"".join([head, chunk, struct.pack(">I", zlib.crc32(chunk[4:])), rest])


def is_marked(path: Path, kind: str, name: str) -> bool:
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        start = file.read(_AT + _LENGTH)
        if not start.startswith(_START) or not start.startswith(_OPENING, _AT):
            return False
        png = start + file.read()
    return marked(png, kind, name) == png
