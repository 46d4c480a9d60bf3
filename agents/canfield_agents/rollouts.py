"""Playing a block of games with any player: on a batch, in words, or in the player's own env."""

import collections
import time
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from canfield_agents.agent import BuiltIn, Player
from canfield_agents.errors import call_agent
from canfield_agents.jobs.pool import is_abandoned
from canfield_agents.players.chat import Reply
from canfield_env import Games, Outcome, Rules
from canfield_env.batch import Batch, StepArrays
from canfield_env.deals.deal_list import DealList
from canfield_env.envs.text import CanfieldTextEnv
from canfield_env.games import records_under
from canfield_env.support import Array, checks

_SLOW_SECONDS = 30


@dataclass(frozen=True)
class Block:
    """Games that are played together, with a seed for each.

    Attributes:
        positions: where the games start, if not at their deals.
    """

    rules: Rules
    deals: DealList
    seeds: NDArray[np.int64]
    positions: Games | None = None

    def games(self) -> Games:
        """A fresh copy of the games at their start."""
        return Games(self.deals, self.rules) if self.positions is None else self.positions.copy()


class Rollout:
    """A block in play.

    Attributes:
        replaced: by row, which of a model's choices were illegal, so that its env made a move in
            their place. They count from 0, and a forced move is no choice.
        replies, talk: as in `Record` and `Results`, for a game in words.
    """

    is_over = False

    def __init__(self, block: Block) -> None:
        self.block = block
        self.replaced: dict[int, list[int]] = {}
        self.replies: list[tuple[int, str]] = []
        self.talk = collections.Counter[str]()

    @property
    def replaced_actions(self) -> int:
        return sum(map(len, self.replaced.values()))

    def step(self) -> None:
        """Let the player make one decision in each unfinished game."""
        raise NotImplementedError

    def moves(self) -> list[list[int]]:
        """Each game's moves so far, automatic ones too, in the ids that records have."""
        raise NotImplementedError

    def card_actions(self) -> list[list[int]]:
        """Each game's legal steps so far, for a player that has card actions."""
        raise NotImplementedError

    def replaced_moves(self) -> list[list[int]]:
        """For each game, the numbers from 1 of those `moves` that were `replaced`."""
        games, moves = self.block.games(), self.moves()
        numbers: list[list[int]] = [[] for _ in moves]
        for row, replaced in self.replaced.items():
            game, choices = games[row], []
            for number, move in enumerate(moves[row], start=1):
                if len(game.legal_moves()) > 1:
                    choices.append(number)
                game.play(move)
            numbers[row] = [choices[choice] for choice in replaced]
        return numbers

    def scores(self) -> tuple[Array, Array]:
        """Each game's foundation cards and outcome. One whose moves end early is forfeit."""
        games = self.block.games()
        for row, moves in enumerate(self.moves()):
            game = games[row]
            for move in moves:
                game.play(move)
            games[row] = game
        return games.foundation_cards, np.where(games.is_over, games.outcome, Outcome.FORFEIT)


class OwnEnvAgent(BuiltIn):
    """An agent that plays in an env of its own, such as a model behind wrappers."""

    def start(self, block: Block) -> Rollout:
        raise NotImplementedError


def start(player: Player, block: Block) -> Rollout:
    """Lay out the games, and make the player ready for them."""
    if player.reset is not None:
        call_agent(player.name, player.reset, block.seeds)
    if player.see is not None:
        positions = block.positions
        starts = block.deals if positions is None else [positions[n] for n in range(len(positions))]
        call_agent(player.name, player.see, starts)
    if isinstance(player.agent, OwnEnvAgent):
        return player.agent.start(block)
    return TextRollout(player, block) if player.replies else BatchRollout(player, block)


def play(player: Player, block: Block) -> Rollout:
    """Play a block to its end."""
    rollout = start(player, block)
    while not rollout.is_over:
        rollout.step()
    return rollout


