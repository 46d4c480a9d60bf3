"""What release 1.1 promises besides `golden`. tests/data/release-1.1/golden.json has its values."""

import numpy as np

from canfield_env import CanfieldEnv, CanfieldVectorEnv, Games
from canfield_train.cli import _canfield
from tests.golden import digest, promises
from tests.helpers import OBSERVATIONS, random_legal


def flags():
    commands = {name: _canfield.get_command(None, name) for name in _canfield.list_commands(None)}
    return {
        name: sorted(flag for each in command.params for flag in each.opts + each.secondary_opts)
        for name, command in commands.items()
    }


def observations(preset):
    games, rng, shown = Games(range(16), preset), np.random.RandomState(0), {}
    for _ in range(6):
        for _ in range(12):
            games.play(random_legal(rng, games.masks()))
        for name in OBSERVATIONS:
            for memory in (True, False):
                shown.setdefault(f"{name}, {memory=}", []).append(games.observe(name, memory))
    return {name: digest(np.concatenate(arrays)) for name, arrays in shown.items()}


def new_promises():
    return {
        "exports": promises()["exports"],
        "flags": flags(),
        "observations": {name: observations(name) for name in ("classic", "casino", "relaxed")},
        "state": digest(CanfieldVectorEnv(4, privileged=True).reset(seed=0)[1]["state"]),
        "layouts": {
            layout: {key: str(box.dtype) for key, box in space.items()}
            for layout in ("dict", "rllib", "tianshou")
            for space in [CanfieldEnv(observation="piles", layout=layout).observation_space]
        },
    }
