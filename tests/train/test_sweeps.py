import contextlib
import itertools
import json
import re
import shutil
import signal
import statistics
import subprocess
import threading
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

import canfield_train
from canfield_agents import evaluate
from canfield_agents.jobs.pool import Pool
from canfield_train import Settings, train
from tests.helpers import CANFIELD, DATA, wait_until
from tests.train.tiny import (
    BARE_TOML,
    TINY,
    TINY_TOML,
    curve_of,
    outcome_of,
    skip_plots,
    stop_at,
    tensorboard_steps,
)

SEARCH = "[sweep.search]\nlearning_rate = {low = 1e-4, high = 0.1, log = true}\n"
NETWORK = """
import torch

class Net(torch.nn.Module):
    def __init__(self, observation_space, action_space):
        super().__init__()
        self.layer = torch.nn.Linear(observation_space.shape[0], action_space.n + 1)

    def forward(self, observations):
        outputs = self.layer(observations)
        return outputs[:, 1:], outputs[:, 0]
"""


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    skip_plots(monkeypatch)


def write(text, sizes=TINY_TOML):
    Path("my.toml").write_text(f"{sizes}steps = 512\n{text}")


def test_seeds_are_ordinary_runs_with_an_interval_across_them(canfield):
    write("[sweep]\nseeds = [4, 5, 6]")
    summary = json.loads(canfield("sweep", "--config", "my.toml", "--json").out)
    cards = [curve_of(Path(f"sweeps/my/seed-{seed}"))[-1]["mean_cards"] for seed in (4, 5, 6)]
    mean, spread = statistics.mean(cards), 4.3026527 * statistics.stdev(cards) / 3**0.5
    assert summary["mean_cards_ci"] == pytest.approx([max(mean - spread, 1), mean + spread])
    assert 0 <= summary["win_rate_ci"][0] < summary["win_rate_ci"][1] <= 1
    assert (
        canfield("train", "--config", "sweeps/my/best.toml", "--seed", 5, "--out", "alone").status
        == 0
    )
    assert outcome_of(Path("alone")) == outcome_of(Path("sweeps/my/seed-5"))


def test_sweep_of_card_actions_has_the_settings_that_suit_them(canfield):
    keys = "actions = 'cards'\nnum_envs = 64\nsteps = 1\nvalidation_deals = 2\n"
    Path("my.toml").write_text(f"{keys}[sweep]\ntrials = 1\nseeds = 1\nsearch.ent_coef = [0.5]")
    assert canfield("sweep", "--config", "my.toml", "--out", "s").status == 0
    stored = tomllib.loads(Path("s/trial-000-seed-1/settings.toml").read_text())
    assert (stored["policy"], stored["gamma"], stored["ent_coef"]) == ("moves", 1, 0.5)
    assert canfield("evaluate", "s", "--deals", 2).status == 0


def test_workers_without_the_disk_give_the_same_run(canfield, monkeypatch):
    elsewhere = contextlib.nullcontext(Pool(is_remote=True, shares_disk=False))
    monkeypatch.setattr("canfield_train.sweeps.sweep.open_pool", lambda *arguments: elsewhere)
    monkeypatch.setattr("canfield_agents.jobs.pool.is_worker", threading.Event())
    write("[sweep]\nseeds = 1")
    seed = canfield_train.sweep("my.toml", "s") / "seed-0"
    assert outcome_of(seed) == outcome_of(train(Settings(**TINY, steps=512), "alone"))
    assert tensorboard_steps(seed) == [0, 128, 256, 384, 512]


def test_sweep_notices_another_curriculum(canfield):
    write("deal_file = 'deals.txt'\n[sweep]\nseeds = 1")
    statuses = []
    for deal in (2**32, 2**32, 2**33):
        Path("deals.txt").write_text(f"{deal}\n")
        statuses.append(canfield("sweep", "--config", "my.toml").status)
    assert statuses == [0, 0, 2]


def test_search_prunes_survives_failures_and_writes_the_best(canfield, monkeypatch):
    falling = (SimpleNamespace(summary={"win_rate": 1 / n}) for n in itertools.count(1))
    monkeypatch.setattr("canfield_train.sweeps.search.evaluate", lambda *arguments: next(falling))
    write(f"[sweep]\ntrials = 5\nseeds = 1\n{SEARCH}num_envs = [16, 16, 32, 3]")
    status, out, err = canfield("sweep", "--config", "my.toml")
    trials = json.loads(Path("sweeps/my/summary.json").read_text())["trials"]
    assert status == 0
    assert [trial["state"] for trial in trials] == [*["complete"] * 3, "failed", "pruned"]
    assert curve_of(trials[-1]["run"])[-1]["steps"] < 512
    assert "must divide" in err
    assert "across seeds" in out
    best = max((t for t in trials if t["state"] == "complete"), key=lambda t: t["win_rate"])
    chosen = tomllib.loads(Path("sweeps/my/best.toml").read_text())
    assert chosen["learning_rate"] == best["settings"]["learning_rate"]
    assert [path.name[-7:] for path in Path("sweeps/my").glob("*seed*")] == ["-seed-1"]  # not 0


