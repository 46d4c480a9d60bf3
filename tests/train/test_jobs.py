"""No wrong figure when an agent fails, and no lost work when a job stops."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import canfield_env
from canfield_agents import Results, evaluate
from canfield_agents.evaluation import solving
from canfield_env import Deal, Rules
from tests.helpers import CANFIELD, DATA, wait_until

AGENTS = """
import os, sys

class TwoArguments(Exception):
    def __init__(self, one, other):
        super().__init__(f"{one} {other}")

class Failing:
    def __init__(self, rules, error, at="act"):
        self.error, self.at = error, at
        self.fail("init")
    def fail(self, where):
        if where == self.at:
            raise TwoArguments(1, 2) if self.error == "TwoArguments" else eval(self.error)()
    def reset(self, seeds):
        self.fail("reset")
    def act(self, observations, masks):
        if len(masks) < 1024:
            self.fail("act")
        return masks.argmax(axis=1)

class Chatty:
    def __init__(self, rules):
        print("loading")
    def act(self, observations, masks):
        print("thinking")
        os.write(1, b"deeply")
        return masks.argmax(axis=1)
"""
ERRORS = ("StopIteration", "EOFError", "BrokenPipeError", "SystemExit", "TwoArguments")


@pytest.fixture
def agents(canfield):
    Path("failing.py").write_text(AGENTS)
    yield
    sys.modules.pop("failing", None)


@pytest.mark.parametrize(
    ("error", "at", "workers"),
    [
        *((error, at, 1) for error in ERRORS for at in ("act", "reset", "init")),
        *(
            pytest.param(error, "act", 2, marks=pytest.mark.slow)
            for error in ("StopIteration", "SystemExit", "TwoArguments")
        ),
    ],
)
def test_whatever_an_agent_raises_is_its_error(canfield, agents, error, at, workers):
    name = f"failing:Failing:error={error},at={at}"
    status, out, err = canfield("evaluate", name, "--deals", 1030, "--workers", workers)
    assert (status, out) == (2, "")
    assert f"the agent {name} raised " in err
    assert error in err.partition(" raised ")[2]


@pytest.mark.parametrize(
    ("error", "caught"),
    [("KeyError", KeyError), ("StopIteration", RuntimeError), ("SystemExit", RuntimeError)],
)
def test_library_raises_the_agents_own_error_unless_that_would_end_things_quietly(
    agents, error, caught
):
    with pytest.raises(caught, match=f"the agent Failing raised {error}"):
        evaluate(f"failing:Failing:error={error}", deals=range(3))


def test_results_need_every_deal_played():
    with pytest.raises(ValueError, match="finished 1 of 2 deals"):
        Results("x", True, Rules(), [Deal.from_number(0)] * 2, np.ones(2), np.array([2, 0]), 1.0)


def test_finished_results_are_printed_when_a_later_agent_fails(canfield, agents):
    status, out, _ = canfield(
        "evaluate", "greedy", "failing:Failing:error=KeyError", "--deals", 9, "--json"
    )
    report = json.loads(out)
    assert (status, [each["name"] for each in report["agents"]]) == (2, ["greedy"])
    assert "raised KeyError" in report["error"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a disk that is always full")
@pytest.mark.parametrize(
    "command", ["evaluate random --csv", "solve --max-nodes 500 --save-winnable"]
)
def test_results_are_printed_when_a_file_cannot_be_written(canfield, command):
    status, out, err = canfield(*command.split(), "/dev/full", "--deals", 30)
    assert (status, "No space left" in err, "30 deals" in out) == (2, True, True)


def test_what_an_agent_prints_does_not_break_the_json(agents):
    command = [*CANFIELD, "evaluate", "failing:Chatty", "--deals", "2", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["deals"] == 2
    assert all(word in done.stderr for word in ("loading", "thinking", "deeply"))


@pytest.mark.parametrize(
    "command",
    [
        "evaluate random --deal-file in.txt --csv in.txt",
        "evaluate random --deal-file in.txt --games link.txt",
        "evaluate weights.npz --csv ./weights.npz",
        "evaluate . --csv weights.npz",
        "evaluate failing:Chatty --csv failing.py",
        "solve --deal-file in.txt --save-winnable link.txt",
        "watch weights.npz --gif weights.npz",
    ],
)
def test_output_aimed_at_an_input_is_refused(canfield, agents, command):
    Path("in.txt").write_text("1\n")
    os.link("in.txt", "link.txt")
    Path("weights.npz").write_bytes((DATA / "release-2.0/cards-run/weights.npz").read_bytes())
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    status, _, err = canfield(*command.split())
    assert (status, "which is an input" in err) == (2, True)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def blocks_kept(folder):
    try:
        with sqlite3.connect(f"file:{folder}/results.db?mode=ro", uri=True) as database:
            return database.execute("SELECT count(*) FROM results").fetchone()[0]
    except sqlite3.Error:
        return 0


@pytest.mark.slow
def test_killed_job_goes_on_with_other_workers_to_the_same_answer(canfield, monkeypatch):
    command = ["solve", "--deals", "1600", "--max-nodes", "20000", "--moves", "--json"]
    with subprocess.Popen([*CANFIELD, *command, "--out", "job", "--workers", "2"]) as process:
        wait_until(lambda: blocks_kept("job"), process)
        process.kill()
    whole, solve, solved = canfield(*command).out, solving.solve, []
    monkeypatch.setattr(solving, "solve", lambda *a, **k: solved.append(a) or solve(*a, **k))
    assert canfield(*command, "--out", "job").out == whole
    assert len(solved) < 1600


def test_finished_job_gives_the_same_report_with_its_times_and_the_same_files(canfield):
    command = "evaluate random greedy --deals 1100 --ceiling --max-nodes 50 --json --out job"
    first = canfield(*command.split(), "--games", "a.jsonl").out
    assert canfield(*command.split(), "--games", "b.jsonl").out == first
    assert Path("a.jsonl").read_text() == Path("b.jsonl").read_text()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("solve --deals 5", "its command"),
        ("evaluate w.npz --deals 4", "its deals"),
        ("evaluate w.npz --deals 5 --first 1", "its deals"),
        ("evaluate w.npz --deals 5 --seed 1", "its seed"),
        ("evaluate w.npz --deals 5 --draw 1", "its rules"),
        ("evaluate w.npz --deals 5", "w.npz, which has changed"),
        ("puzzles --out made.jsonl", "its command"),
    ],
)
def test_another_jobs_folder_is_refused(canfield, command, cause):
    Path("w.npz").write_bytes((DATA / "release-2.0/cards-run/weights.npz").read_bytes())
    assert canfield("evaluate", "w.npz", "--deals", 5, "--out", "job").status == 0
    Path("w.npz").write_bytes((DATA / "format-1/sweep/trial-000/weights.npz").read_bytes())
    status, out, err = canfield(*command.split(), "--job" if "--out" in command else "--out", "job")
    assert (status, out, cause in err) == (2, "", True)


def test_folder_that_is_no_jobs_or_is_damaged_is_refused(canfield):
    command = ("evaluate", "random", "--deals", 5, "--out")
    canfield(*command, "job")
    assert "not a job's folder" in canfield(*command, ".").err
    Path("job/results.db").write_bytes(Path("job/results.db").read_bytes()[:5000])
    assert "results.db is damaged" in canfield(*command, "job").err


def test_job_that_another_version_began_goes_on_and_fills_a_gap(canfield, monkeypatch):
    command = ("evaluate", "random", "--deals", 30, "--out", "job", "--games-at-once")
    canfield(*command, 10, "--csv", "a.csv")
    monkeypatch.setattr(canfield_env, "__version__", "9.0")
    with sqlite3.connect("job/results.db") as database:
        assert database.execute("DELETE FROM results WHERE first = 10").rowcount == 1
    assert "plays all of its kept games again" in canfield(*command, 4, "--csv", "b.csv").err
    assert Path("a.csv").read_text() == Path("b.csv").read_text()


def test_job_of_a_later_format_is_refused(canfield):
    canfield("evaluate", "random", "--deals", 5, "--out", "job")
    job = json.loads(Path("job/job.json").read_text())
    Path("job/job.json").write_text(json.dumps(job | {"format_version": job["format_version"] + 1}))
    assert "needs a newer" in canfield("evaluate", "random", "--deals", 5, "--out", "job").err


@pytest.mark.parametrize("exists", [False, True])
def test_outputs_may_lie_in_the_jobs_folder(canfield, exists):
    if exists:
        Path("job").mkdir()
    job = ("evaluate", "greedy", "--deals", 5, "--out", "job")
    for _ in range(2):
        assert canfield(*job, "--games", "job/g.jsonl", "--csv", "job/summary.json").status == 0
        assert len(Path("job/g.jsonl").read_text().splitlines()) == 5
    for folder in ("job", "new"):
        assert "choose another" in canfield(*job[:-1], folder, "--csv", f"{folder}/job.json").err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a device that is full")
def test_records_are_kept_when_a_later_file_fails(canfield):
    answer = canfield(
        "evaluate", "greedy", "--deals", 5, "--games", "g.jsonl", "--csv", "/dev/full"
    )
    assert (answer.status, len(Path("g.jsonl").read_text().splitlines())) == (2, 5)


def test_interrupt_is_no_error_of_the_agent_where_ctrl_c_is_ignored(canfield, agents):
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # as in a shell's background job
    try:
        answer = canfield("evaluate", "failing:Failing:error=KeyboardInterrupt", "--deals", 5)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert answer.status == 130
