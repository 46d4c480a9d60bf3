"""What playing needs of a model, taken from a live one or from its zip."""

import base64
import io
import json
import pickle
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from sb3_contrib.ars.policies import ARSPolicy
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from canfield_agents.provenance import HELD_OUT_ATTRIBUTE, Provenance
from canfield_env.support import checks
from canfield_env.support.archive import DamagedFileError

_KIND = "Stable-Baselines3"  # of file, in errors
_OF_THE_POLICY = ("policy_class", "policy_kwargs", "observation_space", "action_space")
_OF_THE_LAST_STEP = ("_last_obs", "_last_original_obs", "_last_episode_starts")


@dataclass(frozen=True)
class Trained:
    """A policy, and the traces that its training has left in the model.

    Attributes:
        rows: of the VecEnv that it learnt in.
        last_shown: the observations that the policy was last given, if they were kept.
        last_original: some from under a VecNormalize, or any algorithm's with a replay buffer.
        is_off_policy: it has a replay buffer.
        has_rollouts: it is on-policy. ARS is neither, and keeps only its first observations.
        origin: what a model that a run exported says of that run's deals.
        own_env: the env of a live model, if it has learnt in that very one.
    """

    name: str
    policy: Any
    steps: int
    rows: int
    last_shown: Any
    last_original: Any
    is_off_policy: bool
    has_rollouts: bool
    origin: Provenance
    own_env: VecEnv | None = None

    @staticmethod
    def of_model(model: BaseAlgorithm) -> "Trained":
        policy = getattr(model.policy, "_orig_mod", model.policy)  # of one that is compiled
        env = model.get_env()
        # `load` and `set_env` forget the last observation, and assigning to `env` goes unnoticed.
        has_learnt_in_it = (
            env is not None
            and vars(model)["_last_obs"] is not None
            and model.get_vec_normalize_env() is unwrap_vec_normalize(env)
        )
        return _trained(
            type(model).__name__, policy, vars(model), env if has_learnt_in_it else None
        )

    @staticmethod
    def of_zip(path: Path) -> "Trained":
        """This unpickles the parts of it that playing needs."""
        data, state = read_zip(path)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of older libraries' pickles
                data |= {key: _unpickled(data[key]) for key in _OF_THE_POLICY}
                data |= {key: _unpickled(data.get(key)) for key in _OF_THE_LAST_STEP}
            spaces = data["observation_space"], data["action_space"]
            policy = policy_of(data["policy_class"], spaces, data["policy_kwargs"], state)
        except Exception as error:  # unpickling, and a user's policy, can raise anything
            raise ValueError(
                f"the policy in {path} cannot be made here ({checks.brief(error)}): load it with "
                "its own algorithm, and give the model"
            ) from error
        return _trained(str(path), policy, data, own_env=None)


def _trained(name: str, policy: Any, data: Mapping[str, Any], own_env: VecEnv | None) -> Trained:
    starts = data["_last_episode_starts"]  # which outlasts loading, as `n_envs` does not
    return Trained(
        name=name,
        policy=policy,
        steps=data["num_timesteps"],
        rows=data["n_envs"] if starts is None else len(starts),
        last_shown=data["_last_obs"],
        last_original=data["_last_original_obs"],
        is_off_policy="buffer_size" in data,
        has_rollouts="gae_lambda" in data,
        origin=Provenance.of(
            {"curriculum": HELD_OUT_ATTRIBUTE in data, "held_out": data.get(HELD_OUT_ATTRIBUTE)}
        ),
        own_env=own_env,
    )


def read_zip(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A zip's attributes with its pickles left as text, and its policy's tensors. No code runs."""
    try:
        with zipfile.ZipFile(path) as archive:
            tensors = io.BytesIO(archive.read("policy.pth"))
            state = torch.load(tensors, map_location="cpu", weights_only=True)
            return dict(json.loads(archive.read("data"))), state
    except Exception as error:
        raise DamagedFileError(path, _KIND, checks.brief(error)) from None


def policy_of(kind: Any, spaces: Any, keywords: Mapping[str, Any], state: Any) -> Any:
    """A policy on the CPU, from its class and its `state_dict`, be that of a compiled one."""
    schedule = () if issubclass(kind, ARSPolicy) else (lambda _: 0.0,)
    with torch.random.fork_rng(devices=[]):
        policy = kind(*spaces, *schedule, **keywords)
    policy.load_state_dict({key.replace("_orig_mod.", ""): each for key, each in state.items()})
    policy.set_training_mode(False)
    return policy


class _Unpickler(pickle.Unpickler):
    """Makes a script's classes anew.

    cloudpickle would find by their ids those that this process has, and set their attributes and
    their methods' globals back to what they were at saving, under a model that may be in training.
    """

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if module.startswith("cloudpickle") and name == "_make_skeleton_class":
            return lambda *arguments: found(*arguments[:4], None, *arguments[5:])  # no id
        return found


def _unpickled(entry: Any) -> Any:
    if isinstance(entry, dict) and ":serialized:" in entry:
        return _Unpickler(io.BytesIO(base64.b64decode(entry[":serialized:"]))).load()
    return entry
