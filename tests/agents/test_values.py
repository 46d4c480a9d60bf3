"""A policy's probabilities and values."""

import dataclasses

import gymnasium
import numpy as np
import pytest
import torch

from canfield_agents import evaluate, load
from canfield_agents.players.weights import Weights
from canfield_env import VALIDATION_DEALS, Games
from canfield_train import MovesNetwork, save_policy
from tests.helpers import DATA, random_legal, run_python

CARDS_RUN = DATA / "release-2.0/cards-run"


def moves_network(**keywords):
    env = gymnasium.make("CanfieldMoves-v0")
    torch.manual_seed(0)
    return MovesNetwork(env.observation_space, env.action_space, **keywords)


def positions(agent, steps=12):
    """Observations and masks of running games, from several stages."""
    games, rng, stages = Games(range(8), agent.rules, agent.actions), np.random.default_rng(0), []
    for _ in range(steps):
        stages.append(games[~games.is_over])
        games.play(random_legal(rng, games.masks()))
    games = Games.from_games(stages, agent.actions)
    return games.observe(agent.observation), games.masks()


@pytest.mark.parametrize("width", [16, 5])
def test_probabilities_and_values_are_the_networks_without_its_reward_scale(width, tmp_path):
    network, keywords = moves_network(width=width, hidden=20), {"width": width, "hidden": 20}
    path = tmp_path / "mine.npz"
    save_policy(network, path, "cards", actions="cards", policy_kwargs=keywords, reward_scale=0.25)
    agent = load(path)
    seen, masks = positions(agent)
    with torch.no_grad():
        logits, values = network(torch.tensor(seen))
    expected = logits.masked_fill(~torch.tensor(masks), -np.inf).softmax(1)
    np.testing.assert_allclose(agent.probabilities(seen, masks), expected, atol=1e-5)
    np.testing.assert_allclose(agent.state_values(seen), 4 * values[:, 0], atol=1e-4)


@pytest.mark.parametrize("name", ["ppo", "ppo-cards", DATA / "release-1.2/runs/lstm"])
def test_agent_plays_its_likeliest_action_and_asking_changes_nothing(name):
    agent, unasked = load(name), load(name)
    games = Games(range(16), agent.rules, agent.actions)
    for _ in range(10):
        given = games.observe(agent.observation), games.masks()
        chances = agent.probabilities(*given)
        np.testing.assert_array_equal(agent.probabilities(*given), chances)
        np.testing.assert_allclose(chances.sum(axis=1), 1)
        assert not chances[~games.masks()].any()
        actions = agent.act(*given)
        assert actions.tolist() == chances.argmax(axis=1).tolist() == unasked.act(*given).tolist()
        games.play(actions)


@pytest.mark.slow
def test_mean_first_value_is_within_a_card_of_what_the_sampling_policy_scores():
    deals = VALIDATION_DEALS[:3000]
    scored = evaluate("ppo-cards", deals=deals, deterministic=False).foundation_cards - 1
    values = load("ppo-cards").state_values(Games(deals, actions="cards").observe("cards"))
    assert values.mean() == pytest.approx(scored.mean(), abs=1)


def test_finished_game_has_no_reward_to_come():
    agent, games = load("ppo-cards"), Games(range(8), actions="cards")
    while not games.is_over.all():
        assert (agent.state_values(games.observe("cards")) == 0).tolist() == games.is_over.tolist()
        games.play(games.masks().argmax(axis=1))
    assert agent.state_values(games.observe("cards")).tolist() == [0] * 8
    assert agent.state_values(games[:0].observe("cards")).shape == (0,)


@pytest.mark.processor
@pytest.mark.parametrize("name", ["ppo-cards", CARDS_RUN])
def test_position_gets_the_same_numbers_in_any_batch(name):
    agent = load(name)
    seen, masks = positions(agent)
    chances, values = agent.probabilities(seen, masks), agent.state_values(seen)
    for rows in (slice(5, 6), slice(3, 10), slice(None, None, -1)):
        np.testing.assert_array_equal(agent.probabilities(seen[rows], masks[rows]), chances[rows])
        np.testing.assert_array_equal(agent.state_values(seen[rows]), values[rows])


def test_weights_without_a_fair_critic_say_why(tmp_path):
    weights = Weights.load(CARDS_RUN / "weights.npz")
    training = {"settings": weights.training["settings"] | {"privileged": True}}
    dataclasses.replace(weights, training=training).save(tmp_path / "privileged.npz")
    save_policy(moves_network(), tmp_path / "unstated.npz", "cards", actions="cards")
    for name, cause in (
        ("ppo", "actor alone"),
        (tmp_path / "privileged.npz", "read the hidden cards"),
        (tmp_path / "unstated.npz", "reward_scale=1.0"),
    ):
        agent = load(name)
        with pytest.raises(ValueError, match=f"has no values: .*{cause}"):
            agent.state_values(positions(agent, 1)[0])


def test_bad_arrays_are_refused():
    agent = load("ppo-cards")
    seen, masks = positions(agent, 1)
    for call, cause in (
        (lambda: agent.state_values(seen[0]), "shape"),
        (lambda: agent.state_values(3), "shape"),
        (lambda: agent.state_values(seen * np.nan), "not finite"),
        (lambda: agent.probabilities(seen, masks[:, :27]), "shape"),
        (lambda: agent.probabilities(seen, masks & False), "row 0 of the masks has no legal"),
    ):
        with pytest.raises(ValueError, match=cause):
            call()


def test_values_need_no_torch():
    code = """
import sys
sys.modules["torch"] = None
from canfield_agents import load
from canfield_env import Games
print(load("ppo-cards").state_values(Games([0], actions="cards").observe("cards"))[0])
"""
    assert 1 < float(run_python(code)) < 51
