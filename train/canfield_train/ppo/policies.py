"""SB3 policies for MaskablePPO: the stock MLP made quicker, and one around any network."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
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
from canfield_train.ppo.side_inputs import Inputs, SideInputs

_MASKED = -1e8  # as in sb3-contrib

R = TypeVar("R")


class QuickPolicy(MaskableActorCriticPolicy):
    """The stock MLP policy with one masked log-softmax in place of three distribution objects.

    Args:
        hidden_size: how many numbers a privileged critic gets besides the observation, or 0.
        critic_layers: the widths of that critic, which takes the place of the policy's own.
    """

    # A model that is loaded from a callback's zip has neither.
    generator: torch.Generator | None = None
    side: SideInputs | None = None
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
        self.privileged_critic = None
        if hidden_size:
            inputs = math.prod(self.observation_space.shape or ()) + hidden_size
            self.privileged_critic = relu_layers([inputs, *critic_layers, 1])
            self.optimizer.add_param_group({"params": self.privileged_critic.parameters()})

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
        assert values is not None
        if action_masks is not None:
            legal = torch.as_tensor(action_masks, dtype=torch.bool, device=logits.device)
            logits = torch.where(legal, logits.float(), _MASKED)
        return logits.log_softmax(1), values.float().reshape(-1, 1), state

    def _heads_in_pieces(self, inputs: Inputs, masks: Any) -> tuple[Tensor, Tensor, Tensor | None]:
        if inputs.state is not None:
            return self._heads(inputs, masks)

        def heads(piece: slice) -> tuple[Tensor, Tensor, Tensor | None]:
            hidden, legal = (None if e is None else e[piece] for e in (inputs.hidden, masks))
            return self._heads(Inputs(inputs.observations[piece], hidden), legal)

        log_probs, values, _ = zip(*self.in_pieces(heads, len(inputs.observations)), strict=True)
        return torch.cat(log_probs), torch.cat(values), None

    def forward(
        self, obs: Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """One step of a rollout."""
        inputs = self._now(obs)
        log_probs, values, state = self._heads_in_pieces(inputs, action_masks)
        if self.side:
            self.side.add(inputs, state)
        actions = self._pick(log_probs, deterministic, self.generator)
        return actions[:, 0], values, log_probs.gather(1, actions)[:, 0]

    def _now(self, observations: Tensor) -> Inputs:
        if self.side:
            return self.side.now(observations)
        if self.privileged_critic is not None or self.blank_state(1) is not None:
            raise ValueError(
                "a recurrent network or a privileged critic reads more than Stable-Baselines3 "
                "gives it, so its zip can only play: continue its run with canfield_train.resume"
            )
        return Inputs(observations)

    @staticmethod
    def _pick(log_probs: Tensor, deterministic: bool, generator: torch.Generator | None) -> Tensor:
        if deterministic:
            return log_probs.argmax(1, keepdim=True)
        # The first action whose cumulative probability reaches a draw from (0, total].
        reached = log_probs.softmax(1).cumsum(1)
        draws = 1 - torch.rand(len(log_probs), 1, generator=generator).to(reached.device)
        return torch.searchsorted(reached, draws * reached[:, -1:])

    def evaluate_actions(
        self, obs: Tensor | Inputs, actions: Tensor, action_masks: Any = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        return self.evaluate_all(obs, actions, action_masks)[:3]

    def evaluate_all(
        self, obs: Tensor | Inputs, actions: Tensor, action_masks: Any
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`evaluate_actions`, and then the log-probability of every action."""
        log_probs, values, _ = self._heads(
            obs if isinstance(obs, Inputs) else Inputs(obs), action_masks
        )
        entropy = -(log_probs.softmax(1) * log_probs).sum(1)
        return values, log_probs.gather(1, actions[:, None])[:, 0], entropy, log_probs

    def predict_values(self, obs: Any) -> Tensor:
        if type(self) is QuickPolicy and self.privileged_critic is None:
            return super().predict_values(obs)
        return self._heads_in_pieces(self._now(obs), None)[1]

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
    """A policy around a network whose `forward` gives logits and values."""

    def __init__(self, *arguments: Any, make: Callable[[], nn.Module], **keywords: Any) -> None:
        self._make = make
        super().__init__(*arguments, **keywords)

    def _build(self, lr_schedule: Any) -> None:
        self.network: Any = self._make()
        settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.network.parameters(), **settings)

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

    @torch.no_grad()
    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """For callbacks that evaluate the model. It leaves the rollout's state alone."""
        self.set_training_mode(False)
        seen, is_batch = self.obs_to_tensor(observation)
        assert isinstance(seen, Tensor)
        inputs = Inputs(seen)
        if (blank := self.blank_state(len(seen))) is not None:
            starts = np.zeros(len(seen), bool) if episode_start is None else episode_start
            begun = torch.as_tensor(starts, dtype=torch.bool, device=seen.device)
            inputs = Inputs(seen[None], None, begun[None], blank if state is None else state)
        log_probs, _, state = self._heads(inputs, action_masks)
        actions = self._pick(log_probs, deterministic, None)[:, 0].cpu().numpy()
        return actions if is_batch else actions[0], state

    def export(self) -> dict[str, Array]:
        return arrays_of(self.network)

    def start_from(self, arrays: dict[str, Array], what: str) -> None:
        load_arrays(self.network, arrays, what)
