"""Playing one agent on one block of deals."""

import functools
import json
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.core import event

from canfield_agents.agent import Agent, BuiltIn, games_at_once, is_fair, talks
from canfield_agents.errors import call_agent
from canfield_agents.evaluation.journal import Work
from canfield_agents.evaluation.records import Record
from canfield_agents.evaluation.talking import Talk, talk_block, threads_of
from canfield_agents.loading import Found
from canfield_agents.players.sb3 import SB3Agent
from canfield_agents.sources import module_digests, noting_imports
from canfield_env import Deal, Game, Outcome, Rules
from canfield_env.batch import Batch, StepArrays
from canfield_env.constants import DRAW
from canfield_env.deals.deal_list import DealList
from canfield_env.support import Array

Block = dict[str, Any]  # what a job keeps of a block; its small numbers are bytes in hex
_SLOW_SECONDS = 30


def playing(found: Found, rules: Rules, seed: int, block: int | None, moves: str) -> Work:
    """`moves` says whether each game's actions are "needed", "kept" in case, or "dropped"."""
    if threads := threads_of(found.agent, block):
        talk = functools.partial(talk_block, found.agent, found.name, rules, seed)
        return Work(talk, 1, lambda _: 1, threads=threads)
    keeps = moves == "needed" or (moves == "kept" and not getattr(found.agent, "is_instant", False))
    return Work(
        functools.partial(_play_block, found.agent, found.name, rules, seed, keeps),
        block or games_at_once(found.agent),
        lambda kept: len(unpacked(kept["cards"])),
        lambda kept: moves != "needed" or "actions" in kept or "records" in kept,
    )


def _play_block(
    agent: Agent, name: str, rules: Rules, seed: int, keeps_moves: bool, deals: DealList
) -> Block:
    compiling: list[float] = []  # or loading what was compiled; neither is time spent playing
    with noting_imports() as imported, event.install_timer("numba:compiler_lock", compiling.append):
        started = time.perf_counter()
        batch = start_block(agent, name, rules, deals, seed, getattr(agent, "auto_draw", False))
        chosen = [each.copy() for each in play_steps(agent, name, batch) if keeps_moves]
        scores, seconds = batch.scores(), time.perf_counter() - started
    block = {
        "cards": bytes(scores["foundation_cards"].tolist()).hex(),
        "outcome": bytes(scores["outcome"].tolist()).hex(),
        "seconds": seconds - sum(compiling),
        "replaced": replaced_actions(agent),
        "sources": module_digests(imported),
    }
    if keeps_moves:
        block["actions"] = [bytes(each).hex() for each in batch.all_actions(chosen)]
    return block


def unpacked(numbers: str | list[int]) -> Array:
    """A job of format 1 may hold a list of small numbers in place of their bytes in hex."""
    packed = bytes.fromhex(numbers) if isinstance(numbers, str) else bytes(numbers)
    return np.frombuffer(packed, np.uint8)


def records_of(block: Block, found: Found, rules: Rules, deals: DealList) -> Iterator[Record]:
    """The games of a block that has its moves. `deals` are the block's own."""
    if "actions" in block:
        lines = map(bytes.fromhex, block["actions"])
    else:  # as format 1 has them
        lines = map(bytes, (json.loads(line)["actions"] for line in block["records"].splitlines()))
    ends = zip(unpacked(block["cards"]).tolist(), unpacked(block["outcome"]), strict=True)
    name, fair = found.given or found.name, is_fair(found.agent)
    replies = tuple(map(tuple, block.get("replies", ())))  # in a block of one game
    for deal, line, (cards, outcome) in zip(deals, lines, ends, strict=True):
        yield Record(name, rules, deal, tuple(line), cards, Outcome(outcome), fair, replies)


def replaced_actions(agent: Agent) -> int:
    """How many illegal choices of a model were replaced, since its last reset."""
    model = getattr(agent, "__wrapped__", agent)
    return int(model.replaced) if isinstance(model, SB3Agent) else 0


def warn_of_replaced(name: str, count: int) -> None:
    if count:
        warnings.warn(
            f"{name} takes no action masks, and {count:,} of its choices were illegal. The lowest "
            "legal action was played in their place.",
            stacklevel=3,
        )


def observing(agent: Agent) -> tuple[str, bool]:
    """The observation that it wants, and whether with memory. Agents keep other things as that."""
    return getattr(agent, "observation", "piles"), getattr(agent, "memory", True) is not False


def play_live(agent: Agent, name: str, rules: Rules, deal: Deal, seed: int) -> Iterator[int]:
    """One game's actions as they are chosen, with the draws that an evaluation makes for it."""
    game, deals = Game(deal, rules), DealList.of([deal])
    if talks(agent):
        yield from Talk(agent, name, game, deals.seeds(seed)).moves()
        return
    auto_draw = getattr(agent, "auto_draw", False)
    steps = play_steps(agent, name, start_block(agent, name, rules, deals, seed, auto_draw))
    while legal := game.legal_moves():
        action = DRAW if auto_draw and legal == [DRAW] else int(next(steps)[0])
        game.play(action)
        yield action
    warn_of_replaced(name, replaced_actions(agent))


def start_block(
    agent: Agent, name: str, rules: Rules, deals: DealList, seed: int, auto_draw: bool
) -> Batch:
    """Deal a block of games, and make the agent ready for them."""
    observation, memory = observing(agent)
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
    out.ended[:], since = False, None
    while not out.ended.all():
        actions = call_agent(name, agent.act, batch.observe(), batch.masks().view(np.bool_))
        try:
            batch.step(actions, "rest", out)
        except (ValueError, TypeError, RuntimeError) as error:  # as from a tensor on a GPU
            raise ValueError(f"the agent {name} gave a bad action: {error}") from None
        yield np.asarray(actions)
        since = since or time.monotonic()  # the first step may have compiled
        if (
            time.monotonic() - since > _SLOW_SECONDS
            and batch.size > 1
            and not isinstance(agent, BuiltIn)
        ):
            since = float("inf")
            warnings.warn(
                f"{name} is slow on a block of {batch.size:,} games, which is lost if it fails, "
                "and is asked about its finished games too. For smaller blocks pass "
                "--games-at-once N, or give the agent games_at_once.",
                stacklevel=2,
            )
