"""How many puzzles an agent solves."""

import collections
import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.agent import Agent, games_at_once, is_fair, talks
from canfield_agents.errors import call_agent, unwrapped
from canfield_agents.evaluation import tables
from canfield_agents.evaluation.intervals import share_entries
from canfield_agents.evaluation.jobs import part_of
from canfield_agents.evaluation.journal import Part, Work, open_journal
from canfield_agents.evaluation.names import label
from canfield_agents.evaluation.outputs import PathLike
from canfield_agents.evaluation.playing import observing
from canfield_agents.evaluation.talking import Talk, threads_of
from canfield_agents.loading import AgentLike, Entrant, Found, find_entrant
from canfield_agents.puzzles.puzzle import LEVELS, Puzzle, Puzzles, as_puzzles, puzzle_line
from canfield_agents.workers.pool import Pool, open_pool
from canfield_env import Games, Rules
from canfield_env.batch import MAX_ENVS, check_seed
from canfield_env.deals.deal_list import DealList
from canfield_env.support import checks, progress


@dataclass(frozen=True, eq=False, repr=False)
class PuzzleScores:
    """One agent's answers. The arrays are (puzzles,), or for several seeds (seeds, puzzles).

    Attributes:
        actions: each move that it chose; -1 where it named no legal one.
        talk: as in `Results`.
    """

    name: str
    puzzles: Sequence[Puzzle]
    actions: NDArray[np.int64]
    talk: dict[str, int]
    mixed: bool = False

    @property
    def solved(self) -> NDArray[np.bool_]:
        pairs = zip(self.actions.T, self.puzzles, strict=True)
        return np.array([np.isin(actions, puzzle.winning) for actions, puzzle in pairs]).T

    @property
    def summary(self) -> dict[str, Any]:
        """The share `solved`, with its 95% `_ci`; and under `levels`, the same for each level."""
        solved, levels = self.solved, np.array([puzzle.level for puzzle in self.puzzles])

        def entries(part: NDArray[np.bool_]) -> dict[str, Any]:
            return {"puzzles": part.shape[-1]} | share_entries("solved", part)

        by_level = {each: entries(solved[..., levels == each]) for each in LEVELS if each in levels}
        about = {"name": self.name, "mixed": self.mixed}
        return about | entries(solved) | {"levels": by_level} | self.talk

    def table(self) -> tables.Columns:
        """A row for each answer, as columns that `pandas.DataFrame` takes."""
        seeds = self.actions.size // len(self.puzzles)
        return {
            "agent": [self.name] * self.actions.size,
            "puzzle": np.tile(np.arange(len(self.puzzles)) + 1, seeds),
            "level": [puzzle.level for puzzle in self.puzzles] * seeds,
            "action": self.actions.ravel(),
            "solved": self.solved.ravel(),
        }

    def __repr__(self) -> str:
        share = tables.share(self.summary["solved"], self.summary["solved_ci"])
        return f"<{label(self.name)} solved {share} of {len(self.puzzles):,} puzzles>"


def score_table(summaries: Sequence[dict[str, Any]]) -> tables.Table:
    return ("agent", "solved", *summaries[0]["levels"]), [
        (
            tables.label_of(each),
            *(tables.share(p["solved"], p["solved_ci"]) for p in (each, *each["levels"].values())),
        )
        for each in summaries
    ]


def score_puzzles(
    agent: AgentLike | Sequence[AgentLike],
    puzzles: Puzzles = None,
    seed: int = 0,
    *,
    workers: int = 1,
    ray: str | None = None,
    out: PathLike | None = None,
    games_at_once: int | None = None,
    allow_changed: bool = False,
) -> PuzzleScores:
    """Ask an agent for one move in each puzzle. It is solved if that move keeps the win.

    Args:
        puzzles: `Puzzle`s, or the path of a file of them. If None, the shipped test set.
        agent, seed, workers, ray, out, games_at_once, allow_changed: as in `evaluate`.
    """
    listed, where = as_puzzles(puzzles), (workers, ray, out, games_at_once, allow_changed)
    with unwrapped():
        return score_entrant(find_entrant(agent, rules_of(listed)), listed, seed, *where)


def rules_of(puzzles: Sequence[Puzzle]) -> Rules:
    rules, *others = dict.fromkeys(puzzle.rules for puzzle in puzzles)
    if others:
        raise ValueError(f"score puzzles of one rule set at a time, not of {rules} and {others[0]}")
    return rules


def score_entrant(
    entrant: Entrant,
    puzzles: Sequence[Puzzle],
    seed: int,
    workers: int,
    ray: str | None,
    out: PathLike | None,
    games_at_once: int | None,
    allow_changed: bool,
) -> PuzzleScores:
    if games_at_once is not None:
        checks.integer("games_at_once", games_at_once, 1, MAX_ENVS)
    digest = hashlib.sha256("".join(map(puzzle_line, puzzles)).encode()).hexdigest()
    job = {"command": "evaluate --puzzles", "seed": check_seed(seed), "puzzles": digest}
    deals, talk = DealList.of([each.deal for each in puzzles]), collections.Counter[str]()
    rows, mixed = [], False
    with (
        open_journal(out, rules_of(puzzles), deals, **job) as journal,
        open_pool(workers, ray) as pool,
    ):
        for found in entrant.seeds:
            with part_of(journal, found, allow_changed) as part:
                rows.append(_answers(pool, part, found, puzzles, seed, games_at_once, talk))
                mixed |= part.mixed
    actions = np.array(rows if entrant.has_seeds else rows[0])
    return PuzzleScores(entrant.name, puzzles, actions, dict(talk), mixed)


def _answers(
    pool: Pool,
    part: Part,
    found: Found,
    puzzles: Sequence[Puzzle],
    seed: int,
    block: int | None,
    talk: collections.Counter[str],
) -> list[int]:
    run = functools.partial(_ask if talks(found.agent) else _act, found.agent, found.name, seed)
    size, threads = block or games_at_once(found.agent), threads_of(found.agent, block)
    work = Work(run, size, lambda kept: len(kept["actions"]), threads=threads)
    actions: list[int] = []
    with progress.bar(found.name, len(puzzles)) as show:
        for answers in part.map(pool, work, puzzles):
            actions += answers["actions"]
            talk.update(answers.get("talk", {}))
            show(len(actions))
    return actions


def _seeds(puzzles: Sequence[Puzzle], seed: int) -> NDArray[np.int64]:
    depths = [len(each.actions) for each in puzzles]
    return DealList.of([each.deal for each in puzzles]).seeds(seed) ^ depths


def _act(agent: Agent, name: str, seed: int, puzzles: Sequence[Puzzle]) -> dict[str, Any]:
    games = Games([puzzle.deal for puzzle in puzzles], puzzles[0].rules)
    for row, puzzle in enumerate(puzzles):
        games[row] = puzzle.game()
    if hasattr(agent, "reset"):
        call_agent(name, agent.reset, _seeds(puzzles, seed))
    if not is_fair(agent) and hasattr(agent, "see"):
        call_agent(name, agent.see, [games[row] for row in range(len(games))])
    actions = call_agent(name, agent.act, games.observe(*observing(agent)), games.masks())
    with checks.located(f"the agent {name} gave a bad action"):
        games.play(actions)
    return {"actions": np.asarray(actions).tolist()}


def _ask(agent: Any, name: str, seed: int, puzzles: Sequence[Puzzle]) -> dict[str, Any]:
    talk = Talk(agent, name, puzzles[0].game(), _seeds(puzzles, seed))
    talk.move()
    return {"actions": talk.actions or [-1], "talk": talk.counts, "replies": talk.replies}
