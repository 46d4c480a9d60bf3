"""Each rule on a small position."""

import pytest

from canfield_env import Deal, Game, Outcome, Payout, Rules, split_piles
from tests.helpers import DECK, dealt, legal, play, position

LATE = "7C 7S 7D 7H"  # foundations that leave 24 cards in play
LAST = "QC QS QD QH"
# Of these twelve stock cards, none has a move on BARE; the reserve's top has none either.
BARE = {"columns": "3C 3S 5C 5S", "reserve": "KH"}
DUDS = "6C 6S 7C 7S 8C 8S 9C 9S TC TS JC JS"


def showing(tops):
    """A stock that shows these cards when drawn by threes."""
    taken = {*tops.split(), "AS", "KH", *BARE["columns"].split()}
    others = (card for card in DECK if card not in taken)
    cards = [card for top in tops.split()[:-1] for card in (next(others), next(others), top)]
    return " ".join([*cards, tops.split()[-1]])


def test_deal_is_laid_out_in_dealing_order():
    cards = Deal.from_number(1).cards
    game = Game(1)
    assert game.reserve == cards[:13]
    assert game.foundations[cards[13][1]] == (cards[13],)
    assert game.columns == tuple((card,) for card in cards[14:18])
    assert (game.stock[::-1], game.waste) == (cards[18:], ())


def test_base_is_the_rank_of_the_first_foundation_card():
    game = dealt(base="7D", columns="7S AS 8D 8S")
    assert game.base == "7"
    assert {name for name in legal(game) if "foundation" in name} == {
        "column 0 to foundation",
        "column 2 to foundation",
    }


def test_foundations_build_ace_on_king():
    game = play(dealt(base="KD", reserve="AD 2D"), "reserve to foundation", "reserve to foundation")
    assert game.foundations["D"] == ("KD", "AD", "2D")


def test_columns_build_down_in_alternating_colour():
    game = dealt(reserve="8H", columns="9S 9D TC 9C")
    assert {name for name in legal(game) if "reserve" in name} == {
        "reserve to column 0",
        "reserve to column 3",
    }


def test_columns_build_king_on_ace():
    assert "reserve to column 0" in legal(dealt(base="5D", reserve="KH", columns="AS"))


def test_nothing_is_built_on_a_base_card():
    assert "reserve to column 0" not in legal(dealt(base="5D", reserve="4H", columns="5S"))


def test_emptied_column_refills_from_reserve():
    game = play(dealt(reserve="9H 4C", columns="2S"), "column 0 to foundation")
    assert (game.columns[0], game.reserve[-1], len(game.reserve)) == (("9H",), "4C", 12)


def test_any_space_takes_the_waste_once_the_reserve_is_gone():
    game = position(" | KS | | KC", waste="9H", up=LATE)
    assert legal(game) == {"draw", "waste to column 0", "waste to column 2"}
    assert play(game, "waste to column 2").columns == ((), ("KS",), ("9H",), ("KC",))


def test_playing_to_a_foundation_is_a_choice():
    assert legal(dealt(reserve="AH")) >= {"draw", "reserve to foundation"}


def test_whole_column_moves_onto_another():
    game = position("TS 9H | JD | KS | KC", reserve="QC", waste="KH", up=LATE)
    assert play(game, "column 0 to column 1").columns[:2] == (("QC",), ("JD", "TS", "9H"))


@pytest.mark.parametrize(
    ("column_moves", "expected"),
    [
        ("none", set()),
        ("whole", {"column 0 to column 2"}),
        ("runs", {"column 0 to column 2", "column 0 to column 1", "top 1 of column 0 to a space"}),
    ],
)
def test_column_moves_rule(column_moves, expected):
    game = position("TS 9H | QC JH TC | JD | ", waste="KH", up=LATE, column_moves=column_moves)
    moves = {name for name in legal(game) if "column 0 to" in name}
    assert moves == expected


def test_part_of_a_column_goes_to_the_leftmost_space():
    game = position("KS QH JC | | KC | ", up=LATE, column_moves="runs")
    play(game, "top 2 of column 0 to a space")
    assert game.columns == (("KS",), ("QH", "JC"), ("KC",), ())


def test_part_moves_are_masked_after_32_until_progress():
    game = position("KS QH | KC | 9C | 9S", waste="8H", up=LATE, column_moves="runs")
    play(game, *["column 0 to column 1", "column 1 to column 0"] * 16)
    assert "column 0 to column 1" not in legal(game)
    assert "column 0 to column 1" in legal(play(game, "waste to foundation"))


def test_force_base_allows_only_moving_a_base_card_up():
    game = dealt(reserve="AH 9H", columns="2S AD 2C 5C", force_base=True)
    assert legal(game) == {"reserve to foundation", "column 1 to foundation"}


@pytest.mark.parametrize("draw", [1, 2, 3])
def test_draw_leaves_the_last_card_turned_on_top(draw):
    game = play(dealt(stock="2C 3D 4H", draw=draw), "draw")
    assert game.waste == ("2C", "3D", "4H")[:draw]


