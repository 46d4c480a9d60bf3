"""The network for actions that name a card, in plain torch.

Every card has a row of numbers, and all cards share the same weights. In each layer a card hears
first from the talon around it, and then from the cards that the rules tie it to. Only the legal
moves are then scored, each from the rows of the cards that it concerns.
"""

from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import Tensor, nn
from torch.nn import functional

from canfield_env.constants import CARD_ACTIONS, COLUMNS, DECK, PARENTS, RANKS, SUITS, TALON
from canfield_env.engine.observe import card_rows as entry
from canfield_env.support import checks

UP, ONTO_LOWER, ONTO_HIGHER, INTO_SPACE = range(entry.MASK, entry.IN_REACH)
IN_REACH = entry.IN_REACH
CARD_INPUTS = 24
TABLE_ROWS, TABLE_FACTS = 8, 16
MOVE_ROWS, MOVE_FACTS = 7, 10
_LOWER_PARENT = torch.tensor([min(parents, default=DECK) for parents in PARENTS])


class MovesNetwork(nn.Module):
    """Gives logits and values for `observation="cards", actions="cards"`.

    Args:
        width: the numbers kept for each card.
        layers: the rounds of messages, and so the longest chain of cards that it can follow.
        hidden: the width of the layers that score a move and value the table.
    """

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: "spaces.Discrete[Any]",
        width: int = 16,
        layers: int = 2,
        hidden: int = 64,
    ) -> None:
        super().__init__()
        if (
            observation_space.shape != (DECK, entry.WIDTH_WITH_MOVES)
            or action_space.n != CARD_ACTIONS
        ):
            raise ValueError('this network needs observation="cards" and actions="cards"')
        for name, value in (("width", width), ("layers", layers), ("hidden", hidden)):
            checks.integer(name, value, 1, 4096)
        self.embedding = _weights(CARD_INPUTS, width, gain=2)
        self.talon_weights = _weights(layers, 4 * width, width)
        self.talon_biases = nn.Parameter(torch.zeros(layers, 1, width))
        self.suit_weights = _weights(layers, 5 * width, width)
        self.suit_biases = nn.Parameter(torch.zeros(layers, 1, width))
        self.table = nn.Linear(TABLE_ROWS * width + TABLE_FACTS, 2 * hidden)
        self.context = nn.Linear(2 * hidden, hidden)
        self.move = nn.Linear(MOVE_ROWS * width + MOVE_FACTS, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)
        self.critic = nn.Linear(2 * hidden, hidden)
        self.value = nn.Linear(hidden, 1)

    def hidden_matrices(self) -> list[Tensor]:
        """Those that Muon suits: all but the first and the last."""
        heads = self.table, self.context, self.move, self.critic
        return [self.talon_weights, self.suit_weights, *(each.weight for each in heads)]

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """(n, DECK, 32) -> logits (n, CARD_ACTIONS), values (n, 1). A masked move's logit is 0."""
        tables, moves, games, actions = self.read_out(observations)
        tables = self.table(tables).relu()
        scores = self.score((self.move(moves) + self.context(tables).index_select(0, games)).relu())
        logits = scores.new_zeros(len(tables) * CARD_ACTIONS)
        logits = logits.scatter(0, games * CARD_ACTIONS + actions, scores[:, 0])
        return logits.view(-1, CARD_ACTIONS), self.value(self.critic(tables).relu())

    def read_out(self, seen: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """What is known of each table, and of each move; and each move's game and action."""
        places = _places(seen)
        in_talon = seen[..., entry.IN_WASTE] + seen[..., entry.IN_STOCK]
        slots = functional.one_hot(places, TALON) * in_talon[..., None]  # (n, DECK, TALON)
        cards = _card_inputs(seen) @ self.embedding
        for layer in range(len(self.talon_weights)):
            talon = slots.mT @ cards
            padded = functional.pad(talon, (0, 0, 1, 1))
            earlier = (talon.cumsum(1) - talon) / 8
            inbox = torch.cat([padded[:, :-2], talon, padded[:, 2:], earlier], -1)
            cards = (
                cards
                + slots @ (inbox @ self.talon_weights[layer] + self.talon_biases[layer]).relu()
            )
            inbox = _relatives(cards)
            cards = cards + (inbox @ self.suit_weights[layer] + self.suit_biases[layer]).relu()
        in_play = torch.arange(TALON, device=seen.device) < _counter(seen, 1, TALON)[:, None]
        unseen = in_play.float() - slots.sum(1)
        can_look = seen.new_ones(len(seen), 1)
        games, actions = torch.cat([can_look, seen[..., UP:IN_REACH].flatten(1)], 1).nonzero().T
        moves = _read_moves(seen[games], cards[games], places[games], unseen[games], actions)
        return _read_tables(seen, cards, unseen), moves, games, actions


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
    return (seen[:, 0, entry.COUNTERS + index] * most).round().long()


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
        torch.stack([seen[..., UP], onto, seen[..., INTO_SPACE], seen[..., IN_REACH]], -1),
        _fits(seen),
    ]
    return torch.cat(parts, -1)


