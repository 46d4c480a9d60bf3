import pickle

import numpy as np
import pytest

from canfield_env import Game, Games, Rules
from tests.helpers import ALL_RULES, OBSERVATIONS, mask_of, random_legal


def keys(games):
    return [game.key() for game in games]


@pytest.mark.processor
def test_each_row_plays_as_a_game_does():
    rng = np.random.default_rng(0)
    for rules in ALL_RULES[::11]:
        games, singles = Games(range(6), rules), [Game(deal, rules) for deal in range(6)]
        while not games.is_over.all():
            np.testing.assert_array_equal(games.masks(), [mask_of(game) for game in singles])
            actions = np.where(games.is_over, 999, random_legal(rng, games.masks()))
            before, gains = games.foundation_cards, games.play(actions)
            for game, action in zip(singles, actions, strict=True):
                if not game.is_over:
                    game.play(action)
            assert (before + gains).tolist() == [game.foundation_cards for game in singles]
        assert games.outcome.tolist() == [game.outcome for game in singles]
        for name in OBSERVATIONS:
            np.testing.assert_array_equal(games.observe(name), [g.observe(name) for g in singles])


@pytest.mark.parametrize(
    "index", [slice(1, None, 2), [3, 3, -1], np.array([True, False, True, False]), np.zeros(0, int)]
)
def test_any_index_gives_a_copy_and_takes_an_assignment(index):
    games, numbers = Games(range(4)), np.arange(4)[index]
    chosen = games[index]
    assert keys(chosen) == [Game(number).key() for number in numbers]
    chosen.play([0] * len(chosen))
    assert keys(games) == keys(Games(range(4)))
    games[index] = chosen
    assert [len(game.waste) for game in games] == [3 * (row in numbers) for row in range(4)]


def test_one_game_is_a_game_and_fills_many_slots():
    games = Games(range(3))
    games[:2] = games[np.int64(-1)]
    assert keys(pickle.loads(pickle.dumps(games))) == [Game(2).key()] * 3


def test_reshuffling_changes_only_unseen_cards_and_repeats_with_its_seed():
    games = Games([7] * 5)
    games.play([0] * 5)
    piles = games.observe()
    games.reshuffle(np.random.default_rng(0))
    np.testing.assert_array_equal(games.observe(), piles)
    assert len(set(keys(games))) == 5
    assert keys(Games.from_piles(piles, "classic", 0)) == keys(games)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda games: games.play([0, 0, 1]),
            r"row 2: action 1 \(waste to foundation\) is illegal",
        ),
        (lambda games: games.play([0, 64, 0]), "row 1 must be an integer from 0 to 26"),
        (lambda games: games.play([0, -1, 0]), "row 1"),
        (lambda games: games.play([0, 0]), r"shape \(3,\)"),
        (lambda games: games.play([0.0] * 3), "integers"),
        (lambda games: games.reshuffle("x"), "rng"),
        (lambda games: games.observe("pixels"), "observation"),
        (lambda games: games.__setitem__(slice(3), games[:2]), "chooses 3 games, but 2"),
        (lambda games: games.__setitem__(0, Game(0, "casino")), "under casino"),
        (lambda games: games.__setitem__([0, 7], games[1:]), "index 7"),
        (lambda games: games[[[0]]], "list of games"),
        (lambda games: Games.from_piles(games.observe()[0]), "a row for each game"),
        (lambda games: Games.from_piles(games.observe() * [[1], [0], [1]]), "row 1"),
        (lambda games: Games.from_piles(games.observe() + np.array([[0], [0], [99]])), "row 2"),
        (lambda games: Games([0, 1, -5]), "row 2"),
    ],
)
def test_bad_call_names_its_cause_and_changes_no_game(call, cause):
    games = Games(range(3))
    with pytest.raises((ValueError, IndexError), match=cause):
        call(games)
    assert keys(games) == keys(Games(range(3)))


@pytest.mark.parametrize("actions", ["piles", "cards"])
def test_keys_are_equal_just_for_games_that_look_alike(actions):
    games, rng = Games([7, 7, 7, 8], actions=actions), np.random.default_rng(0)
    first = games.keys()
    games.reshuffle(rng)
    assert len(set(keys(games))) == 4
    assert games.keys().tolist() == first.tolist()
    assert np.unique(first, return_counts=True)[1].tolist() in ([1, 3], [3, 1])
    games, looks = Games([7] * 40 + [8] * 40, actions=actions), {}
    while not games.is_over.all():
        for key, piles in zip(games.keys(), games.observe(), strict=True):
            assert looks.setdefault(key, piles.tobytes()) == piles.tobytes()
        games.play(random_legal(rng, games.masks()))
    assert len(set(looks.values())) == len(looks) > 100


@pytest.mark.parametrize(("visibility", "drawn"), [("top", 1), ("fan", 3)])
def test_unseen_counts_down_as_cards_turn_up(visibility, drawn):
    games = Games(range(3), Rules(visibility=visibility))
    assert games.unseen.tolist() == [46] * 3
    games.play([0] * 3)
    assert games.unseen.tolist() == [46 - drawn] * 3
    assert Games([0], Rules(visibility="all")).unseen.tolist() == [0]


def test_games_are_joined_in_order_as_a_copy():
    first = Games([0, 1])
    joined = Games.from_games([first, Game(2), first[:0], Games([3])], "cards")
    assert (keys(joined), joined.actions) == (keys(Games(range(4), actions="cards")), "cards")
    assert keys(first) == keys(Games([0, 1]))
    for parts, cause in (
        ([], "at least one"),
        ([first, Game(0, "casino")], "casino"),
        ([3], "Game"),
    ):
        with pytest.raises(ValueError, match=cause):
            Games.from_games(parts)
