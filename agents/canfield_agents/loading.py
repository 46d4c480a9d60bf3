"""From whatever a user gives (a name, a path, a model or an object) to players and their rules."""

import copy
import functools
import inspect
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from canfield_agents import sweep_folder
from canfield_agents.agent import Agent, BuiltIn, Player, as_player, name_of
from canfield_agents.errors import call_agent, unwrapped
from canfield_agents.options import parse_options
from canfield_agents.players.baselines import GreedyAgent, OracleAgent, RandomAgent
from canfield_agents.players.chat import ChatAgent
from canfield_agents.players.planner import (
    PLANNER_FILE,
    PlannerAgent,
    is_planner_file,
    shipped_planner,
)
from canfield_agents.players.planner.weights import PlannerWeights
from canfield_agents.players.policy import agent_of, shipped_ppo, shipped_ppo_cards
from canfield_agents.players.sb3 import from_sb3, is_sb3_model, load_sb3_zip
from canfield_agents.players.search.agent import SearchAgent
from canfield_agents.players.weights import WEIGHTS_FILE, Weights
from canfield_agents.provenance import DEALS_FILE
from canfield_agents.user_code import import_named, module_digests, own_file
from canfield_env import Rules
from canfield_env.rules import RulesLike, as_rules
from canfield_env.solver import DEFAULT_NODES
from canfield_env.support import checks
from canfield_env.support.archive import DamagedFileError


class Model(Protocol):
    """A live Stable-Baselines3 model, as far as a type checker must know."""

    def get_env(self) -> Any: ...


AgentLike: TypeAlias = Agent | Model | Player | str | os.PathLike[str]
Name: TypeAlias = str | os.PathLike[str]

BUILT_IN: dict[str, Callable[..., Any]] = {
    "random": RandomAgent,
    "greedy": GreedyAgent,
    "ppo": shipped_ppo,
    "ppo-cards": shipped_ppo_cards,
    "planner": shipped_planner,
    "search": SearchAgent,
    "oracle": OracleAgent,
    "chat": ChatAgent,
}
_WITH_OPTIONS = re.compile(r"(?P<path>.+?):(?P<options>\w+=.*)")
_FACTORY = re.compile(r"(?P<module>[^\W\d][\w.]*):(?P<name>[^\W\d]\w*)(:(?P<options>.*))?")


def load(name: Name, rules: RulesLike | None = None, **options: Any) -> Any:
    """An agent, by its name or its path.

    Args:
        name: `"random"`, `"greedy"`, `"ppo"`, `"ppo-cards"`, `"planner"`, `"search"`, `"oracle"` or
            `"chat"`; the path of a run folder, a weights file or a Stable-Baselines3 `.zip`; or
            `"module:factory"`. Options may follow any of them: `"search:budget=100"`. Loading a
            module runs its code, and so does a zip that is given `env=`. Weights run none.
        rules: the rules that it will play. If None, those that it was trained under, or else
            `"classic"`.
        options: the same options, as keywords.
    """
    with unwrapped():
        player = _load_named(name, None if rules is None else as_rules(rules), options)
    if rules is None and player.trained_rules:
        _require_as_trained(player, player.agent.rules)
    return player.agent


@dataclass(frozen=True)
class Method:
    """One agent, or the seeds of one method: a list of agents, or a sweep's folder."""

    name: str
    players: tuple[Player, ...]
    has_seeds: bool = False
    failed_seeds: tuple[int, ...] = ()

    @property
    def inputs(self) -> list[Path | None]:
        """The files and folders that no output may replace."""
        modules = module_digests(module for player in self.players for module in player.modules)
        files = [file for player in self.players for file in player.files]
        return [*files, *map(own_file, modules)]


def load_methods(
    agents: Sequence[Any],
    rules: RulesLike | None = None,
    *,
    changes: Mapping[str, Any] | None = None,
    deterministic: bool = True,
    max_nodes: int = DEFAULT_NODES,
) -> tuple[Rules, list[Method]]:
    """The rules that these agents are to be scored under, and each of them as a method.

    Args:
        rules: if None, those that the agents carry, or else `"classic"`.
        changes: fields that are then changed in those rules.
        max_nodes: for `"oracle"`.
    """
    base = _agreed_rules(agents) if rules is None else as_rules(rules)
    chosen = replace(base, **(changes or {}))
    methods = []
    for agent in agents:
        if isinstance(agent, str) and agent == "oracle":
            agent = _load_named(agent, chosen, {"max_nodes": max_nodes})
        method = load_method(agent, chosen)
        if not checks.flag("deterministic", deterministic):
            method = replace(method, players=tuple(_sampling(p, chosen) for p in method.players))
        methods.append(method)
    for player in (player for method in methods for player in method.players):
        if rules is None and player.source:
            _require_as_trained(player, base)
    return chosen, methods


