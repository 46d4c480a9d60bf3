"""Loops over a pile, or over a few sets, written as LLVM vector operations.

numba unrolls such short loops and leaves them scalar, at several times the cost. LLVM lowers these
to whatever the processor has. Each docstring gives the plain loop that it stands for. Sizes must
be constants, and arrays contiguous.
"""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_BIT, _BYTE, _INDEX, _SET, _FLOAT = *(ir.IntType(n) for n in (1, 8, 32, 64)), ir.FloatType()
# Bits become lanes, and lanes bits, only in whole chunks. Without AVX-512, LLVM aborts on such a
# cast of 27 bits, and gets one of 40 wrong without a word.
_CHUNK = 8


def _operation(typer: Callable[..., Any]) -> Callable[..., int]:
    operation: Callable[..., int] = intrinsic(prefer_literal=True)(typer)
    return operation


class _Lanes:
    """Builds operations on vectors of one length."""

    def __init__(self, context: Any, builder: Any, size: int) -> None:
        self.context, self.build, self.size = context, builder, size

    def of(self, element: Any) -> Any:
        return ir.VectorType(element, self.size)

    def constant(self, element: Any, value: float) -> Any:
        return ir.Constant(self.of(element), [value] * self.size)

    def numbers(self, element: Any, values: Iterable[int]) -> Any:
        return ir.Constant(self.of(element), list(values))

    def gather(self, values: list[Any]) -> Any:
        vector = ir.Constant(self.of(values[0].type), ir.Undefined)
        for lane, value in enumerate(values):
            vector = self.build.insert_element(vector, value, _INDEX(lane))
        return vector

    def repeat(self, value: Any) -> Any:
        first = self.gather([value])
        return self.build.shuffle_vector(first, first, self.constant(_INDEX, 0))

    def _address(self, kind: Any, array: Any, at: Any) -> Any:
        data = self.context.make_array(kind)(self.context, self.build, array).data
        element = self.context.get_data_type(kind.dtype)
        return self.build.bitcast(self.build.gep(data, [at]), self.of(element).as_pointer())

    def load(self, kind: Any, array: Any, at: Any = None) -> Any:
        return self.build.load(self._address(kind, array, at or _SET(0)), align=1)

    def firsts(self, length: int) -> list[Any]:
        """Where vectors begin that cover so many elements. The last may overlap."""
        assert length >= self.size
        last = length - self.size
        return [_SET(first) for first in (*range(0, last, self.size), last)]

    def store(self, vector: Any, kind: Any, array: Any, at: Any) -> Any:
        self.build.store(vector, self._address(kind, array, at), align=1)
        return _SET(0)

    def least(self, vector: Any, limit: Any) -> Any:
        return self.build.select(self.build.icmp_unsigned("<", vector, limit), vector, limit)

    def flags(self, members: Any) -> Any:
        assert self.size == _CHUNK
        return self.build.bitcast(self.build.trunc(members, ir.IntType(self.size)), self.of(_BIT))

    def members(self, flags: Any) -> Any:
        assert self.size % _CHUNK == 0
        return self.build.zext(self.build.bitcast(flags, ir.IntType(self.size)), _SET)

    def has(self, low: Any, high: Any, members: Any) -> Any:
        """Whether each set, given as its `_halves`, has each member. Narrow lanes are quicker."""
        half = self.build.select(
            self.build.icmp_signed("<", members, self.constant(_INDEX, 32)), low, high
        )
        bits = self.build.lshr(half, self.build.and_(members, self.constant(_INDEX, 31)))
        return self.build.trunc(bits, self.of(_BIT))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        function = cgutils.get_or_insert_function(
            self.build.module, kind, f"{name}.v{self.size}i64"
        )
        return self.build.call(function, arguments)


def _halves(builder: Any, sets: Any, thirty_two: Any, kind: Any) -> tuple[Any, Any]:
    return builder.trunc(sets, kind), builder.trunc(builder.lshr(sets, thirty_two), kind)


@_operation
def slots_holding(_typing: Any, pile: Any, cap: Any, _cards: Any) -> Any:
    """`{slot for slot, card in enumerate(pile) if min(card, cap) in cards}`"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes, slots = _Lanes(context, builder, _CHUNK), _SET(0)
        low, high = (lanes.repeat(half) for half in _halves(builder, args[2], _SET(32), _INDEX))
        for first in lanes.firsts(pile.shape[0]):
            held = lanes.least(
                lanes.load(pile, args[0], first), lanes.constant(_BYTE, cap.literal_value)
            )
            found = lanes.has(low, high, builder.zext(held, lanes.of(_INDEX)))
            slots = builder.or_(slots, builder.shl(lanes.members(found), first))
        return slots

    return types.int64(pile, cap, types.int64), build


@_operation
def slots_from(_typing: Any, pile: Any, least: Any) -> Any:
    """`{slot for slot, card in enumerate(pile) if card >= least}`, for at least 32 slots"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes, slots = _Lanes(context, builder, 4 * _CHUNK), _SET(0)
        for first in lanes.firsts(pile.shape[0]):
            held = lanes.load(pile, args[0], first)
            found = builder.icmp_unsigned(">=", held, lanes.constant(_BYTE, least.literal_value))
            slots = builder.or_(slots, builder.shl(lanes.members(found), first))
        return slots

    return types.int64(pile, least), build


