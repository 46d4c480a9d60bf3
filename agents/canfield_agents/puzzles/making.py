"""Finding puzzles, along random lines that keep the win with all cards shown."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from canfield_agents.agent import Player, as_player
from canfield_agents.evaluation.outputs import check_outputs
from canfield_agents.jobs.job import Work, open_job
from canfield_agents.loading import load
from canfield_agents.puzzles.answers import ask, judge
from canfield_agents.puzzles.puzzle import Puzzle, parse_puzzle, puzzle_line
from canfield_agents.puzzles.rules_of_thumb import leads
from canfield_env import Deal, Game, Games, Rules, solve_moves
from canfield_env.batch import check_seed
from canfield_env.constants import FIRST_TRAINING_DEAL, FIRST_VALIDATION_DEAL
from canfield_env.games import as_pile_actions
from canfield_env.support import checks, progress
from canfield_env.support.files import atomic

RULES = Rules(visibility="all")
MAX_COUNT = 10**6
# Where a split's first deal may be. The rest of its range leaves room for those that follow.
SPLITS = {"train": (FIRST_TRAINING_DEAL, 2**62), "test": (0, FIRST_VALIDATION_DEAL // 2)}
_MIX = {"hard": 1, "medium": 5, "easy": 4}  # in ten puzzles; the rarest come first
# A puzzle's level is that of the last of these that misses it.
_JUDGES = {"planner:nodes=1": "medium", "planner": "hard"}
_FROM_A_DEAL = 2
_NODES = 5000  # a position that takes more is passed over
_FEWEST_ACTIONS = 3
# How far the rules of thumb may lead a guess or trail it within a level, in puzzles and as the
# root of their mean square: so many, and so many more for each puzzle.
_SLACK, _SLACK_A_PUZZLE = 1.0, 0.01
_BLOCK = 32
_MOST_DEALS = 2**30  # that a search may go through, which is far more than any count needs


class _Candidate(NamedTuple):
    """A puzzle that a deal offers, as a job keeps it."""

    level: str
    leads: list[float]
    line: str


def make_puzzles(
    count: int = 1000,
    seed: int = 0,
    split: str = "train",
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    workers: int = 1,
    ray: str | None = None,
    job: str | os.PathLike[str] | None = None,
) -> list[Puzzle]:
    """So many puzzles of `classic`, in random order: 40% easy, 50% medium and 10% hard.

    Each is a choice among three card actions or more, of which at least half lose. They are picked
    so that rules of thumb, such as "up whenever possible", score about what a guess does.

    Args:
        seed: the same count, seed and split give the same puzzles, on any number of workers.
        split: "train" takes training deals only, and "test" test deals.
        out: a file to write them to. Unless told to `overwrite`, it replaces no earlier work.
        workers, ray: as in `evaluate`.
        job: a folder that keeps what has been found. A later call goes on from there, also with
            another count.
    """
    count = checks.integer("count", count, 1, MAX_COUNT)
    seed = check_seed(seed)
    rng = np.random.default_rng(seed)
    first = int(rng.integers(*SPLITS[checks.choice("split", split, SPLITS)]))
    check_outputs({"--out": out}, job=job, overwrite=overwrite)
    with open_job(job, workers, ray, command="puzzles", seed=seed, split=split) as opened:
        work = Work("the search of card actions", _search, list[list[_Candidate]], _BLOCK)
        with contextlib.closing(opened.map(work, range(first, first + _MOST_DEALS))) as blocks:
            found = _pick(count, (offer for _, block in blocks for offer in block))
    puzzles = [found[at] for at in rng.permutation(count)]
    if out is not None:
        with atomic(out, "w") as file:
            file.writelines(map(puzzle_line, puzzles))
    return puzzles


def _pick(count: int, offers: Iterator[list[_Candidate]]) -> list[Puzzle]:
    """Take from what each deal offers until each level has its share, and keep the levels fair.

    A puzzle is passed over if it would take the rules of thumb too far from a guess's score.
    """
    turns = [level for turn in range(max(_MIX.values())) for level in _MIX if turn < _MIX[level]]
    wanted = collections.Counter(itertools.islice(itertools.cycle(turns), count))
    taken, sums = collections.Counter[str](), dict.fromkeys(_MIX, np.zeros(1))
    found: list[Puzzle] = []
    with progress.bar("Making puzzles", count) as show:
        while len(found) < count:
            most = len(found) + _FROM_A_DEAL
            for level, its_leads, line in next(offers):
                new_sums = sums[level] + its_leads
                is_fair = np.sqrt(np.mean(new_sums**2)) <= _SLACK + _SLACK_A_PUZZLE * taken[level]
                if is_fair and taken[level] < wanted[level] and len(found) < most:
                    found.append(parse_puzzle(line))
                    taken[level] += 1
                    sums[level] = new_sums
            show(len(found))
    return found


def _search(deals: range) -> list[list[_Candidate]]:
    """What each of these deals offers, with the rarest levels first."""
    puzzles = _with_levels([puzzle for deal in deals for puzzle in _puzzles_in(deal)])
    offers: dict[int | None, list[_Candidate]] = {deal: [] for deal in deals}
    for puzzle in sorted(puzzles, key=lambda each: list(_MIX).index(each.level)):
        its_leads = leads(puzzle).round(3).ravel().tolist()
        offers[puzzle.deal.number].append(_Candidate(puzzle.level, its_leads, puzzle_line(puzzle)))
    return list(offers.values())


def _puzzles_in(number: int) -> Iterator[Puzzle]:
    """Play random winning actions. Each choice is a puzzle if it is proved, and at least half lose.

    Such a line wastes what it can spare, and so comes to narrow places more often than good play.
    """
    deal, rng = Deal.from_number(number), np.random.default_rng(number)
    games, chosen = Games([deal], RULES, "cards"), list[list[int]]()
    while True:
        verdicts = solve_moves(games[0], _NODES, "cards")
        winning = tuple(each for each in verdicts if verdicts[each] == "winnable")
        losing = tuple(each for each in verdicts if verdicts[each] == "unwinnable")
        if not winning:
            return
        is_proved = len(winning) + len(losing) == len(verdicts)
        if is_proved and len(verdicts) >= _FEWEST_ACTIONS and len(winning) <= len(losing):
            (line,) = as_pile_actions(Game(deal, RULES), chosen)
            yield Puzzle(RULES, deal, tuple(line), winning, losing, "easy", "cards")
        chosen.append([winning[rng.integers(len(winning))]])
        games.play(chosen[-1])


def _with_levels(puzzles: list[Puzzle]) -> list[Puzzle]:
    for name, level in _JUDGES.items() if puzzles else ():
        answers = ask(_player(name), 0, puzzles).moves()
        puzzles = [
            puzzle if judge(puzzle, moves).solved else dataclasses.replace(puzzle, level=level)
            for puzzle, moves in zip(puzzles, answers, strict=True)
        ]
    return puzzles


@functools.cache
def _player(name: str) -> Player:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about its other rules
        return as_player(load(name, RULES), RULES)