def load_method(agent: Any, rules: Rules) -> Method:
    """Anything that `evaluate` takes. What a user's code raises is an AgentError."""
    if _is_list(agent):
        if not agent:
            raise ValueError("a list of agents must hold at least one")
        players = [load_player(each, rules) for each in agent]
        names = {player.name for player in players}
        numbered = [
            replace(player, name=player.source or f"{player.name} #{number}")
            for number, player in enumerate(players, start=1)
        ]
        name = names.pop() if len(names) == 1 else f"{len(players)} seeds"
        return Method(name, tuple(numbered), has_seeds=True)
    if is_sweep(agent):
        runs = sweep_folder.seed_runs(agent)
        players = [load_player(Path(run), rules) for run in runs]
        sweep_folder.check_seeds(runs, [player.training for player in players])
        players = [replace(player, files=(Path(agent), *player.files)) for player in players]
        failed = tuple(sweep_folder.failed_seeds(agent))
        return Method(str(agent), tuple(players), has_seeds=True, failed_seeds=failed)
    player = load_player(agent, rules)
    return Method(player.name, (player,))


def load_player(agent: Any, rules: Rules) -> Player:
    """One agent, which is to play these rules."""
    if isinstance(agent, Player):
        return agent
    if isinstance(agent, str | os.PathLike):
        return _load_named(agent, rules, {})
    return as_player(from_sb3(agent, rules) if is_sb3_model(agent) else agent, rules)


def _sampling(player: Player, rules: Rules) -> Player:
    """The player with a copy of its agent that plays its own distribution, if it has one."""
    if not isinstance(player.agent, BuiltIn) or not player.agent.has_distribution:
        return player
    agent = copy.copy(player.agent)
    agent.deterministic = False
    return replace(player, agent=agent, reset=agent.reset, is_sampling=True)


def _agreed_rules(agents: Sequence[Any]) -> Rules:
    """Those that the agents have as `rules`. Of ours, the trained come before those that adapt."""
    binding: dict[Rules, str] = {}
    adapting: dict[Rules, str] = {}
    for agent in _already_made(agents):
        if getattr(agent, "rules", None) is not None:
            adapts = isinstance(agent, BuiltIn) and agent.trained_rules is None
            with checks.located(f"the attribute rules of {name_of(agent)}"):
                (adapting if adapts else binding)[as_rules(agent.rules)] = name_of(agent)
    carried = binding or adapting
    if len(carried) > 1:
        first, other, *_ = carried
        raise _ask_for_rules(f"{carried[first]} is for {first}, and {carried[other]} for {other}")
    return next(iter(carried), Rules())


def _already_made(agents: Iterable[Any]) -> Iterator[Any]:
    """Each agent that is live or in a file. Built-in ones and factories are made for the rules."""
    for agent in agents:
        if _is_list(agent):
            yield from _already_made(agent)
        elif is_sweep(agent):
            yield from _already_made(map(Path, sweep_folder.seed_runs(agent)))
        elif isinstance(agent, Player):
            yield agent.agent
        elif is_sb3_model(agent):
            yield from_sb3(agent, None)
        elif not isinstance(agent, str | os.PathLike):
            yield agent
        elif _file_named(agent):
            yield _load_named(agent, None, {}).agent


def _require_as_trained(player: Player, rules: Rules) -> None:
    """A factory must be told the rules before it shows what its agent was trained under."""
    if player.trained_rules not in (None, rules):
        raise _ask_for_rules(f"{player.name} was trained under {player.trained_rules}")


def _ask_for_rules(cause: str) -> ValueError:
    return ValueError(f"{cause}: say which rules to play, with --rules (in Python, rules=)")


def _is_list(agent: Any) -> bool:
    return isinstance(agent, list | tuple) and not hasattr(agent, "act")


def _is_built_in(name: Any) -> bool:
    return isinstance(name, str) and name.partition(":")[0] in BUILT_IN


