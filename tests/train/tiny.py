"""Runs small enough for tests."""

import numpy as np

from canfield_train.runs.curves import read_curve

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


def outcome_of(folder):
    """All that a run's result consists of, less its timings."""
    with np.load(folder / "checkpoint.npz") as checkpoint:
        arrays = {key: checkpoint[key].tobytes() for key in checkpoint if key != "header"}
    with np.load(folder / "weights.npz") as weights:
        arrays |= {key: weights[key].tobytes() for key in weights if key != "header"}
    return arrays, [point | {"seconds": 0} for point in read_curve(folder)]


def tensorboard_steps(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder / "tensorboard"), purge_orphaned_data=False).Reload()
    return [event.step for event in events.Scalars("validation/win_rate")]
