"""`evaluate` and `compare`: what an agent is given, and what comes back."""

import json
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from canfield_agents import (
    adjust_luck,
    compare,
    evaluate,
    load,
    play_games,
    read_games,
    solve_deals,
)
from canfield_agents.agent import gumbel_noise
from canfield_env import Deal, Game, Games, Rules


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


@pytest.mark.slow
def test_results_do_not_depend_on_the_workers():
    agents = ["random", "ppo", "search:budget=4,nodes=100"]
    one, two = (
        compare(agents, deals=range(30), seed=3, games_at_once=8, workers=n) for n in (1, 2)
    )
    for ours, theirs in zip(one.results, two.results, strict=True):
        np.testing.assert_array_equal(ours.foundation_cards, theirs.foundation_cards)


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


def test_repeated_deal_keeps_its_row_and_counts_once():
    repeated = [0, 2, 0, str(Deal.from_number(2)), 1]
    ours, once = (
        compare(["greedy", "oracle"], deals=deals, ceiling=True, max_nodes=2000)
        for deals in (repeated, [0, 2, 1])
    )
    assert ours.results[0].foundation_cards.tolist() == [5, 25, 5, 25, 1]
    assert (ours.summary["deals"], ours.summary["ceiling"]) == (3, once.summary["ceiling"])
    for key in ("win_rate_ci", "mean_cards_ci", "winnable_won_ci", "difference"):
        assert ours.summary["agents"][1][key] == once.summary["agents"][1][key]
    assert len(list(solve_deals(repeated, max_nodes=10))) == 5


def test_compare_gives_what_the_command_gives(canfield):
    table = compare(["random", "greedy"], "casino", range(40), seed=2)
    flags = "random", "greedy", "--rules", "casino", "--deals", 40, "--seed", 2, "--out", "job"
    printed = canfield("evaluate", *flags).out
    report = json.loads(canfield("evaluate", *flags, "--json", "--csv", "theirs.csv").out)
    for ours, theirs in zip(table.summary["agents"], report["agents"], strict=True):
        assert ours | {"seconds": 0} == theirs | {"seconds": 0}
    table.write_csv("ours.csv")
    assert Path("ours.csv").read_text() == Path("theirs.csv").read_text()
    assert f"{compare(['random', 'greedy'], 'casino', range(40), seed=2, out='job')}\n" == printed


@pytest.mark.library
def test_notebook_shows_the_comparison_with_its_plot_and_names_stay_text():
    table = compare({"<b>floor": "random", "mine": Spy()}, deals=range(5))
    shown = table._repr_html_()
    assert "&lt;b&gt;floor" in shown
    assert ("<b>" in shown, shown.count("<table"), shown.count("<img")) == (False, 2, 1)
    wins = table.plot().axes[0]
    assert [label.get_text() for label in wins.get_yticklabels()] == ["<b>floor", "mine"]


def test_two_objects_of_one_class_are_told_apart_also_in_a_job(tmp_path):
    lowest = SimpleNamespace(act=lambda _, masks: masks.argmax(1))
    highest = SimpleNamespace(act=lambda _, masks: 26 - masks[:, ::-1].argmax(1))
    for _ in range(2):
        table = compare([lowest, highest, [lowest, highest]], deals=range(9), out=tmp_path / "job")
    one, other, both = table.results
    assert len({one.name, other.name, both.name}) == 3
    assert both.foundation_cards.tolist() == [
        evaluate(agent, deals=range(9)).foundation_cards.tolist() for agent in (lowest, highest)
    ]
    assert other.foundation_cards.tolist() == both.foundation_cards[1].tolist()


@pytest.mark.parametrize("agents", ["greedy", [], None])
def test_compare_takes_a_list(agents):
    with pytest.raises(ValueError, match="a list or a dict of agents"):
        compare(agents)


