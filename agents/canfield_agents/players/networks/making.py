"""From a policy's name to a network whose `forward` gives logits and values."""

import contextlib
import inspect
import sys
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import psutil
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from canfield_agents.players.networks.compiled import CompiledCards, MovesNetwork
from canfield_agents.players.networks.lstm import LstmNetwork
from canfield_agents.players.weights import Weights
from canfield_env import Games, Rules
from canfield_env.envs.common import box_of
from canfield_env.observations import Encoder
from canfield_env.support import Array, checks

BUILT_IN: dict[str, type[nn.Module]] = {
    "cards": CompiledCards,
    "moves": MovesNetwork,
    "lstm": LstmNetwork,
}
_TRIAL_ROWS = 3
_HEAD_WIDTH = 64
_BYTES_A_PARAMETER = 16  # with its gradient, and Adam's two moments


def relu_layers(widths: Sequence[int]) -> nn.Sequential:
    """Linear layers from the first width to the last, with ReLU between them."""
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class _WithHeads(nn.Module):
    """An SB3 features extractor, under an actor and a critic."""

    def __init__(self, extractor: BaseFeaturesExtractor, actions: int) -> None:
        super().__init__()
        self.extractor = extractor
        self.actor = relu_layers([extractor.features_dim, _HEAD_WIDTH, actions])
        self.critic = relu_layers([extractor.features_dim, _HEAD_WIDTH, 1])

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        features = self.extractor(observations)
        return self.actor(features), self.critic(features)


def class_of(policy: str) -> type[nn.Module]:
    """The name may come from a file, so this imports nothing."""
    module, _, name = policy.partition(":")
    if policy not in BUILT_IN and module not in sys.modules:
        raise ValueError(
            f"the network {checks.brief(policy)} is of a module that has not been imported. If you "
            f"trust it, import it first; on the command line, add --import {module}"
        )
    kind = BUILT_IN.get(policy) or vars(sys.modules[module]).get(name)
    if kind is None:
        raise ValueError(f"the module {module} has no function or class {name!r}")
    if not (inspect.isclass(kind) and issubclass(kind, nn.Module)):
        raise ValueError(f"the policy {policy} must be a subclass of torch.nn.Module")
    return kind


def _made(kind: Any, keywords: Mapping[str, Any], space: spaces.Box, actions: int) -> nn.Module:
    if issubclass(kind, BaseFeaturesExtractor):
        return _WithHeads(kind(space, **keywords), actions)
    network: nn.Module = kind(space, spaces.Discrete(actions), **keywords)
    return network


def check_size(policy: str, keywords: Mapping[str, Any], encoder: Encoder) -> None:
    """Raise ValueError if training it cannot fit in memory. This allocates none."""
    kind, numbers = class_of(policy), 0
    most = psutil.virtual_memory().total // _BYTES_A_PARAMETER

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        nonlocal numbers
        numbers += parameter.numel()
        if numbers > most:
            raise MemoryError

    # Whatever else is wrong with it, `make_network` says.
    hook = nn.modules.module.register_module_parameter_registration_hook(count)
    with contextlib.suppress(Exception), hook, torch.device("meta"):
        _made(kind, keywords, box_of(encoder), encoder.action_count)
    if numbers > most:
        raise ValueError(
            f"with policy_kwargs {dict(keywords)}, the policy {policy} has more than the "
            f"{most:,} parameters that this machine's memory can train"
        )


def make_network(
    policy: str,
    keywords: Mapping[str, Any],
    observation: str,
    rules: Rules,
    actions: str = "piles",
    kind: type[nn.Module] | None = None,
) -> nn.Module:
    """Raises ValueError if the class is missing, fails, or gives no proper logits and values."""
    kind = kind or class_of(policy)
    encoder = Encoder(observation, rules, actions=actions)
    space = box_of(encoder)
    try:
        network = _made(kind, keywords, space, encoder.action_count)
        if is_recurrent(network):
            return network
        seen = torch.as_tensor(
            Games(range(_TRIAL_ROWS), rules, actions).observe(observation)
        ).float()
        with torch.no_grad():
            outputs = network.eval()(seen)
    except Exception as error:
        raise ValueError(
            f"the policy {policy} fails on {observation!r} observations of shape {space.shape}, "
            f"with policy_kwargs {dict(keywords)}: {type(error).__name__}: {error}"
        ) from error
    _check_outputs(policy, outputs, encoder.action_count)
    return network


def network_of(weights: Weights, name: str, kind: type[nn.Module] | None = None) -> nn.Module:
    """The trained network, in evaluation mode. It draws nothing from torch's generator."""
    given = weights.policy, weights.policy_kwargs, weights.observation, weights.rules
    with torch.random.fork_rng(devices=[]):
        network = make_network(*given, weights.actions, kind)
    load_arrays(network.eval(), weights.arrays, name)
    return network


def is_recurrent(network: nn.Module) -> bool:
    return isinstance(network, LstmNetwork)


def _check_outputs(policy: str, outputs: Any, actions: int) -> None:
    parts = outputs if isinstance(outputs, tuple | list) else [outputs]
    shapes = [tuple(part.shape) if torch.is_tensor(part) else checks.brief(part) for part in parts]
    logits, values = (_TRIAL_ROWS, actions), (_TRIAL_ROWS,)
    if shapes not in ([logits, values], [logits, (*values, 1)]):
        raise ValueError(
            f"the policy {policy} must give (logits, values): for {_TRIAL_ROWS} observations, of "
            f"shapes {logits} and {values}, but it gives {', '.join(map(str, shapes))}"
        )
    if any(part.isnan().any() for part in parts):
        raise ValueError(f"the policy {policy} gives logits or values that are not numbers")


def arrays_of(module: nn.Module) -> dict[str, Array]:
    """A copy of its `state_dict`."""
    return {key: each.detach().cpu().numpy().copy() for key, each in module.state_dict().items()}


def load_arrays(module: nn.Module, arrays: Mapping[str, Array], what: str) -> None:
    try:
        module.load_state_dict({key: torch.tensor(each) for key, each in arrays.items()})
    except RuntimeError as error:
        raise ValueError(
            f"{what} does not fit the network: {' '.join(str(error).split())}"
        ) from None