@_operation
def cards_in_slots(_typing: Any, pile: Any, cap: Any, _slots: Any) -> Any:
    """`{min(pile[slot], cap) for slot in slots}`"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, _CHUNK)
        cards = lanes.constant(_SET, 0)
        for first in lanes.firsts(pile.shape[0]):
            held = lanes.least(
                lanes.load(pile, args[0], first), lanes.constant(_BYTE, cap.literal_value)
            )
            held = builder.zext(held, lanes.of(_SET))
            more = builder.or_(cards, builder.shl(lanes.constant(_SET, 1), held))
            cards = builder.select(lanes.flags(builder.lshr(args[2], first)), more, cards)
        return lanes.call("llvm.vector.reduce.or", _SET, cards)

    return types.int64(pile, cap, types.int64), build


@_operation
def close_gap(_typing: Any, pile: Any, _slot: Any) -> Any:
    """`pile[slot:-1] = pile[slot + 1:]`"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, pile.shape[0])
        here = lanes.load(pile, args[0])
        order = lanes.numbers(_INDEX, [*range(1, lanes.size), lanes.size - 1])
        slot = lanes.repeat(builder.trunc(args[1], _BYTE))
        kept = builder.icmp_signed("<", lanes.numbers(_BYTE, range(lanes.size)), slot)
        closed = builder.select(kept, here, builder.shuffle_vector(here, here, order))
        return lanes.store(closed, pile, args[0], _SET(0))

    return types.int64(pile, types.int64), build


@_operation
def write_capped(_typing: Any, out: Any, _at: Any, size: Any, pile: Any, cap: Any) -> Any:
    """`out[at:at + size] = [min(card, cap) for card in pile[:size]]`"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, size.literal_value)
        capped = lanes.least(lanes.load(pile, args[3]), lanes.constant(_BYTE, cap.literal_value))
        return lanes.store(capped, out, args[0], args[1])

    return types.int64(out, types.int64, size, pile, cap), build


@_operation
def write_flags(_typing: Any, out: Any, _at: Any, size: Any, _members: Any) -> Any:
    """`out[at:at + size] = [index in members for index in range(size)]`, as bytes or float32"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, _CHUNK)
        element = context.get_data_type(out.dtype)
        one, zero = lanes.constant(element, 1), lanes.constant(element, 0)
        for first in lanes.firsts(size.literal_value):
            flags = builder.select(lanes.flags(builder.lshr(args[3], first)), one, zero)
            lanes.store(flags, out, args[0], builder.add(args[1], first))
        return _SET(0)

    return types.int64(out, types.int64, size, types.int64), build


@_operation
def write_each(_typing: Any, out: Any, _at: Any, values: Any) -> Any:
    """`out[at:at + len(values)] = values`; a loop over the tuple would jump once for each"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, values.count)
        each = lanes.gather(cgutils.unpack_tuple(builder, args[2]))
        return lanes.store(each, out, args[0], args[1])

    return types.int64(out, types.int64, values), build


@_operation
def write_shares(_typing: Any, out: Any, _at: Any, pairs: Any) -> Any:
    """`out[at:at + len(pairs)] = [min(part, whole) / whole for part, whole in pairs]`

    Both must fit 32 bits. The wholes should be constants, so that LLVM divides at compile time.
    """

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, pairs.count)
        each = (cgutils.unpack_tuple(builder, p) for p in cgutils.unpack_tuple(builder, args[2]))
        parts, wholes = (
            lanes.gather([builder.trunc(number, _INDEX) for number in side])
            for side in zip(*each, strict=True)
        )
        scales = builder.fdiv(lanes.constant(_FLOAT, 1), builder.sitofp(wholes, lanes.of(_FLOAT)))
        smaller = builder.select(builder.icmp_signed("<", parts, wholes), parts, wholes)
        capped = builder.sitofp(smaller, lanes.of(_FLOAT))
        return lanes.store(builder.fmul(capped, scales), out, args[0], args[1])

    return types.int64(out, types.int64, pairs), build


@_operation
def write_overlaps(_typing: Any, out: Any, _at: Any, sets: Any, _cards: Any, cap: Any) -> Any:
    """`out[at:at + len(sets)] = [min(len(each & cards), cap) / cap for each in sets]`"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, sets.count)
        each = lanes.gather(cgutils.unpack_tuple(builder, args[2]))
        common = builder.and_(each, lanes.repeat(args[3]))
        sizes = builder.trunc(lanes.call("llvm.ctpop", common.type, common), lanes.of(_INDEX))
        sizes = lanes.least(sizes, lanes.constant(_INDEX, cap.literal_value))
        scale = lanes.constant(_FLOAT, 1 / cap.literal_value)
        shares = builder.fmul(builder.sitofp(sizes, lanes.of(_FLOAT)), scale)
        return lanes.store(shares, out, args[0], args[1])

    return types.int64(out, types.int64, sets, types.int64, cap), build


