"""Playing agents on deals."""

import functools
import os
import time
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
from numba.core import event

from canfield_agents.agent import Agent, games_at_once, is_fair
from canfield_agents.errors import call_agent, unwrapped
from canfield_agents.evaluation.journal import Part
from canfield_agents.evaluation.records import record_line
from canfield_agents.evaluation.results import Results, together
from canfield_agents.loading import check_agent, find_seeds, is_sweep, load, name_of
from canfield_agents.workers.pool import Pool, open_pool
from canfield_env import Rules
from canfield_env.batch import Batch, StepArrays, check_seed
from canfield_env.deals.deal_list import DealList
from canfield_env.deals.files import Deals, as_deals
from canfield_env.rules import RulesLike, as_rules
from canfield_env.support.arrays import Array

Progress = Callable[[int], object]


def evaluate(
    agent: Agent | str | os.PathLike[str],
    rules: RulesLike | None = None,
    deals: Deals = range(10_000),
    seed: int = 0,
    *,
    workers: int = 1,
    ray: str | None = None,
) -> Results:
    """Play each deal exactly once.

    Args:
        agent: an agent, anything that `load` takes, or a sweep's folder for its seeds together.
        rules: if None, the agent's own `rules`, or else `"classic"`.
        deals: deal numbers, texts or `Deal`s, or a deal file's path.
        seed: with each deal, it decides that game's entry in `agent.reset(seeds)`.
        workers: local processes to use. The results do not depend on it.
        ray: the address of a Ray cluster to use instead.
    """
    rules = as_rules(getattr(agent, "rules", "classic") if rules is None else rules)
    chosen, seed = as_deals(deals), check_seed(seed)
    if is_sweep(agent):
        players = [found.agent for _, found in find_seeds(str(agent), rules)]
    else:
        players = [load(agent, rules) if isinstance(agent, str | os.PathLike) else agent]
    for player in players:
        check_agent(player, rules)
    with unwrapped(), open_pool(workers, ray) as pool:
        each = [evaluate_on(pool, one, name_of(one), rules, chosen, seed) for one in players]
    return together(str(agent), each) if is_sweep(agent) else each[0]


def evaluate_on(
    pool: Pool,
    agent: Agent,
    name: str,
    rules: Rules,
    deals: DealList,
    seed: int,
    progress: Progress = lambda done: None,
    journal: Part | None = None,
    records: IO[str] | None = None,
) -> Results:
    """`evaluate`, with checked arguments and on an open pool. `records` takes every game."""
    cards, outcome = np.zeros(len(deals), np.int16), np.zeros(len(deals), np.int8)
    job = functools.partial(_play_block, agent, name, rules, seed, records is not None)
    done, seconds = 0, 0.0
    for block in (journal or Part()).map(pool, job, deals.blocks(games_at_once(agent))):
        played = _unpacked(block["cards"])
        rows = slice(done, done + len(played))
        cards[rows], outcome[rows] = played, _unpacked(block["outcome"])
        if records is not None:
            records.write(block["records"])
        done, seconds = rows.stop, seconds + block["seconds"]
        progress(done)
    return Results(name, is_fair(agent), rules, deals, cards, outcome, seconds)


def _unpacked(numbers: str | list[int]) -> Array:
    """A job may hold a list of small numbers, or their bytes in hex, which is far quicker JSON."""
    packed = bytes.fromhex(numbers) if isinstance(numbers, str) else bytes(numbers)
    return np.frombuffer(packed, np.uint8)


def _play_block(
    agent: Agent, name: str, rules: Rules, seed: int, keeps_records: bool, deals: DealList
) -> dict[str, Any]:
    compiling: list[float] = []  # or loading what was compiled; neither is time spent playing
    started = time.perf_counter()
    with event.install_timer("numba:compiler_lock", compiling.append):
        batch = start_block(agent, name, rules, deals, seed, getattr(agent, "auto_draw", False))
        chosen = [each.copy() for each in play_steps(agent, name, batch) if keeps_records]
        scores = batch.scores()
    cards, outcome = scores["foundation_cards"].tolist(), scores["outcome"].tolist()
    seconds = time.perf_counter() - started - sum(compiling)
    block = {"cards": bytes(cards).hex(), "outcome": bytes(outcome).hex(), "seconds": seconds}
    if keeps_records:
        games, fields = (
            zip(deals, batch.all_actions(chosen), cards, outcome, strict=True),
            rules.to_dict(),
        )
        block["records"] = "".join(record_line(name, fields, *game) for game in games)
    return block


def start_block(
    agent: Agent, name: str, rules: Rules, deals: DealList, seed: int, auto_draw: bool
) -> Batch:
    """Deal a block of games, and make the agent ready for them."""
    observation = getattr(agent, "observation", "piles")
    memory = getattr(agent, "memory", True) is not False  # agents keep other things by that name
    batch = Batch(len(deals), rules, observation, "cards", bool(auto_draw), "raise", memory=memory)
    batch.reset(deals=deals)
    if hasattr(agent, "reset"):
        call_agent(name, agent.reset, deals.seeds(seed))
    if not is_fair(agent) and hasattr(agent, "see"):
        call_agent(name, agent.see, deals)
    return batch


def play_steps(agent: Agent, name: str, batch: Batch) -> Iterator[Array]:
    """Play a block to its end, and give the actions after each step. Finished rows stay in it."""
    out = StepArrays(batch.size)
    out.ended[:] = False
    while not out.ended.all():
        actions = call_agent(name, agent.act, batch.observe(), batch.masks().view(np.bool_))
        try:
            batch.step(actions, "rest", out)
        except (ValueError, TypeError, RuntimeError) as error:  # as from a tensor on a GPU
            raise ValueError(f"the agent {name} gave a bad action: {error}") from None
        yield np.asarray(actions)
