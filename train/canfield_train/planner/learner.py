"""Fitting the planner's network to its own games, mostly by the differences among siblings."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from canfield_agents.players.planner import PlannerAgent
from canfield_agents.players.planner.self_play import (
    SIBLINGS,
    Examples,
    encode_positions,
    play_deals,
)
from canfield_agents.players.planner.value_features import FEATURES, PADDING
from canfield_agents.players.planner.value_network import SCALE, Network
from canfield_agents.players.planner.weights import PlannerWeights
from canfield_env import TRAINING_DEALS
from canfield_env.constants import DECK
from canfield_env.support import Array
from canfield_train.learner import Arrays, Learner, Point
from canfield_train.planner.factors import make_factors
from canfield_train.planner.settings import PlannerSettings

_DEALS_A_SEED = 2**32
_LARGEST_SUM = 2**15 / SCALE
# The rows of the state. Checkpoints keep a place for the gradient, which is empty between updates.
_WEIGHTS, _GRADIENT, _MEAN, _SQUARE, _AVERAGE, _PARTS = range(6)
_TINY = 1e-12  # in every gradient; it keeps the moments of unused rows from becoming slow denormals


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


def _sum_rows(rows: Tensor, lists: Tensor) -> Tensor:
    """For each padded list, the sum of the rows that it names."""
    is_named = lists != PADDING
    sizes = is_named.sum(1)
    return functional.embedding_bag(lists[is_named], rows, sizes.cumsum(0) - sizes, mode="sum")


class PlannerLearner(Learner):
    """Plays a round of games, and fits the network to them. A running average is what plays."""

    _settings: PlannerSettings

    def __init__(self, settings: PlannerSettings, *_: Any) -> None:
        torch.set_num_threads(1)  # one thread sums in one order
        self._settings, width, units = settings, settings.width, settings.units
        self._factors = torch.from_numpy(make_factors().astype(np.int32))
        self._shapes = (int(self._factors.max()) + 1, width), (width, units), (units,), (units + 1,)
        self._state = torch.zeros(_PARTS, sum(map(math.prod, self._shapes)))
        self._steps = self._games = self._updates = 0
        rng, layers = np.random.default_rng(settings.seed), self._layers(_WEIGHTS)
        for layer, spread in zip(layers, (0.005, width**-0.5, 0, 0.05), strict=True):
            layer[:] = torch.from_numpy(rng.normal(0, spread, layer.shape))
        layers[0][PADDING], layers[-1][-1] = 0, -0.5
        self._state[_AVERAGE] = self._state[_WEIGHTS]

    def _layers(self, part: int) -> list[Tensor]:
        """Views of one part of the state, in the order of `Network`."""
        ends = list(itertools.accumulate(map(math.prod, self._shapes)))
        flat = self._state[part].tensor_split(ends[:-1])
        return [each.view(shape) for each, shape in zip(flat, self._shapes, strict=True)]

    @property
    def counts(self) -> dict[str, int]:
        return {"steps": self._steps, "games": self._games}

    def share(self, seconds: float) -> float:
        return self._games / self._settings.games

    def export(self) -> Arrays:
        if not self._state[_AVERAGE].isfinite().all():
            raise FloatingPointError("training has diverged: lower the learning_rate")
        rows, *others = self._layers(_AVERAGE)
        whole = (_sum_rows(rows, self._factors) * SCALE).round().clip(-(2**15), 2**15 - 1).short()
        return {
            name: each.numpy().copy()
            for name, each in zip(Network._fields, (whole, *others), strict=True)
        }

    def weights(self, arrays: Arrays, training: dict[str, Any]) -> PlannerWeights:
        return PlannerWeights(Network(**arrays), self._settings.game, training)

    def agent(self, weights: PlannerWeights) -> PlannerAgent:
        return PlannerAgent(weights, self._settings.game)

    def start_from(self, path: Path) -> None:
        start, settings = PlannerWeights.load(path).network, self._settings
        width, units = start.hidden.shape
        if (width, units) != (settings.width, settings.units):
            raise ValueError(
                f"init_from: {settings.init_from} has width {width} and {units} units, "
                f"not width {settings.width} and {settings.units} units"
            )
        self._state.zero_()
        rows, *others = self._layers(_WEIGHTS)
        rows[:FEATURES] = torch.from_numpy(start.rows / SCALE)
        for layer, given in zip(others, start[1:], strict=True):
            layer[:] = torch.from_numpy(given)
        self._state[_AVERAGE] = self._state[_WEIGHTS]

    def state(self) -> Arrays:
        counts = {"updates": np.array(self._updates), "games": np.array(self._games)}
        return {"state": self._state.numpy(), **counts}

    def restore(self, state: Arrays, steps: int) -> None:
        self._state[:] = torch.tensor(state["state"])
        self._steps, self._games, self._updates = steps, int(state["games"]), int(state["updates"])

    def learn(self, learning_rate: float, share: float = 0.0) -> Point:
        """Gives the errors in cards of the first epoch, while the examples were new."""
        settings = self._settings
        own_deals = TRAINING_DEALS[settings.seed * _DEALS_A_SEED :][: settings.games]
        deals = own_deals[self._games :][: settings.round_games]
        solver_nodes = settings.solver_nodes if settings.solver_share > 0 else 0
        network = Network(**self.export())
        examples = play_deals(
            network, settings.game, deals, settings.nodes, solver_nodes, settings.spread
        )
        self._games += len(deals)
        self._steps += len(examples.siblings)

        active, up = encode_positions(examples.positions)
        targets = make_targets(examples, settings.trace_decay, settings.solver_share)
        present = np.arange(SIBLINGS) < examples.siblings[:, None]
        data = [torch.from_numpy(each) for each in (active.astype(np.int32), up, targets, present)]
        rng, squares = np.random.default_rng(deals[0]), np.zeros((settings.epochs, 2))
        layers, optimiser = self._optimiser(learning_rate)
        for epoch in range(settings.epochs if len(targets) else 0):
            order = rng.permutation(len(targets))
            for rows in np.array_split(order, max(len(order) // settings.batch_size, 1)):
                loss, errors = self._loss(layers, *(each[torch.from_numpy(rows)] for each in data))
                squares[epoch] += errors
                self._step(optimiser, layers, loss)
        level, difference = np.sqrt(squares[0] / max(present.sum(), 1)).tolist()
        return {"level_error": level, "difference_error": difference}

    def _optimiser(self, rate: float) -> tuple[list[Tensor], torch.optim.AdamW]:
        """Parameters, and an AdamW whose moments are, like them, views of the state."""
        layers = [each.detach().requires_grad_() for each in self._layers(_WEIGHTS)]
        # A sum of the first layer has a thousand terms, all of which move, so they move slower.
        slow = {"params": layers[:1], "lr": self._settings.first_layer_rate * rate}
        groups: Any = [slow, {"params": layers[1:]}]
        decay = self._settings.weight_decay
        optimiser = torch.optim.AdamW(groups, rate, (0.9, 0.998), 1e-3, decay, fused=True)
        for layer, mean, square in zip(
            layers, self._layers(_MEAN), self._layers(_SQUARE), strict=True
        ):
            step = torch.tensor(float(self._updates))
            optimiser.state[layer] = {"step": step, "exp_avg": mean, "exp_avg_sq": square}
        return layers, optimiser

    def _loss(
        self, layers: Sequence[Tensor], active: Tensor, up: Tensor, targets: Tensor, present: Tensor
    ) -> tuple[Tensor, list[float]]:
        """A batch's loss, and its squared errors in level and among siblings."""
        rows, hidden, hidden_bias, output = layers
        sums = _sum_rows(_sum_rows(rows, self._factors), active.flatten(0, 1))
        if not sums.abs().max() < _LARGEST_SUM:
            raise FloatingPointError(
                "training has diverged, and the first layer's sums no longer fit its integers: "
                "lower the learning_rate, or raise the sum_penalty"
            )
        units = (sums.relu() @ hidden + hidden_bias).relu()
        logits = (units @ output[:-1] + output[-1]).view(up.shape)
        values = up + (DECK - up) / 2 * (1 + logits / (1 + logits**2).sqrt())
        errors = (values - targets) * present
        levels = errors.sum(1, keepdim=True) / present.sum(1, keepdim=True) * present
        level, difference = levels.square().sum(), (errors - levels).square().sum()
        fit = (difference + self._settings.level_weight * level) / len(up)
        # It revives dead units.
        penalty = self._settings.sum_penalty * sums.square().sum() / len(sums)
        return (fit + penalty) / 2, [level.item(), difference.item()]

    def _step(self, optimiser: torch.optim.AdamW, layers: Sequence[Tensor], loss: Tensor) -> None:
        for layer, gradient in zip(layers, torch.autograd.grad(loss, layers), strict=True):
            layer.grad = gradient.add_(_TINY)
        optimiser.step()
        self._updates += 1
        averaging = max(1 / self._settings.average_updates, 10 / (self._updates + 10))
        self._state[_AVERAGE].lerp_(self._state[_WEIGHTS], averaging)
