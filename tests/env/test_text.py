"""The table in words, replies, and the text env."""

import contextlib
import re

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from canfield_env import Game, Outcome, Rules
from tests.helpers import ACTIONS, ALL_RULES, DECK, position, twin_of, wander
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


def read(reply, game=None):
    """The name of the move that the env makes of a reply; or None, and what it says instead."""
    game, env = game or table(), gymnasium.make(ID).unwrapped
    env.reset(options={"game": game})
    text, *_, info = env.step(reply)
    if info["illegal_action"]:
        return None, info["unreadable"], text.splitlines()[0]
    return game.move_name(info["action"])


FILLER = "I should count the cards again. " * 150


# These replies are model-written.
@pytest.mark.parametrize(
    ("reply", "move"),
    [
        ("DRAW", "draw"),
        ("  Draw.\n", "draw"),
        ("**8s on 9h**", "8s on 9h"),
        ("**Move:** `8♠ on 9♥`", "8s on 9h"),
        ("Final answer: 8s up", "8s up"),
        ("[8S to the foundation]", "8s up"),
        ("ts", "10s on jd"),
        ("8s to column 3", "8s to column 3"),
        ("8s into an empty space", "8s to column 3"),
        ("Place the eight of spades on top of the nine of hearts", "8s on 9h"),
        ("Move 8s from the waste onto 9h", "8s on 9h"),
        ("The ten of spades goes on the jack of diamonds", "10s on jd"),
        ("<answer>10s on jd</answer>", "10s on jd"),
        ("<answer>So it is \\boxed{8s up}.</answer>", "8s up"),
        ("Maybe 8s up. \\boxed{draw} is my answer, and not 8s on 9h", "draw"),
        ("At first \\boxed{8s up}. That fails, so \\boxed{\\textbf{\\text{draw}}}", "draw"),
        ("At first \\boxed{draw}. No: \\boxed{\\boxed{8s up}}", "8s up"),
        ("Analysis: the eight fits. \\boxed {8s up}", "8s up"),
        pytest.param(
            "\\boxed{8s up}\n" + FILLER + "So a draw would lose.", "8s up", id="early box"
        ),
        # A card is read in every spelling in which a draw is.
        ("$\\boxed{\\text{8}\\spadesuit \\to 9\\heartsuit}$", "8s on 9h"),
        ("\\boxed{8s\\,on\\,9h}", "8s on 9h"),
        (r"\boxed{\displaystyle \text{8s on 9h}}", "8s on 9h"),
        (r"\boxed{\Large\boldsymbol{8s}\enspace\rightarrow\hspace{1em}\underline{9h}}", "8s on 9h"),
        (r"\boxed{\left(\textsc{8s on }\textcolor{red}{9\heartsuit}\right)}", "8s on 9h"),
        ("\\boxed{8s\\ on~9h}", "8s on 9h"),
        ("\\boxed{8\\text{s} on 9\\text{h}}", "8s on 9h"),
        ("\\boxed{8\\,\\spadesuit on 9\\,\\heartsuit}", "8s on 9h"),
        ("\\boxed{8_s\\quad\\mathrm{on}\\quad9_{h}}", "8s on 9h"),
        ("\\boxed{10\\spadesuit \\rightarrow \\text{J}\\diamondsuit}", "10s on jd"),
        ("\\boxed{\\texttt{8s}\\;\\text{up}}", "8s up"),
    ],
)
def test_last_box_is_read_or_a_reply_that_is_one_move(reply, move):
    assert read(reply) == move


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<think>", "</think>"),
        ("<thinking>", "</thinking>"),
        ("<seed:think>", "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("<reasoning>", "</reasoning>"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|channel|>final<|message|>"),
        ("analysis", "assistantfinal"),
    ],
)
def test_thought_is_never_played_however_it_is_marked_and_however_long(opening, closing):
    thought = f"Maybe \\boxed{{8s up}}. {FILLER} Or \\boxed{{8s on 9h}}"
    assert read(f"{opening}{thought}{closing}\n\ndraw") == "draw"
    assert read(f"{thought}{closing}draw") == "draw"
    assert read(f"{opening}{thought}")[:2] == (None, 1)
    assert read(f"{opening}{thought}{closing}")[:2] == (None, 1)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I resign",
        "8s",
        "draw?",
        "8s up or draw",
        "1. draw\n2. 8s up",
        "Legal moves: draw; 8s up; 8s on 9h",
        "Answer: draw, because 8s up loses the game.",
        "**draw** - because 8s up loses the game.",
        "I could draw. But 8s up is better.",
        "I will not draw",
        "~~draw~~",
        "\\boxed{\\neg draw}",
        "\\boxed{8s up, draw}",
        "\\boxed{8s up} or \\boxed{draw}",
        "\\boxed{draw, and not \\boxed{8s up}}",
        "\\boxed{\\text{never } \\boxed{draw}}",
        "\\boxed{8s} on \\boxed{9h}",
        "8s up is possible. \\boxed{\\textit{\\text{give up}}}",
        "At first \\boxed{8s up}. No: \\boxed{dra",
        "At first \\boxed{8s up}. No: \\boxed draw",
        "At first \\boxed{8s up}. No: <answer>draw",
        "<think>a <thinking>b</thinking> \\boxed{draw}",
    ],
)
def test_anything_else_is_unreadable_and_the_next_try_says_how_to_answer(reply):
    move, unreadable, reason = read(reply)
    assert (move, unreadable, "in a box: \\boxed{MOVE}" in reason) == (None, 1, True)


