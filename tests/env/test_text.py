"""The table in words, replies, and the text env."""

import re

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from canfield_env import Game, Outcome
from canfield_env.text.replies import UnreadableError, read_reply
from tests.helpers import ALL_RULES, position, twin_of, wander
from tests.text_player import piles_of

ID = "canfield_env:CanfieldText-v0"


def table():
    return position("TS 9H | QC JH TC | JD | ", waste="8S", up="7C 7S 7D 7H")


@pytest.mark.parametrize("memory", [True, False])
def test_text_says_exactly_what_piles_does(memory):
    rng = np.random.default_rng(0)
    for number, rules in enumerate(ALL_RULES):
        game = wander(Game(number, rules), rng, number % 90)
        assert (piles_of(game.describe(memory)) == game.observe("piles", memory)).all()


def test_twins_give_the_same_text():
    for number in range(20):
        game = wander(Game(number), np.random.default_rng(number), 12)
        assert twin_of(game, number).describe() == game.describe() != game.describe(memory=False)


@pytest.mark.parametrize(
    ("reply", "move"),
    [
        ("DRAW", "draw"),
        ("I could draw. But 8s up is better.", "8s up"),
        ("Maybe 8s up. \\boxed{draw} is my answer, and not 8s on 9h", "draw"),
        ("$\\boxed{\\text{8}\\spadesuit \\to 9\\heartsuit}$", "8s on 9h"),
        ("**Move:** `8♠ on 9♥`", "8s on 9h"),
        ("[8S to the foundation]", "8s up"),
        ("<think>draw?</think>\nPut the 8 of spades on the 9 of hearts.", "8s on 9h"),
        ("<answer>10s on jd</answer>", "10s on jd"),
        ("I play 8s to column 3 rather than draw", "8s to column 3"),
        ("draw, draw", "draw"),
        ("Place the eight of spades on top of the nine of hearts", "8s on 9h"),
        ("Move 8s from the waste onto 9h in column 0", "8s on 9h"),
        ("Move 8s (column 2) onto 9h (column 0)", "8s on 9h"),
        ("The ten of spades goes on the jack of diamonds", "10s on jd"),
        ("Draw.\nNothing is better than that, so: draw", "draw"),
        pytest.param("8s up " * 200_000 + ". So I will draw", "draw", id="megabyte"),
        pytest.param("\\boxed{" * 150_000 + " draw", "draw", id="open boxes"),
    ],
)
def test_last_move_of_a_reply_is_read(reply, move):
    assert table().move_name(read_reply(table(), reply)) == move


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I resign",
        "8s up or draw",
        "\\boxed{8s up} or \\boxed{draw}",
        "\\boxed{8s up, draw}",
        "Legal moves: draw; 8s up; 8s on 9h",
        "1. draw\n2. 8s up",
        "8s",
        "My move: 8s up\nReason: then I don't need to draw.",
        "Draw. Playing 8s up would be premature.",
        "<think>I should draw",
    ],
)
def test_parser_never_guesses(reply):
    with pytest.raises(UnreadableError):
        read_reply(table(), reply)


def test_illegal_last_move_is_not_replaced_by_an_earlier_legal_one():
    with pytest.raises(ValueError, match="8H is next"):
        read_reply(table(), "I could draw. But I choose 9h up")


@pytest.mark.library
def test_env_passes_the_checker():
    check_env(gymnasium.make(ID).unwrapped)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"rules": "casino", "reward": "money", "auto_draw": True},
        {"rules": "relaxed", "memory": False, "reward": "win", "deals": range(5)},
    ],
)
def test_games_equal_those_of_the_env(keywords):
    words = gymnasium.make(ID, **keywords)
    arrays = gymnasium.make("Canfield-v0", observation="piles", **keywords)
    rng = np.random.default_rng(0)
    for seed in (1, None, None):
        (text, said), (piles, info), ended = words.reset(seed=seed), arrays.reset(seed=seed), False
        while not ended:
            assert text in words.observation_space
            assert (piles_of(text) == piles).all()
            pick = rng.integers(len(said["moves"]))
            text, *ours, said = words.step(said["moves"][pick])
            piles, *theirs, info = arrays.step(np.flatnonzero(info["action_mask"])[pick])
            assert ours == theirs
            ended = ours[1]
        assert (said["outcome"], said["moves"]) == (info["outcome"], [])


def test_bad_replies_get_the_reason_and_their_tries_and_then_forfeit_the_game():
    env = gymnasium.make(ID)
    env.reset(options={"game": table()})
    assert "2 more tries" in env.unwrapped.instructions
    assert "names no move. Tries left: 2" in env.step("pass")[0]
    assert env.step("8s up")[1] == 1
    before = env.unwrapped.game.key()
    assert re.search("8H is next.* Tries left: 2", env.step("9h up")[0])
    assert env.step("")[1:3] == (0, False)
    text, reward, ended, _, info = env.step("9h up")
    assert ("forfeit" in text, reward, ended, info["outcome"]) == (True, 0, True, Outcome.FORFEIT)
    assert (info["illegal_moves"], info["unreadable"], info["foundation_cards"]) == (4, 2, 29)
    assert env.unwrapped.game.key() == before
    with pytest.raises(RuntimeError, match="reset"):
        env.step("draw")
