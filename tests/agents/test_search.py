"""The search that a network guides, and the solver's endgame in both searches."""

import dataclasses
import re
import shutil

import numpy as np
import pytest

from canfield_agents import evaluate, load, play_games, read_games
from canfield_agents.human import HumanGame
from canfield_agents.players.policy import shipped_policy
from canfield_agents.players.search.network_model import NetworkModel
from canfield_agents.players.search.rollout_search import Prediction, Settings, roll_out, search
from canfield_agents.players.weights import Weights
from canfield_env import VALIDATION_DEALS, Deal, Game, Games, Payout, Rules, solve, split_piles
from tests.helpers import DATA, mask_of, twin_of

UNTRAINED = DATA / "release-2.0/cards-run"  # for 64 steps
SMALL = "search:guided=true,budget=4,depth=3"


def moves_of(agent, rules="classic", deals=range(6), **keywords):
    return [record.actions for record in play_games(agent, rules, deals, **keywords)]


def changed_weights(path, settings=(), training=(), **fields):
    weights = Weights.load(UNTRAINED / "weights.npz")
    stated = {"settings": weights.training["settings"] | dict(settings)} | dict(training)
    dataclasses.replace(weights, training=weights.training | stated, **fields).save(path)
    return path


def save_critic_alone(path):
    """`ppo-cards` with no liking for any move. A few deals then show what a search gains."""
    weights = shipped_policy("ppo-cards")
    blank = {"score.weight": np.zeros_like(weights.arrays["score.weight"])}
    dataclasses.replace(weights, arrays=weights.arrays | blank).save(path)
    return path


class Scripted:
    """Each step pays one, each value is ten, and the first step pays its action's bonus too."""

    discount = 0.5

    def __init__(self, bonus):
        self.bonus, self.tried = np.array(bonus), np.zeros(len(bonus), int)

    def predict(self, games):
        actions = np.tile(np.arange(len(self.bonus)), (len(games), 1))
        return Prediction(actions, -1.0 * actions, np.full(len(games), 10.0))

    def step(self, games, actions):
        self.tried += np.bincount(actions, minlength=len(self.bonus))
        return 1.0 + self.bonus[actions]

    def determinize(self, games, seeds, numbers):
        return games.copy()


@pytest.mark.parametrize(
    ("depth", "td_lambda", "expected"), [(1, 0.8, 10), (2, 0.8, 6.8), (3, 1, 4), (3, 0, 10)]
)
def test_rollout_scores_its_discounted_lambda_return(depth, td_lambda, expected):
    returns = roll_out(Scripted([0]), Games([0], actions="cards"), Settings(1, depth, td_lambda))
    assert returns.tolist() == [pytest.approx(expected)]


def test_search_takes_any_model_overrules_its_policy_and_drops_the_beaten_early():
    model, roots = Scripted([0, -20, 1]), Games([0], actions="cards")
    assert search(model, roots, np.zeros(1, int), Settings(64, 1, 1)).tolist() == [2]
    assert model.tried[1] == 2 < model.tried[2] < 64


def test_shuffles_are_uniform_and_depend_on_no_hidden_card():
    model, rows = NetworkModel(load("ppo-cards")), np.arange(4600)
    games, twins = Games([0])[0 * rows], Games([0])[0 * rows]
    twins.reshuffle(0)
    ours, theirs = (model.determinize(each, rows, rows % 11) for each in (games, twins))
    assert [game.key() for game in ours[:20]] == [game.key() for game in theirs[:20]]
    assert len({*ours[3].reserve, *ours[3].stock}) == 47
    assert (ours.keys() == games.keys()).all()
    ours.play([0] * len(rows))
    counts = np.unique(ours.keys(), return_counts=True)[1]
    assert counts.tolist() == pytest.approx([100] * 46, abs=40)


@pytest.mark.parametrize("preset", ["classic", "casino", "relaxed"])
def test_search_beats_the_network_that_guides_it(preset, tmp_path):
    """Under `casino` the rollouts go on to the end, so that even an untrained critic will do."""
    bare = UNTRAINED if preset == "casino" else save_critic_alone(tmp_path / "critic.npz")
    guided = load("search", preset, guided=bare, budget=8 if preset == "casino" else 2)
    ours, its = (evaluate(each, preset, VALIDATION_DEALS[:32]) for each in (guided, bare))
    gains = ours.foundation_cards.astype(int) - its.foundation_cards
    assert gains.mean() > 2 * gains.std() / len(gains) ** 0.5


