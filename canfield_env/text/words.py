"""The table and the rules in plain words, for a person or a language model."""

from itertools import groupby

from canfield_env.cards import RANK_LETTERS, UNSEEN_NAME, card_name, rank_label
from canfield_env.constants import EMPTY, MAX_IDLE_PASSES, MAX_PART_MOVES, RANKS, SUITS
from canfield_env.outcome import Outcome
from canfield_env.piles import split_piles
from canfield_env.rules import Rules
from canfield_env.support import Array
from canfield_env.text.moves import typed

_COLUMN_MOVES = {
    "none": "Cards never move from one column to another.",
    "whole": "A whole column may move onto another, if its bottom card fits there.",
    "runs": "Any top part of a column may move onto another if its bottom card fits there, and "
    f"part of one may move to a space. After {MAX_PART_MOVES} moves of parts, progress must come.",
}
_VISIBILITY = {
    "top": "A draw shows only its top card.",
    "fan": "A draw shows all of its cards.",
    "all": "Nothing is hidden.",
}


def describe(piles: Array, rules: Rules) -> str:
    """All that a `piles` observation holds, in ASCII. Only what is 0 or implied is left out."""
    parts = split_piles(piles)
    base, talon, size = int(parts.base), parts.talon, int(parts.waste_size)

    def listed(cards: Array) -> str:
        names = [card_name(card, base) for card in cards if card != EMPTY]
        words = []
        for name, same in groupby(names):
            words += [f"({len(list(same))} unseen)" if name == UNSEEN_NAME else typed(name)]
        return " ".join(words) or "empty"

    tops = [
        SUITS * (int(cards) - 1) + suit for suit, cards in enumerate(parts.foundations) if cards
    ]
    limit = "" if rules.passes is None else f" of {rules.passes}"
    lines = [
        f"Base rank {rank_label(RANK_LETTERS[base]).lower()}.",
        f"Foundations, {parts.foundations.sum()} of 52 up: "
        + " ".join(typed(card_name(card, base)) for card in tops),
        "Piles, from the bottom to the top:",
        f"Reserve: {listed(parts.reserve)}",
        *(f"Column {index}: {listed(column)}" for index, column in enumerate(parts.columns)),
        f"Waste: {listed(talon[:size])}",
        f"Stock, next card first: {listed(talon[size:])}",
        f"Pass {int(parts.passes) + 1}{limit}. "
        f"Turn-overs since progress: {parts.turnovers} of {MAX_IDLE_PASSES}.",
    ]
    if parts.part_moves:
        lines.append(f"Moves of parts since progress: {parts.part_moves} of {MAX_PART_MOVES}.")
    if parts.outcome:
        lines.append(f"Game over: {Outcome(int(parts.outcome)).name.lower()}.")
    return "\n".join(lines)


def instructions(rules: Rules, tries: int) -> str:
    """The rule sheet, and how to reply."""
    passes = "any number of passes" if rules.passes is None else f"at most {rules.passes} pass(es)"
    sentences = [
        f"You are playing Canfield solitaire. Move as many of the {RANKS * SUITS} cards as you can "
        "to the four foundations; all of them is a win.",
        "A card is its rank (a, 2 to 10, j, q, k) and its suit: c and s are black, d and h red.",
        "Foundations build up in suit from the base rank, a on k. They are shown by their top "
        "cards. The top card of the reserve, the waste or a column may go up, for good.",
        *["A top card of the base rank must go up at once."] * rules.force_base,
        "Columns build down in alternating colour, k on a, and nothing goes on a card of the base "
        "rank. The top card of the reserve or the waste may go on a column.",
        _COLUMN_MOVES[rules.column_moves],
        "The reserve fills an empty column at once. When the reserve is gone, the waste's top may.",
        f"A draw turns {rules.draw} card(s) from the stock onto the waste, the last on top. With "
        f"the stock empty it first turns the waste over, unshuffled. You have {passes}. "
        + _VISIBILITY[rules.visibility],
        "Progress is a card leaving the waste or the reserve, or going up. The game ends when no "
        f"move is left, or at a turn-over after {MAX_IDLE_PASSES} without progress.",
        "You may think first. End your reply with exactly one of the listed moves, as in "
        "\\boxed{draw}, \\boxed{7h up} or \\boxed{7h on 8s}. If a reply names no legal move, you "
        + f"get {tries} more tries, and then " * bool(tries)
        + "lose the game.",
    ]
    return "\n".join(sentences)
