"""What settings mean where they leave keys out: today, and in files of format 1."""

import shutil
from pathlib import Path

import pytest
import torch

from canfield_agents import load
from canfield_train import Settings, resume, sweep
from canfield_train.ppo.learner import PpoLearner
from canfield_train.runs.config import read_config, read_settings
from tests.helpers import DATA
from tests.train.networks import module, no_plots  # noqa: F401

CARDS_RUN = DATA / "release-2.0" / "cards-run"
QUICK = "steps = 8\nnum_envs = 4\nn_steps = 2\nbatch_size = 8\nvalidation_deals = 1\n"


def game_of(settings):
    return settings.actions, settings.observation, settings.policy


def read(text):
    Path("my.toml").write_text(text)
    return read_config("my.toml")[0]


@pytest.mark.parametrize(
    "keys",
    [{}, {"actions": "cards"}, {"policy": "moves"}, {"policy": "moves", "observation": "cards"}],
)
def test_card_actions_are_the_default_and_any_one_name_of_them_is_enough(keys):
    assert Settings(**keys) == Settings()
    assert game_of(Settings(**keys, teacher="planner", gamma=0.9)) == ("cards", "cards", "moves")


@pytest.mark.parametrize(
    "keys",
    [
        {"actions": "piles"},
        {"observation": "cards"},
        {"policy": "lstm"},
        {"policy": "my_networks:Noisy"},
        {"policy_layers": (128, 64)},
        {"value_layers": (8,)},
        {"auto_draw": False},
        {"memory": False},
        {"bfloat16": False},
    ],
)
def test_key_of_pile_actions_or_of_an_mlp_means_what_it_did_in_release_2(keys):
    then = {"observation": "lookahead", "policy": "mlp", "num_envs": 1024, "n_steps": 16}
    then |= {"batch_size": 1024, "learning_rate": 2e-3, "gamma": 0.999, "gae_lambda": 0.85}
    then |= {"ent_coef": 0.02, "vf_coef": 0.5, "actions": "piles"}
    assert vars(Settings(**keys)).items() >= (then | keys).items()


def test_init_from_brings_its_actions_and_our_network_but_never_names_a_users():
    heir = Settings(init_from=CARDS_RUN)
    assert (game_of(heir), heir.policy_kwargs["hidden"]) == (("cards", "cards", "moves"), 4)
    assert game_of(Settings(init_from=DATA / "release-1.1/cards")) == ("piles", "cards", "cards")
    assert Settings(init_from=DATA / "release-1.1/mlp/weights.npz").num_envs == 1024


def test_own_network_gets_ordinary_rates_and_is_told_them(canfield):
    Path("my_networks.py").write_text("from canfield_train import MovesNetwork as Mine")
    Path("my.toml").write_text(f"{QUICK}ent_coef = 0.1")
    flags = "--config", "my.toml", "--actions", "cards", "--policy", "my_networks:Mine"
    said = canfield("train", *flags).err
    assert "my_networks:Mine learns with learning_rate 0.001, ent_coef 0.1, vf_coef 0.5" in said


def test_file_of_format_1_keeps_its_meaning():
    assert game_of(read("steps = 5")) == ("cards", "cards", "moves")
    assert read("format_version = 1\nsteps = 5") == Settings(actions="piles", steps=5)
    by_card = "format_version = 1\nactions = 'cards'\npolicy_layers = [8]\n"
    assert read(by_card) == Settings(muon_scaled=False)
    assert read(f"{by_card}policy = 'mine:Net'").learning_rate == Settings().learning_rate


def test_run_of_2_0_goes_on_without_muons_scale():
    folder = resume(shutil.copytree(CARDS_RUN, "run"), steps=96)
    assert load(folder).training["steps"] == 96
    assert read_settings(folder).muon_scaled is False


def test_muon_takes_a_longer_step_only_in_a_matrix_with_more_outputs_than_inputs():
    steps = {}
    for is_scaled in (True, False):
        keys = {"policy_kwargs": {"hidden": 288}, "muon_scaled": is_scaled}
        learner = PpoLearner(Settings(**keys).smallest())
        before = learner.export()
        learner.learn(1e-2)
        steps[is_scaled] = {k: torch.tensor(v - before[k]) for k, v in learner.export().items()}
    assert steps[True]["table.weight"].shape == (576, 144)
    for name, factor in {"table.weight": 2, "context.weight": 1, "suit_weights": 1}.items():
        assert steps[False][name].any()
        torch.testing.assert_close(steps[True][name], factor * steps[False][name])


def test_sweep_that_began_in_format_1_goes_on_from_a_file_without_a_version():
    Path("my.toml").write_text(f"format_version = 1\n{QUICK}sweep.seeds = 1")
    sweep("my.toml", "old")
    for seeds in (2, 3):
        Path("my.toml").write_text(f"{QUICK}sweep.seeds = {seeds}")
        sweep("my.toml", "old")
    assert load("old/seed-2").actions == "piles"
    assert load(sweep("my.toml", "new") / "seed-2").actions == "cards"


def test_search_of_an_mlps_layers_means_pile_actions_and_is_refused_for_another_network():
    search = "sweep = {seeds = 1, trials = 1, search.policy_layers = [[4]]}"
    Path("my.toml").write_text(f"{QUICK}{search}")
    assert read_settings(sweep("my.toml", "mlp") / "trial-000").policy_layers == (4,)
    Path("my.toml").write_text(f"{QUICK}actions = 'cards'\n{search}")
    with pytest.raises(ValueError, match="policy_layers cannot be searched: the policy moves"):
        sweep("my.toml", "moves")
