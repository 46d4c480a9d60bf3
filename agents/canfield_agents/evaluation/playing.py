"""Playing agents on deals."""

import functools
import os
import time
from collections.abc import Callable, Iterator

import numpy as np
from numba.core import event

from canfield_agents.agent import BLOCK, Agent, is_fair
from canfield_agents.evaluation.results import Results
from canfield_agents.loading import check_agent, load, name_of
from canfield_agents.workers.pool import Pool, open_pool
from canfield_env import Rules
from canfield_env.batch import Batch, check_seed
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import Deals, as_deals
from canfield_env.rules import as_rules
from canfield_env.support.arrays import Array

Progress = Callable[[int], object]


def evaluate(
    agent: Agent | str | os.PathLike[str],
    rules: Rules | str | None = None,
    deals: Deals = range(10_000),
    seed: int = 0,
    *,
    workers: int = 1,
    ray: str | None = None,
) -> Results:
    """Play each deal exactly once.

    Args:
        agent: an agent, or anything that `load` takes.
        rules: if None, the agent's own `rules`, or else `"classic"`.
        deals: deal numbers, texts or `Deal`s, or a deal file's path.
        seed: with each deal, it decides that game's entry in `agent.reset(seeds)`.
        workers: local processes to use. The results do not depend on it.
        ray: the address of a Ray cluster to use instead.
    """
    rules = as_rules(getattr(agent, "rules", "classic") if rules is None else rules)
    if isinstance(agent, str | os.PathLike):
        agent = load(agent, rules)
    check_agent(agent, rules)
    chosen, seed = as_deals(deals), check_seed(seed)
    with open_pool(workers, ray) as pool:
        return evaluate_on(pool, agent, name_of(agent), rules, chosen, seed)


def evaluate_on(
    pool: Pool,
    agent: Agent,
    name: str,
    rules: Rules,
    deals: DealList,
    seed: int,
    progress: Progress = lambda done: None,
) -> Results:
    """`evaluate`, with checked arguments and on an open pool."""
    cards, outcome = np.empty(len(deals), np.int16), np.empty(len(deals), np.int8)
    job = functools.partial(_play_block, agent, name, rules, seed)
    done, seconds = 0, 0.0
    for block in pool.map(job, deals.blocks(getattr(agent, "games_at_once", BLOCK))):
        rows = slice(done, done + len(block[0]))
        cards[rows], outcome[rows], seconds = block[0], block[1], seconds + block[2]
        done = rows.stop
        progress(done)
    return Results(name, is_fair(agent), rules, deals, cards, outcome, seconds)


def _play_block(
    agent: Agent, name: str, rules: Rules, seed: int, deals: DealList
) -> tuple[Array, Array, float]:
    compiling: list[float] = []  # or loading what was compiled; neither is time spent playing
    started = time.perf_counter()
    with event.install_timer("numba:compiler_lock", compiling.append):
        batch = start_block(agent, rules, deals, seed, getattr(agent, "auto_draw", False))
        for _ in play_steps(agent, name, batch):
            pass
        scores = batch.scores()
    cards, outcome = scores["foundation_cards"].astype(np.int16), scores["outcome"].astype(np.int8)
    return cards, outcome, time.perf_counter() - started - sum(compiling)


def start_block(agent: Agent, rules: Rules, deals: DealList, seed: int, auto_draw: bool) -> Batch:
    """Deal a block of games, and make the agent ready for them."""
    observation = getattr(agent, "observation", "piles")
    batch = Batch(len(deals), rules, observation, auto_draw=bool(auto_draw), on_illegal="raise")
    batch.reset(deals=deals)
    if hasattr(agent, "reset"):
        agent.reset(deals.seeds(seed))
    if not is_fair(agent) and hasattr(agent, "see"):
        agent.see(deals)
    return batch


def play_steps(agent: Agent, name: str, batch: Batch) -> Iterator[Array]:
    """Play a block to its end, and give the actions after each step. Finished rows stay in it."""
    ended = np.zeros(batch.size, np.bool_)
    while not ended.all():
        actions = agent.act(batch.observe(), batch.masks().view(np.bool_))
        try:
            _, ended, _ = batch.step(actions, "rest")
        except ValueError as error:
            raise ValueError(f"the agent {name} gave a bad action: {error}") from None
        yield np.asarray(actions)
