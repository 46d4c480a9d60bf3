"""Evaluations: agents on the same deals, on workers, and kept in a job's folder."""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import IO, Any

import numpy as np

import canfield_env
from canfield_agents.agent import is_fair
from canfield_agents.errors import unwrapped
from canfield_agents.evaluation import tables
from canfield_agents.evaluation.journal import STATE, Journal, Part, open_journal
from canfield_agents.evaluation.luck import adjusted_on, require_fair
from canfield_agents.evaluation.outputs import PathLike, check_outputs
from canfield_agents.evaluation.playing import playing, records_of, unpacked, warn_of_replaced
from canfield_agents.evaluation.records import Record, record_line
from canfield_agents.evaluation.results import Results, columns_of, together
from canfield_agents.evaluation.solving import VERDICTS, Solutions, solve_on
from canfield_agents.loading import AgentLike, Entrant, Found, find_entrant, name_of
from canfield_agents.sources import module_digests, state_digest
from canfield_agents.workers.pool import Pool, open_pool
from canfield_env import Rules
from canfield_env.batch import MAX_ENVS, check_seed
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import Deals
from canfield_env.deals.files import as_deals as checked_deals
from canfield_env.rules import RulesLike, as_rules
from canfield_env.solver import DEFAULT_NODES
from canfield_env.support import checks, progress
from canfield_env.support.files import atomic

_CSV_ROWS = 2**16  # that are in memory at once


def evaluate(
    agent: AgentLike | Sequence[AgentLike],
    rules: RulesLike | None = None,
    deals: Deals = range(10_000),
    seed: int = 0,
    *,
    workers: int = 1,
    ray: str | None = None,
    out: PathLike | None = None,
    games: PathLike | None = None,
    games_at_once: int | None = None,
    allow_changed: bool = False,
    overwrite: bool = False,
    adjust_luck: bool = False,
) -> Results:
    """Play each deal exactly once.

    Args:
        agent: an agent, or anything that `load` takes. A list of these, or a sweep's folder,
            counts as the seeds of one method.
        rules: if None, the agent's own `rules`, or else `"classic"`.
        deals: deal numbers, texts or `Deal`s, or a deal file's path.
        seed: with each deal, it decides that game's entry in `agent.reset(seeds)`.
        workers: local processes to use. The results do not depend on it.
        ray: the address of a Ray cluster to use instead.
        out: a folder that keeps the results as they finish. A later call reuses them, also with
            more deals or another agent.
        games: a file for the record of every game.
        games_at_once: the size of a block, in place of the agent's own. Make it small for a slow
            agent, since `out` keeps whole blocks.
        allow_changed: go on in `out` although the agent has changed, and mark the results `mixed`.
        overwrite: let `games` replace even a file that cannot be made again.
        adjust_luck: add `adjusted_cards`, at the cost of several of the planner's games for each.
    """
    played = _rules_for(agent, rules), checked_deals(deals), seed
    job = Job(*played, workers, ray, games_at_once, checks.flag("adjust_luck", adjust_luck))
    with unwrapped():
        entrant = find_entrant(agent, job.rules)
        if not entrant.has_seeds:
            (found,) = entrant.seeds
            entrant = Entrant(name_of(found.agent), (replace(found, name=name_of(found.agent)),))
        if games is not None:
            deal_file = deals if isinstance(deals, str) or hasattr(deals, "__fspath__") else None
            inputs: Any = [deal_file, *entrant.inputs]
            check_outputs({"--games": games}, inputs, out, overwrite, players_of([entrant]))
        comparison = Comparison(job)
        comparison.run([entrant], out, games, allow_changed)
    return comparison.results[0]


def play_games(
    agent: AgentLike | Sequence[AgentLike],
    rules: RulesLike | None = None,
    deals: Deals = range(10_000),
    seed: int = 0,
    *,
    workers: int = 1,
    ray: str | None = None,
    games_at_once: int | None = None,
) -> Iterator[Record]:
    """The games that `evaluate` would play, one at a time and in the order of the deals."""
    job = Job(_rules_for(agent, rules), checked_deals(deals), seed, workers, ray, games_at_once)
    with unwrapped():
        entrant = find_entrant(agent, job.rules)

    def records() -> Iterator[Record]:
        with unwrapped():
            yield from job.records(entrant)

    return records()


def _rules_for(agent: Any, rules: RulesLike | None) -> Rules:
    first = agent[0] if isinstance(agent, list | tuple) and agent else agent
    return as_rules(getattr(first, "rules", "classic") if rules is None else rules)


def players_of(entrants: Sequence[Entrant]) -> list[str]:
    """The names that their records have."""
    return [found.given or found.name for entrant in entrants for found in entrant.seeds]


