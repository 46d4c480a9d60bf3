"""A puzzle, and files of them: JSON Lines, with one on each line."""

import functools
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from canfield_agents.evaluation.records import StoredGame, parse_line, played_out, read_each
from canfield_env import Deal, Game, Games, Rules
from canfield_env.support import checks

FORMAT_VERSION = 2
_VERSIONS = {"piles": 1, "cards": 2}  # a line's version says which kind its verdicts are of
LEVELS = ("easy", "medium", "hard")
SHIPPED = Path(__file__).with_name("test.jsonl")


@dataclass(frozen=True)
class Puzzle:
    """A position in which nothing is hidden, and some legal moves keep the win and others lose it.

    Attributes:
        actions: the pile actions that lead to it from the deal, as in a `Record`.
        winning, losing: its legal actions, by the solver's proof.
        level: "easy", "medium" or "hard".
        action_kind: that of `winning` and `losing`. It is "cards" for the shipped puzzles and for
            new ones, and "piles" for those that releases up to 2.0 made.
    """

    rules: Rules
    deal: Deal
    actions: tuple[int, ...]
    winning: tuple[int, ...]
    losing: tuple[int, ...]
    level: str
    action_kind: str = "piles"

    def game(self) -> Game:
        """The position, as a new `Game`."""
        return self._position.copy()

    @functools.cached_property
    def _position(self) -> Game:
        return played_out(self.deal, self.rules, self.actions)


Puzzles: TypeAlias = Iterable[Puzzle] | str | os.PathLike[str] | None


class _StoredPuzzle(StoredGame, kw_only=True):
    format_version: int
    winning: tuple[int, ...]
    losing: tuple[int, ...]
    level: str


def puzzle_line(puzzle: Puzzle) -> str:
    fields = {
        "format_version": _VERSIONS[puzzle.action_kind],
        "rules": puzzle.rules.to_dict(),
        "deal": str(puzzle.deal),
        "deal_number": -1 if puzzle.deal.number is None else puzzle.deal.number,
        "actions": list(map(int, puzzle.actions)),
        "winning": list(map(int, puzzle.winning)),
        "losing": list(map(int, puzzle.losing)),
        "level": puzzle.level,
    }
    return json.dumps(fields) + "\n"


def read_puzzles(path: str | os.PathLike[str] | None = None) -> list[Puzzle]:
    """The puzzles of a file, or the shipped test set. Each is checked by replaying it.

    Raises:
        ValueError: with the line, for one that does not replay or does not list its legal moves.
    """
    return list(read_each(SHIPPED if path is None else path, parse_puzzle))


def as_puzzles(puzzles: Puzzles) -> list[Puzzle]:
    """What a `puzzles` argument gives."""
    if puzzles is None or isinstance(puzzles, str | os.PathLike):
        listed, name = read_puzzles(puzzles), puzzles
    else:
        listed, name = list(puzzles) if isinstance(puzzles, Iterable) else [puzzles], "the list"
        for number, puzzle in enumerate(listed, start=1):
            with checks.located(f"puzzle {number}"):
                _checked(puzzle)
    if not listed:
        raise ValueError(f"{name} holds no puzzles")
    return listed


def parse_puzzle(line: str) -> Puzzle:
    stored = parse_line(line, "puzzle", FORMAT_VERSION, _StoredPuzzle)
    rules, deal = stored.setting()
    kind = "piles" if stored.format_version == _VERSIONS["piles"] else "cards"
    return _checked(
        Puzzle(rules, deal, stored.actions, stored.winning, stored.losing, stored.level, kind)
    )


def _checked(puzzle: Puzzle) -> Puzzle:
    if not isinstance(puzzle, Puzzle):
        raise ValueError(f"{checks.brief(puzzle)} is not a Puzzle")
    checks.choice("level", puzzle.level, LEVELS)
    checks.choice("a puzzle's visibility", puzzle.rules.visibility, ["all"])
    moves = [checks.integer("an action", each, 0, 255) for each in puzzle.winning + puzzle.losing]
    if sorted(moves) != (legal := _legal_actions(puzzle)):
        raise ValueError(f"winning and losing must share out the legal moves, {legal}")
    if not puzzle.winning or not puzzle.losing:
        raise ValueError("a puzzle needs both a winning and a losing move")
    return puzzle


def _legal_actions(puzzle: Puzzle) -> list[int]:
    game = puzzle.game()
    if checks.choice("action_kind", puzzle.action_kind, _VERSIONS) == "piles":
        return game.legal_moves()
    at_choice = Games.from_games(game, "cards")
    if at_choice[0].key() != game.key():
        raise ValueError("the position is no choice among card actions: the env would move on")
    legal: list[int] = at_choice.masks()[0].nonzero()[0].tolist()
    return legal
