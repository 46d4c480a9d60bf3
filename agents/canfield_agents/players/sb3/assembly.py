"""Putting a model's policy together with the env that is stated for it, if the two fit."""

import functools
import os
import sys
from pathlib import Path
from typing import Any

import gymnasium
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from canfield_agents.errors import call_agent
from canfield_agents.players.networks.moves_policy import MovesPolicy
from canfield_agents.players.sb3.env_copy import EnvCopy
from canfield_agents.players.sb3.playing import SB3Agent, takes_masks
from canfield_agents.players.sb3.statistics import require_statistics, with_statistics
from canfield_agents.players.sb3.trained import Trained, policy_of, read_zip
from canfield_agents.players.sb3.wrapped import WrappedSB3Agent
from canfield_agents.players.weights import MOVES, WEIGHTS_FILE, Weights
from canfield_agents.provenance import Provenance
from canfield_agents.user_code import import_named
from canfield_env import CanfieldEnv, Rules
from canfield_env.deals.held_out import joined
from canfield_env.rules import ENV_IDS
from canfield_env.support import checks


def agent_of_run(path: Path, rules: Rules | None) -> SB3Agent:
    """The zip in a run folder. Only its tensors are read: the run's weights say the rest."""
    weights, (data, state) = Weights.load(path.with_name(WEIGHTS_FILE)), read_zip(path)
    names = "rules", "observation", "memory", "auto_draw", "actions"
    env = CanfieldEnv(**{name: getattr(weights, name) for name in names})
    try:
        stored, spaces = data["policy_kwargs"], (env.observation_space, env.action_space)
        if weights.policy == MOVES:
            policy = policy_of(MovesPolicy, spaces, weights.policy_kwargs, state)
        elif stored["activation_fn"].endswith(".ReLU'>"):
            keywords = {"net_arch": stored["net_arch"], "activation_fn": torch.nn.ReLU}
            policy = policy_of(MaskableActorCriticPolicy, spaces, keywords, state)
        else:
            raise ValueError("a run's network has ReLU between its layers")
    except Exception as error:
        raise ValueError(
            f"{path} is not this run's own model ({checks.brief(error)}). For "
            f"another model, give {path}:env=Canfield-v0 or {path}:env=module:function"
        ) from error
    agent = SB3Agent(policy, env.keywords, rules, str(path))
    agent.training = weights.training | {"steps": data["num_timesteps"]}
    agent.files = (path.with_name(WEIGHTS_FILE),)
    return agent


def agent_in_env(
    trained: Trained,
    env: Any,
    rules: Rules | None,
    normalize: str | os.PathLike[str] | None,
    keywords: dict[str, Any],
) -> SB3Agent:
    """The agent for an env in any of the forms that `from_sb3` takes."""
    is_live = isinstance(env, gymnasium.Env | VecEnv)
    made, files = _make_env(env, keywords)
    try:
        vec_env = made if normalize is None else with_statistics(made, Path(normalize))
        copy = _fitting_copy(trained, vec_env)
        deals = _chosen_deals(trained.origin, vec_env, trained.own_env)
    finally:
        if not is_live:
            made.close()
    policy, name = trained.policy, trained.name
    # A masked action that names a card forfeits the game, which only an env can do.
    if copy.is_bare and (copy.row.keywords["actions"] == "piles" or takes_masks(policy)):
        agent = SB3Agent(policy, copy.row.keywords, rules, name)
    else:
        agent = WrappedSB3Agent(policy, copy, vec_env if is_live else None, rules, name)
    agent.training = {"steps": trained.steps} | deals
    agent.files = files if normalize is None else (*files, Path(normalize))
    return agent


def _chosen_deals(origin: Provenance, *envs: VecEnv | None) -> dict[str, Any]:
    """For a `training` record: those of its run, and what `deals=` or `set_deals` gave the rows."""
    if origin.has_lost_deals:
        return {"curriculum": True, "held_out": None}
    given = [origin.held_out] if origin.curriculum else []
    for rows in {env.unwrapped for env in envs if env is not None}:
        if not getattr(rows, "closed", False) and rows.has_attr("held_out_deals"):
            given += rows.get_attr("held_out_deals")
    parts = {spans for spans in given if spans is not None}
    return {"curriculum": True, "held_out": joined(*parts)} if parts else {}


def _make_env(env: Any, keywords: dict[str, Any]) -> tuple[VecEnv, tuple[Path, ...]]:
    """The env as a model would have it, and the file of the function that made it."""
    files: tuple[Path, ...] = ()
    if isinstance(env, str) and (env_id := env.removeprefix("canfield_env:")) in ENV_IDS:
        try:
            env = CanfieldEnv(**ENV_IDS[env_id] | keywords)
        except TypeError as error:
            raise ValueError(f"cannot make {env_id}: {error}") from None
    elif keywords:
        raise ValueError(f"{next(iter(keywords))}= goes only with an env that is given by its id")
    elif isinstance(env, str) and ":" in env:
        module, _, function = env.partition(":")
        make = import_named(module, function, functools.partial(call_agent, env))
        file = getattr(sys.modules[module.removesuffix(".py")], "__file__", None)
        env, files = call_agent(env, make), (Path(file),) if file else ()
    elif callable(env):
        env = env()
    if not isinstance(env, gymnasium.Env | VecEnv):
        raise ValueError(
            f"env must be {', '.join(ENV_IDS)}, a Gymnasium env, a Stable-Baselines3 VecEnv, or a "
            f"function or module:function that makes one; not {checks.brief(env)}"
        )
    return BaseAlgorithm._wrap_env(env, monitor_wrapper=False), files


def _fitting_copy(trained: Trained, env: VecEnv) -> EnvCopy:
    name = trained.name
    for space in ("observation_space", "action_space"):
        its, stated = getattr(trained.policy, space), getattr(env, space)
        if its != stated:
            raise ValueError(
                f"{name} was trained in another env: its {space} is {_outline(its)}, which differs "
                f"from this env's, {_outline(stated)}. Give the env as it was in training, with "
                "its keywords and wrappers"
            )
    try:
        copy = EnvCopy.of(env)
    except ValueError as error:
        raise ValueError(
            f"{name} cannot play through this env: {error}. Give one that shows the same as env="
        ) from error
    require_statistics(trained, env, copy)
    return copy


def _outline(space: gymnasium.Space[Any]) -> str:
    """A space in a few words. Gymnasium would list every bound."""
    if isinstance(space, gymnasium.spaces.Dict):
        return "{" + ", ".join(f"{key}: {_outline(each)}" for key, each in space.items()) + "}"
    if isinstance(space, gymnasium.spaces.Box):
        return f"{space.dtype}{list(space.shape)} from {space.low.min()} to {space.high.max()}"
    return str(space)
