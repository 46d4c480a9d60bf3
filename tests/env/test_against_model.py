"""The env against the independent model, step by step."""

import collections
import dataclasses

import numpy as np
import pytest

from canfield_env import CanfieldEnv, Deal, Payout, card_name, solve, split_piles
from tests.helpers import ALL_RULES
from tests.model import Model

REWARDS = ("cards", "win", "money")


def total_reward(model, reward):
    return {"cards": model.cards_up() - 1, "win": model.outcome == "won", "money": model.money()}[
        reward
    ]


def assert_same_piles(observation, model):
    parts = split_piles(observation)
    ours = [parts.reserve, parts.talon, *parts.columns]
    theirs = [model.reserve, model.waste + model.stock[::-1], *model.columns]
    for pile, expected in zip(ours, theirs, strict=True):
        names = [card_name(card, parts.base) for card in pile.tolist() if card != 52]
        assert names == [card if card in model.seen else "??" for card in expected]
    assert parts.foundations.tolist() == [len(pile) for pile in model.foundations.values()]
    assert [int(each) for each in parts[5:9]] == [
        len(model.waste), model.pass_number - 1, model.turnovers, model.part_moves
    ]  # fmt: skip


def compare_one_game(rules, number, reward, auto_draw, guide, rng):
    """Follow the guide's actions, then random ones. Gives the model at the end, and the steps."""
    env = CanfieldEnv(rules, "piles", reward, auto_draw, on_illegal="raise")
    model = Model(Deal.from_number(number).cards, rules)

    def draw_while_forced():
        while auto_draw and model.outcome == "playing" and model.legal() == [0]:
            model.play(0)

    observation, info = env.reset(options={"deal": number})
    draw_while_forced()
    paid, steps, terminated = 0, 0, False
    while not terminated:
        options = model.legal()
        assert np.flatnonzero(info["action_mask"]).tolist() == options
        action = guide[steps] if steps < len(guide) else int(rng.choice(options))
        observation, gained, terminated, truncated, info = env.step(action)
        if model.outcome == "playing":
            model.play(action)
            draw_while_forced()
        assert gained == total_reward(model, reward) - paid
        assert (terminated, truncated) == (model.outcome != "playing", False)
        if steps % 4 == 0 or terminated:
            assert_same_piles(observation, model)
        paid, steps = paid + gained, steps + 1
    assert info["outcome"].name.lower() == model.outcome
    assert (info["foundation_cards"], info["money"]) == (model.cards_up(), model.money())
    assert (info["points"], info["is_success"]) == (5 * model.cards_up(), model.outcome == "won")
    return model, steps


@pytest.mark.parametrize(
    "share", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3, 4))]
)
def test_masks_rewards_and_ends_equal_the_models(share):
    """Each fifth of the games has every combination of the rules."""
    rng, steps, bases, outcomes = np.random.default_rng(0), 0, set(), collections.Counter()
    for number in range(share, 8 * len(ALL_RULES), 5):
        turn, index = divmod(number, len(ALL_RULES))
        payout = Payout(50, 5, 2500) if number % 2 else Payout(52, 1.5)
        rules = dataclasses.replace(ALL_RULES[index], payout=payout)
        # Random play seldom gets far, so some games follow a winning line, to its end or part way.
        line = solve(number, rules, max_nodes=2000).moves if turn < 5 else ()
        guide = line if turn < 2 else line[: rng.integers(len(line) + 1)]
        model, played = compare_one_game(rules, number, REWARDS[turn % 3], turn > 5, guide, rng)
        steps += played
        bases.add(model.base)
        outcomes[model.outcome] += 1
    assert steps >= 19_000
    assert len(bases) == 13
    assert min(outcomes[name] for name in ("won", "stuck", "stalled")) >= 4
