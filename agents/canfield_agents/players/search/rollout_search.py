"""Policy improvement by rollouts, batched over games. It is NumPy alone, and takes any model.

At each root the policy's likeliest actions are the candidates. Each is played on several
determinizations, which are shuffles of the unseen cards, and the policy then plays on greedily
(Tesauro and Galperin, "On-line policy improvement using Monte-Carlo search", 1996). The policy sees
only what a player would, so unlike the solver in plain search it cannot profit from knowing the
shuffle: there is no strategy fusion.

A rollout scores its truncated lambda-return (Sutton and Barto, "Reinforcement Learning", 2018,
chapter 12). All candidates get the same shuffles, so the luck of a shuffle cancels between them,
and they race (Maron and Moore, "Hoeffding races", 1993): each round doubles the shuffles, and a
candidate that is clearly behind drops out.

Shapes: B games, C candidates, K shuffles. Rewards and values are in foundation cards.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from canfield_env import Games
from canfield_env.support import Array


class Prediction(NamedTuple):
    """What a model says of B running games."""

    actions: Array  # (B, C): the policy's likeliest, from the best down
    logits: Array  # (B, C): theirs, less the best's; -inf where a game has fewer than C actions
    values: Array  # (B,): the reward still to come


class Model(Protocol):
    """All that the search knows of the game and the policy. No row may depend on another."""

    discount: float

    def predict(self, games: Games) -> Prediction:
        """The policy and the critic. They must not read a hidden card."""

    def step(self, games: Games, actions: Array) -> Array:
        """Play an action in each game, on to its next choice. (B,) -> rewards (B,)."""

    def determinize(self, games: Games, seeds: Array, numbers: Array) -> Games:
        """Copies of the games, each with its seed's shuffle of that number. All are (B,)."""


@dataclass(frozen=True)
class Settings:
    """The defaults were chosen on validation deals.

    Attributes:
        shuffles: the most that a candidate is tried on.
        depth: the steps of a rollout, with the candidate's own.
        td_lambda: 0 trusts the first value of a rollout, and 1 only its rewards and its last value.
        least_logit: an action whose logit is further below the best is no candidate.
        prior_weight: a candidate's logit counts so many cards, once, in the sum of its returns.
        standard_errors: a candidate drops out when it is so many behind the leader.
        doubt: counts as one more difference between two, lest a few shuffles seem sure.
        negligible: a gain that is not worth more shuffles.
    """

    shuffles: int
    depth: int
    td_lambda: float
    least_logit: float = -7.5
    prior_weight: float = 1.2
    standard_errors: float = 1.0
    doubt: float = 5.0
    negligible: float = 0.1


def search(model: Model, roots: Games, seeds: Array, settings: Settings) -> Array:
    """The best action at each root, (B,). The roots' hidden cards are never read.

    Args:
        roots: B running games with card actions.
        seeds: (B,). With its root, each decides the shuffles.
    """
    actions, logits, _ = model.predict(roots)
    rows = np.arange(len(roots))
    is_racing = logits > settings.least_logit  # (B, C)
    leader = np.zeros(len(roots), np.int64)  # (B,)
    returns = np.zeros((*logits.shape, 0))  # (B, C, K)
    for numbers in _rounds(settings.shuffles):
        is_open = is_racing.sum(axis=1) > 1  # (B,)
        if not is_open.any():
            break
        is_racing &= is_open[:, None]
        more = returns_after(model, roots, seeds, actions, is_racing, numbers, settings)
        returns = np.concatenate([returns, more], axis=2)
        shuffles = returns.shape[2]

        totals = returns.sum(axis=2) + settings.prior_weight * logits
        scores = np.where(is_racing, totals / shuffles, -np.inf)  # (B, C)
        leader = np.where(is_open, scores.argmax(axis=1), leader)

        gaps = returns[rows, leader][:, None] - returns  # (B, C, K)
        errors = np.sqrt(shuffles * gaps.var(axis=2) + settings.doubt**2) / shuffles
        hopes = scores + settings.standard_errors * errors - settings.negligible
        is_racing &= hopes > scores[rows, leader][:, None]
        is_racing[rows, leader] = True
        is_racing &= (roots.unseen > 1)[:, None]  # or else every shuffle is the same
    best: Array = actions[rows, leader]
    return best


def _rounds(shuffles: int) -> list[Array]:
    """The numbers of each round's shuffles. Each round ends at twice the count of the last."""
    ends = [shuffles]
    while ends[0] >= 4:
        ends.insert(0, ends[0] // 2)
    return np.split(np.arange(shuffles), ends[:-1])


def returns_after(
    model: Model,
    roots: Games,
    seeds: Array,
    actions: Array,
    is_wanted: Array,
    numbers: Array,
    settings: Settings,
) -> Array:
    """The return of each action, (B, C), on each numbered shuffle, (K,): (B, C, K).

    It is 0 where `is_wanted`, (B, C), is False.
    """
    is_played = is_wanted[:, :, None].repeat(len(numbers), axis=2)
    root, candidate, shuffle = np.nonzero(is_played)
    games = model.determinize(roots[root], seeds[root], numbers[shuffle])
    rewards = model.step(games, actions[root, candidate])
    returns = np.zeros(is_played.shape)
    returns[is_played] = rewards + model.discount * roll_out(model, games, settings)
    return returns


def roll_out(model: Model, games: Games, settings: Settings) -> Array:
    """The lambda-return of greedy play from each game, (B,), which is one step deep already."""
    returns = np.zeros(len(games))
    rows, weight = np.arange(len(games)), 1.0
    for depth in range(1, settings.depth + 1):
        is_running = ~games.is_over
        rows, games = rows[is_running], games[is_running]
        if not len(rows):
            break
        actions, _, values = model.predict(games)
        if depth == settings.depth:
            returns[rows] += weight * values
            break
        returns[rows] += weight * (1 - settings.td_lambda) * values
        weight *= settings.td_lambda
        returns[rows] += weight * model.step(games, actions[:, 0])
        weight *= model.discount
    return returns
