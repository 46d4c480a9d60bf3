"""Putting a model's policy together with the env that is stated for it, if the two fit."""

import functools
import json
import os
import pickle
import sys
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from canfield_agents.errors import call_agent
from canfield_agents.players.sb3.env_copy import EnvCopy
from canfield_agents.players.sb3.playing import SB3Agent, WrappedSB3Agent, takes_masks
from canfield_agents.players.weights import WEIGHTS_FILE, Weights
from canfield_agents.user_code import import_named
from canfield_env import CanfieldEnv, Rules
from canfield_env.deals.held_out import joined
from canfield_env.rules import ENV_IDS
from canfield_env.support import checks
from canfield_env.support.archive import DamagedFileError

_KIND = "Stable-Baselines3"  # of file, in errors


@dataclass(frozen=True)
class Trained:
    """What playing needs of a model.

    Attributes:
        was_normalised: it is known to have learnt behind a VecNormalize.
    """

    name: str
    policy: Any
    steps: int
    was_normalised: bool

    @staticmethod
    def of_model(model: BaseAlgorithm) -> "Trained":
        return Trained(
            name=type(model).__name__,
            policy=getattr(model.policy, "_orig_mod", model.policy),  # of one that is compiled
            steps=model.num_timesteps,
            was_normalised=_was_normalised(vars(model)),
        )

    @staticmethod
    def of_zip(path: Path) -> "Trained":
        """This unpickles it."""
        _plain_data(path)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of objects that playing does not need
                loaded: Any = load_from_zip_file(path, device="cpu")
            data, parameters, _ = loaded
            spaces = data["observation_space"], data["action_space"]
            kind = data["policy_class"]
            policy = _policy(kind, spaces, data["policy_kwargs"], parameters["policy"])
        except Exception as error:  # unpickling can raise anything
            raise DamagedFileError(path, _KIND, checks.brief(error)) from error
        return Trained(
            name=str(path),
            policy=policy,
            steps=data["num_timesteps"],
            was_normalised=_was_normalised(data),
        )


def _was_normalised(attributes: Mapping[str, Any]) -> bool:
    """SB3 keeps an original observation only behind a VecNormalize, or for a replay buffer."""
    return attributes["_last_original_obs"] is not None and "buffer_size" not in attributes


def _plain_data(path: Path) -> Any:
    """A zip's attributes as JSON has them, with its pickles left as text."""
    try:
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read("data"))
    except Exception as error:
        raise DamagedFileError(path, _KIND, error) from None


def _policy(kind: Any, spaces: Any, keywords: Mapping[str, Any], state: Any) -> Any:
    """A policy on the CPU, from its class and its `state_dict`, be that of a compiled one."""
    with torch.random.fork_rng(devices=[]):
        policy = kind(*spaces, lambda _: 0.0, **keywords)
    policy.load_state_dict({key.replace("_orig_mod.", ""): each for key, each in state.items()})
    policy.set_training_mode(False)
    return policy


def agent_of_run(path: Path, rules: Rules | None) -> SB3Agent:
    """The zip in a run folder. Only its tensors are read: the run's weights say the rest."""
    weights, data = Weights.load(path.with_name(WEIGHTS_FILE)), _plain_data(path)
    names = "rules", "observation", "memory", "auto_draw", "actions"
    env = CanfieldEnv(**{name: getattr(weights, name) for name in names})
    try:
        with zipfile.ZipFile(path) as archive, archive.open("policy.pth") as file:
            state = torch.load(file, map_location="cpu", weights_only=True)
        stored = data["policy_kwargs"]
        if not stored["activation_fn"].endswith(".ReLU'>"):
            raise ValueError("a run's network has ReLU between its layers")
        keywords = {"net_arch": stored["net_arch"], "activation_fn": torch.nn.ReLU}
        spaces = env.observation_space, env.action_space
        policy = _policy(MaskableActorCriticPolicy, spaces, keywords, state)
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or is not this run's own model ({checks.brief(error)}). For "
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
        vec_env = made if normalize is None else _with_statistics(made, Path(normalize))
        copy = _fitting_copy(trained, vec_env)
        deals = _chosen_deals(vec_env)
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


def _chosen_deals(env: VecEnv) -> dict[str, Any]:
    """For a `training` record: what the rows were given by `deals=` or `set_deals`."""
    rows = env.unwrapped
    given = rows.get_attr("held_out_deals") if rows.has_attr("held_out_deals") else []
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


def _with_statistics(env: Any, path: Path) -> VecEnv:
    """The env with the VecNormalize of this file in place of its own, or else around it."""
    if unwrap_vec_normalize(env) not in (None, env):
        outer: VecEnv = object.__new__(type(env))
        vars(outer).update(vars(env), venv=_with_statistics(env.venv, path))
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
    if trained.was_normalised and unwrap_vec_normalize(env) is None:
        raise ValueError(
            f"{name} was trained behind VecNormalize, and its statistics are missing: give "
            "normalize=FILE, the file that VecNormalize.save wrote, or an env that has them"
        )
    if trained.steps and copy.lacks_statistics:
        raise ValueError(
            f"the env of {name} normalises its observations, and its statistics are missing: give "
            "an env that has those of the training, or for VecNormalize, normalize=FILE"
        )
    return copy


def _outline(space: gymnasium.Space[Any]) -> str:
    """A space in a few words. Gymnasium would list every bound."""
    if isinstance(space, gymnasium.spaces.Dict):
        return "{" + ", ".join(f"{key}: {_outline(each)}" for key, each in space.items()) + "}"
    if isinstance(space, gymnasium.spaces.Box):
        return f"{space.dtype}{list(space.shape)} from {space.low.min()} to {space.high.max()}"
    return str(space)
