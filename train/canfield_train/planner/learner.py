"""Fitting the planner's network to examples from its own games."""

import itertools
import math

import numpy as np

from canfield_agents.players.planner.features import FEATURES, PADDING
from canfield_agents.players.planner.gradients import (
    MEMORY,
    adam_step,
    encode_positions,
    gather,
    scatter,
)
from canfield_agents.players.planner.network import SCALE, Network
from canfield_agents.players.planner.self_play import SIBLINGS, Examples
from canfield_env.support.arrays import Array
from canfield_train.planner.factors import make_factors
from canfield_train.planner.settings import PlannerSettings

_DECK = 52
_LARGEST_SUM = 2**15 / SCALE
_WEIGHTS, _GRADIENT, _MEAN, _SQUARE, _AVERAGE, _PARTS = range(6)


def make_targets(examples: Examples, trace_decay: float, solver_share: float) -> Array:
    """What each sibling should be worth: (n, SIBLINGS).

    The played sibling gets its TD(lambda) return. The others differ from it as their next searches
    do, mixed with how their solver scores do.
    """
    played = examples.next_values[:, 0].tolist()
    for row in np.flatnonzero(~examples.is_last)[::-1].tolist():
        played[row] += trace_decay * (played[row + 1] - played[row])
    scores = (1 - solver_share) * examples.next_values + solver_share * examples.solver_scores
    targets: Array = scores - scores[:, :1] + np.array(played, np.float32)[:, None]
    return targets


class Learner:
    """The network in floats, with Adam's moments and a running average, which is what plays.

    Attributes:
        state: all of these, float32 (5, parameters).
        updates: the gradient steps so far.
    """

    def __init__(self, settings: PlannerSettings, start: Network | None = None) -> None:
        self._settings, width, units = settings, settings.width, settings.units
        self._factors = make_factors()
        self._shapes = (int(self._factors.max()) + 1, width), (width, units), (units,), (units + 1,)
        self.state = np.zeros((_PARTS, sum(map(math.prod, self._shapes))), np.float32)
        self.updates = 0
        rng, layers = np.random.default_rng(settings.seed), self._layers(_WEIGHTS)
        if start is None:
            for layer, spread in zip(layers, (0.005, width**-0.5, 0, 0.05), strict=True):
                layer[:] = rng.normal(0, spread, layer.shape)
            layers.rows[PADDING], layers.output[-1] = 0, -0.5
        else:
            layers.rows[:FEATURES] = start.rows / SCALE
            for layer, given in zip(layers[1:], start[1:], strict=True):
                layer[:] = given
        self.state[_AVERAGE] = self.state[_WEIGHTS]

    def _layers(self, part: int) -> Network:
        """Views of one part of the state."""
        ends = list(itertools.accumulate(map(math.prod, self._shapes)))
        flat = np.split(self.state[part], ends[:-1])
        return Network(*map(np.reshape, flat, self._shapes))

    def _first_layer(self, part: int) -> Array:
        rows = np.zeros((FEATURES, self._settings.width), np.float32)
        gather(self._layers(part).rows, self._factors, rows)
        return rows

    def arrays(self) -> dict[str, Array]:
        """All that `restore` needs."""
        return {"state": self.state, "updates": np.array(self.updates)}

    def restore(self, arrays: dict[str, Array]) -> None:
        self.state[:], self.updates = arrays["state"], int(arrays["updates"])

    def network(self) -> Network:
        """The running average, as the planner takes it."""
        if not np.isfinite(self.state[_AVERAGE]).all():
            raise FloatingPointError("training has diverged: lower the learning_rate")
        rows, others = self._first_layer(_AVERAGE), self._layers(_AVERAGE)[1:]
        whole = np.clip(np.rint(rows * SCALE), -(2**15), 2**15 - 1).astype(np.int16)
        return Network(whole, *(each.copy() for each in others))

    def learn(self, examples: Examples, rate: float, rng: np.random.Generator) -> dict[str, float]:
        """Fit the examples. Gives the errors in cards of the first epoch, while they were new."""
        settings = self._settings
        targets = make_targets(examples, settings.trace_decay, settings.solver_share)
        active, up = encode_positions(examples.positions)
        present = (np.arange(SIBLINGS) < examples.siblings[:, None]).astype(np.float32)
        squares = np.zeros((settings.epochs, 2))
        for epoch in range(settings.epochs):
            order = rng.permutation(len(targets))
            for rows in np.array_split(order, max(len(order) // settings.batch_size, 1)):
                batch = active[rows], up[rows], targets[rows], present[rows]
                squares[epoch] += self.backpropagate(*batch)
                self._step(rate)
        level, difference = np.sqrt(squares[0] / max(present.sum(), 1)).tolist()
        return {"level_error": level, "difference_error": difference}

    def _step(self, rate: float) -> None:
        """A sum of the first layer has a thousand terms, all of which move, so they move slower."""
        settings, self.updates = self._settings, self.updates + 1
        rate *= math.sqrt(1 - MEMORY**self.updates)
        averaging = max(1 / settings.average_updates, 10 / (self.updates + 10))
        border, end = math.prod(self._shapes[0]), self.state.shape[1]
        slow_rate, decay = settings.first_layer_rate * rate, settings.weight_decay
        adam_step(self.state, 0, border, slow_rate, decay, averaging)
        adam_step(self.state, border, end, rate, decay, averaging)

    def backpropagate(
        self, active: Array, up: Array, targets: Array, present: Array
    ) -> tuple[float, float]:
        """Add a batch's gradient, and give its squared errors in level and among siblings."""
        net, slopes = self._layers(_WEIGHTS), self._layers(_GRADIENT)
        active = active.reshape(-1, active.shape[-1])
        sums = np.zeros((len(active), net.rows.shape[1]), np.float32)
        gather(self._first_layer(_WEIGHTS), active, sums)
        if not np.abs(sums).max(initial=0) < _LARGEST_SUM:
            raise FloatingPointError(
                "training has diverged, and the first layer's sums no longer fit its integers: "
                "lower the learning_rate, or raise the sum_penalty"
            )
        first = np.maximum(sums, 0)
        second = np.maximum(first @ net.hidden + net.hidden_bias, 0)
        logits = (second @ net.output[:-1] + net.output[-1]).reshape(up.shape)
        norms, half_left = np.sqrt(1 + logits**2), (_DECK - up) / 2
        errors = (up + half_left * (1 + logits / norms) - targets) * present

        levels = errors.sum(1, keepdims=True) / present.sum(1, keepdims=True) * present
        differences = errors - levels
        by_value = (differences + self._settings.level_weight * levels) / max(len(up), 1)
        by_logit = (by_value * half_left / norms**3).ravel()
        by_second = np.outer(by_logit, net.output[:-1]) * (second > 0)
        slopes.output[:] += np.append(by_logit @ second, by_logit.sum())
        slopes.hidden_bias[:] += by_second.sum(0)
        slopes.hidden[:] += first.T @ by_second
        by_row = np.zeros((FEATURES, sums.shape[1]), np.float32)
        by_sum = (by_second @ net.hidden.T) * (sums > 0)
        by_sum += self._settings.sum_penalty / max(len(sums), 1) * sums  # it revives dead units
        scatter(by_row, active, by_sum)
        scatter(slopes.rows, self._factors, by_row)
        return float((levels**2).sum()), float((differences**2).sum())
