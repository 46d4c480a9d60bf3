"""sb3-contrib's MaskablePPO, with a quicker buffer, and set up as the settings say."""

import contextlib
import functools
from collections.abc import Generator, Iterator
from typing import Any

import llvmlite.binding
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBuffer, MaskableRolloutBufferSamples
from stable_baselines3.common.buffers import BaseBuffer

from canfield_agents.players.networks import making
from canfield_agents.players.weights import MLP
from canfield_train.ppo.policies import NetworkPolicy, QuickPolicy
from canfield_train.ppo.side_inputs import Inputs, SideInputs, hidden_features
from canfield_train.settings import Settings


class QuickBuffer(MaskableRolloutBuffer):
    """The stock buffer, less its copies of the rollout, and shuffled by a generator of its own."""

    # A model that is loaded from a callback's zip has neither.
    generator: torch.Generator | None = None
    side: SideInputs | None = None

    def reset(self) -> None:
        if self.side:
            self.side.begin_rollout()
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
        kept = self.side.rollout() if self.side else Inputs(flat[0])
        for rows, games in self._minibatches(batch_size or len(flat[0]), kept.state is not None):
            seen, *rest = (part.index_select(0, rows).to(self.device) for part in flat)
            inputs = Inputs(seen, None if kept.hidden is None else kept.hidden[rows])
            if kept.starts is not None and kept.state is not None:
                steps = torch.unflatten(seen, 0, (self.buffer_size, -1))
                inputs = Inputs(steps, inputs.hidden, kept.starts[:, games], kept.state[:, games])
            yield MaskableRolloutBufferSamples(inputs, *rest)  # type: ignore[arg-type]

    def _minibatches(self, size: int, whole_rows: bool) -> Iterator[tuple[Any, Any]]:
        """Indices into the flattened rollout; for a recurrent policy, all steps of some games."""
        if not whole_rows:
            order: Any = torch.randperm(self.buffer_size * self.n_envs, generator=self.generator)
            return ((rows, None) for rows in order.split(size))
        order = torch.randperm(self.n_envs, generator=self.generator)
        firsts = torch.arange(self.buffer_size)[:, None] * self.n_envs
        return (((firsts + games).flatten(), games) for games in order.split(size // len(firsts)))


class RunPPO(MaskablePPO):
    """Its clock is that of the whole run, though each call of `learn` makes only one update."""

    _share, _run_steps = 0.0, 0

    def set_clock(self, share: float, run_steps: int | None) -> None:
        self._share, self._run_steps = share, run_steps or 0
        self._current_progress_remaining = 1 - share

    def _setup_learn(self, *arguments: Any, **keywords: Any) -> Any:
        prepared = super()._setup_learn(*arguments, **keywords)
        self._total_timesteps = self._run_steps or self._total_timesteps
        return prepared

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        share = num_timesteps / self._run_steps if self._run_steps else self._share
        self._current_progress_remaining = max(1 - share, 0.0)


@contextlib.contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the CPU and the device meanwhile. `torch.manual_seed` reseeds every GPU for good."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.default_generator.manual_seed(seed)
        if device != "cpu":
            module = getattr(torch, device)
            stack.callback(module.set_rng_state, module.get_rng_state())
            module.manual_seed(seed)
        yield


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


def quick_model(settings: Settings, env: Any, generator: torch.Generator) -> RunPPO:
    """A model whose only source of randomness after its first weights is the generator."""
    device = find_device(settings.device)
    arguments = model_arguments(settings)
    arguments.update(device=device, rollout_buffer_class=QuickBuffer)
    keywords = arguments["policy_kwargs"]
    keywords["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}
    if settings.privileged:
        keywords["hidden_size"] = hidden_features(env).shape[1]
        keywords["critic_layers"] = settings.value_layers
    if settings.policy != MLP:
        network = settings.policy, settings.policy_kwargs, settings.observation, settings.game
        keywords["make"] = functools.partial(making.make_network, *network)
    with seeded(settings.seed):
        model = RunPPO(QuickPolicy if settings.policy == MLP else NetworkPolicy, env, **arguments)
    policy, buffer = model.policy, model.rollout_buffer
    assert isinstance(policy, QuickPolicy)
    assert isinstance(buffer, QuickBuffer)
    policy.generator = buffer.generator = generator
    policy.side = buffer.side = SideInputs(
        env, settings.privileged, policy.blank_state(env.num_envs)
    )
    # Users' own networks stay in float32: not every operation has a bfloat16 form.
    is_ours = settings.policy in (MLP, *making.BUILT_IN)
    policy.use_bfloat16 = settings.bfloat16 and is_ours and device == "cpu" and has_bfloat16()
    return model


def find_device(name: str) -> str:
    """The device of that name, or for "auto" the best. SB3 would take the CPU for an absent one."""
    if name == "cpu":
        return name
    there = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        return next((each for each in there if there[each]), "cpu")
    if not there[name]:
        raise ValueError(
            f"the device {name} is not available to torch {torch.__version__} on this machine: "
            "use --device cpu or auto"
        )
    return name


def has_bfloat16() -> bool:
    """Whether the processor computes in bfloat16. Emulating it is slower than float32."""
    features = llvmlite.binding.get_host_cpu_features()
    return bool(features.get("avx512bf16") or features.get("amx-bf16"))
