"""Reading a move as it is typed, and saying which rule refuses one that is not legal."""

import difflib
import re

from canfield_env.actions import MOVES
from canfield_env.cards import NAMES, RANK_LETTERS, card_name, find_card, with_sign, words
from canfield_env.constants import DECK, DRAW, SUITS
from canfield_env.engine.rules import refusals
from canfield_env.engine.rules.legality import BASE_FIRST, REASONS
from canfield_env.piles import rebuild_games
from canfield_env.support import checks
from canfield_env.text.saying import Table, say_move

Place = str | int  # "foundation", "space", or a column's index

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
    card = _card(typed[0])
    place = _place(game, typed[1]) if len(typed) == 2 else None
    return _find_move(game, card, place)


def moves_of(game: Table, card: str) -> list[int]:
    """The legal actions that take this card."""
    return [action for action in game.legal_moves() if say_move(game, action).card == card]


def _find_move(game: Table, card: str, place: Place | None) -> int:
    """Without a place, a card goes up if it can, else on a column, and else to a space."""
    fitting = [
        action for action in moves_of(game, card) if place is None or _goes_to(game, action, place)
    ]
    if not fitting:
        raise ValueError(why_not(game, card, place))
    for action in fitting:
        if MOVES[action].target in (place, "foundation"):
            return action
    onto_cards = [action for action in fitting if not _goes_to(game, action, "space")]
    if len(onto_cards) > 1:
        columns = " or ".join(str(MOVES[action].target) for action in fitting)
        raise ValueError(f"{with_sign(card)} can go to column {columns}: add which.")
    return (onto_cards or fitting)[0]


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


def _goes_to(game: Table, action: int, place: Place) -> bool:
    target = MOVES[action].target
    spaces = ["space", *(index for index, column in enumerate(game.columns) if not column)]
    return target == place or ("space" in (target, place) and target in spaces and place in spaces)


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


def _ask(game: Table, card: str, target: int) -> tuple[int, str]:
    base = RANK_LETTERS.index(game.base)
    from_base = (NAMES.index(card) - SUITS * base) % DECK
    reason, other = refusals.why_not(rebuild_games(game.observe(), game.rules), from_base, target)
    if reason == refusals.ALLOWED:
        return reason, ""
    in_the_way = with_sign(card_name(other, base)) if other < DECK else ""
    text = REASONS[reason].format(card=with_sign(card), other=in_the_way, passes=game.rules.passes)
    return reason, text
