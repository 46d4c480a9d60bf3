"""The intervals hold the truth as often as they say, and the verdict follows from them."""

import dataclasses
import functools
from statistics import NormalDist

import numpy as np
import pytest
from scipy.stats import binom

from canfield_agents import Results, evaluate
from canfield_agents.evaluation.intervals import (
    mean_entries,
    paired_share_entries,
    share_entries,
    tango,
    wilson,
)
from canfield_env import VALIDATION_DEALS, Deal, Outcome, Rules
from canfield_env.deals.deal_list import DealList

CLASSIC, CASINO = Rules(), Rules.preset("casino")


@functools.cache
def cards_of(agent):
    """Stands for all of that agent's games."""
    return evaluate(agent, deals=VALIDATION_DEALS[:1000]).foundation_cards


def results_of(cards, rules=CLASSIC):
    outcome = np.where(cards == 52, Outcome.WON, Outcome.STUCK).astype(np.int8)
    return Results("some", True, rules, DealList.of(range(len(cards))), cards, outcome, 0.0)


def coverage(key, figures, deals, trials=1000):
    """`figures(rows)` is the summary of those games."""
    truth = figures(np.arange(1000))[key]
    samples = np.random.default_rng(0).integers(1000, size=(trials, deals))
    intervals = np.array([figures(rows)[f"{key}_ci"] for rows in samples])
    return np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1]))


@pytest.mark.parametrize("deals", [20, 50])
@pytest.mark.parametrize("agent", ["random", "greedy", "ppo"])
def test_interval_of_the_cards_holds_the_mean_on_few_deals(agent, deals):
    assert coverage("mean_cards", lambda r: results_of(cards_of(agent)[r]).summary, deals) >= 0.93


@pytest.mark.parametrize(("ours", "theirs"), [("greedy", "random"), ("ppo", "greedy")])
def test_interval_of_a_difference_in_cards_holds_it_on_few_deals(ours, theirs):
    def figures(rows):
        return results_of(cards_of(ours)[rows]).difference(results_of(cards_of(theirs)[rows]))

    assert coverage("mean_cards", figures, 20, trials=500) >= 0.93


@pytest.mark.parametrize("expected_jackpots", [0.8, 2.2])
def test_interval_of_the_money_holds_the_mean_though_jackpots_are_rare(expected_jackpots):
    cards = cards_of("greedy")
    deals = round(expected_jackpots / np.mean(cards == 52))
    assert coverage("mean_money", lambda r: results_of(cards[r], CASINO).summary, deals) >= 0.93


@pytest.mark.parametrize("rate", [0.005, 0.013, 0.0414, 0.12, 0.273, 0.995])
def test_interval_of_a_win_rate_holds_it_on_any_number_of_deals(rate):
    for deals in range(20, 121):
        ends = np.array([wilson(wins, deals) for wins in range(deals + 1)])
        holding = np.flatnonzero((ends[:, 0] <= rate) & (rate <= ends[:, 1]))
        assert binom.pmf(holding, deals, rate).sum() > 0.93


def test_on_many_deals_the_intervals_are_students_and_differences_are_paired():
    greedy, random = (evaluate(name, deals=range(2000)) for name in ("greedy", "random"))
    gaps = greedy.foundation_cards.astype(float) - random.foundation_cards
    for values, figures in (
        (greedy.foundation_cards, greedy.summary),
        (gaps, greedy.difference(random)),
    ):
        spread = 1.961 * values.std(ddof=1) / 2000**0.5
        ends = [values.mean() - spread, values.mean() + spread]
        assert figures["mean_cards_ci"] == pytest.approx(ends, abs=0.012)
    assert greedy.difference(greedy)["win_rate_ci"] == pytest.approx([-0.0019, 0.0019], abs=1e-4)
    with pytest.warns(UserWarning, match="greedy played classic and greedy played casino"):
        greedy.difference(dataclasses.replace(greedy, rules=CASINO))
    with pytest.raises(ValueError, match="same deals"):
        greedy.difference(evaluate("random", deals=range(1, 2001)))


