"""sb3-contrib's MaskablePPO, with a quicker policy and buffer that compute the same things."""

from collections.abc import Generator
from typing import Any

import llvmlite.binding
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.buffers import BaseBuffer

from canfield_train.settings import Settings

_MASKED = -1e8  # as in sb3-contrib


class QuickPolicy(MaskableActorCriticPolicy):
    """The stock MLP policy with one masked log-softmax in place of three distribution objects."""

    generator: torch.Generator
    use_bfloat16 = False

    def _heads(self, obs: Any, action_masks: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probability of every action, and the value."""
        signal = obs.to(torch.bfloat16 if self.use_bfloat16 else torch.float32)
        with torch.autocast("cpu", torch.bfloat16, self.use_bfloat16):
            actor, critic = self.mlp_extractor(signal)
        legal = torch.as_tensor(action_masks, dtype=torch.bool)
        logits = torch.where(legal, self.action_net(actor.float()), _MASKED)
        return logits.log_softmax(1), self.value_net(critic.float())

    def forward(
        self, obs: torch.Tensor, deterministic: bool = False, action_masks: Any = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        log_probs, values = self._heads(obs, action_masks)
        if deterministic:
            actions = log_probs.argmax(1, keepdim=True)
        else:  # the first action whose cumulative probability reaches a draw from (0, total]
            reached = log_probs.softmax(1).cumsum(1)
            draws = (1 - torch.rand(len(obs), 1, generator=self.generator)) * reached[:, -1:]
            actions = torch.searchsorted(reached, draws)
        return actions[:, 0], values, log_probs.gather(1, actions)[:, 0]

    def evaluate_actions(
        self, obs: torch.Tensor, actions: torch.Tensor, action_masks: Any = None
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        log_probs, values = self._heads(obs, action_masks)
        entropy = -(log_probs.softmax(1) * log_probs).sum(1)
        return values, log_probs.gather(1, actions[:, None])[:, 0], entropy


class QuickBuffer(MaskableRolloutBuffer):
    """The stock buffer, less its copies of the rollout, and shuffled by a generator of its own."""

    generator: torch.Generator

    def reset(self) -> None:
        if hasattr(self, "observations"):
            BaseBuffer.reset(self)  # a rollout overwrites every entry
        else:
            super().reset()

    def get(  # type: ignore[override]
        self, batch_size: int | None = None
    ) -> Generator[MaskableRolloutBufferSamples, None, None]:
        parts = (self.observations, self.actions, self.values, self.log_probs)
        parts += (self.advantages, self.returns, self.action_masks)  # type: ignore[assignment]
        flat = [torch.from_numpy(np.asarray(part)).flatten(0, 1) for part in parts]
        order = torch.randperm(len(flat[0]), generator=self.generator)
        for rows in order.split(batch_size or len(order)):  # type: ignore[no-untyped-call]
            yield MaskableRolloutBufferSamples(*(part.index_select(0, rows) for part in flat))


def model_arguments(settings: Settings) -> dict[str, Any]:
    """The keywords that give a stock MaskablePPO the same network and settings."""
    same = ("n_steps", "batch_size", "n_epochs", "learning_rate", "gamma", "gae_lambda")
    same += ("clip_range", "ent_coef", "vf_coef", "max_grad_norm")  # type: ignore[assignment]
    layers = {"pi": list(settings.policy_layers), "vf": list(settings.value_layers)}
    return {
        **{name: getattr(settings, name) for name in same},
        "policy_kwargs": {"net_arch": layers, "activation_fn": torch.nn.ReLU},
        "device": "cpu",
    }


def quick_model(settings: Settings, env: Any, generator: torch.Generator) -> MaskablePPO:
    """A model whose only source of randomness after its first weights is the generator."""
    arguments = model_arguments(settings)
    arguments["policy_kwargs"]["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        model = MaskablePPO(QuickPolicy, env, rollout_buffer_class=QuickBuffer, **arguments)
    assert isinstance(model.policy, QuickPolicy)
    assert isinstance(model.rollout_buffer, QuickBuffer)
    model.policy.generator = model.rollout_buffer.generator = generator
    model.policy.use_bfloat16 = settings.bfloat16 and has_bfloat16()
    return model


def has_bfloat16() -> bool:
    """Whether the processor computes in bfloat16. Emulating it is slower than float32."""
    features = llvmlite.binding.get_host_cpu_features()
    return bool(features.get("avx512bf16") or features.get("amx-bf16"))
