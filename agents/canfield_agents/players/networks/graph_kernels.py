"""The graph network's passing of messages, and its gradient, one game at a time.

A game's cards then stay in the processor's first cache, which makes this several times as quick as
torch. The tests hold it to the plain form in `cards.py`. Everything is float32.
"""

from typing import NamedTuple

from canfield_agents.players.networks.matrices import (
    STRIP,
    add_product,
    aligned,
    aligned_copy,
    clear,
    load,
    minus,
    plus,
    store,
    where_positive,
)
from canfield_env.constants import DECK, SUITS
from canfield_env.engine.core.jit import compiled, inline, kernel
from canfield_env.engine.rules.state import Array

SOURCES = 5  # a card hears from below it in its suit, itself, above it, its children, its parents
_BELOW, _ITSELF, _ABOVE, _CHILDREN, _PARENTS = range(SOURCES)
# Two neighbours in the deck have one rank and one colour, and so the same children and parents.
PAIRS, _COLOURS = DECK // 2, 2


class Layers(NamedTuple):
    """The weights, or their gradients."""

    embedding: Array  # (entries + 1, width), with the bias last
    messages: Array  # (layers, SOURCES * width, width)
    biases: Array  # (layers, 1, width)


class Scratch(NamedTuple):
    """The memory of one game."""

    places: Array  # (DECK, entries + 1), with a column of ones for the bias
    chosen: Array  # (DECK, rows): which cards each row of the read-out sums
    pairs: Array  # (2, PAIRS, width)
    slopes: Array  # (2, DECK, width): of the cards, and of what they heard


def make_scratch(layers: Layers, rows: int) -> Scratch:
    entries, width = layers.embedding.shape
    shapes = (DECK, entries), (DECK, rows), (2, PAIRS, width)
    return Scratch(*(aligned(*shape) for shape in (*shapes, (2, DECK, width))))


@compiled
def _read(seen: Array, conditions: Array, scratch: Scratch) -> None:
    """`conditions` is (rows, 2): a row of the read-out sums the cards that have both entries."""
    entries = scratch.places.shape[1] - 1
    for card in range(DECK):
        for entry in range(entries):
            scratch.places[card, entry] = seen[card, entry]
        scratch.places[card, entries] = 1
    for row in range(len(conditions)):
        one, other = conditions[row, 0], conditions[row, 1]
        for card in range(DECK):
            scratch.chosen[card, row] = seen[card, one] * seen[card, other]


@inline
def _block(width: int, source: int) -> slice:
    """The rows of `messages` that are for one source."""
    return slice(source * width, (source + 1) * width)


@compiled
def _sum_pairs(cards: Array, sums: Array, swaps_colours: int) -> None:
    for pair in range(PAIRS):
        for at in range(0, cards.shape[1], STRIP):
            both = plus(load(cards, 2 * pair, at), load(cards, 2 * pair + 1, at))
            store(sums, pair ^ swaps_colours, at, both)


