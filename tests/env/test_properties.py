"""What holds in every game, under all rules."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from canfield_env import (
    CanfieldEnv,
    CanfieldVectorEnv,
    Deal,
    Game,
    Games,
    Rules,
    encode,
    split_piles,
)
from tests.helpers import ALL_RULES, DECK, OBSERVATIONS, random_legal, wander
from tests.soak import soak

SCORES = ("is_success", "foundation_cards", "points", "money", "outcome", "deal_number")
HIGH = CanfieldEnv(observation="piles").observation_space.high
rules = st.sampled_from(ALL_RULES)
deals = st.integers(0, 2**63 - 1)
seeds = st.integers(0, 2**32)
games = st.builds(
    lambda deal, rules, seed, steps: wander(Game(deal, rules), np.random.default_rng(seed), steps),
    deals, rules, seeds, st.integers(0, 120),
)  # fmt: skip


@given(games)
def test_there_are_always_52_cards(game):
    piles = [game.reserve, game.waste, game.stock, *game.columns, *game.foundations.values()]
    assert sorted(card for pile in piles for card in pile) == sorted(DECK)


@given(deals, rules, st.sampled_from([min, max, lambda moves: moves[len(moves) // 2]]))
def test_every_game_ends_even_under_a_stubborn_policy(deal, rules, policy):
    game = Game(deal, rules)
    for _ in range(99 * (3 * 34 + 32 + 40)):  # progress, and the most steps between two
        if game.is_over:
            break
        game.play(policy(game.legal_moves()))
    assert game.is_over


@given(seeds, rules, st.sampled_from(["cards", "win", "money"]), st.booleans())
def test_rewards_add_up_to_the_final_score(seed, rules, reward, auto_draw):
    env, rng = CanfieldEnv(rules, "piles", reward, auto_draw), np.random.default_rng(seed)
    (_, info), total, ended = env.reset(seed=seed), 0, False
    while not ended:
        assert info.keys() >= {"action_mask", "illegal_action"}
        assert info.keys().isdisjoint(SCORES)
        _, gained, ended, _, info = env.step(random_legal(rng, info["action_mask"]))
        total += gained
    scores = {
        "cards": info["foundation_cards"] - 1,
        "win": info["is_success"],
        "money": info["money"],
    }
    assert total == scores[reward]


def trace(deal, rules, observation, actions):
    env = CanfieldEnv(rules, observation, "money", render_mode="ansi")
    shown = [env.reset(options={"deal": str(deal)}), env.render()]
    for action in actions:
        shown += [env.step(action), env.render()]
    return shown


@settings(max_examples=60)
@given(deals, rules, seeds, st.integers(0, 60), st.sampled_from(OBSERVATIONS))
def test_reshuffling_unseen_cards_changes_nothing_shown(number, rules, seed, steps, observation):
    game, rng, actions = Game(number, rules), np.random.default_rng(seed), []
    while len(actions) < steps and not game.is_over:
        actions.append(int(rng.choice(game.legal_moves())))
        game.play(actions[-1])
    parts = split_piles(game.observe())
    held = zip(game.reserve + game.waste + game.stock[::-1], [
        *parts.reserve[: len(game.reserve)], *parts.talon
    ], strict=False)  # fmt: skip
    unseen = [name for name, code in held if code == 53]
    swap = dict(zip(unseen, rng.permutation(unseen).tolist(), strict=True))
    deal = Deal.from_number(number)
    other = Deal(tuple(swap.get(card, card) for card in deal.cards))
    np.testing.assert_equal(*(trace(each, rules, observation, actions) for each in (deal, other)))


@given(games, seeds)
def test_piles_rebuilds_the_game(game, seed):
    piles = game.observe()
    rebuilt = Game.from_piles(piles, game.rules, seed)
    assert (rebuilt.legal_moves(), rebuilt.outcome) == (game.legal_moves(), game.outcome)
    assert sorted(rebuilt.reserve + rebuilt.waste + rebuilt.stock) == sorted(
        game.reserve + game.waste + game.stock
    )
    np.testing.assert_array_equal(rebuilt.observe(), piles)
    if game.rules.visibility == "all":
        assert rebuilt.key() == game.key()


@given(games, st.sampled_from(OBSERVATIONS))
def test_observations_are_functions_of_piles_and_stay_in_their_space(game, observation):
    seen = game.observe(observation)
    np.testing.assert_array_equal(encode(game.observe(), game.rules, observation), seen)
    assert seen in CanfieldEnv(game.rules, observation).observation_space


@settings(max_examples=400)
@given(games, st.lists(st.tuples(st.integers(0, 108), st.integers(0, 53)), min_size=1, max_size=3))
def test_tampered_piles_are_refused_or_are_a_sound_game(game, edits):
    piles = game.observe()
    for index, value in edits:
        piles[index] = value % (int(HIGH[index]) + 1)
    try:
        rebuilt = Game.from_piles(piles, game.rules, 0)
    except ValueError as error:
        assert "not a possible game" in str(error)
    else:
        np.testing.assert_array_equal(rebuilt.observe(), piles)
        test_there_are_always_52_cards.hypothesis.inner_test(
            wander(rebuilt, np.random.default_rng(0), 50)
        )


def test_from_piles_shuffles_evenly():
    piles, rng = Game(0).observe(), np.random.default_rng(0)
    firsts = [Game.from_piles(piles, "classic", rng).stock[-1] for _ in range(4600)]
    counts = np.unique(firsts, return_counts=True)[1]
    assert len(counts) == 46
    assert counts == pytest.approx(100, abs=45)


@pytest.mark.processor
def test_quick_draw_of_numbered_deals_plays_as_the_plain_rules_do():
    rng, ends = np.random.default_rng(0), set()
    for moves, draw in itertools.product(("none", "whole", "runs"), (1, 2, 3)):
        rules = Rules(moves, draw=draw)
        envs, games = CanfieldVectorEnv(300, rules, "piles"), Games(range(300), rules)
        piles, info = envs.reset(options={"deal": range(300)})
        while (running := ~games.is_over).any():
            actions = random_legal(rng, info["action_mask"])
            games.play(actions)
            piles, *_, info = envs.step(actions)
            np.testing.assert_array_equal(piles[running], games.observe()[running])
            np.testing.assert_array_equal(info["action_mask"][running], games.masks()[running])
        ends |= set(games.outcome)
    assert len(ends) == 3


@pytest.mark.parametrize("actions", ["piles", "cards"])
def test_invariants_hold_in_the_vector_env(actions):
    assert sum(soak(rules, 16, 100, 0, actions) for rules in ALL_RULES[::7]) > 200
