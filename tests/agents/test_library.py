"""What a notebook does with results, records and networks."""

import csv
import dataclasses
import io
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import canfield_train
from canfield_agents import (
    Results,
    evaluate,
    load,
    play_games,
    read_games,
    review_games,
    write_games,
)
from canfield_agents.players.weights import Weights
from canfield_env import CanfieldEnv, Deal, Game, Games
from tests.helpers import DATA, twin_of
from tests.train.networks import NETWORKS
from tests.train.tiny import TINY

DEALS = [3, str(Deal.from_number(4)), 5]
STORED = DATA / "release-1.2"


def test_list_of_agents_is_the_seeds_of_one_method():
    both = evaluate(["greedy", load("random")], deals=range(30))
    each = [evaluate(name, deals=range(30)).foundation_cards for name in ("greedy", "random")]
    np.testing.assert_array_equal(both.foundation_cards, each)
    assert both.table()["agent"] == ["greedy"] * 30 + ["random #2"] * 30
    with pytest.raises(ValueError, match="at least one"):
        evaluate([])


def test_table_is_the_csv_and_the_library_prints_nothing(canfield, capsys):
    table = evaluate("greedy", deals=range(5), games="a", out="job").table()
    assert capsys.readouterr() == ("", "")
    canfield("evaluate", "greedy", "--deals", 5, "--csv", "a.csv", "--games", "b")
    with open("a.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == list(table)
    assert [float(row["money"]) for row in rows] == list(table["money"])
    assert Path("a").read_text() == Path("b").read_text()


@pytest.mark.parametrize("agent", ["oracle:max_nodes=99", ["greedy", "random"]])
def test_saved_results_load_as_they_were_and_pair_with_later_ones(tmp_path, agent):
    results = evaluate(agent, "casino", DEALS)
    for _ in range(2):
        results.save(tmp_path / "mine")
    loaded = Results.load(tmp_path / "mine")
    assert (loaded.summary, loaded.rules) == (results.summary, results.rules)
    assert loaded.table()["deal"][:3] == DEALS
    assert loaded.difference(results)["mean_cards"] == 0


def test_stored_results_of_each_format_open():
    results = Results.load(STORED / "results.npz")
    assert results.foundation_cards.tolist() == json.loads((STORED / "cards.json").read_text())
    newer = Results.load(DATA / "release-2.0" / "results.npz")
    assert (newer.failed_seeds, newer.replaced_actions, newer.won.shape) == ((1,), 7, (2, 3))


def test_stored_job_of_format_2_gives_its_own_games(canfield):
    first, second = (
        evaluate("ppo", deals=range(3), out=shutil.copytree(STORED / "job", name), games="a")
        for name in ("one", "two")
    )
    assert first.seconds == second.seconds  # which no second playing would repeat
    assert [each.foundation_cards for each in read_games("a")] == first.foundation_cards.tolist()


def test_failed_seeds_and_illegal_actions_show_in_the_results_and_are_saved(tmp_path):
    both = evaluate(["greedy", "random"], deals=DEALS)
    assert "illegal" not in both._repr_html_()
    dataclasses.replace(both, failed_seeds=(1,), replaced_actions=268_334).save(tmp_path / "a")
    loaded = Results.load(tmp_path / "a")
    assert loaded.summary["failed_seeds"] == [1]
    assert "(1 of 3 seeds failed)" in repr(loaded)
    for shown in ("(1 of 3 seeds failed)", "<th>illegal actions</th>", "<td>268,334</td>"):
        assert shown in loaded._repr_html_()


def test_notebook_shows_the_figures_that_the_command_prints(canfield):
    cells = re.findall("<td>(.*?)</td>", evaluate("greedy", deals=range(50))._repr_html_())
    row = canfield("evaluate", "greedy", "--deals", 50).out.splitlines()[-1]
    assert cells[:-1] == re.split("  +", row)[:-1]  # but for the time
    assert len(cells) == 6


def test_results_replace_no_weights_and_bad_files_are_named(tmp_path):
    path = shutil.copy(DATA / "format-1/run/weights.npz", tmp_path)
    results = evaluate("greedy", deals=DEALS)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        results.save(path)
    with pytest.raises(ValueError, match="not a results file"):
        Results.load(path)
    results.deals.codes[0] = -9
    results.save(path, overwrite=True)
    with pytest.raises(ValueError, match="damaged"):
        Results.load(path)


def test_records_are_written_whole_or_not_at_all_and_say_who_saw_all_cards(tmp_path):
    games, path = list(play_games("oracle:max_nodes=99", deals=DEALS)), tmp_path / "a"
    write_games(path, games[:1], append=True)
    write_games(path, games[1:], append=True)
    for append in (True, False):
        with pytest.raises(ValueError, match="record 2: after its last move"):
            write_games(path, [games[0], dataclasses.replace(games[1], actions=())], append)
    assert list(read_games(path)) == games
    assert not games[0].fair
    with pytest.raises(ValueError, match="give Records"):
        review_games(path)


def test_notebook_shows_names_as_text_and_no_hidden_card():
    results = dataclasses.replace(evaluate("greedy", deals=DEALS), name="<b>")
    assert "<td>&lt;b&gt;</td>" in results._repr_html_()
    assert repr(results).startswith("<Results of <b> on 3 deals of classic: ")
    assert Image.open(io.BytesIO(Game(1)._repr_png_())).size == (720, 656)
    assert Game(1)._repr_png_() == twin_of(Game(1), 0)._repr_png_() != Game(2)._repr_png_()


class ActorCritic(nn.Module):
    def __init__(self, middle=nn.ReLU):
        super().__init__()
        self.critic = nn.Sequential(nn.Linear(328, 16), nn.Tanh(), nn.Linear(16, 1))
        self.actor = nn.Sequential(nn.Linear(328, 16), middle(), nn.Linear(16, 27, bias=False))

    def forward(self, observations):
        return self.actor(observations), self.critic(observations)


@pytest.fixture
def own_class(canfield):
    Path("my_networks.py").write_text(NETWORKS)
    yield __import__("my_networks").Noisy
    del sys.modules["my_networks"]


@pytest.mark.parametrize("kind", ["sequential", "actor and critic", "by name"])
def test_saved_policy_plays_its_logits_and_starts_a_run(own_class, kind):
    torch.manual_seed(0)
    env, keywords = CanfieldEnv(), {"width": 5} if kind == "by name" else {}
    module = {
        "sequential": lambda: nn.Sequential(nn.Linear(328, 16), nn.ReLU(True), nn.Linear(16, 27)),
        "actor and critic": ActorCritic,
        "by name": lambda: own_class(env.observation_space, env.action_space, **keywords),
    }[kind]()
    canfield_train.save_policy(module, "w.npz", observation="features", policy_kwargs=keywords)
    assert module.training
    seen, masks = Games(range(50)).observe("features"), np.ones((50, 27), bool)
    outputs = module.eval()(torch.tensor(seen))
    logits = outputs if kind == "sequential" else outputs[0]
    assert load("w.npz").act(seen, masks).tolist() == logits.argmax(1).tolist()
    policy = Weights.load("w.npz").policy
    assert policy == ("my_networks:Noisy" if keywords else "mlp")
    start = {"policy": policy, "policy_kwargs": keywords, "init_from": "w.npz", "steps": 128}
    settings = canfield_train.Settings(**TINY).changed(start)
    assert load(canfield_train.train(settings, "run")).training


def test_policy_that_could_not_be_played_is_refused(own_class):
    env = CanfieldEnv()
    for module, cause in (
        (ActorCritic(nn.Tanh), "nor do its logits come from Linear layers"),
        (own_class(env.observation_space, env.action_space, 5), "does not fit the network"),
        (nn.Linear(328, 5), "wrong shape: 5 outputs"),
        (nn.Linear(9, 27), r"fails on observations of shape \(32, 328\)"),
        (None, "takes a torch.nn.Module"),
    ):
        with pytest.raises(ValueError, match=cause):
            canfield_train.save_policy(module, "w.npz")
    assert not Path("w.npz").exists()
