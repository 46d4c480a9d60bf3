"""What an object does, in a form that JSON holds: to compare the pickles of release 1.0 by."""

import dataclasses

import numpy as np

import canfield_agents
from canfield_env import Game, Outcome, Piles
from tests.golden import digest


def _steps(env):
    shown = []
    for _ in range(150):
        observations, rewards, ended, *_ = env.step(env.unwrapped.action_masks().argmax(-1))
        shown += [*np.ravel(observations), *np.ravel(rewards)]
        if np.ndim(ended) == 0 and ended:
            env.reset()
    return digest(np.array(shown, float))


def behaviour(thing):
    if hasattr(thing, "step"):
        return _steps(thing)
    if hasattr(thing, "act"):
        results = canfield_agents.evaluate(thing, deals=range(10))
        may_improve = results.name in ("search", "oracle")
        return [results.fair, None if may_improve else results.foundation_cards.tolist()]
    if isinstance(thing, canfield_agents.Results):
        return [thing.summary["mean_cards"], thing.fair, repr(thing.deals[3])]
    if isinstance(thing, Game):
        return [thing.legal_moves(), list(thing.stock), digest(thing.observe("features"))]
    if isinstance(thing, Piles):
        return thing.talon.tolist()
    if hasattr(thing, "changed"):
        return [thing.changed({"seed": 1}).to_dict()["steps"], thing.rollout]
    if isinstance(thing, Outcome) or dataclasses.is_dataclass(thing):
        return repr(thing)
    return [repr(deal) for deal in thing]
