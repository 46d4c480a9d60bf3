"""The exact solver."""

import collections
import threading
from dataclasses import dataclass
from typing import Literal

import numpy as np

from canfield_env.deals.deal import DealLike
from canfield_env.engine.rules.state import Array
from canfield_env.engine.solve import search
from canfield_env.engine.solve.lines import Line
from canfield_env.engine.solve.relaxation import RELAXED, RELAXED_SLOTS
from canfield_env.engine.solve.transpositions import ENTRY, copy_entries
from canfield_env.game import Game, records_of
from canfield_env.games import Games
from canfield_env.outcome import Outcome
from canfield_env.rules import Rules, as_rules
from canfield_env.support import checks

Verdict = Literal["winnable", "unwinnable", "unknown"]

DEFAULT_NODES = 10_000_000
MAX_NODES = 10**12

# Most deals need few positions, so the table starts within the processor's cache and grows. The
# largest takes 512 MiB, beside 171 MiB for all the smaller ones.
_FIRST_ENTRIES = 2**10
_MOST_ENTRIES = 2**24
_CACHED_ENTRIES = 2**18
_CACHE_LINE = 64
_kept = threading.local()
_MOST_LINES = 16
_FIRST_TURN = 1000  # positions; turns grow with the search
_SLICE = 2**19  # positions between returns to Python, which is when Ctrl-C is seen


@dataclass(frozen=True)
class Solution:
    """What the solver found.

    Attributes:
        verdict: `"winnable"`; `"unwinnable"`, after a complete search; or `"unknown"`, when the
            node budget ran out.
        moves: for a winnable game, the action ids that win it, every draw included.
        nodes: the positions searched.
    """

    verdict: Verdict
    moves: tuple[int, ...] = ()
    nodes: int = 0


def solve(
    deal: DealLike | Game, rules: Rules | str | None = None, *, max_nodes: int = DEFAULT_NODES
) -> Solution:
    """Decide, with all cards known, whether a deal or a game in progress can be won.

    Args:
        deal: a deal's number or text, a `Deal`, or a `Game`, which is left as it is.
        rules: `"classic"` if None. A `Game` brings its own.
        max_nodes: give up after so many positions.
    """
    max_nodes = check_nodes(max_nodes)
    game = deal if isinstance(deal, Game) else Game(deal, "classic" if rules is None else rules)
    if rules is not None and as_rules(rules) != game.rules:
        raise ValueError(f"this game is played under {game.rules}, not {as_rules(rules)}")
    if game.is_over:
        return Solution("winnable" if game.outcome == Outcome.WON else "unwinnable")
    spare = vars(_kept).pop("tables", {})  # taken out, as the self-check may solve meanwhile
    relaxed = vars(_kept).pop("relaxed", None)
    if relaxed is None:
        relaxed = np.zeros(RELAXED_SLOTS + 1, RELAXED)
    solution = _search(records_of(game), max_nodes, spare, relaxed)
    _kept.tables, _kept.relaxed = spare, relaxed
    return solution


def solve_moves(
    game: Game, max_nodes: int = DEFAULT_NODES, actions: str = "piles"
) -> dict[int, Verdict]:
    """Each legal action, with the verdict on the game after it. All cards count as known.

    Args:
        game: it is left as it is. A finished one has no moves.
        max_nodes: for each action. One that needs more gets `"unknown"`, which is no verdict.
        actions: `"piles"` or `"cards"`. With `"cards"` the env's own moves are made first, as in
            `Games.from_games`, and the actions are those of the choice that they lead to.
    """
    if not isinstance(game, Game):
        raise ValueError(f"solve_moves takes a Game, not {checks.brief(game)}")
    max_nodes, start = check_nodes(max_nodes), Games.from_games(game, actions)
    legal = np.flatnonzero(start.masks()[0] & ~start.is_over)
    after = start[np.zeros_like(legal)]
    after.play(legal)
    return {
        action: solve(after[row], max_nodes=max_nodes).verdict
        for row, action in enumerate(legal.tolist())
    }


def check_nodes(max_nodes: object) -> int:
    return checks.integer("max_nodes", max_nodes, 1, MAX_NODES)


def _empty_table(entries: int, spare: dict[int, Array]) -> Array:
    """A table with a cache line for each bucket. Later searches reuse all but the largest."""
    memory = spare.get(entries)
    if memory is None:
        memory = np.zeros(entries * ENTRY.itemsize + _CACHE_LINE, np.uint8)
        if entries < _MOST_ENTRIES:
            spare[entries] = memory
    else:
        memory.fill(0)  # several times quicker than getting new pages from the system
    first = -memory.ctypes.data % _CACHE_LINE
    table: Array = memory[first : first - _CACHE_LINE].view(ENTRY)
    return table


def _is_outgrown(entries: int, nodes: int) -> bool:
    """Beyond the processor's cache, a crowded table is quicker than one four times its size."""
    return entries < _MOST_ENTRIES and nodes >= entries * (1 if entries < _CACHED_ENTRIES else 4)


def _grown(table: Array, spare: dict[int, Array]) -> Array:
    larger = _empty_table(4 * len(table), spare)
    for first in range(0, len(table), _SLICE):
        copy_entries(table[first : first + _SLICE], larger)
    return larger


def _search(start: Array, max_nodes: int, spare: dict[int, Array], relaxed: Array) -> Solution:
    lines, nodes = collections.deque([Line.starting_at(start[0])]), 0
    table = _empty_table(_FIRST_ENTRIES, spare)
    while lines and nodes < max_nodes:
        if _is_outgrown(len(table), nodes):
            table = _grown(table, spare)
        line = lines.popleft()
        turn = min(max(_FIRST_TURN, nodes // (4 * _MOST_LINES)), _SLICE, max_nodes - nodes)
        before = line.nodes
        verdict = search.search(line.games, line.frames, table, relaxed, line.cursor, before + turn)
        nodes += line.nodes - before
        if verdict == search.WINNABLE:
            actions = np.empty(search.MAX_ACTIONS, np.int64)
            size = search.spell_out(start, line.frames, line.depth, actions)
            return Solution("winnable", tuple(actions[:size].tolist()), nodes)
        if verdict == search.UNDECIDED:
            lines.append(line)
            if len(lines) < _MOST_LINES and (other := line.split()):
                lines.appendleft(other)
    return Solution("unknown" if lines else "unwinnable", (), nodes)
