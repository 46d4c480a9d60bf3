"""A job's folder reuses what it has, and never mixes two agents in silence."""

import json
import shutil
import sys
import threading
from argparse import Namespace
from dataclasses import make_dataclass
from pathlib import Path
from types import SimpleNamespace

import filelock
import numpy as np
import pytest

from canfield_agents import compare, evaluate, load, play_games, read_games, solve_deals
from canfield_agents.evaluation import solving
from canfield_env import solve
from canfield_env.support import files
from tests.helpers import DATA

PUZZLES = DATA / "release-1.2" / "puzzles.jsonl"
LIKING = """
import numpy as np
class Agent:
    def __init__(self, rules):
        self.liking = np.load("liking.npy")
    def act(self, observations, masks):
        return (masks * self.liking).argmax(axis=1)
"""
TALKER = """
from prompts import PLACE
class Talker:
    def __init__(self, rules):
        self.word = open("word.txt").read()
    def reply(self, text):
        return text.splitlines()[-1].removeprefix("Legal moves: ").split("; ")[PLACE]
"""


def forget():
    for name in ("mine", "prompts"):
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def modules(canfield, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget()


def last_move(text):
    return text.rpartition("; ")[2]


@pytest.mark.parametrize("what", [("--deals", 40), ("--puzzles", PUZZLES)])
def test_agent_that_plays_otherwise_is_refused_or_marked_for_good(canfield, what):
    Path("mine.py").write_text(LIKING)
    np.save("liking.npy", np.arange(27, 0, -1))
    job = "evaluate", "mine:Agent", *what, "--out", "job"
    assert canfield(*job).status == 0
    np.save("liking.npy", np.arange(1, 28))
    status, out, err = canfield(*job)
    assert (status, out, "has changed since" in err) == (2, "", True)
    assert json.loads(canfield(*job, "--json", "--allow-changed").out)["agents"][0]["mixed"]
    np.save("liking.npy", np.arange(27, 0, -1))
    assert canfield(*job).status == 2
    assert "(changed during the job)" in canfield(*job, "--allow-changed").out


def test_change_that_leaves_the_play_as_it_was_is_no_change():
    Path("mine.py").write_text(LIKING)
    np.save("liking.npy", np.arange(1, 28))
    first = evaluate("mine:Agent", deals=range(10), out="job")
    forget()
    Path("mine.py").write_text(LIKING + "# with a retry")
    np.save("liking.npy", np.arange(2, 29))
    again = evaluate("mine:Agent", deals=range(10), out="job")
    assert (again.mixed, again.seconds) == (False, first.seconds)


def test_change_that_shows_only_in_the_moves_is_found():
    def move_columns(_, masks):
        return np.where(masks[:, 15:].any(1), 15 + masks[:, 15:].argmax(1), masks.argmax(1))

    drawer = SimpleNamespace(act=lambda _, masks: masks.argmax(1))
    late = SimpleNamespace(act=move_columns)
    evaluate(drawer, deals=[1], out="job")
    ours, theirs = (next(play_games(agent, deals=[1])) for agent in (late, drawer))
    assert ours.foundation_cards == theirs.foundation_cards
    with pytest.raises(ValueError, match="has changed since"):
        evaluate(late, deals=[1], out="job")


class Counting:
    """Random but for its seeds. It notes them, and fails once when it has had so many."""

    def __init__(self, fails_after=None, shift=0):
        self.played, self.fails_after, self.shift = [], fails_after, shift

    def reset(self, seeds):
        if len(self.played) == self.fails_after:
            self.fails_after = None
            raise TimeoutError
        self.played += seeds.tolist()
        self.seeds = seeds % 1000 + self.shift

    def act(self, observations, masks):
        return (masks * (1 + (self.seeds[:, None] * np.arange(27)) % 31)).argmax(axis=1)


def test_job_grows_by_deals_agents_and_games():
    agent = Counting(fails_after=8)
    with pytest.raises(TimeoutError):
        evaluate(agent, deals=range(10), out="job", games_at_once=4)
    evaluate(agent, deals=range(10), out="job", games_at_once=3)
    evaluate("greedy", deals=range(10), out="job")
    grown = evaluate(agent, deals=range(25), out="job")
    again = evaluate(agent, deals=range(25), out="job", games="games.jsonl")
    assert (grown.mixed, again.seconds) == (False, grown.seconds)
    fresh = list(play_games(Counting(), deals=range(25)))
    assert list(read_games("games.jsonl")) == fresh
    assert grown.foundation_cards.tolist() == [each.foundation_cards for each in fresh]
    with pytest.raises(ValueError, match="has changed since"):
        evaluate(Counting(shift=1), deals=range(25), out="job")
    with pytest.raises(ValueError, match="differs in its deals"):
        evaluate(agent, deals=range(1, 30), out="job")


def test_slow_agent_plays_only_a_few_games_again_from_first_block_to_last(monkeypatch):
    monkeypatch.setattr("canfield_agents.evaluation.resuming._SAMPLE_SECONDS", 0)
    first, second = Counting(), Counting()
    evaluate(first, deals=range(200), out="job", games_at_once=50)
    evaluate(second, deals=range(200), out="job")
    assert second.played == first.played[:8] + first.played[150:158]


def test_agent_whose_games_depend_on_their_block_has_not_changed(monkeypatch):
    class Shared:
        def reset(self, seeds):
            self.rng = np.random.default_rng(seeds % 1000)

        def act(self, observations, masks):
            return (masks * self.rng.random(masks.shape)).argmax(axis=1)

    monkeypatch.setattr("canfield_agents.evaluation.resuming._SAMPLE_SECONDS", 0)
    evaluate(Shared(), deals=range(40), out="job")
    assert not evaluate(Shared(), deals=range(50), out="job").mixed


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [("prompts.py", "PLACE = 0", "in prompts"), ("word.txt", "rash", "in its attributes")],
)
def test_agent_in_words_is_known_by_its_modules_and_attributes(file, text, cause):
    Path("mine.py").write_text(TALKER)
    Path("prompts.py").write_text("PLACE = -1")
    Path("word.txt").write_text("careful")
    first = evaluate("mine:Talker", deals=[0], out="job")
    assert evaluate("mine:Talker", deals=[0], out="job").seconds == first.seconds
    forget()
    Path(file).write_text(text)
    with pytest.raises(ValueError, match=f"has changed since {cause}"):
        evaluate("mine:Talker", deals=[0], out="job")


