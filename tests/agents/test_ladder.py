"""The built-in agents."""

import numpy as np
import pytest

from canfield_agents import evaluate, load
from canfield_env import VALIDATION_DEALS, Game, action_name, solve
from canfield_train import Settings
from canfield_train.runs.config import read_config
from tests.helpers import ALL_RULES, ROOT, dealt, mask_of, play, position, run_python


def choice(agent, game):
    return action_name(agent.act(game.observe(agent.observation)[None], mask_of(game)[None])[0])


def test_random_scores_its_known_level():
    summary = evaluate("random", deals=range(50_000)).summary
    assert summary["mean_cards"] == pytest.approx(6.80, abs=0.07)
    assert summary["win_rate"] == pytest.approx(0.004, abs=0.001)


def test_random_is_uniform_over_the_legal_actions():
    masks = np.tile(np.isin(range(27), [0, 5, 26]), (9000, 1))
    actions = load("random").act(np.tile(Game(0).observe(), (9000, 1)), masks)
    assert np.bincount(actions)[[0, 5, 26]] == pytest.approx(3000, abs=150)


def test_greedy_wins_more_than_three_and_a_half_percent():
    assert evaluate("greedy", deals=range(20_000)).summary["win_rate"] >= 0.035


def test_greedy_prefers_the_reserve_and_leaves_parts_alone():
    assert choice(load("greedy"), dealt(reserve="8H", columns="AD 9S")) == "reserve to column 1"
    game = position("KS QH | KC | 9C | 9S", waste="JH", up="7C 7S 7D 7H", column_moves="runs")
    assert choice(load("greedy", "relaxed"), game) == "draw"


@pytest.mark.parametrize(
    "name",
    [
        "random",
        "greedy",
        "search:budget=2,nodes=20",
        "search:guided=true,budget=1,nodes=5,depth=2",
        "oracle:max_nodes=200",
    ],
)
def test_agent_plays_every_combination_of_rules(name):
    for number, rules in enumerate(ALL_RULES):
        assert evaluate(name, rules, [number]).outcome[0] != 0


@pytest.mark.parametrize("preset", ["classic", "casino", "relaxed"])
def test_shipped_ppo_beats_greedy_and_comes_from_its_config(preset):
    agent, (settings, _) = load("ppo", preset), read_config(ROOT / "configs" / f"{preset}.toml")
    ppo, greedy = (evaluate(each, preset, VALIDATION_DEALS[:1000]) for each in (agent, "greedy"))
    assert ppo.difference(greedy)["mean_cards_ci"][0] > 1
    assert ppo.summary["win_rate"] > (0.23 if preset != "casino" else 0)
    assert Settings(**agent.training["settings"]) == settings
    assert agent.training["steps"] >= settings.steps
    assert agent.training["seconds"] > 0


def test_shipped_ppo_cards_beats_ppo_untaught_and_comes_from_its_config():
    ours, ppo = (evaluate(each, deals=VALIDATION_DEALS[:1000]) for each in ("ppo-cards", "ppo"))
    assert ours.difference(ppo)["mean_cards_ci"][0] > 0
    training, (settings, _) = (
        load("ppo-cards").training,
        read_config(ROOT / "configs/ppo-cards.toml"),
    )
    assert Settings(**training["settings"]) == settings
    assert (training["steps"] >= settings.steps, "teacher" in training) == (True, False)


@pytest.mark.parametrize("name", ["ppo", "ppo-cards"])
def test_shipped_policy_samples_if_its_name_says_so(name):
    usual, named = (
        evaluate(each, deals=range(40)) for each in (name, f"{name}:deterministic=false")
    )
    sampled = evaluate(name, deals=range(40), deterministic=False).foundation_cards.tolist()
    assert named.foundation_cards.tolist() == sampled != usual.foundation_cards.tolist()


@pytest.mark.parametrize("name", ["ppo", "ppo-cards"])
def test_ppo_plays_without_torch(name):
    code = f"""
import sys
sys.modules["torch"] = None
import canfield_agents
print(canfield_agents.evaluate("{name}", deals=range(50)).summary["wins"])
"""
    assert int(run_python(code)) > 3


def test_oracle_wins_exactly_the_winnable_deals_and_is_labelled():
    deals = [n for n in range(40) if solve(n, max_nodes=20_000).verdict != "unknown"]
    results = evaluate("oracle", deals=deals)
    assert results.won.tolist() == [solve(n).verdict == "winnable" for n in deals]
    assert (results.fair, evaluate("greedy", deals=deals).fair) == (False, True)


@pytest.mark.slow
def test_search_is_strong_even_on_a_small_budget():
    assert (
        evaluate("search:budget=16,nodes=100", deals=VALIDATION_DEALS[:200]).summary["win_rate"]
        > 0.24
    )


def test_search_looks_through_the_stock_before_it_plays_from_it():
    game = play(dealt(columns="9S 3C 3S 5C", reserve="KH", stock="2D 2H 8H"), "draw")
    assert choice(load("search"), game) == "draw"


@pytest.mark.parametrize("name", ["random", "greedy", "ppo", "search"])
def test_wrong_arrays_are_refused(name):
    agent, game = load(name), Game(0)
    seen, mask = game.observe(agent.observation)[None], mask_of(game)[None]
    for observations, masks in (
        (seen[:, :5], mask),
        (seen, mask[:, :5]),
        (seen[0], mask[0]),
        (seen.astype(str), mask),
    ):
        with pytest.raises(ValueError, match="shape"):
            agent.act(observations, masks)
