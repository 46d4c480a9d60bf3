"""Solving many deals: the share that any player could win."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from canfield_agents.evaluation import tables
from canfield_agents.evaluation.intervals import share_entries, wilson
from canfield_agents.evaluation.results import Results
from canfield_agents.jobs.job import Job, Work, open_job
from canfield_env import Rules, Solution, solve
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import Deals, as_deals
from canfield_env.rules import RulesLike, as_rules
from canfield_env.solver import DEFAULT_NODES, Verdict, check_nodes
from canfield_env.support import checks, progress

VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
_BLOCK = 32
_END = b"\xff"  # of a deal's moves; no action has this number


@dataclass(frozen=True, eq=False, repr=False)
class Solutions:
    """The solver's answers on many deals. Iterating gives each deal's `Solution`, in order.

    Attributes:
        codes: each verdict, as an index into `("winnable", "unwinnable", "unknown")`.
        nodes: the positions searched for each deal.
    """

    rules: Rules
    deals: DealList
    codes: NDArray[np.uint8]
    nodes: NDArray[np.int64]
    _moves: bytearray

    def __iter__(self) -> Iterator[Solution]:
        first = 0
        for code, nodes in zip(self.codes, self.nodes, strict=True):
            end = self._moves.index(_END, first)
            yield Solution(VERDICTS[code], tuple(self._moves[first:end]), int(nodes))
            first = end + 1

    @property
    def winnable(self) -> NDArray[np.bool_]:
        """Which deals are known to be winnable."""
        winnable: NDArray[np.bool_] = self.codes == VERDICTS.index("winnable")
        return winnable

    @property
    def summary(self) -> dict[str, Any]:
        """The counts, and an interval whose ends take the unknown deals as lost, and as won.

        A deal that repeats counts once.
        """
        codes = self.codes[self.deals.first_of_each()]
        counts = {str(name): int((codes == at).sum()) for at, name in enumerate(VERDICTS)}
        least, deals = counts["winnable"], len(codes)
        interval = [wilson(least, deals)[0], wilson(least + counts["unknown"], deals)[1]]
        return {"deals": deals, **counts, "winnable_rate": least / deals, "winnable_ci": interval}

    def table(self) -> tables.Columns:
        """`deal`, `verdict` and `nodes`, as columns that `pandas.DataFrame` takes."""
        verdicts = [VERDICTS[code] for code in self.codes]
        return {"deal": self.deals.labels(), "verdict": verdicts, "nodes": self.nodes}

    def share_won(self, results: Results) -> dict[str, Any]:
        """`winnable_won` and its `_ci`: how many of the winnable deals an agent won."""
        if self.deals != results.deals:
            raise ValueError("the results must be for the same deals, in order")
        once = self.deals.first_of_each()
        won = results.won[..., once][..., self.winnable[once]]
        if won.size == 0:
            return {"winnable_won": None, "winnable_won_ci": None}
        return share_entries("winnable_won", won)

    def __repr__(self) -> str:
        summary = self.summary
        counts = ", ".join(f"{summary[verdict]:,} {verdict}" for verdict in VERDICTS)
        share = tables.share(summary["winnable_rate"], summary["winnable_ci"])
        return f"Winnable: {share}, counting unknown deals both ways.\n{counts}."


def solve_deals(
    deals: Deals,
    rules: RulesLike = "classic",
    *,
    max_nodes: int = DEFAULT_NODES,
    workers: int = 1,
    ray: str | None = None,
    out: str | os.PathLike[str] | None = None,
    moves: bool = False,
) -> Solutions:
    """Decide, with all cards known, which deals can be won.

    Args:
        max_nodes: give up on a deal after so many positions.
        workers, ray, out: as in `evaluate`.
        moves: keep the winning moves too.
    """
    rules, listed = as_rules(rules), as_deals(deals)
    max_nodes, moves = check_nodes(max_nodes), checks.flag("moves", moves)
    with open_job(
        out, workers, ray, command="solve", rules=rules, deals=listed, max_nodes=max_nodes
    ) as job:
        return solve_on(job, listed, rules, max_nodes, moves)


class _Solved(NamedTuple):
    """What a job keeps of one deal."""

    verdict: Verdict
    moves: tuple[int, ...]
    nodes: int


def solve_on(
    job: Job, deals: DealList, rules: Rules, max_nodes: int, moves: bool = False
) -> Solutions:
    run = functools.partial(_solve_block, rules, max_nodes, moves)
    work = Work("the solver", run, list[_Solved], _BLOCK, is_whole=_has_moves if moves else None)
    job.upgrade(work)
    codes, nodes = np.zeros(len(deals), np.uint8), np.zeros(len(deals), np.int64)
    lines = bytearray()
    with progress.bar("Solving", len(deals)) as show:
        for rows, block in job.map(work, deals):
            codes[rows] = [VERDICTS.index(each.verdict) for each in block]
            nodes[rows] = [each.nodes for each in block]
            for each in block:
                lines += bytes(each.moves if moves else ()) + _END
            show(rows.stop)
    return Solutions(rules, deals, codes, nodes, lines)


def _solve_block(rules: Rules, max_nodes: int, moves: bool, deals: DealList) -> list[_Solved]:
    solutions = [solve(deal, rules, max_nodes=max_nodes) for deal in deals]
    return [_Solved(each.verdict, each.moves if moves else (), each.nodes) for each in solutions]


def _has_moves(block: list[_Solved]) -> bool:
    return all(each.moves for each in block if each.verdict == "winnable")