@pytest.mark.parametrize(
    "held_as",
    [str, Path, lambda name: {name}, lambda name: Namespace(model=name), make_dataclass("C", "m")],
)
def test_live_agent_in_words_may_count_its_calls_but_not_change_its_model(held_as):
    class Talker:
        def __init__(self, model):
            self.model, self.calls, self.lock = held_as(model), 0, threading.Lock()

        def reply(self, text):
            self.calls += 1
            return last_move(text)

    agent = Talker("small")
    evaluate(agent, deals=[0], out="job")
    assert evaluate(agent, deals=[0, 1], out="job").talk["calls"] == agent.calls
    assert not evaluate(Talker("small"), deals=[0, 1], out="job").mixed
    with pytest.raises(ValueError, match="has changed since"):
        evaluate(Talker("large"), deals=[0, 1], out="job")


def test_agents_with_the_same_model_options_may_still_be_others():
    def talker(module="one", **members):
        members |= {"model_options": {"model": "any"}, "reply": lambda *_: calls.append(1) or ""}
        return type("Talker", (), members | {"__module__": module})()

    calls = []
    for agent in (talker(), talker(), talker("two"), talker(memory=False)):
        evaluate(agent, deals=[1], out="job")
    assert len(calls) == 3 * 3


def test_chat_repeats_calls_only_for_options_that_reach_the_model(monkeypatch):
    pytest.importorskip("openai")
    name, calls = "chat:model=tiny,base_url=http://127.0.0.1:1/v1", []
    monkeypatch.setattr(type(load(name)), "reply", lambda _, text: calls.append(text) or "")
    evaluate(name, deals=[1], out="job")
    evaluate(f"{name},timeout=5,retries=0", deals=[1], out="job")
    evaluate(load(name, retries=1), deals=[1], out="job")
    assert len(calls) == 3
    evaluate(f"{name},temperature=0", deals=[1], out="job")
    assert len(calls) == 6
    with pytest.raises(ValueError, match="an option of its own"):
        evaluate([load(name), load(name)], deals=[1], out="job")


