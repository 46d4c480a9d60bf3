"""Whether a model was trained behind wrappers that changed what it saw.

Frame stacks and VecNormalize are played as they were. Any other change is refused.
"""

import copy
import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from canfield_agents.players.sb3.inputs import PADDINGS, Inputs
from canfield_env import CanfieldEnv, Rules
from canfield_env.constants import EMPTY
from canfield_env.observations import Encoder

# The wrappers of these modules leave observations and actions alone, and may write files.
_HARMLESS = (
    "stable_baselines3.common.monitor",
    "gymnasium.wrappers.common",
    "gymnasium.wrappers.rendering",
)
_TRIAL_STEPS = 30
_REMEDY = (
    "train it behind VecNormalize or none, or evaluate an agent of your own whose act prepares the "
    "observations and calls model.predict"
)


def padding_in(env: Any, inputs: Inputs, rules: Rules, name: str) -> str | None:
    """The padding of a VecEnv's frame stack. Raises ValueError if it shows what we would not."""
    layer, unknown = env, []
    while hasattr(layer, "venv"):
        unknown += [type(layer).__name__] * (not type(layer).__module__.startswith("stable_base"))
        layer = layer.venv
    padding = None
    if not hasattr(layer, "envs"):  # they are in other processes, or are our own vector env
        if any(layer.env_is_wrapped(gymnasium.ObservationWrapper)):
            unknown.append("an ObservationWrapper")
        if layer.has_attr("padding_type"):
            padding = layer.get_attr("padding_type")[0]
    elif wrappers := _doubtful(layer.envs[0]):
        names = ", ".join(type(each).__name__ for each in wrappers)
        try:
            steps = _trial(layer.envs[0].unwrapped, wrappers)
        except Exception:  # users' wrappers can raise anything
            unknown.append(names)
        else:
            fitting = _paddings_that_fit(steps, layer.observation_space, inputs, rules)
            if not fitting:
                raise ValueError(
                    f"{name} was trained behind wrappers that change its observations or actions "
                    f"({names}), and would play other games without them: {_REMEDY}"
                )
            padding = fitting[0]
    if unknown:
        warnings.warn(
            f"{name} was trained behind {', '.join(unknown)}. It plays without, and whether that "
            "changes its observations cannot be told.",
            stacklevel=3,
        )
    return padding


def _doubtful(env: Any) -> list[Any]:
    """Its wrappers that are not known to be harmless, from the innermost."""
    if not isinstance(env, gymnasium.Wrapper):
        return []
    return _doubtful(env.env) + [env] * (type(env).__module__ not in _HARMLESS)


def _trial(base: CanfieldEnv, wrappers: list[Any]) -> list[tuple[Any, Any]]:
    """What copies of the env show along one game, with the wrappers and without."""
    plain, wrapped = copy.deepcopy(base), copy.deepcopy(base)
    for wrapper in wrappers:
        wrapped = copy.deepcopy(wrapper, {id(wrapper.env): wrapped})
    steps = [(wrapped.reset(options={"deal": 0})[0], plain.reset(options={"deal": 0})[0])]
    while len(steps) < _TRIAL_STEPS and not plain.game.is_over:
        action = plain.game.legal_moves()[-1]
        steps.append((wrapped.step(action)[0], plain.step(action)[0]))
    return steps


def _paddings_that_fit(
    steps: list[tuple[Any, Any]], space: Any, whole: Inputs, rules: Rules
) -> list[str | None]:
    """Those with which our own stack shows the same; [None] if that takes no stack."""
    inner = Inputs.of(space, rules)
    if inner is None or inner.frames not in (1, whole.frames):
        return []

    def fits(padding: str | None) -> bool:
        stack, inputs = None, dataclasses.replace(inner, padding=padding)
        for shown, plain in steps:
            if isinstance(shown, dict) != isinstance(plain, dict):
                return False
            stack = inputs.stacked(stack, _as_batch(plain), space)
            parts = stack.items() if isinstance(stack, dict) else [(..., stack)]
            if not all(np.array_equal(each[0], shown[key]) for key, each in parts):
                return False
        return True

    return list(filter(fits, PADDINGS if inner.frames > 1 else [None]))


def _as_batch(seen: Any) -> Any:
    return {key: each[None] for key, each in seen.items()} if isinstance(seen, dict) else seen[None]


def check_saved(saved: Mapping[str, Any], inputs: Inputs, rules: Rules, name: str) -> None:
    """Judge a model without its env by its attributes: its space, and the last that it saw."""
    space, last = saved["observation_space"], saved["_last_original_obs"]
    last = saved["_last_obs"] if last is None else last
    if inputs.layout is not None:
        key = inputs.layout.observation_key
        space, last = space[key], last and last[key]
    high = Encoder(inputs.observation, rules).high.max()
    problem = f"{name} was trained behind a wrapper that changes its observations"
    if last is not None:
        # Each of our observations has a flag that is set, or for `piles` an empty slot.
        tops = last.reshape(len(last), -1).max(axis=1)
        if last.min() < 0 or tops.max() > high or tops.min() < min(high, EMPTY):
            raise ValueError(f"{problem}, such as NormalizeObservation: {_REMEDY}")
    if space.low.any() or space.high.max() != high:
        warnings.warn(
            f"It seems that {problem}, since its space is {space}. It plays without.", stacklevel=3
        )
    if inputs.frames > 1 and inputs.padding is None:
        warnings.warn(
            f"{name} reads {inputs.frames} frames, and only its env could tell how the first were "
            "padded: give padding=zero (as VecFrameStack does) or padding=reset (the default of "
            "FrameStackObservation)",
            stacklevel=3,
        )
