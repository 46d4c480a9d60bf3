"""A job's folder reuses what it has, and never mixes two agents in silence."""

import json
import shutil
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import filelock
import numpy as np
import pytest
import torch

from canfield_agents import evaluate, play_games, read_games, solve_deals
from canfield_agents.evaluation import playing, solving
from canfield_agents.sources import state_digest
from canfield_env import solve
from canfield_env.support import folders
from tests.helpers import DATA, run_python

IMPL = "def choose(masks):\n    return masks.argmax(axis=1)\n"
AGENT = """
import importlib
{top}
class make:
    games_at_once = 4
    def __init__(self, rules):
        {init}
    def act(self, observations, masks):
        {act}
"""
WAYS = {
    "at the top": ("from impl import choose", "pass", "return choose(masks)"),
    "in act": ("", "pass", "import impl; return impl.choose(masks)"),
    "through another": ("import middle", "pass", "return middle.choose(masks)"),
    "of a package": ("from pack import outer", "pass", "return outer.choose(masks)"),
    "by name": ("", "self.f = importlib.import_module('impl').choose", "return self.f(masks)"),
    "by name in act": ("", "pass", "return importlib.import_module('impl').choose(masks)"),
}


def forget():
    for name in ("ag", "impl", "middle", "pack", "pack.outer", "pack.impl", "other"):
        sys.modules.pop(name, None)


@pytest.fixture(autouse=True)
def modules(canfield):
    yield
    forget()


@pytest.mark.parametrize("way", WAYS)
def test_change_to_any_module_of_the_agent_is_refused_or_marked(canfield, way):
    Path("pack").mkdir()
    Path("pack/outer.py").write_text("from .impl import choose")
    Path("middle.py").write_text("from impl import choose")
    Path("ag.py").write_text(
        AGENT.format(**dict(zip(("top", "init", "act"), WAYS[way], strict=True)))
    )
    Path("other.py").write_text("from canfield_agents import load\nmake = lambda r: load('random')")
    impl = Path("pack/impl.py" if way == "of a package" else "impl.py")
    impl.write_text(IMPL)
    job = "evaluate", "ag:make", "--out", "job", "--json", "--deals"
    assert canfield(*job, 4, "other:make").status == 0
    forget()
    Path("other.py").write_text("# no part of the first agent")
    assert json.loads(canfield(*job, 6).out)["agents"][0]["mixed"] is False
    forget()
    impl.write_text(IMPL + "# with a retry")
    status, out, err = canfield(*job, 8)
    assert (status, out, "has changed since in" in err, "impl" in err) == (2, "", True, True)
    for _ in range(2):
        assert json.loads(canfield(*job, 8, "--allow-changed").out)["agents"][0]["mixed"] is True
    assert canfield(*job, 8).status == 2
    assert "(changed during the job)" in canfield(*job[:4], "--deals", 8, "--allow-changed").out


class Counting:
    """Random but for its seeds, and fails once when it has been asked about so many games."""

    def __init__(self, fails_after=None, shift=0):
        self.games, self.fails_after, self.shift, self.lock = (
            0,
            fails_after,
            shift,
            threading.Lock(),
        )

    def reset(self, seeds):
        if self.games == self.fails_after:
            self.fails_after = None
            raise TimeoutError
        self.games, self.seeds = self.games + len(seeds), seeds % 1000 + self.shift

    def act(self, observations, masks):
        return (masks * (1 + (self.seeds[:, None] * np.arange(27)) % 31)).argmax(axis=1)


def test_job_grows_by_deals_agents_and_games_and_plays_nothing_twice():
    agent = Counting(fails_after=8)
    with pytest.raises(TimeoutError):
        evaluate(agent, deals=range(10), out="job", games_at_once=4)
    evaluate(agent, deals=range(10), out="job", games_at_once=3)
    evaluate("greedy", deals=range(10), out="job")
    grown = evaluate(agent, deals=range(25), out="job")
    evaluate(agent, deals=range(25), out="job", games="games.jsonl")
    assert (agent.games, grown.mixed) == (25, False)
    fresh = list(play_games(Counting(), deals=range(25)))
    assert list(read_games("games.jsonl")) == fresh
    assert grown.foundation_cards.tolist() == [each.foundation_cards for each in fresh]
    with pytest.raises(ValueError, match="has changed since"):
        evaluate(Counting(shift=1), deals=range(25), out="job")
    with pytest.raises(ValueError, match="differs in its deals"):
        evaluate(agent, deals=range(1, 30), out="job")


@pytest.mark.slow
def test_live_agents_checksum_follows_its_weights_and_code_and_not_its_process():
    code = """
import torch
from canfield_agents.sources import state_digest
torch.manual_seed(0)
net = torch.nn.Linear(2, 2)
class Agent:
    kinds = {"a", "b", "c"}
    def act(self, observations, masks):
        return net(observations) + 1
print(state_digest(Agent()))
"""
    one, other = (run_python(code, env={"PYTHONHASHSEED": seed}) for seed in "12")
    assert one == other
    net = torch.nn.Linear(2, 2)
    before = state_digest(net)
    net.bias.data += 1
    assert state_digest(net) != before
    scopes = [{"__name__": "__main__"} for _ in range(2)]
    for scope, body in zip(scopes, "12", strict=True):
        exec(f"class Agent:\n def act(self): return {body}", scope)
    assert len({state_digest(scope["Agent"]()) for scope in scopes}) == 2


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
    monkeypatch.setattr(playing, "_SLOW_SECONDS", -1)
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

    monkeypatch.setattr(folders, "is_vacant", lose_the_race)
    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    assert "in use by another process" in canfield("evaluate", "greedy", "--out", "job").err
