"""What an agent is made from, as checksums, so that a job notices when it has changed."""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import site
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

_OURS = ("canfield_env", "canfield_agents", "canfield_train")
_MADE_BY_PYTHON = ("__dict__", "__weakref__", "__slotnames__", "_abc_impl")


@functools.cache
def _libraries() -> list[Path]:
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return [Path(folder).resolve() for folder in folders]


def own_file(module: str) -> Path | None:
    """The file of a module that is the user's own, and no library's. It imports nothing."""
    top, *rest = module.split(".")
    if top in (*_OURS, "__main__") or not top:
        return None
    origin = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    with contextlib.suppress(ValueError, ImportError, KeyError):
        spec = None if origin else importlib.util.find_spec(top)
        for name in rest:
            spec = spec and PathFinder.find_spec(name, [*(spec.submodule_search_locations or ())])
        origin = spec.origin if spec else origin
    if not isinstance(origin, str) or not (file := Path(origin).resolve()).is_file():
        return None
    return None if any(map(file.is_relative_to, _libraries())) else file


def _imported_by(module: str, file: Path) -> Iterator[str]:
    """What its import statements may name, wherever in it they stand."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    yield package
    with contextlib.suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                home = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (home, *(f"{home}.{alias.name}" for alias in node.names))


def module_digests(modules: Iterable[str]) -> dict[str, str]:
    """A checksum of each of these that is the user's own, and of all such that they import."""
    digests: dict[str, str] = {}
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        if module not in digests and (file := own_file(module)):
            digests[module] = hashlib.sha256(file.read_bytes()).hexdigest()
            waiting += _imported_by(module, file)
    return digests


@contextlib.contextmanager
def noting_imports() -> Iterator[list[str]]:
    """Gives a list which, after the block, names the user's own modules that it imported."""
    before = set(sys.modules)
    imported: list[str] = []
    yield imported
    if len(sys.modules) != len(before):
        imported += filter(own_file, sys.modules.keys() - before)


def state_digest(agent: object) -> str:
    """A checksum of all that a live agent holds: its weights and options, and its own code.

    A pickle will not do, since torch and cloudpickle write other bytes in every process.
    """
    digest, waiting = hashlib.sha256(), [agent]
    seen: dict[int, object] = {}  # which keeps them alive, so that no id comes twice
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, bytes):
            digest.update(thing)
        elif thing is None or isinstance(thing, str | int | float):
            digest.update(f"{thing!a} ".encode())
        elif id(thing) not in seen:
            seen[id(thing)] = thing
            waiting += _contents(thing)
    return digest.hexdigest()


def _contents(thing: Any) -> list[Any]:
    if isinstance(thing, types.ModuleType):
        return [thing.__name__, module_digests([thing.__name__])]
    if isinstance(thing, type | types.FunctionType):
        return [thing.__qualname__, *_own_code(thing)]
    if isinstance(thing, types.CodeType):
        return [thing.co_code, thing.co_consts, thing.co_names]
    if isinstance(thing, set | frozenset):
        return sorted(thing, key=repr)
    if isinstance(thing, dict):
        return [*thing.items()]
    if isinstance(thing, list | tuple):
        return [len(thing), *thing]
    if type(thing).__module__.startswith("torch") and hasattr(thing, "is_leaf"):
        return [thing.detach().cpu().double().numpy().tobytes()]
    try:
        parts = thing.__reduce_ex__(4)
        return [list(each) if isinstance(each, Iterator) else each for each in parts]
    except Exception:  # a lock or a connection, a property, or a scripted layer
        held = [getattr(thing, name, None) for name in ("__func__", "fget", "code")]
        weights = thing.state_dict() if hasattr(thing, "state_dict") else None
        return [type(thing), weights, *held]


def _own_code(thing: Any) -> list[Any]:
    if thing.__module__ not in ("__main__", None) and not own_file(thing.__module__):
        return []
    if isinstance(thing, type):
        return [thing.__bases__, {k: v for k, v in vars(thing).items() if k not in _MADE_BY_PYTHON}]
    named = [thing.__globals__.get(name) for name in thing.__code__.co_names]
    enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
    return [thing.__code__, thing.__defaults__, named, enclosed]
