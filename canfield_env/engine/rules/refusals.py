"""Which rule refuses a move that a person asks for. Only face-up cards decide the answer."""

from canfield_env.constants import COLUMNS, EMPTY
from canfield_env.engine.core.bits import has, lowest, only
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.rules import legality as rule
from canfield_env.engine.rules.cards import (
    BASE_RANK,
    bottom_of,
    next_up,
    rank_of,
    suit_cards,
    top_of,
)
from canfield_env.engine.rules.state import NONE, WHOLE, Array, Record

# Where a card is asked to go, if not to the column of that number.
STOCK, FOUNDATION, SPACE, ANY_COLUMN = range(COLUMNS, COLUMNS + 4)
ALLOWED = -1


@inline
def _column_of(game: Record, card: int) -> int:
    for column in rule.four_columns(game):
        if has(column, card):
            return column
    return 0


@compiled
def _why_not_on(game: Record, card: int, own: int, column: int) -> int:
    """Why a card, from the column `own` if any, cannot go on this column or space."""
    if own and column == own:
        return rule.SAME_COLUMN
    if not has(rule.column_takes(column), card):
        if top_of(column) & BASE_RANK:
            return rule.ON_BASE
        is_one_down = rank_of(card) + 1 == rank_of(lowest(column))
        return rule.WRONG_COLOUR if is_one_down else rule.WRONG_RANK
    if has(bottom_of(own), card):
        return ALLOWED if column else rule.WHOLE_INTO_SPACE
    return rule.TOO_MANY_PARTS if own and not rule.may_move_parts(game) else ALLOWED


@inline
def _why_not_across(game: Record, card: int, own: int, target: int) -> tuple[int, int]:
    if own and game.column_moves == NONE:
        return rule.COLUMNS_STAY, EMPTY
    if own and game.column_moves == WHOLE and not has(bottom_of(own), card):
        return rule.ONLY_WHOLE, EMPTY
    if target == ANY_COLUMN:
        for column in rule.four_columns(game):
            reason = _why_not_on(game, card, own, column)
            if reason in (ALLOWED, rule.TOO_MANY_PARTS):
                return reason, EMPTY
        return rule.FITS_NOWHERE, EMPTY
    if target == SPACE and rule.first_space(game) < 0:
        return rule.NO_SPACE, EMPTY
    column = 0 if target == SPACE else game.columns[target]
    return _why_not_on(game, card, own, column), min(lowest(column), EMPTY)


@kernel
def why_not(games: Array, card: int, target: int) -> tuple[int, int]:
    """An index into REASONS or ALLOWED, and the card in the way. The target STOCK is the draw."""
    game = games[0]
    own, pile_tops = _column_of(game, card), only(rule.waste_top(game))
    pile_tops |= only(rule.reserve_top(game))
    tops = pile_tops
    for column in rule.four_columns(game):
        tops |= top_of(column)
    if rule.forced_moves(game) and not (target == FOUNDATION and has(tops & BASE_RANK, card)):
        return rule.BASE_FIRST, lowest(tops & BASE_RANK)
    if target == STOCK:
        reason = rule.NO_PASS_LEFT if game.waste_size else rule.NOTHING_TO_DRAW
        return ALLOWED if rule.may_draw(game) else reason, EMPTY
    if not has(own | pile_tops, card):
        return rule.IS_UP if has(game.foundations, card) else rule.IS_BURIED, EMPTY
    if target != FOUNDATION:
        return _why_not_across(game, card, own, target)
    if not has(tops, card):
        return rule.NOT_ON_TOP, EMPTY
    wanted = lowest(next_up(game.foundations) & suit_cards(card))
    return ALLOWED if card == wanted else rule.NOT_NEXT, wanted
