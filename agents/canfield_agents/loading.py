"""Agents by name, by path, and from users' modules."""

import ast
import functools
import hashlib
import inspect
import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from canfield_agents import sweep_folder
from canfield_agents.agent import Agent, games_at_once, talks
from canfield_agents.errors import call_agent, unwrapped
from canfield_agents.players.baselines import GreedyAgent, RandomAgent
from canfield_agents.players.chat import ChatAgent
from canfield_agents.players.oracle import OracleAgent
from canfield_agents.players.planner import (
    PLANNER_FILE,
    is_planner_file,
    load_planner,
    shipped_planner,
)
from canfield_agents.players.policy import PolicyAgent, shipped_ppo
from canfield_agents.players.sb3 import is_sb3_zip, load_sb3_zip
from canfield_agents.players.search.agent import SearchAgent
from canfield_agents.players.weights import MLP, WEIGHTS_FILE, Weights
from canfield_agents.sources import module_digests, noting_imports, own_file
from canfield_agents.user_code import files_of_module, import_named
from canfield_env import Rules
from canfield_env.observations import OBSERVATIONS
from canfield_env.rules import RulesLike, as_rules
from canfield_env.support import checks

AgentLike: TypeAlias = Agent | str | os.PathLike[str]

BUILT_IN: dict[str, Callable[..., Any]] = {
    "random": RandomAgent,
    "greedy": GreedyAgent,
    "ppo": shipped_ppo,
    "planner": shipped_planner,
    "search": SearchAgent,
    "oracle": OracleAgent,
    "chat": ChatAgent,
}
_WITH_OPTIONS = re.compile(r"(?P<path>.+?):(?P<options>\w+=.*)")
_FACTORY = re.compile(r"(?P<module>[^\W\d][\w.]*):(?P<name>[^\W\d]\w*)(:(?P<options>.*))?")


def load(name: str | os.PathLike[str], rules: RulesLike = "classic", **options: Any) -> Any:
    """An agent for these rules.

    Args:
        name: `"random"`, `"greedy"`, `"ppo"`, `"planner"`, `"search"`, `"oracle"` or `"chat"`; the
            path of a run folder, a weights file or a Stable-Baselines3 zip; or `"module:factory"`.
            Options may follow any of them: `"search:budget=100"`. Loading a zip or a module runs
            its code, and so do the weights of a user's own network.
        rules: the rules that it will play.
        options: the same options, as keywords.
    """
    with unwrapped():
        return find_agent(name, as_rules(rules), **options).agent


@dataclass(frozen=True)
class Found:
    """An agent, and what it was made from.

    Attributes:
        name: what to call it in results.
        given: the name or path that it was found by; None for a live object.
        files: its weights, and the module that was named.
        modules: those of the user's own that it is known to load.
    """

    agent: Agent
    name: str
    given: str | None = None
    files: tuple[Path, ...] = ()
    modules: tuple[str, ...] = ()

    def fingerprint(self) -> str:
        """A checksum of its files, and of its own size of a block."""
        digest = hashlib.sha256(b"" if talks(self.agent) else b"%d" % games_at_once(self.agent))
        for path in self.files:
            digest.update(path.read_bytes())
        return digest.hexdigest()


@dataclass(frozen=True)
class Entrant:
    """One agent, or the seeds of one method."""

    name: str
    seeds: tuple[Found, ...]
    has_seeds: bool = False

    @property
    def inputs(self) -> list[str | Path | None]:
        """The files and folders that no output may replace."""
        modules = module_digests(module for found in self.seeds for module in found.modules)
        files = [file for found in self.seeds for file in (found.given, *found.files)]
        return [self.name if self.has_seeds else None, *files, *map(own_file, modules)]


def find_entrant(
    agent: AgentLike | Sequence[AgentLike], rules: Rules, /, **options: Any
) -> Entrant:
    """Anything that `evaluate` takes. What a user's code raises is an AgentError."""
    if isinstance(agent, list | tuple) and not hasattr(agent, "act"):
        if not agent:
            raise ValueError("a list of agents must hold at least one")
        seeds = [_find_one(each, rules) for each in agent]
        name = seeds[0].name if len({each.name for each in seeds}) == 1 else f"{len(seeds)} seeds"
        numbered = (replace(s, name=s.given or f"{s.name} #{n}") for n, s in enumerate(seeds, 1))
        return Entrant(name, tuple(numbered), has_seeds=True)
    if isinstance(agent, str | os.PathLike) and is_sweep(agent):
        runs = sweep_folder.seed_runs(agent)
        seeds = [find_agent(Path(run), rules) for run in runs]
        sweep_folder.check_seeds(runs, [getattr(each.agent, "training", {}) for each in seeds])
        return Entrant(str(agent), tuple(seeds), has_seeds=True)
    found = _find_one(agent, rules, **options)
    return Entrant(found.name, (found,))


def _find_one(agent: Any, rules: Rules, /, **options: Any) -> Found:
    if isinstance(agent, str | os.PathLike):
        return find_agent(agent, rules, **options)
    check_agent(agent, rules)
    return Found(agent, name_of(agent), modules=(type(agent).__module__,))


def find_agent(name: str | os.PathLike[str], rules: Rules, /, **options: Any) -> Found:
    """`load`, but what a user's code raises is an AgentError."""
    with noting_imports() as imported:
        agent, files, module = _find(name, rules, options)
    named = files_of_module(module) if module else ()
    modules = module.removesuffix(".py"), type(agent).__module__, *imported
    return Found(agent, os.fspath(name), os.fspath(name), files + named, modules)


