"""Why a move is not legal, in words."""

from canfield_env.cards import NAMES, RANK_LETTERS, card_name, with_sign
from canfield_env.constants import DECK, SUITS
from canfield_env.engine.rules import refusals
from canfield_env.engine.rules.legality import BASE_FIRST, REASONS
from canfield_env.piles import rebuild_games
from canfield_env.text.table import Table

Place = str | int  # "foundation", "space", or a column's index

_TARGETS: dict[Place, int] = {"foundation": refusals.FOUNDATION, "space": refusals.SPACE}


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
    return up and across and f"{with_sign(card)} has no move. {up} {across}"


def _ask(game: Table, card: str, target: int) -> tuple[int, str]:
    base = RANK_LETTERS.index(game.base)
    from_base = (NAMES.index(card) - SUITS * base) % DECK
    reason, other = refusals.why_not(rebuild_games(game.observe(), game.rules), from_base, target)
    if reason == refusals.ALLOWED:
        return reason, ""
    in_the_way = with_sign(card_name(other, base)) if other < DECK else ""
    text = REASONS[reason].format(card=with_sign(card), other=in_the_way, passes=game.rules.passes)
    return reason, text
