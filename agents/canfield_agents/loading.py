"""Agents by name, by path, and from users' modules."""

import ast
import functools
import hashlib
import inspect
import json
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from canfield_agents.agent import Agent, games_at_once
from canfield_agents.errors import call_agent, unwrapped
from canfield_agents.players.baselines import GreedyAgent, RandomAgent
from canfield_agents.players.oracle import OracleAgent
from canfield_agents.players.planner import (
    PLANNER_FILE,
    is_planner_file,
    load_planner,
    shipped_planner,
)
from canfield_agents.players.policy import agent_of, shipped_ppo
from canfield_agents.players.sb3 import is_sb3_zip, load_sb3_zip
from canfield_agents.players.search import SearchAgent
from canfield_agents.players.weights import WEIGHTS_FILE, Weights
from canfield_agents.user_code import files_of_module, import_named
from canfield_env import Rules
from canfield_env.observations import OBSERVATIONS
from canfield_env.rules import RulesLike, as_rules
from canfield_env.support import checks
from canfield_env.support.archive import DamagedFileError

BUILT_IN: dict[str, Callable[..., Any]] = {
    "random": RandomAgent,
    "greedy": GreedyAgent,
    "ppo": shipped_ppo,
    "planner": shipped_planner,
    "search": SearchAgent,
    "oracle": OracleAgent,
}
_SWEEP_PLAN, _SWEEP_SUMMARY = "sweep.toml", "summary.json"
_FREE_IN_A_SWEEP = {"seed", "threads", "device", "checkpoint_seconds"}
_WITH_OPTIONS = re.compile(r"(?P<path>.+?):(?P<options>\w+=.*)")
_FACTORY = re.compile(r"(?P<module>[^\W\d][\w.]*):(?P<name>[^\W\d]\w*)(:(?P<options>.*))?")


def load(name: str | os.PathLike[str], rules: RulesLike = "classic", **options: Any) -> Any:
    """An agent for these rules.

    Args:
        name: `"random"`, `"greedy"`, `"ppo"`, `"planner"`, `"search"` or `"oracle"`; the path
            of a run folder, a weights file or a Stable-Baselines3 zip; or `"module:factory"`.
            Options may follow any of them: `"search:budget=100"`. Loading a zip or a module runs
            its code, and so do the weights of a user's own network.
        rules: the rules that it will play.
        options: the same options, as keywords.
    """
    with unwrapped():
        return find_agent(name, as_rules(rules), **options).agent


@dataclass(frozen=True)
class Found:
    """An agent, and the files that it was made from."""

    agent: Agent
    files: tuple[Path, ...] = ()

    def fingerprint(self) -> str:
        """What must stay the same for its results to: its blocks, and its files' content."""
        digest = hashlib.sha256(str(games_at_once(self.agent)).encode())
        for path in self.files:
            digest.update(path.read_bytes())
        return digest.hexdigest()


def find_agent(name: str | os.PathLike[str], rules: Rules, /, **options: Any) -> Found:
    """`load`, but what a user's code raises is an AgentError."""
    if not isinstance(name, str | os.PathLike) or not os.fspath(name):
        raise ValueError(f"an agent is a name or a path, not {checks.brief(name)}")
    text = os.fspath(name)
    head, _, tail = text.partition(":")
    if isinstance(name, str) and head in BUILT_IN and not _is_users_planner(text):
        if any(os.path.exists(Path(text, file)) for file in (WEIGHTS_FILE, PLANNER_FILE)):
            warnings.warn(f"{text} is the built-in agent; the run folder is ./{text}", stacklevel=3)
        return Found(_bound(BUILT_IN[head], head, rules, parse_options(tail) | options)())
    if os.path.exists(text):
        return _from_path(Path(text), rules, options)
    if (found := _WITH_OPTIONS.fullmatch(text)) and os.path.exists(found["path"]):
        return _from_path(Path(found["path"]), rules, parse_options(found["options"]) | options)
    if found := _FACTORY.fullmatch(text):
        factory = import_named(found["module"], found["name"], functools.partial(call_agent, text))
        options = parse_options(found["options"] or "") | options
        agent = call_agent(text, _bound(factory, text, rules, options))
        check_agent(agent, rules, text)
        return Found(agent, files_of_module(found["module"]))
    raise ValueError(
        f"there is no agent or file {text!r}: give {', '.join(BUILT_IN)}, a run folder, "
        "a weights file, an SB3 zip, or module:factory"
    )


