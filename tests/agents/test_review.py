"""The expert's costs, hindsight, and the summaries."""

from dataclasses import replace

import numpy as np
import pytest

from canfield_agents import Record, Review, play_games, review_games
from canfield_agents.review import page
from canfield_agents.review.expert import Decision, Expert, Gap
from canfield_agents.review.hindsight import Hindsight
from canfield_agents.review.judging import GameReview
from canfield_env import Deal, Game, Outcome, Rules, solve, solve_moves, split_piles
from tests.helpers import ACTIONS, position

FIRST = 2**31
pytestmark = pytest.mark.filterwarnings("ignore:.*trained under other rules")


def played(name, count):
    return list(play_games(name, deals=range(FIRST, FIRST + count)))


def reviewed(records, max_nodes=100):
    return review_games(records, 32, max_nodes=max_nodes).summary


def left_after(record, moves):
    cards = list(record.positions())[moves].foundation_cards
    return replace(
        record, actions=record.actions[:moves], foundation_cards=cards, outcome=Outcome.PLAYING
    )


def test_twins_that_differ_in_unseen_cards_get_equal_costs():
    disputed = 0
    for record in (left_after(each, 25) for each in played("random", 3)):
        game = list(record.positions())[-1]
        piles = split_piles(game.observe())
        cards = [*game.reserve, *game.waste, *game.stock[::-1]]
        codes = [code for code in (*piles.reserve, *piles.talon) if code != 52]
        unseen = [card for card, code in zip(cards, codes, strict=True) if code == 53]
        swap = dict(zip(unseen, unseen[1:] + unseen[:1], strict=True))
        twin = replace(record, deal=Deal([swap.get(c, c) for c in record.deal.cards]))
        assert twin.deal != record.deal
        ours, theirs = reviewed([record, twin])["games"]
        assert ours["decisions"] == theirs["decisions"]
        assert ours["expected_cards"] == theirs["expected_cards"]
        disputed += sum(each["cost"] != 0 for each in ours["decisions"])
    assert disputed


def test_burying_the_card_that_wins_costs_exactly_the_cards_that_stay_down():
    game = position("KH | QH | JH | TH", waste="8H", stock="9H", up="KC KS KD 7H", passes=1)
    expert, up = Expert(game.rules, 32), ACTIONS["waste to foundation"]
    for action, cost in ((up, 0), (ACTIONS["draw"], 6)):
        judged = expert.judge(game.observe(), expert.values(game.observe()[None])[0], action, 1)
        assert (judged.expert_action, judged.cost) == (up, Gap(cost, 0))


def test_noise_in_choosing_the_experts_move_is_not_counted_as_cost(monkeypatch):
    """Where all moves are equally good, the one that did best on some shuffles gains nothing."""
    monkeypatch.setattr(Expert, "_shuffle", lambda _, piles, n, rng: rng.integers(53, size=(3, n)))
    monkeypatch.setattr(Expert, "_roll_out", lambda _, cards, moves: cards[moves])
    expert, values = Expert(Rules(), 32), np.array([20.0, 21.0, 21.0])
    costs = [expert.judge(Game(FIRST + n).observe(), values, 0, 1).cost.cards for n in range(2000)]
    assert np.count_nonzero(costs) > 1000
    assert abs(np.mean(costs)) < 0.25  # judged on the shuffles that chose it, this is about 4


@pytest.mark.slow
def test_random_play_costs_more_than_the_planners():
    summary = reviewed(played("random", 4) + played("planner", 4))
    random, planner = summary["agents"]
    assert random["mean_cost"] > planner["mean_cost"] + 5
    assert all(game["expected_cards"][-1] == game["foundation_cards"] for game in summary["games"])


def test_open_game_has_the_move_that_lost_it_and_all_that_would_have_won():
    records = list(play_games("greedy", Rules(visibility="all"), [0, 9, 37]))
    review = review_games(records, 32)
    table = review.table()
    listed = [names for names in table["winning_moves"] if names]
    for record, game, names in zip(records, review.summary["games"], listed, strict=True):
        move, winning = (game["hindsight"][key] for key in ("losing_move", "winning_moves"))
        before = list(record.positions())[move - 1]
        verdicts = solve_moves(before)
        assert verdicts[record.actions[move - 1]] == "unwinnable"
        assert winning == [each for each in verdicts if verdicts[each] == "winnable"] != []
        assert (game["hindsight"]["verdict"], game["result"]) == ("winnable", "thrown_away")
        assert names == "; ".join(map(before.move_name, winning))
    assert table["lost_the_game"] == [bool(names) for names in table["winning_moves"]]
    assert review._repr_html_().count("<td>the win</td>") == 3


