"""`canfield dataset`, read back by Minari."""

import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

from canfield_agents import evaluate, move_values, play_games, read_games, write_dataset
from canfield_env import TRAINING_DEALS, Deal, Game, Games, Outcome, Rules
from tests.helpers import CANFIELD, DATA, ROOT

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
        ("random:actions=cards", "--rules relaxed --auto-draw"),
        ("ppo-cards", "--actions cards"),
        ("random:actions=cards", "--actions cards --observation piles --rules casino --reward win"),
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


class Noting:
    """Looks whenever it may, and notes its steps. It plays one game at a time."""

    actions, observation, games_at_once = "cards", "cards", 1

    def __init__(self):
        self.games = []

    def reset(self, seeds):
        self.games.append([])

    def act(self, observations, masks):
        self.games[-1].append(int(masks.argmax()))
        return masks.argmax(axis=1)


def test_card_actions_are_the_agents_own_steps_also_through_a_file(canfield):
    agent = Noting()
    evaluate(agent, deals=TRAINING_DEALS[:12], games="games.jsonl")
    assert canfield("dataset", "games.jsonl", "--id", ID, "--actions", "cards").status == 0
    dataset = minari.load_dataset(ID)
    assert [episode.actions.tolist() for episode in dataset] == agent.games
    assert (dataset.env_spec.id, dataset[0].observations.shape[1:]) == (
        "CanfieldMoves-v0",
        (52, 32),
    )
    # The moves alone do not tell a look before a card from that card, but they make the same game.
    bare = [replace(record, card_actions=None) for record in read_games("games.jsonl")]
    fewest = write_dataset(bare, "canfield/bare-v0", actions="cards")
    assert fewest.total_steps < dataset.total_steps
    for ours, its in zip(fewest, dataset, strict=True):
        assert np.array_equal(ours.observations[-1], its.observations[-1])


def test_stored_records_give_their_card_actions():
    records = list(read_games(DATA / "release-3.0" / "card-games.jsonl"))
    dataset = write_dataset(records, ID, actions="cards")
    assert [tuple(each.actions) for each in dataset] == [each.card_actions for each in records]


@pytest.mark.filterwarnings("ignore")
def test_steps_in_words_and_behind_wrappers_are_kept_but_for_one_that_forfeits():
    sb3 = pytest.importorskip("tests.train.sb3_helpers")
    talker = SimpleNamespace(actions="cards", reply=lambda text: re.split("[:;] ", text)[-1])
    unmasked = sb3.model_on(sb3.envs(actions="cards"), sb3.DQN)
    wrapped = sb3.model_on(sb3.envs(lambda env: TransformReward(env, abs), actions="cards"))
    for number, agent in enumerate((talker, wrapped, unmasked)):
        records = list(play_games(agent, deals=TRAINING_DEALS[:2]))
        if agent is unmasked:
            assert [(each.outcome, each.card_actions) for each in records] == [
                (Outcome.FORFEIT, ())
            ] * 2
        else:
            dataset = write_dataset(records, f"canfield/n{number}-v0", actions="cards")
            assert [tuple(each.actions) for each in dataset] == [r.card_actions for r in records]


def test_card_actions_have_their_own_values_and_their_own_random_score(canfield):
    flags = ("--id", ID, "--actions", "cards", "--deals", 2, "--values", "--nodes", 4)
    assert canfield("dataset", "ppo-cards", *flags).status == 0
    dataset = minari.load_dataset(ID)
    games, episode = Games(TRAINING_DEALS[:1], actions="cards"), dataset[0]
    for action, values in zip(episode.actions, episode.infos["move_values"], strict=False):
        np.testing.assert_allclose(values, move_values(games, 4)[0], rtol=1e-6)
        games.play([action])
    assert minari.get_normalized_score(dataset, np.array([7.4])) == pytest.approx([0], abs=0.01)


