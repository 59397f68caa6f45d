"""The only module that imports Numba; all compiler options are here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, overload, register_jitable

from panopticeval.core import jit

# Without reference counts and Python's division errors, no call into Numba's runtime is left.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_AHEAD = 4096  # bytes to fetch early; the processor's own fetching stops at the end of each page


@intrinsic
def _cttz(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return types.int64(types.uint64), generate


@intrinsic
def _view(typing_context: Any, ndarray: Any, type_reference: Any) -> Any:
    """A Numba array over the memory of a C-contiguous ndarray, which the caller keeps alive."""
    array_type = type_reference.instance_type

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def item(pointer: Any, place: int) -> Any:
            return builder.load(cgutils.gep(builder, pointer, place))

        index = context.get_value_type(types.intp)
        element = context.get_data_type(array_type.dtype)
        dimensions = builder.bitcast(item(arguments[0], jit.DIMENSIONS), index.as_pointer())
        shape = [item(dimensions, axis) for axis in range(array_type.ndim)]
        strides = [index(context.get_abi_sizeof(element))]
        for length in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], length))
        array = context.make_array(array_type)(context, builder)
        data = builder.bitcast(item(arguments[0], jit.DATA), element.as_pointer())
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()

    return array_type(ndarray, type_reference), generate


@intrinsic
def _fits(typing_context: Any, given: Any, kind: Any, dtype: Any, ndim: Any) -> Any:
    """Whether an object is of this kind, and a plain array with this dtype and these axes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def field(place: int, of: Any) -> Any:
            pointer = cgutils.gep(builder, arguments[0], place)
            return builder.load(builder.bitcast(pointer, of.as_pointer()))

        def equals(place: int, value: Any) -> Any:
            return builder.icmp_unsigned("==", field(place, value.type), value)

        result, plain = (
            cgutils.alloca_once_value(builder, cgutils.false_bit),
            cgutils.int32_t(jit.PLAIN),
        )
        with builder.if_then(equals(jit.TYPE, arguments[1])):  # or the other fields may not exist
            flags = builder.and_(field(jit.FLAGS, plain.type), plain)
            axes = equals(jit.NDIM, builder.trunc(arguments[3], plain.type))
            same = builder.and_(equals(jit.DTYPE, arguments[2]), axes)
            builder.store(builder.and_(same, builder.icmp_unsigned("==", flags, plain)), result)
        return builder.load(result)

    return types.boolean(given, types.intp, types.intp, types.intp), generate


@overload(jit.trailing_zeros, jit_options={**_OPTIONS, "forceinline": True})
def _trailing_zeros(word: Any) -> Any:
    def count(word: Any) -> Any:
        return _cttz(word)

    return count


def _prefetch(builder: Any, pointer: Any, ahead: int) -> None:
    address = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [cgutils.intp_t(ahead)])
    hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # to read, into all caches, data
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, *hints])


@intrinsic
def _compare(typing_context: Any, values: Any, start: Any, lag: Any) -> Any:
    """As one comparison of vectors; LLVM makes far slower code of the same loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(values)(context, builder, arguments[0]).data
        first, size = builder.gep(data, [arguments[1]]), values.dtype.bitwidth // 8
        for line in range(size):
            _prefetch(builder, first, _AHEAD + 64 * line)
        vector = ir.VectorType(ir.IntType(8 * size), 64).as_pointer()
        places = first, builder.gep(first, [arguments[2]])
        sides = (builder.load(builder.bitcast(place, vector), align=1) for place in places)
        return builder.bitcast(builder.icmp_unsigned("!=", *sides), ir.IntType(64))

    return types.uint64(values, types.intp, types.intp), generate


@overload(jit.differences, jit_options={**_OPTIONS, "forceinline": True})
def _differences(values: Any, start: Any, lag: Any) -> Any:
    def compare(values: Any, start: Any, lag: Any) -> Any:
        return _compare(values, start, lag)

    return compare


@intrinsic
def _call(
    typing_context: Any, function: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        pointer = builder.inttoptr(arguments[0], ir.FunctionType(word, [word] * 6).as_pointer())
        return builder.call(pointer, arguments[1:])

    return types.int64(*[types.int64] * 7), generate


@overload(jit.call_c, jit_options={**_OPTIONS, "forceinline": True})
def _call_c(function: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    def call(function: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
        return _call(function, a, b, c, d, e, f)

    return call


@overload(jit.address_of, jit_options={**_OPTIONS, "forceinline": True})
def _address_of(array: Any) -> Any:
    def address(array: Any) -> Any:
        return np.int64(array.ctypes.data)

    return address


def _jit(function: Callable[..., Any], **options: Any) -> Any:
    while jit.UNREGISTERED:
        register_jitable(forceinline=True, **_OPTIONS)(jit.UNREGISTERED.pop())
    return numba.njit(no_cfunc_wrapper=True, **_OPTIONS, **options)(function)


def is_debugging() -> bool:
    config = numba.config
    return bool(config.DISABLE_JIT or config.BOUNDSCHECK or config.DEBUGINFO_DEFAULT)


def target() -> tuple[str, str, str]:
    """The triple, CPU and features that Numba compiles for, given NUMBA_CPU_NAME and the like."""
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    # Later features, such as FMA, would turn AVX on again.
    return triple, cpu, features + ",-avx" * ("-avx" in features.split(","))


def ordinary(function: Callable[..., Any]) -> Callable[..., int]:
    """An uncached Numba function, which raises IndexError under NUMBA_BOUNDSCHECK=1."""
    return _jit(function, nogil=True)


def c_function(function: Callable[..., Any], parameters: list[tuple[str, int]]) -> Any:
    """Wrap a kernel in a C function that takes each array as a pointer to its ndarray.

    Its first argument lists the address of the type ndarray, whether to check, and the address
    of each argument's dtype.
    """
    scope = {"body": _jit(function, forceinline=True, no_cpython_wrapper=True)}
    scope |= {"view": _view, "fits": _fits}
    names, passed, tests, signature = [], [], [], []
    for place, (dtype, ndim) in enumerate(parameters):
        item = numba.from_dtype(np.dtype(dtype))
        names.append(f"a{place}")
        passed.append(f"view(a{place}, type{place})" if ndim else f"a{place}")
        tests += [f"fits(a{place}, wanted[0], wanted[{place + 2}], {ndim})"] * bool(ndim)
        signature.append(types.CPointer(types.voidptr) if ndim else item)
        scope[f"type{place}"] = types.Array(item, ndim, "C")
    # A cfunc cannot take *args, so it is written for this number of arguments.
    source = f"""def entry(wanted, {", ".join(names)}):
        if wanted[1] and not ({" and ".join(tests) or True}):
            return {jit.MISFIT + 1} - 1
        return body({", ".join(passed)})"""
    exec(source, scope)
    return numba.cfunc(types.int64(types.CPointer(types.intp), *signature), **_OPTIONS)(
        scope["entry"]
    )
