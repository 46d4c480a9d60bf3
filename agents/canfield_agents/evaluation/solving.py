"""Solving many deals: the share that any player could win."""

import functools
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from canfield_agents.evaluation import tables
from canfield_agents.evaluation.intervals import share_entries, wilson
from canfield_agents.evaluation.journal import Journal, Work, open_journal
from canfield_agents.evaluation.results import Results
from canfield_agents.workers.pool import Pool, open_pool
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
        """The counts, and an interval whose ends take the unknown deals as lost, and as won."""
        counts = {str(name): int((self.codes == at).sum()) for at, name in enumerate(VERDICTS)}
        least, deals = counts["winnable"], len(self.codes)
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
        won = results.won[..., self.winnable]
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
    rules, chosen, max_nodes = as_rules(rules), checked_deals(deals), check_nodes(max_nodes)
    moves = checks.flag("moves", moves)
    with (
        open_journal(out, rules, chosen, command="solve", max_nodes=max_nodes) as journal,
        open_pool(workers, ray) as pool,
    ):
        return solve_on(pool, journal, chosen, rules, max_nodes, moves)


def checked_deals(deals: Deals) -> DealList:
    """The deals of a job, whose intervals take each one for a fresh trial."""
    chosen = as_deals(deals)
    if repeats := chosen.repeats():
        warnings.warn(
            f"{repeats:,} of the {len(chosen):,} deals repeat earlier ones, so the intervals are "
            "too narrow",
            stacklevel=3,
        )
    return chosen


def solve_on(
    pool: Pool, journal: Journal, deals: DealList, rules: Rules, max_nodes: int, moves: bool = False
) -> Solutions:
    def is_whole(kept: list[Any]) -> bool:
        return not moves or all(line for verdict, line, _ in kept if verdict == "winnable")

    work = Work(functools.partial(_solve_block, rules, max_nodes, moves), _BLOCK, len, is_whole)
    codes, nodes = np.zeros(len(deals), np.uint8), np.zeros(len(deals), np.int64)
    blocks, lines = journal.part("the solver", str(_BLOCK), {}).map(pool, work, deals), bytearray()
    with progress.bar("Solving", len(deals)) as show:
        for at, (verdict, line, searched) in enumerate(each for block in blocks for each in block):
            codes[at], nodes[at] = VERDICTS.index(verdict), searched
            lines += bytes(line if moves else ()) + _END
            show(at + 1)
    return Solutions(rules, deals, codes, nodes, lines)


def _solve_block(rules: Rules, max_nodes: int, moves: bool, deals: DealList) -> list[Any]:
    solutions = [solve(deal, rules, max_nodes=max_nodes) for deal in deals]
    return [(each.verdict, each.moves if moves else (), each.nodes) for each in solutions]
