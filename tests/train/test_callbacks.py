"""A user's callbacks in a run."""

from pathlib import Path

import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.logger import KVWriter

from canfield_agents import load
from canfield_train import make_sb3_env, resume, train
from canfield_train.runs.run import advance_run, create_run
from tests.train.networks import POLICIES, SMALL, module, no_plots  # noqa: F401
from tests.train.tiny import TINY_TOML, outcome_of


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
    create_run(Path("run"), SMALL.changed({"steps": 512}))
    advance_run(Path("run"), {}, lambda status: status.share < 0.5, [first := Clock()])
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
