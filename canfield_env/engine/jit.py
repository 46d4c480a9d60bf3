"""How functions are compiled and cached."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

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
    """Compile a function for Python to call, and cache it if any cache folder is writable."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # numba's way to say that no folder is writable
        dispatcher._cache = _EngineCache(function)
    return cast(F, dispatcher)


@functools.cache
def _digest(own_file: str) -> str:
    digest = hashlib.sha256(repr(vars(numba.config)["BOUNDSCHECK"]).encode())
    for path in [*sorted(Path(__file__).parent.glob("*.py")), Path(own_file)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _EngineCache(FunctionCache):  # type: ignore[misc]
    """A cache that goes stale with any engine file; numba's watches the kernel's own file only."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _digest(inspect.getfile(function))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba would first import all its library, a third of start-up, which we do not call."""
        with contextlib.suppress(OSError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only the next start's time
            super().save_overload(sig, data)
