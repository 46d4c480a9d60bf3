"""An agent's answer to a puzzle: its moves, and whether they keep the win."""

from collections.abc import Sequence
from typing import NamedTuple

from canfield_agents import rollouts
from canfield_agents.agent import Player
from canfield_agents.puzzles.puzzle import Puzzle
from canfield_env import Game, Games, action_name, solve
from canfield_env.cards import typed
from canfield_env.constants import DRAW
from canfield_env.deals.deal_list import DealList
from canfield_env.games import as_pile_actions
from canfield_env.text.saying import say_move

NO_MOVE = -1


class Answer(NamedTuple):
    """The puzzle's action that an agent chose, or NO_MOVE; and whether it has kept the win."""

    action: int
    solved: bool


def ask(player: Player, seed: int, puzzles: Sequence[Puzzle]) -> rollouts.Rollout:
    """Let a player move in puzzles of one kind and rule set, until it has answered each."""
    rules, deals = puzzles[0].rules, DealList.of([puzzle.deal for puzzle in puzzles])
    positions = Games(deals, rules)
    for row, puzzle in enumerate(puzzles):
        positions[row] = puzzle.game()
    seeds = deals.seeds(seed) ^ [len(puzzle.actions) for puzzle in puzzles]
    rollout = rollouts.start(player, rollouts.Block(rules, deals, seeds, positions))
    while not rollout.is_over:
        rollout.step()
        if puzzles[0].action_kind == "piles" or _all_have_answered(positions, rollout.moves()):
            break
    return rollout


def _all_have_answered(positions: Games, moves: list[list[int]]) -> bool:
    """A player that only draws has answered once that has ended its game."""
    for row in (row for row, its in enumerate(moves) if set(its) <= {DRAW}):
        if not _after(positions[row], moves[row]).is_over:
            return False
    return True


def judge(puzzle: Puzzle, moves: Sequence[int]) -> Answer:
    """The answer that these pile actions begin with: their draws and the first other move.

    Draws before a move on the table, which a card action never makes, can put a card that is
    needed out of reach. So a position that no card action leads to goes to the solver.
    """
    if puzzle.action_kind == "piles":
        action = moves[0] if moves else NO_MOVE
        return Answer(action, action in puzzle.winning)
    draws = next((at for at, move in enumerate(moves) if move != DRAW), None)
    if draws is None:
        return Answer(NO_MOVE, False)
    start = puzzle.game()
    action = _card_action(puzzle, _after(start, moves[:draws]), moves[draws])
    reached = _after(start, moves[: draws + 1])
    if reached.key() == _after(start, as_pile_actions(start, [[action]], own_moves=False)[0]).key():
        return Answer(action, action in puzzle.winning)
    return Answer(action, solve(reached).verdict == "winnable")


def _card_action(puzzle: Puzzle, game: Game, move: int) -> int:
    """The puzzle's action that takes the same card to the same place as this move does."""
    words = say_move(game, move)
    name = words.typed
    if words.card and words.column is not None and not game.columns[words.column]:
        name = f"{typed(words.card)} to a space"
    names = {action_name(each, "cards", game.base): each for each in puzzle.winning + puzzle.losing}
    return names[name]


def _after(start: Game, moves: Sequence[int]) -> Game:
    game = start.copy()
    for move in moves:
        game.play(move)
    return game
