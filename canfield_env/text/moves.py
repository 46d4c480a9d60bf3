"""Moved to `saying`."""

from canfield_env.text.saying import (
    LAST_PASS,
    Table,
    describe_result,
    draw_stalls,
    is_last_pass,
    say_move,
)

__all__ = ["LAST_PASS", "describe_result", "draw_stalls", "is_last_pass"]


def moved_card(game: Table, action: int) -> str:
    return say_move(game, action).card or ""


def move_name(game: Table, action: int) -> str:
    return say_move(game, action).typed


def describe_move(game: Table, action: int) -> str:
    return say_move(game, action).caption
