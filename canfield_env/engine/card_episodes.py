"""The kernels of `episodes` and `games` that differ for the actions that name a card."""

from canfield_env.constants import CARD_ACTIONS, DRAW, LOOK, PLAYING, TARGETS
from canfield_env.engine.core.bits import count, has, lowest
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.episodes import FORFEITED, RESTART, pay, start_next
from canfield_env.engine.rules.card_actions import (
    NO_MACRO,
    card_action,
    card_macro,
    cards_that_move,
    is_legal_card_action,
    legal_card_actions,
    own_macro,
    play_card_action,
    play_to_choice,
)
from canfield_env.engine.rules.macros import NO_PLACE, macro_action, macro_place
from canfield_env.engine.rules.moves import play
from canfield_env.engine.rules.state import Array, Record


@inline
def _write_mask(game: Record, mask: Array) -> None:
    may_look, moves = legal_card_actions(game)
    for action in range(CARD_ACTIONS):
        mask[action] = 0
    mask[LOOK] = may_look
    cards = cards_that_move(moves)
    while cards:
        card, cards = lowest(cards), cards & (cards - 1)
        for target in range(TARGETS):
            mask[card_action(card, target)] = has(moves[target], card)


@kernel
def write_card_masks(games: Array, masks: Array) -> None:
    for row in range(len(games)):
        _write_mask(games[row], masks[row])


@kernel
def play_to_choices(games: Array, rows: Array) -> None:
    for row in rows:
        play_to_choice(games[row])


@kernel
def find_masked(games: Array, actions: Array, resting: Array) -> int:
    """The first row that is not resting and whose action is masked or out of range; or -1."""
    for row in range(len(games)):
        if not resting[row] and not is_legal_card_action(games[row], actions[row]):
            return row
    return -1


@kernel
def play_card_actions(games: Array, actions: Array, gains: Array) -> None:
    """Play a legal action in each running game, and count the cards that go up."""
    for row in range(len(games)):
        game = games[row]
        before = count(game.foundations)
        if game.outcome == PLAYING:
            play_card_action(game, actions[row])
        gains[row] = count(game.foundations) - before


@inline
def _step(game: Record, episode: Record, action: int, returns: Array) -> tuple[float, bool]:
    """Gives the reward, and whether the action was masked, which forfeits a running game."""
    masked = not is_legal_card_action(game, action)
    if game.outcome == PLAYING:
        if masked:
            episode.moves = FORFEITED
        else:
            play_card_action(game, action)
    episode.ended = masked or game.outcome != PLAYING
    return pay(game, episode, returns), masked


@kernel
def step_one_by_card(
    games: Array, episodes: Array, action: int, returns: Array, mask: Array
) -> tuple[float, bool, bool]:
    """As `episodes.step_one`."""
    reward, masked = _step(games[0], episodes[0], action, returns)
    _write_mask(games[0], mask)
    return reward, episodes[0].ended, masked


@kernel
def step_by_card(
    games: Array,
    episodes: Array,
    actions: Array,
    returns: Array,
    pool: Array,
    written: Array,
    rewards: Array,
    ended: Array,
    masked: Array,
    if_ended: int,
) -> int:
    """As `episodes.step`."""
    forfeits = 0
    for row in range(len(games)):
        game, episode = games[row], episodes[row]
        if episode.ended:
            if if_ended == RESTART:
                start_next(game, episode, pool, written)
                play_to_choice(game)
            rewards[row], masked[row] = 0.0, False
        else:
            rewards[row], masked[row] = _step(game, episode, actions[row], returns)
        ended[row] = episode.ended
        forfeits += masked[row]
    return forfeits


@inline
def _play_and_list(game: Record, action: int, moves: Array, size: int) -> int:
    play(game, action)
    if size < len(moves):
        moves[size] = action
    return size + 1


@compiled
def _list_macro(game: Record, macro: int, moves: Array, size: int) -> int:
    """Play a macro one move at a time. Gives the list's new size."""
    place, action = macro_place(macro), macro_action(macro)
    while place != NO_PLACE and game.waste_size != place + 1:
        size = _play_and_list(game, DRAW, moves, size)
    if action != DRAW or place == NO_PLACE:
        size = _play_and_list(game, action, moves, size)
    return size


@kernel
def list_pile_actions(
    games: Array, chosen: Array, with_own: bool, moves: Array, ends: Array
) -> None:
    """Play the actions `chosen`, (steps, n), and list the moves of the piles that they stand for.

    A row stops at its game's end or at an action that is not legal. Row i's list ends at
    `ends[i]`; what does not fit is only counted.
    """
    size = 0
    for row in range(len(games)):
        game, step = games[row], 0
        while game.outcome == PLAYING:
            macro = own_macro(game) if with_own else NO_MACRO
            if macro == NO_MACRO:
                if step == len(chosen) or not is_legal_card_action(game, chosen[step, row]):
                    break
                macro, step = card_macro(game, chosen[step, row]), step + 1
            size = _list_macro(game, macro, moves, size)
        ends[row] = size
