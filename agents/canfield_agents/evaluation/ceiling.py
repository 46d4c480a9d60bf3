"""Solving many deals: the share that any player could win."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from canfield_agents.evaluation.intervals import share_entries, wilson
from canfield_agents.evaluation.journal import Part
from canfield_agents.evaluation.results import Results
from canfield_agents.workers.pool import Pool
from canfield_env import Rules, Solution, solve
from canfield_env.deals.deal_list import DealList
from canfield_env.solver import Verdict

VERDICTS: tuple[str, ...] = get_args(Verdict)
BLOCK = 32


def solve_all(
    pool: Pool, deals: DealList, rules: Rules, max_nodes: int, journal: Part, moves: bool
) -> Iterator[Solution]:
    """Each deal's solution, in order, and with its moves only if they are wanted."""
    job = functools.partial(_solve_block, rules, max_nodes, moves)
    for block in journal.map(pool, job, deals.blocks(BLOCK)):
        yield from (Solution(verdict, tuple(line), nodes) for verdict, line, nodes in block)


def _solve_block(rules: Rules, max_nodes: int, moves: bool, deals: DealList) -> list[Any]:
    solutions = [solve(deal, rules, max_nodes=max_nodes) for deal in deals]
    return [(each.verdict, each.moves if moves else (), each.nodes) for each in solutions]


@dataclass(frozen=True, eq=False)
class Ceiling:
    """The verdict on each deal, as an index into VERDICTS."""

    verdicts: NDArray[np.uint8]

    @staticmethod
    def of(verdicts: Iterable[Verdict]) -> "Ceiling":
        return Ceiling(np.fromiter(map(VERDICTS.index, verdicts), np.uint8))

    @property
    def winnable(self) -> NDArray[np.bool_]:
        winnable: NDArray[np.bool_] = self.verdicts == VERDICTS.index("winnable")
        return winnable

    @property
    def summary(self) -> dict[str, Any]:
        """The counts, and an interval whose ends take the unknown deals as lost, and as won."""
        counts = {name: int((self.verdicts == at).sum()) for at, name in enumerate(VERDICTS)}
        least, deals = counts["winnable"], len(self.verdicts)
        interval = [wilson(least, deals)[0], wilson(least + counts["unknown"], deals)[1]]
        return {"deals": deals, **counts, "winnable_rate": least / deals, "winnable_ci": interval}

    def share_won(self, results: Results) -> dict[str, Any]:
        """How many of the deals known to be winnable an agent won."""
        won = results.won[..., self.winnable]
        if won.size == 0:
            return {"winnable_won": None, "winnable_won_ci": None}
        return share_entries("winnable_won", won)
