"""SB3 policies for MaskablePPO: the stock MLP made quicker, and one around any network."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from sb3_contrib.common.maskable.distributions import (
    MaskableDistribution,
    make_masked_proba_distribution,
)
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import Tensor, nn

from canfield_agents.players.networks.making import (
    arrays_of,
    is_recurrent,
    load_arrays,
    relu_layers,
)
from canfield_env.support import Array
from canfield_env.support.threads import share
from canfield_train.ppo.buffer import Inputs
from canfield_train.ppo.muon import AdamWithMuon

_MASKED = -1e8  # as in sb3-contrib

R = TypeVar("R")


def pick(log_probs: Tensor, deterministic: bool, generator: torch.Generator | None) -> Tensor:
    """An action for each row, (n, 1)."""
    if deterministic:
        return log_probs.argmax(1, keepdim=True)
    # The first action whose cumulative probability reaches a draw from (0, total].
    reached = log_probs.softmax(1).cumsum(1)
    draws = 1 - torch.rand(len(log_probs), 1, generator=generator).to(reached.device)
    return torch.searchsorted(reached, draws * reached[:, -1:])


class QuickPolicy(MaskableActorCriticPolicy):
    """The stock MLP policy with one masked log-softmax in place of three distribution objects.

    Args:
        hidden_size: how many numbers a privileged critic gets besides the observation, or 0.
        critic_layers: the widths of that critic, which takes the place of the policy's own.
            Only training shows it the hidden cards, so to any other caller its values are NaN.
    """

    use_bfloat16 = False
    threads = 1

    def __init__(
        self,
        *arguments: Any,
        hidden_size: int = 0,
        critic_layers: tuple[int, ...] = (),
        **keywords: Any,
    ) -> None:
        super().__init__(*arguments, **keywords)
        self._critic_sizes = {"hidden_size": hidden_size, "critic_layers": critic_layers}
        self.privileged_critic = None
        if hidden_size:
            inputs = math.prod(self.observation_space.shape or ()) + hidden_size
            self.privileged_critic = relu_layers([inputs, *critic_layers, 1])
            self.optimizer.add_param_group({"params": self.privileged_critic.parameters()})

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | self._critic_sizes

    def in_pieces(self, work: Callable[[slice], R], rows: int) -> list[R]:
        """Share a batch's rows among the threads. The pieces depend only on the settings."""
        size = -(-rows // self.threads)
        is_learning = torch.is_grad_enabled()

        def in_any_thread(first: int) -> R:
            torch.get_num_threads()  # which gives a new thread torch's setting
            with torch.set_grad_enabled(is_learning):
                return work(slice(first, first + size))

        return share(in_any_thread, range(0, rows, size), self.threads)

    def _autocast(self) -> torch.autocast:
        return torch.autocast("cpu", torch.bfloat16, self.use_bfloat16)

    def _cast(self, inputs: Tensor) -> Tensor:
        return inputs.to(torch.bfloat16 if self.use_bfloat16 else torch.float32)

    def _network(self, inputs: Inputs) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The logits, the values unless the critic is privileged, and any recurrent state."""
        signal = self._cast(inputs.observations.flatten(1))
        with self._autocast():
            actor = self.mlp_extractor.forward_actor(signal)
            critic = self.mlp_extractor.forward_critic(signal) if inputs.hidden is None else None
        values = None if critic is None else self.value_net(critic.float())
        return self.action_net(actor.float()), values, None

    def _heads(self, inputs: Inputs, action_masks: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        """The log-probability of every action, the value, and any recurrent state."""
        logits, values, state = self._network(inputs)
        if self.privileged_critic is not None and inputs.hidden is not None:
            seen = self._cast(inputs.observations.reshape(len(logits), -1))
            with self._autocast():
                values = self.privileged_critic(torch.cat([seen, self._cast(inputs.hidden)], 1))
        elif self.privileged_critic is not None or values is None:
            values = torch.full((len(logits), 1), math.nan, device=logits.device)
        logits = logits.float()
        if action_masks is not None:
            legal = torch.as_tensor(action_masks, dtype=torch.bool, device=logits.device)
            logits = torch.where(legal, logits, _MASKED)
        return logits.log_softmax(1), values.float().reshape(-1, 1), state

    def heads_in_pieces(self, inputs: Inputs, masks: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        if inputs.state is not None:
            return self._heads(inputs, masks)

        def heads(piece: slice) -> tuple[Tensor, Tensor, Tensor | None]:
            hidden, legal = (None if e is None else e[piece] for e in (inputs.hidden, masks))
            return self._heads(Inputs(inputs.observations[piece], hidden), legal)

        log_probs, values, _ = zip(*self.in_pieces(heads, len(inputs.observations)), strict=True)
        return torch.cat(log_probs), torch.cat(values), None

    def _alone(self, observations: Any, state: Any = None, starts: Any = None) -> Inputs:
        """The inputs of a caller outside training. Without a `state`, a recurrent one is blank."""
        blank = self.blank_state(len(observations))
        if blank is None:
            return Inputs(observations)
        begun = np.zeros(len(observations), bool) if starts is None else starts
        begun = torch.as_tensor(begun, dtype=torch.bool, device=observations.device)
        return Inputs(observations[None], None, begun[None], blank if state is None else state)

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Actions, values and log-probabilities. Like all that follows, it changes nothing."""
        log_probs, values, _ = self._heads(self._alone(obs), action_masks)
        actions = pick(log_probs, deterministic, None)
        return actions[:, 0], values, log_probs.gather(1, actions)[:, 0]

    def get_distribution(self, obs: Any, action_masks: Any = None) -> MaskableDistribution:
        distribution = make_masked_proba_distribution(self.action_space)
        distribution.proba_distribution(self._heads(self._alone(obs), None)[0])
        if action_masks is not None:
            distribution.apply_masking(action_masks)
        return distribution

    def predict_values(self, obs: Any) -> Tensor:
        return self._heads(self._alone(obs), None)[1]

    @torch.no_grad()
    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        self.set_training_mode(False)
        seen, is_batch = self.obs_to_tensor(observation)
        log_probs, _, state = self._heads(self._alone(seen, state, episode_start), action_masks)
        actions = pick(log_probs, deterministic, None)[:, 0].cpu().numpy()
        return actions if is_batch else actions[0], state

    def evaluate_actions(
        self, obs: Tensor | Inputs, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        if not isinstance(obs, Inputs):
            obs = self._alone(obs)
        elif self.privileged_critic is not None or self.blank_state(1) is not None:
            raise ValueError(  # this is the stock update, on a callback's zip
                "a recurrent network or a privileged critic reads more than Stable-Baselines3 "
                "gives it, so its zip can only play: continue its run with canfield_train.resume"
            )
        return self.evaluate_all(obs, actions, action_masks)[:3]

    def evaluate_all(
        self, inputs: Any, actions: Tensor, action_masks: Any
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`evaluate_actions`, and then the log-probability of every action."""
        log_probs, values, _ = self._heads(inputs, action_masks)
        entropy = -(log_probs.softmax(1) * log_probs).sum(1)
        return values, log_probs.gather(1, actions[:, None])[:, 0], entropy, log_probs

    def blank_state(self, rows: int) -> Tensor | None:
        return None

    def _actor_layers(self) -> nn.ModuleDict:
        layers = [*self.mlp_extractor.policy_net, self.action_net]
        linear = [layer for layer in layers if isinstance(layer, nn.Linear)]
        return nn.ModuleDict({str(index): layer for index, layer in enumerate(linear)})

    def export(self) -> dict[str, Array]:
        """A copy of what playing needs, as a weights file names it."""
        arrays = arrays_of(self._actor_layers())
        return {"".join(key.split(".")[::-1]): array for key, array in arrays.items()}

    def start_from(self, arrays: dict[str, Array], what: str) -> None:
        """The inverse of `export`."""
        named = {re.sub(r"(\D+)(\d+)", r"\2.\1", key): array for key, array in arrays.items()}
        load_arrays(self._actor_layers(), named, what)


class NetworkPolicy(QuickPolicy):
    """A policy around a network whose `forward` gives logits and values.

    Args:
        muon_ratio: Muon's rate for the network's `hidden_matrices`, as a multiple of Adam's; or 0.
        is_muon_scaled: as in `AdamWithMuon`.
    """

    def __init__(
        self,
        *arguments: Any,
        make: Callable[[], nn.Module],
        muon_ratio: float = 0,
        is_muon_scaled: bool = False,
        **keywords: Any,
    ) -> None:
        self._make, self._muon_ratio, self._is_muon_scaled = make, muon_ratio, is_muon_scaled
        super().__init__(*arguments, **keywords)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        muon = {"muon_ratio": self._muon_ratio, "is_muon_scaled": self._is_muon_scaled}
        return super()._get_constructor_parameters() | {"make": self._make, **muon}

    def _build(self, lr_schedule: Any) -> None:
        network: Any = self._make()
        self.network = network
        settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        parameters = network.parameters()
        if self._muon_ratio:
            muon = network.hidden_matrices(), self._muon_ratio, self._is_muon_scaled
            self.optimizer = AdamWithMuon(parameters, *muon, **settings)
        else:
            self.optimizer = self.optimizer_class(parameters, **settings)

    def _network(self, inputs: Inputs) -> tuple[Tensor, Tensor | None, Tensor | None]:
        seen = self._cast(inputs.observations)
        with self._autocast():
            if inputs.state is None:
                (logits, values), state = self.network(seen), None
            else:
                logits, values, state = self.network(seen, inputs.starts, inputs.state)
        return logits, values, state

    def blank_state(self, rows: int) -> Tensor | None:
        return self.network.blank_state(rows) if is_recurrent(self.network) else None

    def export(self) -> dict[str, Array]:
        return arrays_of(self.network)

    def start_from(self, arrays: dict[str, Array], what: str) -> None:
        load_arrays(self.network, arrays, what)
