"""Settling the rules that agents are to play, and making their players."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from canfield_agents import sweep_folder
from canfield_agents.agent import BuiltIn, Player
from canfield_agents.errors import unwrapped
from canfield_agents.loading.reading import Maker, Name, is_sweep, read_agent, read_named
from canfield_agents.user_code import module_digests, own_file
from canfield_env import Rules
from canfield_env.rules import RulesLike, as_rules
from canfield_env.solver import DEFAULT_NODES
from canfield_env.support import checks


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
        maker = read_named(name, options)
        player = maker.make(_agreed_rules([maker]) if rules is None else as_rules(rules))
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
    is_sampling = not checks.flag("deterministic", deterministic)
    read = [_read_method(agent, max_nodes) for agent in agents]

    makers = [maker for its_makers, _ in read for maker in its_makers]
    base = _agreed_rules(makers) if rules is None else as_rules(rules)
    chosen = replace(base, **(changes or {}))

    methods = []
    for its_makers, as_method in read:
        players = [maker.make(chosen) for maker in its_makers]
        for player in players:
            if rules is None and player.source:
                _require_as_trained(player, base)
        methods.append(as_method([*map(_sampling, players)] if is_sampling else players))
    return chosen, methods


def load_method(agent: Any, rules: Rules) -> Method:
    """Anything that `evaluate` takes. What a user's code raises is an AgentError."""
    return load_methods([agent], rules)[1][0]


def load_player(agent: Any, rules: Rules) -> Player:
    """One agent, which is to play these rules."""
    return read_agent(agent).make(rules)


def _read_method(
    agent: Any, max_nodes: int
) -> tuple[list[Maker], Callable[[list[Player]], Method]]:
    """Each of its agents, and the function that joins their players."""

    def read(one: Any) -> Maker:
        is_oracle = isinstance(one, str) and one == "oracle"
        return read_named(one, {"max_nodes": max_nodes}) if is_oracle else read_agent(one)

    if isinstance(agent, list | tuple) and not hasattr(agent, "act"):
        if not agent:
            raise ValueError("a list of agents must hold at least one")
        return [read(each) for each in agent], _as_seeds
    if is_sweep(agent):
        runs = sweep_folder.seed_runs(agent)
        return [read(Path(run)) for run in runs], functools.partial(_as_sweep, agent, runs)
    return [read(agent)], lambda players: Method(players[0].name, tuple(players))


def _as_seeds(players: list[Player]) -> Method:
    names = {player.name for player in players}
    numbered = [
        replace(player, name=player.source or f"{player.name} #{number}")
        for number, player in enumerate(players, start=1)
    ]
    name = names.pop() if len(names) == 1 else f"{len(players)} seeds"
    return Method(name, tuple(numbered), has_seeds=True)


def _as_sweep(folder: Name, runs: Mapping[str, int], players: list[Player]) -> Method:
    sweep_folder.check_seeds(runs, [player.training for player in players])
    players = [replace(player, files=(Path(folder), *player.files)) for player in players]
    failed = tuple(sweep_folder.failed_seeds(folder))
    return Method(str(folder), tuple(players), has_seeds=True, failed_seeds=failed)


def _sampling(player: Player) -> Player:
    """The player with a copy of its agent that plays its own distribution, if it has one."""
    if not isinstance(player.agent, BuiltIn) or not player.agent.has_distribution:
        return player
    agent = copy.copy(player.agent)
    agent.deterministic = False
    return replace(player, agent=agent, reset=agent.reset, is_sampling=True)


def _agreed_rules(makers: Iterable[Maker]) -> Rules:
    """Those that the agents carry. Of ours, the trained come before those that adapt."""
    binding: dict[Rules, str] = {}
    adapting: dict[Rules, str] = {}
    for maker in makers:
        if maker.rules is not None:
            with checks.located(f"the attribute rules of {maker.name}"):
                (adapting if maker.adapts else binding)[as_rules(maker.rules)] = maker.name
    carried = binding or adapting
    if len(carried) > 1:
        first, other, *_ = carried
        raise _ask_for_rules(f"{carried[first]} is for {first}, and {carried[other]} for {other}")
    return next(iter(carried), Rules())


def _require_as_trained(player: Player, rules: Rules) -> None:
    """A factory must be told the rules before it shows what its agent was trained under."""
    if player.trained_rules not in (None, rules):
        raise _ask_for_rules(f"{player.name} was trained under {player.trained_rules}")


def _ask_for_rules(cause: str) -> ValueError:
    return ValueError(f"{cause}: say which rules to play, with --rules (in Python, rules=)")
