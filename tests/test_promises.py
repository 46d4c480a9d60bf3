"""The values, names and keys that users rely on. Do not mend a failure by changing the data."""

import json

import pytest

from tests import golden
from tests.helpers import DATA, ROOT, promised
from tests.trajectories import GAMES, trajectory

RELEASES = {
    "1.0": json.loads((DATA / "golden.json").read_text()),
    "1.1": json.loads((DATA / "release-1.1" / "golden.json").read_text()),
    "1.2": json.loads((DATA / "release-1.2" / "golden.json").read_text()),
}
TRAJECTORIES = json.loads((DATA / "trajectories.json").read_text())

# What has been taken away since. Each has its step in the changelog.
WITHDRAWN = {"canfield_train.from_sb3": {"memory", "auto_draw", "padding"}}


@pytest.mark.processor
@pytest.mark.parametrize(
    ("release", "values"), [("1.0", golden.values_since_1_0), ("1.1", golden.values_since_1_1)]
)
def test_values_are_the_released_ones(release, values):
    today = values()
    for part in RELEASES[release].keys() - {"exports", "flags"}:
        released = RELEASES[release][part]
        assert promised(today[part], released) == released, part


@pytest.mark.processor
@pytest.mark.parametrize("name", TRAJECTORIES)
def test_observations_along_many_games_are_the_released_ones(name):
    assert trajectory(*GAMES[name]) == TRAJECTORIES[name]


@pytest.mark.parametrize("release", RELEASES)
def test_released_names_arguments_and_flags_remain_in_order(release):
    today = golden.exports() | golden.flags()
    released = RELEASES[release]["exports"] | RELEASES[release].get("flags", {})
    expected = {
        name: [each for each in members if each not in WITHDRAWN.get(name, ())]
        for name, members in released.items()
    }
    assert expected == {
        name: [each for each in today[name] if each in members]
        for name, members in expected.items()
    }


def test_every_export_is_in_the_manual():
    manual = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in golden.exports() if f"`{name.split('.')[1]}" not in manual] == []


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
