from statistics import NormalDist

import numpy as np
import pytest

from canfield_agents import evaluate, load
from canfield_agents.evaluation.intervals import (
    mean_entries,
    paired_share_entries,
    share_entries,
    student_quantile,
    tango,
    wilson,
)
from canfield_env import Deal, Game, Rules


class Spy:
    observation = "features"

    def __init__(self):
        self.seeds, self.shapes = [], set()

    def reset(self, seeds):
        self.seeds.append(list(seeds))

    def act(self, observations, masks):
        self.shapes.add((observations.shape, masks.shape))
        return masks.argmax(axis=1)


def test_agent_gets_fixed_blocks_and_one_seed_for_each_seed_and_deal():
    whole, part, other = Spy(), Spy(), Spy()
    evaluate(whole, deals=range(1030))
    evaluate(part, deals=[str(Deal.from_number(1029)), 5])
    evaluate(other, deals=[5], seed=1)
    assert whole.shapes == {((1024, 328), (1024, 27)), ((6, 328), (6, 27))}
    assert part.seeds == [[whole.seeds[1][5], whole.seeds[0][5]]]
    assert len({*whole.seeds[0], *other.seeds[0]}) == 1025


def test_each_entry_is_its_deals_own_game():
    results = evaluate(Spy(), "casino", range(40))
    for deal, cards, money, outcome in zip(
        results.deals, results.foundation_cards, results.money, results.outcome, strict=True
    ):
        game = Game(deal, "casino")
        while not game.is_over:
            game.play(game.legal_moves()[0])
        assert (cards, money, outcome) == (game.foundation_cards, game.money, game.outcome)


@pytest.mark.parametrize(
    ("agent", "deals"), [("random", 3000), ("ppo", 1100), ("search:budget=4", 20)]
)
def test_results_do_not_depend_on_the_workers(agent, deals):
    one, two = (evaluate(agent, deals=range(deals), seed=3, workers=n) for n in (1, 2))
    np.testing.assert_array_equal(one.foundation_cards, two.foundation_cards)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([26], "is illegal"),
        ([99], "from 0 to 26"),
        ([0.0], "integers"),
        ([0, 0], "shape"),
        (None, "shape"),
    ],
)
def test_bad_action_raises(answer, cause):
    agent = type("Bad", (), {"act": lambda *_: answer})()
    with pytest.raises(ValueError, match=f"agent Bad.*{cause}"):
        evaluate(agent, deals=[0])


def test_agent_for_other_rules_is_refused():
    with pytest.raises(ValueError, match="other rules"):
        evaluate(load("search"), Rules(draw=1), [0])


def test_agent_says_whether_it_is_fair_and_only_an_unfair_one_sees_the_deals():
    class Peeker(Spy):
        seen = None

        def see(self, deals):
            self.seen = list(deals)

    honest, cheat = Peeker(), Peeker()
    cheat.fair = False
    assert [evaluate(each, deals=[3]).fair for each in (honest, cheat)] == [True, False]
    assert (honest.seen, cheat.seen) == (None, [Deal.from_number(3)])


def test_difference_is_paired():
    greedy, random = (evaluate(name, deals=range(2000)) for name in ("greedy", "random"))
    gaps = greedy.foundation_cards.astype(float) - random.foundation_cards
    spread = 1.961 * gaps.std(ddof=1) / 2000**0.5
    interval = greedy.difference(random)["mean_cards_ci"]
    assert interval == pytest.approx([gaps.mean() - spread, gaps.mean() + spread], abs=1e-3)
    assert greedy.difference(greedy)["win_rate_ci"] == pytest.approx([-0.0019, 0.0019], abs=1e-4)
    with pytest.warns(UserWarning, match="greedy played classic and greedy played casino"):
        greedy.difference(evaluate("greedy", "casino", range(2000)))
    with pytest.raises(ValueError, match="same deals"):
        greedy.difference(evaluate("random", deals=range(1, 2001)))


def test_intervals_match_the_tables():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert tango(150, 86, 1600) == pytest.approx((0.0213, 0.0590), abs=2e-4)  # Agresti's example
    quantiles = [student_quantile(freedom) for freedom in (2, 5, 10, 100)]
    assert quantiles == pytest.approx([4.303, 2.571, 2.228, 1.984], abs=1e-3)
    assert mean_entries("x", np.array([3])) == {"x": 3, "x_ci": None}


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


def test_deals_that_repeat_are_warned_of():
    with pytest.warns(UserWarning, match="2 of the 4 deals repeat"):
        evaluate("greedy", deals=[1, 2, 1, str(Deal.from_number(2))])
