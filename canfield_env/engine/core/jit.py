"""How functions are compiled. This and `cache` are the two modules that know numba's insides."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numba
from numba import types

from canfield_env.engine.core.cache import KernelCache

if vars(numba.config)["DISABLE_JIT"]:
    raise ImportError(
        "canfield-env cannot run with NUMBA_DISABLE_JIT set, since its engine is partly written in "
        "LLVM's vector operations: unset it"
    )

F = TypeVar("F", bound=Callable[..., Any])

# Each is called with a kernel that has just been compiled, and raises if it is wrong.
CHECKS: list[Callable[[Any], None]] = []

# Compiled code allocates nothing, so it can do without reference counts (`_nrt`).
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inline(function: F) -> F:
    """Compile a small function into each compiled caller. Python cannot call it."""
    return _inner(function, forceinline=True)


def compiled(function: F) -> F:
    """Compile a function that only compiled code calls. Python cannot call it."""
    return _inner(function)


def _inner(function: F, **options: bool) -> F:
    """Every integer argument arrives as an int64, be it a constant or a record's uint8 field.

    So numba compiles the function once, and no unsigned number turns its sums into floats.
    """
    dispatcher: Any = numba.njit(no_cpython_wrapper=True, **options, **_OPTIONS)(function)
    compile_for = dispatcher.get_call_template

    def compile_widened(kinds: Iterable[Any], keywords: Any) -> Any:
        widened = [types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds]
        return compile_for(widened, keywords)

    dispatcher.get_call_template = compile_widened
    return cast(F, dispatcher)


def kernel(function: F) -> F:
    """Compile a function for Python to call, and cache it if any cache folder is writable.

    Code that has just been compiled is neither used nor cached until it has passed the CHECKS.
    """
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)

    def approve() -> None:
        try:
            for check in CHECKS:
                check(dispatcher)
        except BaseException:
            dispatcher._reset_overloads()
            raise

    dispatcher._cache = KernelCache(function, approve)
    return cast(F, dispatcher)
