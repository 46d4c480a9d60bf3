"""Playing a policy through a copy of its wrappers, after a trial of what they show."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import flatdim
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv

from canfield_agents.agent import BLOCK, Actions
from canfield_agents.errors import call_agent
from canfield_agents.players.sb3.env_copy import EnvCopy
from canfield_agents.players.sb3.groups import Group
from canfield_agents.players.sb3.playing import Decisions, SB3Agent
from canfield_agents.players.sb3.recording import with_unseen_shuffled
from canfield_agents.rollouts import Block, OwnEnvAgent, Rollout
from canfield_env import Deal, Game, Rules
from canfield_env.support import Array

_TRIAL_DEALS = range(4)
_TRIAL_STEPS = (0, 4, 16)  # up to each of these, a game of the trial has a twin
_ENTRIES_AT_ONCE = 2**23  # of a block's observations, which may be pictures


class WrappedSB3Agent(SB3Agent, OwnEnvAgent):
    """A policy behind wrappers. Each game gets a fresh copy of them, with statistics held still.

    A trial can show that wrappers use hidden cards, but not that they never do. So an agent that
    passes it plays in envs that give out the unseen cards only shuffled.

    A policy may go on learning, so its env is copied anew for each block, while it is at hand.
    """

    def __init__(
        self, policy: Any, copy: EnvCopy, live_env: VecEnv | None, rules: Rules | None, name: str
    ) -> None:
        self._copy, self._live_env = copy, live_env
        self._plays_singly = False  # so that no game takes another's global random numbers
        entries = flatdim(policy.observation_space)
        self.games_at_once = min(BLOCK, max(1, _ENTRIES_AT_ONCE // entries))
        super().__init__(policy, copy.row.keywords, rules, name)

    def set_rules(self, rules: Rules) -> None:
        super().set_rules(rules)
        trials = (call_agent(self.name, self._uses_hidden_cards, deal) for deal in _TRIAL_DEALS)
        self.fair = self._copy.is_bare or not any(trials)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_copy": self._latest_copy(), "_live_env": None}

    def start(self, block: Block) -> Rollout:
        copy, games = self._latest_copy(), block.games()
        width = 1 if self._plays_singly else copy.width or len(games)
        groups = []
        for first in range(0, len(games), width):
            rows = range(len(games))[first : first + width]
            seeds, starts = block.seeds[rows], [games[row] for row in rows]
            decisions = Decisions(self._policy, seeds, self.deterministic)
            groups.append(
                call_agent(self.name, Group, copy, starts, seeds, decisions, hides_cards=self.fair)
            )
        return _WrappedRollout(block, self.name, groups)

    def _choose(self, observations: NDArray[Any], masks: NDArray[np.bool_]) -> Actions:
        raise ValueError(
            f"{self.name} reads what its wrappers show, so it cannot act on bare observations: "
            "give it to evaluate or play_games, or call the model's predict in its env"
        )

    def _latest_copy(self) -> EnvCopy:
        if self._live_env is not None and not getattr(self._live_env.unwrapped, "closed", False):
            self._copy = EnvCopy.of(self._live_env)
        return self._copy

    def _uses_hidden_cards(self, number: int) -> bool:
        """Whether its wrappers tell this deal from twins that have looked the same so far."""
        deal = Deal.from_number(number)
        group = self._trial_of(deal)
        sights, positions = [group.sight()], [group.recorders[0].game]
        actions: list[Array] = []
        while len(actions) < _TRIAL_STEPS[-1] and not group.is_over:
            actions.append(group.step())
            sights.append(group.sight())
            positions.append(group.recorders[0].game)
        self._plays_singly |= group.has_drawn
        for steps in {min(steps, len(actions)) for steps in _TRIAL_STEPS}:
            twin, expected = _twin_of(deal, positions[steps]), sights[: steps + 1]
            if self._sights(twin, actions[:steps]) != expected:
                # Noise that no seed governs tells even a deal from itself.
                return self._sights(deal, actions[:steps]) == expected
        return False

    def _sights(self, deal: Deal | str, actions: Sequence[Array]) -> list[bytes]:
        group = self._trial_of(deal)
        sights = [group.sight()]
        for each in actions:
            group.step(each)
            sights.append(group.sight())
        return sights

    def _trial_of(self, deal: Deal | str) -> Group:
        seeds = np.zeros(1, np.int64)
        decisions = Decisions(self._policy, seeds, deterministic=True)
        return Group(self._copy, [Game(deal, self.rules)], seeds, decisions, hides_cards=False)


def _twin_of(deal: Deal, position: Game) -> str:
    """The deal with the cards shuffled that are still unseen in this position of its game."""
    ours, theirs = (
        game.reserve + game.waste + game.stock
        for game in (position, with_unseen_shuffled(position))
    )
    swapped = dict(zip(ours, theirs, strict=True))
    return " ".join(swapped.get(card, card) for card in deal.cards)


class _WrappedRollout(Rollout):
    def __init__(self, block: Block, name: str, groups: list[Group]) -> None:
        super().__init__(block)
        self._name, self._groups = name, groups
        self._recorders = [recorder for group in groups for recorder in group.recorders]

    def step(self) -> None:
        for group in self._groups:
            if not group.is_over:
                call_agent(self._name, group.step)
        self.is_over = all(group.is_over for group in self._groups)
        self.replaced = {
            row: recorder.replaced
            for row, recorder in enumerate(self._recorders)
            if recorder.replaced
        }

    def moves(self) -> list[list[int]]:
        return [recorder.played_moves() for recorder in self._recorders]

    def card_actions(self) -> list[list[int]]:
        return [recorder.played_card_actions() for recorder in self._recorders]