def test_last_draw_turns_what_is_left():
    game = play(dealt(reserve="AH"), *["draw"] * 12)
    assert (len(game.waste), game.stock) == (34, ())


def test_turn_over_keeps_the_order_and_turns_the_first_batch():
    game = play(dealt(reserve="AH", stock="2C 3D 4H"), *["draw"] * 13)
    assert (game.waste, len(game.stock)) == (("2C", "3D", "4H"), 31)


@pytest.mark.parametrize("passes", [1, 2])
def test_draw_is_masked_after_the_last_pass(passes):
    game = play(dealt(reserve="AH", passes=passes), *["draw"] * (12 * passes))
    assert "draw" not in legal(game)
    assert not game.is_over


def test_draw_is_masked_without_cards():
    assert "draw" not in legal(position("KS | KC | KD | KH", up=LAST))


@pytest.mark.parametrize(("visibility", "unseen"), [("top", 45), ("fan", 43), ("all", 0)])
def test_visibility_decides_what_a_draw_shows(visibility, unseen):
    parts = split_piles(play(dealt(visibility=visibility), "draw").observe())
    assert (parts.talon == 53).sum() + (parts.reserve == 53).sum() == unseen


def test_playing_the_waste_shows_the_card_under_it():
    game = play(dealt(stock="9C 9D 2S"), "draw", "waste to foundation")
    assert list(split_piles(game.observe()).talon[:3] == 53) == [True, False, True]


def test_game_is_won_with_52_cards_up():
    game = play(position("KS | | | ", up="KC QS KD KH"), "column 0 to foundation")
    assert (game.outcome, game.legal_moves(), game.points) == (Outcome.WON, [], 260)


def test_game_is_stuck_once_every_reachable_card_is_seen_and_useless():
    game = play(dealt(**BARE, stock=showing(DUDS)), *["draw"] * 11)
    assert not game.is_over  # the last card is still unseen, and nothing is deduced about it
    assert play(game, "draw").outcome == Outcome.STUCK


def test_game_is_not_stuck_while_a_passed_card_fits():
    game = play(dealt(**BARE, stock=showing(DUDS.replace("6C", "4H"))), *["draw"] * 12)
    assert (legal(game), game.is_over) == ({"draw"}, False)


def test_passed_card_is_out_of_reach_in_the_last_pass():
    game = play(dealt(**BARE, stock=showing(DUDS.replace("6C", "4H")), passes=1), *["draw"] * 12)
    assert game.outcome == Outcome.STUCK


def test_third_turn_over_without_progress_stalls_and_turns_nothing():
    game = play(dealt(reserve="AH"), *["draw"] * 36)
    assert not game.is_over
    assert (play(game, "draw").outcome, len(game.waste)) == (Outcome.STALLED, 34)


def test_progress_gives_two_more_turn_overs():
    game = play(dealt(reserve="AH AD"), *["draw"] * 36, "reserve to foundation", *["draw"] * 24)
    assert not game.is_over
    assert play(game, "draw").outcome == Outcome.STALLED


def test_joining_columns_without_a_reserve_is_no_progress():
    game = play(position("QH | KS | KC | KD", up=LATE), "draw", "column 0 to column 1")
    assert split_piles(game.observe()).turnovers == 1


@pytest.mark.parametrize(
    ("preset", "cards", "money"),
    [
        ("classic", 52, 0),
        ("classic", 1, -51),
        ("casino", 51, 205),
        ("casino", 52, 2450),
        ("relaxed", 52, 210),
    ],
)
def test_payout(preset, cards, money):
    assert Rules.preset(preset).payout.money(cards) == money


@pytest.mark.parametrize(
    "change",
    [{"draw": 4}, {"draw": 2.0}, {"draw": True}, {"passes": 0}, {"column_moves": "all"},
     {"visibility": None}, {"force_base": "no"}, {"payout": (1, 2)}, {"colour": 1}],
)  # fmt: skip
def test_impossible_rule_is_named(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        Rules.preset("classic", **change)


@pytest.mark.parametrize("amount", [-1, float("nan"), float("inf"), "5", None])
def test_impossible_payout_is_named(amount):
    with pytest.raises(ValueError, match="per_card"):
        Payout(50, amount)


# The first 100 moves of a winning line of deal 61.
OPENING_OF_61 = (
    "26 0*10 1 1 0 7 0*3 7 0*16 7 0*5 7 0*4 7 11 2*3 24 23 0*2 1 6 1 0*6 1 0*12 1 3 21 2 16 24 "
    "0*3 1 0*7 1 0*3 1 1"
)


def test_game_that_only_the_limit_on_part_moves_stops_is_stalled_and_not_stuck():
    game = Game(61, "relaxed")
    for action, _, times in (word.partition("*") for word in OPENING_OF_61.split()):
        for _ in range(int(times or 1)):
            game.play(int(action))
    for action in [17, 24] * 16:
        game.play(action)
    while not game.is_over:
        game.play(0)
    assert game.outcome == Outcome.STALLED
    assert Game.from_piles(game.observe(), "relaxed").outcome == Outcome.STALLED
