"""The luck of the cards, and results with that luck taken out.

Each time a hidden card turns up, its luck is the planner's value of the position, less the mean
value over the cards that could have come. That has a mean of zero for any fair player, so any
multiple of it can be subtracted without bias.
"""

import functools
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from canfield_agents.evaluation.records import Record, by_player, checked_records
from canfield_agents.jobs.job import Job, Work
from canfield_agents.jobs.pool import open_pool
from canfield_agents.players.planner import PlannerAgent, shipped_planner
from canfield_env import Games, Rules
from canfield_env.deals.deal_list import DealList
from canfield_env.piles import count_unseen
from canfield_env.support import Array, progress

# These were chosen on validation deals.
_NODES = 96  # of the planner, for each value
_OTHERS = 10  # cards that could have come, at each turn
_SHUFFLES = 24  # among which those are found
_USUAL_WEIGHT = 0.8  # before any game is known
_TRUST = 300.0  # in that weight, as a sum of squares of luck: that of about three games
_BLOCK = 8


def adjust_luck(
    records: Iterable[Record], *, workers: int = 1, ray: str | None = None
) -> NDArray[np.float64]:
    """Each game's foundation cards, less its luck. Their mean is unbiased, and varies less.

    The luck's weight is fitted on the same agent's other deals under the same rules.

    Raises:
        ValueError: for the game of an agent that saw the hidden cards.
    """
    listed = list(checked_records(records))
    for record in listed:
        require_fair(record.agent, record.fair)
    with open_pool(workers, ray) as pool:
        return adjusted_on(Job(pool), listed)


def require_fair(name: str, fair: bool) -> None:
    if not fair:
        raise ValueError(f"{name} sees the hidden cards, so its luck cannot be taken out")


def adjusted_on(job: Job, records: Sequence[Record], part: str = "") -> NDArray[np.float64]:
    """`adjust_luck` within a job, whose store has these games as that `part`."""
    work = Work(f"the luck of {part}", _luck_of_each, list[float], _BLOCK)
    job.upgrade(work, key=f"the luck of {part!a}")
    lucks: list[float] = []
    with progress.bar("Weighing luck", len(records)) as show:
        for _, block in job.map(work, records):
            lucks += block
            show(len(lucks))
    cards = np.zeros(len(records))
    for rows in by_player(records).values():
        cards[rows] = adjusted([records[row] for row in rows], [lucks[row] for row in rows])
    return cards


def adjusted(records: Sequence[Record], lucks: Sequence[float]) -> NDArray[np.float64]:
    """One player's cards less their luck, each weighted by a regression on the other deals."""
    cards, luck = np.array([each.foundation_cards for each in records]), np.array(lucks)
    _, deals = np.unique([str(record.deal) for record in records], return_inverse=True)

    def of_others(values: Array) -> Any:
        return values.sum() - np.bincount(deals, values)[deals]

    mean_luck = of_others(luck) / np.maximum(of_others(np.ones(len(luck))), 1)
    covariance = of_others(luck * cards) - mean_luck * of_others(cards)
    variance = of_others(luck * luck) - mean_luck * of_others(luck)
    weights = (covariance + _TRUST * _USUAL_WEIGHT) / (variance + _TRUST)
    return np.asarray(cards - weights * luck, np.float64)


def _luck_of_each(records: Sequence[Record]) -> list[float]:
    return [luck_of(record) for record in records]


def luck_of(record: Record) -> float:
    """A game's luck, in cards."""
    turns = _turns(record)
    values = _planner(record.rules).expected_cards(np.concatenate(turns))
    ends = np.cumsum([len(turn) for turn in turns])
    return float(sum(each[0] - each[1:].mean() for each in np.split(values, ends[:-1])))


def _turns(record: Record) -> list[Array]:
    """For the deal and each move that shows a card: `piles` as it was, and as it could be."""
    rules, rng = record.rules, np.random.default_rng(DealList.of([record.deal]).seeds(0))
    seen = np.array([game.observe() for game in record.positions()])
    turns = [np.vstack([seen[0], Games(rng.integers(2**63, size=_SHUFFLES), rules).observe()])]
    showing = np.flatnonzero(np.diff(count_unseen(seen)))
    games = Games.from_piles(seen[showing].repeat(_SHUFFLES, axis=0), rules, rng)
    games.play(np.array(record.actions, np.int64)[showing].repeat(_SHUFFLES))
    for at, others in zip(
        showing, games.observe().reshape(-1, _SHUFFLES, len(seen[0])), strict=True
    ):
        # Each is as likely as any other, so a sample without repeats is as fair, and tells more.
        distinct = list({each.tobytes(): each for each in others}.values())
        turns.append(np.vstack([seen[at + 1], *distinct[:_OTHERS]]))
    return turns


@functools.lru_cache(maxsize=8)
def _planner(rules: Rules) -> PlannerAgent:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # any value is unbiased
        return shipped_planner(rules, nodes=_NODES)
