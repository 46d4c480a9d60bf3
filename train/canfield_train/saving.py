"""From a torch module to a weights file, and back: `save_policy` and `load_network`."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from canfield_agents.evaluation.outputs import refuse_irreplaceable
from canfield_agents.loading.reading import named_weights
from canfield_agents.players.networks.compiled import MovesNetwork
from canfield_agents.players.networks.making import (
    BUILT_IN,
    arrays_of,
    is_recurrent,
    load_arrays,
    make_network,
    network_of,
)
from canfield_agents.players.networks.moves_policy import MovesPolicy
from canfield_agents.players.weights import MLP, Weights
from canfield_agents.provenance import Provenance
from canfield_env import Games, Rules
from canfield_env.actions import ACTION_KINDS
from canfield_env.observations import observation_name
from canfield_env.rules import RulesLike, as_rules
from canfield_env.support import Array, checks
from canfield_train.ppo.policies import NetworkPolicy
from canfield_train.settings import check_value

_TRIAL_GAMES = 32
_ORIGIN = "_canfield_origin"  # of a loaded network: what went into it, which its weights keep


def load_network(name: str | os.PathLike[str]) -> nn.Module:
    """The torch module of trained weights, on the CPU and in evaluation mode.

    It gives `(logits, values)`. The values are in the units of its training, which are the rewards
    times `reward_scale`. A run with a privileged critic has not trained them.

    Args:
        name: `"ppo-cards"`, a run folder or a weights file. If the network is your own, import its
            module first.

    Raises:
        ValueError: for an `mlp`, whose weights hold its actor alone.
    """
    weights = named_weights(name)
    if weights.policy == MLP:
        raise ValueError(
            f"{name} is an mlp, whose weights hold its actor alone: give its run's model.zip to "
            "MaskablePPO.load"
        )
    network = network_of(weights, str(name))
    vars(network)[_ORIGIN] = Provenance.of(weights.training).record({})
    return network


def save_policy(
    module: nn.Module,
    path: str | os.PathLike[str],
    observation: str | None = None,
    rules: RulesLike = "classic",
    *,
    policy_kwargs: Mapping[str, Any] | None = None,
    memory: bool = True,
    auto_draw: bool = True,
    actions: str | None = None,
    teacher: str | None = None,
    reward: str = "cards",
    reward_scale: float | None = None,
    overwrite: bool = False,
) -> None:
    """Write a network as weights, which `evaluate` plays and `init_from` takes.

    A `MovesNetwork` or a `MovesPolicy` needs only the path. Another class that is made as
    `Class(observation_space, action_space, **policy_kwargs)`, and gives `(logits, values)`, is kept
    by its name. Any other module is kept as an `mlp`, if its logits come from Linear layers with
    ReLU between them.

    Args:
        module: it is given a float32 batch of observations. It is left as it is.
        observation, rules, memory, auto_draw, actions: those of the env that it was trained on.
            Unless the network is ours, the defaults are those of `Canfield-v0`.
        teacher: who taught it, such as `"planner"` by `move_values`. The weights then say so.
        reward, reward_scale: what its critic learnt: the env's `reward`, times this factor, which
            is 1.0 for rewards as they came. Only with a factor does the agent give `state_values`,
            and guide a search.
        overwrite: replace even a file of another kind that cannot be made again.
    """
    if not isinstance(module, nn.Module):
        raise ValueError(f"save_policy takes a torch.nn.Module, not {checks.brief(module)}")
    if not overwrite:
        refuse_irreplaceable(path, own_kind="weights")
    module = getattr(module, "_orig_mod", module)  # of one that is compiled
    if isinstance(module, MovesPolicy | NetworkPolicy):
        module = module.network
    if type(module) is MovesNetwork:
        actions, policy_kwargs = actions or "cards", policy_kwargs or module.sizes
    actions = actions or "piles"
    rules, keywords = as_rules(rules), check_value("policy_kwargs", policy_kwargs or {})
    played: dict[str, Any] = {
        "actions": checks.choice("actions", actions, ACTION_KINDS),
        "memory": checks.flag("memory", memory),
        "auto_draw": checks.flag("auto_draw", auto_draw),
    }
    observation = observation_name(observation, actions)
    seen = _trial_observations(observation, rules, memory, actions).to(
        next(module.parameters(), torch.zeros(0))
    )
    kind, training = type(module), dict(vars(module).get(_ORIGIN, {}))
    if teacher is not None:
        training["teacher"] = str(teacher)
    if reward_scale is not None:
        learnt = {"reward": reward, "reward_scale": reward_scale}
        training["critic"] = {key: check_value(key, value) for key, value in learnt.items()}
    names = {each: name for name, each in BUILT_IN.items()}
    policy = names.get(kind, f"{kind.__module__}:{kind.__qualname__}")
    with contextlib.ExitStack() as stack, torch.no_grad(), torch.random.fork_rng(devices=[]):
        for part in module.modules():
            stack.callback(setattr, part, "training", part.training)
        module.eval()
        make = functools.partial(make_network, policy, keywords, observation, rules, actions)
        problem = _why_not_by_name(module, policy, keywords, make, seen)
        is_local = kind.__module__ == "__main__"
        layers = _mlp_layers(module, seen) if problem or is_local else None
    if layers:
        weights = Weights(layers, observation, rules, training, MLP, {}, **played)
    elif problem:
        raise ValueError(f"{problem}; nor do its logits come from Linear layers with ReLU between")
    else:
        weights = Weights(
            arrays_of(module), observation, rules, training, policy, keywords, **played
        )
        if is_local:
            warnings.warn(
                f"{path} can be played only where {kind.__name__} is defined, as in this script or "
                "notebook. To play it anywhere, move that class to a module.",
                stacklevel=2,
            )
    with checks.located("the network cannot be saved"):
        weights.check()
    weights.save(path)


def _trial_observations(observation: str, rules: Rules, memory: bool, actions: str) -> Tensor:
    games = Games(range(_TRIAL_GAMES), rules, actions)
    for _ in range(12):
        masks = games.masks()
        games.play(masks.shape[1] - 1 - masks[:, ::-1].argmax(axis=1))
    return torch.tensor(games.observe(observation, memory))


def _first(outputs: Any) -> Tensor:
    """The tensor, or the first of several, in float32 on the CPU."""
    logits: Tensor = outputs[0] if isinstance(outputs, tuple | list) else outputs
    return logits.float().cpu()


def _why_not_by_name(
    module: nn.Module, policy: str, keywords: Any, make: Callable[[], nn.Module], seen: Tensor
) -> str | None:
    """None if the class, made again as a player would, gives the module's own logits."""
    try:
        if "<locals>" in policy or "." in policy.partition(":")[2]:
            raise ValueError(f"the class {policy} cannot be imported")
        twin = make().eval()
        load_arrays(twin, arrays_of(module), f"with policy_kwargs {keywords}, the module")
    except ValueError as error:
        return str(error)
    if is_recurrent(twin) or _agree(_first(twin(seen.float().cpu())), _first(module(seen))):
        return None
    return f"made with policy_kwargs {keywords}, {policy} gives other logits than this module"


