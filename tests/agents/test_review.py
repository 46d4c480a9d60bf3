"""The expert's costs, hindsight, and the summaries."""

import dataclasses

import numpy as np
import pytest

from canfield_agents import Record, play_games, read_games
from canfield_agents.review import hindsight
from canfield_agents.review.expert import Expert
from canfield_agents.review.games import Decision, GameReview, review_game
from canfield_agents.review.hindsight import Hindsight, look_back
from canfield_agents.review.summaries import kind_of, summarise
from canfield_env import Deal, Game, Outcome, Rules, Solution, solve, split_piles
from tests.helpers import ACTIONS, DATA, position

FIRST = 2**31
pytestmark = pytest.mark.filterwarnings("ignore:.*trained under other rules")


def played(name, count):
    return list(play_games(name, deals=range(FIRST, FIRST + count)))


def judged(game, action, shuffles=32):
    expert, piles = Expert(game.rules, shuffles), game.observe()
    return expert.judge(piles, expert.values(piles[None])[0], action)


def test_records_of_format_1_still_read():
    records = read_games(DATA / "format-1" / "games.jsonl")
    assert [
        (each.agent, str(each.rules), each.deal.number, each.foundation_cards, each.outcome.name)
        for each in records
    ] == [
        ("oracle", "classic", 3, 52, "WON"),
        ("greedy", "casino", None, 12, "STUCK"),
        ("greedy", "relaxed", 2, 25, "STALLED"),
        ("you", "classic", 3, 1, "PLAYING"),
    ]


def test_twins_that_differ_in_unseen_cards_get_equal_costs():
    disputed = 0
    for record in played("random", 3):
        game = list(record.positions())[25]
        record = dataclasses.replace(record, actions=record.actions[:25], outcome=Outcome.PLAYING)
        piles = split_piles(game.observe())
        cards = [*game.reserve, *game.waste, *game.stock[::-1]]
        codes = [code for code in (*piles.reserve, *piles.talon) if code != 52]
        unseen = [card for card, code in zip(cards, codes, strict=True) if code == 53]
        swap = dict(zip(unseen, unseen[1:] + unseen[:1], strict=True))
        twin = dataclasses.replace(record, deal=Deal([swap.get(c, c) for c in record.deal.cards]))
        assert twin.deal != record.deal
        ours, theirs = (review_game(each, 32, 100) for each in (record, twin))
        assert (ours.decisions, ours.expected_cards) == (theirs.decisions, theirs.expected_cards)
        disputed += sum(each.cost != 0 for each in ours.decisions)
    assert disputed


def test_burying_the_card_that_wins_costs_exactly_the_cards_that_stay_down():
    game = position("KH | QH | JH | TH", waste="8H", stock="9H", up="KC KS KD 7H", passes=1)
    assert judged(game, ACTIONS["waste to foundation"]) == (ACTIONS["waste to foundation"], 0, 0)
    assert judged(game, ACTIONS["draw"]) == (ACTIONS["waste to foundation"], 6, 0)


def test_noise_in_choosing_the_experts_move_is_not_counted_as_cost(monkeypatch):
    """Where all moves are equally good, the one that did best on some shuffles gains nothing."""
    monkeypatch.setattr(
        Expert, "_roll_out", lambda _, piles, moves, n, rng: rng.integers(53, size=(len(moves), n))
    )
    expert, values = Expert(Rules(), 32), np.array([20.0, 21.0, 21.0])
    costs = [expert.judge(Game(FIRST + n).observe(), values, 0).cost for n in range(2000)]
    assert np.count_nonzero(costs) > 1000
    assert abs(np.mean(costs)) < 0.25  # judged on the shuffles that chose it, this is about 4


@pytest.mark.slow
def test_random_play_costs_more_than_the_planners():
    reviews = [review_game(each, 32, 100) for n in ("random", "planner") for each in played(n, 4)]
    random, planner = summarise(reviews)
    assert random["mean_cost"] > planner["mean_cost"] + 5
    assert all(each.expected_cards[-1] == each.record.foundation_cards for each in reviews)


def test_losing_move_is_the_first_after_which_the_solver_finds_no_win():
    found = []
    for record in played("greedy", 5):
        positions = list(record.positions())
        seen = look_back(positions, 10**6)
        assert seen.verdict == solve(record.deal).verdict
        if seen.losing_move:
            around = positions[seen.losing_move - 1 : seen.losing_move + 1]
            found.append([solve(game).verdict for game in around])
    assert len(found) > 1
    assert found == [["winnable", "unwinnable"]] * len(found)


def test_what_the_solver_cannot_decide_stays_unknown(monkeypatch):
    positions = list(played("greedy", 1)[0].positions())
    assert look_back(positions, 1) == Hindsight("unknown")
    verdicts = iter(["winnable", "unknown", "unknown", "unknown"])
    monkeypatch.setattr(hindsight, "solve", lambda *_, **__: Solution(next(verdicts)))
    seen = look_back(positions, 1)
    assert (seen.verdict, seen.lost_from, seen.losing_move) == (
        "winnable",
        len(positions) - 1,
        None,
    )


def reviewed(decisions, seen, outcome=Outcome.STUCK):
    return GameReview(
        Record("a", Rules(), Deal.from_number(0), (), 1, outcome), decisions, (), seen
    )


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
    assert reviewed((Decision(mistake_at, 0, 1, 5, error),), seen).result == result


def test_costs_below_zero_count_and_the_kinds_add_up_to_the_mean():
    seen = Hindsight("unknown")
    games = [(Decision(1, 0, 1, 5, 1), Decision(2, 1, 0, -2, 1)), (Decision(1, 0, 1, -1, 1),)]
    (summary,) = summarise(reviewed(decisions, seen) for decisions in games)
    assert (summary["mean_cost"], summary["mistakes"]) == (1, 1)
    assert [(k["kind"], k["mean_cost"], k["most_often_better"]) for k in summary["kinds"]] == [
        ("draw", 2, "waste to foundation"),
        ("waste to foundation", -1, None),
    ]
    assert kind_of(ACTIONS["column 0 to column 3"]) == "column to column"