@dataclass(frozen=True)
class Job:
    """What every agent of an evaluation plays, and where."""

    rules: Rules
    deals: DealList
    seed: int = 0
    workers: int = 1
    ray: str | None = None
    games_at_once: int | None = None
    adjust_luck: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "seed", check_seed(self.seed))
        if self.games_at_once is not None:
            checks.integer("games_at_once", self.games_at_once, 1, MAX_ENVS)

    def records(self, entrant: Entrant) -> Iterator[Record]:
        with open_pool(self.workers, self.ray) as pool:
            for found in entrant.seeds:
                for rows, block in self._blocks(pool, found, Part(), "needed"):
                    yield from records_of(block, found, self.rules, self.deals[rows])

    def results(self, pool: Pool, found: Found, part: Part, file: IO[str] | None) -> Results:
        """One agent's results. `file` takes the record of every game."""
        cards, outcome = np.zeros(len(self.deals), np.int16), np.zeros(len(self.deals), np.int8)
        moves = (
            "needed" if file or self.adjust_luck else "dropped" if type(part) is Part else "kept"
        )
        seconds, replaced, kept, talk = 0.0, 0, [], collections.Counter[str]()
        for rows, block in self._blocks(pool, found, part, moves):
            cards[rows], outcome[rows] = unpacked(block["cards"]), unpacked(block["outcome"])
            seconds, replaced = seconds + block["seconds"], replaced + block.get("replaced", 0)
            talk.update(block.get("talk", {}))
            if moves == "needed":
                records = list(records_of(block, found, self.rules, self.deals[rows]))
                kept += records * self.adjust_luck
                if file:
                    file.writelines(map(record_line, records))
        adjusted = adjusted_on(pool, part.beside("luck"), kept) if kept else None
        played = self.rules, self.deals, cards, outcome, seconds
        added = part.mixed, replaced, adjusted, dict(talk) or None
        return Results(found.name, is_fair(found.agent), *played, (), *added)

    def _blocks(self, pool: Pool, found: Found, part: Part, moves: str) -> Iterator[Any]:
        """Each block's rows, and its result."""
        work = playing(found, self.rules, self.seed, self.games_at_once, moves)
        done = replaced = 0
        with progress.bar(found.name, len(self.deals)) as show:
            for block in part.map(pool, work, self.deals):
                part.note(block.get("sources", {}))
                rows = slice(done, done + work.size_of(block))
                done, replaced = rows.stop, replaced + block.get("replaced", 0)
                yield rows, block
                show(done)
        warn_of_replaced(found.name, replaced)


@dataclass
class Comparison:
    """Several agents on one job. What has finished stays here if a later one fails."""

    job: Job
    max_nodes: int = DEFAULT_NODES
    results: list[Results] = field(default_factory=list)
    ceiling: Solutions | None = None

    def run(
        self,
        entrants: Sequence[Entrant],
        out: PathLike | None = None,
        games: PathLike | None = None,
        allow_changed: bool = False,
        ceiling: bool = False,
    ) -> None:
        job, settings = self.job, {"seed": self.job.seed, "max_nodes": self.max_nodes}
        for found in (each for entrant in entrants for each in entrant.seeds if job.adjust_luck):
            require_fair(found.name, is_fair(found.agent))
        with (
            open_journal(out, job.rules, job.deals, command="evaluate", **settings) as journal,
            atomic(games, "w") if games else contextlib.nullcontext() as file,
            contextlib.ExitStack() as stack,
        ):
            parts = {
                id(found): stack.enter_context(part_of(journal, found, allow_changed))
                for entrant in entrants
                for found in entrant.seeds
            }
            pool = stack.enter_context(open_pool(job.workers, job.ray))
            for entrant in entrants:
                each = [job.results(pool, s, parts[id(s)], file) for s in entrant.seeds]
                self.results.append(together(entrant.name, each) if entrant.has_seeds else each[0])
            if ceiling:
                self.ceiling = solve_on(pool, journal, job.deals, job.rules, self.max_nodes)

    @property
    def summary(self) -> dict[str, Any]:
        """The JSON of `canfield evaluate`."""
        job, first, ceiling = self.job, self.results[0], self.ceiling
        agents = [
            results.summary
            | {"difference": None if results is first else results.difference(first)}
            | (ceiling.share_won(results) if ceiling else {})
            for results in self.results
        ]
        head = {"version": canfield_env.__version__, "rules": job.rules.to_dict()}
        body = {"seed": job.seed, "deals": len(job.deals), "agents": agents}
        return head | body | ({"ceiling": ceiling.summary} if ceiling else {})

    def write_csv(self, path: PathLike) -> None:
        with atomic(path, "w") as file:
            tables.write_csv(file, self._columns())

    def _columns(self) -> Iterator[tables.Columns]:
        has_mixed = any(each.mixed for each in self.results)
        for results in (each for whole in self.results for each in whole.seeds or [whole]):
            for first in range(0, len(results.deals), _CSV_ROWS):
                columns = columns_of(results, rows := slice(first, first + _CSV_ROWS))
                if self.ceiling:
                    columns["verdict"] = [VERDICTS[each] for each in self.ceiling.codes[rows]]
                if has_mixed:
                    columns["mixed"] = np.full(len(columns["agent"]), results.mixed)
                yield columns


@contextlib.contextmanager
def part_of(journal: Journal, found: Found, allow_changed: bool) -> Iterator[Part]:
    """A live agent's own playing changes its state, and that is no change of the agent."""
    if type(journal) is Journal:
        yield Part()
        return

    def state() -> dict[str, str]:
        return {} if found.given else {STATE: state_digest(found.agent)}

    name, sources = found.given or f"the object {found.name}", module_digests(found.modules)
    part = journal.part(name, found.fingerprint(), sources | state(), allow_changed)
    try:
        yield part
    finally:
        with contextlib.suppress(OSError):  # which must not hide the error that ended the job
            part.note(state())
