"""Small float32 matrices, for which a call of BLAS or of torch would cost more than the sums.

numba keeps no array in registers, so this gives it a value that it does keep there: a strip of
sixteen floats, which LLVM lowers to whatever vectors the processor has.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from canfield_env.engine.core.jit import compiled, inline
from canfield_env.engine.rules.state import Array

STRIP = 16
_FLOATS, _INDEX = ir.VectorType(ir.FloatType(), STRIP), ir.IntType(32)


class _StripType(types.Type):  # type: ignore[misc]
    pass


_STRIP = _StripType("strip")
register_model(_StripType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
_operation: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _address(context: Any, builder: Any, kind: Any, matrix: Any, *index: Any) -> Any:
    array = context.make_array(kind)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _strip_at(*where: Any) -> Any:
    return where[1].bitcast(_address(*where), _FLOATS.as_pointer())


@_operation
def load(_typing: Any, matrix: Any, _row: Any, _column: Any) -> Any:
    """`matrix[row, column:column + STRIP]`"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(_strip_at(context, builder, matrix, *args), align=1)

    return _STRIP(matrix, types.int64, types.int64), build


@_operation
def store(_typing: Any, matrix: Any, _row: Any, _column: Any, _strip: Any) -> Any:
    """`matrix[row, column:column + STRIP] = strip`"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        builder.store(args[3], _strip_at(context, builder, matrix, *args[:3]), align=1)
        return context.get_dummy_value()

    return types.void(matrix, types.int64, types.int64, _STRIP), build


@_operation
def zeros(_typing: Any) -> Any:
    return _STRIP(), lambda *_: _FLOATS(None)


@_operation
def plus(_typing: Any, _one: Any, _other: Any) -> Any:
    return _STRIP(_STRIP, _STRIP), lambda _c, builder, _s, args: builder.fadd(*args)


@_operation
def minus(_typing: Any, _one: Any, _other: Any) -> Any:
    return _STRIP(_STRIP, _STRIP), lambda _c, builder, _s, args: builder.fsub(*args)


@_operation
def where_positive(_typing: Any, _signs: Any, _strip: Any) -> Any:
    """`np.where(signs <= 0, 0, strip)`"""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        is_off = builder.fcmp_ordered("<=", args[0], _FLOATS(None))
        return builder.select(is_off, _FLOATS(None), args[1])

    return _STRIP(_STRIP, _STRIP), build


@_operation
def plus_times(_typing: Any, _total: Any, _strip: Any, matrix: Any, _row: Any, _column: Any) -> Any:
    """`total + strip * matrix[row, column]`"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        factor = builder.load(_address(context, builder, matrix, *args[2:]))
        first = builder.insert_element(_FLOATS(None), factor, _INDEX(0))
        every = builder.shuffle_vector(first, first, ir.VectorType(_INDEX, STRIP)(None))
        name, kind = f"llvm.fmuladd.v{STRIP}f32", ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [every, args[1], args[0]])

    return _STRIP(_STRIP, _STRIP, matrix, types.int64, types.int64), build


@compiled
def add_product(out: Array, left: Array, right: Array) -> None:
    """`out += left @ right`. `out` has rows in fours and whole strips; `left` may be transposed."""
    for row in range(0, out.shape[0], 4):
        for at in range(0, out.shape[1], STRIP):
            a, b = load(out, row, at), load(out, row + 1, at)
            c, d = load(out, row + 2, at), load(out, row + 3, at)
            for inner in range(left.shape[1]):
                strip = load(right, inner, at)
                a = plus_times(a, strip, left, row, inner)
                b = plus_times(b, strip, left, row + 1, inner)
                c = plus_times(c, strip, left, row + 2, inner)
                d = plus_times(d, strip, left, row + 3, inner)
            store(out, row, at, a)
            store(out, row + 1, at, b)
            store(out, row + 2, at, c)
            store(out, row + 3, at, d)


@inline
def clear(matrix: Array) -> None:
    for row in range(matrix.shape[0]):
        for at in range(0, matrix.shape[1], STRIP):
            store(matrix, row, at, zeros())


def aligned_copy(matrix: Array) -> Array:
    copy = aligned(*matrix.shape)
    copy[...] = matrix
    return copy


def aligned(*shape: int, make: Callable[..., Array] = np.zeros) -> Array:
    """Zeros that begin on a cache line, so that no strip lies across two."""
    memory = make(math.prod(shape) + STRIP, np.float32)
    first = -memory.ctypes.data // memory.itemsize % STRIP
    return memory[first : first - STRIP].reshape(shape)