def test_what_the_solver_cannot_decide_stays_unknown():
    (record,) = play_games("greedy", Rules(visibility="all"), [3])
    (game,) = reviewed([record], max_nodes=1)["games"]
    assert (game["result"], game["hindsight"]["verdict"]) == ("unknown", "unknown")
    seen, positions = reviewed([record], 10_000)["games"][0]["hindsight"], list(record.positions())
    assert (seen["verdict"], seen["losing_move"]) == ("winnable", None)
    assert solve(positions[seen["winnable_until"]]).verdict == "winnable"
    assert solve(positions[seen["lost_from"]]).verdict == "unwinnable"


def test_repeated_games_count_once_and_games_of_one_deal_narrow_no_interval():
    records = list(play_games("greedy", Rules(visibility="all"), [1, 9, 20]))
    (once,) = reviewed(records)["agents"]
    review = review_games([left_after(records[1], 10), *records, *records], 32, max_nodes=100)
    assert review.summary["agents"] == [once]
    assert (once["games"], len(review.records)) == (3, 7)
    assert "3 games in 7 records" in review._repr_html_()
    assert repr(review) == f"<Review of 3 games, with {once['mistakes']} mistakes>"

    tries = [next(play_games("random", records[0].rules, [20], seed)) for seed in (0, 1)]
    (agent,) = reviewed(tries)["agents"]
    assert (agent["games"], agent["mean_cost_ci"]) == (2, None)


def made_up(decisions, seen, deal=0):
    record = Record("a", Rules(), Deal.from_number(deal), (), 1, Outcome.STUCK)
    return GameReview(record, tuple(decisions), (), seen)


@pytest.mark.parametrize(
    ("mistake_at", "error", "seen", "result"),
    [
        (10, 1, Hindsight("winnable", 9, 10), "thrown_away"),
        (4, 1, Hindsight("winnable", 9, 10), "thrown_away"),
        (11, 1, Hindsight("winnable", 9, 10), "unlucky"),
        (10, 3, Hindsight("winnable", 9, 10), "unlucky"),
        (12, 1, Hindsight("winnable", 9, 20), "unknown"),
        (10, 1, Hindsight("unwinnable", None, 0), "unwinnable"),
        (10, 1, Hindsight("unknown"), "unknown"),
    ],
)
def test_game_is_thrown_away_only_by_a_clear_mistake_while_it_could_be_won(
    mistake_at, error, seen, result
):
    assert made_up([Decision(mistake_at, 0, 1, Gap(5, error))], seen).result == result


def test_costs_below_zero_count_and_the_kinds_add_up_to_the_mean():
    seen = Hindsight("unknown")
    first = made_up([Decision(1, 0, 1, Gap(5, 1)), Decision(2, 1, 0, Gap(-2, 1))], seen)
    second = made_up([Decision(1, 0, 1, Gap(-1, 1))], seen, deal=1)
    (summary,) = Review(32, [first, second]).summary["agents"]
    assert (summary["mean_cost"], summary["mistakes"]) == (1, 1)
    assert [(k["kind"], k["mean_cost"], k["most_often_better"]) for k in summary["kinds"]] == [
        ("draw", 2, "waste to foundation"),
        ("waste to foundation", -1, None),
    ]


@pytest.mark.parametrize(
    ("cost", "error", "said"),
    [
        (0.996, 0.001, "just under one card"),
        (0.6, 0.01, "0.60 ± 0.02 cards: worse"),
        (1.5, 1.0, "may be noise"),
        (-0.004, 0.1, "just as well"),
        (-2.3, 0.2, "the move played did better, by 2.30 ± 0.40"),
        (1.0, 0.0, "A mistake: it cost 1.00 ± 0.00"),
    ],
)
def test_words_agree_with_their_figures(cost, error, said):
    game = position("KH | QH | JH | TH", waste="8H", stock="9H", up="KC KS KD 7H")
    judged = page._judged(Decision(1, 0, 1, Gap(cost, error), alternatives=()), game)
    assert said in judged["verdict"]
    assert ("better" in judged) == (cost > 0)
