"""A graph network on the `cards` observation, whose weights all cards share."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from canfield_env.actions import MOVES
from canfield_env.constants import COLUMNS, RANKS, SUITS
from canfield_env.engine.observe import card_rows as entry
from canfield_env.support import checks

# The rows that are read out: the cards that can move, and then sums over groups of cards.
_WASTE, _RESERVE, _TOPS, _BOTTOMS, _MOVERS = 0, 1, 2, 2 + COLUMNS, 2 + 2 * COLUMNS
_GROUPS = 6
_IN_COLUMNS = range(entry.IN_COLUMN, entry.IN_COLUMN + COLUMNS)
# Each row sums the cards that have both of two entries.
CONDITIONS = np.array(
    [
        *((pile, entry.IS_TOP) for pile in (entry.IN_WASTE, entry.IN_RESERVE, *_IN_COLUMNS)),
        *((column, entry.IS_BOTTOM) for column in _IN_COLUMNS),
        *((place, entry.IN_WASTE) for place in range(entry.PLACE_MOD_3, entry.DEPTH_MOD_3)),
        *((depth, depth) for depth in range(entry.DEPTH_MOD_3, entry.RANK)),
    ],
    np.uint8,
)


class _GraphLayer(nn.Module):
    """Each card hears from its neighbours in its suit, its two parents and its two children.

    With the cards laid out as (rank, suit), each of these is a shift by one rank.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.in_suit = nn.Linear(3 * inputs, width)
        self.other_colour = nn.Linear(2 * inputs, width, bias=False)

    def messages(self) -> Tensor:
        """Both layers' weights as one matrix, (5 * inputs, width)."""
        return torch.cat([self.in_suit.weight, self.other_colour.weight], 1).T

    def forward(self, cards: Tensor) -> Tensor:
        """(RANKS, SUITS, n, inputs) -> (RANKS, SUITS, n, width)"""
        padded = functional.pad(cards, (0, 0, 0, 0, 0, 0, 1, 1))
        club, spade, diamond, heart = padded.unbind(1)
        others = torch.stack([diamond + heart, club + spade], 1)
        own: Tensor = self.in_suit(torch.cat([padded[:-2], cards, padded[2:]], -1))
        heard: Tensor = self.other_colour(torch.cat([others[:-2], others[2:]], -1))
        return (torch.unflatten(own, 1, (2, 2)) + heard[:, :, None]).flatten(1, 2).relu_()


class CardsNetwork(nn.Module):
    """Passes messages along the edges that the rules fix, and scores a move by the card it moves.

    Args:
        width: the numbers kept for each card.
        layers: the rounds of messages, and so the longest chain of cards that it can follow.
        hidden: the width of the layers that read the cards out.
    """

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: "spaces.Discrete[Any]",
        width: int = 16,
        layers: int = 3,
        hidden: int = 64,
    ) -> None:
        super().__init__()
        for name, value in (("width", width), ("layers", layers), ("hidden", hidden)):
            checks.integer(name, value, 1, 4096)
        self.embed = nn.Linear(entry.COUNTERS, width)
        self.graph = nn.ModuleList(_GraphLayer(width, width) for _ in range(layers))
        summary = (4 + _GROUPS) * width + entry.WIDTH - entry.COUNTERS
        self.table = nn.Sequential(nn.Linear(summary, 2 * hidden), nn.ReLU())
        self.context = nn.Linear(2 * hidden, hidden)
        self.mover = nn.Linear(width, hidden)
        self.move_scores = nn.Linear(hidden, 2)  # going up, and going onto a column
        self.critic = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.ReLU(), nn.Linear(hidden, 1))
        self.draw = nn.Sequential(nn.Linear(2 * hidden, hidden), nn.ReLU(), nn.Linear(hidden, 1))
        self.bias = nn.Parameter(torch.zeros(int(action_space.n)))
        self._score_of_move = [_score_index(action) for action in range(1, int(action_space.n))]

    def read_out(self, observations: Tensor) -> Tensor:
        """(n, DECK, WIDTH) -> (n, rows, width)"""
        places = observations[..., : entry.COUNTERS].transpose(0, 1).contiguous()
        cards = self.embed(torch.unflatten(places, 0, (RANKS, SUITS)))
        for layer in self.graph:
            cards = cards + layer(cards)
        one, other = (places.permute(2, 1, 0)[each] for each in CONDITIONS.T.tolist())
        rows: Tensor = (one * other).transpose(0, 1) @ cards.flatten(0, 1).transpose(0, 1)
        return rows

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """(n, DECK, WIDTH) -> logits (n, actions), values (n, 1)"""
        rows = self.read_out(observations)
        columns = torch.unflatten(rows[:, _TOPS:_MOVERS], 1, (2, COLUMNS)).sum(2) / 2
        summary = torch.cat([rows[:, :_TOPS], columns, rows[:, _MOVERS:] / 4], 1).flatten(1)
        table = self.table(torch.cat([summary, observations[:, 0, entry.COUNTERS :]], 1))
        movers = (self.mover(rows[:, :_MOVERS]) + self.context(table)[:, None]).relu_()
        scores = self.move_scores(movers).flatten(1)[:, self._score_of_move]
        return torch.cat([self.draw(table), scores], 1) + self.bias, self.critic(table)


def _score_index(action: int) -> int:
    """Where an action's logit is among the two scores of each card that can move."""
    source, target, _ = MOVES[action]
    if isinstance(source, str):
        mover = _WASTE if source == "waste" else _RESERVE
    else:
        mover = source + (_BOTTOMS if isinstance(target, int) else _TOPS)
    return 2 * mover + (target != "foundation")
