"""Results with the luck of the cards taken out."""

import dataclasses
import json

import numpy as np
import pytest

from canfield_agents import Results, adjust_luck, evaluate, play_games, review_games
from canfield_agents.evaluation import luck
from canfield_agents.evaluation.intervals import deals_to_settle, mean_entries
from canfield_env import Rules

DEALS = range(2**31, 2**31 + 6)


@pytest.mark.exhaustive
@pytest.mark.slow
@pytest.mark.parametrize(("name", "rules"), [("greedy", "classic"), ("random", "casino")])
def test_adjusted_cards_are_unbiased_and_their_interval_covers(name, rules, monkeypatch):
    """Any value of a position will do, so this takes the cheapest, and can afford many games."""
    monkeypatch.setattr(luck, "_planner", lambda rules: luck.shipped_planner(rules, nodes=1))
    truth = evaluate(name, rules, range(2**32, 2**32 + 200_000)).foundation_cards.mean()
    records = list(play_games(name, rules, range(2**31, 2**31 + 2000)))
    lucks = np.array([luck.luck_of(each) for each in records])
    assert abs(lucks.mean()) < 3 * lucks.std() / 2000**0.5
    rng, means, covers = np.random.default_rng(0), [], []
    for rows in rng.permuted(np.tile(np.arange(2000), (10, 1)), axis=1).reshape(-1, 50):
        entries = mean_entries("mean", luck.adjusted([records[at] for at in rows], lucks[rows]))
        means.append(entries["mean"])
        covers.append(entries["mean_ci"][0] < truth < entries["mean_ci"][1])
    assert abs(np.mean(means) - truth) < 3 * np.std(means) / 40**0.5
    assert np.mean(covers) > 0.9


@pytest.mark.slow
def test_planners_cards_vary_far_less_without_their_luck():
    results = evaluate("planner", deals=range(2**31, 2**31 + 200), adjust_luck=True)
    assert results.foundation_cards.var() > 2.3 * results.adjusted_cards.var()


def test_weight_of_a_games_luck_comes_from_the_other_deals():
    records, lucks = list(play_games("greedy", deals=[*DEALS, DEALS[0]])), np.arange(1.0, 8)
    before = luck.adjusted(records, lucks)
    records[0] = dataclasses.replace(records[0], foundation_cards=records[0].foundation_cards + 9)
    change = luck.adjusted(records, lucks) - before
    assert change[[0, -1]] == pytest.approx([9, 0])
    assert np.abs(change[1:-1]).min() > 0.01


def test_evaluation_records_jobs_and_saved_results_agree(canfield, monkeypatch):
    results = evaluate("greedy", deals=DEALS, adjust_luck=True, out="job")
    assert (results.adjusted_cards == adjust_luck(play_games("greedy", deals=DEALS))).all()
    assert (results.adjusted_cards != results.foundation_cards).all()
    results.save("a.npz")
    assert (Results.load("a.npz").table()["adjusted_cards"] == results.adjusted_cards).all()
    monkeypatch.setattr(luck, "luck_of", None)
    flags = "--deals", 6, "--first", 2**31, "--adjust-luck", "--out", "job", "--json"
    (row,) = json.loads(canfield("evaluate", "greedy", *flags).out)["agents"]
    low, high = row["mean_adjusted_cards_ci"]
    assert low < row["mean_adjusted_cards"] == results.adjusted_cards.mean() < high


def test_review_ranks_by_the_same_figure():
    records = list(play_games("planner", deals=DEALS[:2]))
    (summary,) = review_games(records, 32, max_nodes=1000).summary["agents"]
    assert summary["mean_adjusted_cards"] == pytest.approx(adjust_luck(records).mean())


def test_open_game_has_the_luck_of_its_deal_alone():
    (record,) = play_games("greedy", Rules(visibility="all"), [3])
    assert luck.luck_of(record) == luck.luck_of(dataclasses.replace(record, actions=())) != 0


def test_agent_that_sees_the_hidden_cards_is_refused():
    with pytest.raises(ValueError, match="sees the hidden cards"):
        evaluate("oracle", deals=[3], adjust_luck=True)
    with pytest.raises(ValueError, match="sees the hidden cards"):
        adjust_luck(play_games("oracle", deals=[3]))


def test_unclear_difference_comes_with_the_deals_that_would_settle_it(canfield):
    # A gap of one standard error needs 2.8 of them, for a power of 80%.
    assert deals_to_settle(1.0, [-0.96, 2.96], 100) == 780
    assert deals_to_settle(3.0, [1.04, 4.96], 100) is None
    assert "size takes about" in canfield("evaluate", "random", "greedy", "--deals", 100).out
