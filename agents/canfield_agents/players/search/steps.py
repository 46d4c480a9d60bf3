"""The game as a guided search plays it: its steps, and its shuffles of the unseen cards.

A step is a card action. Where parts of columns may move, a policy can shift one back and forth
without end. So, as in the solver, a part moves only to uncover a card that then goes up, and the
two moves are one step. Every step then shows a card, makes progress or joins two columns, and no
position comes twice.
"""

from canfield_env.constants import COLUMN_UP, LOOK, PLAYING, STUCK, TARGETS, UP
from canfield_env.engine.core.bits import below, count, lowest
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.core.random_numbers import scramble
from canfield_env.engine.rules.card_actions import (
    card_action,
    card_macro,
    legal_card_actions,
    play_card_action,
)
from canfield_env.engine.rules.cards import ALL_CARDS, FACE_DOWN, face_up
from canfield_env.engine.rules.macros import follow_up, macro_action, moves_a_part
from canfield_env.engine.rules.moves import move_cards
from canfield_env.engine.rules.state import Array, Record
from canfield_env.engine.rules.unseen import determinize, seen_cards

# In eighths of the unseen cards. The first two, four or eight are spread evenly.
_OFFSETS = (0, 4, 2, 6, 1, 5, 3, 7)


@inline
def is_idle(game: Record, macro: int) -> bool:
    """Whether it moves part of a column, and uncovers no card that can go up."""
    return moves_a_part(game, macro_action(macro)) and not follow_up(game, macro_action(macro))


@compiled
def list_steps(game: Record, steps: Array) -> int:
    """Fill `steps`, which has room for every card action, and give their number."""
    may_look, moves = legal_card_actions(game)
    steps[0], size = LOOK, int(may_look)
    for target in range(TARGETS):
        cards = moves[target]
        while cards:
            steps[size], cards = card_action(lowest(cards), target), cards & (cards - 1)
            size += not is_idle(game, card_macro(game, steps[size]))
    return size


@kernel
def mark_steps(games: Array, masks: Array, steps: Array) -> None:
    for row in range(len(games)):
        for index in range(list_steps(games[row], steps)):
            masks[row, steps[index]] = True


@compiled
def _play_step(game: Record, action: int) -> None:
    move = macro_action(card_macro(game, action))
    then = follow_up(game, move)
    if then:
        move_cards(game, move)
        action = card_action(lowest(game.columns[then - COLUMN_UP]), UP)
    play_card_action(game, action)


@compiled
def _play_to_choice(game: Record, steps: Array) -> None:
    """Play each step that is the only one. A game that has none is as good as over."""
    while game.outcome == PLAYING:
        size = list_steps(game, steps)
        if size > 1:
            return
        if size == 1:
            _play_step(game, steps[0])
        else:
            game.outcome = STUCK


@kernel
def play_steps(games: Array, actions: Array, steps: Array) -> None:
    for row in range(len(games)):
        _play_step(games[row], actions[row])
        _play_to_choice(games[row], steps)


@kernel
def play_to_choices(games: Array, steps: Array) -> None:
    for row in range(len(games)):
        _play_to_choice(games[row], steps)


@compiled
def _shift_cards(pile: Array, unseen: int, places: int) -> None:
    """Replace each face-down card by the one so many places on, in the circle of the unseen."""
    for slot in range(len(pile)):
        if pile[slot] >= FACE_DOWN:
            later = unseen
            for _ in range((count(unseen & below(face_up(pile[slot]))) + places) % count(unseen)):
                later &= later - 1
            pile[slot] = lowest(later) + FACE_DOWN


@kernel
def shuffle(games: Array, seeds: Array, numbers: Array) -> None:
    """Give each game the shuffle of that number. It stays the same until a card turns up.

    Each shuffle is uniform, but the eight of a group are one draw, shifted evenly through the
    unseen cards (systematic sampling). So they try low and high cards in every slot.
    """
    for row in range(len(games)):
        game = games[row]
        unseen = ALL_CARDS & ~seen_cards(game)
        group, member = divmod(numbers[row], len(_OFFSETS))
        determinize(game, scramble(scramble(seeds[row] ^ scramble(unseen)) + group))
        places = _OFFSETS[member] * count(unseen) // len(_OFFSETS)
        _shift_cards(game.reserve, unseen, places)
        _shift_cards(game.talon, unseen, places)