_Made = tuple[Agent, tuple[Path, ...], str]  # with its files, and the user's module if it has one


def _find(name: str | os.PathLike[str], rules: Rules, options: dict[str, Any]) -> _Made:
    if not isinstance(name, str | os.PathLike) or not os.fspath(name):
        raise ValueError(f"an agent is a name or a path, not {checks.brief(name)}")
    text = os.fspath(name)
    head, _, tail = text.partition(":")
    if isinstance(name, str) and head in BUILT_IN and not _is_users_own(text):
        if any(os.path.exists(Path(text, file)) for file in (WEIGHTS_FILE, PLANNER_FILE)):
            warnings.warn(f"{text} is the built-in agent; the run folder is ./{text}", stacklevel=4)
        return _bound(BUILT_IN[head], head, rules, parse_options(tail) | options)(), (), ""
    if os.path.exists(text):
        return _from_path(Path(text), rules, options)
    if (found := _WITH_OPTIONS.fullmatch(text)) and os.path.exists(found["path"]):
        return _from_path(Path(found["path"]), rules, parse_options(found["options"]) | options)
    if found := _FACTORY.fullmatch(text):
        factory = import_named(found["module"], found["name"], functools.partial(call_agent, text))
        options = parse_options(found["options"] or "") | options
        agent = call_agent(text, _bound(factory, text, rules, options))
        check_agent(agent, rules, text)
        return agent, (), found["module"]
    raise ValueError(
        f"there is no agent or file {text!r}: give {', '.join(BUILT_IN)}, a run folder, "
        "a weights file, an SB3 zip, or module:factory"
    )


def _is_users_own(text: str) -> bool:
    """A user's own module or agent's path comes before a built-in agent that came after it."""
    is_path = os.path.exists(Path(text, WEIGHTS_FILE))
    if (text == "planner" and is_path) or (text == "chat" and os.path.exists(text)):
        warnings.warn(f"{text} is the run folder here, and not the built-in agent", stacklevel=5)
        return True
    return text.startswith(("planner:", "chat:")) and _FACTORY.fullmatch(text) is not None


def name_of(agent: Agent) -> str:
    return str(getattr(agent, "name", type(agent).__name__))


def check_agent(agent: Any, rules: Rules, name: str | None = None) -> None:
    name = name or name_of(agent)
    if not callable(getattr(agent, "act", None)) and not talks(agent):
        kind = type(agent).__name__
        raise ValueError(f"{name} is not an agent: a {kind} has no act method, and no reply")
    checks.choice(
        f"the observation of {name}", getattr(agent, "observation", "piles"), OBSERVATIONS
    )
    if hasattr(agent, "require_rules"):
        agent.require_rules(rules)


def _from_path(path: Path, rules: Rules, options: dict[str, Any]) -> _Made:
    file, name = path / WEIGHTS_FILE if path.is_dir() else path, str(path)
    if path.is_dir() and (path / PLANNER_FILE).exists():
        file = path / PLANNER_FILE
    if is_sweep(path):
        raise ValueError(f"{path} is a sweep, with an agent for each seed: name one seed's folder")
    if not file.exists():
        raise ValueError(f"{path} is not a run folder: {WEIGHTS_FILE} is missing")
    if is_records(file):
        raise ValueError(
            f"{path} holds records of games, not an agent: review or watch them with --games "
            "(or if it holds puzzles, give it to --puzzles)"
        )
    if is_sb3_zip(file):
        agent = _bound(functools.partial(load_sb3_zip, file), name, rules, options)()
        return agent, (file, *agent.files), ""
    if is_planner_file(file):
        _bound(shipped_planner, name, rules, options)  # it takes the same options
        return load_planner(file, rules, name, **options), (file,), ""
    weights = Weights.load(file)
    agent = _bound(lambda rules: agent_of(weights, rules, name), name, rules, options)()
    module, is_users, _ = weights.policy.partition(":")
    return agent, (file,), module if is_users else ""


def agent_of(weights: Weights, rules: RulesLike, name: str = "policy") -> PolicyAgent:
    """The agent that plays these weights. For a user's own network, this imports its module."""
    if weights.policy == MLP:
        return PolicyAgent(weights, rules, name)
    checks.require_extra("train", f"the policy {weights.policy}")
    from canfield_agents.players.networks.agent import NetworkAgent

    return NetworkAgent(weights, rules, name)


def is_sweep(name: str | os.PathLike[str]) -> bool:
    return name not in BUILT_IN and os.path.isfile(os.path.join(name, sweep_folder.PLAN_FILE))


def is_records(path: str | os.PathLike[str]) -> bool:
    """Whether a file is meant as records of games, be it sound or not."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:  # the NULs are those of UTF-16
        start = file.read(2**16).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    first = start.partition(b"\n")[0]
    return first.startswith(b"{") and b'"actions"' in first and b'"format_version"' in first


def can_be_found(name: str) -> bool:
    """Whether a name in a record is one that `load` may take, and not a person's."""
    named = _WITH_OPTIONS.fullmatch(name)
    head = named["path"] if named else name
    return head in BUILT_IN or os.path.exists(head) or _FACTORY.fullmatch(name) is not None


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
