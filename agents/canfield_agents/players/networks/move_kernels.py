"""The cards' part of the network in `moves.py`, and its gradient, compiled and without torch.

Every input of the read-out is a sum over a set of cards. So a game is first described by those
sets, and one loop then serves them all. The tests hold this to the plain form. Everything is
float32.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from canfield_agents.players.networks.graph_kernels import (
    PAIRS,
    SOURCES,
    pass_messages,
    pass_slopes,
)
from canfield_agents.players.networks.matrices import (
    STRIP,
    add_product,
    aligned,
    aligned_copy,
    clear,
    load,
    minus,
    plus,
    plus_times,
    store,
    where_positive,
    zeros,
)
from canfield_agents.players.networks.move_layout import (
    ABOVE,
    BENEATH,
    CARD_INPUTS,
    EARLIER,
    EARLIER_SCALE,
    ITSELF,
    MOVE_FACTS,
    MOVE_SCALES,
    TABLE_FACTS,
    TABLE_SCALES,
    TALON_SOURCES,
)
from canfield_agents.players.networks.move_sets import NO_CARD, Sets, describe
from canfield_env.constants import DECK
from canfield_env.engine.core.bits import lowest
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.support import Array

_EARLIER_SCALE = np.array([[EARLIER_SCALE]], np.float32)


class Layers(NamedTuple):
    """The weights, or their gradients, as `PlainMoves` names them."""

    embedding: Array
    talon_weights: Array
    talon_biases: Array
    suit_weights: Array
    suit_biases: Array


class Scratch(NamedTuple):
    """The memory of one game."""

    pairs: Array  # (2, PAIRS, width)
    inbox: Array  # (DECK, TALON_SOURCES * width), with a row for each seen card of the talon
    slopes: Array  # (2, DECK, width): of the cards, and of what they heard


class ReadOut(NamedTuple):
    """What the heads read, or its slopes."""

    tables: Array
    moves: Array


def can_read(arrays: Mapping[str, Array]) -> bool:
    """Whether the width of a network's `state_dict` is whole strips."""
    return "embedding" in arrays and arrays["embedding"].size % (CARD_INPUTS * STRIP) == 0


def checked_layers(arrays: Mapping[str, Array]) -> Layers:
    """From a stored `state_dict`. Kernels check no bounds, so every shape is checked here."""
    width = arrays["embedding"].size // CARD_INPUTS
    depth = np.size(arrays.get("suit_biases", ())) // max(width, 1)
    hidden = np.size(arrays.get("score.weight", ()))
    shapes = {
        "embedding": (CARD_INPUTS, width),
        "talon_weights": (depth, TALON_SOURCES * width, width),
        "talon_biases": (depth, 1, width),
        "suit_weights": (depth, SOURCES * width, width),
        "suit_biases": (depth, 1, width),
        "table.weight": (2 * hidden, TABLE_SCALES.size * width + TABLE_FACTS),
        "table.bias": (2 * hidden,),
        "context.weight": (hidden, 2 * hidden),
        "context.bias": (hidden,),
        "move.weight": (hidden, MOVE_SCALES.size * width + MOVE_FACTS),
        "move.bias": (hidden,),
        "score.weight": (1, hidden),
    }
    for name, shape in shapes.items():
        if name not in arrays or arrays[name].shape != shape:
            raise ValueError(f"{name} is missing, or its shape is not {shape}")
    return Layers(*(aligned_copy(arrays[name]) for name in Layers._fields))


def make_scratch(width: int) -> Scratch:
    return Scratch(
        aligned(2, PAIRS, width), aligned(DECK, TALON_SOURCES * width), aligned(2, DECK, width)
    )


