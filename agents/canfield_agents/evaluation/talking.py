"""Playing an agent that replies in words."""

import time
from collections.abc import Iterator
from typing import Any

from canfield_agents.agent import games_at_once, talks
from canfield_agents.errors import call_agent
from canfield_agents.players.chat import Reply
from canfield_agents.workers.threads import is_abandoned
from canfield_env import Game, Outcome, Rules
from canfield_env.deals.deal_list import DealList
from canfield_env.envs.text import CanfieldTextEnv
from canfield_env.support import Array, checks

MOST_THREADS = 256


def threads_of(agent: Any, asked: int | None) -> int:
    """How many of its games run side by side; 0 for an agent that acts."""
    if not talks(agent):
        return 0
    return checks.integer("games_at_once", asked or games_at_once(agent), 1, MOST_THREADS)


class Talk:
    """One game in the text env. The agent is not asked about a move that is forced.

    Attributes:
        replies: each with the number of the move that it was asked for.
        counts: for `Results.talk`.
    """

    def __init__(self, agent: Any, name: str, game: Game, seeds: Array) -> None:
        self._agent, self._name = agent, name
        self._env = CanfieldTextEnv(game.rules, getattr(agent, "memory", True) is not False)
        self._text, self.info = self._env.reset(options={"game": game})
        self.actions: list[int] = []
        self.replies: list[tuple[int, str]] = []
        self.counts = {"calls": 0, "illegal_moves": 0, "unreadable": 0, "forfeits": 0}
        if hasattr(agent, "reset"):
            call_agent(name, agent.reset, seeds)

    def moves(self) -> Iterator[int]:
        """Play to the end, and give each action."""
        while self.info["moves"] and self.move():
            yield self.actions[-1]

    def move(self) -> bool:
        """Ask until a move is made. False means that the game is forfeit."""
        while moves := self.info["moves"]:
            self._text, *_, self.info = self._env.step(self._ask() if moves[1:] else moves[0])
            self.counts |= {key: self.info[key] for key in ("illegal_moves", "unreadable")}
            if not self.info["illegal_action"]:
                self.actions.append(self.info["action"])
                return True
        self.counts["forfeits"] = 1
        return False

    def _ask(self) -> str:
        if is_abandoned():
            raise InterruptedError("the evaluation has stopped")
        reply = call_agent(self._name, self._agent.reply, self._text)
        reply = "" if reply is None else reply
        if not isinstance(reply, str):
            raise ValueError(
                f"the agent {self._name} must reply with text, not {checks.brief(reply)}"
            )
        self.replies.append((len(self.actions) + 1, str(reply)))
        counts = {"calls": 1} | (reply.counts if isinstance(reply, Reply) else {})
        self.counts |= {key: self.counts.get(key, 0) + count for key, count in counts.items()}
        # A move that a cut-off reply mentions is a thought, and not yet its choice.
        return "" if counts.get("cut_off") else reply


def talk_block(agent: Any, name: str, rules: Rules, seed: int, deals: DealList) -> dict[str, Any]:
    """What a job keeps of one game, as of any block."""
    started, talk = time.perf_counter(), Talk(agent, name, Game(deals[0], rules), deals.seeds(seed))
    actions = bytes(talk.moves())
    return {
        "cards": bytes([talk.info["foundation_cards"]]).hex(),
        "outcome": bytes([Outcome(talk.info["outcome"])]).hex(),
        "seconds": time.perf_counter() - started,
        "actions": [actions.hex()],
        "replies": talk.replies,
        "talk": talk.counts,
    }
