"""The statistics of a normalising wrapper, which must be those of the model's training."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from canfield_agents.players.sb3.env_copy import EnvCopy
from canfield_agents.players.sb3.trained import Trained
from canfield_env.support import checks
from canfield_env.support.archive import DamagedFileError


def require_statistics(trained: Trained, env: VecEnv, copy: EnvCopy) -> None:
    """Raises ValueError unless the env normalises as far as the model shows that it must."""
    name, normaliser = trained.name, unwrap_vec_normalize(env)
    is_own = env is trained.own_env
    was_normalised = False if is_own else _was_normalised(trained)
    if was_normalised and not (normaliser and normaliser.norm_obs):
        raise ValueError(
            f"{name} was trained behind VecNormalize, and its statistics are missing: give "
            "normalize=FILE, the file that VecNormalize.save wrote, or an env that has them"
        )
    if was_normalised is None and normaliser is None:
        raise ValueError(
            f"{name} was trained behind VecNormalize, and its statistics are missing: give "
            "normalize=FILE, or an env with that wrapper, even if it had norm_obs=False"
        )
    # Each step counts once, and so does each reset. Only statistics that were held still, or begun
    # anew, can have seen less than their model, and then the model itself must vouch for them.
    is_vouched_for = is_own or _gave_last_sight(normaliser, trained)
    steps = min(trained.steps, 1) if is_vouched_for else trained.steps
    for seen, needed in ((copy.seen, steps), (copy.row.seen, steps / trained.rows)):
        if seen < needed:
            raise ValueError(
                f"the env of {name} normalises by {int(seen):,} observations, and the model has "
                f"made {trained.steps:,} steps, so its statistics are missing: give an env that "
                "has those of the training, or for VecNormalize, normalize=FILE"
            )


def _was_normalised(trained: Trained) -> bool | None:
    """Whether a VecNormalize changed its observations; None if it had one that may have.

    The game's observations are never negative, and normalised ones are wherever they lie below
    their mean. Without a replay buffer, a model keeps original ones only behind a VecNormalize.
    """
    shown, original = trained.last_shown, trained.last_original
    if original is None or _are_equal(shown, original):
        return False
    if shown is not None and _is_never_negative(trained.policy.observation_space):
        if _has_negatives(shown) and not _has_negatives(original):
            return True
        if trained.has_rollouts and not _has_negatives(shown):
            return False
    return False if trained.is_off_policy else None


def _gave_last_sight(normaliser: VecNormalize | None, trained: Trained) -> bool:
    if normaliser is None or "old_obs" not in vars(normaliser):
        return False
    return _are_equal(normaliser.normalize_obs(normaliser.old_obs), trained.last_shown)


def _parts(thing: Any) -> list[Any]:
    """Of an observation or a space, in the order of their keys."""
    return (
        [thing[key] for key in sorted(thing)] if isinstance(thing, dict | spaces.Dict) else [thing]
    )


def _are_equal(one: Any, other: Any) -> bool:
    ones, others = _parts(one), _parts(other)
    return len(ones) == len(others) and all(map(np.array_equal, ones, others))


def _has_negatives(observations: Any) -> bool:
    return any(np.min(part) < 0 for part in _parts(observations))


def _is_never_negative(space: spaces.Space[Any]) -> bool:
    return all(part.low.min() >= 0 for part in _parts(space) if isinstance(part, spaces.Box))


def with_statistics(env: Any, path: Path) -> VecEnv:
    """The env with the VecNormalize of this file in place of its own, or else around it."""
    if unwrap_vec_normalize(env) not in (None, env):
        outer: VecEnv = object.__new__(type(env))
        vars(outer).update(vars(env), venv=with_statistics(env.venv, path))
        return outer
    with open(path, "rb") as file:
        try:
            normaliser = pickle.load(file)
        except Exception as error:  # unpickling can raise anything
            raise DamagedFileError(path, "VecNormalize", checks.brief(error)) from error
    if not isinstance(normaliser, VecNormalize):
        raise DamagedFileError(path, "VecNormalize", f"it holds a {type(normaliser).__name__}")
    try:
        normaliser.set_venv(env.venv if isinstance(env, VecNormalize) else env)
    except AssertionError:
        raise ValueError(f"the statistics in {path} are of another observation") from None
    return normaliser