def _is_users_planner(text: str) -> bool:
    """Release 1.0 had no `planner`, so a user's own module or PPO run of that name comes first."""
    if text == "planner" and os.path.exists(Path(text, WEIGHTS_FILE)):
        warnings.warn("planner is the run folder here, and not the built-in agent", stacklevel=4)
        return True
    return text.startswith("planner:") and _FACTORY.fullmatch(text) is not None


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


def _from_path(path: Path, rules: Rules, options: dict[str, Any]) -> Found:
    file, name = path / WEIGHTS_FILE if path.is_dir() else path, str(path)
    if path.is_dir() and (path / PLANNER_FILE).exists():
        file = path / PLANNER_FILE
    if is_sweep(path):
        raise ValueError(f"{path} is a sweep, with an agent for each seed: name one seed's folder")
    if not file.exists():
        raise ValueError(f"{path} is not a run folder: {WEIGHTS_FILE} is missing")
    if is_sb3_zip(file):
        agent = _bound(functools.partial(load_sb3_zip, file), name, rules, options)()
        return Found(agent, (file, *agent.files))
    if is_planner_file(file):
        _bound(shipped_planner, name, rules, options)  # it takes the same options
        return Found(load_planner(file, rules, name, **options), (file,))
    weights = Weights.load(file)
    agent = _bound(lambda rules: agent_of(weights, rules, name), name, rules, options)()
    module, is_users, _ = weights.policy.partition(":")
    return Found(agent, (file, *(files_of_module(module) if is_users else ())))


def is_sweep(name: object) -> bool:
    is_path = isinstance(name, os.PathLike) or (isinstance(name, str) and name not in BUILT_IN)
    return is_path and os.path.isfile(os.path.join(name, _SWEEP_PLAN))  # type: ignore[call-overload]


def find_seeds(name: str | os.PathLike[str], rules: Rules) -> list[tuple[str, Found]]:
    """The runs of a finished sweep's seeds, each with its name."""
    path = Path(name, _SWEEP_SUMMARY)
    if not path.exists():
        raise ValueError(f"the sweep in {name} has not finished: run it again to continue")
    try:
        runs = json.loads(path.read_bytes())["seeds"]
        ended = [run for run in runs if "error" not in run]
        names = [str(Path(name, PureWindowsPath(run["run"]).name)) for run in ended]
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFileError(path, "sweep summary", error) from None
    if len(names) < len(runs):
        warnings.warn(
            f"{len(runs) - len(names)} seed(s) of {name} failed, and are left out", stacklevel=3
        )
    seeds = [(each, find_agent(Path(each), rules)) for each in names]
    trainings = [getattr(found.agent, "training", {}) for _, found in seeds]
    settings = [training.get("settings", {}) for training in trainings]
    for (each, _), own in zip(seeds, settings, strict=True):
        for key in (own.keys() & settings[0].keys() | {"steps", "minutes"}) - _FREE_IN_A_SWEEP:
            if own.get(key) != settings[0].get(key):
                raise ValueError(f"{each} differs from {names[0]} in {key}, not only in its seed")
    for each, training, own, run in zip(names, trainings, settings, ended, strict=True):
        if training.get("steps", 0) < (run.get("steps") or own.get("steps") or 0):
            raise ValueError(f"{each} has not finished: run the sweep again to continue")
    return seeds


def parse_options(text: str) -> dict[str, Any]:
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


def _bound(
    factory: Callable[..., Agent], name: str, rules: Rules, options: dict[str, Any]
) -> Callable[[], Any]:
    signature = inspect.signature(factory)
    try:
        signature.bind(rules, **options)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[1:]) or "none"
        raise ValueError(
            f"cannot make {name} from the rules and options ({error}); its options: {known}"
        ) from None
    return functools.partial(factory, rules, **options)
