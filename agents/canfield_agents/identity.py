"""A digest of any object and of the user's code behind it, by which a job knows its agent.

It takes in what a pickle would hold. The bytes of a pickle would not do: they differ between two
processes for a set, a tensor or a script's class, and for most code they hold only its name.
"""

import dis
import hashlib
import pickle
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from canfield_agents.user_code import OUR_PACKAGES, own_file

_ATOMS = (type(None), bool, int, float, complex, str)
_LOCKS = (type(threading.Lock()), type(threading.RLock()))  # which decide no move
_PROTOCOL = 5  # with which an array lends its memory, and is not copied
_IMMUTABLE_TYPE = 1 << 8  # CPython's flag of a class that no program made or can change
_GLOBAL_READS = ("LOAD_GLOBAL", "LOAD_NAME")


class UnknowableError(Exception):
    """Part of the object is not there to be read, as with a connection or a generator."""


def digest_of(thing: object, packages: Iterable[str] = ()) -> tuple[str, set[str]]:
    """Its digest, and the modules that the user's code in it comes from or imports.

    Args:
        packages: modules whose packages count as the user's code, even if they are installed.
    """
    reader = _Reader({name.partition(".")[0] for name in packages})
    try:
        with warnings.catch_warnings(action="ignore"):
            return reader.digest(thing).hex(), reader.modules
    except Exception as error:  # an object's own way of pickling can raise anything
        raise UnknowableError(str(error)) from error


class _Reader:
    """Each thing's digest is made of those of its parts, so sharing a part changes nothing."""

    def __init__(self, packages: set[str]) -> None:
        self.modules: set[str] = set()
        self._packages = packages - {*OUR_PACKAGES, *sys.stdlib_module_names}
        self._is_library: dict[str, bool] = {}
        self._known: dict[int, tuple[object, bytes]] = {}  # the thing too, so that its id stays
        self._depth = 0

    def digest(self, thing: Any) -> bytes:
        kind = type(thing)
        if kind in _ATOMS:
            return _hashed(kind, [ascii(thing).encode()])
        if kind in (bytes, bytearray, pickle.PickleBuffer):
            return _hashed(bytes, [pickle.PickleBuffer(thing).raw()])
        if kind is tuple:
            return _hashed(kind, map(self.digest, thing))
        if id(thing) not in self._known:
            self._depth += 1
            self._known[id(thing)] = thing, self.digest(("a cycle", self._depth))
            if kind in (set, frozenset):
                digest = _hashed(kind, sorted(map(self.digest, thing)))
            else:
                digest = _hashed(kind, map(self.digest, self._parts(thing)))
            self._known[id(thing)] = thing, digest
            self._depth -= 1
        return self._known[id(thing)][1]

    def _parts(self, thing: Any) -> Iterable[Any]:
        torch = sys.modules.get("torch")  # or else there can be no tensor
        if type(thing) is list:
            return thing
        if type(thing) is dict:
            return [item for item in thing.items() if not _is_salted(item[0])]
        if isinstance(thing, _LOCKS):
            return ()
        if isinstance(thing, ModuleType):
            return self._module_parts(thing)
        if isinstance(thing, type):
            return self._class_parts(thing)
        if isinstance(thing, FunctionType):
            return self._function_parts(thing)
        if isinstance(thing, CodeType):  # but not where it stands, which a comment would move
            names = thing.co_names, thing.co_varnames, thing.co_freevars
            return thing.co_code, thing.co_exceptiontable, thing.co_consts, names
        if torch is not None and type(thing) in (torch.Tensor, torch.nn.Parameter):
            data = thing.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
            return str(thing.dtype), tuple(thing.shape), pickle.PickleBuffer(data), vars(thing)
        return self._object_parts(thing)

    def _object_parts(self, thing: Any) -> Iterator[Any]:
        kind = type(thing)
        reduce = cloudpickle.Pickler.dispatch_table.get(kind)
        reduced = reduce(thing) if reduce else thing.__reduce_ex__(_PROTOCOL)
        yield kind
        if isinstance(reduced, str):  # a name, as of a function that is built in or cached
            yield reduced, getattr(thing, "__module__", None), getattr(thing, "__wrapped__", None)
        else:
            yield from (tuple(each) if isinstance(each, Iterator) else each for each in reduced)
        if self._is_users(kind.__module__):  # whose pickle may leave out the very model
            yield getattr(thing, "__dict__", None)

    def _module_parts(self, module: ModuleType) -> Iterator[Any]:
        yield module.__name__
        if self._is_users(module.__name__):
            yield from _members(vars(module))

    def _class_parts(self, kind: type) -> Iterator[Any]:
        yield kind.__module__, kind.__qualname__
        is_compiled = kind.__flags__ & _IMMUTABLE_TYPE
        if not is_compiled and (self._is_users(kind.__module__) or not _is_importable(kind)):
            yield kind.__bases__
            yield from _members(vars(kind))

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        home = function.__globals__  # that of a library's decorator, whatever `__module__` says
        is_users = self._is_users(str(home.get("__name__")))
        yield function.__module__, function.__qualname__
        if not is_users and not self._is_users(function.__module__) and _is_importable(function):
            return
        yield function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
        yield function.__closure__
        for step in _instructions(function.__code__) if is_users else ():
            if step.opname == "IMPORT_NAME":
                self.modules.add(step.argval)
            elif step.opname in _GLOBAL_READS and step.argval in home:
                yield None if _is_special(step.argval) else home[step.argval]

    def _is_users(self, module: str | None) -> bool:
        """Whether a module's code counts in full. That of a library counts by its names."""
        module = module or "builtins"
        if module not in self._is_library:
            top = module.partition(".")[0]
            self._is_library[module] = (
                top not in (*self._packages, "__main__")
                and getattr(sys.modules.get(top), "__spec__", None) is not None
                and own_file(module) is None
            )
            if not self._is_library[module]:
                self.modules.add(module)
        return not self._is_library[module]


def _hashed(kind: type, parts: Iterable[bytes | memoryview]) -> bytes:
    digest = hashlib.sha256(f"{kind.__name__}:".encode())
    for part in parts:
        digest.update(part)
    return digest.digest()


def _is_importable(thing: type | FunctionType) -> bool:
    """Whether its name says which it is. One that a function made may be any of many."""
    found: Any = sys.modules.get(thing.__module__)
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found) is thing


def _is_salted(key: object) -> bool:
    """A model of transformers keeps `hash()` of its settings, which differs in every process."""
    return isinstance(key, str) and key == "_original_object_hash"


def _is_special(name: str) -> bool:
    return name.startswith("__") or name == "_abc_impl"


def _members(namespace: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Those of a class or a module, less Python's own bookkeeping."""
    return [
        (name, value)
        for name, value in namespace.items()
        if not _is_special(name) or isinstance(value, FunctionType | staticmethod | classmethod)
    ]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
