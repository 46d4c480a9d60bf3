"""The limit that `gymnasium.make` is about to put on an env, for the scores of its last info."""

import inspect

from gymnasium.envs.registration import make

_MAKE = inspect.unwrap(make).__code__


def limit_of_make() -> int | None:
    """Its `max_episode_steps`, if it is making the env that asks.

    It gives that keyword to a TimeLimit wrapper and not to the env, nor to the env's spec. An id
    with a vector entry point can have no wrapper of its own, so the call is the only place to look.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _MAKE:
        frame = frame.f_back
    if frame is None:
        return None
    limit: int | None = frame.f_locals.get("max_episode_steps")
    if limit is None:
        limit = getattr(frame.f_locals.get("env_spec"), "max_episode_steps", None)
    return None if limit == -1 else limit
