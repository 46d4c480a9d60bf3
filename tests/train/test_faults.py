"""Each command that writes is stopped at many points. No file is damaged, and the job goes on.

A command runs in a forked process, where an audit hook counts what it does to files. At the chosen
count the process is killed, or no file may grow any more, as on a full disk.
"""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from canfield_agents import load
from canfield_agents.jobs import store
from canfield_train.cli import main
from tests.helpers import ROOT
from tests.train.tiny import TINY_TOML

SWEEP = "[sweep]\ntrials = 1\nseeds = 1\nsearch.gamma = [0.9, 1]\n"
PLANNER_TOML = """
games = 4
width = 4
units = 2
nodes = 4
round_games = 2
validation_deals = 1
checkpoint_seconds = 0
"""
# The command, the files that must come out the same, and the number of points to try.
COMMANDS = {
    "evaluate": (
        "evaluate random greedy --deals 1100 --out job --csv old.csv --games old.jsonl",
        ["old.csv", "old.jsonl"],
        12,
    ),
    "solve": (
        "solve --deals 99 --max-nodes 300 --out job --save-winnable old.txt",
        ["old.txt"],
        10,
    ),
    "puzzles": ("puzzles --count 2 --job job --out old.jsonl --overwrite", ["old.jsonl"], 4),
    "watch": ("watch random --deal 1 --passes 1 --gif old.gif", ["old.gif"], 4),
    "train": ("train --config run.toml --out run", ["run/weights.npz", "run/best.npz"], 8),
    "train-planner": (
        "train-planner --config planner.toml --out run",
        ["run/planner.npz", "run/best.npz"],
        8,
    ),
    "sweep": ("sweep --config sweep.toml --out sweep", ["sweep/summary.json"], 8),
}
WRITES = ("os.rename", "os.remove", "os.mkdir", "sqlite3.connect", "commit")


def run_until(arguments, point, fault):
    """Gives the exit status, and the number of points that the command passed."""
    import resource

    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        counter, home = itertools.count(), os.getcwd()

        def hook(event, details):
            is_write = event in WRITES or (event == "open" and details[2] & os.O_CREAT)
            if is_write and os.path.abspath(str(details[0])).startswith(home):
                os.write(writer, b".")
                if next(counter) == point:
                    if fault == "kill":
                        os.kill(os.getpid(), signal.SIGKILL)
                    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        sys.addaudithook(hook)
        try:
            os._exit(main(arguments))
        finally:
            os._exit(99)
    os.close(writer)
    with open(reader, "rb") as passed:
        points = len(passed.read())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), points


def content(name):
    if not name.endswith(".npz"):
        return Path(name).read_bytes()
    with np.load(name) as arrays:
        return {key: arrays[key].tobytes() for key in arrays if key != "header"}


def prepare(home):
    os.chdir(home.parent)
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    os.chdir(home)
    for name in ("old.csv", "old.jsonl", "old.txt", "old.gif"):
        Path(name).write_text("old")
    settings = f"{TINY_TOML}steps = 256\ncheckpoint_seconds = 0\ndeal_file = 'deals.txt'\n"
    Path("deals.txt").write_text(f"{2**32}\n{2**33}\n")
    Path("run.toml").write_text(settings)
    Path("planner.toml").write_text(PLANNER_TOML)
    Path("sweep.toml").write_text(settings + SWEEP)


def try_faults(name, home):
    """Runs in a process of its own, which has no threads and so can be forked."""
    from canfield_train.runs import loop

    command, files, tries = COMMANDS[name]
    loop.plot_curve = lambda points, references, file: file.write(b"plot" * 100)  # for speed
    commit, store._COMMIT_SECONDS = store.Store.commit, 0
    store.Store.commit = lambda self: sys.audit("commit", ".") or commit(self)
    prepare(home)
    assert main(command.split()) == 0
    expected = [content(file) for file in files]
    prepare(home)
    points, statuses = run_until(command.split(), -1, "")[1], []
    chosen = random.Random(0).sample(range(points), min(tries, points))
    for point, fault in zip(chosen, itertools.cycle(("kill", "full"))):
        prepare(home)
        statuses.append(run_until(command.split(), point, fault)[0])
        for file, whole in zip(files, expected, strict=True):
            assert not file.startswith("old") or content(file) in (b"old", whole), (point, fault)
        for weights in (
            *home.rglob("weights.npz"),
            *home.rglob("best.npz"),
            *home.rglob("planner.npz"),
        ):
            load(weights)
        again = f"{name} --resume run" if Path("run").exists() else command
        assert main(again.split()) == 0, (point, fault)
        assert [content(file) for file in files] == expected, (point, fault)
        assert not list(home.rglob("*.partial")), (point, fault)
    (home.parent / "statuses.json").write_text(json.dumps(statuses))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "solve")) for n in COMMANDS]
)
def test_command_survives_kills_and_a_full_disk(name, tmp_path):
    home = str(tmp_path / "home")
    code = f"from tests.train.test_faults import *; try_faults({name!r}, Path({home!r}))"
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    statuses = json.loads((tmp_path / "statuses.json").read_text())
    assert {-signal.SIGKILL, 2} <= set(statuses) <= {-signal.SIGKILL, 2, 0}
