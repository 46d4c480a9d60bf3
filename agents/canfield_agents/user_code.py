"""Importing `module:name` from an installed module, or from one in the current folder."""

import importlib
import operator
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from canfield_agents.workers.pool import send_by_value


def import_named(module_name: str, name: str, call: Callable[..., Any] = operator.call) -> Any:
    """The function or class of that name. The module's own code is run through `call`."""
    module_name, folder = module_name.removesuffix(".py"), os.getcwd()
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a file there cannot hide an installed package
    importlib.invalidate_caches()

    def attempt() -> Any:
        try:
            return importlib.import_module(module_name)
        except (ImportError, SyntaxError) as error:
            return error

    module = call(attempt)
    if isinstance(module, Exception):
        raise ValueError(f"cannot import {module_name}: {module}") from module
    found = getattr(module, name, None)
    if not callable(found):
        raise ValueError(f"{module!r} has no function or class {name!r}")
    top = Path(folder, module_name.partition(".")[0])
    if top.is_dir() or top.with_suffix(".py").exists():
        send_by_value(module)
    return found


def files_of_module(module_name: str) -> tuple[Path, ...]:
    """The file of a module that has been imported, if it has one."""
    file = getattr(sys.modules[module_name.removesuffix(".py")], "__file__", None)
    return (Path(file),) if file and os.path.isfile(file) else ()
