"""Small sets held as the bits of an int64."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from canfield_env.engine.core.jit import inline

_UNARY = types.int64(types.int64)


@intrinsic  # type: ignore[untyped-decorator]
def _count_ones(_context: Any, _members: Any) -> Any:
    return _UNARY, lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic  # type: ignore[untyped-decorator]
def _trailing_zeros(_context: Any, _members: Any) -> Any:
    return _UNARY, lambda c, builder, _s, args: builder.cttz(args[0], _false(c))


@intrinsic  # type: ignore[untyped-decorator]
def _leading_zeros(_context: Any, _members: Any) -> Any:
    return _UNARY, lambda c, builder, _s, args: builder.ctlz(args[0], _false(c))


def _false(context: Any) -> Any:
    """The flag that makes LLVM define a count of zeros for an empty set too."""
    return context.get_constant(types.boolean, False)


@inline
def only(member: int) -> int:
    """The set of one member, 0 to 63."""
    return 1 << (member & 63)


@inline
def has(members: int, member: int) -> int:
    """1 if the set holds the member, else 0."""
    return (members >> (member & 63)) & 1


@inline
def below(limit: int) -> int:
    """The set of 0 to `limit - 1`."""
    return only(limit) - 1


@inline
def count(members: int) -> int:
    size: int = _count_ones(members)
    return size


@inline
def lowest(members: int) -> int:
    """The least member; 64 for an empty set."""
    member: int = _trailing_zeros(members)
    return member


@inline
def highest(members: int) -> int:
    """The greatest member; -1 for an empty set."""
    member: int = 63 - _leading_zeros(members)
    return member
