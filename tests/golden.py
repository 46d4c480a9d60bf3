"""All that a release promises to keep, as one dict. tests/data/golden.json holds its values."""

import dataclasses
import hashlib
import inspect

import numpy as np

import canfield_agents
import canfield_env
import canfield_train
from canfield_env import CanfieldEnv, CanfieldVectorEnv, Deal, Game, Games, Outcome, action_name
from tests.helpers import OBSERVATIONS, mask_of


def first_deals(seed):
    env, numbers = CanfieldEnv(observation="piles"), []
    for each in (seed, None, None):
        (_, info), ended = env.reset(seed=each), False
        while not ended:
            *_, ended, _, info = env.step(int(info["action_mask"].argmax()))
        numbers.append(info["deal_number"])
    return numbers


def positions():
    """Games along a fixed policy: the highest legal action, but the lowest at every third step."""
    for preset, number in (("classic", 3), ("casino", 5), ("relaxed", 8)):
        game = Game(number, preset)
        for step in range(61):
            if step % 20 == 0:
                yield f"{preset} {number}, step {step}", game
            if moves := game.legal_moves():
                game.play(moves[-1 if step % 3 else 0])


def digest(array):
    """Of the values to three decimals, since processors may round a last bit differently."""
    rounded = np.floor(np.asarray(array, float) * 1000 + 0.3).astype("<i8")
    return f"{array.dtype}{list(array.shape)} {hashlib.sha256(rounded.tobytes()).hexdigest()[:16]}"


def members(thing):
    if isinstance(thing, dict):
        return list(thing)
    if not inspect.isclass(thing):
        return list(inspect.signature(thing).parameters)
    takes_arguments = dataclasses.is_dataclass(thing) or thing in (
        Game,
        Games,
        CanfieldEnv,
        CanfieldVectorEnv,
    )
    arguments = list(inspect.signature(thing).parameters) if takes_arguments else []
    ours = [each for each in thing.__mro__ if each.__module__.startswith("canfield")]
    names = {name for each in ours for name in vars(each)}
    return arguments + sorted(n for n in names if n[0] != "_" and n not in arguments)


def promises():
    packages = (canfield_env, canfield_agents, canfield_train)
    return {
        "exports": {
            f"{package.__name__}.{name}": members(getattr(package, name))
            for package in packages
            for name in package.__all__
        },
        "deals": {str(n): str(Deal.from_number(n)) for n in (0, 1, 2**31, 2**63 - 1)},
        "streams": {str(seed): first_deals(seed) for seed in (0, 1, 2**70)},
        "vector stream": digest(CanfieldVectorEnv(4, observation="piles").reset(seed=0)[0]),
        "random agent": canfield_agents.evaluate(
            "random", deals=range(20)
        ).foundation_cards.tolist(),
        "actions": [action_name(action) for action in range(75)],
        "outcomes": {outcome.name: outcome.value for outcome in Outcome},
        "positions": {
            name: {kind: digest(game.observe(kind)) for kind in OBSERVATIONS}
            | {"mask": digest(mask_of(game))}
            for name, game in positions()
        },
    }