@pytest.mark.slow
def test_guided_search_is_strong_on_a_tiny_budget():
    assert evaluate(SMALL, deals=VALIDATION_DEALS[:100]).summary["win_rate"] > 0.28


@pytest.mark.processor
def test_games_repeat_for_any_size_of_block_and_any_workers():
    whole = moves_of(SMALL)
    assert moves_of(SMALL, games_at_once=1) == whole
    assert moves_of(SMALL, games_at_once=4, workers=2) == whole
    assert moves_of(SMALL, deals=[5, 2]) == [whole[5], whole[2]]
    assert moves_of(SMALL, seed=1) != whole


def test_torch_network_guides_alike_in_any_block(tmp_path):
    from canfield_train import save_policy
    from tests.agents.test_values import moves_network

    keywords = {"actions": "cards", "policy_kwargs": {"width": 5}, "reward_scale": 1.0}
    save_policy(moves_network(width=5), tmp_path / "mine.npz", "cards", **keywords)
    guide = load(tmp_path / "mine.npz")
    seen = Games(range(9), actions="cards").observe("cards")
    np.testing.assert_array_equal(guide.predict(seen)[1][4:], guide.predict(seen[4:])[1])
    agent = load("search", guided=guide, budget=1, depth=1)
    assert moves_of(agent, deals=[0, 1]) == moves_of(agent, deals=[0, 1], games_at_once=1)


def test_network_is_asked_once_about_a_position_and_never_about_a_forced_move(monkeypatch):
    guide, asked = load(UNTRAINED, "relaxed"), []
    predict = guide.predict
    monkeypatch.setattr(guide, "predict", lambda seen: asked.extend(seen) or predict(seen))
    evaluate(load("search", "relaxed", guided=guide, budget=4), deals=range(4))
    assert len({seen.tobytes() for seen in asked}) == len(asked) > 100
    moves, in_stock = np.array(asked)[..., 27:31].sum(axis=(1, 2)), np.array(asked)[..., 0].any(1)
    assert (moves + in_stock > 1).all()


@pytest.mark.parametrize("guided", [False, UNTRAINED])
def test_any_budget_wins_what_the_solver_wins_once_one_card_is_unseen(guided):
    agent, won = load("search", guided=guided, budget=1, nodes=1), 0
    for deal in range(24):
        game, line = Game(deal), iter(solve(deal, max_nodes=5000).moves)
        while Games.from_games(game).unseen[0] > 1 and (move := next(line, None)) is not None:
            game.play(move)
        if Games.from_games(game).unseen[0] == 1:
            while not game.is_over:
                game.play(agent.act(game.observe()[None], mask_of(game)[None])[0])
            assert game.foundation_cards == 52
            won += 1
    assert won > 8
    rules = Rules(visibility="all")
    deals = [deal for deal in range(16) if solve(deal, rules, max_nodes=20_000).moves]
    assert evaluate(load("search", rules, guided=guided, budget=1, nodes=1), rules, deals).won.all()


@pytest.mark.parametrize("guided", [True, UNTRAINED])
def test_search_does_not_go_in_circles_where_parts_may_move(guided):
    agent, part_moves = load("search", "relaxed", guided=guided, budget=2, depth=2), 0
    for record in play_games(agent, "relaxed", range(24)):
        piles = np.array([game.observe() for game in record.positions()])[:-1]
        assert split_piles(piles).part_moves.max() <= 1
        part_moves += split_piles(piles).part_moves.sum()
    assert part_moves > 0


def test_network_that_learnt_money_searches_as_if_it_had_learnt_cards(tmp_path):
    settings = {"reward": "money", "reward_scale": 0.05 / 4}
    path = changed_weights(tmp_path / "money.npz", settings, rules=Rules(payout=Payout(50, 4)))
    ours, theirs = (load("search", "classic", guided=each, budget=4) for each in (path, UNTRAINED))
    assert moves_of(ours) == moves_of(theirs)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("guided=ppo", "ppo cannot guide a search"),
        ("guided=planner", "planner cannot guide a search"),
        ("guided=nowhere", "no agent or file 'nowhere'"),
        ("guided=3", "true or false"),
        ("guided=true,depth=0", "depth must be an integer from 1"),
        ("depth=4", "needs guided=true"),
    ],
)
def test_bad_guide_or_depth_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        load(f"search:{options}")


