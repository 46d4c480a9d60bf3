"""A review's verdicts as sentences. Each figure is rounded once, and the words follow it."""

from canfield_agents.evaluation.records import Record
from canfield_agents.review.games import MISTAKE_CARDS, MISTAKE_ERRORS, Decision, GameReview


def deal_of(record: Record) -> str:
    return "Unnumbered deal" if record.deal.number is None else f"Deal {record.deal.number}"


def cost_of(decision: Decision) -> str:
    return f"{abs(decision.cost):.2f} ± {MISTAKE_ERRORS * decision.standard_error:.2f}"


def prefers_other(decision: Decision) -> bool:
    """Whether the expert's move also did better on the shuffles that judged it."""
    return round(decision.cost, 2) > 0


def verdict(decision: Decision, other: str) -> str:
    """On a move in place of which the expert tried the `other`."""
    cost, noise = round(decision.cost, 2), round(MISTAKE_ERRORS * decision.standard_error, 2)
    if decision.is_mistake:
        return f"A mistake: it cost {cost_of(decision)} cards."
    if cost == 0:
        return f"The expert tried {other}, which did just as well."
    if cost < 0:
        return (
            f"The expert tried {other}, but the move played did better, by {cost_of(decision)} "
            "cards. That counts as a cost below zero."
        )
    if cost <= noise:
        return f"It cost {cost_of(decision)} cards, which may be noise."
    amount = "just under one card" if cost >= MISTAKE_CARDS else f"{cost_of(decision)} cards"
    return f"It cost {amount}: worse, but a mistake costs at least one."


def story(review: GameReview) -> str:
    """Why a game has its result."""
    seen, end = review.hindsight, len(review.record.actions)
    first = next((each.move for each in review.decisions if each.is_mistake), None)
    if review.result == "won":
        return "The deal was winnable, and was won."
    if seen.verdict == "unknown":
        return "The solver could not tell whether this deal can be won."
    if seen.verdict == "unwinnable":
        return "Unwinnable: no play could have won this deal."
    until = seen.winnable_until or 0
    if seen.lost_from is None and until == end:
        return "The game could still be won when it was left."
    if seen.lost_from is None:
        return f"The game could still be won after {until} moves. The solver could tell no more."
    loss = f"The deal was winnable until move {seen.losing_move} lost it."
    if seen.losing_move is None:
        loss = (
            f"The deal was winnable. One of moves {until + 1} to {seen.lost_from} lost it; the "
            "solver could not tell which."
        )
    if review.result == "unlucky":
        return f"Unlucky. {loss} Up to there the player made no mistake, by what it could know."
    if review.result != "thrown_away":
        return loss
    if review.record.rules.visibility == "all":
        return f"Thrown away. {loss} Nothing was hidden, so that is proved to be a mistake."
    return f"Thrown away. Move {first} was a mistake while the game could still be won. {loss}"