def test_illegal_last_box_is_not_replaced_by_an_earlier_legal_one():
    move, unreadable, reason = read("I could \\boxed{draw}. But I choose \\boxed{9h up}")
    assert (move, unreadable, "8H is next" in reason) == (None, 0, True)


@pytest.mark.parametrize(
    "piece", ["\\boxed{", "{", "<answer>", "<think>", "</think>", "<a", " ", "to ", "\u0301\u0316"]
)
def test_megabyte_of_any_mark_is_read_at_once(piece):
    """In quadratic time, each of these would take hours."""
    flood = piece * (2**20 // len(piece))
    assert read(f"\\boxed{{8s {flood}!!")[0] is None
    assert read(f"{flood}</think>\\boxed{{draw}}") == "draw"


@pytest.mark.library
@pytest.mark.parametrize("keywords", [{}, {"copy": False}, {"shared_memory": False}])
def test_async_vector_env_gives_the_real_texts(keywords):
    ours = gymnasium.make_vec(ID, 2, "async", vector_kwargs=keywords)
    plain = gymnasium.make_vec(ID, 2, "sync")
    with contextlib.closing(ours):
        texts, expected = ours.reset(seed=3)[0], plain.reset(seed=3)[0]
        assert tuple(texts) == expected
        assert expected[0].startswith("Base rank")
        for replies in [("draw", "What?")] * 4:
            assert tuple(ours.step(replies)[0]) == plain.step(replies)[0]
        assert keywords or texts == expected


@pytest.mark.library
def test_env_passes_the_checker():
    check_env(gymnasium.make(ID).unwrapped)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"rules": "casino", "reward": "money", "auto_draw": True},
        {"rules": "relaxed", "memory": False, "reward": "win", "deals": range(5)},
        {"actions": "cards"},
        {"actions": "cards", "rules": "casino", "reward": "money"},
        {"actions": "cards", "rules": "relaxed"},
        {"actions": "cards", "rules": Rules(draw=1, passes=2, visibility="all")},
    ],
)
def test_games_equal_those_of_the_env(keywords):
    words = gymnasium.make(ID, **keywords)
    arrays = gymnasium.make("Canfield-v0", observation="piles", **keywords)
    rng = np.random.default_rng(0)
    for seed in (1, None, None, None):
        (text, said), (piles, info), ended = words.reset(seed=seed), arrays.reset(seed=seed), False
        played = said["played"]
        while not ended:
            assert text in words.observation_space
            assert (piles_of(text) == piles).all()
            legal = np.flatnonzero(info["action_mask"])
            assert len({*said["moves"]}) == len(legal) or words.unwrapped.game.is_over
            pick = max(rng.integers(len(legal), size=2))
            text, *ours, said = words.step((said["moves"] or [""])[pick])
            piles, *theirs, info = arrays.step(legal[pick])
            assert (ours, said["action"]) == (theirs, legal[pick])
            ended, played = ours[1], played + said["played"]
        assert (said["outcome"], said["moves"]) == (info["outcome"], [])
        again = Game(said["deal_number"], words.unwrapped.rules)
        for action in played:
            again.play(action)
        assert again.key() == words.unwrapped.game.key()


