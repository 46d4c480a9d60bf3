"""Saying a game: a move, the table, the result and the rules, for a person or a language model."""

from dataclasses import dataclass
from itertools import groupby
from typing import Protocol, Self

from canfield_env.actions import MOVES
from canfield_env.cards import RANK_LETTERS, UNSEEN_NAME, card_name, rank_label, typed, with_sign
from canfield_env.constants import DECK, DRAW, EMPTY, MAX_IDLE_PASSES, MAX_PART_MOVES, SUITS
from canfield_env.outcome import Outcome
from canfield_env.piles import split_piles
from canfield_env.render.scene import Scene
from canfield_env.rules import Rules
from canfield_env.support import Array

LAST_PASS = "Without progress, the next turn-over ends the game as stalled."
_ENDINGS = {
    Outcome.PLAYING: "Left unfinished",
    Outcome.WON: "Won",
    Outcome.STUCK: "Stuck, with no move left",
    Outcome.STALLED: "Stalled, after too many moves without progress",
    Outcome.FORFEIT: "Forfeit, by replies that named no legal move",
}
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
_NAMING_CARDS = (
    "You never draw yourself. You may name a seen card of the waste or the stock whenever drawing "
    "can bring it to the top, and those draws are made for you. The move look draws on until an "
    "unseen card shows.",
    "Moves that can cost nothing are made for you too, so the table may have moved on: the only "
    "legal move, a card going up that no column needs, and a look after which every card comes "
    "again.",
)


class Table(Protocol):
    """A `Game`, which imports this module and so cannot be imported by it."""

    @property
    def rules(self) -> Rules: ...
    @property
    def outcome(self) -> Outcome: ...
    @property
    def base(self) -> str: ...
    @property
    def reserve(self) -> tuple[str, ...]: ...
    @property
    def waste(self) -> tuple[str, ...]: ...
    @property
    def stock(self) -> tuple[str, ...]: ...
    @property
    def columns(self) -> tuple[tuple[str, ...], ...]: ...
    @property
    def foundations(self) -> dict[str, tuple[str, ...]]: ...
    def legal_moves(self) -> list[int]: ...
    def play(self, action: int) -> None: ...
    def copy(self) -> Self: ...
    def observe(self) -> Array: ...


@dataclass(frozen=True)
class MoveWords:
    """A legal move in one position, as `say_move` gives it.

    Attributes:
        typed: as a person or a model writes it, and as it is read back: `"7h on 8s"`.
        caption: as it is shown beside a picture of the table: `"waste to column 2: 7♥"`.
        card: the card that it takes; of several, the one that the others lie on. None for a draw.
        column: the column that the card goes to. None for a draw, and for a move up.
    """

    typed: str
    caption: str
    card: str | None = None
    column: int | None = None


def say_move(game: Table, action: int) -> MoveWords:
    """The words for a legal action. All that names a move in a position takes them from here."""
    if action == DRAW:
        if game.stock:
            return MoveWords(typed="draw", caption="draw")
        effect = "this ends the game" if draw_stalls(game) else "turns the waste over"
        return MoveWords(typed="draw", caption=f"draw ({effect})")

    move, columns = MOVES[action], game.columns
    card = _moved_card(game, action)
    if isinstance(move.target, int):
        column = move.target
        place = f"on {typed(columns[column][-1])}" if columns[column] else f"to column {column}"
    elif move.target == "space":
        column, place = columns.index(()), "to a space"
    else:
        column, place = None, "up"
    return MoveWords(
        typed=f"{typed(card)} {place}",
        caption=f"{move}: {with_sign(card)}",
        card=card,
        column=column,
    )


def say_moves(game: Table) -> dict[int, MoveWords]:
    """The words for each legal action."""
    return {action: say_move(game, action) for action in game.legal_moves()}


def _moved_card(game: Table, action: int) -> str:
    source, target, size = MOVES[action]
    if isinstance(source, str):
        return (game.waste if source == "waste" else game.reserve)[-1]
    if isinstance(target, str):
        return game.columns[source][-(size or 1)]
    after = game.copy()
    after.play(action)
    return after.columns[target][len(game.columns[target])]


def is_last_pass(game: Table) -> bool:
    return not game.outcome and bool(split_piles(game.observe()).turnovers == MAX_IDLE_PASSES)


def draw_stalls(game: Table) -> bool:
    """Whether a draw would be the turn-over that ends the game."""
    return not game.stock and is_last_pass(game)


def describe_result(scene: Scene, is_forfeit: bool = False) -> str:
    """`is_forfeit` says why a game that is not over has ended."""
    outcome = scene.outcome or (Outcome.FORFEIT if is_forfeit else Outcome.PLAYING)
    return f"{_ENDINGS[outcome]}: {scene.score}."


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


def instructions(rules: Rules, tries: int, actions: str = "piles") -> str:
    """The rule sheet, and how to reply."""
    passes = "any number of passes" if rules.passes is None else f"at most {rules.passes} pass(es)"
    sentences = [
        f"You are playing Canfield solitaire. Move as many of the {DECK} cards as you can "
        "to the four foundations; all of them is a win.",
        "A card is its rank (a, 2 to 10, j, q, k) and its suit: c and s are black, d and h red.",
        "Foundations build up in suit from the base rank, a on k. They are shown by their top "
        "cards. The top card of the reserve, the waste or a column may go up, for good.",
    ]
    if rules.force_base:
        sentences.append("A top card of the base rank must go up at once.")
    sentences += [
        "Columns build down in alternating colour, k on a, and nothing goes on a card of the base "
        "rank. The top card of the reserve or the waste may go on a column.",
        _COLUMN_MOVES[rules.column_moves],
        "The reserve fills an empty column at once. When the reserve is gone, the waste's top may.",
        f"A draw turns {rules.draw} card(s) from the stock onto the waste, the last on top. With "
        f"the stock empty it first turns the waste over, unshuffled. You have {passes}. "
        + _VISIBILITY[rules.visibility],
        "Progress is a card leaving the waste or the reserve, or going up. The game ends when no "
        f"move is left, or at a turn-over after {MAX_IDLE_PASSES} without progress.",
    ]
    if actions == "cards":
        sentences += _NAMING_CARDS
    turning = "look" if actions == "cards" else "draw"
    retry = f"get {tries} more tries, and then " if tries else ""
    sentences.append(
        "You may think first. End your reply with exactly one of the listed moves in a box, as in "
        f"\\boxed{{{turning}}}, \\boxed{{7h up}} or \\boxed{{7h on 8s}}. If a reply names no "
        f"legal move, you {retry}lose the game."
    )
    return "\n".join(sentences)
