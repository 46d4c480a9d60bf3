"""The network of `networks/moves.py` again, in JAX, where no shape may depend on the data."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from canfield_agents.players.networks import move_layout as layout
from canfield_env import constants as c
from canfield_env.constants import CARD_ACTIONS, COLUMNS, DECK, RANKS, SUITS, TALON, TARGETS
from canfield_env.engine.observe import card_rows as entry

Arrays = Mapping[str, Array]

SHAPE = DECK, entry.WIDTH_WITH_MOVES
_USUAL_MOVES = 7  # a game has four or five on average
_LOWER_PARENT = np.array([min(parents, default=DECK) for parents in c.PARENTS], np.int32)
_CARDS, _SLOTS = np.arange(DECK, dtype=np.int32), np.arange(TALON, dtype=np.int32)
_RELATIVES, _CHILDREN, _PARENTS = 5, 3, 4  # how many a card has, and two places among them
# A spot is a pile and a place in one number. The reserve's top has its own, under every column.
_SPOTS, _REFILL = TALON + 1, -2


# Multiplied with a row for each place of the talon, these sum those before each place; and those
# from each place on that are alike with it modulo 3, which is none for three places past the end.
_BEFORE = (_SLOTS[:, None] > _SLOTS).astype(np.float32)
_AHEAD = _SLOTS - np.arange(TALON + 3)[:, None]
_THIRD_FROM = ((_AHEAD >= 0) & (_AHEAD % 3 == 0)).astype(np.float32)


class _Places(NamedTuple):
    """Where the cards lie."""

    pile: Array  # (n, 52): the entry that marks it, where IN_STOCK stands for all of the talon
    place: Array  # (n, 52): from the bottom
    card_at: Array  # (n, 34): at each place of the talon, or DECK if none is known
    unseen: Array  # (n, 34): 1 at those places that hold an unseen card


def shapes(width: int, layers: int, hidden: int) -> dict[str, tuple[int, ...]]:
    """Those of the torch module's `state_dict`."""
    found: dict[str, tuple[int, ...]] = {"embedding": (layout.CARD_INPUTS, width)}
    for name, sources in (("talon", layout.TALON_SOURCES), ("suit", _RELATIVES)):
        found[f"{name}_weights"] = layers, sources * width, width
        found[f"{name}_biases"] = layers, 1, width
    linear = {
        "table": (2 * hidden, layout.TABLE_SCALES.size * width + layout.TABLE_FACTS),
        "context": (hidden, 2 * hidden),
        "move": (hidden, layout.MOVE_SCALES.size * width + layout.MOVE_FACTS),
        "critic": (hidden, 2 * hidden),
        "value": (1, hidden),
    }
    for name, shape in linear.items():
        found[f"{name}.weight"], found[f"{name}.bias"] = shape, shape[:1]
    return found | {"score.weight": (1, hidden)}


def new_arrays(key: Array, width: int, layers: int, hidden: int) -> dict[str, Array]:
    """Uniform within one over the root of a layer's inputs, or twice that for the first."""
    every, arrays = shapes(width, layers, hidden), {}
    # One draw for all, since each draw takes as long to compile as a layer.
    ends = np.cumsum([math.prod(shape) for shape in every.values()])
    numbers = jnp.split(jax.random.uniform(key, (ends[-1],), jnp.float32, -1, 1), ends[:-1])
    for (name, shape), own in zip(every.items(), numbers, strict=True):
        layer, is_linear, _ = name.partition(".")
        inputs = every[f"{layer}.weight"][1] if is_linear else shape[-2]
        gain = 0 if name.endswith("_biases") else 2 if name == "embedding" else 1
        arrays[name] = own.reshape(shape) * (gain / math.sqrt(inputs))
    return arrays


