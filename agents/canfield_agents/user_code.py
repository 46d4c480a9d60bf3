"""Users' own modules: importing those that they name, and noticing that one has changed."""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.util
import operator
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from canfield_agents.jobs.pool import send_by_value

OUR_PACKAGES = ("canfield_env", "canfield_agents", "canfield_train")


def import_module(name: str, call: Callable[..., Any] = operator.call) -> ModuleType:
    """An installed module, or one in the current folder. Its own code is run through `call`."""
    name, folder = name.removesuffix(".py"), os.getcwd()
    if not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"cannot import {name!r}: give a module's name, as in an import statement")
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a file there cannot hide an installed package
    importlib.invalidate_caches()

    def attempt() -> ModuleType | Exception:
        try:
            return importlib.import_module(name)
        except (ImportError, SyntaxError) as error:
            return error

    module: ModuleType | Exception = call(attempt)
    if isinstance(module, Exception):
        raise ValueError(f"cannot import {name}: {module}") from module
    top = Path(folder, name.partition(".")[0])
    if top.is_dir() or top.with_suffix(".py").exists():
        send_by_value(module)
    return module


def import_named(module_name: str, name: str, call: Callable[..., Any] = operator.call) -> Any:
    """The function or class of that name, from a module as `import_module` finds it."""
    module = import_module(module_name, call)
    found = getattr(module, name, None)
    if not callable(found):
        raise ValueError(f"{module!r} has no function or class {name!r}")
    return found


@functools.cache
def _libraries() -> list[Path]:
    folders = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return [Path(folder).resolve() for folder in folders]


def own_file(module: str) -> Path | None:
    """The file of a module that is the user's own, and no library's. It imports nothing."""
    top, *rest = module.split(".")
    if top in (*OUR_PACKAGES, "__main__") or not top:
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
