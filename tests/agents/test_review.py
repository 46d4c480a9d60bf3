"""The expert's costs, hindsight, and the summaries."""

from dataclasses import replace

import numpy as np
import pytest

from canfield_agents import Record, Review, play_games, read_games, review_games
from canfield_agents.evaluation.tables import score_table
from canfield_agents.review.comments import comment
from canfield_agents.review.expert import Alternative, Decision, Expert, Gap
from canfield_agents.review.hindsight import Hindsight
from canfield_agents.review.judging import GameReview, review_game
from canfield_env import Deal, Game, Outcome, Rules, solve, solve_moves, split_piles
from canfield_env.piles import count_unseen
from tests.helpers import ACTIONS, DATA, position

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
    assert review._repr_html_().count(", and the win</td>") == 3


@pytest.mark.parametrize("max_nodes", [1, 10_000])
def test_what_the_solver_cannot_decide_stays_unknown(max_nodes):
    (record,) = play_games("greedy", Rules(visibility="all"), [3])
    (game,), positions = reviewed([record], max_nodes)["games"], list(record.positions())
    seen = game["hindsight"]
    assert (game["result"], seen["losing_move"]) == ("thrown_away", None)
    assert solve(positions[seen["winnable_until"]]).verdict == "winnable"
    assert solve(positions[seen["lost_from"]]).verdict == "unwinnable"
    undecided = [each for each in game["decisions"] if each["verdict"] == "unknown"]
    assert undecided
    assert not any(each["mistake"] for each in undecided)


def test_deal_that_the_solver_cannot_decide_is_unknown():
    (game,) = reviewed(play_games("greedy", deals=[3]), max_nodes=1)["games"]
    assert (game["result"], game["hindsight"]["verdict"]) == ("unknown", "unknown")


def assert_judged_as_by_the_solver(game):
    """Gives the decisions at which the player knew every card."""
    positions, known = list(game.record.positions()), []
    for decision in game.decisions:
        before = positions[decision.move - 1]
        if game.record.fair and count_unseen(before.observe()) > 1:
            assert decision.verdict is None
            continue
        known.append(decision)
        verdicts = solve_moves(before)
        assert decision.verdict == verdicts[decision.action]
        if decision.verdict == "winnable":
            assert (decision.cost, decision.is_mistake) == (Gap(), False)
        elif "winnable" in verdicts.values():
            options = comment(decision, before, game.hindsight)["options"]
            grades = ["right" if each == "winnable" else "wrong" for each in verdicts.values()]
            assert [each["grade"] for each in options] == grades
            assert (decision.is_mistake, verdicts[decision.expert_action]) == (True, "winnable")
            assert 0 < decision.cost.cards <= 52 - game.record.foundation_cards
        else:
            assert decision.cost.cards >= 0
    return known


def test_solver_judges_once_all_cards_but_one_are_seen():
    (record,) = read_games(DATA / "release-3.0" / "late-loss.jsonl")
    game = review_game(record, 32, 100_000)
    known = {each.move: each for each in assert_judged_as_by_the_solver(game)}
    assert (known[162].verdict, known[169].winning_moves) == ("winnable", (0, 6))
    assert (game.result, game.expected_cards[168]) == ("thrown_away", 52)


@pytest.mark.parametrize(
    "rules", [Rules.preset(name, visibility="all") for name in ("classic", "casino", "relaxed")]
)
def test_solver_judges_every_move_of_an_open_game(rules):
    records = [*play_games("greedy", rules, [0, 9]), *play_games("planner", rules, [2])]
    for record in [*records, left_after(records[-1], 9)]:
        game = review_game(record, 32, 100_000)
        assert assert_judged_as_by_the_solver(game) == list(game.decisions)


def test_win_of_a_player_who_saw_every_card_costs_nothing():
    wins = [*play_games("oracle", deals=[0]), *play_games("oracle", Rules(visibility="all"), [2])]
    wins[1] = replace(wins[1], fair=True)
    assert [(each["result"], each["cost"]) for each in reviewed(wins)["games"]] == [("won", 0)] * 2


def test_try_is_told_when_the_unseen_cards_would_have_made_it_lucky_or_unlucky():
    record = left_after(*play_games("greedy", deals=[0]), 8)
    game, told = review_game(record, 192, 100_000), set()
    for mistake in game.mistakes:
        before = list(record.positions())[mistake.move - 1]
        options = comment(mistake, before, game.hindsight)["options"]
        for option, verdict in zip(options, solve_moves(before).values(), strict=True):
            is_right, wins = option["grade"] == "right", verdict == "winnable"
            assert ("only by luck" in option["feedback"]) == (wins and not is_right)
            assert ("bad luck" in option["feedback"]) == (is_right and not wins)
            told.add((is_right, wins))
    assert told >= {(True, False), (False, True)}


def test_try_that_beats_the_move_played_but_is_a_mistake_too_is_neither_right_nor_wrong():
    game = list(next(play_games("greedy", deals=[19])).positions())[68]
    best, played, other = game.legal_moves()
    mistake = Decision(69, played, best, Gap(33), (Alternative(other, Gap(3), Gap(30)),))
    options = comment(mistake, game, Hindsight("unknown"))["options"]
    assert [each["grade"] for each in options] == ["right", "wrong", "partly"]


def test_forfeit_game_is_not_said_to_have_been_left():
    record = replace(left_after(*play_games("greedy", deals=[2]), 1), outcome=Outcome.FORFEIT)
    assert review_game(record, 32, 10_000).story.endswith("when it was forfeit.")


def test_column_writes_all_its_intervals_in_one_way():
    even = {"name": "even", "mean_cost": 5, "mean_cost_ci": (4, 6)}
    lopsided = {"name": "lopsided", "mean_cost": 1, "mean_cost_ci": (0, 9)}
    assert score_table([even], ["mean_cost"])[1] == [("even", "5.00 ±1.00")]
    _, rows = score_table([even, lopsided], ["mean_cost"])
    assert [cell for _, cell in rows] == ["5.00 (4.00 to 6.00)", "1.00 (0.00 to 9.00)"]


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
        (1.0, 0.0, "A mistake: it cost 1 card."),
    ],
)
def test_words_agree_with_their_figures(cost, error, said):
    game = position("KH | QH | JH | TH", waste="8H", stock="9H", up="KC KS KD 7H")
    judged = comment(Decision(1, 0, 1, Gap(cost, error)), game, Hindsight("unknown"))
    assert said in judged["verdict"]
