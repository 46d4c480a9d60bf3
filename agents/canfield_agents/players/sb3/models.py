"""From a live Stable-Baselines3 model, or its zip, to an agent. This module needs no torch."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from canfield_agents.agent import BuiltIn
from canfield_agents.players.weights import WEIGHTS_FILE, Weights
from canfield_agents.provenance import Provenance
from canfield_env.rules import RulesLike, as_rules
from canfield_env.support import checks

RUN_ZIP = "model.zip"  # in a run folder


def is_sb3_model(thing: object) -> bool:
    module = sys.modules.get("stable_baselines3.common.base_class")  # or else there can be none
    return module is not None and isinstance(thing, module.BaseAlgorithm)


def from_sb3(
    model: Any,
    rules: RulesLike | None = None,
    *,
    env: Any = None,
    normalize: str | os.PathLike[str] | None = None,
    deterministic: bool = True,
    **keywords: Any,
) -> BuiltIn:
    """Make an agent of a live Stable-Baselines3 model, be it plain, maskable or recurrent.

    The model plays through a copy of its env, wrappers and all, with any running statistics held
    still. The model and its env are left as they are, so this is safe in a callback. The agent
    follows the model as it learns on.

    Time limits are lifted. A game that any other wrapper ends early is forfeit. If a trial finds
    that the wrappers use hidden cards, the results are marked as not fair. Otherwise the env gives
    those cards out only shuffled.

    Args:
        model: the model.
        rules: the rules to play, if not those of the env.
        env: the env as it was in training, in place of the model's own: a Gymnasium env, a
            `VecEnv`, a function that makes either, `"module:function"`, or an id such as
            `"Canfield-v0"`. A model that was loaded without its env needs this, and so does one
            whose wrappers are inside a `SubprocVecEnv`.
        normalize: the file that `VecNormalize.save` wrote. It is a pickle, so loading it runs its
            code. It takes the place of the env's `VecNormalize`, or else wraps the env.
        deterministic: if False, it samples from its own distribution, by the evaluation's seed.
        keywords: for an env that is given by its id, such as `auto_draw=True`.

    Raises:
        ValueError: if there is no env, or it cannot be copied, or it or its statistics do not fit
            the model.
    """
    if not is_sb3_model(model):
        raise ValueError(f"from_sb3 takes a Stable-Baselines3 model, not {checks.brief(model)}")
    name = type(model).__name__
    if env is None and (model.get_env() is None or keywords):
        problem = (
            f"{next(iter(keywords))}= goes with an id" if keywords else f"this {name} has none"
        )
        raise ValueError(
            f"a model plays through its env, and {problem}: give from_sb3(model, "
            'env="Canfield-v0") with the keywords that it was trained with, or as env= a function '
            "that makes it with its wrappers"
        )
    from canfield_agents.players.sb3 import assembly, trained

    played = None if rules is None else as_rules(rules)
    env = model.get_env() if env is None else env
    agent = assembly.agent_in_env(trained.Trained.of_model(model), env, played, normalize, keywords)
    return _set_to_play(agent, deterministic)


def load_sb3_zip(
    path: Path,
    rules: RulesLike | None = None,
    env: Any = None,
    normalize: str | os.PathLike[str] | None = None,
    deterministic: bool = True,
    **keywords: Any,
) -> BuiltIn:
    """Any algorithm's zip, with the options of `from_sb3`.

    This unpickles the zip, and so runs its code; but not a run folder's, unless `env` is given.
    """
    is_a_runs = path.name == RUN_ZIP and path.with_name(WEIGHTS_FILE).is_file()
    if env is None and (not is_a_runs or normalize or keywords):
        raise ValueError(
            f"{path} does not say which env it was trained in. Give {path}:env=Canfield-v0 with "
            "the keywords of its training (env=Canfield-v0,auto_draw=true), or "
            f"{path}:env=module:function for a function that makes the env with its wrappers. "
            "Loading a zip runs code that is stored in it"
        )
    checks.require_extra("train", "a Stable-Baselines3 zip")
    from canfield_agents.players.sb3 import assembly, trained

    played = None if rules is None else as_rules(rules)
    if env is None:
        return _set_to_play(assembly.agent_of_run(path, played), deterministic)
    model = trained.Trained.of_zip(path)
    if is_a_runs:  # whose zip may be too old to say its deals
        training = Weights.load(path.with_name(WEIGHTS_FILE)).training
        model = replace(model, origin=Provenance.of(training))
    agent = assembly.agent_in_env(model, env, played, normalize, keywords)
    return _set_to_play(agent, deterministic)


def _set_to_play(agent: BuiltIn, deterministic: bool) -> BuiltIn:
    agent.deterministic = checks.flag("deterministic", deterministic)
    if not (agent.deterministic or agent.has_distribution):
        raise ValueError(f"{agent.name} has no distribution to sample: it only values its actions")
    return agent