def forward(arrays: Arrays, seen: Array) -> tuple[Array, Array]:
    """(n, 52, 32) -> logits (n, 209), values (n,). A masked move's logit is 0."""
    places = _places(seen)
    slot_of = jnp.where(places.pile == entry.IN_STOCK, places.place, TALON)
    cards = _card_inputs(seen) @ arrays["embedding"]
    for layer in range(len(arrays["talon_weights"])):
        talon = _rows(cards, places.card_at)
        padded = jnp.pad(talon, ((0, 0), (1, 1), (0, 0)))
        earlier = _BEFORE * layout.EARLIER_SCALE @ talon
        inbox = jnp.concatenate([padded[:, :-2], talon, padded[:, 2:], earlier], -1)
        cards += _rows(_heard(arrays, "talon", layer, inbox), slot_of)
        cards += _heard(arrays, "suit", layer, _relatives(cards))
    tables = jax.nn.relu(_linear(arrays, "table", _read_tables(seen, cards, places)))
    values = _linear(arrays, "value", jax.nn.relu(_linear(arrays, "critic", tables)))
    context = _linear(arrays, "context", tables)
    read_moves = _reader_of_moves(seen, cards, places)

    def score(games: Array, actions: Array) -> Array:
        hidden = _linear(arrays, "move", read_moves(games, actions)) + context[games]
        return jax.nn.relu(hidden) @ arrays["score.weight"][0]

    is_legal = seen[..., entry.MASK : entry.IN_REACH].reshape(len(seen), -1) != 0
    is_scored = jnp.pad(is_legal, ((0, 0), (1, 0)), constant_values=True)  # the look always is
    return _scored_where(is_scored, score), values[:, 0]


def _rows(rows: Array, indices: Array) -> Array:
    """Of each game, the rows at these indices; zeros for an index past the end."""

    def pick(own: Array, at: Array) -> Array:
        return own.at[at].get(mode="fill", fill_value=0)

    return jax.vmap(pick)(rows, indices)


def _heard(arrays: Arrays, source: str, layer: int, inbox: Array) -> Array:
    weights, biases = arrays[f"{source}_weights"][layer], arrays[f"{source}_biases"][layer]
    return jax.nn.relu(inbox @ weights + biases)


def _linear(arrays: Arrays, name: str, inputs: Array) -> Array:
    return inputs @ arrays[f"{name}.weight"].T + arrays[f"{name}.bias"]


def _scored_where(is_scored: Array, score: Callable[[Array, Array], Array]) -> Array:
    """`score(games, actions)` for the legal moves alone, which are about one in fifty.

    The moves of all games form one list. Its first piece holds as many as a batch usually has, and
    further pieces are scored only if it goes on. So no move is ever left out.
    """
    size, ends = _USUAL_MOVES * len(is_scored), is_scored.ravel().cumsum(dtype=jnp.int32)

    def score_piece(logits: Array, first: Array) -> Array:
        moves = jnp.searchsorted(ends, first + jnp.arange(1, size + 1, dtype=jnp.int32))
        scores = score(*jnp.divmod(moves % ends.size, CARD_ACTIONS))
        return logits.at[moves].add(scores, mode="drop")

    def if_any_from(first: Array, work: Callable[[Array, Array], Array], logits: Array) -> Array:
        """Without the checkpoint, a gradient would keep the inner arrays of skipped work too."""
        result: Array = jax.lax.cond(
            first < ends[-1], jax.checkpoint(work), lambda same, _: same, logits, first
        )
        return result

    def score_the_rest(logits: Array, start: Array) -> Array:
        def one(piece: Array, logits: Array) -> Array:
            return if_any_from(start + size * piece, score_piece, logits)

        result: Array = jax.lax.fori_loop(
            0, (CARD_ACTIONS - 1) // _USUAL_MOVES, jax.checkpoint(one), logits
        )
        return result

    logits = score_piece(jnp.zeros(ends.size, jnp.float32), jnp.int32(0))
    return if_any_from(jnp.int32(size), score_the_rest, logits).reshape(is_scored.shape)


def _counter(seen: Array, index: int, most: int) -> Array:
    return (seen[:, 0, index] * most).round().astype(jnp.int32)


