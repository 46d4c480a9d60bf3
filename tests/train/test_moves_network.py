"""Our network for card actions in other hands: torch's, and those of Stable-Baselines3."""

import copy
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.vec_env import VecNormalize
from torch.utils._python_dispatch import TorchDispatchMode

from canfield_agents import evaluate, load
from canfield_env import Games
from canfield_train import MovesPolicy, load_network, make_sb3_env, save_policy, train
from canfield_train.ppo.learner import PpoLearner
from tests.helpers import DATA, ROOT
from tests.train.networks import POLICIES, SMALL, module, no_plots  # noqa: F401

MOVES = SMALL.changed(POLICIES["moves"] | {"steps": 256, "rules": "classic"})
SIZES = {"n_steps": 8, "batch_size": 64, "n_epochs": 1}


def envs(rows=8):
    return make_sb3_env("CanfieldMoves-v0", rows)


def first_positions(count):
    games = Games(range(count), actions="cards")
    return torch.tensor(games.observe("cards")), games.masks()


def cards_of(agent):
    return evaluate(agent, deals=range(20)).foundation_cards.tolist()


def test_loaded_network_is_the_agents_and_takes_any_leading_axes():
    network, agent, (seen, masks) = load_network("ppo-cards"), load("ppo-cards"), first_positions(6)
    logits, values = network(seen)
    odds = logits.masked_fill(torch.tensor(~masks), -torch.inf).softmax(1)
    np.testing.assert_allclose(odds.detach(), agent.probabilities(seen.numpy(), masks), atol=1e-4)
    assert torch.equal(network(seen.view(2, 3, 52, 32))[1], values.view(2, 3, 1))
    assert network(seen[0])[0].shape == (209,)


def test_network_that_is_loaded_and_saved_again_plays_alike_and_keeps_its_origin():
    run = train(MOVES.changed({"teacher": "planner", "policy_kwargs": {"hidden": 8}}), "run")
    save_policy(load_network(run), "again.npz")
    assert cards_of("again.npz") == cards_of(run)
    assert load("again.npz").training["teacher"] == "planner"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "there is no network 'absent'"), (DATA / "release-1.1" / "mlp", "is an mlp")],
)
def test_what_is_no_network_is_refused(name, cause):
    with pytest.raises(ValueError, match=cause):
        load_network(name)


@pytest.mark.library
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_trace_takes_any_batch():
    policy = MaskablePPO(MovesPolicy, envs(), **SIZES).policy
    few, many = (first_positions(count)[0].flatten(1) for count in (2, 7))
    traced = torch.jit.trace(policy.mlp_extractor, few)
    torch.testing.assert_close(traced(many), policy.mlp_extractor(many))


@pytest.mark.library
def test_stock_maskable_ppo_trains_it_and_every_way_to_save_it_plays_alike():
    model = MaskablePPO(MovesPolicy, envs(), policy_kwargs={"hidden": 8}, seed=0, **SIZES)
    before = model.policy.network.embedding.clone()
    model.learn(128).save("model.zip")
    assert not torch.equal(model.policy.network.embedding, before)
    save_policy(model.policy, "mine.npz")
    assert (
        cards_of(model) == cards_of(MaskablePPO.load("model.zip", envs())) == cards_of("mine.npz")
    )
    model.policy.save("policy.pt")
    assert MovesPolicy.load("policy.pt").network.sizes["hidden"] == 8


def test_policy_refuses_the_keywords_of_an_mlp_and_normalised_observations():
    with pytest.raises(ValueError, match="would ignore net_arch"):
        MaskablePPO(MovesPolicy, envs(), policy_kwargs={"net_arch": [256]}, **SIZES)
    with pytest.raises(ValueError, match="norm_obs=False"):
        MaskablePPO(MovesPolicy, VecNormalize(envs()), **SIZES).learn(64)


@pytest.mark.library
def test_runs_zip_plays_as_its_weights_and_learns_on_in_stock_maskable_ppo():
    run = train(MOVES.changed({"policy_kwargs": {"hidden": 8}}), "run")
    model = MaskablePPO.load(run / "model.zip", envs(16))
    assert cards_of(model) == cards_of(run / "model.zip") == cards_of(run)
    assert model.learn(128, reset_num_timesteps=False).num_timesteps == 384


@pytest.mark.parametrize("name", ["moves-policy.zip", "moves-callback.zip"])
def test_zip_of_release_2_0_learns_on(name):
    model = MaskablePPO.load(shutil.copy(DATA / "release-2.0" / name, "."), envs(2))
    if name == "moves-policy.zip":  # which holds a net_arch
        assert cards_of(model)[:5] == [7, 1, 13, 11, 7]
    before = model.policy.network.table.weight.clone()
    assert not torch.equal(model.learn(8).policy.network.table.weight, before)


class Copier(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 256:
            self.twin = copy.deepcopy(self.model.policy)
            self.model.policy.save("policy.pt")
        return True


@pytest.mark.library
@pytest.mark.parametrize("name", ["moves", "privileged mlp"])
def test_policy_in_a_callback_is_copied_saved_and_loaded(name):
    settings = SMALL.changed(POLICIES[name] | {"steps": 256})
    train(settings, "run", [copier := Copier(), CheckpointCallback(16, "zips")])
    copier.twin.optimizer.step()
    zipped = MaskablePPO.load("zips/rl_model_256_steps.zip").policy
    torch.testing.assert_close(zipped.load("policy.pt").state_dict(), zipped.state_dict())


@pytest.mark.slow
def test_model_in_a_callback_is_evaluated_on_workers():
    class Judge(BaseCallback):
        def _on_step(self):
            return True

        def _on_training_end(self):
            self.cards = evaluate(self.model, deals=range(20), workers=2).foundation_cards.tolist()

    run = train(MOVES, "run", [judge := Judge()])
    assert judge.cards == cards_of(run)


@pytest.mark.parametrize("name", ["moves", "privileged lstm"])
def test_training_makes_no_float64_tensor_which_apples_gpus_lack(name):
    class Types(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **(keywords or {}))
            made.add(getattr(result, "dtype", None))
            return result

    made, learner = set(), PpoLearner(SMALL.changed(POLICIES[name] | {"teacher": "planner"}))
    with Types():
        learner.learn(1e-3)
    assert (torch.float32 in made, torch.float64 in made) == (True, False)


def test_script_that_is_stopped_leaves_no_zip(monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(MaskablePPO, "learn", stop)
    monkeypatch.setattr("sys.argv", ["train_ppo.py", "--actions", "cards", "--out", "mine.zip"])
    with pytest.raises(KeyboardInterrupt):
        runpy.run_path(str(ROOT / "train" / "train_ppo.py"), run_name="__main__")
    assert not Path("mine.zip").exists()