def test_deal_that_repeats_counts_once():
    repeated = [*range(30), *range(20), str(Deal.from_number(2))]
    once, often = (
        [evaluate(a, deals=d) for a in ("greedy", "random")] for d in (range(30), repeated)
    )
    for key in ("deals", "wins", "win_rate_ci", "mean_cards", "mean_cards_ci", "mean_money_ci"):
        assert often[0].summary[key] == once[0].summary[key]
    assert often[0].difference(often[1]) == once[0].difference(once[1])


def test_seeds_that_agree_are_no_surer_than_their_deals():
    one, three = (evaluate(agent, deals=range(20)).summary for agent in ("greedy", ["greedy"] * 3))
    for key in ("win_rate_ci", "mean_cards_ci"):
        assert three[key] == pytest.approx(one[key])


def test_intervals_match_the_tables():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert tango(150, 86, 1600) == pytest.approx((0.0213, 0.0590), abs=2e-4)  # Agresti's example
    ends = [2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5]
    assert mean_entries("x", np.array([1, 2, 3]))["x_ci"] == pytest.approx(ends, abs=1e-3)
    assert mean_entries("x", np.array([3])) == {"x": 3, "x_ci": None}


@pytest.mark.parametrize(
    ("agents", "deals", "verdict"),
    [
        ("random greedy", 2000, "greedy is clearly better in wins and in cards.\n"),
        ("greedy random", 100, "clearly worse in cards, but not clearly better or worse in wins."),
        ("random greedy", 1, "greedy is not clearly better or worse in wins or in cards."),
    ],
)
def test_verdict_says_what_is_clear_of_wins_and_of_cards(canfield, agents, deals, verdict):
    assert verdict in canfield("evaluate", *agents.split(), "--deals", deals).out


@pytest.mark.parametrize("seed_spread", [0, 0.05, 0.5])
@pytest.mark.parametrize("seeds", [2, 3, 10])
def test_intervals_over_seeds_and_deals_cover_the_true_mean(seeds, seed_spread):
    """A game is won if the deal's ease, the seed's skill and luck add up to more than a bar."""
    rng, trials, deals = np.random.default_rng(0), 400, 400
    chance = NormalDist(0, (2 + seed_spread**2) ** 0.5).cdf

    def sweep(ease, bar):
        return ease + rng.normal(0, seed_spread, (seeds, 1)) + rng.normal(size=(seeds, deals)) > bar

    covered = np.zeros(3)
    for _ in range(trials):
        ease = rng.normal(size=deals)
        ours, theirs = sweep(ease, 1), sweep(ease, 0.5)
        intervals = [
            (share_entries("x", ours), chance(-1)),
            (mean_entries("x", ours, baseline=theirs), chance(-1) - chance(-0.5)),
            (mean_entries("x", ours, baseline=ease > 0), chance(-1) - 0.5),
        ]
        covered += [each["x_ci"][0] <= truth <= each["x_ci"][1] for each, truth in intervals]
    assert covered.min() / trials > 0.92
    assert seeds < 10 or covered[1:].max() / trials < 0.99  # and so they are not merely wide


@pytest.mark.parametrize("deals", [20, 50, 100])
@pytest.mark.parametrize(
    ("gained", "lost"), [(0.035, 0.002), (0.24, 0.01), (0.12, 0.05), (0.03, 0.03)]
)
def test_paired_win_rate_interval_covers_on_few_deals(deals, gained, lost):
    """The chances are about those of neighbours on the ladder."""
    covered, trials = 0, 1000
    for luck in np.random.default_rng(0).random((trials, deals)):
        low, high = paired_share_entries("x", luck < gained, luck > 1 - lost)["x_ci"]
        covered += low <= gained - lost <= high
        assert high - low > 0.05
    assert covered / trials > 0.93


@pytest.mark.parametrize("values", [[-3.0, 0.5], [53.0, 60.0]])
def test_mean_beyond_the_bounds_lies_in_its_interval(values):
    """As the cards less luck of a few games may."""
    entries = mean_entries("x", np.array(values), (1, 52), padding=0.5)
    low, high = entries["x_ci"]
    assert low <= entries["x"] <= high
    assert (low, high) != (entries["x"], entries["x"])
