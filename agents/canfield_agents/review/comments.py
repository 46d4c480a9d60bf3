"""What the page says of a move, and of each move that the reader tries in its place."""

from typing import Any

from canfield_agents.review.expert import (
    MISTAKE_CARDS,
    MISTAKE_ERRORS,
    Alternative,
    Decision,
    Gap,
)
from canfield_agents.review.hindsight import Hindsight
from canfield_env import Game
from canfield_env.text.saying import say_move

_LUCKY = " As the unseen cards lay, it could still have won, but only by luck."
_UNLUCKY = " As the unseen cards lay, it would have lost, which is bad luck."


def comment(decision: Decision, game: Game, seen: Hindsight) -> dict[str, Any]:
    """On a move that was not forced. A mistake has `options`: each legal move, with its grade."""
    said: dict[str, Any] = {}
    if verdict := (_known_verdict if decision.is_known else _verdict)(decision, game):
        said["verdict"] = verdict
    if loss := _loss(decision.move, seen):
        said["loss"] = loss
    if decision.is_mistake:
        said["options"] = [_option(decision, game, each) for each in game.legal_moves()]
    return said


def _cards(gap: Gap) -> str:
    return "1 card" if str(gap) == "1" else f"{gap} cards"


def _known_verdict(decision: Decision, game: Game) -> str:
    """Where the player knew every card."""
    cost = _cards(decision.cost)
    if decision.verdict == "winnable":
        return "It is proved to keep the win."
    if decision.winning_moves:
        named = " or ".join(say_move(game, each).caption for each in decision.winning_moves)
        return f"A mistake: it is proved that {named} would have won. It cost {cost}."
    if decision.verdict == "unknown":
        guess = f" By the lines that were found, it cost {cost}." if decision.cost.cards else ""
        return f"The solver could not tell whether the game can be won after it.{guess}"
    if decision.is_mistake:
        return f"A mistake: no win was left after it, and it cost {cost}."
    return "No win was left after it, and the expert found nothing better."


def _verdict(decision: Decision, game: Game) -> str | None:
    """Where the expert tried another move. The words fit the rounded cost."""
    if decision.expert_action == decision.action:
        return None
    cost, other = decision.cost, say_move(game, decision.expert_action).caption
    cards, noise = round(cost.cards, 2), round(MISTAKE_ERRORS * cost.standard_error, 2)
    if cost.is_clear:
        return f"A mistake: it cost {_cards(cost)}."
    if cards == 0:
        return f"The expert tried {other}, which did just as well."
    if cards < 0:
        return (
            f"The expert tried {other}, but the move played did better, by {_cards(cost)}. "
            "That counts as a cost below zero."
        )
    if cards <= noise:
        return f"It cost {_cards(cost)}, which may be noise."
    amount = "just under one card" if cards >= MISTAKE_CARDS else _cards(cost)
    return f"It cost {amount}: worse, but a mistake costs at least one."


def _loss(move: int, seen: Hindsight) -> str | None:
    if move == seen.losing_move:
        return "This move lost the game, which could be won until here."
    if seen.winnable_until is None or seen.lost_from is None:
        return None
    if seen.winnable_until < move <= seen.lost_from:
        return "This may be the move that lost the game. The solver could not tell."
    return None


def _option(mistake: Decision, game: Game, action: int) -> dict[str, str]:
    """A move that the reader may try in place of a mistake."""
    verdicts = dict(mistake.verdicts)
    if action == mistake.action:
        grade, feedback = "wrong", "No: that is the move played."
    elif mistake.winning_moves:
        grade, feedback = {
            "winnable": ("right", "Yes: that is proved to keep the win."),
            "unwinnable": ("wrong", "No: that is proved to lose too."),
            "unknown": ("partly", "The solver could not tell whether that keeps the win."),
        }[verdicts[action]]
    elif action == mistake.expert_action:
        grade, feedback = "right", "Yes: that is the expert's move."
    else:
        grade, feedback = _graded(next(e for e in mistake.alternatives if e.action == action))
    if not mistake.is_known and "winnable" in verdicts.values():
        if grade != "right" and verdicts[action] == "winnable":
            feedback += _LUCKY
        if grade == "right" and verdicts[action] == "unwinnable":
            feedback += _UNLUCKY
    return {"name": say_move(game, action).caption, "grade": grade, "feedback": feedback}


def _graded(tried: Alternative) -> tuple[str, str]:
    """It is right if it is no mistake, and nearer to the expert's move than to the one played."""
    if round(tried.gain.cards, 2) == 0:
        return "wrong", "No: that does no better than the move played."
    if tried.gain.cards < 0:
        return "wrong", f"No: that does worse than the move played, by {_cards(tried.gain)}."
    gained = f"that gains {_cards(tried.gain)} on the move played"
    if tried.shortfall.is_clear or tried.shortfall.cards > tried.gain.cards:
        return "partly", f"Not quite: {gained}, but another move gains {tried.shortfall} more."
    return "right", f"Yes: {gained}."