@pytest.mark.parametrize("keywords", [{"actions": "cards"}, {"auto_draw": True}])
def test_game_that_the_env_ends_by_itself_takes_one_step(keywords):
    env, end = gymnasium.make(ID, **keywords), Game(0)
    for deal in range(3000):
        _, info = env.reset(options={"deal": deal})
        if not info["moves"]:
            end = Game(deal)
            break
    for action in info["played"]:
        end.play(action)
    _, reward, ended, _, info = env.step("?")
    assert (end.is_over, ended, reward, info["played"]) == (1, 1, end.foundation_cards - 1, [])


def naming_cards():
    """The 8 of hearts comes to the top with the next draw, and the 8 of diamonds never does."""
    game = position("TS 9H | 9S | 9C | KD", stock="8D KS 8H", up="5C 5S 5D 5H", passes=1)
    env = gymnasium.make(ID, rules=game.rules, actions="cards")
    return env, *env.reset(options={"game": game})


def test_move_that_names_a_card_of_the_stock_makes_its_draws():
    env, text, info = naming_cards()
    assert "8h on 9c; 8h on 9s" in text
    *_, info = env.step("\\boxed{8\\heartsuit \\to 9\\clubsuit}")
    assert info["played"][:2] == [ACTIONS["draw"], ACTIONS["waste to column 2"]]
    for words in ("made for you", "\\boxed{look}"):
        assert words in env.unwrapped.instructions
        assert words not in gymnasium.make(ID).unwrapped.instructions


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("draw", "name a card"),
        ("look", "no unseen card"),
        ("8h", "say where it goes"),
        ("8d on 9s", "8D is out of reach"),
        ("9s up", "6S is next"),
    ],
)
def test_refused_move_that_names_a_card_gets_its_reason(reply, reason):
    text, *_, info = naming_cards()[0].step(reply)
    assert (reason in text, info["played"]) == (True, [])


def test_refusal_says_nothing_of_where_an_unseen_card_lies():
    env = gymnasium.make(ID, actions="cards", tries=100)
    env.reset(options={"deal": 3})
    game, texts = env.unwrapped.game, []
    for each in (game, twin_of(game, 0)):
        text, _ = env.reset(options={"game": each})
        unseen = [
            name for name in (card.replace("T", "10").lower() for card in DECK) if name not in text
        ]
        texts.append([env.step(f"{name} up")[0] for name in unseen])
    assert texts[0] == texts[1] != []


def test_forfeit_still_pays_for_the_envs_own_moves():
    env = gymnasium.make(ID, actions="cards", tries=0)
    ends = [(env.reset(options={"deal": deal}), env.step("?"))[1] for deal in range(20)]
    assert all(reward == info["foundation_cards"] - 1 for _, reward, *_, info in ends)
    assert any(reward for _, reward, *_ in ends)


def test_bad_replies_get_the_reason_and_their_tries_and_then_forfeit_the_game():
    env = gymnasium.make(ID)
    env.reset(options={"game": table()})
    assert "2 more tries" in env.unwrapped.instructions
    assert "MOVE}. Tries left: 2" in env.step("pass")[0]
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