def _fits(seen: Tensor) -> Tensor:
    """Whether a card would go up, or onto a column; and whether the reserve waits for it."""
    up = seen[..., entry.IN_FOUNDATION]
    reserve_top = seen[..., entry.IN_RESERVE] * seen[..., entry.IS_TOP]
    column_tops = _in_columns(seen) * seen[..., entry.IS_TOP]
    goes_up = functional.pad(up, (SUITS, -SUITS), value=1) * (1 - up)
    goes_on = _relatives(column_tops[..., None])[..., 4]
    takes = _relatives((reserve_top + seen[..., entry.IS_BOTTOM])[..., None])[..., 3]
    ranks_above = reserve_top.view(-1, RANKS, SUITS).flip(1).cumsum(1).flip(1).flatten(1)
    awaited = (ranks_above - reserve_top) * (1 - up)
    return torch.stack([goes_up, goes_on, takes, awaited], -1).clamp(max=1)


def _relatives(cards: Tensor) -> Tensor:
    """Side by side: the card below in its suit, itself, the one above, children and parents."""
    padded = functional.pad(cards.view(len(cards), RANKS, SUITS, -1), (0, 0, 0, 0, 1, 1))
    by_colour = padded[:, :, ::2] + padded[:, :, 1::2]
    others = by_colour.flip(2).repeat_interleave(2, 2)
    parts = [padded[:, :-2], padded[:, 1:-1], padded[:, 2:], others[:, :-2], others[:, 2:]]
    return torch.cat(parts, -1).flatten(1, 2)


def _read_tables(seen: Tensor, cards: Tensor, unseen: Tensor) -> Tensor:
    """Sums over groups of cards, and then the table's counters."""
    groups = [
        seen[..., entry.IN_RESERVE] * seen[..., entry.IS_TOP],
        _in_columns(seen) * seen[..., entry.IS_TOP] / 2,
        seen[..., entry.IS_BOTTOM] / 2,
        *(seen[..., entry.PLACE_MOD_3 + third] / 4 for third in range(3)),
        seen[..., IN_REACH] / 4,
        seen[..., entry.IS_UNSEEN] / 8,
    ]
    counters = seen[:, 0, entry.COUNTERS : entry.WIDTH]
    facts = [
        counters[:, [0, 1, 2, 5, 6]],  # the piles' sizes, and how near the game is to a stall
        _counter(seen, 4, 255).clamp(max=4)[:, None] / 4,  # passes
        seen[..., entry.IN_FOUNDATION].sum(1, keepdim=True) / DECK,
        _by_thirds(unseen) / 4,
        *(functional.one_hot(_counter(seen, pile, TALON) % 3, 3) for pile in (1, 2)),
    ]
    return torch.cat([(torch.stack(groups, 1) @ cards).flatten(1), *facts], 1)


def _read_moves(
    seen: Tensor, cards: Tensor, places: Tensor, unseen: Tensor, actions: Tensor
) -> Tensor:
    """The cards that each move concerns, and facts about it. Each argument has a row a move.

    Playing a talon card shifts the later ones by a place, which decides what the next pass shows.
    So those are summed by their place modulo 3.
    """
    deck, slots = (torch.arange(size, device=seen.device) for size in (DECK, TALON))
    card, kind = (actions[:, None] - 1) // 4, (actions[:, None] - 1) % 4
    is_card = deck == card  # nowhere for a look
    own, place = (is_card[..., None] * seen).sum(1), (is_card * places).sum(1, keepdim=True)
    is_onto = (actions[:, None] > 0) & ((kind == 1) | (kind == 2))
    is_parent = is_onto & (deck == _LOWER_PARENT.to(seen.device)[card] + kind - 1)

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
        *(later * (places % 3 == third) / 2 for third in range(3)),
        earlier * seen[..., IN_REACH] / 2,
    ]
    facts = [
        (actions == 0)[:, None],
        (actions[:, None] > 0) & (kind == 0),
        is_onto,
        (actions[:, None] > 0) & (kind == 3),
        _by_thirds(from_talon * unseen * (slots > place)) / 4,
        _by_thirds(from_talon * unseen * (slots < place))[:, 2:] / 4,
        (place > 0) & (uncovered.sum(1, keepdim=True) == 0),  # it uncovers an unseen card
        own[:, [entry.IN_WASTE]] * (1 - own[:, [entry.IS_TOP]]),  # it takes another pass
    ]
    return torch.cat([(torch.stack(groups, 1) @ cards).flatten(1), *facts], 1)


class MovesPolicy(MaskableActorCriticPolicy):
    """Our network for `actions="cards"`, in plain torch, as a policy for stock MaskablePPO.

    Use it as `MaskablePPO(MovesPolicy, env)`. `policy_kwargs` may hold `width`, `layers` and
    `hidden`.
    """

    def __init__(
        self, *arguments: Any, width: int = 16, layers: int = 2, hidden: int = 64, **keywords: Any
    ) -> None:
        self._sizes: dict[str, Any] = {"width": width, "layers": layers, "hidden": hidden}
        super().__init__(*arguments, **keywords)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | self._sizes

    def _build(self, lr_schedule: Any) -> None:
        given: Any = self.observation_space, self.action_space
        self.network = MovesNetwork(*given, **self._sizes)
        heads: Any = _Heads(self.network), nn.Identity(), nn.Identity()
        self.mlp_extractor, self.action_net, self.value_net = heads
        settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **settings)


class _Heads(nn.Module):
    """Stands where Stable-Baselines3 expects an MLP, which is given flat observations."""

    def __init__(self, network: MovesNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, flat: Tensor) -> Any:
        return self.network(flat.unflatten(1, (DECK, -1)))  # type: ignore[no-untyped-call]

    def forward_actor(self, flat: Tensor) -> Any:
        return self(flat)[0]

    def forward_critic(self, flat: Tensor) -> Any:
        return self(flat)[1]
