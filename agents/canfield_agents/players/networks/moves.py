"""The network for actions that name a card, in plain torch.

Every card has a row of numbers, and all cards share the same weights. In each layer a card hears
first from the talon around it, and then from the cards that the rules tie it to. Only the legal
moves are then scored, each from the rows of the cards that it concerns.
"""

import importlib
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from canfield_agents.players.networks import move_layout as layout
from canfield_agents.players.networks.move_layout import INTO_SPACE, ONTO_HIGHER, ONTO_LOWER, UP
from canfield_env.constants import (
    CARD_ACTIONS,
    COLUMNS,
    DECK,
    PARENTS,
    RANKS,
    SUITS,
    TALON,
    TARGETS,
)
from canfield_env.engine.observe import card_rows as entry
from canfield_env.support import checks

_SHAPE = DECK, entry.WIDTH_WITH_MOVES
_LOWER_PARENT = torch.tensor([min(parents, default=DECK) for parents in PARENTS])
_TABLE_SCALES, _MOVE_SCALES = layout.TABLE_SCALES[0].tolist(), layout.MOVE_SCALES[0].tolist()
_CHILDREN, _PARENTS = 3, 4  # among a card's relatives


class PlainMoves(nn.Module):
    """`MovesNetwork`, which has the arguments, without its compiled code."""

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: "spaces.Discrete[Any]",
        width: int = 16,
        layers: int = 2,
        hidden: int = 64,
    ) -> None:
        super().__init__()
        if observation_space.shape != _SHAPE or action_space.n != CARD_ACTIONS:
            raise ValueError(
                'this network needs the env CanfieldMoves-v0, or actions="cards", and of a vector '
                "env its single_observation_space and single_action_space"
            )
        self.sizes = {"width": width, "layers": layers, "hidden": hidden}
        for name, value in self.sizes.items():
            checks.integer(name, value, 1, 4096)
        self.embedding = _weights(layout.CARD_INPUTS, width, gain=2)
        self.talon_weights = _weights(layers, layout.TALON_SOURCES * width, width)
        self.talon_biases = nn.Parameter(torch.zeros(layers, 1, width))
        self.suit_weights = _weights(layers, 5 * width, width)
        self.suit_biases = nn.Parameter(torch.zeros(layers, 1, width))
        self.table = nn.Linear(layout.TABLE_SCALES.size * width + layout.TABLE_FACTS, 2 * hidden)
        self.context = nn.Linear(2 * hidden, hidden)
        self.move = nn.Linear(layout.MOVE_SCALES.size * width + layout.MOVE_FACTS, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)
        self.critic = nn.Linear(2 * hidden, hidden)
        self.value = nn.Linear(hidden, 1)

    def hidden_matrices(self) -> list[Tensor]:
        """Those that Muon suits: all but the first and the last."""
        heads = self.table, self.context, self.move, self.critic
        return [self.talon_weights, self.suit_weights, *(each.weight for each in heads)]

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """(..., 52, 32) -> logits (..., 209), values (..., 1). A masked move's logit is 0."""
        if not is_being_traced():
            _check(observations)
        tables, moves, games, actions = self.read_out(observations.reshape(-1, *_SHAPE))
        tables = self.table(tables).relu()
        scores = self.score((self.move(moves) + self.context(tables).index_select(0, games)).relu())
        logits = scores.new_zeros(tables.shape[0] * CARD_ACTIONS)
        logits = logits.scatter(0, games * CARD_ACTIONS + actions, scores[:, 0])
        values, batch = self.value(self.critic(tables).relu()), observations.shape[:-2]
        return logits.view(*batch, CARD_ACTIONS), values.view(*batch, 1)

    def read_out(self, seen: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """What is known of each table, and of each move; and each move's game and action."""
        places = _places(seen)
        in_talon = seen[..., entry.IN_WASTE] + seen[..., entry.IN_STOCK]
        slots = functional.one_hot(places, TALON) * in_talon[..., None]  # (n, DECK, TALON)
        cards = _card_inputs(seen) @ self.embedding
        for layer in range(self.sizes["layers"]):
            talon = slots.transpose(1, 2) @ cards
            padded = functional.pad(talon, (0, 0, 1, 1))
            earlier = (talon.cumsum(1) - talon) * layout.EARLIER_SCALE
            inbox = torch.cat([padded[:, :-2], talon, padded[:, 2:], earlier], -1)
            cards = (
                cards
                + slots @ (inbox @ self.talon_weights[layer] + self.talon_biases[layer]).relu()
            )
            inbox = _relatives(cards)
            cards = cards + (inbox @ self.suit_weights[layer] + self.suit_biases[layer]).relu()
        talon_size = _counter(seen, layout.TALON_SIZE, TALON)
        in_play = torch.arange(TALON, device=seen.device) < talon_size[:, None]
        unseen = in_play.float() - slots.sum(1)
        can_look, masks = seen.new_ones(seen.shape[0], 1), seen[..., UP : UP + TARGETS].flatten(1)
        games, actions = torch.cat([can_look, masks], 1).nonzero().unbind(1)
        moves = _read_moves(seen[games], cards[games], places[games], unseen[games], actions)
        return _read_tables(seen, cards, unseen), moves, games, actions


def is_being_traced() -> bool:
    """By `torch.jit.trace`, `torch.export` or `torch.compile`, which see only torch's own sums."""
    return torch.jit.is_tracing() or torch.compiler.is_compiling()  # type: ignore[attr-defined, no-untyped-call]


def _check(observations: Tensor) -> None:
    """The first game is enough to show a wrapper that normalises."""
    if observations.shape[-2:] != _SHAPE:
        shape = tuple(observations.shape)
        raise ValueError(f"observations must have the shape (n, {DECK}, {_SHAPE[1]}), not {shape}")
    first = observations.detach().flatten(0, -2)[:DECK]
    if not torch.equal(first, first.clamp(0, 1)):
        raise ValueError(
            "this network reads the cards and the legal moves from the env's own observations, "
            "which lie from 0 to 1. Do not normalise them: give VecNormalize norm_obs=False"
        )


def _weights(*shape: int, gain: float = 1) -> nn.Parameter:
    bound = gain / shape[-2] ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def _in_columns(seen: Tensor) -> Tensor:
    return seen[..., entry.IN_COLUMN : entry.IN_COLUMN + COLUMNS].sum(-1)


def _places(seen: Tensor) -> Tensor:
    """Each card's place in its pile, counted from the bottom. The talon is one pile."""
    in_talon = seen[..., entry.IN_WASTE] + seen[..., entry.IN_STOCK]
    last = torch.where(in_talon > 0, TALON - 1, RANKS - 1)
    return (seen[..., entry.PLACE] * last).round().long()


def _counter(seen: Tensor, index: int, most: int) -> Tensor:
    return (seen[:, 0, index] * most).round().long()


def _by_thirds(talon: Tensor) -> Tensor:
    """(n, TALON) -> (n, 3): the sums over the places that are alike modulo 3."""
    return torch.stack([talon[:, third::3].sum(1) for third in range(3)], 1)


def _card_inputs(seen: Tensor) -> Tensor:
    """Where each card lies and how it can move, but not in which column or onto which suit."""
    onto = seen[..., ONTO_LOWER] + seen[..., ONTO_HIGHER]
    parts = [
        seen[..., : entry.IN_COLUMN],
        _in_columns(seen)[..., None],
        seen[..., entry.IS_TOP : entry.COUNTERS],
        torch.stack([seen[..., UP], onto, seen[..., INTO_SPACE], seen[..., entry.IN_REACH]], -1),
        _fits(seen),
    ]
    return torch.cat(parts, -1)


def _fits(seen: Tensor) -> Tensor:
    """Whether a card would go up, or onto a column; and whether the reserve waits for it."""
    up = seen[..., entry.IN_FOUNDATION]
    reserve_top = seen[..., entry.IN_RESERVE] * seen[..., entry.IS_TOP]
    column_tops = _in_columns(seen) * seen[..., entry.IS_TOP]
    goes_up = functional.pad(up, (SUITS, -SUITS), value=1) * (1 - up)
    goes_on = _relatives(column_tops[..., None])[..., _PARENTS]
    takes = _relatives((reserve_top + seen[..., entry.IS_BOTTOM])[..., None])[..., _CHILDREN]
    ranks_above = reserve_top.view(-1, RANKS, SUITS).flip(1).cumsum(1).flip(1).flatten(1)
    awaited = (ranks_above - reserve_top) * (1 - up)
    return torch.stack([goes_up, goes_on, takes, awaited], -1).clamp(max=1)


def _relatives(cards: Tensor) -> Tensor:
    """Side by side: the card below in its suit, itself, the one above, children and parents."""
    padded = functional.pad(cards.view(cards.shape[0], RANKS, SUITS, -1), (0, 0, 0, 0, 1, 1))
    by_colour = padded[:, :, ::2] + padded[:, :, 1::2]
    others = by_colour.flip(2).repeat_interleave(2, 2)
    parts = [padded[:, :-2], padded[:, 1:-1], padded[:, 2:], others[:, :-2], others[:, 2:]]
    return torch.cat(parts, -1).flatten(1, 2)


def _sums(groups: list[Tensor], scales: list[float], cards: Tensor) -> Tensor:
    """Side by side, the scaled sum of the cards in each group. A group is (n, DECK)."""
    scaled = [group * scale for group, scale in zip(groups, scales, strict=True)]
    return (torch.stack(scaled, 1) @ cards).flatten(1)


def _read_tables(seen: Tensor, cards: Tensor, unseen: Tensor) -> Tensor:
    """Sums over groups of cards, and then the table's counters."""
    groups = [
        seen[..., entry.IN_RESERVE] * seen[..., entry.IS_TOP],
        _in_columns(seen) * seen[..., entry.IS_TOP],
        seen[..., entry.IS_BOTTOM],
        *(seen[..., entry.PLACE_MOD_3 + third] for third in range(3)),
        seen[..., entry.IN_REACH],
        seen[..., entry.IS_UNSEEN],
    ]
    passes = _counter(seen, layout.PASSES, layout.MOST_PASSES)[:, None]
    sizes = (_counter(seen, pile, TALON) for pile in (layout.TALON_SIZE, layout.WASTE_SIZE))
    facts = [
        seen[:, 0, list(layout.COUNTERS_AS_GIVEN)],
        (passes / layout.PASSES_TOLD_APART).clamp(max=1),
        seen[..., entry.IN_FOUNDATION].sum(1, keepdim=True) / DECK,
        _by_thirds(unseen) * layout.UNSEEN_SCALE,
        *(functional.one_hot(size % 3, 3) for size in sizes),
    ]
    return torch.cat([_sums(groups, _TABLE_SCALES, cards), *facts], 1)


def _read_moves(
    seen: Tensor, cards: Tensor, places: Tensor, unseen: Tensor, actions: Tensor
) -> Tensor:
    """The cards that each move concerns, and facts about it. Each argument has a row a move.

    Playing a talon card shifts the later ones by a place, which decides what the next pass shows.
    So those are summed by their place modulo 3.
    """
    deck, slots = (torch.arange(size, device=seen.device) for size in (DECK, TALON))
    is_look, numbers = actions[:, None] == 0, actions[:, None] - 1
    card, target = numbers // TARGETS, UP + numbers % TARGETS
    is_card = deck == card  # nowhere for a look
    own, place = (is_card[..., None] * seen).sum(1), (is_card * places).sum(1, keepdim=True)
    is_onto = ~is_look & ((target == ONTO_LOWER) | (target == ONTO_HIGHER))
    is_parent = is_onto & (deck == _LOWER_PARENT.to(seen.device)[card] + target - ONTO_LOWER)

    from_talon = own[:, [entry.IN_WASTE]] + own[:, [entry.IN_STOCK]]
    in_talon = from_talon * (seen[..., entry.IN_WASTE] + seen[..., entry.IN_STOCK])
    piles = [entry.IN_RESERVE, *range(entry.IN_COLUMN, entry.IN_COLUMN + COLUMNS)]
    in_its_pile = in_talon + (seen[..., piles] * own[:, None, piles]).sum(-1)
    refill = own[:, [entry.IS_BOTTOM]] * seen[..., entry.IN_RESERVE] * seen[..., entry.IS_TOP]
    uncovered = in_its_pile * (places == place - 1) + refill
    later, earlier = in_talon * (places > place), in_talon * (places < place)
    groups = [
        is_card.float(),
        is_parent.float(),
        uncovered,
        *(later * (places % 3 == third) for third in range(3)),
        earlier * seen[..., entry.IN_REACH],
    ]
    facts = [
        is_look,
        ~is_look & (target == UP),
        is_onto,
        ~is_look & (target == INTO_SPACE),
        _by_thirds(from_talon * unseen * (slots > place)) * layout.UNSEEN_SCALE,
        _by_thirds(from_talon * unseen * (slots < place))[:, 2:] * layout.UNSEEN_SCALE,
        (place > 0) & (uncovered.sum(1, keepdim=True) == 0),  # it uncovers an unseen card
        own[:, [entry.IN_WASTE]] * (1 - own[:, [entry.IS_TOP]]),  # it takes another pass
    ]
    return torch.cat([_sums(groups, _MOVE_SCALES, cards), *facts], 1)


def __getattr__(name: str) -> Any:
    """The zips of release 2.0 look for their policy here."""
    if name != "MovesPolicy":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}_policy").StoredMovesPolicy
