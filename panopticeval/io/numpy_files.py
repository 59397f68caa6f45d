"""Arrays in .npy and .npz files. Nothing is ever unpickled."""

from __future__ import annotations

import functools
import io
import math
import struct
import sys
import zipfile
import zlib

import numpy as np
from numpy.lib import format as npy

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.core.runs import MAX_PIXELS
from panopticeval.io.files import map_limited, read_bytes
from panopticeval.text import some
from panopticeval.typedefs import Array, StrPath

MAX_ARRAY_BYTES = 2 << 30
HEADER_BYTES = 1 << 14  # NumPy's own limit is lower
_NUMBERS = "biuf"
_ZIP_DAMAGE = (
    zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, OverflowError, RuntimeError,
)  # fmt: skip


def read_array(path: StrPath, report: Reporter, name: str | None = None) -> Array:
    """A .npy file's numbers; or of a .npz, the array of this `name`, or the only one. Read-only."""
    data = map_limited(path, MAX_ARRAY_BYTES, report)
    try:
        return _parsed(_member(data, name) if data[:2] == b"PK" else data, _NUMBERS)
    except (*_ZIP_DAMAGE, ValueError) as error:
        problem = str(error) or "it is cut short"
    raise fatal(report, rules.WRONG_PIXELS, f"cannot be read as an array: {problem}.")


def read_texts(path: StrPath) -> list[str]:
    """The values of a .npy file, as text. Raises OSError or ValueError."""
    array = _parsed(memoryview(read_bytes(path)), _NUMBERS + "SU").ravel()
    if array.dtype.kind == "U":
        code_points = array.view(f"{array.dtype.byteorder}u4")
        if code_points.max(initial=0) > sys.maxunicode:
            raise ValueError("its text is damaged")
    return list(array.astype(str).tolist())


def _member(data: memoryview, name: str | None) -> memoryview:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        keys = [member.filename.removesuffix(".npy") for member in archive.infolist()]
        fitting = [at for at, key in enumerate(keys) if name in (None, key)]
        if len(fitting) != 1:
            wanted = "one array" if name is None else repr(name)
            raise ValueError(f"it should hold {wanted}, not {some(keys) or 'none'}")
        member = archive.infolist()[fitting[0]]
        if member.file_size > MAX_ARRAY_BYTES or member.compress_type > zipfile.ZIP_DEFLATED:
            raise ValueError(f"it must be deflated, and at most {MAX_ARRAY_BYTES:,} bytes")
        if member.file_size > MAX_PIXELS:  # it may be past that limit, which its header tells
            with archive.open(member) as file:
                _checked_header(file.read(HEADER_BYTES), member.file_size, _NUMBERS)
        with archive.open(member) as file:
            return memoryview(file.read(member.file_size + 1))


def read_header(data: bytes) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """From a .npy file's first bytes: its shape, whether it is in Fortran's order, its type, and
    where its values start. Raises ValueError."""
    return _header(data[: data.find(b"\n", 12, HEADER_BYTES) + 1 or HEADER_BYTES])


@functools.lru_cache(1024)  # parsing takes as long as inflating a LiDAR scan
def _header(data: bytes) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    if not data.startswith(npy.MAGIC_PREFIX):
        raise ValueError("it does not start as a .npy file does" if data else "it is empty")
    file = io.BytesIO(data)
    version = npy.read_magic(file)
    if version not in ((1, 0), (2, 0), (3, 0)):
        raise ValueError("it has the unknown version {}.{}".format(*version))
    read = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    try:
        shape, is_fortran, dtype = read(file)
    except Exception:  # NumPy parses it as Python, and lets through whatever that raises
        raise ValueError("its header is damaged") from None
    if any(type(side) is not int or side < 0 for side in shape):
        raise ValueError("its header is damaged")
    return shape, is_fortran, dtype, file.tell()


def _checked_header(
    opening: bytes, file_size: int, kinds: str
) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    shape, is_fortran, dtype, start = read_header(opening)
    if dtype.kind not in kinds:
        held = "pickled objects, which could run code" if dtype.hasobject else dtype
        raise ValueError(f"it holds {held}; save a plain array")
    if math.prod(shape) * dtype.itemsize != file_size - start:
        raise ValueError(f"its size does not fit its shape, {shape}")
    if math.prod(shape) > MAX_PIXELS:
        raise ValueError(f"it has the shape {shape}; the limit is {MAX_PIXELS:,} values")
    return shape, is_fortran, dtype, start


def _parsed(data: memoryview, kinds: str) -> Array:
    """Not np.load, which allocates whatever the header asks for."""
    shape, is_fortran, dtype, start = _checked_header(bytes(data[:HEADER_BYTES]), len(data), kinds)
    flat = np.frombuffer(data, dtype, offset=start)
    return flat.reshape(shape, order="F" if is_fortran else "C")
