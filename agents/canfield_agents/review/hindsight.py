"""What the solver, which sees every card, says of a game: could it be won, and until when?"""

from collections.abc import Sequence
from dataclasses import dataclass

from canfield_env import Game, Outcome, solve
from canfield_env.solver import Verdict

_MOST_UNKNOWNS = 3  # each takes the solver's whole budget


@dataclass(frozen=True)
class Hindsight:
    """A game's verdicts. Position k is the one after k moves, and move k leads to it.

    Attributes:
        verdict: on the deal.
        winnable_until: the last position that is known to be winnable.
        lost_from: the first position that is known not to be.
    """

    verdict: Verdict
    winnable_until: int | None = None
    lost_from: int | None = None

    @property
    def losing_move(self) -> int | None:
        """The move that turned a winnable game into a lost one, if that is known."""
        is_known = self.winnable_until is not None and self.winnable_until + 1 == self.lost_from
        return self.lost_from if is_known else None

    def verdict_at(self, position: int) -> Verdict:
        if self.winnable_until is not None and position <= self.winnable_until:
            return "winnable"
        is_lost = self.lost_from is not None and position >= self.lost_from
        return "unwinnable" if is_lost else "unknown"


def look_back(positions: Sequence[Game], max_nodes: int) -> Hindsight:
    """Bisect a game's positions, since one that is lost stays lost."""
    end = len(positions) - 1
    if positions[end].outcome == Outcome.WON:
        return Hindsight("winnable", end)
    verdict = solve(positions[0], max_nodes=max_nodes).verdict
    if verdict != "winnable":
        return Hindsight(verdict, None, 0 if verdict == "unwinnable" else None)
    # A forced move changes nothing, so only the positions that follow a choice are in question.
    is_choice = [len(game.legal_moves()) > 1 for game in positions]
    in_question = [at + 1 for at in range(end) if is_choice[at]]
    winnable, lost, unknowns = 0, end if positions[end].is_over else None, 0
    while in_question and unknowns < _MOST_UNKNOWNS:
        middle = len(in_question) // 2
        at = in_question.pop(middle)
        verdict = solve(positions[at], max_nodes=max_nodes).verdict
        if verdict == "winnable":
            winnable, in_question = at, in_question[middle:]
        elif verdict == "unwinnable":
            lost, in_question = at, in_question[:middle]
        else:
            unknowns += 1
    while winnable < end and not is_choice[winnable]:
        winnable += 1
    return Hindsight("winnable", winnable, lost)
