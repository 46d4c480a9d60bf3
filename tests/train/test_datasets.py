"""`canfield dataset`, read back by Minari."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from canfield_agents import evaluate
from canfield_env import Deal, Rules
from tests.helpers import ROOT

minari = pytest.importorskip("minari")
ID = "canfield/test-v0"
pytestmark = pytest.mark.filterwarnings("ignore:.*trained under other rules")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "store"))
    return tmp_path / "store"


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("agent", "flags"),
    [
        ("ppo", ""),
        ("random", "--observation piles --rules relaxed --draw 1 --no-memory"),
        ("greedy", "--observation cards --rules casino --auto-draw --reward money"),
        ("oracle:max_nodes=1000", "--observation lookahead --auto-draw --reward win"),
    ],
)
def test_episodes_replay_in_the_recovered_env_and_end_as_the_evaluation_does(
    canfield, agent, flags
):
    assert canfield("dataset", agent, "--id", ID, "--deals", 4, *flags.split()).status == 0
    dataset = minari.load_dataset(ID)
    env, ends = dataset.recover_environment(), []
    assert env.observation_space == dataset.observation_space
    for episode, about in zip(dataset, dataset.storage.get_episode_metadata(range(4)), strict=True):
        seen, info = env.reset(options=about["options"])
        for at, action in enumerate(episode.actions):
            assert np.array_equal(seen, episode.observations[at])
            assert np.array_equal(info["action_mask"], episode.infos["action_mask"][at])
            assert info["action_mask"][action]
            seen, reward, ended, _, info = env.step(action)
            assert (reward, ended) == (episode.rewards[at], episode.terminations[at])
        assert np.array_equal(seen, episode.observations[-1])
        ends.append((info["deal_number"], info["foundation_cards"]))
    deals = range(2**32, 2**32 + 4)
    cards = evaluate(agent, env.unwrapped.rules, deals).foundation_cards
    assert ends == list(zip(deals, cards, strict=True))
    assert list(minari.list_local_datasets()) == [ID]


def test_env_keeps_the_rules_and_a_written_deal_its_cards(canfield):
    deal = str(Deal(Deal.from_number(1).cards[::-1]))
    assert canfield("dataset", "greedy", "--id", ID, "--deal", deal, "--passes", 2).err == ""
    dataset = minari.load_dataset(ID)
    assert dataset.recover_environment().unwrapped.rules == Rules(passes=2)
    assert next(dataset.storage.get_episode_metadata([0]))["options"] == {"deal": deal}


def test_game_without_a_choice_is_an_episode_of_one_step(canfield):
    flags = ("--id", ID, "--deals", 300, "--auto-draw", "--rules", "casino", "--passes", 1)
    canfield("dataset", "greedy", *flags, "--observation", "piles")
    over = [each for each in minari.load_dataset(ID) if each.observations[0, -1]]
    assert over
    assert all(each.terminations.tolist() == [True] for each in over)


def test_test_deals_are_warned_of(canfield):
    answer = canfield("dataset", "greedy", "--id", ID, "--first", 0, "--deals", 2)
    assert (answer.status, "2 of these deals are test" in answer.err) == (0, True)


def test_dataset_is_replaced_only_when_asked_and_only_by_a_whole_one(canfield, store):
    Path("quitter.py").write_text(
        "class Agent:\n"
        "    games_at_once, blocks = 1, 0\n"
        "    def __init__(self, rules): pass\n"
        "    def reset(self, seeds): self.blocks += 1; assert self.blocks < 3\n"
        "    def act(self, observations, masks): return masks.argmax(axis=1)\n"
    )
    failed = canfield("dataset", "quitter:Agent", "--id", ID)
    assert "the agent quitter:Agent raised AssertionError" in failed.err
    assert list(store.glob("*/*")) == []
    canfield("dataset", "greedy", "--id", ID, "--deals", 2)
    before = files(store)
    assert "pass --overwrite" in canfield("dataset", "random", "--id", ID).err
    assert canfield("dataset", "quitter:Agent", "--id", ID, "--overwrite").status == 2
    assert files(store) == before
    canfield("dataset", "random", "--id", ID, "--deals", 3, "--overwrite")
    assert (minari.load_dataset(ID).total_episodes, set(files(store))) == (3, set(before))


def test_folder_that_is_not_a_dataset_is_never_replaced(canfield, store):
    (store / ID).mkdir(parents=True)
    (store / ID / "notes").write_text("mine")
    assert "is not a dataset" in canfield("dataset", "greedy", "--id", ID, "--overwrite").err
    assert (store / ID / "notes").read_text() == "mine"


@pytest.mark.parametrize("bad", ["canfield/test", "../up-v0", "a b-v0", "", "ab//c/d-v0"])
def test_bad_id_is_refused(canfield, store, bad):
    assert "has the form canfield/NAME-v0" in canfield("dataset", "greedy", "--id", bad).err
    assert files(store) == {}


def test_example_clones_the_planner(canfield, monkeypatch, capsys):
    pytest.importorskip("torch")
    flags = ("--id", ID, "--deals", 40, "--observation", "lookahead", "--auto-draw")
    canfield("dataset", "planner", *flags)
    monkeypatch.setattr(sys, "argv", ["clone_planner.py", ID, "--test-deals", "50"])
    runpy.run_path(str(ROOT / "examples" / "clone_planner.py"), run_name="__main__")
    out = capsys.readouterr().out
    agreed = [float(each) for each in re.findall(r"same move in ([\d.]+)%", out)]
    assert agreed[-1] > agreed[0] + 5
    assert re.search(r"clone: [\d.]+% won", out)
