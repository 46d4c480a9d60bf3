"""Agents by name, by path, and from users' modules."""

import ast
import importlib
import inspect
import os
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from canfield_agents.agent import Agent
from canfield_agents.players.baselines import GreedyAgent, RandomAgent
from canfield_agents.players.oracle import OracleAgent
from canfield_agents.players.policy import WEIGHTS_FILE, PolicyAgent, Weights, shipped_ppo
from canfield_agents.players.sb3 import is_sb3_zip, load_sb3_zip
from canfield_agents.players.search import SearchAgent
from canfield_agents.workers.pool import send_by_value
from canfield_env import Rules
from canfield_env.observations import OBSERVATIONS
from canfield_env.rules import as_rules
from canfield_env.support import checks

BUILT_IN: dict[str, Callable[..., Agent]] = {
    "random": RandomAgent,
    "greedy": GreedyAgent,
    "ppo": shipped_ppo,
    "search": SearchAgent,
    "oracle": OracleAgent,
}
_FACTORY = re.compile(r"(?P<module>[^\W\d][\w.]*):(?P<name>[^\W\d]\w*)(:(?P<options>.*))?")


def load(name: str | os.PathLike[str], rules: Rules | str = "classic", **options: Any) -> Any:
    """An agent for these rules.

    Args:
        name: `"random"`, `"greedy"`, `"ppo"`, `"search"` or `"oracle"`; the path of a run folder,
            a weights file or a Stable-Baselines3 zip; or `"module:factory"`. Options may follow a
            name or a factory: `"search:budget=100"`. Loading a zip or a module runs its code.
        rules: the rules that it will play.
        options: the same options, as keywords.
    """
    rules = as_rules(rules)
    if not isinstance(name, str | os.PathLike) or not os.fspath(name):
        raise ValueError(f"an agent is a name or a path, not {checks.brief(name)}")
    text = os.fspath(name)
    head, _, tail = text.partition(":")
    if isinstance(name, str) and head in BUILT_IN:
        if os.path.exists(Path(text, WEIGHTS_FILE)):
            warnings.warn(f"{text} is the built-in agent; the run folder is ./{text}", stacklevel=2)
        return _call(BUILT_IN[head], head, rules, _parse_options(tail) | options)
    if os.path.exists(text):
        return _call(lambda rules: _from_path(Path(text), rules), text, rules, options)
    if found := _FACTORY.fullmatch(text):
        factory = _import_factory(found["module"].removesuffix(".py"), found["name"])
        agent = _call(factory, text, rules, _parse_options(found["options"] or "") | options)
        check_agent(agent, rules, text)
        return agent
    raise ValueError(
        f"there is no agent or file {text!r}: give {', '.join(BUILT_IN)}, a run folder, "
        "a weights file, an SB3 zip, or module:factory"
    )


def name_of(agent: Agent) -> str:
    return str(getattr(agent, "name", type(agent).__name__))


def check_agent(agent: Any, rules: Rules, name: str | None = None) -> None:
    name = name or name_of(agent)
    if not callable(getattr(agent, "act", None)):
        raise ValueError(f"{name} is not an agent: a {type(agent).__name__} has no act method")
    checks.choice(
        f"the observation of {name}", getattr(agent, "observation", "piles"), OBSERVATIONS
    )
    if hasattr(agent, "require_rules"):
        agent.require_rules(rules)


def _from_path(path: Path, rules: Rules) -> Agent:
    file = path / WEIGHTS_FILE if path.is_dir() else path
    if not file.exists():
        raise ValueError(f"{path} is not a run folder: {WEIGHTS_FILE} is missing")
    if is_sb3_zip(file):
        return load_sb3_zip(file, rules)
    return PolicyAgent(Weights.load(file), rules, str(path))


def _parse_options(text: str) -> dict[str, Any]:
    options = {}
    for option in filter(None, text.split(",")):
        key, equals, value = (part.strip() for part in option.partition("="))
        if not equals:
            raise ValueError(f"an agent's option is written name=value, not {option!r}")
        try:
            parsed = ast.literal_eval(value.capitalize() if value in ("true", "false") else value)
        except (ValueError, SyntaxError):
            parsed = value
        is_count = isinstance(parsed, float) and "." not in value and parsed.is_integer()
        options[key] = int(parsed) if is_count else parsed  # as in 1e6
    return options


def _call(factory: Callable[..., Agent], name: str, rules: Rules, options: dict[str, Any]) -> Agent:
    signature = inspect.signature(factory)
    try:
        signature.bind(rules, **options)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[1:]) or "none"
        raise ValueError(
            f"cannot make {name} from the rules and options ({error}); its options: {known}"
        ) from None
    return factory(rules, **options)


def _import_factory(module_name: str, name: str) -> Callable[..., Agent]:
    folder = os.getcwd()
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a file there cannot hide an installed package
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise ValueError(f"cannot import {module_name}: {error}") from error
    factory: Callable[..., Agent] | None = getattr(module, name, None)
    if not callable(factory):
        raise ValueError(f"{module!r} has no function or class {name!r}")
    if (
        Path(folder, module_name.partition(".")[0]).is_dir()
        or Path(folder, f"{module_name}.py").exists()
    ):
        send_by_value(module)
    return factory
