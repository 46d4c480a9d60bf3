"""A few fixed games, played by the compiled rules, for the self-check."""

from canfield_env.constants import ALL_ACTIONS, PLAYING
from canfield_env.engine.core.jit import kernel
from canfield_env.engine.core.random_numbers import next_below
from canfield_env.engine.episodes import write_mask
from canfield_env.engine.rules.dealing import fill_deck
from canfield_env.engine.rules.legality import is_legal, legal_actions
from canfield_env.engine.rules.moves import lay_out, play
from canfield_env.engine.rules.state import Array


@kernel
def play_at_random(games: Array, deck: Array, no_decks: Array, masks: Array) -> None:
    """Play deal number `row` in each row, for that many random moves, and write its last mask."""
    for row in range(len(games)):
        game, state = games[row], row
        fill_deck(deck, row, no_decks)
        lay_out(game, deck)
        moves, splits = legal_actions(game)
        for _ in range(row):
            if game.outcome != PLAYING:
                break
            state, action = next_below(state, ALL_ACTIONS)
            while not is_legal(moves, splits, action):
                action = (action or ALL_ACTIONS) - 1
            moves, splits = play(game, action)
        write_mask(moves, splits, masks[row])
