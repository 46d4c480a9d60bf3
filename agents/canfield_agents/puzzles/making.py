"""Finding puzzles, in the games that the planner plays with all cards shown."""

import collections
import contextlib
import functools
import itertools
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from canfield_agents.evaluation.comparison import play_games
from canfield_agents.evaluation.outputs import check_outputs
from canfield_agents.evaluation.records import Record, played_out
from canfield_agents.jobs.job import Work, open_job
from canfield_agents.loading import load
from canfield_agents.puzzles.puzzle import Puzzle, parse_puzzle, puzzle_line
from canfield_agents.review.hindsight import look_back
from canfield_env import Deal, Games, Outcome, Rules, solve, solve_moves, split_piles
from canfield_env.batch import check_seed
from canfield_env.constants import DRAW, FIRST_TRAINING_DEAL, FIRST_VALIDATION_DEAL, MAX_IDLE_PASSES
from canfield_env.support import Array, checks, progress
from canfield_env.support.files import atomic

RULES = Rules(visibility="all")
MAX_COUNT = 10**6
# Where a split's first deal may be. The rest of its range leaves room for those that follow.
SPLITS = {"train": (FIRST_TRAINING_DEAL, 2**62), "test": (0, FIRST_VALIDATION_DEAL // 2)}
# The kinds in 30 puzzles: a level, and whether drawing keeps the win. `greedy` never draws by
# choice, so the other levels make up for `easy`. The rarest come first.
_MIX = {("hard", False): 1, ("hard", True): 2, ("medium", False): 4, ("medium", True): 11}
_MIX |= {("easy", False): 12}
# A puzzle's level is that of the first of these that misses it.
_JUDGES = {"planner": "hard", "planner:nodes=1": "medium", "greedy": "medium"}
_FROM_A_DEAL = 2
_NODES = 5000  # a position that takes more is passed over
_AFTER = 40  # moves of the winning line that are looked at, after the planner has left it
_MOST_PLACES = 120  # moves of a won game that are looked at; later ones seldom lose
_MOST_MOVES = 3
_BLOCK = 64
_MOST_DEALS = 2**30  # that a search may go through, which is far more than any count needs


class _Candidate(NamedTuple):
    """A puzzle that a deal offers, as a job keeps it."""

    kind: tuple[str, bool]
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
        work = Work("the search", _search, list[list[_Candidate]], _BLOCK)
        with contextlib.closing(opened.map(work, range(first, first + _MOST_DEALS))) as blocks:
            found = _pick(count, (offer for _, block in blocks for offer in block))
    puzzles = [found[at] for at in rng.permutation(count)]
    if out is not None:
        with atomic(out, "w") as file:
            file.writelines(map(puzzle_line, puzzles))
    return puzzles


def _pick(count: int, offers: Iterator[list[_Candidate]]) -> list[Puzzle]:
    """Take from what each deal offers, until each kind has its share."""
    turns = [kind for turn in range(max(_MIX.values())) for kind in _MIX if turn < _MIX[kind]]
    wanted = collections.Counter(itertools.islice(itertools.cycle(turns), count))
    found: list[Puzzle] = []
    with progress.bar("Making puzzles", count) as show:
        while len(found) < count:
            lines = dict(next(offers))
            for kind in [kind for kind in _MIX if wanted[kind] and kind in lines][:_FROM_A_DEAL]:
                found.append(parse_puzzle(lines[kind]))
                wanted[kind] -= 1
            show(len(found))
    return found


@functools.cache
def _agent(name: str) -> Any:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about its other rules
        return load(name, RULES)


def _search(deals: range) -> list[list[_Candidate]]:
    """The puzzles in each of these deals that is winnable."""
    winnable = [each for each in deals if solve(each, RULES, max_nodes=_NODES).moves]
    offers = []
    for record in play_games(_agent("planner"), RULES, winnable) if winnable else ():
        by_kind = {(each.level, DRAW in each.winning): each for each in _puzzles_in(record)}
        offers.append([_Candidate(kind, puzzle_line(each)) for kind, each in by_kind.items()])
    return offers


def _puzzles_in(record: Record) -> Iterator[Puzzle]:
    """Walk a winning line, and look closer at some places where a judge would leave it."""
    line, first, tries = record.actions, 0, {"planner:nodes=1": 6, "greedy": 3}
    if record.outcome != Outcome.WON:  # the planner's own misses are rare, and lie here
        positions = list(record.positions())
        first, tries = look_back(positions, _NODES).winnable_until or 0, {"planner": 8} | tries
        line = (*line[:first], *solve(positions[first], max_nodes=_NODES).moves[:_AFTER])
    places, games = _choices(record.deal, line[: first + _MOST_PLACES], first)
    moves, rng = np.array(line)[places], np.random.default_rng(record.deal.number)
    draws = _to_last_pass(games) if "planner" in tries else np.zeros(len(games), int)
    suspects = [(row, DRAW) for row in rng.permutation(np.flatnonzero(moves != DRAW))[:3]]
    for name, most in tries.items():
        chosen = _chosen(name, games)
        differs = (chosen != moves) & ((chosen == DRAW) | (name != "planner:nodes=1"))
        picked = rng.permutation(np.flatnonzero(differs))[:most]
        suspects += [(row, int(chosen[row])) for row in picked]
    for row, move in dict.fromkeys(suspects):
        after = games[row]
        after.play(move)
        if solve(after, max_nodes=_NODES).verdict == "unwinnable":
            yield from _puzzle(
                record.deal, line[: places[row]] + (DRAW,) * draws[row], games[[row]]
            )


def _choices(deal: Deal, line: Sequence[int], first: int) -> tuple[list[int], Games]:
    """Where on a line there is a choice between drawing and a move or two; and those positions."""
    game, places, seen = played_out(deal, RULES, line[:first]), [], []
    for at in range(first, len(line)):
        if 2 <= len(legal := game.legal_moves()) <= _MOST_MOVES and DRAW in legal:
            places.append(at)
            seen.append(game.observe())
        game.play(line[at])
    return places, Games.from_piles(
        np.array(seen, np.uint8).reshape(-1, game.observe().size), RULES
    )


def _to_last_pass(games: Games) -> Array:
    """Draw on to the same card in the last pass, where it comes again. Gives each game's draws.

    Before that pass, drawing past a card only puts the choice off, and seldom loses.
    """
    later, draws, count = games.copy(), np.zeros(len(games), int), 0
    sizes = split_piles(games.observe()).waste_size
    while not later.is_over.all():
        later.play(np.full(len(games), DRAW))
        now, count = split_piles(later.observe()), count + 1
        is_back = (now.turnovers == MAX_IDLE_PASSES) & (now.waste_size == sizes) & ~later.is_over
        games[is_back], draws[is_back] = later[is_back], count
    return draws


def _puzzle(deal: Deal, actions: tuple[int, ...], one: Games) -> Iterator[Puzzle]:
    """The position as a puzzle, if every verdict is proved and at least half of its moves lose."""
    verdicts = solve_moves(one[0], _NODES)
    winning = tuple(each for each in verdicts if verdicts[each] == "winnable")
    losing = tuple(each for each in verdicts if verdicts[each] == "unwinnable")
    if 0 < len(winning) <= len(losing) == len(verdicts) - len(winning):
        missed = (level for name, level in _JUDGES.items() if _chosen(name, one)[0] not in winning)
        yield Puzzle(RULES, deal, actions, winning, losing, next(missed, "easy"))


def _chosen(name: str, games: Games) -> Array:
    _agent(name).reset(np.zeros(len(games), np.int64))
    actions: Array = _agent(name).act(games.observe(), games.masks())
    return actions
