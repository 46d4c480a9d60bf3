"""Moves as a person types them. The engine says what is legal; this only says why not."""

import difflib
import re

from canfield_env import Game
from canfield_env.actions import MOVES
from canfield_env.cards import NAMES, RANK_LETTERS, find_card, is_red, with_sign, words
from canfield_env.engine.rules.actions import DRAW
from canfield_env.engine.rules.state import MAX_PART_MOVES
from canfield_env.support import checks
from canfield_train.cli.phrases import moved_card

Place = str | int  # "foundation", "space", or a column's index

_COMMANDS = ("draw", "undo", "hint", "help", "quit")
_FILLERS = ("to", "on", "onto", "the", "a", "->", "move", "column", "col")
_PLACES = dict.fromkeys(("up", "f", "foundation"), "foundation") | {"space": "space", "s": "space"}


def parse_move(game: Game, line: str) -> int:
    """The legal action that a line means. Raises ValueError with the reason if there is none."""
    typed = [word for word in words(line.lower()) if word not in _FILLERS]
    legal = game.legal_moves()
    if not line.strip() or typed in (["d"], ["draw"]):
        if DRAW not in legal:
            raise ValueError(_forced(game) or _why_no_draw(game))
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
        raise ValueError(_forced(game) or _why_not(game, card, place))
    targets = [MOVES[each].target for each in fitting]
    if (
        "foundation" not in targets
        and sum(bool(game.columns[t]) for t in targets if isinstance(t, int)) > 1
    ):
        columns = " or ".join(map(str, targets))
        raise ValueError(f"{with_sign(card)} can go to column {columns}: add which.")
    return min(fitting, key=lambda each: _goes_to(game, each, "space"))


def _card(word: str) -> str:
    card = find_card(word)
    if card is None:
        guess = "".join(
            f" Did you mean {c}?" for c in difflib.get_close_matches(word, _COMMANDS, 1)
        )
        raise ValueError(
            f"{checks.brief(word)} is no card or command.{guess} Cards look like 7h, 10s or qd; "
            "type help for more."
        )
    return NAMES[card]


def _place(game: Game, word: str) -> Place:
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


def _goes_to(game: Game, action: int, place: Place) -> bool:
    target = MOVES[action].target
    spaces = ["space", *(index for index, column in enumerate(game.columns) if not column)]
    return target == place or ("space" in (target, place) and target in spaces and place in spaces)


def _forced(game: Game) -> str:
    tops = [pile[-1] for pile in (game.waste, game.reserve, *game.columns) if pile]
    for card in tops:
        if game.rules.force_base and card[0] == game.base:
            return f"A card of the base rank must go up first: {with_sign(card)}."
    return ""


def _why_no_draw(game: Game) -> str:
    if game.waste:
        return f"These rules allow no more than {game.rules.passes} pass(es) through the stock."
    return "The stock and the waste are empty, so there is nothing to draw."


def _why_not(game: Game, card: str, place: Place | None) -> str:
    column = next((column for column in game.columns if card in column), None)
    if column is None and card not in game.waste[-1:] + game.reserve[-1:]:
        if card in game.foundations[card[1]]:
            return f"{with_sign(card)} is on its foundation, and cards never come back."
        return f"{with_sign(card)} is not in a column, nor on top of the waste or the reserve."
    if place == "foundation":
        return _why_not_up(game, card, column)
    if place is None:
        across = _why_column_stays(game, card, column) or "It fits on no column."
        return f"{with_sign(card)} has no move. {_why_not_up(game, card, column)} {across}"
    return _why_column_stays(game, card, column) or _why_not_there(game, card, column, place)


def _why_not_up(game: Game, card: str, column: tuple[str, ...] | None) -> str:
    if column and card != column[-1]:
        return "Only a column's top card can go to a foundation."
    rank = RANK_LETTERS[(RANK_LETTERS.index(game.base) + len(game.foundations[card[1]])) % 13]
    return f"Foundations build up in suit from the base: {with_sign(rank + card[1])} is next."


def _why_column_stays(game: Game, card: str, column: tuple[str, ...] | None) -> str:
    if column and game.rules.column_moves == "none":
        return "Under these rules, cards do not move between columns."
    if column and game.rules.column_moves == "whole" and card != column[0]:
        return "Under these rules, only a whole column can move onto another."
    return ""


def _why_not_there(game: Game, card: str, column: tuple[str, ...] | None, place: Place) -> str:
    target = game.columns[place] if isinstance(place, int) else ()
    if target == column:
        return f"{with_sign(card)} is in that column already."
    if target:
        top = target[-1]
        refusal = f"so {with_sign(card)} cannot go on {with_sign(top)}"
        if top[0] == game.base:
            return f"{with_sign(top)} is of the base rank, the lowest, so nothing goes on it."
        if RANK_LETTERS[RANK_LETTERS.index(top[0]) - 1] != card[0]:
            return f"Columns build down by one rank, {refusal}."
        if is_red(top) == is_red(card):
            return f"Columns alternate in colour, {refusal}."
    elif all(game.columns):
        return "There is no empty column."
    elif column and card == column[0]:
        return "A whole column does not move into a space."
    return f"After {MAX_PART_MOVES} moves of parts of columns, some progress must come first."
