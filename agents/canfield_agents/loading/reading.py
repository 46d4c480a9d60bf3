"""Reading an agent, be it a name, a file, a model or an object, before its rules are settled."""

import functools
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from canfield_agents import sweep_folder
from canfield_agents.agent import Agent, BuiltIn, Player, as_player, name_of
from canfield_agents.errors import call_agent
from canfield_agents.options import parse_options, with_options
from canfield_agents.players.baselines import GreedyAgent, OracleAgent, RandomAgent
from canfield_agents.players.chat import ChatAgent
from canfield_agents.players.planner import (
    PLANNER_FILE,
    PlannerAgent,
    is_planner_file,
    shipped_planner,
)
from canfield_agents.players.planner.agent import DEFAULT_NODES
from canfield_agents.players.planner.weights import PlannerWeights
from canfield_agents.players.policy import agent_of, shipped_policy, shipped_ppo, shipped_ppo_cards
from canfield_agents.players.sb3 import from_sb3, is_sb3_model, load_sb3_zip
from canfield_agents.players.search.agent import SearchAgent
from canfield_agents.players.weights import WEIGHTS_FILE, Weights
from canfield_agents.user_code import import_named
from canfield_env import Rules
from canfield_env.support import checks
from canfield_env.support.archive import DamagedFileError


class Model(Protocol):
    """A live Stable-Baselines3 model, as far as a type checker must know."""

    def get_env(self) -> Any: ...


AgentLike: TypeAlias = Agent | Model | Player | str | os.PathLike[str]
Name: TypeAlias = str | os.PathLike[str]


def _search(
    rules: Rules,
    budget: int = 128,
    nodes: int = 1000,
    guided: "bool | AgentLike" = False,
    depth: int | None = None,
) -> SearchAgent:
    """`guided` is true for `ppo-cards`, or else the network in any form that an agent may have."""
    if not isinstance(guided, str | os.PathLike) and not hasattr(guided, "act"):
        if not checks.flag("guided, unless it is a network or its path,", guided):
            return SearchAgent(rules, budget, nodes, depth=depth)
        guided = "ppo-cards"
    guide = read_agent(guided).make(rules)
    agent = SearchAgent(rules, budget, nodes, guide.agent, depth)
    agent.files = guide.files
    return agent


BUILT_IN: dict[str, Callable[..., Any]] = {
    "random": RandomAgent,
    "greedy": GreedyAgent,
    "ppo": shipped_ppo,
    "ppo-cards": shipped_ppo_cards,
    "planner": shipped_planner,
    "search": _search,
    "oracle": OracleAgent,
    "chat": ChatAgent,
}
_WITH_OPTIONS = re.compile(r"(?P<path>.+?):(?P<options>\w+=.*)")
_FACTORY = re.compile(r"(?P<module>[^\W\d][\w.]*):(?P<name>[^\W\d]\w*)(:(?P<options>.*))?")


@dataclass(frozen=True)
class Maker:
    """An agent that has been read, and makes a player for any rules without reading again.

    Attributes:
        rules: those that it carries, not yet checked. Built-in agents and factories have none.
        name: what to call it if those are in dispute.
        adapts: whether those are only the rules that a built-in agent was made for.
    """

    make: Callable[[Rules], Player]
    rules: Any = None
    name: str = ""
    adapts: bool = False


def read_agent(agent: Any) -> Maker:
    """One agent, in any form. What a user's code raises is an AgentError."""
    if isinstance(agent, str | os.PathLike):
        return read_named(agent, {})
    if isinstance(agent, Player):
        return _of_object(agent.agent, lambda _: agent)
    if is_sb3_model(agent):
        model: Any = from_sb3(agent)
        return _of_object(model, lambda rules: as_player(model.under(rules), rules))
    return _of_object(agent, functools.partial(as_player, agent))


def _of_object(agent: Any, make: Callable[[Rules], Player]) -> Maker:
    adapts = isinstance(agent, BuiltIn) and agent.trained_rules is None
    return Maker(make, getattr(agent, "rules", None), name_of(agent), adapts)


def read_named(name: Name, options: dict[str, Any]) -> Maker:
    """A built-in agent, or else a file or a run folder, or else a factory."""
    if not isinstance(name, str | os.PathLike) or not (text := os.fspath(name)):
        raise ValueError(f"an agent is a name or a path, not {checks.brief(name)}")
    if _is_built_in(name):
        maker = _read_built_in(text, options)
    elif os.path.exists(text):
        maker = _read_file(Path(text), options)
    elif (found := _WITH_OPTIONS.fullmatch(text)) and os.path.exists(found["path"]):
        maker = _read_file(Path(found["path"]), parse_options(found["options"]) | options)
    elif found := _FACTORY.fullmatch(text):
        options = parse_options(found["options"] or "") | options
        maker = _read_factory(text, found["module"], found["name"], options)
    else:
        raise ValueError(
            f"there is no agent or file {text!r}: give {', '.join(BUILT_IN)}, a run folder, "
            "a weights file, an SB3 zip, or module:factory"
        )
    return replace(maker, make=lambda rules: replace(maker.make(rules), name=text, source=text))


