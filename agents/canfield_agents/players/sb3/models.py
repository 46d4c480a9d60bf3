"""From a live Stable-Baselines3 model, or its zip, to an agent."""

import json
import os
import warnings
import zipfile
from pathlib import Path
from typing import Any

from canfield_agents.players.sb3.agent import SB3Agent, make_policy
from canfield_agents.players.sb3.inputs import (
    load_statistics,
    require_unscaled,
    statistics_beside,
)
from canfield_agents.players.sb3.wrappers import check_saved, padding_in
from canfield_env import Rules
from canfield_env.rules import RulesLike, as_rules
from canfield_env.support import checks
from canfield_env.support.archive import DamagedFileError

NOTED_KEYWORDS = "noted_env_keywords"  # the attribute in which our own models note their env's


def from_sb3(
    model: Any,
    rules: RulesLike | None = None,
    *,
    normalize: str | os.PathLike[str] | None = None,
    memory: bool | None = None,
    auto_draw: bool | None = None,
    padding: str | None = None,
) -> SB3Agent:
    """Wrap a live Stable-Baselines3 model, plain, maskable or recurrent, as an agent.

    Its spaces tell which observation it reads, in which layout and frame stack, and unless `rules`
    is given, which actions it has. Its env tells the rest, and the keywords stand in for one that
    has no env: `normalize` is the file that `VecNormalize.save` wrote, and `padding` is a frame
    stack's, "zero" or "reset". A model whose wrappers change its observations otherwise is refused.
    """
    if not hasattr(getattr(model, "policy", None), "predict"):
        raise ValueError(f"from_sb3 takes a Stable-Baselines3 model, not {checks.brief(model)}")
    name, env = type(model).__name__, model.get_env()
    normaliser = load_statistics(Path(normalize)) if normalize else model.get_vec_normalize_env()
    if normaliser is None:
        remedy = "load it with that env, or give normalize=, the file that VecNormalize.save wrote"
        require_unscaled(vars(model), f"this {name}", remedy)

    def as_trained(keyword: str, given: bool | None, default: bool) -> Any:
        if given is not None:
            return given
        default = getattr(model, NOTED_KEYWORDS, {}).get(keyword, default)
        if env is not None and getattr(env.unwrapped, "closed", False):
            warnings.warn(
                f"the env of this {name} is closed and cannot be asked: give {keyword}=, "
                f"unless it was trained with {keyword}={default}",
                stacklevel=3,
            )
            return default
        found = env.get_attr(keyword)[0] if env is not None and env.has_attr(keyword) else None
        return found if isinstance(found, bool) else default

    agent = SB3Agent(model.policy, None if rules is None else as_rules(rules), name, normaliser)
    agent.recipe = model.policy_class, model.policy_kwargs
    is_open = env is not None and not getattr(env.unwrapped, "closed", False)
    if is_open:
        found = padding_in(env, agent.inputs, agent.rules, f"this {name}")
        padding = padding or found or "zero"
    memory, auto_draw = (
        as_trained("memory", memory, True),
        as_trained("auto_draw", auto_draw, False),
    )
    agent.played_with(memory, auto_draw, padding)
    if not (is_open and hasattr(env.unwrapped, "envs")):  # or else they have been tried
        check_saved(vars(model), agent.inputs, agent.rules, f"this {name}")
    return agent


def is_sb3_zip(path: Path) -> bool:
    if path.suffix.lower() == ".zip":
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return "policy.pth" in archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return False


def load_sb3_zip(
    path: Path,
    rules: Rules,
    normalize: str | os.PathLike[str] | None = None,
    memory: bool | None = None,
    auto_draw: bool | None = None,
    padding: str | None = None,
) -> SB3Agent:
    """Rebuild the policy of any algorithm's zip. This unpickles it, and so runs its code."""
    try:
        with zipfile.ZipFile(path) as archive:
            json.loads(archive.read("data"))
    except Exception as error:
        raise DamagedFileError(path, "Stable-Baselines3", error) from None
    checks.require_extra("train", "a Stable-Baselines3 zip")
    from stable_baselines3.common.save_util import load_from_zip_file

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of objects that playing does not need
            loaded: Any = load_from_zip_file(path, device="cpu")
        data, parameters, _ = loaded
        spaces = data["observation_space"], data["action_space"]
        recipe = data["policy_class"], data["policy_kwargs"]
        policy = make_policy(*recipe, spaces, parameters["policy"])
    except Exception as error:  # unpickling can raise anything
        raise DamagedFileError(path, "Stable-Baselines3", checks.brief(error)) from error
    files = [Path(str(normalize))] if normalize else statistics_beside(path, data)
    agent = SB3Agent(policy, rules, str(path), load_statistics(files[0]) if files else None)
    agent.files, agent.recipe = tuple(files), recipe
    noted = data.get(NOTED_KEYWORDS, {})
    agent.played_with(
        noted.get("memory", True) if memory is None else memory,
        noted.get("auto_draw", False) if auto_draw is None else auto_draw,
        padding,
    )
    check_saved(data, agent.inputs, rules, str(path))
    return agent