def read_out(seen: Array, layers: Layers, is_learning: bool) -> tuple[ReadOut, Sets, Array]:
    """`PlainMoves.read_out`, and the cards after each step, which `backward` needs."""
    depth, _, width = layers.suit_biases.shape
    sets = describe(seen)
    out = ReadOut(
        np.empty((len(seen), TABLE_SCALES.size * width + TABLE_FACTS), np.float32),
        np.empty((len(sets.actions), MOVE_SCALES.size * width + MOVE_FACTS), np.float32),
    )
    out.tables[:, -TABLE_FACTS:], out.moves[:, -MOVE_FACTS:] = sets.table_facts, sets.move_facts
    kept = aligned(len(seen) if is_learning else 1, 2 * depth + 1, DECK, width, make=np.empty)
    forward(sets, layers, make_scratch(width), kept, out)
    return out, sets, kept


@compiled
def _gather(cards: Array, sets: Array, scales: Array, out: Array) -> None:
    """Lay the scaled sums over each row's sets side by side, in that row of `out`."""
    width = cards.shape[1]
    for at in range(0, width, STRIP):
        for row in range(len(sets)):
            for index in range(sets.shape[1]):
                members, total = sets[row, index], zeros()
                while members:
                    total = plus(total, load(cards, lowest(members), at))
                    members &= members - 1
                store(out, row, index * width + at, plus_times(zeros(), total, scales, 0, index))


@compiled
def _scatter(by_cards: Array, sets: Array, scales: Array, slopes: Array) -> None:
    """The gradient of `_gather`, added to `by_cards`."""
    width = by_cards.shape[1]
    for at in range(0, width, STRIP):
        for row in range(len(sets)):
            for index in range(sets.shape[1]):
                members = sets[row, index]
                slope = plus_times(zeros(), load(slopes, row, index * width + at), scales, 0, index)
                while members:
                    _add_to(by_cards, lowest(members), at, slope)
                    members &= members - 1


@compiled
def _fill_inbox(cards: Array, talon: Array, inbox: Array) -> None:
    width = cards.shape[1]
    for at in range(0, width, STRIP):
        earlier = zeros()
        for row in range(len(talon)):
            for source in range(EARLIER):
                card = talon[row, source]
                strip = zeros() if card == NO_CARD else load(cards, card, at)
                store(inbox, row, source * width + at, strip)
            store(inbox, row, EARLIER * width + at, earlier)
            earlier = plus_times(earlier, load(cards, talon[row, ITSELF], at), _EARLIER_SCALE, 0, 0)


@inline
def _add_to(cards: Array, card: int, at: int, strip: Any) -> None:
    if card != NO_CARD:
        store(cards, card, at, plus(load(cards, card, at), strip))


@compiled
def _empty_inbox(by_cards: Array, talon: Array, by_inbox: Array) -> None:
    """The gradient of `_fill_inbox`, added to `by_cards`."""
    width = by_cards.shape[1]
    for at in range(0, width, STRIP):
        later = zeros()
        for row in range(len(talon) - 1, -1, -1):
            own = plus(load(by_inbox, row, ITSELF * width + at), later)
            _add_to(by_cards, talon[row, ABOVE], at, load(by_inbox, row, ABOVE * width + at))
            _add_to(by_cards, talon[row, ITSELF], at, own)
            _add_to(by_cards, talon[row, BENEATH], at, load(by_inbox, row, BENEATH * width + at))
            slope = load(by_inbox, row, EARLIER * width + at)
            later = plus_times(later, slope, _EARLIER_SCALE, 0, 0)


@inline
def _in_fours(rows: int) -> int:
    return (rows + 3) & ~3


@compiled
def _along_talon(
    before: Array, after: Array, talon: Array, weights: Array, bias: Array, scratch: Scratch
) -> None:
    inbox, heard = scratch.inbox, scratch.slopes[1, : _in_fours(len(talon))]
    _fill_inbox(before, talon, inbox)
    clear(heard)
    add_product(heard, inbox, weights)
    for at in range(0, before.shape[1], STRIP):
        for card in range(DECK):
            store(after, card, at, load(before, card, at))
        for row in range(len(talon)):
            card, news = talon[row, ITSELF], plus(load(heard, row, at), load(bias, 0, at))
            store(after, card, at, plus(load(before, card, at), where_positive(news, news)))


