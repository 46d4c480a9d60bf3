"""Moves as a person types them."""

import difflib
import re

from canfield_env.actions import MOVES
from canfield_env.cards import NAMES, find_card, with_sign, words
from canfield_env.constants import DRAW
from canfield_env.support import checks
from canfield_env.text.moves import moved_card
from canfield_env.text.refusals import Place, why_no_draw, why_not
from canfield_env.text.table import Table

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
    moves = [each for each in legal if each != DRAW and moved_card(game, each) == card]
    fitting = [each for each in moves if place is None or _goes_to(game, each, place)]
    if not fitting:
        raise ValueError(why_not(game, card, place))
    targets = [MOVES[each].target for each in fitting]
    if (
        "foundation" not in targets
        and sum(bool(game.columns[t]) for t in targets if isinstance(t, int)) > 1
    ):
        columns = " or ".join(map(str, targets))
        raise ValueError(f"{with_sign(card)} can go to column {columns}: add which.")
    return min(
        fitting, key=lambda each: (MOVES[each].target != place, _goes_to(game, each, "space"))
    )


def _card(word: str) -> str:
    card = find_card(word)
    if card is None:
        guess = "".join(
            f" Did you mean {c}?" for c in difflib.get_close_matches(word, _COMMANDS, 1)
        )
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