@_operation
def write_memberships(_typing: Any, out: Any, _at: Any, step: Any, sets: Any, cards: Any) -> Any:
    """For the nth card, `out[at + n * step:][:len(sets)] = [card in each for each in sets]`

    The sets' halves lie in memory, where LLVM cannot join them into wide and slow lanes again.
    """

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes = _Lanes(context, builder, sets.count)
        each = lanes.gather(cgutils.unpack_tuple(builder, args[3]))
        low, high = _halves(builder, each, lanes.constant(_SET, 32), lanes.of(_INDEX))
        halves = cgutils.alloca_once(builder, low.type, size=2)
        for index, half in enumerate((low, high)):
            builder.store(half, builder.gep(halves, [_SET(index)]))
        for index, card in enumerate(cgutils.unpack_tuple(builder, args[4])):
            half = builder.load(builder.gep(halves, [builder.lshr(card, _SET(5))]))
            shift = builder.trunc(builder.and_(card, _SET(31)), _INDEX)
            bits = builder.and_(builder.lshr(half, lanes.repeat(shift)), lanes.constant(_INDEX, 1))
            at = builder.add(args[1], _SET(index * step.literal_value))
            lanes.store(builder.sitofp(bits, lanes.of(_FLOAT)), out, args[0], at)
        return _SET(0)

    return types.int64(out, types.int64, step, sets, types.UniTuple(types.int64, len(cards))), build


@_operation
def overlapping(_typing: Any, ones: Any, others: Any) -> Any:
    """`{index for index, (one, other) in enumerate(product(ones, others)) if one & other}`"""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        pairs = list(product(*(cgutils.unpack_tuple(builder, each) for each in args)))
        pairs += [(_SET(0), _SET(0))] * (-len(pairs) % _CHUNK)
        lanes = _Lanes(context, builder, len(pairs))
        common = builder.and_(*(lanes.gather(list(side)) for side in zip(*pairs, strict=True)))
        return lanes.members(builder.icmp_unsigned("!=", common, lanes.constant(_SET, 0)))

    return types.int64(ones, others), build


@_operation
def write_run(_typing: Any, out: Any, _at: Any, size: Any, _run: Any, _rank: Any, cap: Any) -> Any:
    """`out[at:at + size] = [the run's card of rank - k, or cap, for k in range(size)]`

    A run has at most one card of a rank, so each four bits of it are 0, 1, 2, 4 or 8.
    """

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        lanes, first = _Lanes(context, builder, size.literal_value), builder.shl(args[4], _SET(2))
        run = builder.shl(args[3], builder.sub(_SET(60), first))  # `rank` is now the top four bits
        halves = [
            builder.bitcast(builder.and_(half, _SET(0x0F0F0F0F0F0F0F0F)), ir.VectorType(_BYTE, 8))
            for half in (builder.lshr(run, _SET(4)), run)
        ]
        from_the_top = (7 - k // 2 + 8 * (k % 2) for k in range(lanes.size))
        bits = builder.shuffle_vector(*halves, lanes.numbers(_INDEX, from_the_top))
        suits = builder.sub(*(builder.lshr(bits, lanes.constant(_BYTE, n)) for n in (1, 3)))
        downs = lanes.numbers(_BYTE, range(0, 4 * lanes.size, 4))
        cards = builder.add(builder.sub(lanes.repeat(builder.trunc(first, _BYTE)), downs), suits)
        is_gap = builder.icmp_unsigned("==", bits, lanes.constant(_BYTE, 0))
        cards = builder.select(is_gap, lanes.constant(_BYTE, cap.literal_value), cards)
        return lanes.store(cards, out, args[0], args[1])

    return types.int64(out, types.int64, size, types.int64, types.int64, cap), build


@_operation
def local_copy(_typing: Any, record: Any) -> Any:
    """A copy on the stack. No write to an array can change it, so LLVM reads each field once."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        copy = cgutils.alloca_once(builder, context.get_data_type(record))
        cgutils.raw_memcpy(builder, copy, args[0], _SET(record.size), 1)
        return copy

    return record(record), build