@compiled
def _add_messages(heard: Array, cards: Array, messages: Array, pairs: Array) -> None:
    """Each source but the card itself is a rank away, so its rows are the cards', shifted."""
    width = cards.shape[1]
    add_product(heard[SUITS:], cards[:-SUITS], messages[_block(width, _BELOW)])
    add_product(heard, cards, messages[_block(width, _ITSELF)])
    add_product(heard[:-SUITS], cards[SUITS:], messages[_block(width, _ABOVE)])
    sums, news = pairs[0], pairs[1]  # the news are for the other colour of a pair's rank
    _sum_pairs(cards, sums, 0)
    clear(news)
    add_product(news[_COLOURS:], sums[:-_COLOURS], messages[_block(width, _CHILDREN)])
    add_product(news[:-_COLOURS], sums[_COLOURS:], messages[_block(width, _PARENTS)])
    for card in range(DECK):
        for at in range(0, cards.shape[1], STRIP):
            store(heard, card, at, plus(load(heard, card, at), load(news, card // 2 ^ 1, at)))


@compiled
def pass_messages(
    before: Array, after: Array, messages: Array, bias: Array, pairs: Array, heard: Array
) -> None:
    """One residual step along the suits and the builds. `bias` has one row."""
    clear(heard)
    _add_messages(heard, before, messages, pairs)
    for at in range(0, heard.shape[1], STRIP):
        for card in range(DECK):
            news = plus(load(heard, card, at), load(bias, 0, at))
            store(after, card, at, plus(load(before, card, at), where_positive(news, news)))


@compiled
def pass_slopes(
    before: Array,
    after: Array,
    replies: Array,
    by_messages: Array,
    by_bias: Array,
    pairs: Array,
    slopes: Array,
) -> None:
    """Take `slopes[0]` from `after` back to `before`, and add to the two gradients."""
    by_cards, by_heard = slopes[0], slopes[1]
    for at in range(0, by_cards.shape[1], STRIP):
        total = load(by_bias, 0, at)
        for card in range(DECK):
            news = minus(load(after, card, at), load(before, card, at))
            slope = where_positive(news, load(by_cards, card, at))
            store(by_heard, card, at, slope)
            total = plus(total, slope)
        store(by_bias, 0, at, total)
    sums, by_news, width = pairs[0], pairs[1], before.shape[1]
    _sum_pairs(before, sums, 0)
    _sum_pairs(by_heard, by_news, 1)
    add_product(by_messages[_block(width, _BELOW)], before[:-SUITS].T, by_heard[SUITS:])
    add_product(by_messages[_block(width, _ITSELF)], before.T, by_heard)
    add_product(by_messages[_block(width, _ABOVE)], before[SUITS:].T, by_heard[:-SUITS])
    add_product(by_messages[_block(width, _CHILDREN)], sums[:-_COLOURS].T, by_news[_COLOURS:])
    add_product(by_messages[_block(width, _PARENTS)], sums[_COLOURS:].T, by_news[:-_COLOURS])
    _add_messages(by_cards, by_heard, replies, pairs)


def replies_to(messages: Array) -> Array:
    """What takes a slope back along the edges by which a message came.

    It is like `messages`, with its sources the other way round and each one's block transposed.
    """
    depth, _, width = messages.shape
    blocks = messages.reshape(depth, SOURCES, width, width)
    blocks = blocks[:, [_ABOVE, _ITSELF, _BELOW, _PARENTS, _CHILDREN]]
    return aligned_copy(blocks.swapaxes(2, 3)).reshape(messages.shape)


@kernel
def forward(
    seen: Array, conditions: Array, layers: Layers, scratch: Scratch, kept: Array, out: Array
) -> None:
    """Add each game's read-out to `out`, (n, rows, width).

    `kept` is (n, layers + 1, DECK, width), and takes the cards before and after each layer. If no
    gradient will be wanted, it may have room for only one game.
    """
    for game in range(len(seen)):
        cards, heard = kept[min(game, len(kept) - 1)], scratch.slopes[1]
        _read(seen[game], conditions, scratch)
        clear(cards[0])
        add_product(cards[0], scratch.places, layers.embedding)
        for layer in range(len(layers.messages)):
            messages, bias = layers.messages[layer], layers.biases[layer]
            pass_messages(cards[layer], cards[layer + 1], messages, bias, scratch.pairs, heard)
        add_product(out[game], scratch.chosen.T, cards[len(cards) - 1])


@kernel
def backward(
    seen: Array,
    conditions: Array,
    replies: Array,
    scratch: Scratch,
    kept: Array,
    slopes: Array,
    gradients: Layers,
) -> None:
    """Add to `gradients`, given the `slopes` of the read-outs and what `forward` kept."""
    by_cards = scratch.slopes[0]
    for game in range(len(seen)):
        _read(seen[game], conditions, scratch)
        clear(by_cards)
        add_product(by_cards, scratch.chosen, slopes[game])
        for layer in range(len(replies) - 1, -1, -1):
            pass_slopes(
                kept[game, layer],
                kept[game, layer + 1],
                replies[layer],
                gradients.messages[layer],
                gradients.biases[layer],
                scratch.pairs,
                scratch.slopes,
            )
        add_product(gradients.embedding, scratch.places.T, by_cards)
