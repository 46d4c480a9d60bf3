"""The rules for Python to call, on arrays of games."""

from canfield_env.constants import PLAYING
from canfield_env.engine.core.bits import count
from canfield_env.engine.core.jit import kernel
from canfield_env.engine.episodes import write_mask
from canfield_env.engine.rules.legality import is_legal, legal_actions
from canfield_env.engine.rules.moves import lay_out, play
from canfield_env.engine.rules.state import Array
from canfield_env.engine.rules.unseen import determinize, forget_buried, reveal_all


@kernel
def deal(games: Array, decks: Array) -> None:
    for row in range(len(games)):
        lay_out(games[row], decks[row])


@kernel
def legal_in_one(games: Array) -> tuple[int, int]:
    return legal_actions(games[0])


@kernel
def play_one(games: Array, action: int) -> None:
    play(games[0], action)


@kernel
def play_each(games: Array, actions: Array, limit: int, gains: Array) -> int:
    """Play an action in each running game and give -1; or change nothing and give a bad row."""
    for row in range(len(games)):
        if games[row].outcome == PLAYING:
            moves, splits = legal_actions(games[row])
            if not (0 <= actions[row] < limit and is_legal(moves, splits, actions[row])):
                return row
    for row in range(len(games)):
        game = games[row]
        before = count(game.foundations)
        if game.outcome == PLAYING:
            play(game, actions[row])
        gains[row] = count(game.foundations) - before
    return -1


@kernel
def write_legal(games: Array, masks: Array) -> None:
    for row in range(len(games)):
        moves, splits = legal_actions(games[row])
        write_mask(moves, splits, masks[row])


@kernel
def count_up(games: Array, cards: Array) -> None:
    for row in range(len(games)):
        cards[row] = count(games[row].foundations)


@kernel
def shuffle_unseen(games: Array, state: int) -> None:
    for row in range(len(games)):
        state = determinize(games[row], state)


@kernel
def copy_forgetting(games: Array, copies: Array) -> None:
    for row in range(len(games)):
        copies[row] = games[row]
        forget_buried(copies[row])


@kernel
def copy_revealing(games: Array, copies: Array) -> None:
    for row in range(len(games)):
        copies[row] = games[row]
        reveal_all(copies[row])
