"""Game records: writing, reading and replaying them."""

import base64
import dataclasses
import io
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from canfield_agents import evaluate, play_games, read_games, write_games
from canfield_env import CanfieldEnv, Outcome, read_deals
from tests.helpers import CANFIELD, DATA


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


@pytest.mark.slow
def test_workers_write_the_same_records_in_the_same_order(canfield):
    for workers in (1, 2):
        canfield("evaluate", "random", "--deals", 1100, "--games", workers, "--workers", workers)
    assert Path("1").read_text() == Path("2").read_text()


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


def test_reply_with_half_an_emoji_is_read_back(tmp_path):
    record = dataclasses.replace(*play_games("greedy", deals=[1]), replies=((1, "\ud83d"),))
    write_games(tmp_path / "a", [record])
    assert list(read_games(tmp_path / "a")) == [record]


def test_record_shows_in_a_notebook_and_writes_each_table_as_the_env_draws_it(tmp_path):
    record = dataclasses.replace(*play_games("greedy", deals=[1]), agent="<b>")
    record.write_gif(tmp_path / "a.gif")
    shown = record._repr_html_()
    assert "Deal 1, classic, played by &lt;b&gt;." in shown
    assert (
        base64.b64decode(re.search('base64,(.*?)"', shown)[1]) == (tmp_path / "a.gif").read_bytes()
    )
    env = CanfieldEnv(render_mode="rgb_array")
    env.reset(options={"deal": 1})
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (len(record.actions) + 1, 500)
        for number, action in enumerate(record.actions, start=1):
            env.step(action)
            gif.seek(number)
            errors = np.abs(np.array(gif.convert("RGB"), int) - env.render())
            assert errors[:-40].max() < 64  # above the caption, and but for the smaller palette


def test_gif_takes_only_a_sound_delay_and_replaces_records_only_when_asked(tmp_path):
    (record,), path = play_games("greedy", deals=[1]), tmp_path / "a"
    write_games(path, [record])
    for delay in (-1, float("nan"), "1"):
        with pytest.raises(ValueError, match="delay must be from 0 to 60"):
            record.write_gif(tmp_path / "b", delay)
    with pytest.raises(FileExistsError):
        record.write_gif(path)
    record.write_gif(path, delay=0.1, overwrite=True)
    assert Image.open(io.BytesIO(path.read_bytes())).info["duration"] == 100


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
        (edited(format_version=4), "format version 4 needs a newer"),
        (edited(replaced=[0]), "a replaced move must be"),
        (edited(replies=["draw"]), r"Expected `object`, got `str` - at `..replies\[0\]`"),
        (edited(replies=[{"move": 0, "text": ""}]), "the move of a reply"),
        (edited(rules={"draws": 1}), "a rule must be one of"),
        (edited(deal_number=7), "not those of deal number 7"),
        (edited(agent=None), "Expected `str`, got `null` - at `..agent`"),
        (lambda line: line.replace('"outcome"', '"end"'), "missing required field `outcome`"),
        (lambda line: "[]", "not a game record"),
    ],
)
def test_bad_record_is_named_by_its_line_and_move(canfield, damage, cause):
    write_games("a", play_games("greedy", deals=range(2)))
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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("end", ["", "\r\n"])
def test_adding_a_game_keeps_the_names_the_bytes_and_the_mode(canfield, monkeypatch, encoding, end):
    you = (DATA / "format-1" / "games.jsonl").read_text().splitlines()[-1]
    before = ("\r\n".join(you.replace('"you"', f'"{n}"') for n in ("Jörg", "Jürg")) + end).encode(
        encoding
    )
    Path("a").write_bytes(before)
    Path("a").chmod(0o600)
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n"))
    assert canfield("play", "--deal", 1, "--save", "a").status == 0
    assert [each.agent for each in read_games("a")] == ["Jörg", "Jürg", "you"]
    assert (Path("a").read_bytes()[: len(before)], Path("a").stat().st_mode & 0o777) == (
        before,
        0o600,
    )


def test_adding_a_game_reads_only_the_first_one_there(tmp_path):
    path, games = tmp_path / "a", list(play_games("greedy", deals=range(2)))
    write_games(path, games)
    path.write_text(path.read_text() + "not a record\n")
    write_games(path, games[:1], append=True)
    first, *_, last = path.read_text().splitlines()
    assert first == last


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no hang-up")
def test_closing_the_terminal_saves_the_game(tmp_path):
    command = [*CANFIELD, "play", "--deal", "1", "--save", tmp_path / "a"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"\n\n")
        process.stdin.flush()
        tables = (line for line in process.stdout if line.startswith(b"Base"))
        assert all(next(tables) for _ in range(3))
        process.send_signal(signal.SIGHUP)
        process.wait(60)
    assert [each.actions for each in read_games(tmp_path / "a")] == [(0, 0)]


@pytest.mark.parametrize(
    "command",
    [
        "evaluate greedy --deals 2 --games mine",
        "evaluate greedy --deals 2 --csv mine",
        "evaluate greedy --deals 2 --csv weights",
        "evaluate greedy --deals 2 --games weights",
        "review oracle --deal 0 --max-nodes 9 --shuffles 32 --html mine",
        "solve --deal 15 --save-winnable mine",
        "watch greedy --deal 1 --draw 3 --passes 1 --gif mine",
    ],
)
def test_what_cannot_be_made_again_is_overwritten_only_when_asked(canfield, command):
    originals = {"mine": "games.jsonl", "weights": "run/weights.npz"}
    path = Path(command.split()[-1])
    path.write_bytes(before := (DATA / "format-1" / originals[path.name]).read_bytes())
    status, out, err = canfield(*command.split())
    assert (status, out, "pass --overwrite" in err, path.read_bytes()) == (2, "", True, before)
    if command.startswith("evaluate"):
        assert canfield(*command.split(), "--overwrite").status == 0
        assert path.read_bytes() != before


def test_games_that_can_be_played_again_are_replaced(canfield):
    for agent in ("greedy", "search:budget=1,nodes=1", "random"):
        assert canfield("evaluate", agent, "--deals", 1, "--games", "a").status == 0
    assert [each.agent for each in read_games("a")] == ["random"]


def test_records_say_which_moves_were_the_envs_and_only_those_need_format_3(canfield):
    stored = DATA / "release-3.0" / "unmasked-games.jsonl"
    record, _ = read_games(stored)
    assert (record.replaced[:3], len(record.replaced)) == ((3, 5, 6), 24)
    write_games("a", [record, dataclasses.replace(record, replaced=())])
    lines = Path("a").read_text().splitlines()
    assert [json.loads(line)["format_version"] for line in lines] == [3, 1]
    assert "The env made 24 of these moves" in canfield("watch", "--games", "a", "--delay", 0).err
