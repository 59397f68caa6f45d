"""One array of numbers from a MATLAB file of version 4 to 7.

SciPy's `loadmat` is not used: it trusts the types and sizes in a file, and one damaged byte ends
the process with a segmentation fault.
"""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from panopticeval.checks import rules
from panopticeval.checks.findings import Reporter, fatal
from panopticeval.core.runs import MAX_PIXELS
from panopticeval.io.files import map_limited
from panopticeval.typedefs import Array, StrPath

_HEADER_BYTES = 128
_BYTE_ORDERS = {b"IM": "<", b"MI": ">"}
_VERSION_5, _VERSION_7_3 = 0x100, 0x200  # versions 6 and 7 have the layout of 5
_MATRIX, _COMPRESSED = 14, 15  # types of element
_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_VERSION_4_TYPES = ("f8", "f4", "i4", "i2", "u2", "u1")
_NUMERIC_CLASSES = range(6, 16)
_OTHER_CLASSES = {1: "a cell array", 2: "a struct", 4: "text", 5: "a sparse matrix"}
_OBJECT_CLASSES, _OPAQUE = (3, 16, 17, 18), 17
_COMPLEX_FLAG = 0x800
_OPENING_BYTES = 1024  # enough for a variable's flags, shape and name
_DAMAGED = "is damaged, or not a MATLAB file."


class _MatError(Exception):
    """Says why a file cannot be read, to follow its name."""


class _Variable(NamedTuple):
    name: bytes
    shape: tuple[int, ...]
    other_kind: str | None  # what it is, if not an array of real numbers
    dtype: str
    data: memoryview
    is_compressed: bool
    values: slice  # of `data`, once inflated


def read_mat(path: StrPath, name: str, report: Reporter) -> Array:
    """The variable of this name, in the type that it is stored in. Read-only."""
    data = map_limited(path, 8 * MAX_PIXELS, report)
    try:
        is_version_4 = 0 in data[:4]
        variables = _version_4_variables(data) if is_version_4 else _variables(data)
        named = [variable for variable in variables if variable.name == name.encode()]
        if len(named) != 1:
            raise _MatError(f"has {'several arrays' if named else 'no array'} named {name}.")
        return _array(named[0], name)
    except _MatError as error:
        problem = str(error)
    except (LookupError, ValueError, struct.error, zlib.error):
        problem = _DAMAGED
    remedy = f'Save it with scipy.io.savemat(path, {{"{name}": labels}}), or in MATLAB with -v7.'
    raise fatal(report, rules.WRONG_PIXELS, problem, remedy)


def _array(variable: _Variable, name: str) -> Array:
    if variable.other_kind is not None:
        raise _MatError(f"holds {variable.other_kind} as {name}, and not an array of labels.")
    if min(variable.shape) < 0:
        raise _MatError(_DAMAGED)
    count = math.prod(variable.shape)
    if count > MAX_PIXELS:
        raise _MatError(f"declares the shape {variable.shape}; the limit is {MAX_PIXELS:,} values.")
    size = count * np.dtype(variable.dtype).itemsize
    if size != variable.values.stop - variable.values.start:
        raise _MatError(_DAMAGED)
    data = variable.data
    if variable.is_compressed:
        inflater = zlib.decompressobj()
        data = memoryview(inflater.decompress(data, variable.values.stop + 8))  # with its padding
        if not inflater.eof:  # and so the checksum was not reached
            raise _MatError(_DAMAGED)
    return np.frombuffer(data[variable.values], variable.dtype).reshape(variable.shape, order="F")


def _variables(data: memoryview) -> Iterator[_Variable]:
    order = _BYTE_ORDERS[bytes(data[_HEADER_BYTES - 2 : _HEADER_BYTES])]
    (version,) = struct.unpack_from(f"{order}H", data, _HEADER_BYTES - 4)
    if version == _VERSION_7_3:
        raise _MatError("is a MATLAB file of version 7.3, which is HDF5; 4 to 7 are read.")
    if version != _VERSION_5:
        raise _MatError(_DAMAGED)
    start = _HEADER_BYTES
    while start < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, start)
        stop = start + 8 + size
        if stop > len(data):
            raise _MatError("is cut short.")
        is_compressed = kind == _COMPRESSED
        yield _variable(data[start + 8 if is_compressed else start : stop], is_compressed, order)
        start = stop


def _variable(data: memoryview, is_compressed: bool, order: str) -> _Variable:
    """A matrix is a row of elements: flags, shape, name and values."""
    if is_compressed:
        opening = zlib.decompressobj().decompress(data[: 64 * _OPENING_BYTES], _OPENING_BYTES)
    else:
        opening = bytes(data[:_OPENING_BYTES])
    kind, _, _, _, flags = struct.unpack_from(f"{order}5I", opening)
    array_class, position = flags & 255, 24
    if kind != _MATRIX:
        raise _MatError(_DAMAGED)
    shape: tuple[int, ...] = ()
    if array_class != _OPAQUE:
        _, sides, position = _element(opening, position, order)
        shape = tuple(np.frombuffer(opening[sides], f"{order}i4").tolist())
    _, name, position = _element(opening, position, order)
    other_kind, dtype, values = None, "", slice(0)
    if array_class in _OBJECT_CLASSES:
        other_kind = "an object"
    elif array_class not in _NUMERIC_CLASSES:
        other_kind = _OTHER_CLASSES[array_class]
    elif flags & _COMPLEX_FLAG:
        other_kind = "complex numbers"
    else:
        value_type, values, _ = _element(opening, position, order)
        dtype = order + _TYPES[value_type]
    return _Variable(opening[name], shape, other_kind, dtype, data, is_compressed, values)


def _element(data: bytes, start: int, order: str) -> tuple[int, slice, int]:
    """Its type, where its content lies, and where the next element starts."""
    (first,) = struct.unpack_from(f"{order}I", data, start)
    small_size, kind = divmod(first, 1 << 16)
    if small_size > 4:
        raise _MatError(_DAMAGED)
    if small_size:
        return kind, slice(start + 4, start + 4 + small_size), start + 8
    (size,) = struct.unpack_from(f"{order}I", data, start + 4)
    stop = start + 8 + size
    return kind, slice(start + 8, stop), stop + -size % 8


def _version_4_variables(data: memoryview) -> Iterator[_Variable]:
    """Each has five numbers, a name and values. The first number's digits give the type."""
    order = "<" if int.from_bytes(data[:4], "little") < 1000 else ">"
    start = 0
    while start < len(data):
        digits, rows, columns, is_complex, name_size = struct.unpack_from(f"{order}5I", data, start)
        precision, kind = divmod(digits - (1000 if order == ">" else 0), 10)
        if precision < 0 or is_complex > 1 or not name_size:
            raise _MatError(_DAMAGED)
        dtype = order + _VERSION_4_TYPES[precision]
        other_kind = ("complex numbers" if is_complex else None, "text", "a sparse matrix")[kind]
        first = start + 20 + name_size
        stop = first + rows * columns * (1 + is_complex) * np.dtype(dtype).itemsize
        if stop > len(data):
            raise _MatError("is cut short.")
        name = bytes(data[start + 20 : first]).rstrip(b"\0")
        yield _Variable(name, (rows, columns), other_kind, dtype, data, False, slice(first, stop))
        start = stop
