import copy
import pickle

import numpy as np
import pytest

from canfield_env import Game, action_name, card_name, encode, split_piles
from tests.helpers import dealt, play


def test_illegal_move_raises_and_changes_nothing():
    game = dealt()
    key = game.key()
    with pytest.raises(
        ValueError, match=r"action 1 \(waste to foundation\) is illegal.*0 \(draw\)"
    ):
        game.play(1)
    assert game.key() == key


@pytest.mark.parametrize(
    "clone", [Game.copy, copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_copies_are_equal_and_independent(clone):
    game = Game(3)
    other = clone(game)
    assert {other.key()} == {game.key()}
    other.play(0)
    assert (game.waste, len(other.waste)) == ((), 3)


def test_two_ways_to_one_position_have_one_key():
    moves = ("reserve to foundation", "draw")
    assert play(dealt(reserve="AH"), *moves).key() == play(dealt(reserve="AH"), *moves[::-1]).key()


def test_parts_of_a_batch_keep_its_axis():
    parts = split_piles(np.stack([dealt(base="9D", columns="9S TH").observe()] * 5))
    assert (parts.columns.shape, parts.base.shape) == ((5, 4, 13), (5,))
    assert [card_name(card, parts.base[0]) for card in parts.columns[0, :2, 0]] == ["9S", "TH"]


def edited(**entries):
    piles = dealt(columns="2C 3C 4C 5C").observe()
    for index, value in entries.items():
        piles[int(index[1:])] = value
    return piles


@pytest.mark.parametrize(
    ("piles", "cause"),
    [
        (np.zeros(5, int), r"shape \(109,\)"),
        (None, "shape"),
        (edited().astype(float), "integers, not float64"),
        (edited().astype(int) - 1, "must be 0 to"),
        (edited(_0=200), "entry 0"),
        (edited(_3=52), "gap"),
        (edited(_14=4), "not one face-up run"),
        (edited(_13=53), "not one face-up run"),
        (edited(_26=4), "twice"),
        (edited(_98=52), "52 cards"),
        (edited(_12=53), "marked as unseen"),
        (edited(_106=2), "counters"),
        (edited(_108=1), "outcome"),
    ],
)
def test_array_that_is_no_game_is_refused_with_the_cause(piles, cause):
    for use in (Game.from_piles, lambda piles: encode(piles, "classic")):
        with pytest.raises(ValueError, match=cause):
            use(piles)


@pytest.mark.parametrize("action", [-1, 75, 1.0, "0", None, True])
def test_only_action_ids_have_names(action):
    with pytest.raises(ValueError, match="action must be an integer from 0 to 74"):
        action_name(action)