def _read_built_in(text: str, options: dict[str, Any]) -> Maker:
    if any(os.path.exists(Path(text, each)) for each in (WEIGHTS_FILE, PLANNER_FILE)):
        warnings.warn(f"{text} is the built-in agent; the run folder is ./{text}", stacklevel=4)
    head, _, tail = text.partition(":")
    if _FACTORY.fullmatch(text):
        raise ValueError(
            f"{head} is a built-in agent, whose options are written name=value, not {tail!r}. "
            "If you mean a module of yours, rename it"
        )
    make_agent = _with_rules(BUILT_IN[head], head, parse_options(tail) | options)

    def make(rules: Rules) -> Player:
        agent = make_agent(rules)
        return replace(as_player(agent, rules), files=agent.files)

    return Maker(make)


def _read_factory(text: str, module: str, function: str, options: dict[str, Any]) -> Maker:
    factory = import_named(module, function, functools.partial(call_agent, text))
    make_agent = _with_rules(factory, text, options)

    def make(rules: Rules) -> Player:
        agent = call_agent(text, make_agent, rules)
        player = as_player(from_sb3(agent, rules) if is_sb3_model(agent) else agent, rules, text)
        return replace(player, modules=(module.removesuffix(".py"), *player.modules))

    return Maker(make)


def _read_file(path: Path, options: dict[str, Any]) -> Maker:
    """The agent in a file or a run folder."""
    file, name = _agents_file(path), str(path)
    modules: tuple[str, ...] = ()
    make_agent: Callable[[Rules], BuiltIn]
    if file.suffix.lower() == ".zip":  # by its name alone, since a zip may hold code to be run
        model = _with_rules(functools.partial(load_sb3_zip, file), name, options)(None)
        make_agent, trained_rules = model.under, model.trained_rules
    elif is_planner_file(file):
        planner = PlannerWeights.load(file)
        make_agent = _with_rules(functools.partial(_planner, planner, name), name, options)
        trained_rules = planner.rules
    else:
        weights = _read_weights(file)
        make_agent = _with_rules(functools.partial(agent_of, weights, name), name, options)
        trained_rules = weights.rules
        modules = (weights.policy.partition(":")[0],) if ":" in weights.policy else ()

    def make(rules: Rules) -> Player:
        agent = make_agent(rules)
        agent.trained_rules = trained_rules
        player = as_player(agent, rules)
        return replace(player, files=(path, *player.files), modules=modules)

    return Maker(make, trained_rules, name)


def _planner(
    weights: PlannerWeights, name: str, rules: Rules, nodes: int = DEFAULT_NODES
) -> PlannerAgent:
    return PlannerAgent(weights, rules, name, nodes)


def _read_weights(file: Path) -> Weights:
    try:
        return Weights.load(file)
    except DamagedFileError as error:
        advice = "If it is a Stable-Baselines3 model, its name must end in .zip"
        raise ValueError(f"{error}. {advice}") from None


def _agents_file(path: Path) -> Path:
    if is_sweep(path):
        raise ValueError(f"{path} is a sweep, with an agent for each seed: name one seed's folder")
    if is_records(path):
        raise ValueError(
            f"{path} holds records of games, not an agent: review or watch them with --games "
            "(or if it holds puzzles, give it to --puzzles)"
        )
    if not path.is_dir():
        return path
    for file in (path / PLANNER_FILE, path / WEIGHTS_FILE):
        if file.exists():
            return file
    raise ValueError(f"{path} is not a run folder: {WEIGHTS_FILE} is missing")


def _is_built_in(name: Any) -> bool:
    return isinstance(name, str) and name.partition(":")[0] in BUILT_IN


def is_sweep(name: Any) -> bool:
    if not isinstance(name, str | os.PathLike) or _is_built_in(name):
        return False
    return os.path.isfile(os.path.join(name, sweep_folder.PLAN_FILE))


def is_records(path: str | os.PathLike[str]) -> bool:
    """Whether a file is meant as records of games, be it sound or not."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:  # the NULs are those of UTF-16
        start = file.read(2**16).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    first = start.partition(b"\n")[0]
    return first.startswith(b"{") and b'"actions"' in first and b'"format_version"' in first


def _with_rules(
    factory: Callable[..., Any], name: str, options: dict[str, Any]
) -> Callable[[Rules | None], Any]:
    """The factory as a function of the rules alone."""
    return with_options(factory, options, f"make {name} from the rules and options")


def named_weights(name: str | os.PathLike[str]) -> Weights:
    """Those of `"ppo-cards"`, of a run folder or of a file."""
    if name == "ppo-cards":
        return shipped_policy("ppo-cards")
    if isinstance(name, str | os.PathLike) and (path := Path(name)).exists():
        return Weights.load(path / WEIGHTS_FILE if path.is_dir() else path)
    raise ValueError(
        f"there is no network {checks.brief(name)}: give ppo-cards, a run folder or weights"
    )
