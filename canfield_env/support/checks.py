"""Checks of arguments and of extras, whose errors name the cause and what to do."""

import contextlib
import operator
from collections.abc import Collection, Iterator
from importlib.util import find_spec
from typing import Any

_EXTRAS = {
    "train": (
        "torch",
        "stable_baselines3",
        "sb3_contrib",
        "tensorboard",
        "tomli_w",
        "matplotlib",
    ),
    "sweep": ("optuna",),
    "ray": ("ray", "grpc"),
    "plot": ("matplotlib",),
    "minari": ("minari", "h5py"),
    "chat": ("openai",),
    "jax": ("jax",),
    "human": ("pygame",),
}


def brief(value: object) -> str:
    """A value's repr, on one line and short enough for a message."""
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge number"
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else f"{text[:57]}..."


def integer(name: str, value: Any, low: int, high: int) -> int:
    """The value as an int from `low` to `high`. NumPy's integers count; bools and floats do not."""
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not low <= number <= high:
        raise ValueError(f"{name} must be an integer from {low:,} to {high:,}, not {brief(value)}")
    return number


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}; not {brief(value)}")
    return value


def flag(name: str, value: Any) -> bool:
    if type(value).__name__ not in ("bool", "bool_"):
        raise ValueError(f"{name} must be true or false, not {brief(value)}")
    return bool(value)


def format_version(stated: Any, newest: int) -> int:
    """The version that a stored file states, if this release can read it."""
    version = integer("format_version", stated, 1, 10**9)
    if version > newest:
        raise ValueError(f"format version {version} needs a newer canfield-env")
    return version


@contextlib.contextmanager
def located(place: object) -> Iterator[None]:
    """Say in which file, or on which line, the block found bad input."""
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{place}: {error}") from None


def require_extra(extra: str, purpose: str) -> None:
    """Raise an error with the install line unless an extra is there. Imports nothing."""
    for module in _EXTRAS[extra]:
        if find_spec(module) is None:
            raise ModuleNotFoundError(
                f"{purpose} needs {module}. In a clone of canfield-env, run: "
                f'pip install ".[{extra}]"',
                name=module,
            )
