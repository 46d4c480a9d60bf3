"""What the releases promise to keep, in a form that JSON holds. tests/data has the values."""

import dataclasses
import hashlib
import inspect

import numpy as np

import canfield_agents
import canfield_env
import canfield_train
from canfield_env import CanfieldEnv, CanfieldVectorEnv, Deal, Game, Games, Outcome, action_name
from canfield_train.cli import _canfield
from tests.helpers import OBSERVATIONS, mask_of, random_legal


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
    if not callable(thing):
        return []
    if not inspect.isclass(thing):
        return list(inspect.signature(thing).parameters)
    arguments = []
    if thing is canfield_train.Settings:  # it takes its fields as **keys
        arguments = [field.name for field in dataclasses.fields(thing)]
    elif dataclasses.is_dataclass(thing) or thing in (Game, Games, CanfieldEnv, CanfieldVectorEnv):
        arguments = list(inspect.signature(thing).parameters)
    ours = [each for each in thing.__mro__ if each.__module__.startswith("canfield")]
    names = {name for each in ours for name in vars(each)}
    return arguments + sorted(n for n in names if n[0] != "_" and n not in arguments)


def exports():
    return {
        f"{package.__name__}.{name}": members(getattr(package, name))
        for package in (canfield_env, canfield_agents, canfield_train)
        for name in package.__all__
    }


def values_since_1_0():
    return {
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


def values_since_1_1():
    return {
        "observations": {name: observations(name) for name in ("classic", "casino", "relaxed")},
        "state": digest(CanfieldVectorEnv(4, privileged=True).reset(seed=0)[1]["state"]),
        "layouts": {
            layout: {key: str(box.dtype) for key, box in space.items()}
            for layout in ("dict", "rllib", "tianshou")
            for space in [CanfieldEnv(observation="piles", layout=layout).observation_space]
        },
    }


def behaviour(thing):
    """What an object does, by its public names alone."""
    match type(thing).__name__:
        case "Game":
            return [thing.legal_moves(), list(thing.stock), digest(thing.observe("features"))]
        case "Games":
            thing.play(thing.masks().argmax(axis=1))
            return [digest(thing.observe("cards")), behaviour(thing[1])]
        case "Piles":
            return thing.talon.tolist()
        case "Rules":
            return [thing.draw, thing.passes, thing.column_moves, behaviour(thing.payout)]
        case "Payout":
            return [thing.money(10), thing.money(52)]
        case "Solution":
            return [thing.verdict, list(thing.moves), thing.nodes]
        case "Results":
            return [thing.name, thing.summary["mean_cards"], thing.fair, str(thing.deals[3])]
        case "Record":
            return [thing.agent, [game.foundation_cards for game in thing.positions()]]
        case "Puzzle":
            return [thing.game().legal_moves(), thing.level]
        case "Settings":
            return [thing.changed({"seed": 1}).to_dict()["steps"], thing.rollout, thing.game.draw]
    return str(thing)
