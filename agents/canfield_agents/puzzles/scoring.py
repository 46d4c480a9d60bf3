"""How many puzzles an agent solves."""

import collections
import contextlib
import functools
import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.agent import Player
from canfield_agents.errors import unwrapped
from canfield_agents.evaluation import resuming, tables
from canfield_agents.evaluation.blocks import work_of
from canfield_agents.evaluation.intervals import share_entries
from canfield_agents.evaluation.outputs import PathLike
from canfield_agents.jobs.job import Job, open_job
from canfield_agents.loading import AgentLike, Method, load_method
from canfield_agents.provenance import require_unseen
from canfield_agents.puzzles.answers import ask, judge
from canfield_agents.puzzles.puzzle import LEVELS, Puzzle, Puzzles, as_puzzles, puzzle_line
from canfield_env import Rules
from canfield_env.batch import check_seed
from canfield_env.deals.deal_list import DealList


@dataclass(frozen=True, eq=False, repr=False)
class PuzzleScores:
    """One agent's answers. The arrays are (puzzles,), or for several seeds (seeds, puzzles).

    A puzzle that repeats counts once in the summary.

    Attributes:
        actions: each move that it chose, as the puzzle's kind of action; -1 where it made none.
        solved: which answers keep the win. With pile actions, draws before a winning move may not.
        talk, mixed, fair, replaced_actions, failed_seeds: as in `Results`.
    """

    name: str
    puzzles: Sequence[Puzzle]
    actions: NDArray[np.int64]
    talk: dict[str, int]
    mixed: bool = False
    fair: bool = True
    replaced_actions: int = 0
    failed_seeds: tuple[int, ...] = ()
    solved: NDArray[np.bool_] = field(kw_only=True)

    @property
    def summary(self) -> dict[str, Any]:
        """The share `solved`, with its 95% `_ci`; and under `levels`, the same for each level."""
        firsts: dict[object, int] = {}
        for row, puzzle in enumerate(self.puzzles):
            firsts.setdefault(puzzle.game().key(), row)
        once = list(firsts.values())
        solved = self.solved[..., once]
        levels = np.array([self.puzzles[row].level for row in once])

        def entries(part: NDArray[np.bool_]) -> dict[str, Any]:
            return {"puzzles": part.shape[-1]} | share_entries("solved", part)

        by_level = {each: entries(solved[..., levels == each]) for each in LEVELS if each in levels}
        about = {
            "name": self.name,
            "fair": self.fair,
            "mixed": self.mixed,
            "replaced_actions": self.replaced_actions,
        }
        if solved.ndim > 1:
            about["seeds"] = [entries(each) for each in solved]
            about["failed_seeds"] = list(self.failed_seeds)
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
        summary = self.summary
        share = tables.share(summary["solved"], summary["solved_ci"])
        return f"<{tables.label_of(summary)} solved {share} of {summary['puzzles']:,} puzzles>"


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

    An agent with pile actions answers with its draws and the first other move, and is judged by
    the position that those lead to. In puzzles of pile actions, it answers with one action.

    Args:
        puzzles: `Puzzle`s, or the path of a file of them. If None, the shipped test set.
        agent, seed, workers, ray, out, games_at_once, allow_changed: as in `evaluate`.
    """
    test = PuzzleTest(as_puzzles(puzzles), check_seed(seed), games_at_once)
    with unwrapped():
        method = load_method(agent, test.rules)
        test.require_fit(method)
        with test.open_job(out, workers, ray) as job:
            return test.scores(method, job, allow_changed)


@dataclass(frozen=True)
class _Answers:
    """What a job keeps of a block of puzzles."""

    actions: list[int]
    seconds: float = 0.0
    replaced: int = 0
    replies: list[tuple[int, str]] = field(default_factory=list)
    talk: dict[str, int] = field(default_factory=dict)
    solved: list[bool] | None = None  # not kept up to release 2.0, when the action alone told

    def __len__(self) -> int:
        return len(self.actions)

    def begins_with(self, other: "_Answers") -> bool:
        size = len(other)
        is_judged_alike = self.solved is None or self.solved[:size] == other.solved
        return self.actions[:size] == other.actions and is_judged_alike

    def which_solve(self, puzzles: Sequence[Puzzle]) -> list[bool]:
        pairs = zip(self.actions, puzzles, strict=True)
        return self.solved or [action in puzzle.winning for action, puzzle in pairs]


@dataclass(frozen=True)
class PuzzleTest:
    """The puzzles that every agent of a test is asked."""

    puzzles: Sequence[Puzzle]
    seed: int = 0
    games_at_once: int | None = None

    @functools.cached_property
    def rules(self) -> Rules:
        first, *others = dict.fromkeys(puzzle.rules for puzzle in self.puzzles)
        if others:
            raise ValueError(
                f"score puzzles of one rule set at a time, not of {first} and {others[0]}"
            )
        return first

    def require_fit(self, method: Method) -> None:
        """Raise ValueError unless these puzzles can score this agent."""
        kinds = {puzzle.action_kind for puzzle in self.puzzles}
        if len(kinds) > 1:
            raise ValueError("score puzzles of card actions and those of pile actions apart")
        if kinds == {"piles"} and any(player.actions == "cards" for player in method.players):
            raise ValueError(
                f"{method.name} has card actions, which these puzzles cannot score: they judge one "
                "pile action, as up to release 2.0. Use the shipped puzzles, or make new ones with "
                "canfield puzzles"
            )
        deals = DealList.of([puzzle.deal for puzzle in self.puzzles])
        for player in method.players:
            require_unseen(player, deals)

    def open_job(
        self, folder: PathLike | None, workers: int, ray: str | None
    ) -> contextlib.AbstractContextManager[Job]:
        lines = "".join(map(puzzle_line, self.puzzles))
        return open_job(
            folder,
            workers,
            ray,
            command="evaluate --puzzles",
            rules=self.rules,
            deals=DealList.of([puzzle.deal for puzzle in self.puzzles]),
            seed=self.seed,
            puzzles=hashlib.sha256(lines.encode()).hexdigest(),
        )

    def scores(self, method: Method, job: Job, allow_changed: bool) -> PuzzleScores:
        resuming.require_distinct(job, method.players)
        actions = np.zeros((len(method.players), len(self.puzzles)), np.int64)
        solved = np.zeros_like(actions, np.bool_)
        talk, replaced = collections.Counter[str](), 0
        for row, player in enumerate(method.players):
            run = functools.partial(_answer, player, self.seed)
            work = work_of(player, run, _Answers, self.games_at_once)
            resuming.recognise(job, player, work, self.puzzles, allow_changed)
            for rows, answers in resuming.blocks_of(job, player, work, self.puzzles):
                actions[row, rows] = answers.actions
                solved[row, rows] = answers.which_solve(self.puzzles[rows])
                talk.update(answers.talk)
                replaced += answers.replaced
        return PuzzleScores(
            method.name,
            self.puzzles,
            actions if method.has_seeds else actions[0],
            solved=solved if method.has_seeds else solved[0],
            talk=dict(talk),
            mixed=any(resuming.is_mixed(job, player) for player in method.players),
            fair=all(player.fair for player in method.players),
            replaced_actions=replaced,
            failed_seeds=method.failed_seeds,
        )


def _answer(player: Player, seed: int, puzzles: Sequence[Puzzle]) -> _Answers:
    started = time.perf_counter()
    rollout = ask(player, seed, puzzles)
    seconds = time.perf_counter() - started
    answers = [judge(*each) for each in zip(puzzles, rollout.moves(), strict=True)]
    return _Answers(
        [answer.action for answer in answers],
        seconds=seconds,
        replaced=rollout.replaced_actions,
        replies=rollout.replies,
        talk=dict(rollout.talk),
        solved=[answer.solved for answer in answers],
    )