def _agree(ours: Tensor, theirs: Tensor) -> bool:
    return ours.shape == theirs.shape and torch.allclose(ours, theirs, rtol=1e-3, atol=1e-4)


def _mlp_layers(module: nn.Module, seen: Tensor) -> dict[str, Array] | None:
    """The Linear layers that lead to the logits, found by following their values backwards."""
    calls: list[tuple[nn.Linear, Tensor, Tensor]] = []

    def note(layer: Any, inputs: Any, output: Tensor) -> None:
        calls.append((layer, _first(inputs).clone(), _first(output).clone()))

    with contextlib.ExitStack() as hooks:
        for layer in (each for each in module.modules() if isinstance(each, nn.Linear)):
            hooks.enter_context(layer.register_forward_hook(note))
        try:
            wanted = _first(module(seen))
        except Exception as error:
            raise ValueError(
                f"the module fails on observations of shape {tuple(seen.shape)}: {error}"
            ) from error
    chain: list[nn.Linear] = []
    for layer, inputs, output in reversed(calls):
        if torch.equal(output.relu() if chain else output, wanted):
            chain, wanted = [layer, *chain], inputs
    if not (chain and torch.equal(wanted, _first(seen.flatten(1)))):
        return None
    arrays = {}
    for index, layer in enumerate(chain):
        bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
        for name, each in (("weight", layer.weight), ("bias", bias)):
            arrays[f"{name}{index}"] = _first(each.detach()).numpy().copy()
    return arrays
