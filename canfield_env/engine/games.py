"""The rules for Python to call, on the one game of a record array."""

from canfield_env.engine.core.jit import kernel
from canfield_env.engine.rules.legality import legal_actions
from canfield_env.engine.rules.moves import lay_out, play
from canfield_env.engine.rules.state import Array
from canfield_env.engine.rules.unseen import determinize


@kernel
def deal_one(games: Array, deck: Array) -> None:
    lay_out(games[0], deck)


@kernel
def legal_in_one(games: Array) -> tuple[int, int]:
    return legal_actions(games[0])


@kernel
def play_one(games: Array, action: int) -> None:
    play(games[0], action)


@kernel
def determinize_one(games: Array, state: int) -> None:
    determinize(games[0], state)