def test_chat_job_of_1_2_opens_with_another_timeout_but_grows_only_marked(monkeypatch):
    pytest.importorskip("openai")
    stored, calls = DATA / "release-1.2", []
    name = next(read_games(stored / "chat-games.jsonl")).agent
    monkeypatch.setattr(type(load(name)), "reply", lambda _, text: calls.append(text) or "")
    job = shutil.copytree(stored / "jobs" / "chat", "job")
    kept = evaluate(f"{name},timeout=5", deals=range(2), out=job)
    assert (kept.talk["calls"] > 0, kept.mixed) == (True, False)
    with pytest.raises(ValueError, match="an earlier release asked in other words"):
        evaluate(name, deals=range(3), out=job)
    assert not calls
    assert evaluate(name, deals=range(3), out=job, allow_changed=True).mixed


def test_games_in_words_that_end_out_of_turn_are_kept():
    class Talker:
        games_at_once = 3
        model_options = {"model": "any"}  # noqa: RUF012

        def __init__(self, failing=None):
            self.failing, self.calls = failing, []

        def reply(self, text):
            if self.failing is not None and text.startswith(self.failing):
                raise TimeoutError
            self.calls.append(text)
            return ""

    opening = Talker()
    evaluate(opening, deals=[1])
    with pytest.raises(TimeoutError):
        evaluate(Talker(failing=opening.calls[0]), deals=[1, 2, 3], out="job")
    agent = Talker()
    assert evaluate(agent, deals=[1, 2, 3], out="job").talk["calls"] == 9
    assert agent.calls == opening.calls


def test_job_of_format_3_goes_on():
    job = shutil.copytree(DATA / "release-2.0" / "job", "job")
    kept = evaluate("greedy", deals=range(6), out=job)
    assert kept.foundation_cards.tolist() == [5, 1, 25, 8, 11, 5]
    assert kept.seconds == 0.1026913890002561  # so these are the stored games
    grown, fresh = (evaluate("greedy", deals=range(9), out=out) for out in (job, None))
    assert grown.foundation_cards.tolist() == fresh.foundation_cards.tolist()


def test_solving_grows_by_deals_and_moves(monkeypatch):
    solved = []
    monkeypatch.setattr(solving, "solve", lambda *a, **k: solved.append(a) or solve(*a, **k))
    solve_deals(range(10), max_nodes=500, out="job")
    grown = solve_deals(range(40), max_nodes=500, out="job")
    assert len(solved) == 40
    expected = [solve(number, max_nodes=500) for number in range(40)]
    assert grown.table()["verdict"] == [each.verdict for each in expected]
    assert list(solve_deals(range(40), max_nodes=500, out="job", moves=True)) == expected


def test_slow_block_is_mentioned_once(monkeypatch):
    monkeypatch.setattr("canfield_agents.rollouts._SLOW_SECONDS", -1)
    with pytest.warns(UserWarning, match="--games-at-once") as heard:
        evaluate(SimpleNamespace(act=lambda _, masks: masks.argmax(1)), deals=range(5))
        evaluate("greedy", deals=range(5))
    assert len(heard) == 1


def test_folder_that_another_process_has_just_made_is_in_use(canfield, monkeypatch):
    def lose_the_race(folder):
        shutil.copytree(DATA / "release-1.1" / "job", folder)
        return False

    def refuse(lock, **_):
        raise filelock.Timeout(lock.lock_file)

    monkeypatch.setattr(files, "is_vacant", lose_the_race)
    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    assert "in use by another process" in canfield("evaluate", "greedy", "--out", "job").err


def test_compared_agents_never_share_a_name_and_so_their_games():
    agents = [Counting(shift=shift) for shift in range(3)]
    agents[2].name = "Counting (2)"
    kept, fresh = (compare(agents, deals=range(20), out=out).results for out in ("job", None))
    assert len({each.name for each in kept}) == 3
    assert kept[2].foundation_cards.tolist() == fresh[2].foundation_cards.tolist()