def _file_named(name: Name) -> tuple[Path, dict[str, Any]] | None:
    """The file or folder that a name means, with its options. Built-in agents come first."""
    if not isinstance(name, str | os.PathLike) or not os.fspath(name):
        raise ValueError(f"an agent is a name or a path, not {checks.brief(name)}")
    if _is_built_in(name):
        return None
    if os.path.exists(name):
        return Path(name), {}
    found = _WITH_OPTIONS.fullmatch(os.fspath(name))
    if found and os.path.exists(found["path"]):
        return Path(found["path"]), parse_options(found["options"])
    return None


def _load_named(name: Name, rules: Rules | None, options: dict[str, Any]) -> Player:
    """Without `rules`, the agent of a file plays those of its training, and any other classic."""
    file = _file_named(name)
    text = os.fspath(name)
    if file:
        return replace(_read(file[0], rules, file[1] | options), name=text, source=text)
    rules = rules or Rules()
    if _is_built_in(name):
        if any(os.path.exists(Path(text, each)) for each in (WEIGHTS_FILE, PLANNER_FILE)):
            warnings.warn(f"{text} is the built-in agent; the run folder is ./{text}", stacklevel=4)
        head, _, tail = text.partition(":")
        if _FACTORY.fullmatch(text):
            raise ValueError(
                f"{head} is a built-in agent, whose options are written name=value, not {tail!r}. "
                "If you mean a module of yours, rename it"
            )
        agent = _bound(BUILT_IN[head], head, rules, parse_options(tail) | options)()
        player = replace(as_player(agent, rules), files=agent.files)
    elif found := _FACTORY.fullmatch(text):
        factory = import_named(found["module"], found["name"], functools.partial(call_agent, text))
        make = _bound(factory, text, rules, parse_options(found["options"] or "") | options)
        agent = call_agent(text, make)
        player = as_player(from_sb3(agent, rules) if is_sb3_model(agent) else agent, rules, text)
        player = replace(player, modules=(found["module"].removesuffix(".py"), *player.modules))
    else:
        raise ValueError(
            f"there is no agent or file {text!r}: give {', '.join(BUILT_IN)}, a run folder, "
            "a weights file, an SB3 zip, or module:factory"
        )
    return replace(player, name=text, source=text)


def _read(path: Path, rules: Rules | None, options: dict[str, Any]) -> Player:
    """The agent in a file or a run folder."""
    file, name = _agents_file(path), str(path)
    modules: tuple[str, ...] = ()
    agent: BuiltIn
    if file.suffix.lower() == ".zip":  # by its name alone, since a zip may hold code to be run
        agent = _bound(functools.partial(load_sb3_zip, file), name, rules, options)()
    elif is_planner_file(file):
        planner = PlannerWeights.load(file)
        _bound(shipped_planner, name, rules, options)  # it takes the same options
        agent = PlannerAgent(planner, rules or planner.rules, name, **options)
        agent.trained_rules = planner.rules
    else:
        weights = _read_weights(file)
        make = functools.partial(agent_of, weights, name)
        agent = _bound(make, name, rules or weights.rules, options)()
        agent.trained_rules = weights.rules
        modules = (weights.policy.partition(":")[0],) if ":" in weights.policy else ()
    if agent.training.get("settings", {}).get("deal_file") and file.with_name(DEALS_FILE).is_file():
        agent.deal_file = file.with_name(DEALS_FILE).absolute()
    player = as_player(agent, agent.rules)
    return replace(player, files=(path, *player.files), modules=modules)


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


def can_be_found(name: str) -> bool:
    """Whether a name in a record is one that `load` may take, and not a person's."""
    named = _WITH_OPTIONS.fullmatch(name)
    head = named["path"] if named else name
    return head in BUILT_IN or os.path.exists(head) or _FACTORY.fullmatch(name) is not None


def _bound(
    factory: Callable[..., Any], name: str, rules: Rules | None, options: dict[str, Any]
) -> Callable[[], Any]:
    """The factory with its arguments, if it takes them."""
    signature = inspect.signature(factory)
    try:
        signature.bind(rules, **options)
    except TypeError as error:
        known = ", ".join(list(signature.parameters)[1:]) or "none"
        raise ValueError(
            f"cannot make {name} from the rules and options ({error}); its options: {known}"
        ) from None
    return functools.partial(factory, rules, **options)