@pytest.mark.slow
@pytest.mark.library
def test_killed_sweep_goes_on_where_it_was(canfield):
    """With a network of the user's own, whose module the workers must import."""
    Path("swept.py").write_text(NETWORK)
    write(f"policy = 'swept:Net'\n[sweep]\ntrials = 3\nseeds = 1\n{SEARCH}", BARE_TOML)
    assert "--import swept" in canfield("sweep", "--config", "my.toml").err
    arguments = ["sweep", "--config", "my.toml", "--import", "swept"]
    command = [*CANFIELD, *arguments, "--workers", "2"]
    with subprocess.Popen(command) as process:
        wait_until(Path("sweeps/my/trial-002/checkpoint.npz").exists, process)
        process.send_signal(signal.SIGKILL)
    begun = [path.read_text() for path in sorted(Path("sweeps/my").glob("trial-*/settings.toml"))]
    trials = json.loads(canfield(*arguments, "--json").out)["trials"]
    assert [trial["state"] for trial in trials] == ["complete"] * 3
    for trial, settings in zip(trials, begun, strict=True):
        assert f"learning_rate = {trial['settings']['learning_rate']}" in settings
        assert [point["steps"] for point in curve_of(Path(trial["run"]))] == [*range(0, 513, 128)]
    write("[sweep]\nseeds = 1")
    assert "other settings" in canfield("sweep", "--config", "my.toml").err


def test_run_that_was_extended_or_replaced_is_not_averaged_with_the_others(canfield):
    write("[sweep]\nseeds = 2")
    assert canfield("sweep", "--config", "my.toml").status == 0
    canfield("train", "--resume", "sweeps/my/seed-1", "--steps", 640)
    status, out, err = canfield("sweep", "--config", "my.toml")
    assert (status, out) == (2, "")
    assert "seed-1 holds a run with other settings than the sweep's (its steps is 640" in err


def test_sweep_does_not_train_on_test_deals(canfield):
    write("deal_file = 'deals.txt'\n[sweep]\nseeds = 1")
    Path("deals.txt").write_text("7\n")
    answer = canfield("sweep", "--config", "my.toml", "--out", "sweep")
    assert (answer.status, "such as deal 7," in answer.err) == (2, True)
    assert not Path("sweep").exists()


def test_failed_seed_shows_in_every_result(canfield, monkeypatch):
    def diverge(points, settings, file):
        if settings.seed == 1:
            raise FloatingPointError("it diverged")

    monkeypatch.setattr("canfield_train.runs.loop.plot_curve", diverge)
    write("[sweep]\nseeds = 3")
    out = canfield("sweep", "--config", "my.toml", "--out", "s").out
    assert re.search(r"seed 1 +failed", out)
    assert re.search(r"across 2 of 3 seeds \(95%\) .*\(0.00% to ", out)  # cut to what is possible
    summary = json.loads(Path("s/summary.json").read_text())
    assert summary["failed_seeds"] == 1
    assert summary["seeds"][1]["error"] == "FloatingPointError: it diverged"
    (legend,) = canfield_train.plot_curves(["s"]).legends
    assert legend.get_texts()[0].get_text() == "s (2 seeds, 1 failed)"
    assert evaluate("s", deals=range(5)).failed_seeds == (1,)


@pytest.mark.parametrize("kept", [0, 10, 5000, -5000])
def test_cut_study_is_named_and_the_advice_works(canfield, kept):
    shutil.copytree(DATA / "format-1" / "sweep", "sweep")
    study, command = (
        Path("sweep/study.db"),
        ("sweep", "--config", "sweep/sweep.toml", "--out", "sweep"),
    )
    study.write_bytes(study.read_bytes()[:kept])
    status, _, err = canfield(*command)
    assert (status, "study.db is damaged" in err) == (2, True)
    if kept == 0:
        study.unlink()
        assert canfield(*command).status == 0


def test_seed_that_is_trained_again_is_not_averaged_before_it_ends(canfield):
    write("[sweep]\nseeds = 2")
    assert canfield("sweep", "--config", "my.toml").status == 0
    shutil.rmtree("sweeps/my/seed-1")
    train(Settings(**TINY, steps=512, seed=1), "sweeps/my/seed-1", stop_at(256))
    assert "seed-1 has not finished" in canfield("evaluate", "sweeps/my", "--deals", 5).err


def test_library_gives_the_folder_and_needs_no_progress_csv(canfield, monkeypatch, capsys):
    write("[sweep]\nseeds = 1")
    monkeypatch.setattr("canfield_train.runs.curves.CSV_FILE", "absent/progress.csv")
    folder = canfield_train.sweep("my.toml", "s", rules="casino")
    (seed,) = json.loads((folder / "summary.json").read_text())["seeds"]
    results = evaluate(folder, "casino", range(2**31, 2**31 + 20))
    assert (seed["steps"], seed["mean_cards"]) == (512, results.summary["mean_cards"])
    assert capsys.readouterr().out == ""
