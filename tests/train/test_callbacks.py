"""A user's callbacks in a run."""

from pathlib import Path

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.logger import KVWriter

from canfield_agents import load
from canfield_train import make_sb3_env, resume, train
from tests.train.networks import POLICIES, SMALL, module, no_plots  # noqa: F401
from tests.train.tiny import TINY_TOML, curve_of, outcome_of, stop_at


class Tracker(BaseCallback, KVWriter):
    def __init__(self):
        super().__init__()
        self.events, self.logged = [], []

    def _on_training_start(self):
        self.events.append(("start", self.locals["total_timesteps"]))
        self.logger.output_formats.append(self)

    def _on_step(self):
        return True

    def _on_training_end(self):
        self.events.append(("end", self.num_timesteps))

    def write(self, key_values, key_excluded, step=0):
        self.logged.append(dict(key_values))


def test_callbacks_see_one_run_with_its_figures_and_change_nothing():
    settings, tracker = SMALL.changed(POLICIES["lstm"]), Tracker()
    judge = MaskableEvalCallback(make_sb3_env(memory=False), n_eval_episodes=2, eval_freq=30)
    result = outcome_of(train(settings, "tracked", callbacks=[tracker, judge]))
    assert result == outcome_of(train(settings, "plain"))
    assert tracker.events == [("start", 1024), ("end", 1024)]
    logged = [
        each["validation/mean_cards"] for each in tracker.logged if "validation/mean_cards" in each
    ]
    assert logged == [point["mean_cards"] for point in result[1]]
    assert {"train/value_loss", "rollout/ep_rew_mean"} <= tracker.logged[-1].keys()
    assert judge.last_mean_reward >= 0


def test_callback_that_says_stop_ends_the_run_after_a_whole_update(canfield):
    Path("my.toml").write_text(f"{TINY_TOML}steps = 4096")
    status, out, err = canfield(
        "train", "--config", "my.toml", "--out", "run", "--callback", "my_networks:stop"
    )
    assert (status, out, "Stopped and saved" in err) == (0, "run\n", True)
    assert load("run").training["steps"] in range(128, 4096, 128)


class Clock(BaseCallback):
    def _init_callback(self):
        self.times = []

    def _on_rollout_start(self):
        self.times.append(self.model._current_progress_remaining)
        self.model.clip_range = lambda remaining: self.times.append(remaining) or 0.2

    def _on_step(self):
        return self.model._total_timesteps == 512


def test_callbacks_and_schedules_see_the_clock_of_the_whole_run():
    train(SMALL.changed({"steps": 512}), "run", [first := Clock(), *stop_at(256)])
    resume("run", callbacks=[second := Clock()])
    assert first.times + second.times == [1, 0.75, 0.75, 0.5, 0.5, 0.25, 0.25, 0]


@pytest.mark.parametrize("name", ["mlp", "module", "lstm"])
def test_zips_of_callbacks_learn_on_or_say_why_not(name):
    settings = SMALL.changed(POLICIES.get(name, {}) | {"steps": 128})
    judge = MaskableEvalCallback(make_sb3_env(), None, None, 1, 8, best_model_save_path="zips")
    train(settings, "run", callbacks=[CheckpointCallback(8, "zips"), judge])
    paths = list(Path("zips").glob("*.zip"))
    assert len(paths) == 2
    for path in paths:
        model = MaskablePPO.load(path, make_sb3_env(num_envs=16))
        before = torch.nn.utils.parameters_to_vector(model.policy.parameters())
        if name == "lstm":
            with pytest.raises(ValueError, match=r"continue its run with canfield_train\.resume"):
                model.learn(128)
        else:
            after = torch.nn.utils.parameters_to_vector(model.learn(128).policy.parameters())
            assert not torch.equal(before, after)


class Nosy(BaseCallback):
    """Asks the policy all that it can, at every moment that it is given."""

    def _on_step(self):
        policy, env = self.model.policy, self.training_env
        seen, masks = torch.tensor(self.model._last_obs), env.action_masks()
        actions, _, log_probs = policy(seen, action_masks=masks)
        policy(seen[:3]), policy.predict_values(seen), self.model.predict(seen.numpy())
        assert masks[range(len(masks)), actions].all()
        torch.testing.assert_close(
            policy.get_distribution(seen, masks).log_prob(actions), log_probs
        )
        torch.testing.assert_close(policy.evaluate_actions(seen, actions, masks)[1], log_probs)
        return True

    _on_training_start = _on_rollout_start = _on_rollout_end = _on_step


@pytest.mark.parametrize("name", ["privileged lstm", "privileged mlp", "module", "moves"])
def test_callback_that_asks_the_policy_does_not_change_the_run(name):
    settings = SMALL.changed(POLICIES[name] | {"steps": 256, "teacher": "planner"})
    assert outcome_of(train(settings, "watched", [Nosy()])) == outcome_of(train(settings, "plain"))


def test_learning_rate_schedule_of_a_callback_lasts_the_whole_run():
    class Schedule(BaseCallback):
        def _on_training_start(self):
            self.model.lr_schedule = lambda remaining: 0.5 + remaining / 4

        def _on_step(self):
            return True

    run = train(SMALL.changed({"steps": 512}), "run", [Schedule()])
    assert [point["learning_rate"] for point in curve_of(run)[1:]] == [0.6875, 0.625, 0.5625, 0.5]


def test_returns_are_logged_in_the_envs_own_units():
    class Counter(Tracker):
        returns = ()

        def _on_step(self):
            ended = [info for info in self.locals["infos"] if "episode" in info]
            assert all(info["episode"]["r"] == info["foundation_cards"] - 1 for info in ended)
            self.returns += tuple((self.num_timesteps, *info["episode"].values()) for info in ended)
            return True

    run = train(SMALL, "run", [counter := Counter()])
    steps, returns, lengths, _ = np.array(counter.returns).T
    logged = [each for each in counter.logged if "rollout/ep_rew_mean" in each]
    assert len(logged) > 4
    for each in logged:
        so_far = returns[steps <= each["time/total_timesteps"]]
        assert each["rollout/ep_rew_mean"] == pytest.approx(so_far[-100:].mean())
    last, in_last = curve_of(run)[-1], steps > SMALL.steps - SMALL.rollout
    assert last["episode_return"] == pytest.approx(returns[in_last].mean(), rel=1e-4)
    assert last["episode_length"] == pytest.approx(lengths[in_last].mean(), rel=1e-4)
