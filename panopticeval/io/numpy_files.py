"""Arrays of numbers in .npy and .npz files. Nothing is ever unpickled."""

from __future__ import annotations

import functools
import io
import math
import tokenize
import zipfile
import zlib

import numpy as np
from numpy.lib import format as npy

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.io.files import read_limited
from panopticeval.text import some
from panopticeval.typedefs import Array, StrPath

MAX_ARRAY_BYTES = 2 << 30
HEADER_BYTES = 1 << 14  # NumPy's own limit is lower
_DAMAGE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, RuntimeError, TypeError)


def read_array(path: StrPath, report: Reporter, name: str | None = None) -> Array:
    """A .npy file's array; or of a .npz, the one of this `name`, or the only one. Read-only."""
    data = read_limited(path, MAX_ARRAY_BYTES, report)
    try:
        return _parsed(_member(data, name) if data.startswith(b"PK") else data)
    except (*_DAMAGE, ValueError, OSError) as error:
        raise fatal(report, rules.WRONG_PIXELS, f"cannot be read as an array: {error}.") from None


def _member(data: bytes, name: str | None) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        fitting = [member for key, member in members.items() if name in (None, key)]
        if len(fitting) != 1:
            wanted = "one array" if name is None else repr(name)
            raise ValueError(f"it should hold {wanted}, not {some(list(members)) or 'none'}")
        (member,) = fitting
        if member.file_size > MAX_ARRAY_BYTES or member.compress_type > zipfile.ZIP_DEFLATED:
            raise ValueError(f"it must be deflated, and at most {MAX_ARRAY_BYTES:,} bytes")
        with archive.open(member) as file:
            return file.read(member.file_size + 1)


def read_header(data: bytes) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """From a .npy file's first bytes: its shape, whether it is in Fortran's order, its type, and
    where its values start. Raises ValueError."""
    return _header(data[: data.find(b"\n", 12, HEADER_BYTES) + 1 or HEADER_BYTES])


@functools.lru_cache(1024)  # parsing takes as long as inflating a LiDAR scan
def _header(data: bytes) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    file = io.BytesIO(data)
    is_first = npy.read_magic(file) == (1, 0)
    try:
        found = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(file)
    except _DAMAGE:
        raise ValueError("its header is damaged") from None
    return *found, file.tell()


def _parsed(data: bytes) -> Array:
    """Not np.load, which allocates whatever the header asks for."""
    shape, is_fortran, dtype, start = read_header(data)
    if dtype.kind not in "biuf":
        held = "pickled objects, which could run code" if dtype.hasobject else dtype
        raise ValueError(f"it holds {held}; save the numbers alone")
    if math.prod(shape) * dtype.itemsize != len(data) - start:
        raise ValueError(f"its size does not fit its shape, {shape}")
    flat = np.frombuffer(data, dtype, offset=start)
    return flat.reshape(shape, order="F" if is_fortran else "C")