@compiled
def _back_along_talon(
    before: Array,
    after: Array,
    talon: Array,
    transposed: Array,
    by_weights: Array,
    by_bias: Array,
    scratch: Scratch,
) -> None:
    by_cards, by_heard, inbox = scratch.slopes[0], scratch.slopes[1], scratch.inbox
    for at in range(0, before.shape[1], STRIP):
        total = load(by_bias, 0, at)
        for row in range(len(talon)):
            card = talon[row, ITSELF]
            news = minus(load(after, card, at), load(before, card, at))
            slope = where_positive(news, load(by_cards, card, at))
            store(by_heard, row, at, slope)
            total = plus(total, slope)
        store(by_bias, 0, at, total)
    _fill_inbox(before, talon, inbox)
    add_product(by_weights, inbox[: len(talon)].T, by_heard)
    by_inbox = inbox[: _in_fours(len(talon))]
    clear(by_inbox)
    add_product(by_inbox, by_heard, transposed)
    _empty_inbox(by_cards, talon, by_inbox)


@kernel
def forward(sets: Sets, layers: Layers, scratch: Scratch, kept: Array, out: ReadOut) -> None:
    """If no gradient will be wanted, `kept` may have room for only one game."""
    for game in range(len(sets.inputs)):
        cards, talon = kept[min(game, len(kept) - 1)], sets.talon[game, : sets.talon_sizes[game]]
        clear(cards[0])
        add_product(cards[0], sets.inputs[game], layers.embedding)
        for layer in range(len(layers.suit_weights)):
            before, between, after = cards[2 * layer], cards[2 * layer + 1], cards[2 * layer + 2]
            weights, bias = layers.talon_weights[layer], layers.talon_biases[layer]
            _along_talon(before, between, talon, weights, bias, scratch)
            weights, bias = layers.suit_weights[layer], layers.suit_biases[layer]
            pass_messages(between, after, weights, bias, scratch.pairs, scratch.slopes[1])
        last, first, end = cards[len(cards) - 1], sets.first_moves[game], sets.first_moves[game + 1]
        _gather(last, sets.tables[game : game + 1], TABLE_SCALES, out.tables[game : game + 1])
        _gather(last, sets.moves[first:end], MOVE_SCALES, out.moves[first:end])


@kernel
def backward(
    sets: Sets,
    transposed: Array,
    replies: Array,
    scratch: Scratch,
    kept: Array,
    slopes: ReadOut,
    gradients: Layers,
) -> None:
    """Add to `gradients`, given the talon's weights `transposed` and the suits' `replies_to`."""
    by_cards = scratch.slopes[0]
    for game in range(len(sets.inputs)):
        cards, talon = kept[game], sets.talon[game, : sets.talon_sizes[game]]
        first, end = sets.first_moves[game], sets.first_moves[game + 1]
        clear(by_cards)
        _scatter(
            by_cards, sets.tables[game : game + 1], TABLE_SCALES, slopes.tables[game : game + 1]
        )
        _scatter(by_cards, sets.moves[first:end], MOVE_SCALES, slopes.moves[first:end])
        for layer in range(len(replies) - 1, -1, -1):
            before, between, after = cards[2 * layer], cards[2 * layer + 1], cards[2 * layer + 2]
            by_weights, by_bias = gradients.suit_weights[layer], gradients.suit_biases[layer]
            pass_slopes(
                between, after, replies[layer], by_weights, by_bias, scratch.pairs, scratch.slopes
            )
            by_weights, by_bias = gradients.talon_weights[layer], gradients.talon_biases[layer]
            _back_along_talon(
                before, between, talon, transposed[layer], by_weights, by_bias, scratch
            )
        add_product(gradients.embedding, sets.inputs[game].T, by_cards)
