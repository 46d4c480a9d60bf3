"""The planner: that it is fair, strong and safe to call, and its weights file."""

import dataclasses
import pickle
import warnings
from unittest import mock

import numpy as np
import pytest

from canfield_agents import evaluate, load, move_values, play_games
from canfield_agents.players.planner import PlannerAgent, is_planner_file
from canfield_agents.players.planner.weights import PlannerWeights, shipped_weights
from canfield_env import VALIDATION_DEALS, Deal, Game, Games, Outcome, Rules, action_name
from canfield_env.deals.deal_list import DealList
from canfield_train.planner.settings import PlannerSettings
from canfield_train.runs.config import read_config
from tests.helpers import (
    ALL_RULES,
    DATA,
    ROOT,
    dealt,
    mask_of,
    play,
    position,
    random_legal,
    run_python,
    twin_of,
    wander,
)

PRESETS = ("classic", "casino", "relaxed")


def act(agent, *games):
    piles, masks = [game.observe("piles") for game in games], [mask_of(game) for game in games]
    return agent.act(np.array(piles), np.array(masks)).tolist()


def finish(agent, game):
    while not game.is_over:
        game.play(*act(agent, game))
    return game


@pytest.mark.parametrize(
    "name", ["planner", "search:guided=true,budget=2,nodes=50", "search:budget=4,nodes=50", "ppo"]
)
def test_twin_deals_are_evaluated_alike_until_a_card_that_differs_shows(name):
    """This goes through `play_games`, which knows the deals and could give them away."""
    assert moves_alike_in_twin_deals(name) > 200


def test_twin_deals_unmask_an_agent_that_sees_the_cards():
    with pytest.raises(AssertionError):
        moves_alike_in_twin_deals("oracle:max_nodes=3000")


def moves_alike_in_twin_deals(name):
    """A twin has the deepest eight cards of the reserve in the other order. Seeds are equal."""
    deals = [Deal.from_number(number) for number in range(12)]
    twins, alike = [Deal(deal.cards[7::-1] + deal.cards[8:]) for deal in deals], 0
    with mock.patch.object(DealList, "seeds", lambda deals, _: np.arange(len(deals))):
        pairs = list(zip(play_games(name, deals=deals), play_games(name, deals=twins), strict=True))
    for ours, theirs in pairs:
        steps = zip(
            ours.positions(), theirs.positions(), ours.actions, theirs.actions, strict=False
        )
        for game, twin, action, other in steps:
            if (game.observe() != twin.observe()).any():
                break
            assert action == other
            alike += 1
    return alike


