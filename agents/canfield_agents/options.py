"""Options as they are written after a name: `budget=8,guided=true,stop=["a","b"]`."""

import ast
import contextlib
import functools
import inspect
import json
from collections.abc import Callable
from typing import Any

_JSON_WORDS = {"true": True, "false": False, "null": None}
_OPENERS = ("{", "[", "(", '"', "'")


def parse_options(text: str) -> dict[str, Any]:
    """A value is JSON or a Python literal, or else a string without a comma.

    Raises:
        ValueError: for a value that opens a bracket or a quote, and is neither.
    """
    options, pieces = {}, text.split(",")
    while pieces:
        if not (option := pieces.pop(0)):
            continue
        key, equals, value = option.partition("=")
        key, value = key.strip(), value.lstrip()
        if not equals:
            raise ValueError(f"an agent's option is written name=value, not {option!r}")
        is_enclosed = value.startswith(_OPENERS)
        options[key] = _enclosed(key, value, pieces) if is_enclosed else _bare(value.rstrip())
    return options


def _bare(value: str) -> Any:
    try:
        parsed = _literal(value)
    except ValueError:
        return value
    is_count = isinstance(parsed, float) and "." not in value and parsed.is_integer()
    return int(parsed) if is_count else parsed  # as in 1e6


def _enclosed(key: str, value: str, pieces: list[str]) -> Any:
    """It may hold commas, so it takes as many of the next pieces as make it whole."""
    while True:
        for read in (json.loads, _literal):
            with contextlib.suppress(ValueError):
                return read(value)
        if not pieces:
            raise ValueError(
                f"the value of {key} opens a bracket or a quote, and is neither JSON nor a Python "
                "literal. Text in it needs quotes, which a shell removes unless the whole "
                "argument is quoted too"
            )
        value += "," + pieces.pop(0)


class _WithJsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(_WithJsonWords().visit(ast.parse(text, mode="eval")))
    except (SyntaxError, TypeError) as error:
        raise ValueError(error) from None


def with_options(
    function: Callable[..., Any], options: dict[str, Any], purpose: str
) -> Callable[[Any], Any]:
    """The function of its first argument alone. An error lists the options that it has."""
    signature = inspect.signature(function)
    try:
        signature.bind(None, **options)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[1:]) or "none"
        raise ValueError(f"cannot {purpose} ({error}); its options: {known}") from None
    return functools.partial(function, **options)
