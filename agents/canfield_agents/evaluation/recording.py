"""Playing an agent for the records of its games."""

import functools
from collections.abc import Iterator

from canfield_agents.agent import Agent, games_at_once
from canfield_agents.evaluation.playing import play_steps, start_block
from canfield_agents.evaluation.records import Record
from canfield_agents.workers.pool import Pool
from canfield_env import Outcome, Rules
from canfield_env.deals.deal_list import DealList


def record_games(
    pool: Pool, agent: Agent, name: str, rules: Rules, deals: DealList, seed: int
) -> Iterator[Record]:
    """The games that `evaluate` would play, in the order of the deals."""
    job = functools.partial(_record_block, agent, name, rules, seed)
    for block in pool.map(job, deals.blocks(games_at_once(agent))):
        yield from block


def _record_block(
    agent: Agent, name: str, rules: Rules, seed: int, deals: DealList
) -> list[Record]:
    batch = start_block(agent, name, rules, deals, seed, getattr(agent, "auto_draw", False))
    actions = batch.all_actions([each.copy() for each in play_steps(agent, name, batch)])
    scores = batch.scores()
    return [
        Record(name, rules, deal, tuple(line), int(cards), Outcome(outcome))
        for deal, line, cards, outcome in zip(
            deals, actions, scores["foundation_cards"], scores["outcome"], strict=True
        )
    ]