def _in_columns(seen: Array) -> Array:
    return functools.reduce(jnp.add, (seen[..., entry.IN_COLUMN + each] for each in range(COLUMNS)))


def _places(seen: Array) -> _Places:
    in_talon = seen[..., entry.IN_WASTE] + seen[..., entry.IN_STOCK] > 0
    place = (seen[..., entry.PLACE] * jnp.where(in_talon, TALON - 1, RANKS - 1)).round()
    pile = functools.reduce(jnp.add, (each * seen[..., each] for each in range(entry.IS_TOP)))
    pile, place = (
        jnp.where(in_talon, entry.IN_STOCK, pile).astype(jnp.int32),
        place.astype(jnp.int32),
    )
    card_at = jax.vmap(
        lambda slots: jnp.full(TALON, DECK, jnp.int32).at[slots].set(_CARDS, mode="drop")
    )(jnp.where(in_talon, place, TALON))
    in_play = _counter(seen, layout.TALON_SIZE, TALON)[:, None] > _SLOTS
    return _Places(pile, place, card_at, (in_play & (card_at == DECK)).astype(seen.dtype))


def _by_thirds(talon: Array) -> Array:
    """(n, 34) -> (n, 3): the sums over the places that are alike modulo 3."""
    return jnp.matmul(talon, _THIRD_FROM[:3].T)


def _card_inputs(seen: Array) -> Array:
    """Where each card lies and how it can move, but not in which column or onto which suit."""
    up, is_top = seen[..., entry.IN_FOUNDATION], seen[..., entry.IS_TOP]
    reserve_top = seen[..., entry.IN_RESERVE] * is_top
    same_suit = _CARDS[:, None] % SUITS == _CARDS % SUITS
    fits = [
        jnp.pad(up[:, :-SUITS], ((0, 0), (SUITS, 0)), constant_values=1) * (1 - up),
        _relatives((_in_columns(seen) * is_top)[..., None])[..., _PARENTS],
        _relatives((reserve_top + seen[..., entry.IS_BOTTOM])[..., None])[..., _CHILDREN],
        reserve_top @ np.tril(same_suit, -1).astype(np.float32) * (1 - up),
    ]
    added = [
        seen[..., layout.UP],
        seen[..., layout.ONTO_LOWER] + seen[..., layout.ONTO_HIGHER],
        seen[..., layout.INTO_SPACE],
        seen[..., entry.IN_REACH],
        *(jnp.minimum(each, 1) for each in fits),
    ]
    parts = [
        seen[..., : entry.IN_COLUMN],
        _in_columns(seen)[..., None],
        seen[..., entry.IS_TOP : entry.COUNTERS],
        jnp.stack(added, -1),
    ]
    return jnp.concatenate(parts, -1)


def _relatives(cards: Array) -> Array:
    """Side by side: the card below in its suit, itself, the one above, children and parents."""
    by_rank = cards.reshape(len(cards), RANKS, SUITS, -1)
    padded = jnp.pad(by_rank, ((0, 0), (1, 1), (0, 0), (0, 0)))
    by_colour = padded[:, :, ::2] + padded[:, :, 1::2]
    others = jnp.repeat(by_colour[:, :, ::-1], 2, 2)
    parts = [padded[:, :-2], by_rank, padded[:, 2:], others[:, :-2], others[:, 2:]]
    return jnp.concatenate(parts, -1).reshape(len(cards), DECK, -1)


