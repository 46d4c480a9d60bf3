"""`evaluate`, `compare` and `play_games`: agents on the same deals."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

import canfield_env
from canfield_agents.agent import Player, name_of
from canfield_agents.errors import unwrapped
from canfield_agents.evaluation import resuming, tables
from canfield_agents.evaluation.blocks import Evaluation
from canfield_agents.evaluation.luck import require_fair
from canfield_agents.evaluation.outputs import PathLike, check_outputs, refuse_irreplaceable
from canfield_agents.evaluation.records import Record, record_line
from canfield_agents.evaluation.results import Results, columns_of, together
from canfield_agents.evaluation.solving import VERDICTS, Solutions, solve_on
from canfield_agents.loading import AgentLike, Method, load_methods
from canfield_agents.provenance import require_unseen
from canfield_env.deals.files import Deals, as_deals
from canfield_env.rules import RulesLike
from canfield_env.solver import DEFAULT_NODES, check_nodes
from canfield_env.support import checks
from canfield_env.support.files import atomic

if TYPE_CHECKING:
    from canfield_agents.evaluation.plots import Plot

_CSV_ROWS = 2**16  # that are in memory at once


def evaluate(
    agent: AgentLike | Sequence[AgentLike],
    rules: RulesLike | None = None,
    deals: Deals = range(10_000),
    seed: int = 0,
    *,
    deterministic: bool = True,
    workers: int = 1,
    ray: str | None = None,
    out: PathLike | None = None,
    games: PathLike | None = None,
    games_at_once: int | None = None,
    allow_changed: bool = False,
    overwrite: bool = False,
    adjust_luck: bool = False,
) -> Results:
    """Play each deal once.

    Args:
        agent: an agent, a Stable-Baselines3 model, or anything that `load` takes. A list of
            these, or a sweep's folder, counts as the seeds of one method.
        rules: if None, those that the agent was trained under or has as `rules`, or else
            `"classic"`.
        deals: deal numbers, texts or `Deal`s, or a deal file's path. One that repeats counts once
            in the figures.
        seed: with each deal, it decides that game's entry in `agent.reset(seeds)`.
        deterministic: if False, a trained policy or a model samples from its own distribution, by
            `seed`, in place of playing its likeliest action. Other agents play as ever.
        workers: local processes to use. The results do not depend on it.
        ray: the address of a Ray cluster to use instead.
        out: a folder that keeps the results as they finish. A later call reuses them, also with
            more deals or another agent. It first plays a sample of the kept games again, or all of
            them unless the agent is provably the same, and refuses one that plays them otherwise.
        games: a file for the record of every game.
        games_at_once: the size of a block, in place of the agent's own. Make it small for a slow
            agent, since `out` keeps whole blocks.
        allow_changed: go on in `out` although the agent has changed, and mark the results `mixed`.
        overwrite: let `games` replace even a file that cannot be made again, such as a run's games.
        adjust_luck: add `adjusted_cards`, at the cost of several of the planner's games for each.
    """
    listed = as_deals(deals)
    with unwrapped():
        rules, (method,) = load_methods([agent], rules, deterministic=deterministic)
        if not method.has_seeds and not isinstance(agent, Player):
            method = _named(method, name_of(method.players[0].agent))
        if games is not None:
            check_files({"--games": games}, deals, [method], out, overwrite)
        comparison = Comparison(Evaluation(rules, listed, seed, games_at_once, adjust_luck))
        comparison.run([method], workers, ray, out, games, allow_changed, overwrite)
    return comparison.results[0]


def compare(
    agents: Sequence[Any] | Mapping[str, Any],
    rules: RulesLike | None = None,
    deals: Deals = range(10_000),
    seed: int = 0,
    *,
    deterministic: bool = True,
    workers: int = 1,
    ray: str | None = None,
    out: PathLike | None = None,
    games: PathLike | None = None,
    games_at_once: int | None = None,
    allow_changed: bool = False,
    overwrite: bool = False,
    adjust_luck: bool = False,
    ceiling: bool = False,
    max_nodes: int = DEFAULT_NODES,
) -> "Comparison":
    """Play several agents on the same deals, and pair each with the first, as the command does.

    The other arguments are those of `evaluate`.

    Args:
        agents: a list of whatever `evaluate` takes, or a dict that gives each its name.
        rules: if None, those that the trained agents carry, or else `"classic"`.
        ceiling: solve the deals too, and add the share of the winnable ones that each agent won.
        max_nodes: the solver's budget for that, and for `"oracle"`.

    Raises:
        ValueError: if `rules` is None, and the agents were trained under different ones.
    """
    if not isinstance(agents, list | tuple | Mapping) or not agents:
        raise ValueError(f"compare takes a list or a dict of agents, not {checks.brief(agents)}")
    listed, max_nodes = as_deals(deals), check_nodes(max_nodes)
    given = list(agents.values() if isinstance(agents, Mapping) else agents)
    with unwrapped():
        rules, methods = load_methods(
            given, rules, deterministic=deterministic, max_nodes=max_nodes
        )
        names = list(map(str, agents)) if isinstance(agents, Mapping) else _distinct_names(methods)
        methods = [_named(method, name) for method, name in zip(methods, names, strict=True)]
        if games is not None:
            check_files({"--games": games}, deals, methods, out, overwrite)
        evaluation = Evaluation(rules, listed, seed, games_at_once, adjust_luck)
        comparison = Comparison(evaluation, checks.flag("ceiling", ceiling), max_nodes)
        comparison.run(methods, workers, ray, out, games, allow_changed, overwrite)
    return comparison


def play_games(
    agent: AgentLike | Sequence[AgentLike],
    rules: RulesLike | None = None,
    deals: Deals = range(10_000),
    seed: int = 0,
    *,
    deterministic: bool = True,
    workers: int = 1,
    ray: str | None = None,
    games_at_once: int | None = None,
) -> Iterator[Record]:
    """The games that `evaluate` would play, one at a time and in the order of the deals."""
    listed = as_deals(deals)
    with unwrapped():
        rules, (method,) = load_methods([agent], rules, deterministic=deterministic)
    evaluation = Evaluation(rules, listed, seed, games_at_once)
    for player in method.players:
        require_unseen(player, listed)

    def records() -> Iterator[Record]:
        with unwrapped(), evaluation.open_job(None, workers, ray) as job:
            for player in method.players:
                yield from evaluation.records(player, job)

    return records()


def check_files(
    outputs: Mapping[str, PathLike | None],
    deals: object,
    methods: Sequence[Method],
    job: PathLike | None,
    overwrite: bool,
) -> None:
    """Refuse, before any game, an output that would destroy an agent, the deals or other work."""
    deal_file = deals if isinstance(deals, str | os.PathLike) else None
    inputs = [deal_file, *(each for method in methods for each in method.inputs)]
    check_outputs(outputs, inputs, job, overwrite)


def _distinct_names(methods: Sequence[Method]) -> list[str]:
    """Two live models are both called by their class, and a table or a job must tell them apart."""
    names: list[str] = []
    for method in methods:
        name, count = method.name, 1
        while name in names:
            count += 1
            name = f"{method.name} ({count})"
        names.append(name)
    return names


def _named(method: Method, name: str) -> Method:
    if not method.has_seeds:
        return replace(method, name=name, players=(replace(method.players[0], name=name),))
    players = [
        replace(player, name=player.source or f"{name} #{number}")
        for number, player in enumerate(method.players, start=1)
    ]
    return replace(method, name=name, players=tuple(players))


@dataclass(repr=False)
class Comparison:
    """Several agents on the same deals, as `compare` gives them.

    Printing it gives the tables of `canfield evaluate`. A notebook shows those and the plot.

    Attributes:
        results: each agent's `Results`, in order.
        ceiling: the solver's `Solutions` for the deals, if they were asked for.
    """

    _evaluation: Evaluation
    _has_ceiling: bool = False
    _max_nodes: int = DEFAULT_NODES
    results: list[Results] = field(default_factory=list)
    ceiling: Solutions | None = None

    def run(
        self,
        methods: Sequence[Method],
        workers: int,
        ray: str | None,
        out: PathLike | None,
        games: PathLike | None,
        allow_changed: bool,
        overwrite: bool,
    ) -> None:
        """Fill it in. What has finished stays here if a later agent fails.

        :meta private:
        """
        evaluation = self._evaluation
        players = [player for method in methods for player in method.players]
        for player in players:
            require_unseen(player, evaluation.deals)
            if evaluation.adjust_luck:
                require_fair(player.name, player.fair)
        with (
            evaluation.open_job(out, workers, ray, max_nodes=self._max_nodes) as job,
            atomic(games, "w") if games else contextlib.nullcontext() as file,
        ):
            resuming.require_distinct(job, players)
            for player in players:
                evaluation.recognise(player, job, allow_changed)
            if games and out and not overwrite:
                kept = (game for player in players for game in evaluation.kept_records(player, job))
                refuse_irreplaceable(games, map(record_line, kept))
            for method in methods:
                seeds = [evaluation.results(player, job, file) for player in method.players]
                if method.has_seeds:
                    self.results.append(together(method.name, seeds, method.failed_seeds))
                else:
                    self.results.append(seeds[0])
            if self._has_ceiling:
                self.ceiling = solve_on(job, evaluation.deals, evaluation.rules, self._max_nodes)

    @property
    def summary(self) -> dict[str, Any]:
        """The JSON of `canfield evaluate`. Each agent has its difference from the first."""
        first, agents = self.results[0], []
        for results in self.results:
            difference = None if results is first else results.difference(first)
            agents.append(results.summary | {"difference": difference})
            if self.ceiling:
                agents[-1] |= self.ceiling.share_won(results)
        summary = {
            "version": canfield_env.__version__,
            "rules": self._evaluation.rules.to_dict(),
            "seed": self._evaluation.seed,
            "deals": agents[0]["deals"],
            "agents": agents,
        }
        if self.ceiling:
            summary["ceiling"] = self.ceiling.summary
        return summary

    def plot(self) -> "Plot":
        """A matplotlib `Figure` of the win rates, and of the cards at the end."""
        checks.require_extra("plot", "a plot")
        from canfield_agents.evaluation.plots import plot_results

        winnable = self.ceiling.summary["winnable_ci"] if self.ceiling else None
        return plot_results(self.results, winnable)

    def write_csv(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a row for each agent and deal. Unasked, it replaces no weights and no records."""
        if not overwrite:
            refuse_irreplaceable(path)
        with atomic(path, "w") as file:
            tables.write_csv(file, self._columns())

    def _columns(self) -> Iterator[tables.Columns]:
        has_mixed = any(each.mixed for each in self.results)
        for results in (each for whole in self.results for each in whole.seeds or [whole]):
            for first in range(0, len(results.deals), _CSV_ROWS):
                rows = slice(first, first + _CSV_ROWS)
                columns = columns_of(results, rows)
                if self.ceiling:
                    columns["verdict"] = [VERDICTS[each] for each in self.ceiling.codes[rows]]
                if has_mixed:
                    columns["mixed"] = np.full(len(columns["agent"]), results.mixed)
                yield columns

    def _report(self) -> tables.Report:
        ceiling = str(self.ceiling) if self.ceiling else ""
        return tables.results_report(self._evaluation.rules, self.summary["agents"], ceiling)

    def __repr__(self) -> str:
        return str(self._report())

    def _repr_html_(self) -> str:
        plot = self.plot().as_html() if find_spec("matplotlib") else ""
        return self._report().as_html() + plot
