"""Moves and results in words."""

from canfield_env.actions import MOVES
from canfield_env.cards import rank_label, with_sign
from canfield_env.constants import MAX_IDLE_PASSES
from canfield_env.outcome import Outcome
from canfield_env.piles import split_piles
from canfield_env.render.scene import Scene
from canfield_env.text.table import Table

LAST_PASS = "Without progress, the next turn-over ends the game as stalled."
_ENDINGS = {
    Outcome.PLAYING: "Left unfinished",
    Outcome.WON: "Won",
    Outcome.STUCK: "Stuck, with no move left",
    Outcome.STALLED: "Stalled, after too many moves without progress",
    Outcome.FORFEIT: "Forfeit, by replies that named no legal move",
}


def moved_card(game: Table, action: int) -> str:
    """The card that a legal move takes: of several, the one that the others lie on."""
    source, target, size = MOVES[action]
    if isinstance(source, str):
        return (game.waste if source == "waste" else game.reserve)[-1]
    after = game.copy()
    after.play(action)
    if isinstance(target, int):
        return after.columns[target][len(game.columns[target])]
    return game.columns[source][-(size or 1)]


def move_name(game: Table, action: int) -> str:
    """A legal move as a person would type it."""
    source, target, _ = MOVES[action]
    if source == "stock":
        return "draw"
    if isinstance(target, str):
        place = "up" if target == "foundation" else "to a space"
    else:
        column = game.columns[target]
        place = f"on {typed(column[-1])}" if column else f"to column {target}"
    return f"{typed(moved_card(game, action))} {place}"


def typed(card: str) -> str:
    return (rank_label(card) + card[1]).lower()


def describe_move(game: Table, action: int) -> str:
    """A legal move's name, with its card."""
    if MOVES[action].source != "stock":
        return f"{MOVES[action]}: {with_sign(moved_card(game, action))}"
    if game.stock:
        return "draw"
    return f"draw ({'this ends the game' if draw_stalls(game) else 'turns the waste over'})"


def is_last_pass(game: Table) -> bool:
    return not game.outcome and bool(split_piles(game.observe()).turnovers == MAX_IDLE_PASSES)


def draw_stalls(game: Table) -> bool:
    """Whether a draw would be the turn-over that ends the game."""
    return not game.stock and is_last_pass(game)


def describe_result(scene: Scene, is_forfeit: bool = False) -> str:
    """`is_forfeit` says why a game that is not over has ended."""
    outcome = scene.outcome or (Outcome.FORFEIT if is_forfeit else Outcome.PLAYING)
    return f"{_ENDINGS[outcome]}: {scene.score}."
