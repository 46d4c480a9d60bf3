"""Runs small enough for tests."""

import csv
from pathlib import Path

import numpy as np

TINY = {
    "observation": "features",
    "num_envs": 16,
    "n_steps": 8,
    "batch_size": 64,
    "policy_layers": [16],
    "value_layers": [16],
    "validation_deals": 20,
    "validation_steps": 512,
}
TINY_TOML = "".join(f"{key} = {value!r}\n" for key, value in TINY.items())
# For another network than the MLP.
BARE_TOML = "".join(line for line in TINY_TOML.splitlines(True) if "_layers" not in line)


def curve_of(folder):
    with open(Path(folder, "progress.csv"), newline="") as file:
        return [{key: float(row[key]) for key in row if row[key]} for row in csv.DictReader(file)]


def outcome_of(folder):
    """All that a run's result consists of, less its timings."""
    with np.load(Path(folder, "checkpoint.npz")) as checkpoint:
        arrays = {key: checkpoint[key].tobytes() for key in checkpoint if key != "header"}
    with np.load(Path(folder, "weights.npz")) as weights:
        arrays |= {key: weights[key].tobytes() for key in weights if key != "header"}
    return arrays, [point | {"seconds": 0} for point in curve_of(folder)]


def stop_at(steps):
    """Callbacks that stop a run after the update in which it reaches these steps."""
    from stable_baselines3.common.callbacks import BaseCallback

    class Stop(BaseCallback):
        def _on_step(self):
            return self.num_timesteps < steps

    return [Stop()]


def skip_plots(monkeypatch):
    """Drawing a tiny run's curve takes longer than training it."""
    monkeypatch.setattr("canfield_train.runs.loop.plot_curve", lambda *arguments: None)


def tensorboard_events(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder / "tensorboard"), purge_orphaned_data=False).Reload()
    return events.Scalars("validation/win_rate")


def tensorboard_steps(folder):
    return [event.step for event in tensorboard_events(folder)]
