"""Any network gets all that the default one does."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from canfield_agents import evaluate, load
from canfield_agents.players.weights import Weights
from canfield_env import VALIDATION_DEALS, Game, Games, Rules
from canfield_train import Settings, resume, train
from canfield_train.ppo.learner import PpoLearner as Learner
from canfield_train.runs.run import advance_run, create_run
from tests.helpers import run_python
from tests.train.networks import NETWORKS, POLICIES, SMALL, module, no_plots  # noqa: F401
from tests.train.tiny import BARE_TOML, outcome_of, stop_at


@pytest.mark.library
@pytest.mark.parametrize("name", POLICIES)
def test_policy_resumes_exactly_keeps_its_best_and_can_be_watched(name, canfield):
    settings = SMALL.changed(POLICIES[name])
    train(settings, "stopped", stop_at(400))
    whole = outcome_of(train(settings, "whole"))
    assert outcome_of(resume("stopped", device="cpu")) == whole
    best = evaluate("whole/best.npz", deals=settings.validation).summary
    contenders = [each for each in whole[1] if each["deals"] == settings.validation_deals]
    scores = [(each["win_rate"], each["mean_cards"]) for each in contenders]
    assert (best["win_rate"], best["mean_cards"]) == max(scores)
    cards = evaluate("whole", settings.game, [3]).foundation_cards[0]
    watched = canfield("watch", "whole", "--deal", 3, "--rules", settings.game).out
    assert f": {cards}/52 up" in watched.splitlines()[-1]
    assert load("whole", settings.game).memory == settings.memory


@pytest.mark.slow
def test_own_network_is_swept_and_the_sweep_is_an_agent_also_on_workers(canfield):
    Path("my.toml").write_text(
        f"{BARE_TOML}steps = 256\npolicy = 'my_networks:Noisy'\nsweep.seeds = 2"
    )
    sweeping = ("sweep", "--config", "my.toml", "--out", "s")
    assert "--import my_networks" in canfield(*sweeping).err
    assert canfield(*sweeping, "--import", "my_networks").status == 0
    flags = ("--deals", 50, "--json", "--csv", "a.csv", "--plot", "a.png", "--workers", 2)
    out = canfield("evaluate", "greedy", "s", *flags, "--ceiling", "--max-nodes", 99).out
    _, sweep = json.loads(out)["agents"]
    seeds = [evaluate(f"s/seed-{n}", deals=range(50)).foundation_cards for n in (0, 1)]
    np.testing.assert_array_equal(evaluate("s", deals=range(50)).foundation_cards, seeds)
    assert [each["mean_cards"] for each in sweep["seeds"]] == np.mean(seeds, axis=1).tolist()
    gap = np.mean(seeds) - evaluate("greedy", deals=range(50)).foundation_cards.mean()
    assert sweep["difference"]["mean_cards"] == pytest.approx(gap)
    assert Path("a.csv").read_text().count("seed-1") == 50
    assert "name one seed's folder" in canfield("watch", "s").err
    resume("s/seed-1", steps=512)
    assert "differs from s/seed-0 in steps" in canfield("evaluate", "s").err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--policy transformer", "mlp, cards, moves, lstm or module:Class"),
        ("--policy absent:Net", "cannot import absent"),
        ("--policy my_networks:Absent", "no function or class 'Absent'"),
        ("--policy my_networks:stop", "subclass of torch.nn.Module"),
        ("--policy my_networks:LogitsOnly", "must give (logits, values)"),
        ("--policy my_networks:TooWide", "shapes (3, 27) and (3,), but it gives (3, 598), (3,)"),
        ("--policy my_networks:Noisy --observation cards", "fails on 'cards' observations"),
        ("--policy my_networks:Noisy --policy-kwargs depth=3", "depth"),
        ("--policy lstm --policy-kwargs {width", "policy-kwargs"),
        ("--policy my_networks:NotNumbers", "logits or values that are not numbers"),
        ("--observation cards --policy cards --policy-kwargs width=4096,layers=4096", "memory"),
        ("--policy cards", "--observation cards"),
        (
            "--policy moves --actions piles --observation cards",
            "moves is the network for --actions cards",
        ),
        ("--actions cards --policy cards", "moves is the network for --actions cards"),
        ("--actions cards --observation lookahead", "lookahead"),
        ("--actions cards --no-memory", "memory"),
        ("--actions cards --policy-layers 32", "policy_layers would be ignored"),
        ("--policy lstm --value-layers 32", "value_layers would be ignored"),
        ("--policy mlp --muon-rate 0.1", "only the policy moves uses Muon"),
        ("--actions cards --no-auto-draw", "the env makes every draw"),
        ("--policy lstm --batch-size 8", "n_steps must divide"),
        ("--policy mlp --policy-kwargs width=3", "set policy_layers"),
        ("--device mps", "mps is not available"),
        ("--init-from absent", "absent: No such file"),
        ("--callback my_networks", "module:factory"),
        ("--callback builtins:dict", "must be an SB3 BaseCallback"),
    ],
)
def test_mistake_is_named_before_any_folder_is_made(canfield, monkeypatch, flags, cause):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    status, _, err = canfield("train", *flags.split())
    assert (status, cause in err, Path("runs").exists()) == (2, True, False), err


def test_weights_hold_no_pickle_and_import_nothing():
    folder = train(SMALL.changed(POLICIES["module"]), "run")
    with np.load(folder / "weights.npz", allow_pickle=False) as arrays:
        assert json.loads(arrays["header"].tobytes())["policy"] == "my_networks:Noisy"
    Path("my_networks.py").write_text(NETWORKS.replace("self.header", "self.last"))
    del sys.modules["my_networks"]
    with pytest.raises(ValueError, match="--import my_networks"):
        load(folder)
    assert "my_networks" not in sys.modules
    importlib.import_module("my_networks")
    with pytest.raises(ValueError, match="does not fit the network"):
        load(folder)


@pytest.mark.parametrize("name", ["privileged mlp", "moves"])
def test_policy_plays_without_torch_whatever_its_critic_and_observation(name):
    train(SMALL.changed(POLICIES[name] | {"steps": 128}), "run")
    code = "import sys; sys.modules['torch'] = None; import canfield_agents as a; "
    code += "print(a.evaluate('run', deals=range(9)).foundation_cards.sum())"
    assert int(run_python(code)) == evaluate("run", deals=range(9)).foundation_cards.sum()


@pytest.mark.parametrize("policy", ["mlp", "lstm", "my_networks:Noisy"])
def test_privileged_state_reaches_the_critic_and_never_the_actor(policy):
    importlib.import_module("my_networks")
    shown = []
    for seed in (0, 1):
        keys = {"policy": policy, "privileged": True, "auto_draw": False, "n_steps": 1}
        learner = Learner(SMALL.changed(keys | {"batch_size": 16}))
        env, buffer = learner.model.get_env(), learner.model.rollout_buffer
        env.reset()
        env.set_options({"game": Games.from_piles(Games(range(16)).observe(), "classic", seed)})
        learner.learn(0.0)
        shown.append((buffer.actions, buffer.log_probs, buffer.values))
    np.testing.assert_array_equal(shown[0][0], shown[1][0])
    np.testing.assert_array_equal(shown[0][1], shown[1][1])
    assert (shown[0][2] != shown[1][2]).mean() > 0.8


def test_lstm_learns_from_the_states_that_it_played_with():
    """Before any gradient step, the update's probabilities must be those of the rollout."""
    settings = SMALL.changed({"policy": "lstm", "bfloat16": False, "n_steps": 32})
    learner = Learner(settings)
    learner.model.policy.network.cell.weight_hh.data *= 3  # much more would amplify rounding
    learner.learn(0.0)
    learner.learn(0.0)
    for batch in learner.model.rollout_buffer.get(128):
        actions = batch.actions.long().flatten()
        policy = learner.model.policy
        log_probs = policy.evaluate_all(batch.observations, actions, batch.action_masks)[1]
        torch.testing.assert_close(log_probs, batch.old_log_prob, atol=1e-5, rtol=0)
    assert learner.model.rollout_buffer.episode_starts.any()