def test_search_answers_for_its_network_s_critic_rules_and_training_deals(tmp_path):
    spent = {"curriculum": True, "held_out": [[0, 0]]}
    for path, cause in (
        (changed_weights(tmp_path / "a.npz", {"privileged": True}), "read the hidden cards"),
        (changed_weights(tmp_path / "b.npz", rules=Rules.preset("casino")), "trained under casino"),
        (changed_weights(tmp_path / "c.npz", training=spent), "trained on 1 of these"),
    ):
        with pytest.raises(ValueError, match=cause):
            evaluate(f"search:guided={path},budget=1", deals=[0])


def test_job_grows_with_the_same_network_and_refuses_another(tmp_path):
    name = f"search:guided={changed_weights(tmp_path / 'mine.npz')},budget=2"
    evaluate(name, deals=range(4), out=tmp_path / "job")
    grown = evaluate(name, deals=range(6), out=tmp_path / "job")
    assert (
        grown.foundation_cards.tolist() == evaluate(name, deals=range(6)).foundation_cards.tolist()
    )
    arrays = {key: -each for key, each in Weights.load(tmp_path / "mine.npz").arrays.items()}
    changed_weights(tmp_path / "mine.npz", arrays=arrays)
    with pytest.raises(ValueError, match="has changed"):
        evaluate(name, deals=range(8), out=tmp_path / "job")


def test_guided_search_of_2_0_keeps_its_games_and_is_not_grown_unnoticed(tmp_path):
    name, cards = "search:guided=true,budget=2,nodes=20", [20, 1, 52, 26]
    records = read_games(DATA / "release-2.0/guided-games.jsonl")
    assert [(each.agent, each.foundation_cards) for each in records] == [(name, n) for n in cards]
    job = shutil.copytree(DATA / "release-2.0/guided-job", tmp_path / "job")
    with pytest.raises(ValueError, match="has changed"):
        evaluate(name, deals=range(6), out=job)
    grown = evaluate(name, deals=range(6), out=job, allow_changed=True)
    assert grown.foundation_cards[:4].tolist() == cards


@pytest.mark.parametrize("preset", ["classic", "casino", "relaxed"])
def test_hint_values_every_legal_move_by_what_the_player_has_seen(preset):
    (record,) = play_games("planner", preset, [3])
    for moves in range(20, len(record.actions), 45):
        human = HumanGame(record.deal, record.rules, record.actions[:moves])
        values, best = hint = human.hint()
        assert list(values) == human.game.legal_moves()
        assert human.game.foundation_cards <= min(values.values()) <= values[best] <= 52
        if Games.from_games(human.game).unseen[0] > 3:
            human.game = twin_of(human.game, 0)
            assert human.hint() == hint


def test_hints_win_a_game_that_is_proved_to_be_won():
    human = HumanGame(Deal.from_number(3), Rules(visibility="all"))
    values, best = human.hint()
    human.play(best)
    assert (values[best], solve(human.game).verdict) == (52, "winnable")


@pytest.mark.parametrize(("name", "has_value"), [("ppo-cards", True), ("ppo", False)])
def test_watch_shows_what_a_policy_makes_of_each_choice(canfield, name, has_value):
    frames = canfield("watch", name, "--deal", 3).out.split("played by")[1:]
    shown = [[float(each) for each in re.findall(r"([\d.]+)%  ", frame)] for frame in frames]
    agent, games, choices = load(name), Games([3], actions=load(name).actions), []
    while not games.is_over[0]:
        given = games.observe(agent.observation), games.masks()
        if games.masks().sum() > 1:
            value = f"{agent.state_values(given[0])[0]:.1f}" if has_value else None
            choices.append((round(100 * agent.probabilities(*given).max(), 1), value))
        games.play(agent.act(*given))
    values = [re.search(r"It expects (\S+) more cards", frame) for frame in frames]
    listed = [
        (each[0], value and value[1]) for each, value in zip(shown, values, strict=True) if each
    ]
    assert listed == choices != []
    assert [sum(each) for each in shown if each] == pytest.approx([100] * len(choices), abs=0.4)
