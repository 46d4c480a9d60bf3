"""Game records: writing, reading and replaying them."""

import io
import json
import sys
from pathlib import Path

import pytest

from canfield_agents import evaluate, read_games
from canfield_env import Outcome, read_deals


@pytest.mark.parametrize("rules", ["classic", "casino", "relaxed"])
def test_records_hold_every_draw_and_end_as_the_evaluation_did(canfield, rules):
    names = ("random", "ppo", "oracle:max_nodes=100")
    canfield("evaluate", *names, "--deals", 20, "--rules", rules, "--games", "a.jsonl")
    records = list(read_games("a.jsonl"))  # which replays each
    for name in names:
        own = [each for each in records if each.agent == name]
        assert [each.deal.number for each in own] == list(range(20))
        cards = evaluate(name, rules, range(20)).foundation_cards.tolist()
        assert [list(each.positions())[-1].foundation_cards for each in own] == cards
    assert [deal.number for deal in read_deals("a.jsonl")] == list(range(20))


def test_workers_write_the_same_records_in_the_same_order(canfield):
    for workers in (1, 2):
        canfield("evaluate", "random", "--deals", 2100, "--games", workers, "--workers", workers)
    assert Path("1").read_text() == Path("2").read_text()


def edited(**changes):
    return lambda line: json.dumps(json.loads(line) | changes)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda line: line[: line.index('"actions": [') + 19], "cut short at move 3"),
        (lambda line: line[:30], "cut short"),
        (edited(actions=[0, 26]), "move 2: action 26 .* is illegal"),
        (edited(actions=[0, "x"]), "move 2: action must be an integer"),
        (edited(actions=[0]), "after its last move, 1, the game is playing"),
        (edited(foundation_cards=52), "the record says stuck with 52"),
        (edited(format_version=2), "format version 2 needs a newer"),
        (edited(rules={"draws": 1}), "a rule must be one of"),
        (edited(deal_number=7), "not those of deal number 7"),
        (edited(agent=None), "agent must be a str"),
        (lambda line: "[]", "not a game record"),
    ],
)
def test_bad_record_is_named_by_its_line_and_move(canfield, damage, cause):
    canfield("evaluate", "greedy", "--deals", 2, "--games", "a")
    first, second = Path("a").read_text().splitlines()
    Path("a").write_text(f"{first}\n{damage(second)}")
    with pytest.raises(ValueError, match=f"a, line 2: .*{cause}"):
        list(read_games("a"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_records_that_windows_saved_are_read(canfield, encoding):
    canfield("evaluate", "greedy", "--deals", 2, "--games", "a")
    Path("b").write_text(Path("a").read_text() + "\n", encoding, newline="\r\n")
    assert list(read_games("a")) == list(read_games("b"))


def test_watching_a_record_shows_what_watching_the_agent_does(canfield):
    canfield("evaluate", "random", "--deals", 3, "--games", "a")
    assert canfield("watch", "--games", "a", "--game", 3) == canfield(
        "watch", "random", "--deal", 2
    )
    assert "no game 4 in a, which holds 3" in canfield("watch", "--games", "a", "--game", 4).err
    assert "takes no --deal" in canfield("watch", "--games", "a", "--deal", 4).err


def test_play_adds_each_game_to_its_file_without_the_moves_taken_back(canfield, monkeypatch):
    for typed in ("\n\nundo\nquit\n", "\n\n"):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        assert canfield("play", "--deal", 1, "--save", "a").status == 0
    saved = [(each.agent, each.actions, each.outcome) for each in read_games("a")]
    assert saved == [("you", (0,), Outcome.PLAYING), ("you", (0, 0), Outcome.PLAYING)]
    Path("notes").write_text("mine")
    assert (canfield("play", "--save", "notes").status, Path("notes").read_text()) == (2, "mine")