def test_game_that_card_actions_cannot_express_is_refused_with_the_reason(canfield, store):
    err = canfield("dataset", "random", "--id", ID, "--actions", "cards").err
    assert re.search(r'Deal \d+, played by random: .* move \d+ is ".+", where the env plays "', err)
    record = next(play_games("random:actions=cards", deals=TRAINING_DEALS[:1]))
    left = {"actions": (0,), "outcome": Outcome.PLAYING, "foundation_cards": 1}
    for changes, cause in (
        (left | {"card_actions": None}, "ends after move 1, in the middle of a step"),
        ({"card_actions": record.card_actions[:-1]}, "card_actions do not make the moves"),
        ({"card_actions": (*record.card_actions, 0)}, "card_actions do not make the moves"),
    ):
        with pytest.raises(ValueError, match=cause):
            write_dataset([replace(record, **changes)], ID, actions="cards")
    assert list(store.glob("*/*")) == []


def test_dataset_says_how_many_moves_the_env_made_for_a_model():
    records = list(read_games(DATA / "release-3.0" / "unmasked-games.jsonl"))
    count = sum(len(record.replaced) for record in records)
    dataset = write_dataset(records, ID, allow_held_out=True)
    assert f"The env made {count:,} of these moves" in dataset.storage.metadata["description"]


def test_env_keeps_the_rules_and_a_written_deal_its_cards(canfield):
    deal = str(Deal(Deal.from_number(1).cards[::-1]))
    assert canfield("dataset", "greedy", "--id", ID, "--deal", deal, "--passes", 2).err == ""
    dataset = minari.load_dataset(ID)
    assert dataset.recover_environment().unwrapped.rules == Rules(passes=2)
    assert next(dataset.storage.get_episode_metadata([0]))["options"] == {"deal": deal}


def test_trained_agent_plays_under_its_own_rules_and_a_sweep_is_refused(canfield):
    weights = ROOT / "agents" / "canfield_agents" / "weights" / "casino.npz"
    assert canfield("dataset", weights, "--id", ID, "--deals", 1).status == 0
    assert minari.load_dataset(ID).recover_environment().unwrapped.rules == Rules.preset("casino")
    sweep = DATA / "format-1" / "sweep"
    assert "name a seed's folder" in canfield("dataset", sweep, "--id", "canfield/b-v0").err


def test_game_without_a_choice_is_an_episode_of_one_step(canfield):
    flags = ("--id", ID, "--deals", 300, "--auto-draw", "--rules", "casino", "--passes", 1)
    canfield("dataset", "greedy", *flags, "--observation", "piles")
    over = [each for each in minari.load_dataset(ID) if each.observations[0, -1]]
    assert over
    assert all(each.terminations.tolist() == [True] for each in over)


@pytest.mark.parametrize(("first", "as_cards"), [(0, False), (2**32 - 1, False), (2**31 + 7, True)])
def test_test_and_validation_deals_are_refused_unless_allowed(canfield, store, first, as_cards):
    deals = ("--deal", Deal.from_number(first)) if as_cards else ("--first", first, "--deals", 2)
    command = ("dataset", "greedy", "--id", ID, *deals)
    status, _, err = canfield(*command)
    assert (status, list(store.glob("*/*"))) == (2, [])
    assert f"deal {first} is a test or validation deal" in err
    assert canfield(*command, "--allow-held-out").status == 0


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


@pytest.mark.parametrize("bad", ["canfield/test", "../up-v0", "a b-v0", "", "ab//c/d-v0", "s/a-v0"])
def test_bad_id_is_refused(canfield, store, bad):
    err = canfield("dataset", "greedy", "--id", bad).err
    assert ("has the form canfield/NAME-v0" in err, "at least two" in err) == (True, True)
    assert files(store) == {}


@pytest.mark.slow
@pytest.mark.parametrize("values", [(), ("--values", "--nodes", 4)])
def test_example_clones_the_planner(canfield, monkeypatch, capsys, values):
    pytest.importorskip("torch")
    flags = ("--id", ID, "--deals", 40, "--observation", "lookahead", "--auto-draw", *values)
    canfield("dataset", "planner", *flags)
    monkeypatch.setattr(sys, "argv", ["clone_planner.py", ID, "--test-deals", "50"])
    runpy.run_path(str(ROOT / "examples" / "clone_planner.py"), run_name="__main__")
    out = capsys.readouterr().out
    agreed = [float(each) for each in re.findall(r"same move in ([\d.]+)%", out)]
    assert agreed[-1] > (55 if values else agreed[0] + 5)  # values also teach the second best
    assert re.search(r"clone: [\d.]+% won", out)