def _read_tables(seen: Array, cards: Array, places: _Places) -> Array:
    """Sums over groups of cards, and then the table's counters."""
    groups = [
        seen[..., entry.IN_RESERVE] * seen[..., entry.IS_TOP],
        _in_columns(seen) * seen[..., entry.IS_TOP],
        seen[..., entry.IS_BOTTOM],
        *(seen[..., entry.PLACE_MOD_3 + third] for third in range(3)),
        seen[..., entry.IN_REACH],
        seen[..., entry.IS_UNSEEN],
    ]
    passes = _counter(seen, layout.PASSES, layout.MOST_PASSES)
    sizes = (_counter(seen, pile, TALON) for pile in (layout.TALON_SIZE, layout.WASTE_SIZE))
    facts = [
        seen[:, 0, np.array(layout.COUNTERS_AS_GIVEN)],
        jnp.minimum(passes, layout.PASSES_TOLD_APART)[:, None] / layout.PASSES_TOLD_APART,
        seen[..., entry.IN_FOUNDATION].sum(1, keepdims=True) / DECK,
        _by_thirds(places.unseen) * layout.UNSEEN_SCALE,
        *(size[:, None] % 3 == np.arange(3) for size in sizes),
    ]
    sums = (jnp.stack(groups, 1) @ cards) * layout.TABLE_SCALES.T
    return jnp.hstack([sums.reshape(len(seen), -1), *facts], dtype=cards.dtype)


def _reader_of_moves(seen: Array, cards: Array, places: _Places) -> Callable[[Array, Array], Array]:
    """Gives `read(games, actions)`: the cards that each move concerns, and facts about it.

    Playing a talon card shifts the later ones by a place, which decides what the next pass shows.
    So those are summed by their place modulo 3. Such sums are made once for each game, and a move
    only looks them up.
    """
    talon, in_reach = _rows(cards, places.card_at), _rows(seen[..., entry.IN_REACH], places.card_at)
    third_from, in_reach_before = _THIRD_FROM @ talon, _BEFORE @ (talon * in_reach[..., None])
    unseen_from = places.unseen @ _THIRD_FROM.T
    unseen_before = (places.unseen * (_SLOTS % 3 == 2)) @ _BEFORE.T
    is_top, is_bottom = seen[..., entry.IS_TOP] > 0, seen[..., entry.IS_BOTTOM] > 0
    takes_a_pass = (seen[..., entry.IN_WASTE] > 0) & ~is_top
    is_reserve_top = (seen[..., entry.IN_RESERVE] > 0) & is_top
    spots = jnp.where(is_reserve_top, _REFILL, places.pile * _SPOTS + places.place)

    def read(games: Array, actions: Array) -> Array:
        games, is_move = games[:, None], actions[:, None] != c.LOOK
        card, target = jnp.divmod(actions[:, None] - 1, TARGETS)
        pile, place = places.pile[games, card] * is_move, places.place[games, card] * is_move
        from_talon = pile == entry.IN_STOCK
        is_onto = is_move & ((target == c.ON_LOWER) | (target == c.ON_HIGHER))
        parent = jnp.asarray(_LOWER_PARENT)[card] + target - c.ON_LOWER
        under = jnp.where(is_move & is_bottom[games, card], _REFILL, pile * _SPOTS + place - 1)
        is_uncovered = spots[games[:, 0]] == under
        uncovered = (is_uncovered * _CARDS).sum(1, keepdims=True)
        uncovers = is_uncovered.any(1, keepdims=True)
        later = place + 1 + (np.arange(3, dtype=np.int32) - place - 1) % 3  # the next of each third
        is_there = jnp.hstack([is_move, is_onto, uncovers])
        rows = [
            cards[games, jnp.hstack([card, parent, uncovered])] * is_there[..., None],
            third_from[games, later] * from_talon[..., None],
            in_reach_before[games, place] * from_talon[..., None],
        ]
        facts = [
            ~is_move,
            is_move & (target == c.UP),
            is_onto,
            is_move & (target == c.INTO_SPACE),
            unseen_from[games, later] * from_talon * layout.UNSEEN_SCALE,
            unseen_before[games, place] * from_talon * layout.UNSEEN_SCALE,
            (place > 0) & ~uncovers,  # it uncovers an unseen card
            is_move & takes_a_pass[games, card],
        ]
        sums = jnp.concatenate(rows, 1) * layout.MOVE_SCALES.T
        return jnp.hstack([sums.reshape(len(actions), -1), *facts], dtype=cards.dtype)

    return read