class BatchRollout(Rollout):
    """The games of an agent that has `act`. Finished ones keep their rows."""

    def __init__(self, player: Player, block: Block) -> None:
        super().__init__(block)
        self._player = player
        self._batch = Batch(
            len(block.deals),
            block.rules,
            player.observation,
            auto_draw=player.auto_draw,
            on_illegal="raise",
            memory=player.memory,
            actions=player.actions,
        )
        self._starts = None
        if block.positions is None:
            self._batch.reset(deals=block.deals)
        else:
            self._starts = records_under(block.rules, block.positions)
            self._batch.reset(games=self._starts)
        self._out = StepArrays(self._batch.size)
        self._chosen: list[Array] = []
        self._choices = np.zeros(self._batch.size, np.int64)  # made so far, if some may be replaced
        self._steps = np.zeros(self._batch.size, np.int64)  # made so far, if by card actions
        self._slow_at = float("inf")

    def step(self) -> None:
        agent, name, batch = self._player.agent, self._player.name, self._batch
        masks = batch.masks().view(np.bool_)
        actions = call_agent(name, agent.act, batch.observe(), masks)
        if isinstance(agent, BuiltIn) and agent.replaced_rows is not None:
            for row in agent.replaced_rows:
                self.replaced.setdefault(row, []).append(int(self._choices[row]))
            self._choices += masks.sum(axis=1) > 1
        if batch.by_card:  # a finished game has only the first action, and a choice has more
            self._steps += masks[:, 1:].any(axis=1)
        try:
            batch.step(actions, "rest", self._out)
        except (ValueError, TypeError, RuntimeError) as error:  # as from a tensor on a GPU
            raise ValueError(f"the agent {name} gave a bad action: {error}") from None
        self._chosen.append(np.asarray(actions).copy())
        self.is_over = bool(self._out.ended.all())
        if not isinstance(agent, BuiltIn) and batch.size > 1:
            self._mention_if_slow()

    def moves(self) -> list[list[int]]:
        return self._batch.all_actions(self._chosen, self._starts)

    def card_actions(self) -> list[list[int]]:
        rows = np.array(self._chosen, np.int64).reshape(-1, self._batch.size).T
        return [row[:steps].tolist() for row, steps in zip(rows, self._steps, strict=True)]

    def scores(self) -> tuple[Array, Array]:
        scores = self._batch.scores()
        return scores["foundation_cards"], scores["outcome"]

    def _mention_if_slow(self) -> None:
        if len(self._chosen) == 1:  # the first step may have compiled, so it does not count
            self._slow_at = time.monotonic() + _SLOW_SECONDS
        if time.monotonic() > self._slow_at:
            self._slow_at = float("inf")
            warnings.warn(
                f"{self._player.name} is slow on a block of {self._batch.size:,} games, which is "
                "lost if it fails, and is asked about its finished games too. For smaller blocks "
                "pass --games-at-once N, or give the agent games_at_once.",
                stacklevel=2,
            )


class TextRollout(Rollout):
    """One game in the text env. The agent is not asked about a move that is forced."""

    def __init__(self, player: Player, block: Block) -> None:
        super().__init__(block)
        self._player = player
        self._env = CanfieldTextEnv(block.rules, player.memory, actions=player.actions)
        self._text, self._info = self._env.reset(options={"game": block.games()[0]})
        self._moves: list[int] = list(self._info["played"])
        self._chosen: list[int] = []
        self.talk.update(calls=0, illegal_moves=0, unreadable=0, forfeits=0)
        self.is_over = not self._info["moves"]

    def step(self) -> None:
        """Ask until a move is made, or the game is forfeit."""
        while legal := self._info["moves"]:
            reply = self._ask() if len(legal) > 1 else legal[0]
            self._text, _, self.is_over, _, self._info = self._env.step(reply)
            for key in ("illegal_moves", "unreadable"):
                self.talk[key] = self._info[key]
            if not self._info["illegal_action"]:
                self._moves += self._info["played"]
                self._chosen.append(self._info["action"])
                return
        self.talk["forfeits"] = 1

    def moves(self) -> list[list[int]]:
        return [list(self._moves)]

    def card_actions(self) -> list[list[int]]:
        return [list(self._chosen)]

    def _ask(self) -> str:
        if is_abandoned():
            raise InterruptedError("the evaluation has stopped")
        name = self._player.name
        reply = call_agent(name, self._player.agent.reply, self._text)
        reply = "" if reply is None else reply
        if not isinstance(reply, str):
            raise ValueError(f"the agent {name} must reply with text, not {checks.brief(reply)}")
        self.replies.append((len(self._moves) + 1, str(reply)))
        self.talk["calls"] += 1
        if isinstance(reply, Reply):
            self.talk.update(reply.counts)
            return reply.answer
        return reply
