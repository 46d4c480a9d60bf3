import io
import itertools
import re
import sys

import numpy as np
import pytest

from canfield_agents import play_games, read_games
from canfield_env import Game, action_name, solve, split_piles
from canfield_env.actions import MOVES
from canfield_env.text.reading import why_no_draw, why_not
from canfield_env.text.saying import say_move
from tests.helpers import ALL_RULES, DECK, dealt, play, position, wander

LATE = "7C 7S 7D 7H"
TABLE = "TS 9H | QC JH TC | JD | "


@pytest.fixture
def session(canfield, monkeypatch):
    def run(lines, *flags):
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        status, out, err = canfield("play", *flags)
        assert (status, err) == (0, "")
        return out

    return run


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("\n", "draw"),
        ("2", "waste to foundation"),
        ("8s", "waste to foundation"),
        ("8♠ on 9H", "waste to column 0"),
        ("8s to column 0", "waste to column 0"),
        ("8s space", "waste to column 3"),
        ("10s", "column 0 to column 2"),
        ("9h", "column 0 to column 1"),
        ("jh 3", "top 2 of column 1 to a space"),
    ],
)
def test_moves_are_typed_by_card_or_number(line, name):
    game = position(TABLE, waste="8S", up=LATE, column_moves="runs")
    assert action_name(game.parse_move(line)) == name


@pytest.mark.parametrize(
    ("line", "rules", "reason"),
    [
        ("hnit", {}, "Did you mean hint"),
        ("column 2", {}, "is not a card"),
        ("99", {}, "no move 99"),
        ("8s 9", {}, "columns are 0, 1, 2 and 3"),
        ("8s jh", {}, "not on top of a column"),
        ("8s jd", {}, "down by one rank"),
        ("9h up", {}, "8♥ is next"),
        ("ts up", {}, "top card"),
        ("5s", {}, "never come back"),
        ("kd", {}, "not in a column, nor on top"),
        ("9h tc", {}, "only a whole column"),
        ("ts space", {}, "whole column does not move into a space"),
        ("ts jd", {"column_moves": "none"}, "do not move between columns"),
        ("", {"passes": 1}, "1 pass"),
    ],
)
def test_illegal_move_says_which_rule_forbids_it(line, rules, reason):
    with pytest.raises(ValueError, match=reason):
        position(TABLE, waste="8S", up=LATE, **rules).parse_move(line)


@pytest.mark.parametrize(
    ("line", "game", "reason"),
    [
        ("8h 9d", {"reserve": "8H", "columns": "9D"}, "alternate in colour"),
        ("8h", {"reserve": "8H", "columns": "9S 9C"}, "column 0 or 1"),
        ("4h 5s", {"base": "5D", "reserve": "4H", "columns": "5S"}, "base rank, the lowest"),
        ("8h space", {"reserve": "8H"}, "no empty column"),
        ("", {"reserve": "AH", "force_base": True}, "must go up first: A♥"),
    ],
)
def test_illegal_opening_says_which_rule_forbids_it(line, game, reason):
    with pytest.raises(ValueError, match=reason):
        dealt(**game).parse_move(line)


def test_reasons_tell_nothing_about_hidden_cards():
    game, reasons = play(dealt(reserve="9H 8H", stock="7H 6H 5H 4H"), "draw"), set()
    for card in ("8h", "7h", "4h"):
        with pytest.raises(ValueError) as error:
            game.parse_move(card)
        reasons.add(str(error.value)[2:])
    assert len(reasons) == 1


def test_typo_costs_nothing_undo_goes_back_and_the_end_of_input_quits(session):
    out = session(["undo", "xx", "help", "hint", "", "u"], "--deal", 1)
    tables = out.split("Base ")[1:]
    assert len(tables) == 3
    assert tables[0].split(">")[0] == tables[2].split(">")[0] != tables[1].split(">")[0]
    for phrase in ("no move to take back", "is not a card", "its choice", "You left the game"):
        assert phrase in out


def test_seen_lists_the_buried_cards_that_have_shown_and_no_others(session):
    game, shown = Game(1), []
    for _ in range(3):
        shown.append(play(game, "draw").waste[-1].lower().replace("t", "10"))
    out = session(["", "", "", "seen"], "--deal", 1).split("> seen")[1]
    assert f"Waste: {' '.join(f'(2 unseen) {card}' for card in shown)}\n" in out
    assert "next card first: (25 unseen)\n" in out
    assert "Reserve: (12 unseen) " in out


def test_won_game_ends_with_the_score_and_the_agents(session):
    number = next(n for n in range(50) if solve(n, max_nodes=200).verdict == "winnable")
    game, picks = Game(number), []
    for action in solve(number).moves:
        picks.append(game.legal_moves().index(action) + 1)
        game.play(action)
    end = session(picks, "--deal", number).split("Won: 52/52 up, 260 points, stake back.")[1]
    assert all(name in end for name in ("you", "random", "greedy", "ppo", "search", "review, save"))