def test_anyones_games_become_a_dataset_with_values(canfield):
    lines = (DATA / "format-1" / "games.jsonl").read_text().splitlines(True)
    Path("mine").write_text(lines[0] + lines[3])
    flags = ("--id", ID, "--values", "--nodes", 8, "--allow-held-out")
    assert canfield("dataset", "--games", "mine", *flags).status == 0
    won, left = minari.load_dataset(ID)
    assert (won.terminations[-1], won.truncations.any(), left.truncations[-1]) == (
        True,
        False,
        True,
    )
    expected = [move_values(game, 8)[0] for game in next(read_games("mine")).positions()]
    np.testing.assert_allclose(won.infos["move_values"], expected, rtol=1e-6)
    with pytest.raises(ValueError, match="one set of rules"):
        write_dataset(
            read_games(DATA / "format-1" / "games.jsonl"), "canfield/mixed-v0", allow_held_out=True
        )


@pytest.mark.filterwarnings("ignore")
def test_minari_normalises_and_combines(store):
    ids, deals = ("canfield/a-v0", "canfield/b-v0"), (2**32, 2**33)
    both = [write_dataset(play_games("ppo", deals=[n]), i) for i, n in zip(ids, deals, strict=True)]
    scores = minari.get_normalized_score(both[0], np.array([5.8, 51]))
    assert scores == pytest.approx([0, 1], abs=0.01)
    for episode, deal in zip(minari.combine_datasets(both, ID), deals, strict=True):
        text = episode.infos["deal"][0].tobytes().decode()
        assert Deal.from_text(text) == Deal.from_number(deal)
        assert np.array_equal(Game(text).observe("features"), episode.observations[0])
    # Minari's collector, which needs jax, wants the same keys at every step.
    assert "foundation_cards" in both[0].recover_environment().reset()[1]


def test_arrays_are_compressed(store):
    dataset = write_dataset(play_games("ppo", deals=range(2**32, 2**32 + 5)), ID)
    size = sum(path.stat().st_size for path in store.rglob("*.hdf5"))
    assert sum(each.observations.nbytes for each in dataset) > 4 * size


@pytest.mark.slow
@pytest.mark.parametrize("kilobytes", [4, 64])
def test_failed_write_is_an_error_and_leaves_nothing(store, kilobytes):
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        [*CANFIELD, "dataset", "greedy", "--id", ID, "--deals", "50"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024 * kilobytes,) * 2),
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert ("File too large" in done.stderr, list(store.glob("*/*"))) == (True, [])


def test_ctrl_c_that_h5py_would_swallow_keeps_the_old_dataset(canfield, store, monkeypatch):
    canfield("dataset", "greedy", "--id", ID, "--deals", 2)
    before, h5py = files(store), pytest.importorskip("h5py")
    create = h5py.Group.create_group

    def interrupted(*arguments):
        weakref.finalize({0}, signal.raise_signal, signal.SIGTERM)  # as in h5py's own callbacks
        return create(*arguments)

    monkeypatch.setattr(h5py.Group, "create_group", interrupted)
    assert canfield("dataset", "random", "--id", ID, "--deals", 3, "--overwrite").status == 130
    assert files(store) == before


def test_dead_writers_draft_with_our_own_id_is_removed_and_no_dataset_holds_another(
    canfield, store
):
    (draft := store / "canfield" / f".test-v0.{os.getpid()}.partial" / "data").mkdir(parents=True)
    assert canfield("dataset", "greedy", "--id", ID, "--deals", 1).status == 0
    assert not draft.exists()
    assert "inside the dataset" in canfield("dataset", "greedy", "--id", f"{ID}/in-v0").err
    shutil.copytree(store / ID / "data", store / ID / "in-v0" / "data")  # as release 1.1 allowed
    assert "holds another dataset" in canfield("dataset", "greedy", "--id", ID, "--overwrite").err
