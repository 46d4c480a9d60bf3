"""What users may rely on. A failure here is a break: do not mend it by changing the data."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from canfield_agents import evaluate, load
from canfield_env import read_deals
from canfield_train import resume
from canfield_train.runs.curves import read_curve
from tests.golden import promises
from tests.helpers import DATA, ROOT, promised
from tests.old_pickles import behaviour
from tests.trajectories import GAMES, trajectory

GOLDEN = json.loads((DATA / "golden.json").read_text())

TRAJECTORIES = json.loads((DATA / "trajectories.json").read_text())
BEHAVIOUR = json.loads((DATA / "release-1.0" / "behaviour.json").read_text())


@pytest.fixture(scope="module")
def today():
    return promises()


@pytest.mark.processor
@pytest.mark.parametrize("part", sorted(GOLDEN.keys() - {"exports"}))
def test_values_are_the_released_ones(today, part):
    assert promised(today[part], GOLDEN[part]) == GOLDEN[part]


@pytest.mark.processor
@pytest.mark.parametrize("name", TRAJECTORIES)
def test_observations_along_many_games_are_the_released_ones(name):
    assert trajectory(*GAMES[name]) == TRAJECTORIES[name]


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 cannot read the pickles of NumPy 2")
@pytest.mark.parametrize("name", BEHAVIOUR)
def test_pickles_and_zips_of_release_1_0_load_and_behave_as_they_did(name):
    path = DATA / "release-1.0" / name
    thing = load(path) if path.suffix else pickle.loads(path.with_suffix(".pickle").read_bytes())
    assert behaviour(thing) == BEHAVIOUR[name]


def test_released_names_and_arguments_remain_in_order(today):
    for name, members in GOLDEN["exports"].items():
        assert [each for each in today["exports"][name] if each in members] == members


def test_every_export_is_in_the_manual(today):
    manual = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in today["exports"] if f"`{name.split('.')[1]}" not in manual] == []


def test_json_and_csv_keep_their_keys(canfield):
    flags = ("--deals", 2, "--max-nodes", 100, "--json")
    report = json.loads(
        canfield("evaluate", "random", "greedy", *flags, "--ceiling", "--csv", "a").out
    )
    means = {
        f"{key}{ci}"
        for key in ("win_rate", "mean_cards", "mean_points", "mean_money")
        for ci in ("", "_ci")
    }
    counts = {"deals", "winnable", "unwinnable", "unknown", "winnable_rate", "winnable_ci"}
    assert report.keys() >= {"version", "rules", "seed", "deals", "agents", "ceiling"}
    rules = {
        "column_moves": "whole",
        "force_base": False,
        "draw": 3,
        "passes": None,
        "visibility": "top",
        "payout": {"stake": 52, "per_card": 1, "jackpot": None},
    }
    assert promised(report["rules"], rules) == rules
    greedy = report["agents"][1]
    assert greedy.keys() >= means | {
        "name",
        "fair",
        "wins",
        "seconds",
        "winnable_won",
        "winnable_won_ci",
    }
    assert greedy["difference"].keys() >= means | {"from"}
    assert report["ceiling"].keys() >= counts
    with open("a") as file:
        columns = "agent,fair,deal,won,foundation_cards,points,money,outcome,verdict"
        assert next(file).rstrip().split(",")[:9] == columns.split(",")
    report = json.loads(canfield("solve", *flags, "--moves").out)
    assert report.keys() >= {"version", "rules", "summary", "results"}
    assert report["summary"].keys() >= counts
    assert report["results"][0].keys() >= {"deal", "deal_number", "verdict", "nodes", "moves"}


def test_weights_of_format_1_open_and_play_as_they_did():
    agent = load(DATA / "format-1" / "run" / "weights.npz")
    expected = json.loads((DATA / "format-1" / "cards.json").read_text())
    assert evaluate(agent, deals=range(20)).foundation_cards.tolist() == expected
    assert agent.training["steps"] == 512


def test_run_of_format_1_resumes(tmp_path):
    folder = shutil.copytree(DATA / "format-1" / "run", tmp_path / "run")
    first = read_curve(folder)
    curve = read_curve(resume(folder))
    assert (curve[:2], [point["steps"] for point in curve]) == (first, [0, 512, 1024])
    assert [deal.number for deal in read_deals(folder / "deals.txt")] == [5, None]


@pytest.mark.library
def test_sweep_of_format_1_opens_and_grows(canfield):
    shutil.copytree(DATA / "format-1" / "sweep", "sweep")
    before = json.loads(Path("sweep/summary.json").read_text())
    Path("more.toml").write_text(
        Path("sweep/sweep.toml").read_text().replace("    2,", "    2, 3,")
    )
    after = json.loads(canfield("sweep", "--config", "more.toml", "--out", "sweep", "--json").out)
    assert after["best"] == before["best"]
    assert list(map(promised, after["seeds"], before["seeds"])) == before["seeds"]
    assert after["seeds"][2]["mean_cards"] > 1