@pytest.mark.parametrize("preset", PRESETS)
def test_twin_games_get_the_same_move_values_although_their_next_cards_differ(preset):
    rng = np.random.default_rng(0)
    games, twins = Games(range(40), preset), Games(range(40), preset)
    for row in range(40):
        games[row] = wander(games[row], rng, row // 2)
        twins[row] = twin_of(games[row], row)
    values = move_values(games, nodes=8)
    np.testing.assert_array_equal(values, move_values(twins, nodes=8))
    np.testing.assert_array_equal(~np.isnan(values), games.masks())
    np.testing.assert_array_equal(values[:1], move_values(games[0], nodes=8))


@pytest.mark.processor
@pytest.mark.parametrize("preset", PRESETS)
def test_twin_games_get_the_same_values_of_the_actions_that_name_a_card(preset):
    rng, games = np.random.default_rng(0), Games(range(40), preset, "cards")
    for _ in range(12):
        twins = games.copy()
        twins.reshuffle(rng)
        values = move_values(games, nodes=8)
        np.testing.assert_array_equal(values, move_values(twins, nodes=8))
        np.testing.assert_array_equal(~np.isnan(values), games.masks())
        assert (np.nanmin(values, axis=1) >= games.foundation_cards).all()
        assert (values[:, 0] == games.foundation_cards)[games.is_over].all()
        games.play(random_legal(rng, games.masks()))


def test_naming_the_card_of_the_highest_value_wins_a_quarter_of_the_deals():
    games = Games(VALIDATION_DEALS[:500], actions="cards")
    while not games.is_over.all():
        games.play(np.nanargmax(move_values(games, nodes=8), axis=1))
    assert (games.outcome == Outcome.WON).mean() > 0.25


@pytest.mark.processor
@pytest.mark.filterwarnings("ignore:planner uses weights")
def test_planner_plays_every_combination_of_rules():
    for number, rules in enumerate(ALL_RULES):
        assert evaluate("planner:nodes=30", rules, [number]).outcome[0] != 0


@pytest.mark.parametrize(("preset", "cards"), [("classic", 23), ("casino", 10), ("relaxed", 25)])
def test_shipped_planner_is_strong_and_has_the_shape_and_header_of_its_config(preset, cards):
    with warnings.catch_warnings(action="error"):
        agent = load("planner", preset, nodes=128)
    settings = read_config(ROOT / "configs" / f"planner-{preset}.toml", PlannerSettings)[0]
    assert evaluate(agent, deals=VALIDATION_DEALS[:600]).summary["mean_cards"] > cards
    assert PlannerSettings().changed(agent.training["settings"]) == settings
    assert shipped_weights(settings.game).network.hidden.shape == (settings.width, settings.units)
    assert agent.training["games"] == settings.games
    assert (ROOT / f"agents/canfield_agents/weights/planner-{preset}.npz").stat().st_size < 2e6


@pytest.mark.parametrize("preset", ["casino", "relaxed"])
def test_shipped_planner_descends_from_the_weights_that_its_config_starts_from(preset):
    """Networks that were trained apart have their units in unrelated orders."""
    settings = read_config(ROOT / "configs" / f"planner-{preset}.toml", PlannerSettings)[0]
    start, ours = (shipped_weights(Rules.preset(n)).network for n in (settings.init_from, preset))
    assert 0.8 < np.corrcoef(start.rows.ravel(), ours.rows.ravel())[0, 1] < 1


def test_other_rules_get_the_nearest_weights_and_a_warning():
    with pytest.warns(UserWarning, match="trained under other rules, casino; it may play"):
        load("planner", Rules(column_moves="none", draw=1))


def test_planner_plays_without_torch():
    code = """
import sys
sys.modules["torch"] = None
import canfield_agents
print(canfield_agents.evaluate("planner", deals=range(50)).summary["wins"])
"""
    assert int(run_python(code)) > 8


def test_planner_looks_through_the_stock_before_it_plays_from_it():
    game = play(dealt(columns="9S 3C 3S 5C", reserve="KH", stock="2D 2H 8H"), "draw")
    assert action_name(*act(load("planner"), game)) == "draw"


@pytest.mark.processor
def test_planner_finds_a_win_that_needs_cards_of_the_talon_in_the_right_order():
    game = position("KS | KC | KD | KH", stock="JH QH QS QD QC JD", up="JC JS TD TH")
    assert finish(load("planner"), game).outcome == Outcome.WON


def test_result_does_not_depend_on_the_other_games_of_a_batch():
    together = evaluate("planner", deals=range(12)).foundation_cards.tolist()
    agent = pickle.loads(pickle.dumps(load("planner")))
    assert [finish(agent, Game(deal)).foundation_cards for deal in range(12)] == together


@pytest.mark.processor
@pytest.mark.parametrize("preset", PRESETS)
def test_actions_stay_legal_when_the_plans_are_not_followed(preset):
    agent, rng = load("planner", preset, nodes=50), np.random.default_rng(0)
    games = [Game(number % 4, preset) for number in range(16)]
    for _ in range(120):
        for game, action in zip(games, act(agent, *games), strict=True):
            assert mask_of(game)[action]
            if not game.is_over:
                game.play(action) if rng.random() < 0.8 else wander(game, rng, 1)
        if rng.random() < 0.3:
            rng.shuffle(games)


def test_plan_to_give_up_is_not_applied_to_a_game_with_a_pass_to_spare():
    fresh = position("KH | QH | KD | QD", stock="JD KC TH JH", up="QC KS TD 9H")
    agent = load("planner")
    assert finish(agent, play(fresh.copy(), *["draw"] * 6)).outcome == Outcome.STALLED
    assert finish(agent, fresh).outcome == Outcome.WON


@pytest.mark.processor
@pytest.mark.parametrize("preset", PRESETS)
def test_planner_values_every_legal_move_and_no_other(preset):
    agent, rng = load("planner", preset), np.random.default_rng(0)
    games = [wander(Game(number, preset), rng, 5 * number) for number in range(40)]
    values = agent.values([game.observe("piles") for game in games])
    np.testing.assert_array_equal(~np.isnan(values), [mask_of(game) for game in games])
    for game, row in zip(games, values, strict=True):
        assert game.foundation_cards <= np.nanmin(row) <= np.nanmax(row) <= 52
        assert not game.is_over or row[0] == game.foundation_cards


def test_values_are_exact_where_every_card_is_known():
    game = position("KH | QH | KD | QD", stock="JD KC TH JH", up="QC KS TD 9H")
    play(game, *["draw"] * 5)  # the ten is on top for the last time
    draw, up = load("planner").values(game.observe("piles"))[0, :2]
    assert (draw, up) == (game.foundation_cards, 52)


@pytest.mark.slow
def test_values_foretell_the_cards_that_the_planner_gets():
    agent, deals = load("planner", nodes=128), VALIDATION_DEALS[:600]
    games = [Game(deal) for deal in deals]
    for _ in range(40):
        for game, action in zip(games, act(agent, *games), strict=True):
            if not game.is_over:
                game.play(action)
    foretold = np.nanmax(agent.values([game.observe("piles") for game in games]), axis=1)
    cards = evaluate(agent, deals=deals).foundation_cards
    assert foretold.mean() == pytest.approx(cards.mean(), abs=3)
    assert np.corrcoef(foretold, cards)[0, 1] > 0.4


@pytest.mark.parametrize("nodes", [0, 10**6, 1.5, None])
def test_impossible_budget_is_refused(nodes):
    with pytest.raises(ValueError, match="nodes must be an integer"):
        load("planner", nodes=nodes)


@pytest.mark.processor
def test_weights_of_format_1_play_as_they_did():
    results = evaluate(DATA / "format-1" / "planner-run", "classic", range(10))
    assert results.foundation_cards.tolist() == [18, 1, 52, 13, 7, 5, 52, 7, 4, 6]


@pytest.mark.parametrize(
    ("layer", "spoil"),
    [
        ("rows", lambda rows: rows[:-1]),
        ("rows", lambda rows: rows.astype(np.int64)),
        ("hidden", lambda hidden: hidden[:-1]),
        ("hidden", np.ravel),
        ("output", lambda output: output * np.nan),
    ],
)
def test_weights_that_compiled_code_could_not_trust_are_refused(layer, spoil, tmp_path):
    weights = shipped_weights(Rules())
    network = weights.network._replace(**{layer: spoil(getattr(weights.network, layer))})
    dataclasses.replace(weights, network=network).save(tmp_path / "a.npz")
    with pytest.raises(ValueError, match=r"a\.npz is damaged"):
        load(tmp_path / "a.npz")


def test_planners_file_is_told_from_a_policys_whatever_its_name(tmp_path):
    shipped_weights(Rules()).save(tmp_path / "weights.npz")
    assert isinstance(load(tmp_path / "weights.npz"), PlannerAgent)
    assert not is_planner_file(DATA / "format-1" / "run" / "weights.npz")
    with pytest.raises(ValueError, match="not a planner file"):
        PlannerWeights.load(DATA / "format-1" / "run" / "weights.npz")