def test_lstm_forgets_at_each_new_game_and_only_then():
    network = Learner(SMALL.changed({"policy": "lstm"})).model.policy.network
    seen = torch.tensor(Game(0).observe("features")).expand(3, 1, -1)
    logits = network(seen, torch.tensor([[True], [False], [True]]), torch.ones(2, 1, 64))[0]
    assert torch.equal(logits[0], logits[2])
    assert not torch.equal(logits[0], logits[1])
    agent = load(train(SMALL.changed({"policy": "lstm"}), "run"))
    first, second = (evaluate(agent, deals=range(99)).foundation_cards for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_graph_network_treats_the_two_black_suits_alike():
    network = Learner(SMALL.changed(POLICIES["cards"])).model.policy.network
    seen = torch.tensor(Games(range(4), "relaxed").observe("cards"))
    swapped = seen.unflatten(1, (13, 4))[:, :, [1, 0, 2, 3]].flatten(1, 2)
    torch.testing.assert_close(network(seen), network(swapped))
    assert not torch.allclose(network(seen)[0], network(seen.flip(1))[0])


@pytest.mark.parametrize("name", ["privileged mlp", "module"])
def test_init_from_starts_at_those_weights_and_keeps_a_copy(name):
    settings = SMALL.changed(POLICIES[name])
    first = Weights.load(train(settings, "first") / "weights.npz")
    with pytest.raises(ValueError, match="init_from"):
        train(Settings(init_from="first", policy="lstm"), "other")
    create_run(Path("second"), settings.changed({"init_from": "first", "seed": 5}))
    shutil.rmtree("first")
    advance_run(Path("second"), {}, lambda status: False)
    np.testing.assert_equal(Weights.load("second/weights.npz").arrays, first.arrays)


def test_each_update_draws_other_noise():
    importlib.import_module("my_networks")
    learner, noise = Learner(SMALL.changed(POLICIES["module"] | {"batch_size": 128})), set()

    def note(layer, inputs, output):
        if layer.training:
            noise.add((output == 0).numpy().tobytes())

    learner.model.policy.network.body[2].register_forward_hook(note)
    for _ in range(3):
        learner.learn(1e-3)
    assert len(noise) == 3


def test_zip_of_a_run_without_memory_plays_as_its_weights(canfield):
    folder = train(SMALL.changed({"memory": False}), "run")
    assert load(folder / "model.zip").memory is False
    both = [evaluate(each, deals=range(50)) for each in (folder, folder / "model.zip")]
    assert both[0].foundation_cards.tolist() == both[1].foundation_cards.tolist()


@pytest.mark.slow
def test_network_without_a_pickle_goes_to_workers():
    names = ("Unpicklable", "WithScriptedFunction")
    runs = [train(SMALL.changed({"policy": f"my_networks:{n}", "steps": 128}), n) for n in names]
    one, two = (evaluate(runs, deals=range(20), workers=n).foundation_cards for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_training_leaves_the_users_generators_alone(monkeypatch):
    seeded, state = [], torch.get_rng_state()
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeded.append)
    train(SMALL.changed(POLICIES["module"] | {"steps": 128}), "run")
    assert (seeded, torch.equal(torch.get_rng_state(), state)) == ([], True)


def test_policy_for_card_actions_plays_every_preset_and_goes_on_under_another():
    settings = SMALL.changed(POLICIES["moves"] | {"steps": 128})
    first = train(settings, "first")
    assert all(
        evaluate(first, each, range(9)).summary["mean_cards"] > 1 for each in ("casino", "relaxed")
    )
    heir = train(settings.changed({"rules": "relaxed", "init_from": first}), "heir")
    assert evaluate(heir, deals=range(9)).rules == Rules.preset("relaxed")
    with pytest.raises(ValueError, match="init_from has the actions cards, not piles"):
        train(SMALL.changed({"init_from": first}), "other")
    assert not Path("other").exists()


def test_weights_for_card_actions_of_a_wrong_shape_are_refused_before_any_kernel_runs():
    weights = Weights.load(
        train(SMALL.changed(POLICIES["moves"] | {"steps": 128}), "run") / "weights.npz"
    )
    weights.arrays["suit_weights"] = weights.arrays["suit_weights"][:, :8]
    weights.save("cut.npz")
    with pytest.raises(ValueError, match="suit_weights is missing, or its shape"):
        load("cut.npz")


@pytest.mark.slow
def test_ppo_learns_to_beat_greedy_from_the_raw_cards_in_seconds():
    run = train(Settings(actions="cards", steps=131_072, num_envs=64, validation_deals=1), "run")
    ours, greedy = (evaluate(each, deals=VALIDATION_DEALS[:2000]) for each in (run, "greedy"))
    assert ours.difference(greedy)["mean_cards_ci"][0] > 0.5