def test_sampling_policy_repeats_for_a_seed_whatever_its_blocks():
    def games(agent="ppo", seed=0, deterministic=False, **keywords):
        records = play_games(agent, None, range(12), seed, deterministic=deterministic, **keywords)
        return [record.actions for record in records]

    agent = load("ppo")
    assert games() == games(agent, games_at_once=5) != games(seed=1)
    assert games() != games(agent, deterministic=True) == games(deterministic=True, seed=1)


@pytest.mark.library
def test_live_models_are_compared_as_they_are_under_their_own_rules(tmp_path):
    from sb3_contrib import MaskablePPO

    one, other = (
        MaskablePPO("MlpPolicy", gymnasium.make("CanfieldCasino-v0"), n_steps=64, seed=seed)
        for seed in (0, 1)
    )

    def cards(*agents, **keywords):
        table = compare(agents, deals=range(20), out=tmp_path / "job", **keywords)
        assert {each.rules for each in table.results} == {Rules.preset("casino")}
        return [each.foundation_cards.tolist() for each in table.results]

    _, first, second = cards("random", one, other)
    (sampled,) = cards(one, deterministic=False)
    assert second != first != sampled
    assert evaluate(one, deals=range(20), deterministic=False).foundation_cards.tolist() == sampled
    with pytest.raises(ValueError, match="has changed"):
        cards(other)


def test_samples_follow_the_distribution():
    chances = np.array([0.6, 0.3, 0.1])
    first, second = (
        (np.log(chances) + gumbel_noise(np.arange(20_000), step, 3)).argmax(1) for step in (0, 1)
    )
    pairs = np.bincount(3 * first + second) / 20_000
    assert pairs == pytest.approx(np.outer(chances, chances).ravel(), abs=0.012)


class HighestCard:
    actions, observation = "cards", "cards"

    def __init__(self, rules=None):
        self.shapes = set()

    def act(self, observations, masks):
        self.shapes.add((observations.shape[1:], masks.shape[1:]))
        return 208 - masks[:, ::-1].argmax(axis=1)


@pytest.mark.parametrize("rules", ["classic", "casino", "relaxed"])
def test_agent_with_card_actions_has_the_games_of_its_env_and_records_that_replay(rules, tmp_path):
    agent, games = HighestCard(), Games(range(30), rules, actions="cards")
    results = evaluate(agent, rules, range(30), games=tmp_path / "games")
    assert agent.shapes == {((52, 32), (209,))}
    while not games.is_over.all():
        games.play(agent.act(games.observe("cards"), games.masks()))
    records = list(read_games(tmp_path / "games"))
    assert [each.foundation_cards for each in records] == games.foundation_cards.tolist()
    assert results.outcome.tolist() == games.outcome.tolist()


def test_agent_with_card_actions_is_watched_and_has_its_luck_weighed(canfield):
    (record,) = play_games("random:actions=cards", deals=[2])
    out = canfield("watch", "random:actions=cards", "--deal", 2).out
    assert out.count("played by") == 1 + len(record.actions)
    assert f": {record.foundation_cards}/52 up" in out.splitlines()[-1]
    results = evaluate("random:actions=cards", deals=[2], adjust_luck=True)
    assert results.adjusted_cards == adjust_luck([record])


def test_agent_in_words_plays_card_actions():
    agent = SimpleNamespace(actions="cards", reply=lambda text: text.rpartition("; ")[2])
    ours, its = (play_games(each, deals=range(4)) for each in (agent, HighestCard()))
    assert [each.actions for each in ours] == [each.actions for each in its]


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"actions": "card"}, "actions must be one of"),
        ({"actions": "cards", "observation": "features"}, "features"),
        ({"observation": "pixels"}, "observation of SimpleNamespace"),
    ],
)
def test_agent_that_asks_for_what_there_is_not_is_refused(members, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(SimpleNamespace(act=print, **members), deals=[0])


def test_agents_own_uses_of_our_names_do_no_harm():
    agent = Spy()
    agent.actions, agent.memory, agent.training = [0, 1], [], True
    ours, plain = (evaluate(each, deals=range(5)) for each in (agent, Spy()))
    assert ours.foundation_cards.tolist() == plain.foundation_cards.tolist()
