"""Reading a move as it is typed, and saying which rule refuses one that is not legal."""

import difflib
import re
from collections.abc import Callable

from canfield_env.cards import NAMES, RANK_LETTERS, card_name, find_card, with_sign, words
from canfield_env.constants import DECK, DRAW, SUITS
from canfield_env.engine.rules import refusals
from canfield_env.engine.rules.legality import BASE_FIRST, IS_BURIED, REASONS
from canfield_env.piles import rebuild_games
from canfield_env.support import checks
from canfield_env.text.saying import MoveWords, Table, say_moves

Place = str | int  # "foundation", "space", or a column's index
Refusal = Callable[[Table, str, Place | None], str]  # why a card cannot go to a place

_TARGETS: dict[Place, int] = {"foundation": refusals.FOUNDATION, "space": refusals.SPACE}
_COMMANDS = ("draw", "undo", "restart", "hint", "finish", "review", "save", "help", "quit")
_FILLERS = ("to", "on", "onto", "the", "a", "->", "move", "column", "col")
_PLACES = dict.fromkeys(("up", "f", "foundation"), "foundation") | {"space": "space", "s": "space"}


def parse_move(game: Table, line: str) -> int:
    """The legal action that a line means. Raises ValueError with the reason if there is none."""
    typed = [word for word in words(line.lower()) if word not in _FILLERS]
    legal = game.legal_moves()
    if not line.strip() or typed in (["d"], ["draw"]):
        if DRAW not in legal:
            raise ValueError(why_no_draw(game))
        return DRAW
    if re.fullmatch("[0-9]{1,9}", line.strip()):
        if not 1 <= int(typed[0]) <= len(legal):
            raise ValueError(f"There is no move {typed[0]}: the list ends at {len(legal)}.")
        return legal[int(typed[0]) - 1]
    if not 1 <= len(typed) <= 2:
        raise ValueError("A move is a card, and perhaps a place: 7h, 7h 8s or 7h up. Type help.")
    return find_move(game, say_moves(game), typed, why_not)


def find_move(game: Table, legal: dict[int, MoveWords], typed: list[str], refusal: Refusal) -> int:
    """Of these actions, the one that takes a typed card to a typed place.

    Without a place, a card goes up if it can, else on a column, and else to a space.
    """
    name = _card(typed[0])
    target = _place(game, typed[1]) if len(typed) == 2 else None
    fitting = {
        action: move.column
        for action, move in legal.items()
        if move.card == name and (target is None or _goes_to(game, move, target))
    }
    if not fitting:
        raise ValueError(refusal(game, name, target))
    for action, column in fitting.items():
        if column in (None, target):
            return action
    onto_cards = [action for action in fitting if not _goes_to(game, legal[action], "space")]
    if len(onto_cards) > 1:
        columns = " or ".join(map(str, fitting.values()))
        raise ValueError(f"{with_sign(name)} can go to column {columns}: add which.")
    return next(iter(onto_cards or fitting))


def _card(word: str) -> str:
    card = find_card(word)
    if card is None:
        alike = difflib.get_close_matches(word, _COMMANDS, 1)
        guess = f" Did you mean {alike[0]}?" if alike else ""
        raise ValueError(
            f"{checks.brief(word)} is not a card or a command.{guess} Cards look like 7h, 10s or "
            "qd; type help for more."
        )
    return NAMES[card]


def _place(game: Table, word: str) -> Place:
    if word in _PLACES:
        return _PLACES[word]
    if re.fullmatch("c?[0-9]+", word):
        if word.lstrip("c") not in ("0", "1", "2", "3"):
            raise ValueError("The columns are 0, 1, 2 and 3.")
        return int(word.lstrip("c"))
    onto = _card(word)
    for index, column in enumerate(game.columns):
        if column[-1:] == (onto,):
            return index
    if onto in game.foundations[onto[1]]:
        return "foundation"
    raise ValueError(f"{with_sign(onto)} is not on top of a column, so nothing can go on it.")


def _goes_to(game: Table, move: MoveWords, place: Place) -> bool:
    """One space is as good as another."""
    if move.column is None:
        return place == "foundation"
    spaces = ["space", *(index for index, column in enumerate(game.columns) if not column)]
    return move.column == place or (move.column in spaces and place in spaces)


def why_no_draw(game: Table) -> str:
    """The reason, or "" if drawing is legal."""
    return _ask(game, NAMES[0], refusals.STOCK)[1]


def why_not(game: Table, card: str, place: Place | None) -> str:
    """Why a card cannot go to that place, or with None to any; "" if it can."""
    if place is not None:
        return _ask(game, card, place if isinstance(place, int) else _TARGETS[place])[1]
    reason, up = _ask(game, card, refusals.FOUNDATION)
    across = _ask(game, card, refusals.ANY_COLUMN)[1]
    if reason == BASE_FIRST or up == across:
        return up
    if not up or not across:
        return ""
    return f"{with_sign(card)} has no move. {up} {across}"


def why_not_named(game: Table, card: str, place: Place | None) -> str:
    """As `why_not`, for actions that name a card, which need not lie on top of the waste."""
    if _ask(game, card, refusals.FOUNDATION)[0] == IS_BURIED:
        return f"{with_sign(card)} is out of reach, or does not fit."
    return why_not(game, card, place) or "That is not one of the listed moves."


def _ask(game: Table, card: str, target: int) -> tuple[int, str]:
    base = RANK_LETTERS.index(game.base)
    from_base = (NAMES.index(card) - SUITS * base) % DECK
    reason, other = refusals.why_not(rebuild_games(game.observe(), game.rules), from_base, target)
    if reason == refusals.ALLOWED:
        return reason, ""
    in_the_way = with_sign(card_name(other, base)) if other < DECK else ""
    text = REASONS[reason].format(card=with_sign(card), other=in_the_way, passes=game.rules.passes)
    return reason, text
