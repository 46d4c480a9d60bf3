"""The moves of a player who knows every card. Nothing is left to chance, so the solver judges.

The solver says whether a game can be won, but not how many cards a lost one can still get up. So a
lost position is worth the best line that is known from it: the planner's, or the player's own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from canfield_agents.evaluation.records import Record
from canfield_agents.review.expert import DEDUCIBLE, Alternative, Decision, Expert, Gap
from canfield_agents.review.hindsight import Hindsight
from canfield_env import Game, solve, solve_moves
from canfield_env.constants import DECK
from canfield_env.piles import count_unseen
from canfield_env.solver import Verdict

Lines = dict[int, int]  # the foundation cards at the end of the best known line, by its first move


@dataclass(frozen=True)
class Endgame:
    """The end of a game, from the first position in which its player knew every card.

    Attributes:
        cards: what each of those positions is worth.
        hindsight: the game's, with whatever more was proved here.
    """

    decisions: tuple[Decision, ...]
    cards: tuple[float, ...]
    hindsight: Hindsight


def first_known(record: Record, positions: Sequence[Game]) -> int:
    """The first position in which the player knew every card; or their number, if there is none."""
    if not record.fair:
        return 0
    known = (at for at, game in enumerate(positions) if count_unseen(game.observe()) <= DEDUCIBLE)
    return next(known, len(positions))


def judge_endgame(
    record: Record, positions: Sequence[Game], seen: Hindsight, expert: Expert, max_nodes: int
) -> Endgame:
    first, end = first_known(record, positions), len(record.actions)
    if first > end:
        return Endgame((), (), seen)
    choices = [at for at, game in enumerate(positions[:end]) if len(game.legal_moves()) > 1]
    in_doubt = [at for at in choices if at >= first and seen.verdict_at(at + 1) != "winnable"]
    lines = dict(zip(in_doubt, _lines([positions[at] for at in in_doubt], expert), strict=True))
    seen = _narrowed(seen, positions, choices, lines, max_nodes)

    cards = [DECK if seen.verdict_at(end) == "winnable" else expert.play_out(positions[-1:])[0]]
    decisions = []
    for at in reversed(range(first, end)):
        played, worth = record.actions[at], cards[-1]
        if at in choices and seen.verdict_at(at + 1) == "winnable":
            decisions.append(_decision(at + 1, played, {played: DECK}, {played: "winnable"}))
        elif at in choices:
            found = lines[at] | {played: max(lines[at][played], worth)}
            verdicts = _verdicts(positions[at], found, seen.verdict_at(at), max_nodes)
            if seen.verdict_at(at + 1) == "unwinnable":
                verdicts[played] = "unwinnable"
            found |= {action: DECK for action in verdicts if verdicts[action] == "winnable"}
            decisions.append(_decision(at + 1, played, found, verdicts))
            worth = max(found.values())
        cards.append(DECK if seen.verdict_at(at) == "winnable" else worth)
    return Endgame(tuple(reversed(decisions)), tuple(map(float, reversed(cards))), seen)


def _lines(positions: Sequence[Game], expert: Expert) -> list[Lines]:
    """The planner's line after every legal move of each position."""
    children = []
    for game in positions:
        for action in game.legal_moves():
            children.append(game.copy())
            children[-1].play(action)
    cards = iter(expert.play_out(children))
    return [{action: next(cards) for action in game.legal_moves()} for game in positions]


def _narrowed(
    seen: Hindsight,
    positions: Sequence[Game],
    choices: list[int],
    lines: dict[int, Lines],
    max_nodes: int,
) -> Hindsight:
    """Decide what the bisection left open. Late positions are the easiest, so they come first."""

    def lost_at(position: int) -> Hindsight:
        """It has been lost since the choice before."""
        since = max((choice + 1 for choice in choices if choice < position), default=0)
        return Hindsight(seen.verdict if since else "unwinnable", seen.winnable_until, since)

    if positions[-1].is_over and seen.verdict_at(len(positions) - 1) == "unknown":
        seen = lost_at(len(positions) - 1)
    has_given_up = False
    for at in sorted(lines, reverse=True):
        if seen.verdict_at(at) != "unknown":
            continue
        verdict: Verdict = "winnable" if DECK in lines[at].values() else "unknown"
        if verdict == "unknown" and not has_given_up:
            verdict = solve(positions[at], max_nodes=max_nodes).verdict
            has_given_up = verdict == "unknown"
        if verdict == "winnable":
            return Hindsight("winnable", at, seen.lost_from)
        if verdict == "unwinnable":
            seen = lost_at(at)
    return seen


def _verdicts(game: Game, lines: Lines, before: Verdict, max_nodes: int) -> dict[int, Verdict]:
    """On each move of a position that has the verdict `before`."""
    if before != "winnable":
        return dict.fromkeys(lines, before)
    verdicts = solve_moves(game, max_nodes)
    winning = [action for action in lines if lines[action] == DECK]
    if "winnable" not in verdicts.values():  # a search from one move later may need more nodes
        winning += solve(game, max_nodes=max_nodes).moves[:1]
    return verdicts | dict.fromkeys(winning, "winnable")


def _decision(move: int, played: int, lines: Lines, verdicts: dict[int, Verdict]) -> Decision:
    best = max([played, *lines], key=lambda action: lines[action])

    def gap(better: int, worse: int) -> Gap:
        return Gap(float(lines[better] - lines[worse]))

    alternatives = tuple(
        Alternative(action, gap(action, played), gap(best, action))
        for action in lines
        if action not in (best, played)
    )
    return Decision(
        move, played, best, gap(best, played), alternatives, tuple(verdicts.items()), is_known=True
    )
