"""The cache of compiled kernels.

numba's own goes stale only with a kernel's own file, and runs whatever it finds there. Here each
entry is one file, led by a checksum of its content and of all that it was made from. A stale or
damaged entry does not match, and so is compiled anew.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps
from numba.extending import is_jitted

from canfield_env.support.files import atomic

_ENGINE = Path(__file__).parent.parent
_CHECKSUM_BYTES = 32


def _folders(function: Callable[..., Any]) -> frozenset[Path]:
    """A kernel's folder, and those from which its module imports compiled code, bar the engine."""
    imported = [each.py_func for each in function.__globals__.values() if is_jitted(each)]
    folders = {Path(inspect.getfile(each)).parent for each in (function, *imported)}
    return frozenset(each for each in folders if not each.is_relative_to(_ENGINE))


@functools.cache
def _stamp(folders: frozenset[Path]) -> bytes:
    """A digest of the compiler, the constants, the engine's sources, and those in the folders."""
    options = [vars(numba.config)[name] for name in ("BOUNDSCHECK", "OPT")]
    digest = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__} {options}".encode())
    own = (path for folder in folders for path in folder.glob("*.py"))
    for path in sorted({_ENGINE.with_name("constants.py"), *_ENGINE.rglob("*.py"), *own}):
        digest.update(path.read_bytes())
    return digest.digest()


class KernelCache(NullCache):  # type: ignore[misc]
    """Stands in for a dispatcher's cache. `approve` may raise, and then nothing is stored."""

    def __init__(self, function: Callable[..., Any], approve: Callable[[], None]) -> None:
        self._function, self._approve = function, approve
        self._source_stamp = _stamp(_folders(function))

    @functools.cached_property
    def _store(self) -> Any:
        """Finds the folder, and turns compiled code into plain data and back."""
        try:
            return CompileResultCacheImpl(self._function)
        except RuntimeError:  # numba's way to say that no folder is writable
            return None

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = f"{signature} {codegen.magic_tuple()} {sys.implementation.cache_tag}"
        name = f"{self._function.__module__}.{self._function.__name__}"
        digest = hashlib.sha256(variant.encode()).hexdigest()[:16]
        return Path(self._store.locator.get_cache_path(), f"{name}.{digest}.nbc")

    def _checksum(self, path: Path, content: bytes) -> bytes:
        return hashlib.sha256(self._source_stamp + path.name.encode() + content).digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Unlike numba's, this does not first import numba's whole library: a third of start-up."""
        if self._store is None:
            return None
        path = self._path(sig, target_context.codegen())
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != self._checksum(path, content):
            return None
        return self._store.rebuild(target_context, pickle.loads(content))

    def save_overload(self, sig: Any, data: Any) -> None:
        self._approve()
        if self._store is None or not self._store.check_cachable(data):
            return
        path, content = self._path(sig, data.codegen), dumps(self._store.reduce(data))
        # A full disk costs only the next start's time.
        with contextlib.suppress(OSError), atomic(path) as file:
            file.write(self._checksum(path, content) + content)