def test_lost_game_says_whether_it_could_have_been_won(session):
    number = next(n for n in range(50) if solve(n, max_nodes=200).verdict == "winnable")
    assert "could have been won" in session([""] * 40, "--deal", number)


def test_person_is_not_asked_for_forced_moves_and_cannot_stall_by_one_enter_too_many(session):
    out = session([*[""] * 40, "draw", "undo"], "--deal", 0, "--auto")
    assert "With no choice: drew 2♣, drew Q♣." in out
    assert all("\n  2) " in table or "Stalled" in table for table in out.split("Base ")[1:])
    warned, refused, ended = map(out.index, ("your last pass", "If you mean it", "Stalled"))
    assert warned < refused < ended < out.index("You left the game")


def test_saved_game_is_taken_up_again_and_restart_begins_it_anew(session):
    assert "play --resume a" in session(["", "", "save a", "save"], "--deal", 1)
    session([], "--resume", "a")
    session([""], "--resume", "a")
    session(["restart", ""], "--resume", "a")
    assert [each.actions for each in read_games("a")] == [(0, 0), (0, 0, 0), (0,)]


def test_game_that_is_as_good_as_won_can_be_finished(session, canfield):
    game, names = Game(3), []
    for action in solve(3).moves[:-3]:
        names.append(game.move_name(action))
        game.play(action)
    out = session(["finish", *names, "finish"], "--deal", 3, "--save", "a")
    assert out.index("not sure to be won") < out.index("type finish") < out.index("Won: 52/52")
    assert "canfield review a" in out
    assert "no unfinished game" in canfield("play", "--resume", "a").err


def test_winnable_deal_can_be_won(session):
    for _ in range(3):
        number = int(session([], "--winnable", "--rules", "casino").split()[1].rstrip(","))
        assert solve(number, "casino").verdict == "winnable"


def moves_of_greedy(deal):
    (record,) = play_games("greedy", deals=[deal])
    return [game.move_name(a) for game, a in zip(record.positions(), record.actions, strict=False)]


def test_hint_marks_the_move_with_the_highest_figure(session):
    names = moves_of_greedy(3)
    out = session([line for name in names[:30] for line in ("hint", name)], "--deal", 3)
    hints = [re.findall(r"\) +([\d.]+)  (.*)", hint) for hint in out.split("estimates them")[1:]]
    assert sum(len(hint) > 1 for hint in hints) > 10
    for hint in hints:
        (chosen,) = (float(value) for value, name in hint if name.endswith("its choice"))
        assert chosen == max(float(value) for value, _ in hint)


def test_review_names_the_mistakes_but_only_after_the_game(session):
    out = session(["review", *moves_of_greedy(9), "review"], "--deal", 9)
    assert "comes after the game" in out
    assert re.search(r"(?s)Thrown away\. Move (\d+) was a mistake.*better.*\n *\1 +\w", out)


def at_the_limit_on_parts():
    game = position("TS 9H | TC | QD | KD", stock="8S", up=LATE, column_moves="runs")
    return play(game, *["column 0 to column 1", "column 1 to column 0"] * 16)


@pytest.mark.parametrize("line", ["9h", "9h tc"])
def test_limit_on_part_moves_is_named_when_it_is_the_reason(line):
    with pytest.raises(ValueError, match="After 32 moves"):
        at_the_limit_on_parts().parse_move(line)


def test_reason_is_given_for_exactly_the_illegal_moves_and_blames_no_limit_wrongly():
    rng, refused = np.random.default_rng(0), 0
    games = [wander(Game(n, rules), rng, 25) for n, rules in enumerate(ALL_RULES[::5])]
    games.append(position(TABLE, waste="8S", up=LATE, column_moves="runs"))
    for game in (game for game in games if not game.is_over):
        assert (why_no_draw(game) == "") == (0 in game.legal_moves())
        moves = {(say_move(game, a).card, MOVES[a].target) for a in game.legal_moves() if a}
        spaces = ["space", *(index for index, column in enumerate(game.columns) if not column)]
        moves |= {(card, space) for card, to in moves if to in spaces for space in spaces}
        for card, place in itertools.product(DECK, ("foundation", "space", 0, 1, 2, 3)):
            reason = why_not(game, card, place)
            assert (reason == "") == ((card, place) in moves), (card, place, reason)
            assert "After 32" not in reason or split_piles(game.observe()).part_moves == 32
            refused += bool(reason)
    assert refused > 5000


def test_every_legal_move_has_a_name_that_is_read_back():
    rng, names = np.random.default_rng(0), set()
    games = [wander(Game(n, rules), rng, 60) for n, rules in enumerate(ALL_RULES)]
    games.append(position("TS 9H | QC JH TC | | ", waste="8S", up=LATE, column_moves="runs"))
    for game in games:
        for action in game.legal_moves():
            assert game.parse_move(game.move_name(action)) == action
            names.add(game.move_name(action))
    assert {"draw", "8s up", "8s on 9h", "8s to column 3", "10c to a space"} <= names
    with pytest.raises(ValueError, match="is illegal"):
        Game(0).move_name(1)
